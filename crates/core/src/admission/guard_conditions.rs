//! Builds the CEL match conditions that send a write to the checks in `guards.rs`, which keep a database from being
//! duplicated or managed twice. Each function returns CEL source text, and its comment says when that is true.
//!
//! When a kind is replaced, each old object's database moves to a successor: the new-kind object of the same name. Each
//! of the two gets a mark, a JSON annotation of ours: `HANDOVER` on the old object and `PREDECESSOR` on the successor.
//! CEL cannot parse JSON, so the conditions search the mark's text. A `root` is `object` or `oldObject`.
//!
//! The mutating webhook fails open. So some conditions match writes that it would have corrected, had it run.

use super::cel::{WRITES_SPEC, annotation, changes_annotation, optional_at, or};
use super::marks::MARKS_THAT_REQUIRE_ID;
use crate::base::names::{HANDOVER, PREDECESSOR};
use crate::base::{CREATE_PENDING, EXTERNAL_NAME, FieldPath, LAST_APPLIED, LOGICAL_NAME, PAUSED};

/// A write to an object of the old kind has to be checked.
pub fn is_guarded_old_kind_write() -> String {
    or([WRITES_SPEC.to_owned(), changes_identity(), drops_mark_or_pause()])
}

/// An update of an object of the new kind has to be checked.
pub fn is_guarded_successor_update() -> String {
    or([
        takes_over_inactive_successor(),
        leaves_observe_only(),
        changes_identity(),
        drops_successor_mark(),
        is_unrecorded_first_apply(),
    ])
}

/// The request applies a successor that we have not activated yet, or changes its spec or owners. Its labels and the
/// provider's annotations may change without a review.
fn takes_over_inactive_successor() -> String {
    let is_inactive = format!("{}.contains('\"active\":false')", successor_mark("oldObject"));
    let takes_over = or([
        "object.spec != oldObject.spec".to_owned(),
        format!("{}.hasValue()", annotation("object", LAST_APPLIED)),
        "object.metadata.?managedFields.orValue([]).exists(entry, entry.operation == 'Apply')".to_owned(),
        "object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences".to_owned(),
    ]);
    format!("{is_inactive} && ({takes_over})")
}

/// The request changes `managementPolicies` from `[Observe]`, which may let the provider change the database.
fn leaves_observe_only() -> String {
    let policies = FieldPath::from_keys(&["spec", "managementPolicies"]);
    let old = optional_at("oldObject", policies.segments());
    let new = optional_at("object", policies.segments());
    format!("{old}.orValue([]) == ['Observe'] && {old} != {new}")
}

/// The request changes the spec and drops the mark, as `kubectl replace` does. The mutating webhook restores the mark.
fn drops_successor_mark() -> String {
    format!(
        "{} != '' && {} == '' && object.spec != oldObject.spec",
        successor_mark("oldObject"),
        successor_mark("object")
    )
}

/// The request is the first apply to a successor, and the mutating webhook has not recorded that apply by writing
/// `"declared":true` into the mark.
fn is_unrecorded_first_apply() -> String {
    let new_mark = successor_mark("object");
    let is_first_apply = format!("{} && !{}", is_applied("object"), is_applied("oldObject"));
    format!("{new_mark} != '' && !{new_mark}.contains('\"declared\":true') && {is_first_apply}")
}

/// Someone other than the provider has applied the object, client-side or server-side.
fn is_applied(root: &str) -> String {
    format!(
        "({}.hasValue() || {root}.metadata.?managedFields.orValue([]).exists(entry, entry.operation == 'Apply' \
         && !entry.manager.startsWith('managed.crossplane.io/')))",
        annotation(root, LAST_APPLIED)
    )
}

/// The text of the successor's mark, or the empty string.
fn successor_mark(root: &str) -> String {
    format!("{}.orValue('')", annotation(root, PREDECESSOR))
}

/// The request removes our mark or the pause from an old object that has the mark.
fn drops_mark_or_pause() -> String {
    let old_mark = annotation("oldObject", HANDOVER);
    let new_mark = annotation("object", HANDOVER);
    let pause = annotation("object", PAUSED);
    format!("{old_mark}.hasValue() && !({new_mark}.hasValue() && {pause}.orValue('') == 'true')")
}

/// The request changes which database the object stands for, or its logical name in its Composition.
fn changes_identity() -> String {
    or([sets_or_changes_id(), drops_id_of_marked_object(), changes_annotation(LOGICAL_NAME)])
}

/// The request sets or changes the external name (the database's ID). The provider's write of an ID that it has just
/// created does not match, because it must work while our server is down.
fn sets_or_changes_id() -> String {
    let old_id = annotation("oldObject", EXTERNAL_NAME);
    let new_id = annotation("object", EXTERNAL_NAME);
    let create_pending = annotation("oldObject", CREATE_PENDING);
    let records_created_id = format!("{create_pending}.hasValue() && !{old_id}.hasValue()");
    format!("{new_id}.hasValue() && {new_id} != {old_id} && !({records_created_id})")
}

fn drops_id_of_marked_object() -> String {
    let has_id = |root: &str| format!("{}.orValue('') != ''", annotation(root, EXTERNAL_NAME));
    let is_marked =
        or(MARKS_THAT_REQUIRE_ID.map(|mark| format!("{}.hasValue()", annotation("oldObject", mark))));
    format!("{} && !({}) && ({is_marked})", has_id("oldObject"), has_id("object"))
}
