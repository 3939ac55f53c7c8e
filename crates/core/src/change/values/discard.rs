//! Applies a `remove` rule: deletes a field that the new provider release no longer has, and reports the loss.

use serde_json::Value;

use super::{Converter, Pass};
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Discard {
    /// A sentence that tells the user what to do instead.
    pub instead: String,
    /// Values whose loss changes nothing.
    pub harmless: Vec<Value>,
    /// Whether a value that is not harmless blocks the conversion until the user accepts the rule's id.
    pub needs_acceptance: bool,
}

impl Converter for Discard {
    fn forward(&self, pass: &mut Pass<'_>) {
        for (at, value) in pass.field_values() {
            let is_empty = value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
            let is_harmless = is_empty || at.in_status() || self.harmless.contains(&value);
            let message = pass.removal_message(&at);
            // `acceptance_error` returns None once the user has accepted the loss.
            if self.needs_acceptance
                && !is_harmless
                && let Some(error) =
                    pass.acceptance_error(at.clone(), message.clone(), &self.instead, "drop it")
            {
                pass.add_finding(&value, error);
                continue;
            }
            at.remove(pass.object);
            let severity = if is_harmless { Severity::Note } else { Severity::Warning };
            let fix = format!(
                "Delete `{}: {}`. {}",
                pass.source_path().leaf(),
                pass.quote_value(&value),
                self.instead
            );
            pass.add_finding(&value, pass.new_finding(severity, at, message, fix));
        }
    }

    fn needs_acceptance(&self) -> bool {
        self.needs_acceptance
    }
}
