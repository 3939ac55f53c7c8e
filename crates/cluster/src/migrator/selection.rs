//! Selects the objects that a command works on, by kind, name and label. If nothing matches, it suggests a near match.

use std::collections::BTreeSet;

use linode_migrate_core::base::{Object, escaped_scalar, nearest, text};
use linode_migrate_core::rules::Kind;
use serde_json::Value;

/// An empty field selects everything.
#[derive(Default)]
pub struct Selection {
    pub kinds: Vec<Kind>,
    pub names: Vec<String>,
    pub labels: Option<String>,
}

/// What a selection has matched so far.
#[derive(Default)]
pub struct Matched {
    has_object: bool,
    names: BTreeSet<String>,
}

/// The names and labels that exist, for suggestions when nothing matches.
#[derive(Default)]
pub struct Candidates {
    objects: BTreeSet<NameAndKind>,
    /// Each as `KEY=VALUE`.
    labels: BTreeSet<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NameAndKind {
    name: String,
    kind: String,
}

impl Candidates {
    pub fn add(&mut self, object: &Value) {
        self.objects.insert(NameAndKind { name: object.name().to_owned(), kind: object.kind().to_owned() });
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        self.labels.extend(labels.map(|(key, value)| format!("{key}={}", text(value))));
    }
}

impl Selection {
    pub(super) fn is_everything(&self) -> bool {
        self.kinds.is_empty() && self.names.is_empty() && self.labels.is_none()
    }

    pub(super) fn has_kind(&self, kind: &Kind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(kind)
    }

    /// Returns whether the object is selected, and records that in `matched`. The caller checks its kind and labels.
    pub(super) fn select_and_record(&self, object: &Value, matched: &mut Matched) -> bool {
        let matching_name = self.names.iter().find(|name| *name == object.name());
        matched.names.extend(matching_name.cloned());
        let is_selected = matching_name.is_some() || self.names.is_empty();
        matched.has_object |= is_selected;
        is_selected
    }

    /// Whether the selection matched some object, and every name in it. An empty selection always passes.
    pub(super) fn is_fully_matched(&self, matched: &Matched) -> bool {
        self.is_everything()
            || (matched.has_object && self.names.iter().all(|name| matched.names.contains(name)))
    }

    /// A sentence for each part of the selection that matched nothing.
    pub(super) fn no_match_messages(&self, matched: &Matched, candidates: &Candidates) -> Vec<String> {
        if self.names.is_empty() {
            let hint = self.nearest_label_or_kind(candidates).unwrap_or_default();
            return vec![format!("The selection matches no object.{hint}")];
        }
        let mut misses = Vec::new();
        for name in self.names.iter().filter(|name| !matched.names.contains(*name)) {
            let hint = match nearest(name, candidates.objects.iter(), |object| &object.name) {
                Some(object) => {
                    format!(" The nearest is {} {:?}.", escaped_scalar(&object.kind), object.name)
                }
                None => String::new(),
            };
            misses.push(format!("The selection matches no object named {name:?}.{hint}"));
        }
        misses
    }

    /// A sentence, after a space, that suggests a label or else a kind. None if there is nothing to suggest.
    fn nearest_label_or_kind(&self, candidates: &Candidates) -> Option<String> {
        if let Some(selector) = &self.labels {
            let label = nearest(selector, candidates.labels.iter(), |label| label)?;
            return Some(format!(" The nearest label is {label:?}."));
        }
        let kind = self.kinds.first()?;
        let object = nearest(&kind.name, candidates.objects.iter(), |object| &object.kind)?;
        Some(format!(" The nearest kind that has objects is {}.", escaped_scalar(&object.kind)))
    }
}
