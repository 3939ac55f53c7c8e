//! Converts a list of patch-and-transform resources, in a function's input or in a legacy Composition.

use std::collections::HashMap;

use serde_json::Value;

use super::{patch_sets, patches, reads};
use crate::base::{EXTERNAL_NAME, Location, inline_str, text};
use crate::documents::composed::Composed;
use crate::documents::nested::Convert;
use crate::documents::paths::{self, entries_mut};
use crate::documents::references::MANIFESTS;
use crate::documents::remark::under;
use crate::documents::{Context, Remark, managed};
use crate::findings::Topic;
use crate::rules::Kind;

/// The resources that earlier pipeline steps composed. An entry without a `base` patches one of them.
#[derive(Default)]
pub struct EarlierSteps<'a> {
    by_name: HashMap<String, Composed<'a>>,
    /// Kinds that code composes, under names that cannot be known.
    pub in_code: Vec<&'a Kind>,
}

/// Converts `input.resources`: first each base, connection detail and readiness check, then patch sets, then patches.
pub fn convert<'a>(
    context: &Context<'a>,
    input: &mut Value,
    earlier: &mut EarlierSteps<'a>,
    convert_object: Convert,
) -> Vec<Remark> {
    let sets = input["patchSets"].clone();
    let (mut remarks, mut resources) = (Vec::new(), Vec::new());
    for (at, resource) in entries_mut(input, "resources") {
        let name = text(&resource["name"]).to_owned();
        let (composed, mut found) = convert_base(context, resource, &name, earlier, convert_object);
        drop_findings_for_patched(context, &composed, resource, &sets, &mut found);
        found.extend(reads::convert(context, &composed, resource));
        earlier.by_name.insert(name.clone(), composed.clone());
        let title = if name.is_empty() { at.to_string() } else { format!("Resource {}", inline_str(&name)) };
        remarks.extend(under(&at, found).into_iter().map(|remark| remark.about(&title)));
        resources.push(patch_sets::Resource { at, title, composed });
    }
    // Convert the sets before the resources' own patches: dropping a patch shifts the indices of `PatchSet` entries.
    remarks.extend(patch_sets::convert(context, input, &resources));
    for patch_sets::Resource { at, title, composed } in &resources {
        let found = at.get_mut(input).map(|resource| patches::convert_all(context, composed, resource));
        remarks.extend(under(at, found.unwrap_or_default()).into_iter().map(|remark| remark.about(title)));
    }
    remarks
}

/// Converts the `base`, and describes the resource for its patches. Without a base, it is looked up in `earlier`.
fn convert_base<'a>(
    context: &Context<'a>,
    resource: &mut Value,
    name: &str,
    earlier: &EarlierSteps<'a>,
    convert_object: Convert,
) -> (Composed<'a>, Vec<Remark>) {
    let Some(base) = resource.get_mut("base").filter(|base| base.is_object()) else {
        let from_code = || Composed::one_of(earlier.in_code.clone());
        return (earlier.by_name.get(name).cloned().unwrap_or_else(from_code), Vec::new());
    };
    let old_base = base.clone();
    let remarks = under(&Location::from_keys(&["base"]), convert_object(context, base));
    (Composed::of(context, old_base, base.clone()), remarks)
}

/// Drops the findings about fields that the base lacks and a patch fills in.
fn drop_findings_for_patched<'a>(
    context: &Context<'a>,
    composed: &Composed<'a>,
    resource: &Value,
    sets: &Value,
    remarks: &mut Vec<Remark>,
) {
    let Some(kind) = composed.kind else { return };
    let expanded = patch_sets::expanded(resource, sets);
    let new_path =
        |path| composed.effect(context, path).map(|effect| effect.new_path).or_else(|| paths::parse(path));
    let supplied: Vec<_> = expanded.filter_map(patches::written_path).filter_map(new_path).collect();
    let manifest = Location::from_keys(if composed.wrapped { &MANIFESTS[0] } else { &[] });
    managed::drop_findings_for_supplied(
        context,
        kind,
        manifest.get(&composed.new_base).unwrap_or(&Value::Null),
        &supplied,
        remarks,
    );
    // A patch sets the external name, so the resource does have an ID.
    if supplied.iter().any(|path| path.last() == Some(&paths::key(EXTERNAL_NAME))) {
        remarks.retain(|remark| remark.finding.topic != Topic::NoIdentity);
    }
}
