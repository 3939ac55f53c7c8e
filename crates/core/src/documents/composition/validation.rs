//! Reports when Crossplane 1 will warn about or refuse a converted `Resources`-mode Composition.
//!
//! During the upgrade, our chart installs the bridge: it widens each CRD to accept a field's old and new form. If the
//! two forms have different types, the bridge removes the field's `type`. Crossplane 1 checks a Composition's field
//! paths against the CRDs, and that check fails where it needs such a `type`.

use serde_json::Value;

use super::patch_sets;
use crate::base::{FieldPath, Location, Object, Part, annotation_location, items, text};
use crate::documents::effect::overlaps;
use crate::documents::paths::{self, entries};
use crate::documents::{Context, Remark};
use crate::findings::Severity;
use crate::findings::registry::SCHEMA_VALIDATION;
use crate::rules::Kind;

const MODE: &str = "crossplane.io/composition-schema-aware-validation-mode";

/// The finding for the first path in `composition` that Crossplane cannot check.
///
/// The bridge cannot avoid this. If it kept `type: array`, a server-side apply of the old map would fail before our
/// webhook could convert it. If it let the parent keep unknown fields, every misspelt sibling would be admitted too.
pub fn find_uncheckable_path(context: &Context<'_>, composition: &Value) -> Option<Remark> {
    let spec = &composition["spec"];
    entries(spec, "resources").find_map(|(at, resource)| {
        let path = uncheckable_path_in_resource(context, spec, resource)?;
        Some(remark_for_path(composition, &at, path))
    })
}

/// The remark for `path`, which is in the resource at `resource_at` in the Composition's spec.
fn remark_for_path(composition: &Value, resource_at: &Location, path: &str) -> Remark {
    let cause = format!("While the chart is installed, Crossplane 1 cannot check the path {path}");
    if let Some(mode @ ("loose" | "strict")) = composition.annotation(MODE) {
        let message = format!("{cause}, and in {mode} mode it refuses the converted Composition.");
        let fix = format!("Set the annotation `{MODE}: warn` until `linode-migrate finish` has run.");
        return SCHEMA_VALIDATION.finding(annotation_location(MODE), message, fix).into();
    }
    let at = paths::joined(&Location::from_keys(&["spec"]), resource_at);
    let message = format!("{cause}, and warns about the converted Composition.");
    let fix = "Ignore that warning: the path works.";
    SCHEMA_VALIDATION.finding(at, message, fix).with_severity(Severity::Note).into()
}

/// The first path in the resource's patches, connection details or readiness checks that needs a removed type.
fn uncheckable_path_in_resource<'a>(
    context: &Context<'_>,
    spec: &'a Value,
    resource: &'a Value,
) -> Option<&'a str> {
    let kind = context.pack.kind_of(&resource["base"])?;
    let patches = patch_sets::expanded_patches(resource, &spec["patchSets"]).flat_map(composed_paths);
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
