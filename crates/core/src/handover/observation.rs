//! Decides whether the *successor* (the object of the new kind) may start to manage a live cloud resource, from what
//! the provider reports in its status while it is still observe-only. Start at [`check_observation`].
//!
//! `desired` is the old object's metadata and spec, converted to the new kind. `succession.replace` holds the migration
//! rules for this kind, and `pack.accepts` says whether the user has waived a finding.

use serde_json::{Value, json};

use super::checks::finding_at_external_name;
use super::complaint::ProviderError;
use super::request::{EffectiveRequest, is_equivalent};
use super::{HandoverInput, settings};
use crate::base::names::ACCEPT;
use crate::base::{ConditionStatus, FieldPath, Location, Managed, inline, text};
use crate::change::Section;
use crate::engine::{convert_part, to_old_kind};
use crate::findings::Finding;
use crate::findings::registry::{NOT_OBSERVED, SPEC_DIFFERS, SUSPENDED};

const WAIT_FOR_REST: &str = "Wait until it is at rest, then run the command again.";

/// The result of checking the observe-only successor.
pub enum Observation {
    /// The handover may go on.
    Confirmed,
    /// Wait for the provider, and check again.
    Pending,
    /// Undo the handover, for these reasons.
    Refuted(Vec<Finding>),
}

/// Why the status cannot be compared with the spec.
enum Problem {
    Temporary(Finding),
    Lasting(Finding),
}

/// Confirms the successor if the provider sees the live resource at rest, and would change nothing on it.
pub fn check_observation(world: &HandoverInput<'_>, successor: &Value, desired: &Value) -> Observation {
    let first_problem = provider_error(world, successor)
        .or_else(|| not_observed(world, successor))
        .or_else(|| not_at_rest(world, successor))
        .or_else(|| not_ready(world, successor));
    match first_problem {
        None => compare_with_live_resource(world, successor, desired),
        Some(Problem::Temporary(_)) if !world.observation_timed_out => Observation::Pending,
        Some(Problem::Temporary(finding) | Problem::Lasting(finding)) => Observation::Refuted(vec![finding]),
    }
}

fn provider_error(world: &HandoverInput<'_>, successor: &Value) -> Option<Problem> {
    let error = ProviderError::of(successor)?;
    let finding = error.finding(world.succession, successor);
    Some(if error.may_be_temporary() { Problem::Temporary(finding) } else { Problem::Lasting(finding) })
}

fn not_observed(world: &HandoverInput<'_>, successor: &Value) -> Option<Problem> {
    let id = world.old.external_name().unwrap_or_default();
    let is_synced = successor.condition("Synced").status == ConditionStatus::True;
    if is_synced && successor["status"]["atProvider"]["id"] == id {
        return None;
    }
    let message = format!("The provider has not reported on the {} in time.", world.succession.replace.noun);
    let fix = "Check that the new provider is running, and that its token is not rate-limited. Then run the \
               command again.";
    Some(Problem::Temporary(finding_at_external_name(&NOT_OBSERVED, message, fix)))
}

/// The rule `settled` names the resource's state field, and the `values` that mean that no operation is in progress.
fn not_at_rest(world: &HandoverInput<'_>, successor: &Value) -> Option<Problem> {
    let rule = world.succession.replace.settled.as_ref()?;
    let state =
        rule.field.location_before_list().get(&successor["status"]["atProvider"]).unwrap_or(&Value::Null);
    let message = format!("The {}'s {} is {}.", world.succession.replace.noun, rule.field, inline(state));
    // A suspended resource stays so until a person acts.
    if let Some(fix) = rule.suspended.get(text(state)) {
        return Some(Problem::Lasting(finding_at_external_name(&SUSPENDED, message, fix)));
    }
    if rule.values.contains(state) {
        return None;
    }
    Some(Problem::Temporary(finding_at_external_name(&NOT_OBSERVED, message, WAIT_FOR_REST)))
}

fn not_ready(world: &HandoverInput<'_>, successor: &Value) -> Option<Problem> {
    if successor.condition("Ready").status == ConditionStatus::True {
        return None;
    }
    let message = format!("The {} is not Ready.", world.succession.replace.noun);
    Some(Problem::Temporary(finding_at_external_name(&NOT_OBSERVED, message, WAIT_FOR_REST)))
}

fn compare_with_live_resource(world: &HandoverInput<'_>, successor: &Value, desired: &Value) -> Observation {
    let mut findings = unwanted_changes(world, successor, desired);
    if !world.old.is_observe_only() {
        findings.extend(settings::unknown_setting_findings(world, successor, desired));
    }
    if findings.is_empty() { Observation::Confirmed } else { Observation::Refuted(findings) }
}

/// A finding for each of the rules' `must_match` fields on which `desired` differs from the live resource. The provider
/// would change such a field as soon as it manages the resource with that spec.
pub fn unwanted_changes(world: &HandoverInput<'_>, successor: &Value, desired: &Value) -> Vec<Finding> {
    if world.old.is_observe_only() || world.pack.accepts(world.old, SPEC_DIFFERS.id) {
        return Vec::new();
    }
    let wanted_settings = requested_settings(world, successor, desired);
    // After a provider downgrade, fields in status can have their old type, such as a list in place of an object.
    let converted_successor = convert_part(world.pack, successor, &[]).object;
    let noun = &world.succession.replace.noun;

    let mut findings = Vec::new();
    for field in &world.succession.replace.must_match {
        let Some(wanted) = field.location_before_list().get(&wanted_settings) else { continue };
        let in_status = Section::AtProvider.path().join(field).location_before_list();
        let observed = in_status.get(&converted_successor).unwrap_or(&Value::Null);
        if observed_matches(wanted, observed) {
            continue;
        }
        let Some(at) = location_in_spec(desired, field) else { continue };
        let message = format!(
            "{at} is {}, but the {noun} has {}, and the provider would change it.",
            inline(wanted),
            inline(observed)
        );
        let fix = format!(
            "Write `{field}: {}` under forProvider, or ask for the change with the annotation `{ACCEPT}: {SPEC_DIFFERS}`.",
            inline_for_users_kind(world, successor, field, observed)
        );
        findings.push(SPEC_DIFFERS.finding(at, message, fix));
    }
    findings
}

/// The `forProvider` of `desired`, merged over its `initProvider`.
fn requested_settings(world: &HandoverInput<'_>, successor: &Value, desired: &Value) -> Value {
    // `desired` has no kind, and `EffectiveRequest` needs one.
    let mut object = desired.clone();
    object["apiVersion"] = successor["apiVersion"].clone();
    object["kind"] = successor["kind"].clone();
    EffectiveRequest::of(world.pack, &object).settings
}

/// Where `desired` sets the field: under `forProvider`, or else under `initProvider`.
fn location_in_spec(desired: &Value, field: &FieldPath) -> Option<Location> {
    [Section::ForProvider, Section::InitProvider]
        .into_iter()
        .map(|section| section.path().join(field).location_before_list())
        .find(|at| at.get(desired).is_some())
}

/// Formats `observed`, a value in the new kind's form, as YAML that the user can paste into their own object. For an
/// old-kind object, it puts the value into an empty new-kind object, converts that back, and reads the field again.
fn inline_for_users_kind(
    world: &HandoverInput<'_>,
    successor: &Value,
    field: &FieldPath,
    observed: &Value,
) -> String {
    let at = Section::ForProvider.path().join(field).location_before_list();
    let mut example = json!({"apiVersion": successor["apiVersion"], "kind": successor["kind"]});
    at.set(&mut example, observed.clone());
    // When we only test the provider on a temporary copy, the user's object can have the new kind already.
    if world.succession.old.is_kind_of(world.old) {
        example = to_old_kind(world.pack, world.succession, &example);
    }
    inline(at.get(&example).unwrap_or(observed))
}

/// Whether `observed` matches `wanted`. Keys that only `observed` has are ignored.
fn observed_matches(wanted: &Value, observed: &Value) -> bool {
    match wanted {
        Value::Object(members) => {
            members.iter().all(|(key, member)| observed_matches(member, &observed[key]))
        }
        Value::Array(entries) if entries.iter().any(Value::is_object) => {
            entries.iter().enumerate().all(|(index, entry)| observed_matches(entry, &observed[index]))
        }
        // The provider leaves an empty list out of status.
        Value::Array(entries) if observed.is_null() => entries.is_empty(),
        _ => is_equivalent(Some(wanted), Some(observed)),
    }
}
