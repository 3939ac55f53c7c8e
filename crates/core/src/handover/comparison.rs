//! Lists what applying a manifest would change in the request that the provider sends for a live resource. It walks
//! three trees in parallel, all converted to the new kind: see `Values`.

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
    let wanted = request_as_object(pack, manifest);
    let stored = with_defaults(request_as_object(pack, live_object));
    // Put the observations under `spec.forProvider` too, so that one location finds a field in each tree.
    let observed =
        json!({"spec": {"forProvider": Section::AtProvider.path().location_before_list().get(&converted)}});
    let mut comparison = Comparison {
        stored_objects,
        live_object,
        succession: pack.kind_of(&converted).and_then(|kind| pack.succession_to(kind)),
        differences: Vec::new(),
    };
    comparison
        .compare(&Location::default(), Values { wanted: &wanted, stored: &stored, observed: &observed });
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

/// One field's value in each of the three trees. Null where a tree lacks the field.
#[derive(Clone, Copy)]
struct Values<'v> {
    /// In the manifest.
    wanted: &'v Value,
    /// In the spec that is stored in the cluster.
    stored: &'v Value,
    /// In `status.atProvider`, which is what the cloud has.
    observed: &'v Value,
}

impl<'v> Values<'v> {
    fn map(self, change: impl Fn(&'v Value) -> &'v Value) -> Self {
        Self { wanted: change(self.wanted), stored: change(self.stored), observed: change(self.observed) }
    }

    /// The value that is in effect: if the spec has none, the provider keeps the observed one.
    fn current(self) -> &'v Value {
        if self.stored.is_null() { self.observed } else { self.stored }
    }
}

struct Comparison<'c> {
    stored_objects: &'c [&'c Value],
    /// The object that manages the resource, which is the first of `stored_objects`.
    live_object: &'c Value,
    /// The migration rules for the live object's kind, if that kind replaces an old one.
    succession: Option<Succession<'c>>,
    differences: Vec<Difference>,
}

impl Comparison<'_> {
    /// Compares the values at `at` recursively, and records each difference.
    fn compare(&mut self, at: &Location, values: Values<'_>) {
        // `[{a: 1}]` counts as `{a: 1}`.
        let values = values.map(without_list_of_one);
        match (values.wanted, values.current()) {
            (Value::Object(_), Value::Object(_)) => self.compare_members(at, values),
            (Value::Object(_) | Value::Null, _) if is_always_entered(at) => self.compare_members(at, values),
            (Value::Array(wanted), Value::Array(current))
                if wanted.len() == current.len() && wanted.iter().all(Value::is_object) =>
            {
                for index in 0..wanted.len() {
                    self.compare(&at.index(index), values.map(|list| &list[index]));
                }
            }
            (Value::Null, _) => self.compare_omitted(at, values.stored),
            (wanted, current) => {
                // Asking for the value that the resource has already changes nothing, whatever the stored spec says.
                let is_unchanged = is_equivalent(Some(wanted), Some(current))
                    || is_equivalent(Some(wanted), Some(values.observed));
                if !is_unchanged {
                    self.add(at, current, wanted);
                }
            }
        }
    }

    /// Compares each member that the manifest has, and then each member that only the stored spec has.
    fn compare_members(&mut self, at: &Location, values: Values<'_>) {
        let wanted_keys = values.wanted.as_object().into_iter().flat_map(Map::keys);
        let stored_keys = values.stored.as_object().into_iter().flat_map(Map::keys);
        let omitted_keys = stored_keys.filter(|key| values.wanted.get(key.as_str()).is_none());
        for key in wanted_keys.chain(omitted_keys) {
            self.compare(&at.key(key), values.map(|object| &object[key]));
        }
    }

    /// Records a difference if omitting the field from the manifest resets it to a default other than `stored`.
    fn compare_omitted(&mut self, at: &Location, stored: &Value) {
        if stored.is_null() || !self.is_reset_when_omitted(at) {
            return;
        }
        let default = self.default_at(at);
        if default != *stored {
            self.add(at, stored, &default);
        }
    }

    fn is_reset_when_omitted(&self, at: &Location) -> bool {
        let path = at.pattern();
        if let Some(setting) = path.before_list().below(&Section::ForProvider.path())
            && let Some(succession) = self.succession
        {
            // The provider sends a block such as `updates` whole, with a zero value for each missing member.
            let is_member_of_block = setting.segments().len() > 1;
            if is_member_of_block {
                return true;
            }
            if succession.replace.keeps_live_value(setting.leaf()) {
                return false;
            }
        }
        // The provider fills in what a list's entry lacks. Any other field goes only if a delivery tool removes it.
        !path.crosses_list() && self.was_in_earlier_manifest(at)
    }

    /// A delivery tool removes a field only if its earlier manifest had it. That manifest shows in the `managedFields`
    /// or the last-applied annotation of either object, or is recorded in `Link`, our annotation.
    fn was_in_earlier_manifest(&self, at: &Location) -> bool {
        let path = at.pattern();
        if self.stored_objects.iter().any(|object| is_set_by_source(object, &path)) {
            return true;
        }
        let Ok(Some(link)) = Link::on(self.live_object) else { return false };
        link.manifests.iter().any(|manifest| manifest.has_field(at))
    }

    /// The value that the field gets when nothing sets it. Null if it has no default.
    fn default_at(&self, at: &Location) -> Value {
        let default_settings = self.succession.map(|succession| &succession.replace.defaults);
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

/// Whether `at` is the root, `spec`, `metadata` or the annotations. Their members are compared one by one even if the
/// manifest lacks the whole map.
fn is_always_entered(at: &Location) -> bool {
    at.parts().len() <= 1 || *at == Location::from_keys(&["metadata", "annotations"])
}

/// The value of the field at `at`, with whatever is sensitive hidden.
fn redacted(at: &Location, value: &Value) -> Value {
    if is_sensitive_at(at) && !value.is_null() { HIDDEN.into() } else { with_sensitive_hidden(value) }
}
