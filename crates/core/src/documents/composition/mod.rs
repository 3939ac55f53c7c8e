//! Converts a Crossplane Composition: its legacy `resources`, and the input of each function in its pipeline.
//! A `Remark` is a finding with its location. An aside remark (`is_aside`) neither needs nor blocks the conversion.

mod patch_sets;
mod patches;
mod reads;
mod resources;
mod validation;

use indexmap::IndexSet;
use serde_json::Value;

use self::resources::EarlierSteps;
use crate::base::{Location, Object, inline_str, text};
use crate::documents::nested::Convert;
use crate::documents::paths::{self, entries_mut};
use crate::documents::remark::under;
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

/// Converts `composition` in place. The caller must discard the result if a remark blocks it.
pub fn convert(context: &Context<'_>, composition: &mut Value, convert_object: Convert) -> Vec<Remark> {
    let context = &context.for_object(composition);
    let Some(spec) = composition.get_mut("spec") else { return Vec::new() };
    let mut remarks = kind_changes_in_resources_mode(context, spec);
    remarks.extend(resources::convert(context, spec, &mut EarlierSteps::default(), convert_object));
    let has_old_resources = remarks.iter().any(|remark| !remark.is_aside);
    let mut earlier = EarlierSteps::default();
    let in_steps = &Context { composed_kinds: kinds_in(context, &spec["pipeline"]), ..context.clone() };
    for (at, step) in entries_mut(spec, "pipeline") {
        let name = format!("Step {}", inline_str(text(&step["step"])));
        let Some(input) = step.get_mut("input") else { continue };
        let found = if is_patch_and_transform(input) {
            resources::convert(context, input, &mut earlier, convert_object)
        } else {
            convert_function_input(in_steps, input, &name, &mut earlier, convert_object)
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

/// The rule pack's kinds that `value` contains, either as embedded objects or as names in strings of code.
fn kinds_in<'a>(context: &Context<'a>, value: &Value) -> Vec<&'a Kind> {
    let in_code = paths::strings(value, &Location::default()).into_iter();
    let in_code = in_code.flat_map(|(_, code)| context.kinds_named_in(code));
    let written = nested::managed(context, value).into_iter().map(|(_, kind)| kind);
    in_code.chain(written).collect::<IndexSet<_>>().into_iter().collect()
}

/// Rewrites HCL, Go templates, and the objects in any other function's input. Other code is only scanned.
fn convert_function_input<'a>(
    context: &Context<'a>,
    input: &mut Value,
    step: &str,
    earlier: &mut EarlierSteps<'a>,
    convert_object: Convert,
) -> Vec<Remark> {
    earlier.in_code.extend(kinds_in(context, input));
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
        // `hcl` parses the code to find reads of composed resources, so the scanner need not search for them.
        let context = &Context { composed_kinds: Vec::new(), ..context.clone() };
        (*code, remarks) = hcl::convert(context, code, convert_object);
        return under(&at, remarks);
    }
    // Code may compose any kind that it mentions. So a finding inside code (`within`) is never an aside, and an
    // error there blocks the whole Composition.
    let in_step = |remark: Remark| {
        Remark { is_aside: remark.is_aside && remark.within.is_none(), ..remark }.about(step)
    };
    let remarks = convert_go_template(context, input).unwrap_or_else(|| convert_object(context, input));
    remarks.into_iter().map(in_step).collect()
}

/// Converts a function-go-templating input. Returns `None` unless it has an inline template with the default
/// delimiters and at least one `{{`, and the conversion changes that template.
fn convert_go_template(context: &Context<'_>, input: &mut Value) -> Option<Vec<Remark>> {
    if input.kind() != "GoTemplate" || input.get("delims").is_some() {
        return None;
    }
    let at = Location::from_keys(&["inline", "template"]);
    let Value::String(code) = at.get_mut(input).filter(|code| text(code).contains("{{"))? else {
        return None;
    };
    let ConvertedTemplate { text, helpers, mut remarks } = template::convert(context, code);
    *code = helpers.appended_to(&text?);
    if !remarks.iter().any(Remark::blocks) {
        let message = "The edit of this template is not proved, as only a running function can render it.";
        let fix = "Run `crossplane render` on the old and the new Composition, and compare the results.";
        remarks.push(NOT_PROVED.finding(Location::default(), message, fix).into());
    }
    Some(under(&at, remarks))
}

/// Reports each legacy resource whose kind is replaced, because existing composites still refer to the old kind.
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
