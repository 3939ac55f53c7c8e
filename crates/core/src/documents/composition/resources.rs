//! Converts a list of patch-and-transform resources, in a function's input or in a legacy Composition. A `ComposedResource`
//! describes one resource's kind, so that its field paths can be converted.

use std::collections::HashMap;

use serde_json::Value;

use super::patch_sets::{self, Resource};
use super::{patches, reads};
use crate::base::{EXTERNAL_NAME, Location, escaped_scalar, text};
use crate::documents::composed::ComposedResource;
use crate::documents::nested::Convert;
use crate::documents::paths::{self, maps_in_list_mut};
use crate::documents::references::DESIRED_MANIFEST;
use crate::documents::remark::{prefix_messages, prefix_paths};
use crate::documents::{Context, Remark, managed};
use crate::findings::Topic;
use crate::rules::Kind;

/// The resources that earlier pipeline steps composed. An entry without a `base` patches one of them.
#[derive(Default)]
pub struct EarlierSteps<'a> {
    by_name: HashMap<String, ComposedResource<'a>>,
    /// Kinds that code composes, under names that cannot be known.
    pub kinds_in_code: Vec<&'a Kind>,
}

/// Converts `input.resources` and `input.patchSets`, and adds the resources to `earlier` for later pipeline steps.
pub fn convert<'a>(
    context: &Context<'a>,
    input: &mut Value,
    earlier: &mut EarlierSteps<'a>,
    convert_object: Convert,
) -> Vec<Remark> {
    let (resources, mut remarks) = convert_all_but_patches(context, input, earlier, convert_object);
    remarks.extend(patch_sets::convert(context, input, &resources));
    for Resource { at, title, composed } in &resources {
        let Some(resource) = at.get_mut(input) else { continue };
        let patch_remarks = patches::convert_all(context, composed, resource);
        remarks.extend(prefix_messages(title, prefix_paths(at, patch_remarks)));
    }
    remarks
}

/// Converts each resource's base, connection details and readiness checks. Returns what the conversion of the patches
/// needs to know about each resource.
fn convert_all_but_patches<'a>(
    context: &Context<'a>,
    input: &mut Value,
    earlier: &mut EarlierSteps<'a>,
    convert_object: Convert,
) -> (Vec<Resource<'a>>, Vec<Remark>) {
    let sets = input["patchSets"].clone();
    let mut remarks = Vec::new();
    let mut resources = Vec::new();
    for (at, resource) in maps_in_list_mut(input, "resources") {
        let name = text(&resource["name"]).to_owned();
        let (composed, mut resource_remarks) =
            convert_base(context, resource, &name, earlier, convert_object);
        drop_findings_for_patched(context, &composed, resource, &sets, &mut resource_remarks);
        resource_remarks.extend(reads::convert(context, &composed, resource));
        earlier.by_name.insert(name.clone(), composed.clone());
        let title =
            if name.is_empty() { at.to_string() } else { format!("Resource {}", escaped_scalar(&name)) };
        remarks.extend(prefix_messages(&title, prefix_paths(&at, resource_remarks)));
        resources.push(Resource { at, title, composed });
    }
    (resources, remarks)
}

/// Converts the `base`, and describes the resource for its patches. Without a base, it is looked up in `earlier`.
fn convert_base<'a>(
    context: &Context<'a>,
    resource: &mut Value,
    name: &str,
    earlier: &EarlierSteps<'a>,
    convert_object: Convert,
) -> (ComposedResource<'a>, Vec<Remark>) {
    let Some(base) = resource.get_mut("base").filter(|base| base.is_object()) else {
        let composed = match earlier.by_name.get(name) {
            Some(composed) => composed.clone(),
            None => ComposedResource::one_of(earlier.kinds_in_code.clone()),
        };
        return (composed, Vec::new());
    };
    let old_base = base.clone();
    let remarks = prefix_paths(&Location::from_keys(&["base"]), convert_object(context, base));
    (ComposedResource::of(context, old_base, base.clone()), remarks)
}

/// Drops the findings about fields that the base lacks and a patch fills in.
fn drop_findings_for_patched<'a>(
    context: &Context<'a>,
    composed: &ComposedResource<'a>,
    resource: &Value,
    sets: &Value,
    remarks: &mut Vec<Remark>,
) {
    let Some(kind) = composed.kind else { return };
    // The paths that the patches will set once they are converted.
    let mut supplied = Vec::new();
    for target in patch_sets::expanded_patches(resource, sets).filter_map(patches::written_path) {
        let Some(path) = paths::parse(target) else { continue };
        match composed.effect_at(context, &path) {
            Some(effect) => supplied.push(effect.new_path),
            None => supplied.push(path),
        }
    }
    let object_at =
        if composed.has_manifest { Location::from_keys(&DESIRED_MANIFEST) } else { Location::default() };
    let converted = object_at.get(&composed.new_base).unwrap_or(&Value::Null);
    managed::drop_findings_for_supplied(context, kind, converted, &supplied, remarks);
    // `NoExternalName` says that the base names no live resource. A patch that sets the external name does name one.
    if supplied.iter().any(|path| path.last() == Some(&paths::key(EXTERNAL_NAME))) {
        remarks.retain(|remark| remark.finding.topic != Topic::NoExternalName);
    }
}
