//! Paths into JSON objects: a [`FieldPath`] is a pattern, a [`Location`] is one place that it matches.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Key(String),
    /// Every entry of a list, written `[]`.
    Each,
}

/// A pattern such as `bucketAccess[].cluster`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[cfg_attr(test, schemars(extend("pattern" = r"^[A-Za-z0-9_-]+(\[\])?(\.[A-Za-z0-9_-]+(\[\])?)*$")))]
#[serde(try_from = "String", into = "String")]
pub struct FieldPath(Vec<Segment>);

impl FieldPath {
    pub fn from_keys(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Segment::Key((*key).to_owned())).collect())
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub fn join(&self, rest: &Self) -> Self {
        Self([self.segments(), rest.segments()].concat())
    }

    pub fn key(&self, key: &str) -> Self {
        self.join(&Self::from_keys(&[key]))
    }

    pub fn list_entries(&self) -> Self {
        Self([self.segments(), &[Segment::Each]].concat())
    }

    /// Whether this is `other`, or a path below it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// The rest of this path after `prefix`. None unless this path is strictly below `prefix`.
    pub fn below(&self, prefix: &Self) -> Option<Self> {
        let rest = self.segments().strip_prefix(prefix.segments())?;
        if rest.is_empty() { None } else { Some(Self(rest.to_vec())) }
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    /// The path without any trailing `[]`: `a[].b[]` gives `a[].b`.
    pub fn without_trailing_list_entries(&self) -> Self {
        self.ancestors().find(|path| path.segments().last() != Some(&Segment::Each)).unwrap_or_default()
    }

    pub fn sibling(&self, key: &str) -> Self {
        self.parent().key(key)
    }

    /// The last property name.
    pub fn leaf(&self) -> &str {
        self.keys().last().unwrap_or_default()
    }

    /// The property names. They identify the field even if a parent gains or loses a list.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Key(key) => Some(key.as_str()),
            Segment::Each => None,
        })
    }

    /// [`Self::is_within`], ignoring `[]` segments: `a[].b.c` is loosely within `a.b`.
    pub fn is_loosely_within(&self, other: &Self) -> bool {
        let mut own_keys = self.keys();
        other.keys().all(|key| own_keys.next() == Some(key))
    }

    /// The longest common prefix.
    pub fn common_prefix(&self, other: &Self) -> Self {
        let pairs = self.segments().iter().zip(other.segments());
        let shared_length = pairs.take_while(|(ours, theirs)| ours == theirs).count();
        Self(self.segments()[..shared_length].to_vec())
    }

    /// This path, then its parent, and so on up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |path| {
            if path.segments().is_empty() { None } else { Some(path.parent()) }
        })
    }

    pub fn in_status(&self) -> bool {
        self.keys().next() == Some("status")
    }

    pub fn crosses_list(&self) -> bool {
        self.0.contains(&Segment::Each)
    }

    /// The part before the first list. List entries can be reordered, so nothing deeper has a stable location.
    pub fn before_list(&self) -> Self {
        Self(self.0.iter().take_while(|segment| **segment != Segment::Each).cloned().collect())
    }

    /// This path as a [`Location`], cut before its first list: `a.b[].c` gives `a.b`. A path with no list is kept
    /// whole.
    pub fn location_before_list(&self) -> Location {
        self.with_indices(&[])
    }

    /// Every place in `root` that this pattern matches, in document order.
    pub fn find<'a>(&self, root: &'a Value) -> Vec<(Location, &'a Value)> {
        let mut matches = Vec::new();
        let mut indices = Vec::new();
        visit_matches(self.segments(), root, &mut indices, &mut |indices, value| {
            matches.push((self.with_indices(indices), value));
        });
        matches
    }

    /// Like [`Self::find`], but also matches where `root` has a list in place of an object, or an object in place of a
    /// list.
    pub fn find_loosely<'a>(&self, root: &'a Value) -> Vec<(Location, &'a Value)> {
        loose_matches(self.segments(), root)
    }

    /// The location with `indices` filled in for the `[]` segments. It ends before the first `[]` that has no index.
    fn with_indices(&self, indices: &[usize]) -> Location {
        let mut indices = indices.iter();
        let parts = self.0.iter().map_while(|segment| match segment {
            Segment::Key(key) => Some(Part::Key(key.clone())),
            Segment::Each => indices.next().copied().map(Part::Index),
        });
        Location(parts.collect())
    }
}

/// Calls `visit` with each value below `value` that `segments` matches. `indices` holds the index of each list entry on
/// the way to that value.
fn visit_matches<'a>(
    segments: &[Segment],
    value: &'a Value,
    indices: &mut Vec<usize>,
    visit: &mut impl FnMut(&[usize], &'a Value),
) {
    match segments.split_first() {
        None => visit(indices, value),
        Some((Segment::Key(key), rest)) => {
            if let Some(child) = value.get(key) {
                visit_matches(rest, child, indices, visit);
            }
        }
        Some((Segment::Each, rest)) => {
            for (index, child) in value.as_array().into_iter().flatten().enumerate() {
                indices.push(index);
                visit_matches(rest, child, indices, visit);
                indices.pop();
            }
        }
    }
}

/// The matches of [`FieldPath::find_loosely`], with locations relative to `value`. The locations are built as the
/// recursion returns, so a path that matches nothing allocates nothing.
fn loose_matches<'a>(segments: &[Segment], value: &'a Value) -> Vec<(Location, &'a Value)> {
    match (segments, value) {
        ([], _) => vec![(Location::default(), value)],
        // Search a list's entries, whether or not the pattern has `[]` here.
        (_, Value::Array(entries)) => {
            let rest = segments.strip_prefix(&[Segment::Each]).unwrap_or(segments);
            let mut matches = Vec::new();
            for (index, entry) in entries.iter().enumerate() {
                for (mut location, matched_value) in loose_matches(rest, entry) {
                    location.prepend(Part::Index(index));
                    matches.push((location, matched_value));
                }
            }
            matches
        }
        // The pattern has `[]`, and the value is no list. A final `[]` matches nothing, and any other is skipped.
        ([Segment::Each], _) => Vec::new(),
        ([Segment::Each, rest @ ..], _) => loose_matches(rest, value),
        ([Segment::Key(key), rest @ ..], _) => {
            let Some(child) = value.get(key) else { return Vec::new() };
            let mut matches = loose_matches(rest, child);
            for (location, _) in &mut matches {
                location.prepend(Part::Key(key.clone()));
            }
            matches
        }
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut segments = Vec::new();
        for piece in text.split('.') {
            let key = piece.strip_suffix("[]").unwrap_or(piece);
            // Keys end up in CEL expressions, so they are kept to characters that need no escaping.
            if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
                return Err(format!("{text:?} is not a field path such as `a.b` or `a[].b`"));
            }
            segments.push(Segment::Key(key.to_owned()));
            if piece.ends_with("[]") {
                segments.push(Segment::Each);
            }
        }
        Ok(Self(segments))
    }
}

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<FieldPath> for String {
    fn from(path: FieldPath) -> Self {
        path.to_string()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, segment)| match segment {
            Segment::Key(key) if position == 0 => f.write_str(key),
            Segment::Key(key) => write!(f, ".{key}"),
            Segment::Each => f.write_str("[]"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Key(String),
    Index(usize),
}

/// One place, such as `spec.forProvider.bucketAccess[1].cluster`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "String")]
pub struct Location(Vec<Part>);

impl Location {
    pub fn from_keys(keys: &[&str]) -> Self {
        FieldPath::from_keys(keys).location_before_list()
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    pub fn key(&self, key: &str) -> Self {
        Self([self.parts(), &[Part::Key(key.to_owned())]].concat())
    }

    pub fn index(&self, index: usize) -> Self {
        Self([self.parts(), &[Part::Index(index)]].concat())
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    fn prepend(&mut self, part: Part) {
        self.0.insert(0, part);
    }

    /// The pattern that matches this place in any list entry: `a[1].b` gives `a[].b`.
    pub fn pattern(&self) -> FieldPath {
        let segment = |part: &Part| match part {
            Part::Key(key) => Segment::Key(key.clone()),
            Part::Index(_) => Segment::Each,
        };
        FieldPath(self.0.iter().map(segment).collect())
    }

    pub fn in_status(&self) -> bool {
        matches!(self.0.first(), Some(Part::Key(key)) if key == "status")
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, part| match part {
            Part::Key(key) => value.get(key),
            Part::Index(index) => value.get(index),
        })
    }

    pub fn get_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, part| match part {
            Part::Key(key) => value.get_mut(key),
            Part::Index(index) => value.get_mut(index),
        })
    }

    /// Writes `new` here, making missing parent maps. A parent of another type is left as it is.
    pub fn set(&self, root: &mut Value, new: Value) {
        let slot = self.0.iter().try_fold(root, |value, part| match part {
            Part::Key(key) if value.is_null() || value.is_object() => Some(&mut value[key]),
            Part::Key(_) => None,
            Part::Index(index) => value.get_mut(index),
        });
        if let Some(slot) = slot {
            *slot = new;
        }
    }

    /// Removes the map entry at this location, keeping the order of the others.
    pub fn remove(&self, root: &mut Value) -> Option<Value> {
        let Some(Part::Key(key)) = self.0.last() else { return None };
        self.parent().get_mut(root)?.as_object_mut()?.shift_remove(key)
    }

    /// Writes `new` here, or removes the entry when there is none.
    pub fn assign(&self, root: &mut Value, new: Option<Value>) {
        match new {
            Some(value) => self.set(root, value),
            None => {
                self.remove(root);
            }
        }
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.to_string()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, part)| match part {
            Part::Key(key) if position == 0 => f.write_str(key),
            Part::Key(key) if key.contains('.') => write!(f, "[{key}]"),
            Part::Key(key) => write!(f, ".{key}"),
            Part::Index(index) => write!(f, "[{index}]"),
        })
    }
}
