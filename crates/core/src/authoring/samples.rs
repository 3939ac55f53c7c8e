//! Generates random objects from a CRD's old schema. `rules verify` converts them with a pack (a set of conversion
//! rules), and checks the results against the new schema.
//!
//! A sample has to be convertible, or it tests nothing. So three things are not left to chance: some fields are always
//! set, some are never set, and a field that a rule converts gets a value that the rule accepts.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::base::{FieldPath, items};
use crate::change::values::{Member, MemberType, OldShape, Reshape};
use crate::change::{FieldChange, Form, Rebuild, ValueConversion};
use crate::openapi::node::{properties, required_fields};
use crate::openapi::schema_at;
use crate::rules::{Kind, Pack};

/// The sample with this seed sets every property that it may. Any other sets about half of them.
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
        // A rule can name a field that this schema lacks. Such a field must not affect which others are set.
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

/// Never set a spec field that a person has to convert, nor the field that another one moves to.
fn fields_to_never_set(changes: &[FieldChange<'_>]) -> HashSet<FieldPath> {
    let mut fields = HashSet::new();
    for change in changes {
        if change.needs_manual_conversion() && !change.old.in_status() {
            // For a rule on a list's entries, such as `tags[]`, leave out the whole list.
            fields.insert(change.old.without_trailing_each());
        }
        // If `a` moves to `b`, a random `b` would contradict `a`. A rule with a lookup table is the exception, because
        // `value_for_change` takes both values from one row of the table.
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
        match Form::of(schema).unwrap_or(Form::Any) {
            Form::List => {
                let length = self.random.u8(1..=2);
                (0..length).map(|_| self.generate_list_entry(schema, path)).collect()
            }
            Form::Map => json!({"key": self.generate_value(&schema["additionalProperties"], &path.key("*"))}),
            Form::Any if schema["properties"].is_null() => "text".into(),
            Form::Object | Form::Any => self.generate_object(schema, path),
            Form::String => format!("text-{}", self.random.u8(..)).into(),
            Form::Number | Form::Integer => self.random.u8(1..).into(),
            Form::Boolean => self.random.bool().into(),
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
            let is_set = self.seed == EVERY_FIELD_SEED
                || self.random.bool()
                || self.required.iter().any(|required| required.is_within(&field_path));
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
        // A rebuilt kind goes by that rule alone. Where the rule maps a field's values, pick one of those that it maps.
        if let Some(rebuild) = sampler.rebuild {
            let field = rebuild.fields.iter().find(|field| field.from.contains(path))?;
            let old_values = field.values.keys();
            return self.random.choice(old_values).map(|value| json!(value));
        }
        let changes = sampler.changes.get(path)?;
        changes.iter().find_map(|change| self.value_for_change(*change, schema, path))
    }

    /// A value that `change` can convert, for its old or new `path`. None where any value of the schema will do.
    fn value_for_change(
        &mut self,
        change: FieldChange<'_>,
        schema: &Value,
        path: &FieldPath,
    ) -> Option<Value> {
        let is_old_path = path == change.old;
        if let Some(lookup) = change.lookup() {
            // Seed a new `Rng`, so that every call for this sample picks the same table row. The old and the new
            // field then agree.
            let (old, new) = Rng::with_seed(self.seed).choice(&lookup.table)?;
            return Some(json!(if is_old_path { old } else { new }));
        }
        if !is_old_path {
            return None;
        }
        match change.conversion {
            ValueConversion::Reshape(reshape) => Some(self.value_before_reshape(reshape)),
            // A regex replacement. The pack gives an example of a text that it matches.
            ValueConversion::Rewrite(rewrite) => rewrite.example.clone().map(Value::from),
            // A fixed list of old and new values.
            ValueConversion::Mapping(mapping) => {
                self.random.choice(&mapping.pairs).map(|pair| pair.from.clone())
            }
            // A change of JSON type. A list converts only if it has one entry, and a string only if it parses.
            ValueConversion::Retype(retype) => match (retype.from, retype.to) {
                (Form::List, _) => Some(json!([self.generate_list_entry(schema, path)])),
                (Form::String, Form::Boolean) => Some(self.random.bool().to_string().into()),
                (Form::String, Form::Number | Form::Integer) => Some(self.random.u8(..).to_string().into()),
                _ => None,
            },
            _ => None,
        }
    }

    /// A valid old value for a `reshape` rule, which turns a field into an object with typed members (keys).
    /// It is `[{dayOfWeek: monday}]` if the field was a list, and `{day_of_week: monday}` if it was a map of strings.
    fn value_before_reshape(&mut self, reshape: &Reshape) -> Value {
        let mut entry = Map::new();
        for (name, member) in &reshape.shape.members {
            let value = self.generate_member(member);
            match reshape.was {
                OldShape::List => {
                    entry.insert(name.clone(), value);
                }
                OldShape::Map => {
                    let old_key = member.old_key.as_ref().unwrap_or(name);
                    let text = if value.is_string() { value } else { Value::String(value.to_string()) };
                    entry.insert(old_key.clone(), text);
                }
            }
        }
        match reshape.was {
            OldShape::List => json!([entry]),
            OldShape::Map => Value::Object(entry),
        }
    }

    /// A valid old value of one member.
    fn generate_member(&mut self, member: &Member) -> Value {
        // `names` has the words that stand for numbers, such as `monday` for 1.
        if let Some(name) = self.random.choice(member.names.keys()) {
            return json!(name);
        }
        if let Some(allowed_string) = self.random.choice(&member.values) {
            return json!(allowed_string);
        }
        match member.value_type {
            MemberType::String => "text".into(),
            MemberType::Number => {
                let bounds: Vec<_> = [member.min, member.max].into_iter().flatten().collect();
                self.random.choice(bounds).unwrap_or(1).into()
            }
        }
    }
}
