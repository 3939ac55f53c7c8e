//! Rule packs: what changed between two releases of a provider, as data.
//!
//! Uses `base`. Start at [`Pack`], then [`Action`].

mod action;
mod check;
mod decisions;
mod earlier;
mod form;
mod general;
mod index;
mod load;
mod packed;
mod pattern;
mod rebuild;
mod rule;
mod shape;
mod stage;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::action::{
    Action, Footprint, Inherit, OldShape, Refuse, Remove, Rename, Replace, Reshape, Rewrite, Values,
};
pub use self::decisions::{
    Acceptance, Decisions, EARLY_SWITCH, EXTERNAL_STORE, OLD_KIND_RULE, SPEC_DIFFERS, TableEntry,
    UNKNOWN_SETTING,
};
use self::earlier::Follows;
pub use self::form::Form;
pub use self::general::{Limits, Move, Require, Retype, Secret, Stop};
use self::index::{Index, OfKind};
pub use self::load::{BUILT_IN, UNDECIDED};
pub use self::packed::{pack_up, unpack};
pub use self::rebuild::{Carried, Rebuild};
pub use self::rule::{Rule, Section};
pub use self::shape::{Decision, Member, MemberType, Shape};
pub use self::stage::Stage;
use crate::base::{FieldPath, Object};

/// Why a pack cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PackError(String);

/// A set of conversion rules.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pack {
    #[serde(rename = "formatVersion")]
    _format_version: u32,
    pub(crate) name: String,
    follows: Option<Follows>,
    kinds: IndexMap<String, Kind>,
    /// By group, the kinds that the new release has beside those above. A group that is not listed may have any.
    #[serde(default)]
    other_kinds: IndexMap<String, Vec<String>>,
    #[serde(default)]
    tables: IndexMap<String, Table>,
    #[serde(default)]
    shapes: IndexMap<String, Shape>,
    rules: Vec<Rule>,
    #[serde(default)]
    pub(crate) waivers: Vec<Waiver>,
    /// What the user has added.
    #[serde(skip)]
    pub(crate) taken: Decisions,
    #[serde(skip)]
    index: Index,
}

/// A breaking change that the pack's author has looked at, and leaves without a rule.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    pub crd: String,
    /// None for a change to the CRD as a whole.
    pub path: Option<FieldPath>,
    pub why: String,
}

impl Waiver {
    pub fn covers(&self, crd: &str, path: Option<&FieldPath>) -> bool {
        self.crd == crd
            && match (path, &self.path) {
                (Some(path), Some(waived)) => path.is_loosely_within(waived),
                (path, waived) => path.is_none() && waived.is_none(),
            }
    }
}

pub type Table = IndexMap<String, String>;

/// A kind of object that the pack has rules for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Kind {
    pub group: String,
    pub version: String,
    #[serde(rename = "kind")]
    pub name: String,
    pub plural: String,
    /// Set when the change comes as a new API version instead of in place.
    pub new_version: Option<String>,
}

impl Kind {
    pub fn new([group, version, name, plural]: [&str; 4]) -> Self {
        let [group, version, name, plural] = [group, version, name, plural].map(str::to_owned);
        Self { group, version, name, plural, new_version: None }
    }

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

    /// Whether both are versions of one CRD.
    pub fn shares_crd(&self, other: &Self) -> bool {
        self.plural == other.plural && self.group == other.group
    }

    /// Also how kubectl names the kind without ambiguity.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }
}

/// A replaced kind together with its successor.
#[derive(Clone, Copy, Debug)]
pub struct Succession<'a> {
    pub rule: &'a Rule,
    pub replace: &'a Replace,
    pub old: &'a Kind,
    pub new: &'a Kind,
}

/// Which release of the provider a schema belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Side {
    Before,
    After,
}

impl Side {
    /// The old and the new as source and target of a conversion to this side.
    pub fn towards<T>(self, old: T, new: T) -> (T, T) {
        if self == Self::After { (old, new) } else { (new, old) }
    }
}

/// How a kind gets from one release to the next.
#[derive(Clone, Copy)]
pub enum Fate<'a> {
    /// Its schema changes under the same version.
    InPlace,
    NewVersion(&'a str),
    Replaced(Succession<'a>),
}

impl Pack {
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.values()
    }

    /// What the provider's package is named after: the label that follows the service in its API groups.
    pub(crate) fn provider(&self) -> &str {
        let group = self.kinds().next().map_or("", |kind| &kind.group);
        group.split('.').nth(1).unwrap_or(group)
    }

    /// Matches on group and kind: other groups use the same kind names.
    pub(crate) fn kind_of(&self, object: &Value) -> Option<&Kind> {
        let version = object["apiVersion"].as_str()?.rsplit('/').next()?;
        let listed = || self.kinds_like(object.kind()).filter(|kind| kind.is_kind_of(object));
        // A kind that is listed once, and changes in place, stands for all its versions.
        let sole = || listed().next().filter(|kind| kind.new_version.is_none() && listed().count() == 1);
        listed().find(|kind| kind.version == version).or_else(sole)
    }

    /// The kinds with this name, in any letter case.
    pub(crate) fn kinds_like<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Kind> + use<'a> {
        self.index.named(name).iter().map(|position| &self.kinds[*position])
    }

    /// Each version of the kind's CRD that the pack lists.
    pub(crate) fn versions_of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Kind> {
        self.kinds_like(&kind.name).filter(|other| other.shares_crd(kind))
    }

    /// One kind for each API group and version.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &Kind> {
        self.index.groups.values().map(|position| &self.kinds[*position])
    }

    /// Whether the pack lists all kinds of the group, and this is none of them.
    pub(crate) fn lacks(&self, group: &str, name: &str) -> bool {
        self.other_kinds.get(group).is_some_and(|others| others.iter().all(|other| other != name))
            && !self.kinds_like(name).any(|kind| kind.group == group && kind.name == name)
    }

    pub(crate) fn fate<'a>(&'a self, kind: &'a Kind) -> Fate<'a> {
        let replaced = || self.succession_from(kind).map_or(Fate::InPlace, Fate::Replaced);
        kind.new_version.as_deref().map_or_else(replaced, Fate::NewVersion)
    }

    /// The kinds whose change comes as a new API version, each with that version.
    pub(crate) fn versioned(&self) -> impl Iterator<Item = (&Kind, &str)> {
        self.kinds().filter_map(|kind| Some((kind, kind.new_version.as_deref()?)))
    }

    pub(crate) fn in_place(&self) -> impl Iterator<Item = &Kind> {
        self.kinds().filter(|kind| matches!(self.fate(kind), Fate::InPlace))
    }

    pub(crate) fn changes_a_type(&self, kind: &Kind) -> bool {
        self.rules_for(kind).any(|rule| rule.action.changes_type())
    }

    /// The fields that change in place. A replaced or versioned kind has none: its old schema stays as it is.
    pub(crate) fn covered_fields<'a>(
        &'a self,
        kind: &'a Kind,
    ) -> impl Iterator<Item = (&'a Action, &'a FieldPath)> {
        let in_place = matches!(self.fate(kind), Fate::InPlace);
        let rules = self
            .rules_for(kind)
            .filter(move |it| in_place && (it.action.vacates() || it.action.changes_type()));
        rules.flat_map(|rule| rule.paths.iter().map(|(_, path)| (&rule.action, path)))
    }

    pub(crate) fn rebuild_of<'a>(&'a self, kind: &'a Kind) -> Option<(&'a Rule, &'a Rebuild)> {
        self.rules_for(kind).find_map(|rule| {
            let Footprint::Rebuilt(rebuild) = rule.action.footprint() else { return None };
            Some((rule, rebuild))
        })
    }

    pub(crate) fn kind_of_crd(&self, crd_name: &str) -> Option<&Kind> {
        self.kinds().find(|kind| kind.crd_name() == crd_name)
    }

    pub(crate) fn rules_for<'a>(
        &'a self,
        kind: &Kind,
    ) -> impl DoubleEndedIterator<Item = &'a Rule> + use<'a> {
        self.indexed(kind).into_iter().flat_map(|it| &it.rules).map(|position| &self.rules[*position])
    }

    fn indexed(&self, kind: &Kind) -> Option<&OfKind> {
        let position =
            self.index.named(&kind.name).iter().find(|position| self.kinds[**position] == *kind)?;
        Some(&self.index.of_kind[*position])
    }

    /// The kind's fields that gain or lose a list. A path through one stands for both forms.
    pub(crate) fn rewrapped(&self, kind: &Kind) -> &[FieldPath] {
        self.indexed(kind).map_or(&[], |it| &it.rewrapped)
    }

    /// The deepest place on the way to `path` that has the same address in every object, on both sides.
    pub(crate) fn home(&self, kind: &Kind, path: &FieldPath) -> FieldPath {
        let anchored = path.before_list();
        let around = self.rewrapped(kind).iter().filter(|field| anchored.is_within(field));
        around.min_by_key(|field| field.segments().len()).cloned().unwrap_or(anchored)
    }

    pub(crate) fn successions(&self) -> impl Iterator<Item = Succession<'_>> {
        self.index.replacements.iter().filter_map(|position| {
            let rule = &self.rules[*position];
            let Footprint::Replaced(replace) = rule.action.footprint() else { return None };
            Some(Succession {
                rule,
                replace,
                old: &self.kinds[&rule.kinds[0]],
                new: &self.kinds[&replace.with],
            })
        })
    }

    pub(crate) fn succession_from(&self, old: &Kind) -> Option<Succession<'_>> {
        self.successions().find(|succession| succession.old == old)
    }

    pub(crate) fn succession_to(&self, new: &Kind) -> Option<Succession<'_>> {
        self.successions().find(|succession| succession.new == new)
    }

    pub(crate) fn table(&self, name: &str) -> &Table {
        &self.tables[name]
    }

    pub(crate) fn shape(&self, reshape: &Reshape) -> &Shape {
        &self.shapes[&reshape.shape]
    }

    /// The ids that a user can accept.
    pub(crate) fn decisions(&self) -> impl Iterator<Item = &str> {
        self.index.decisions.iter().map(String::as_str)
    }
}
