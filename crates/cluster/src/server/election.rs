//! Elects, through a Lease, the replica that runs the controller. A failure here is retried, and never stops the
//! webhooks.

use std::time::Duration;

use kube_lease_manager::{LeaseCreateMode, LeaseManager, LeaseManagerBuilder};
use serde_json::json;
use tokio::sync::{OnceCell, watch};

use super::{Server, Settings};
use crate::client::Collection;

const LEASE_SECONDS: u64 = 25;
const RENEW_BEFORE_SECONDS: u64 = 10;
const RETRY: Duration = Duration::from_secs(2);
const LEASE_API_VERSION: &str = "coordination.k8s.io/v1";

#[derive(Default)]
pub struct Election {
    lease: OnceCell<LeaseManager>,
    /// Whether this replica leads. It stays true while renewals fail, until another leader is seen. Two simultaneous
    /// leaders only waste requests.
    pub leading: watch::Sender<bool>,
}

impl Election {
    /// Takes part in the election forever, and keeps `leading` up to date.
    pub async fn campaign(&self, server: &Server) {
        loop {
            match self.await_leadership_change(server).await {
                Ok(leading) => drop(self.leading.send_replace(leading)),
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot use the Lease, and will retry");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    /// Releases the Lease, so that the next leader need not wait. A failure is ignored: the Lease then expires.
    pub async fn resign(&self) {
        if let Some(lease) = self.lease.get() {
            drop(tokio::time::timeout(Duration::from_secs(5), lease.release()).await);
        }
    }

    /// Waits until this replica gains or loses the Lease. Returns whether it leads now.
    async fn await_leadership_change(&self, server: &Server) -> anyhow::Result<bool> {
        create_missing_lease(server).await?;
        let build_manager = || {
            LeaseManagerBuilder::new(server.cluster.client(), &server.settings.name)
                .with_namespace(&server.settings.namespace)
                .with_create_mode(LeaseCreateMode::UseExistent)
                .with_duration(LEASE_SECONDS)
                .with_grace(RENEW_BEFORE_SECONDS)
                .build()
        };
        let lease = self.lease.get_or_try_init(build_manager).await?;
        Ok(lease.changed().await?)
    }
}

/// Creates the Lease if it is missing. The chart has one, but Argo CD 3 does not apply it.
async fn create_missing_lease(server: &Server) -> anyhow::Result<()> {
    let Settings { name, namespace, .. } = &server.settings;
    let leases = Collection::new(LEASE_API_VERSION, Some(namespace), "leases");
    if server.cluster.get(&leases, name).await?.is_none() {
        server
            .apply_in_our_namespace(json!({"apiVersion": LEASE_API_VERSION, "kind": "Lease"}), name)
            .await?;
        tracing::info!("created the Lease");
    }
    Ok(())
}
