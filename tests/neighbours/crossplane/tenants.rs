//! A tenant is a claim or a composite, with a Composition of its own and one database.

use harness::composite::{self, Mode};
use harness::{Api, ControlPlane, Output, crds, eventually, merged, old_database, provider, until, yaml};
use serde_json::{Value, json};

use super::Version;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Claim,
    /// Cluster-scoped, of the kind that Crossplane 2 brought.
    Composite,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    Secret,
    Usage,
}

/// When the Composition is first converted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Switch {
    BeforeUpgrade(Way),
    BeforeMigrate(Way),
    AfterMigrate,
}

/// What becomes of an early conversion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Refused,
    Accepted,
    /// Accepted, and then taken back.
    Reverted,
    /// The composite is pinned, and is moved to the converted revision.
    Moved,
    /// Applied while our server is down.
    Unseen,
}

pub struct Tenant {
    pub name: &'static str,
    /// The Crossplane under which it is made, and which therefore names its database.
    pub since: Version,
    pub owner: Owner,
    pub mode: Mode,
    pub extras: &'static [Extra],
    pub switch: Switch,
}

impl Owner {
    fn composite_kind(self) -> &'static str {
        if self == Self::Claim { "XDatabase" } else { "XStore" }
    }

    pub fn define(self, cluster: &ControlPlane) {
        let kind = self.composite_kind();
        let section = |fields: Value| json!({"type": "object", "properties": fields});
        let schema = section(json!({
            "spec": section(json!({"address": {"type": "string"}, "hour": {"type": "integer"}})),
            "status": section(json!({"id": {"type": "string"}})),
        }));
        let definition = json!({
            "kind": "CompositeResourceDefinition",
            "metadata": {"name": crds::name(kind)},
            "spec": {"group": "example.org", "names": {"kind": kind, "plural": crds::plural(kind)}, "versions": [
                {"name": "v1", "served": true, "referenceable": true, "schema": {"openAPIV3Schema": schema}},
            ]},
        });
        let (rest, condition) = match self {
            Self::Claim => (
                "{apiVersion: apiextensions.crossplane.io/v1, spec: {claimNames: {kind: Database, plural: databases}}}",
                "Offered",
            ),
            Self::Composite => {
                ("{apiVersion: apiextensions.crossplane.io/v2, spec: {scope: Cluster}}", "Established")
            }
        };
        cluster.apply("", &merged(definition, rest)).succeeds();
        cluster
            .kubectl(&format!("wait --for=condition={condition} --timeout=2m xrd/{}", crds::name(kind)))
            .succeeds();
    }
}

impl Tenant {
    pub fn has(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }

    pub fn way(&self) -> Option<Way> {
        match self.switch {
            Switch::BeforeUpgrade(way) | Switch::BeforeMigrate(way) => Some(way),
            Switch::AfterMigrate => None,
        }
    }

    /// As it was written for the old provider.
    pub fn composition(&self) -> Value {
        let mut base = merged(
            old_database("MySQL", self.name),
            "{metadata: null, spec: {forProvider: {updates: [{dayOfWeek: sunday, duration: 4, frequency: weekly}]}}}",
        );
        if !self.has(Extra::Secret) {
            base = merged(base, "spec: {writeConnectionSecretToRef: null}");
        }
        let patches = yaml(
            "[{type: FromCompositeFieldPath, fromFieldPath: spec.address, toFieldPath: 'spec.forProvider.allowList[0]'},
              {type: FromCompositeFieldPath, fromFieldPath: spec.hour, toFieldPath: 'spec.forProvider.updates[0].hourOfDay'},
              {type: ToCompositeFieldPath, fromFieldPath: status.atProvider.id, toFieldPath: status.id}]",
        );
        let mut resources = vec![json!({"name": "database", "base": base, "patches": patches})];
        if self.has(Extra::Usage) {
            let (api_version, kind) = match self.owner {
                Owner::Claim => ("apiextensions.crossplane.io/v1beta1", "Usage"),
                Owner::Composite => ("protection.crossplane.io/v1beta1", "ClusterUsage"),
            };
            let of = json!({"apiVersion": crds::api_version("MySQL"), "kind": "MySQL", "resourceSelector": {"matchControllerRef": true}});
            let usage = json!({"apiVersion": api_version, "kind": kind, "spec": {"of": of, "reason": "It holds the orders."}});
            resources.push(json!({"name": "usage", "base": usage}));
        }
        composite::composition(self.name, self.owner.composite_kind(), self.mode, &resources)
    }

    pub fn converted(&self, cluster: &ControlPlane) -> Value {
        yaml(&cluster.convert(&self.composition()))
    }

    /// Applies a Composition. A pinned tenant is then moved to its revision.
    pub fn compose_with(&self, cluster: &ControlPlane, composition: &Value) -> Output {
        let applied = cluster.apply("", composition);
        if applied.code == 0 && self.way() == Some(Way::Moved) {
            let stored = cluster.api.get("Composition", self.name);
            let is_current = |revision: &Value| {
                revision["metadata"]["ownerReferences"][0]["name"] == self.name
                    && revision["spec"]["pipeline"] == stored["spec"]["pipeline"]
            };
            let revision = eventually("the Composition has its revision", || {
                cluster.api.list("CompositionRevision").into_iter().find(is_current)
            });
            let pin = json!({"compositionUpdatePolicy": "Manual", "compositionRevisionRef": {"name": revision["metadata"]["name"]}});
            self.edit(&cluster.api, &self.settings(pin));
        }
        applied
    }

    /// A Composition that returns to an earlier revision wakes no composite, so this does.
    pub fn await_revision(&self, api: &Api) {
        let wanted = &api.get("Composition", self.name)["spec"];
        until(&format!("{} has the latest revision", self.name), || {
            let composite = self.composite(api).unwrap();
            let name =
                composite::crossplane_fields(&composite)["compositionRevisionRef"]["name"].as_str().unwrap();
            let revision = &api.get("CompositionRevision", name)["spec"];
            let is_latest = ["resources", "pipeline"].iter().all(|key| revision[key] == wanted[key]);
            if !is_latest {
                let nudge = json!({"metadata": {"annotations": {"example.org/nudged": composite["metadata"]["resourceVersion"]}}});
                api.patch(
                    self.owner.composite_kind(),
                    composite["metadata"]["name"].as_str().unwrap(),
                    &nudge,
                );
            }
            is_latest
        });
    }

    fn composite_name(&self, api: &Api) -> String {
        self.composite(api).unwrap()["metadata"]["name"].as_str().unwrap().to_owned()
    }

    pub fn pause(&self, cluster: &ControlPlane) {
        let (kind, name) = (self.owner.composite_kind(), self.composite_name(&cluster.api));
        cluster.kubectl(&format!("annotate {kind} {name} crossplane.io/paused=true")).succeeds();
    }

    /// What the runbook has the user do with `kubectl edit`, once the Composition's latest revision is converted.
    pub fn resume_with(&self, api: &Api, object: &str) {
        until("the converted revision is the latest", || {
            let is_own = |it: &Value| it["metadata"]["ownerReferences"][0]["name"] == self.name;
            let revisions = api.list("CompositionRevision").into_iter().filter(is_own);
            let latest = revisions.max_by_key(|revision| revision["spec"]["revision"].as_u64()).unwrap();
            latest["spec"].to_string().contains("MySQLv2")
        });
        let mut references =
            composite::crossplane_fields(&self.composite(api).unwrap())["resourceRefs"].clone();
        for reference in references.as_array_mut().unwrap().iter_mut().filter(|it| it["kind"] == "MySQL") {
            json_patch::merge(reference, &json!({"kind": "MySQLv2", "name": object}));
        }
        let patch = json!({
            "metadata": {"annotations": {"crossplane.io/paused": null}},
            "spec": self.settings(json!({"resourceRefs": references})),
        });
        api.patch(self.owner.composite_kind(), &self.composite_name(api), &patch);
    }

    fn settings(&self, settings: Value) -> Value {
        if self.owner == Owner::Claim { settings } else { json!({"crossplane": settings}) }
    }

    fn url(&self) -> String {
        let collection = if self.owner == Owner::Claim { "namespaces/default/databases" } else { "xstores" };
        format!("/apis/example.org/v1/{collection}/{}", self.name)
    }

    pub fn create(&self, cluster: &ControlPlane) {
        let kind = if self.owner == Owner::Claim { "Database" } else { "XStore" };
        let spec = merged(
            self.settings(json!({"compositionRef": {"name": self.name}})),
            "{address: 192.0.2.0/32, hour: 22}",
        );
        let owner = json!({"apiVersion": "example.org/v1", "kind": kind, "metadata": {"name": self.name}, "spec": spec});
        cluster
            .apply("", &json!({"apiVersion": "v1", "kind": "List", "items": [self.composition(), owner]}))
            .succeeds();
    }

    pub fn edit(&self, api: &Api, spec: &Value) {
        api.send("PATCH", &self.url(), Some(&json!({"spec": spec}))).unwrap();
    }

    pub fn delete(&self, api: &Api) {
        api.send("DELETE", &self.url(), None).unwrap();
        until(&format!("{} is gone", self.name), || api.send("GET", &self.url(), None).is_err());
        api.delete("Composition", self.name);
    }

    /// The ID of the database on which the claim is ready, if it is.
    pub fn ready_on(&self, api: &Api) -> Option<Value> {
        let (owner, composite) = (api.send("GET", &self.url(), None).unwrap(), self.composite(api)?);
        let holds = |object, condition| provider::condition(object, condition)["status"] == "True";
        (holds(&owner, "Ready") && holds(&composite, "Synced"))
            .then(|| owner["status"]["id"].clone())
            .filter(Value::is_string)
    }

    pub fn composite(&self, api: &Api) -> Option<Value> {
        let owner = api.send("GET", &self.url(), None).ok()?;
        match self.owner {
            Owner::Claim => api.find("XDatabase", owner["spec"]["resourceRef"]["name"].as_str()?),
            Owner::Composite => Some(owner),
        }
    }

    /// The composite's references to objects of that kind.
    pub fn references(&self, api: &Api, kind: &str) -> Vec<String> {
        composite::referenced_names(&self.composite(api).unwrap(), kind)
    }
}
