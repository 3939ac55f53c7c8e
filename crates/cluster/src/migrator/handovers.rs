//! Previews or runs one object's handover through the `Driver`, and turns the result into a report entry.
//!
//! A handover moves a database from an object of a replaced kind to a new-kind object, its successor. The old object
//! then forwards its edits to the successor until it is released, as when a manifest declares the successor directly.
//! The `Driver` makes one write (a `Move`) after another. Its outcome has the moves that it made (`actions`), and the
//! `Step` at which it stopped. Its `actor` is the command that runs: `Migrator` for `migrate`, or `Rollback`.

use indexmap::IndexSet;
use linode_migrate_core::base::{Location, Object, Tool, one_line};
use linode_migrate_core::engine::convert;
use linode_migrate_core::findings::registry::{
    DEFER, STAYS_RELEASED, STILL_DECLARED, TERRAFORM_IMPORT, UNDONE, WRITE_FAILED,
};
use linode_migrate_core::findings::{Finding, Topic};
use linode_migrate_core::handover::{
    Actor, Awaited, Move, SettledState, Step, is_deferred, is_forwarding, is_handed_over,
    not_forwarded_condition, usage_copy,
};
use linode_migrate_core::rules::{Pack, Succession};
use serde_json::Value;

use super::report::{Entry, State};
use crate::client::{Driver, DriverOutcome};

/// Handovers mostly wait, so many run at once. Their requests still share the concurrency limit.
pub const MAX_CONCURRENT: usize = 200;

/// The context that `entry_from_outcome` needs. Unlike a `Driver`, it needs no cluster.
#[derive(Clone, Copy)]
pub struct EntryContext<'a> {
    pub pack: &'a Pack,
    pub succession: Succession<'a>,
    pub actor: Actor,
}

impl<'a> EntryContext<'a> {
    pub fn from_driver(driver: &Driver<'a>) -> Self {
        Self { pack: &driver.cluster.pack, succession: driver.succession, actor: driver.actor }
    }
}

/// Reports the handover's next step, without writing anything.
pub async fn preview(driver: &Driver<'_>, old: Value) -> anyhow::Result<Entry> {
    if let Some(entry) = deferred_entry(driver, &old) {
        return Ok(entry);
    }
    let mut next_step = driver.preview(old.name()).await?;
    if let Some(Step::Do(action, _)) = &next_step
        && let Some(failure) = earlier_failure_finding(driver, &old, action).await?
    {
        next_step = Some(Step::Blocked(vec![failure]));
    }
    let outcome = next_step.map(|step| DriverOutcome { moves: Vec::new(), step });
    let entry = entry_from_outcome(EntryContext::from_driver(driver), &old, outcome);
    check_referrers(driver, &old, entry).await
}

/// A finding if the cluster shows that `action`, the handover's next step, has been tried before and has failed.
async fn earlier_failure_finding(
    driver: &Driver<'_>,
    old: &Value,
    action: &Move,
) -> anyhow::Result<Option<Finding>> {
    // When our controller cannot forward an edit, it records why in the old object's `Synced` condition.
    if driver.actor == Actor::Migrator
        && is_handed_over(old)
        && let Some(synced) = not_forwarded_condition(old)
    {
        let message = format!("Its edits are not forwarded. {}", one_line(synced.message));
        let fix = "Until then the new object keeps the values that it has.";
        return Ok(Some(WRITE_FAILED.finding(Location::from_keys(&["spec"]), message, fix)));
    }
    // `PauseOldObject` starts a handover. If the last attempt was undone, an Event says why.
    if *action == Move::PauseOldObject
        && let Some(message) = driver.cluster.last_undo_message(old).await?
    {
        let fix = "Run `migrate` again. It shows the remedy, or goes on if the cause has gone.";
        return Ok(Some(UNDONE.finding(Location::from_keys(&["spec"]), message, fix)));
    }
    Ok(None)
}

/// Runs the handover or its rollback. Records a Kubernetes Event if the handover failed and was undone
/// (`RestoreOldObject` is the last write of that), and one for each finding that needs the user's decision.
pub async fn run(driver: &Driver<'_>, old: Value) -> anyhow::Result<Entry> {
    if let Some(entry) = deferred_entry(driver, &old) {
        return Ok(entry);
    }
    let outcome = driver.drive(old.name()).await?;
    if let Some(DriverOutcome { moves: actions, step: Step::Blocked(reasons) }) = &outcome
        && actions.contains(&Move::RestoreOldObject)
    {
        driver.cluster.record_undone_event(&old, reasons).await;
    }
    let entry = entry_from_outcome(EntryContext::from_driver(driver), &old, outcome);
    let entry = check_referrers(driver, &old, entry).await?;
    driver.cluster.record_error_events(&old, &entry.findings).await;
    Ok(entry)
}

/// The entry for an object whose handover the user has deferred. None for any other object, and in a rollback.
fn deferred_entry(driver: &Driver<'_>, old: &Value) -> Option<Entry> {
    if driver.actor != Actor::Migrator || !is_deferred(&driver.cluster.pack, old) {
        return None;
    }
    let noun = &driver.succession.replace.noun;
    let message =
        format!("It is deferred. After the upgrade its {noun} keeps running, and nothing manages it.");
    let fix = format!("When you are ready, take `{DEFER}` out of its accepted decisions and run `migrate`.");
    let finding = DEFER.finding(Location::from_keys(&["kind"]), message, fix);
    Some(Entry::new(old, State::Current).with_findings(vec![finding]))
}

/// Adds the findings on what refers to the old object: its Crossplane composite, Usages and Terraform. Also repairs the
/// composite's resource reference, unless the driver has a zero timeout, as a preview's has.
async fn check_referrers(driver: &Driver<'_>, old: &Value, mut entry: Entry) -> anyhow::Result<Entry> {
    let reference = driver.repair_reference(old).await?;
    if reference.repaired {
        entry.steps.push("point its composite at it".to_owned());
    }
    Ok(entry
        .with_findings(reference.findings)
        .with_findings(usage_findings(driver, old))
        .with_findings(Vec::from_iter(terraform_import_finding(driver, old))))
}

/// Tells the user to import the successor if Terraform declares the old object. Terraform's `kubernetes_manifest` only
/// creates, so it fails on a successor that exists.
fn terraform_import_finding(driver: &Driver<'_>, old: &Value) -> Option<Finding> {
    let source_has_old_kind = is_forwarding(old) || !is_handed_over(old);
    if driver.actor != Actor::Migrator || !source_has_old_kind || !Tool::Terraform.has_written(old) {
        return None;
    }
    let new = driver.succession.new;
    let message =
        format!("Terraform declares it, and cannot take over the {} that `migrate` makes.", new.name);
    let fix = format!(
        "After `migrate`, change the kind in the manifest. Before you apply, run `terraform state rm ADDRESS` and \
         `terraform import ADDRESS 'apiVersion={},kind={},name={}'`. If the apply then reports a changed annotation, \
         run it again.",
        new.api_version(),
        new.name,
        old.name()
    );
    Some(TERRAFORM_IMPORT.finding(Location::from_keys(&["kind"]), message, fix))
}

/// A finding for each Crossplane Usage whose manifest protects the old object from deletion. It would keep `finish`
/// from removing that object.
fn usage_findings(driver: &Driver<'_>, old: &Value) -> Vec<Finding> {
    if driver.actor != Actor::Migrator {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for usage in &driver.related.usages {
        let protects_old_object = usage_copy(usage, driver.succession, old.name()).is_some();
        if !protects_old_object {
            continue;
        }
        let message = format!(
            "{} is declared with this kind, so it does not protect the new object by itself.",
            usage.key()
        );
        let fix =
            "Our copy of it does, until `finish`. After `migrate`, run `convert --write` on its source too.";
        findings.push(STILL_DECLARED.finding(Location::from_keys(&["kind"]), message, fix));
    }
    findings
}

/// `outcome` is None if the old object is gone.
pub fn entry_from_outcome(context: EntryContext<'_>, old: &Value, outcome: Option<DriverOutcome>) -> Entry {
    let Some(outcome) = outcome else { return Entry::new(old, State::Current) };
    let mut findings =
        if shows_conversion(context, &outcome) { conversion_findings(context, old) } else { Vec::new() };
    let mut steps = describe_moves(&outcome.moves);
    let state = state_of(&outcome);
    if state == State::Pending {
        steps.extend(describe_next(&outcome.step));
    }
    match outcome.step {
        Step::Blocked(reasons) | Step::Do(Move::Abandon(reasons), _) => findings.extend(reasons),
        Step::Done(SettledState::Released) if context.actor == Actor::Rollback => {
            findings.push(stays_released_finding(context));
        }
        _ => {}
    }
    Entry { steps, ..Entry::new(old, state) }.with_findings(findings)
}

fn state_of(outcome: &DriverOutcome) -> State {
    match &outcome.step {
        // The old object manages the database: either it did all along, or this run has given the database back.
        Step::Done(SettledState::NotHandedOver) if outcome.moves.is_empty() => State::Current,
        Step::Done(SettledState::NotHandedOver) => State::Restored,
        Step::Done(SettledState::Forwarding) => State::Forwarding,
        Step::Done(SettledState::Released) => State::Released,
        Step::Blocked(_) => State::Blocked,
        // The next write would undo the handover, because of these findings.
        Step::Do(Move::Abandon(reasons), _) if !reasons.is_empty() => State::Blocked,
        Step::Do(..) | Step::Wait(_) => State::Pending,
    }
}

/// Each distinct move in words, except the bookkeeping of field ownership.
fn describe_moves(moves: &[Move]) -> Vec<String> {
    let shown = moves.iter().filter(|made| **made != Move::GiveUpFieldOwnership);
    let distinct: IndexSet<_> = shown.map(Move::description).collect();
    distinct.into_iter().map(str::to_owned).collect()
}

fn describe_next(step: &Step) -> Option<String> {
    Some(match step {
        Step::Do(next_move, _) => format!("next, {}", next_move.description()),
        Step::Wait(Awaited::Upgrade) => "waits for the provider upgrade".to_owned(),
        Step::Wait(Awaited::Downgrade) => "waits for the provider downgrade".to_owned(),
        Step::Wait(Awaited::Migrator) => "waits for `migrate`".to_owned(),
        Step::Wait(Awaited::Provider) => "waits for the provider".to_owned(),
        Step::Blocked(_) | Step::Done(_) => return None,
    })
}

/// `migrate` shows what the conversion changes if it has just activated the successor, or has moves still to make.
fn shows_conversion(context: EntryContext<'_>, outcome: &DriverOutcome) -> bool {
    let was_activated = outcome.moves.contains(&Move::Activate);
    let is_unfinished = matches!(outcome.step, Step::Do(..) | Step::Wait(_));
    context.actor != Actor::Rollback && (was_activated || is_unfinished)
}

/// How the successor's spec differs from the old object's.
fn conversion_findings(context: EntryContext<'_>, old: &Value) -> Vec<Finding> {
    let mut findings = convert(context.pack, old, &[]).findings;
    findings.retain(|finding| {
        !finding.is_error() && !finding.path.in_status() && finding.topic != Topic::NoExternalName
    });
    // Replace each fix: most of the suggested edits would be invalid on the old kind.
    for finding in &mut findings {
        "Nothing to do: `migrate` converts it.".clone_into(&mut finding.fix);
    }
    findings
}

/// The finding for a released old object. `rollback` cannot give the database back to it.
fn stays_released_finding(context: EntryContext<'_>) -> Finding {
    let new = &context.succession.new.name;
    let message =
        format!("Its {new} is declared by someone else, or is gone, so control does not come back to it.");
    let old = &context.succession.old.name;
    let fix = format!(
        "The old provider cannot run a {new}. If that exists, go back to `kind: {old}` in its source, and run `rollback` again."
    );
    STAYS_RELEASED.finding(Location::from_keys(&["kind"]), message, fix)
}
