//! The upgraded provider has no CRD for a kind that it replaces by another (a `Succession`). Where that CRD is missing,
//! this task installs a *stand-in*: a CRD of ours for the old kind, so that old manifests still apply.

use anyhow::bail;
use linode_migrate_core::admission::ClusterCache;
use linode_migrate_core::base::Object;
use linode_migrate_core::bridge::stand_in;
use linode_migrate_core::rules::Succession;

use super::Server;
use super::changes::restart_on_change;
use super::supervisor::retry_until_ok;
use crate::client::Collection;

/// Installs a stand-in whenever the provider is upgraded and the old kind has no CRD.
pub async fn keep_stand_in(server: &Server, succession: Succession<'_>) {
    let needs_stand_in = move |cache: &ClusterCache| {
        cache.crds.is_successor_installed(succession) && cache.crds.get(succession.old).is_none()
    };
    let task = move |is_needed: bool| async move {
        if is_needed {
            retry_until_ok(&succession.old.name, || install_stand_in(server, succession)).await;
        }
    };
    restart_on_change(server, needs_stand_in, task).await;
}

/// Creates the stand-in CRD for the old kind, with a schema derived from the new kind's CRD.
async fn install_stand_in(server: &Server, succession: Succession<'_>) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    if !server.is_webhook_registered().await? {
        bail!("no stand-in is installed while the webhook is not registered");
    }
    let Some(new_crd) = cluster.get(&Collection::crds(), &succession.new.crd_name()).await? else {
        return Ok(());
    };
    let Some(stand_in_crd) = stand_in(&cluster.pack, succession, &new_crd) else { return Ok(()) };
    cluster.server_side_apply(&stand_in_crd).await?;
    tracing::info!(crd = stand_in_crd.name(), "installed a stand-in");
    Ok(())
}
