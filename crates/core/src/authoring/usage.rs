//! Which kinds a team uses. It errs towards too many: a kind that is missed would go without rules.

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

    /// Takes the document, and every object, reference and piece of code inside it.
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
        // KCL imports spell a group backwards, so its first two labels are looked for apart.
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
