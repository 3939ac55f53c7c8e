//! One reconcile (a pass) of one composite, in the tests' fake of Crossplane's composite controller. It imitates these
//! behaviours of the real one:
//!
//! - A composed object keeps its name for as long as its logical name (its name in the Composition) stays the same.
//! - In Pipeline mode a resource can change its kind. In Resources mode that is an error.
//! - A pass fails while `resourceRefs` refers to an `apiVersion` that is not served.
//!
//! Each resource is composed from its `base` alone: patches are ignored.

use serde_json::{Value, json};

use super::{KIND, Mode, crossplane_fields, hash, items, text};
use crate::{Api, annotation, crds, url};

const LOGICAL_NAME: &str = "crossplane.io/composition-resource-name";

pub struct Pass<'a> {
    pub api: &'a Api,
    /// As it was at the start of the pass.
    pub composite: &'a Value,
    /// The `CompositionRevision` to compose from.
    pub revision: &'a Value,
}

impl Pass<'_> {
    fn name(&self) -> &str {
        text(&self.composite["metadata"]["name"])
    }

    fn is_crossplane_2(&self) -> bool {
        self.composite["spec"]["crossplane"].is_object()
    }

    fn mode(&self) -> Mode {
        if self.revision["spec"]["resources"].is_array() { Mode::Resources } else { Mode::Pipeline }
    }

    /// Composes unless the composite is paused, and writes the outcome to its `Synced` condition.
    pub fn run(&self) -> Result<(), String> {
        let is_paused = annotation(self.composite, "crossplane.io/paused") == "true";
        let outcome = if is_paused { Err("paused".to_owned()) } else { self.compose() };
        let (status, reason) = match &outcome {
            Ok(()) => ("True", "ReconcileSuccess"),
            Err(_) if is_paused => ("False", "ReconcilePaused"),
            Err(_) => ("False", "ReconcileError"),
        };
        // If this pass has changed `resourceRefs`, the composite has a new `resourceVersion`, and this patch gets a 409.
        // Crossplane loses its status update in the same way.
        let patch = json!({
            "metadata": {"resourceVersion": self.composite["metadata"]["resourceVersion"]},
            "status": {"conditions": [{"type": "Synced", "status": status, "reason": reason}]},
        });
        if patch["status"] != self.composite["status"] {
            let status_url = format!("{}/{}/status", url(KIND), self.name());
            let _ignored_conflict = self.api.send("PATCH", &status_url, Some(&patch));
        }
        outcome
    }

    fn compose(&self) -> Result<(), String> {
        let revision_ref = json!({"name": self.revision["metadata"]["name"]});
        self.patch_crossplane_field("compositionRevisionRef", &revision_ref)?;
        let observed = self.read_referenced_objects()?;
        let desired = self.desired_objects(&observed)?;
        self.write_resource_refs(&desired)?;
        for object in &desired {
            self.write_composed(object, &observed)?;
        }
        for usage in desired.iter().filter(|object| object["kind"] == "Usage") {
            self.resolve_usage_selector(usage, &desired);
        }
        Ok(())
    }

    /// Those objects in `resourceRefs` that exist.
    fn read_referenced_objects(&self) -> Result<Vec<Value>, String> {
        let references = items(&crossplane_fields(self.composite)["resourceRefs"]);
        for reference in references {
            let served_version = crds::api_version(text(&reference["kind"]));
            if reference["apiVersion"] != served_version {
                return Err(format!("no matches for kind {}", reference["kind"]));
            }
        }
        let read = |reference: &Value| self.api.find(text(&reference["kind"]), text(&reference["name"]));
        Ok(references.iter().filter_map(read).collect())
    }

    fn desired_objects(&self, observed: &[Value]) -> Result<Vec<Value>, String> {
        let spec = &self.revision["spec"];
        let resources = match self.mode() {
            Mode::Resources => items(&spec["resources"]),
            Mode::Pipeline => items(&spec["pipeline"][0]["input"]["resources"]),
        };
        resources.iter().map(|resource| self.desired_object(resource, observed)).collect()
    }

    /// Builds the desired object for one resource of the Composition. It keeps the name of the existing object with the
    /// same logical name, whatever its kind. A new name is a hash in Crossplane 2, and random in Crossplane 1.
    fn desired_object(&self, resource: &Value, observed: &[Value]) -> Result<Value, String> {
        let logical_name = text(&resource["name"]);
        let uid = &self.composite["metadata"]["uid"];
        let mut object = resource["base"].clone();
        // If two objects have this logical name, the later one in `resourceRefs` wins, as in Crossplane.
        let existing = observed.iter().rfind(|object| annotation(object, LOGICAL_NAME) == logical_name);
        let name = match existing {
            Some(existing) if self.mode() == Mode::Resources && existing["kind"] != object["kind"] => {
                return Err("cannot change the kind of a composed resource".to_owned());
            }
            Some(existing) => text(&existing["metadata"]["name"]).to_owned(),
            None if self.is_crossplane_2() => {
                format!("{}-{}", self.name(), hash(&format!("{uid}{logical_name}")))
            }
            None => format!("{}-{:05x}", self.name(), fastrand::u32(..0x10_0000)),
        };
        object["metadata"] = json!({
            "name": name,
            "labels": {"crossplane.io/composite": self.name()},
            "annotations": {LOGICAL_NAME: logical_name},
            "ownerReferences": [{
                "apiVersion": self.composite["apiVersion"], "kind": KIND, "name": self.name(), "uid": uid,
                "controller": true, "blockOwnerDeletion": true,
            }],
        });
        Ok(object)
    }

    /// Replaces the composite's `resourceRefs` with references to the desired objects.
    fn write_resource_refs(&self, desired: &[Value]) -> Result<(), String> {
        let reference = |object: &Value| {
            let name = &object["metadata"]["name"];
            json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": name})
        };
        self.patch_crossplane_field("resourceRefs", &desired.iter().map(reference).collect())
    }

    /// Patches one of Crossplane's fields on the composite, unless it has that value.
    ///
    /// In Pipeline mode the patch is unconditional, so it overwrites what `migrate` may have written meanwhile. In
    /// Resources mode it has the `resourceVersion` from the start of the pass. A second patch in the same pass then
    /// fails with a 409, and is retried in the next pass.
    fn patch_crossplane_field(&self, key: &str, value: &Value) -> Result<(), String> {
        if crossplane_fields(self.composite)[key] == *value {
            return Ok(());
        }
        let field = json!({key: value});
        let mut patch =
            json!({"spec": if self.is_crossplane_2() { json!({"crossplane": field}) } else { field }});
        if self.mode() == Mode::Resources {
            patch["metadata"]["resourceVersion"] = self.composite["metadata"]["resourceVersion"].clone();
        }
        let written = self.api.send("PATCH", &format!("{}/{}", url(KIND), self.name()), Some(&patch));
        written.map(drop).map_err(|failure| failure.to_string())
    }

    /// Writes a composed object: by server-side apply in Pipeline mode, and by a patch or a create in Resources mode.
    fn write_composed(&self, object: &Value, observed: &[Value]) -> Result<(), String> {
        let collection = url(text(&object["kind"]));
        let name = &object["metadata"]["name"];
        let object_url = format!("{collection}/{}", text(name));
        let written = if self.mode() == Mode::Pipeline {
            let manager = format!("apiextensions.crossplane.io/composed/{}", hash(self.name()));
            self.api.as_manager(&manager).send("APPLY", &object_url, Some(object))
        } else if observed.iter().any(|existing| existing["metadata"]["name"] == *name) {
            self.api.send("PATCH", &object_url, Some(object))
        } else {
            self.api.send("POST", &collection, Some(object))
        };
        written.map(drop).map_err(|failure| failure.to_string())
    }

    /// Resolves a Usage's selector to a name, once, as Crossplane's Usage controller does.
    fn resolve_usage_selector(&self, usage: &Value, desired: &[Value]) {
        let name = text(&usage["metadata"]["name"]);
        if self.api.get("Usage", name)["spec"]["of"]["resourceRef"].is_null() {
            let used = desired.iter().find(|object| object["kind"] == usage["spec"]["of"]["kind"]).unwrap();
            self.api.patch(
                "Usage",
                name,
                &json!({"spec": {"of": {"resourceRef": {"name": used["metadata"]["name"]}}}}),
            );
        }
    }
}
