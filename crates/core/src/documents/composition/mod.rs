//! Converts a Crossplane Composition: its legacy `resources`, and the input of each function in its pipeline.
//! A `Remark` is a finding with its location. The pack is the set of conversion rules. "Scanned" code is only searched
//! as text for old kinds and fields, and is not rewritten.

mod entries;
mod patch_sets;
mod patches;
mod reads;
mod resources;
mod validation;

use indexmap::IndexSet;
use serde_json::Value;

use self::resources::EarlierSteps;
use crate::base::{Location, Object, escaped_scalar, text};
use crate::documents::nested::Convert;
use crate::documents::paths::{self, maps_in_list_mut};
use crate::documents::remark::{prefix_messages, prefix_paths};
use crate::documents::template::{self, ConvertedTemplate};
use crate::documents::{Context, Remark, hcl, nested};
use crate::findings::registry::{NOT_PROVED, RESOURCES_MODE};
use crate::rules::Kind;

pub fn is_composition(object: &Value) -> bool {
    matches!(object.kind(), "Composition" | "CompositionRevision")
        && object.group() == "apiextensions.crossplane.io"
}

pub fn is_patch_and_transform(input: &Value) -> bool {
    input.kind() == "Resources" && input.group() == "pt.fn.crossplane.io"
}

/// Converts `composition` in place. The caller must discard the result if a remark blocks it. `convert_object` converts
/// each embedded object, such as a resource's `base`.
pub fn convert(context: &Context<'_>, composition: &mut Value, convert_object: Convert) -> Vec<Remark> {
    let context = &context.for_object(composition);
    let Some(spec) = composition.get_mut("spec") else { return Vec::new() };
    let mut remarks = kind_changes_in_resources_mode(context, spec);
    remarks.extend(resources::convert(context, spec, &mut EarlierSteps::default(), convert_object));
    let has_old_resources = remarks.iter().any(|remark| !remark.is_report_only);
    remarks.extend(convert_pipeline(context, spec, convert_object));
    let mut remarks = prefix_paths(&Location::from_keys(&["spec"]), remarks);
    // Warn about Crossplane's schema validation only if the legacy resources needed a change. A Composition that is
    // already converted must have no findings, or the `check` and `finish` commands would never pass.
    if has_old_resources {
        remarks.extend(validation::find_uncheckable_path(context, composition));
    }
    remarks
}

fn convert_pipeline(context: &Context<'_>, spec: &mut Value, convert_object: Convert) -> Vec<Remark> {
    // Code in any step can read the resources of any other, so it is checked against the kinds of the whole pipeline.
    let code_context = &Context { composed_kinds: kinds_in(context, &spec["pipeline"]), ..context.clone() };
    let mut earlier = EarlierSteps::default();
    let mut remarks = Vec::new();
    for (at, step) in maps_in_list_mut(spec, "pipeline") {
        let title = format!("Step {}", escaped_scalar(text(&step["step"])));
        let Some(input) = step.get_mut("input") else { continue };
        let input_remarks = if is_patch_and_transform(input) {
            resources::convert(context, input, &mut earlier, convert_object)
        } else {
            convert_function_input(code_context, input, &title, &mut earlier, convert_object)
        };
        remarks.extend(prefix_paths(&at.key("input"), input_remarks));
    }
    remarks
}

/// The rule pack's kinds that `value` contains, either as embedded objects or as names in strings of code.
fn kinds_in<'a>(context: &Context<'a>, value: &Value) -> Vec<&'a Kind> {
    let mut kinds: IndexSet<&'a Kind> = IndexSet::new();
    for (_, code) in paths::strings(value, &Location::default()) {
        kinds.extend(context.kinds_named_in(code));
    }
    for (_, kind) in nested::managed_resources(context, value) {
        kinds.insert(kind);
    }
    kinds.into_iter().collect()
}

/// Rewrites HCL, Go templates, and the objects in any other function's input. Other code is only scanned.
fn convert_function_input<'a>(
    context: &Context<'a>,
    input: &mut Value,
    step_title: &str,
    earlier: &mut EarlierSteps<'a>,
    convert_object: Convert,
) -> Vec<Remark> {
    // A later patch-and-transform step may patch the resources that this step composes.
    earlier.kinds_in_code.extend(kinds_in(context, input));
    if let Some(at) = hcl_location(input)
        && let Some(Value::String(code)) = at.get_mut(input)
    {
        // `hcl` parses the code to find reads of composed resources, so the scanner need not search for them.
        let context = &Context { composed_kinds: Vec::new(), ..context.clone() };
        let (new_code, remarks) = hcl::convert(context, code, convert_object);
        *code = new_code;
        return prefix_paths(&at, remarks);
    }
    let mut remarks = match convert_go_template(context, input) {
        Some(remarks) => remarks,
        None => convert_object(context, input),
    };
    for remark in &mut remarks {
        // Elsewhere, a finding inside a string of code may be only reported. But this code may compose any kind that it
        // mentions, so here an error in it blocks the whole Composition.
        if remark.byte_range.is_some() {
            remark.is_report_only = false;
        }
    }
    prefix_messages(step_title, remarks)
}

/// Where a function's input has its HCL, if it has any: the input is either an archive of files, or an `HclInput`.
fn hcl_location(input: &Value) -> Option<Location> {
    let is_archive = text(input).lines().any(|line| hcl::file_header(line).is_some());
    if is_archive {
        Some(Location::default())
    } else if input.kind() == "HclInput" {
        Some(Location::from_keys(&["hcl"]))
    } else {
        None
    }
}

/// Converts a function-go-templating input. Returns `None` unless it has an inline template with the default
/// delimiters and at least one `{{`, and the conversion changes that template.
fn convert_go_template(context: &Context<'_>, input: &mut Value) -> Option<Vec<Remark>> {
    if input.kind() != "GoTemplate" || input.get("delims").is_some() {
        return None;
    }
    let at = Location::from_keys(&["inline", "template"]);
    let Some(Value::String(code)) = at.get_mut(input) else { return None };
    if !code.contains("{{") {
        return None;
    }
    let ConvertedTemplate { text: Some(new_code), helpers, mut remarks } = template::convert(context, code)
    else {
        return None;
    };
    *code = helpers.appended_to(&new_code);
    if !remarks.iter().any(Remark::blocks_conversion) {
        let message = "The edit of this template is not proved, as only a running function can render it.";
        let fix = "Run `crossplane render` on the old and the new Composition, and compare the results.";
        remarks.push(NOT_PROVED.finding(Location::default(), message, fix).into());
    }
    Some(prefix_paths(&at, remarks))
}

/// Reports each legacy resource whose kind is replaced, because existing composites still refer to the old kind.
fn kind_changes_in_resources_mode(context: &Context<'_>, spec: &Value) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (at, resource) in paths::entries(spec, "resources") {
        let Some(kind) = context.pack.kind_of(&resource["base"]) else { continue };
        let Some(succession) = context.pack.succession_from(kind) else { continue };
        let message = format!(
            "In Resources mode, Crossplane reports an error when a composite's {} becomes a {}.",
            succession.old.name, succession.new.name
        );
        let fix = "Run `linode-migrate migrate` before you apply this Composition, and again after it: \
                   the second run moves each composite's reference to the new kind.";
        remarks.push(Remark::from(RESOURCES_MODE.finding(at.key("base").key("kind"), message, fix)));
    }
    remarks
}
