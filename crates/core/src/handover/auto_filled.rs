//! Works out which settings under `spec.forProvider` nobody has asked for. They are *auto-filled*: either a provider
//! copied them from the live resource (late initialization), or we did, to keep the provider from resetting them.
//!
//! The *successor* is the new-kind object that took over from an old one, and `link` is our annotation on it. A
//! *source* is a tool that keeps applying an object, such as Helm.

use serde_json::{Map, Value};

use super::Link;
use super::declaration::is_set_by_source;
use crate::base::names::TOOL;
use crate::base::{
    EXTERNAL_NAME, Location, ManagedFields, Method, Object, Source, Versioned, annotation_location,
};
use crate::change::Section;
use crate::rules::Succession;

/// The names of the successor's settings that were asked for neither on the old object nor on the successor.
pub fn auto_filled_settings(successor: &Value, link: &Link) -> Vec<String> {
    let filled_by_new_provider = filled_by_provider(successor);
    let is_asked_for = |name: &String| {
        let is_forwarded_from_old_object = setting_at(name).get(&link.forwarded).is_some();
        let is_filled_by_a_provider =
            link.filled_by_old_provider.contains(name) || filled_by_new_provider.contains(name);
        let is_asked_on_old_object = is_forwarded_from_old_object && !is_filled_by_a_provider;
        is_asked_on_old_object || is_set_by_source_or_person(successor, link, name)
    };
    setting_names(successor).filter(|name| !is_asked_for(name)).cloned().collect()
}

/// Whether a source's manifest names the setting, or a field manager other than us and the provider owns it.
fn is_set_by_source_or_person(successor: &Value, link: &Link, name: &str) -> bool {
    let path = Section::ForProvider.path().key(name);
    is_set_by_source(successor, &path)
        || link.manifests.iter().any(|manifest| manifest.has_field(&path.location_before_list()))
        || successor.managers_of(&path).any(|entry| entry.manager != TOOL && !is_provider(successor, entry))
}

/// The settings under `forProvider` that the provider copied from the live resource, and that nobody has asked for.
pub fn filled_by_provider(object: &Value) -> Vec<String> {
    let settings_path = Section::ForProvider.path();
    let last_applied = object.last_applied();
    let mut names = Vec::new();
    for name in setting_names(object) {
        let path = settings_path.key(name);
        let mut owners = object.managers_of(&path).peekable();
        let is_owned_only_by_provider =
            owners.peek().is_some() && owners.all(|entry| is_provider(object, entry));
        // A client-side apply can name a field without owning it.
        if is_owned_only_by_provider && path.location_before_list().get(&last_applied).is_none() {
            names.push(name.clone());
        }
    }
    names
}

/// A field manager counts as the provider if it owns fields under `status.atProvider`.
fn is_provider(object: &Value, entry: ManagedFields<'_>) -> bool {
    let observed = Section::AtProvider.path();
    object.managers_of(&observed).any(|reporter| reporter.manager == entry.manager)
}

fn setting_names(object: &Value) -> impl Iterator<Item = &String> {
    object["spec"]["forProvider"].as_object().into_iter().flat_map(Map::keys)
}

/// The location of the setting of that name under `spec.forProvider`.
fn setting_at(name: &str) -> Location {
    Section::ForProvider.path().key(name).location_before_list()
}

/// The [`auto_filled_settings`] without which the provider would change the live resource: it resets them, and their
/// value is not the default.
pub fn carried_settings(succession: Succession<'_>, successor: &Value, link: &Link) -> Vec<String> {
    let rules = succession.replace;
    let mut names = auto_filled_settings(successor, link);
    names.retain(|name| {
        !rules.keeps_live_value(name) && rules.defaults.get(name) != setting_at(name).get(successor)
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
