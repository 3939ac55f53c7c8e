//! Reads and writes single Kubernetes objects as plain JSON. Typed structs would drop the fields that they lack.

use axum::http;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::request::Error as RequestError;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{Object, Write, text};
use serde_json::{Value, json};

use super::error::none_if_missing;
use super::{ApiError, Cluster, Collection};

const CONNECTION_CHECK_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

impl Cluster {
    /// Requests `/version` once. Unlike most requests, it is not retried for a minute if the API server is unreachable.
    pub async fn check_connection(&self) -> Result<(), ApiError> {
        let request = kube::core::Request::new("").get("version", &GetParams::default())?;
        self.send_unpaced(request, CONNECTION_CHECK_TIMEOUT).await?;
        Ok(())
    }

    pub async fn get(&self, collection: &Collection, name: &str) -> Result<Option<Value>, ApiError> {
        let request = collection.requests.get(name, &GetParams::default())?;
        none_if_missing(self.send_with_retries(request).await)
    }

    /// Reads an object for a waiting admission review, skipping the limits on concurrency and rate.
    pub async fn get_urgently(&self, collection: &Collection, name: &str) -> Result<Option<Value>, ApiError> {
        let request = collection.requests.get(name, &GetParams::default())?;
        none_if_missing(self.send_urgent(request).await)
    }

    /// Like [`Self::get_urgently`], but reads only the object's metadata.
    pub async fn get_metadata_urgently(
        &self,
        collection: &Collection,
        name: &str,
    ) -> Result<Option<Value>, ApiError> {
        let request = collection.requests.get_metadata(name, &GetParams::default())?;
        none_if_missing(self.send_urgent(request).await)
    }

    /// Reads the object again. None if it no longer exists.
    pub async fn get_live(&self, object: &Value) -> Result<Option<Value>, ApiError> {
        self.get(&self.collection_of(object), object.name()).await
    }

    /// Reads only a Secret's metadata, so that its data never enters this process.
    pub async fn secret_metadata(&self, namespace: &str, name: &str) -> Result<Option<Value>, ApiError> {
        let secrets = Collection::new("v1", Some(namespace), "secrets");
        let request = secrets.requests.get_metadata(name, &GetParams::default())?;
        let Some(answer) = none_if_missing(self.send_with_retries(request).await)? else { return Ok(None) };
        // Omit the annotations too: `last-applied-configuration` repeats the Secret's data.
        let keys = ["name", "namespace", "uid", "resourceVersion", "labels", "ownerReferences"];
        let metadata: Value = keys.into_iter().map(|key| (key, answer["metadata"][key].clone())).collect();
        Ok(Some(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})))
    }

    /// Sends a write, and returns the API server's response. Fails with `Outdated` if the object was deleted or changed
    /// after it was read. `Write::JsonPatch` tolerates changes: it only tests the UID.
    pub async fn write(&self, write: &Write) -> Result<Value, ApiError> {
        let request = self.request_for(write)?;
        let answer = self.send_with_retries(request).await.map_err(|error| error.redacted(write.object()));
        let is_create = matches!(write, Write::Create(_));
        match answer {
            // The object was deleted after it was read.
            Err(ApiError::Missing(message)) if !is_create => Err(ApiError::Outdated(message)),
            answer => answer,
        }
    }

    /// Builds the request for a write, with the precondition that protects it from a concurrent change.
    fn request_for(&self, write: &Write) -> Result<http::Request<Vec<u8>>, RequestError> {
        let object = write.object();
        let requests = self.collection_of(object).requests;
        let name = object.name();
        let version = &object["metadata"]["resourceVersion"];
        let params = PatchParams { field_manager: Some(TOOL.to_owned()), ..PatchParams::default() };
        match write {
            Write::Create(_) => {
                let params = PostParams { dry_run: false, field_manager: params.field_manager };
                requests.create(&params, object.to_string().into_bytes())
            }
            // The response to `patch_metadata` lacks the Secret's data.
            Write::Patch(_, patch) if object.kind() == "Secret" => {
                requests.patch_metadata(name, &params, &conditional_on(version, patch))
            }
            Write::Patch(_, patch) => requests.patch(name, &params, &conditional_on(version, patch)),
            Write::PatchStatus(_, patch) => {
                requests.patch_subresource("status", name, &params, &conditional_on(version, patch))
            }
            Write::JsonPatch(_, operations) => {
                let mut guarded = vec![json!({"op": "test", "path": "/metadata/uid", "value": object.uid()})];
                guarded.extend_from_slice(operations);
                let patch =
                    serde_json::from_value(Value::Array(guarded)).map_err(RequestError::SerializeBody)?;
                requests.patch(name, &params, &Patch::Json::<()>(patch))
            }
            Write::Delete(_) => {
                let unchanged = Preconditions {
                    uid: Some(object.uid().to_owned()),
                    resource_version: Some(text(version).to_owned()),
                };
                requests.delete(name, &DeleteParams::background().preconditions(unchanged))
            }
        }
    }

    /// Creates or updates the object by server-side apply. Unlike a create, RBAC can limit that to `resourceNames`.
    pub async fn server_side_apply(&self, object: &Value) -> Result<Value, ApiError> {
        let requests = self.collection_of(object).requests;
        let request = requests.patch(object.name(), &PatchParams::apply(TOOL), &Patch::Apply(object))?;
        self.send_with_retries(request).await
    }

    /// Deletes a binding of our own account: a `ClusterRoleBinding` as `NAME`, or a `RoleBinding` as `NAMESPACE/NAME`.
    pub async fn delete_binding(&self, binding: &str) -> Result<(), ApiError> {
        let api_version = "rbac.authorization.k8s.io/v1";
        let (bindings, name) = match binding.split_once('/') {
            Some((namespace, name)) => (Collection::new(api_version, Some(namespace), "rolebindings"), name),
            None => (Collection::new(api_version, None, "clusterrolebindings"), binding),
        };
        let request = bindings.requests.delete(name, &DeleteParams::default())?;
        match self.send_with_retries(request).await {
            // The binding itself grants the right to delete it. So 403 means that an earlier Pod of this Job did so.
            Ok(_) | Err(ApiError::Missing(_) | ApiError::Refused { code: 403, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Deletes the objects that match a field selector.
    pub async fn delete_all(&self, collection: &Collection, fields: &str) -> Result<(), ApiError> {
        let selected = ListParams::default().fields(fields);
        let request = collection.requests.delete_collection(&DeleteParams::default(), &selected)?;
        self.send_with_retries(request).await?;
        Ok(())
    }

    /// The object's collection. The plural comes from the rule pack, else from discovery, else from the kind's name.
    pub(super) fn collection_of(&self, object: &Value) -> Collection {
        let plural = match self.pack.kind_of(object) {
            Some(kind) => kind.plural.clone(),
            None => self
                .discovered_plural(object.group(), object.kind())
                .unwrap_or_else(|| regular_plural(object.kind())),
        };
        Collection::new(object.api_version(), object["metadata"]["namespace"].as_str(), &plural)
    }
}

/// A merge patch that the API server refuses unless the object still has this `resourceVersion`.
fn conditional_on(version: &Value, patch: &Value) -> Patch<Value> {
    let mut patch = patch.clone();
    patch["metadata"]["resourceVersion"] = version.clone();
    Patch::Merge(patch)
}

/// Guesses a plural, such as `secrets` or `policies`. Each kind that we write without discovery has such a plural.
fn regular_plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix("cy") {
        Some(stem) => format!("{stem}cies"),
        None => format!("{singular}s"),
    }
}
