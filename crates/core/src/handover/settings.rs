//! Handles settings that the live resource has and the old object's spec lacks, when the resource moves to its
//! *successor*, the object of the new kind. The provider may reset such a setting, so it is *carried*: its value from
//! `status.atProvider` is written into the successor's `spec.forProvider`.
//!
//! [`add_carried_settings`] writes the values. Before that, [`unknown_setting_findings`] reports the settings that the
//! *pack* (the migration rules) does not cover. `desired` is the old object converted to the new kind.

use serde_json::Value;

use super::HandoverInput;
use crate::base::names::ACCEPT;
use crate::base::{FieldPath, Location};
use crate::change::{Section, ValueConversion};
use crate::findings::Finding;
use crate::findings::registry::UNKNOWN_SETTING;

#[derive(PartialEq)]
enum Treatment {
    /// The observed value goes into the successor's spec.
    Carry,
    /// The provider leaves it alone, or the old kind could omit it too.
    Omit,
    /// The pack does not cover the setting. If it has an observed value, that is reported as a finding.
    Unknown,
}

fn location_in(section: Section, field: &FieldPath) -> Location {
    section.path().join(field).location_before_list()
}

/// The `forProvider` fields that `desired` does not set, each with its treatment according to the pack.
fn unset_fields(world: &HandoverInput<'_>, desired: &Value) -> Vec<(FieldPath, Treatment)> {
    let mut fields = Vec::new();
    for change in world.pack.field_changes(world.succession.old) {
        // An `inherit` rule says that a field which the spec lacks keeps its live value.
        if matches!(change.conversion, ValueConversion::Inherit(_)) {
            fields.push((change.old_path_in(Section::Root), Treatment::Carry));
        }
    }
    for name in world.new_kind_settings {
        let field = FieldPath::from_keys(&[name]);
        let treatment = treatment_of(world, name, &field);
        fields.push((field, treatment));
    }
    fields.retain(|(field, _)| location_in(Section::ForProvider, field).get(desired).is_none());
    fields
}

/// What the pack says to do with the setting `name` when the spec lacks it. `field` is the same name as a path.
fn treatment_of(world: &HandoverInput<'_>, name: &str, field: &FieldPath) -> Treatment {
    let replace = world.succession.replace;
    // A field with a conversion rule exists in the old kind too, where the user has left it out.
    let has_rule = world
        .pack
        .field_changes(world.succession.old)
        .any(|change| change.old_path_in(Section::Root).is_within(field));
    if replace.resets_when_unset(name) {
        Treatment::Carry
    } else if has_rule || replace.keeps_live_value(name) {
        Treatment::Omit
    } else if world.pack.accepts(world.old, UNKNOWN_SETTING.id) {
        // The user has answered our finding with the annotation that asks to carry unknown settings.
        Treatment::Carry
    } else {
        Treatment::Unknown
    }
}

/// The field's value in `status.atProvider`. None if it is empty, or if `initProvider` sets the field.
fn observed_value<'a>(successor: &'a Value, desired: &Value, field: &FieldPath) -> Option<&'a Value> {
    if location_in(Section::InitProvider, field).get(desired).is_some() {
        return None;
    }
    location_in(Section::AtProvider, field).get(successor).filter(|value| !is_empty_value(value))
}

fn is_empty_value(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) | Value::Number(_) => false,
        Value::String(text) => text.is_empty(),
        Value::Array(entries) => entries.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}

/// A finding for each observed setting that the spec lacks and the pack does not cover. It never quotes the value.
pub fn unknown_setting_findings(
    world: &HandoverInput<'_>,
    successor: &Value,
    desired: &Value,
) -> Vec<Finding> {
    let noun = &world.succession.replace.noun;
    let new = &world.succession.new.name;
    let mut findings = Vec::new();
    for (field, treatment) in unset_fields(world, desired) {
        if treatment != Treatment::Unknown || observed_value(successor, desired, &field).is_none() {
            continue;
        }
        let message = format!(
            "The {noun} has the setting {field}, which the spec lacks and the rules do not know. \
             The provider might remove it."
        );
        let fix = format!(
            "To write the observed value into the {new}, annotate this object `{ACCEPT}: {UNKNOWN_SETTING}`. \
             Or list the field under `carried` or `computed` in the pack."
        );
        findings.push(UNKNOWN_SETTING.finding(location_in(Section::ForProvider, &field), message, fix));
    }
    findings
}

/// Writes the carried settings into the patch that activates a successor. A setting that has its default is left out.
pub fn add_carried_settings(
    world: &HandoverInput<'_>,
    successor: &Value,
    desired: &Value,
    patch: &mut Value,
) {
    for (field, treatment) in unset_fields(world, desired) {
        if treatment != Treatment::Carry {
            continue;
        }
        let observed = observed_value(successor, desired, &field);
        let default = world.succession.replace.defaults.get(field.leaf());
        let value_to_carry = if observed == default { None } else { observed.cloned() };
        location_in(Section::ForProvider, &field).assign(patch, value_to_carry);
    }
}
