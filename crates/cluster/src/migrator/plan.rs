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
use linode_migrate_core::rules::{Fate, Kind, Pack, Succession};
use serde_json::Value;

use super::apps::{Apps, after_settings};
use super::diff::diff;
use super::old_names::OldNames;
use super::report::{Entry, Report, State};
use super::stage::Stage;
use super::{Migrator, handovers};
use crate::client::{Direction, Driver, Neighbours};

/// The settings and cluster state that one survey uses for every kind.
struct Survey<'a> {
    actor: Actor,
    pack: &'a Pack,
    crds: &'a Crds,
    /// Collects the objects of each Argo CD or Flux app.
    apps: &'a Apps<'a>,
    /// The admission rules that name only an old kind, and so block its handovers.
    old_names: &'a OldNames<'a>,
    shows_diffs: bool,
}

impl Survey<'_> {
    fn diff_if_asked(&self, kind: &Kind, object: &Value) -> Option<String> {
        if self.shows_diffs { diff(self.pack, kind, object, installed_target(kind, self.crds)) } else { None }
    }
}

impl Migrator {
    /// What `migrate` would do.
    pub async fn plan(&self, shows_diffs: bool) -> anyhow::Result<Report> {
        let report = self.survey_with(Actor::Migrator, shows_diffs).await?;
        let stage = self.standing(&report).await?.stage;
        let next = after_settings(stage, &report, self.advice_after_plan(stage, &report));
        Ok(report.with_next_step(next))
    }

    /// The next step that `plan` prints. The first matching arm wins, so a `_` arm overrides every stage below it.
    fn advice_after_plan(&self, stage: Stage, report: &Report) -> String {
        match stage {
            Stage::Unreachable | Stage::NoProvider => {
                "nothing, as the provider is not installed. Is this the right cluster?".to_owned()
            }
            _ if report.is_outdated => "take the provider through the release named above first.".to_owned(),
            Stage::NotInstalled | Stage::NotLive => {
                "install the chart, and wait until it is ready. Once the CRDs have changed, any write without it \
                 loses values."
                    .to_owned()
            }
            Stage::Downgraded => format!("run `{TOOL} rollback`."),
            _ if report.provider_cannot_manage => format!("do not migrate on this release. {}", way_back()),
            _ if report.needs_a_person() => format!("decide on each error above, then run `{TOOL} plan` again."),
            Stage::Upgrading | Stage::Upgraded => format!("run `{TOOL} migrate`."),
            _ if !self.selection.is_everything() => format!("run `{TOOL} plan` without a selection, for the other objects."),
            Stage::NeedsDecision | Stage::Ready if report.has_finding_on(Topic::StillSet) => {
                format!(
                    "run `{TOOL} convert --only fields --write` on your manifests and apply them, then upgrade the \
                     provider."
                )
            }
            Stage::NeedsDecision | Stage::Ready => format!(
                "if you have a second cluster, `{TOOL} rehearse` there. Then upgrade the provider, and run \
                 `{TOOL} migrate`."
            ),
            Stage::Migrated if report.has_finding_on(Topic::SourceDiffers) => {
                format!("change the sources as shown above, then run `{TOOL} plan` again.")
            }
            Stage::Migrated if report.has_old_sources() => self.after_migration(),
            Stage::Migrated if report.has_finding_on(Topic::Deferred) => {
                format!("end the deferrals above when you are ready, and run `{TOOL} migrate`.")
            }
            Stage::Migrated => format!("run `{TOOL} finish`."),
            Stage::Finishing => format!("run `{TOOL} finish` again."),
            Stage::Finished => format!("nothing is left to convert. `{TOOL} status` says whether the chart is."),
        }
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
        let shows_diffs = false;
        self.survey_with(actor, shows_diffs).await
    }

    /// Previews `migrate` (`Actor::Migrator`) or `rollback` on each selected object. If everything is selected, it also
    /// checks the Argo CD and Flux apps and, for `migrate`, the Compositions and roles.
    async fn survey_with(&self, actor: Actor, shows_diffs: bool) -> anyhow::Result<Report> {
        let cluster = &self.cluster;
        let crds = &cluster.read_crds().await?;
        let shaped_pack = if actor == Actor::Migrator {
            crds.pack_with_installed_forms(&cluster.pack)
        } else {
            Cow::Borrowed(&*cluster.pack)
        };
        let pack = &*shaped_pack;
        self.back_up().await?;
        let mut report = Report::new(&cluster.pack, crds);
        let apps = Apps::new(pack, crds, actor);
        let old_names = self.admission_rules(actor, crds, &mut report).await?;
        let survey = Survey { actor, pack, crds, apps: &apps, old_names: &old_names, shows_diffs };
        // Skip a view: its objects are stored in another API version, and are handled under that version.
        for kind in self.kinds().filter(|kind| crds.get(kind).is_some_and(|crd| !crd.is_view)) {
            report.record_probe(&kind.crd_name(), &cluster.probe(kind).await?);
            if let Fate::Replaced(succession) = cluster.pack.fate(kind) {
                self.survey_handovers(&survey, succession, &mut report).await?;
            } else {
                self.survey_fields(&survey, kind, &mut report).await?;
                // A kind that replaces another has further checks.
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

    /// Previews the handover of each selected object of a replaced kind: the move of its database to the new kind.
    async fn survey_handovers(
        &self,
        survey: &Survey<'_>,
        succession: Succession<'_>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        let kind = succession.old;
        let mut neighbours = Neighbours::list(cluster, succession).await?;
        neighbours.old_kind_rules = survey.old_names.naming(kind);
        if !neighbours.knows_secrets() {
            report.note_missing_right(
                "Connection Secrets under earlier names were not checked: these credentials may not list secrets in \
                 all namespaces.",
            );
        }
        let driver = Driver {
            cluster,
            succession,
            actor: survey.actor,
            crds: survey.crds,
            neighbours: &neighbours,
            provider_timeout: Duration::ZERO,
        };
        let preview = |old: Value| {
            let diff = survey.diff_if_asked(kind, &old);
            survey.apps.record(kind, &old);
            handovers::preview(&driver, old).map_ok(|entry| Entry { diff, ..entry })
        };
        self.each(kind, cluster.concurrency, report, preview).await
    }

    /// Previews the conversion of each selected object that keeps its kind, and counts the objects that keep the
    /// provider from starting.
    async fn survey_fields(
        &self,
        survey: &Survey<'_>,
        kind: &Kind,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let Survey { actor, pack, crds, apps, .. } = *survey;
        let undecodable = Cell::new(0);
        let preview = |object: Value| {
            apps.record(kind, &object);
            if crds.get(kind).is_some_and(|crd| stops_provider(pack, &object, &crd.target)) {
                undecodable.set(undecodable.get() + 1);
            }
            let entry = preview_fields(pack, kind, &object, crds, actor);
            std::future::ready(
                entry.map(|entry| Entry { diff: survey.diff_if_asked(kind, &object), ..entry }),
            )
        };
        // These previews make no request, so running several at once would gain nothing.
        let at_once = 1;
        self.each(kind, at_once, report, preview).await?;
        report.undecodable += undecodable.get();
        Ok(())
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
    let (direction, source_findings) = match actor {
        Actor::Rollback => (Direction::Restore, sources::new_form_findings(pack, kind, object)),
        _ => (Direction::Toward(installed_target(kind, crds)), sources::findings(pack, kind, object)),
    };
    let (write, findings) = direction.step(pack, object)?;
    let state = if write.is_some() { State::Pending } else { State::Current };
    Ok(Entry::new(object, state).with(findings).with(source_findings))
}
