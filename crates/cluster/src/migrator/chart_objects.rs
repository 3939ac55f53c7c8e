//! Finds the webhook configurations and admission policies that our Helm chart installed, so that `finish` can delete
//! them. The uninstall policy goes last, so it also carries the mark that `finish` has begun.

use std::time::Duration;

use futures::TryStreamExt;
use linode_migrate_core::base::names::{FINISHING, TOOL};
use linode_migrate_core::base::{Object, Versioned, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Migrator;
use crate::client::{ApiError, ChartRelease, Collection, pauses_up_to};

// The name suffixes of the policies and their bindings.
/// Protects databases from deletion.
const DELETION_POLICY: &str = "-deletion";
/// Blocks `helm uninstall`.
const UNINSTALL_POLICY: &str = "-uninstall";
/// Limits what our accounts may do. It stays until the uninstall removes them.
const RIGHTS_POLICY: &str = "-rights";

/// How often to try to delete the `ConfigMap` that the uninstall policy protects. The pauses add up to about 6 s.
const MAX_CONFIG_MAP_DELETE_TRIES: usize = 9;

/// An annotation on the uninstall policy. It records that `finish` has begun, so `status` can detect an interruption.
#[derive(Deserialize, Serialize)]
struct Finishing {}

impl Versioned for Finishing {
    const NAME: &'static str = FINISHING;
}

impl Migrator {
    /// The installations of our chart that run the same conversion rules (the pack) as this command.
    pub(super) async fn our_releases(&self) -> anyhow::Result<Vec<ChartRelease>> {
        let mut releases = self.cluster.chart_releases().await?.unwrap_or_default();
        releases.retain(|release| release.runs_pack(&self.cluster.pack));
        Ok(releases)
    }

    /// Waits until `helm uninstall` would be allowed: the API server enforces a deleted policy for a moment longer.
    /// An uninstall starts by deleting the hook `ConfigMap` `NAME-window`, named after our Deployment, and the
    /// uninstall policy works by refusing that. So try the same deletion.
    pub(super) async fn await_uninstall_allowed(&self) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        for release in self.our_releases().await? {
            let config_maps = Collection::new("v1", Some(&release.namespace), "configmaps");
            let Some(config_map) = cluster.get(&config_maps, &format!("{}-window", release.name)).await?
            else {
                continue;
            };
            for pause in pauses_up_to(Duration::from_secs(1)).take(MAX_CONFIG_MAP_DELETE_TRIES) {
                match cluster.write(&Write::Delete(config_map.clone())).await {
                    Err(ApiError::Refused { code: 403, .. }) => tokio::time::sleep(pause).await,
                    // Only a 403 means that the policy still applies. The wait is best effort, so ignore other errors.
                    _ => break,
                }
            }
        }
        Ok(())
    }

    /// Puts the `Finishing` annotation on the uninstall policy and its binding, unless they have it.
    pub(super) async fn mark_as_finishing(&self, admission_objects: &[Value]) -> anyhow::Result<()> {
        let patch = json!({"metadata": {"annotations": {FINISHING: Finishing {}.encode()}}});
        for policy in uninstall_policy_objects(admission_objects) {
            let annotate = |policy: &Value| {
                Ok(policy.annotation(FINISHING).is_none().then(|| Write::patch(policy, patch.clone())))
            };
            self.write_until_done(policy.clone(), annotate).await?;
        }
        Ok(())
    }

    pub(super) async fn has_begun_to_finish(&self) -> anyhow::Result<bool> {
        let admission_objects = self.our_admission_objects().await?.unwrap_or_default();
        Ok(admission_objects.iter().any(|object| object.annotation(FINISHING).is_some()))
    }

    /// The chart's webhook configurations, bindings and policies, except the rights policy and those of a release with
    /// another pack. None when these credentials may not list them.
    pub(super) async fn our_admission_objects(&self) -> anyhow::Result<Option<Vec<Value>>> {
        let releases = self.cluster.chart_releases().await?.unwrap_or_default();
        // A webhook configuration has `release.name`, and a policy has that name with a suffix.
        let is_of_other_pack = |name: &str| {
            let release_name = name.trim_end_matches(DELETION_POLICY).trim_end_matches(UNINSTALL_POLICY);
            releases
                .iter()
                .any(|release| release.name == release_name && !release.runs_pack(&self.cluster.pack))
        };
        let our_label = format!("app.kubernetes.io/name={TOOL}");
        let mut objects = Vec::new();
        for collection in [Collection::webhook_configurations(), Collection::admission_policies()].concat() {
            let listing = self.cluster.list(collection.clone(), Some(&our_label));
            let listed: Vec<_> = match listing.try_collect().await {
                Err(ApiError::Refused { code: 403, .. }) => return Ok(None),
                listed => listed?,
            };
            for name in listed.iter().map(Object::name).filter(|name| !is_of_other_pack(name)) {
                // Read each object by itself, because the items of a built-in kind's list have no `kind`.
                objects.extend(self.cluster.get(&collection, name).await?);
            }
        }
        objects.retain(|object| !belongs_to_policy(object, RIGHTS_POLICY));
        Ok(Some(objects))
    }
}

pub fn webhook_configurations(admission_objects: &[Value]) -> impl Iterator<Item = &Value> {
    admission_objects.iter().filter(|object| !is_policy_or_binding(object))
}

pub fn deletion_policy_objects(admission_objects: &[Value]) -> impl Iterator<Item = &Value> {
    admission_objects.iter().filter(|object| belongs_to_policy(object, DELETION_POLICY))
}

pub fn uninstall_policy_objects(admission_objects: &[Value]) -> impl Iterator<Item = &Value> {
    admission_objects.iter().filter(|object| belongs_to_policy(object, UNINSTALL_POLICY))
}

fn belongs_to_policy(object: &Value, name_suffix: &str) -> bool {
    is_policy_or_binding(object) && object.name().ends_with(name_suffix)
}

fn is_policy_or_binding(object: &Value) -> bool {
    object.kind().starts_with("ValidatingAdmissionPolicy")
}
