//! Collects the kinds that a team's files use. In doubt a kind counts as used, since a missed kind would get no rules.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::Object;
use crate::rules::Kind;

pub struct Usage {
    /// The groups of the release.
    groups: HashSet<String>,
    /// Pairs of a group and a word that may be a kind's name.
    seen: HashSet<(String, String)>,
}

impl Usage {
    pub fn among(kinds: impl Iterator<Item = Kind>) -> Self {
        Self { groups: kinds.map(|kind| kind.group).collect(), seen: HashSet::new() }
    }

    /// Records the kinds of the document, and of every object, reference and piece of code inside it.
    pub fn add(&mut self, document: &Value) {
        match document {
            Value::Object(members) => {
                self.seen.insert((document.group().to_owned(), document.kind().to_owned()));
                members.values().for_each(|member| self.add(member));
            }
            Value::Array(entries) => entries.iter().for_each(|entry| self.add(entry)),
            Value::String(text) => self.add_text(text),
            _ => {}
        }
    }

    /// In a template or in code, a kind counts as used if the text names both it and its group.
    pub fn add_text(&mut self, text: &str) {
        let words =
            || text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.starts_with(char::is_uppercase));
        // KCL imports spell a group backwards, so search for its first two labels separately.
        let is_named = |group: &&String| {
            text.contains('.') && group.split('.').take(2).all(|label| text.contains(label))
        };
        for group in self.groups.iter().filter(is_named) {
            self.seen.extend(words().map(|word| (group.clone(), word.to_owned())));
        }
    }

    pub fn includes(&self, kind: &Kind) -> bool {
        self.seen.contains(&(kind.group.clone(), kind.name.clone()))
    }
}
