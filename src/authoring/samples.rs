//! Objects generated from a schema. Where a rule reads a field, it gets a value that the rule knows.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::base::{FieldPath, items};
use crate::openapi::node::{Form, properties, requirements};
use crate::openapi::schema_at;
use crate::rules::{Action, Kind, Member, MemberType, OldShape, Pack, Reshape, Rule};

pub struct Sampler<'a> {
    pack: &'a Pack,
    kind: &'a Kind,
    schema: &'a Value,
    /// The rules that may know a field's value, by the field's last name.
    rules: HashMap<&'a str, Vec<&'a Rule>>,
    always: Vec<FieldPath>,
    /// What no decision lets through, and what would contradict a field that moves there.
    never: HashSet<FieldPath>,
}

impl<'a> Sampler<'a> {
    pub fn new(pack: &'a Pack, kind: &'a Kind, schema: &'a Value) -> Self {
        let mut sampler =
            Self { pack, kind, schema, rules: HashMap::new(), always: Vec::new(), never: HashSet::new() };
        for rule in pack.rules_for(kind) {
            let action = &rule.action;
            let names =
                action.field().map(FieldPath::leaf).into_iter().chain(action.moved().map(|it| &*it.to));
            let sources = pack.rebuild_of(kind).into_iter().flat_map(|(_, rebuild)| rebuild.sources());
            for name in names.chain(sources.map(FieldPath::leaf)) {
                sampler.rules.entry(name).or_default().push(rule);
            }
            for (_, path) in rule.paths.iter().filter(|(_, path)| !schema_at(schema, path).is_null()) {
                let is_by_hand =
                    action.hidden().is_some() || action.retyped().is_some_and(|it| it.instead.is_some());
                sampler.never.extend((is_by_hand && !path.in_status()).then(|| path.without_entry()));
                sampler.never.extend(action.relocated().map(|it| it.destination(path)));
                // What an object never had cannot be renamed, though the new name may be required.
                sampler
                    .always
                    .extend((action.moved().is_some() || action.relocated().is_some()).then(|| path.clone()));
            }
        }
        let identity = pack.rebuild_of(kind).and_then(|(_, rebuild)| rebuild.identity.as_ref());
        sampler.always.extend(identity.map(|it| it.from.clone()));
        sampler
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
            let is_set =
                self.seed == 0 || self.random.bool() || self.required.iter().any(|it| it.is_within(&path));
            if is_set && !self.sampler.never.contains(&path) {
                members.insert(key.clone(), self.value(field, &path));
            }
        }
        self.required.truncate(inherited);
        members.into()
    }

    fn known_to_a_rule(&mut self, schema: &Value, path: &FieldPath) -> Option<Value> {
        let (sampler, seed) = (self.sampler, self.seed);
        sampler.rules.get(path.leaf())?.iter().find_map(|rule| {
            let is_at = |path: &FieldPath| rule.paths.iter().any(|(_, field)| field == path);
            match &rule.action {
                Action::Rename(rename) => {
                    let is_old = is_at(path);
                    let is_new = path.leaf() == rename.to && is_at(&path.sibling(rename.field.leaf()));
                    // One choice for the whole object, so that the two fields agree.
                    let mut random = Rng::with_seed(seed);
                    match &rename.table {
                        _ if !is_old && !is_new => None,
                        Some(table) => random
                            .choice(sampler.pack.table(table))
                            .map(|(old, new)| json!(if is_old { old } else { new })),
                        None => {
                            let mut alike = Generator { sampler, seed, random, required: Vec::new() };
                            Some(alike.value(schema, &FieldPath::from_keys(&["renamed"])))
                        }
                    }
                }
                Action::Reshape(reshape) => is_at(path).then(|| self.old_shape(reshape)),
                Action::Rewrite(rewrite) => rewrite.example.clone().filter(|_| is_at(path)).map(Value::from),
                Action::Rebuild(rebuild) => {
                    let field = rebuild.fields.iter().find(|field| field.from.contains(path))?;
                    self.random.choice(field.values.keys()).map(|value| json!(value))
                }
                Action::Move(it) => {
                    self.random.choice(&it.values).filter(|_| is_at(path)).map(|it| it.from.clone())
                }
                Action::Retype(it) if is_at(path) => match (it.from, it.to) {
                    (Form::List, _) => Some(json!([self.value(&schema["items"], &path.each())])),
                    (Form::String, Form::Boolean) => Some(self.random.bool().to_string().into()),
                    (Form::String, Form::Number | Form::Integer) => {
                        Some(self.random.u8(..).to_string().into())
                    }
                    _ => None,
                },
                Action::Retype(_)
                | Action::Remove(_)
                | Action::Refuse(_)
                | Action::Inherit(_)
                | Action::Replace(_)
                | Action::Secret(_)
                | Action::Require(_)
                | Action::Stop(_) => None,
            }
        })
    }

    fn old_shape(&mut self, reshape: &Reshape) -> Value {
        let members = self.sampler.pack.shape(reshape).members.iter();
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
