//! Splits a pack's rules into two stages, so that users can convert part of their manifests before the upgrade.

use super::index::Index;
use super::{Fate, Kind, Pack};
use crate::change::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Changes that both provider releases accept, which can be applied before the upgrade.
    Fields,
    /// Changes that have to wait for the new release.
    Kinds,
}

impl Pack {
    /// A copy of the pack with all its kinds, but only the rules of `stage`.
    pub fn for_stage(&self, stage: Stage) -> Self {
        let mut pack = self.clone();
        // One rule can be in different stages for different kinds, so filter each rule's kinds first.
        for (rule, original) in pack.rules.iter_mut().zip(&self.rules) {
            rule.kinds.retain(|key| self.stage_of(original, &self.kinds[key]) == stage);
        }
        pack.rules.retain(|rule| !rule.kinds.is_empty());
        if stage == Stage::Fields {
            // A new API version has to wait for the new release.
            for kind in pack.kinds.values_mut() {
                kind.new_version = None;
            }
        }
        pack.index = Index::of_stage(&pack, &self.index);
        pack
    }

    /// The first stage that changes objects of this kind.
    pub fn first_stage(&self, kind: &Kind) -> Option<Stage> {
        self.rules_for(kind).map(|rule| self.stage_of(rule, kind)).min()
    }

    fn stage_of(&self, rule: &Rule, kind: &Kind) -> Stage {
        let is_valid_in_both = rule.field_changes().any(|change| change.valid_in_both);
        // Only a kind that keeps its name and API version converts early. For a kind that is replaced, removing a
        // field before the upgrade would make the old provider change the live resource.
        if is_valid_in_both && matches!(self.fate(kind), Fate::InPlace) {
            Stage::Fields
        } else {
            Stage::Kinds
        }
    }
}
