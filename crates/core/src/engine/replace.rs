//! Applies a `replace` rule, which changes an object's kind to a successor kind that manages the same live resources.
//! A `Succession` is the rule together with its old and new kinds.

use serde_json::Value;

use super::convert_best_effort;
use crate::base::{EXTERNAL_NAME, Location, Managed};
use crate::change::Side;
use crate::findings::registry::NO_EXTERNAL_NAME;
use crate::findings::{Finding, Severity, Topic};
use crate::rules::{Kind, Pack, Succession};

/// Changes the kind of `object`, whose fields are already converted. Warns if it has no external name.
pub fn change_kind(succession: Succession<'_>, object: &mut Value, findings: &mut Vec<Finding>) {
    let Succession { replace, new, .. } = succession;
    findings.push(replaced_kind_note(succession));
    if object.external_name().is_none() && !findings.iter().any(Finding::is_error) {
        let at = Location::from_keys(&["kind"]);
        let new_name = &new.name;
        let noun = &replace.noun;
        let message = format!(
            "Without an external name, this {new_name} is safe to apply only where `migrate` has finished. Elsewhere \
             it would create another {noun}."
        );
        let fix = format!(
            "Nothing to do after `migrate`. Before it, set the annotation {EXTERNAL_NAME} to the {noun}'s ID."
        );
        findings.push(
            NO_EXTERNAL_NAME
                .finding(at, message, fix)
                .with_severity(Severity::Warning)
                .with_topic(Topic::NoExternalName),
        );
    }
    set_kind(object, new);
}

/// Converts a successor object to the old kind. Fields that only the old kind has are not restored.
pub fn to_old_kind(pack: &Pack, succession: Succession<'_>, successor: &Value) -> Value {
    // The old kind's rules expect the new form, and the successor's own fields may still be in their old one.
    let mut input = convert_best_effort(pack, successor, Side::After);
    set_kind(&mut input, succession.old);
    convert_best_effort(pack, &input, Side::Before)
}

fn set_kind(object: &mut Value, kind: &Kind) {
    object["apiVersion"] = kind.api_version().into();
    object["kind"] = kind.name.clone().into();
}

/// The note that tells the user to write the new kind.
pub fn replaced_kind_note(Succession { rule, old, new, .. }: Succession<'_>) -> Finding {
    let message = format!("{} is replaced by {}: {}.", old.name, new.name, rule.why);
    Finding::new(
        Severity::Note,
        &rule.id,
        Location::from_keys(&["kind"]),
        message,
        format!("Write `kind: {}`.", new.name),
    )
    .with_topic(Topic::Replaced)
}
