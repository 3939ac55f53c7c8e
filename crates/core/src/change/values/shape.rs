//! `Shape`: a rule pack's description of the typed object that a `reshape` rule produces. It lists the members (keys)
//! with their types and limits, and the decisions: lossy substitutions that the user has to accept.

use indexmap::IndexMap;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Shape {
    pub members: IndexMap<String, Member>,
    /// What can go wrong if members are missing. If this is set, a spec value that the rule rewrites gets a warning if
    /// it lacks a member.
    pub when_incomplete: Option<String>,
    #[serde(default)]
    pub decisions: Vec<Decision>,
}

impl Shape {
    /// The new name and the description of the member whose old or new name is `key`.
    pub fn member(&self, key: &str) -> Option<(&String, &Member)> {
        self.members.iter().find(|(name, member)| *name == key || member.old_key.as_deref() == Some(key))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Member {
    #[serde(rename = "type")]
    pub value_type: MemberType,
    pub old_key: Option<String>,
    pub min: Option<i64>,
    pub max: Option<i64>,
    /// Words that stand for numbers, in any letter case.
    #[serde(default)]
    pub names: IndexMap<String, i64>,
    /// The strings allowed, in any letter case. Empty allows all.
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum MemberType {
    Number,
    String,
}

/// A lossy substitution: if `member` has `value`, it gets the value `becomes`, once the user accepts `id`.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub id: String,
    pub why: String,
    pub member: String,
    pub value: String,
    pub becomes: String,
    /// Keys that mean something only together with `value`.
    #[serde(default)]
    pub drops: Vec<String>,
}
