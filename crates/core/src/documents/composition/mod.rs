//! A Composition: its legacy resources, or the inputs of its functions.

mod patch_sets;
mod patches;
mod reads;
mod resources;
mod validation;

use serde_json::Value;

use self::resources::EarlierSteps;
use crate::base::{Location, Object, inline_str, text};
use crate::documents::nested::Convert;
use crate::documents::paths::{self, entries_mut};
use crate::documents::remark::under;
use crate::documents::{Context, Remark, hcl, nested};
use crate::findings::registry::RESOURCES_MODE;

pub fn is_composition(object: &Value) -> bool {
    matches!(object.kind(), "Composition" | "CompositionRevision")
        && object.group() == "apiextensions.crossplane.io"
}

pub fn is_patch_and_transform(input: &Value) -> bool {
    input.kind() == "Resources" && input.group() == "pt.fn.crossplane.io"
}

pub fn convert(context: &Context<'_>, composition: &mut Value, convert_object: Convert) -> Vec<Remark> {
    let context = &context.for_object(composition);
    let Some(spec) = composition.get_mut("spec") else { return Vec::new() };
    let mut remarks = kind_changes_in_resources_mode(context, spec);
    remarks.extend(resources::convert(context, spec, &mut EarlierSteps::default(), convert_object));
    let has_old_resources = remarks.iter().any(|remark| !remark.is_aside);
    let mut earlier = EarlierSteps::default();
    for (at, step) in entries_mut(spec, "pipeline") {
        let name = format!("Step {}", inline_str(text(&step["step"])));
        let Some(input) = step.get_mut("input") else { continue };
        let found = if is_patch_and_transform(input) {
            resources::convert(context, input, &mut earlier, convert_object)
        } else {
            convert_function_input(context, input, &name, &mut earlier, convert_object)
        };
        remarks.extend(under(&at.key("input"), found));
    }
    let mut remarks = under(&Location::from_keys(&["spec"]), remarks);
    // A converted Composition has no findings, or `check` and `finish` would never pass.
    if has_old_resources {
        remarks.extend(validation::remark(context, composition));
    }
    remarks
}

/// HCL is rewritten, and so are the objects in any other function's input. Other code is searched.
fn convert_function_input<'a>(
    context: &Context<'a>,
    input: &mut Value,
    step: &str,
    earlier: &mut EarlierSteps<'a>,
    convert_object: Convert,
) -> Vec<Remark> {
    for (_, code) in paths::strings(input, &Location::default()) {
        earlier.in_code.extend(context.kinds_named_in(code));
    }
    earlier.in_code.extend(nested::managed(context, input).into_iter().map(|(_, kind)| kind));
    let hcl_at = match input {
        Value::String(text) if text.lines().any(|line| hcl::file_header(line).is_some()) => {
            Some(Location::default())
        }
        _ => (input.kind() == "HclInput").then(|| Location::from_keys(&["hcl"])),
    };
    if let Some(at) = hcl_at
        && let Some(Value::String(code)) = at.get_mut(input)
    {
        let remarks;
        (*code, remarks) = hcl::convert(context, code, convert_object);
        return under(&at, remarks);
    }
    // Code may compose a kind that it mentions, so its findings block the rest of the Composition.
    let in_step = |remark: Remark| {
        Remark { is_aside: remark.is_aside && remark.within.is_none(), ..remark }.about(step)
    };
    convert_object(context, input).into_iter().map(in_step).collect()
}

fn kind_changes_in_resources_mode(context: &Context<'_>, spec: &Value) -> Vec<Remark> {
    let warning = |(at, resource): (Location, &Value)| {
        let succession = context.pack.succession_from(context.pack.kind_of(&resource["base"])?)?;
        let message = format!(
            "In Resources mode, Crossplane reports an error when a composite's {} becomes a {}.",
            succession.old.name, succession.new.name
        );
        let fix = "Run `linode-migrate migrate` before you apply this Composition, and again after it: \
                   the second run moves each composite's reference to the new kind.";
        Some(RESOURCES_MODE.finding(at.key("base").key("kind"), message, fix).into())
    };
    paths::entries(spec, "resources").filter_map(warning).collect()
}
