//! `status`: collects one cluster's upgrade stage, milestones, blockers and next step, without changing anything.
//! Its JSON form is a stable interface: only add to it. `Side::Before` is the old provider, and `Side::After` the new.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::authoring::{Release, verify};
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{join, one_line, text};
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::handover::Actor;
use serde::Serialize;
use serde_json::Value;

use super::Migrator;
use super::apps::after_settings;
use super::databases::Database;
use super::groups::{Group, groups};
use super::job::{self, Job};
use super::next::{Invocation, Next, Situation};
use super::place::Place;
use super::report::{Report, State};
use super::stage::Stage;
use crate::client::{Collection, Probe};

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub place: Place,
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
    pub place: Place,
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
    pub fn unreachable(place: Place, error: &anyhow::Error) -> Self {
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
        // The survey is the report that `plan` makes. `close` sorts it, and the next step is worked out below.
        let mut report = self.survey(Actor::Migrator).await?.with_next_step("");
        let providers = self.cluster.our_providers().await?;
        if report.count_on(Side::After) == 0 {
            self.check_before_upgrade(&providers, new_release, &mut report).await?;
        }
        let standing = self.standing(&report).await?;
        let job = match &standing.release {
            Some(release) if standing.stage < Stage::Migrated => {
                let kubectl = |verb: &str| invocation.kubectl(verb, &release.namespace);
                job::unfinished(&self.cluster, &release.namespace, kubectl).await?
            }
            _ => None,
        };
        let lines = |severity| {
            let line = |Group { finding, objects, .. }: Group<'_>| {
                format!("{}: {}. {}", finding.rule, objects.listed(2), one_line(&finding.message))
            };
            groups(&report, |finding| !finding.topic.names_another_object())
                .into_iter()
                .filter(move |group| group.finding.severity == severity)
                .map(line)
        };
        let failed = report
            .objects
            .iter()
            .filter_map(|entry| Some(format!("{}: {}", entry.key, one_line(entry.error.as_ref()?))));
        let Next { why, command } = invocation.next(&Situation {
            standing: &standing,
            report: &report,
            pack: &self.cluster.pack,
            annotated: &self.annotated.borrow(),
            job: job.as_ref(),
            place: &place,
        });
        let mut warnings = Vec::new();
        if report.undecodable > 0 {
            warnings.push(format!(
                "The provider cannot start: {} object(s) are left to convert.",
                report.undecodable
            ));
        }
        if report.probe() == Probe::NotPermitted {
            warnings.push("The webhook was not tried: these credentials may not make a dry run.".to_owned());
        }
        warnings.extend(notes);
        warnings.extend(report.notes.clone());
        warnings.extend(lines(Severity::Warning));
        Ok(Status {
            place,
            provider: (!providers.is_empty())
                .then(|| join(providers.iter().map(|provider| one_line(text(&provider["spec"]["package"]))))),
            job,
            databases: if with_databases { Some(self.databases(&report).await?) } else { None },
            stage: standing.stage,
            milestones: self.milestones(standing.stage, &report),
            warnings,
            blockers: report.problems.iter().cloned().chain(lines(Severity::Error)).chain(failed).collect(),
            next: Some(Next { why: after_settings(standing.stage, &report, why), command }),
            undecodable: report.undecodable,
            summary: report.summary,
        })
    }

    fn milestones(&self, stage: Stage, report: &Report) -> Vec<Milestone> {
        let count =
            |states: &[State]| states.iter().filter_map(|state| report.summary.get(state)).sum::<usize>();
        let (left, all) =
            (count(&[State::Pending, State::Blocked, State::Failed]), report.summary.values().sum::<usize>());
        let is_upgraded = report.count_on(Side::Before) == 0 && report.count_on(Side::After) > 0;
        let and_hand_over =
            if self.cluster.pack.successions().next().is_some() { ", and move the databases" } else { "" };
        let migrate = match left {
            0 => format!("Convert what is stored{and_hand_over}"),
            _ => format!("Convert what is stored{and_hand_over}: {left} of {all} objects left"),
        };
        let milestones = [
            ("Install the webhook".to_owned(), stage > Stage::NotLive),
            ("Take every decision".to_owned(), stage > Stage::NoProvider && !report.needs_a_person()),
            ("Upgrade the provider".to_owned(), is_upgraded),
            (migrate, stage >= Stage::Migrated),
            (
                "Convert the sources".to_owned(),
                stage >= Stage::Finishing || (stage == Stage::Migrated && !report.has_old_sources()),
            ),
            ("Finish".to_owned(), stage == Stage::Finished),
        ];
        milestones.into_iter().map(|(what, done)| Milestone { what, done }).collect()
    }

    /// Adds a problem if the Provider has management policies off, or if the rules do not cover every difference
    /// between the installed CRDs and `new_release`.
    async fn check_before_upgrade(
        &self,
        providers: &[Value],
        new_release: Option<&Release>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let (cluster, pack) = (&self.cluster, &*self.cluster.pack);
        // Only moving a database to a new kind needs management policies.
        let replaces_a_kind = pack.successions().next().is_some();
        for provider in providers.iter().filter(|_| replaces_a_kind) {
            report.problems.extend(cluster.config_without_policies(provider).await?.map(|name| {
                format!(
                    "The DeploymentRuntimeConfig {name:?} turns management policies off, and `migrate` needs them. Take \
                     that setting out."
                )
            }));
        }
        let Some(new_release) = new_release else { return Ok(()) };
        let mut installed = Release::default();
        let mut crds = pin!(cluster.list(Collection::crds(), None));
        // The provider's CRDs are those whose API group ends in the same domain as the pack's first group.
        let domain =
            pack.groups().next().and_then(|kind| kind.group.split_once('.')).map_or("", |(_, domain)| domain);
        while let Some(mut crd) = crds.try_next().await? {
            if text(&crd["spec"]["group"]).ends_with(domain) {
                // The items of a built-in kind's list have no `kind`.
                crd["kind"] = "CustomResourceDefinition".into();
                installed.add(&crd).map_err(anyhow::Error::msg)?;
            }
        }
        report.problems.extend(verify(pack, &installed, new_release).first_problem().map(|problem| {
            format!(
                "The rules do not cover that release of the provider, so do not upgrade to it. {problem}. `{TOOL} rules \
                 verify` with the old and the new package lists every problem."
            )
        }));
        Ok(())
    }
}
