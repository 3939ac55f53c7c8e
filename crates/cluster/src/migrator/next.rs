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
use super::report::{Report, State};
use super::stage::{ClusterStanding, Stage};
use crate::client::Release;

const CHART_DIR: &str = "migrate-chart";
/// This much text fits on the `status` screen below the milestones.
const MAX_ADVICE_BYTES: usize = 620;

#[derive(Serialize)]
pub struct Next {
    pub why: String,
    pub command: Option<String>,
}

impl Next {
    fn run(why: &str, command: String) -> Self {
        Self { why: why.to_owned(), command: Some(command) }
    }

    fn without_command(why: &str) -> Self {
        Self { why: why.to_owned(), command: None }
    }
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

/// Quotes `value` as one word for a shell.
fn shell_word(value: &str) -> String {
    shlex::try_quote(&one_line(value)).unwrap_or_default().into_owned()
}

/// The flag and its shell-quoted value, after a space. Empty if there is no value.
fn option(flag: &str, value: Option<impl AsRef<Path>>) -> String {
    match value {
        Some(value) => format!(" {flag} {}", shell_word(&value.as_ref().display().to_string())),
        None => String::new(),
    }
}

// The command lines.
impl Invocation {
    /// A command line of ours, with the user's pack and decisions file.
    fn on_files(&self, command: &str) -> String {
        let pack = option("--pack", self.pack.as_ref());
        let decisions = option("--decisions", self.decisions.as_ref());
        format!("{TOOL} {command}{pack}{decisions}")
    }

    /// Like `on_files`, and with the user's cluster too.
    fn on_cluster(&self, command: &str) -> String {
        self.on_files(command) + &self.cluster_options("--context")
    }

    /// The options that select the user's cluster. kubectl and Helm have different names for `context_flag`.
    fn cluster_options(&self, context_flag: &str) -> String {
        option("--kubeconfig", self.kubeconfig.as_ref()) + &option(context_flag, self.context.as_ref())
    }

    /// A `convert` command line. That command cannot read the decisions in the chart or on an object, so they are
    /// passed as flags. The chart's are left out if the user gave a decisions file.
    fn convert(&self, options: &str, situation: &Situation<'_>) -> String {
        let decision_flag = |accepted: &Acceptance| option("--decision", Some(accepted.to_string()));
        let mut lines = vec![self.on_files(&format!("convert {options} ."))];
        if self.decisions.is_none() {
            let in_chart = &situation.pack.decided;
            lines.extend(in_chart.entries.iter().map(|entry| option("--map", Some(entry.to_string()))));
            lines.extend(in_chart.accepted.iter().map(decision_flag));
        }
        lines.extend(situation.annotated.iter().map(decision_flag));
        lines.join(" \\\n ")
    }

    /// A kubectl command line for this cluster. `verb` includes its arguments, as in `logs job/NAME`.
    pub(super) fn kubectl(&self, verb: &str, namespace: &str) -> String {
        format!("kubectl {verb}{}{}", option("-n", Some(namespace)), self.cluster_options("--context"))
    }

    /// The commands that write the chart to a directory, and install it from there.
    fn helm_install(&self) -> String {
        let mut commands = vec![format!("{TOOL} chart {CHART_DIR}")];
        let mut values = option("-f", self.decisions.as_ref());
        if self.pack.is_some() {
            commands.push(format!("{TOOL} rules chart{} > pack.json", option("--pack", self.pack.as_ref())));
            values.push_str(" --set-file pack=pack.json");
        }
        commands.push(format!(
            "helm install {TOOL} {CHART_DIR} -n {TOOL} \\\n  \
             --create-namespace --wait --set image.repository=\"${{IMAGE:?}}\"{values}{}",
            self.cluster_options("--kube-context")
        ));
        commands.join(" &&\n")
    }

    /// The commands that write the chart to a directory, and upgrade `release` from there.
    fn helm_upgrade(&self, release: &Release) -> String {
        format!(
            "{TOOL} chart {CHART_DIR} &&\nhelm upgrade {} {CHART_DIR} -n {}{} --reuse-values",
            shell_word(&release.instance),
            shell_word(&release.namespace),
            self.cluster_options("--kube-context")
        )
    }

    fn helm_uninstall(&self, release: &Release) -> String {
        format!(
            "helm uninstall {} -n {}{}",
            shell_word(&release.instance),
            shell_word(&release.namespace),
            self.cluster_options("--kube-context")
        )
    }
}

// The choice of the next step.
impl Invocation {
    /// Picks the next step. Within a stage, the first matching arm wins.
    pub(super) fn next(&self, situation: &Situation<'_>) -> Next {
        let Situation { standing, report, job, .. } = *situation;
        if matches!(standing.stage, Stage::Downgraded | Stage::Upgraded)
            && let Some(job) = job
            && job.state == JobState::Running
        {
            return Next::run("wait for the Job, which is at work.", format!("{} --follow", job.log_command));
        }
        match standing.stage {
            Stage::Unreachable | Stage::NoProvider => {
                Next::without_command("nothing, as the provider is not installed. Is this the right cluster?")
            }
            Stage::NotInstalled => Next::run(
                "install the chart. Set IMAGE to your image's repository first.",
                self.helm_install(),
            ),
            Stage::NotLive => match &standing.release {
                Some(release) if standing.is_unregistered => Next::run(
                    "bring the webhooks back, unless you have given the upgrade up.",
                    self.helm_upgrade(release),
                ),
                _ => Next::run(
                    "wait for the chart's Pods. If that lasts, read their log.",
                    self.on_cluster("status --wait ready"),
                ),
            },
            Stage::Downgraded => Next::run("take the migration back.", self.on_cluster("rollback")),
            Stage::NeedsDecision => self.by_hand(situation, Finding::is_error),
            Stage::Ready => self.next_when_ready(situation),
            Stage::Upgrading | Stage::Upgraded if report.provider_cannot_manage => Next::run(
                "this release cannot manage the databases. Check the way back, then downgrade the provider.",
                self.on_cluster("rollback --dry-run"),
            ),
            Stage::Upgrading => {
                Next::run("wait for the provider's other CRDs.", self.on_cluster("status --wait upgraded"))
            }
            Stage::Upgraded => self.next_when_upgraded(situation),
            Stage::Migrated => self.next_when_migrated(situation),
            Stage::Finishing => {
                Next::run("`finish` was interrupted. Run it again.", self.on_cluster("finish"))
            }
            Stage::Finished => match &standing.release {
                Some(release) => Next::run("remove the chart.", self.helm_uninstall(release)),
                None => Next::without_command("nothing. The upgrade is complete."),
            },
        }
    }

    fn next_when_ready(&self, situation: &Situation<'_>) -> Next {
        let backup = backup_name(situation.place);
        if situation.report.has_finding_on(Topic::StillSet) {
            Next::run(
                "in your Git repository, convert the removed fields. Then commit and apply.",
                self.convert("--only fields --write", situation),
            )
        } else if !Path::new(&backup).exists() {
            Next::run(
                "save the originals, and read the plan.",
                self.on_cluster(&format!("plan --backup {backup}")),
            )
        } else {
            Next::run(
                "if you have a second cluster, try the new release there with `rehearse`. Without one, `migrate` checks \
                 it before it touches a database. Then upgrade the provider, unless you just have: set its \
                 `spec.package`. This waits for the new CRDs.",
                self.on_cluster("status --wait upgraded"),
            )
        }
    }

    fn next_when_upgraded(&self, situation: &Situation<'_>) -> Next {
        let report = situation.report;
        if !report.needs_a_person() {
            return Next::run("migrate what is stored.", self.on_cluster("migrate"));
        }
        let would_migrate_help = report.has(State::Pending) || may_be_fixed_by_migrate(report);
        if would_migrate_help {
            Next::run("migrate what can be, and read the remedy for what blocks.", self.on_cluster("migrate"))
        } else {
            self.by_hand(situation, Finding::is_error)
        }
    }

    fn next_when_migrated(&self, situation: &Situation<'_>) -> Next {
        let report = situation.report;
        if report.has_finding_on(Topic::SourceDiffers) {
            self.by_hand(situation, |finding| finding.topic == Topic::SourceDiffers)
        } else if report.has_old_sources() {
            Next::run(
                "in your Git repository, convert the rest with the command below. After it, `linode-migrate diff --write .` \
                 adds the settings that are live and missing from your files. Then commit and apply.",
                self.convert("--write", situation),
            )
        } else if report.has_finding_on(Topic::Deferred) {
            self.by_hand(situation, |finding| finding.topic == Topic::Deferred)
        } else {
            Next::run(
                "finish the upgrade. This deletes no database. After it, neither `rollback` nor a Helm rollback to the old \
                 kinds works.",
                self.on_cluster("finish --backup last.json"),
            )
        }
    }

    /// The next step when no command of ours can make progress. It lists the report's problems, its errors, and the
    /// findings that `is_task` accepts, as far as they fit in `MAX_ADVICE_BYTES`.
    fn by_hand(&self, situation: &Situation<'_>, is_task: impl Fn(&Finding) -> bool) -> Next {
        let mut tasks = situation.report.problems.clone();
        for entry in &situation.report.objects {
            for finding in entry.findings.iter().filter(|finding| is_task(finding)) {
                tasks.push(self.task_text(situation.pack, &entry.key, finding));
            }
            if let Some(error) = &entry.error {
                tasks.push(format!("{}: {error}", entry.key));
            }
        }
        let mut why = "this needs you.".to_owned();
        for (shown, task) in tasks.iter().enumerate() {
            // The first task is always shown, however long it is.
            if shown > 0 && why.len() + task.len() > MAX_ADVICE_BYTES {
                why = format!("{why}\n`{TOOL} plan` shows {} more.", tasks.len() - shown);
                break;
            }
            why = format!("{why}\n{}", one_line(task));
        }
        Next { why, command: None }
    }

    /// Describes one finding on the object `key`. If a decision can settle it, this gives the command for that.
    fn task_text(&self, pack: &Pack, key: &ObjectKey, finding: &Finding) -> String {
        let rule = &finding.rule;
        let needs_decision = finding.is_error() && pack.decisions().any(|decision| decision == rule);
        if !needs_decision {
            return format!("{key}: {finding}");
        }
        let cluster = self.cluster_options("--context");
        let annotate = format!("kubectl annotate {} {} {ACCEPT}={rule}{cluster}", key.kind, key.name);
        format!(
            "{key}: {} To accept that, run `{annotate}`. `{TOOL} plan` has the other way.",
            finding.message
        )
    }
}

/// The file name for the backup. It includes the context, so that one directory can hold several clusters' backups.
fn backup_name(place: &Place) -> String {
    match &place.context {
        Some(context) => {
            format!("before-{}.json", context.replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
        }
        None => "before.json".to_owned(),
    }
}

/// Whether some finding calls for another `migrate`: a move to the new kind was undone, or a composite lost its
/// reference to a database.
fn may_be_fixed_by_migrate(report: &Report) -> bool {
    report.findings().any(|finding| finding.rule == UNDONE.id || finding.rule == LOST_REFERENCE.id)
}
