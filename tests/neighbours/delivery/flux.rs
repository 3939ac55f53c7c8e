//! Flux's kustomize-controller. What source-controller would do is done here: a tarball, and a status that names it.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::http::Uri;
use harness::provider::condition;
use harness::{ControlPlane, Output, Process, RUNTIME, RunningChart, annotation};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{App, Habit, Repository, Tool, Trouble, create_crds, settings};
use crate::sandbox;

const PAGE: &str = include_str!("../../../docs/flux.md");
const APPS: &str = "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations";
const SOURCES: &str = "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories";
const REQUESTED: &str = "reconcile.fluxcd.io/requestedAt";

pub struct Flux {
    controller: Process,
    artifacts: SocketAddr,
    repository: Repository,
    cluster: Arc<ControlPlane>,
}

impl Flux {
    pub fn start(cluster: &Arc<ControlPlane>, repository: &Repository) -> Self {
        cluster.kubectl("create namespace flux-system").succeeds();
        for source in ["KUSTOMIZE_CONTROLLER_SOURCE", "SOURCE_CONTROLLER_SOURCE"] {
            let crds = sandbox::path(source).join("config/crd/bases");
            create_crds(cluster, &format!("-f {}", crds.display()));
        }
        let source = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository", "metadata": {"name": "apps"},
            "spec": {"url": "http://127.0.0.1/apps", "interval": "10m"},
        });
        cluster.api.send("POST", SOURCES, Some(&source)).unwrap();

        let dir = cluster.dir().join("artifacts");
        fs::create_dir(&dir).unwrap();
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let artifacts = listener.local_addr().unwrap();
        let serve = move |uri: Uri| std::future::ready(fs::read(dir.join(&uri.path()[1..])).unwrap());
        RUNTIME.spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());

        let mut command = cluster.command(sandbox::path("KUSTOMIZE_CONTROLLER"));
        command.args(["--metrics-addr=0", "--health-addr=0", "--no-remote-bases", "--concurrent=8"]);
        command.env("RUNTIME_NAMESPACE", "flux-system").env("TMPDIR", cluster.dir());
        let controller = Process::spawn(&mut command, cluster.dir().join("kustomize-controller.log"));
        Self { controller, artifacts, repository: repository.clone(), cluster: cluster.clone() }
    }

    fn patch(&self, app: &App, patch: &Value) {
        self.cluster.api.send("PATCH", &format!("{APPS}/{}", app.name), Some(patch)).unwrap();
    }

    fn revision(&self) -> String {
        format!("main@sha1:{}", self.repository.head())
    }

    fn publish(&self) {
        let name = format!("{}.tar.gz", self.repository.head());
        let file = self.cluster.dir().join("artifacts").join(&name);
        if file.exists() {
            return;
        }
        self.repository.git(&["archive", "--output", file.to_str().unwrap(), "HEAD"]);
        let sum = Output::from(Command::new("sha256sum").arg(&file).output().unwrap()).succeeds().stdout;
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let status = json!({
            "observedGeneration": 1,
            "artifact": {
                "url": format!("http://{}/{name}", self.artifacts), "path": name, "revision": self.revision(),
                "digest": format!("sha256:{}", &sum[..64]), "lastUpdateTime": now,
            },
            "conditions": [{"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": now}],
        });
        self.cluster
            .api
            .send("PATCH", &format!("{SOURCES}/apps/status"), Some(&json!({"status": status})))
            .unwrap();
    }
}

impl Tool for Flux {
    const REPORTED_AS: (&str, &str) = ("Kustomization", "flux-system/");
    const MODES: &[&str] = &["flux-"];
    const HABITS: &[Habit] =
        &[Habit::Orderly, Habit::Early, Habit::Between, Habit::Late, Habit::OwnOptions, Habit::Deleted];

    fn create(&self, app: &App) {
        let kustomization = json!({
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": app.name},
            "spec": {"sourceRef": {"kind": "GitRepository", "name": "apps"}, "path": app.name, "interval": "10m", "prune": true, "wait": true},
        });
        self.publish();
        self.cluster.api.send("POST", APPS, Some(&kustomization)).unwrap();
    }

    fn tune(&self, app: &App) {
        self.patch(app, &settings(PAGE, "Each Kustomization with a database"));
    }

    fn warnings(app: &App) -> Vec<&'static str> {
        matches!(app.habit, Habit::Orderly | Habit::Early | Habit::Late)
            .then_some("blocks-sync")
            .into_iter()
            .collect()
    }

    fn refresh(&self, apps: &[&App]) {
        self.publish();
        for app in apps {
            self.patch(
                app,
                &json!({"metadata": {"annotations": {REQUESTED: jiff::Timestamp::now().to_string()}}}),
            );
        }
    }

    fn complaint(&self, app: &App) -> Option<String> {
        let app = self.cluster.api.send("GET", &format!("{APPS}/{}", app.name), None).unwrap();
        let (status, ready) = (&app["status"], condition(&app, "Ready"));
        if status["lastHandledReconcileAt"] != annotation(&app, REQUESTED)
            || status["lastAttemptedRevision"] != self.revision()
        {
            return Some("it has not looked yet".to_owned());
        }
        (ready["status"] != "True" || status["lastAppliedRevision"] != self.revision())
            .then(|| ready.to_string())
    }

    fn sign_of(trouble: Trouble) -> &'static str {
        match trouble {
            Trouble::EarlyKind => "would create a second database",
            Trouble::RemovedField => "was removed",
            Trouble::UnservedKind => "MySQL/",
            Trouble::Drift => unreachable!("Flux compares by a dry run"),
        }
    }

    fn syncs(&self) -> usize {
        let log = self.controller.log();
        ["\"configured\"", "\"created\"", "garbage collection completed"]
            .iter()
            .map(|it| log.matches(it).count())
            .sum()
    }

    fn sync_by_hand(&self, _: &App) {
        unreachable!("Flux applies only what differs")
    }

    fn install_chart(&self, _: &Repository) -> RunningChart {
        RunningChart::install(&self.cluster, "--set replicas=1")
    }

    fn migrate(&self, release: &RunningChart) {
        release.run_job("").succeeds();
    }

    fn finish(&self, release: &RunningChart) {
        self.cluster.tool("finish").succeeds();
        release.uninstall();
    }
}
