//! The test harness for `linode-migrate`: a throwaway cluster (`ControlPlane`), our Helm chart in it (`RunningChart`),
//! a test provider on a fake cloud (`Provider`), and a throwaway directory of manifests (`files`). `Scene` combines
//! the first three. This file also has the polling functions, and shortcuts for commands and JSON.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::missing_panics_doc)]

mod api;
mod chart;
pub mod composite;
mod control_plane;
pub mod crds;
pub mod estate;
pub mod files;
pub mod https;
pub mod nat;
pub mod packs;
mod process;
pub mod provider;
pub mod proxy;
pub mod service;
pub mod source;
pub mod syncs;
mod terminal;
pub mod tunnel;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use self::api::{Api, RUNTIME, url};
pub use self::chart::{CHART, NAMESPACE, RunningChart, SERVICE_HOST, helm_install};
pub use self::control_plane::{ControlPlane, Role, program};
pub use self::crds::Side;
pub use self::process::{Output, Process};
pub use self::provider::Provider;
pub use self::terminal::Terminal;

/// The path of the program under test.
pub fn binary() -> String {
    std::env::var("CARGO_BIN_EXE_linode-migrate").expect("Cargo runs the tests")
}

/// The annotation that lets a protected object be deleted, as an argument of `kubectl annotate`.
pub const ALLOW_DELETION: &str = "linode-migrate/allow-deletion=true";

/// Only there to end a test that would hang. No test measures time.
const TIMEOUT: Duration = Duration::from_mins(2);

pub fn step(title: &str) {
    println!("\n=== {title}");
}

/// Polls until `probe` has an answer.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(TIMEOUT, what, probe)
}

#[track_caller]
pub fn until(what: &str, holds: impl FnMut() -> bool) {
    until_within(TIMEOUT, what, holds);
}

#[track_caller]
pub fn until_within(timeout: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    poll(timeout, what, || holds().then_some(()));
}

#[track_caller]
fn poll<T>(timeout: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + timeout;
    loop {
        let started = Instant::now();
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        // A slow probe would otherwise take the cores from what it waits for.
        std::thread::sleep((started.elapsed() * 2).clamp(Duration::from_millis(100), Duration::from_secs(1)));
    }
}

/// Calls `work` with each number below `count`, on that many threads.
pub fn in_parallel(count: usize, threads: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..threads {
            let work = &work;
            scope.spawn(move || (first..count).step_by(threads).for_each(work));
        }
    });
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// `object` after a JSON merge patch, which is written in YAML.
pub fn merged(mut object: Value, patch: &str) -> Value {
    json_patch::merge(&mut object, &yaml(patch));
    object
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

/// The phase of an old kind's object in its handover, which moves its database to the new kind. Empty if it has none.
pub fn handover_phase(old: &Value) -> String {
    let mark: Value = serde_json::from_str(annotation(old, "linode-migrate/handover")).unwrap_or_default();
    mark["phase"].as_str().unwrap_or_default().to_owned()
}

/// Whether the object has the annotations that keep Helm, Argo CD and Flux from deleting it.
pub fn has_prune_exemptions(object: &Value) -> bool {
    annotation(object, "helm.sh/resource-policy") == "keep"
        && [source::GitOps::ArgoCd, source::GitOps::Flux]
            .iter()
            .all(|tool| tool.is_exempt_from_pruning(object))
}

/// The entry for one object in a JSON report.
#[track_caller]
pub fn report_entry<'a>(report: &'a Value, kind: &str, name: &str) -> &'a Value {
    let mut entries = report["objects"].as_array().unwrap().iter();
    entries
        .find(|entry| entry["kind"] == kind && entry["name"] == name)
        .unwrap_or_else(|| panic!("no {kind} {name} in {report:#}"))
}

/// Asserts that a JSON report shows the object as blocked, with a finding of `rule` whose fix contains `fix`.
#[track_caller]
pub fn assert_blocked(report: &Value, kind: &str, name: &str, rule: &str, fix: &str) {
    let entry = report_entry(report, kind, name);
    let explains =
        |finding: &Value| finding["rule"] == rule && finding["fix"].as_str().unwrap().contains(fix);
    assert!(
        entry["state"] == "blocked" && entry["findings"].as_array().unwrap().iter().any(explains),
        "{entry:#}"
    );
}

impl ControlPlane {
    /// A command for this cluster, which cannot reach any other.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.dir()).env("KUBECONFIG", self.dir().join("admin.kubeconfig"));
        command.envs(process::gogc_variable());
        command
    }

    fn run(&self, display_name: &str, path: impl AsRef<std::ffi::OsStr>, args: &str, input: &str) -> Output {
        println!("$ {display_name} {args}");
        let mut command = self.command(path);
        let mut child = command
            .env("PATH", program(""))
            .args(args.split_whitespace())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Output::from(child.wait_with_output().unwrap()).printed()
    }

    pub fn kubectl(&self, args: &str) -> Output {
        self.run("kubectl", program("kubectl"), args, "")
    }

    pub fn kubectl_with(&self, args: &str, input: &Value) -> Output {
        self.run("kubectl", program("kubectl"), args, &input.to_string())
    }

    /// `kubectl apply` with these further arguments.
    pub fn apply(&self, args: &str, manifest: &(impl ToString + ?Sized)) -> Output {
        self.run("kubectl", program("kubectl"), format!("apply -f - {args}").trim(), &manifest.to_string())
    }

    /// Runs a line of kubectl commands that we have printed, as a user would paste it.
    pub fn paste(&self, line: &str) -> Output {
        println!("$ {line}");
        let output = self.command("/bin/sh").env("PATH", program("")).args(["-c", line]).output();
        Output::from(output.unwrap()).printed()
    }

    pub fn helm(&self, args: &str) -> Output {
        self.run("helm", program("helm"), args, "")
    }

    /// Our binary, with an administrator's rights.
    pub fn tool(&self, args: &str) -> Output {
        self.run("linode-migrate", binary(), args, "")
    }

    pub fn convert(&self, manifest: &(impl ToString + ?Sized)) -> String {
        self.run("linode-migrate", binary(), "convert -", &manifest.to_string()).succeeds().stdout
    }
}

/// Sets `spec.package` of Crossplane's `Provider` object, after creating its CRD if needed. No controller acts on it.
pub fn set_package(cluster: &ControlPlane, package: &str) -> Output {
    let name = "providers.pkg.crossplane.io";
    if cluster.api.find("CustomResourceDefinition", name).is_none() {
        let group = format!("{{metadata: {{name: {name}}}, spec: {{group: pkg.crossplane.io}}}}");
        crds::create_or_replace(cluster, [&merged(crds::schemaless("Provider"), &group)]);
    }
    let provider = "{apiVersion: pkg.crossplane.io/v1, kind: Provider, metadata: {name: linode}}";
    cluster.apply("", &merged(yaml(provider), &format!("spec: {{package: 'example.org/{package}'}}")))
}

/// The usual start: the old provider at work, and the chart installed.
pub struct Scene {
    pub release: RunningChart,
    pub provider: Provider,
    pub cluster: std::sync::Arc<ControlPlane>,
}

impl Scene {
    pub fn new(values: &str) -> Self {
        let cluster = ControlPlane::start();
        crds::install(&cluster, Side::Before);
        let provider = Provider::start(&cluster.api, Side::Before);
        Self { release: RunningChart::install(&cluster, values), provider, cluster }
    }

    /// Changes the provider as Crossplane does: stop the old one, write the CRDs, start the new one.
    pub fn switch_to(&self, side: Side) {
        self.provider.stop();
        crds::install(&self.cluster, side);
        self.provider.restart(side);
    }

    /// Applies a database, and waits until the provider has made it.
    pub fn database(&self, manifest: &Value, args: &str) -> Value {
        self.cluster.apply(args, manifest).succeeds();
        self.ready(manifest["kind"].as_str().unwrap(), manifest["metadata"]["name"].as_str().unwrap())
    }

    pub fn ready(&self, kind: &str, name: &str) -> Value {
        self.cluster
            .api
            .until(kind, name, "is ready", |object| provider::condition(object, "Ready")["status"] == "True")
    }
}

/// A database of one of the replaced kinds, as people wrote it.
pub fn old_database(kind: &str, name: &str) -> Value {
    let engine = if kind == "MySQL" { "mysql/8.0.30" } else { "postgresql/13.2" };
    yaml(&format!(
        "{{apiVersion: database.linode.upbound.io/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {{
          forProvider: {{label: {name}, engineId: {engine}, region: us-sea, type: g6-nanode-1}},
          writeConnectionSecretToRef: {{namespace: default, name: {name}}}}}}}"
    ))
}

/// A MySQLv2 with this `updates`.
pub fn mysql_v2_with_window(name: &str, updates: &str) -> Value {
    merged(
        old_database("MySQL", name),
        &format!("{{kind: MySQLv2, spec: {{forProvider: {{engineId: mysql/8, updates: {updates}}}}}}}"),
    )
}

pub const MAP_WINDOW: &str = r#"{day_of_week: "7", duration: "4", frequency: weekly, hour_of_day: "22"}"#;
pub const LIST_WINDOW: &str = "[{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]";
