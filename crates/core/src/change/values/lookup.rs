//! Applies a `rename` rule that has a table: replaces a field by a sibling field with other values, as in
//! `cluster: us-east-1` -> `region: us-east`. The new value is never derived from the old one's text, because a wrong
//! value could make the provider replace the live resource. It comes from the table, or from the entry's peer.
//!
//! An entry is the JSON object that holds the field: `forProvider` itself, say, or one item of a list. The peer of an
//! entry in the spec is the same entry in `status.atProvider`, and the peer of one in status is in `spec.forProvider`.
//!
//! For one section, such as `spec.forProvider`, `forward` indexes the peers, chooses each entry's new value, and then
//! replaces the field. It tells the user of each edit or failure in a finding.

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
    /// The keys whose values pair a list entry in the spec with its entry in status, such as `bucketName`.
    pub match_by: Vec<String>,
}

impl Lookup {
    /// The table's new value for `old`. If `old` is already one of the new values, it maps to itself.
    fn translate(&self, old: &str) -> Option<&str> {
        let new = self.table.get(old).or_else(|| self.table.values().find(|new| *new == old));
        new.map(String::as_str)
    }
}

/// One value of the old field, and what `choose_new_value` chose for its sibling.
struct Choice {
    at: Location,
    old: Value,
    /// `Ok(None)` if the old field is empty, and so is only deleted.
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
        // The spec is converted before status. If that failed, leave status as it is: the next attempt needs the
        // old field there to confirm the peer's value.
        if pass.source_path().in_status()
            && pass.findings.iter().any(|finding| finding.is_error() && finding.rule == pass.change.rule.id)
        {
            return;
        }
        let matches = pass.field_values();
        if matches.is_empty() {
            return;
        }
        let peers = PeerIndex::build(pass, self);
        let mut choices = Vec::with_capacity(matches.len());
        for (at, old) in matches {
            let outcome = choose_new_value(pass, self, &peers, &at, &old);
            choices.push(Choice { at, old, outcome });
        }
        // Convert all entries of a list or none: our `kept` annotation, which records old values for a rollback,
        // saves and restores a list as a whole.
        let is_blocked = choices.iter().any(|choice| choice.outcome.is_err());
        for Choice { at, old, outcome } in choices {
            let finding = match outcome {
                Err(problem) => unresolved_error(pass, self, at, &old, problem),
                Ok(_) if is_blocked => continue,
                Ok(new) => replace_field(pass, at, &old, new),
            };
            pass.add_finding(&old, finding);
        }
    }
}

/// Chooses the sibling field's value for the old field at `at`. None if the old field is empty.
/// The candidates are the value that the sibling already has (`declared`), the table's value, and the peer's.
fn choose_new_value(
    pass: &Pass<'_>,
    lookup: &Lookup,
    peers: &PeerIndex<'_>,
    at: &Location,
    old: &Value,
) -> Result<Option<Value>, Unresolved> {
    if old.is_null() || old == "" {
        return Ok(None);
    }
    let entry = at.parent().get(pass.object).unwrap_or(&Value::Null);
    let declared = non_empty_text(&entry[sibling_key(pass)]);
    let from_table = old.as_str().and_then(|old| lookup.translate(old));
    let peer = peers.values_for(lookup, entry, old);

    let new = if pass.source_path().in_status() {
        declared.or(from_table).or(peer.confirmed).or(peer.unconfirmed)
    } else if declared.is_none() && pass.source_path().crosses_list() {
        // The user may just have added this list entry, with the match key of an observed entry that has another
        // value. So the table goes before the unconfirmed value.
        peer.confirmed.or(from_table).or(peer.unconfirmed)
    } else if declared.is_none() {
        peer.confirmed.or(peer.unconfirmed).or(from_table)
    } else if peer.confirmed.is_some() && pass.is_already_stored(old) {
        // Both fields are set, and the cluster already holds the old value. Take the value from status even if
        // `declared` differs: it is what the live resource has, so writing it changes nothing there.
        peer.confirmed
    } else {
        // Both fields are set, and nothing says which to trust, so they have to agree.
        ensure_agreement(pass, declared, peer.confirmed.or(from_table))?;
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
            declared: pass.quote_value(&declared.into()),
            expected: pass.quote_value(&expected.into()),
        }),
        _ => Ok(()),
    }
}

/// The new field's value (`region`) in an entry's peer.
struct PeerValues<'a> {
    /// Set if the peer's old field (`cluster`) equals the entry's, which confirms that the two values correspond.
    confirmed: Option<&'a str>,
    /// Set if the peer lacks the old field, and spec and status each have only one entry with this match key.
    unconfirmed: Option<&'a str>,
}

/// An entry's values for the `match_by` keys. Peers have equal match keys.
type MatchKey<'a> = Vec<&'a Value>;

fn match_key_of<'a>(lookup: &Lookup, entry: &'a Value) -> MatchKey<'a> {
    lookup.match_by.iter().map(|key| &entry[key]).collect()
}

/// The entries in one section of `object`, grouped by their match key.
fn entries_by_match_key<'a>(
    pass: &Pass<'_>,
    lookup: &Lookup,
    object: &'a Value,
    section: Section,
) -> HashMap<MatchKey<'a>, Vec<&'a Value>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    for (_, entry) in pass.change.old_path_in(section).parent().find(object) {
        groups.entry(match_key_of(lookup, entry)).or_default().push(entry);
    }
    groups
}

/// An index of the peers' new values: from status when converting the spec, and from the spec when converting status.
struct PeerIndex<'a> {
    /// The values for `PeerValues::confirmed`, by the peer's match key and the value of its old field.
    confirmed: HashMap<(MatchKey<'a>, &'a Value), &'a str>,
    /// The values for `PeerValues::unconfirmed`.
    unconfirmed: HashMap<MatchKey<'a>, &'a str>,
}

impl<'a> PeerIndex<'a> {
    fn build(pass: &'a Pass<'_>, lookup: &Lookup) -> Self {
        let old_key = pass.source_path().leaf();
        let new_key = sibling_key(pass);
        let peer_section =
            if pass.source_path().in_status() { Section::ForProvider } else { Section::AtProvider };

        // Read `input` and not `object`, from which an earlier pass may have removed the peers' old field.
        let mut confirmed = HashMap::new();
        for (match_key, peers) in entries_by_match_key(pass, lookup, pass.input, peer_section) {
            for peer in peers {
                if let Some(new) = non_empty_text(&peer[new_key]) {
                    confirmed.entry((match_key.clone(), &peer[old_key])).or_insert(new);
                }
            }
        }

        let entries_to_convert = entries_by_match_key(pass, lookup, pass.object, pass.change.section);
        let mut unconfirmed = HashMap::new();
        for (match_key, peers) in entries_by_match_key(pass, lookup, pass.object, peer_section) {
            let [peer] = peers[..] else { continue };
            let is_unambiguous = entries_to_convert.get(&match_key).is_some_and(|entries| entries.len() == 1);
            let lacks_old_field = non_empty_text(&peer[old_key]).is_none();
            if is_unambiguous
                && lacks_old_field
                && let Some(new) = non_empty_text(&peer[new_key])
            {
                unconfirmed.insert(match_key, new);
            }
        }
        Self { confirmed, unconfirmed }
    }

    fn values_for(&self, lookup: &Lookup, entry: &'a Value, old: &'a Value) -> PeerValues<'a> {
        let match_key = match_key_of(lookup, entry);
        let unconfirmed = self.unconfirmed.get(&match_key).copied();
        let confirmed = self.confirmed.get(&(match_key, old)).copied();
        PeerValues { confirmed, unconfirmed }
    }
}

/// Removes the old field and sets its sibling to `new`. Returns the finding that describes the edit.
fn replace_field(pass: &mut Pass<'_>, at: Location, old: &Value, new: Option<Value>) -> Finding {
    let old_key = pass.source_path().leaf();
    let new_key = sibling_key(pass);
    let sibling = at.parent().key(new_key);
    let declared = sibling.get(pass.object).filter(|value| !value.is_null() && *value != "").cloned();
    let old_line = format!("`{old_key}: {}`", pass.quote_value(old));
    let sibling_line = |value: &Value| format!("`{new_key}: {}`", pass.quote_value(value));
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
    pass.new_finding(severity, at, message, fix)
}

fn unresolved_error(
    pass: &Pass<'_>,
    lookup: &Lookup,
    at: Location,
    old: &Value,
    problem: Unresolved,
) -> Finding {
    let from = pass.source_path().leaf();
    let to = sibling_key(pass);
    let old = pass.quote_value(old);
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
    pass.new_finding(Severity::Error, at, message, fix)
}

/// The name of the field that replaces the old one.
fn sibling_key<'a>(pass: &Pass<'a>) -> &'a str {
    pass.change.new.map_or("", FieldPath::leaf)
}
