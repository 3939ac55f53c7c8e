//! The two steps in which sources can follow an upgrade.

use super::index::Index;
use super::{Fate, Kind, Pack};
use crate::change::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What both releases accept, so that it can be applied before the upgrade.
    Fields,
    /// What only the new release accepts.
    Kinds,
}

impl Pack {
    /// The pack with only the rules of one stage. It still knows every kind.
    pub fn only(&self, stage: Stage) -> Self {
        let mut pack = self.clone();
        for (rule, original) in pack.rules.iter_mut().zip(&self.rules) {
            rule.kinds.retain(|key| self.stage_of(original, &self.kinds[key]) == stage);
        }
        pack.rules.retain(|rule| !rule.kinds.is_empty());
        if stage == Stage::Fields {
            pack.kinds.values_mut().for_each(|kind| kind.new_version = None);
        }
        pack.index = Index::of_part(&pack, &self.index);
        pack
    }

    /// The first stage that changes objects of this kind.
    pub fn first_stage(&self, kind: &Kind) -> Option<Stage> {
        self.rules_for(kind).map(|rule| self.stage_of(rule, kind)).min()
    }

    fn stage_of(&self, rule: &Rule, kind: &Kind) -> Stage {
        // The old provider would take the loss of a replaced kind's field for a change to the live resource.
        if rule.fields().any(|change| change.valid_in_both) && matches!(self.fate(kind), Fate::InPlace) {
            Stage::Fields
        } else {
            Stage::Kinds
        }
    }
}
