//! Rule packs. A pack lists the kinds that a provider's upgrade changes, and the [`Rule`]s that convert each.
//! A kind changes in one of three ways (its [`Fate`]): in place, by a new API version, or by being replaced with
//! another kind, its successor.
//!
//! `load` parses a pack's YAML into the types of `written` and `actions`, and `lower` turns those into a [`Pack`].
//! This file has the queries on a loaded pack.

mod actions;
mod decisions;
mod earlier;
mod forms;
mod index;
mod load;
mod lower;
mod packed;
mod parse;
mod stage;
mod written;

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

pub use self::decisions::{Acceptance, Decisions, TableEntry, split_decision_ids};
use self::earlier::EarlierRelease;
use self::index::{Index, KindIndex};
pub use self::load::{BUILT_IN, DEFAULT_PACK, UNDECIDED};
pub use self::packed::{compress_pack, decompress_pack};
pub use self::stage::Stage;
use crate::base::{FieldPath, Object, Owner, group_of};
use crate::change::values::{Shape, stable_ancestor};
use crate::change::{FieldChange, KindChange, Rebuild, Replace, Rule};

/// Why a pack cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PackError(String);

/// A set of conversion rules.
#[derive(Clone, Debug)]
pub struct Pack {
    pub name: String,
    /// The pack for the previous upgrade, whose rules run first on files.
    earlier: Option<EarlierRelease>,
    /// The kinds, by the keys with which rules refer to them. `index` holds positions in this map and in `rules`.
    kinds: IndexMap<String, Kind>,
    /// Maps an API group to the new release's kinds that are not in `kinds`. An unlisted group may have any kind.
    other_kinds: IndexMap<String, Vec<String>>,
    /// The names of the tables of old and new values that `rename` rules use. Users can add entries to them.
    pub table_names: Vec<String>,
    /// The descriptions of the objects that `reshape` rules produce.
    shapes: IndexMap<String, Arc<Shape>>,
    rules: Vec<Rule>,
    pub waivers: Vec<Waiver>,
    /// The table entries and decisions that the user has added.
    pub user_decisions: Decisions,
    index: Index,
}

/// A breaking change that the pack's author has looked at, and leaves without a rule.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    pub crd: String,
    /// The changed field, from the object's root. Leave it out for a change to the CRD as a whole.
    pub path: Option<FieldPath>,
    pub why: String,
}

impl Waiver {
    /// Whether the waiver covers a change at `path` in `crd`. No path means a change to the CRD as a whole.
    pub fn covers(&self, crd: &str, path: Option<&FieldPath>) -> bool {
        if self.crd != crd {
            return false;
        }
        match (path, &self.path) {
            (Some(path), Some(waived_path)) => path.is_loosely_within(waived_path),
            (None, None) => true,
            _ => false,
        }
    }
}

/// A kind of object that the pack has rules for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Kind {
    pub group: String,
    pub version: String,
    #[serde(rename = "kind")]
    pub name: String,
    pub plural: String,
    /// The API version to convert to. Set it only if the change comes as a new API version instead of in place.
    pub new_version: Option<String>,
}

impl Kind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub fn new_api_version(&self) -> Option<String> {
        self.new_version.as_ref().map(|version| format!("{}/{version}", self.group))
    }

    /// Whether an object, or a reference to one, has this kind in any version.
    pub fn is_kind_of(&self, object: &Value) -> bool {
        object.kind() == self.name && object.group() == self.group
    }

    pub fn is_kind_of_owner(&self, owner: Owner<'_>) -> bool {
        owner.kind == self.name && group_of(owner.api_version) == self.group
    }

    /// Whether `self` and `other` are versions of the same CRD.
    pub fn shares_crd(&self, other: &Self) -> bool {
        self.plural == other.plural && self.group == other.group
    }

    /// The CRD's name, `plural.group`, which kubectl also accepts as an unambiguous name for the kind.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }
}

/// A `replace` rule with its two kinds: the old kind, and the successor that manages the same live resources.
#[derive(Clone, Copy, Debug)]
pub struct Succession<'a> {
    pub rule: &'a Rule,
    pub replace: &'a Replace,
    pub old: &'a Kind,
    pub new: &'a Kind,
}

impl Succession<'_> {
    /// Whether the owner is of the old kind or of the new one.
    pub fn has_kind_of_owner(self, owner: Owner<'_>) -> bool {
        self.old.is_kind_of_owner(owner) || self.new.is_kind_of_owner(owner)
    }
}

/// What the upgrade does to a kind.
#[derive(Clone, Copy)]
pub enum Fate<'a> {
    /// Its schema changes under the same version.
    InPlace,
    NewVersion(&'a str),
    Replaced(Succession<'a>),
}

impl Pack {
    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.values()
    }

    /// The provider's short name: the second label of its API groups, such as `linode` in `database.linode.upbound.io`.
    pub fn provider(&self) -> &str {
        let group = self.kinds().next().map_or("", |kind| &kind.group);
        group.split('.').nth(1).unwrap_or(group)
    }

    /// Whether an image reference names this provider, as in `provider-linode`, or one of its per-service packages.
    pub fn is_for_package(&self, package: &str) -> bool {
        // In `xpkg.upbound.io/upbound/provider-aws-s3:v1`, the name is `provider-aws-s3` and the suffix is `-s3`.
        let name_and_tag = package.rsplit('/').next().unwrap_or_default();
        let name = name_and_tag.split([':', '@']).next().unwrap_or_default();
        let prefixes = ["provider-upjet-", "provider-family-", "provider-"];
        let Some(suffix) =
            prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)?.strip_prefix(self.provider()))
        else {
            return false;
        };
        suffix.is_empty() || suffix.strip_prefix('-').is_some_and(|service| self.has_service(service))
    }

    /// Whether `service` is the first label of one of the pack's API groups.
    fn has_service(&self, service: &str) -> bool {
        self.one_kind_per_api_version().any(|kind| kind.group.split('.').next() == Some(service))
    }

    /// The pack's entry for the object's kind. The group has to match too, because other groups reuse kind names.
    pub fn kind_of(&self, object: &Value) -> Option<&Kind> {
        let version = object["apiVersion"].as_str()?.rsplit('/').next()?;
        let listed_versions =
            || self.kinds_named_ignoring_case(object.kind()).filter(|kind| kind.is_kind_of(object));
        if let Some(same_version) = listed_versions().find(|kind| kind.version == version) {
            return Some(same_version);
        }
        // A kind that is listed once, without a `new_version`, matches an object of any API version.
        let mut other_versions = listed_versions();
        match (other_versions.next(), other_versions.next()) {
            (Some(only), None) if only.new_version.is_none() => Some(only),
            _ => None,
        }
    }

    /// The kinds with this name, in any letter case.
    pub fn kinds_named_ignoring_case<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Kind> + use<'a> {
        self.index.kind_positions_named(name).iter().map(|position| &self.kinds[*position])
    }

    /// Each version of the kind's CRD that the pack lists.
    pub fn versions_of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Kind> {
        self.kinds_named_ignoring_case(&kind.name).filter(|other| other.shares_crd(kind))
    }

    /// One kind for each API group and version, to stand for that group.
    pub fn one_kind_per_api_version(&self) -> impl Iterator<Item = &Kind> {
        self.index.first_kind_by_api_version.values().map(|position| &self.kinds[*position])
    }

    /// Whether the kind `name` is known not to exist: the pack lists all kinds of `group`, and `name` is not one.
    pub fn is_unknown_kind(&self, group: &str, name: &str) -> bool {
        let Some(other_kinds) = self.other_kinds.get(group) else { return false };
        let exists = other_kinds.iter().any(|other| other == name)
            || self.kinds_named_ignoring_case(name).any(|kind| kind.group == group && kind.name == name);
        !exists
    }

    pub fn fate<'a>(&'a self, kind: &'a Kind) -> Fate<'a> {
        if let Some(version) = &kind.new_version {
            Fate::NewVersion(version)
        } else if let Some(succession) = self.succession_from(kind) {
            Fate::Replaced(succession)
        } else {
            Fate::InPlace
        }
    }

    /// The kinds whose change comes as a new API version, each with that version.
    pub fn kinds_with_new_version(&self) -> impl Iterator<Item = (&Kind, &str)> {
        self.kinds().filter_map(|kind| kind.new_version.as_deref().map(|version| (kind, version)))
    }

    /// The kinds that are neither replaced nor given a new API version.
    pub fn kinds_changed_in_place(&self) -> impl Iterator<Item = &Kind> {
        self.kinds().filter(|kind| matches!(self.fate(kind), Fate::InPlace))
    }

    pub fn changes_a_type(&self, kind: &Kind) -> bool {
        self.field_changes(kind).any(FieldChange::changes_type)
    }

    /// The kind's field changes, in the order of the rules.
    pub fn field_changes<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = FieldChange<'a>> + use<'a> {
        self.rules_for(kind).flat_map(Rule::field_changes)
    }

    /// The field changes that need the bridge: our widening of a CRD so that it accepts a field's old and new form.
    /// A kind that is replaced or gets a new version has none, because its old schema does not change.
    pub fn bridged_fields<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = FieldChange<'a>> {
        let is_in_place = matches!(self.fate(kind), Fate::InPlace);
        self.field_changes(kind)
            .filter(move |change| is_in_place && (change.removes_old_field() || change.changes_type()))
    }

    /// The kind's `rebuild` rule and its settings, if the kind has one.
    pub fn rebuild_of<'a>(&'a self, kind: &'a Kind) -> Option<(&'a Rule, &'a Rebuild)> {
        self.rules_for(kind).find_map(|rule| match rule.kind_change() {
            Some(KindChange::Rebuild(rebuild)) => Some((rule, &**rebuild)),
            _ => None,
        })
    }

    pub fn kind_of_crd(&self, crd_name: &str) -> Option<&Kind> {
        self.kinds().find(|kind| kind.crd_name() == crd_name)
    }

    pub fn rules_for<'a>(&'a self, kind: &Kind) -> impl DoubleEndedIterator<Item = &'a Rule> + use<'a> {
        let positions = self.index_entry(kind).into_iter().flat_map(|index| &index.rule_positions);
        positions.map(|position| &self.rules[*position])
    }

    /// The index's entry for `kind`. None if the pack does not list the kind.
    fn index_entry(&self, kind: &Kind) -> Option<&KindIndex> {
        for &position in self.index.kind_positions_named(&kind.name) {
            if self.kinds[position] == *kind {
                return Some(&self.index.per_kind[position]);
            }
        }
        None
    }

    /// The kind's fields that gain or lose a list in the upgrade: `a: [{b: 1}]` <-> `a: {b: 1}`.
    pub fn list_wrapping_fields(&self, kind: &Kind) -> &[FieldPath] {
        self.index_entry(kind).map_or(&[], |index| &index.list_wrapping_fields)
    }

    /// `path`, cut at its first field that is a list, or gains or loses one: `a.b[].c` -> `a.b`.
    pub fn stable_ancestor(&self, kind: &Kind, path: &FieldPath) -> FieldPath {
        stable_ancestor(path, self.list_wrapping_fields(kind))
    }

    /// Whether `path` is below a field that gains or loses a list, and so differs before and after the upgrade.
    pub fn is_below_list_wrapping_field(&self, kind: &Kind, path: &FieldPath) -> bool {
        self.list_wrapping_fields(kind).iter().any(|field| path.below(field).is_some())
    }

    pub fn successions(&self) -> impl Iterator<Item = Succession<'_>> {
        self.index.replace_rule_positions.iter().filter_map(|position| {
            let rule = &self.rules[*position];
            let Some(KindChange::Replace(replace)) = rule.kind_change() else { return None };
            // Loading has checked that a `replace` rule has exactly one kind.
            Some(Succession {
                rule,
                replace,
                old: &self.kinds[&rule.kinds[0]],
                new: &self.kinds[&replace.with],
            })
        })
    }

    pub fn succession_from(&self, old: &Kind) -> Option<Succession<'_>> {
        self.successions().find(|succession| succession.old == old)
    }

    pub fn succession_to(&self, new: &Kind) -> Option<Succession<'_>> {
        self.successions().find(|succession| succession.new == new)
    }
}
