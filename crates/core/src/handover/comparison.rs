//! Lists what applying a manifest would change in the request that the provider sends for a live resource. Here
//! `source` is a value in the manifest, `live` the value in the stored spec, and `observed` the value in
//! `status.atProvider`.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Link;
use super::declaration::names_field;
use super::request::{EffectiveRequest, inputs, is_same, with_defaults};
use crate::base::sensitive::HIDDEN;
use crate::base::{EXTERNAL_NAME, Location, Managed, Versioned, annotate, hiding_sensitive, is_sensitive_at};
use crate::change::Section;
use crate::change::values::unwrapped;
use crate::engine::convert_part;
use crate::rules::{Pack, Succession};

/// One field that the manifest would change. Sensitive values are hidden. Null stands for a field that is not set.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub path: Location,
    pub live: Value,
    pub source: Value,
}

/// Lists what applying `manifest` would change. `holders` are the object that manages the resource, then its alias (the
/// paused old-kind object) if it has one. A delivery tool may have written to either.
pub fn differences(pack: &Pack, manifest: &Value, holders: &[&Value]) -> Vec<Difference> {
    let Some(&live_object) = holders.first() else { return Vec::new() };
    let converted = convert_part(pack, live_object, &[]).object;
    // All three trees get the same layout, so that one location finds a field in each.
    let source = request_as_object(pack, manifest);
    let live = with_defaults(request_as_object(pack, live_object));
    let observed = json!({"spec": {"forProvider": Section::Observed.path().fixed_prefix().get(&converted)}});
    let mut comparison =
        Comparison { pack, holders, live_object, converted: &converted, differences: Vec::new() };
    comparison.compare(&Location::default(), &source, &live, &observed);
    comparison.differences
}

/// What the object asks of the provider, in the new kind's fields: its spec with `initProvider` merged into
/// `forProvider`, its pause and its ID.
fn request_as_object(pack: &Pack, object: &Value) -> Value {
    let mut request = inputs(pack, object);
    Section::Initial.path().fixed_prefix().remove(&mut request);
    Section::Desired.path().fixed_prefix().set(&mut request, EffectiveRequest::of(pack, object).settings);
    annotate(&mut request, EXTERNAL_NAME, object.external_name());
    request
}

struct Comparison<'c> {
    pack: &'c Pack,
    holders: &'c [&'c Value],
    /// The object that manages the resource, which is the first of `holders`.
    live_object: &'c Value,
    /// `live_object`, converted to the new kind.
    converted: &'c Value,
    differences: Vec<Difference>,
}

impl Comparison<'_> {
    /// Compares the values at `at` recursively, and records each difference.
    fn compare(&mut self, at: &Location, source: &Value, live: &Value, observed: &Value) {
        // A list of one object stands for that object.
        let source = unwrapped(source);
        let live = unwrapped(live);
        let observed = unwrapped(observed);
        // If the spec has no value, the provider keeps the observed one.
        let current = if live.is_null() { observed } else { live };
        // Always descend into the root, `spec`, `metadata` and the annotations, even if the manifest lacks them.
        let is_section = at.parts().len() < Section::Desired.path().segments().len()
            || *at == Location::from_keys(&["metadata", "annotations"]);
        match (source, current) {
            (Value::Object(_), Value::Object(_)) => self.compare_members(at, source, live, observed),
            (Value::Object(_) | Value::Null, _) if is_section => {
                self.compare_members(at, source, live, observed);
            }
            (Value::Array(entries), Value::Array(others))
                if entries.len() == others.len() && entries.iter().all(Value::is_object) =>
            {
                for (index, entry) in entries.iter().enumerate() {
                    self.compare(&at.index(index), entry, &live[index], &observed[index]);
                }
            }
            (Value::Null, _) => self.compare_omitted(at, live),
            _ => {
                // Asking for the value that the resource has already changes nothing, whatever the stored spec says.
                let is_unchanged =
                    is_same(Some(source), Some(current)) || is_same(Some(source), Some(observed));
                if !is_unchanged {
                    self.add(at, current, source);
                }
            }
        }
    }

    /// Compares each member of `source`, and then each member that only `live` has.
    fn compare_members(&mut self, at: &Location, source: &Value, live: &Value, observed: &Value) {
        let source_keys = source.as_object().into_iter().flat_map(Map::keys);
        let live_keys = live.as_object().into_iter().flat_map(Map::keys);
        let keys_only_in_live = live_keys.filter(|key| source.get(key.as_str()).is_none());
        for key in source_keys.chain(keys_only_in_live) {
            self.compare(&at.key(key), &source[key], &live[key], &observed[key]);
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
        if let Some(setting) = field.below(&Section::Desired.path())
            && let Some(succession) = self.succession()
        {
            // The provider sends a nested block whole, with a zero value for each missing member.
            if setting.segments().len() > 1 {
                return true;
            }
            if succession.replace.leaves_alone(setting.leaf()) {
                return false;
            }
        }
        // The provider fills in what a list's entry lacks.
        if at.pattern().crosses_list() {
            return false;
        }
        // An earlier manifest that set the field shows on one of the objects, or is recorded in our annotation.
        if self.holders.iter().any(|holder| names_field(holder, &field)) {
            return true;
        }
        let Ok(Some(link)) = Link::on(self.live_object) else { return false };
        link.manifests.iter().any(|manifest| manifest.names(at))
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

    fn add(&mut self, at: &Location, live: &Value, source: &Value) {
        self.differences.push(Difference {
            path: at.clone(),
            live: redacted(at, live),
            source: redacted(at, source),
        });
    }
}

/// The value of the field at `at`, with whatever is sensitive hidden.
fn redacted(at: &Location, value: &Value) -> Value {
    if is_sensitive_at(at) && !value.is_null() { HIDDEN.into() } else { hiding_sensitive(value) }
}
