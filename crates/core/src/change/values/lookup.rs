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

struct Choice {
    at: Location,
    old: Value,
    /// `Ok(None)` if the old field is empty, and so is only deleted.
    outcome: Result<Option<Value>, Unresolved>,
}

enum Unresolved {
    /// No table, status or spec gives a new value.
    Unknown,
    /// The new field is set, but not to the value that the old field maps to. Both are formatted for messages.
    Contradiction { declared: String, expected: String },
}

impl Converter for Lookup {
    fn forward(&self, pass: &mut Pass<'_>) {
        // The spec is converted before status. If that failed, leave status as it is: the next attempt needs the
        // old field there to confirm the peer's value.
        if pass.source_path().in_status() && has_rule_failed(pass) {
            return;
        }
        let old_values = pass.field_values();
        if old_values.is_empty() {
            return;
        }
        let peers = PeerIndex::build(pass, self);
        let mut choices = Vec::with_capacity(old_values.len());
        for (at, old) in old_values {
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

fn has_rule_failed(pass: &Pass<'_>) -> bool {
    pass.findings.iter().any(|finding| finding.is_error() && finding.rule == pass.change.rule.id)
}

/// Chooses the new field's value for the old field at `at`. None if the old field is empty.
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
    let declared = non_empty_text(&entry[new_field_key(pass)]);
    let from_table = old.as_str().and_then(|old| lookup.translate(old));
    let peer = peers.values_for(lookup, entry, old);

    let new = if pass.source_path().in_status() {
        declared.or(from_table).or(peer.with_same_old_value).or(peer.without_old_field)
    } else if let Some(declared) = declared {
        Some(reconcile_both_fields(pass, old, declared, from_table, &peer)?)
    } else {
        value_for_unset_field(pass, from_table, &peer)
    };
    match new {
        Some(new) => Ok(Some(new.into())),
        None => Err(Unresolved::Unknown),
    }
}

/// The value for a spec entry that has only the old field. Where status applies, it goes before the table.
fn value_for_unset_field<'a>(
    pass: &Pass<'_>,
    from_table: Option<&'a str>,
    peer: &PeerValues<'a>,
) -> Option<&'a str> {
    if pass.source_path().crosses_list() {
        // The user may just have added this list entry, with the match key of an observed entry that has another
        // value. A peer without the old field cannot rule that out, so the table goes before it.
        peer.with_same_old_value.or(from_table).or(peer.without_old_field)
    } else {
        peer.with_same_old_value.or(peer.without_old_field).or(from_table)
    }
}

/// The value for a spec entry that has both fields: `old` in the old one, and `declared` in the new one.
fn reconcile_both_fields<'a>(
    pass: &Pass<'_>,
    old: &Value,
    declared: &'a str,
    from_table: Option<&'a str>,
    peer: &PeerValues<'a>,
) -> Result<&'a str, Unresolved> {
    // If the cluster already stores the old value, take the observed value even if `declared` differs: it is what the
    // live resource has, so writing it changes nothing there.
    if let Some(observed) = peer.with_same_old_value
        && pass.is_already_stored(old)
    {
        return Ok(observed);
    }
    // Nothing says which field to trust, so they have to agree.
    match peer.with_same_old_value.or(from_table) {
        Some(expected) if expected != declared => Err(Unresolved::Contradiction {
            declared: pass.quote_value(&declared.into()),
            expected: pass.quote_value(&expected.into()),
        }),
        _ => Ok(declared),
    }
}

/// The new field's value in an entry's peer. The examples are for the entry `{cluster: us-east-1}`.
struct PeerValues<'a> {
    /// From the peer `{cluster: us-east-1, region: us-east}`, which proves that the two values correspond.
    with_same_old_value: Option<&'a str>,
    /// From the peer `{region: us-east}`. Set only if spec and status each have one entry with this match key.
    without_old_field: Option<&'a str>,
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

/// The `PeerValues` of all entries: from status when converting the spec, and from the spec when converting status.
struct PeerIndex<'a> {
    by_match_key_and_old_value: HashMap<(MatchKey<'a>, &'a Value), &'a str>,
    without_old_field: HashMap<MatchKey<'a>, &'a str>,
}

impl<'a> PeerIndex<'a> {
    fn build(pass: &'a Pass<'_>, lookup: &Lookup) -> Self {
        let old_key = pass.source_path().leaf();
        let new_key = new_field_key(pass);
        let peer_section =
            if pass.source_path().in_status() { Section::ForProvider } else { Section::AtProvider };

        // Read the unconverted `input`: in `object`, converting the spec may have removed the peers' old field.
        let mut by_match_key_and_old_value = HashMap::new();
        for (match_key, peers) in entries_by_match_key(pass, lookup, pass.input, peer_section) {
            for peer in peers {
                if let Some(new) = non_empty_text(&peer[new_key]) {
                    by_match_key_and_old_value.entry((match_key.clone(), &peer[old_key])).or_insert(new);
                }
            }
        }

        let entries_to_convert = entries_by_match_key(pass, lookup, pass.object, pass.change.section);
        let mut without_old_field = HashMap::new();
        for (match_key, peers) in entries_by_match_key(pass, lookup, pass.object, peer_section) {
            let [peer] = peers[..] else { continue };
            let is_unambiguous = entries_to_convert.get(&match_key).is_some_and(|entries| entries.len() == 1);
            let lacks_old_field = non_empty_text(&peer[old_key]).is_none();
            if is_unambiguous
                && lacks_old_field
                && let Some(new) = non_empty_text(&peer[new_key])
            {
                without_old_field.insert(match_key, new);
            }
        }
        Self { by_match_key_and_old_value, without_old_field }
    }

    fn values_for(&self, lookup: &Lookup, entry: &'a Value, old: &'a Value) -> PeerValues<'a> {
        let match_key = match_key_of(lookup, entry);
        let without_old_field = self.without_old_field.get(&match_key).copied();
        let with_same_old_value = self.by_match_key_and_old_value.get(&(match_key, old)).copied();
        PeerValues { with_same_old_value, without_old_field }
    }
}

/// Removes the old field and sets the new field to `new`. Returns the finding that describes the edit.
fn replace_field(pass: &mut Pass<'_>, at: Location, old: &Value, new: Option<Value>) -> Finding {
    let old_key = pass.source_path().leaf();
    let new_key = new_field_key(pass);
    let new_field = at.parent().key(new_key);
    let declared = new_field.get(pass.object).filter(|value| !value.is_null() && *value != "").cloned();
    let old_line = format!("`{old_key}: {}`", pass.quote_value(old));
    let new_line = |value: &Value| format!("`{new_key}: {}`", pass.quote_value(value));
    let (severity, fix) = match (&declared, &new) {
        (_, None) => (Severity::Note, format!("Delete {old_line}.")),
        (None, Some(new)) => (Severity::Note, format!("Replace {old_line} with {}.", new_line(new))),
        (Some(declared), Some(new)) if declared == new => {
            (Severity::Note, format!("Delete {old_line}; {} replaces it.", new_line(new)))
        }
        (Some(declared), Some(new)) => {
            let fix =
                format!("Replace {old_line} and {} with {}, as observed.", new_line(declared), new_line(new));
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
    let to = new_field_key(pass);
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

/// A `rename` rule always has a new path.
fn new_field_key<'a>(pass: &Pass<'a>) -> &'a str {
    pass.change.new.map_or("", FieldPath::leaf)
}
