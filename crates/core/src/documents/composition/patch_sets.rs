//! Converts a Composition's patch sets. If the resources that share a set need different conversions of it, the set
//! is copied. A `Stage` is a part of the conversion: `Fields` can be applied before the upgrade, `Kinds` only after.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde_json::Value;

use super::patches;
use crate::base::{Location, inline_str, items, text};
use crate::documents::composed::Composed;
use crate::documents::paths::entries_mut;
use crate::documents::remark::under;
use crate::documents::{Context, Remark};
use crate::rules::Stage;

/// An entry of `resources`, which may use patch sets.
pub struct Resource<'a> {
    pub at: Location,
    /// The resource's name in messages.
    pub title: String,
    pub composed: Composed<'a>,
}

/// One converted form of a set, with the resources that need it.
struct Variant<'u, 'a> {
    set: Value,
    users: Vec<&'u Resource<'a>>,
    remarks: Vec<Remark>,
}

/// The name of the set that a patch refers to.
pub fn name_in(patch: &Value) -> Option<&str> {
    if patch["type"] == "PatchSet" { patch["patchSetName"].as_str() } else { None }
}

/// A resource's patches, with each reference to a patch set replaced by that set's patches.
pub fn expanded<'a>(resource: &'a Value, sets: &'a Value) -> impl Iterator<Item = &'a Value> {
    items(&resource["patches"]).iter().flat_map(|patch| {
        let set = name_in(patch).and_then(|name| items(sets).iter().find(|set| set["name"] == name));
        set.map_or(std::slice::from_ref(patch), |set| items(&set["patches"]))
    })
}

/// Converts `input.patchSets`, appends the copies that are needed, and points their `users` at them.
pub fn convert<'a>(context: &Context<'a>, input: &mut Value, users: &[Resource<'a>]) -> Vec<Remark> {
    let Value::Array(written) = input["patchSets"].clone() else { return Vec::new() };
    let mut names: HashSet<_> = written.iter().map(|set| text(&set["name"]).to_owned()).collect();
    let (mut sets, mut copies, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
    for (index, set) in written.iter().enumerate() {
        let name = text(&set["name"]);
        let uses_set = |user: &&Resource<'a>| {
            user.at.get(input).is_some_and(|resource| {
                items(&resource["patches"]).iter().any(|patch| name_in(patch) == Some(name))
            })
        };
        let mut variants = variants(context, set, users.iter().filter(uses_set).collect());
        // The unchanged variant keeps the name. If there is none, the variant of the latest stage does.
        variants.sort_by_key(|variant| (variant.set != *set, Reverse(variant.stage(context))));
        sets.push(variants.first().map_or(set, |variant| &variant.set).clone());
        for (position, mut variant) in variants.into_iter().enumerate() {
            if position > 0 {
                let copy = unused_name(name, &variant, &mut names);
                variant.move_to(input, name, &copy);
                copies.push((variant.stage(context), variant.set));
            }
            let title = format!("Patch set {}", inline_str(name));
            let at = Location::from_keys(&["patchSets"]).index(index);
            remarks.extend(under(&at, variant.remarks).into_iter().map(|remark| remark.about(&title)));
        }
    }
    // Sort the copies so that converting stage by stage gives the same result.
    copies.sort_by_key(|(stage, _)| *stage);
    input["patchSets"] = sets.into_iter().chain(copies.into_iter().map(|(_, copy)| copy)).collect();
    remarks
}

/// Converts `set` once for each resource that uses it, and groups the resources by the result.
fn variants<'u, 'a>(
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

/// Picks a free name for a copy, `NAME-KIND` or else `NAME-KIND-2` and so on, and adds it to `names`.
fn unused_name(name: &str, variant: &Variant<'_, '_>, names: &mut HashSet<String>) -> String {
    let kind = variant.users.iter().find_map(|user| user.composed.kind).map_or("copy", |kind| &kind.name);
    let stem = format!("{name}-{}", kind.to_lowercase());
    let mut candidates =
        [stem.clone()].into_iter().chain((2..usize::MAX).map(|number| format!("{stem}-{number}")));
    candidates.find(|candidate| names.insert(candidate.clone())).unwrap_or_default()
}

impl Variant<'_, '_> {
    /// The earliest stage that changes the kind of any resource that uses this variant.
    fn stage(&self, context: &Context<'_>) -> Option<Stage> {
        self.users.iter().filter_map(|user| context.pack.first_stage(user.composed.kind?)).min()
    }

    /// Renames this variant from `name` to `copy`, updates its users' references, and names the copy in each fix.
    fn move_to(&mut self, input: &mut Value, name: &str, copy: &str) {
        self.set["name"] = copy.into();
        for Resource { at, .. } in &self.users {
            let patches = at.get_mut(input).into_iter().flat_map(|resource| entries_mut(resource, "patches"));
            for (_, patch) in patches.filter(|(_, patch)| name_in(patch) == Some(name)) {
                patch["patchSetName"] = copy.into();
            }
        }
        for Remark { finding, .. } in &mut self.remarks {
            finding.fix = format!(
                "{} Other kinds use this set, so do that in a copy, {}.",
                finding.fix,
                inline_str(copy)
            );
        }
    }
}
