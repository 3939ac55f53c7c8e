//! Computes an object's *effective request*: what the provider would ask of the cloud for it. No step of a migration
//! may change that. The request is made from the object's *inputs*: the spec fields in `SPEC_KEYS` and the pause
//! annotation. Also has the helpers that walk, compare and edit inputs. The *pack* holds the rules that convert them to
//! the new kind.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::base::{Location, Managed, PAUSED, annotate, items};
use crate::change::values::without_list_of_one;
use crate::engine::convert_part;
use crate::rules::Pack;

/// The keys under `spec` that a request is made from.
const SPEC_KEYS: [&str; 7] = [
    "forProvider",
    "initProvider",
    "managementPolicies",
    "deletionPolicy",
    "writeConnectionSecretToRef",
    "publishConnectionDetailsTo",
    "providerConfigRef",
];

/// Always expressed in the new kind's fields, whichever kind and form the object has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EffectiveRequest {
    pub id: Option<String>,
    /// `forProvider` over `initProvider`. The new provider merges them at every reconcile, and not only for the create.
    pub settings: Value,
    pub management_policies: Value,
    pub deletion_policy: Value,
    pub paused: bool,
    pub secret: Value,
    pub published_secret: Value,
    pub provider_config: Value,
}

impl EffectiveRequest {
    pub fn of(pack: &Pack, object: &Value) -> Self {
        let inputs = with_defaults(inputs(pack, object));
        let spec = &inputs["spec"];
        Self {
            id: object.external_name().map(str::to_owned),
            settings: merge_over(&spec["forProvider"], &spec["initProvider"]),
            management_policies: spec["managementPolicies"].clone(),
            deletion_policy: spec["deletionPolicy"].clone(),
            paused: object.is_paused(),
            secret: spec["writeConnectionSecretToRef"].clone(),
            published_secret: spec["publishConnectionDetailsTo"].clone(),
            provider_config: spec["providerConfigRef"].clone(),
        }
    }
}

/// Merges `upper` over `lower`: maps by key, and lists by index. Null or an empty list in `upper` yields to `lower`.
fn merge_over(upper: &Value, lower: &Value) -> Value {
    match (upper, lower) {
        (Value::Object(upper), Value::Object(lower)) => {
            let mut members = lower.clone();
            for (key, value) in upper {
                members.insert(key.clone(), merge_over(value, lower.get(key).unwrap_or(&Value::Null)));
            }
            members.into()
        }
        (Value::Array(entries), Value::Array(_)) if !entries.is_empty() => {
            entries.iter().enumerate().map(|(index, entry)| merge_over(entry, &lower[index])).collect()
        }
        (Value::Null, _) | (Value::Array(_), Value::Array(_)) => lower.clone(),
        _ => upper.clone(),
    }
}

/// The inputs of an object or a manifest, converted to the new kind and at their usual paths. The ID is not included.
pub fn inputs(pack: &Pack, object: &Value) -> Value {
    // Without status, the result depends on nothing but what was declared.
    let mut declared = object.clone();
    Location::from_keys(&["status"]).remove(&mut declared);
    let converted = convert_part(pack, &declared, &[]).object;
    inputs_of_converted(&converted)
}

/// Like [`inputs`], for an object whose fields have the new kind's form already.
pub fn inputs_of_converted(object: &Value) -> Value {
    let mut spec = Map::new();
    for key in SPEC_KEYS {
        if let Some(value) = object["spec"].get(key) {
            spec.insert(key.to_owned(), value.clone());
        }
    }
    let mut inputs = json!({"spec": spec});
    annotate(&mut inputs, PAUSED, object.is_paused().then_some("true"));
    inputs
}

/// Adds the defaults that every managed resource's CRD fills in.
pub fn with_defaults(mut inputs: Value) -> Value {
    let mut defaults = json!({"managementPolicies": ["*"], "deletionPolicy": "Delete", "providerConfigRef": {"name": "default"}});
    if inputs["spec"]["publishConnectionDetailsTo"].is_object() {
        defaults["publishConnectionDetailsTo"] = json!({"configRef": {"name": "default"}});
    }
    inputs["spec"] = merge_over(&inputs["spec"], &defaults);
    inputs
}

/// The locations of the scalars and lists in any of `trees`, each once. For `{a: {b: 1}, c: [2]}` these are `a.b` and
/// `c`.
pub fn leaf_locations(trees: &[&Value]) -> Vec<Location> {
    let mut locations = Vec::new();
    for tree in trees {
        collect_leaves(tree, Location::default(), &mut locations);
    }
    locations
}

fn collect_leaves(value: &Value, at: Location, locations: &mut Vec<Location>) {
    if let Value::Object(members) = value {
        for (key, member) in members {
            collect_leaves(member, at.key(key), locations);
        }
    } else if !value.is_null() && !locations.contains(&at) {
        locations.push(at);
    }
}

/// Whether two values are equivalent. The provider ignores the order of a list, and a list of one object
/// stands for that object.
pub fn is_equivalent(left: Option<&Value>, right: Option<&Value>) -> bool {
    let left = left.map_or(&Value::Null, without_list_of_one);
    let right = right.map_or(&Value::Null, without_list_of_one);
    if left.is_array() && right.is_array() {
        entries_as_set(left) == entries_as_set(right)
    } else {
        left == right
    }
}

/// The list's entries as JSON text with sorted keys.
fn entries_as_set(list: &Value) -> BTreeSet<String> {
    let mut sorted = list.clone();
    sorted.sort_all_objects();
    items(&sorted).iter().map(Value::to_string).collect()
}

/// Sets or removes a leaf. Also removes parent maps that become empty, because the schema refuses an empty reference
/// such as `providerConfigRef: {}`. Top-level maps and `spec.forProvider` are kept.
pub fn assign_and_prune(object: &mut Value, at: &Location, value: Option<Value>) {
    at.assign(object, value);
    let mut parent = at.parent();
    while parent.parts().len() > 1 && parent != Location::from_keys(&["spec", "forProvider"]) {
        if parent.get(object) == Some(&json!({})) {
            parent.remove(object);
        }
        parent = parent.parent();
    }
}
