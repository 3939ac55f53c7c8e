//! Checks with a dry-run patch (the probe) that our webhook answers and that a kind's bridge is being served.
//! The bridge widens a CRD to keep both the old and the new form of a field. A changed CRD takes a moment to be served,
//! and until the bridge is, any write permanently prunes the old values.

use std::pin::pin;

use futures::{StreamExt, TryStreamExt};
use kube::api::{Patch, PatchParams, ValidationDirective};
use linode_migrate_core::admission::PROBE_ANSWER;
use linode_migrate_core::base::names::{PROBE, TOOL};
use linode_migrate_core::base::{FieldPath, Object, Segment};
use linode_migrate_core::rules::{Kind, Pack};
use serde::Serialize;
use serde_json::{Value, json};

use super::{ApiError, Cluster, Collection};

/// How many objects are tried while other webhooks or policies refuse the dry run.
const MAX_OBJECTS: usize = 20;

/// The result of a probe. The variants are ordered: of several results, callers report the greatest as the worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Probe {
    /// There is no object to send the dry run to.
    Untested,
    /// The bridge is served, and the webhook answers.
    Live,
    /// These credentials may not patch, even as a dry run.
    NotPermitted,
    /// Every dry run failed for an unrelated reason, such as another webhook. Holds the last error message.
    Obstructed(#[serde(skip)] String),
    /// The API server rejects an old field as unknown.
    NotBridged,
    /// Our webhook was not called, or could not be reached.
    WebhookSilent,
}

impl Probe {
    /// Why the kind must not be written. None if the probe found no reason.
    pub fn obstacle(&self) -> Option<String> {
        let obstacle = match self {
            Self::Untested | Self::Live => return None,
            Self::NotPermitted => "these credentials may not patch it, even as a dry run.",
            Self::Obstructed(reason) => {
                return Some(format!("a dry run fails for a reason that is not ours: {reason}"));
            }
            Self::NotBridged => "its CRD does not take both forms yet. Is the chart installed and ready?",
            Self::WebhookSilent => "the webhook does not answer. Is the chart installed and ready?",
        };
        Some(obstacle.to_owned())
    }

    /// Classifies the answer to a probe. The API server first rejects unknown fields, then calls the mutating webhooks,
    /// and then validates the schema. Our webhook refuses every probe, with `PROBE_ANSWER`. So if a probe succeeds, or
    /// fails schema validation (422), our webhook was not called.
    fn from_answer(answer: Result<Value, ApiError>) -> Self {
        let Err(error) = answer else { return Self::WebhookSilent };
        let message = error.to_string();
        if message.contains(PROBE_ANSWER) {
            return Self::Live;
        }
        // An error quotes the name of the webhook that caused it, and the names of ours end in `.linode-migrate`.
        let names_our_webhook = message.contains(&format!(".{TOOL}\""));
        if names_our_webhook {
            // Without `PROBE_ANSWER`, the call itself has failed.
            return Self::WebhookSilent;
        }
        let names_another_webhook = message.contains("webhook \"");
        if names_another_webhook {
            return Self::Obstructed(message);
        }
        if message.contains("unknown field") {
            return Self::NotBridged;
        }
        match error {
            ApiError::Refused { code: 401, .. } => Self::NotPermitted,
            ApiError::Refused { code: 403, .. } if message.contains("cannot patch resource") => {
                Self::NotPermitted
            }
            ApiError::Refused { code: 422, .. } => Self::WebhookSilent,
            _ => Self::Obstructed(message),
        }
    }
}

impl Cluster {
    /// Probes the kind's objects in turn, until a result is not `Obstructed`.
    pub async fn probe(&self, kind: &Kind) -> Result<Probe, ApiError> {
        let mut probe = Probe::Untested;
        // The first object is nearly always enough, and objects can be large.
        let mut objects =
            pin!(self.list_with_first_page_size(1, Collection::of(kind), None).take(MAX_OBJECTS));
        while let Some(object) = objects.try_next().await? {
            let patch = patch_setting_old_fields(&self.pack, kind, &object);
            probe = self.send_probe(&self.collection_of(&object), &object, patch).await?;
            if !matches!(probe, Probe::Obstructed(_)) {
                break;
            }
        }
        Ok(probe)
    }

    /// Probes the webhook but not the bridge, with a dry run on a CRD. For a cluster with no object to probe.
    pub async fn probe_webhook(&self) -> Result<Probe, ApiError> {
        for kind in self.pack.kinds_changed_in_place() {
            if let Some(crd) = self.get(&Collection::crds(), &kind.crd_name()).await? {
                return self.send_probe(&Collection::crds(), &crd, json!({})).await;
            }
        }
        Ok(Probe::Untested)
    }

    /// Sends `patch` as a dry run, under the field manager by which our webhook recognises a probe.
    async fn send_probe(
        &self,
        collection: &Collection,
        object: &Value,
        patch: Value,
    ) -> Result<Probe, ApiError> {
        let params = PatchParams {
            dry_run: true,
            field_manager: Some(PROBE.to_owned()),
            field_validation: Some(ValidationDirective::Strict),
            ..PatchParams::default()
        };
        let request = collection.requests.patch(object.name(), &params, &Patch::Merge(patch))?;
        let answer = self.send_paced(request).await.map_err(|error| error.redacted(object));
        Ok(Probe::from_answer(answer))
    }
}

/// A patch that sets the fields that the bridge keeps. Strict field validation rejects it unless the bridge is served.
fn patch_setting_old_fields(pack: &Pack, kind: &Kind, object: &Value) -> Value {
    let mut patch = json!({});
    for change in pack.bridged_fields(kind) {
        let path = change.old;
        // Skip a field if even the bridged schema may reject the path to it. There are two such cases.
        // 1. The change dates from an intermediate provider release, so an older release may lack the field's parent.
        let is_from_intermediate_release = change.rule.since.is_some();
        if is_from_intermediate_release && !has_parent_of(object, path) {
            continue;
        }
        // 2. The upgrade changes a parent between a list of one and a plain object: `a[].b` and `a.b`.
        if pack.is_below_list_wrapping_field(kind, path) {
            continue;
        }
        // A field that changes type exists without the bridge too. So give it a made-up member, which only the
        // bridged schema accepts. For a removed field, any value will do.
        let value = if change.changes_type() { json!([{PROBE: ""}]) } else { json!("") };
        json_patch::merge(&mut patch, &nested(path, value));
    }
    patch
}

/// Whether `object` has a JSON object at the parent of `path`, cut before any list: at `a.b` for the path `a.b.c`.
fn has_parent_of(object: &Value, path: &FieldPath) -> bool {
    path.parent().location_before_list().get(object).is_some_and(Value::is_object)
}

/// Builds the JSON that has `value` at `path`. For the key `b` in each entry of the list `a`: `{"a": [{"b": value}]}`.
fn nested(path: &FieldPath, value: Value) -> Value {
    path.segments().iter().rev().fold(value, |inner, segment| match segment {
        Segment::Key(key) => json!({key: inner}),
        Segment::Each => json!([inner]),
    })
}
