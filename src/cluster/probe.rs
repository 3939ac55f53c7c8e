//! Proving with a dry run that a kind is safe to write.
//!
//! A changed CRD takes a moment to be served, and until the bridge is, any write prunes old values for good.

use kube::api::{Patch, PatchParams, ValidationDirective};
use serde::Serialize;
use serde_json::{Value, json};

use super::{ApiError, Cluster, Collection};
use crate::admission::PROBE_ANSWER;
use crate::names::PROBE;
use crate::object::Object;
use crate::path::{FieldPath, Step};
use crate::rules::{Action, Kind};
use crate::schema::covered_fields;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Probe {
    /// There is no object to try it on.
    Untested,
    /// The bridge is served, and the webhook answers.
    Live,
    /// These credentials may not patch, even as a dry run.
    NotPermitted,
    NotBridged,
    WebhookSilent,
}

impl Probe {
    pub fn obstacle(self) -> Option<&'static str> {
        match self {
            Self::Untested | Self::Live => None,
            Self::NotPermitted => Some("these credentials may not patch it, even as a dry run"),
            Self::NotBridged => Some("the bridge is not in its CRD"),
            Self::WebhookSilent => Some("the webhook does not answer"),
        }
    }
}

impl Cluster {
    pub async fn probe(&self, kind: &Kind) -> Result<Probe, ApiError> {
        let collection = Collection::of(kind);
        let Some(object) = self.first(&collection).await? else { return Ok(Probe::Untested) };
        let mut patch = json!({});
        for (action, path) in covered_fields(&self.pack, kind) {
            // No unbridged schema knows this member, in either shape.
            let value = if matches!(action, Action::Reshape(_)) { json!([{PROBE: ""}]) } else { json!("") };
            json_patch::merge(&mut patch, &nested(path, value));
        }
        let params = PatchParams {
            dry_run: true,
            field_manager: Some(PROBE.to_owned()),
            field_validation: Some(ValidationDirective::Strict),
            ..PatchParams::default()
        };
        match self.send_once(collection.0.patch(object.name(), &params, &Patch::Merge(patch))?).await {
            Err(ApiError::Refused { message, .. }) if message.contains(PROBE_ANSWER) => Ok(Probe::Live),
            Err(ApiError::Refused { message, .. }) if message.contains("unknown field") => {
                Ok(Probe::NotBridged)
            }
            Err(ApiError::Refused { code: 401 | 403, .. }) => Ok(Probe::NotPermitted),
            Ok(_) | Err(_) => Ok(Probe::WebhookSilent),
        }
    }
}

fn nested(path: &FieldPath, value: Value) -> Value {
    path.steps().iter().rev().fold(value, |inner, step| match step {
        Step::Key(key) => json!({key: inner}),
        Step::Each => json!([inner]),
    })
}
