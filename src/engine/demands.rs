//! What the new release demands of an object: a field that is set, or a person's look.

use serde_json::Value;

use super::{Finding, Pass, Run, Severity};
use crate::base::{Location, items};
use crate::rules::{Kind, Require, Rule, Section, Stop};

pub fn require(pass: &mut Pass<'_>, action: &Require) {
    if pass.path.in_status() || (action.parameter && is_excused(pass.object, action)) {
        return;
    }
    let (leaf, parent) = (action.field.leaf(), pass.path.parent().without_entry());
    // The parent itself may have gained or lost its list.
    let holders = [parent.each(), parent.clone()].map(|path| pass.find(&path, pass.object));
    let lacking = holders.into_iter().flatten().filter(|(_, it)| it.is_object() && it[leaf].is_null());
    let places: Vec<_> = lacking.map(|(at, _)| at.key(leaf)).collect();
    for at in places {
        let message = format!("{at} is not set: {}.", pass.rule.why);
        let finding = if let Some(default) = &action.default {
            at.set(pass.object, default.clone());
            let fix = format!("Add `{leaf}: {}`.", pass.show(default));
            Some(Finding::new(Severity::Note, &pass.rule.id, at, message, fix))
        } else {
            let fix = format!("Set `{leaf}`, to what the live resource has if there is one.");
            pass.run.ask(pass.rule, at, message, &fix, "go on without it")
        };
        let rides_along = pass.is_untouched(&parent);
        pass.findings.extend(finding.map(|finding| Finding { rides_along, ..finding }));
    }
}

fn is_excused(object: &Value, action: &Require) -> bool {
    let policies = &object["spec"]["managementPolicies"];
    let writes = |policy: &Value| ["*", "Create", "Update"].iter().any(|it| policy == it);
    (policies.is_array() && !items(policies).iter().any(writes))
        || !Section::Initial.path().join(&action.field).find(object).is_empty()
}

pub fn stop(pass: &mut Pass<'_>, action: &Stop) {
    for (at, value) in pass.matches() {
        if at.in_status() || value.is_null() || action.unless.as_ref().is_some_and(|it| it.allow(&value)) {
            continue;
        }
        let state =
            if action.unless.is_some() { format!("is {}", pass.show(&value)) } else { "is set".to_owned() };
        let message = format!("{at} {state}: {}.", pass.rule.why);
        if let Some(finding) = pass.run.ask(pass.rule, at, message, &action.instead, "leave it as it is") {
            pass.report(&value, finding);
        }
    }
}

pub fn stop_kind(run: &Run<'_>, kind: &Kind, rule: &Rule) -> Option<Finding> {
    let action = rule.action.stopped().filter(|it| it.field.is_none())?;
    let message = format!("A {} cannot be converted: {}.", kind.name, rule.why);
    let finding =
        run.ask(rule, Location::from_keys(&["kind"]), message, &action.instead, "leave it as it is")?;
    Some(Finding { rides_along: run.stored.is_some(), ..finding })
}
