//! What the successor should look like, and the writes that make it so.

use serde_json::{Map, Value, json};

use super::declaration::{is_declared, is_tracking_mark, names_field, uncontrolled_owners, withdraw};
use super::digests::abridged;
use super::protection::{add_keep_marks, remove_keep_marks};
use super::{Handover, Link, World, checks, settings};
use crate::base::names::{PREDECESSOR, PROTECTED};
use crate::base::{
    EXTERNAL_NAME, FINALIZER, FieldPath, Location, Managed, Object, PAUSED, Versioned, Write, annotate,
    merge_patch, without_removals,
};
use crate::engine::{self, Finding};
use crate::rules::Section;

/// Prefixes of the labels and annotations that are the state of the old object itself.
const OWN_STATE: [&str; 6] = [
    "crossplane.io/external-",
    "crossplane.io/in-use",
    "upjet.crossplane.io/provider-meta",
    "usage.crossplane.io/",
    PAUSED,
    "linode-migrate/",
];

/// The old object in the successor's terms: labels, annotations, owners and spec.
pub fn desired(world: &World<'_>, mark: &Handover) -> Result<Value, Vec<Finding>> {
    // Without status, the result depends on nothing but what the user declared.
    let mut declared = world.old.clone();
    Location::from_keys(&["status"]).remove(&mut declared);
    remove_keep_marks(&mut declared);
    let metadata = &declared["metadata"];
    let mut conversion = engine::convert(world.pack, &declared, &[]);
    if conversion.needs_decision() {
        conversion.findings.retain(Finding::is_error);
        return Err(conversion.findings);
    }
    let mut desired = json!({
        "metadata": {
            "labels": copied(&metadata["labels"]),
            "annotations": copied(&metadata["annotations"]),
            "ownerReferences": uncontrolled_owners(world.old),
        },
        "spec": conversion.object["spec"],
    });
    annotate(&mut desired, PAUSED, mark.user_paused.then_some("true"));
    checks::successor_too_full(world, &desired).map_or(Ok(desired), |finding| Err(vec![finding]))
}

fn copied(marks: &Value) -> Map<String, Value> {
    let mut marks = marks.as_object().cloned().unwrap_or_default();
    // A pruned successor is a deleted resource.
    marks.retain(|key, _| !is_tracking_mark(key) && !OWN_STATE.iter().any(|prefix| key.starts_with(prefix)));
    marks
}

/// In this state a provider can neither create, change nor delete anything, and writes no Secret.
fn inert(mut form: Value, paused: bool) -> Value {
    let spec = json!({
        "managementPolicies": ["Observe"],
        "deletionPolicy": "Orphan",
        "writeConnectionSecretToRef": null,
        "publishConnectionDetailsTo": null,
    });
    json_patch::merge(&mut form, &json!({"spec": spec}));
    annotate(&mut form, PAUSED, paused.then_some("true"));
    form
}

pub fn create(world: &World<'_>, desired: Value) -> Write {
    let id = world.old.external_name();
    // With no ID there is nothing to observe, and the provider would only report errors.
    let form = inert(desired, id.is_none());
    let new = world.succession.new;
    let mut successor =
        json!({"apiVersion": new.api_version(), "kind": new.name, "metadata": {"name": world.old.name()}});
    json_patch::merge(&mut successor, &form);
    annotate(&mut successor, EXTERNAL_NAME, id);
    let link = Link { alias_uid: world.old.uid().to_owned(), forwarded: abridged(&form), ..Link::default() };
    annotate(&mut successor, PREDECESSOR, Some(&link.encode()));
    if world.old.annotation(PROTECTED).is_some() {
        add_keep_marks(&mut successor);
    }
    if id.is_some() {
        // A provider that has to add its finalizer loses its first observation, and makes the next at its poll.
        successor["metadata"]["finalizers"] = json!([FINALIZER]);
    }
    Write::Create(successor)
}

/// A provider looks at the live resource when an annotation changes, and otherwise only every ten minutes.
pub fn ask_again(successor: &Value) -> Option<Write> {
    let link = Link::on(successor).ok()??;
    let link = Link { asked: link.asked.wrapping_add(1), ..link };
    Some(Write::patch(successor, json!({"metadata": {"annotations": {PREDECESSOR: link.encode()}}})))
}

pub fn retire(successor: &Value, earlier: &Link) -> Write {
    let mut patch = merge_patch(successor, &inert(successor.clone(), true));
    annotate(
        &mut patch,
        PREDECESSOR,
        Some(&Link { active: false, retired: true, ..earlier.clone() }.encode()),
    );
    Write::patch(successor, patch)
}

/// Sends what has changed since `earlier`. On an inert successor that includes the policies, which activates it.
pub fn update(
    world: &World<'_>,
    mark: &Handover,
    (successor, earlier): (&Value, &Link),
    desired: &Value,
) -> Write {
    let mut patch = earlier.changes_to(desired);
    if earlier.active && !earlier.is_current(world.old, mark) {
        // An alias applied anew lacks what the provider had filled in. That is no wish to remove it.
        patch = without_removals(&patch);
        if is_declared(successor) {
            json_patch::merge(&mut patch, &declared_part(world.old, desired));
            withdraw(successor, &mut patch);
        }
    }
    settings::carry(world, Some(successor).filter(|_| !earlier.active), desired, &mut patch);
    let (alias_uid, forwarded) = (world.old.uid().to_owned(), abridged(desired));
    let link = Link { alias_uid, active: true, forwarded, turn: mark.turn, ..Link::default() };
    annotate(&mut patch, PREDECESSOR, Some(&link.encode()));
    Write::patch(successor, patch)
}

/// What a source that has come back asks for. The rest of the alias may be older than the successor's last edit.
fn declared_part(alias: &Value, desired: &Value) -> Value {
    let named = |parent: FieldPath| {
        let mut fields = parent.anchor().get(desired).and_then(Value::as_object).cloned().unwrap_or_default();
        fields.retain(|name, _| names_field(alias, &parent.key(name)));
        Value::from(fields)
    };
    let mut spec = named(FieldPath::from_keys(&["spec"]));
    spec["forProvider"] = named(Section::Desired.path());
    json!({"spec": spec})
}
