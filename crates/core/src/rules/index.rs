//! Lookup tables over a pack's kinds and rules, so that converting an object does not scan the whole pack.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::Pack;
use crate::base::FieldPath;
use crate::change::{KindChange, Rule};

/// The lookup tables of one pack. Each `usize` is the position of a kind or a rule in the pack.
#[derive(Clone, Debug, Default)]
pub struct Index {
    /// The kinds, by their name in lower case.
    kinds: HashMap<String, Vec<usize>>,
    /// One entry for each kind, in the pack's order.
    pub of_kind: Vec<KindIndex>,
    /// The first kind of each API group and version.
    pub groups: IndexMap<String, usize>,
    /// The `replace` rules.
    pub replacements: Vec<usize>,
    /// The pack's ids that a user can pass to `--accept`.
    pub decisions: IndexSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct KindIndex {
    pub rules: Vec<usize>,
    /// The fields that change between a list of one entry and that entry alone.
    pub rewrapped: Vec<FieldPath>,
}

impl Index {
    pub fn of(pack: &Pack) -> Self {
        let mut index = Self { of_kind: vec![KindIndex::default(); pack.kinds.len()], ..Self::default() };
        for (position, kind) in pack.kinds().enumerate() {
            index.kinds.entry(kind.name.to_ascii_lowercase()).or_default().push(position);
            index.groups.entry(kind.api_version()).or_insert(position);
        }
        index.decisions.extend(decision_ids(pack).map(str::to_owned));
        for (position, rule) in pack.rules.iter().enumerate() {
            if let Some(KindChange::Replace(_)) = rule.kind_change() {
                index.replacements.push(position);
            }
            for kind_position in rule.kinds.iter().filter_map(|key| pack.kinds.get_index_of(key)) {
                let entry = &mut index.of_kind[kind_position];
                entry.rules.push(position);
                for change in rule.field_changes().filter(|change| change.wraps_or_unwraps_list()) {
                    entry.rewrapped.push(change.old.clone());
                }
            }
        }
        index
    }

    /// Indexes a pack that has only some of the rules of `whole`. Keeps the `rewrapped` fields of the omitted rules
    /// too: such a rule may already have added or removed a list in an object, so paths must still match either form.
    pub fn of_part(part: &Pack, whole: &Self) -> Self {
        let mut index = Self::of(part);
        for (entry, whole_entry) in index.of_kind.iter_mut().zip(&whole.of_kind) {
            entry.rewrapped.clone_from(&whole_entry.rewrapped);
        }
        index
    }

    /// The kinds with this name, in any letter case.
    pub fn kind_positions_named(&self, name: &str) -> &[usize] {
        self.kinds.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }
}

/// The ids that a user can accept: those of the shapes' decisions, and then those of the rules.
fn decision_ids(pack: &Pack) -> impl Iterator<Item = &str> {
    let shape_ids = pack.shapes.values().flat_map(|shape| &shape.decisions).map(|decision| &decision.id);
    let rule_ids = pack.rules.iter().filter_map(decision_id_of);
    shape_ids.chain(rule_ids).map(String::as_str)
}

/// The id that a user accepts for `rule`: the rule's own, or the one that a `rebuild` names.
fn decision_id_of(rule: &Rule) -> Option<&String> {
    if rule.needs_acceptance() {
        Some(&rule.id)
    } else {
        rule.kind_change().and_then(KindChange::rebuild_decision_id)
    }
}
