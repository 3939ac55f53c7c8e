//! Compares the old and the new value of a map or a list, and decides which entries of its text to keep, drop or add.
//! A kept entry keeps its comments and its position. So a removed key and an added key count as one renamed entry where
//! that is plausible, and list entries are matched by similarity.

use std::mem::discriminant;

use serde_json::{Map, Value};

use super::node::Entry;

/// How far ahead to look for a list entry's counterpart. It keeps the search linear in the list's length.
const LOOKAHEAD_ENTRIES: usize = 64;

/// What to do with one entry. `index` is the entry's position in the existing text.
pub enum EntryEdit<'v> {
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

/// The edits for a map, in the order of the resulting text. `entries` are the map's entries in the existing text.
/// `is_inherited` tells whether a YAML `<<` merge key already supplies a new key and value.
pub fn for_map<'v>(
    entries: &'v [Entry],
    old: &'v Members,
    new: &'v Members,
    is_inherited: impl Fn(&str, &Value) -> bool,
) -> Vec<EntryEdit<'v>> {
    let mut added_keys: Vec<&str> = new
        .iter()
        .filter(|(key, value)| !old.contains_key(*key) && !is_inherited(key, value))
        .map(|(key, _)| key.as_str())
        .collect();
    let mut edits = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let name = entry.name().unwrap_or_default();
        let Some(old_value) = old.get(name) else {
            // The entry is not in the parsed value, as with `<<`. Equal `old` and `new` leave its text unchanged.
            edits.push(EntryEdit::Keep { index, key: Some(name), old: &Value::Null, new: &Value::Null });
            continue;
        };
        if let Some(new_value) = new.get(name) {
            edits.push(EntryEdit::Keep { index, key: Some(name), old: old_value, new: new_value });
        } else if let Some(position) = find_renamed_key(name, &added_keys, old, new) {
            let new_name = added_keys.remove(position);
            edits.push(EntryEdit::Keep { index, key: Some(new_name), old: old_value, new: &new[new_name] });
        } else {
            edits.push(EntryEdit::Drop { index });
        }
    }
    for key in added_keys {
        let position = insert_position(&edits, key, new);
        edits.insert(position, EntryEdit::Add { key: Some(key), value: &new[key] });
    }
    edits
}

/// Where `added_key` goes in `edits`: after the key that precedes it in `new`, or else at the end.
fn insert_position(edits: &[EntryEdit<'_>], added_key: &str, new: &Members) -> usize {
    let previous_key = new.keys().take_while(|key| *key != added_key).last().map(String::as_str);
    let previous_position = edits.iter().position(|edit| match edit {
        EntryEdit::Keep { key, .. } | EntryEdit::Add { key, .. } => *key == previous_key,
        EntryEdit::Drop { .. } => false,
    });
    previous_position.map_or(edits.len(), |position| position + 1)
}

/// The index in `added_keys` of the key that replaces `removed_key`: another spelling of the same name, or else a key
/// at the same position whose value has the same JSON type.
fn find_renamed_key(removed_key: &str, added_keys: &[&str], old: &Members, new: &Members) -> Option<usize> {
    if let Some(index) = added_keys.iter().position(|key| is_respelling(key, removed_key)) {
        return Some(index);
    }
    added_keys.iter().position(|&key| {
        // Another spelling of an old key is the replacement for that key, and for no other.
        let replaces_other_key = old.keys().any(|old_key| is_respelling(key, old_key));
        let has_same_type = discriminant(&new[key]) == discriminant(&old[removed_key]);
        !replaces_other_key
            && has_same_type
            && shared_keys_before(key, new, old) == shared_keys_before(removed_key, old, new)
    })
}

/// Whether two keys differ only in case and underscores, as `day_of_week` and `dayOfWeek` do.
fn is_respelling(left: &str, right: &str) -> bool {
    left.replace('_', "").eq_ignore_ascii_case(&right.replace('_', ""))
}

/// The position of `key` in `members`, counting only the keys that `other_members` has too.
fn shared_keys_before(key: &str, members: &Members, other_members: &Members) -> usize {
    let earlier_keys = members.keys().take_while(|earlier| *earlier != key);
    earlier_keys.filter(|earlier| other_members.contains_key(*earlier)).count()
}

/// The edits for a list. Each entry of the shorter list is kept, so entries are either dropped or added.
pub fn for_list<'v>(old: &'v [Value], new: &'v [Value]) -> Vec<EntryEdit<'v>> {
    let mut edits = Vec::new();
    if old.len() >= new.len() {
        for (index, counterpart) in align_entries(old, new).into_iter().enumerate() {
            edits.push(match counterpart {
                Some(new_index) => {
                    EntryEdit::Keep { index, key: None, old: &old[index], new: &new[new_index] }
                }
                None => EntryEdit::Drop { index },
            });
        }
    } else {
        for (new_value, counterpart) in new.iter().zip(align_entries(new, old)) {
            edits.push(match counterpart {
                Some(index) => EntryEdit::Keep { index, key: None, old: &old[index], new: new_value },
                None => EntryEdit::Add { key: None, value: new_value },
            });
        }
    }
    edits
}

/// For each entry of `longer`, the index of its match in `shorter`, if any. Matches keep their order, and are chosen
/// by the longest common prefix of their JSON text. For `[a, b, c]` and `[a, c]`, that is `[Some(0), None, Some(1)]`.
fn align_entries(longer: &[Value], shorter: &[Value]) -> Vec<Option<usize>> {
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
