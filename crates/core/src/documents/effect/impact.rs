//! Works out what one change of one conversion rule does to a field path: its `Impact`, and the new path.
//!
//! A "reshaped" field changes from a string map or a list to a typed object, which may be inside a one-entry list.
//! Its keys are its "members". So `updates: {day_of_week: "7"}` becomes `updates: [{dayOfWeek: 7}]`.

use std::cmp::Ordering;

use super::Impact;
use crate::base::Part;
use crate::change::values::{MemberType, OldShape, Reshape, Retype};
use crate::change::{FieldChange, JsonType, Section, ValueConversion};
use crate::documents::paths::{self, is_list_entry, key};

/// Where a path ends, relative to a changed field. The examples are for the field `a.b`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PathEnds {
    /// `a`
    Above,
    /// `a.b`
    AtField,
    /// `a.b.c` or `a.b[0]`
    Inside,
}

/// The impact of `change` on a path that overlaps its field, and where the path leads afterwards. None if unaffected.
pub fn impact_of<'a>(change: FieldChange<'a>, path: &[Part]) -> Option<(Impact<'a>, Vec<Part>)> {
    if !can_affect_paths(change) {
        return None;
    }
    let field_length = change.old.segments().len();
    let path_ends = match path.len().cmp(&field_length) {
        Ordering::Less => PathEnds::Above,
        Ordering::Equal => PathEnds::AtField,
        Ordering::Greater => PathEnds::Inside,
    };
    let (field, rest) = path.split_at(field_length.min(path.len()));
    match (change.conversion, path_ends) {
        // A block is a new field that holds one object, in a list or not. Only a path into it can need another index.
        (ValueConversion::Block(_), PathEnds::Above | PathEnds::AtField) => None,
        (ValueConversion::Block(block), PathEnds::Inside) => {
            moved_if_different(path, [field, &with_index_for(block.becomes, rest)].concat())
        }
        (ValueConversion::Reshape(reshape), PathEnds::AtField | PathEnds::Inside) => {
            impact_of_reshape(reshape, field, rest, path)
        }
        // The field gains or loses a list. `effect_of_kind_rules` adjusts the index in a path through it.
        (ValueConversion::Retype(retype), PathEnds::Inside) if retype.wraps_or_unwraps_list() => None,
        _ => {
            let impact = impact_on_value(change, path_ends);
            let new_path = path_after(change, &impact, path);
            Some((impact, new_path))
        }
    }
}

fn can_affect_paths(change: FieldChange<'_>) -> bool {
    // A `Check` rule changes no value. It matters here only if it needs the user's acceptance for a field in the spec.
    // If it rejects the values that match a pattern instead, `transforms::forward_risk` warns about those.
    let needs_acceptance_in_spec = change.only_asks_for_acceptance() && !change.old.in_status();
    if matches!(change.conversion, ValueConversion::Check(_)) && !needs_acceptance_in_spec {
        return false;
    }
    // A rule that only fills in an absent field does nothing to a path that has a value.
    change.conversion.converter().reads_value()
}

fn moved_if_different<'a>(path: &[Part], new_path: Vec<Part>) -> Option<(Impact<'a>, Vec<Part>)> {
    (new_path != path).then_some((Impact::Moved, new_path))
}

fn impact_on_value(change: FieldChange<'_>, path_ends: PathEnds) -> Impact<'_> {
    // A retype with `instead` converts nothing, and only has advice.
    let converts_scalar = |retype: &Retype| !retype.wraps_or_unwraps_list() && retype.manual_fix.is_none();
    match change.conversion {
        // Without `expected`, the old value still works. Then a path above the field gets this mild impact too.
        ValueConversion::Rewrite(rewrite) if path_ends != PathEnds::Above || rewrite.expected.is_none() => {
            Impact::Rewritten(rewrite)
        }
        _ if path_ends == PathEnds::Above => Impact::ContainsChange,
        ValueConversion::Retype(retype) if path_ends == PathEnds::AtField && converts_scalar(retype) => {
            Impact::Retyped(retype)
        }
        ValueConversion::Mapping(mapping) if mapping.pairs.is_empty() => Impact::Moved,
        ValueConversion::Mapping(mapping) => Impact::MovedWithNewValues(mapping),
        ValueConversion::Lookup(lookup) => Impact::RenamedWithTable(&lookup.table),
        // A removal needs no consent if the rule does not ask for it, or if the field is in status.
        ValueConversion::Discard(discard) if !discard.needs_acceptance || change.old.in_status() => {
            Impact::Removed(discard)
        }
        // No patch can do what any other conversion does, so it is left to a person.
        _ if change.removes_old_field() => Impact::NeedsDecision,
        _ => Impact::ContainsChange,
    }
}

/// Where `path` leads once `change` has moved or removed its field.
fn path_after(change: FieldChange<'_>, impact: &Impact<'_>, path: &[Part]) -> Vec<Part> {
    if let Some(destination) = change.destination()
        && let Some((field, rest)) = path.split_at_checked(change.old.segments().len())
    {
        // Copy the prefix that both fields share from `path`, which has the list indices.
        let shared = destination.common_prefix(change.old);
        let mut new_path = field[..shared.segments().len()].to_vec();
        new_path.extend(destination.keys().skip(shared.keys().count()).map(key));
        new_path.extend_from_slice(rest);
        return new_path;
    }
    // A field that is removed only from the spec can still be read under `status.atProvider`.
    let is_in_spec =
        |other: FieldChange<'_>| matches!(other.section, Section::ForProvider | Section::InitProvider);
    if matches!(impact, Impact::Removed(_)) && change.rule.field_changes().all(is_in_spec) {
        let observed = Section::AtProvider.path().location_before_list();
        return [observed.parts(), &path[observed.parts().len()..]].concat();
    }
    path.to_vec()
}

/// Adds or removes the list index at the start of `rest`, a path inside a field that holds one object.
/// `[0].a` becomes `a` if the field's `form` is an object, and `a` becomes `[0].a` if it is a list.
fn with_index_for(form: JsonType, rest: &[Part]) -> Vec<Part> {
    match (form, rest) {
        (JsonType::Object, [entry, members @ ..]) if is_list_entry(entry) => members.to_vec(),
        (JsonType::List, [first, ..]) if !is_list_entry(first) => [&[Part::Index(0)], rest].concat(),
        _ => rest.to_vec(),
    }
}

/// For a member that keeps its name and turns from a string into a number. The path is unchanged, so only a patch's
/// transforms show whether the patch is already converted.
static TO_NUMBER: Retype = Retype { from: JsonType::String, to: JsonType::Integer, manual_fix: None };

/// [`impact_of`] for a reshaped field. `path` is `field` followed by `rest`.
fn impact_of_reshape<'a>(
    reshape: &'a Reshape,
    field: &[Part],
    rest: &[Part],
    path: &[Part],
) -> Option<(Impact<'a>, Vec<Part>)> {
    let reindexed_path = [field, &with_index_for(reshape.becomes, rest)].concat();
    let was_map = reshape.was == OldShape::Map;
    let is_renamed =
        |member_key: &str| reshape.shape.member(member_key).is_some_and(|(name, _)| name != member_key);
    match rest {
        // `updates.day_of_week`
        [part @ Part::Key(member_key)] if !is_list_entry(part) => {
            impact_on_member(reshape, member_key, path, reindexed_path)
        }
        // `updates[0]`: a map has no entries, so the path is about the new form. At most its index has to go.
        [entry] if is_list_entry(entry) && was_map => moved_if_different(path, reindexed_path),
        // `updates[0].dayOfWeek`: likewise, unless the key is still the old one.
        [entry, Part::Key(member_key)] if is_list_entry(entry) => {
            if was_map && !is_renamed(member_key) {
                moved_if_different(path, reindexed_path)
            } else {
                impact_on_member(reshape, member_key, path, reindexed_path)
            }
        }
        // The whole field, a whole entry of the old list, or a path below a member.
        _ => Some((Impact::ContainsChange, path.to_vec())),
    }
}

/// [`impact_of`] for a `path` that ends in `member_key`, which may be a member's old or new key. `new_path` has the
/// right list index already, but still ends in that key.
fn impact_on_member<'a>(
    reshape: &'a Reshape,
    member_key: &str,
    path: &[Part],
    mut new_path: Vec<Part>,
) -> Option<(Impact<'a>, Vec<Part>)> {
    let Reshape { was, shape, becomes } = reshape;
    let Some((name, member)) = shape.member(member_key) else {
        let decision =
            shape.decisions.iter().find(|decision| decision.drops.iter().any(|key| key == member_key));
        return Some((decision.map_or(Impact::UnknownMember(shape), Impact::MemberDropped), path.to_vec()));
    };
    let is_path_right = *was == OldShape::Map && *becomes == JsonType::Object && name == member_key;
    if is_path_right {
        // The old map held its numbers as strings. If it had this very key, the value may still be such a string.
        let may_be_text = member.old_key.is_none()
            && member.value_type == MemberType::Number
            && !paths::location(path).in_status();
        return may_be_text.then_some((Impact::Retyped(&TO_NUMBER), new_path));
    }
    new_path.pop();
    new_path.push(key(name));
    let has_listed_values = !member.names.is_empty() || !member.values.is_empty();
    if new_path == path && !has_listed_values {
        return None;
    }
    Some((Impact::MemberChanged { name, member, shape, was: *was }, new_path))
}
