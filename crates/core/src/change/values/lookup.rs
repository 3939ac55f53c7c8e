//! A value that moves to a sibling field, and becomes what the provider has observed there or what a table says.
//!
//! A wrong value here could ask for a live resource to be replaced, so it is looked up and never derived.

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
    Unknown,
    /// Both values as messages show them.
    Contradiction {
        declared: String,
        expected: String,
    },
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
        // A list converts whole or not at all, so that what is kept of it can be put back.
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

/// The sibling's value, or none when the old field is empty.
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
        // Taking what the provider observed cannot change the live resource.
        (Some(_), Some(_)) if pass.is_stored(old) && observed.exact.is_some() => observed.exact,
        (Some(declared), Some(expected)) if declared != expected => {
            return Err(Unresolved::Contradiction {
                declared: pass.show(&declared.into()),
                expected: pass.show(&expected.into()),
            });
        }
        (Some(declared), _) => Some(declared),
        // A new list entry may have the same name as an observed one, so prefer the table.
        (None, expected) if pass.path().crosses_list() => expected.or(observed.likely),
        (None, _) => observed.exact.or(observed.likely).or(listed),
    };
    new.map(|new| Some(new.into())).ok_or(Unresolved::Unknown)
}

/// The sibling's value in another section's entry for the same thing.
struct Peer<'a> {
    /// From an entry that holds the same old value.
    exact: Option<&'a str>,
    /// From the only entry that could be meant, which has lost the old field already.
    likely: Option<&'a str>,
}

/// The members that pair an entry with its peer.
type Identity<'a> = Vec<&'a Value>;

fn identity<'a>(lookup: &Lookup, entry: &'a Value) -> Identity<'a> {
    lookup.match_by.iter().map(|key| &entry[key]).collect()
}

/// The entries of status for a field in the spec, and the reverse.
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
                "Look up its {to}. Write `{to}` in place of `{from}` in the manifest, or give `convert` the option \
                 `--map {table}:{old}=<{to}>` (chart value `tables.{table}`)."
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
