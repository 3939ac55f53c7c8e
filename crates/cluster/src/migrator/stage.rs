//! Works out which stage of the upgrade a cluster is in, from its CRDs, our webhooks and a read-only report.
//! The bridge is our widening of the CRDs, so that they accept old and new fields. An alias is an old-kind object whose
//! database has moved to the new kind. `Side::Before` is the old provider, and `Side::After` the new one.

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
    /// Whether this stage counts as having reached `wanted`. A later stage counts only if `wanted` is `Ready` or later.
    pub fn satisfies(self, wanted: Self) -> bool {
        self == wanted || (wanted >= Self::Ready && self > wanted)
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
    /// The installed release of our chart. None if there is none, or these credentials may not list releases.
    pub release: Option<ChartRelease>,
    /// The webhook configurations are known to be missing.
    pub lacks_webhook_configs: bool,
}

impl Migrator {
    /// Works out the stage. `report` must come from this migrator's own `preview`, because listing the objects there
    /// also sets `saw_migrated_object`.
    pub(super) async fn detect_stage(&self, report: &Report) -> anyhow::Result<DetectedStage> {
        let cluster = &self.cluster;
        let pack = &*cluster.pack;
        let releases = cluster.releases().await?;
        let can_list_releases = releases.is_some();
        let release = releases.into_iter().flatten().find(|release| release.runs_pack(pack));
        let lacks_webhook_configs = self.has_webhook_configs().await? == Some(false);
        // A probe is a dry run that tests the webhook. If the report had no object to send one to, use a CRD.
        let probe = match report.worst_probe() {
            Probe::Untested => cluster.probe_webhook().await?,
            tested => tested,
        };
        // Only the two worst results, `NotBridged` and `WebhookSilent`, show that the webhook does not work.
        let is_webhook_ready = !lacks_webhook_configs && report.has_whole_bridge && probe < Probe::NotBridged;
        // If the releases may not be listed, a complete bridge is the evidence that the chart is installed.
        let is_chart_installed = release.is_some() || (!can_list_releases && report.has_whole_bridge);
        let has_old_crds = report.has_old_provider_crds();
        let has_new_crds = report.has_new_provider_crds();
        let has_work = has_migration_work(pack, report);
        let has_aliases = report.has_object_in(State::Forwarding) || report.has_object_in(State::Released);
        // `finish` deletes the aliases and the webhooks first, and the bridge later.
        let looks_finished = !has_old_crds && lacks_webhook_configs && !has_work && !has_aliases;

        let stage = if !has_old_crds && !has_new_crds {
            Stage::NoProvider
        } else if lacks_webhook_configs && self.has_begun_to_finish().await? {
            Stage::Finishing
        } else if looks_finished && !report.has_any_of_bridge {
            Stage::Finished
        } else if looks_finished && !report.has_whole_bridge {
            // Only a part of the bridge is left.
            Stage::Finishing
        } else if !is_webhook_ready && is_chart_installed {
            Stage::NotLive
        } else if !is_webhook_ready {
            Stage::NotInstalled
        } else if !has_new_crds && self.saw_migrated_object.get() {
            // The provider is the old one, but some object shows that `migrate` has run.
            Stage::Downgraded
        } else if !has_new_crds {
            if report.needs_user_action() { Stage::NeedsDecision } else { Stage::Ready }
        } else if has_old_crds {
            Stage::Upgrading
        } else if has_work {
            Stage::Upgraded
        } else {
            Stage::Migrated
        };
        Ok(DetectedStage { stage, release, lacks_webhook_configs })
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
        || report
            .objects
            .iter()
            .any(|entry| is_provider_kind(&entry.key.kind) && entry.state >= State::Pending)
}
