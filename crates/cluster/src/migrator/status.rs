//! `status`: collects one cluster's upgrade stage, milestones, blockers and next step, without changing anything.
//! Its JSON form is a stable interface: only add to it. The pack is the set of conversion rules.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::authoring::{CrdSet, verify};
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{join, one_line, text};
use linode_migrate_core::findings::Severity;
use linode_migrate_core::handover::Actor;
use serde::Serialize;
use serde_json::Value;

use super::Migrator;
use super::address::ClusterAddress;
use super::apps::prepend_app_fixes;
use super::databases::Database;
use super::groups::{Group, group_findings};
use super::job::{self, Job};
use super::next::{Invocation, Next, Situation};
use super::report::{Report, State};
use super::stage::{DetectedStage, Stage};
use crate::client::{Collection, Probe};

/// How many objects a warning or a blocker names.
const NAMES_SHOWN: usize = 2;

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub address: ClusterAddress,
    /// The package of the Provider. None if there is none, or it may not be read.
    pub provider: Option<String>,
    pub stage: Stage,
    pub milestones: Vec<Milestone>,
    pub warnings: Vec<String>,
    pub blockers: Vec<String>,
    pub summary: BTreeMap<State, usize>,
    /// How many stored objects the installed provider cannot decode. They keep it from starting.
    pub undecodable: usize,
    /// The chart's Job, while it runs or if it has failed.
    pub job: Option<Job>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub databases: Option<Vec<Database>>,
    pub next: Option<Next>,
}

pub struct StatusRequest<'r> {
    pub address: ClusterAddress,
    pub invocation: Invocation,
    /// The caller's own warnings, which are shown with ours.
    pub notes: Vec<String>,
    pub with_databases: bool,
    /// The CRDs of the provider version that the user means to upgrade to.
    pub new_release: Option<&'r CrdSet>,
}

#[derive(Serialize)]
pub struct Milestone {
    pub what: String,
    pub done: bool,
}

impl Status {
    pub fn unreachable(address: ClusterAddress, error: &anyhow::Error) -> Self {
        Self {
            address,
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
        let StatusRequest { address, invocation, notes, with_databases, new_release } = request;
        // A preview of `migrate`, which is the report that `plan` prints.
        let mut report = self.preview(Actor::Migrator).await?;
        report.sort_objects();
        let providers = self.cluster.our_providers().await?;
        if !report.has_new_provider_crds() {
            self.check_management_policies(&providers, &mut report).await?;
            if let Some(new_crds) = new_release {
                self.check_rules_cover(new_crds, &mut report).await?;
            }
        }
        let detected = self.detect_stage(&report).await?;
        let job = self.find_migration_job(&detected, &invocation).await?;
        let Next { why, command } = invocation.next_step(&Situation {
            detected: &detected,
            report: &report,
            pack: &self.cluster.pack,
            annotated_decisions: &self.annotated_decisions.borrow(),
            job: job.as_ref(),
            address: &address,
        });
        // The advice starts with the settings that Argo CD Applications still need, if there are any.
        let next = Next { why: prepend_app_fixes(detected.stage, &report, why), command };
        let packages = providers.iter().map(|provider| one_line(text(&provider["spec"]["package"])));
        let provider = if providers.is_empty() { None } else { Some(join(packages)) };
        Ok(Status {
            address,
            provider,
            job,
            databases: if with_databases { Some(self.databases(&report).await?) } else { None },
            stage: detected.stage,
            milestones: self.milestones(detected.stage, &report),
            warnings: warnings(&report, notes),
            blockers: blockers(&report),
            next: Some(next),
            undecodable: report.undecodable_count,
            summary: report.summary,
        })
    }

    /// Our Helm chart can run the migration as a Job. Returns that Job if it is running or has failed.
    async fn find_migration_job(
        &self,
        detected: &DetectedStage,
        invocation: &Invocation,
    ) -> anyhow::Result<Option<Job>> {
        let Some(chart) = &detected.chart else { return Ok(None) };
        if detected.stage.is_past_migration() {
            return Ok(None);
        }
        let format_command = |verb: &str| invocation.kubectl_command(verb, &chart.namespace);
        Ok(job::find_running_or_failed(&self.cluster, &chart.namespace, format_command).await?)
    }

    /// The checklist of the upgrade. An open decision shows as an error in `report`. Sources are the manifests, Helm
    /// releases and composites that apply the objects.
    fn milestones(&self, stage: Stage, report: &Report) -> Vec<Milestone> {
        let is_upgraded = report.has_new_provider_crds() && !report.has_old_provider_crds();
        let are_sources_converted = match stage {
            Stage::Migrated => !report.has_unconverted_sources(),
            Stage::Finishing | Stage::Finished => true,
            _ => false,
        };
        let milestone = |what: &str, done| Milestone { what: what.to_owned(), done };
        vec![
            milestone("Install the webhook", stage.is_past_install()),
            milestone("Take every decision", stage.has_provider() && !report.needs_user_action()),
            milestone("Upgrade the provider", is_upgraded),
            milestone(&self.migration_milestone_text(report), stage.is_past_migration()),
            milestone("Convert the sources", are_sources_converted),
            milestone("Finish", stage == Stage::Finished),
        ]
    }

    fn migration_milestone_text(&self, report: &Report) -> String {
        let task = if self.moves_databases_to_new_kind() {
            "Convert what is stored, and move the databases"
        } else {
            "Convert what is stored"
        };
        let total: usize = report.summary.values().sum();
        let left: usize =
            report.summary.iter().filter(|(state, _)| state.has_work_left()).map(|(_, count)| count).sum();
        if left == 0 { task.to_owned() } else { format!("{task}: {left} of {total} objects left") }
    }

    /// Whether the pack replaces some kind with another. A succession is such a pair of kinds.
    fn moves_databases_to_new_kind(&self) -> bool {
        self.cluster.pack.successions().next().is_some()
    }

    /// Moving a database to a new kind needs Crossplane's management policies, so adds a problem if they are off.
    async fn check_management_policies(
        &self,
        providers: &[Value],
        report: &mut Report,
    ) -> anyhow::Result<()> {
        if !self.moves_databases_to_new_kind() {
            return Ok(());
        }
        for provider in providers {
            if let Some(name) = self.cluster.runtime_config_disabling_policies(provider).await? {
                report.problems.push(format!(
                    "The DeploymentRuntimeConfig {name:?} turns management policies off, and `migrate` needs \
                     them. Take that setting out."
                ));
            }
        }
        Ok(())
    }

    /// Adds a problem if the rules do not cover every difference between the installed CRDs and `new_crds`.
    async fn check_rules_cover(&self, new_crds: &CrdSet, report: &mut Report) -> anyhow::Result<()> {
        let installed = self.read_installed_crds().await?;
        if let Some(problem) = verify(&self.cluster.pack, &installed, new_crds).first_problem() {
            report.problems.push(format!(
                "The rules do not cover that release of the provider, so do not upgrade to it. {problem}. `{TOOL} rules \
                 verify` with the old and the new package lists every problem."
            ));
        }
        Ok(())
    }

    /// Reads the provider's installed CRDs: those whose API group ends in the same domain as the pack's first group.
    /// For `database.linode.upbound.io`, that domain is `linode.upbound.io`.
    async fn read_installed_crds(&self) -> anyhow::Result<CrdSet> {
        let first_group = self
            .cluster
            .pack
            .one_kind_per_api_version()
            .next()
            .map(|kind| kind.group.as_str())
            .unwrap_or_default();
        let (_, domain) = first_group.split_once('.').unwrap_or_default();
        let mut installed = CrdSet::default();
        let mut crds = pin!(self.cluster.list(Collection::crds(), None));
        while let Some(mut crd) = crds.try_next().await? {
            let group = text(&crd["spec"]["group"]);
            if group == domain || group.ends_with(&format!(".{domain}")) {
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
