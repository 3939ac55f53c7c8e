//! Defines `Proposal`: one rule of a drafted rule pack, before it is printed as YAML.

use std::cmp::Reverse;

use serde_json::Value;

use crate::authoring::Release;
use crate::base::FieldPath;
use crate::rules::Kind;

/// One kind's schema in the old release and in the new. Null where a release lacks the kind.
pub struct Schemas<'a> {
    pub old: &'a Value,
    pub new: &'a Value,
}

impl<'a> Schemas<'a> {
    pub fn of(kind: &Kind, old: &'a Release, new: &'a Release) -> Self {
        let next_version = kind.new_version.as_ref().unwrap_or(&kind.version);
        Self {
            old: old.schema(kind, &kind.version).unwrap_or(&Value::Null),
            new: new.schema(kind, next_version).unwrap_or(&Value::Null),
        }
    }
}

/// A rule's action, in the order in which the rules run. `Rewrap` adds or removes a list around a value. It is last,
/// so that the findings of all other rules have the old path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verb {
    Move,
    Secret,
    Remove,
    Reshape,
    Retype,
    Require,
    Stop,
    Rewrap,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proposal {
    pub verb: Verb,
    /// Relative to the section, such as `spec.forProvider`. Empty if the rule is for the whole kind.
    pub field: FieldPath,
    /// The action's YAML keys other than `field` and `shape`, as an object.
    pub keys: Value,
    pub why: String,
    pub remark: Remark,
    /// The members of the shape that a `reshape` needs.
    pub shape: Option<Value>,
}

/// The comment for the pack's author that is printed above the rule.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Remark {
    None,
    /// The rule converts, on evidence that a person should look at.
    Check(String),
    /// The rule stops objects, and the author has to answer this question.
    Decide(String),
}

impl Proposal {
    pub fn new(verb: Verb, field: &FieldPath, why: impl Into<String>, keys: Value) -> Self {
        Self { verb, field: field.clone(), keys, why: why.into(), remark: Remark::None, shape: None }
    }

    /// Adds a question that the pack's author has to answer.
    pub fn deciding(self, question: impl Into<String>) -> Self {
        Self { remark: Remark::Decide(question.into()), ..self }
    }

    /// Whether both rules delete the same field.
    pub fn drops_the_same_as(&self, other: &Self) -> bool {
        self.field == other.field && self.drops_field() && other.drops_field()
    }

    fn drops_field(&self) -> bool {
        matches!(self.verb, Verb::Secret | Verb::Remove)
    }

    /// The sort key: by verb, and among `Rewrap` rules the deepest field first.
    pub fn order(&self) -> impl Ord {
        let depth = if self.verb == Verb::Rewrap { self.field.segments().len() } else { 0 };
        (self.verb, Reverse(depth))
    }
}
