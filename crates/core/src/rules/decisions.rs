//! A user's additions to a rule pack (the conversion rules for one upgrade). They come from flags or a file:
//! - table entries, such as `regions:us-east-1=us-east`, which extend a rule's table of old and new values;
//! - acceptances, such as `monthly-window:MySQLv2/orders`. A decision is a lossy or risky change, named by an id, that
//!   is made only once the user accepts it. An object can also accept decisions in an annotation.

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
    /// None if the decision is accepted for every object.
    object: Option<NamedObject>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct NamedObject {
    kind: String,
    name: String,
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
        let malformed = || PackError("write it as TABLE:FROM=TO".to_owned());
        let (table, pair) = text.split_once(':').ok_or_else(malformed)?;
        let (from, to) = pair.split_once('=').ok_or_else(malformed)?;
        let entry =
            Self { table: table.trim().to_owned(), from: from.trim().to_owned(), to: to.trim().to_owned() };
        if entry.from.is_empty() || entry.to.is_empty() {
            return Err(malformed());
        }
        Ok(entry)
    }
}

impl FromStr for Acceptance {
    type Err = PackError;

    fn from_str(text: &str) -> Result<Self, PackError> {
        let (decision, subject) = text.split_once(':').unwrap_or((text, ""));
        let object = match subject.split_once('/') {
            Some((kind, name)) if !kind.is_empty() && !name.is_empty() => {
                Some(NamedObject { kind: kind.to_owned(), name: name.to_owned() })
            }
            None if subject == EVERY_OBJECT => None,
            _ => {
                return Err(PackError(format!(
                    "write {subject:?} as KIND/NAME, or as \"*\" for every object"
                )));
            }
        };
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
            Some(NamedObject { kind, name }) => write!(f, "{}:{kind}/{name}", self.decision),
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

    /// Whether `self` has every table entry and acceptance of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        other.entries.iter().all(|entry| self.entries.contains(entry))
            && other.accepted.iter().all(|acceptance| self.accepted.contains(acceptance))
    }
}

/// Splits a list of decision ids, from an annotation or from a KRM function's setting.
pub fn split_decision_ids(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ', '\n']).filter(|id| !id.is_empty())
}

impl Pack {
    /// Every id that a user can accept: the pack's decisions, and then the built-in problems that can be overridden.
    pub fn decision_ids(&self) -> impl Iterator<Item = &str> {
        let built_in = registry::ALL.iter().filter(|entry| entry.can_be_accepted).map(|entry| entry.id);
        self.index.decision_ids.iter().map(String::as_str).chain(built_in)
    }

    fn has_decision(&self, id: &str) -> bool {
        self.decision_ids().any(|known| known == id)
    }

    /// Fails unless `id` is one that a user can accept.
    pub fn check_decision(&self, id: &str) -> Result<(), PackError> {
        if self.has_decision(id) {
            return Ok(());
        }
        Err(PackError(format!(
            "there is no decision {id:?} to accept; choose from: {}",
            join(self.decision_ids())
        )))
    }

    /// The kinds for whose objects a decision can be accepted.
    pub fn kinds_that_take_decisions(&self) -> impl Iterator<Item = &str> {
        self.kinds().map(|kind| kind.name.as_str()).chain(["Composition"])
    }

    /// Adds the user's table entries and acceptances. Fails on an unknown table, decision or kind.
    pub fn add_decisions(&mut self, decisions: &Decisions) -> Result<(), PackError> {
        for entry in &decisions.entries {
            self.add_table_entry(entry)?;
        }
        for acceptance in &decisions.accepted {
            self.add_acceptance(acceptance)?;
        }
        Ok(())
    }

    fn add_table_entry(&mut self, entry: &TableEntry) -> Result<(), PackError> {
        let TableEntry { table, from, to } = entry;
        if !self.table_names.contains(table) {
            let known = join(&self.table_names);
            return Err(PackError(format!("there is no table {table:?}; the pack has: {known}")));
        }
        // Each rule that uses the table has its own copy.
        for rule in &mut self.rules {
            if let Change::Field { conversion: ValueConversion::Lookup(lookup), .. } = &mut rule.change
                && lookup.name == *table
            {
                lookup.table.insert(from.clone(), to.clone());
            }
        }
        self.user_decisions.entries.push(entry.clone());
        Ok(())
    }

    fn add_acceptance(&mut self, acceptance: &Acceptance) -> Result<(), PackError> {
        self.check_decision(&acceptance.decision)?;
        if let Some(NamedObject { kind, .. }) = &acceptance.object
            && self.kinds_that_take_decisions().all(|known| known != kind)
        {
            let known = join(self.kinds_that_take_decisions());
            return Err(PackError(format!("no rule covers the kind {kind:?}; choose from: {known}")));
        }
        self.user_decisions.accepted.push(acceptance.clone());
        Ok(())
    }

    /// The known decisions in the object's own annotation.
    pub fn acceptances_on(&self, object: &Value) -> impl Iterator<Item = Acceptance> {
        let ids = split_decision_ids(object.annotation(ACCEPT).unwrap_or_default());
        ids.filter(|id| self.has_decision(id)).map(|id| Acceptance {
            decision: id.to_owned(),
            object: Some(NamedObject { kind: object.kind().to_owned(), name: object.name().to_owned() }),
        })
    }

    /// Whether the decision is accepted for this object, by its annotation or by the added decisions.
    pub fn accepts(&self, object: &Value, decision: &str) -> bool {
        let is_in_annotation =
            object.annotation(ACCEPT).is_some_and(|list| split_decision_ids(list).any(|id| id == decision));
        if is_in_annotation {
            return true;
        }
        let mut acceptances = self.user_decisions.accepted.iter();
        acceptances
            .any(|acceptance| acceptance.decision == decision && self.is_for_object(acceptance, object))
    }

    /// Whether `acceptance` is for every object, or names `object`.
    fn is_for_object(&self, acceptance: &Acceptance, object: &Value) -> bool {
        let Some(NamedObject { kind, name }) = &acceptance.object else { return true };
        if name != object.name() {
            return false;
        }
        // If a `replace` rule replaces the named kind, the acceptance also covers the new kind's object of that name.
        object.kind() == kind.as_str()
            || self
                .successions()
                .any(|succession| succession.old.name == *kind && succession.new.is_kind_of(object))
    }
}
