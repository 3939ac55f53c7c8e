//! Sending a successor the manifest that Helm adopted it with.

use futures::TryStreamExt;
use serde_json::Value;

use super::{ApiError, Cluster, Collection, FOREIGN_WEBHOOK, Settled};
use crate::base::{Object, Write};
use crate::handover::{helm_adoption, helm_manifests, helm_release};

impl Cluster {
    /// The successor's manifest in its deployed release, if Helm applies that client-side.
    pub async fn released_manifest(&self, successor: &Value) -> Result<Option<Value>, ApiError> {
        let Some((namespace, name)) = helm_release(successor) else { return Ok(None) };
        let deployed = format!("owner=helm,status=deployed,name={name}");
        let records = self.list(Collection::new("v1", Some(namespace), "secrets"), Some(&deployed));
        let records: Vec<_> = records.try_collect().await?;
        let mut manifests = records.iter().filter_map(|it| helm_manifests(it, successor.kind())).flatten();
        Ok(manifests.find(|manifest| manifest.key() == successor.key()))
    }

    pub async fn adopt(&self, manifest: &Value) -> anyhow::Result<Settled> {
        let Some(successor) = self.refresh(manifest).await? else { return Ok(Settled::Gone) };
        self.settle(successor, FOREIGN_WEBHOOK, |it| {
            Ok(helm_adoption(manifest, it).or_else(|| Write::disown(it)))
        })
        .await
    }
}
