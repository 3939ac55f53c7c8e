//! Kinds that give way to another.

use serde_json::Value;

use super::{Finding, Run, Severity, Side, Target, Topic};
use crate::base::{EXTERNAL_NAME, Location, Managed};
use crate::rules::{Kind, Pack, Succession};

/// The id of the finding for a replaced object that does not say which live resource it stands for.
pub const NO_EXTERNAL_NAME: &str = "no-external-name";

pub fn forward(succession: Succession<'_>, object: &mut Value, findings: &mut Vec<Finding>) {
    let Succession { replace, old, new, .. } = succession;
    let (at, old_name, new_name, noun) =
        (Location::from_keys(&["kind"]), &old.name, &new.name, &replace.noun);
    findings.push(replaced_kind(succession));
    if object.external_name().is_none() && !findings.iter().any(Finding::is_error) {
        let message = format!(
            "There is no external name, so applying this {new_name} where the {old_name} is not yet migrated \
             would create another {noun}."
        );
        let fix = format!(
            "Run `migrate` on the cluster first, or set the annotation {EXTERNAL_NAME} to the {noun}'s ID."
        );
        findings
            .push(Finding::new(Severity::Warning, NO_EXTERNAL_NAME, at, message, fix).on(Topic::NoIdentity));
    }
    set_kind(object, new);
}

/// A successor in the old kind's terms. What the old kind alone had cannot be brought back.
pub fn to_predecessor(pack: &Pack, succession: Succession<'_>, successor: &Value) -> Value {
    let mut input = successor.clone();
    set_kind(&mut input, succession.old);
    // Taken as stored, so that a value which does not fit is left out instead of stopping the rest.
    let run =
        Run { pack, input: &input, stored: Some(&input), target: &Target::All(Side::Before), accepted: &[] };
    run.apply().0.object
}

fn set_kind(object: &mut Value, kind: &Kind) {
    object["apiVersion"] = kind.api_version().into();
    object["kind"] = kind.name.clone().into();
}

pub fn replaced_kind(Succession { rule, old, new, .. }: Succession<'_>) -> Finding {
    let message = format!("{} is replaced by {}: {}.", old.name, new.name, rule.why);
    Finding::new(
        Severity::Note,
        &rule.id,
        Location::from_keys(&["kind"]),
        message,
        format!("Write `kind: {}`.", new.name),
    )
    .on(Topic::Replaced)
}
