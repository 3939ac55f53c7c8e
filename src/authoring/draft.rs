//! A starting pack for a diff. What a schema cannot say is marked, and a marked pack does not load.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Release;
use crate::base::{FieldPath, inline_str, join};
use crate::openapi::node::{Form, properties};
use crate::openapi::schema_at;
use crate::openapi::{Break, Change, Diff, outermost};
use crate::rules::{Kind, Section, UNDECIDED};

pub fn draft(diff: &Diff, new: &Release) -> String {
    let mut draft =
        Draft { new, kinds: IndexMap::new(), shapes: Vec::new(), rules: Vec::new(), waivers: Vec::new() };
    let mut fields: IndexMap<_, (&Break, Vec<String>)> = IndexMap::new();
    for found in outermost(&diff.breaks) {
        match (&found.change, found.path.as_ref().and_then(in_section)) {
            (Change::RemovedKind, _) => draft.replace(&found.kind),
            (Change::RemovedVersion, _) => drop(draft.key(&found.kind)),
            (
                Change::RemovedProperty { .. } | Change::Reshaped { from: Form::Map, to: Form::List },
                Some((section, field)),
            ) if matches!(found.change, Change::RemovedProperty { .. }) || !field.crosses_list() => {
                let key = (&found.kind, field, std::mem::discriminant(&found.change));
                fields.entry(key).or_insert((found, Vec::new())).1.push(section.path().leaf().to_owned());
            }
            _ => draft.waive(found),
        }
    }
    for ((_, field, _), (found, sections)) in &fields {
        draft.field_rule(found, field, sections);
    }
    draft.text()
}

fn in_section(path: &FieldPath) -> Option<(Section, FieldPath)> {
    Section::ALL.into_iter().find_map(|section| Some((section, path.below(&section.path())?)))
}

fn decide(question: &str) -> Value {
    format!("{UNDECIDED} {question}").into()
}

struct Draft<'a> {
    new: &'a Release,
    kinds: IndexMap<Kind, String>,
    shapes: Vec<String>,
    rules: Vec<String>,
    waivers: Vec<String>,
}

impl Draft<'_> {
    /// The kind's key under `kinds`. Groups can share a kind's name.
    fn key(&mut self, kind: &Kind) -> String {
        let is_taken = self.kinds.values().any(|key| *key == kind.name);
        let key = if is_taken {
            format!("{}.{}.{}", kind.name, kind.version, kind.group)
        } else {
            kind.name.clone()
        };
        self.kinds.entry(kind.clone()).or_insert(key).clone()
    }

    fn rule(&mut self, id: &str, key: &str, body: &str) {
        let (id, key, why) = (inline_str(id), inline_str(key), decide("why it changed"));
        self.rules.push(format!("  - id: {id}\n    kinds: [{key}]\n    why: {why}\n{body}"));
    }

    fn replace(&mut self, kind: &Kind) {
        let key = self.key(kind);
        let with = decide("its successor, added under kinds; or waive the CRD instead");
        let body = format!("    replace:\n      with: {with}\n      noun: {}\n", decide("what it manages"));
        self.rule(&format!("{key}-replaced"), &key, &body);
    }

    fn field_rule(&mut self, found: &Break, field: &FieldPath, sections: &[String]) {
        let key = self.key(&found.kind);
        let (id, written) = (format!("{key}-{field}").replace("[]", ""), inline_str(&field.to_string()));
        let action = if matches!(found.change, Change::Reshaped { .. }) {
            self.shape(&id, found);
            format!("reshape: {{field: {written}, was: map, shape: {}}}", inline_str(&id))
        } else {
            let instead = decide("what users do instead; or make this a rename");
            format!("remove:\n      field: {written}\n      instead: {instead}")
        };
        self.rule(&id, &key, &format!("    in: [{}]\n    {action}\n", join(sections)));
    }

    fn shape(&mut self, id: &str, found: &Break) {
        let root =
            self.new.version_for(&found.kind).and_then(|version| self.new.schema(&found.kind, version));
        let entry =
            root.zip(found.path.as_ref()).map_or(&Value::Null, |(root, path)| schema_at(root, &path.each()));
        let members = properties(entry).map(|(name, member)| {
            let value_type = match Form::of(member) {
                Some(Form::String) => "string".to_owned(),
                Some(Form::Number | Form::Integer) => "number".to_owned(),
                _ => decide("only string and number convert").to_string(),
            };
            let old_key = decide("its key in the old map; delete if the same");
            format!("      {}: {{type: {value_type}, oldKey: {old_key}}}\n", inline_str(name))
        });
        self.shapes.push(format!(
            "  {}:\n    members:\n{}",
            inline_str(id),
            members.collect::<Vec<_>>().concat()
        ));
    }

    fn waive(&mut self, found: &Break) {
        let path = found.path.as_ref().map(|path| format!("    path: {}\n", json!(path))).unwrap_or_default();
        let why = decide(&format!("{found}; cover it with a rule, or say why it needs none"));
        self.waivers.push(format!("  - crd: {}\n{path}    why: {why}\n", inline_str(&found.kind.crd_name())));
    }

    fn text(&self) -> String {
        let kind_line = |(kind, key): (&Kind, &String)| {
            let next = self.new.version_for(kind).filter(|version| *version != kind.version);
            let next =
                next.map(|version| format!(", newVersion: {}", inline_str(version))).unwrap_or_default();
            let [key, group, version, name, plural] =
                [key, &kind.group, &kind.version, &kind.name, &kind.plural].map(|it| inline_str(it));
            format!("  {key}: {{group: {group}, version: {version}, kind: {name}, plural: {plural}{next}}}\n")
        };
        let block = |name: &str, empty: &str, entries: &[String]| match entries {
            [] => format!("\n{name}: {empty}\n"),
            _ => format!("\n{name}:\n{}", entries.concat()),
        };
        [
            format!("# A draft. Replace each value that starts with {UNDECIDED} and run `rules verify`.\n"),
            format!("formatVersion: 1\nname: {}\n", decide("a name for the pack")),
            block("kinds", "{}", &self.kinds.iter().map(kind_line).collect::<Vec<_>>()),
            block("shapes", "{}", &self.shapes),
            block("rules", "[]", &self.rules),
            block("waivers", "[]", &self.waivers),
        ]
        .concat()
    }
}
