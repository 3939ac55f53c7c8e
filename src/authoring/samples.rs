//! Objects generated from a schema. Where a rule reads a field, it gets a value that the rule knows.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::base::{FieldPath, items};
use crate::openapi::node::{Form, properties, requirements};
use crate::rules::{Action, Kind, Member, MemberType, OldShape, Pack, Reshape};

/// The same seed gives the same object. Seed 0 sets every property, and the others about half.
pub fn sample(pack: &Pack, kind: &Kind, schema: &Value, seed: u64) -> Value {
    let mut generator = Generator { pack, kind, seed, random: Rng::with_seed(seed), required: Vec::new() };
    for rule in pack.rules_for(kind) {
        // What an object never had cannot be renamed, though the new name may be required.
        generator.required.extend(
            rule.paths.iter().filter(|_| rule.action.moved().is_some()).map(|(_, path)| path.clone()),
        );
    }
    let identity = pack.rebuild_of(kind).and_then(|(_, rebuild)| rebuild.identity.as_ref());
    generator.required.extend(identity.map(|it| it.from.clone()));
    let mut object = generator.value(schema, &FieldPath::default());
    let metadata = json!({"name": format!("sample-{seed}"), "namespace": "default"});
    json_patch::merge(
        &mut object,
        &json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata}),
    );
    object
}

struct Generator<'a> {
    pack: &'a Pack,
    kind: &'a Kind,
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
        self.required.extend(requirements(schema, path));
        let mut members = Map::new();
        for (key, field) in properties(schema) {
            let path = path.key(key);
            if self.seed == 0 || self.random.bool() || self.required.iter().any(|it| it.is_within(&path)) {
                members.insert(key.clone(), self.value(field, &path));
            }
        }
        members.into()
    }

    fn known_to_a_rule(&mut self, schema: &Value, path: &FieldPath) -> Option<Value> {
        let (pack, seed) = (self.pack, self.seed);
        pack.rules_for(self.kind).find_map(|rule| {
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
                            .choice(pack.table(table))
                            .map(|(old, new)| json!(if is_old { old } else { new })),
                        None => {
                            let mut alike =
                                Generator { pack, kind: self.kind, seed, random, required: Vec::new() };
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
                Action::Remove(_) | Action::Refuse(_) | Action::Inherit(_) | Action::Replace(_) => None,
            }
        })
    }

    fn old_shape(&mut self, reshape: &Reshape) -> Value {
        let members = self.pack.shape(reshape).members.iter();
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
