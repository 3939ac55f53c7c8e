//! What the window does to a Flux Kustomization. It compares by a dry run, so it never drifts.

use serde_json::Value;

use super::{AppKind, Holdings, blocked_by};
use crate::base::{Object, ObjectKey, Tool, items, text};
use crate::engine::Finding;

pub struct Flux;

impl AppKind for Flux {
    fn resource(&self) -> [&'static str; 3] {
        ["kustomize.toolkit.fluxcd.io/v1", "Kustomization", "kustomizations"]
    }

    fn app_of(&self, object: &Value) -> Option<String> {
        // A composite can hand its labels down, but not who wrote them.
        Tool::FluxKustomize.has_written(object).then_some(())?;
        let label = |key| object["metadata"]["labels"][format!("kustomize.toolkit.fluxcd.io/{key}")].as_str();
        Some(format!("{}/{}", label("namespace")?, label("name")?))
    }

    fn is_app(&self, app: &Value, name: &str, _: &ObjectKey) -> bool {
        name.split_once('/') == Some((text(&app["metadata"]["namespace"]), app.name()))
    }

    fn declares(&self, app: &Value, object: &ObjectKey) -> bool {
        let group = object.api_version.split('/').next().unwrap_or_default();
        let id = format!("_{}_{group}_{}", object.name, object.kind);
        inventory(app).iter().any(|entry| text(&entry["id"]).ends_with(&id))
    }

    fn how_to_suspend(&self, app: &Value) -> Option<&'static str> {
        (app["spec"]["suspend"] != true).then_some("set its `spec.suspend` to true")
    }

    fn findings(&self, app: Option<&Value>, holdings: &Holdings) -> Vec<Finding> {
        let size = app.map(|app| format!(" of {} object(s)", inventory(app).len())).unwrap_or_default();
        let effect =
            format!("One refused manifest stops the whole Kustomization{size}, and those that depend on it.");
        blocked_by(&holdings.rejected, &effect).into_iter().collect()
    }
}

fn inventory(app: &Value) -> &[Value] {
    items(&app["status"]["inventory"]["entries"])
}
