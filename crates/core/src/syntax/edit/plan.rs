//! Compares the old and the new value of a map or a list, and decides which entries of its text to keep, drop or add.

use std::mem::discriminant;

use serde_json::{Map, Value};

use super::node::Entry;

/// How far ahead to look for a list entry's counterpart. It keeps pairing linear.
const LOOKAHEAD_ENTRIES: usize = 64;

/// What to do with one entry. `index` is the entry's position in the existing text.
pub enum Pairing<'v> {
    /// Keep the entry, and change its value from `old` to `new`. In a map, `key` is its key afterwards.
    Keep {
        index: usize,
        key: Option<&'v str>,
        old: &'v Value,
        new: &'v Value,
    },
    Drop {
        index: usize,
    },
    Add {
        key: Option<&'v str>,
        value: &'v Value,
    },
}

type Members = Map<String, Value>;

/// The pairings for a map. `is_inherited` tells whether a `<<` merge key already supplies a new member.
pub fn for_map<'v>(
    entries: &'v [Entry],
    old: &'v Members,
    new: &'v Members,
    is_inherited: impl Fn(&str, &Value) -> bool,
) -> Vec<Pairing<'v>> {
    let mut added_keys: Vec<&str> = new
        .iter()
        .filter(|(key, value)| !old.contains_key(*key) && !is_inherited(key, value))
        .map(|(key, _)| key.as_str())
        .collect();
    let mut pairings = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let name = entry.name().unwrap_or_default();
        let Some(old_value) = old.get(name) else {
            // An entry that is not in the parsed value, such as `<<`, is left unchanged.
            pairings.push(Pairing::Keep { index, key: Some(name), old: &Value::Null, new: &Value::Null });
            continue;
        };
        if let Some(new_value) = new.get(name) {
            pairings.push(Pairing::Keep { index, key: Some(name), old: old_value, new: new_value });
        } else if let Some(position) = renamed_to(name, &added_keys, old, new) {
            let new_name = added_keys.remove(position);
            pairings.push(Pairing::Keep { index, key: Some(new_name), old: old_value, new: &new[new_name] });
        } else {
            pairings.push(Pairing::Drop { index });
        }
    }
    for key in added_keys {
        let position = insert_position(&pairings, key, new);
        pairings.insert(position, Pairing::Add { key: Some(key), value: &new[key] });
    }
    pairings
}

/// Where `added_key` goes in `pairings`: after the key that precedes it in `new`, or else at the end.
fn insert_position(pairings: &[Pairing<'_>], added_key: &str, new: &Members) -> usize {
    let previous_key = new.keys().take_while(|key| *key != added_key).last().map(String::as_str);
    let previous_position = pairings.iter().position(|pairing| match pairing {
        Pairing::Keep { key, .. } | Pairing::Add { key, .. } => *key == previous_key,
        Pairing::Drop { .. } => false,
    });
    previous_position.map_or(pairings.len(), |position| position + 1)
}

/// The index in `added_keys` of the key that replaces `removed_key`: another spelling of the same name, or else a key
/// at the same position whose value has the same JSON type.
fn renamed_to(removed_key: &str, added_keys: &[&str], old: &Members, new: &Members) -> Option<usize> {
    if let Some(index) = added_keys.iter().position(|key| is_same_name(key, removed_key)) {
        return Some(index);
    }
    added_keys.iter().position(|&key| {
        // Another spelling of an old key is the replacement for that key, and for no other.
        let replaces_other_key = old.keys().any(|old_key| is_same_name(key, old_key));
        let has_same_type = discriminant(&new[key]) == discriminant(&old[removed_key]);
        !replaces_other_key
            && has_same_type
            && shared_keys_before(key, new, old) == shared_keys_before(removed_key, old, new)
    })
}

/// Whether two keys differ only in case and underscores, as `day_of_week` and `dayOfWeek` do.
fn is_same_name(left: &str, right: &str) -> bool {
    left.replace('_', "").eq_ignore_ascii_case(&right.replace('_', ""))
}

/// The position of `key` in `members`, counting only the keys that `other_members` has too.
fn shared_keys_before(key: &str, members: &Members, other_members: &Members) -> usize {
    let earlier_keys = members.keys().take_while(|earlier| *earlier != key);
    earlier_keys.filter(|earlier| other_members.contains_key(*earlier)).count()
}

/// The pairings for a list. Each entry of the shorter list is kept, so entries are either dropped or added.
pub fn for_list<'v>(old: &'v [Value], new: &'v [Value]) -> Vec<Pairing<'v>> {
    let mut pairings = Vec::new();
    if old.len() >= new.len() {
        for (index, counterpart) in counterparts(old, new).into_iter().enumerate() {
            pairings.push(match counterpart {
                Some(new_index) => Pairing::Keep { index, key: None, old: &old[index], new: &new[new_index] },
                None => Pairing::Drop { index },
            });
        }
    } else {
        for (new_value, counterpart) in new.iter().zip(counterparts(new, old)) {
            pairings.push(match counterpart {
                Some(index) => Pairing::Keep { index, key: None, old: &old[index], new: new_value },
                None => Pairing::Add { key: None, value: new_value },
            });
        }
    }
    pairings
}

/// For each entry of `longer`, the index of its match in `shorter`, if any. Matches keep their order, and are chosen
/// by the longest common prefix of their JSON text.
fn counterparts(longer: &[Value], shorter: &[Value]) -> Vec<Option<usize>> {
    if longer.len() == shorter.len() {
        return (0..longer.len()).map(Some).collect();
    }
    let longer_texts: Vec<_> = longer.iter().map(Value::to_string).collect();
    let mut matches = vec![None; longer.len()];
    let mut first_candidate = 0;
    for (index, value) in shorter.iter().enumerate() {
        let text = value.to_string();
        // Leave one entry of `longer` for each entry of `shorter` that is still to come.
        let last_possible = longer.len() - shorter.len() + index;
        let last_candidate = last_possible.min(first_candidate + LOOKAHEAD_ENTRIES);
        // `max_by_key` returns the last of several equal candidates, so search backwards to get the earliest.
        let best = (first_candidate..=last_candidate)
            .rev()
            .max_by_key(|&candidate| common_prefix_len(&longer_texts[candidate], &text))
            .unwrap_or(first_candidate);
        matches[best] = Some(index);
        first_candidate = best + 1;
    }
    matches
}

fn common_prefix_len(left: &str, right: &str) -> usize {
    left.bytes().zip(right.bytes()).take_while(|(a, b)| a == b).count()
}
