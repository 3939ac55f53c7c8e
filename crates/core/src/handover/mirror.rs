//! Copies status from a *successor* (the new-kind object) to its *alias* (the paused old object, whose edits are
//! forwarded), so that whatever waits on the old object keeps working. Also reports blocked steps in that status.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::request::is_equivalent;
use super::{Awaited, HandoverInput, SettledState, Step, is_handed_over, redact_condition_messages};
use crate::base::{Condition, Location, Managed, Object, Write, items};
use crate::engine::{convert, to_old_kind};
use crate::findings::Finding;
use crate::findings::registry::WRITE_FAILED;

const NOT_FORWARDED: &str = "NotForwarded";

/// The finding for a write of ours that was refused, or that another client keeps reverting.
pub fn write_failed_finding(cause: &str) -> Finding {
    let fix = "Remove the cause. The controller keeps trying.";
    WRITE_FAILED.finding(Location::from_keys(&["spec"]), format!("A write failed: {cause}."), fix)
}

/// The alias's `Synced` condition, if it says that its edits are not forwarded.
pub fn not_forwarded_condition(alias: &Value) -> Option<Condition<'_>> {
    Some(alias.condition("Synced")).filter(|synced| synced.reason == NOT_FORWARDED)
}

/// The patch that updates the old object's status. None if there is nothing to write. `step` is the migration's next
/// step. `old_status_fields` are the `atProvider` fields that the old kind allows, or empty for any.
pub fn alias_status_patch(
    world: &HandoverInput<'_>,
    step: &Step,
    old_status_fields: &[String],
    now: Timestamp,
) -> Option<Write> {
    let old = world.old;
    if old.is_deleting() || !is_status_ours_to_write(world) || is_in_progress(step) {
        return None;
    }
    let successor = successor_to_copy_from(world);
    let mut status_patch = Map::new();

    let conditions = new_conditions(old, successor, failure_to_report(world, step, successor), now);
    if conditions != items(&old["status"]["conditions"]) {
        status_patch.insert("conditions".into(), conditions.into());
    }
    if let Some(successor) = successor {
        let changed_fields = changed_observations(world, successor, old_status_fields);
        if !changed_fields.is_empty() {
            status_patch.insert("atProvider".into(), changed_fields.into());
        }
    }
    // No provider reconciles the old object, so keep `observedGeneration` current for tools that wait on it.
    let generation = &old["metadata"]["generation"];
    let observed_generation = &old["status"]["observedGeneration"];
    if !observed_generation.is_null() && observed_generation != generation {
        status_patch.insert("observedGeneration".into(), generation.clone());
    }
    if status_patch.is_empty() {
        return None;
    }
    Some(Write::PatchStatus(old.clone(), json!({"status": status_patch})))
}

/// True for an alias, and for an old-kind object that no provider has reconciled and the upgraded one ignores. Any
/// other keeps the status that its provider wrote.
fn is_status_ours_to_write(world: &HandoverInput<'_>) -> bool {
    is_handed_over(world.old) || (world.is_provider_upgraded && !world.old.was_reconciled())
}

/// Whether the migration is about to write, or waits for the provider or for its upgrade or downgrade.
fn is_in_progress(step: &Step) -> bool {
    matches!(step, Step::Do(..) | Step::Wait(Awaited::Provider | Awaited::Upgrade | Awaited::Downgrade))
}

/// The successor, if the old object is an alias and both have the ID of the same live resource.
fn successor_to_copy_from<'a>(world: &HandoverInput<'a>) -> Option<&'a Value> {
    let successor = world.successor?;
    let has_same_id = successor.external_name() == world.old.external_name();
    (has_same_id && is_handed_over(world.old)).then_some(successor)
}

fn failure_to_report(world: &HandoverInput<'_>, step: &Step, successor: Option<&Value>) -> Option<Failure> {
    match step {
        Step::Blocked(findings) => Some(Failure {
            condition_type: "Synced",
            reason: NOT_FORWARDED,
            message: findings.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        }),
        Step::Wait(Awaited::Migrator) => Some(Failure {
            condition_type: "Synced",
            reason: "AwaitingMigration",
            message: "Run `migrate` to hand it over.".to_owned(),
        }),
        // The alias has stopped forwarding, and no successor manages its resource.
        Step::Done(SettledState::Released) if successor.is_none() => Some(Failure {
            condition_type: "Ready",
            reason: "SuccessorDeleted",
            message: format!("Its {} is gone, and is not created again.", world.succession.new.name),
        }),
        Step::Done(_) | Step::Do(..) | Step::Wait(_) => None,
    }
}

/// A condition that we set to `False` on the old object.
struct Failure {
    condition_type: &'static str,
    reason: &'static str,
    message: String,
}

/// The conditions that the old object should have: the successor's, or else its own. `failure` replaces the condition
/// of the same type.
fn new_conditions(
    old: &Value,
    successor: Option<&Value>,
    failure: Option<Failure>,
    now: Timestamp,
) -> Vec<Value> {
    let mut conditions = items(&successor.unwrap_or(old)["status"]["conditions"]).to_vec();
    // The provider's messages can quote the root password.
    if successor.is_some() {
        redact_condition_messages(&mut conditions);
    }
    if let Some(Failure { condition_type, reason, message }) = failure {
        let stored_condition = old.condition(condition_type);
        let transition_time = if stored_condition.reason == reason {
            stored_condition.last_transition_time.to_owned()
        } else {
            format!("{now:.0}")
        };
        conditions.retain(|condition| condition["type"] != condition_type);
        conditions.push(json!({
            "type": condition_type,
            "status": "False",
            "reason": reason,
            "message": message,
            "lastTransitionTime": transition_time,
        }));
    }
    // `observedGeneration` refers to the successor's generation, and `kubectl wait` would compare it with the alias's.
    for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
        condition.shift_remove("observedGeneration");
    }
    conditions
}

/// The successor's `atProvider` fields that differ on the alias, converted to the old kind. A value that differs only
/// in form is left as the old provider wrote it, which a rollback needs.
fn changed_observations(
    world: &HandoverInput<'_>,
    successor: &Value,
    old_status_fields: &[String],
) -> Map<String, Value> {
    let alias_as_new_kind = convert(world.pack, &status_only(world.old), &[]).object;
    let successor_as_old_kind = to_old_kind(world.pack, world.succession, &status_only(successor));
    let mut fields = successor_as_old_kind["status"]["atProvider"].as_object().cloned().unwrap_or_default();
    fields.retain(|key, new_value| {
        let is_allowed = old_status_fields.is_empty() || old_status_fields.contains(key);
        let is_same_in_new_form =
            is_equivalent(Some(observed(&alias_as_new_kind, key)), Some(observed(successor, key)));
        let is_same_in_old_form = *observed(world.old, key) == *new_value;
        is_allowed && !is_same_in_new_form && !is_same_in_old_form
    });
    fields
}

/// The object with only its kind and its status.
fn status_only(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "status": object["status"]})
}

fn observed<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["status"]["atProvider"][key]
}
