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

/// The pairings for a map. `inherited` tells whether a `<<` merge key already supplies a new member.
pub fn for_map<'v>(
    entries: &'v [Entry],
    old: &'v Members,
    new: &'v Members,
    inherited: impl Fn(&str, &Value) -> bool,
) -> Vec<Pairing<'v>> {
    let mut added: Vec<&str> = new
        .iter()
        .filter(|(key, value)| !old.contains_key(*key) && !inherited(key, value))
        .map(|(key, _)| key.as_str())
        .collect();
    let mut steps = Vec::new();
    for (index, name) in entries.iter().map(|entry| entry.name().unwrap_or_default()).enumerate() {
        let keep = |key, old, new| Pairing::Keep { index, key: Some(key), old, new };
        steps.push(match (old.get(name), new.get(name)) {
            // An entry that is not in the parsed value, such as `<<`, is left unchanged.
            (None, _) => keep(name, &Value::Null, &Value::Null),
            (Some(was), Some(now)) => keep(name, was, now),
            (Some(was), None) => match renamed_to(name, &added, old, new).map(|at| added.remove(at)) {
                Some(key) => keep(key, was, &new[key]),
                None => Pairing::Drop { index },
            },
        });
    }
    // Insert each added key after the key that precedes it in `new`, or else at the end.
    for key in added {
        let previous = new.keys().take_while(|other| *other != key).last().map(String::as_str);
        let after = steps.iter().position(|step| match step {
            Pairing::Keep { key, .. } | Pairing::Add { key, .. } => *key == previous,
            Pairing::Drop { .. } => false,
        });
        steps.insert(
            after.map_or(steps.len(), |at| at + 1),
            Pairing::Add { key: Some(key), value: &new[key] },
        );
    }
    steps
}

/// The index in `added` of the key that replaces `removed`: the same name apart from case and underscores, or else
/// a key at the same position whose value has the same JSON type.
fn renamed_to(removed: &str, added: &[&str], old: &Members, new: &Members) -> Option<usize> {
    let respells = |a: &str, b: &str| a.replace('_', "").eq_ignore_ascii_case(&b.replace('_', ""));
    let place = |members: &Members, key: &str| {
        let earlier = members.keys().take_while(|other| *other != key);
        earlier.filter(|other| old.contains_key(*other) && new.contains_key(*other)).count()
    };
    added.iter().position(|key| respells(key, removed)).or_else(|| {
        let is_free = |key: &str| !old.keys().any(|other| respells(key, other));
        let fits = |key: &str| is_free(key) && discriminant(&new[key]) == discriminant(&old[removed]);
        added.iter().position(|key| fits(key) && place(new, key) == place(old, removed))
    })
}

pub fn for_list<'v>(old: &'v [Value], new: &'v [Value]) -> Vec<Pairing<'v>> {
    let keep = |index: usize, at: usize| Pairing::Keep { index, key: None, old: &old[index], new: &new[at] };
    if old.len() >= new.len() {
        let pairs = counterparts(old, new).into_iter().enumerate();
        pairs.map(|(index, at)| at.map_or(Pairing::Drop { index }, |at| keep(index, at))).collect()
    } else {
        let add = |at: usize| Pairing::Add { key: None, value: &new[at] };
        let pairs = counterparts(new, old).into_iter().enumerate();
        pairs.map(|(at, index)| index.map_or_else(|| add(at), |index| keep(index, at))).collect()
    }
}

/// For each entry of `longer`, the index of its match in `shorter`, if any. Matches keep their order, and are chosen
/// by the longest common prefix of their JSON text.
fn counterparts(longer: &[Value], shorter: &[Value]) -> Vec<Option<usize>> {
    if longer.len() == shorter.len() {
        return (0..longer.len()).map(Some).collect();
    }
    let texts: Vec<_> = longer.iter().map(Value::to_string).collect();
    let mut pairs = vec![None; longer.len()];
    let mut next = 0;
    for (index, value) in shorter.iter().enumerate() {
        let text = value.to_string();
        let last = (longer.len() - shorter.len() + index).min(next + LOOKAHEAD_ENTRIES);
        let shared = |at: &usize| texts[*at].bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
        let best = (next..=last).rev().max_by_key(shared).unwrap_or(next);
        pairs[best] = Some(index);
        next = best + 1;
    }
    pairs
}
