//! The checks that block or undo a *handover*: moving a live resource from its old object to the *successor*, the
//! object of the new kind. `obstacles` checks the old object, and `observation` checks what the provider reports for
//! the successor. `desired` is the old object converted to the new kind. A *mark* is a JSON annotation of ours.

use serde_json::{Value, json};

use super::attachments::{foreign_controller, published_reference};
use super::complaint::Complaint;
use super::digests::with_digests;
use super::request::{EffectiveRequest, is_same};
use super::{Handover, World, is_handed_over, settings};
use crate::base::names::{ACCEPT, HANDOVER, TOOL};
use crate::base::{
    CREATE_PENDING, ConditionStatus, EXTERNAL_NAME, FieldPath, Location, Managed, Object, ObjectKey, PAUSED,
    Versioned, annotation_at, annotation_excess, inline, inline_str, join, text,
};
use crate::change::Section;
use crate::engine::{convert_part, to_predecessor};
use crate::findings::Finding;
use crate::findings::registry::{
    ANNOTATIONS_FULL, BEING_DELETED, CRD_TERMINATING, EXTERNAL_STORE, Entry, ID_DIFFERS, ID_TAKEN,
    NAME_TAKEN, NO_EXTERNAL_NAME, NOT_OBSERVED, OLD_KIND_RULE, SECRET_TAKEN, SPEC_DIFFERS, SUCCESSOR_DELETED,
    SUSPENDED, UNFINISHED_CREATE,
};
use crate::rules::Succession;

/// Annotation space reserved for the pause, the ID, the do-not-prune annotations, and the fixed part of our mark.
const MARK_BYTES: usize = 1024;
/// Space reserved for the annotations that a provider adds to the successor.
const PROVIDER_BYTES: usize = 1024;

fn too_full(kind: &str, excess: usize) -> Finding {
    let message =
        format!("The handover's records would not fit on the {kind}: annotations are limited to 256 KiB.");
    let fix = format!("Shorten this object's annotations by {excess} bytes or more.");
    ANNOTATIONS_FULL.finding(Location::from_keys(&["metadata", "annotations"]), message, fix)
}

/// A finding if the successor's annotations, with our mark added, would exceed the API server's size limit.
pub fn successor_too_full(world: &World<'_>, desired: &Value) -> Option<Finding> {
    // The successor's mark stores `desired`, with long values as digests, and the spec of the user's manifest.
    let forwarded = with_digests(desired).to_string().len() + desired["spec"].to_string().len();
    let excess = annotation_excess(desired, forwarded + MARK_BYTES + PROVIDER_BYTES)?;
    Some(too_full(&world.succession.new.name, excess))
}

fn about_id(entry: &Entry, message: String, fix: impl Into<String>) -> Finding {
    entry.finding(annotation_at(EXTERNAL_NAME), message, fix)
}

fn about_name(entry: &Entry, message: String, fix: impl Into<String>) -> Finding {
    entry.finding(Location::from_keys(&["metadata", "name"]), message, fix)
}

/// The objects in `all` that manage the same live resource as `old` under another name.
pub fn rivals<'a>(old: &Value, all: impl IntoIterator<Item = &'a Value>) -> Vec<ObjectKey> {
    let manages = |object: &Value| object.external_name().is_some() && !object.is_observe_only();
    let has_same_id =
        |other: &&Value| other.name() != old.name() && other.external_name() == old.external_name();
    let competes = |other: &&Value| manages(old) && manages(other) && !is_handed_over(other);
    all.into_iter().filter(has_same_id).filter(competes).map(Object::key).collect()
}

/// How to keep the live resource of an old object that is being deleted.
pub fn recovery_advice(world: &World<'_>) -> String {
    format!(
        "To keep the {}, run `{TOOL} recover --kind {} --name {}`. See \"An object is being deleted\" in the runbook.",
        world.succession.replace.noun,
        world.succession.old.name,
        world.old.name()
    )
}

fn pending_deletions(world: &World<'_>) -> Vec<Finding> {
    let mut found = Vec::new();
    if world.crd_terminating {
        let message =
            format!("The CRD {} is being deleted, and its objects with it.", world.succession.old.crd_name());
        found.push(about_name(
            &CRD_TERMINATING,
            message,
            format!("Do not downgrade. {}", recovery_advice(world)),
        ));
    }
    if world.old.is_deleting() {
        let noun = &world.succession.replace.noun;
        let message = format!("It is being deleted, and only the old provider would delete the {noun}.");
        found.push(about_name(&BEING_DELETED, message, recovery_advice(world)));
    }
    found
}

/// Whether the finding only says that a deletion is pending.
pub fn is_about_deletion(finding: &Finding) -> bool {
    [BEING_DELETED.id, CRD_TERMINATING.id].contains(&finding.rule.as_str())
}

/// The reasons why the old object cannot be handed over.
pub fn obstacles(world: &World<'_>) -> Vec<Finding> {
    let (old, noun) = (world.old, &world.succession.replace.noun);
    let mut found = Vec::new();
    if old.annotation(HANDOVER).is_none()
        && let Some(excess) = annotation_excess(old, MARK_BYTES)
    {
        found.push(too_full(old.kind(), excess));
    }
    // `recover` sets `rescued` in order to hand over an object that is being deleted.
    if !Handover::on(old).is_ok_and(|mark| mark.is_some_and(|mark| mark.rescued)) {
        found.extend(pending_deletions(world));
    }
    if old.has_unfinished_create() {
        let message = format!("The provider began to create the {noun} and did not record how that ended.");
        let fix = format!(
            "If the {noun} exists, set {EXTERNAL_NAME} to its ID. Then remove the annotation {CREATE_PENDING}."
        );
        found.push(UNFINISHED_CREATE.finding(annotation_at(CREATE_PENDING), message, fix));
    } else if old.external_name().is_none() && old.was_reconciled() {
        let message = format!("It has no external name, but the provider may have created a {noun} for it.");
        let fix = format!(
            "If the {noun} exists, set {EXTERNAL_NAME} to its ID. If not, remove the provider's finalizer and the \
             annotation {CREATE_PENDING}, and one is created."
        );
        found.push(about_id(&NO_EXTERNAL_NAME, message, fix));
    }
    if !world.rivals.is_empty() {
        let message = format!("The same {noun} is also managed by {}.", join(world.rivals));
        found.push(about_id(
            &ID_TAKEN,
            message,
            "Set `managementPolicies: [Observe]` on all but one of them.",
        ));
    }
    if !world.old_kind_rules.is_empty() && !world.pack.accepts(old, OLD_KIND_RULE.id) {
        let Succession { old: old_kind, new, .. } = world.succession;
        let message = format!(
            "These admission rules name {} and not {}, and would stop applying to the {noun}: {}.",
            old_kind.name,
            new.name,
            join(world.old_kind_rules)
        );
        let fix = format!(
            "Add {} ({}) to each. If they need not apply, annotate this object `{ACCEPT}: {OLD_KIND_RULE}`.",
            new.name, new.plural
        );
        found.push(OLD_KIND_RULE.finding(Location::from_keys(&["kind"]), message, fix));
    }
    if let Some(owner) = foreign_controller(world) {
        let message = format!(
            "Its connection Secret is controlled by {} {}.",
            inline_str(owner.kind),
            inline_str(owner.name)
        );
        let at = Location::from_keys(&["spec", "writeConnectionSecretToRef"]);
        found.push(SECRET_TAKEN.finding(at, message, "Name a Secret of its own."));
    }
    if let Some(store) = world.store
        && published_reference(old, store).is_none()
        && !world.pack.accepts(old, EXTERNAL_STORE.id)
    {
        let message = format!(
            "It publishes its connection details through {}, outside this cluster. Only this object's UID may write them there.",
            store.key()
        );
        let fix = format!(
            "Annotate this object `{ACCEPT}: {EXTERNAL_STORE}` and run `migrate`. Then set secret.crossplane.io/owner-uid \
             in the store to the {}'s UID; until then it is not Synced.",
            world.succession.new.name
        );
        found.push(EXTERNAL_STORE.finding(
            Location::from_keys(&["spec", "publishConnectionDetailsTo"]),
            message,
            fix,
        ));
    }
    found
}

pub fn name_taken(world: &World<'_>, successor: &Value) -> Finding {
    let message =
        format!("{} exists already, and `migrate` has not made it for this object.", successor.key());
    let fix = format!(
        "Set `managementPolicies: [Observe]` on that object, so that its {} stays, and delete it or apply it under another name.",
        world.succession.replace.noun
    );
    about_name(&NAME_TAKEN, message, fix)
}

pub fn successor_deleted(world: &World<'_>) -> Finding {
    let message = format!("The {} was deleted during the handover.", world.succession.new.name);
    let fix = format!(
        "It stays paused. If the {} still exists, remove the annotation {PAUSED} and run the command again.",
        world.succession.replace.noun
    );
    about_name(&SUCCESSOR_DELETED, message, fix)
}

pub fn id_differs(world: &World<'_>, successor: &Value) -> Finding {
    let id = |object: &Value| object.external_name().map_or_else(|| "none".to_owned(), inline_str);
    let message = format!(
        "Its external name is {}, but that of {} is {}.",
        id(world.old),
        successor.key(),
        id(successor)
    );
    about_id(&ID_DIFFERS, message, "Give both the ID of the one that is meant.")
}

/// The result of checking the observe-only successor: go on, wait for the provider, or undo for these reasons.
pub enum Observation {
    Confirmed,
    Pending,
    Refuted(Vec<Finding>),
}

/// Checks that the provider has observed the live resource, that no operation on the resource is in progress, and that
/// it matches `desired`. A failure that may be temporary is `Pending` until the timeout expires.
pub fn observation(world: &World<'_>, successor: &Value, desired: &Value) -> Observation {
    let (noun, id) = (&world.succession.replace.noun, world.old.external_name().unwrap_or_default());
    let wait_or_refute = |finding| {
        if world.overdue { Observation::Refuted(vec![finding]) } else { Observation::Pending }
    };
    // A `Complaint` is the classified error from the `Synced` condition.
    if let Some(complaint) = Complaint::of(successor) {
        let finding = complaint.finding(world.succession, successor);
        return if complaint.may_pass() {
            wait_or_refute(finding)
        } else {
            Observation::Refuted(vec![finding])
        };
    }
    let observed = &successor["status"]["atProvider"];
    if successor.condition("Synced").status != ConditionStatus::True || observed["id"] != id {
        let message = format!("The provider has not reported on the {noun} in time.");
        let fix = "Check that the new provider is running, and that its token is not rate-limited. Then run the \
                   command again.";
        return wait_or_refute(about_id(&NOT_OBSERVED, message, fix));
    }
    let wait_for_rest = "Wait until it is at rest, then run the command again.";
    // `settled` names the resource's state field, and the values that mean no operation is in progress.
    if let Some(settled) = &world.succession.replace.settled {
        let state = settled.field.anchor().get(observed).unwrap_or(&Value::Null);
        let message = format!("The {noun}'s {} is {}.", settled.field, inline(state));
        if let Some(fix) = settled.suspended.get(text(state)) {
            return Observation::Refuted(vec![about_id(&SUSPENDED, message, fix)]);
        }
        if !settled.values.contains(state) {
            return wait_or_refute(about_id(&NOT_OBSERVED, message, wait_for_rest));
        }
    }
    if successor.condition("Ready").status != ConditionStatus::True {
        return wait_or_refute(about_id(&NOT_OBSERVED, format!("The {noun} is not Ready."), wait_for_rest));
    }
    let mut differences = differences(world, successor, desired);
    if !world.old.is_observe_only() {
        differences.extend(settings::unknown(world, successor, desired));
    }
    if differences.is_empty() { Observation::Confirmed } else { Observation::Refuted(differences) }
}

/// The fields of the live resource that the provider would change as soon as the successor is activated.
pub fn differences(world: &World<'_>, successor: &Value, desired: &Value) -> Vec<Finding> {
    if world.old.is_observe_only() || world.pack.accepts(world.old, SPEC_DIFFERS.id) {
        return Vec::new();
    }
    let mut converted = desired.clone();
    converted["apiVersion"] = successor["apiVersion"].clone();
    converted["kind"] = successor["kind"].clone();
    let request = EffectiveRequest::of(world.pack, &converted);
    // After a downgrade, status has the old form of each field, so convert it.
    let observations = convert_part(world.pack, successor, &[]).object;
    let differs = |field: &FieldPath| {
        let wanted = field.anchor().get(&request.settings)?;
        let observed =
            Section::Observed.path().join(field).anchor().get(&observations).unwrap_or(&Value::Null);
        if is_met(wanted, observed) {
            return None;
        }
        let places = [Section::Desired, Section::Initial].map(|section| section.path().join(field).anchor());
        let at = places.into_iter().find(|at| at.get(desired).is_some())?;
        let noun = &world.succession.replace.noun;
        let message = format!(
            "{at} is {}, but the {noun} has {}, and the provider would change it.",
            inline(wanted),
            inline(observed)
        );
        // For the fix, show the observed value in the form that the user's kind has.
        let place = Section::Desired.path().join(field).anchor();
        let mut example = json!({"apiVersion": successor["apiVersion"], "kind": successor["kind"]});
        place.set(&mut example, observed.clone());
        if world.succession.old.is_kind_of(world.old) {
            example = to_predecessor(world.pack, world.succession, &example);
        }
        let fix = format!(
            "Write `{field}: {}` under forProvider, or ask for the change with the annotation `{ACCEPT}: {SPEC_DIFFERS}`.",
            inline(place.get(&example).unwrap_or(observed))
        );
        Some(SPEC_DIFFERS.finding(at, message, fix))
    };
    world.succession.replace.must_match.iter().filter_map(differs).collect()
}

/// Whether `observed` matches `wanted`. Keys that only `observed` has are ignored.
fn is_met(wanted: &Value, observed: &Value) -> bool {
    match wanted {
        Value::Object(members) => members.iter().all(|(key, member)| is_met(member, &observed[key])),
        Value::Array(entries) if entries.iter().any(Value::is_object) => {
            entries.iter().enumerate().all(|(index, entry)| is_met(entry, &observed[index]))
        }
        // The provider leaves an empty list out of status.
        Value::Array(entries) if observed.is_null() => entries.is_empty(),
        _ => is_same(Some(wanted), Some(observed)),
    }
}
