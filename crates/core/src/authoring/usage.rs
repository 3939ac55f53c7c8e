//! Collects the kinds that a team's files use. In doubt a kind counts as used, since a missed kind would get no rules.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::Object;
use crate::rules::Kind;

pub struct Usage {
    /// The API groups of the provider's release.
    groups: HashSet<String>,
    /// Pairs of a group and a word that may be a kind's name.
    seen: HashSet<(String, String)>,
}

impl Usage {
    /// An empty record, which searches text only for the API groups of `kinds`.
    pub fn for_groups_of(kinds: impl Iterator<Item = Kind>) -> Self {
        Self { groups: kinds.map(|kind| kind.group).collect(), seen: HashSet::new() }
    }

    /// Records the kinds of the document, and of every object, reference and piece of code inside it.
    pub fn add(&mut self, document: &Value) {
        match document {
            Value::Object(members) => {
                self.seen.insert((document.group().to_owned(), document.kind().to_owned()));
                for member in members.values() {
                    self.add(member);
                }
            }
            Value::Array(entries) => {
                for entry in entries {
                    self.add(entry);
                }
            }
            Value::String(text) => self.add_text(text),
            _ => {}
        }
    }

    /// Records the kinds in a template or in code. A kind counts as used if the text names both it and its group.
    pub fn add_text(&mut self, text: &str) {
        for group in &self.groups {
            if !names_group(text, group) {
                continue;
            }
            let words = text.split(|c: char| !c.is_alphanumeric());
            for word in words.filter(|word| word.starts_with(char::is_uppercase)) {
                self.seen.insert((group.clone(), word.to_owned()));
            }
        }
    }

    pub fn includes(&self, kind: &Kind) -> bool {
        self.seen.contains(&(kind.group.clone(), kind.name.clone()))
    }
}

/// Whether `text` may name the API group.
fn names_group(text: &str, group: &str) -> bool {
    // A KCL import spells `database.linode.upbound.io` backwards, so search for `database` and `linode` separately.
    text.contains('.') && group.split('.').take(2).all(|label| text.contains(label))
}
