//! Lookup tables over a pack's kinds and rules, so that converting an object does not scan the whole pack.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::Pack;
use crate::base::FieldPath;
use crate::change::{KindChange, Rule};

/// A position is an index into the pack's `kinds` or `rules`, so the tables must be rebuilt when either changes.
#[derive(Clone, Debug, Default)]
pub struct Index {
    /// The names are in lower case. Several API groups or versions can share a name.
    kind_positions_by_name: HashMap<String, Vec<usize>>,
    pub first_kind_by_api_version: IndexMap<String, usize>,
    /// One entry for each kind, at the kind's position.
    pub per_kind: Vec<KindIndex>,
    pub replace_rule_positions: Vec<usize>,
    /// What a user can pass to `--accept`, to allow a lossy or risky conversion.
    pub decision_ids: IndexSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct KindIndex {
    pub rule_positions: Vec<usize>,
    /// The fields that gain or lose a list in the upgrade: `a: [{b: 1}]` <-> `a: {b: 1}`.
    pub list_wrapping_fields: Vec<FieldPath>,
}

impl Index {
    pub fn of(pack: &Pack) -> Self {
        let mut kind_positions_by_name: HashMap<String, Vec<usize>> = HashMap::new();
        let mut first_kind_by_api_version = IndexMap::new();
        for (position, kind) in pack.kinds().enumerate() {
            kind_positions_by_name.entry(kind.name.to_ascii_lowercase()).or_default().push(position);
            first_kind_by_api_version.entry(kind.api_version()).or_insert(position);
        }
        Self {
            kind_positions_by_name,
            first_kind_by_api_version,
            per_kind: index_each_kind(pack),
            replace_rule_positions: replace_rule_positions(pack),
            decision_ids: decision_ids(pack).map(str::to_owned).collect(),
        }
    }

    /// Indexes the result of `Pack::for_stage`: a pack with the same kinds as the `whole` one, in the same order, but
    /// with only some of its rules.
    pub fn of_stage(stage_pack: &Pack, whole: &Self) -> Self {
        let mut index = Self::of(stage_pack);
        // An omitted rule may already have added or removed a list in an object, so paths must match either form.
        for (entry, whole_entry) in index.per_kind.iter_mut().zip(&whole.per_kind) {
            entry.list_wrapping_fields.clone_from(&whole_entry.list_wrapping_fields);
        }
        index
    }

    /// The kinds with this name, in any letter case.
    pub fn kind_positions_named(&self, name: &str) -> &[usize] {
        self.kind_positions_by_name.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }
}

fn index_each_kind(pack: &Pack) -> Vec<KindIndex> {
    let mut per_kind = vec![KindIndex::default(); pack.kinds.len()];
    for (rule_position, rule) in pack.rules.iter().enumerate() {
        for kind_position in rule.kinds.iter().filter_map(|key| pack.kinds.get_index_of(key)) {
            let entry = &mut per_kind[kind_position];
            entry.rule_positions.push(rule_position);
            for change in rule.field_changes().filter(|change| change.wraps_or_unwraps_list()) {
                entry.list_wrapping_fields.push(change.old.clone());
            }
        }
    }
    per_kind
}

fn replace_rule_positions(pack: &Pack) -> Vec<usize> {
    let is_replace = |rule: &Rule| matches!(rule.kind_change(), Some(KindChange::Replace(_)));
    (0..pack.rules.len()).filter(|position| is_replace(&pack.rules[*position])).collect()
}

/// The ids of the substitutions that `reshape` rules can make, such as weekly for monthly, and then those of the rules.
fn decision_ids(pack: &Pack) -> impl Iterator<Item = &str> {
    let shape_ids = pack.shapes.values().flat_map(|shape| &shape.decisions).map(|decision| &decision.id);
    let rule_ids = pack.rules.iter().filter_map(decision_id_of);
    shape_ids.chain(rule_ids).map(String::as_str)
}

/// The rule's own id if the rule can block an object until it is accepted. A `rebuild` rule names a separate id, which
/// allows converting an object that lacks its live resource's ID.
fn decision_id_of(rule: &Rule) -> Option<&String> {
    if rule.needs_acceptance() {
        Some(&rule.id)
    } else {
        rule.kind_change().and_then(KindChange::rebuild_decision_id)
    }
}
