//! Rule packs: what changed between two releases of a provider, as data.

mod check;
mod rule;
mod shape;

use std::str::FromStr;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

pub use self::rule::{
    Action, Inherit, OldShape, Refuse, Remove, Rename, Replace, Reshape, Rewrite, Rule, Section,
};
pub use self::shape::{Decision, Member, MemberType, Shape};
use crate::object::Object;
use crate::text::join;

const BUILT_IN: &str = include_str!("../../conversions/provider-linode-v4.yaml");
const FORMAT_VERSION: u32 = 1;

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
    kinds: IndexMap<String, Kind>,
    #[serde(default)]
    tables: IndexMap<String, Table>,
    #[serde(default)]
    shapes: IndexMap<String, Shape>,
    rules: Vec<Rule>,
}

pub type Table = IndexMap<String, String>;

/// A kind of object that the pack has rules for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    pub group: String,
    pub version: String,
    #[serde(rename = "kind")]
    pub name: String,
    pub plural: String,
}

impl Kind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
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

/// A user's addition to one of the pack's tables, written `TABLE:FROM=TO`.
#[derive(Clone, Debug)]
pub struct TableEntry {
    table: String,
    from: String,
    to: String,
}

impl FromStr for TableEntry {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once(':').and_then(|(table, entry)| Some((table, entry.split_once('=')?)));
        match parts.map(|(table, (from, to))| [table, from, to].map(|part| part.trim().to_owned())) {
            Some([table, from, to]) if !from.is_empty() && !to.is_empty() => Ok(Self { table, from, to }),
            _ => Err("write it as TABLE:FROM=TO"),
        }
    }
}

impl Pack {
    /// The pack that ships inside the binary.
    ///
    /// # Errors
    /// Only if the binary was built with a broken pack.
    pub fn built_in() -> Result<Self, PackError> {
        Self::from_yaml(BUILT_IN)
    }

    /// Reads a pack.
    ///
    /// # Errors
    /// If the text is no pack of a known format version, or its rules refer to something it lacks.
    pub fn from_yaml(yaml: &str) -> Result<Self, PackError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            format_version: u32,
        }
        let unreadable = |error: serde_saphyr::Error| PackError(error.to_string());
        let version = serde_saphyr::from_str::<Header>(yaml).map_err(unreadable)?.format_version;
        if version != FORMAT_VERSION {
            return Err(PackError(format!(
                "formatVersion is {version}; this release reads {FORMAT_VERSION}"
            )));
        }
        let pack: Self = serde_saphyr::from_str(yaml).map_err(unreadable)?;
        check::references(&pack).map_err(PackError)?;
        Ok(pack)
    }

    pub(crate) fn extend_table(&mut self, entry: TableEntry) -> Result<(), PackError> {
        let known = join(self.tables.keys());
        let table = self.tables.get_mut(&entry.table).ok_or_else(|| {
            PackError(format!("there is no table {:?}; the pack has: {known}", entry.table))
        })?;
        table.insert(entry.from, entry.to);
        Ok(())
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.values()
    }

    /// Matches on group and kind: other groups use the same kind names.
    pub(crate) fn kind_of(&self, object: &Value) -> Option<&Kind> {
        self.kinds().find(|kind| kind.name == object.kind() && kind.group == object.group())
    }

    pub(crate) fn kind_of_crd(&self, crd_name: &str) -> Option<&Kind> {
        self.kinds().find(|kind| kind.crd_name() == crd_name)
    }

    pub(crate) fn rules_for<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(move |rule| rule.kinds.iter().any(|key| &self.kinds[key] == kind))
    }

    pub(crate) fn successions(&self) -> impl Iterator<Item = Succession<'_>> {
        self.rules.iter().filter_map(|rule| match &rule.action {
            Action::Replace(replace) => Some(Succession {
                rule,
                replace,
                old: &self.kinds[&rule.kinds[0]],
                new: &self.kinds[&replace.with],
            }),
            _ => None,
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
        self.shapes.values().flat_map(|shape| &shape.decisions).map(|decision| decision.id.as_str())
    }
}
