//! An object at one point in a Kustomize build, and a simulation of how Kustomize patches it.

use std::cell::OnceCell;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::file_location::FileLocation;
use crate::base::{Object, items, text};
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

    pub fn with(&self, value: Value) -> Rc<Self> {
        let mut names = self.names.clone();
        names.push(value.name().to_owned());
        names.dedup();
        Rc::new(Self { origin: self.origin.clone(), value, names, converted: OnceCell::new() })
    }

    /// The result of converting `value`, cached. `None` if an error blocks the conversion.
    pub fn converted(&self, context: &Context<'_>) -> Option<&Value> {
        let convert = || {
            let mut value = self.value.clone();
            (!walk::convert(context, &mut value).iter().any(Remark::blocks)).then_some(value)
        };
        self.converted.get_or_init(convert).as_ref()
    }
}

/// Applies a JSON patch (an array) or a strategic merge patch. `None` where Kustomize would stop with an error.
pub fn patched(object: &Value, patch: &Value) -> Option<Value> {
    let mut result = object.clone();
    if patch.is_array() {
        for operation in items(patch) {
            let mut operation = operation.clone();
            // Kustomize lets `replace` make a key that is missing.
            if operation["op"] == "replace" && object_lacks(&result, text(&operation["path"])) {
                operation["op"] = "add".into();
            }
            json_patch::patch(&mut result, &[serde_json::from_value(operation).ok()?]).ok()?;
        }
        return Some(result);
    }
    // The type, name and namespace only select the target, and are not merged.
    let mut patch = patch.as_object()?.clone();
    patch.retain(|key, _| key != "apiVersion" && key != "kind");
    if let Some(Value::Object(metadata)) = patch.get_mut("metadata") {
        metadata.retain(|key, _| key != "name" && key != "namespace");
    }
    merge(&mut result, &patch.into());
    Some(result)
}

/// Whether the parent of `pointer` is a map that lacks the pointer's last key.
fn object_lacks(object: &Value, pointer: &str) -> bool {
    let parent = pointer.rsplit_once('/').and_then(|(parent, _)| object.pointer(parent));
    parent.is_some_and(Value::is_object) && object.pointer(pointer).is_none()
}

/// A strategic merge for a kind whose schema Kustomize lacks: maps merge, and lists are replaced.
fn merge(value: &mut Value, patch: &Value) {
    let Some(members) = patch.as_object() else { return value.clone_from(patch) };
    match text(&patch[DIRECTIVE]) {
        "delete" => {
            *value = Value::Null;
            return;
        }
        directive if directive == "replace" || !value.is_object() => *value = Map::new().into(),
        _ => {}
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
