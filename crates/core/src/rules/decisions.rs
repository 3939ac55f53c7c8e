//! A user's additions to a rule pack: entries for its tables of old and new values, and accepted decisions.
//! A decision is a lossy or risky change, named by an id, that is made only once the user accepts it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;

use super::parse::parse;
use super::{Pack, PackError};
use crate::base::names::ACCEPT;
use crate::base::{Object, join};
use crate::change::{Change, ValueConversion};
use crate::findings::registry;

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

/// One accepted decision, written `DECISION:KIND/NAME` or `DECISION:*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acceptance {
    decision: String,
    /// The kind and the name. None for every object.
    object: Option<(String, String)>,
}

/// The decisions file. It has the same keys as the chart's values, so it can also be passed to Helm.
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
        let (decision, subject) = text.split_once(':').unwrap_or((text, ""));
        let named = subject.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        if named.is_none() && subject != EVERY_OBJECT {
            return Err(PackError(format!("write {subject:?} as KIND/NAME, or as \"*\" for every object")));
        }
        let object = named.map(|(kind, name)| (kind.to_owned(), name.to_owned()));
        Ok(Self { decision: decision.to_owned(), object })
    }
}

impl fmt::Display for TableEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}={}", self.table, self.from, self.to)
    }
}

impl fmt::Display for Acceptance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Some((kind, name)) => write!(f, "{}:{kind}/{name}", self.decision),
            None => write!(f, "{}:{EVERY_OBJECT}", self.decision),
        }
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
        other.entries.iter().all(|entry| self.entries.contains(entry))
            && other.accepted.iter().all(|acceptance| self.accepted.contains(acceptance))
    }
}

/// Splits a list of decision ids, from an annotation or from a KRM function's setting.
pub fn accepted_in(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ', '\n']).filter(|id| !id.is_empty())
}

impl Pack {
    /// Every id that a user can accept: the pack's own decisions, and then the built-in findings that allow it.
    pub fn decisions(&self) -> impl Iterator<Item = &str> {
        let built_in = registry::ALL.iter().filter(|entry| entry.is_acceptable).map(|entry| entry.id);
        self.index.decisions.iter().map(String::as_str).chain(built_in)
    }

    pub fn check_decision(&self, id: &str) -> Result<(), PackError> {
        if self.decisions().any(|known| known == id) {
            return Ok(());
        }
        Err(PackError(format!(
            "there is no decision {id:?} to accept; choose from: {}",
            join(self.decisions())
        )))
    }

    /// The kinds for whose objects a decision can be accepted.
    pub fn decidable_kinds(&self) -> impl Iterator<Item = &str> {
        self.kinds().map(|kind| kind.name.as_str()).chain(["Composition"])
    }

    /// Adds the user's table entries and acceptances. Fails on an unknown table, decision or kind.
    pub fn add_decisions(&mut self, decisions: &Decisions) -> Result<(), PackError> {
        for entry @ TableEntry { table, from, to } in &decisions.entries {
            if !self.table_names.contains(table) {
                return Err(PackError(format!(
                    "there is no table {table:?}; the pack has: {}",
                    join(&self.table_names)
                )));
            }
            for rule in &mut self.rules {
                if let Change::Field { conversion: ValueConversion::Lookup(lookup), .. } = &mut rule.change
                    && lookup.name == *table
                {
                    lookup.table.insert(from.clone(), to.clone());
                }
            }
            self.decided.entries.push(entry.clone());
        }
        for acceptance in &decisions.accepted {
            self.check_decision(&acceptance.decision)?;
            if let Some((kind, _)) = &acceptance.object
                && self.decidable_kinds().all(|known| known != kind)
            {
                let known = join(self.decidable_kinds());
                return Err(PackError(format!("no rule covers the kind {kind:?}; choose from: {known}")));
            }
            self.decided.accepted.push(acceptance.clone());
        }
        Ok(())
    }

    /// The known decisions in the object's own annotation.
    pub fn acceptances_on(&self, object: &Value) -> impl Iterator<Item = Acceptance> {
        let is_known = |id: &&str| self.decisions().any(|known| known == *id);
        accepted_in(object.annotation(ACCEPT).unwrap_or_default()).filter(is_known).map(|id| Acceptance {
            decision: id.to_owned(),
            object: Some((object.kind().to_owned(), object.name().to_owned())),
        })
    }

    /// Whether the decision is accepted for this object, by its annotation or by the added decisions.
    pub fn accepts(&self, object: &Value, decision: &str) -> bool {
        // An acceptance that names a replaced kind also covers the object of the new kind with the same name.
        let has_kind = |kind: &str| {
            object.kind() == kind
                || self
                    .successions()
                    .any(|succession| succession.old.name == kind && succession.new.is_kind_of(object))
        };
        let covers = |acceptance: &Acceptance| {
            acceptance.decision == decision
                && acceptance
                    .object
                    .as_ref()
                    .is_none_or(|(kind, name)| name == object.name() && has_kind(kind))
        };
        object.annotation(ACCEPT).is_some_and(|list| accepted_in(list).any(|id| id == decision))
            || self.decided.accepted.iter().any(covers)
    }
}
