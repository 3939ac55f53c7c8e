//! Parses, prints and follows Crossplane's field paths: `a.b[0].c`, `a[key.with.dots]` and `a[*].b`.

use serde_json::Value;

use crate::base::{Location, Part};
use crate::rules::Kind;

pub const WILDCARD: &str = "*";

/// No rule reaches this deep, so a longer path is of no interest.
const MAX_PARTS: usize = 64;

/// None for a path that Crossplane would refuse too.
pub fn parse(text: &str) -> Option<Vec<Part>> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while !rest.is_empty() && parts.len() < MAX_PARTS {
        if let Some(bracketed) = rest.strip_prefix('[') {
            let (inner, after) = bracketed.split_once(']')?;
            parts.push(inner.parse().map_or_else(|_| key(inner.trim_matches(['\'', '"'])), Part::Index));
            rest = after;
        } else {
            let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            if name.is_empty() {
                return None;
            }
            parts.push(key(name));
            rest = after;
        }
        rest = rest.strip_prefix('.').unwrap_or(rest);
    }
    (rest.is_empty() && !parts.is_empty()).then_some(parts)
}

/// Builds a path from its segments. A number is a list index. `-` and a selector such as `name=x` count as index 0.
pub fn from_segments<'a>(segments: impl Iterator<Item = &'a str>) -> Vec<Part> {
    let part = |segment: &str| match segment.parse() {
        Ok(index) => Part::Index(index),
        Err(_) if segment == "-" || segment.contains('=') => Part::Index(0),
        Err(_) => key(segment),
    };
    segments.filter(|segment| !segment.is_empty()).take(MAX_PARTS).map(part).collect()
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

/// The smallest value that holds `value` at `path`. Every list in it has one entry.
pub fn nest(path: &[Part], value: Value) -> Value {
    path.iter().rev().fold(value, |inner, part| match part {
        Part::Key(name) if name != WILDCARD => [(name.clone(), inner)].into_iter().collect(),
        _ => vec![inner].into(),
    })
}

/// An object that holds nothing but `value` at `path`.
pub fn of_kind(kind: &Kind, path: &[Part], value: Value) -> Value {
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
pub fn count(path: &[Part], value: &Value) -> usize {
    match path.split_first() {
        None => 1,
        Some((part, rest)) if *part == key(WILDCARD) => {
            value.as_array().into_iter().flatten().map(|entry| count(rest, entry)).sum()
        }
        Some((Part::Key(name), rest)) => value.get(name).map_or(0, |inner| count(rest, inner)),
        Some((Part::Index(index), rest)) => value.get(index).map_or(0, |inner| count(rest, inner)),
    }
}

/// Every string in `value`, with its place.
pub fn strings<'a>(value: &'a Value, at: &Location) -> Vec<(Location, &'a str)> {
    match value {
        Value::String(text) => vec![(at.clone(), text)],
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, item)| strings(item, &at.index(index))).collect()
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
    parent[name]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(move |(index, entry)| (at.index(index), entry))
}

pub fn entries_mut<'a>(parent: &'a mut Value, name: &str) -> impl Iterator<Item = (Location, &'a mut Value)> {
    let at = Location::from_keys(&[name]);
    let entries = parent.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten();
    entries
        .enumerate()
        .filter(|(_, entry)| entry.is_object())
        .map(move |(index, entry)| (at.index(index), entry))
}

/// Turns `written`, the text of the path `old`, into text for `new`. Unchanged segments keep their spelling.
pub fn respell(written: &str, separator: char, old: &[Part], new: &[Part]) -> String {
    let kept = written.split(separator).filter(|segment| !segment.is_empty());
    let kept = kept.map(Some).chain(std::iter::repeat(None));
    let segment = |(index, (part, written)): (usize, (&Part, Option<&str>))| match (part, written) {
        (_, Some(written)) if old.get(index) == Some(part) => written.to_owned(),
        (Part::Key(name), _) => name.clone(),
        (Part::Index(index), _) => index.to_string(),
    };
    new.iter().zip(kept).enumerate().map(segment).collect::<Vec<_>>().join(&separator.to_string())
}
