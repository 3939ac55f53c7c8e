//! Replaces a field by a sibling field whose values differ, such as `cluster` by `region`.
//!
//! The new value comes from status or from a table, and is never computed: a wrong value could make the provider
//! replace the live resource. An entry is the object that holds the field, and its peer is its match in status or spec.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::mapping::swap_key;
use super::{Converter, Pass};
use crate::base::{FieldPath, Location, filled};
use crate::change::Section;
use crate::findings::{Finding, Severity};

/// From old values to new ones.
pub type Table = IndexMap<String, String>;

#[derive(Clone, Debug)]
pub struct Lookup {
    /// The table's name, by which users add pairs to it.
    pub name: String,
    pub table: Table,
    /// The members that pair a list entry in the spec with its entry in status.
    pub match_by: Vec<String>,
}

enum Unresolved {
    /// No table, status or spec gives a new value.
    Unknown,
    /// The sibling field is set, but not to the value that the old field maps to. Both are formatted for messages.
    Contradiction { declared: String, expected: String },
}

impl Converter for Lookup {
    fn forward(&self, pass: &mut Pass<'_>) {
        // Leave status unconverted while the spec has an error: converting the spec later reads it.
        if pass.path().in_status()
            && pass.findings.iter().any(|finding| finding.is_error() && finding.rule == pass.change.rule.id)
        {
            return;
        }
        let matches = pass.matches();
        if matches.is_empty() {
            return;
        }
        let peers = Peers::of(pass, self);
        let resolved: Vec<_> =
            matches.into_iter().map(|(at, old)| (resolve(pass, self, &peers, &at, &old), at, old)).collect();
        // Convert all entries of a list or none, because the `kept` annotation saves and restores a list as a whole.
        let blocked = resolved.iter().any(|(outcome, ..)| outcome.is_err());
        for (outcome, at, old) in resolved {
            let finding = match outcome {
                Err(problem) => unresolved(pass, self, at, &old, problem),
                Ok(_) if blocked => continue,
                Ok(new) => rename(pass, at, &old, new),
            };
            pass.report(&old, finding);
        }
    }
}

/// Chooses the sibling's value from the one already set (`declared`), the table (`listed`) and the entry's peer.
/// None if the old field is empty.
fn resolve(
    pass: &Pass<'_>,
    lookup: &Lookup,
    peers: &Peers<'_>,
    at: &Location,
    old: &Value,
) -> Result<Option<Value>, Unresolved> {
    if old.is_null() || old == "" {
        return Ok(None);
    }
    let entry = at.parent().get(pass.object).unwrap_or(&Value::Null);
    let declared = filled(&entry[new_key(pass)]);
    let table = &lookup.table;
    let listed = old
        .as_str()
        .and_then(|old| table.get(old).or_else(|| table.values().find(|already_new| *already_new == old)))
        .map(String::as_str);

    if pass.path().in_status() {
        let spec = peers.of_entry(lookup, entry, old);
        let known = declared.or(listed).or(spec.exact).or(spec.likely);
        return known.map(|new| Some(new.into())).ok_or(Unresolved::Unknown);
    }
    let observed = peers.of_entry(lookup, entry, old);
    let new = match (declared, observed.exact.or(listed)) {
        // For a stored old value, the observed value overrides the declared one. It cannot change the live resource.
        (Some(_), Some(_)) if pass.is_stored(old) && observed.exact.is_some() => observed.exact,
        (Some(declared), Some(expected)) if declared != expected => {
            return Err(Unresolved::Contradiction {
                declared: pass.show(&declared.into()),
                expected: pass.show(&expected.into()),
            });
        }
        (Some(declared), _) => Some(declared),
        // A newly added list entry may match an observed one by name only, so the table goes before `likely`.
        (None, expected) if pass.path().crosses_list() => expected.or(observed.likely),
        (None, _) => observed.exact.or(observed.likely).or(listed),
    };
    new.map(|new| Some(new.into())).ok_or(Unresolved::Unknown)
}

/// The sibling field's value in an entry's peer.
struct Peer<'a> {
    /// From a peer that has the same value in the old field.
    exact: Option<&'a str>,
    /// From a peer without the old field. Set only if spec and status each have one entry with this identity.
    likely: Option<&'a str>,
}

/// An entry's values for the `match_by` keys. Peers have equal identities.
type Identity<'a> = Vec<&'a Value>;

fn identity<'a>(lookup: &Lookup, entry: &'a Value) -> Identity<'a> {
    lookup.match_by.iter().map(|key| &entry[key]).collect()
}

/// An index of the peers' new values: from status when converting the spec, and from the spec when converting status.
struct Peers<'a> {
    exact: HashMap<(Identity<'a>, &'a Value), &'a str>,
    likely: HashMap<Identity<'a>, &'a str>,
}

impl<'a> Peers<'a> {
    fn of(pass: &'a Pass<'_>, lookup: &Lookup) -> Self {
        let (old_key, new_key) = (pass.path().leaf(), new_key(pass));
        let other_section = if pass.path().in_status() { Section::Desired } else { Section::Observed };
        let entries = |object: &'a Value, section| {
            let mut by_identity: HashMap<_, Vec<_>> = HashMap::new();
            for (_, entry) in pass.change.old_in(section).parent().find(object) {
                by_identity.entry(identity(lookup, entry)).or_default().push(entry);
            }
            by_identity
        };
        let mut exact = HashMap::new();
        for (identity, entries) in entries(pass.input, other_section) {
            for (old, new) in
                entries.iter().filter_map(|entry| Some((&entry[old_key], filled(&entry[new_key])?)))
            {
                exact.entry((identity.clone(), old)).or_insert(new);
            }
        }
        let own = entries(pass.object, pass.change.section);
        let likely =
            entries(pass.object, other_section).into_iter().filter_map(|(identity, entries)| {
                match (&entries[..], own.get(&identity)?.len()) {
                    ([only], 1) if filled(&only[old_key]).is_none() => {
                        Some((identity, filled(&only[new_key])?))
                    }
                    _ => None,
                }
            });
        Self { exact, likely: likely.collect() }
    }

    fn of_entry(&self, lookup: &Lookup, entry: &'a Value, old: &'a Value) -> Peer<'a> {
        let identity = identity(lookup, entry);
        Peer { likely: self.likely.get(&identity).copied(), exact: self.exact.get(&(identity, old)).copied() }
    }
}

/// Removes the old field and sets its sibling to `new`. Returns the finding that describes the edit.
fn rename(pass: &mut Pass<'_>, at: Location, old: &Value, new: Option<Value>) -> Finding {
    let (from, to) = (pass.path().leaf(), new_key(pass));
    let sibling = at.parent().key(to);
    let declared = sibling.get(pass.object).filter(|value| !value.is_null() && *value != "").cloned();
    let old_line = format!("`{from}: {}`", pass.show(old));
    let line = |value: &Value| format!("`{to}: {}`", pass.show(value));
    let (severity, fix) = match (&declared, &new) {
        (_, None) => (Severity::Note, format!("Delete {old_line}.")),
        (None, Some(new)) => (Severity::Note, format!("Replace {old_line} with {}.", line(new))),
        (Some(declared), Some(new)) if declared == new => {
            (Severity::Note, format!("Delete {old_line}; {} replaces it.", line(new)))
        }
        (Some(declared), Some(new)) => {
            let fix = format!("Replace {old_line} and {} with {}, as observed.", line(declared), line(new));
            (Severity::Warning, fix)
        }
    };
    if let Some(entry) = at.parent().get_mut(pass.object).and_then(Value::as_object_mut) {
        swap_key(entry, from, to, new);
    }
    let message = pass.removal_message(&at);
    pass.finding(severity, at, message, fix)
}

fn unresolved(pass: &Pass<'_>, lookup: &Lookup, at: Location, old: &Value, problem: Unresolved) -> Finding {
    let (from, to, old) = (pass.path().leaf(), new_key(pass), pass.show(old));
    let table = &lookup.name;
    let (message, fix) = match problem {
        Unresolved::Unknown => (
            format!("{at} was removed, and no {to} is known for {old}."),
            format!(
                "Look up its {to}. Write `{to}` in place of `{from}` in the manifest, or run `convert --only fields \
                 --write --map {table}:{old}=<{to}> .` on it, and apply that. Or set the chart value `tables.{table}`."
            ),
        ),
        Unresolved::Contradiction { declared, expected } => (
            format!(
                "{at} was removed, and {old} means `{to}: {expected}`, which contradicts `{to}: {declared}`."
            ),
            format!("Delete `{from}: {old}`, and set `{to}` to where the resource really is."),
        ),
    };
    pass.finding(Severity::Error, at, message, fix)
}

fn new_key<'a>(pass: &Pass<'a>) -> &'a str {
    pass.change.new.map_or("", FieldPath::leaf)
}
