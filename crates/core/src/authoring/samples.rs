//! Generates random objects from a CRD's schema, for `verify` to convert.
//! A field that a rule converts gets a value that the rule accepts.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::base::{FieldPath, items};
use crate::change::values::{Member, MemberType, OldShape, Reshape};
use crate::change::{FieldChange, Form, Rebuild, ValueConversion};
use crate::openapi::node::{properties, requirements};
use crate::openapi::schema_at;
use crate::rules::{Kind, Pack};

pub struct Sampler<'a> {
    kind: &'a Kind,
    schema: &'a Value,
    /// The changes of each field, by its old path and by its new one.
    changes: HashMap<&'a FieldPath, Vec<FieldChange<'a>>>,
    /// The rule that builds an object of another kind from this kind's fields, if there is one.
    rebuild: Option<&'a Rebuild>,
    /// The fields that every sample has.
    always: Vec<FieldPath>,
    /// The fields that no sample has: those that only a person can convert, and the destinations of moved fields,
    /// where a random value would conflict with the moved value.
    never: HashSet<FieldPath>,
}

impl<'a> Sampler<'a> {
    pub fn new(pack: &'a Pack, kind: &'a Kind, schema: &'a Value) -> Self {
        let (mut changes, mut always, mut never) = (HashMap::<_, Vec<_>>::new(), Vec::new(), HashSet::new());
        for change in pack.fields_of(kind) {
            for path in [change.old].into_iter().chain(change.destination()) {
                changes.entry(path).or_default().push(change);
            }
            if schema_at(schema, change.old).is_null() {
                continue;
            }
            let is_by_hand =
                change.is_secret() || change.retype().is_some_and(|retype| retype.instead.is_some());
            if is_by_hand && !change.old.in_status() {
                never.insert(change.old.without_entry());
            }
            if let Some(new) = change.destination() {
                // The new field may be required, and only the old one can fill it.
                always.push(change.old.clone());
                if change.lookup().is_none() {
                    never.insert(new.clone());
                }
            }
        }
        let rebuild = pack.rebuild_of(kind).map(|(_, rebuild)| rebuild);
        always.extend(rebuild.and_then(|rebuild| Some(rebuild.identity.as_ref()?.from.clone())));
        Self { kind, schema, changes, rebuild, always, never }
    }

    /// The same seed gives the same object. Seed 0 sets every property, and the others about half.
    pub fn sample(&self, seed: u64) -> Value {
        let mut generator =
            Generator { sampler: self, seed, random: Rng::with_seed(seed), required: self.always.clone() };
        let mut object = generator.value(self.schema, &FieldPath::default());
        let metadata = json!({"name": format!("sample-{seed}"), "namespace": "default"});
        let head =
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name, "metadata": metadata});
        json_patch::merge(&mut object, &head);
        object
    }
}

struct Generator<'a> {
    sampler: &'a Sampler<'a>,
    seed: u64,
    random: Rng,
    required: Vec<FieldPath>,
}

impl Generator<'_> {
    fn value(&mut self, schema: &Value, path: &FieldPath) -> Value {
        if let Some(value) = self.known_to_a_rule(schema, path) {
            return value;
        }
        if let Some(listed) = self.random.choice(items(&schema["enum"])) {
            return listed.clone();
        }
        match Form::of(schema).unwrap_or(Form::Any) {
            Form::List => {
                (0..self.random.u8(1..=2)).map(|_| self.value(&schema["items"], &path.each())).collect()
            }
            Form::Map => json!({"key": self.value(&schema["additionalProperties"], &path.key("*"))}),
            Form::Any if schema["properties"].is_null() => "text".into(),
            Form::Object | Form::Any => self.object(schema, path),
            Form::String => format!("text-{}", self.random.u8(..)).into(),
            Form::Number | Form::Integer => self.random.u8(1..).into(),
            Form::Boolean => self.random.bool().into(),
        }
    }

    fn object(&mut self, schema: &Value, path: &FieldPath) -> Value {
        let inherited = self.required.len();
        self.required.extend(requirements(schema, path));
        let mut members = Map::new();
        for (key, field) in properties(schema) {
            let path = path.key(key);
            let is_set = self.seed == 0
                || self.random.bool()
                || self.required.iter().any(|required| required.is_within(&path));
            if is_set && !self.sampler.never.contains(&path) {
                members.insert(key.clone(), self.value(field, &path));
            }
        }
        self.required.truncate(inherited);
        members.into()
    }

    /// A value that the field's rule can convert. None where any value of the schema will do.
    fn known_to_a_rule(&mut self, schema: &Value, path: &FieldPath) -> Option<Value> {
        let sampler = self.sampler;
        if let Some(rebuild) = sampler.rebuild {
            let field = rebuild.fields.iter().find(|field| field.from.contains(path))?;
            return self.random.choice(field.values.keys()).map(|value| json!(value));
        }
        sampler.changes.get(path)?.iter().find_map(|change| match change.conversion {
            ValueConversion::Lookup(lookup) => {
                // One choice for the whole object, so that the old and the new field agree.
                let (old, new) = Rng::with_seed(self.seed).choice(&lookup.table)?;
                Some(json!(if path == change.old { old } else { new }))
            }
            _ if path != change.old => None,
            ValueConversion::Reshape(reshape) => Some(self.old_shape(reshape)),
            ValueConversion::Rewrite(rewrite) => rewrite.example.clone().map(Value::from),
            ValueConversion::Mapping(mapping) => {
                self.random.choice(&mapping.pairs).map(|pair| pair.from.clone())
            }
            ValueConversion::Retype(retype) => match (retype.from, retype.to) {
                (Form::List, _) => Some(json!([self.value(&schema["items"], &path.each())])),
                (Form::String, Form::Boolean) => Some(self.random.bool().to_string().into()),
                (Form::String, Form::Number | Form::Integer) => Some(self.random.u8(..).to_string().into()),
                _ => None,
            },
            _ => None,
        })
    }

    /// A valid value of a reshaped field in its old form: a list of one object, or a map of strings.
    fn old_shape(&mut self, reshape: &Reshape) -> Value {
        let members = reshape.shape.members.iter();
        match reshape.was {
            OldShape::List => {
                json!([members.map(|(name, member)| (name, self.member(member))).collect::<Value>()])
            }
            OldShape::Map => members
                .map(|(name, member)| {
                    let value = self.member(member);
                    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                    (member.old_key.as_ref().unwrap_or(name), text)
                })
                .collect(),
        }
    }

    fn member(&mut self, member: &Member) -> Value {
        let word = self.random.choice(member.names.keys()).or_else(|| self.random.choice(&member.values));
        match (word, member.value_type) {
            (Some(word), _) => json!(word),
            (None, MemberType::String) => "text".into(),
            (None, MemberType::Number) => self
                .random
                .choice([member.min, member.max])
                .flatten()
                .or(member.min)
                .or(member.max)
                .unwrap_or(1)
                .into(),
        }
    }
}
