//! The other objects that a handover has to know of, listed once for a run.

use futures::TryStreamExt;
use serde_json::Value;

use super::{ApiError, Cluster, Collection};
use crate::base::{items, text};
use crate::handover::{USAGE_CRDS, summary};
use crate::rules::Succession;

#[derive(Default)]
pub struct Neighbours {
    pub usages: Vec<Value>,
    /// The summary of each old and new object.
    pub objects: Vec<Value>,
}

impl Neighbours {
    pub async fn list(cluster: &Cluster, succession: Succession<'_>) -> Result<Self, ApiError> {
        let mut objects = Vec::new();
        for kind in [succession.old, succession.new] {
            let listed = cluster.list(Collection::of(kind), None).map_ok(|object| summary(&object));
            objects.extend(listed.try_collect::<Vec<_>>().await?);
        }
        Ok(Self { usages: cluster.usages().await?, objects })
    }
}

impl Cluster {
    /// Of every kind that this version of Crossplane has.
    pub async fn usages(&self) -> Result<Vec<Value>, ApiError> {
        let mut usages = Vec::new();
        for name in USAGE_CRDS {
            let Some(crd) = self.get(&Collection::crds(), name).await? else { continue };
            let spec = &crd["spec"];
            let Some(version) = items(&spec["versions"]).iter().find(|version| version["storage"] == true)
            else {
                continue;
            };
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let listed = self.list(Collection::new(&api_version, None, text(&spec["names"]["plural"])), None);
            usages.extend(listed.try_collect::<Vec<_>>().await?);
        }
        Ok(usages)
    }
}
