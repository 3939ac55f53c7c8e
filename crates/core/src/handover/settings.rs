//! Handles settings that the live resource has and the old object's spec lacks, when the resource moves to its
//! *successor*, the object of the new kind. The provider may reset such a setting, so it is *carried*: its value from
//! `status.atProvider` is written into the successor's `spec.forProvider`.
//!
//! 1. Before the successor is activated, [`unknown_setting_findings`] reports settings that the *pack* (the migration
//!    rules) does not cover.
//! 2. At the activation, [`add_carried_settings`] writes the values.
//! 3. Afterwards, the other functions work out from the successor which of its settings nobody has asked for.
//!
//! `desired` is the old object converted to the new kind. `link` is our annotation on the successor. A *source* is a
//! tool that keeps applying an object.

use serde_json::Value;

use super::declaration::is_set_by_source;
use super::owners::{filled_by_provider, is_provider};
use super::{HandoverInput, Link};
use crate::base::names::{ACCEPT, TOOL};
use crate::base::{
    EXTERNAL_NAME, FieldPath, Location, Method, Object, Source, Versioned, annotation_location,
};
use crate::change::{Section, ValueConversion};
use crate::findings::Finding;
use crate::findings::registry::UNKNOWN_SETTING;
use crate::rules::Succession;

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

/// The location of the setting of that name under `spec.forProvider`.
fn setting_at(name: &str) -> Location {
    Section::ForProvider.path().key(name).location_before_list()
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
    if replace.carries(name) {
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

/// The names of the successor's settings that we or a provider filled in, and that no source or person has set.
pub fn auto_filled_settings(successor: &Value, link: &Link) -> Vec<String> {
    let Some(Value::Object(settings)) = Section::ForProvider.path().location_before_list().get(successor)
    else {
        return Vec::new();
    };
    let filled_on_successor = filled_by_provider(successor);
    let mut names = Vec::new();
    for name in settings.keys() {
        let path = Section::ForProvider.path().key(name);
        // Someone asked for a setting that was forwarded from the old object, unless a provider filled it in on either
        // of the two objects.
        let is_forwarded = path.location_before_list().get(&link.forwarded).is_some();
        let is_filled_by_provider =
            link.filled_by_old_provider.contains(name) || filled_on_successor.contains(name);
        let was_asked_on_old_object = is_forwarded && !is_filled_by_provider;
        if !was_asked_on_old_object && !is_set_by_source_or_person(successor, link, &path) {
            names.push(name.clone());
        }
    }
    names
}

/// Whether a source's manifest names the field, or a field manager other than us and the provider owns it.
fn is_set_by_source_or_person(successor: &Value, link: &Link, path: &FieldPath) -> bool {
    is_set_by_source(successor, path)
        || link.manifests.iter().any(|manifest| manifest.has_field(&path.location_before_list()))
        || successor.managers_of(path).any(|entry| entry.manager != TOOL && !is_provider(successor, entry))
}

/// The [`auto_filled_settings`] without which the provider would change the live resource: it resets them, and their
/// value is not the default.
pub fn carried_settings(succession: Succession<'_>, successor: &Value, link: &Link) -> Vec<String> {
    let replace = succession.replace;
    let mut names = auto_filled_settings(successor, link);
    names.retain(|name| {
        !replace.keeps_live_value(name) && replace.defaults.get(name) != setting_at(name).get(successor)
    });
    names
}

/// The values of an active successor that its manifest lacks, and that replacing or recreating the object from that
/// manifest would lose: its carried settings, and its ID if its source writes by replacing the whole object.
pub fn values_missing_from_manifest(succession: Succession<'_>, successor: &Value) -> Vec<(Location, Value)> {
    let Ok(Some(link)) = Link::on(successor) else { return Vec::new() };
    if !link.active {
        return Vec::new();
    }
    let mut locations = Vec::new();
    if replace_loses_id(successor, &link) {
        locations.push(annotation_location(EXTERNAL_NAME));
    }
    for name in carried_settings(succession, successor, &link) {
        locations.push(setting_at(&name));
    }
    let mut values = Vec::new();
    for at in locations {
        if let Some(value) = at.get(successor) {
            values.push((at, value.clone()));
        }
    }
    values
}

/// Whether the source's next write would drop the successor's ID. The link says whether the last replace had the ID. If
/// no replace is on record, we assume the loss when the successor has sources and all of them replace.
fn replace_loses_id(successor: &Value, link: &Link) -> bool {
    if let Some(had_id) = link.replace_had_id {
        return !had_id;
    }
    let mut sources = Source::all(successor).filter(|source| source.is_recurring()).peekable();
    let has_source = sources.peek().is_some();
    has_source && sources.all(|source| source.method == Method::Replace)
}
