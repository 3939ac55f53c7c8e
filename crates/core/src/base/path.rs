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

    pub fn each(&self) -> Self {
        Self([self.segments(), &[Segment::Each]].concat())
    }

    /// Whether this is `other`, or a path below it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// The rest of this path after `prefix`. None unless this path is strictly below `prefix`.
    pub fn below(&self, prefix: &Self) -> Option<Self> {
        self.0.strip_prefix(prefix.segments()).filter(|rest| !rest.is_empty()).map(|rest| Self(rest.to_vec()))
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    /// The path without any trailing `[]`.
    pub fn without_entry(&self) -> Self {
        self.ancestors().find(|at| at.0.last() != Some(&Segment::Each)).unwrap_or_default()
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
        self.0.iter().filter_map(|step| match step {
            Segment::Key(key) => Some(key.as_str()),
            Segment::Each => None,
        })
    }

    /// [`Self::is_within`], ignoring `[]` segments.
    pub fn is_loosely_within(&self, other: &Self) -> bool {
        let mut own = self.keys();
        other.keys().all(|key| own.next() == Some(key))
    }

    /// The longest common prefix.
    pub fn shared_with(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).take_while(|(a, b)| a == b).map(|(step, _)| step.clone()).collect())
    }

    /// This path, then its parent, and so on up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |at| (!at.0.is_empty()).then(|| at.parent()))
    }

    pub fn in_status(&self) -> bool {
        self.keys().next() == Some("status")
    }

    pub fn crosses_list(&self) -> bool {
        self.0.contains(&Segment::Each)
    }

    /// The part before the first list. List entries can be reordered, so nothing deeper has a stable location.
    pub fn before_list(&self) -> Self {
        Self(self.0.iter().take_while(|step| **step != Segment::Each).cloned().collect())
    }

    /// [`Self::before_list`] as a location.
    pub fn anchor(&self) -> Location {
        self.at(&[])
    }

    /// Every place in `root` that this pattern matches, in document order.
    pub fn find<'a>(&self, root: &'a Value) -> Vec<(Location, &'a Value)> {
        fn walk<'a>(
            steps: &[Segment],
            value: &'a Value,
            indices: &mut Vec<usize>,
            found: &mut impl FnMut(&[usize], &'a Value),
        ) {
            match steps.split_first() {
                None => found(indices, value),
                Some((Segment::Key(key), rest)) => {
                    if let Some(child) = value.get(key) {
                        walk(rest, child, indices, found);
                    }
                }
                Some((Segment::Each, rest)) => {
                    for (index, child) in value.as_array().into_iter().flatten().enumerate() {
                        indices.push(index);
                        walk(rest, child, indices, found);
                        indices.pop();
                    }
                }
            }
        }
        let mut found = Vec::new();
        walk(&self.0, root, &mut Vec::new(), &mut |indices, value| found.push((self.at(indices), value)));
        found
    }

    /// Like [`Self::find`], but also matches where `root` has a list in place of an object, or an object in place of a
    /// list.
    pub fn find_loosely<'a>(&self, root: &'a Value) -> Vec<(Location, &'a Value)> {
        /// Locations are built as the recursion returns, so a path that matches nothing allocates nothing.
        fn walk<'a>(steps: &[Segment], value: &'a Value) -> Vec<(Location, &'a Value)> {
            let prefixed = |part: &dyn Fn() -> Part, mut found: Vec<(Location, &'a Value)>| {
                for (at, _) in &mut found {
                    at.0.insert(0, part());
                }
                found
            };
            match (steps, value) {
                ([], _) => vec![(Location::default(), value)],
                (_, Value::Array(entries)) => {
                    let rest = steps.strip_prefix(&[Segment::Each]).unwrap_or(steps);
                    let entries = entries.iter().enumerate();
                    entries
                        .flat_map(|(index, entry)| prefixed(&|| Part::Index(index), walk(rest, entry)))
                        .collect()
                }
                ([Segment::Each], _) => Vec::new(),
                ([Segment::Each, rest @ ..], _) => walk(rest, value),
                ([Segment::Key(key), rest @ ..], _) => value
                    .get(key)
                    .map_or_else(Vec::new, |child| prefixed(&|| Part::Key(key.clone()), walk(rest, child))),
            }
        }
        walk(&self.0, root)
    }

    /// The location with `indices` filled in for the `[]` segments. It ends before the first `[]` that has no index.
    fn at(&self, indices: &[usize]) -> Location {
        let mut indices = indices.iter();
        let parts = self.0.iter().map_while(|step| match step {
            Segment::Key(key) => Some(Part::Key(key.clone())),
            Segment::Each => indices.next().copied().map(Part::Index),
        });
        Location(parts.collect())
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        for segment in text.split('.') {
            let key = segment.strip_suffix("[]").unwrap_or(segment);
            // Keys end up in CEL expressions, so they are kept to characters that need no escaping.
            if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
                return Err(format!("{text:?} is not a field path such as `a.b` or `a[].b`"));
            }
            steps.push(Segment::Key(key.to_owned()));
            if key != segment {
                steps.push(Segment::Each);
            }
        }
        Ok(Self(steps))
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
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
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
        FieldPath::from_keys(keys).anchor()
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

    /// The pattern that matches this place in any list entry.
    pub fn pattern(&self) -> FieldPath {
        let step = |part: &Part| match part {
            Part::Key(key) => Segment::Key(key.clone()),
            Part::Index(_) => Segment::Each,
        };
        FieldPath(self.0.iter().map(step).collect())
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
            None => drop(self.remove(root)),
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
