//! Reads the installed CRD of each kind in the rule pack (the description of what a provider release changes).

use anyhow::Context;
use futures::future::try_join_all;
use linode_migrate_core::bridge::{Crd, Crds};

use super::{Cluster, Collection};

impl Cluster {
    pub async fn read_crds(&self) -> anyhow::Result<Crds> {
        let read = |kind| async move {
            let name = linode_migrate_core::rules::Kind::crd_name(kind);
            let crd = self
                .get(&Collection::crds(), &name)
                .await
                .with_context(|| format!("cannot read the CRD {name}"))?;
            let crd = crd.map(|crd| Crd::read(&self.pack, kind, &crd)).transpose().context(name)?;
            anyhow::Ok((kind, crd))
        };
        let mut crds = Crds::default();
        for (kind, crd) in try_join_all(self.pack.kinds().map(read)).await? {
            crds.set(kind, crd);
        }
        Ok(crds)
    }
}
