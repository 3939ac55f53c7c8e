//! Reads and writes single Kubernetes objects as plain JSON. Typed structs would drop the fields that they lack.

use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{Object, Write, text};
use serde_json::{Value, json};

use super::error::found;
use super::{ApiError, Cluster, Collection};

const CONNECTION_CHECK_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

impl Cluster {
    /// Requests `/version` once. Unlike most requests, it is not retried for a minute if the API server is unreachable.
    pub async fn check_connection(&self) -> Result<(), ApiError> {
        self.send_unpaced(
            kube::core::Request::new("").get("version", &GetParams::default())?,
            CONNECTION_CHECK_TIMEOUT,
        )
        .await
        .map(drop)
    }

    pub async fn get(&self, collection: &Collection, name: &str) -> Result<Option<Value>, ApiError> {
        found(self.send(collection.0.get(name, &GetParams::default())?).await)
    }

    /// Reads the object again. None if it no longer exists.
    pub async fn refresh(&self, object: &Value) -> Result<Option<Value>, ApiError> {
        self.get(&self.collection_of(object), object.name()).await
    }

    /// Only the metadata, so that a Secret's data never enters this process.
    pub async fn secret_metadata(&self, namespace: &str, name: &str) -> Result<Option<Value>, ApiError> {
        let request =
            Collection::new("v1", Some(namespace), "secrets").0.get_metadata(name, &GetParams::default())?;
        let secret = |partial: Value| {
            let metadata = &partial["metadata"];
            // Omit the annotations too: `last-applied-configuration` repeats the Secret's data.
            let kept = ["name", "namespace", "uid", "resourceVersion", "labels", "ownerReferences"]
                .map(|key| (key, metadata[key].clone()));
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": kept.into_iter().collect::<Value>()})
        };
        Ok(found(self.send(request).await)?.map(secret))
    }

    /// Sends a write, and returns the API server's response. Fails with `Outdated` if the object was deleted or changed
    /// after it was read. `Write::Amend` tolerates changes: it only tests the UID.
    pub async fn write(&self, write: &Write) -> Result<Value, ApiError> {
        let object = write.object();
        let (url, name, version) =
            (self.collection_of(object).0, object.name(), &object["metadata"]["resourceVersion"]);
        let params = PatchParams { field_manager: Some(TOOL.to_owned()), ..PatchParams::default() };
        let conditional = |patch: &Value| {
            let mut patch = patch.clone();
            patch["metadata"]["resourceVersion"] = version.clone();
            Patch::Merge(patch)
        };
        let request = match write {
            Write::Create(_) => url.create(
                &PostParams { dry_run: false, field_manager: params.field_manager },
                object.to_string().into(),
            ),
            Write::Patch(_, patch) if object.kind() == "Secret" => {
                url.patch_metadata(name, &params, &conditional(patch))
            }
            Write::Patch(_, patch) => url.patch(name, &params, &conditional(patch)),
            Write::PatchStatus(_, patch) => {
                url.patch_subresource("status", name, &params, &conditional(patch))
            }
            Write::Amend(_, operations) => {
                let same_uid = json!({"op": "test", "path": "/metadata/uid", "value": object.uid()});
                let patch = serde_json::from_value([&[same_uid], &operations[..]].concat().into());
                url.patch(
                    name,
                    &params,
                    &Patch::Json::<()>(patch.map_err(kube::core::request::Error::SerializeBody)?),
                )
            }
            Write::Delete(_) => {
                let unchanged = Preconditions {
                    uid: Some(object.uid().to_owned()),
                    resource_version: Some(text(version).to_owned()),
                };
                url.delete(name, &DeleteParams::background().preconditions(unchanged))
            }
        };
        match self.send(request?).await.map_err(|error| error.redacted(object)) {
            Err(ApiError::Missing(message)) if !matches!(write, Write::Create(_)) => {
                Err(ApiError::Outdated(message))
            }
            outcome => outcome,
        }
    }

    /// Creates or updates the object by server-side apply. RBAC can limit an apply to certain names, but not a create.
    pub async fn create_by_name(&self, object: &Value) -> Result<Value, ApiError> {
        self.send(self.collection_of(object).0.patch(
            object.name(),
            &PatchParams::apply(TOOL),
            &Patch::Apply(object),
        )?)
        .await
    }

    /// Deletes a binding of our own account: a `ClusterRoleBinding` as `NAME`, or a `RoleBinding` as `NAMESPACE/NAME`.
    pub async fn delete_binding(&self, binding: &str) -> Result<(), ApiError> {
        let (namespace, plural, name) = match binding.split_once('/') {
            Some((namespace, name)) => (Some(namespace), "rolebindings", name),
            None => (None, "clusterrolebindings", binding),
        };
        let bindings = Collection::new("rbac.authorization.k8s.io/v1", namespace, plural);
        match self.send(bindings.0.delete(name, &DeleteParams::default())?).await {
            // 403: an earlier Pod of the same Job deleted the binding, which granted the right to delete it.
            Ok(_) | Err(ApiError::Missing(_) | ApiError::Refused { code: 403, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Deletes the objects that match a field selector.
    pub async fn delete_all(&self, collection: &Collection, fields: &str) -> Result<(), ApiError> {
        let selected = ListParams::default().fields(fields);
        self.send(collection.0.delete_collection(&DeleteParams::default(), &selected)?).await.map(drop)
    }

    /// The object's collection. The plural comes from the rule pack, else from discovery, else from the kind's name.
    pub(super) fn collection_of(&self, object: &Value) -> Collection {
        let known = self.pack.kind_of(object).map(|kind| kind.plural.clone());
        let plural =
            known.or_else(|| self.discovered_plural(object.group(), object.kind())).unwrap_or_else(|| {
                // The other kinds that we write all have a regular plural.
                let singular = object.kind().to_lowercase();
                singular
                    .strip_suffix("cy")
                    .map_or_else(|| format!("{singular}s"), |stem| format!("{stem}cies"))
            });
        Collection::new(object.api_version(), object["metadata"]["namespace"].as_str(), &plural)
    }
}
