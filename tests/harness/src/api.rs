//! A small blocking Kubernetes client, with which tests set up and inspect a cluster. What a user would do goes through
//! kubectl instead. The methods that return no `Result` panic if the request fails, except that on a 404 `find`
//! returns `None` and `until` polls on.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use axum::http::Request;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{NAMESPACE, crds, eventually};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    pub kubeconfig: PathBuf,
    manager: String,
}

/// A request that the server refused, or did not answer.
#[derive(Debug)]
pub struct Failure(kube::Error);

impl Failure {
    pub fn code(&self) -> Option<u16> {
        if let kube::Error::Api(status) = &self.0 { Some(status.code) } else { None }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn contains(&self, text: &str) -> bool {
        self.to_string().contains(text)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The URL path of a kind's collection. The namespace is fixed for each kind: `default` for what tests create beside
/// their databases, and the chart's namespace for the chart's workloads.
pub fn url(kind: &str) -> String {
    let plural = crds::plural(kind);
    match kind {
        "Secret" | "ConfigMap" | "Event" => format!("/api/v1/namespaces/default/{plural}"),
        "Namespace" => "/api/v1/namespaces".to_owned(),
        "Service" | "Pod" => format!("/api/v1/namespaces/{NAMESPACE}/{plural}"),
        "Deployment" | "ReplicaSet" => format!("/apis/apps/v1/namespaces/{NAMESPACE}/{plural}"),
        "Lease" => format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/{plural}"),
        "Job" => format!("/apis/batch/v1/namespaces/{NAMESPACE}/{plural}"),
        "ClusterRole" => format!("/apis/rbac.authorization.k8s.io/v1/{plural}"),
        "CustomResourceDefinition" => format!("/apis/apiextensions.k8s.io/v1/{plural}"),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            format!("/apis/admissionregistration.k8s.io/v1/{plural}")
        }
        _ => format!("/apis/{}/{plural}", crds::api_version(kind)),
    }
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        let client = RUNTIME.block_on(async {
            let config = Config::from_custom_kubeconfig(
                Kubeconfig::read_from(kubeconfig).unwrap(),
                &KubeConfigOptions::default(),
            )
            .await;
            kube::Client::try_from(config.unwrap()).unwrap()
        });
        Self { client, kubeconfig: kubeconfig.to_owned(), manager: "test".to_owned() }
    }

    pub fn as_manager(&self, manager: &str) -> Self {
        Self { manager: manager.to_owned(), ..self.clone() }
    }

    /// `APPLY` is a forced server-side apply, and `PATCH` a merge patch.
    pub fn send(&self, verb: &str, path: &str, body: Option<&Value>) -> Result<Value, Failure> {
        let (method, content_type, force) = match verb {
            "APPLY" => ("PATCH", "application/apply-patch+yaml", "&force=true"),
            "PATCH" => ("PATCH", "application/merge-patch+json", ""),
            other => (other, "application/json", ""),
        };
        let uri = format!(
            "{path}{}fieldManager={}{force}",
            if path.contains('?') { '&' } else { '?' },
            self.manager
        );
        let request = Request::builder().method(method).uri(uri).header("content-type", content_type);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes()).unwrap();
        let text = RUNTIME.block_on(self.client.request_text(request)).map_err(Failure)?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        match self.send("GET", &format!("{}/{name}", url(kind)), None) {
            Err(failure) if failure.is_not_found() => None,
            found => Some(found.unwrap()),
        }
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    pub fn try_list(&self, kind: &str) -> Result<Vec<Value>, Failure> {
        Ok(serde_json::from_value(self.send("GET", &url(kind), None)?["items"].take()).unwrap())
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.try_list(kind).unwrap()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.send("POST", &url(object["kind"].as_str().unwrap()), Some(object)).unwrap()
    }

    /// `name` may end in `/status`.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Value {
        self.send("PATCH", &format!("{}/{name}", url(kind)), Some(patch)).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.send("DELETE", &format!("{}/{name}", url(kind)), None).unwrap();
    }

    #[track_caller]
    pub fn until(&self, kind: &str, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{kind} {name} {what}"), || self.find(kind, name).filter(&holds))
    }
}
