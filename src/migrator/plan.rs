//! `plan`, and the dry runs of the other commands. Nothing here changes the cluster.

use std::time::Duration;

use serde_json::Value;

use super::report::{Entry, Report, State};
use super::{Migrator, handovers, sources};
use crate::base::names::TOOL;
use crate::bridge::Crds;
use crate::cluster::{Direction, Driver, Neighbours, Probe};
use crate::engine::{Side, Target};
use crate::handover::Actor;
use crate::rules::{Fate, Kind};

impl Migrator {
    /// What `migrate` would do.
    pub async fn plan(&self) -> anyhow::Result<Report> {
        let report = self.survey(Actor::Migrator).await?;
        let next = if report.count_on(Side::Before) + report.count_on(Side::After) == 0 {
            "nothing, as the provider is not installed. Is this the right cluster?".to_owned()
        } else if report.probe() >= Probe::NotBridged {
            "install the chart, and wait until it is ready. Once the CRDs have changed, any write without it loses values.".to_owned()
        } else if report.needs_a_person() {
            format!("decide on each error above, then run `{TOOL} plan` again.")
        } else if report.count_on(Side::After) == 0 {
            format!("upgrade the provider, then run `{TOOL} migrate`.")
        } else if report.has(State::Pending) {
            format!("run `{TOOL} migrate`.")
        } else {
            self.after_migration()
        };
        Ok(report.close(next))
    }

    /// What `rollback` would do.
    pub async fn plan_rollback(&self) -> anyhow::Result<Report> {
        let report = self.survey(Actor::Rollback).await?;
        let next = if report.needs_a_person() && report.count_on(Side::After) > 0 {
            format!(
                "do not downgrade yet. Decide on each error above, then run `{TOOL} rollback --dry-run` again."
            )
        } else {
            format!("once the provider is downgraded, run `{TOOL} rollback`.")
        };
        Ok(report.close(next))
    }

    pub(super) fn after_migration(&self) -> String {
        if self.selection.is_everything() {
            format!(
                "run `{TOOL} convert --write` on your manifests and apply them, then run `{TOOL} finish`."
            )
        } else {
            format!("run `{TOOL} migrate` without a selection, for the other objects.")
        }
    }

    pub(super) async fn survey(&self, actor: Actor) -> anyhow::Result<Report> {
        let cluster = &self.cluster;
        let crds = &cluster.read_crds().await?;
        self.back_up().await?;
        let mut report = Report::new(&cluster.pack, crds);
        for kind in self.kinds().filter(|kind| crds.get(kind).is_some()) {
            report.probed(&kind.crd_name(), &cluster.probe(kind).await?);
            if let Fate::Replaced(succession) = cluster.pack.fate(kind) {
                let neighbours = &Neighbours::list(cluster, succession).await?;
                let driver =
                    Driver { cluster, succession, actor, crds, neighbours, patience: Duration::ZERO };
                self.each(kind, cluster.concurrency, &mut report, |old| handovers::preview(&driver, old))
                    .await?;
            } else {
                let preview = |object| std::future::ready(self.preview_fields(kind, &object, crds, actor));
                self.each(kind, 1, &mut report, preview).await?;
                if actor == Actor::Migrator && cluster.pack.succession_to(kind).is_some() {
                    self.catch_up_with_helm(kind, false, &mut report).await?;
                }
            }
        }
        if actor == Actor::Migrator && self.selection.is_everything() {
            self.survey_compositions(&mut report).await?;
        }
        Ok(report)
    }

    fn preview_fields(
        &self,
        kind: &Kind,
        object: &Value,
        crds: &Crds,
        actor: Actor,
    ) -> anyhow::Result<Entry> {
        // Before the upgrade there is no new schema to read, so the pack's word is taken for it.
        let expected = Target::All(Side::After);
        let installed = crds.get(kind).filter(|crd| crd.side == Side::After).map(|crd| &crd.target);
        let (direction, declared) = match actor {
            Actor::Rollback => (Direction::Restore, sources::ahead(&self.cluster.pack, kind, object)),
            _ => (
                Direction::Toward(installed.unwrap_or(&expected)),
                sources::findings(&self.cluster.pack, kind, object),
            ),
        };
        let (write, findings) = self.cluster.sweep_step(object, direction)?;
        Ok(Entry::new(object, if write.is_some() { State::Pending } else { State::Current })
            .with(findings)
            .with(declared))
    }
}
