//! `plan`, and the survey behind it: a read-only pass that reports what `migrate` or `rollback` would do to each
//! object. `status` and `finish` use the survey too. Nothing here changes the cluster. A source is whatever keeps
//! applying an object. The pack is the set of conversion rules. `Side::After` is the upgraded provider.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::Duration;

use futures::TryFutureExt;
use linode_migrate_core::admission::sources;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::engine::{Target, stops_provider};
use linode_migrate_core::findings::{Severity, Topic};
use linode_migrate_core::handover::{Actor, way_back};
use linode_migrate_core::rules::{Fate, Kind, Pack};
use serde_json::Value;

use super::apps::{Apps, after_settings};
use super::diff::diff;
use super::report::{Entry, Report, State};
use super::stage::Stage;
use super::{Migrator, handovers};
use crate::client::{Direction, Driver, Neighbours};

impl Migrator {
    /// What `migrate` would do.
    pub async fn plan(&self, shows_diffs: bool) -> anyhow::Result<Report> {
        let report = self.survey_with(Actor::Migrator, shows_diffs).await?;
        let stage = self.standing(&report).await?.stage;
        let next = match stage {
            Stage::Unreachable | Stage::NoProvider => {
                "nothing, as the provider is not installed. Is this the right cluster?".to_owned()
            }
            _ if report.is_outdated => "take the provider through the release named above first.".to_owned(),
            Stage::NotInstalled | Stage::NotLive => {
                "install the chart, and wait until it is ready. Once the CRDs have changed, any write without it loses values.".to_owned()
            }
            Stage::Downgraded => format!("run `{TOOL} rollback`."),
            _ if report.provider_cannot_manage => format!("do not migrate on this release. {}", way_back()),
            _ if report.needs_a_person() => format!("decide on each error above, then run `{TOOL} plan` again."),
            Stage::Upgrading | Stage::Upgraded => format!("run `{TOOL} migrate`."),
            _ if !self.selection.is_everything() => format!("run `{TOOL} plan` without a selection, for the other objects."),
            Stage::NeedsDecision | Stage::Ready if report.finds(|topic| topic == Topic::StillSet) => {
                format!("run `{TOOL} convert --only fields --write` on your manifests and apply them, then upgrade the provider.")
            }
            Stage::NeedsDecision | Stage::Ready => format!("if you have a second cluster, `{TOOL} rehearse` there. Then upgrade the provider, and run `{TOOL} migrate`."),
            Stage::Migrated if report.finds(|topic| topic == Topic::SourceDiffers) => {
                format!("change the sources as shown above, then run `{TOOL} plan` again.")
            }
            Stage::Migrated if report.has_old_sources() => self.after_migration(),
            Stage::Migrated if report.finds(|topic| topic == Topic::Deferred) => {
                format!("end the deferrals above when you are ready, and run `{TOOL} migrate`.")
            }
            Stage::Migrated => format!("run `{TOOL} finish`."),
            Stage::Finishing => format!("run `{TOOL} finish` again."),
            Stage::Finished => format!("nothing is left to convert. `{TOOL} status` says whether the chart is."),
        };
        let next = after_settings(stage, &report, next);
        Ok(report.with_next_step(next))
    }

    /// What `rollback` would do.
    pub async fn plan_rollback(&self) -> anyhow::Result<Report> {
        let mut report = self.survey(Actor::Rollback).await?;
        for succession in self.kinds().filter_map(|kind| self.cluster.pack.succession_to(kind)) {
            self.survey_unmanaged(succession, Severity::Error, &mut report).await?;
        }
        let next = if report.needs_a_person() && report.count_on(Side::After) > 0 {
            format!(
                "do not downgrade yet. Decide on each error above, then run `{TOOL} rollback --dry-run` again."
            )
        } else {
            format!("once the provider is downgraded, run `{TOOL} rollback`.")
        };
        Ok(report.with_next_step(next))
    }

    /// The advice on what to do once the selected objects are migrated.
    pub(super) fn after_migration(&self) -> String {
        if self.selection.is_everything() {
            format!(
                "convert your manifests and apply them, then finish. `{TOOL} status` prints each command."
            )
        } else {
            format!("run `{TOOL} migrate` without a selection, for the other objects.")
        }
    }

    pub(super) async fn survey(&self, actor: Actor) -> anyhow::Result<Report> {
        self.survey_with(actor, false).await
    }

    /// Previews `migrate` (`Actor::Migrator`) or `rollback` on each selected object. If everything is selected, it also
    /// checks the Argo CD and Flux apps and, for `migrate`, the Compositions and roles.
    async fn survey_with(&self, actor: Actor, shows_diffs: bool) -> anyhow::Result<Report> {
        let cluster = &self.cluster;
        let crds = &cluster.read_crds().await?;
        // `shape` adapts the pack to whether the installed CRDs have lists or plain objects.
        let pack = &*if actor == Actor::Migrator {
            crds.shape(&cluster.pack)
        } else {
            Cow::Borrowed(&*cluster.pack)
        };
        self.back_up().await?;
        let mut report = Report::new(&cluster.pack, crds);
        let apps = Apps::new(pack, crds, actor);
        let old_names = self.admission_rules(actor, crds, &mut report).await?;
        // Skip a view: its objects are stored in another API version, and are handled under that version.
        for kind in self.kinds().filter(|kind| crds.get(kind).is_some_and(|crd| !crd.is_view)) {
            report.probed(&kind.crd_name(), &cluster.probe(kind).await?);
            let diff_of = |object: &Value| {
                if shows_diffs { diff(pack, kind, object, installed_target(kind, crds)) } else { None }
            };
            if let Fate::Replaced(succession) = cluster.pack.fate(kind) {
                let mut neighbours = Neighbours::list(cluster, succession).await?;
                neighbours.old_kind_rules = old_names.of(kind);
                if !neighbours.knows_secrets() {
                    report.unchecked(
                        "Connection Secrets under earlier names",
                        "list secrets in all namespaces",
                    );
                }
                let neighbours = &neighbours;
                let driver =
                    Driver { cluster, succession, actor, crds, neighbours, provider_timeout: Duration::ZERO };
                let preview = |old| {
                    let diff = diff_of(&old);
                    apps.record(kind, &old);
                    handovers::preview(&driver, old).map_ok(|entry| Entry { diff, ..entry })
                };
                self.each(kind, cluster.concurrency, &mut report, preview).await?;
            } else {
                let undecodable = Cell::new(0);
                let preview = |object| {
                    apps.record(kind, &object);
                    let stops = crds.get(kind).is_some_and(|crd| stops_provider(pack, &object, &crd.target));
                    undecodable.set(undecodable.get() + usize::from(stops));
                    let entry = preview_fields(pack, kind, &object, crds, actor);
                    std::future::ready(entry.map(|entry| Entry { diff: diff_of(&object), ..entry }))
                };
                self.each(kind, 1, &mut report, preview).await?;
                report.undecodable += undecodable.get();
                if let Some(succession) = cluster.pack.succession_to(kind) {
                    self.survey_successors(succession, &mut report).await?;
                    if actor == Actor::Migrator && crds.has_replaced(succession) {
                        self.survey_trial(succession, &mut report).await?;
                    }
                }
            }
        }
        if self.selection.is_everything() {
            apps.report(cluster, &mut report).await?;
        }
        if actor == Actor::Migrator && self.selection.is_everything() {
            self.survey_compositions(pack, &mut report).await?;
            self.survey_roles(crds, &mut report).await?;
        }
        self.check_selection(&mut report).await?;
        Ok(report)
    }
}

/// The form to convert to: that of the upgraded CRD, or before the upgrade the one that the pack describes.
pub fn installed_target<'a>(kind: &Kind, crds: &'a Crds) -> &'a Target {
    static EXPECTED: Target = Target::All(Side::After);
    crds.get(kind).filter(|crd| crd.side == Side::After).map_or(&EXPECTED, |crd| &crd.target)
}

/// The entry for an object that keeps its kind: whether its fields would be converted, and which of its sources
/// still send the other provider's form.
pub fn preview_fields(
    pack: &Pack,
    kind: &Kind,
    object: &Value,
    crds: &Crds,
    actor: Actor,
) -> anyhow::Result<Entry> {
    let (direction, declared) = match actor {
        Actor::Rollback => (Direction::Restore, sources::ahead(pack, kind, object)),
        _ => (Direction::Toward(installed_target(kind, crds)), sources::findings(pack, kind, object)),
    };
    let (write, findings) = direction.step(pack, object)?;
    Ok(Entry::new(object, if write.is_some() { State::Pending } else { State::Current })
        .with(findings)
        .with(declared))
}
