//! Installs our Helm chart in a test cluster, with real Helm. That cluster has no kubelet, so `RunningChart` runs each Pod
//! as a local process, with the arguments, the environment and the ServiceAccount of the chart's Deployment or Job.
//! Each Pod listens on a loopback address of its own, and a TCP relay on the Service's ClusterIP plays kube-proxy.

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
use super::{ControlPlane, Output, Process, Role, binary, crds, eventually, until, url};

pub const NAMESPACE: &str = "linode-migrate";
pub const CHART: &str = "charts/linode-migrate";
pub const SERVICE_HOST: &str = "linode-migrate.linode-migrate.svc";
const NAME: &str = "linode-migrate";

/// Makes the command that runs a container, from the Pod's spec and the path of its kubeconfig.
type ContainerRuntime = Box<dyn Fn(&Value, &Path) -> Command + Send>;

pub struct Pod {
    pub process: Process,
    pub https: SocketAddr,
    health: SocketAddr,
}

impl Pod {
    /// Sends a GET to the health port, and returns the raw HTTP response. It is empty if nothing listens.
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

pub struct RunningChart {
    pub pods: Mutex<Vec<Pod>>,
    /// If set, Pods that start from now on reach the API server through this NAT.
    pub nat: Mutex<Option<Nat>>,
    /// If set, containers that start from now on are run by this, and not as our own binary.
    pub runtime: Mutex<Option<ContainerRuntime>>,
    /// The Pod template that the running Pods were started from.
    template: Mutex<Value>,
    service: Service,
    next_pod_number: AtomicU8,
    cluster: Arc<ControlPlane>,
}

/// Runs `helm install` into a new namespace that enforces restricted Pod Security.
pub fn helm_install(cluster: &ControlPlane, chart_path: &str, helm_args: &str) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": NAMESPACE, "labels": labels});
    cluster.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    cluster.helm(&format!("install {NAME} {chart_path} -n {NAMESPACE} {helm_args}")).succeeds();
}

impl RunningChart {
    /// Installs our chart, starts its Pods, and waits until the webhook answers.
    pub fn install(cluster: &Arc<ControlPlane>, helm_args: &str) -> Self {
        let chart = Self::install_without_pods(cluster, CHART, helm_args);
        chart.roll_out();
        chart
    }

    /// Installs the chart at `chart_path`, and leaves it to the test to call `roll_out`.
    pub fn install_without_pods(cluster: &Arc<ControlPlane>, chart_path: &str, helm_args: &str) -> Self {
        helm_install(cluster, chart_path, helm_args);
        Self::attach(cluster, Service::relayed)
    }

    /// Plays the kubelet for a chart that is installed already. Starts no Pod yet. `start_service` gets the Service's
    /// ClusterIP and port. Tests pass `Service::relayed`, and benchmarks pass `Service::direct`, which has no relay.
    pub fn attach(cluster: &Arc<ControlPlane>, start_service: fn(SocketAddr) -> Service) -> Self {
        let spec = &cluster.api.get("Service", NAME)["spec"];
        let address = format!("{}:{}", spec["clusterIP"].as_str().unwrap(), spec["ports"][0]["port"]);
        let service = start_service(address.parse().unwrap());
        Self {
            pods: Mutex::default(),
            nat: Mutex::default(),
            runtime: Mutex::default(),
            template: Mutex::default(),
            service,
            next_pod_number: AtomicU8::new(1),
            cluster: cluster.clone(),
        }
    }

    pub fn upgrade(&self, helm_args: &str) {
        self.cluster
            .helm(&format!("upgrade {NAME} {CHART} -n {NAMESPACE} --reuse-values {helm_args}"))
            .succeeds();
        self.roll_out();
    }

    pub fn try_uninstall(&self, args: &str) -> Output {
        self.cluster.helm(format!("uninstall {NAME} -n {NAMESPACE} {args}").trim())
    }

    pub fn uninstall(&self) {
        self.try_uninstall("").succeeds();
        self.kill_all();
    }

    /// Starts the Deployment's missing Pods, replaces those with an old template, and waits until the webhook answers.
    pub fn roll_out(&self) {
        let spec = &self.cluster.api.get("Deployment", NAME)["spec"];
        let old_template = std::mem::replace(&mut *self.template.lock().unwrap(), spec["template"].clone());
        let pod_count = || self.pods.lock().unwrap().len();
        let outdated_count = if old_template == spec["template"] { 0 } else { pod_count() };
        // As in a rolling update, the new Pods start before the outdated ones stop.
        let replicas: usize = serde_json::from_value(spec["replicas"].clone()).unwrap();
        while pod_count() - outdated_count < replicas {
            self.start_pod();
        }
        // `start_pod` appends, so the outdated Pods are the first in the list.
        for _ in 0..outdated_count {
            self.stop_pod(0);
        }
        self.await_webhook();
    }

    /// Waits until the API server calls our webhooks. To test that, it applies a CRD as a dry run, under the field
    /// manager `linode-migrate-probe`. Our mutating webhook refuses such a request with the message "probe reached".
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
        // The validating webhook never sees that request, as the mutating one has refused it. Wait for its CA bundle.
        let has_ca_bundle =
            |configuration: &Value| configuration["webhooks"][0]["clientConfig"]["caBundle"].is_string();
        api.until("ValidatingWebhookConfiguration", NAME, "has a CA bundle", has_ca_bundle);
    }

    /// Starts a Pod, waits until it is ready, and adds it to the Service's endpoints.
    pub fn start_pod(&self) {
        let mut pod = self.spawn_unready_pod();
        until("a Pod is ready", || {
            pod.process.assert_running();
            pod.get("/readyz").starts_with("HTTP/1.1 200")
        });
        self.service.endpoints.lock().unwrap().push(pod.https);
        self.pods.lock().unwrap().push(pod);
    }

    /// Starts a Pod's process, and neither waits for it nor adds it to the Service.
    pub fn spawn_unready_pod(&self) -> Pod {
        let template = &self.cluster.api.get("Deployment", NAME)["spec"]["template"];
        let number = self.next_pod_number.fetch_add(1, Ordering::Relaxed);
        let own_address = self.cluster.address(Role::Pod(number)).into();
        // A Service without a relay needs its one Pod to listen on the ClusterIP itself.
        let address = self.service.pod_address().unwrap_or(own_address);
        let container_port = |index: usize| {
            let port = &template["spec"]["containers"][0]["ports"][index]["containerPort"];
            SocketAddr::new(address, serde_json::from_value(port.clone()).unwrap())
        };
        let process = Process::spawn(
            &mut self.container_command(template, address),
            self.cluster.dir().join(format!("pod-{number}.log")),
        );
        Pod { process, https: container_port(0), health: container_port(1) }
    }

    /// Stops a Pod as an eviction does: SIGTERM first, and its endpoint is removed a moment later. Asserts exit code 0.
    pub fn stop_pod(&self, index: usize) {
        let mut pod = self.pods.lock().unwrap().remove(index);
        pod.process.terminate();
        until("the Pod drains", || !pod.get("/readyz").starts_with("HTTP/1.1 200"));
        self.service.endpoints.lock().unwrap().retain(|endpoint| *endpoint != pod.https);
        assert_eq!(eventually("the Pod ends", || pod.process.exit_code()), 0, "{}", pod.process.log());
    }

    /// Ends a Pod with SIGKILL, which dropping its `Process` sends.
    pub fn kill_pod(&self, index: usize) {
        let pod = self.pods.lock().unwrap().remove(index);
        self.service.endpoints.lock().unwrap().retain(|endpoint| *endpoint != pod.https);
    }

    pub fn kill_all(&self) {
        self.service.endpoints.lock().unwrap().clear();
        self.pods.lock().unwrap().clear();
    }

    /// Takes the leader election's Lease for that long, so that no replica leads and the controller does not run.
    pub fn hold_lease(&self, seconds: u32) {
        let now = jiff::Timestamp::now().strftime("%FT%T.000000Z").to_string();
        let held = json!({"holderIdentity": "test", "leaseDurationSeconds": seconds, "acquireTime": now, "renewTime": now});
        self.cluster.api.patch("Lease", NAME, &json!({"spec": held}));
    }

    /// A TLS client that trusts the webhook configuration's CA bundle, as the API server does.
    pub fn client_tls(&self) -> Arc<ClientConfig> {
        let mut configuration = self.cluster.api.get("MutatingWebhookConfiguration", NAME);
        let ByteString(bundle) =
            serde_json::from_value(configuration["webhooks"][0]["clientConfig"]["caBundle"].take()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&bundle).unwrap()).unwrap();
        #[expect(deprecated, reason = "rustls deprecates its ring backend, which the server is built with")]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        Arc::new(
            builder
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth(),
        )
    }

    /// The index in `pods` of the leader, once there is one.
    pub fn leader_index(&self) -> usize {
        eventually("a Pod leads", || self.pods.lock().unwrap().iter().position(Pod::is_leader))
    }

    pub fn logs(&self) -> String {
        self.pods.lock().unwrap().iter().map(|pod| pod.process.log()).collect()
    }

    /// Turns on the chart's migrator Job with these further Helm arguments, and runs its Pod to the end.
    pub fn run_job(&self, helm_args: &str) -> Output {
        self.upgrade(&format!("--set migrator.enabled=true {helm_args}"));
        self.run_existing_job()
    }

    /// Runs a Pod of the one Job that exists, to its end.
    pub fn run_existing_job(&self) -> Output {
        let mut jobs = self.cluster.api.list("Job");
        jobs.retain(|job| job["metadata"]["deletionTimestamp"].is_null());
        let [job] = &jobs[..] else { panic!("{jobs:?}") };
        self.run_pod_of(job)
    }

    pub fn run_pod_of(&self, job: &Value) -> Output {
        println!("(the Job {} runs)", job["metadata"]["name"]);
        Output::from(
            self.container_command(&job["spec"]["template"], Ipv4Addr::LOCALHOST.into()).output().unwrap(),
        )
        .printed()
    }

    /// The command that runs a Pod template's container, with `address` as the Pod's IP.
    fn container_command(&self, template: &Value, address: IpAddr) -> Command {
        let pod_spec = &template["spec"];
        self.assert_passes_pod_security(pod_spec);
        let kubeconfig =
            self.cluster.kubeconfig_of(NAMESPACE, pod_spec["serviceAccountName"].as_str().unwrap());
        if let Some(nat) = &*self.nat.lock().unwrap() {
            nat.reroute(&kubeconfig);
        }
        let mut command = if let Some(runtime) = &*self.runtime.lock().unwrap() {
            runtime(pod_spec, &kubeconfig)
        } else {
            let mut our_binary = self.cluster.command(binary());
            our_binary.env("KUBECONFIG", &kubeconfig);
            our_binary
        };
        add_env_and_args(&mut command, &pod_spec["containers"][0], address);
        command
    }

    /// Creates the Pod as a dry run, which fails if it violates the namespace's Pod Security level.
    fn assert_passes_pod_security(&self, pod_spec: &Value) {
        let pod = json!({"metadata": {"name": "pod"}, "spec": pod_spec});
        self.cluster.api.send("POST", &format!("{}?dryRun=All", url("Pod")), Some(&pod)).unwrap();
    }
}

/// Expands `$(NAME)` in the arguments, as the kubelet does. The only variable supported is the Pod's IP.
fn add_env_and_args(command: &mut Command, container: &Value, pod_ip: IpAddr) {
    let mut args: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    for variable in container["env"].as_array().into_iter().flatten() {
        assert_eq!(variable["valueFrom"]["fieldRef"]["fieldPath"], "status.podIP");
        let name = variable["name"].as_str().unwrap();
        command.env(name, pod_ip.to_string());
        for arg in &mut args {
            *arg = arg.replace(&format!("$({name})"), &pod_ip.to_string());
        }
    }
    command.args(args);
}

impl Drop for RunningChart {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(pods) = self.pods.lock()
        {
            pods.iter().for_each(|pod| println!("--- a Pod's log\n{}", pod.process.log()));
        }
    }
}
