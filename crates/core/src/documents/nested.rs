//! Finds Kubernetes objects that are embedded in other values, at any depth.

use serde_json::Value;

use super::context::Context;
use super::remark::{Remark, under};
use super::{overlay, paths};
use crate::base::names::TOOL;
use crate::base::{LAST_APPLIED, Location, Object, items};
use crate::rules::Kind;

/// Converts an embedded object or string in place. `walk` passes this down to each container.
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
    has_type(value)
        && (["spec", "status"].iter().any(|key| value.get(key).is_some())
            || context.pack.groups().all(|kind| kind.group != value.group()))
}

/// A CRD or a JSON Schema describes kinds, and uses none.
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
    let mut visit = |at: &dyn Fn() -> Location, member: &mut Value| {
        let found = if member.is_string() {
            convert(context, member)
        } else if is_object(context, member) {
            let key = context.pack.kind_of(member).map(|_| member.key());
            let named = |remark: Remark| Remark { object: remark.object.clone().or(key.clone()), ..remark };
            convert(context, member).into_iter().map(named).collect()
        } else {
            convert_inside(context, member, convert)
        };
        if !found.is_empty() {
            remarks.extend(under(&at(), found));
        }
    };
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                visit(&|| Location::default().index(index), item);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                // Skip Kustomize patches. A patch is a partial object, which `kustomize` converts with its target.
                if !is_bookkeeping(key) && !overlay::is_patch_list(key, member) {
                    visit(&|| Location::default().key(key), member);
                }
            }
        }
        _ => {}
    }
    remarks
}

/// Every map in `value`, outer ones first, each with its place.
pub fn maps<'v>(value: &'v Value, at: &Location) -> Vec<(Location, &'v Value)> {
    let members = value.as_object().into_iter().flatten().filter(|(key, _)| !is_bookkeeping(key));
    let members = members.filter(|(_, member)| member.is_object() || member.is_array());
    let items = value.as_array().into_iter().flatten().enumerate();
    let inner = members
        .map(|(key, member)| (at.key(key), member))
        .chain(items.map(|(index, item)| (at.index(index), item)));
    let own = value.is_object().then(|| (at.clone(), value));
    own.into_iter().chain(inner.flat_map(|(at, inner)| maps(inner, &at))).collect()
}

/// The objects of the pack's kinds below `value`.
pub fn managed<'a>(context: &Context<'a>, value: &Value) -> Vec<(Location, &'a Kind)> {
    let objects = maps(value, &Location::default()).into_iter().filter(|(_, map)| is_object(context, map));
    objects.filter_map(|(at, object)| Some((at, context.pack.kind_of(object)?))).collect()
}

/// The document itself if it is an object, or else the objects in its list.
pub fn outermost(document: &Value) -> Vec<(Location, &Value)> {
    let Some(list) = list_in(document) else {
        return if has_type(document) { vec![(Location::default(), document)] } else { Vec::new() };
    };
    let listed = list.get(document).map_or(&[][..], items).iter().enumerate();
    listed.filter(|(_, item)| has_type(item)).map(|(index, item)| (list.index(index), item)).collect()
}

/// The outermost object or string that contains `at`. It is the unit that is converted whole or not at all.
pub fn object_around(document: &Value, at: &Location) -> Location {
    let mut places = (0..=at.parts().len()).map(|length| paths::location(&at.parts()[..length]));
    let is_whole = |value: &Value| value.is_string() || (has_type(value) && list_in(value).is_none());
    places.find(|place| place.get(document).is_some_and(is_whole)).unwrap_or_default()
}
