//! Reports the new-kind objects that nothing manages after a downgrade, because the old provider lacks their kind.
//! An alias is the old-kind object of the same name, to which `rollback` can give the database back.

use std::collections::HashMap;
use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::base::Object;
use linode_migrate_core::base::names::PREDECESSOR;
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::handover::{left_unmanaged_finding, summary};
use linode_migrate_core::rules::Succession;

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::Collection;

impl Migrator {
    /// For each selected new kind that the provider no longer runs: deletes the copy on which `migrate` tested the
    /// provider, and reports the objects that nothing manages now.
    pub(super) async fn conclude_rollback(&self, crds: &Crds, report: &mut Report) -> anyhow::Result<()> {
        for succession in self.cluster.pack.successions() {
            if !crds.is_successor_installed(succession) && self.selection.has_kind(succession.new) {
                self.remove_trial_copy(succession).await?;
                // Only warn about an object that never had the old kind: the old provider never managed it.
                self.report_unmanaged_after_downgrade(succession, Severity::Warning, report).await?;
            }
        }
        Ok(())
    }

    /// Reports the new-kind objects that `rollback` cannot return to the old kind, so that the old provider would not
    /// manage them. An object that `migrate` did not create is reported with `severity_if_never_migrated`.
    pub(super) async fn report_unmanaged_after_downgrade(
        &self,
        succession: Succession<'_>,
        severity_if_never_migrated: Severity,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let aliases = self.cluster.list(Collection::of(succession.old), None);
        // `summary` keeps little more than the metadata, to save memory.
        let aliases: HashMap<_, _> =
            aliases.map_ok(|alias| (alias.name().to_owned(), summary(&alias))).try_collect().await?;
        let mut objects = pin!(self.selected_objects(succession.new));
        while let Some(object) = objects.try_next().await? {
            let alias = aliases.get(object.name());
            let Some(mut finding) = left_unmanaged_finding(succession, &object, alias) else { continue };
            if object.annotation(PREDECESSOR).is_none() {
                finding.severity = severity_if_never_migrated;
            }
            report.add_findings(Entry::new(&object, State::Current), vec![finding]);
        }
        Ok(())
    }
}
