//! Generates random objects from a CRD's old schema. `rules verify` converts them with a pack (a set of conversion
//! rules), and checks the results against the new schema.
//!
//! A sample has to be convertible, or it tests nothing. So three things are not left to chance: some fields are always
//! set, some are never set, and a field that a rule converts gets a value that the rule accepts.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::convertible_values;
use super::forced_fields::ForcedFields;
use crate::base::{FieldPath, items};
use crate::change::{FieldChange, JsonType, Rebuild};
use crate::openapi::node::{properties, required_fields};
use crate::rules::{Kind, Pack};

/// The sample with this seed has every field except those that are never set. Any other has about half of them.
pub const EVERY_FIELD_SEED: u64 = 0;

pub struct Sampler<'a> {
    kind: &'a Kind,
    schema: &'a Value,
    forced_fields: ForcedFields,
    /// The rules that convert each field. A rule that moves a field is listed under both paths, because the old schema
    /// can have both, such as `cluster` and `region`.
    rules_by_path: HashMap<&'a FieldPath, Vec<FieldChange<'a>>>,
    /// Set if the pack converts this kind as a whole, by building an object of another kind from its fields.
    rebuild: Option<&'a Rebuild>,
}

impl<'a> Sampler<'a> {
    pub fn new(pack: &'a Pack, kind: &'a Kind, schema: &'a Value) -> Self {
        let mut rules_by_path: HashMap<_, Vec<_>> = HashMap::new();
        for rule in pack.field_changes(kind) {
            rules_by_path.entry(rule.old).or_default().push(rule);
            if let Some(new_path) = rule.destination() {
                rules_by_path.entry(new_path).or_default().push(rule);
            }
        }
        let forced_fields = ForcedFields::of(pack, kind, schema);
        let rebuild = pack.rebuild_of(kind).map(|(_, rebuild)| rebuild);
        Self { kind, schema, forced_fields, rules_by_path, rebuild }
    }

    /// Generates one object. The same seed gives the same object.
    pub fn sample(&self, seed: u64) -> Value {
        let mut generator = Generator {
            sampler: self,
            seed,
            random: Rng::with_seed(seed),
            required: self.forced_fields.always_set.clone(),
        };
        let mut object = generator.generate_value(self.schema, &FieldPath::default());
        let metadata = json!({"name": format!("sample-{seed}"), "namespace": "default"});
        let type_and_metadata =
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name, "metadata": metadata});
        json_patch::merge(&mut object, &type_and_metadata);
        object
    }
}

/// The state while one sample is generated.
struct Generator<'a> {
    sampler: &'a Sampler<'a>,
    seed: u64,
    random: Rng,
    /// The fields that must be set: `always_set`, and those that the enclosing schemas require.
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
        let entry_path = list_path.list_entries();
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
            let is_wanted = self.seed == EVERY_FIELD_SEED || self.random.bool() || is_or_contains_required;
            // This wins even over a requirement.
            let is_forbidden = self.sampler.forced_fields.never_set.contains(&field_path);
            if is_wanted && !is_forbidden {
                members.insert(key.clone(), self.generate_value(field_schema, &field_path));
            }
        }
        self.required.truncate(outer_requirement_count);
        members.into()
    }

    /// A value that the field's rule can convert. None where any value of the schema will do.
    fn value_accepted_by_rule(&mut self, schema: &Value, path: &FieldPath) -> Option<Value> {
        let sampler = self.sampler;
        if let Some(rebuild) = sampler.rebuild {
            return convertible_values::for_rebuild(&mut self.random, rebuild, path);
        }
        for rule in sampler.rules_by_path.get(path)? {
            // A list can become a single value only if it has exactly one entry.
            let unwraps_list = rule.retype().is_some_and(|type_change| type_change.from == JsonType::List);
            if unwraps_list && path == rule.old {
                return Some(json!([self.generate_list_entry(schema, path)]));
            }
            // A rule can have a table, such as of clusters and their regions. Both fields must come from one row.
            let table_row_seed = self.seed;
            if let Some(value) = convertible_values::for_change(&mut self.random, table_row_seed, *rule, path)
            {
                return Some(value);
            }
        }
        None
    }
}
