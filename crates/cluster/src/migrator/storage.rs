//! Storage migration for kinds with two API versions: rewrites every object in the CRD's storage version, then removes
//! the other version from `storedVersions`. `side` is `After` for `migrate`, and `Before` for `rollback`.

use std::time::Duration;

use anyhow::Context;
use linode_migrate_core::base::{Write, items};
use linode_migrate_core::change::Side;
use linode_migrate_core::engine::convert;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::openapi::storage_version;
use linode_migrate_core::rules::Kind;
use serde_json::{Value, json};

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::{ApiError, Collection};

/// An API server goes on storing the earlier version for a moment after its CRD changes.
const STORAGE_SWITCH_DELAY: Duration = Duration::from_secs(2);

impl Migrator {
    /// `kind` names the old API version, through which the objects are listed and written.
    pub(super) async fn rewrite_storage(
        &self,
        kind: &Kind,
        side: Side,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let name = kind.crd_name();
        let crd = self.existing_crd(&name).await?;
        let has_other_versions = crd["status"]["storedVersions"] != json!([storage_version(&crd)]);
        // Listing a version that is not served returns no objects, which would look as if all were rewritten.
        let is_served = items(&crd["spec"]["versions"])
            .iter()
            .any(|version| version["name"] == kind.version && version["served"] == true);
        if !is_served {
            if has_other_versions {
                report
                    .problems
                    .push(format!("{name} was left alone: serve {} until this has run.", kind.version));
            }
            return Ok(());
        }
        if has_other_versions {
            tokio::time::sleep(STORAGE_SWITCH_DELAY).await;
        }
        let unfinished_before = count_blocked_or_failed(report);
        self.for_each_selected(kind, self.cluster.concurrency, report, |object| {
            self.store_again(object, side)
        })
        .await?;
        // Shrink `storedVersions` only if every object was selected, and none was blocked or failed.
        let selected_all = self.selection.names.is_empty() && self.selection.labels.is_none();
        let rewrote_all = selected_all && count_blocked_or_failed(report) == unfinished_before;
        if has_other_versions && rewrote_all {
            self.shrink_stored_versions(&name, &crd, report).await?;
        }
        Ok(())
    }

    /// Leaves only the storage version in `storedVersions`, unless the versions have changed since `crd` was read.
    async fn shrink_stored_versions(
        &self,
        name: &str,
        crd: &Value,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let latest_crd = self.existing_crd(name).await?;
        if latest_crd["spec"]["versions"] != crd["spec"]["versions"] {
            report
                .problems
                .push(format!("{name} changed meanwhile, so its storedVersions stay as they are."));
            return Ok(());
        }
        let stored_versions = json!([storage_version(crd)]);
        let patch = json!({"status": {"storedVersions": stored_versions}});
        self.cluster
            .write(&Write::PatchStatus(latest_crd, patch))
            .await
            .with_context(|| format!("cannot update {name}"))?;
        self.announce(&format!("{name}: storedVersions is now {stored_versions}."));
        Ok(())
    }

    async fn existing_crd(&self, name: &str) -> anyhow::Result<Value> {
        self.cluster.get(&Collection::crds(), name).await?.with_context(|| format!("{name} is gone"))
    }

    /// Sends an empty patch, which makes the API server encode the object again and changes no field's owner. The
    /// patch uses the old API version, so the object passes through our conversion again. That applies any decision
    /// (the user's consent to a lossy conversion) that was accepted since the last write.
    async fn store_again(&self, object: Value, side: Side) -> anyhow::Result<Entry> {
        let mut findings = convert(&self.cluster.pack, &object, &[]).findings;
        // Only `migrate` reports findings. Status needs no decision: the provider observes it again.
        findings.retain(|finding| {
            side == Side::After && finding.severity != Severity::Note && !finding.path.in_status()
        });
        let entry = Entry::new(&object, State::Current).with_findings(findings);
        // An error among the findings has blocked the entry.
        if entry.state == State::Blocked {
            return Ok(entry);
        }
        let version_before = object["metadata"]["resourceVersion"].clone();
        let state = match self.cluster.write(&Write::JsonPatch(object, Vec::new())).await {
            // The API server writes nothing if the stored bytes would be the same.
            Ok(stored) if stored["metadata"]["resourceVersion"] == version_before => State::Current,
            Ok(_) if side == Side::After => State::Converted,
            Ok(_) => State::Restored,
            // The object has been deleted.
            Err(ApiError::Outdated(_)) => State::Current,
            Err(error) => return Err(error.into()),
        };
        Ok(Entry { state, ..entry })
    }
}

fn count_blocked_or_failed(report: &Report) -> usize {
    [State::Blocked, State::Failed].iter().filter_map(|state| report.summary.get(state)).sum()
}
