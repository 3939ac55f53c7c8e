//! Checks an edit of a Helm chart, a Kustomization or the like by comparing what it renders before and after.
//! Each object rendered afterwards must equal either the converted earlier object, or the earlier object unchanged.

use std::collections::HashSet;

use serde_json::Value;

use super::{Context, Remark, walk};
use crate::base::{Location, Object, inline_or_hidden, is_sensitive_at};
use crate::findings::Topic;

/// The remarks about old forms that remain in one rendered object.
pub fn remarks(context: &Context<'_>, object: &Value) -> Vec<Remark> {
    let mut remarks = walk::convert(context, &mut object.clone());
    // A `NoIdentity` finding only accompanies a change of kind, which has its own remark.
    remarks.retain(|remark| remark.finding.topic != Topic::NoIdentity);
    remarks
}

#[derive(Clone, Copy, PartialEq, Eq)]
/// How `differences` compares two lists.
pub enum Lists {
    Whole,
    /// Entry by entry, if both lists have the same length.
    ByEntry,
}

/// Each place at which two values differ. A member that is null counts as absent.
pub fn differences(left: &Value, right: &Value, lists: Lists) -> Vec<Location> {
    fn compare(left: &Value, right: &Value, lists: Lists, at: &Location) -> Vec<Location> {
        match (left, right) {
            _ if left == right => Vec::new(),
            (Value::Object(left_members), Value::Object(right_members)) => {
                let only_left = left_members.keys().filter(|key| !right_members.contains_key(*key));
                let keys = right_members.keys().chain(only_left);
                keys.flat_map(|key| compare(&left[key], &right[key], lists, &at.key(key))).collect()
            }
            (Value::Array(left), Value::Array(right))
                if lists == Lists::ByEntry && left.len() == right.len() =>
            {
                let pairs = left.iter().zip(right).enumerate();
                pairs
                    .flat_map(|(index, (left, right))| compare(left, right, lists, &at.index(index)))
                    .collect()
            }
            _ => vec![at.clone()],
        }
    }
    compare(left, right, lists, &Location::default())
}

/// Sorts by the kind after conversion, then namespace and name, so that two renderings can be paired by index.
fn in_order<'v>(context: &Context<'_>, objects: &'v [Value]) -> Vec<&'v Value> {
    let mut sorted: Vec<_> = objects.iter().collect();
    sorted.sort_by_cached_key(|object| {
        let kind = context.pack.kind_of(object);
        let successor =
            kind.and_then(|kind| context.pack.succession_from(kind)).map(|succession| &succession.new.name);
        let rebuilt = kind.and_then(|kind| context.pack.rebuild_of(kind)).map(|(_, rebuild)| &rebuild.kind);
        [successor.or(rebuilt).map_or(object.kind(), String::as_str), object.namespace(), object.name()]
            .map(str::to_owned)
    });
    sorted
}

/// Describes the first wrong value in `after`, if there is one. `again` is a second rendering of the unedited
/// files. Values that differ between `before` and `again` are random, and are not compared.
pub fn first_fault(
    context: &Context<'_>,
    before: &[Value],
    again: &[Value],
    after: &[Value],
) -> Option<String> {
    if before.len() != after.len() {
        return Some(format!("It would render {} objects in place of {}.", after.len(), before.len()));
    }
    let [before, again, after] = [before, again, after].map(|objects| in_order(context, objects));
    before.iter().zip(after).enumerate().find_map(|(index, (before, after))| {
        let random = again.get(index).map(|again| differences(before, again, Lists::ByEntry));
        let random: HashSet<_> = random.into_iter().flatten().collect();
        let first_difference =
            |wanted| differences(after, wanted, Lists::ByEntry).into_iter().find(|at| !random.contains(at));
        let mut converted = (*before).clone();
        walk::convert(context, &mut converted);
        let is_unchanged = first_difference(before).is_none();
        if is_unchanged {
            return None;
        }
        let at = first_difference(&converted)?;
        let [got, wanted] =
            [after, &converted].map(|object| match at.get(object).filter(|value| !value.is_null()) {
                // Hide all values of kinds outside the pack: there, a secret can be under any key.
                Some(value) => {
                    inline_or_hidden(is_sensitive_at(&at) || context.pack.kind_of(before).is_none(), value)
                }
                None => "nothing".to_owned(),
            });
        Some(format!("{} would have {got} at {at}, in place of {wanted}.", before.key()))
    })
}
