//! Replaces a field by a sibling field whose values differ, such as `cluster` by `region`.
//!
//! The new value comes from status or from a table, and is never computed: a wrong value could make the provider
//! replace the live resource. An entry is the object that holds the field, and its peer is its match in status or spec.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::mapping::swap_key;
use super::{Converter, Pass};
use crate::base::{FieldPath, Location, non_empty_text};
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

impl Lookup {
    /// The table's new value for `old`. If `old` is already one of the new values, it maps to itself.
    fn translate(&self, old: &str) -> Option<&str> {
        let new = self.table.get(old).or_else(|| self.table.values().find(|new| *new == old));
        new.map(String::as_str)
    }
}

/// One value of the old field, and what `resolve` chose for its sibling.
struct Resolution {
    at: Location,
    old: Value,
    outcome: Result<Option<Value>, Unresolved>,
}

/// Why the sibling field cannot be given a value.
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
        let mut resolutions = Vec::with_capacity(matches.len());
        for (at, old) in matches {
            let outcome = resolve(pass, self, &peers, &at, &old);
            resolutions.push(Resolution { at, old, outcome });
        }
        // Convert all entries of a list or none, because the `kept` annotation saves and restores a list as a whole.
        let is_blocked = resolutions.iter().any(|resolution| resolution.outcome.is_err());
        for Resolution { at, old, outcome } in resolutions {
            let finding = match outcome {
                Err(problem) => unresolved_error(pass, self, at, &old, problem),
                Ok(_) if is_blocked => continue,
                Ok(new) => rename(pass, at, &old, new),
            };
            pass.report(&old, finding);
        }
    }
}

/// Chooses the sibling's value from the one already set (`declared`), the table and the entry's peer.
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
    let declared = non_empty_text(&entry[sibling_key(pass)]);
    let from_table = old.as_str().and_then(|old| lookup.translate(old));
    let peer = peers.of_entry(lookup, entry, old);

    let new = if pass.path().in_status() {
        declared.or(from_table).or(peer.exact).or(peer.likely)
    } else if declared.is_none() && pass.path().crosses_list() {
        // A newly added list entry may match an observed one by name only, so the table goes before `likely`.
        peer.exact.or(from_table).or(peer.likely)
    } else if declared.is_none() {
        peer.exact.or(peer.likely).or(from_table)
    } else if peer.exact.is_some() && pass.is_stored(old) {
        // For a stored old value, the observed value overrides the declared one. It cannot change the live resource.
        peer.exact
    } else {
        ensure_agreement(pass, declared, peer.exact.or(from_table))?;
        declared
    };
    match new {
        Some(new) => Ok(Some(new.into())),
        None => Err(Unresolved::Unknown),
    }
}

/// Fails if the sibling's `declared` value differs from the value that the old field is `expected` to mean.
fn ensure_agreement(
    pass: &Pass<'_>,
    declared: Option<&str>,
    expected: Option<&str>,
) -> Result<(), Unresolved> {
    match (declared, expected) {
        (Some(declared), Some(expected)) if declared != expected => Err(Unresolved::Contradiction {
            declared: pass.show(&declared.into()),
            expected: pass.show(&expected.into()),
        }),
        _ => Ok(()),
    }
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

fn identity_of<'a>(lookup: &Lookup, entry: &'a Value) -> Identity<'a> {
    lookup.match_by.iter().map(|key| &entry[key]).collect()
}

/// The entries in one section of `object`, grouped by their identity.
fn entries_by_identity<'a>(
    pass: &Pass<'_>,
    lookup: &Lookup,
    object: &'a Value,
    section: Section,
) -> HashMap<Identity<'a>, Vec<&'a Value>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    for (_, entry) in pass.change.old_in(section).parent().find(object) {
        groups.entry(identity_of(lookup, entry)).or_default().push(entry);
    }
    groups
}

/// An index of the peers' new values: from status when converting the spec, and from the spec when converting status.
struct Peers<'a> {
    /// The values for `Peer::exact`, by the peer's identity and the value of its old field.
    exact: HashMap<(Identity<'a>, &'a Value), &'a str>,
    /// The values for `Peer::likely`.
    likely: HashMap<Identity<'a>, &'a str>,
}

impl<'a> Peers<'a> {
    fn of(pass: &'a Pass<'_>, lookup: &Lookup) -> Self {
        let old_key = pass.path().leaf();
        let new_key = sibling_key(pass);
        let peer_section = if pass.path().in_status() { Section::Desired } else { Section::Observed };

        // Exact peers come from the unconverted input, in which they still have the old field.
        let mut exact = HashMap::new();
        for (identity, peers) in entries_by_identity(pass, lookup, pass.input, peer_section) {
            for peer in peers {
                if let Some(new) = non_empty_text(&peer[new_key]) {
                    exact.entry((identity.clone(), &peer[old_key])).or_insert(new);
                }
            }
        }

        let own_entries = entries_by_identity(pass, lookup, pass.object, pass.change.section);
        let mut likely = HashMap::new();
        for (identity, peers) in entries_by_identity(pass, lookup, pass.object, peer_section) {
            let [peer] = peers[..] else { continue };
            let has_one_own_entry = own_entries.get(&identity).is_some_and(|entries| entries.len() == 1);
            let lacks_old_field = non_empty_text(&peer[old_key]).is_none();
            if has_one_own_entry
                && lacks_old_field
                && let Some(new) = non_empty_text(&peer[new_key])
            {
                likely.insert(identity, new);
            }
        }
        Self { exact, likely }
    }

    fn of_entry(&self, lookup: &Lookup, entry: &'a Value, old: &'a Value) -> Peer<'a> {
        let identity = identity_of(lookup, entry);
        let likely = self.likely.get(&identity).copied();
        let exact = self.exact.get(&(identity, old)).copied();
        Peer { exact, likely }
    }
}

/// Removes the old field and sets its sibling to `new`. Returns the finding that describes the edit.
fn rename(pass: &mut Pass<'_>, at: Location, old: &Value, new: Option<Value>) -> Finding {
    let old_key = pass.path().leaf();
    let new_key = sibling_key(pass);
    let sibling = at.parent().key(new_key);
    let declared = sibling.get(pass.object).filter(|value| !value.is_null() && *value != "").cloned();
    let old_line = format!("`{old_key}: {}`", pass.show(old));
    let sibling_line = |value: &Value| format!("`{new_key}: {}`", pass.show(value));
    let (severity, fix) = match (&declared, &new) {
        (_, None) => (Severity::Note, format!("Delete {old_line}.")),
        (None, Some(new)) => (Severity::Note, format!("Replace {old_line} with {}.", sibling_line(new))),
        (Some(declared), Some(new)) if declared == new => {
            (Severity::Note, format!("Delete {old_line}; {} replaces it.", sibling_line(new)))
        }
        (Some(declared), Some(new)) => {
            let fix = format!(
                "Replace {old_line} and {} with {}, as observed.",
                sibling_line(declared),
                sibling_line(new)
            );
            (Severity::Warning, fix)
        }
    };
    if let Some(entry) = at.parent().get_mut(pass.object).and_then(Value::as_object_mut) {
        swap_key(entry, old_key, new_key, new);
    }
    let message = pass.removal_message(&at);
    pass.finding(severity, at, message, fix)
}

fn unresolved_error(
    pass: &Pass<'_>,
    lookup: &Lookup,
    at: Location,
    old: &Value,
    problem: Unresolved,
) -> Finding {
    let from = pass.path().leaf();
    let to = sibling_key(pass);
    let old = pass.show(old);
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

/// The name of the field that replaces the old one.
fn sibling_key<'a>(pass: &Pass<'a>) -> &'a str {
    pass.change.new.map_or("", FieldPath::leaf)
}
