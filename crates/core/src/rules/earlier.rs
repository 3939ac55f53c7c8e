//! A pack that follows another: files may come from any release that the other one takes.
//!
//! A cluster cannot skip the release between the two. There a field that is absent shows that the provider is
//! upgraded, and the earlier pack's fields are absent from the start.

use std::sync::Arc;

use super::index::Index;
use super::{Kind, Pack};

#[derive(Clone, Debug)]
pub struct EarlierRelease {
    pub pack: Arc<Pack>,
    /// The release that it leads to.
    pub release: String,
    /// How many of the later pack's first rules came from it.
    added_rules: usize,
    /// How many of the later pack's last kinds came from it.
    added_kinds: usize,
}

impl Pack {
    /// Puts the earlier pack's rules before this one's.
    pub(super) fn follow(&mut self, earlier: Self, release: String) {
        let own_kinds = self.kinds.len();
        let mut rules = earlier.rules.clone();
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

    /// The pack with only its own kinds and rules.
    pub fn for_cluster(mut self) -> Self {
        if let Some(earlier) = &mut self.earlier {
            self.rules.drain(..std::mem::take(&mut earlier.added_rules));
            self.kinds.truncate(self.kinds.len() - std::mem::take(&mut earlier.added_kinds));
            self.index = Index::of(&self);
        }
        self
    }

    /// The pack that this one follows, and the release that it leads to.
    pub fn earlier(&self) -> Option<(&Self, &str)> {
        self.earlier.as_ref().map(|earlier| (&*earlier.pack, earlier.release.as_str()))
    }
}
