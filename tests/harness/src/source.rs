//! The tools that apply a database's manifest to the cluster, each called a `DeliveryTool`. Helm and kubectl are the real
//! programs. For Argo CD, Flux and Crossplane's composite controller, this sends the requests that they would send.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::api::Failure;
use super::{Api, ControlPlane, Output, annotation, merged, program, url};

const PRUNE_ALLOWLIST_FLAGS: &str = "--prune-allowlist=database.linode.upbound.io/v1alpha1/MySQL \
    --prune-allowlist=database.linode.upbound.io/v1alpha1/MySQLv2";

pub static IS_HELM_3: LazyLock<bool> = LazyLock::new(|| {
    let version = Command::new(program("helm")).args(["version", "--short"]).output().unwrap();
    version.stdout.starts_with(b"v3.")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Apply {
    ClientSide,
    ServerSide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitOps {
    ArgoCd,
    Flux,
}

/// A tool that applies one database. Its release, application or label has the database's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryTool {
    Helm(Apply),
    Kubectl,
    GitOps(GitOps),
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl DeliveryTool {
    /// Applies the manifest, with the label or annotation by which the tool tracks it. Only Helm also deletes what it
    /// had applied before.
    #[track_caller]
    pub fn deliver(self, cluster: &ControlPlane, manifest: &Value) {
        let name = text(&manifest["metadata"]["name"]);
        let with_metadata = |metadata: String| merged(manifest.clone(), &format!("metadata: {metadata}"));
        match self {
            Self::Helm(apply) => drop(apply.upgrade(cluster, name, Some(manifest)).succeeds()),
            Self::Kubectl => {
                drop(cluster.apply("", &with_metadata(format!("{{labels: {{app: {name}}}}}"))).succeeds());
            }
            Self::GitOps(GitOps::ArgoCd) => {
                let id =
                    format!("{name}:database.linode.upbound.io/{}:default/{name}", text(&manifest["kind"]));
                let tracked =
                    with_metadata(format!("{{annotations: {{argocd.argoproj.io/tracking-id: '{id}'}}}}"));
                cluster.apply("--field-manager=argocd-controller", &tracked).succeeds();
            }
            Self::GitOps(GitOps::Flux) => {
                let tracked =
                    with_metadata(format!("{{labels: {{kustomize.toolkit.fluxcd.io/name: {name}}}}}"));
                let path = format!("{}/{name}", url(text(&manifest["kind"])));
                cluster.api.as_manager("kustomize-controller").send("APPLY", &path, Some(&tracked)).unwrap();
            }
        }
    }
}

impl Apply {
    /// Whether Helm applies on the client's side. Helm 3 always does.
    pub fn is_client_side(self) -> bool {
        self == Self::ClientSide || *IS_HELM_3
    }

    /// Installs or upgrades a release that holds a `ConfigMap`, and this manifest if there is one.
    pub fn upgrade(self, cluster: &ControlPlane, release: &str, manifest: Option<&Value>) -> Output {
        self.upgrade_with(cluster, release, manifest, "")
    }

    pub fn upgrade_with(
        self,
        cluster: &ControlPlane,
        release: &str,
        manifest: Option<&Value>,
        flags: &str,
    ) -> Output {
        let chart = write_chart(cluster, release, manifest);
        // Helm 3 applies on the client's side only.
        let mode =
            if *IS_HELM_3 { String::new() } else { format!("--server-side={}", self == Self::ServerSide) };
        cluster
            .helm(&format!("upgrade --install {release} {} {mode} --history-max=0 {flags}", chart.display()))
    }
}

fn write_chart(cluster: &ControlPlane, name: &str, manifest: Option<&Value>) -> PathBuf {
    let chart = cluster.dir().join("charts").join(name);
    let templates = chart.join("templates");
    fs::create_dir_all(&templates).unwrap();
    fs::write(chart.join("Chart.yaml"), format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}")).unwrap();
    fs::write(templates.join("settings.yaml"), serde_saphyr::to_string(&config_map(name)).unwrap()).unwrap();
    let database = manifest.map(|manifest| serde_saphyr::to_string(manifest).unwrap());
    fs::write(templates.join("database.yaml"), database.unwrap_or_default()).unwrap();
    chart
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"app": name}}})
}

/// `kubectl apply --prune`, of an input that no longer has the database.
pub fn prune_with_kubectl(cluster: &ControlPlane, name: &str) -> Output {
    cluster.apply(&format!("--prune -l app={name} {PRUNE_ALLOWLIST_FLAGS}"), &config_map(name))
}

impl GitOps {
    /// Whether the live object tells the tool not to prune it.
    pub fn is_exempt_from_pruning(self, object: &Value) -> bool {
        match self {
            Self::ArgoCd => annotation(object, "argocd.argoproj.io/sync-options").contains("Prune=false"),
            Self::Flux => annotation(object, "kustomize.toolkit.fluxcd.io/prune") == "disabled",
        }
    }

    pub fn prune(self, api: &Api, kind: &str, name: &str) -> Result<Value, Failure> {
        let propagation = if self == Self::ArgoCd { "Foreground" } else { "Background" };
        api.send("DELETE", &format!("{}/{name}", url(kind)), Some(&json!({"propagationPolicy": propagation})))
    }
}

/// Imitates one reconcile of an `XDatabase` composite that composes `manifest`, and has the same name. Creates the
/// composite if needed, points its `resourceRefs` at the manifest, and force-applies the manifest as its child.
/// Crossplane 2 keeps the references under `spec.crossplane`.
pub fn compose(api: &Api, manifest: &Value, on_crossplane_2: bool) {
    try_compose(api, manifest, on_crossplane_2).unwrap();
}

pub fn try_compose(api: &Api, manifest: &Value, on_crossplane_2: bool) -> Result<(), Failure> {
    let name = text(&manifest["metadata"]["name"]);
    let composite = json!({"apiVersion": "example.org/v1", "kind": "XDatabase", "metadata": {"name": name}});
    let owner = api.find("XDatabase", name).unwrap_or_else(|| api.create(&composite));
    let reference = json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "name": name});
    let refs = json!({"resourceRefs": [reference]});
    api.patch(
        "XDatabase",
        name,
        &json!({"spec": if on_crossplane_2 { json!({"crossplane": refs}) } else { refs }}),
    );
    let mut composed =
        merged(manifest.clone(), "metadata: {annotations: {crossplane.io/composition-resource-name: db}}");
    composed["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "example.org/v1", "kind": "XDatabase", "name": name, "uid": owner["metadata"]["uid"],
        "controller": true, "blockOwnerDeletion": true,
    }]);
    api.as_manager("apiextensions.crossplane.io/composed/0a1b")
        .send("APPLY", &format!("{}/{name}", url(text(&manifest["kind"]))), Some(&composed))
        .map(drop)
}
