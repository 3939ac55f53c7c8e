//! Lists what applying a manifest would change in the request that the provider sends for a live resource. Here
//! `source` is a value in the manifest, `live` the value in the stored spec, and `observed` the value in
//! `status.atProvider`.

use serde::Serialize;
use serde_json::{Value, json};

use super::Link;
use super::declaration::names_field;
use super::request::{EffectiveRequest, inputs, is_same, with_defaults};
use crate::base::sensitive::HIDDEN;
use crate::base::{EXTERNAL_NAME, Location, Managed, Versioned, annotate, hiding_sensitive, is_sensitive_at};
use crate::change::Section;
use crate::change::values::unwrapped;
use crate::engine::convert_part;
use crate::rules::Pack;

/// Sensitive values are hidden. Null stands for a field that is not set.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub path: Location,
    pub live: Value,
    pub source: Value,
}

/// `holders` are the object that manages the resource, then its alias (the paused old-kind object) if it has one. A
/// delivery tool may have written to either.
pub fn differences(pack: &Pack, manifest: &Value, holders: &[&Value]) -> Vec<Difference> {
    let Some(live) = holders.first() else { return Vec::new() };
    let request = |object: &Value| {
        let mut request = inputs(pack, object);
        Section::Initial.path().anchor().remove(&mut request);
        Section::Desired.path().anchor().set(&mut request, EffectiveRequest::of(pack, object).settings);
        annotate(&mut request, EXTERNAL_NAME, object.external_name());
        request
    };
    let converted = convert_part(pack, live, &[]).object;
    let observed = json!({"spec": {"forProvider": Section::Observed.path().anchor().get(&converted)}});
    let mut comparison = Comparison { pack, holders, converted: &converted, found: Vec::new() };
    comparison.compare(&Location::default(), &request(manifest), &with_defaults(request(live)), &observed);
    comparison.found
}

struct Comparison<'c> {
    pack: &'c Pack,
    holders: &'c [&'c Value],
    /// The live object, converted to the new kind.
    converted: &'c Value,
    found: Vec<Difference>,
}

impl Comparison<'_> {
    /// Compares the values at `at` recursively, and adds each difference to `found`.
    fn compare(&mut self, at: &Location, source: &Value, live: &Value, observed: &Value) {
        let [source, live, observed] = [source, live, observed].map(unwrapped);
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
            (Value::Null, _) if !live.is_null() && self.is_reset_without(at) => {
                let default = self.default(at);
                if default != *live {
                    self.add(at, live, &default);
                }
            }
            (Value::Null, _) => {}
            _ if is_same(Some(source), Some(current)) || is_same(Some(source), Some(observed)) => {}
            _ => self.add(at, current, source),
        }
    }

    fn compare_members(&mut self, at: &Location, source: &Value, live: &Value, observed: &Value) {
        let only_live = live.as_object().into_iter().flatten().filter(|(key, _)| source.get(key).is_none());
        for (key, _) in source.as_object().into_iter().flatten().chain(only_live) {
            self.compare(&at.key(key), &source[key], &live[key], &observed[key]);
        }
    }

    /// Whether the field is reset when the manifest omits it. A tool removes only the fields that it set earlier, and
    /// the provider keeps the values of some removed settings.
    fn is_reset_without(&self, at: &Location) -> bool {
        let (field, link) = (at.pattern().before_list(), Link::on(self.holders[0]).ok().flatten());
        let setting = field.below(&Section::Desired.path());
        let succession = self.pack.kind_of(self.converted).and_then(|kind| self.pack.succession_to(kind));
        if let (Some(setting), Some(succession)) = (&setting, succession) {
            // The provider sends a nested block whole, with a zero value for each missing member.
            if setting.segments().len() > 1 {
                return true;
            }
            if succession.replace.leaves_alone(setting.leaf()) {
                return false;
            }
        }
        // The provider fills in what a list's entry lacks.
        !at.pattern().crosses_list()
            && (self.holders.iter().any(|holder| names_field(holder, &field))
                || link.is_some_and(|link| link.manifests.iter().any(|manifest| manifest.names(at))))
    }

    fn default(&self, at: &Location) -> Value {
        let succession = self.pack.kind_of(self.converted).and_then(|kind| self.pack.succession_to(kind));
        let settings = succession.map(|succession| &succession.replace.defaults);
        at.get(&with_defaults(json!({"spec": {"forProvider": settings}}))).cloned().unwrap_or_default()
    }

    fn add(&mut self, at: &Location, live: &Value, source: &Value) {
        let [live, source] = [live, source].map(|value| {
            if is_sensitive_at(at) && !value.is_null() { HIDDEN.into() } else { hiding_sensitive(value) }
        });
        self.found.push(Difference { path: at.clone(), live, source });
    }
}
