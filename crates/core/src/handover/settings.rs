//! Handles settings that the live resource has and the old spec lacks. The provider may reset such a setting, so it is
//! *carried*: its observed value is written into the spec of the *successor*, the object of the new kind. `desired` is
//! the old object converted to the new kind. The *pack* holds the migration rules. A *source* is whatever keeps
//! applying an object.

use serde_json::Value;

use super::declaration::names_field;
use super::owners::{filled_by_provider, is_provider};
use super::{Link, World};
use crate::base::names::{ACCEPT, TOOL};
use crate::base::{EXTERNAL_NAME, FieldPath, Location, Method, Object, Source, Versioned, annotation_at};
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

fn at(section: Section, field: &FieldPath) -> Location {
    section.path().join(field).anchor()
}

/// The `forProvider` fields that `desired` does not set, each with its treatment according to the pack.
fn unset_fields(world: &World<'_>, desired: &Value) -> Vec<(FieldPath, Treatment)> {
    let changes = || world.pack.fields_of(world.succession.old);
    let replace = world.succession.replace;
    let inherited = changes()
        .filter(|change| matches!(change.conversion, ValueConversion::Inherit(_)))
        .map(|change| (change.old_in(Section::Root), Treatment::Carry));
    let settable = world.settable.iter().map(|name| {
        let field = FieldPath::from_keys(&[name]);
        let has_rule = changes().any(|change| change.old_in(Section::Root).is_within(&field));
        let treatment = if replace.carries(name) {
            Treatment::Carry
        } else if has_rule || replace.leaves_alone(name) {
            Treatment::Omit
        } else if world.pack.accepts(world.old, UNKNOWN_SETTING.id) {
            Treatment::Carry
        } else {
            Treatment::Unknown
        };
        (field, treatment)
    });
    inherited
        .chain(settable)
        .filter(|(field, _)| at(Section::Desired, field).get(desired).is_none())
        .collect()
}

/// The field's value in `status.atProvider`. None if it is empty, or if `initProvider` sets the field.
fn observed<'a>(successor: &'a Value, desired: &Value, field: &FieldPath) -> Option<&'a Value> {
    let is_set = |value: &&Value| match value {
        Value::Null => false,
        Value::Bool(_) | Value::Number(_) => true,
        Value::String(text) => !text.is_empty(),
        Value::Array(entries) => !entries.is_empty(),
        Value::Object(members) => !members.is_empty(),
    };
    if at(Section::Initial, field).get(desired).is_some() {
        return None;
    }
    at(Section::Observed, field).get(successor).filter(is_set)
}

/// Writes the carried settings into the patch that activates a successor.
pub fn carry(world: &World<'_>, successor: &Value, desired: &Value, patch: &mut Value) {
    for (field, _) in
        unset_fields(world, desired).iter().filter(|(_, treatment)| *treatment == Treatment::Carry)
    {
        let is_default = |value: &&Value| world.succession.replace.defaults.get(field.leaf()) == Some(value);
        let value = observed(successor, desired, field).filter(|value| !is_default(value));
        at(Section::Desired, field).assign(patch, value.cloned());
    }
}

/// The successor's settings that we or a provider filled in, and that no source or person has set.
pub fn unasked(successor: &Value, link: &Link) -> Vec<String> {
    let filled_here = filled_by_provider(successor);
    let is_unasked = |name: &&String| {
        let path = Section::Desired.path().key(name);
        let is_forwarded = path.anchor().get(&link.forwarded).is_some() && !link.filled.contains(name);
        (!is_forwarded || filled_here.contains(name))
            && !names_field(successor, &path)
            && !link.manifests.iter().any(|manifest| manifest.names(&path.anchor()))
            && successor
                .managers_of(&path)
                .all(|entry| entry.manager == TOOL || is_provider(successor, entry))
    };
    let settings = Section::Desired.path().anchor().get(successor).and_then(Value::as_object);
    settings.into_iter().flat_map(|settings| settings.keys()).filter(is_unasked).cloned().collect()
}

/// The [`unasked`] settings without which the provider would change the live resource. Such a setting is removed only
/// by an edit that names it.
pub fn carried(succession: Succession<'_>, successor: &Value, link: &Link) -> Vec<String> {
    let (replace, mut names) = (succession.replace, unasked(successor, link));
    let value = |name: &str| Section::Desired.path().key(name).anchor().get(successor);
    names.retain(|name| !replace.leaves_alone(name) && replace.defaults.get(name) != value(name));
    names
}

/// The values of an active successor that its manifest lacks, and that a replace or a re-creation would lose: its
/// carried settings, and its ID if its source replaces objects.
pub fn undeclared(succession: Succession<'_>, successor: &Value) -> Vec<(Location, Value)> {
    let Some(link) = Link::on(successor).ok().flatten().filter(|link| link.active) else { return Vec::new() };
    let mut sources = Source::all(successor).filter(|source| source.is_recurring()).peekable();
    let is_replaced = sources.peek().is_some() && sources.all(|source| source.method == Method::Replace);
    let keeps_id = link.replace_had_id.unwrap_or(!is_replaced);
    let id = (!keeps_id).then(|| annotation_at(EXTERNAL_NAME));
    let settings = carried(succession, successor, &link).into_iter();
    let places = id.into_iter().chain(settings.map(|name| Section::Desired.path().key(&name).anchor()));
    places.filter_map(|at| at.get(successor).cloned().map(|value| (at, value))).collect()
}

/// A finding for each observed setting that the spec lacks and the pack does not cover. It never quotes the value.
pub fn unknown(world: &World<'_>, successor: &Value, desired: &Value) -> Vec<Finding> {
    let (noun, new) = (&world.succession.replace.noun, &world.succession.new.name);
    let finding = |(field, treatment): (FieldPath, Treatment)| {
        if treatment != Treatment::Unknown || observed(successor, desired, &field).is_none() {
            return None;
        }
        let message = format!(
            "The {noun} has the setting {field}, which the spec lacks and the rules do not know. \
             The provider might remove it."
        );
        let fix = format!(
            "To write the observed value into the {new}, annotate this object `{ACCEPT}: {UNKNOWN_SETTING}`. \
             Or list the field under `carried` or `computed` in the pack."
        );
        Some(UNKNOWN_SETTING.finding(at(Section::Desired, &field), message, fix))
    };
    unset_fields(world, desired).into_iter().filter_map(finding).collect()
}
