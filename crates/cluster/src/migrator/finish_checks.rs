//! The read-only checks that `finish` makes before it removes our webhooks and policies for good. Each problem, and
//! each finding that is an error, blocks it.
//!
//! A source is whatever keeps applying an object: a manifest, a Helm release or a composite.

use std::collections::HashMap;
use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::base::names::{ALLOW_DELETION, TOOL};
use linode_migrate_core::base::{Location, Object, ObjectKey, Owner, join};
use linode_migrate_core::findings::registry::{OWNER_DELETED, STILL_FORWARDING};
use linode_migrate_core::findings::{Finding, Severity, Topic};
use linode_migrate_core::handover::{Actor, is_protected};
use serde_json::Value;

use super::finish::{FinishOptions, KindAndName};
use super::removal::InstalledProvider;
use super::report::{Entry, Report, State};
use super::{Migrator, apps};
use crate::client::{ApiError, ChartRelease, Collection};

impl Migrator {
    /// Starts from what `migrate` (on the old provider, `rollback`) has left to do. Then adds the checks below, and
    /// turns some warnings into errors.
    pub(super) async fn check_for_blockers(
        &self,
        provider: InstalledProvider,
        options: &FinishOptions,
    ) -> anyhow::Result<Report> {
        let mut report = match provider {
            InstalledProvider::Upgraded => self.preview(Actor::Migrator).await?,
            InstalledProvider::Old => self.preview(Actor::Rollback).await?,
        };
        if provider == InstalledProvider::Upgraded && report.has_old_provider_crds() {
            let problem = "The provider is not upgraded yet: only some of its CRDs have changed.";
            report.problems.push(problem.to_owned());
        }
        if provider == InstalledProvider::Old && options.remove_crds == Some(true) {
            let problem = "The provider is not upgraded, and runs the kinds that `--remove-crds` would delete. \
                           Leave it out.";
            report.problems.push(problem.to_owned());
        }
        self.check_conversion_webhooks(&mut report).await?;
        self.check_for_deleted_owners(&mut report).await?;
        self.check_apps_that_reinstall_chart(&mut report).await?;

        // `finish` cannot be undone, so a check that RBAC forbade blocks it. The checks of other tools' admission
        // rules and of roles stay notes, and the probe's result is not used.
        report.turn_forbidden_checks_into_problems();
        note_unused_ignores(&mut report, &options.objects_with_ignored_source);
        report.map_entries(|entry| with_warnings_as_errors(entry, options));
        // Do not print whether the webhook answers: that does not matter for removing it.
        report.omit_probe_results();
        Ok(report)
    }

    /// Adds a problem for each CRD that still calls our conversion webhook, which the uninstall would remove.
    async fn check_conversion_webhooks(&self, report: &mut Report) -> anyhow::Result<()> {
        let releases = self.cluster.chart_releases().await?;
        if releases.is_none() {
            report.note_forbidden_check(
                "The chart's releases and their packs were not checked: these credentials may not list deployments.",
            );
        }
        for (kind, _) in self.cluster.pack.kinds_with_new_version() {
            let name = kind.crd_name();
            let crd = self.cluster.get(&Collection::crds(), &name).await?.unwrap_or_default();
            if may_call_our_conversion_webhook(&crd, releases.as_deref()) {
                report.problems.push(format!(
                    "{name} still calls the conversion webhook. Replace it with the provider's own CRD."
                ));
            }
        }
        Ok(())
    }

    /// Reports each object that our admission policy protects from deletion, and whose owners are all gone. The garbage
    /// collector keeps trying to delete such an object, and would succeed once `finish` removes that policy.
    async fn check_for_deleted_owners(&self, report: &mut Report) -> Result<(), ApiError> {
        let pack = &self.cluster.pack;
        let mut alive_by_uid: HashMap<String, bool> = HashMap::new();
        for succession in pack.successions() {
            for kind in [succession.old, succession.new] {
                let mut objects = pin!(self.selected_objects(kind));
                while let Some(object) = objects.try_next().await? {
                    if is_protected(pack, kind, &object)
                        && self.has_lost_all_owners(&object, &mut alive_by_uid, report).await?
                    {
                        let finding =
                            owner_deleted_finding(&object, &kind.crd_name(), &succession.replace.noun);
                        report.add_findings(Entry::new(&object, State::Current), vec![finding]);
                    }
                }
            }
        }
        Ok(())
    }

    /// False for an object without owners. `alive_by_uid` caches the owners that have been looked up.
    async fn has_lost_all_owners(
        &self,
        object: &Value,
        alive_by_uid: &mut HashMap<String, bool>,
        report: &mut Report,
    ) -> Result<bool, ApiError> {
        let owners = object.owners();
        for &owner in &owners {
            if !alive_by_uid.contains_key(owner.uid) {
                alive_by_uid.insert(owner.uid.to_owned(), self.check_owner_alive(owner, report).await?);
            }
        }
        Ok(!owners.is_empty() && owners.iter().all(|owner| !alive_by_uid[owner.uid]))
    }

    /// Whether the owner exists. An owner that may not be read counts as alive, and the missing right is noted.
    async fn check_owner_alive(&self, owner: Owner<'_>, report: &mut Report) -> Result<bool, ApiError> {
        match self.cluster.is_owner_alive(owner).await {
            Err(ApiError::Refused { code: 403, .. }) => {
                report.note_forbidden_check(&format!(
                    "Owners of the kind {} were not checked: these credentials may not get them.",
                    owner.kind
                ));
                Ok(true)
            }
            answer => answer,
        }
    }

    /// Adds a problem for each Argo CD or Flux app that applies our chart, and would recreate the deleted webhooks.
    async fn check_apps_that_reinstall_chart(&self, report: &mut Report) -> anyhow::Result<()> {
        let Some(objects) = self.our_admission_objects().await? else {
            report.note_forbidden_check(
                "Our webhooks and policies were not checked: these credentials may not list those of \
                 admissionregistration.k8s.io.",
            );
            return Ok(());
        };
        let problems = apps::self_healing_problems(&self.cluster, &objects, report).await?;
        report.problems.extend(problems);
        Ok(())
    }
}

/// Tells our conversion webhook from the provider's own by the name of its Service. `releases` are the installations
/// of our chart. If they could not be listed, any webhook may be ours.
fn may_call_our_conversion_webhook(crd: &Value, releases: Option<&[ChartRelease]>) -> bool {
    let conversion = &crd["spec"]["conversion"];
    if conversion["strategy"] != "Webhook" {
        return false;
    }
    let Some(releases) = releases else { return true };
    let service = conversion["webhook"]["clientConfig"]["service"]["name"].as_str();
    service.is_some_and(|name| name.contains(TOOL) || releases.iter().any(|release| release.name == name))
}

/// Adds a note for each `--ignore-source-of` that names no reported object.
fn note_unused_ignores(report: &mut Report, ignored: &[KindAndName]) {
    for object in ignored {
        if !report.objects.iter().any(|entry| object.matches(&entry.key)) {
            let KindAndName { kind, name } = object;
            let note = format!("Nothing is reported of {kind} {name:?}, so there is no source to ignore.");
            report.notes.push(note);
        }
    }
}

/// Turns the warnings of `plan` that must block `finish` into errors. An error makes the entry `Blocked`.
fn with_warnings_as_errors(mut entry: Entry, options: &FinishOptions) -> Entry {
    // The source still applies this old-kind object, which `finish` would delete.
    if entry.state == State::Forwarding {
        entry = entry.with_findings(vec![still_forwarding_finding()]);
    }
    let is_source_ignored = options.ignores_all_sources
        || options.objects_with_ignored_source.iter().any(|object| object.matches(&entry.key));
    let ignore_flags = format!(
        "`--ignore-source-of {}/{}`, or `--ignore-sources` for every object",
        entry.key.kind, entry.key.name
    );
    let mut findings = std::mem::take(&mut entry.findings);
    for finding in findings.iter_mut().filter(|finding| !finding.is_error()) {
        match finding.topic {
            // A check was forbidden, or the user has put off this database's move to the new kind. No flag skips these.
            Topic::CheckForbidden | Topic::HandoverDeferred => finding.severity = Severity::Error,
            // The source and the live object differ, for example in a setting that re-creating the object would lose.
            Topic::SourceDiffers if !is_source_ignored => {
                finding.severity = Severity::Error;
                finding.fix = format!("{} To go on all the same, pass {ignore_flags}.", finding.fix);
            }
            // The source still has an old kind, a field's old type, or a removed field.
            Topic::SourceSendsOldType | Topic::SourceSetsRemovedField if !is_source_ignored => {
                finding.severity = Severity::Error;
                finding.fix = format!(
                    "{} If that source is converted already, have it applied once. If it is gone, pass {ignore_flags}.",
                    finding.fix
                );
            }
            _ => {}
        }
    }
    // Adding the findings back recomputes the entry's state.
    entry.with_findings(findings)
}

fn owner_deleted_finding(object: &Value, crd_name: &str, noun: &str) -> Finding {
    let message = format!(
        "Its owner {} is deleted. Without our protection, the garbage collector would delete it, and its {noun}.",
        join(object.owners().into_iter().map(ObjectKey::from))
    );
    let fix = format!(
        r#"To keep it, run `kubectl patch {crd_name} {} --type=merge -p '{{"metadata":{{"ownerReferences":null}}}}'`. To let it go, annotate it `{ALLOW_DELETION}=true`."#,
        object.name()
    );
    OWNER_DELETED.finding(Location::from_keys(&["metadata", "ownerReferences"]), message, fix)
}

/// The finding for an old object that still forwards its edits to the object of the new kind.
fn still_forwarding_finding() -> Finding {
    let message = "No source has the new kind for it yet.";
    let fix = "Switch its source to the new kind with `convert --write`, and apply that. If it has no source, delete this old object, which deletes nothing else.";
    STILL_FORWARDING.finding(Location::from_keys(&["kind"]), message, fix)
}
