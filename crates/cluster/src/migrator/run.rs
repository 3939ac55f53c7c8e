//! `migrate` and `rollback`, which share `Migrator::run`. Its steps:
//!
//! 1. Wait until the CRDs are those of the wanted provider: the new one (`Side::After`) for `migrate`, and the old one
//!    (`Side::Before`) for `rollback`.
//! 2. Write the backup, if one was asked for.
//! 3. Convert the stored objects of the kinds in which a field changes its type.
//! 4. For `migrate`, test the provider on one database of each replaced kind.
//! 5. Convert the other kinds, and last move each database to or from its new kind, which is called a handover.
//! 6. For `rollback`, report the new-kind objects that nothing manages now.
//!
//! The pack is the set of conversion rules. A `Succession` pairs a replaced kind with its new kind.

use std::time::Duration;

use linode_migrate_core::admission::sources;
use linode_migrate_core::base::join;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::handover::{Actor, downgrade_advice};
use linode_migrate_core::rules::{Fate, Kind, Pack};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::old_names::OldKindMentions;
use super::report::{Entry, Report, State};
use super::{Migrator, Timeouts, handovers};
use crate::client::{Direction, Driver, Probe, RelatedObjects, pauses_up_to};

/// The settings and cluster state that one run uses for every kind.
struct RunContext<'a> {
    /// Which command runs: `Migrator` is `migrate`.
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

    /// Waits for the CRDs to reach `side`, then processes each selected kind whose CRD has reached it.
    async fn run(&self, actor: Actor, side: Side, timeouts: Timeouts) -> anyhow::Result<Report> {
        let cluster = &self.cluster;
        let deadline = Instant::now() + timeouts.cluster;
        let (crds, crd_problem) =
            self.poll_until_no_obstacle(deadline, async || self.read_crds_expecting(side).await).await?;
        let mut report = Report::new(&cluster.pack, &crds);
        report.problems.extend(crd_problem);
        self.back_up().await?;

        let old_kind_rules = self.find_old_kind_admission_rules(actor, &crds, &mut report).await?;
        let pack = &cluster.pack;
        let run = RunContext { actor, side, crds: &crds, old_kind_rules, deadline, timeouts };
        let mut kinds: Vec<_> =
            self.selected_kinds().filter(|kind| crds.side(pack, kind) == Some(side)).collect();
        // Skip an API version whose objects are stored in another version. They are handled under that one.
        kinds.retain(|kind| crds.get(kind).is_some_and(|crd| !crd.is_stored_in_other_version));
        // The provider observes nothing until it can decode every object, so changes of type come first and
        // handovers last.
        let (retyped_kinds, mut remaining_kinds): (Vec<_>, Vec<_>) = kinds
            .into_iter()
            .partition(|kind| pack.changes_a_type(kind) && pack.succession_from(kind).is_none());
        remaining_kinds.sort_by_key(|kind| pack.succession_from(kind).is_some());
        for kind in retyped_kinds {
            self.process_kind(&run, kind, &mut report).await?;
        }
        // Test the provider only if the webhook has worked for the kinds above.
        if actor == Actor::Migrator && report.worst_probe().obstacle().is_none() {
            let skipped_kinds =
                self.run_trials(&remaining_kinds, &crds, timeouts.provider, &mut report).await?;
            remaining_kinds.retain(|kind| !skipped_kinds.contains(kind));
        }
        for kind in &remaining_kinds {
            self.process_kind(&run, kind, &mut report).await?;
        }
        if actor == Actor::Rollback {
            self.conclude_rollback(&crds, &mut report).await?;
        }
        self.report_unmatched_selection(&mut report).await?;
        Ok(report)
    }

    /// For each selected new kind that the provider no longer runs: deletes the copy on which `migrate` tested the
    /// provider, and reports the objects that nothing manages now.
    async fn conclude_rollback(&self, crds: &Crds, report: &mut Report) -> anyhow::Result<()> {
        for succession in self.cluster.pack.successions() {
            if !crds.is_successor_installed(succession) && self.selection.has_kind(succession.new) {
                self.remove_trial_copy(succession).await?;
                // Only warn about an object that never had the old kind: the old provider never managed it.
                self.report_unmanaged_after_downgrade(succession, Severity::Warning, report).await?;
            }
        }
        Ok(())
    }

    /// Processes the selected objects of one kind: rewrites their storage, hands them over, or converts their fields.
    async fn process_kind(
        &self,
        run: &RunContext<'_>,
        kind: &Kind,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        let RunContext { actor, crds, .. } = *run;
        // Only `migrate` needs the webhook. A rollback writes the fields itself, so it works without the chart.
        let probe = if actor == Actor::Rollback {
            Probe::Untested
        } else {
            self.await_webhook(kind, run.deadline).await?
        };
        report.record_probe(&kind.crd_name(), &probe);
        if let Some(obstacle) = probe.obstacle() {
            report.problems.push(format!("{} was left alone: {obstacle}", kind.crd_name()));
            return Ok(());
        }
        match (cluster.pack.fate(kind), crds.get(kind)) {
            // The kind gets a new API version.
            (Fate::NewVersion(_), _) => self.rewrite_storage(kind, run.side, report).await,
            // Another kind replaces it.
            (Fate::Replaced(succession), _) => {
                // `RelatedObjects` are the other objects that a handover depends on, such as Usages and Helm releases.
                let mut neighbours = RelatedObjects::list(cluster, succession).await?;
                neighbours.old_kind_rules = run.old_kind_rules.mentioning(kind);
                neighbours.read_helm_revisions(cluster, kind).await?;
                let provider_timeout = run.timeouts.provider;
                let driver =
                    Driver { cluster, succession, actor, crds, related: &neighbours, provider_timeout };
                self.for_each_selected(kind, handovers::MAX_CONCURRENT, report, |old| {
                    handovers::run(&driver, old)
                })
                .await
            }
            // Only its fields change.
            (Fate::InPlace, Some(crd)) => {
                let direction = if actor == Actor::Rollback {
                    Direction::Restore
                } else {
                    Direction::Toward(&crd.target)
                };
                let pack = &*crds.pack_with_installed_forms(&cluster.pack);
                self.for_each_selected(kind, cluster.concurrency, report, |object| {
                    self.convert_stored_object(pack, kind, object, direction)
                })
                .await
            }
            (Fate::InPlace, None) => Ok(()),
        }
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
