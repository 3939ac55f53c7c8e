//! `plan` and `rollback --dry-run`: a read-only preview of what `migrate` or `rollback` would do to each object.
//! `status` and `finish` start from the same preview. `build_preview` has its steps.
//!
//! A handover moves a database from an object of a replaced kind to one of the new kind, and a `Succession` pairs those
//! two kinds. A source is whatever keeps applying an object. The pack is the set of conversion rules.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::Duration;

use futures::TryFutureExt;
use linode_migrate_core::admission::sources;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::engine::{Target, blocks_provider_startup};
use linode_migrate_core::findings::{Severity, Topic};
use linode_migrate_core::handover::{Actor, downgrade_advice};
use linode_migrate_core::rules::{Fate, Kind, Pack, Succession};
use serde_json::Value;

use super::apps::{Apps, prepend_app_fixes};
use super::diff::conversion_diff;
use super::old_names::OldKindMentions;
use super::report::{Entry, Report, State};
use super::stage::Stage;
use super::{Migrator, handovers};
use crate::client::{Direction, Driver, RelatedObjects};

/// The settings and cluster state that one preview uses for every kind.
struct PreviewContext<'a> {
    /// `Migrator` previews `migrate`, and `Rollback` previews `rollback`.
    actor: Actor,
    pack: &'a Pack,
    crds: &'a Crds,
    /// Collects the objects of each Argo CD or Flux app.
    apps: &'a Apps<'a>,
    /// Other tools' admission rules that name an old kind and not its new kind. They block its handovers.
    old_kind_rules: &'a OldKindMentions<'a>,
    shows_diffs: bool,
}

impl PreviewContext<'_> {
    fn diff_if_asked(&self, kind: &Kind, object: &Value) -> Option<String> {
        if self.shows_diffs {
            conversion_diff(self.pack, kind, object, conversion_target(kind, self.crds))
        } else {
            None
        }
    }
}

impl Migrator {
    /// What `migrate` would do.
    pub async fn plan(&self, shows_diffs: bool) -> anyhow::Result<Report> {
        let report = self.build_preview(Actor::Migrator, shows_diffs).await?;
        let stage = self.detect_stage(&report).await?.stage;
        let next = prepend_app_fixes(stage, &report, self.advice_after_plan(stage, &report));
        Ok(report.with_next_step(next))
    }

    /// The next step that `plan` prints. The arms are in order of urgency, and the first match wins.
    fn advice_after_plan(&self, stage: Stage, report: &Report) -> String {
        match stage {
            // The cluster is not set up for a migration.
            Stage::Unreachable | Stage::NoProvider => {
                "nothing, as the provider is not installed. Is this the right cluster?".to_owned()
            }
            _ if report.needs_intermediate_release => "take the provider through the release named above first.".to_owned(),
            Stage::NotInstalled | Stage::NotLive => {
                "install the chart, and wait until it is ready. Once the CRDs have changed, any write without it \
                 loses values."
                    .to_owned()
            }
            Stage::Downgraded => format!("run `{TOOL} rollback`."),
            // The report has errors.
            _ if report.provider_cannot_read_databases => format!("do not migrate on this release. {}", downgrade_advice()),
            _ if report.needs_user_action() => format!("decide on each error above, then run `{TOOL} plan` again."),
            // Nothing is in the way.
            Stage::Upgrading | Stage::Upgraded => format!("run `{TOOL} migrate`."),
            // Any other advice needs a report on all objects.
            _ if !self.selection.is_everything() => format!("run `{TOOL} plan` without a selection, for the other objects."),
            Stage::NeedsDecision | Stage::Ready => advice_before_upgrade(report),
            Stage::Migrated => self.advice_before_finish(report),
            Stage::Finishing => format!("run `{TOOL} finish` again."),
            Stage::Finished => format!("nothing is left to convert. `{TOOL} status` says whether the chart is."),
        }
    }

    fn advice_before_finish(&self, report: &Report) -> String {
        if report.has_finding_on(Topic::SourceDiffers) {
            // Some manifest differs from its live object in a way that `convert` cannot fix.
            format!("change the sources as shown above, then run `{TOOL} plan` again.")
        } else if report.has_unconverted_sources() {
            self.advice_after_migration()
        } else if report.has_finding_on(Topic::HandoverDeferred) {
            format!("end the deferrals above when you are ready, and run `{TOOL} migrate`.")
        } else {
            format!("run `{TOOL} finish`.")
        }
    }

    /// What `rollback` would do.
    pub async fn plan_rollback(&self) -> anyhow::Result<Report> {
        let mut report = self.preview(Actor::Rollback).await?;
        for succession in self.selected_kinds().filter_map(|kind| self.cluster.pack.succession_to(kind)) {
            self.report_unmanaged_after_downgrade(succession, Severity::Error, &mut report).await?;
        }
        let next = if report.needs_user_action() && report.has_new_provider_crds() {
            format!(
                "do not downgrade yet. Decide on each error above, then run `{TOOL} rollback --dry-run` again."
            )
        } else {
            format!("once the provider is downgraded, run `{TOOL} rollback`.")
        };
        Ok(report.with_next_step(next))
    }

    /// The advice on what to do once the selected objects are migrated.
    pub(super) fn advice_after_migration(&self) -> String {
        if self.selection.is_everything() {
            format!(
                "convert your manifests and apply them, then finish. `{TOOL} status` prints each command."
            )
        } else {
            format!("run `{TOOL} migrate` without a selection, for the other objects.")
        }
    }

    pub(super) async fn preview(&self, actor: Actor) -> anyhow::Result<Report> {
        let shows_diffs = false;
        self.build_preview(actor, shows_diffs).await
    }

    /// Changes nothing in the cluster, but writes the backup file if one was asked for.
    async fn build_preview(&self, actor: Actor, shows_diffs: bool) -> anyhow::Result<Report> {
        let cluster = &self.cluster;
        let crds = &cluster.read_crds().await?;
        // One provider version has `field: [{...}]` where another has `field: {...}`. `migrate` writes such a field
        // as the installed CRDs have it.
        let adapted_pack = if actor == Actor::Migrator {
            crds.pack_with_installed_forms(&cluster.pack)
        } else {
            Cow::Borrowed(&*cluster.pack)
        };
        let pack = &*adapted_pack;
        self.back_up().await?;
        let mut report = Report::new(&cluster.pack, crds);
        let apps = Apps::new(pack, crds, actor);
        let old_kind_rules = self.find_old_kind_admission_rules(actor, crds, &mut report).await?;
        let context =
            PreviewContext { actor, pack, crds, apps: &apps, old_kind_rules: &old_kind_rules, shows_diffs };
        for kind in self.selected_stored_kinds(crds) {
            self.preview_kind(&context, kind, &mut report).await?;
        }
        // The checks of Argo CD and Flux apps, Compositions and roles run only without a selection.
        if self.selection.is_everything() {
            apps.add_findings_to(cluster, &mut report).await?;
        }
        if actor == Actor::Migrator && self.selection.is_everything() {
            self.report_outdated_compositions(pack, &mut report).await?;
            self.report_old_kind_roles(crds, &mut report).await?;
        }
        self.report_unmatched_selection(&mut report).await?;
        Ok(report)
    }

    /// Tests our webhook on `kind` with a dry run (a probe), and previews each selected object.
    async fn preview_kind(
        &self,
        context: &PreviewContext<'_>,
        kind: &Kind,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        report.record_probe(&kind.crd_name(), &cluster.probe(kind).await?);
        if let Fate::Replaced(succession) = cluster.pack.fate(kind) {
            return self.preview_handovers(context, succession, report).await;
        }
        self.preview_field_conversions(context, kind, report).await?;
        // A kind that replaces another has two more checks. The trial is how `migrate` tests the new provider.
        if let Some(succession) = cluster.pack.succession_to(kind) {
            self.report_differences_from_sources(succession, report).await?;
            if context.actor == Actor::Migrator && context.crds.is_successor_installed(succession) {
                self.report_earlier_trial_failure(succession, report).await?;
            }
        }
        Ok(())
    }

    async fn preview_handovers(
        &self,
        context: &PreviewContext<'_>,
        succession: Succession<'_>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        let kind = succession.old;
        let mut related = RelatedObjects::list(cluster, succession).await?;
        related.admission_rules_for_old_kind = context.old_kind_rules.mentioning(kind);
        if !related.could_list_secrets() {
            report.note_forbidden_check(
                "Connection Secrets under earlier names were not checked: these credentials may not list secrets in \
                 all namespaces.",
            );
        }
        // The `Driver` works out a handover's next step. With a zero timeout it neither waits nor repairs anything.
        let driver = Driver {
            cluster,
            succession,
            actor: context.actor,
            crds: context.crds,
            related: &related,
            provider_timeout: Duration::ZERO,
        };
        let preview = |old: Value| {
            let diff = context.diff_if_asked(kind, &old);
            context.apps.record(kind, &old);
            handovers::preview(&driver, old).map_ok(|entry| Entry { diff, ..entry })
        };
        self.for_each_selected(kind, cluster.concurrency, report, preview).await
    }

    /// Previews the conversion of each selected object that keeps its kind, and counts the objects that keep the
    /// provider from starting.
    async fn preview_field_conversions(
        &self,
        context: &PreviewContext<'_>,
        kind: &Kind,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let PreviewContext { actor, pack, crds, apps, .. } = *context;
        let undecodable = Cell::new(0);
        let preview = |object: Value| {
            apps.record(kind, &object);
            if crds.get(kind).is_some_and(|crd| blocks_provider_startup(pack, &object, &crd.target)) {
                undecodable.set(undecodable.get() + 1);
            }
            let entry = field_conversion_entry(pack, kind, &object, crds, actor);
            std::future::ready(
                entry.map(|entry| Entry { diff: context.diff_if_asked(kind, &object), ..entry }),
            )
        };
        // These previews make no request, so running several at once would gain nothing.
        let at_once = 1;
        self.for_each_selected(kind, at_once, report, preview).await?;
        report.undecodable_count += undecodable.get();
        Ok(())
    }
}

fn advice_before_upgrade(report: &Report) -> String {
    if report.has_finding_on(Topic::SourceSetsRemovedField) {
        format!(
            "run `{TOOL} convert --only fields --write` on your manifests and apply them, then upgrade the \
             provider."
        )
    } else {
        format!(
            "if you have a second cluster, `{TOOL} rehearse` there. Then upgrade the provider, and run \
             `{TOOL} migrate`."
        )
    }
}

/// The schema to convert to: that of the upgraded CRD, or before the upgrade the one that the pack describes.
pub fn conversion_target<'a>(kind: &Kind, crds: &'a Crds) -> &'a Target {
    static PACK_SCHEMA: Target = Target::All(Side::After);
    crds.get(kind).filter(|crd| crd.side == Side::After).map_or(&PACK_SCHEMA, |crd| &crd.target)
}

/// The entry for an object that keeps its kind: whether its fields would be converted, and which of its sources still
/// send old fields (for a rollback, new fields).
pub fn field_conversion_entry(
    pack: &Pack,
    kind: &Kind,
    object: &Value,
    crds: &Crds,
    actor: Actor,
) -> anyhow::Result<Entry> {
    let (direction, source_findings) = match actor {
        Actor::Rollback => (Direction::Restore, sources::new_form_findings(pack, kind, object)),
        _ => {
            (Direction::Toward(conversion_target(kind, crds)), sources::old_form_findings(pack, kind, object))
        }
    };
    let (write, findings) = direction.next_write(pack, object)?;
    let state = if write.is_some() { State::Pending } else { State::Current };
    Ok(Entry::new(object, state).with_findings(findings).with_findings(source_findings))
}
