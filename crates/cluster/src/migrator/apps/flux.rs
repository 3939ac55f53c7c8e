//! Finds the problems that the upgrade causes for a Flux Kustomization or `HelmRelease`, here called an app. A
//! Kustomization compares by a server-side dry run, which our webhook converts, so a conversion is never drift.
//! `AffectedObjects` lists the app's objects that the upgrade affects.

use linode_migrate_core::base::{Object, ObjectKey, Tool};
use linode_migrate_core::findings::Finding;
use serde::Deserialize;
use serde_json::Value;

use super::affected::{AffectedObjects, removed_fields_finding};

const SUSPEND: &str = "set its `spec.suspend` to true";

/// The `NAMESPACE/NAME` of the app that has applied `object`. `group` is the API group of such apps.
pub fn app_of(object: &Value, tool: Tool, group: &str) -> Option<String> {
    // A composite can pass its labels on to what it composes, so check the field managers too.
    if !tool.has_written(object) {
        return None;
    }
    let label = |key| object.label(&format!("{group}/{key}"));
    Some(format!("{}/{}", label("namespace")?, label("name")?))
}

/// A Kustomization or a `HelmRelease`. Each has only some of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FluxApp {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: bool,
    drift_detection: DriftDetection,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DriftDetection {
    mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    inventory: Inventory,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Inventory {
    entries: Vec<InventoryEntry>,
}

#[derive(Deserialize)]
struct InventoryEntry {
    /// `NAMESPACE_NAME_GROUP_KIND`.
    id: String,
}

impl FluxApp {
    pub fn inventory_has(&self, object: &ObjectKey) -> bool {
        let id_suffix = format!("_{}_{}_{}", object.name, object.group(), object.kind);
        self.status.inventory.entries.iter().any(|entry| entry.id.ends_with(&id_suffix))
    }

    pub fn how_to_suspend_kustomization(&self) -> Option<&'static str> {
        (!self.spec.suspend).then_some(SUSPEND)
    }

    /// Only with drift detection does a `HelmRelease` create deleted objects again.
    pub fn how_to_suspend_release(&self) -> Option<&'static str> {
        (!self.spec.suspend && self.spec.drift_detection.mode == "enabled").then_some(SUSPEND)
    }
}

pub fn kustomization_finding(app: Option<&FluxApp>, affected: &AffectedObjects) -> Option<Finding> {
    let kustomization = match app {
        Some(app) => format!("Kustomization of {} object(s)", app.status.inventory.entries.len()),
        None => "Kustomization".to_owned(),
    };
    let effect =
        format!("One refused manifest stops the whole {kustomization}, and those that depend on it.");
    removed_fields_finding(&affected.with_removed_fields, &effect)
}

pub fn release_finding(affected: &AffectedObjects) -> Option<Finding> {
    removed_fields_finding(
        &affected.with_removed_fields,
        "Its next upgrade then fails, and so does each correction of drift.",
    )
}
