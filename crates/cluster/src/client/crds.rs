//! Reads the installed CRD of each kind in the rule pack (the description of what a provider release changes).

use anyhow::Context;
use futures::future::try_join_all;
use linode_migrate_core::bridge::{CrdSummary, Crds};
use linode_migrate_core::rules::Kind;

use super::{Cluster, Collection};

impl Cluster {
    pub async fn read_crds(&self) -> anyhow::Result<Crds> {
        let installed = try_join_all(self.pack.kinds().map(|kind| self.read_crd(kind))).await?;
        let mut crds = Crds::default();
        for (kind, crd) in self.pack.kinds().zip(installed) {
            crds.set(kind, crd);
        }
        Ok(crds)
    }

    /// Reads the kind's CRD. None if it is not installed.
    async fn read_crd(&self, kind: &Kind) -> anyhow::Result<Option<CrdSummary>> {
        let name = kind.crd_name();
        let answer = self.get(&Collection::crds(), &name).await;
        let Some(json) = answer.with_context(|| format!("cannot read the CRD {name}"))? else {
            return Ok(None);
        };
        let crd = CrdSummary::read(&self.pack, kind, &json).context(name)?;
        Ok(Some(crd))
    }
}
