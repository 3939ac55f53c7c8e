//! Selects the objects that a command works on, by kind, name and label. If nothing matches, it suggests a near match.

use std::collections::BTreeSet;

use linode_migrate_core::base::{Object, inline_str, nearest, text};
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
    any: bool,
    names: BTreeSet<String>,
}

/// The names and labels that exist, for suggestions when nothing matches.
#[derive(Default)]
pub struct Candidates {
    /// Pairs of name and kind.
    names: BTreeSet<(String, String)>,
    labels: BTreeSet<String>,
}

impl Candidates {
    pub fn add(&mut self, object: &Value) {
        self.names.insert((object.name().to_owned(), object.kind().to_owned()));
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

    /// Whether the object is selected, which is also noted in `matched`. The caller has checked its kind and labels.
    pub(super) fn selects(&self, object: &Value, matched: &mut Matched) -> bool {
        let named = self.names.iter().find(|name| *name == object.name());
        matched.names.extend(named.cloned());
        let is_selected = named.is_some() || self.names.is_empty();
        matched.any |= is_selected;
        is_selected
    }

    /// Whether the selection matched some object, and every name in it. An empty selection always passes.
    pub(super) fn is_met(&self, matched: &Matched) -> bool {
        self.is_everything() || (matched.any && self.names.iter().all(|name| matched.names.contains(name)))
    }

    /// A sentence for each part of the selection that matched nothing.
    pub(super) fn misses(&self, matched: &Matched, all: &Candidates) -> Vec<String> {
        let near_name = |name: &String| {
            let near = nearest(name, all.names.iter(), |(name, _)| name);
            let near = near.map(|(name, kind)| format!(" The nearest is {} {name:?}.", inline_str(kind)));
            format!("The selection matches no object named {name:?}.{}", near.unwrap_or_default())
        };
        if !self.names.is_empty() {
            return self.names.iter().filter(|name| !matched.names.contains(*name)).map(near_name).collect();
        }
        let near = match (&self.labels, self.kinds.first()) {
            (Some(selector), _) => nearest(selector, all.labels.iter(), |label| label)
                .map(|label| format!(" The nearest label is {label:?}.")),
            (None, Some(kind)) => nearest(&kind.name, all.names.iter(), |(_, kind)| kind)
                .map(|(_, kind)| format!(" The nearest kind that has objects is {}.", inline_str(kind))),
            (None, None) => None,
        };
        vec![format!("The selection matches no object.{}", near.unwrap_or_default())]
    }
}
