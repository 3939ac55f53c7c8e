//! What Crossplane's annotations, policies and conditions mean on a managed resource.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::object::{Object, items, text};
use super::path::Location;

pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
pub const PAUSED: &str = "crossplane.io/paused";
pub const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
pub const CREATE_PENDING: &str = "crossplane.io/external-create-pending";
const CREATE_OUTCOMES: [&str; 2] =
    ["crossplane.io/external-create-succeeded", "crossplane.io/external-create-failed"];
pub const LOGICAL_NAME: &str = "crossplane.io/composition-resource-name";
const COMPOSITE_LABEL: &str = "crossplane.io/composite";

/// What a composite knows a resource by. The object's own name can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot<'a> {
    pub composite_uid: &'a str,
    pub logical_name: &'a str,
}

pub trait Managed: Object {
    /// Empty for what an unnamed template composed.
    fn logical_name(&self) -> &str {
        self.annotation(LOGICAL_NAME).unwrap_or_default()
    }

    /// The owner reference to the composite. Of an alias and its successor, it controls only one.
    fn composite(&self) -> Option<&Value> {
        let is_labelled = self.json()["metadata"]["labels"][COMPOSITE_LABEL].is_string();
        self.controller().or(self.owners().first()).filter(|_| is_labelled || !self.logical_name().is_empty())
    }

    fn slot(&self) -> Option<Slot<'_>> {
        Some(Slot {
            logical_name: self.annotation(LOGICAL_NAME)?,
            composite_uid: text(&self.composite()?["uid"]),
        })
    }

    /// The ID of the live resource.
    fn external_name(&self) -> Option<&str> {
        self.annotation(EXTERNAL_NAME).filter(|name| !name.is_empty())
    }

    fn is_paused(&self) -> bool {
        self.annotation(PAUSED) == Some("true")
    }

    /// Only exactly this policy keeps a provider from creating what it does not find.
    fn is_observe_only(&self) -> bool {
        self.json()["spec"]["managementPolicies"] == json!(["Observe"])
    }

    fn has_finalizer(&self) -> bool {
        items(&self.json()["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// Whether a provider ever got far enough with this object to have created something.
    fn was_reconciled(&self) -> bool {
        self.has_finalizer() || self.annotation(CREATE_PENDING).is_some()
    }

    fn has_unfinished_create(&self) -> bool {
        let time = |key| self.annotation(key).and_then(|time| time.parse::<Timestamp>().ok());
        time(CREATE_PENDING) > CREATE_OUTCOMES.into_iter().filter_map(time).max()
    }

    /// The condition of that type, or null.
    fn condition(&self, condition_type: &str) -> &Value {
        let conditions = items(&self.json()["status"]["conditions"]);
        conditions.iter().find(|condition| condition["type"] == condition_type).unwrap_or(&Value::Null)
    }
}

impl Managed for Value {}

pub fn finalizers_without_provider(object: &Value) -> Vec<Value> {
    items(&object["metadata"]["finalizers"])
        .iter()
        .filter(|finalizer| *finalizer != FINALIZER)
        .cloned()
        .collect()
}

/// Crossplane 2 moved a composite's own settings under `spec.crossplane`.
pub fn composite_settings_at(composite: &Value) -> Location {
    let moved = composite["spec"].get("crossplane").is_some();
    Location::from_keys(if moved { &["spec", "crossplane"] } else { &["spec"] })
}

pub fn composite_settings(composite: &Value) -> &Value {
    composite_settings_at(composite).get(composite).unwrap_or(&Value::Null)
}
