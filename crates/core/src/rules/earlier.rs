//! Implements the `follows` key of a rule pack. It names the pack for the provider's previous upgrade, whose rules then
//! run first, so that files written for an older release convert in one run.
//!
//! `without_previous_upgrade_rules` takes those rules out again. In a cluster, we conclude that the provider is
//! upgraded when a CRD lacks a field that a rule removes. The previous upgrade's fields are missing from the start, so
//! its rules would make the provider look upgraded too early. A cluster therefore cannot skip the release in between.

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
    pub(super) fn prepend_earlier_pack(&mut self, earlier: Self, release: String) {
        let own_kind_count = self.kinds.len();
        let mut earlier_rules = earlier.rules.clone();
        // Translate the earlier rules' kind keys to this pack's keys.
        for rule in &mut earlier_rules {
            for key in &mut rule.kinds {
                let kind = &earlier.kinds[key.as_str()];
                *key = self.find_or_add_kind(kind);
            }
        }
        let added_rules = earlier_rules.len();
        let added_kinds = self.kinds.len() - own_kind_count;
        self.rules.splice(0..0, earlier_rules);
        self.earlier = Some(EarlierRelease { pack: earlier.into(), release, added_rules, added_kinds });
        self.index = Index::of(self);
    }

    /// Returns this pack's key for `kind`. If the pack lacks the kind, adds it with its CRD's name as the key.
    fn find_or_add_kind(&mut self, kind: &Kind) -> String {
        for (key, own_kind) in &self.kinds {
            if own_kind.shares_crd(kind) && own_kind.version == kind.version {
                return key.clone();
            }
        }
        let key = kind.crd_name();
        self.kinds.entry(key.clone()).or_insert_with(|| kind.clone());
        key
    }

    /// Removes the kinds and rules that `prepend_earlier_pack` added. A second call removes nothing.
    pub fn without_previous_upgrade_rules(mut self) -> Self {
        if let Some(earlier) = &mut self.earlier {
            self.rules.drain(..earlier.added_rules);
            self.kinds.truncate(self.kinds.len() - earlier.added_kinds);
            earlier.added_rules = 0;
            earlier.added_kinds = 0;
            self.index = Index::of(&self);
        }
        self
    }

    /// The pack that this one follows, and the provider release that the followed pack converts to.
    pub fn earlier(&self) -> Option<(&Self, &str)> {
        self.earlier.as_ref().map(|earlier| (&*earlier.pack, earlier.release.as_str()))
    }
}
