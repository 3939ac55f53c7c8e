//! What the window does to a Flux `HelmRelease`. With drift detection it creates deleted objects again.

use serde_json::Value;

use super::{AppKind, Holdings, blocked_by};
use crate::base::{Object, ObjectKey, Tool, text};
use crate::engine::Finding;

pub struct HelmRelease;

impl AppKind for HelmRelease {
    fn resource(&self) -> [&'static str; 3] {
        ["helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases"]
    }

    fn app_of(&self, object: &Value) -> Option<String> {
        Tool::FluxHelm.has_written(object).then_some(())?;
        let label = |key| object["metadata"]["labels"][format!("helm.toolkit.fluxcd.io/{key}")].as_str();
        Some(format!("{}/{}", label("namespace")?, label("name")?))
    }

    fn is_app(&self, app: &Value, name: &str, _: &ObjectKey) -> bool {
        name.split_once('/') == Some((text(&app["metadata"]["namespace"]), app.name()))
    }

    /// Only the release's record has its objects, and `releases` reads that.
    fn declares(&self, _: &Value, _: &ObjectKey) -> bool {
        false
    }

    fn how_to_suspend(&self, app: &Value) -> Option<&'static str> {
        (app["spec"]["driftDetection"]["mode"] == "enabled" && app["spec"]["suspend"] != true)
            .then_some("set its `spec.suspend` to true")
    }

    fn findings(&self, _: Option<&Value>, holdings: &Holdings) -> Vec<Finding> {
        let effect = "Its next upgrade then fails, and so does each correction of drift.";
        blocked_by(&holdings.rejected, effect).into_iter().collect()
    }
}
