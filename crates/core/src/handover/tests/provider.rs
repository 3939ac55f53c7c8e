//! crossplane-runtime's reconciler, one write at a time.

use serde_json::{Value, json};

use super::model::{Model, Start};
use crate::base::{CREATE_PENDING, EXTERNAL_NAME, FINALIZER, Managed, Object, Write, text};

pub const ID: &str = "1";

pub fn secret_of(owner: &Value) -> Value {
    let owner = json!({"apiVersion": owner["apiVersion"], "kind": owner.kind(), "name": "x", "uid": owner.uid(), "controller": true});
    json!({"kind": "Secret", "metadata": {"ownerReferences": [owner]}})
}

pub fn reconcile(model: &mut Model, kind: &str) {
    let Some(object) = model.slot(kind).clone() else { return };
    let patch = if object.has_unfinished_create() {
        // A call to the API that is under way ends whether or not the object has been paused since.
        if !model.asked.creation {
            model.violation = Some("a database was created unasked");
        }
        model.asked.creation = false;
        model.database = Some(text(&object["spec"]["forProvider"]["type"]).to_owned());
        json!({"metadata": {"annotations": {EXTERNAL_NAME: ID, CREATE_PENDING: null}}})
    } else if object.is_paused() || (kind == "MySQLv2" && model.provider_sleeps) {
        return;
    } else {
        next_write(model, &object)
    };
    // Adding the finalizer loses the observation, and triggers no further reconcile.
    model.provider_sleeps |= model.start == Start::Unpolled && kind == "MySQLv2";
    model.write(&Write::patch(&object, patch), true);
}

fn next_write(model: &mut Model, object: &Value) -> Value {
    let exists = object.external_name().is_some() && model.database.is_some();
    let condition = |kind, status, message| json!({"type": kind, "status": status, "message": message});
    if object.is_deleting() {
        if exists && !object.is_observe_only() && object["spec"]["deletionPolicy"] != "Orphan" {
            model.database = None;
            model.violation = (!model.asked.deletion).then_some("a database was deleted unasked");
        }
        return json!({"metadata": {"finalizers": []}});
    }
    if !exists && object.is_observe_only() {
        return json!({"status": {"conditions": [condition("Synced", "False", "external resource does not exist")]}});
    }
    if model.secret.is_none() && object["spec"]["writeConnectionSecretToRef"].is_object() {
        model.secret = Some(secret_of(object).into());
    }
    if !object.has_finalizer() {
        return json!({"metadata": {"finalizers": [FINALIZER]}});
    }
    if !exists {
        return json!({"metadata": {"annotations": {CREATE_PENDING: "2026-01-01T00:00:00Z"}}});
    }
    if object.kind() == "MySQL" {
        // It refuses to resize, and nothing reads its status.
        return json!({});
    }
    let size = text(&object["spec"]["forProvider"]["type"]);
    if !object.is_observe_only() && model.database.as_deref() != Some(size) {
        model.violation = (!model.asked.resize).then_some("a database was resized unasked");
        model.database = Some(size.to_owned());
    }
    let observed = json!({"id": ID, "type": model.database, "status": "active"});
    json!({"status": {"atProvider": observed, "conditions": [condition("Synced", "True", ""), condition("Ready", "True", "")]}})
}
