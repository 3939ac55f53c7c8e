//! The chart under real Helm. There is no kubelet, so Pods are processes that get the arguments, the
//! environment and the ServiceAccount of the Deployment or the Job.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};

use k8s_openapi::ByteString;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};

use super::nat::Nat;
use super::service::Service;
use super::{ControlPlane, Output, Process, binary, crds, eventually, until, url};

pub const NAMESPACE: &str = "linode-migrate";
pub const CHART: &str = "charts/linode-migrate";
pub const SERVICE_HOST: &str = "linode-migrate.linode-migrate.svc";
const NAME: &str = "linode-migrate";

type Runtime = Box<dyn Fn(&Value, &Path) -> Command + Send>;

pub struct Pod {
    pub process: Process,
    pub https: SocketAddr,
    health: SocketAddr,
}

impl Pod {
    /// The whole answer from the plain port. Empty if nothing listens.
    pub fn get(&self, path: &str) -> String {
        let mut answer = String::new();
        if let Ok(mut stream) = TcpStream::connect(self.health) {
            drop(
                write!(stream, "GET {path} HTTP/1.1\r\nhost: pod\r\nconnection: close\r\n\r\n")
                    .and_then(|()| stream.read_to_string(&mut answer)),
            );
        }
        answer
    }

    pub fn is_leader(&self) -> bool {
        self.get("/metrics").lines().any(|line| line == "linode_migrate_leader 1")
    }
}

pub struct Release {
    pub pods: Mutex<Vec<Pod>>,
    /// Pods that start from now on reach the API server through it.
    pub nat: Mutex<Option<Nat>>,
    /// Makes the command of each container that starts from now on, given the Pod's spec and its kubeconfig.
    pub runtime: Mutex<Option<Runtime>>,
    template: Mutex<Value>,
    service: Service,
    started: AtomicU8,
    cluster: Arc<ControlPlane>,
}

impl Release {
    /// Installs into a namespace that enforces restricted Pod Security. `values` are further Helm arguments.
    pub fn install(cluster: &Arc<ControlPlane>, values: &str) -> Self {
        let release = Self::without_pods(cluster, values);
        release.roll_out();
        release
    }

    pub fn without_pods(cluster: &Arc<ControlPlane>, values: &str) -> Self {
        Self::of_chart(cluster, CHART, values)
    }

    /// No Pod yet. An upgrade leads to our own chart.
    pub fn of_chart(cluster: &Arc<ControlPlane>, chart: &str, values: &str) -> Self {
        Self::chart(cluster, chart, values, Service::relayed)
    }

    /// No Pod yet. Its one replica will listen on the Service's own address.
    #[allow(dead_code, reason = "the benchmarks use it")]
    pub fn without_relay(cluster: &Arc<ControlPlane>) -> Self {
        Self::chart(cluster, CHART, "--set replicas=1,port=9443", Service::direct)
    }

    fn chart(
        cluster: &Arc<ControlPlane>,
        chart: &str,
        values: &str,
        service: fn(SocketAddr) -> Service,
    ) -> Self {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        cluster.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}));
        cluster.helm(&format!("install {NAME} {chart} -n {NAMESPACE} {values}")).ok();
        Self::behind(cluster, service)
    }

    /// The release that someone else has installed. No Pod yet.
    pub fn installed(cluster: &Arc<ControlPlane>) -> Self {
        Self::behind(cluster, Service::relayed)
    }

    fn behind(cluster: &Arc<ControlPlane>, service: fn(SocketAddr) -> Service) -> Self {
        let spec = &cluster.api.get("Service", NAME)["spec"];
        let address = format!("{}:{}", spec["clusterIP"].as_str().unwrap(), spec["ports"][0]["port"]);
        let service = service(address.parse().unwrap());
        Self {
            pods: Mutex::default(),
            nat: Mutex::default(),
            runtime: Mutex::default(),
            template: Mutex::default(),
            service,
            started: AtomicU8::new(1),
            cluster: cluster.clone(),
        }
    }

    pub fn upgrade(&self, values: &str) {
        self.cluster.helm(&format!("upgrade {NAME} {CHART} -n {NAMESPACE} --reuse-values {values}")).ok();
        self.roll_out();
    }

    pub fn try_uninstall(&self, args: &str) -> Output {
        self.cluster.helm(format!("uninstall {NAME} -n {NAMESPACE} {args}").trim())
    }

    pub fn uninstall(&self) {
        self.try_uninstall("").ok();
        self.kill_all();
    }

    /// Makes the running Pods match the Deployment, and waits until the webhook has taken effect.
    pub fn roll_out(&self) {
        let spec = &self.cluster.api.get("Deployment", NAME)["spec"];
        let changed = std::mem::replace(&mut *self.template.lock().unwrap(), spec["template"].clone())
            != spec["template"];
        let outdated = if changed { self.pods.lock().unwrap().len() } else { 0 };
        while json!(self.pods.lock().unwrap().len() - outdated) != spec["replicas"] {
            self.start_pod();
        }
        (0..outdated).for_each(|_| self.stop_pod(0));
        self.await_webhook();
    }

    pub fn await_webhook(&self) {
        let api = self.cluster.api.as_manager("linode-migrate-probe");
        let crd = crds::affected(crds::Side::After).next().unwrap();
        let path = format!(
            "{}/{}?dryRun=All",
            url("CustomResourceDefinition"),
            crd["metadata"]["name"].as_str().unwrap()
        );
        until("the webhook answers", || {
            api.send("APPLY", &path, Some(crd)).is_err_and(|error| error.contains("probe reached"))
        });
        // The validating configuration gets its bundle second. Nothing can be asked of it that mutation would pass.
        let trusted =
            |configuration: &Value| configuration["webhooks"][0]["clientConfig"]["caBundle"].is_string();
        api.until("ValidatingWebhookConfiguration", NAME, "has a CA bundle", trusted);
    }

    pub fn start_pod(&self) {
        let mut pod = self.spawn_pod();
        until("a Pod is ready", || {
            pod.process.assert_running();
            pod.get("/readyz").starts_with("HTTP/1.1 200")
        });
        self.service.endpoints.lock().unwrap().push(pod.https);
        self.pods.lock().unwrap().push(pod);
    }

    /// A Pod that the Service does not know of.
    pub fn spawn_pod(&self) -> Pod {
        let template = &self.cluster.api.get("Deployment", NAME)["spec"]["template"];
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let address = self.service.pod_address().unwrap_or(self.cluster.address(2, number).into());
        let port = |index: usize| {
            SocketAddr::from((
                address,
                serde_json::from_value(
                    template["spec"]["containers"][0]["ports"][index]["containerPort"].clone(),
                )
                .unwrap(),
            ))
        };
        let process = Process::spawn(
            &mut self.container(template, address),
            self.cluster.dir().join(format!("pod-{number}.log")),
        );
        Pod { process, https: port(0), health: port(1) }
    }

    /// As on eviction: SIGTERM first, and the endpoint goes a moment later.
    pub fn stop_pod(&self, index: usize) {
        let mut pod = self.pods.lock().unwrap().remove(index);
        pod.process.terminate();
        until("the Pod drains", || !pod.get("/readyz").starts_with("HTTP/1.1 200"));
        self.service.endpoints.lock().unwrap().retain(|endpoint| *endpoint != pod.https);
        assert_eq!(eventually("the Pod ends", || pod.process.exit_code()), 0, "{}", pod.process.log());
    }

    pub fn kill_pod(&self, index: usize) {
        let pod = self.pods.lock().unwrap().remove(index);
        self.service.endpoints.lock().unwrap().retain(|endpoint| *endpoint != pod.https);
    }

    pub fn kill_all(&self) {
        self.service.endpoints.lock().unwrap().clear();
        self.pods.lock().unwrap().clear();
    }

    /// Keeps every replica from leading for that long, and so the controller from running.
    pub fn hold_lease(&self, seconds: u32) {
        let now = jiff::Timestamp::now().strftime("%FT%T.000000Z").to_string();
        let held = json!({"holderIdentity": "test", "leaseDurationSeconds": seconds, "acquireTime": now, "renewTime": now});
        self.cluster.api.patch("Lease", NAME, &json!({"spec": held}));
    }

    /// Trusts what the API server trusts.
    pub fn client_tls(&self) -> Arc<ClientConfig> {
        let mut configuration = self.cluster.api.get("MutatingWebhookConfiguration", NAME);
        let ByteString(bundle) =
            serde_json::from_value(configuration["webhooks"][0]["clientConfig"]["caBundle"].take()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&bundle).unwrap()).unwrap();
        #[expect(deprecated, reason = "ring is the provider that the server uses")]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        Arc::new(
            builder
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth(),
        )
    }

    pub fn leader(&self) -> usize {
        eventually("a Pod leads", || self.pods.lock().unwrap().iter().position(Pod::is_leader))
    }

    pub fn logs(&self) -> String {
        self.pods.lock().unwrap().iter().map(|pod| pod.process.log()).collect()
    }

    /// Turns the Job on with these further values, and runs its Pod to the end.
    pub fn run_job(&self, values: &str) -> Output {
        self.upgrade(&format!("--set migrator.enabled=true {values}"));
        self.run_job_again()
    }

    pub fn run_job_again(&self) -> Output {
        let jobs = self.cluster.api.list("Job");
        let [job] =
            &jobs.iter().filter(|job| job["metadata"]["deletionTimestamp"].is_null()).collect::<Vec<_>>()[..]
        else {
            panic!("{jobs:?}")
        };
        self.run_pod_of(job)
    }

    pub fn run_pod_of(&self, job: &Value) -> Output {
        println!("(the Job {} runs)", job["metadata"]["name"]);
        Output::from(self.container(&job["spec"]["template"], Ipv4Addr::LOCALHOST.into()).output().unwrap())
            .shown()
    }

    fn container(&self, template: &Value, address: IpAddr) -> Command {
        // The API server judges the Pod against the namespace's Pod Security level.
        let pod = json!({"metadata": {"name": "pod"}, "spec": template["spec"]});
        self.cluster.api.send("POST", &format!("{}?dryRun=All", url("Pod")), Some(&pod)).unwrap();

        let container = &template["spec"]["containers"][0];
        let mut args: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
        let account = template["spec"]["serviceAccountName"].as_str().unwrap();
        let kubeconfig = self.cluster.kubeconfig_of(NAMESPACE, account);
        self.nat.lock().unwrap().iter().for_each(|nat| nat.reroute(&kubeconfig));
        let mut command = self.cluster.command(binary());
        command.env("KUBECONFIG", &kubeconfig);
        if let Some(runtime) = &*self.runtime.lock().unwrap() {
            command = runtime(&template["spec"], &kubeconfig);
        }
        for variable in container["env"].as_array().into_iter().flatten() {
            assert_eq!(variable["valueFrom"]["fieldRef"]["fieldPath"], "status.podIP");
            let name = variable["name"].as_str().unwrap();
            command.env(name, address.to_string());
            for arg in &mut args {
                *arg = arg.replace(&format!("$({name})"), &address.to_string());
            }
        }
        command.args(args);
        command
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if let (true, Ok(pods)) = (std::thread::panicking(), self.pods.lock()) {
            pods.iter().for_each(|pod| println!("--- a Pod's log\n{}", pod.process.log()));
        }
    }
}
