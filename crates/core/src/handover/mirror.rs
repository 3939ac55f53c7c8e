//! Copies status from a *successor* (the new-kind object) to its *alias* (the paused old object, whose edits are
//! forwarded), so that whatever waits on the old object keeps working. Also reports blocked steps in that status.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::request::is_same;
use super::{Awaited, Rest, Step, World, is_handed_over, replace_messages};
use crate::base::{Condition, Location, Managed, Object, Write, items};
use crate::engine::{convert, to_predecessor};
use crate::findings::Finding;
use crate::findings::registry::WRITE_FAILED;

const NOT_FORWARDED: &str = "NotForwarded";

/// The finding for a write of ours that was refused, or that another client keeps reverting.
pub fn write_failed(cause: &str) -> Finding {
    let fix = "Remove the cause. The controller keeps trying.";
    WRITE_FAILED.finding(Location::from_keys(&["spec"]), format!("A write failed: {cause}."), fix)
}

/// The alias's `Synced` condition, if it says that its edits are not forwarded.
pub fn not_forwarded(alias: &Value) -> Option<Condition<'_>> {
    Some(alias.condition("Synced")).filter(|synced| synced.reason == NOT_FORWARDED)
}

/// The patch to the old object's status. None if the status is current, or if `step` is a write or waits for anything
/// but `migrate`. `properties` are the `atProvider` fields that the old kind allows, or empty for any.
pub fn mirror(world: &World<'_>, step: &Step, properties: &[String], now: Timestamp) -> Option<Write> {
    let old = world.old;
    let is_alias = is_handed_over(old);
    // A stored object that is not handed over keeps the last status that its provider wrote.
    if !is_alias && (old.was_reconciled() || !world.upgraded) {
        return None;
    }
    let successor =
        world.successor.filter(|successor| is_alias && successor.external_name() == old.external_name());
    let mut conditions = items(&successor.unwrap_or(old)["status"]["conditions"]).to_vec();
    // The provider's messages can quote the root password.
    if successor.is_some() {
        replace_messages(&mut conditions);
    }
    let mut set_false = |condition_type: &str, reason: &str, message: String| {
        let earlier = old.condition(condition_type);
        let since = if earlier.reason == reason {
            earlier.last_transition_time.to_owned()
        } else {
            format!("{now:.0}")
        };
        conditions.retain(|condition| condition["type"] != condition_type);
        conditions.push(json!({"type": condition_type, "status": "False", "reason": reason, "message": message, "lastTransitionTime": since}));
    };
    match step {
        Step::Blocked(findings) => {
            set_false(
                "Synced",
                NOT_FORWARDED,
                findings.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
            );
        }
        Step::Wait(Awaited::Migrator) => {
            set_false("Synced", "AwaitingMigration", "Run `migrate` to hand it over.".to_owned());
        }
        Step::Done(Rest::Released) if successor.is_none() => {
            set_false(
                "Ready",
                "SuccessorDeleted",
                format!("Its {} is gone, and is not created again.", world.succession.new.name),
            );
        }
        Step::Done(_) => {}
        Step::Do(..) | Step::Wait(_) => return None,
    }
    // `observedGeneration` refers to the successor's generation, and `kubectl wait` would compare it with the alias's.
    for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
        condition.shift_remove("observedGeneration");
    }

    let mut status = Map::new();
    if conditions != items(&old["status"]["conditions"]) {
        status.insert("conditions".into(), conditions.into());
    }
    let observed =
        successor.map(|successor| changed_observations(world, successor, properties)).unwrap_or_default();
    if !observed.is_empty() {
        status.insert("atProvider".into(), observed.into());
    }
    if !old["status"]["observedGeneration"].is_null()
        && old["status"]["observedGeneration"] != old["metadata"]["generation"]
    {
        status.insert("observedGeneration".into(), old["metadata"]["generation"].clone());
    }
    (!status.is_empty() && !old.is_deleting())
        .then(|| Write::PatchStatus(old.clone(), json!({"status": status})))
}

/// The `atProvider` fields to update on the alias. An equivalent value keeps its old form, which a rollback needs.
fn changed_observations(world: &World<'_>, successor: &Value, properties: &[String]) -> Map<String, Value> {
    let status_only = |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "status": object["status"]});
    let alias_converted = convert(world.pack, &status_only(world.old), &[]).object;
    let translated = to_predecessor(world.pack, world.succession, &status_only(successor));
    let observed = |object: &Value, key: &str| object["status"]["atProvider"][key].clone();
    let mut changed = translated["status"]["atProvider"].as_object().cloned().unwrap_or_default();
    changed.retain(|key, value| {
        let allowed = properties.is_empty() || properties.contains(key);
        let is_current = is_same(Some(&observed(&alias_converted, key)), Some(&observed(successor, key)));
        allowed && !is_current && observed(world.old, key) != *value
    });
    changed
}
