//! What is looked up for each object, so that a pack's size does not slow a conversion down.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::Pack;
use crate::base::FieldPath;
use crate::change::{KindChange, Rule};

/// Each `usize` is the position of a kind or a rule in the pack.
#[derive(Clone, Debug, Default)]
pub struct Index {
    /// By their name in lower case.
    kinds: HashMap<String, Vec<usize>>,
    pub of_kind: Vec<KindIndex>,
    /// The first kind of each API group and version.
    pub groups: IndexMap<String, usize>,
    pub replacements: Vec<usize>,
    pub decisions: IndexSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct KindIndex {
    pub rules: Vec<usize>,
    /// The fields that gain or lose a list.
    pub rewrapped: Vec<FieldPath>,
}

impl Index {
    pub fn of(pack: &Pack) -> Self {
        let mut index = Self { of_kind: vec![KindIndex::default(); pack.kinds.len()], ..Self::default() };
        for (position, kind) in pack.kinds().enumerate() {
            index.kinds.entry(kind.name.to_ascii_lowercase()).or_default().push(position);
            index.groups.entry(kind.api_version()).or_insert(position);
        }
        index.decisions.extend(decisions(pack).map(str::to_owned));
        for (position, rule) in pack.rules.iter().enumerate() {
            if let Some(KindChange::Replace(_)) = rule.kind_change() {
                index.replacements.push(position);
            }
            for kind in rule.kinds.iter().filter_map(|key| pack.kinds.get_index_of(key)) {
                let entry = &mut index.of_kind[kind];
                entry.rules.push(position);
                entry
                    .rewrapped
                    .extend(rule.fields().filter(|change| change.rewraps()).map(|change| change.old.clone()));
            }
        }
        index
    }

    /// For a pack with some of the rules. An object may have been through the others already.
    pub fn of_part(part: &Pack, whole: &Self) -> Self {
        let mut index = Self::of(part);
        for (entry, whole) in index.of_kind.iter_mut().zip(&whole.of_kind) {
            entry.rewrapped.clone_from(&whole.rewrapped);
        }
        index
    }

    /// The kinds with this name, in any letter case.
    pub fn named(&self, name: &str) -> &[usize] {
        self.kinds.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }
}

fn decisions(pack: &Pack) -> impl Iterator<Item = &str> {
    fn of_rule(rule: &Rule) -> Option<&String> {
        if rule.needs_acceptance() { Some(&rule.id) } else { rule.kind_change()?.decision() }
    }
    let of_shapes = pack.shapes.values().flat_map(|shape| &shape.decisions).map(|decision| &decision.id);
    of_shapes.chain(pack.rules.iter().filter_map(of_rule)).map(String::as_str)
}
