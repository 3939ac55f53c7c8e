//! Imitates a whole sync of Argo CD or Flux, by sending the requests that the real tool sends. The synced app has one
//! manifest: a `MySQL`, or a `MySQLv2`, which replaces that kind. To prune is to delete the same-named object of the
//! other kind, which has left the app's Git repository.

use serde_json::{Value, json};

use super::api::Failure;
use super::source::GitOps;
use super::{Api, ControlPlane, annotation, merged, url};

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const FLUX_NAME: &str = "kustomize.toolkit.fluxcd.io/name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sync {
    /// It prunes first, and applies nothing if that fails.
    ArgoCd,
    /// With the sync option `PruneLast=true`.
    ArgoCdPruningLast,
    /// With the sync option `Replace=true`: it writes by PUT or POST, and not by an apply.
    ArgoCdReplacing,
    /// It applies only what a dry run shows to differ, and prunes last.
    Flux,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn path(object: &Value) -> String {
    format!("{}/{}", url(text(&object["kind"])), text(&object["metadata"]["name"]))
}

impl Sync {
    /// One sync of the app, which has the manifest's name.
    pub fn run(self, cluster: &ControlPlane, manifest: &Value) -> Result<(), String> {
        let prune = || self.prune(&cluster.api, manifest).map_err(|failure| failure.to_string());
        match self {
            Self::ArgoCd | Self::ArgoCdReplacing => {
                self.prune_first(cluster, manifest).and_then(|()| self.apply(cluster, manifest))
            }
            Self::ArgoCdPruningLast | Self::Flux => self.apply(cluster, manifest).and_then(|()| prune()),
        }
    }

    /// Before it prunes, Argo CD looks up each manifest's kind, and gives the sync up if one is not served.
    pub fn prune_first(self, cluster: &ControlPlane, manifest: &Value) -> Result<(), String> {
        let served = cluster.api.send("GET", &format!("{}?limit=1", url(text(&manifest["kind"]))), None);
        served.and_then(|_| self.prune(&cluster.api, manifest)).map_err(|failure| failure.to_string())
    }

    /// The manifest with the labels or the annotation by which the tool tracks it.
    pub fn with_tracking(self, manifest: &Value) -> Value {
        let kind = text(&manifest["kind"]);
        let name = text(&manifest["metadata"]["name"]);
        let group = text(&manifest["apiVersion"]).split('/').next().unwrap();
        let tracking = match self {
            Self::Flux => {
                json!({"labels": {FLUX_NAME: name, "kustomize.toolkit.fluxcd.io/namespace": "default"}})
            }
            _ => json!({"annotations": {TRACKING_ID: format!("{name}:{group}/{kind}:default/{name}")}}),
        };
        merged(manifest.clone(), &json!({"metadata": tracking}).to_string())
    }

    pub fn apply(self, cluster: &ControlPlane, manifest: &Value) -> Result<(), String> {
        let api = &cluster.api;
        let tracked = self.with_tracking(manifest);
        let live = api.send("GET", &path(&tracked), None).ok();
        let answer = match self {
            Self::ArgoCd | Self::ArgoCdPruningLast => {
                let output = cluster.apply("--field-manager=argocd-controller", &tracked);
                return if output.code == 0 { Ok(()) } else { Err(output.stderr) };
            }
            Self::ArgoCdReplacing => replace_or_create(api, tracked, live.as_ref()),
            Self::Flux => apply_if_different(api, &tracked, live.as_ref()),
        };
        answer.map_err(|failure| failure.to_string())
    }

    /// Prunes the object of the other kind that has the manifest's name, if the tool tracks it and it is not exempt.
    fn prune(self, api: &Api, manifest: &Value) -> Result<(), Failure> {
        let kind = if manifest["kind"] == "MySQL" { "MySQLv2" } else { "MySQL" };
        let name = text(&manifest["metadata"]["name"]);
        let tool = if self == Self::Flux { GitOps::Flux } else { GitOps::ArgoCd };
        if api.find(kind, name).is_some_and(|live| is_tracked(&live) && !tool.is_exempt_from_pruning(&live)) {
            tool.prune(api, kind, name)?;
        }
        Ok(())
    }
}

fn replace_or_create(api: &Api, mut manifest: Value, live: Option<&Value>) -> Result<(), Failure> {
    let api = api.as_manager("argocd-application-controller");
    if let Some(live) = live {
        manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        api.send("PUT", &path(&manifest), Some(&manifest))?;
    } else {
        api.send("POST", &url(text(&manifest["kind"])), Some(&manifest))?;
    }
    Ok(())
}

/// Flux's server-side apply, which it skips if a dry run changes no label, no annotation and nothing in `spec`.
fn apply_if_different(api: &Api, manifest: &Value, live: Option<&Value>) -> Result<(), Failure> {
    let api = api.as_manager("kustomize-controller");
    let preview = api.send("APPLY", &(path(manifest) + "?dryRun=All"), Some(manifest))?;
    let compared_parts = |object: &Value| {
        json!([object["metadata"]["labels"], object["metadata"]["annotations"], object["spec"]])
    };
    if live.is_none_or(|live| compared_parts(live) != compared_parts(&preview)) {
        api.send("APPLY", &path(manifest), Some(manifest))?;
    }
    Ok(())
}

/// Whether the object has Argo CD's or Flux's tracking metadata.
pub fn is_tracked(object: &Value) -> bool {
    !annotation(object, TRACKING_ID).is_empty() || object["metadata"]["labels"][FLUX_NAME].is_string()
}

/// Whether Argo CD's server-side diff, with the webhooks' changes included, finds the object out of sync.
pub fn argo_cd_sees_drift(api: &Api, manifest: &Value) -> bool {
    let sent = Sync::ArgoCd.with_tracking(manifest);
    let preview =
        api.as_manager("argocd-controller").send("APPLY", &(path(&sent) + "?dryRun=All"), Some(&sent));
    let compared = |object| merged(object, "metadata: {managedFields: null, resourceVersion: null}");
    compared(preview.unwrap()) != compared(api.send("GET", &path(&sent), None).unwrap())
}

/// Creates or changes an Application or a Kustomization, under a CRD that takes anything.
pub fn store_app(cluster: &ControlPlane, app: &Value) {
    let api_version = text(&app["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap();
    let kind = text(&app["kind"]);
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]},
    });
    super::crds::create_or_replace(cluster, [&crd]);
    let path = format!("/apis/{api_version}/namespaces/default/{plural}/{}", text(&app["metadata"]["name"]));
    cluster.api.send("APPLY", &path, Some(app)).unwrap();
}
