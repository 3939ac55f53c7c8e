//! Choosing the replica that runs the controller. Nothing here can stop the webhooks.

use std::time::Duration;

use kube_lease_manager::{LeaseCreateMode, LeaseManager, LeaseManagerBuilder};
use serde_json::json;
use tokio::sync::{OnceCell, watch};

use super::{Server, Settings};
use crate::client::Collection;

const LEASE_SECONDS: u64 = 20;
const RENEW_BEFORE_SECONDS: u64 = 10;
const RETRY: Duration = Duration::from_secs(2);
const LEASES: &str = "coordination.k8s.io/v1";

#[derive(Default)]
pub struct Election {
    lease: OnceCell<LeaseManager>,
    /// A leader that cannot renew stays leader until it sees another. Two at once only waste requests.
    pub leading: watch::Sender<bool>,
}

impl Election {
    pub async fn campaign(&self, server: &Server) {
        loop {
            match self.next_change(server).await {
                Ok(leading) => drop(self.leading.send_replace(leading)),
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot use the Lease, and will retry");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    /// Gives the Lease up, so that the next leader need not wait for it to expire.
    pub async fn resign(&self) {
        if let Some(lease) = self.lease.get() {
            drop(tokio::time::timeout(Duration::from_secs(5), lease.release()).await);
        }
    }

    async fn next_change(&self, server: &Server) -> anyhow::Result<bool> {
        create_missing_lease(server).await?;
        let join = || {
            LeaseManagerBuilder::new(server.cluster.client(), &server.settings.name)
                .with_namespace(&server.settings.namespace)
                .with_create_mode(LeaseCreateMode::UseExistent)
                .with_duration(LEASE_SECONDS)
                .with_grace(RENEW_BEFORE_SECONDS)
                .build()
        };
        Ok(self.lease.get_or_try_init(join).await?.changed().await?)
    }
}

/// Argo CD 3 leaves the chart's Lease out.
async fn create_missing_lease(server: &Server) -> anyhow::Result<()> {
    let (cluster, Settings { name, namespace, .. }) = (&server.cluster, &server.settings);
    if cluster.get(&Collection::new(LEASES, Some(namespace), "leases"), name).await?.is_none() {
        server.apply_own(json!({"apiVersion": LEASES, "kind": "Lease"}), name).await?;
        tracing::info!("created the Lease");
    }
    Ok(())
}
