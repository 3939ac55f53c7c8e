//! `status`: where one cluster stands. Its JSON form is a stable interface: only add to it.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use linode_migrate_core::base::{join, one_line, text};
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::handover::Actor;
use serde::Serialize;

use super::Migrator;
use super::apps::after_settings;
use super::groups::{Group, groups};
use super::next::{Invocation, Next};
use super::report::{Report, State};
use super::stage::Stage;
use crate::client::{ApiError, Collection};

/// Which cluster is meant.
#[derive(Clone, Default, Serialize)]
pub struct Place {
    /// None inside a Pod.
    pub context: Option<String>,
    pub server: Option<String>,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts: Vec<_> =
            [&self.context, &self.server].into_iter().flatten().map(|part| one_line(part)).collect();
        f.write_str(&parts.join(" at "))
    }
}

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
    pub next: Option<Next>,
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
            next: None,
        }
    }
}

impl Migrator {
    /// `notes` are the caller's own warnings, which are shown with ours.
    pub async fn status(
        &self,
        place: Place,
        invocation: &Invocation,
        notes: Vec<String>,
    ) -> anyhow::Result<Status> {
        let report = self.survey(Actor::Migrator).await?.close("");
        let standing = self.standing(&report).await?;
        let lines = |severity| {
            let line = |Group { finding, objects, .. }: Group<'_>| {
                let line = format!("{}: {}", finding.rule, objects.listed(2));
                if finding.topic.names_another_object() {
                    format!("{line}. {}", finding.message)
                } else {
                    line
                }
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
        let Next { why, command } = invocation.next(&standing, &report);
        let mut warnings = Vec::new();
        if report.undecodable > 0 {
            warnings.push(format!(
                "The provider cannot start: {} object(s) are left to reshape.",
                report.undecodable
            ));
        }
        warnings.extend(notes);
        warnings.extend(report.notes.clone());
        warnings.extend(lines(Severity::Warning));
        Ok(Status {
            place,
            provider: self.provider_package().await?,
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
            if self.cluster.pack.successions().next().is_some() { ", and hand over" } else { "" };
        let migrate = match left {
            0 => format!("Convert what is stored{and_hand_over}"),
            _ => format!("Convert what is stored{and_hand_over}: {left} of {all} objects left"),
        };
        let milestones = [
            ("Install the chart, with the bridge live".to_owned(), stage > Stage::NotLive),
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

    async fn provider_package(&self) -> Result<Option<String>, ApiError> {
        let providers = self.cluster.list(Collection::new("pkg.crossplane.io/v1", None, "providers"), None);
        let packages = providers.map_ok(|provider| one_line(text(&provider["spec"]["package"])));
        let mut packages: Vec<_> = match packages.try_collect().await {
            Err(ApiError::Refused { code: 403, .. }) => Vec::new(),
            listed => listed?,
        };
        packages.retain(|package| package.contains(self.cluster.pack.provider()));
        Ok((!packages.is_empty()).then(|| join(packages)))
    }
}
