//! `finish`: checks that nothing depends on this tool any more, asks for confirmation, and removes what the tool added.
//! It runs after `migrate`, or on the old provider after `rollback`. A source is whatever keeps applying an object: a
//! manifest, a Helm release or a composite. A survey is the read-only report that `plan` also makes.

use std::collections::HashMap;
use std::pin::pin;
use std::str::FromStr;

use futures::TryStreamExt;
use linode_migrate_core::base::names::{ALLOW_DELETION, TOOL};
use linode_migrate_core::base::{Location, Object, ObjectKey, Owner, join, one_line};
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::registry::{OWNER_DELETED, STILL_FORWARDING};
use linode_migrate_core::findings::{Finding, Severity, Topic};
use linode_migrate_core::handover::{Actor, is_protected};
use linode_migrate_core::rules::Succession;
use serde_json::Value;

use super::report::{Entry, Report, State};
use super::{Migrator, apps};
use crate::client::{ApiError, Collection, Probe};

/// The warning for a `finish` on the old provider.
const NOT_UPGRADED_WARNING: &str = "The provider is not upgraded, and without the chart an upgrade loses values and \
                                    leaves databases unmanaged. Install the chart again before you upgrade.";

/// The options of `finish`.
pub struct FinishOptions {
    /// Whether to delete the CRDs of the replaced kinds. None means yes if the provider is upgraded, as it then no
    /// longer reconciles those kinds.
    pub remove_crds: Option<bool>,
    /// The user confirms that no source declares an old kind or field any more.
    pub ignore_sources: bool,
    /// The same as `ignore_sources`, for these objects only.
    pub ignored_sources: Vec<KindAndName>,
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
    /// Runs `finish`. If nothing blocks the removal, `confirm` is called with a description of what will be deleted.
    pub async fn finish(
        &self,
        options: FinishOptions,
        confirm: impl FnOnce(&str) -> std::io::Result<bool>,
    ) -> anyhow::Result<Report> {
        let mut report = Report::new(&self.cluster.pack, &self.cluster.read_crds().await?);
        let is_old_provider = report.count_on(Side::Before) > 0 && report.count_on(Side::After) == 0;
        let side = if is_old_provider { Side::Before } else { Side::After };
        let removes_crds = !is_old_provider && options.remove_crds.unwrap_or(true);
        let warning = if is_old_provider { format!(" {NOT_UPGRADED_WARNING}") } else { String::new() };

        let mut survey = self.survey_obstacles(side, &options).await?;
        if survey.has_work_left() {
            let remedy = if is_old_provider {
                format!("Deal with what is left above with `{TOOL} rollback` or by hand")
            } else {
                "Deal with what is left above".to_owned()
            };
            let next = format!("nothing was changed. {remedy}, then run `{TOOL} finish` again.");
            return Ok(survey.with_next_step(next));
        }
        if options.dry_run {
            return Ok(survey.with_next_step(format!("nothing is left, so run `{TOOL} finish`.{warning}")));
        }
        if !confirm(&self.confirmation_prompt(&survey, removes_crds))? {
            survey.problems.push("It was not confirmed.".to_owned());
            let next = format!("nothing was changed. When you are ready, run `{TOOL} finish` again.");
            return Ok(survey.with_next_step(next));
        }
        self.remove_everything(side, removes_crds, &mut report).await?;
        if report.has_work_left() {
            return Ok(report.with_next_step(format!("run `{TOOL} finish` again.")));
        }
        let uninstall = self.uninstall_command().await?;
        Ok(report.with_next_step(format!("uninstall the chart with `{uninstall}`.{warning}")))
    }

    /// The command that uninstalls our chart. It names the Helm release if that can be found.
    async fn uninstall_command(&self) -> anyhow::Result<String> {
        let releases = self.cluster.releases().await?.unwrap_or_default();
        Ok(match releases.iter().find(|release| release.runs(&self.cluster.pack)) {
            Some(release) => {
                one_line(&format!("helm uninstall {} -n {}", release.instance, release.namespace))
            }
            None => "helm uninstall".to_owned(),
        })
    }

    /// Describes what `finish` will delete, for the user to confirm.
    fn confirmation_prompt(&self, survey: &Report, removes_crds: bool) -> String {
        let pack = &self.cluster.pack;
        let mut lines = vec![
            "This deletes our webhooks, policies and annotations, and the values kept for a rollback."
                .to_owned(),
        ];
        if let Some(count) = survey.summary.get(&State::Released) {
            lines.push(format!("It deletes {count} old object(s) that no longer manage anything."));
        }
        // A succession pairs a replaced kind with its new kind.
        if let Some(first_succession) = pack.successions().next() {
            let noun = &first_succession.replace.noun;
            let with_obsolete_crd: Vec<_> =
                pack.successions().filter(|succession| has_obsolete_crd(survey, *succession)).collect();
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

    /// Surveys the cluster for everything that blocks `finish`. `side` is `After` if the provider is upgraded.
    async fn survey_obstacles(&self, side: Side, options: &FinishOptions) -> anyhow::Result<Report> {
        // Look for the work that `migrate` has left or, on the old provider, the work that `rollback` has left.
        let actor = if side == Side::After { Actor::Migrator } else { Actor::Rollback };
        let mut survey = self.survey(actor).await?;
        if side == Side::After && survey.count_on(Side::Before) > 0 {
            let problem = "The provider is not upgraded yet: only some of its CRDs have changed.";
            survey.problems.push(problem.to_owned());
        }
        if side == Side::Before && options.remove_crds == Some(true) {
            let problem = "The provider is not upgraded, and runs the kinds that `--remove-crds` would delete. \
                           Leave it out.";
            survey.problems.push(problem.to_owned());
        }
        self.check_conversion_webhooks(&mut survey).await?;
        self.check_owners(&mut survey).await?;
        self.check_apps_that_reinstall_chart(&mut survey).await?;

        // A check of the sources that these credentials may not make is only a note in `plan`, but blocks `finish`.
        let missing_rights = std::mem::take(&mut survey.missing_rights);
        survey.notes.retain(|note| !missing_rights.contains(note));
        survey.problems.extend(missing_rights);

        note_unused_ignores(&mut survey, &options.ignored_sources);
        escalate_entries(&mut survey, options);
        // A webhook that does not answer is no obstacle to removing it.
        for crd in &mut survey.crds {
            crd.probe = Probe::Untested;
        }
        Ok(survey)
    }

    /// Adds a problem for each CRD that still calls our conversion webhook, which the uninstall would remove.
    async fn check_conversion_webhooks(&self, survey: &mut Report) -> anyhow::Result<()> {
        let releases = self.cluster.releases().await?;
        if releases.is_none() {
            survey.note_missing_right(
                "The chart's releases and their packs were not checked: these credentials may not list deployments.",
            );
        }
        for (kind, _) in self.cluster.pack.versioned() {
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
                survey.problems.push(format!(
                    "{name} still calls the conversion webhook. Replace it with the provider's own CRD."
                ));
            }
        }
        Ok(())
    }

    /// Reports each protected object whose owners are all gone. The garbage collector keeps trying to delete such an
    /// object, and would succeed once `finish` removes our deletion policy.
    async fn check_owners(&self, survey: &mut Report) -> Result<(), ApiError> {
        let pack = &self.cluster.pack;
        let mut alive_by_uid: HashMap<String, bool> = HashMap::new();
        for succession in pack.successions() {
            for kind in [succession.old, succession.new] {
                let mut objects = pin!(self.objects(kind));
                while let Some(object) = objects.try_next().await? {
                    if object.owners().is_empty() || !is_protected(pack, kind, &object) {
                        continue;
                    }
                    for owner in object.owners() {
                        if !alive_by_uid.contains_key(owner.uid) {
                            let is_alive = self.check_owner_alive(owner, survey).await?;
                            alive_by_uid.insert(owner.uid.to_owned(), is_alive);
                        }
                    }
                    if !object.owners().iter().any(|owner| alive_by_uid[owner.uid]) {
                        let finding = owner_deleted(&object, &kind.crd_name(), &succession.replace.noun);
                        survey.add_findings(Entry::new(&object, State::Current), vec![finding]);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the owner exists. An owner that may not be read counts as alive, and the missing right is noted.
    async fn check_owner_alive(&self, owner: Owner<'_>, survey: &mut Report) -> Result<bool, ApiError> {
        match self.cluster.is_alive(owner).await {
            Err(ApiError::Refused { code: 403, .. }) => {
                survey.note_missing_right(&format!(
                    "Owners of the kind {} were not checked: these credentials may not get them.",
                    owner.kind
                ));
                Ok(true)
            }
            answer => answer,
        }
    }

    /// Adds a problem for each delivery tool that would put the webhooks back as soon as they are removed.
    async fn check_apps_that_reinstall_chart(&self, survey: &mut Report) -> anyhow::Result<()> {
        let Some(objects) = self.admission_objects().await? else {
            survey.note_missing_right(
                "Our webhooks and policies were not checked: these credentials may not list those of \
                 admissionregistration.k8s.io.",
            );
            return Ok(());
        };
        let problems = apps::that_would_recreate(&self.cluster, &objects, survey).await?;
        survey.problems.extend(problems);
        Ok(())
    }
}

/// Whether the replaced kind's CRD is still installed, although the provider is upgraded.
fn has_obsolete_crd(survey: &Report, succession: Succession<'_>) -> bool {
    let name = succession.old.crd_name();
    survey.crds.iter().any(|crd| crd.name == name && crd.side == Some(Side::After))
}

/// Adds a note for each `--ignore-source-of` that names no reported object.
fn note_unused_ignores(survey: &mut Report, ignored: &[KindAndName]) {
    for object in ignored {
        if !survey.objects.iter().any(|entry| object.matches(&entry.key)) {
            let KindAndName { kind, name } = object;
            let note = format!("Nothing is reported of {kind} {name:?}, so there is no source to ignore.");
            survey.notes.push(note);
        }
    }
}

/// Applies `escalate` to every entry, and counts the states in `summary` again.
fn escalate_entries(survey: &mut Report, options: &FinishOptions) {
    let entries = std::mem::take(&mut survey.objects);
    // `add` counts each entry under its new state, so its old count has to go. Only `Current` also counts objects
    // that have no entry, so that count is lowered and the others are dropped.
    survey.summary.retain(|state, _| *state == State::Current);
    for entry in entries {
        if entry.state == State::Current {
            survey.summary.entry(State::Current).and_modify(|count| *count -= 1);
        }
        survey.add(escalate(entry, options));
    }
}

/// Turns the warnings of `plan` that must block `finish` into errors.
fn escalate(mut entry: Entry, options: &FinishOptions) -> Entry {
    if entry.state == State::Forwarding {
        entry = entry.with(vec![still_forwarding()]);
    }
    let is_source_ignored =
        options.ignore_sources || options.ignored_sources.iter().any(|object| object.matches(&entry.key));
    let ignore_flags = format!(
        "`--ignore-source-of {}/{}`, or `--ignore-sources` for every object",
        entry.key.kind, entry.key.name
    );
    let mut findings = std::mem::take(&mut entry.findings);
    for finding in findings.iter_mut().filter(|finding| !finding.is_error()) {
        match finding.topic {
            Topic::Unchecked | Topic::Deferred => finding.severity = Severity::Error,
            Topic::SourceDiffers if !is_source_ignored => {
                finding.severity = Severity::Error;
                finding.fix = format!("{} To go on all the same, pass {ignore_flags}.", finding.fix);
            }
            Topic::StillDeclared | Topic::StillSet if !is_source_ignored => {
                finding.severity = Severity::Error;
                finding.fix = format!(
                    "{} If that source is converted already, have it applied once. If it is gone, pass {ignore_flags}.",
                    finding.fix
                );
            }
            _ => {}
        }
    }
    // `with` puts the findings back, and blocks the entry if one of them is an error.
    entry.with(findings)
}

fn owner_deleted(object: &Value, crd_name: &str, noun: &str) -> Finding {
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
fn still_forwarding() -> Finding {
    let message = "No source has the new kind for it yet.";
    let fix = "Switch its source to the new kind with `convert --write`, and apply that. If it has no source, delete this old object, which deletes nothing else.";
    STILL_FORWARDING.finding(Location::from_keys(&["kind"]), message, fix)
}
