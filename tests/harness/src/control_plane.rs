//! A test cluster: etcd, kube-apiserver and optionally the garbage collector, as child processes. Each cluster claims
//! the loopback range 127.N.0.0/16 for itself, so that tests can run side by side on the same ports.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::json;
use tempfile::TempDir;

use super::{Api, Output, Process, until};

/// Listening on this port claims a /16. All four ports are below the ephemeral range, so that no outgoing connection
/// can take one.
const CLAIM_PORT: u16 = 16440;
const ETCD_PORT: u16 = 16441;
const PEER_PORT: u16 = 16442;
const API_PORT: u16 = 16443;
/// The values of N in 127.N.0.0/16. Their count limits how many clusters can run at once.
const SECOND_OCTETS: std::ops::Range<u8> = 77..200;

/// The path of etcd, kubectl, Helm or a Kubernetes server. The first call installs them if they are missing.
pub fn program(name: &str) -> PathBuf {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/control-plane");
        Output::from(Command::new(script).output().unwrap()).succeeds().stdout.trim().into()
    });
    DIRECTORY.join(name)
}

/// The fields drop in this order, so the processes end before `host` gives up their addresses and their folder.
pub struct ControlPlane {
    pub api: Api,
    garbage_collector: Mutex<Option<Process>>,
    server: Mutex<Option<Process>>,
    _etcd: Process,
    host: Host,
}

/// What listens on an address of a control plane's range.
#[derive(Clone, Copy)]
pub enum Role {
    /// The API server and etcd.
    Server,
    /// The start of the range from which Services get their ClusterIP.
    Services,
    Pod(u8),
    /// A server of the test's own, such as a proxy or a registry.
    Helper,
}

/// The claimed /16 of loopback addresses, and a folder for certificates, data and logs.
struct Host {
    claim: TcpListener,
    dir: TempDir,
    /// Further flags for the API server.
    flags: &'static [&'static str],
}

/// Claims the first /16 that no other control plane has. The claim lasts until the listener is dropped.
fn claim_range() -> TcpListener {
    for second_octet in SECOND_OCTETS {
        let address = Ipv4Addr::new(127, second_octet, 0, 1);
        let Ok(claim) = TcpListener::bind((address, CLAIM_PORT)) else { continue };
        // The servers of a killed test can outlive its claim.
        if [ETCD_PORT, API_PORT].iter().all(|port| TcpListener::bind((address, *port)).is_ok()) {
            return claim;
        }
    }
    panic!("every loopback range is taken")
}

/// The admin's token must be random, because other users of the machine can reach loopback. `RandomState` is seeded so.
fn random_token(dir: &Path) -> String {
    format!("{:x}", RandomState::new().hash_one(dir))
}

impl Host {
    fn address(&self, role: Role) -> Ipv4Addr {
        let std::net::IpAddr::V4(claimed) = self.claim.local_addr().unwrap().ip() else { unreachable!() };
        let (subnet, host) = match role {
            Role::Server => (0, 1),
            Role::Services => (1, 0),
            Role::Pod(number) => (2, number),
            Role::Helper => (3, 1),
        };
        Ipv4Addr::new(127, claimed.octets()[1], subnet, host)
    }

    fn start_etcd(&self) -> Process {
        let address = self.address(Role::Server);
        let dir = self.dir.path();
        let client = format!("http://{address}:{ETCD_PORT}");
        let peer = format!("http://{address}:{PEER_PORT}");
        let mut command = Command::new(program("etcd"));
        command.env_clear().current_dir(dir).args([
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
            "--unsafe-no-fsync".to_owned(),
        ]);
        Process::spawn(&mut command, dir.join("etcd.log"))
    }

    fn start_server(&self) -> Process {
        let address = self.address(Role::Server);
        let dir = self.dir.path();
        let mut command = Command::new(program("kube-apiserver"));
        command.env_clear().current_dir(dir).args([
            &format!("--etcd-servers=http://{address}:{ETCD_PORT}"),
            &format!("--bind-address={address}"),
            &format!("--advertise-address={address}"),
            &format!("--secure-port={API_PORT}"),
            // The API server dials a webhook's ClusterIP, so these must be loopback addresses too.
            &format!("--service-cluster-ip-range={}/24", self.address(Role::Services)),
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--endpoint-reconciler-type=none",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            "--service-account-issuer=https://127.0.0.1",
        ]);
        Process::spawn(command.args(self.flags), dir.join("kube-apiserver.log"))
    }

    fn write_kubeconfig_for(&self, namespace: &str, name: &str, token: &str) -> PathBuf {
        let dir = self.dir.path();
        let url = format!("https://{}:{API_PORT}", self.address(Role::Server));
        let server = json!({"server": url, "certificate-authority": dir.join("server.crt")});
        write_kubeconfig(&dir.join(format!("{name}.kubeconfig")), &server, namespace, token)
    }
}

pub fn write_kubeconfig(path: &Path, cluster: &serde_json::Value, namespace: &str, token: &str) -> PathBuf {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
    });
    fs::write(path, config.to_string()).unwrap();
    path.to_owned()
}

impl ControlPlane {
    pub fn start() -> Arc<Self> {
        Self::start_with(&[])
    }

    /// With further flags for the API server.
    pub fn start_with(flags: &'static [&'static str]) -> Arc<Self> {
        let host = Host { claim: claim_range(), dir: TempDir::new().unwrap(), flags };
        let address = host.address(Role::Server);
        let dir = host.dir.path();

        let identity = rcgen::generate_simple_self_signed([address.to_string()]).unwrap();
        fs::write(dir.join("server.crt"), identity.cert.pem()).unwrap();
        fs::write(dir.join("server.key"), identity.signing_key.serialize_pem()).unwrap();
        let token = random_token(dir);
        fs::write(dir.join("tokens.csv"), format!("{token},admin,admin,system:masters\n")).unwrap();

        let cluster = Self {
            _etcd: host.start_etcd(),
            server: Mutex::new(Some(host.start_server())),
            api: Api::connect(&host.write_kubeconfig_for("default", "admin", &token)),
            garbage_collector: Mutex::default(),
            host,
        };
        cluster.await_server();
        Arc::new(cluster)
    }

    fn await_server(&self) {
        until("the API server is ready", || {
            self.server.lock().unwrap().as_mut().unwrap().assert_running();
            ["/readyz", "/api/v1/namespaces/default"]
                .iter()
                .all(|path| self.api.send("GET", path, None).is_ok())
        });
    }

    pub fn restart_server(&self, while_down: impl FnOnce()) {
        drop(self.server.lock().unwrap().take());
        while_down();
        *self.server.lock().unwrap() = Some(self.host.start_server());
        self.await_server();
    }

    /// Drops all history, so that no watch or list can go on from where it was.
    #[allow(dead_code, reason = "the soak uses it")]
    pub fn compact_etcd(&self) {
        let revision = self.api.send("GET", "/api/v1/namespaces?limit=1", None).unwrap();
        let revision = revision["metadata"]["resourceVersion"].as_str().unwrap();
        let mut etcdctl = self.command(program("etcd").canonicalize().unwrap().with_file_name("etcdctl"));
        etcdctl.arg(format!("--endpoints=http://{}:{ETCD_PORT}", self.address(Role::Server)));
        Output::from(etcdctl.args(["compact", revision]).output().unwrap()).succeeds();
    }

    /// Starts kube-controller-manager. Create the CRDs first, because it looks for new kinds only twice a minute.
    pub fn start_garbage_collector(&self) {
        let mut command = self.command(program("kube-controller-manager"));
        command.arg("--kubeconfig").arg(self.dir().join("admin.kubeconfig"));
        command.args([
            "--controllers=garbagecollector,clusterrole-aggregation",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
        ]);
        *self.garbage_collector.lock().unwrap() =
            Some(Process::spawn(&mut command, self.dir().join("kube-controller-manager.log")));
    }

    /// Waits until the collector has caught up: deletes an owner, and waits for its dependent to go.
    pub fn await_garbage_collection(&self) {
        let config_map = |metadata| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        let owner = self.api.create(&config_map(json!({"name": "owner"})));
        let uid = &owner["metadata"]["uid"];
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid});
        self.api.create(&config_map(json!({"name": "canary", "ownerReferences": [reference]})));
        self.api.delete("ConfigMap", "owner");
        until("garbage is collected", || self.api.find("ConfigMap", "canary").is_none());
    }

    pub fn dir(&self) -> &Path {
        self.host.dir.path()
    }

    pub fn address(&self, role: Role) -> Ipv4Addr {
        self.host.address(role)
    }

    pub fn server_address(&self) -> std::net::SocketAddr {
        (self.address(Role::Server), API_PORT).into()
    }

    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let granted = self.api.send("POST", &path, Some(&json!({"spec": {}}))).unwrap();
        self.host.write_kubeconfig_for(namespace, account, granted["status"]["token"].as_str().unwrap())
    }
}
