//! An object at one point in a Kustomize build, and a simulation of how Kustomize patches it.

use std::cell::OnceCell;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::file_location::FileLocation;
use crate::base::{Object, text};
use crate::documents::{Context, Remark, walk};

const DIRECTIVE: &str = "$patch";

pub struct Resource {
    pub origin: FileLocation,
    /// Null once a patch has deleted it.
    pub value: Value,
    /// Its current and earlier names. A patch can select it by any of them.
    pub names: Vec<String>,
    converted: OnceCell<Option<Value>>,
}

impl Resource {
    pub fn new(origin: FileLocation, value: Value) -> Rc<Self> {
        Rc::new(Self { origin, names: vec![value.name().to_owned()], value, converted: OnceCell::new() })
    }

    /// The same resource after a step has changed it to `value`.
    pub fn with_value(&self, value: Value) -> Rc<Self> {
        let mut names = self.names.clone();
        names.push(value.name().to_owned());
        names.dedup();
        Rc::new(Self { origin: self.origin.clone(), value, names, converted: OnceCell::new() })
    }

    /// The result of converting `value`, cached. `None` if an error blocks the conversion.
    pub fn converted(&self, context: &Context<'_>) -> Option<&Value> {
        let convert = || {
            let mut value = self.value.clone();
            let remarks = walk::convert(context, &mut value);
            if remarks.iter().any(Remark::blocks_conversion) { None } else { Some(value) }
        };
        self.converted.get_or_init(convert).as_ref()
    }
}

/// Applies a JSON patch (an array) or a strategic merge patch. `None` where Kustomize would stop with an error.
pub fn patched(object: &Value, patch: &Value) -> Option<Value> {
    match patch {
        Value::Array(operations) => apply_json_patch(object.clone(), operations),
        Value::Object(members) => Some(apply_merge_patch(object.clone(), members.clone())),
        _ => None,
    }
}

fn apply_json_patch(mut object: Value, operations: &[Value]) -> Option<Value> {
    for mut operation in operations.iter().cloned() {
        // Kustomize lets `replace` make a key that is missing.
        if operation["op"] == "replace" && object_lacks(&object, text(&operation["path"])) {
            operation["op"] = "add".into();
        }
        let parsed_operation = serde_json::from_value(operation).ok()?;
        json_patch::patch(&mut object, &[parsed_operation]).ok()?;
    }
    Some(object)
}

fn apply_merge_patch(mut object: Value, mut patch: Map<String, Value>) -> Value {
    // The type, name and namespace only select the target, and are not merged.
    patch.retain(|key, _| key != "apiVersion" && key != "kind");
    if let Some(Value::Object(metadata)) = patch.get_mut("metadata") {
        metadata.retain(|key, _| key != "name" && key != "namespace");
    }
    merge(&mut object, &patch.into());
    object
}

/// Whether the parent of `pointer` is a map that lacks the pointer's last key.
fn object_lacks(object: &Value, pointer: &str) -> bool {
    let parent = pointer.rsplit_once('/').and_then(|(parent, _)| object.pointer(parent));
    parent.is_some_and(Value::is_object) && object.pointer(pointer).is_none()
}

/// A strategic merge for a kind whose schema Kustomize lacks: maps merge, and lists are replaced.
fn merge(value: &mut Value, patch: &Value) {
    let Some(members) = patch.as_object() else {
        value.clone_from(patch);
        return;
    };
    let directive = text(&patch[DIRECTIVE]);
    if directive == "delete" {
        *value = Value::Null;
        return;
    }
    if directive == "replace" || !value.is_object() {
        *value = Map::new().into();
    }
    for (key, member) in members.iter().filter(|(key, _)| *key != DIRECTIVE) {
        merge(&mut value[key], member);
        if value[key].is_null()
            && let Some(map) = value.as_object_mut()
        {
            map.shift_remove(key);
        }
    }
}
