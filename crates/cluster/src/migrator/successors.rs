//! Read-only checks on objects of a new kind: what a downgrade would leave unmanaged, and where a source differs from
//! the cluster. A source is whatever keeps applying an object, such as a manifest or a Helm release. A successor is
//! the new-kind object that `migrate` creates for a database. The old object remains as its alias, and forwards edits
//! to the successor while the source still has the old kind.

use std::collections::{BTreeSet, HashMap};

use futures::{TryStreamExt, future};
use linode_migrate_core::base::names::{PREDECESSOR, TOOL};
use linode_migrate_core::base::{EXTERNAL_NAME, Location, Object, annotation_at, inline, inline_str, join};
use linode_migrate_core::findings::registry::{RELEASE_NOT_SWITCHED, UNAPPLIED_VALUE, UNDECLARED_SETTING};
use linode_migrate_core::findings::{Finding, Severity};
use linode_migrate_core::handover::{
    Revision, helm_release, is_declared, is_forwarding, left_unmanaged, summary, unapplied_values, undeclared,
};
use linode_migrate_core::rules::{Pack, Succession};
use serde_json::{Value, json};

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::{ApiError, Collection};

impl Migrator {
    /// Reports the new-kind objects that `rollback` cannot return to the old kind, so that the old provider would not
    /// manage them. The finding has `native_severity` if the object never had the old kind.
    pub(super) async fn survey_unmanaged(
        &self,
        succession: Succession<'_>,
        native_severity: Severity,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let aliases = self.cluster.list(Collection::of(succession.old), None);
        let aliases: HashMap<_, _> =
            aliases.map_ok(|alias| (alias.name().to_owned(), summary(&alias))).try_collect().await?;
        let check = |object: Value| {
            if let Some(mut finding) = left_unmanaged(succession, &object, aliases.get(object.name())) {
                if object.annotation(PREDECESSOR).is_none() {
                    finding.severity = native_severity;
                }
                report.add_findings(Entry::new(&object, State::Current), vec![finding]);
            }
            future::ok(())
        };
        Ok(self.objects(succession.new).try_for_each(check).await?)
    }

    /// Compares each successor with its source, and reports the differences that matter before `finish`.
    pub(super) async fn survey_successors(
        &self,
        succession: Succession<'_>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        // List the successors twice instead of collecting them: thousands of them would not fit in memory.
        let successors = || {
            let is_ours = |object: &Value| {
                future::ready(object.annotation(PREDECESSOR).is_some() && !object.is_deleting())
            };
            self.objects(succession.new).try_filter(is_ours)
        };
        let release_name =
            |successor: Value| future::ok(helm_release(&successor).map(|(_, name)| name.to_owned()));
        let releases: BTreeSet<_> = successors().try_filter_map(release_name).try_collect().await?;
        let revisions = match self.cluster.helm_revisions(&releases).await {
            Err(ApiError::Refused { code: 403, .. }) => {
                report.unchecked(
                    &format!("The Helm releases with a {}", succession.new.name),
                    "list secrets and configmaps in all namespaces",
                );
                Vec::new()
            }
            revisions => revisions?,
        };
        let aliases = self.cluster.list(Collection::of(succession.old), None);
        let forwarding: BTreeSet<_> = aliases
            .try_filter_map(|alias| future::ok(is_forwarding(&alias).then(|| alias.name().to_owned())))
            .try_collect()
            .await?;
        let check = |successor: Value| {
            let in_release =
                revisions.iter().filter(|revision| Some(revision.release()) == helm_release(&successor));
            let successor_check = SuccessorCheck {
                pack: &self.cluster.pack,
                succession,
                successor: &successor,
                revisions: in_release.collect(),
                is_forwarded_to: forwarding.contains(successor.name()),
            };
            report.add_findings(Entry::new(&successor, State::Current), successor_check.findings());
            future::ok(())
        };
        Ok(successors().try_for_each(check).await?)
    }
}

struct SuccessorCheck<'a> {
    pack: &'a Pack,
    succession: Succession<'a>,
    successor: &'a Value,
    /// The revisions of the successor's Helm release, the latest first.
    revisions: Vec<&'a Revision>,
    /// The alias still forwards edits, because the source still has the old kind.
    is_forwarded_to: bool,
}

impl SuccessorCheck<'_> {
    fn findings(&self) -> Vec<Finding> {
        let mut findings = self.unapplied();
        if !self.is_forwarded_to {
            findings.extend(self.failed_switch().or_else(|| self.undeclared()));
        }
        findings
    }

    /// The database's manifest in the deployed Helm revision and in earlier ones, until a revision lacks it.
    fn history(&self) -> impl Iterator<Item = (&Revision, &Value)> {
        let deployed = self.revisions.iter().skip_while(|revision| revision.status != "deployed");
        deployed.map_while(|revision| {
            Some((*revision, revision.manifest(self.succession, self.successor.name())?))
        })
    }

    fn release(&self) -> String {
        let (namespace, name) = helm_release(self.successor).unwrap_or_default();
        format!("Helm release {}/{}", inline_str(namespace), inline_str(name))
    }

    /// Reports the values that a Helm revision changed together with the kind, and that never reached the successor:
    /// client-side Helm sends nothing for an object that it adopts. The webhook refuses such a revision if it can tell.
    fn unapplied(&self) -> Vec<Finding> {
        let history: Vec<_> = self.history().collect();
        // The latest client-side revision that changed the kind, paired with the revision before it.
        let switch =
            history.windows(2).find(|pair| pair[0].1.kind() != pair[1].1.kind() && pair[0].0.is_client_side);
        let Some([(revision, after), (_, before)]) = switch else { return Vec::new() };
        let finding = |(at, value): (Location, Option<Value>)| {
            let change = match &value {
                Some(value) => format!("set {at} to {}", inline(value)),
                None => format!("removed {at}"),
            };
            let message = format!(
                "Revision {} of the {} {change} together with the kind, and client-side Helm did not send that.",
                revision.number,
                self.release()
            );
            let mut patch = Value::Null;
            at.set(&mut patch, value.unwrap_or_default());
            let patch = patch.to_string();
            let fix = format!(
                "Give the chart the live value, or apply the chart's: `kubectl patch {} {} --type=merge -p {}`",
                self.succession.new.crd_name(),
                self.successor.name(),
                shlex::try_quote(&patch).unwrap_or_default()
            );
            UNAPPLIED_VALUE.finding(at, message, fix)
        };
        unapplied_values(self.pack, [before, after, history[0].1], self.successor)
            .into_iter()
            .map(finding)
            .collect()
    }

    /// Reports a release whose deployed revision still has the old kind, as after a failed upgrade to the new kind.
    /// A Helm rollback would return to that revision, and delete the objects that only the failed revision had.
    fn failed_switch(&self) -> Option<Finding> {
        let (revision, _) =
            self.history().next().filter(|(_, manifest)| self.succession.old.is_kind_of(manifest))?;
        let (old, new) = (&self.succession.old.name, &self.succession.new.name);
        let message = format!(
            "The {} has deployed no revision since {}, which still has the kind {old}.",
            self.release(),
            revision.number
        );
        let fix = format!(
            "Upgrade the release with the kind {new} until that succeeds. After `{TOOL} finish`, Helm could neither \
             upgrade it nor roll it back."
        );
        Some(RELEASE_NOT_SWITCHED.finding(Location::from_keys(&["kind"]), message, fix))
    }

    /// Reports the values that the successor has and its source lacks. Replacing or recreating it would lose them.
    fn undeclared(&self) -> Option<Finding> {
        let (successor, replace) = (self.successor, self.succession.replace);
        let in_release = self.history().next().map(|(_, manifest)| manifest);
        if !is_declared(successor) && in_release.is_none() {
            return None;
        }
        let (mut lines, mut names) = (json!({}), Vec::new());
        for (at, value) in undeclared(self.succession, successor) {
            if at == annotation_at(EXTERNAL_NAME) {
                names.push("external name".to_owned());
            } else if in_release.is_none_or(|manifest| at.get(manifest).is_none()) {
                names.push(at.pattern().leaf().to_owned());
            } else {
                continue;
            }
            at.set(&mut lines, value);
        }
        if names.is_empty() {
            return None;
        }
        let message = format!(
            "The live {} has a value that its source does not name: {}. After `{TOOL} finish`, replacing the object or \
             creating it again would lose that.",
            replace.noun,
            join(&names),
        );
        let fix = format!(
            "Add `{lines}` to its manifest, and apply that. Outside charts and overlays, `{TOOL} diff --write .` adds it."
        );
        Some(UNDECLARED_SETTING.finding(Location::from_keys(&["spec"]), message, fix))
    }
}
