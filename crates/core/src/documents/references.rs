//! Converts objects that refer to a managed resource or embed one: Crossplane's Usages, and "wrappers", which are
//! provider-kubernetes Objects.

use serde_json::Value;

use super::effect::without_transform;
use super::nested::Convert;
use super::paths::{self, entries_mut};
use super::remark::under;
use super::{Context, Remark, effect};
use crate::base::{Location, Object, text};
use crate::engine::replaced_kind;

/// Where a provider-kubernetes Object holds the object that it manages, and its observed state.
pub const MANIFESTS: [[&str; 3]; 2] =
    [["spec", "forProvider", "manifest"], ["status", "atProvider", "manifest"]];

pub fn is_usage(object: &Value) -> bool {
    matches!(object.kind(), "Usage" | "ClusterUsage")
        && matches!(object.group(), "apiextensions.crossplane.io" | "protection.crossplane.io")
}

pub fn is_wrapper(object: &Value) -> bool {
    object.kind() == "Object"
        && matches!(object.group(), "kubernetes.crossplane.io" | "kubernetes.m.crossplane.io")
}

/// Converts the references in a Usage's `spec.of` and `spec.by`.
pub fn usage(context: &Context<'_>, usage: &mut Value) -> Vec<Remark> {
    let ends = ["of", "by"].map(|end| Location::from_keys(&["spec", end]));
    ends.iter().flat_map(|at| reference(context, usage, at)).collect()
}

/// Converts a wrapper's manifest and its references to other objects. Field paths are only checked, not rewritten.
pub fn wrapper(context: &Context<'_>, wrapper: &mut Value, convert_object: Convert) -> Vec<Remark> {
    let at = Location::from_keys(&MANIFESTS[0]);
    let kind = at.get(wrapper).and_then(|manifest| context.pack.kind_of(manifest));
    let converted = at.get_mut(wrapper).map(|manifest| convert_object(context, manifest));
    let mut remarks = under(&at, converted.unwrap_or_default());
    let Some(spec) = wrapper.get_mut("spec") else { return remarks };
    let mut in_spec = Vec::new();
    for (at, entry) in entries_mut(spec, "references") {
        let target = entry.get("toFieldPath").unwrap_or(&entry["patchesFrom"]["fieldPath"]);
        if let Some(kind) = kind
            && let Some(path) = paths::parse(text(target))
            && let Some(effect) = effect::of(context.pack, kind, &path)
        {
            in_spec.extend(without_transform(context, &effect, at.key("toFieldPath")).map(Remark::from));
        }
        for key in ["dependsOn", "patchesFrom"] {
            in_spec.extend(under(&at, reference(context, entry, &Location::from_keys(&[key]))));
        }
    }
    for (at, entry) in entries_mut(spec, "connectionDetails") {
        in_spec.extend(under(&at, reference(context, entry, &Location::default())));
    }
    remarks.extend(under(&Location::from_keys(&["spec"]), in_spec));
    remarks
}

/// Converts the `apiVersion` and `kind` at `at`, and checks the `fieldPath` beside them.
fn reference(context: &Context<'_>, parent: &mut Value, at: &Location) -> Vec<Remark> {
    let Some(reference) = at.get_mut(parent) else { return Vec::new() };
    let Some(kind) = context.pack.kind_of(reference) else { return Vec::new() };
    let effect =
        paths::parse(text(&reference["fieldPath"])).and_then(|path| effect::of(context.pack, kind, &path));
    let field =
        effect.and_then(|effect| without_transform(context, &effect, Location::from_keys(&["fieldPath"])));
    let replaced = context.pack.succession_from(kind).map(|succession| {
        reference["apiVersion"] = succession.new.api_version().into();
        reference["kind"] = succession.new.name.clone().into();
        replaced_kind(succession)
    });
    under(at, replaced.into_iter().chain(field))
}
