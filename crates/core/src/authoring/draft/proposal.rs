//! Defines `Proposal`: one rule of a drafted rule pack, before it is printed as YAML.

use std::cmp::Reverse;

use serde_json::Value;

use crate::authoring::CrdSet;
use crate::base::FieldPath;
use crate::rules::Kind;

/// One kind's schema in the old release and in the new. Null where a release lacks the kind.
pub struct Schemas<'a> {
    pub old: &'a Value,
    pub new: &'a Value,
}

impl<'a> Schemas<'a> {
    pub fn of(kind: &Kind, old: &'a CrdSet, new: &'a CrdSet) -> Self {
        let next_version = kind.new_version.as_ref().unwrap_or(&kind.version);
        Self {
            old: old.schema(kind, &kind.version).unwrap_or(&Value::Null),
            new: new.schema(kind, next_version).unwrap_or(&Value::Null),
        }
    }
}

/// A rule's action, in the order in which the rules run. `AddOrRemoveList` is printed as a `retype`. It changes the
/// paths below its field, so it runs last: other rules' messages then name the original paths.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    Move,
    Secret,
    Remove,
    Reshape,
    Retype,
    Require,
    Stop,
    AddOrRemoveList,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proposal {
    pub action: Action,
    /// Relative to the section, such as `spec.forProvider`. Empty if the rule is for the whole kind.
    pub field: FieldPath,
    /// The action's other settings as a JSON object, printed as they are. They use the keys of the action's struct in
    /// `rules/actions.rs`, such as `{"to": "region"}` for a `move`. The printer adds `field` and `shape`.
    pub settings: Value,
    pub why: String,
    pub comment: AuthorComment,
    /// The members of the shape that a `reshape` needs.
    pub shape: Option<Value>,
}

/// The comment for the pack's author that is printed above the rule.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum AuthorComment {
    None,
    /// The rule converts, on evidence that a person should look at.
    Check(String),
    /// The rule stops objects, and the author has to answer this question.
    Decide(String),
}

impl Proposal {
    pub fn new(action: Action, field: &FieldPath, why: impl Into<String>, settings: Value) -> Self {
        Self {
            action,
            field: field.clone(),
            settings,
            why: why.into(),
            comment: AuthorComment::None,
            shape: None,
        }
    }

    /// Adds a question that the pack's author has to answer.
    pub fn with_question_for_author(self, question: impl Into<String>) -> Self {
        Self { comment: AuthorComment::Decide(question.into()), ..self }
    }

    /// Whether both rules delete the same field.
    pub fn deletes_same_field_as(&self, other: &Self) -> bool {
        self.field == other.field && self.deletes_field() && other.deletes_field()
    }

    fn deletes_field(&self) -> bool {
        matches!(self.action, Action::Secret | Action::Remove)
    }

    /// By action. Among `AddOrRemoveList` rules the deepest field is first, while its parents' paths still hold.
    pub fn sort_key(&self) -> impl Ord {
        let depth = if self.action == Action::AddOrRemoveList { self.field.segments().len() } else { 0 };
        (self.action, Reverse(depth))
    }
}
