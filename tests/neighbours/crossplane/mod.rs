//! Real Crossplane: its chart, its RBAC manager and its package manager.

mod packages;
mod tenants;
pub mod window;

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;

use harness::service::Service;
use harness::{ControlPlane, Process, until};

use crate::kubelet::Deployment;
use crate::sandbox;

const NAMESPACE: &str = "crossplane-system";

/// Crossplane listens on every address, and its defaults are also the function's and the RBAC manager's.
const WEBHOOK_PORT: u16 = 19443;
const METRICS_PORT: u16 = 18080;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    One = 1,
    Two = 2,
}

pub struct Crossplane {
    processes: Vec<Process>,
    webhooks: Option<Service>,
    cluster: Arc<ControlPlane>,
}

impl Crossplane {
    pub fn install(cluster: &Arc<ControlPlane>, version: Version) -> Self {
        let mut crossplane = Self { processes: Vec::new(), webhooks: None, cluster: cluster.clone() };
        crossplane.switch_to(version);
        crossplane
    }

    pub fn switch_to(&mut self, version: Version) {
        let (cluster, variable) = (&*self.cluster, format!("CROSSPLANE{}", version as u8));
        let (program, source) =
            (sandbox::path(&variable), sandbox::path(&format!("{variable}_SOURCE")).join("cluster"));
        self.processes.clear();
        let chart = source.join("charts/crossplane");
        let values =
            format!("leaderElection=false,rbacManager.leaderElection=false,webhooks.port={WEBHOOK_PORT}");
        cluster
            .helm(&format!(
                "upgrade --install crossplane {} -n {NAMESPACE} --create-namespace --set {values}",
                chart.display()
            ))
            .succeeds();

        let core = Deployment::awaited(&cluster.api, NAMESPACE, "crossplane");
        // Only version 2 can be told where these are. The script has put those of version 1 in their place.
        core.initialize(cluster, &program, |command| {
            command
                .env("CRDS_PATH", source.join("crds"))
                .env("WEBHOOK_CONFIGS_PATH", source.join("webhookconfigurations"))
        });
        let cache = cluster.dir().join(&variable);
        std::fs::create_dir(&cache).unwrap();
        let rbac = Deployment::awaited(&cluster.api, NAMESPACE, "crossplane-rbac-manager");
        self.processes.push(rbac.start(cluster, &program, |command| command));
        self.processes.push(core.start(cluster, &program, |command| {
            command.env("METRICS_PORT", METRICS_PORT.to_string()).env("XPKG_CACHE_DIR", cache)
        }));

        let pod = SocketAddr::from((Ipv4Addr::LOCALHOST, WEBHOOK_PORT));
        self.webhooks.get_or_insert_with(|| {
            let url = format!("/api/v1/namespaces/{NAMESPACE}/services/crossplane-webhooks");
            let spec = &cluster.api.send("GET", &url, None).unwrap()["spec"];
            let address = format!("{}:{}", spec["clusterIP"].as_str().unwrap(), spec["ports"][0]["port"]);
            let service = Service::relayed(address.parse().unwrap());
            service.endpoints.lock().unwrap().push(pod);
            service
        });
        until("Crossplane serves its webhooks", || {
            self.processes.iter_mut().for_each(Process::assert_running);
            TcpStream::connect(pod).is_ok()
        });
    }
}
