//! Converts a Composition's patch sets. The same patch can need a different conversion for each resource that uses the
//! set. Each distinct result is a "variant": one keeps the set's name, and the others become copies.
//!
//! For example, a Bucket and an unaffected resource share the set `common`, which patches `cluster`. Then `common`
//! stays, and the Bucket is pointed at a new `common-bucket`, which patches `region`.
//!
//! A Composition can be converted in one run, or in one run for each `Stage`: `Fields` before the provider's upgrade,
//! and `Kinds` after it. Variants are ordered by stage, so that both ways give the same names and order.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde_json::Value;

use super::patches;
use crate::base::{Location, escaped_scalar, items, text};
use crate::documents::composed::ComposedResource;
use crate::documents::paths::maps_in_list_mut;
use crate::documents::remark::{prefix_messages, prefix_paths};
use crate::documents::{Context, Remark};
use crate::rules::Stage;

/// An entry of `resources`, which may use patch sets.
pub struct Resource<'a> {
    pub at: Location,
    /// The resource's name in messages.
    pub title: String,
    pub composed: ComposedResource<'a>,
}

/// One converted form of a set, with the resources that need it.
struct Variant<'u, 'a> {
    set: Value,
    users: Vec<&'u Resource<'a>>,
    remarks: Vec<Remark>,
}

pub fn referenced_set_name(patch: &Value) -> Option<&str> {
    if patch["type"] == "PatchSet" { patch["patchSetName"].as_str() } else { None }
}

/// A resource's patches, with each reference to a patch set replaced by that set's patches.
pub fn expanded_patches<'a>(resource: &'a Value, sets: &'a Value) -> impl Iterator<Item = &'a Value> {
    items(&resource["patches"]).iter().flat_map(|patch| {
        let set =
            referenced_set_name(patch).and_then(|name| items(sets).iter().find(|set| set["name"] == name));
        match set {
            Some(set) => items(&set["patches"]),
            None => std::slice::from_ref(patch),
        }
    })
}

/// Converts `input.patchSets`, appends the copies that are needed, and points the `resources` at their copies.
pub fn convert<'a>(context: &Context<'a>, input: &mut Value, resources: &[Resource<'a>]) -> Vec<Remark> {
    let Value::Array(old_sets) = input["patchSets"].clone() else { return Vec::new() };
    let mut taken_names: HashSet<_> = old_sets.iter().map(|set| text(&set["name"]).to_owned()).collect();
    let mut new_sets = Vec::new();
    let mut copies = Vec::new();
    let mut remarks = Vec::new();
    for (index, old_set) in old_sets.iter().enumerate() {
        let name = text(&old_set["name"]);
        let users = resources.iter().filter(|resource| resource.uses_set(input, name)).collect();
        let mut variants = convert_for_each_user(context, old_set, users);
        sort_by_claim_to_name(context, old_set, &mut variants);
        new_sets.push(variants.first().map_or(old_set, |variant| &variant.set).clone());
        for variant in variants.iter_mut().skip(1) {
            let copy_name = unused_name(name, variant, &taken_names);
            variant.rename_as_copy(input, name, &copy_name);
            taken_names.insert(copy_name);
            copies.push((variant.stage(context), variant.set.take()));
        }
        remarks.extend(remarks_of_set(index, name, variants));
    }
    // A run for each stage would append the copies of the earlier stage first.
    copies.sort_by_key(|(stage, _)| *stage);
    new_sets.extend(copies.into_iter().map(|(_, copy)| copy));
    input["patchSets"] = Value::Array(new_sets);
    remarks
}

/// Puts first the variant that keeps the set's name. That is the unchanged one. If there is none, it is the one of the
/// latest stage, which would be the unchanged one after a run of the earlier stage.
fn sort_by_claim_to_name(context: &Context<'_>, old_set: &Value, variants: &mut [Variant<'_, '_>]) {
    variants.sort_by_key(|variant| {
        let is_changed = variant.set != *old_set;
        (is_changed, Reverse(variant.stage(context)))
    });
}

/// The remarks of all variants. They point at the original set, which is at `index` in `patchSets`.
fn remarks_of_set(index: usize, name: &str, variants: Vec<Variant<'_, '_>>) -> Vec<Remark> {
    let at = Location::from_keys(&["patchSets"]).index(index);
    let remarks = prefix_paths(&at, variants.into_iter().flat_map(|variant| variant.remarks));
    prefix_messages(&format!("Patch set {}", escaped_scalar(name)), remarks)
}

/// Converts `set` once for each resource that uses it, and groups the resources by the result.
fn convert_for_each_user<'u, 'a>(
    context: &Context<'a>,
    set: &Value,
    users: Vec<&'u Resource<'a>>,
) -> Vec<Variant<'u, 'a>> {
    let mut variants: Vec<Variant<'u, 'a>> = Vec::new();
    for user in users {
        let mut converted = set.clone();
        let mut remarks = patches::convert_all(context, &user.composed, &mut converted);
        if converted.get("patches").is_none() && set.get("patches").is_some() {
            // The schema of a set requires the list.
            converted["patches"] = Value::Array(Vec::new());
        }
        match variants.iter_mut().find(|variant| variant.set == converted) {
            Some(variant) => {
                remarks.retain(|new| !variant.remarks.iter().any(|known| known.finding == new.finding));
                variant.remarks.extend(remarks);
                variant.users.push(user);
            }
            None => variants.push(Variant { set: converted, users: vec![user], remarks }),
        }
    }
    variants
}

/// Picks a free name for a copy of the set `name`: `NAME-KIND`, or else `NAME-KIND-2` and so on.
fn unused_name(name: &str, variant: &Variant<'_, '_>, taken_names: &HashSet<String>) -> String {
    let kind = variant.users.iter().find_map(|user| user.composed.kind).map_or("copy", |kind| &kind.name);
    let stem = format!("{name}-{}", kind.to_lowercase());
    let mut candidate = stem.clone();
    let mut number: usize = 2;
    while taken_names.contains(&candidate) {
        candidate = format!("{stem}-{number}");
        number += 1;
    }
    candidate
}

impl Resource<'_> {
    fn uses_set(&self, input: &Value, name: &str) -> bool {
        let Some(resource) = self.at.get(input) else { return false };
        items(&resource["patches"]).iter().any(|patch| referenced_set_name(patch) == Some(name))
    }
}

impl Variant<'_, '_> {
    /// The earliest stage that changes the kind of any resource that uses this variant.
    fn stage(&self, context: &Context<'_>) -> Option<Stage> {
        self.users.iter().filter_map(|user| context.pack.first_stage(user.composed.kind?)).min()
    }

    /// Renames this variant from `name` to `copy_name`, updates its users' references, and names the copy in each fix.
    fn rename_as_copy(&mut self, input: &mut Value, name: &str, copy_name: &str) {
        self.set["name"] = copy_name.into();
        for user in &self.users {
            let Some(resource) = user.at.get_mut(input) else { continue };
            for (_, patch) in maps_in_list_mut(resource, "patches") {
                if referenced_set_name(patch) == Some(name) {
                    patch["patchSetName"] = copy_name.into();
                }
            }
        }
        for Remark { finding, .. } in &mut self.remarks {
            finding.fix = format!(
                "{} Other kinds use this set, so do that in a copy, {}.",
                finding.fix,
                escaped_scalar(copy_name)
            );
        }
    }
}
