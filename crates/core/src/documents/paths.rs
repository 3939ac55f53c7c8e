//! Parses, prints and follows Crossplane's field paths: `a.b[0].c`, `a[key.with.dots]` and `a[*].b`.
//! A path is a slice of `Part`s, which is easy to cut and may hold the wildcard `*`. A `Location` owns such parts. It
//! names one place in a document, where a value is read or written, or a finding is reported.

use serde_json::{Map, Value};

use crate::base::{Location, Part, items};
use crate::rules::Kind;

pub const WILDCARD: &str = "*";

/// No conversion rule reaches this deep, so a longer path is of no interest.
const MAX_PARTS: usize = 64;

/// Parses a field path. None if Crossplane would refuse the path too, or if it has more than `MAX_PARTS` parts.
pub fn parse(text: &str) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        if parts.len() == MAX_PARTS {
            return None;
        }
        let (part, after) = split_first_part(rest)?;
        parts.push(part);
        rest = after.strip_prefix('.').unwrap_or(after);
    }
    if parts.is_empty() { None } else { Some(parts) }
}

/// The first part of a field path, and the text after it. None for an unclosed bracket or an empty name.
fn split_first_part(text: &str) -> Option<(Part, &str)> {
    if let Some(bracketed) = text.strip_prefix('[') {
        let (inner, after) = bracketed.split_once(']')?;
        let part = match inner.parse() {
            Ok(index) => Part::Index(index),
            Err(_) => key(inner.trim_matches(['\'', '"'])),
        };
        return Some((part, after));
    }
    let name_end = text.find(['.', '[']).unwrap_or(text.len());
    let (name, after) = text.split_at(name_end);
    if name.is_empty() { None } else { Some((key(name), after)) }
}

/// Builds a path from the segments of another syntax, such as a JSON pointer. Unlike [`parse`] it never fails: it
/// skips empty segments, and ignores those after the first `MAX_PARTS`.
pub fn from_segments<'a>(segments: impl Iterator<Item = &'a str>) -> Vec<Part> {
    segments.filter(|segment| !segment.is_empty()).take(MAX_PARTS).map(segment_as_part).collect()
}

/// JSON Patch's `-` (the end of a list) and Kustomize's selector `[name=x]` mean an entry whose index is unknown.
/// Index 0 stands in for it, since a rule for a field in a list applies to every entry alike. Where the path is
/// rewritten, [`respell`] puts the original segment back.
fn segment_as_part(segment: &str) -> Part {
    if let Ok(index) = segment.parse() {
        Part::Index(index)
    } else if segment == "-" || segment.contains('=') {
        Part::Index(0)
    } else {
        key(segment)
    }
}

pub fn show(path: &[Part]) -> String {
    location(path).to_string().replace(".*", "[*]")
}

pub fn key(name: &str) -> Part {
    Part::Key(name.to_owned())
}

pub fn location(path: &[Part]) -> Location {
    path.iter().fold(Location::default(), |at, part| match part {
        Part::Key(key) => at.key(key),
        Part::Index(index) => at.index(*index),
    })
}

pub fn joined(outer: &Location, inner: &Location) -> Location {
    location(&[outer.parts(), inner.parts()].concat())
}

pub fn is_list_entry(part: &Part) -> bool {
    matches!(part, Part::Index(_)) || *part == key(WILDCARD)
}

/// The smallest value that holds `value` at `path`. Every list has one entry: `a[3].b` gives `{a: [{b: value}]}`.
pub fn nest(path: &[Part], value: Value) -> Value {
    let mut nested = value;
    for part in path.iter().rev() {
        nested = match part {
            Part::Key(name) if name != WILDCARD => Value::Object(Map::from_iter([(name.clone(), nested)])),
            _ => Value::Array(vec![nested]),
        };
    }
    nested
}

/// Builds an object of `kind` that holds nothing but `value` at `path`.
pub fn minimal_object(kind: &Kind, path: &[Part], value: Value) -> Value {
    let mut object = nest(path, value);
    if object.is_object() {
        object["apiVersion"] = kind.api_version().into();
        object["kind"] = kind.name.clone().into();
    }
    object
}

/// The reverse of [`nest`].
pub fn unnest<'a>(path: &[Part], value: &'a Value) -> &'a Value {
    path.iter().fold(value, |outer, part| match part {
        Part::Key(name) if name != WILDCARD => &outer[name],
        _ => &outer[0],
    })
}

/// How many places in `value` a path with wildcards reaches.
pub fn count_matches(path: &[Part], value: &Value) -> usize {
    match path.split_first() {
        None => 1,
        Some((Part::Key(name), rest)) if name == WILDCARD => {
            items(value).iter().map(|entry| count_matches(rest, entry)).sum()
        }
        Some((Part::Key(name), rest)) => value.get(name).map_or(0, |inner| count_matches(rest, inner)),
        Some((Part::Index(index), rest)) => value.get(index).map_or(0, |inner| count_matches(rest, inner)),
    }
}

/// Every string in `value`, with its place.
pub fn strings<'a>(value: &'a Value, at: &Location) -> Vec<(Location, &'a str)> {
    match value {
        Value::String(text) => vec![(at.clone(), text)],
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(index, entry)| strings(entry, &at.index(index))).collect()
        }
        Value::Object(members) => {
            members.iter().flat_map(|(name, member)| strings(member, &at.key(name))).collect()
        }
        _ => Vec::new(),
    }
}

/// The entries of the list under `name`, each with its place.
pub fn entries<'a>(parent: &'a Value, name: &str) -> impl Iterator<Item = (Location, &'a Value)> {
    let at = Location::from_keys(&[name]);
    items(&parent[name]).iter().enumerate().map(move |(index, entry)| (at.index(index), entry))
}

/// The entries of the list under `name` that are maps, each with its place. The other entries are left out because
/// callers assign to an entry's keys, which would panic on a string or a number.
pub fn maps_in_list_mut<'a>(
    parent: &'a mut Value,
    name: &str,
) -> impl Iterator<Item = (Location, &'a mut Value)> {
    let at = Location::from_keys(&[name]);
    let entries = parent.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten();
    entries
        .enumerate()
        .filter(|(_, entry)| entry.is_object())
        .map(move |(index, entry)| (at.index(index), entry))
}

/// Turns `old_text`, which spells the path `old`, into text for the path `new`. A part that both paths have is copied
/// from `old_text`, so that a `-` or a selector does not become `0`. For example, if `disks[0].old` becomes
/// `disks[0].new`, then `disks/[name=x]/old` becomes `disks/[name=x]/new`.
pub fn respell(old_text: &str, separator: char, old: &[Part], new: &[Part]) -> String {
    let old_segments: Vec<_> = old_text.split(separator).filter(|segment| !segment.is_empty()).collect();
    let mut new_segments = Vec::new();
    for (position, part) in new.iter().enumerate() {
        // A rule can make the path longer or shorter, so count a shared ending from the end.
        let ending = &new[position..];
        let old_position = if old.ends_with(ending) { old.len() - ending.len() } else { position };
        if old.get(old_position) == Some(part)
            && let Some(&segment) = old_segments.get(old_position)
        {
            new_segments.push(segment.to_owned());
        } else {
            new_segments.push(match part {
                Part::Key(name) => name.clone(),
                Part::Index(index) => index.to_string(),
            });
        }
    }
    new_segments.join(&separator.to_string())
}

#[cfg(test)]
mod tests {
    use super::{from_segments, respell};

    #[test]
    fn an_append_and_a_selector_survive_a_change_of_the_paths_length() {
        for (old_text, new_text) in [
            ("a/0/items/-", "a/items/-"),
            ("a/items/[name=x]/size", "a/0/items/[name=x]/size"),
            ("disks/[name=x]/old", "disks/[name=x]/new"),
        ] {
            let old = from_segments(old_text.split('/'));
            let new = from_segments(new_text.split('/'));
            assert_eq!(respell(old_text, '/', &old, &new), new_text);
        }
    }
}
