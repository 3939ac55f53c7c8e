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

const MODE: &str = "crossplane.io/composition-schema-aware-validation-mode";

/// The finding for a converted Composition that has such a path. It applies only while our chart is installed.
///
/// No schema avoids the problem safely. With `type: array`, a server-side apply of the old map fails before
/// admission. Letting the parent keep unknown fields would also admit every misspelt sibling field.
pub fn remark(context: &Context<'_>, composition: &Value) -> Option<Remark> {
    let spec = &composition["spec"];
    let (at, path) = entries(spec, "resources")
        .find_map(|(at, resource)| Some((at, uncheckable_path(context, spec, resource)?)))?;
    let cause = format!("While the chart is installed, Crossplane 1 cannot check the path {path}");
    let finding = match composition.annotation(MODE) {
        Some(mode @ ("loose" | "strict")) => SCHEMA_VALIDATION.finding(
            annotation_at(MODE),
            format!("{cause}, and in {mode} mode it refuses the converted Composition."),
            format!("Set the annotation `{MODE}: warn` until `linode-migrate finish` has run."),
        ),
        _ => SCHEMA_VALIDATION
            .finding(
                paths::location(&[Location::from_keys(&["spec"]).parts(), at.parts()].concat()),
                format!("{cause}, and warns about the converted Composition."),
                "Ignore that warning: the path works.",
            )
            .with_severity(Severity::Note),
    };
    Some(finding.into())
}

/// The first path in the resource's patches, connection details or readiness checks that needs a removed type.
fn uncheckable_path<'a>(context: &Context<'_>, spec: &'a Value, resource: &'a Value) -> Option<&'a str> {
    let kind = context.pack.kind_of(&resource["base"])?;
    let stops_at_untyped = |path: &[Part]| {
        context.pack.bridged_fields(kind).any(|change| change.changes_type() && needs_type(change.old, path))
    };
    let patches = patch_sets::expanded(resource, &spec["patchSets"]).flat_map(composed_paths);
    let details = items(&resource["connectionDetails"]).iter().map(|detail| text(&detail["fromFieldPath"]));
    let checks = items(&resource["readinessChecks"]).iter().map(|check| text(&check["fieldPath"]));
    patches
        .chain(details)
        .chain(checks)
        .find(|path| paths::parse(path).is_some_and(|path| stops_at_untyped(&path)))
}

/// Crossplane asks for a field's type where a path ends at it or takes an index into it.
fn needs_type(field: &FieldPath, path: &[Part]) -> bool {
    overlaps(field, path) && matches!(path.get(field.segments().len()..), Some([] | [Part::Index(_), ..]))
}

/// The paths of a patch that lead into the composed resource.
fn composed_paths(patch: &Value) -> Vec<&str> {
    if let Some(written) = super::patches::written_path(patch) {
        return vec![written];
    }
    let readers = std::iter::once(patch).chain(items(&patch["combine"]["variables"]));
    readers.filter_map(|reader| reader["fromFieldPath"].as_str()).collect()
}
