//! The image through a registry, and the chart's containers on nothing but its files.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::*;
use serde_json::{Value, json};

use crate::{ROOT, shell};

const ACCOUNT: &str = "var/run/secrets/kubernetes.io/serviceaccount";
/// Takes the root, the account's folder, the user and the group, and then the command.
const ENTER: &str = r#"
    mount --bind "$1" "$1" && mount -o remount,bind,ro "$1" && mount --bind -o ro "$2" "$1/$0" &&
    exec unshare --root="$1" --setuid="$3" --setgid="$4" "${@:5}""#;

#[test]
fn the_charts_server_and_job_run_from_the_pulled_image_alone() {
    let cluster = ControlPlane::start();
    let (api, dir) = (&cluster.api, cluster.dir());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut serve = Command::new("crane");
    let _registry =
        Process::spawn(serve.args(["registry", "serve", "--address", &address]), dir.join("registry.log"));
    until("the registry listens", || TcpStream::connect(&address).is_ok());

    step("The README's command");
    let (repository, readme) = (format!("{address}/team/linode-migrate"), include_str!("../../README.md"));
    let line = readme.lines().find(|line| line.starts_with("scripts/image")).unwrap();
    shell(ROOT.as_ref(), line, &[("IMAGE", &repository)]).succeeds();
    shell(ROOT.as_ref(), line, &[("IMAGE", "team/linode-migrate")]).exits(2).says("Write HOST/PATH");

    crds::install(&cluster, Side::Before);
    let provider = Provider::start(api, Side::Before);
    let release = RunningChart::install_without_pods(
        &cluster,
        harness::CHART,
        &format!("--set image.repository={repository}"),
    );
    let image =
        api.get("Deployment", "linode-migrate")["spec"]["template"]["spec"]["containers"][0]["image"].take();
    let pulled = Pulled::from(dir, image.as_str().unwrap());
    let root = pulled.root.clone();
    *release.runtime.lock().unwrap() = Some(Box::new(move |pod, kubeconfig| pulled.command(pod, kubeconfig)));
    release.roll_out();
    let server = release.pods.lock().unwrap()[0].process.id();
    let status = fs::read_to_string(format!("/proc/{server}/status")).unwrap();
    assert!(
        status.contains("Uid:\t65532\t65532") && status.contains("CapEff:\t0000000000000000"),
        "{status}"
    );
    assert_eq!(fs::read_link(format!("/proc/{server}/root")).unwrap(), root);

    step("The window");
    let scene = Scene { release, provider, cluster: cluster.clone() };
    scene.database(&old_database("MySQL", "orders"), "");
    scene.database(&mysql_v2_with_window("carts", MAP_WINDOW), "");
    assert_eq!(scene.provider.take_ledger(), ["create orders", "create carts"]);
    scene.switch_to(Side::After);
    cluster.apply("", &estate::manifest("logs")).denied("`region: de-fra-2`");
    scene.release.run_job("").succeeds().says("1 forwarding");
    assert_eq!(api.get("MySQLv2", "carts")["spec"]["forProvider"]["updates"], yaml(LIST_WINDOW));
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
    scene.release.stop_pod(0);
}

struct Pulled {
    name: String,
    root: PathBuf,
    config: Value,
}

impl Pulled {
    fn from(dir: &Path, name: &str) -> Self {
        let crane = |line: &str| shell(dir, line, &[("IMAGE", name)]).succeeds();
        crane(r#"crane validate --remote "$IMAGE""#);
        let files = crane(r#"mkdir root; crane export "$IMAGE" - | tar -xv -C root"#);
        assert_eq!(files.stdout, "LICENSE\nlinode-migrate\n");
        fs::create_dir_all(dir.join("root").join(ACCOUNT)).unwrap();
        let config = crane(r#"crane config "$IMAGE""#).json()["config"].take();
        Self { name: name.to_owned(), root: dir.join("root"), config }
    }

    /// What a kubelet makes of the Pod, without `/proc`, `/dev` and `/etc`.
    fn command(&self, pod: &Value, kubeconfig: &Path) -> Command {
        let (container, security) = (&pod["containers"][0], &pod["securityContext"]);
        assert_eq!((&container["image"], &container["command"]), (&json!(self.name), &Value::Null));
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        assert_eq!(self.config["User"], format!("{}:{}", security["runAsUser"], security["runAsGroup"]));

        let access = yaml(&fs::read_to_string(kubeconfig).unwrap());
        let (cluster, account) = (&access["clusters"][0]["cluster"], kubeconfig.with_extension("account"));
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        fs::create_dir_all(&account).unwrap();
        fs::copy(text(&cluster["certificate-authority"]), account.join("ca.crt")).unwrap();
        fs::write(account.join("token"), text(&access["users"][0]["user"]["token"])).unwrap();
        fs::write(account.join("namespace"), NAMESPACE).unwrap();
        let server = text(&cluster["server"]);
        let (host, port) = server.trim_start_matches("https://").split_once(':').unwrap();

        let mut command = Command::new("unshare");
        command.env_clear().envs([("KUBERNETES_SERVICE_HOST", host), ("KUBERNETES_SERVICE_PORT", port)]);
        command.args(["--mount", "bash", "-c", ENTER, ACCOUNT]).args([&self.root, &account]);
        command.args(["runAsUser", "runAsGroup"].map(|id| security[id].to_string()));
        command.args(self.config["Entrypoint"].as_array().unwrap().iter().map(text));
        command
    }
}
