//! The proof that a source is converted correctly: rendering it afterwards gives what converting its earlier rendering
//! gives. An object that needs a person may also stay exactly as it was.

use std::collections::HashSet;

use serde_json::Value;

use super::{Context, Remark, walk};
use crate::base::{Location, Object, inline_or_hidden, is_sensitive_at};
use crate::findings::Topic;

/// What is still old in one rendered object.
pub fn remarks(context: &Context<'_>, object: &Value) -> Vec<Remark> {
    let mut remarks = walk::convert(context, &mut object.clone());
    // This one comes with a change of kind, which has its own remark.
    remarks.retain(|remark| remark.finding.topic != Topic::NoIdentity);
    remarks
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lists {
    Whole,
    /// Where both have the same length.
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

/// Tools sort by kind, so this sorts by the kind that an object has after its conversion.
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

/// The first way in which `after` fails the proof, as a sentence. `again` is a second rendering of the unchanged
/// source: what differs there is random, and is left out.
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
        first_difference(before)?;
        let at = first_difference(&converted)?;
        let [got, wanted] =
            [after, &converted].map(|object| match at.get(object).filter(|value| !value.is_null()) {
                // A Secret's keys, and the values of another tool's objects, can have any name.
                Some(value) => {
                    inline_or_hidden(is_sensitive_at(&at) || context.pack.kind_of(before).is_none(), value)
                }
                None => "nothing".to_owned(),
            });
        Some(format!("{} would have {got} at {at}, in place of {wanted}.", before.key()))
    })
}
