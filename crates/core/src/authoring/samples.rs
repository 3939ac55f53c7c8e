//! Generates random objects from a CRD's old schema. `rules verify` converts them with a pack (a set of conversion
//! rules), and checks the results against the new schema.
//!
//! A sample has to be convertible, or it tests nothing. So three things are not left to chance: some fields are always
//! set, some are never set, and a field that a rule converts gets a value that the rule accepts.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::convertible_values;
use crate::base::{FieldPath, items};
use crate::change::{FieldChange, JsonType, Rebuild};
use crate::openapi::node::{properties, required_fields};
use crate::openapi::schema_at;
use crate::rules::{Kind, Pack};

/// The sample with this seed sets every property except those in `never_set`. Any other sets about half of them.
pub const EVERY_FIELD_SEED: u64 = 0;

pub struct Sampler<'a> {
    kind: &'a Kind,
    schema: &'a Value,
    /// The changes of each field, by its old path and by its new one.
    changes: HashMap<&'a FieldPath, Vec<FieldChange<'a>>>,
    /// The kind's `rebuild` rule, if any. It builds an object of another kind from this kind's fields.
    rebuild: Option<&'a Rebuild>,
    always_set: Vec<FieldPath>,
    never_set: HashSet<FieldPath>,
}

impl<'a> Sampler<'a> {
    pub fn new(pack: &'a Pack, kind: &'a Kind, schema: &'a Value) -> Self {
        let mut changes: HashMap<_, Vec<_>> = HashMap::new();
        for change in pack.field_changes(kind) {
            for path in [change.old].into_iter().chain(change.destination()) {
                changes.entry(path).or_default().push(change);
            }
        }
        // A rule can name a field that this schema lacks. That is harmless in `changes`, where it is never looked up,
        // but it must not affect which other fields are set.
        let changes_in_schema: Vec<_> =
            pack.field_changes(kind).filter(|change| !schema_at(schema, change.old).is_null()).collect();
        let rebuild = pack.rebuild_of(kind).map(|(_, rebuild)| rebuild);
        let always_set = fields_to_always_set(&changes_in_schema, rebuild);
        let never_set = fields_to_never_set(&changes_in_schema);
        Self { kind, schema, changes, rebuild, always_set, never_set }
    }

    /// Generates one object. The same seed gives the same object.
    pub fn sample(&self, seed: u64) -> Value {
        let mut generator = Generator {
            sampler: self,
            seed,
            random: Rng::with_seed(seed),
            required: self.always_set.clone(),
        };
        let mut object = generator.generate_value(self.schema, &FieldPath::default());
        let metadata = json!({"name": format!("sample-{seed}"), "namespace": "default"});
        let type_and_metadata =
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name, "metadata": metadata});
        json_patch::merge(&mut object, &type_and_metadata);
        object
    }
}

/// Always set a field that a rule moves: the new schema may require the field that it moves to. Also set the field from
/// which `rebuild` reads the live resource's ID, since conversion stops without one.
fn fields_to_always_set(changes: &[FieldChange<'_>], rebuild: Option<&Rebuild>) -> Vec<FieldPath> {
    let moved_fields =
        changes.iter().filter(|change| change.destination().is_some()).map(|change| change.old);
    let id_field = rebuild.and_then(|rebuild| rebuild.identity.as_ref()).map(|identity| &identity.from);
    moved_fields.chain(id_field).cloned().collect()
}

/// Never set a spec field that a person has to convert. And if a rule moves `a` to `b`, never set `b`: a random value
/// would contradict the moved one.
fn fields_to_never_set(changes: &[FieldChange<'_>]) -> HashSet<FieldPath> {
    let mut fields = HashSet::new();
    for change in changes {
        if change.needs_manual_conversion() && !change.old.in_status() {
            // For a rule on a list's entries, such as `tags[]`, leave out the whole list.
            fields.insert(change.old.without_trailing_each());
        }
        // With a lookup table, such as from `cluster` to `region`, `b` may be set: both values come from one row.
        if let Some(destination) = change.destination()
            && change.lookup().is_none()
        {
            fields.insert(destination.clone());
        }
    }
    fields
}

struct Generator<'a> {
    sampler: &'a Sampler<'a>,
    seed: u64,
    random: Rng,
    /// The fields that must be set: the sampler's own, and those that the enclosing schemas require.
    required: Vec<FieldPath>,
}

impl Generator<'_> {
    fn generate_value(&mut self, schema: &Value, path: &FieldPath) -> Value {
        if let Some(value) = self.value_accepted_by_rule(schema, path) {
            return value;
        }
        if let Some(listed) = self.random.choice(items(&schema["enum"])) {
            return listed.clone();
        }
        match JsonType::of(schema).unwrap_or(JsonType::Any) {
            JsonType::List => {
                let length = self.random.u8(1..=2);
                (0..length).map(|_| self.generate_list_entry(schema, path)).collect()
            }
            JsonType::Map => {
                json!({"key": self.generate_value(&schema["additionalProperties"], &path.key("*"))})
            }
            JsonType::Any if schema["properties"].is_null() => "text".into(),
            JsonType::Object | JsonType::Any => self.generate_object(schema, path),
            JsonType::String => format!("text-{}", self.random.u8(..)).into(),
            JsonType::Number | JsonType::Integer => self.random.u8(1..).into(),
            JsonType::Boolean => self.random.bool().into(),
        }
    }

    fn generate_list_entry(&mut self, list_schema: &Value, list_path: &FieldPath) -> Value {
        let entry_path = list_path.each();
        self.generate_value(&list_schema["items"], &entry_path)
    }

    fn generate_object(&mut self, schema: &Value, path: &FieldPath) -> Value {
        // `required` is a stack: this schema's requirements apply only until its object is generated.
        let outer_requirement_count = self.required.len();
        self.required.extend(required_fields(schema, path));
        let mut members = Map::new();
        for (key, field_schema) in properties(schema) {
            let field_path = path.key(key);
            let is_or_contains_required =
                self.required.iter().any(|required| required.is_within(&field_path));
            let is_set = self.seed == EVERY_FIELD_SEED || self.random.bool() || is_or_contains_required;
            if is_set && !self.sampler.never_set.contains(&field_path) {
                members.insert(key.clone(), self.generate_value(field_schema, &field_path));
            }
        }
        self.required.truncate(outer_requirement_count);
        members.into()
    }

    /// A value that the field's rule can convert. None where any value of the schema will do.
    fn value_accepted_by_rule(&mut self, schema: &Value, path: &FieldPath) -> Option<Value> {
        let sampler = self.sampler;
        // If the kind has a `rebuild` rule, its field rules do not apply.
        if let Some(rebuild) = sampler.rebuild {
            return convertible_values::for_rebuild(&mut self.random, rebuild, path);
        }
        for change in sampler.changes.get(path)? {
            // A list can become a single value only if it has exactly one entry.
            let unwraps_list = change.retype().is_some_and(|retype| retype.from == JsonType::List);
            if unwraps_list && path == change.old {
                return Some(json!([self.generate_list_entry(schema, path)]));
            }
            if let Some(value) = convertible_values::for_change(&mut self.random, self.seed, *change, path) {
                return Some(value);
            }
        }
        None
    }
}
