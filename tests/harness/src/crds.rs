//! The provider's CRDs for tests, and their installation. They are the real ones if `PROVIDER_LINODE_DIR` points at
//! them. Otherwise they are built from the "sketches" in `tests/cluster/fixtures/schemas.yaml`, such as:
//!
//! ```yaml
//! - kind: MySQL
//!   group: database
//!   dropped: true                        # the new provider lacks the kind
//!   required: [label]                    # `requiredAfter` is for fields that only the new provider requires
//!   both: {label: string}                # fields on both sides of the upgrade; `before` and `after` are for one side
//!   observed: {both: {status: string}}   # fields that only `status.atProvider` has
//! ```

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::api::Failure;
use super::{Api, ControlPlane, until, url, yaml};

/// Which release of the provider: before or after the upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
    /// After the upgrade, with plain objects in place of the lists of one.
    Objects,
}

impl Side {
    pub fn word(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::After => "after",
            Self::Objects => "objects",
        }
    }
}

static SKETCHES: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("../../cluster/fixtures/schemas.yaml")).unwrap());

/// The 13 kinds that the upgrade affects.
pub fn kinds() -> impl Iterator<Item = &'static str> {
    SKETCHES.iter().map(|sketch| sketch["kind"].as_str().unwrap())
}

pub fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase().trim_end_matches('s'))
}

pub fn api_version(kind: &str) -> String {
    match SKETCHES.iter().find(|sketch| sketch["kind"] == kind) {
        Some(sketch) => format!("{}.linode.upbound.io/v1alpha1", sketch["group"].as_str().unwrap()),
        None if kind.starts_with('X') => "example.org/v1".to_owned(),
        None if kind == "StoreConfig" => "linode.upbound.io/v1alpha1".to_owned(),
        None if kind == "Usage" => "apiextensions.crossplane.io/v1beta1".to_owned(),
        None => "apiextensions.crossplane.io/v1".to_owned(),
    }
}

pub fn name(kind: &str) -> String {
    format!("{}.{}", plural(kind), api_version(kind).split('/').next().unwrap())
}

/// The folder with `before/`, `after/` and `examples/`.
pub fn provider_dir() -> Option<PathBuf> {
    std::env::var_os("PROVIDER_LINODE_DIR").map(PathBuf::from)
}

/// Every CRD of the provider on that side.
pub fn all(side: Side) -> &'static [Value] {
    static BEFORE: LazyLock<Vec<Value>> = LazyLock::new(|| load(Side::Before));
    static AFTER: LazyLock<Vec<Value>> = LazyLock::new(|| load(Side::After));
    static OBJECTS: LazyLock<Vec<Value>> = LazyLock::new(|| AFTER.iter().map(with_plain_objects).collect());
    match side {
        Side::Before => &BEFORE,
        Side::After => &AFTER,
        Side::Objects => &OBJECTS,
    }
}

fn load(side: Side) -> Vec<Value> {
    if let Some(dir) = provider_dir() {
        let files = fs::read_dir(dir.join(side.word())).unwrap();
        return files.map(|file| yaml(&fs::read_to_string(file.unwrap().path()).unwrap())).collect();
    }
    SKETCHES
        .iter()
        .filter(|sketch| side == Side::Before || sketch["dropped"] != true)
        .map(|sketch| from_sketch(sketch, side))
        .collect()
}

/// The CRD with plain objects in place of its lists of one: `updates: [{..}]` becomes `updates: {..}`.
fn with_plain_objects(crd: &Value) -> Value {
    let mut crd = crd.clone();
    let has_lists_of_one =
        ["MySQLv2", "PostgreSQLv2", "IP"].iter().any(|kind| crd["metadata"]["name"] == name(kind));
    if !has_lists_of_one {
        return crd;
    }
    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    for (part, section) in [("spec", "forProvider"), ("spec", "initProvider"), ("status", "atProvider")] {
        for field in ["updates", "privateNetwork", "vpcNat11"] {
            if let Some(list) = root[part]["properties"][section]["properties"].get_mut(field) {
                *list = list["items"].take();
            }
        }
    }
    crd
}

pub fn affected(side: Side) -> impl Iterator<Item = &'static Value> {
    all(side).iter().filter(|crd| kinds().any(|kind| crd["metadata"]["name"] == name(kind)))
}

pub fn install(cluster: &ControlPlane, side: Side) {
    create_or_replace(cluster, affected(side));
}

/// Creates or replaces CRDs as Crossplane 1.20 does: it sends an update as a dry run, and then sends the server's
/// answer as the real update. It deletes none. Returns once all are served.
pub fn create_or_replace<'a>(cluster: &ControlPlane, crds: impl IntoIterator<Item = &'a Value>) {
    let api = cluster.api.as_manager("crossplane");
    let crds: Vec<_> = crds.into_iter().collect();
    for crd in &crds {
        until("a CRD is written", || {
            // A conflict is retried. Any other error fails the test.
            write_crd(&api, crd).inspect_err(|error| assert!(error.code() == Some(409), "{error}")).is_ok()
        });
    }
    for crd in crds {
        until("a CRD is served", || is_served(&api, crd));
    }
}

fn write_crd(api: &Api, crd: &Value) -> Result<Value, Failure> {
    let collection = url("CustomResourceDefinition");
    let name = crd["metadata"]["name"].as_str().unwrap();
    let Some(current) = api.find("CustomResourceDefinition", name) else {
        return api.send("POST", &collection, Some(crd));
    };
    let mut desired = crd.clone();
    desired["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
    let dry_run_answer = api.send("PUT", &format!("{collection}/{name}?dryRun=All"), Some(&desired))?;
    api.send("PUT", &format!("{collection}/{name}"), Some(&dry_run_answer))
}

/// Whether API discovery lists the CRD's resource.
fn is_served(api: &Api, crd: &Value) -> bool {
    let spec = &crd["spec"];
    let group = spec["group"].as_str().unwrap();
    let version = spec["versions"][0]["name"].as_str().unwrap();
    let Ok(discovery) = api.send("GET", &format!("/apis/{group}/{version}"), None) else { return false };
    discovery["resources"]
        .as_array()
        .unwrap()
        .iter()
        .any(|resource| resource["name"] == spec["names"]["plural"])
}

/// A CRD that takes anything, for Crossplane's own kinds and for composites.
pub fn schemaless(kind: &str) -> Value {
    crd_with_schema(kind, &json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}))
}

fn crd_with_schema(kind: &str, schema: &Value) -> Value {
    let api_version = api_version(kind);
    let (group, version) = api_version.split_once('/').unwrap();
    let columns = json!([
        {"name": "READY", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"},
        {"name": "EXTERNAL-NAME", "type": "string", "jsonPath": r".metadata.annotations.crossplane\.io/external-name"},
    ]);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name(kind)},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural(kind)}, "versions": [{
            "name": version, "served": true, "storage": true, "subresources": {"status": {}},
            "additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema},
        }]},
    })
}

/// Builds a managed resource's CRD from its sketch, with Crossplane's own fields, defaults and "is required" rules.
fn from_sketch(sketch: &Value, side: Side) -> Value {
    let mut schema = schema_of(&managed_resource_sketch(sketch, side));
    schema["required"] = json!(["spec"]);
    let spec = &mut schema["properties"]["spec"];
    if sketch["group"] == "database" {
        for section in ["forProvider", "initProvider"] {
            spec["properties"][section]["properties"]["allowList"]["x-kubernetes-list-type"] = "set".into();
        }
    }
    let defaults = json!({
        "deletionPolicy": {"default": "Delete"},
        "managementPolicies": {"default": ["*"]},
        "publishConnectionDetailsTo": {"properties": {"configRef": {"default": {"name": "default"}}}},
    });
    let rules =
        required_fields(sketch, side).map(|fields| fields.iter().map(rule_requiring).collect::<Value>());
    json_patch::merge(spec, &json!({"properties": defaults, "x-kubernetes-validations": rules}));
    crd_with_schema(sketch["kind"].as_str().unwrap(), &schema)
}

/// The whole object in a sketch's short notation: the kind's own fields among those that Crossplane adds.
fn managed_resource_sketch(sketch: &Value, side: Side) -> Value {
    let spec_fields = fields_on_side(sketch, side);
    let mut observed = fields_on_side(&sketch["observed"], side);
    observed.extend(spec_fields.clone());
    observed.insert("id".to_owned(), "string".into());
    let condition = json!({
        "type": "string", "status": "string", "reason": "string", "message": "string",
        "lastTransitionTime": "string", "observedGeneration": "integer",
    });
    json!({
        "spec": {
            "forProvider": spec_fields, "initProvider": spec_fields,
            "deletionPolicy": "string", "managementPolicies": ["string"],
            "providerConfigRef": {"name": "string"},
            "writeConnectionSecretToRef": {"name": "string", "namespace": "string"},
            "publishConnectionDetailsTo": {
                "name": "string", "configRef": {"name": "string"}, "metadata": {"labels": "map"},
            },
        },
        "status": {"atProvider": observed, "conditions": [condition]},
    })
}

fn fields_on_side(sketch: &Value, side: Side) -> Map<String, Value> {
    ["both", side.word()].iter().filter_map(|key| sketch[key].as_object()).flat_map(Map::clone).collect()
}

/// `required` holds on both sides. A sketch without it may have `requiredAfter`.
fn required_fields(sketch: &Value, side: Side) -> Option<&Vec<Value>> {
    let key = if side == Side::After && sketch["required"].is_null() { "requiredAfter" } else { "required" };
    sketch[key].as_array()
}

/// The CEL rule that requires `field` in `forProvider`, unless the object is only observed.
fn rule_requiring(field: &Value) -> Value {
    let field = field.as_str().unwrap();
    let rule = format!("self.managementPolicies == ['Observe'] || has(self.forProvider.{field})");
    json!({"rule": rule, "message": format!("spec.forProvider.{field} is a required parameter")})
}

/// Expands a sketch's short notation: a list, an object, the word `map` for a map of strings, or a scalar type's name.
fn schema_of(sketch: &Value) -> Value {
    match sketch {
        Value::Array(entry) => json!({"type": "array", "items": schema_of(&entry[0])}),
        Value::Object(fields) => {
            let properties: Value =
                fields.iter().map(|(name, field)| (name.clone(), schema_of(field))).collect();
            json!({"type": "object", "properties": properties})
        }
        map if map == "map" => json!({"type": "object", "additionalProperties": {"type": "string"}}),
        scalar => json!({"type": scalar}),
    }
}
