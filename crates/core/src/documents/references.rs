//! Converts objects that refer to a managed resource or embed one: Crossplane's Usages, and provider-kubernetes
//! `Object`s, which are called "wrappers" here. A reference to a replaced kind gets the new `apiVersion` and `kind`.

use serde_json::Value;

use super::effect::finding_if_left_unconverted;
use super::nested::Convert;
use super::paths::{self, maps_in_list_mut};
use super::remark::prefix_paths;
use super::{Context, Remark, effect};
use crate::base::{Location, Object, text};
use crate::engine::replaced_kind_note;
use crate::findings::Finding;
use crate::rules::Kind;

/// Where a wrapper holds the object that it manages.
pub const DESIRED_MANIFEST: [&str; 3] = ["spec", "forProvider", "manifest"];
/// Where a wrapper holds the observed state of that object.
pub const OBSERVED_MANIFEST: [&str; 3] = ["status", "atProvider", "manifest"];

pub fn is_usage(object: &Value) -> bool {
    matches!(object.kind(), "Usage" | "ClusterUsage")
        && matches!(object.group(), "apiextensions.crossplane.io" | "protection.crossplane.io")
}

pub fn is_wrapper(object: &Value) -> bool {
    object.kind() == "Object"
        && matches!(object.group(), "kubernetes.crossplane.io" | "kubernetes.m.crossplane.io")
}

pub fn convert_usage(context: &Context<'_>, usage: &mut Value) -> Vec<Remark> {
    let mut remarks = convert_reference(context, usage, &Location::from_keys(&["spec", "of"]));
    remarks.extend(convert_reference(context, usage, &Location::from_keys(&["spec", "by"])));
    remarks
}

/// Converts a wrapper's manifest and its references to other objects. Field paths are only checked, not rewritten.
pub fn convert_wrapper(context: &Context<'_>, wrapper: &mut Value, convert_object: Convert) -> Vec<Remark> {
    let manifest_at = Location::from_keys(&DESIRED_MANIFEST);
    // Look up the kind before conversion changes it: the field paths below are written for the old kind.
    let manifest_kind = manifest_at.get(wrapper).and_then(|manifest| context.pack.kind_of(manifest));
    let mut remarks = match manifest_at.get_mut(wrapper) {
        Some(manifest) => prefix_paths(&manifest_at, convert_object(context, manifest)),
        None => Vec::new(),
    };
    let Some(spec) = wrapper.get_mut("spec") else { return remarks };
    let mut spec_remarks = Vec::new();
    for (at, entry) in maps_in_list_mut(spec, "references") {
        if let Some(kind) = manifest_kind {
            // Without `toFieldPath`, a value is written to the same path that it is read from.
            let target = entry.get("toFieldPath").unwrap_or(&entry["patchesFrom"]["fieldPath"]);
            let finding = check_path(context, kind, text(target), at.key("toFieldPath"));
            spec_remarks.extend(finding.map(Remark::from));
        }
        for key in ["dependsOn", "patchesFrom"] {
            spec_remarks
                .extend(prefix_paths(&at, convert_reference(context, entry, &Location::from_keys(&[key]))));
        }
    }
    for (at, entry) in maps_in_list_mut(spec, "connectionDetails") {
        spec_remarks.extend(prefix_paths(&at, convert_reference(context, entry, &Location::default())));
    }
    remarks.extend(prefix_paths(&Location::from_keys(&["spec"]), spec_remarks));
    remarks
}

/// Converts the `apiVersion` and `kind` at `at`, and checks the `fieldPath` beside them.
fn convert_reference(context: &Context<'_>, parent: &mut Value, at: &Location) -> Vec<Remark> {
    let Some(reference) = at.get_mut(parent) else { return Vec::new() };
    let Some(kind) = context.pack.kind_of(reference) else { return Vec::new() };
    let mut findings = Vec::new();
    if let Some(succession) = context.pack.succession_from(kind) {
        reference["apiVersion"] = succession.new.api_version().into();
        reference["kind"] = succession.new.name.clone().into();
        findings.push(replaced_kind_note(succession));
    }
    let field_path = text(&reference["fieldPath"]);
    findings.extend(check_path(context, kind, field_path, Location::from_keys(&["fieldPath"])));
    prefix_paths(at, findings)
}

/// The finding for a field path into an object of `kind`, if the rules affect that path.
fn check_path(context: &Context<'_>, kind: &Kind, field_path: &str, at: Location) -> Option<Finding> {
    let path = paths::parse(field_path)?;
    let effect = effect::on_path(context.pack, kind, &path)?;
    finding_if_left_unconverted(context, &effect, at)
}
