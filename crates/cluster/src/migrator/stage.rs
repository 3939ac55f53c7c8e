//! Works out which stage of the upgrade a cluster is in, from its CRDs, our webhooks and a read-only report.
//! The bridge is our widening of the CRDs, so that they accept old and new fields. An alias is an old-kind object whose
//! database has moved to the new kind.

use std::fmt;

use clap::ValueEnum;
use futures::TryStreamExt;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::text;
use linode_migrate_core::rules::Pack;
use serde::Serialize;
use serde_json::json;

use super::Migrator;
use super::report::{Report, State};
use crate::client::{ApiError, ChartRelease, Collection, Probe};

/// In the order of the upgrade. A stage off the normal path comes where it branches off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    #[value(skip)]
    Unreachable,
    /// None of the provider's CRDs is there
    NoProvider,
    /// The chart is not installed
    NotInstalled,
    /// The chart is installed, and the webhook is not ready
    NotLive,
    /// The provider is the old one again, and `rollback` has work to do
    Downgraded,
    /// The webhook is ready, and a decision is open
    NeedsDecision,
    /// The provider can be upgraded
    Ready,
    /// Only some of the CRDs have changed
    Upgrading,
    /// The provider is upgraded, and `migrate` has work to do
    Upgraded,
    /// Every stored object is converted or handed over
    Migrated,
    /// `finish` was interrupted
    Finishing,
    /// `finish` has run
    Finished,
}

impl Stage {
    /// Whether a wait for `wanted` is over. If `wanted` is `Ready` or later, any stage after it will do too.
    pub fn satisfies(self, wanted: Self) -> bool {
        self == wanted || (wanted >= Self::Ready && self > wanted)
    }

    pub(super) fn has_provider(self) -> bool {
        self > Self::NoProvider
    }

    /// The webhook is ready, or `finish` has begun and removes it.
    pub(super) fn is_past_install(self) -> bool {
        self > Self::NotLive
    }

    pub(super) fn is_past_migration(self) -> bool {
        self >= Self::Migrated
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(text(&json!(self)))
    }
}

/// The stage, and the facts behind it that `status` also needs.
pub struct DetectedStage {
    pub stage: Stage,
    /// The installation of our Helm chart. None if there is none, or these credentials may not list them.
    pub chart: Option<ChartRelease>,
    /// The webhook configurations are known to be missing.
    pub lacks_webhook_configs: bool,
}

impl Migrator {
    /// Works out the stage. `report` must come from this migrator's own `preview`, because listing the objects there
    /// also sets `saw_migrated_object`.
    pub(super) async fn detect_stage(&self, report: &Report) -> anyhow::Result<DetectedStage> {
        let cluster = &self.cluster;
        let pack = &*cluster.pack;
        let releases = cluster.chart_releases().await?;
        let can_list_releases = releases.is_some();
        let chart = releases.into_iter().flatten().find(|release| release.runs_pack(pack));
        let lacks_webhook_configs = self.has_webhook_configs().await? == Some(false);
        // A probe is a dry run that tests the webhook. If the report had no object to send one to, use a CRD.
        let probe = match report.worst_probe() {
            Probe::Untested => cluster.probe_webhook().await?,
            tested => tested,
        };
        let has_probe_failed = matches!(probe, Probe::NotBridged | Probe::WebhookSilent);
        let is_webhook_ready = !lacks_webhook_configs && report.has_whole_bridge && !has_probe_failed;
        // If the releases may not be listed, a complete bridge is the evidence that the chart is installed.
        let is_chart_installed = chart.is_some() || (!can_list_releases && report.has_whole_bridge);

        let stage = if !report.has_old_provider_crds() && !report.has_new_provider_crds() {
            Stage::NoProvider
        } else if is_webhook_ready {
            self.stage_with_ready_webhook(report)
        } else if lacks_webhook_configs && let Some(stage) = self.stage_left_by_finish(report).await? {
            stage
        } else if is_chart_installed {
            Stage::NotLive
        } else {
            Stage::NotInstalled
        };
        Ok(DetectedStage { stage, chart, lacks_webhook_configs })
    }

    fn stage_with_ready_webhook(&self, report: &Report) -> Stage {
        if report.has_new_provider_crds() {
            if report.has_old_provider_crds() {
                Stage::Upgrading
            } else if has_migration_work(&self.cluster.pack, report) {
                Stage::Upgraded
            } else {
                Stage::Migrated
            }
        } else if self.saw_migrated_object.get() {
            Stage::Downgraded
        } else if report.needs_user_action() {
            Stage::NeedsDecision
        } else {
            Stage::Ready
        }
    }

    /// For a cluster without our webhook configurations: how far `finish` has come. None if nothing shows that it ran.
    async fn stage_left_by_finish(&self, report: &Report) -> anyhow::Result<Option<Stage>> {
        if self.has_begun_to_finish().await? {
            return Ok(Some(Stage::Finishing));
        }
        // There is no mark of a running `finish`. It removes the aliases first and the bridge later, so go by those.
        let has_aliases = report.has_object_in(State::Forwarding) || report.has_object_in(State::Released);
        if report.has_old_provider_crds() || has_migration_work(&self.cluster.pack, report) || has_aliases {
            return Ok(None);
        }
        Ok(match (report.has_any_of_bridge, report.has_whole_bridge) {
            (false, _) => Some(Stage::Finished),
            (true, false) => Some(Stage::Finishing),
            (true, true) => None,
        })
    }

    /// Whether both of our webhook configurations exist. None if these credentials may not list them.
    async fn has_webhook_configs(&self) -> Result<Option<bool>, ApiError> {
        let our_label = format!("app.kubernetes.io/name={TOOL}");
        let mut has_both = true;
        for collection in Collection::webhook_configurations() {
            match self.cluster.list(collection, Some(&our_label)).try_collect::<Vec<_>>().await {
                Err(ApiError::Refused { code: 403, .. }) => return Ok(None),
                listed => has_both &= !listed?.is_empty(),
            }
        }
        Ok(Some(has_both))
    }
}

/// Whether the report has a problem, or one of the provider's objects is pending, blocked or failed. Other entries,
/// such as those of Compositions and roles, do not count.
fn has_migration_work(pack: &Pack, report: &Report) -> bool {
    let is_provider_kind = |name: &str| pack.kinds().any(|kind| kind.name == name);
    !report.problems.is_empty()
        || report.objects.iter().any(|entry| is_provider_kind(&entry.key.kind) && entry.state.has_work_left())
}
