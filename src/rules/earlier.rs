//! A pack that follows another: files may come from any release that the other one takes.
//!
//! A cluster cannot skip the release between the two. There a field that is absent shows that the provider is
//! upgraded, and the earlier pack's fields are absent from the start.

use std::sync::Arc;

use serde::Deserialize;

use super::Pack;
use super::index::Index;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Follows {
    /// A built-in pack's name.
    pub pack: String,
    /// The release that it leads to.
    pub release: String,
    #[serde(skip)]
    loaded: Option<Arc<Pack>>,
    /// How many of the first rules, and how many of the last kinds, came from it.
    #[serde(skip)]
    lent: (usize, usize),
}

impl Pack {
    /// Puts the earlier pack's rules before this one's.
    pub(super) fn follow(&mut self, earlier: Self) {
        let own_kinds = self.kinds.len();
        let mut rules = earlier.rules.clone();
        for key in rules.iter_mut().flat_map(|rule| &mut rule.kinds) {
            let kind = &earlier.kinds[&*key];
            let is_same =
                |own: &super::Kind| own.crd_name() == kind.crd_name() && own.version == kind.version;
            *key = self
                .kinds
                .iter()
                .find(|(_, own)| is_same(own))
                .map_or_else(|| kind.crd_name(), |it| it.0.clone());
            self.kinds.entry(key.clone()).or_insert_with(|| kind.clone());
        }
        let lent = (rules.len(), self.kinds.len() - own_kinds);
        self.rules.splice(..0, rules);
        if let Some(follows) = &mut self.follows {
            (follows.loaded, follows.lent) = (Some(earlier.into()), lent);
        }
        self.index = Index::of(self);
    }

    /// The pack with only its own kinds and rules.
    pub(crate) fn for_cluster(mut self) -> Self {
        let (rules, kinds) = self.follows.as_mut().map(|it| std::mem::take(&mut it.lent)).unwrap_or_default();
        self.rules.drain(..rules);
        self.kinds.truncate(self.kinds.len() - kinds);
        self.index = Index::of(&self);
        self
    }

    /// The pack that this one follows, and the release that it leads to.
    pub(crate) fn earlier(&self) -> Option<(&Self, &str)> {
        let follows = self.follows.as_ref()?;
        Some((follows.loaded.as_deref()?, &follows.release))
    }
}
