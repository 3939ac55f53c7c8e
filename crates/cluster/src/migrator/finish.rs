//! `finish`: checks that nothing depends on this tool any more, asks for confirmation, and removes what the tool added.
//! It runs on the upgraded provider after `migrate`, or on the old provider after `rollback`. The removal itself is in
//! `removal.rs`.
//!
//! A source is whatever keeps applying an object: a manifest, a Helm release or a composite. A finding is a note,
//! warning or error about one object. The pack is the set of conversion rules, and each of its `Succession`s pairs a
//! replaced kind with its new kind.

use std::collections::HashMap;
use std::pin::pin;
use std::str::FromStr;

use futures::TryStreamExt;
use linode_migrate_core::base::names::{ALLOW_DELETION, TOOL};
use linode_migrate_core::base::{Location, Object, ObjectKey, Owner, join, one_line};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::registry::{OWNER_DELETED, STILL_FORWARDING};
use linode_migrate_core::findings::{Finding, Severity, Topic};
use linode_migrate_core::handover::{Actor, is_protected};
use linode_migrate_core::rules::Succession;
use serde_json::Value;

use super::removal::InstalledProvider;
use super::report::{Entry, Report, State};
use super::{Migrator, apps};
use crate::client::{ApiError, Collection};

/// The warning for a `finish` on the old provider.
const NOT_UPGRADED_WARNING: &str = "The provider is not upgraded, and without the chart an upgrade loses values and \
                                    leaves databases unmanaged. Install the chart again before you upgrade.";

/// The options of `finish`.
pub struct FinishOptions {
    /// Whether to delete the CRDs of the replaced kinds. None means yes if the provider is upgraded, as it then no
    /// longer reconciles those kinds.
    pub remove_crds: Option<bool>,
    /// `--ignore-sources`: the user confirms that no source declares an old kind or field any more.
    pub ignores_all_sources: bool,
    /// `--ignore-source-of`: the same confirmation, for these objects only.
    pub objects_with_ignored_source: Vec<KindAndName>,
    pub dry_run: bool,
}

/// An object as a user names it: `KIND/NAME`.
#[derive(Clone)]
pub struct KindAndName {
    kind: String,
    name: String,
}

impl FromStr for KindAndName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some((kind, name)) if !kind.is_empty() && !name.is_empty() => {
                Ok(Self { kind: kind.to_owned(), name: name.to_owned() })
            }
            _ => Err("write KIND/NAME, such as Instance/web"),
        }
    }
}

impl KindAndName {
    fn matches(&self, key: &ObjectKey) -> bool {
        self.kind.eq_ignore_ascii_case(&key.kind) && self.name == key.name
    }
}

impl Migrator {
    /// Runs `finish`. It stops without a change if something blocks it, in a dry run, or if `confirm` returns false.
    /// `confirm` is called with a description of what will be deleted.
    pub async fn finish(
        &self,
        options: FinishOptions,
        confirm: impl FnOnce(&str) -> std::io::Result<bool>,
    ) -> anyhow::Result<Report> {
        let crds = self.cluster.read_crds().await?;
        let provider = InstalledProvider::detect(&self.cluster.pack, &crds);
        let removes_crds = provider == InstalledProvider::Upgraded && options.remove_crds.unwrap_or(true);

        let mut report = self.check_for_blockers(provider, &options).await?;
        if report.has_work_left() {
            let remedy = match provider {
                InstalledProvider::Old => {
                    format!("Deal with what is left above with `{TOOL} rollback` or by hand")
                }
                InstalledProvider::Upgraded => "Deal with what is left above".to_owned(),
            };
            let next = format!("nothing was changed. {remedy}, then run `{TOOL} finish` again.");
            return Ok(report.with_next_step(next));
        }
        if options.dry_run {
            let warning = warning_if_not_upgraded(provider);
            return Ok(report.with_next_step(format!("nothing is left, so run `{TOOL} finish`.{warning}")));
        }
        if !confirm(&self.confirmation_prompt(&report, removes_crds))? {
            report.problems.push("It was not confirmed.".to_owned());
            let next = format!("nothing was changed. When you are ready, run `{TOOL} finish` again.");
            return Ok(report.with_next_step(next));
        }
        self.remove_and_report(provider, removes_crds, &crds).await
    }

    /// Runs the removal, and returns a new report that lists only what the removal did.
    async fn remove_and_report(
        &self,
        provider: InstalledProvider,
        removes_crds: bool,
        crds: &Crds,
    ) -> anyhow::Result<Report> {
        let mut report = Report::new(&self.cluster.pack, crds);
        self.remove_everything(provider, removes_crds, &mut report).await?;
        if report.has_work_left() {
            return Ok(report.with_next_step(format!("run `{TOOL} finish` again.")));
        }
        let uninstall = self.uninstall_command().await?;
        let warning = warning_if_not_upgraded(provider);
        Ok(report.with_next_step(format!("uninstall the chart with `{uninstall}`.{warning}")))
    }

    /// The command that uninstalls our chart. It names the Helm release if that can be found.
    async fn uninstall_command(&self) -> anyhow::Result<String> {
        let releases = self.cluster.releases().await?.unwrap_or_default();
        Ok(match releases.iter().find(|release| release.runs_pack(&self.cluster.pack)) {
            Some(release) => {
                one_line(&format!("helm uninstall {} -n {}", release.helm_release_name, release.namespace))
            }
            None => "helm uninstall".to_owned(),
        })
    }

    /// Describes what `finish` will delete, for the user to confirm.
    fn confirmation_prompt(&self, report: &Report, removes_crds: bool) -> String {
        let pack = &self.cluster.pack;
        let mut lines = vec![
            "This deletes our webhooks, policies and annotations, and the values kept for a rollback."
                .to_owned(),
        ];
        if let Some(count) = report.summary.get(&State::Released) {
            lines.push(format!("It deletes {count} old object(s) that no longer manage anything."));
        }
        if let Some(first_succession) = pack.successions().next() {
            // What messages call the cloud resource, such as "database".
            let noun = &first_succession.replace.noun;
            let with_obsolete_crd: Vec<_> =
                pack.successions().filter(|succession| has_obsolete_crd(report, *succession)).collect();
            let old_kinds = join(with_obsolete_crd.iter().map(|succession| &succession.old.name));
            let new_kinds = join(with_obsolete_crd.iter().map(|succession| &succession.new.name));
            if !old_kinds.is_empty() {
                lines.push(if removes_crds {
                    format!(
                        "It deletes the CRDs of {old_kinds}. A manifest or a Helm revision with such a kind then fails."
                    )
                } else {
                    format!(
                        "The CRDs of {old_kinds} stay. A rollback to such a kind can then delete the {new_kinds} \
                         object, and its {noun}."
                    )
                });
            }
            lines.push(format!(
                "It deletes no {noun}. Afterwards, the object of a {noun} can be deleted without an annotation."
            ));
        }
        lines.join("\n")
    }

    /// A read-only report of everything that blocks `finish`. It is the report of `plan` (on the old provider, of a
    /// rollback's preview), with further checks, and with some warnings turned into errors.
    async fn check_for_blockers(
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

        // `plan` only notes a check that RBAC forbade. `finish` cannot be undone, so every such check has to run.
        report.turn_forbidden_checks_into_problems();
        note_unused_ignores(&mut report, &options.objects_with_ignored_source);
        report.map_entries(|entry| with_warnings_as_errors(entry, options));
        // Do not print whether the webhook answers: that does not matter for removing it.
        report.omit_probe_results();
        Ok(report)
    }

    /// Adds a problem for each CRD that still calls our conversion webhook, which the uninstall would remove.
    async fn check_conversion_webhooks(&self, report: &mut Report) -> anyhow::Result<()> {
        let releases = self.cluster.releases().await?;
        if releases.is_none() {
            report.note_forbidden_check(
                "The chart's releases and their packs were not checked: these credentials may not list deployments.",
            );
        }
        for (kind, _) in self.cluster.pack.kinds_with_new_version() {
            let name = kind.crd_name();
            let crd = self.cluster.get(&Collection::crds(), &name).await?.unwrap_or_default();
            let conversion = &crd["spec"]["conversion"];
            // The provider's own conversion webhook is no problem, so look at the Service that the CRD calls.
            let service = &conversion["webhook"]["clientConfig"]["service"]["name"];
            let has_our_name = service.as_str().is_some_and(|service| service.contains(TOOL));
            let may_belong_to_our_release = match &releases {
                Some(releases) => releases.iter().any(|release| *service == release.name),
                // The releases cannot be listed, so assume that the Service is ours.
                None => true,
            };
            if conversion["strategy"] == "Webhook" && (has_our_name || may_belong_to_our_release) {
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
                    if object.owners().is_empty() || !is_protected(pack, kind, &object) {
                        continue;
                    }
                    for owner in object.owners() {
                        if !alive_by_uid.contains_key(owner.uid) {
                            let is_alive = self.check_owner_alive(owner, report).await?;
                            alive_by_uid.insert(owner.uid.to_owned(), is_alive);
                        }
                    }
                    if !object.owners().iter().any(|owner| alive_by_uid[owner.uid]) {
                        let finding =
                            owner_deleted_finding(&object, &kind.crd_name(), &succession.replace.noun);
                        report.add_findings(Entry::new(&object, State::Current), vec![finding]);
                    }
                }
            }
        }
        Ok(())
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

/// `NOT_UPGRADED_WARNING` after a space, or an empty string on the upgraded provider.
fn warning_if_not_upgraded(provider: InstalledProvider) -> String {
    match provider {
        InstalledProvider::Old => format!(" {NOT_UPGRADED_WARNING}"),
        InstalledProvider::Upgraded => String::new(),
    }
}

/// Whether the replaced kind's CRD is still installed, although the provider is upgraded. The report gives such a CRD
/// the side `After` once the new kind's CRD is the upgraded provider's, and no side if it is not installed.
fn has_obsolete_crd(report: &Report, succession: Succession<'_>) -> bool {
    let name = succession.old.crd_name();
    report.crds.iter().any(|crd| crd.name == name && crd.side == Some(Side::After))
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
