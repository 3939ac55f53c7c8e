//! Lists what applying a manifest would change in the request that the provider sends for a live resource. It walks
//! three trees in parallel, all converted to the new kind:
//!
//! - `wanted`: the manifest.
//! - `live`: the spec that is stored in the cluster.
//! - `observed`: `status.atProvider`, which is what the cloud has.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Link;
use super::declaration::is_set_by_source;
use super::request::{EffectiveRequest, inputs, is_equivalent, with_defaults};
use crate::base::sensitive::HIDDEN;
use crate::base::{
    EXTERNAL_NAME, Location, Managed, Versioned, annotate, is_sensitive_at, with_sensitive_hidden,
};
use crate::change::Section;
use crate::change::values::without_list_of_one;
use crate::engine::convert_part;
use crate::rules::{Pack, Succession};

/// One field that the manifest would change. Sensitive values are hidden. Null stands for a field that is not set.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub path: Location,
    /// The current value.
    pub live: Value,
    /// The value after the manifest is applied.
    pub source: Value,
}

/// Lists what applying `manifest` would change. `stored_objects` are the object that manages the resource, then its
/// alias (the paused old-kind object) if it has one. A delivery tool may have written to either.
pub fn differences(pack: &Pack, manifest: &Value, stored_objects: &[&Value]) -> Vec<Difference> {
    let Some(&live_object) = stored_objects.first() else { return Vec::new() };
    let converted = convert_part(pack, live_object, &[]).object;
    // All three trees get the same layout, so that one location finds a field in each.
    let wanted = request_as_object(pack, manifest);
    let live = with_defaults(request_as_object(pack, live_object));
    let observed =
        json!({"spec": {"forProvider": Section::AtProvider.path().location_before_list().get(&converted)}});
    let mut comparison =
        Comparison { pack, stored_objects, live_object, converted: &converted, differences: Vec::new() };
    comparison.compare(&Location::default(), &wanted, &live, &observed);
    comparison.differences
}

/// What the object asks of the provider, in the new kind's fields: its spec with `initProvider` merged into
/// `forProvider`, its pause and its ID.
fn request_as_object(pack: &Pack, object: &Value) -> Value {
    let mut request = inputs(pack, object);
    Section::InitProvider.path().location_before_list().remove(&mut request);
    Section::ForProvider
        .path()
        .location_before_list()
        .set(&mut request, EffectiveRequest::of(pack, object).settings);
    annotate(&mut request, EXTERNAL_NAME, object.external_name());
    request
}

struct Comparison<'c> {
    pack: &'c Pack,
    stored_objects: &'c [&'c Value],
    /// The object that manages the resource, which is the first of `stored_objects`.
    live_object: &'c Value,
    /// `live_object`, converted to the new kind.
    converted: &'c Value,
    differences: Vec<Difference>,
}

impl Comparison<'_> {
    /// Compares the values at `at` recursively, and records each difference.
    fn compare(&mut self, at: &Location, wanted: &Value, live: &Value, observed: &Value) {
        // A list of one object stands for that object.
        let wanted = without_list_of_one(wanted);
        let live = without_list_of_one(live);
        let observed = without_list_of_one(observed);
        // If the spec has no value, the provider keeps the observed one.
        let current = if live.is_null() { observed } else { live };
        // Always descend into the root, `spec`, `metadata` and the annotations, even if the manifest lacks them. The
        // first three are the only paths shorter than `spec.forProvider`.
        let is_section = at.parts().len() < Section::ForProvider.path().segments().len()
            || *at == Location::from_keys(&["metadata", "annotations"]);
        match (wanted, current) {
            (Value::Object(_), Value::Object(_)) => self.compare_members(at, wanted, live, observed),
            (Value::Object(_) | Value::Null, _) if is_section => {
                self.compare_members(at, wanted, live, observed);
            }
            (Value::Array(entries), Value::Array(others))
                if entries.len() == others.len() && entries.iter().all(Value::is_object) =>
            {
                for (index, entry) in entries.iter().enumerate() {
                    self.compare(&at.index(index), entry, &live[index], &observed[index]);
                }
            }
            // The manifest lacks the field.
            (Value::Null, _) => self.compare_omitted(at, live),
            _ => {
                // Asking for the value that the resource has already changes nothing, whatever the stored spec says.
                let is_unchanged =
                    is_equivalent(Some(wanted), Some(current)) || is_equivalent(Some(wanted), Some(observed));
                if !is_unchanged {
                    self.add(at, current, wanted);
                }
            }
        }
    }

    /// Compares each member of `wanted`, and then each member that only `live` has.
    fn compare_members(&mut self, at: &Location, wanted: &Value, live: &Value, observed: &Value) {
        let wanted_keys = wanted.as_object().into_iter().flat_map(Map::keys);
        let live_keys = live.as_object().into_iter().flat_map(Map::keys);
        let keys_only_in_live = live_keys.filter(|key| wanted.get(key.as_str()).is_none());
        for key in wanted_keys.chain(keys_only_in_live) {
            self.compare(&at.key(key), &wanted[key], &live[key], &observed[key]);
        }
    }

    /// Records a difference if omitting the field from the manifest resets it to a default other than its live value.
    fn compare_omitted(&mut self, at: &Location, live: &Value) {
        if live.is_null() || !self.is_reset_without(at) {
            return;
        }
        let default = self.default_at(at);
        if default != *live {
            self.add(at, live, &default);
        }
    }

    /// Whether the field is reset when the manifest omits it. A tool removes only the fields that it set earlier, and
    /// the provider keeps the values of some removed settings.
    fn is_reset_without(&self, at: &Location) -> bool {
        let field = at.pattern().before_list();
        if let Some(setting) = field.below(&Section::ForProvider.path())
            && let Some(succession) = self.succession()
        {
            // The provider sends a nested block whole, with a zero value for each missing member.
            if setting.segments().len() > 1 {
                return true;
            }
            // The migration rules list the settings whose live value the provider keeps.
            if succession.replace.keeps_live_value(setting.leaf()) {
                return false;
            }
        }
        // The provider fills in what a list's entry lacks.
        if at.pattern().crosses_list() {
            return false;
        }
        // The tool removes the field only if its earlier manifest had it. That manifest shows in the `managedFields` or
        // the last-applied annotation of either object, or is recorded in `Link`, our annotation.
        if self.stored_objects.iter().any(|holder| is_set_by_source(holder, &field)) {
            return true;
        }
        let Ok(Some(link)) = Link::on(self.live_object) else { return false };
        link.manifests.iter().any(|manifest| manifest.has_field(at))
    }

    /// The change of kind that leads to the live object's kind, if the pack has one.
    fn succession(&self) -> Option<Succession<'_>> {
        let kind = self.pack.kind_of(self.converted)?;
        self.pack.succession_to(kind)
    }

    /// The value that the field gets when nothing sets it. Null if it has no default.
    fn default_at(&self, at: &Location) -> Value {
        let default_settings = self.succession().map(|succession| &succession.replace.defaults);
        let defaults = with_defaults(json!({"spec": {"forProvider": default_settings}}));
        at.get(&defaults).cloned().unwrap_or_default()
    }

    fn add(&mut self, at: &Location, live: &Value, wanted: &Value) {
        self.differences.push(Difference {
            path: at.clone(),
            live: redacted(at, live),
            source: redacted(at, wanted),
        });
    }
}

/// The value of the field at `at`, with whatever is sensitive hidden.
fn redacted(at: &Location, value: &Value) -> Value {
    if is_sensitive_at(at) && !value.is_null() { HIDDEN.into() } else { with_sensitive_hidden(value) }
}
