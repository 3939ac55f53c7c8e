//! A value whose field is removed.

use serde_json::Value;

use super::{Converter, Pass};
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Discard {
    /// A sentence for the user.
    pub instead: String,
    /// Values whose loss changes nothing.
    pub harmless: Vec<Value>,
    /// Any other value stops the object, until the rule's id is accepted.
    pub asks: bool,
}

impl Converter for Discard {
    fn forward(&self, pass: &mut Pass<'_>) {
        for (at, value) in pass.matches() {
            let is_empty = value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
            let is_harmless = is_empty || at.in_status() || self.harmless.contains(&value);
            let message = pass.removal_message(&at);
            if self.asks
                && !is_harmless
                && let Some(question) = pass.ask(at.clone(), message.clone(), &self.instead, "drop it")
            {
                pass.report(&value, question);
                continue;
            }
            at.remove(pass.object);
            let severity = if is_harmless { Severity::Note } else { Severity::Warning };
            let fix = format!("Delete `{}: {}`. {}", pass.path().leaf(), pass.show(&value), self.instead);
            pass.report(&value, pass.finding(severity, at, message, fix));
        }
    }

    fn needs_acceptance(&self) -> bool {
        self.asks
    }
}
