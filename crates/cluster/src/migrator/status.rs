//! `status`: collects one cluster's upgrade stage, milestones, blockers and next step, without changing anything.
//! Its JSON form is a stable interface: only add to it.
//!
//! The pack is the set of conversion rules. A finding is a note, warning or error about one object. A `Release` here is
//! the set of CRDs of one version of the provider.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::authoring::{Release, verify};
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{join, one_line, text};
use linode_migrate_core::findings::Severity;
use linode_migrate_core::handover::Actor;
use serde::Serialize;
use serde_json::Value;

use super::Migrator;
use super::address::ClusterAddress;
use super::apps::with_app_settings_first;
use super::databases::Database;
use super::groups::{Group, group_findings};
use super::job::{self, Job};
use super::next::{Invocation, Next, Situation};
use super::report::{Report, State};
use super::stage::Stage;
use crate::client::{Collection, Probe};

/// How many objects a warning or a blocker names.
const NAMES_SHOWN: usize = 2;

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub place: ClusterAddress,
    /// The package of the Provider. None if there is none, or it may not be read.
    pub provider: Option<String>,
    pub stage: Stage,
    pub milestones: Vec<Milestone>,
    pub warnings: Vec<String>,
    pub blockers: Vec<String>,
    pub summary: BTreeMap<State, usize>,
    /// How many objects keep the provider from starting.
    pub undecodable: usize,
    /// The chart's Job, while it runs or if it has failed.
    pub job: Option<Job>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub databases: Option<Vec<Database>>,
    pub next: Option<Next>,
}

pub struct StatusRequest<'r> {
    pub place: ClusterAddress,
    pub invocation: Invocation,
    /// The caller's own warnings, which are shown with ours.
    pub notes: Vec<String>,
    pub with_databases: bool,
    /// The CRDs of the release that the user means to upgrade to.
    pub new_release: Option<&'r Release>,
}

#[derive(Serialize)]
pub struct Milestone {
    pub what: String,
    pub done: bool,
}

impl Status {
    pub fn unreachable(place: ClusterAddress, error: &anyhow::Error) -> Self {
        Self {
            place,
            provider: None,
            stage: Stage::Unreachable,
            milestones: Vec::new(),
            warnings: Vec::new(),
            blockers: vec![one_line(&format!("{error:#}"))],
            summary: BTreeMap::new(),
            undecodable: 0,
            job: None,
            databases: None,
            next: None,
        }
    }
}

impl Migrator {
    pub async fn status(&self, request: StatusRequest<'_>) -> anyhow::Result<Status> {
        let StatusRequest { place, invocation, notes, with_databases, new_release } = request;
        // This is the report that `plan` prints.
        let mut report = self.preview(Actor::Migrator).await?;
        report.sort_objects();
        let providers = self.cluster.our_providers().await?;
        if !report.has_new_provider_crds() {
            self.check_before_upgrade(&providers, new_release, &mut report).await?;
        }
        let detected = self.detect_stage(&report).await?;
        // Our Helm chart can run the migration as a Job, in the namespace of its Helm release.
        let job = match &detected.release {
            Some(release) if detected.stage < Stage::Migrated => {
                let kubectl = |verb: &str| invocation.kubectl(verb, &release.namespace);
                job::find_running_or_failed(&self.cluster, &release.namespace, kubectl).await?
            }
            _ => None,
        };
        let Next { why, command } = invocation.next_step(&Situation {
            detected: &detected,
            report: &report,
            pack: &self.cluster.pack,
            annotated_decisions: &self.annotated_decisions.borrow(),
            job: job.as_ref(),
            place: &place,
        });
        let packages = providers.iter().map(|provider| one_line(text(&provider["spec"]["package"])));
        let provider = if providers.is_empty() { None } else { Some(join(packages)) };
        Ok(Status {
            place,
            provider,
            job,
            databases: if with_databases { Some(self.databases(&report).await?) } else { None },
            stage: detected.stage,
            milestones: self.milestones(detected.stage, &report),
            warnings: warnings(&report, notes),
            blockers: blockers(&report),
            next: Some(Next { why: with_app_settings_first(detected.stage, &report, why), command }),
            undecodable: report.undecodable_count,
            summary: report.summary,
        })
    }

    fn milestones(&self, stage: Stage, report: &Report) -> Vec<Milestone> {
        let total: usize = report.summary.values().sum();
        let left: usize = [State::Pending, State::Blocked, State::Failed]
            .iter()
            .filter_map(|state| report.summary.get(state))
            .sum();
        let migration = if self.cluster.pack.successions().next().is_some() {
            "Convert what is stored, and move the databases"
        } else {
            "Convert what is stored"
        };
        let migration_with_count = match left {
            0 => migration.to_owned(),
            _ => format!("{migration}: {left} of {total} objects left"),
        };
        let is_decided = stage > Stage::NoProvider && !report.needs_user_action();
        let is_upgraded = !report.has_old_provider_crds() && report.has_new_provider_crds();
        let are_sources_converted =
            stage >= Stage::Finishing || (stage == Stage::Migrated && !report.has_unconverted_sources());
        vec![
            Milestone { what: "Install the webhook".to_owned(), done: stage > Stage::NotLive },
            Milestone { what: "Take every decision".to_owned(), done: is_decided },
            Milestone { what: "Upgrade the provider".to_owned(), done: is_upgraded },
            Milestone { what: migration_with_count, done: stage >= Stage::Migrated },
            Milestone { what: "Convert the sources".to_owned(), done: are_sources_converted },
            Milestone { what: "Finish".to_owned(), done: stage == Stage::Finished },
        ]
    }

    /// Adds a problem if the Provider has management policies off, or if the rules do not cover every difference
    /// between the installed CRDs and `new_release`.
    async fn check_before_upgrade(
        &self,
        providers: &[Value],
        new_release: Option<&Release>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let pack = &*self.cluster.pack;
        // Only moving a database to a new kind needs management policies.
        let replaces_a_kind = pack.successions().next().is_some();
        if replaces_a_kind {
            for provider in providers {
                if let Some(name) = self.cluster.runtime_config_disabling_policies(provider).await? {
                    report.problems.push(format!(
                        "The DeploymentRuntimeConfig {name:?} turns management policies off, and `migrate` needs \
                         them. Take that setting out."
                    ));
                }
            }
        }
        let Some(new_release) = new_release else { return Ok(()) };
        let installed = self.read_installed_crds().await?;
        if let Some(problem) = verify(pack, &installed, new_release).first_problem() {
            report.problems.push(format!(
                "The rules do not cover that release of the provider, so do not upgrade to it. {problem}. `{TOOL} rules \
                 verify` with the old and the new package lists every problem."
            ));
        }
        Ok(())
    }

    /// Reads the provider's installed CRDs: those whose API group ends in the same domain as the pack's first group.
    /// For `database.linode.upbound.io`, that domain is `linode.upbound.io`.
    async fn read_installed_crds(&self) -> anyhow::Result<Release> {
        let first_group =
            self.cluster.pack.one_kind_per_group().next().map(|kind| kind.group.as_str()).unwrap_or_default();
        let (_, domain) = first_group.split_once('.').unwrap_or_default();
        let mut installed = Release::default();
        let mut crds = pin!(self.cluster.list(Collection::crds(), None));
        while let Some(mut crd) = crds.try_next().await? {
            if text(&crd["spec"]["group"]).ends_with(domain) {
                // The items of a built-in kind's list have no `kind`.
                crd["kind"] = "CustomResourceDefinition".into();
                installed.add(&crd).map_err(anyhow::Error::msg)?;
            }
        }
        Ok(installed)
    }
}

fn warnings(report: &Report, caller_notes: Vec<String>) -> Vec<String> {
    let mut warnings = Vec::new();
    if report.undecodable_count > 0 {
        warnings.push(format!(
            "The provider cannot start: {} object(s) are left to convert.",
            report.undecodable_count
        ));
    }
    if report.worst_probe() == Probe::NotPermitted {
        warnings.push("The webhook was not tried: these credentials may not make a dry run.".to_owned());
    }
    warnings.extend(caller_notes);
    warnings.extend(report.notes.clone());
    warnings.extend(finding_lines(report, Severity::Warning));
    warnings
}

fn blockers(report: &Report) -> Vec<String> {
    let mut blockers = report.problems.clone();
    blockers.extend(finding_lines(report, Severity::Error));
    blockers.extend(report.failures().map(|(key, error)| format!("{key}: {}", one_line(error))));
    blockers
}

/// One line for each group of similar findings of this severity.
fn finding_lines(report: &Report, severity: Severity) -> Vec<String> {
    let mut lines = Vec::new();
    // A line shows only its group's first message. So findings are merged only if their messages do not name a second
    // object, such as a Helm release, which would be lost.
    for Group { finding, objects, .. } in
        group_findings(report, |finding| !finding.topic.names_another_object())
    {
        if finding.severity == severity {
            let names = objects.names_up_to(NAMES_SHOWN);
            lines.push(format!("{}: {names}. {}", finding.rule, one_line(&finding.message)));
        }
    }
    lines
}
