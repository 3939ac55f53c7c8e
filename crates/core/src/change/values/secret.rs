//! Handles a plain-text field that the new provider release replaces by a reference to a Secret. A value in the spec
//! is deleted only once the reference is set. It never appears in a message or an annotation.

use super::{Converter, Pass};
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Secret {
    /// The name of the sibling field that refers to the Secret.
    pub reference: String,
}

impl Secret {
    /// The sentence that tells the user how to replace the plain-text `field`.
    pub fn fix(&self, field: &str) -> String {
        format!(
            "Put the value in a Secret, delete `{field}`, and write `{}` with that Secret's name, namespace and key.",
            self.reference
        )
    }
}

impl Converter for Secret {
    fn forward(&self, pass: &mut Pass<'_>) {
        let field = pass.source_path().leaf();
        let reference = &self.reference;
        for (at, value) in pass.field_values() {
            let has_reference =
                at.parent().key(reference).get(pass.object).is_some_and(|secret| !secret.is_null());
            let is_empty = value.is_null() || value == "";
            let (severity, fix) = if is_empty || at.in_status() {
                (Severity::Note, format!("Delete `{field}`."))
            } else if has_reference {
                (
                    Severity::Warning,
                    format!("Delete `{field}`, and check that the Secret in `{reference}` holds its value."),
                )
            } else {
                (Severity::Error, self.fix(field))
            };
            if severity != Severity::Error {
                at.remove(pass.object);
            }
            let message = pass.removal_message(&at);
            pass.add_finding(&value, pass.new_finding(severity, at, message, fix));
        }
    }

    fn keeps_old_value(&self, _: &Pass<'_>) -> bool {
        false
    }
}
