//! Checks an edit of a Helm chart, a Kustomization or the like by comparing what it renders before and after.
//! Each object rendered afterwards must equal either the converted earlier object, or the earlier object unchanged.
//! The pack is the set of conversion rules.

use std::collections::HashSet;

use serde_json::Value;

use super::{Context, Remark, walk};
use crate::base::{Location, Object, inline_or_hidden, is_sensitive_at};
use crate::findings::Topic;

/// The remarks about old forms that remain in one rendered object.
pub fn find_old_forms(context: &Context<'_>, object: &Value) -> Vec<Remark> {
    let mut remarks = walk::convert(context, &mut object.clone());
    // A `NoExternalName` finding only accompanies a change of kind, which has its own remark.
    remarks.retain(|remark| remark.finding.topic != Topic::NoExternalName);
    remarks
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lists {
    /// A list that differs anywhere is one difference.
    Whole,
    /// Entry by entry, if both lists have the same length.
    ByEntry,
}

/// Each place at which two values differ. A member that is null counts as absent.
pub fn differences(left: &Value, right: &Value, lists: Lists) -> Vec<Location> {
    differences_at(left, right, lists, &Location::default())
}

fn differences_at(left: &Value, right: &Value, lists: Lists, at: &Location) -> Vec<Location> {
    let mut places = Vec::new();
    if left == right {
        return places;
    }
    match (left, right) {
        (Value::Object(left_members), Value::Object(right_members)) => {
            let only_left = left_members.keys().filter(|key| !right_members.contains_key(*key));
            for key in right_members.keys().chain(only_left) {
                places.extend(differences_at(&left[key], &right[key], lists, &at.key(key)));
            }
        }
        (Value::Array(left_items), Value::Array(right_items))
            if lists == Lists::ByEntry && left_items.len() == right_items.len() =>
        {
            for (index, (left_item, right_item)) in left_items.iter().zip(right_items).enumerate() {
                places.extend(differences_at(left_item, right_item, lists, &at.index(index)));
            }
        }
        _ => places.push(at.clone()),
    }
    places
}

/// Sorts by the kind after conversion, then namespace and name, so that two renderings can be paired by index.
fn sorted_for_pairing<'v>(context: &Context<'_>, objects: &'v [Value]) -> Vec<&'v Value> {
    let mut sorted: Vec<_> = objects.iter().collect();
    sorted.sort_by_cached_key(|object| {
        [kind_after_conversion(context, object), object.namespace().to_owned(), object.name().to_owned()]
    });
    sorted
}

fn kind_after_conversion(context: &Context<'_>, object: &Value) -> String {
    if let Some(kind) = context.pack.kind_of(object) {
        if let Some(succession) = context.pack.succession_from(kind) {
            return succession.new.name.clone();
        }
        if let Some((_, rebuild)) = context.pack.rebuild_of(kind) {
            return rebuild.kind.clone();
        }
    }
    object.kind().to_owned()
}

/// Describes the first wrong value in `after`, the rendering of the edited files. `before` and `again` are two
/// renderings of the unedited files. Values that differ between those two are random, and are not compared.
pub fn first_wrong_value(
    context: &Context<'_>,
    before: &[Value],
    again: &[Value],
    after: &[Value],
) -> Option<String> {
    if before.len() != after.len() {
        return Some(format!("It would render {} objects in place of {}.", after.len(), before.len()));
    }
    let before = sorted_for_pairing(context, before);
    let again = sorted_for_pairing(context, again);
    let after = sorted_for_pairing(context, after);
    for (index, (old, new)) in before.into_iter().zip(after).enumerate() {
        let random_places: HashSet<_> = match again.get(index) {
            Some(old_again) => differences(old, old_again, Lists::ByEntry).into_iter().collect(),
            None => HashSet::new(),
        };
        if let Some(fault) = wrong_value_in_object(context, old, new, &random_places) {
            return Some(fault);
        }
    }
    None
}

/// Describes the first wrong value in `after`. None if `after` equals `before`, or the conversion of `before`.
fn wrong_value_in_object(
    context: &Context<'_>,
    before: &Value,
    after: &Value,
    random_places: &HashSet<Location>,
) -> Option<String> {
    let first_difference_from = |expected: &Value| {
        differences(after, expected, Lists::ByEntry).into_iter().find(|at| !random_places.contains(at))
    };
    let mut converted = before.clone();
    walk::convert(context, &mut converted);
    let is_unchanged = first_difference_from(before).is_none();
    if is_unchanged {
        return None;
    }
    // No difference from the converted object means that the edit is right.
    let at = first_difference_from(&converted)?;
    // Hide all values of kinds outside the pack, since such a kind can have a secret under any key.
    let is_hidden = is_sensitive_at(&at) || context.pack.kind_of(before).is_none();
    let actual = show_value(after, &at, is_hidden);
    let expected = show_value(&converted, &at, is_hidden);
    Some(format!("{} would have {actual} at {at}, in place of {expected}.", before.key()))
}

fn show_value(object: &Value, at: &Location, is_hidden: bool) -> String {
    match at.get(object) {
        None | Some(Value::Null) => "nothing".to_owned(),
        Some(value) => inline_or_hidden(is_hidden, value),
    }
}
