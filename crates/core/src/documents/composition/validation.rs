//! Reports when Crossplane 1 will warn about or refuse a converted `Resources`-mode Composition. It checks paths
//! against the CRDs, and fails at a field whose type the bridge (our widening of a CRD for both forms) has removed.

use serde_json::Value;

use super::patch_sets;
use crate::base::{FieldPath, Location, Object, Part, annotation_at, items, text};
use crate::documents::effect::overlaps;
use crate::documents::paths::{self, entries};
use crate::documents::{Context, Remark};
use crate::findings::Severity;
use crate::findings::registry::SCHEMA_VALIDATION;
use crate::rules::Kind;

const MODE: &str = "crossplane.io/composition-schema-aware-validation-mode";

/// The finding for a converted Composition that has such a path. It applies only while our chart is installed.
///
/// No schema avoids the problem safely. With `type: array`, a server-side apply of the old map fails before
/// admission. Letting the parent keep unknown fields would also admit every misspelt sibling field.
pub fn remark(context: &Context<'_>, composition: &Value) -> Option<Remark> {
    let spec = &composition["spec"];
    entries(spec, "resources").find_map(|(at, resource)| {
        let path = uncheckable_path(context, spec, resource)?;
        Some(remark_for_path(composition, &at, path))
    })
}

/// The remark for `path`, which is in the resource at `resource_at` in the Composition's spec.
fn remark_for_path(composition: &Value, resource_at: &Location, path: &str) -> Remark {
    let cause = format!("While the chart is installed, Crossplane 1 cannot check the path {path}");
    if let Some(mode @ ("loose" | "strict")) = composition.annotation(MODE) {
        let message = format!("{cause}, and in {mode} mode it refuses the converted Composition.");
        let fix = format!("Set the annotation `{MODE}: warn` until `linode-migrate finish` has run.");
        return SCHEMA_VALIDATION.finding(annotation_at(MODE), message, fix).into();
    }
    let at = paths::joined(&Location::from_keys(&["spec"]), resource_at);
    let message = format!("{cause}, and warns about the converted Composition.");
    let fix = "Ignore that warning: the path works.";
    SCHEMA_VALIDATION.finding(at, message, fix).with_severity(Severity::Note).into()
}

/// The first path in the resource's patches, connection details or readiness checks that needs a removed type.
fn uncheckable_path<'a>(context: &Context<'_>, spec: &'a Value, resource: &'a Value) -> Option<&'a str> {
    let kind = context.pack.kind_of(&resource["base"])?;
    let patches = patch_sets::expanded(resource, &spec["patchSets"]).flat_map(composed_paths);
    let details = items(&resource["connectionDetails"]).iter().map(|detail| text(&detail["fromFieldPath"]));
    let checks = items(&resource["readinessChecks"]).iter().map(|check| text(&check["fieldPath"]));
    patches.chain(details).chain(checks).find(|path| needs_removed_type(context, kind, path))
}

/// Whether Crossplane's check of the path needs the type of a field from which the bridge has removed it.
fn needs_removed_type(context: &Context<'_>, kind: &Kind, field_path: &str) -> bool {
    let Some(path) = paths::parse(field_path) else { return false };
    context.pack.bridged_fields(kind).any(|change| change.changes_type() && needs_type(change.old, &path))
}

/// Whether Crossplane asks for the type of `field`. It does where the path ends at the field, or indexes into it.
fn needs_type(field: &FieldPath, path: &[Part]) -> bool {
    let after_field = path.get(field.segments().len()..);
    overlaps(field, path) && matches!(after_field, Some([] | [Part::Index(_), ..]))
}

/// The paths of a patch that lead into the composed resource.
fn composed_paths(patch: &Value) -> Vec<&str> {
    if let Some(target) = super::patches::written_path(patch) {
        return vec![target];
    }
    let readers = std::iter::once(patch).chain(items(&patch["combine"]["variables"]));
    readers.filter_map(|reader| reader["fromFieldPath"].as_str()).collect()
}
