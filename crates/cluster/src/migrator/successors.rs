//! Reports where a successor differs from its source, which is the manifest or Helm release that keeps applying it.
//!
//! A successor is the new-kind object that `migrate` creates for a database, and has the `PREDECESSOR` annotation. The
//! old object of the same name remains as its alias, and forwards edits to the successor until the source switches from
//! the old kind to the new.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::{Stream, TryStreamExt, future};
use linode_migrate_core::base::names::{PREDECESSOR, TOOL};
use linode_migrate_core::base::{
    EXTERNAL_NAME, Location, Object, annotation_location, escaped_scalar, inline, join,
};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::{RELEASE_NOT_SWITCHED, UNAPPLIED_VALUE, UNDECLARED_SETTING};
use linode_migrate_core::handover::{
    Revision, helm_release, is_declared, is_forwarding, unapplied_values, values_missing_from_manifest,
};
use linode_migrate_core::rules::{Pack, Succession};
use serde_json::{Value, json};

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::{ApiError, Collection};

impl Migrator {
    /// Compares each successor with its source, and reports the differences that matter before `finish`.
    pub(super) async fn report_differences_from_sources(
        &self,
        succession: Succession<'_>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        // List the successors twice instead of collecting them: thousands of them would not fit in memory.
        let revisions = self.helm_revisions_of_successors(succession, report).await?;
        let aliases = self.cluster.list(Collection::of(succession.old), None);
        let forwarding_aliases: BTreeSet<_> = aliases
            .try_filter_map(|alias| future::ok(is_forwarding(&alias).then(|| alias.name().to_owned())))
            .try_collect()
            .await?;
        let mut successors = pin!(self.successors(succession));
        while let Some(successor) = successors.try_next().await? {
            let release = helm_release(&successor);
            let check = SuccessorCheck {
                pack: &self.cluster.pack,
                succession,
                successor: &successor,
                revisions: revisions.iter().filter(|revision| Some(revision.release()) == release).collect(),
                has_forwarding_alias: forwarding_aliases.contains(successor.name()),
            };
            report.add_findings(Entry::new(&successor, State::Current), check.findings());
        }
        Ok(())
    }

    /// Lists the selected successors, except those that are being deleted.
    fn successors(&self, succession: Succession<'_>) -> impl Stream<Item = Result<Value, ApiError>> {
        self.selected_objects(succession.new).try_filter(|object| {
            future::ready(object.annotation(PREDECESSOR).is_some() && !object.is_deleting())
        })
    }

    /// Reads the revisions of every Helm release that has a successor. If these credentials may not read them, it
    /// notes that in `report` and returns an empty list.
    async fn helm_revisions_of_successors(
        &self,
        succession: Succession<'_>,
        report: &mut Report,
    ) -> Result<Vec<Revision>, ApiError> {
        let release_name =
            |successor: Value| future::ok(helm_release(&successor).map(|(_, name)| name.to_owned()));
        let release_names: BTreeSet<_> =
            self.successors(succession).try_filter_map(release_name).try_collect().await?;
        match self.cluster.helm_revisions(&release_names).await {
            Err(ApiError::Refused { code: 403, .. }) => {
                report.note_forbidden_check(&format!(
                    "The Helm releases with a {} were not checked: these credentials may not list secrets and \
                     configmaps in all namespaces.",
                    succession.new.name
                ));
                Ok(Vec::new())
            }
            result => result,
        }
    }
}

/// Compares one successor with its source.
struct SuccessorCheck<'a> {
    pack: &'a Pack,
    succession: Succession<'a>,
    successor: &'a Value,
    /// The revisions of the successor's Helm release, the latest first.
    revisions: Vec<&'a Revision>,
    /// The alias still forwards edits, because the source still has the old kind.
    has_forwarding_alias: bool,
}

/// One Helm revision, with the manifest that it has for the database.
#[derive(Clone, Copy)]
struct RevisionManifest<'a> {
    revision: &'a Revision,
    manifest: &'a Value,
}

impl SuccessorCheck<'_> {
    fn findings(&self) -> Vec<Finding> {
        let mut findings = self.unapplied_helm_value_findings();
        // The other two checks apply only once the source has switched to the new kind.
        if self.has_forwarding_alias {
            return findings;
        }
        // After a failed switch the deployed manifest has the old kind, which has no fields for the settings that
        // `missing_from_source_finding` would ask the user to add. The switch has to succeed first.
        match self.failed_switch_finding() {
            Some(finding) => findings.push(finding),
            None => findings.extend(self.missing_from_source_finding()),
        }
        findings
    }

    /// The deployed Helm revision and then the earlier ones, until a revision has no manifest for the database.
    fn revisions_from_deployed(&self) -> impl Iterator<Item = RevisionManifest<'_>> {
        let from_deployed = self.revisions.iter().skip_while(|revision| revision.status != "deployed");
        from_deployed.map_while(|revision| {
            let manifest = revision.manifest(self.succession, self.successor.name())?;
            Some(RevisionManifest { revision, manifest })
        })
    }

    /// The successor's Helm release, as `NAMESPACE/NAME`.
    fn release_name(&self) -> String {
        let (namespace, name) = helm_release(self.successor).unwrap_or_default();
        format!("{}/{}", escaped_scalar(namespace), escaped_scalar(name))
    }

    /// Reports the values that a Helm revision changed together with the kind, and that never reached the successor.
    ///
    /// Say revision 2 changes the kind and also `clusterSize`. The successor exists already, so Helm adopts it, and
    /// Helm without server-side apply sends no patch for an adopted object. The successor keeps the old `clusterSize`.
    /// Our webhook refuses such a revision if it can tell, and this check finds the rest.
    fn unapplied_helm_value_findings(&self) -> Vec<Finding> {
        let history: Vec<_> = self.revisions_from_deployed().collect();
        let Some(deployed) = history.first() else { return Vec::new() };
        let Some((before_switch, after_switch)) = latest_client_side_switch(&history) else {
            return Vec::new();
        };
        unapplied_values(
            self.pack,
            before_switch.manifest,
            after_switch.manifest,
            deployed.manifest,
            self.successor,
        )
        .into_iter()
        .map(|(at, value)| self.finding_for_unapplied_value(after_switch.revision, at, value))
        .collect()
    }

    /// The finding for one value that `revision` did not send. `value` is None if the revision removed the field.
    fn finding_for_unapplied_value(
        &self,
        revision: &Revision,
        at: Location,
        value: Option<Value>,
    ) -> Finding {
        let change = match &value {
            Some(value) => format!("set {at} to {}", inline(value)),
            None => format!("removed {at}"),
        };
        let message = format!(
            "Revision {} of the Helm release {} {change} together with the kind, and client-side Helm did not send \
             that.",
            revision.number,
            self.release_name()
        );
        let mut patch = Value::Null;
        at.set(&mut patch, value.unwrap_or_default());
        let patch_text = patch.to_string();
        let fix = format!(
            "Give the chart the live value, or apply the chart's: `kubectl patch {} {} --type=merge -p {}`",
            self.succession.new.crd_name(),
            self.successor.name(),
            shlex::try_quote(&patch_text).unwrap_or_default()
        );
        UNAPPLIED_VALUE.finding(at, message, fix)
    }

    /// Reports a release whose deployed revision still has the old kind, as after a failed upgrade to the new kind.
    /// A Helm rollback would return to that revision, and delete the objects that only the failed revision had.
    fn failed_switch_finding(&self) -> Option<Finding> {
        let deployed = self.revisions_from_deployed().next()?;
        if !self.succession.old.is_kind_of(deployed.manifest) {
            return None;
        }
        let message = format!(
            "The Helm release {} has deployed no revision since {}, which still has the kind {}.",
            self.release_name(),
            deployed.revision.number,
            self.succession.old.name
        );
        let fix = format!(
            "Upgrade the release with the kind {} until that succeeds. After `{TOOL} finish`, Helm could neither \
             upgrade it nor roll it back.",
            self.succession.new.name
        );
        Some(RELEASE_NOT_SWITCHED.finding(Location::from_keys(&["kind"]), message, fix))
    }

    /// Reports the values that the successor has and its source lacks. Replacing or recreating it would lose them.
    fn missing_from_source_finding(&self) -> Option<Finding> {
        let helm_manifest = self.revisions_from_deployed().next().map(|deployed| deployed.manifest);
        let has_source = is_declared(self.successor) || helm_manifest.is_some();
        if !has_source {
            return None;
        }
        let mut values_to_add = json!({});
        let mut field_names = Vec::new();
        for (at, value) in values_missing_from_manifest(self.succession, self.successor) {
            if at == annotation_location(EXTERNAL_NAME) {
                // The database's ID is listed if the source replaces the whole object on each write, and that write is
                // not known to include the ID. So report it whatever the Helm manifest says.
                field_names.push("external name".to_owned());
            } else if helm_manifest.is_some_and(|manifest| at.get(manifest).is_some()) {
                continue;
            } else {
                field_names.push(at.pattern().leaf().to_owned());
            }
            at.set(&mut values_to_add, value);
        }
        if field_names.is_empty() {
            return None;
        }
        let message = format!(
            "The live {} has a value that its source does not name: {}. After `{TOOL} finish`, replacing the object or \
             creating it again would lose that.",
            self.succession.replace.noun,
            join(&field_names),
        );
        let fix = format!(
            "Add `{values_to_add}` to its manifest, and apply that. Outside charts and overlays, \
             `{TOOL} diff --write .` adds it."
        );
        Some(UNDECLARED_SETTING.finding(Location::from_keys(&["spec"]), message, fix))
    }
}

/// The revisions just before and just after the latest change of kind that Helm made without server-side apply.
/// `history` has the latest revision first.
fn latest_client_side_switch<'a>(
    history: &[RevisionManifest<'a>],
) -> Option<(RevisionManifest<'a>, RevisionManifest<'a>)> {
    history.windows(2).find_map(|pair| {
        let &[newer, older] = pair else { return None };
        let changes_kind = newer.manifest.kind() != older.manifest.kind();
        (changes_kind && newer.revision.is_client_side).then_some((older, newer))
    })
}
