//! Changes to a whole kind: it is replaced by a successor kind, rebuilt as an unrelated kind, or left to a person.
//! A handover moves a live resource from its old object to a successor object.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::Rebuild;
use crate::base::FieldPath;

#[derive(Clone, Debug)]
pub enum KindChange {
    Replace(Box<Replace>),
    Rebuild(Box<Rebuild>),
    /// A person has to look at each object of the kind.
    Stop {
        instead: String,
    },
}

impl KindChange {
    /// The id of the decision that lets a rebuilt object convert without its live resource's ID.
    pub fn rebuild_decision_id(&self) -> Option<&String> {
        let Self::Rebuild(rebuild) = self else { return None };
        rebuild.identity.as_ref().map(|identity| &identity.decision)
    }
}

/// The kind is replaced by another that manages the same live resources.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replace {
    /// The key of the successor, in the pack's list of kinds.
    pub with: String,
    /// What messages call the live resource.
    pub noun: String,
    /// Fields that, if the spec sets them, must have the same value in status. A difference blocks the handover.
    #[serde(default)]
    pub must_match: Vec<FieldPath>,
    /// Fields that identify the live resource, for matching a manifest that has no external name.
    #[serde(default)]
    pub identified_by: Vec<FieldPath>,
    pub settled: Option<Settled>,
    /// The successor's fields that the provider resets or removes when the spec lacks them. The handover therefore
    /// carries their values over to the successor's spec.
    #[serde(default)]
    pub carried: Vec<FieldName>,
    /// The successor's fields that keep their live value when the spec lacks them.
    #[serde(default)]
    pub computed: Vec<FieldName>,
    /// The value that the provider requests for each `carried` field when the spec lacks it.
    #[serde(default)]
    pub defaults: serde_json::Map<String, Value>,
}

impl Replace {
    /// Whether the provider resets the `forProvider` field `name` when the successor's spec lacks it.
    pub fn resets_when_unset(&self, name: &str) -> bool {
        self.carried.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether the provider keeps the live value of the field `name` when the successor's spec lacks it.
    pub fn keeps_live_value(&self, name: &str) -> bool {
        !self.resets_when_unset(name) && self.computed.iter().any(|pattern| pattern.matches(name))
    }
}

/// The name of a field directly under `forProvider`. A trailing `*` matches any rest of the name.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FieldName(String);

impl FieldName {
    pub fn matches(&self, name: &str) -> bool {
        match self.0.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => self.0 == name,
        }
    }
}

/// How to tell from status that no operation is in progress on the live resource. The handover waits for that.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Settled {
    /// The status field with the resource's state.
    pub field: FieldPath,
    /// The states to wait for, such as `active`.
    pub values: Vec<Value>,
    /// The states that last until a person acts, each with a sentence that says what to do.
    #[serde(default)]
    pub suspended: IndexMap<String, String>,
}
