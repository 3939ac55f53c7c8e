//! Implements a pack's `follows` key: the previous upgrade's rules run first, so that older files convert in one go.
//!
//! Clusters do not use those rules. There a field that the CRD lacks is taken as a sign of the upgrade, and the fields
//! that the previous upgrade removed are missing from the start. So a cluster cannot skip the release in between.

use std::sync::Arc;

use super::index::Index;
use super::{Kind, Pack};

#[derive(Clone, Debug)]
pub struct EarlierRelease {
    pub pack: Arc<Pack>,
    /// The provider release that `pack` converts to.
    pub release: String,
    /// How many rules from `pack` were put at the start of the later pack's rules.
    added_rules: usize,
    /// How many kinds from `pack` were appended to the later pack's kinds.
    added_kinds: usize,
}

impl Pack {
    /// Puts the earlier pack's rules before this one's.
    pub(super) fn follow(&mut self, earlier: Self, release: String) {
        let own_kinds = self.kinds.len();
        let mut rules = earlier.rules.clone();
        // Translate the earlier rules' kind keys to this pack's keys, and add the kinds that this pack lacks.
        for key in rules.iter_mut().flat_map(|rule| &mut rule.kinds) {
            let kind = &earlier.kinds[&*key];
            let is_same = |(_, own): &(_, &Kind)| own.shares_crd(kind) && own.version == kind.version;
            *key = self
                .kinds
                .iter()
                .find(is_same)
                .map_or_else(|| kind.crd_name(), |(own_key, _)| own_key.clone());
            self.kinds.entry(key.clone()).or_insert_with(|| kind.clone());
        }
        let (added_rules, added_kinds) = (rules.len(), self.kinds.len() - own_kinds);
        self.rules.splice(..0, rules);
        self.earlier = Some(EarlierRelease { pack: earlier.into(), release, added_rules, added_kinds });
        self.index = Index::of(self);
    }

    /// Removes the kinds and rules that `follow` added. A second call removes nothing.
    pub fn for_cluster(mut self) -> Self {
        if let Some(earlier) = &mut self.earlier {
            self.rules.drain(..std::mem::take(&mut earlier.added_rules));
            self.kinds.truncate(self.kinds.len() - std::mem::take(&mut earlier.added_kinds));
            self.index = Index::of(&self);
        }
        self
    }

    /// The pack that this one follows, and the provider release that the followed pack converts to.
    pub fn earlier(&self) -> Option<(&Self, &str)> {
        self.earlier.as_ref().map(|earlier| (&*earlier.pack, earlier.release.as_str()))
    }
}
