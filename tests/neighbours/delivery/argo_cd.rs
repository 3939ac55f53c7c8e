//! Argo CD's application controller and repo server, with Redis. It delivers our own chart too.

use std::fs;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::Arc;

use harness::{
    CHART, ControlPlane, NAMESPACE, Process, RunningChart, eventually, merged, program, step, until, url,
};
use serde_json::{Value, json};

use super::{App, Habit, Repository, Tool, Trouble, create_crds, settings};
use crate::sandbox;

const PAGE: &str = include_str!("../../../docs/argo-cd.md");
const APPS: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications";
const OURS: &str = "linode-migrate";
const REFRESH: &str = "argocd.argoproj.io/refresh";
const REDIS: &str = "127.0.0.1:6379";
const REPO_SERVER: &str = "127.0.0.1:8081";

pub struct ArgoCd {
    controller: Process,
    _helpers: [Process; 2],
    repository: Repository,
    cluster: Arc<ControlPlane>,
}

impl ArgoCd {
    pub fn start(cluster: &Arc<ControlPlane>, repository: &Repository) -> Self {
        let (source, dir) = (sandbox::path("ARGOCD_SOURCE"), cluster.dir());
        let manifests = source.join("manifests").display().to_string();
        cluster.kubectl("create namespace argocd").succeeds();
        let crds =
            format!("-f {manifests}/crds/application-crd.yaml -f {manifests}/crds/appproject-crd.yaml");
        create_crds(cluster, &crds);
        cluster.kubectl(&format!("create -n argocd -k {manifests}/base/config")).succeeds();
        let project = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "default"}, "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }});
        cluster.apply("-n argocd", &project).succeeds();

        let search = [program(""), source.join("hack")];
        let search = search
            .into_iter()
            .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap()))
            .collect::<Vec<_>>();
        fs::create_dir(dir.join("argocd")).unwrap();
        let component = |name: &str, args: &[&str]| {
            let mut command = cluster.command(sandbox::path("ARGOCD"));
            // The name chooses the component, and is the field manager of a replace.
            command.arg0(name).args(["--redis", REDIS]).args(args);
            command.env("PATH", std::env::join_paths(&search).unwrap()).env("TMPDIR", dir.join("argocd"));
            command.env("ARGOCD_ASK_PASS_SOCK", dir.join("ask-pass.sock"));
            command.env("ARGOCD_FAKE_IN_CLUSTER", "true").env("ARGOCD_GPG_ENABLED", "false");
            Process::spawn(&mut command, dir.join(format!("{name}.log")))
        };
        let mut redis = cluster.command(sandbox::path("REDIS"));
        redis.current_dir(dir).args(["--bind", "127.0.0.1", "--save", ""]);
        let mut helpers = [
            Process::spawn(&mut redis, dir.join("redis.log")),
            component("argocd-repo-server", &["--address=127.0.0.1", "--metrics-address=127.0.0.1"]),
        ];
        until("Redis and the repo server listen", || {
            helpers.iter_mut().for_each(Process::assert_running);
            [REDIS, REPO_SERVER].iter().all(|address| TcpStream::connect(address).is_ok())
        });
        let controller =
            component("argocd-application-controller", &["--namespace=argocd", "--repo-server", REPO_SERVER]);
        Self { controller, _helpers: helpers, repository: repository.clone(), cluster: cluster.clone() }
    }

    fn application(&self, name: &str, namespace: &str) -> Value {
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name}, "spec": {
            "project": "default",
            "source": {"repoURL": format!("file://{}", self.repository.dir.display()), "path": name, "targetRevision": "main"},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace},
            "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
        }})
    }

    fn get(&self, name: &str) -> Value {
        self.cluster.api.send("GET", &format!("{APPS}/{name}"), None).unwrap()
    }

    fn patch(&self, name: &str, patch: &Value) {
        self.cluster.api.send("PATCH", &format!("{APPS}/{name}"), Some(patch)).unwrap();
    }

    fn ask_to_look(&self, name: &str) {
        self.patch(name, &json!({"metadata": {"annotations": {REFRESH: "normal"}}}));
    }

    fn shown(&self, name: &str) -> Option<String> {
        let (app, head) = (self.get(name), self.repository.head());
        let (status, operation) = (&app["status"], &app["status"]["operationState"]);
        if app["metadata"]["annotations"][REFRESH].is_string() || status["sync"]["revision"] != head {
            return Some("it has not looked yet".to_owned());
        }
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let errors: Vec<_> =
            conditions.filter(|it| it["type"].as_str().unwrap().ends_with("Error")).collect();
        let is_green = status["sync"]["status"] == "Synced"
            && status["health"]["status"] == "Healthy"
            && operation["phase"] == "Succeeded"
            && app["operation"].is_null()
            && errors.is_empty();
        let unsynced =
            status["resources"].as_array().into_iter().flatten().filter(|it| it["status"] != "Synced");
        let heals = operation["operation"]["sync"]["autoHealAttemptsCount"].as_u64() > Some(1);
        let shown = json!([
            status["sync"]["status"],
            status["health"]["status"],
            operation["phase"],
            operation["message"],
            errors,
            unsynced.collect::<Vec<_>>()
        ]);
        (!is_green).then(|| format!("{shown}{}", if heals { ", and self-heal repeats" } else { "" }))
    }

    /// No Deployment controller runs, and Argo CD waits for its word on each generation.
    fn mark_available(&self) {
        let api = &self.cluster.api;
        let generation = &api.get("Deployment", OURS)["metadata"]["generation"];
        let status = json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
        api.patch("Deployment", &format!("{OURS}/status"), &json!({"status": status}));
    }

    fn await_our_app(&self) {
        self.ask_to_look(OURS);
        super::window::await_look(OURS, None, || self.shown(OURS));
    }

    /// Sets the Job's values, waits for a Job other than `earlier`, and runs it. Returns its UID.
    fn run_hook(&self, release: &RunningChart, values: &Value, earlier: &Value) -> Value {
        let api = &self.cluster.api;
        self.patch(OURS, values);
        let job = eventually("the hook is created", || {
            self.mark_available();
            api.list("Job").pop().filter(|job| job["metadata"]["uid"] != *earlier)
        });
        release.run_existing_job().succeeds();
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let conditions = ["SuccessCriteriaMet", "Complete"].map(|it| json!({"type": it, "status": "True"}));
        let status =
            json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions});
        api.patch(
            "Job",
            &format!("{}/status", job["metadata"]["name"].as_str().unwrap()),
            &json!({"status": status}),
        );
        self.await_our_app();
        job["metadata"]["uid"].clone()
    }
}

fn sync_options(app: &App) -> Vec<&'static str> {
    app.name.starts_with("server-").then_some("ServerSideApply=true").into_iter().collect()
}

impl Tool for ArgoCd {
    const REPORTED_AS: (&str, &str) = ("Application", "");
    const MODES: &[&str] = &["client-", "server-"];
    const HABITS: &[Habit] = &[
        Habit::Orderly,
        Habit::Early,
        Habit::Between,
        Habit::Late,
        Habit::OwnOptions,
        Habit::Replacing,
        Habit::Untuned,
        Habit::Deleted,
    ];

    fn create(&self, app: &App) {
        let mut application = self.application(&app.name, "default");
        application["spec"]["syncPolicy"]["syncOptions"] = json!(sync_options(app));
        self.cluster.api.send("POST", APPS, Some(&application)).unwrap();
    }

    fn tune(&self, app: &App) {
        self.patch(&app.name, &settings(PAGE, "Each Application that `plan` names"));
        if matches!(app.habit, Habit::OwnOptions | Habit::Replacing) {
            let options = [sync_options(app), vec!["PruneLast=true"]].concat();
            self.patch(&app.name, &json!({"spec": {"syncPolicy": {"syncOptions": options}}}));
        }
    }

    fn warnings(app: &App) -> Vec<&'static str> {
        match app.habit {
            Habit::Orderly | Habit::Early | Habit::Late => vec!["app-drifts", "app-gives-up", "blocks-sync"],
            Habit::Between | Habit::Untuned => vec!["app-drifts", "app-gives-up"],
            Habit::OwnOptions | Habit::Replacing => vec!["app-gives-up", "app-prunes-first"],
            Habit::Deleted => vec!["app-gives-up"],
        }
    }

    fn refresh(&self, apps: &[&App]) {
        for app in apps {
            self.ask_to_look(&app.name);
        }
    }

    fn complaint(&self, app: &App) -> Option<String> {
        self.shown(&app.name)
    }

    fn sign_of(trouble: Trouble) -> &'static str {
        match trouble {
            Trouble::EarlyKind | Trouble::UnservedKind => "Retrying attempt",
            Trouble::RemovedField => "ComparisonError",
            Trouble::Drift => "self-heal repeats",
        }
    }

    fn syncs(&self) -> usize {
        self.controller.log().matches("Initialized new operation").count()
    }

    fn sync_by_hand(&self, app: &App) {
        self.patch(&app.name, &json!({"operation": {"sync": {"syncOptions": sync_options(app)}}}));
    }

    fn install_chart(&self, repository: &Repository) -> RunningChart {
        let api = &self.cluster.api;
        repository.copy_in(Path::new(CHART), OURS);
        repository.commit("Add linode-migrate");
        self.cluster.kubectl(&format!("create namespace {NAMESPACE}")).succeeds();
        let application = merged(
            self.application(OURS, NAMESPACE),
            "spec: {source: {helm: {valuesObject: {replicas: 1}}}}",
        );
        let application = merged(application, &settings(PAGE, "The chart's Application").to_string());
        api.send("POST", APPS, Some(&application)).unwrap();
        until("the chart is synced", || self.get(OURS)["status"]["operationState"]["phase"] == "Succeeded");
        let release = RunningChart::attach(&self.cluster, harness::service::Service::relayed);
        release.roll_out();
        self.mark_available();
        self.await_our_app();
        release
    }

    fn migrate(&self, release: &RunningChart) {
        let first = self.run_hook(release, &settings(PAGE, "Run the Job"), &Value::Null);
        step("A new runId runs the hook again, under either kind of apply");
        let run =
            |id: &str| json!({"spec": {"source": {"helm": {"valuesObject": {"migrator": {"runId": id}}}}}});
        let second = self.run_hook(release, &run("2"), &first);
        self.run_hook(
            release,
            &merged(run("3"), "spec: {syncPolicy: {syncOptions: [ServerSideApply=true]}}"),
            &second,
        );
    }

    fn finish(&self, release: &RunningChart) {
        let (cluster, api) = (&self.cluster, &self.cluster.api);
        self.await_our_app();
        cluster.tool("finish").exits(1).says("`spec.syncPolicy.automated.enabled` to false");
        self.patch(OURS, &json!({"spec": {"syncPolicy": {"automated": {"enabled": false}}}}));
        cluster.tool("finish").succeeds();
        let mut finalizers = self.get(OURS)["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
        finalizers.push("resources-finalizer.argocd.argoproj.io".into());
        self.patch(OURS, &json!({"metadata": {"finalizers": finalizers}}));
        api.send("DELETE", &format!("{APPS}/{OURS}"), None).unwrap();
        until("the chart's Application is gone", || {
            api.send("GET", &format!("{APPS}/{OURS}"), None).is_err()
        });
        release.kill_all();
        assert!(
            api.find("Deployment", OURS).is_none()
                && api.try_list("MutatingWebhookConfiguration").unwrap().is_empty()
        );
        until("nothing of the chart is left", || {
            let kinds = [
                url("Lease"),
                format!("/api/v1/namespaces/{NAMESPACE}/configmaps"),
                format!("/api/v1/namespaces/{NAMESPACE}/secrets"),
            ];
            kinds.iter().all(|path| api.send("GET", path, None).unwrap()["items"] == json!([]))
        });
    }
}
