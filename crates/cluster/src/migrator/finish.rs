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
use serde_json::Value;

use super::report::{Entry, Report, State};
use super::{Migrator, apps};
use crate::client::{ApiError, Collection, Probe};

/// The warning for a `finish` on the old provider.
const UNGUARDED: &str = "The provider is not upgraded, and without the chart an upgrade loses values and leaves \
                         databases unmanaged. Install the chart again before you upgrade.";

pub struct Finish {
    /// None means yes if the provider is upgraded, as it then no longer reconciles the replaced kinds.
    pub remove_crds: Option<bool>,
    /// The user confirms that no source declares an old kind or field any more.
    pub ignore_sources: bool,
    /// The same as `ignore_sources`, for these objects only.
    pub ignored: Vec<KindAndName>,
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
        let parts = text.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        let (kind, name) = parts.ok_or("write KIND/NAME, such as Instance/web")?;
        Ok(Self { kind: kind.to_owned(), name: name.to_owned() })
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
        options: Finish,
        confirm: impl FnOnce(&str) -> std::io::Result<bool>,
    ) -> anyhow::Result<Report> {
        let mut report = Report::new(&self.cluster.pack, &self.cluster.read_crds().await?);
        let is_old_provider = report.count_on(Side::Before) > 0 && report.count_on(Side::After) == 0;
        let side = if is_old_provider { Side::Before } else { Side::After };
        let removes_crds = !is_old_provider && options.remove_crds.unwrap_or(true);
        let caveat = if is_old_provider { format!(" {UNGUARDED}") } else { String::new() };

        let mut left = self.work_left(side, &options).await?;
        if left.has_work_left() {
            let remedy =
                if is_old_provider { format!(" with `{TOOL} rollback` or by hand") } else { String::new() };
            return Ok(left.with_next_step(format!(
                "nothing was changed. Deal with what is left above{remedy}, then run `{TOOL} finish` again."
            )));
        }
        if options.dry_run {
            return Ok(left.with_next_step(format!("nothing is left, so run `{TOOL} finish`.{caveat}")));
        }
        if !confirm(&self.consequences(&left, removes_crds))? {
            left.problems.push("It was not confirmed.".to_owned());
            return Ok(left.with_next_step(format!(
                "nothing was changed. When you are ready, run `{TOOL} finish` again."
            )));
        }
        self.remove_everything(side, removes_crds, &mut report).await?;
        let next = if report.has_work_left() {
            format!("run `{TOOL} finish` again.")
        } else {
            let mut releases = self.cluster.releases().await?.into_iter().flatten();
            let release = releases.find(|release| release.runs(&self.cluster.pack));
            let names = release.map(|release| format!(" {} -n {}", release.instance, release.namespace));
            format!(
                "uninstall the chart with `helm uninstall{}`.{caveat}",
                one_line(&names.unwrap_or_default())
            )
        };
        Ok(report.with_next_step(next))
    }

    /// The text of the confirmation prompt.
    fn consequences(&self, survey: &Report, removes_crds: bool) -> String {
        let exists_after_upgrade =
            |name: &String| survey.crds.iter().any(|crd| crd.name == *name && crd.side == Some(Side::After));
        let replaced = || {
            self.cluster
                .pack
                .successions()
                .filter(|succession| exists_after_upgrade(&succession.old.crd_name()))
        };
        let (old, new) = (
            join(replaced().map(|succession| &succession.old.name)),
            join(replaced().map(|succession| &succession.new.name)),
        );
        let released_count = survey.summary.get(&State::Released);
        let mut lines = vec![
            "This deletes our webhooks, policies and annotations, and the values kept for a rollback."
                .to_owned(),
        ];
        if let Some(count) = released_count {
            lines.push(format!("It deletes {count} old object(s) that no longer manage anything."));
        }
        if let Some(succession) = self.cluster.pack.successions().next() {
            let noun = &succession.replace.noun;
            if !old.is_empty() {
                lines.push(if removes_crds {
                    format!("It deletes the CRDs of {old}. A manifest or a Helm revision with such a kind then fails.")
                } else {
                    format!("The CRDs of {old} stay. A rollback to such a kind can then delete the {new} object, and its {noun}.")
                });
            }
            lines.push(format!(
                "It deletes no {noun}. Afterwards, the object of a {noun} can be deleted without an annotation."
            ));
        }
        lines.join("\n")
    }

    /// Surveys the cluster for everything that blocks `finish`. `side` is `After` if the provider is upgraded.
    async fn work_left(&self, side: Side, options: &Finish) -> anyhow::Result<Report> {
        let mut survey =
            self.survey(if side == Side::After { Actor::Migrator } else { Actor::Rollback }).await?;
        if side == Side::After && survey.count_on(Side::Before) > 0 {
            survey
                .problems
                .push("The provider is not upgraded yet: only some of its CRDs have changed.".to_owned());
        }
        if side == Side::Before && options.remove_crds == Some(true) {
            let why = "The provider is not upgraded, and runs the kinds that `--remove-crds` would delete. Leave it out.";
            survey.problems.push(why.to_owned());
        }
        self.check_conversion_webhooks(&mut survey).await?;
        self.check_owners(&mut survey).await?;
        self.check_apps_that_reinstall_chart(&mut survey).await?;
        // A check that these credentials may not make is only a note in `plan`, but blocks `finish`.
        let missing_rights = std::mem::take(&mut survey.missing_rights);
        survey.notes.retain(|note| !missing_rights.contains(note));
        survey.problems.extend(missing_rights);

        let entries = std::mem::take(&mut survey.objects);
        let is_unused = |named: &&KindAndName| !entries.iter().any(|entry| named.matches(&entry.key));
        for KindAndName { kind, name } in options.ignored.iter().filter(is_unused) {
            survey
                .notes
                .push(format!("Nothing is reported of {kind} {name:?}, so there is no source to ignore."));
        }
        // `as_obstacle` may change an entry's state, so `add` counts each entry again. Before that, keep only the count of
        // the `Current` objects that have no entry.
        survey.summary.retain(|state, _| *state == State::Current);
        for entry in entries {
            if entry.state == State::Current {
                survey.summary.entry(State::Current).and_modify(|count| *count -= 1);
            }
            survey.add(as_obstacle(entry, options));
        }
        // A webhook that does not answer is no obstacle to removing it.
        survey.crds.iter_mut().for_each(|crd| crd.probe = Probe::Untested);
        Ok(survey)
    }

    /// Adds a problem for each CRD that still calls our conversion webhook, which the uninstall would remove.
    async fn check_conversion_webhooks(&self, survey: &mut Report) -> anyhow::Result<()> {
        let releases = self.cluster.releases().await?;
        if releases.is_none() {
            survey.unchecked("The chart's releases and their packs", "list deployments");
        }
        for (kind, _) in self.cluster.pack.versioned() {
            let crd = self.cluster.get(&Collection::crds(), &kind.crd_name()).await?.unwrap_or_default();
            // The provider's own conversion webhook is no problem. If the releases cannot be listed, assume it is ours.
            let service = &crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["name"];
            let is_ours = service.as_str().is_some_and(|name| name.contains(TOOL))
                || releases.as_ref().is_none_or(|all| all.iter().any(|release| *service == release.name));
            if crd["spec"]["conversion"]["strategy"] == "Webhook" && is_ours {
                let name = kind.crd_name();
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
        let (pack, mut is_alive) = (&self.cluster.pack, HashMap::new());
        for succession in pack.successions() {
            for kind in [succession.old, succession.new] {
                let mut objects = pin!(self.objects(kind));
                while let Some(object) = objects.try_next().await? {
                    if object.owners().is_empty() || !is_protected(pack, kind, &object) {
                        continue;
                    }
                    for owner in object.owners() {
                        if !is_alive.contains_key(owner.uid) {
                            is_alive.insert(owner.uid.to_owned(), self.is_alive(owner, survey).await?);
                        }
                    }
                    if !object.owners().iter().any(|owner| is_alive[owner.uid]) {
                        let finding = owner_deleted(&object, &kind.crd_name(), &succession.replace.noun);
                        survey.add_findings(Entry::new(&object, State::Current), vec![finding]);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the owner exists. If it may not be read, this notes the missing right and assumes that it does.
    async fn is_alive(&self, owner: Owner<'_>, survey: &mut Report) -> Result<bool, ApiError> {
        match self.cluster.is_alive(owner).await {
            Err(ApiError::Refused { code: 403, .. }) => {
                survey.unchecked(&format!("Owners of the kind {}", owner.kind), "get them");
                Ok(true)
            }
            answer => answer,
        }
    }

    /// Adds a problem for each delivery tool that would put the webhooks back as soon as they are removed.
    async fn check_apps_that_reinstall_chart(&self, survey: &mut Report) -> anyhow::Result<()> {
        match self.admission_objects().await? {
            None => {
                survey.unchecked("Our webhooks and policies", "list those of admissionregistration.k8s.io");
            }
            Some(objects) => {
                let problems = apps::that_would_recreate(&self.cluster, &objects, survey).await?;
                survey.problems.extend(problems);
            }
        }
        Ok(())
    }
}

/// Turns the warnings of `plan` that must block `finish` into errors.
fn as_obstacle(mut entry: Entry, options: &Finish) -> Entry {
    if entry.state == State::Forwarding {
        entry = entry.with(vec![still_forwarding()]);
    }
    let mut findings = std::mem::take(&mut entry.findings);
    let is_ignored = options.ignore_sources || options.ignored.iter().any(|named| named.matches(&entry.key));
    let waiver = format!(
        "`--ignore-source-of {}/{}`, or `--ignore-sources` for every object",
        entry.key.kind, entry.key.name
    );
    for finding in findings.iter_mut().filter(|finding| !finding.is_error()) {
        let further_fix = match finding.topic {
            Topic::Unchecked | Topic::Deferred => String::new(),
            Topic::SourceDiffers if !is_ignored => format!(" To go on all the same, pass {waiver}."),
            Topic::StillDeclared | Topic::StillSet if !is_ignored => {
                format!(
                    " If that source is converted already, have it applied once. If it is gone, pass {waiver}."
                )
            }
            _ => continue,
        };
        finding.severity = Severity::Error;
        finding.fix += &further_fix;
    }
    entry.with(findings)
}

fn owner_deleted(object: &Value, resource: &str, noun: &str) -> Finding {
    let message = format!(
        "Its owner {} is deleted. Without our protection, the garbage collector would delete it, and its {noun}.",
        join(object.owners().into_iter().map(ObjectKey::from))
    );
    let fix = format!(
        r#"To keep it, run `kubectl patch {resource} {} --type=merge -p '{{"metadata":{{"ownerReferences":null}}}}'`. To let it go, annotate it `{ALLOW_DELETION}=true`."#,
        object.name()
    );
    OWNER_DELETED.finding(Location::from_keys(&["metadata", "ownerReferences"]), message, fix)
}

fn still_forwarding() -> Finding {
    let message = "No source has the new kind for it yet.";
    let fix = "Switch its source to the new kind with `convert --write`, and apply that. If it has no source, delete this old object, which deletes nothing else.";
    STILL_FORWARDING.finding(Location::from_keys(&["kind"]), message, fix)
}
