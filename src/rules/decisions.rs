//! What a user adds to a pack: table entries, and the lossy decisions that they take.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;

use super::load::parse;
use super::{Pack, PackError};
use crate::base::names::ACCEPT;
use crate::base::{Object, join};

/// Lets the provider change a live resource to what its spec says.
pub const SPEC_DIFFERS: &str = "spec-differs";
/// Carries over a setting that the pack does not know.
pub const UNKNOWN_SETTING: &str = "unknown-setting";
/// Hands over although the connection details are in a store that we cannot reach.
pub const EXTERNAL_STORE: &str = "external-store";
/// Hands over although an admission rule names only the old kind.
pub const OLD_KIND_RULE: &str = "old-kind-rule";
/// Lets a Composition switch kind although composites of its type would lose their objects.
pub const EARLY_SWITCH: &str = "early-switch";

const EVERY_OBJECT: &str = "*";

#[derive(Clone, Debug, Default)]
pub struct Decisions {
    pub entries: Vec<TableEntry>,
    pub accepted: Vec<Acceptance>,
}

/// An addition to one of the pack's tables, written `TABLE:FROM=TO`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableEntry {
    table: String,
    from: String,
    to: String,
}

/// One decision, written `DECISION:KIND/NAME` or `DECISION:*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acceptance {
    decision: String,
    /// The kind and the name. None for every object.
    object: Option<(String, String)>,
}

/// The file has the shape of the chart's values, so Helm takes it as it is.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    tables: BTreeMap<String, BTreeMap<String, String>>,
    accept: BTreeMap<String, Vec<String>>,
}

impl FromStr for TableEntry {
    type Err = PackError;

    fn from_str(text: &str) -> Result<Self, PackError> {
        let parts = text.split_once(':').and_then(|(table, entry)| Some((table, entry.split_once('=')?)));
        match parts.map(|(table, (from, to))| [table, from, to].map(|part| part.trim().to_owned())) {
            Some([table, from, to]) if !from.is_empty() && !to.is_empty() => Ok(Self { table, from, to }),
            _ => Err(PackError("write it as TABLE:FROM=TO".to_owned())),
        }
    }
}

impl FromStr for Acceptance {
    type Err = PackError;

    fn from_str(text: &str) -> Result<Self, PackError> {
        let (decision, whom) = text.split_once(':').unwrap_or((text, ""));
        let named = whom.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        if named.is_none() && whom != EVERY_OBJECT {
            return Err(PackError(format!("write {whom:?} as KIND/NAME, or as \"*\" for every object")));
        }
        let object = named.map(|(kind, name)| (kind.to_owned(), name.to_owned()));
        Ok(Self { decision: decision.to_owned(), object })
    }
}

impl Decisions {
    pub fn from_yaml(yaml: &str) -> Result<Self, PackError> {
        let File { tables, accept } = parse::<Option<File>>(yaml)?.unwrap_or_default();
        let mut decisions = Self::default();
        for (table, pairs) in tables {
            for (from, to) in pairs {
                decisions.entries.push(format!("{table}:{from}={to}").parse()?);
            }
        }
        for (decision, objects) in accept {
            for object in objects {
                decisions.accepted.push(format!("{decision}:{object}").parse()?);
            }
        }
        Ok(decisions)
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.entries.iter().all(|it| self.entries.contains(it))
            && other.accepted.iter().all(|it| self.accepted.contains(it))
    }
}

impl Pack {
    pub(crate) fn take(&mut self, decisions: &Decisions) -> Result<(), PackError> {
        for entry @ TableEntry { table, from, to } in &decisions.entries {
            let known = join(self.tables.keys());
            let missing = || PackError(format!("there is no table {table:?}; the pack has: {known}"));
            self.tables.get_mut(table).ok_or_else(missing)?.insert(from.clone(), to.clone());
            self.taken.entries.push(entry.clone());
        }
        for acceptance @ Acceptance { decision, object } in &decisions.accepted {
            let known = || {
                self.decisions().chain([
                    SPEC_DIFFERS,
                    UNKNOWN_SETTING,
                    EXTERNAL_STORE,
                    OLD_KIND_RULE,
                    EARLY_SWITCH,
                ])
            };
            if !known().any(|id| id == decision) {
                return Err(PackError(format!(
                    "there is no decision {decision:?}; choose from: {}",
                    join(known())
                )));
            }
            let kinds = || self.kinds().map(|kind| kind.name.as_str()).chain(["Composition"]);
            if let Some((kind, _)) = object.as_ref().filter(|(kind, _)| !kinds().any(|it| it == kind)) {
                return Err(PackError(format!(
                    "no rule covers the kind {kind:?}; choose from: {}",
                    join(kinds())
                )));
            }
            self.taken.accepted.push(acceptance.clone());
        }
        Ok(())
    }

    /// Whether the decision is taken for this object, by its annotation or in the decisions.
    pub(crate) fn accepts(&self, object: &Value, decision: &str) -> bool {
        // A decision for an old object holds for its successor.
        let has_kind = |kind: &str| {
            object.kind() == kind
                || self.successions().any(|it| it.old.name == kind && it.new.is_kind_of(object))
        };
        let covers = |it: &Acceptance| {
            it.decision == decision
                && it.object.as_ref().is_none_or(|(kind, name)| name == object.name() && has_kind(kind))
        };
        object.annotation(ACCEPT).is_some_and(|list| list.split([',', ' ', '\n']).any(|id| id == decision))
            || self.taken.accepted.iter().any(covers)
    }
}
