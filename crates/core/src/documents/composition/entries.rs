//! What the conversions of a composed resource's patches, connection details and readiness checks have in common.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::{Location, items};
use crate::documents::composed::ComposedResource;
use crate::documents::effect::{Effect, finding_if_left_unconverted};
use crate::documents::paths::maps_in_list_mut;
use crate::documents::remark::prefix_paths;
use crate::documents::{Context, Remark};
use crate::findings::Finding;

/// Whether a patch, connection detail or readiness check stays in its list, and the findings about it.
pub enum Outcome {
    Kept(Vec<Finding>),
    Dropped(Finding),
}

impl Outcome {
    pub const UNCHANGED: Self = Self::Kept(Vec::new());

    /// The entry stays, with one finding or with none.
    pub fn kept(finding: impl Into<Option<Finding>>) -> Self {
        let finding: Option<Finding> = finding.into();
        Self::Kept(finding.into_iter().collect())
    }
}

/// Runs `convert` on each entry of the list under `name`, and deletes the entries that it drops. The list is removed if
/// none is left.
pub fn convert_list(parent: &mut Value, name: &str, convert: impl Fn(&mut Value) -> Outcome) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut dropped = HashSet::new();
    for (at, entry) in maps_in_list_mut(parent, name) {
        match convert(entry) {
            Outcome::Kept(findings) => remarks.extend(prefix_paths(&at, findings)),
            Outcome::Dropped(finding) => {
                remarks.extend(prefix_paths(&at, [finding]));
                dropped.insert(entry.clone());
            }
        }
    }
    if !dropped.is_empty() {
        let remaining: Vec<_> =
            items(&parent[name]).iter().filter(|entry| !dropped.contains(*entry)).cloned().collect();
        let new_list = if remaining.is_empty() { None } else { Some(Value::Array(remaining)) };
        Location::from_keys(&[name]).assign(parent, new_list);
    }
    remarks
}

/// The finding for an affected path when `composed.kind` is `None`: either the resource only embeds a managed
/// resource, or code in an earlier pipeline step decides its kind.
pub fn finding_for_uncertain_kind(
    context: &Context<'_>,
    composed: &ComposedResource<'_>,
    effect: &Effect<'_>,
    at: Location,
) -> Option<Finding> {
    if !composed.nested.is_empty() {
        return finding_if_left_unconverted(context, effect, at);
    }
    let message = format!(
        "An earlier step decides this resource's kind, and for one of its kinds {}",
        effect.message()
    );
    context.unchecked_value_error(at, message, &format!("If it is that kind: {}", effect.advice()))
}
