//! Finds Kubernetes objects that are embedded in other values, at any depth, as in a Helm release's `values`.
//! "Object" means a Kubernetes object here, and "map" any JSON object. The pack is the set of conversion rules.

use serde_json::Value;

use super::context::Context;
use super::remark::{Remark, prefix_paths};
use super::{overlay, paths};
use crate::base::names::TOOL;
use crate::base::{LAST_APPLIED, Location, Object, items};
use crate::rules::Kind;
use crate::syntax::is_map_or_list;

/// Converts an embedded object or string in place. `walk` passes it to each module for a kind that embeds objects.
pub type Convert = fn(&Context<'_>, &mut Value) -> Vec<Remark>;

/// Whether the key holds a record of earlier writes. Such content is never applied, so it is not converted.
pub fn is_bookkeeping(key: &str) -> bool {
    // Kustomize adds its `id` annotation while a function runs, to identify each object.
    key == LAST_APPLIED
        || key == "kustomize.config.k8s.io/id"
        || key == "managedFields"
        || key.strip_prefix(TOOL).is_some_and(|rest| rest.starts_with('/'))
}

pub fn has_type(value: &Value) -> bool {
    value["apiVersion"].is_string() && !value.kind().is_empty()
}

/// Whether `value` is an object. In the rule pack's groups, a map without `spec` or `status` is only a reference.
pub fn is_object(context: &Context<'_>, value: &Value) -> bool {
    if !has_type(value) {
        return false;
    }
    let has_content = value.get("spec").is_some() || value.get("status").is_some();
    has_content || context.pack.one_kind_per_api_version().all(|kind| kind.group != value.group())
}

/// Whether `value` is a CRD or a JSON Schema. Those describe kinds, and hold no objects to convert.
pub fn is_schema(value: &Value) -> bool {
    let is_json_schema =
        value["properties"].is_object() && (value["$schema"].is_string() || value["type"] == "object");
    is_json_schema || (value.kind() == "CustomResourceDefinition" && value.group() == "apiextensions.k8s.io")
}

/// The location of the items, if the document is an array or a `List`.
pub fn list_in(document: &Value) -> Option<Location> {
    if document.is_array() {
        return Some(Location::default());
    }
    let is_list = document.kind().ends_with("List") && document["items"].is_array();
    is_list.then(|| Location::from_keys(&["items"]))
}

/// Gives `convert` each outermost object and each string below `value`.
pub fn convert_inside(context: &Context<'_>, value: &mut Value, convert: Convert) -> Vec<Remark> {
    let mut remarks = Vec::new();
    if is_schema(value) {
        return remarks;
    }
    // Most members have no remarks, so a location is built only for those that do.
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let item_remarks = convert_member(context, item, convert);
                if !item_remarks.is_empty() {
                    remarks.extend(prefix_paths(&Location::default().index(index), item_remarks));
                }
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                // Skip Kustomize patches. A patch is a partial object, which `kustomize` converts with its target.
                if is_bookkeeping(key) || overlay::is_patch_list(key, member) {
                    continue;
                }
                let member_remarks = convert_member(context, member, convert);
                if !member_remarks.is_empty() {
                    remarks.extend(prefix_paths(&Location::default().key(key), member_remarks));
                }
            }
        }
        _ => {}
    }
    remarks
}

/// Converts `member` if it is a string or an object, and otherwise the strings and objects inside it.
fn convert_member(context: &Context<'_>, member: &mut Value, convert: Convert) -> Vec<Remark> {
    if member.is_string() {
        return convert(context, member);
    }
    if !is_object(context, member) {
        return convert_inside(context, member, convert);
    }
    // Remarks name a managed resource by the kind that it had before conversion.
    let managed_key = context.pack.kind_of(member).is_some().then(|| member.key());
    let mut remarks = convert(context, member);
    for remark in &mut remarks {
        if remark.object.is_none() {
            remark.object.clone_from(&managed_key);
        }
    }
    remarks
}

/// Every map in `value`, outer ones first, each with its place.
pub fn maps<'v>(value: &'v Value, at: &Location) -> Vec<(Location, &'v Value)> {
    let mut all_maps = Vec::new();
    match value {
        Value::Object(members) => {
            all_maps.push((at.clone(), value));
            for (key, member) in members {
                if !is_bookkeeping(key) && is_map_or_list(member) {
                    all_maps.extend(maps(member, &at.key(key)));
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                all_maps.extend(maps(item, &at.index(index)));
            }
        }
        _ => {}
    }
    all_maps
}

pub fn managed_resources<'a>(context: &Context<'a>, value: &Value) -> Vec<(Location, &'a Kind)> {
    let mut resources = Vec::new();
    for (at, map) in maps(value, &Location::default()) {
        if is_object(context, map)
            && let Some(kind) = context.pack.kind_of(map)
        {
            resources.push((at, kind));
        }
    }
    resources
}

/// The document itself if it is an object, or else the objects in its list.
pub fn top_level_objects(document: &Value) -> Vec<(Location, &Value)> {
    let Some(list) = list_in(document) else {
        return if has_type(document) { vec![(Location::default(), document)] } else { Vec::new() };
    };
    let entries = list.get(document).map(items).unwrap_or_default().iter().enumerate();
    entries.filter(|(_, item)| has_type(item)).map(|(index, item)| (list.index(index), item)).collect()
}

/// The outermost object or string that contains `at`. It is the unit that is converted whole or not at all.
pub fn enclosing_resource(document: &Value, at: &Location) -> Location {
    let is_unit = |value: &Value| value.is_string() || (has_type(value) && list_in(value).is_none());
    for length in 0..=at.parts().len() {
        let ancestor = paths::location(&at.parts()[..length]);
        if ancestor.get(document).is_some_and(is_unit) {
            return ancestor;
        }
    }
    Location::default()
}
