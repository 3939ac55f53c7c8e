//! Chooses the next step that `status` prints for each stage of the upgrade: a reason, and a command line to copy.
//! A decision is the user's consent to a change that loses something. The pack is the set of conversion rules.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use linode_migrate_core::base::names::{ACCEPT, TOOL};
use linode_migrate_core::base::{ObjectKey, one_line};
use linode_migrate_core::findings::registry::{LOST_REFERENCE, UNDONE};
use linode_migrate_core::findings::{Finding, Topic};
use linode_migrate_core::rules::{Acceptance, Pack};
use serde::Serialize;

use super::job::{Job, JobState};
use super::place::Place;
use super::report::{Entry, Report, State};
use super::stage::{ClusterStanding, Stage};

const CHART_DIR: &str = "migrate-chart";
/// This much text fits on the `status` screen below the milestones.
const MAX_ADVICE_BYTES: usize = 620;

#[derive(Serialize)]
pub struct Next {
    pub why: String,
    pub command: Option<String>,
}

/// What the next step depends on.
#[derive(Clone, Copy)]
pub(super) struct Situation<'s> {
    pub standing: &'s ClusterStanding,
    pub report: &'s Report,
    pub pack: &'s Pack,
    /// The decisions that are accepted in objects' annotations.
    pub annotated: &'s BTreeSet<Acceptance>,
    pub job: Option<&'s Job>,
    pub place: &'s Place,
}

/// The options that the user gave, which the next command needs too.
#[derive(Clone, Default)]
pub struct Invocation {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub pack: Option<String>,
    pub decisions: Option<PathBuf>,
}

/// The flag and its shell-quoted value, after a space. Empty if there is no value.
fn option(flag: &str, value: Option<impl AsRef<Path>>) -> String {
    let word = |value: String| shlex::try_quote(&value).map_or_else(|_| String::new(), Into::into);
    value.map_or_else(String::new, |path| {
        format!(" {flag} {}", word(one_line(&path.as_ref().display().to_string())))
    })
}

impl Invocation {
    fn on_files(&self, command: &str) -> String {
        let (pack, decisions) =
            (option("--pack", self.pack.as_ref()), option("--decisions", self.decisions.as_ref()));
        format!("{TOOL} {command}{pack}{decisions}")
    }

    /// A `convert` command line. That command cannot read the decisions in the chart or on an object, so they are
    /// passed as flags. The chart's are left out if the user gave a decisions file.
    fn convert(&self, options: &str, Situation { pack, annotated, .. }: &Situation<'_>) -> String {
        let decided = &pack.decided;
        let decision = |accepted: &Acceptance| option("--decision", Some(accepted.to_string()));
        let entries = decided.entries.iter().map(|entry| option("--map", Some(entry.to_string())));
        let of_chart =
            entries.chain(decided.accepted.iter().map(decision)).filter(|_| self.decisions.is_none());
        let mut lines = vec![self.on_files(&format!("convert {options} ."))];
        lines.extend(of_chart.chain(annotated.iter().map(decision)));
        lines.join(" \\\n ")
    }

    /// A kubectl command line for this cluster. `verb` includes its arguments, as in `logs job/NAME`.
    pub(super) fn kubectl(&self, verb: &str, namespace: &str) -> String {
        format!("kubectl {verb}{}{}", option("-n", Some(namespace)), self.cluster("--context"))
    }

    fn cluster(&self, context_flag: &str) -> String {
        option("--kubeconfig", self.kubeconfig.as_ref()) + &option(context_flag, self.context.as_ref())
    }

    fn on_cluster(&self, command: &str) -> String {
        self.on_files(command) + &self.cluster("--context")
    }

    fn install(&self) -> String {
        let (mut steps, mut values) =
            (format!("{TOOL} chart {CHART_DIR} &&\n"), option("-f", self.decisions.as_ref()));
        if self.pack.is_some() {
            steps =
                format!("{steps}{TOOL} rules chart{} > pack.json &&\n", option("--pack", self.pack.as_ref()));
            values.push_str(" --set-file pack=pack.json");
        }
        format!(
            "{steps}helm install {TOOL} {CHART_DIR} -n {TOOL} \\\n  \
             --create-namespace --wait --set image.repository=\"${{IMAGE:?}}\"{values}{}",
            self.cluster("--kube-context")
        )
    }

    /// Picks the next step. Within a stage, the first matching arm wins.
    pub(super) fn next(&self, situation: &Situation<'_>) -> Next {
        let Situation { standing, report, job, place, .. } = *situation;
        let backup = backup_name(place);
        let run = |why: &str, command| Next { why: why.to_owned(), command: Some(command) };
        let helm = |verb: &str, rest: &str| {
            let release = standing.release.as_ref()?;
            let (name, namespace) =
                (option(verb, Some(&release.instance)), option("-n", Some(&release.namespace)));
            Some(format!("helm{name}{rest}{namespace}{}", self.cluster("--kube-context")))
        };
        match standing.stage {
            Stage::Unreachable | Stage::NoProvider => Next {
                why: "nothing, as the provider is not installed. Is this the right cluster?".to_owned(),
                command: None,
            },
            Stage::NotInstalled => {
                run("install the chart. Set IMAGE to your image's repository first.", self.install())
            }
            Stage::NotLive => match helm("upgrade", &format!(" {CHART_DIR}")) {
                Some(upgrade) if standing.is_unregistered => run(
                    "bring the webhooks back, unless you have given the upgrade up.",
                    format!("{TOOL} chart {CHART_DIR} &&\n{upgrade} --reuse-values"),
                ),
                _ => run(
                    "wait for the chart's Pods. If that lasts, read their log.",
                    self.on_cluster("status --wait ready"),
                ),
            },
            Stage::Downgraded | Stage::Upgraded if job.is_some_and(|job| job.state == JobState::Running) => {
                Next {
                    why: "wait for the Job, which is at work.".to_owned(),
                    command: job.map(|job| format!("{} --follow", job.log_command)),
                }
            }
            Stage::Downgraded => run("take the migration back.", self.on_cluster("rollback")),
            Stage::NeedsDecision => self.by_hand(situation, Finding::is_error),
            Stage::Ready if report.finds(|topic| topic == Topic::StillSet) => run(
                "in your Git repository, convert the removed fields. Then commit and apply.",
                self.convert("--only fields --write", situation),
            ),
            Stage::Ready if !Path::new(&backup).exists() => run(
                "save the originals, and read the plan.",
                self.on_cluster(&format!("plan --backup {backup}")),
            ),
            Stage::Ready => run(
                "if you have a second cluster, try the new release there with `rehearse`. Without one, `migrate` checks \
                 it before it touches a database. Then upgrade the provider, unless you just have: set its \
                 `spec.package`. This waits for the new CRDs.",
                self.on_cluster("status --wait upgraded"),
            ),
            Stage::Upgrading | Stage::Upgraded if report.provider_cannot_manage => run(
                "this release cannot manage the databases. Check the way back, then downgrade the provider.",
                self.on_cluster("rollback --dry-run"),
            ),
            Stage::Upgrading => {
                run("wait for the provider's other CRDs.", self.on_cluster("status --wait upgraded"))
            }
            Stage::Upgraded
                if report.needs_a_person()
                    && !report.has(State::Pending)
                    && !may_be_fixed_by_migrate(report) =>
            {
                self.by_hand(situation, Finding::is_error)
            }
            Stage::Upgraded if report.needs_a_person() => {
                run("migrate what can be, and read the remedy for what blocks.", self.on_cluster("migrate"))
            }
            Stage::Upgraded => run("migrate what is stored.", self.on_cluster("migrate")),
            Stage::Migrated if report.finds(|topic| topic == Topic::SourceDiffers) => {
                self.by_hand(situation, |finding| finding.topic == Topic::SourceDiffers)
            }
            Stage::Migrated if report.has_old_sources() => run(
                "in your Git repository, convert the rest with the command below. After it, `linode-migrate diff --write .` \
                 adds the settings that are live and missing from your files. Then commit and apply.",
                self.convert("--write", situation),
            ),
            Stage::Migrated if report.finds(|topic| topic == Topic::Deferred) => {
                self.by_hand(situation, |finding| finding.topic == Topic::Deferred)
            }
            Stage::Migrated => run(
                "finish the upgrade. This deletes no database. After it, neither `rollback` nor a Helm rollback to the old \
                 kinds works.",
                self.on_cluster("finish --backup last.json"),
            ),
            Stage::Finishing => run("`finish` was interrupted. Run it again.", self.on_cluster("finish")),
            Stage::Finished => match helm("uninstall", "") {
                Some(uninstall) => run("remove the chart.", uninstall),
                None => Next { why: "nothing. The upgrade is complete.".to_owned(), command: None },
            },
        }
    }
}

/// Includes the context's name, so that one directory can hold the backups of several clusters.
fn backup_name(place: &Place) -> String {
    let plain = |context: &String| context.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!(
        "before{}.json",
        place.context.as_ref().map(|context| format!("-{}", plain(context))).unwrap_or_default()
    )
}

/// Whether some finding calls for another `migrate`: a move to the new kind was undone, or a composite lost its
/// reference to a database.
fn may_be_fixed_by_migrate(report: &Report) -> bool {
    let mut findings = report.objects.iter().flat_map(|entry| &entry.findings);
    findings.any(|finding| [UNDONE.id, LOST_REFERENCE.id].contains(&&*finding.rule))
}

impl Invocation {
    /// The next step when no command of ours can make progress. It lists the report's problems, its errors, and the
    /// findings that `is_task` accepts, as far as they fit in `MAX_ADVICE_BYTES`.
    fn by_hand(
        &self,
        Situation { report, pack, .. }: &Situation<'_>,
        is_task: impl Fn(&Finding) -> bool,
    ) -> Next {
        let task = |key: &ObjectKey, finding: &Finding| {
            let Finding { rule, .. } = finding;
            if finding.is_error() && pack.decisions().any(|decision| decision == rule) {
                let annotate = format!(
                    "kubectl annotate {} {} {ACCEPT}={rule}{}",
                    key.kind,
                    key.name,
                    self.cluster("--context")
                );
                format!(
                    "{key}: {} To accept that, run `{annotate}`. `{TOOL} plan` has the other way.",
                    finding.message
                )
            } else {
                format!("{key}: {finding}")
            }
        };
        let findings = report.objects.iter().flat_map(|Entry { key, findings, error, .. }| {
            let findings =
                findings.iter().filter(|finding| is_task(finding)).map(|finding| task(key, finding));
            findings.chain(error.iter().map(move |error| format!("{key}: {error}")))
        });
        let (mut why, mut more) = ("this needs you.".to_owned(), 0);
        for (position, task) in report.problems.iter().cloned().chain(findings).enumerate() {
            if position == 0 || (more == 0 && why.len() + task.len() <= MAX_ADVICE_BYTES) {
                why = format!("{why}\n{}", one_line(&task));
            } else {
                more += 1;
            }
        }
        if more > 0 {
            why = format!("{why}\n`{TOOL} plan` shows {more} more.");
        }
        Next { why, command: None }
    }
}
