//! What Crossplane's annotations, policies and conditions mean on a managed resource.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::metadata::Owner;
use super::object::{Object, items};
use super::path::Location;

pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
pub const PAUSED: &str = "crossplane.io/paused";
pub const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
pub const CREATE_PENDING: &str = "crossplane.io/external-create-pending";
const CREATE_OUTCOMES: [&str; 2] =
    ["crossplane.io/external-create-succeeded", "crossplane.io/external-create-failed"];
pub const LOGICAL_NAME: &str = "crossplane.io/composition-resource-name";
const COMPOSITE_LABEL: &str = "crossplane.io/composite";

/// How a composite identifies a composed resource: by its *logical name* in the Composition. The object's own name can
/// change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot<'a> {
    pub composite_uid: &'a str,
    pub logical_name: &'a str,
}

/// An entry of `status.conditions`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition<'a> {
    #[serde(rename = "type")]
    pub name: &'a str,
    pub status: ConditionStatus,
    pub reason: &'a str,
    pub message: &'a str,
    pub last_transition_time: &'a str,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

/// Accessors for a Crossplane managed resource.
pub trait Managed: Object {
    /// The resource's name in its Composition. Empty if its template has no name.
    fn logical_name(&self) -> &str {
        self.annotation(LOGICAL_NAME).unwrap_or_default()
    }

    /// The owner reference to the composite. While an old-kind and a new-kind object both exist, the composite is the
    /// controller of only one, and the first owner of the other.
    fn composite(&self) -> Option<Owner<'_>> {
        let is_composed = self.label(COMPOSITE_LABEL).is_some() || !self.logical_name().is_empty();
        if is_composed { self.controller().or_else(|| self.owners().first().copied()) } else { None }
    }

    fn slot(&self) -> Option<Slot<'_>> {
        Some(Slot { logical_name: self.annotation(LOGICAL_NAME)?, composite_uid: self.composite()?.uid })
    }

    /// The ID of the live resource.
    fn external_name(&self) -> Option<&str> {
        self.annotation(EXTERNAL_NAME).filter(|name| !name.is_empty())
    }

    fn is_paused(&self) -> bool {
        self.annotation(PAUSED) == Some("true")
    }

    /// Whether the policies are exactly `[Observe]`. Only then does a provider not create a resource that is missing.
    fn is_observe_only(&self) -> bool {
        self.json()["spec"]["managementPolicies"] == json!(["Observe"])
    }

    /// Whether the object has the provider's finalizer.
    fn has_finalizer(&self) -> bool {
        items(&self.json()["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// Whether a provider ever got far enough with this object to have created something.
    fn was_reconciled(&self) -> bool {
        self.has_finalizer() || self.annotation(CREATE_PENDING).is_some()
    }

    /// Whether the provider began a create and recorded no outcome since. A missing time (`None`) compares as earliest.
    fn has_unfinished_create(&self) -> bool {
        let time_in = |key| self.annotation(key).and_then(|text| text.parse::<Timestamp>().ok());
        let began = time_in(CREATE_PENDING);
        let last_ended = CREATE_OUTCOMES.into_iter().filter_map(time_in).max();
        began > last_ended
    }

    /// The condition of that type. A missing one has the status `Unknown`.
    fn condition(&self, name: &str) -> Condition<'_> {
        items(&self.json()["status"]["conditions"])
            .iter()
            .filter_map(|condition| Condition::deserialize(condition).ok())
            .find(|condition| condition.name == name)
            .unwrap_or_default()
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

/// Where a composite keeps its own settings: under `spec`, or since Crossplane 2 under `spec.crossplane`.
pub fn composite_settings_at(composite: &Value) -> Location {
    if composite["spec"].get("crossplane").is_some() {
        Location::from_keys(&["spec", "crossplane"])
    } else {
        Location::from_keys(&["spec"])
    }
}

/// Which Composition a composite uses, and what it has composed.
pub struct CompositeSettings<'a> {
    pub composition: Option<&'a str>,
    pub revision: Option<&'a str>,
    /// The composite stays on its revision when the Composition changes.
    pub is_pinned: bool,
    /// `resourceRefs`, as JSON because a patch has to quote an entry exactly.
    pub references: &'a [Value],
}

impl<'a> CompositeSettings<'a> {
    pub fn of(composite: &'a Value) -> Self {
        let settings = composite_settings_at(composite).get(composite).unwrap_or(&Value::Null);
        Self {
            composition: settings["compositionRef"]["name"].as_str(),
            revision: settings["compositionRevisionRef"]["name"].as_str(),
            is_pinned: settings["compositionUpdatePolicy"] == "Manual",
            references: items(&settings["resourceRefs"]),
        }
    }
}
