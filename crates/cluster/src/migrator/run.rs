//! `migrate` and `rollback`. Both wait for the provider's CRDs, write the backup if one was asked for, and then
//! convert the stored objects kind by kind. They differ in their `Actor` and in the `Side` that the CRDs must be on:
//! `migrate` is `Migrator` and needs the new provider (`After`), `rollback` needs the old one (`Before`).
//!
//! The pack is the set of conversion rules. A `Succession` pairs a replaced kind with its new kind, and a handover
//! moves one database between the two.

use std::time::Duration;

use linode_migrate_core::admission::sources;
use linode_migrate_core::base::join;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::handover::{Actor, downgrade_advice};
use linode_migrate_core::rules::{Fate, Kind, Pack, Succession};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::old_names::OldKindMentions;
use super::report::{Entry, Report, State};
use super::{Migrator, Timeouts, handovers};
use crate::client::{Direction, Driver, Probe, RelatedObjects, pauses_up_to};

/// The settings and cluster state that one run uses for every kind.
struct RunContext<'a> {
    actor: Actor,
    side: Side,
    crds: &'a Crds,
    /// Other tools' admission rules that name an old kind and not its new kind. They block its handovers.
    old_kind_rules: OldKindMentions<'a>,
    /// When to stop waiting for the CRDs and the webhook.
    deadline: Instant,
    timeouts: Timeouts,
}

impl Migrator {
    pub async fn migrate(&self, timeouts: Timeouts) -> anyhow::Result<Report> {
        let report = self.run(Actor::Migrator, Side::After, timeouts).await?;
        let next = if report.provider_cannot_read_databases {
            format!("do not run `{TOOL} migrate` again on this release. {}", downgrade_advice())
        } else if report.has_work_left() {
            advice_to_repeat("migrate")
        } else {
            self.advice_after_migration()
        };
        Ok(report.with_next_step(next))
    }

    pub async fn rollback(&self, timeouts: Timeouts) -> anyhow::Result<Report> {
        let report = self.run(Actor::Rollback, Side::Before, timeouts).await?;
        let next = if report.has_work_left() {
            advice_to_repeat("rollback")
        } else {
            format!(
                "nothing. Leave the chart installed for the next attempt, and start that with `{TOOL} plan`. \
                 To give the upgrade up, run `{TOOL} finish`."
            )
        };
        Ok(report.with_next_step(next))
    }

    async fn run(&self, actor: Actor, side: Side, timeouts: Timeouts) -> anyhow::Result<Report> {
        let cluster = &self.cluster;
        let deadline = Instant::now() + timeouts.cluster;
        let (crds, crd_problem) =
            self.poll_until_no_obstacle(deadline, async || self.read_crds_expecting(side).await).await?;
        let mut report = Report::new(&cluster.pack, &crds);
        report.problems.extend(crd_problem);
        self.back_up().await?;

        let old_kind_rules = self.find_old_kind_admission_rules(actor, &crds, &mut report).await?;
        let run = RunContext { actor, side, crds: &crds, old_kind_rules, deadline, timeouts };
        self.process_kinds_in_order(&run, &mut report).await?;
        if actor == Actor::Rollback {
            self.conclude_rollback(&crds, &mut report).await?;
        }
        self.report_unmatched_selection(&mut report).await?;
        Ok(report)
    }

    /// Processes the selected kinds whose CRD has reached `run.side`. The provider observes nothing until it can decode
    /// every object, so the kinds in which a field changes its type come first, and the handovers last.
    async fn process_kinds_in_order(&self, run: &RunContext<'_>, report: &mut Report) -> anyhow::Result<()> {
        let pack = &self.cluster.pack;
        let mut kinds = self.selected_stored_kinds(run.crds);
        kinds.retain(|kind| run.crds.side(pack, kind) == Some(run.side));
        let (replaced_kinds, kept_kinds): (Vec<&Kind>, Vec<&Kind>) =
            kinds.into_iter().partition(|kind| pack.succession_from(kind).is_some());
        let (retyped_kinds, other_kinds): (Vec<&Kind>, Vec<&Kind>) =
            kept_kinds.into_iter().partition(|kind| pack.changes_a_type(kind));

        for kind in retyped_kinds {
            self.process_kind(run, kind, report).await?;
        }
        let mut remaining_kinds = [other_kinds, replaced_kinds].concat();
        let has_webhook_failed = report.worst_probe().obstacle().is_some();
        if run.actor == Actor::Migrator && !has_webhook_failed {
            // A trial tests that the new provider can read a database of a replaced kind.
            let skipped_kinds =
                self.run_trials(&remaining_kinds, run.crds, run.timeouts.provider, report).await?;
            remaining_kinds.retain(|kind| !skipped_kinds.contains(kind));
        }
        for kind in remaining_kinds {
            self.process_kind(run, kind, report).await?;
        }
        Ok(())
    }

    /// Checks the webhook with a dry run (a probe), and then processes the selected objects of one kind.
    async fn process_kind(
        &self,
        run: &RunContext<'_>,
        kind: &Kind,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        // Only `migrate` needs the webhook. A rollback writes the fields itself, so it works without the chart.
        let probe = if run.actor == Actor::Rollback {
            Probe::Untested
        } else {
            self.await_webhook(kind, run.deadline).await?
        };
        report.record_probe(&kind.crd_name(), &probe);
        if let Some(obstacle) = probe.obstacle() {
            report.problems.push(format!("{} was left alone: {obstacle}", kind.crd_name()));
            return Ok(());
        }
        match self.cluster.pack.fate(kind) {
            Fate::InPlace => self.convert_fields(run, kind, report).await,
            Fate::NewVersion(_) => self.rewrite_storage(kind, run.side, report).await,
            Fate::Replaced(succession) => self.run_handovers(run, succession, report).await,
        }
    }

    async fn run_handovers(
        &self,
        run: &RunContext<'_>,
        succession: Succession<'_>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        let RunContext { actor, crds, timeouts, .. } = *run;
        let kind = succession.old;
        // The other objects that a handover depends on, such as Usages and Helm releases.
        let mut related = RelatedObjects::list(cluster, succession).await?;
        related.admission_rules_for_old_kind = run.old_kind_rules.mentioning(kind);
        related.read_helm_revisions(cluster, kind).await?;
        let driver = Driver {
            cluster,
            succession,
            actor,
            crds,
            related: &related,
            provider_timeout: timeouts.provider,
        };
        self.for_each_selected(kind, handovers::MAX_CONCURRENT, report, |old| handovers::run(&driver, old))
            .await
    }

    async fn convert_fields(
        &self,
        run: &RunContext<'_>,
        kind: &Kind,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let Some(crd) = run.crds.get(kind) else { return Ok(()) };
        let direction =
            if run.actor == Actor::Rollback { Direction::Restore } else { Direction::Toward(&crd.target) };
        // Write a single nested object as the installed CRDs have it: `[{...}]` or `{...}`.
        let pack = &*run.crds.pack_with_installed_forms(&self.cluster.pack);
        self.for_each_selected(kind, self.cluster.concurrency, report, |object| {
            self.convert_stored_object(pack, kind, object, direction)
        })
        .await
    }

    /// Converts one stored object's fields in `direction`. Records a Kubernetes Event for each conversion that needs
    /// the user's decision, and reports the manifests or charts (its sources) that still send old fields.
    async fn convert_stored_object(
        &self,
        pack: &Pack,
        kind: &Kind,
        object: Value,
        direction: Direction<'_>,
    ) -> anyhow::Result<Entry> {
        let outcome = self.cluster.sweep_object(&object, direction).await?;
        self.cluster.record_error_events(&object, &outcome.findings).await;
        let (state_if_changed, source_findings) = match direction {
            Direction::Restore => (State::Restored, Vec::new()),
            Direction::Toward(_) => (State::Converted, sources::old_form_findings(pack, kind, &object)),
        };
        let state = if outcome.changed { state_if_changed } else { State::Current };
        Ok(Entry::new(&object, state).with_findings(outcome.findings).with_findings(source_findings))
    }

    /// Calls `poll`, which returns a value and perhaps a reason to keep waiting (an obstacle), until there is no
    /// obstacle or the deadline has passed. Returns the last result.
    async fn poll_until_no_obstacle<T>(
        &self,
        deadline: Instant,
        poll: impl AsyncFn() -> anyhow::Result<(T, Option<String>)>,
    ) -> anyhow::Result<(T, Option<String>)> {
        let (mut value, mut obstacle) = poll().await?;
        if let Some(why) = &obstacle
            && Instant::now() < deadline
        {
            self.announce(&format!("{why} Waiting."));
        }
        for pause in pauses_up_to(Duration::from_secs(1)) {
            if obstacle.is_none() || Instant::now() >= deadline {
                break;
            }
            sleep(pause).await;
            (value, obstacle) = poll().await?;
        }
        Ok((value, obstacle))
    }

    /// Reads the CRDs. Also returns a message if none is installed, or a selected one is not on `side` yet.
    async fn read_crds_expecting(&self, side: Side) -> anyhow::Result<(Crds, Option<String>)> {
        let pack = &self.cluster.pack;
        let crds = self.cluster.read_crds().await?;
        if pack.kinds().all(|kind| crds.get(kind).is_none()) {
            return Ok((crds, Some("None of the provider's CRDs is installed.".to_owned())));
        }
        let mut awaited_kinds = Vec::new();
        for kind in self.selected_kinds() {
            let is_on_other_side = crds.side(pack, kind).is_some_and(|installed| installed != side);
            // A stand-in is our own CRD for an old kind that the cluster lacked. A rollback also waits while a CRD is
            // still a stand-in: Crossplane has then not installed the old provider's own.
            let is_stand_in = crds.get(kind).is_some_and(|crd| crd.is_stand_in);
            if is_on_other_side || (side == Side::Before && is_stand_in) {
                awaited_kinds.push(&kind.name);
            }
        }
        if awaited_kinds.is_empty() {
            return Ok((crds, None));
        }
        let change = if side == Side::After { "upgraded" } else { "downgraded" };
        let problem =
            format!("The provider is not {change} yet, going by the CRDs of {}.", join(awaited_kinds));
        Ok((crds, Some(problem)))
    }

    /// Repeats a dry run on `kind` until the webhook answers it or the deadline passes. Returns the last result.
    async fn await_webhook(&self, kind: &Kind, deadline: Instant) -> anyhow::Result<Probe> {
        let poll = async || {
            let probe = self.cluster.probe(kind).await?;
            // Waiting does not help with a missing right.
            let obstacle = if probe == Probe::NotPermitted { None } else { probe.obstacle() };
            Ok((probe, obstacle.map(|obstacle| format!("{}: {obstacle}", kind.name))))
        };
        let (probe, _obstacle) = self.poll_until_no_obstacle(deadline, poll).await?;
        Ok(probe)
    }
}

fn advice_to_repeat(command: &str) -> String {
    format!("deal with what is left above, then run `{TOOL} {command}` again. What is done stays done.")
}
