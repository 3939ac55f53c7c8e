//! One reconcile of a managed resource, in crossplane-runtime's order.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{Cloud, Side, condition};
use crate::harness::{Api, annotation, url};

const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
const ID: &str = "crossplane.io/external-name";

struct Resource<'a> {
    api: &'a Api,
    object: Value,
    path: String,
}

pub fn reconcile(api: &Api, cloud: &mut Cloud, side: Side, object: Value) -> Result<(), String> {
    let kind = object["kind"].as_str().unwrap().to_owned();
    let path = format!("{}/{}", url(&kind), object["metadata"]["name"].as_str().unwrap());
    let (mut it, old) = (Resource { api, object, path }, !kind.ends_with("v2"));
    if it.annotation("crossplane.io/paused") == "true" {
        return it.fail("ReconcilePaused", "");
    }
    let deleting = !it.object["metadata"]["deletionTimestamp"].is_null();
    let deletes = it.lists("Delete") || (it.lists("*") && it.object["spec"]["deletionPolicy"] != "Orphan");
    if deleting && !deletes {
        return it.update(&json!({"metadata": {"finalizers": null}}));
    }
    if it.annotation("crossplane.io/external-create-pending")
        > it.annotation("crossplane.io/external-create-succeeded")
    {
        return it.fail("ReconcileError", "cannot determine creation result");
    }
    let (id, spec) = (it.annotation(ID), it.object["spec"]["forProvider"].clone());
    let observed = cloud.observe(&id, &spec, old, side);
    if observed.is_none() && it.object["spec"]["managementPolicies"] == json!(["Observe"]) {
        return it.fail("ReconcileError", "observe failed: external resource does not exist");
    }
    if deleting {
        cloud.delete(&id);
        return it.update(&json!({"metadata": {"finalizers": null}}));
    }
    if let Err(error) = it.publish(observed.as_ref().map(|_| id.as_str())) {
        return it.fail("ReconcileError", &error);
    }
    if it.object["metadata"]["finalizers"].is_null() {
        it.update(&json!({"metadata": {"finalizers": [FINALIZER]}}))?;
    }
    let Some(observed) = observed else {
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        it.update(&json!({"metadata": {"annotations": {"crossplane.io/external-create-pending": now}}}))?;
        let created = json!({"metadata": {"annotations": {ID: cloud.create(&spec, old), "crossplane.io/external-create-succeeded": now}}});
        // The real one retries this write until it lands.
        return api.send("PATCH", &it.path, Some(&created)).map(drop);
    };
    if it.allows("LateInitialize") && spec["updates"].is_null() {
        it.update(&json!({"spec": {"forProvider": {"updates": observed["updates"]}}}))?;
    }
    if it.allows("Update") {
        cloud.update(&id, &spec, old);
    }
    let conditions = [set("Ready", "True", "Available", ""), set("Synced", "True", "ReconcileSuccess", "")];
    it.update_status(&json!({"atProvider": observed, "conditions": conditions}))
}

fn set(condition_type: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": condition_type, "status": status, "reason": reason, "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

impl Resource<'_> {
    fn annotation(&self, key: &str) -> String {
        annotation(&self.object, key).to_owned()
    }

    fn lists(&self, policy: &str) -> bool {
        self.object["spec"]["managementPolicies"].as_array().unwrap().iter().any(|listed| listed == policy)
    }

    fn allows(&self, policy: &str) -> bool {
        self.lists("*") || self.lists(policy)
    }

    /// A whole-object Update of what was decoded.
    fn update(&mut self, change: &Value) -> Result<(), String> {
        json_patch::merge(&mut self.object, change);
        self.object = self.api.send("PUT", &self.path, Some(&self.object))?;
        Ok(())
    }

    fn update_status(mut self, status: &Value) -> Result<(), String> {
        let before = self.object["status"].clone();
        json_patch::merge(&mut self.object["status"], status);
        if self.object["status"] == before {
            return Ok(());
        }
        self.api.send("PUT", &format!("{}/status", self.path), Some(&self.object)).map(drop)
    }

    fn fail(self, reason: &str, message: &str) -> Result<(), String> {
        let ready = Some(condition(&self.object, "Ready").clone()).filter(Value::is_object);
        let conditions: Vec<_> = ready.into_iter().chain([set("Synced", "False", reason, message)]).collect();
        self.update_status(&json!({"conditions": conditions}))
    }

    /// A connection Secret is writable only by the UID that controls it.
    fn publish(&self, id: Option<&str>) -> Result<(), String> {
        let Some(name) = self.object["spec"]["writeConnectionSecretToRef"]["name"].as_str() else {
            return Ok(());
        };
        let (metadata, path) = (&self.object["metadata"], format!("{}/{name}", url("Secret")));
        let data = id.map(|id| json!({"password": ByteString(format!("password-of-{id}").into())}));
        let Ok(secret) = self.api.send("GET", &path, None) else {
            let owner = json!({"apiVersion": self.object["apiVersion"], "kind": self.object["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true});
            return self
                .api
                .send(
                    "POST",
                    &url("Secret"),
                    Some(&json!({"metadata": {"name": name, "ownerReferences": [owner]}, "data": data})),
                )
                .map(drop);
        };
        let mut owners = secret["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        if owners.any(|owner| owner["controller"] == true && owner["uid"] != metadata["uid"]) {
            return Err("existing secret is not controlled by this UID".to_owned());
        }
        match data {
            Some(data) if data != secret["data"] => {
                self.api.send("PATCH", &path, Some(&json!({"data": data}))).map(drop)
            }
            _ => Ok(()),
        }
    }
}
