//! Chooses the next step that `status` prints for each stage of the upgrade: a reason, and a command line to copy.
//! Start at `Invocation::next_step`. The helpers that build the command lines follow it.
//!
//! A finding is a note, warning or error about one object. A decision is the user's consent to a change that loses
//! something. The pack is the set of conversion rules. A `ChartRelease` is an installation of our Helm chart.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use linode_migrate_core::base::names::{ACCEPT, TOOL};
use linode_migrate_core::base::{ObjectKey, one_line};
use linode_migrate_core::findings::registry::{LOST_REFERENCE, UNDONE};
use linode_migrate_core::findings::{Finding, Topic};
use linode_migrate_core::rules::{Acceptance, Pack};
use serde::Serialize;

use super::address::ClusterAddress;
use super::job::{Job, JobState};
use super::report::{Report, State};
use super::stage::{DetectedStage, Stage};
use crate::client::ChartRelease;

const CHART_DIR: &str = "migrate-chart";
/// This much text fits on the `status` screen below the milestones.
const MAX_ADVICE_BYTES: usize = 620;

#[derive(Serialize)]
pub struct Next {
    pub why: String,
    pub command: Option<String>,
}

impl Next {
    fn with_command(why: &str, command: String) -> Self {
        Self { why: why.to_owned(), command: Some(command) }
    }

    fn without_command(why: &str) -> Self {
        Self { why: why.to_owned(), command: None }
    }
}

/// What the next step depends on.
#[derive(Clone, Copy)]
pub(super) struct Situation<'s> {
    pub detected: &'s DetectedStage,
    pub report: &'s Report,
    pub pack: &'s Pack,
    /// The decisions that are accepted in objects' annotations.
    pub annotated_decisions: &'s BTreeSet<Acceptance>,
    /// The chart's Job, if it is running or has failed.
    pub job: Option<&'s Job>,
    pub address: &'s ClusterAddress,
}

/// The options that the user gave, which the next command needs too.
#[derive(Clone, Default)]
pub struct Invocation {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub pack: Option<String>,
    pub decisions: Option<PathBuf>,
}

// The choice of the next step.
impl Invocation {
    /// Picks the next step. Within a stage, the first matching arm wins.
    pub(super) fn next_step(&self, situation: &Situation<'_>) -> Next {
        let Situation { detected, report, job, .. } = *situation;
        if matches!(detected.stage, Stage::Downgraded | Stage::Upgraded)
            && let Some(job) = job
            && job.state == JobState::Running
        {
            return Next::with_command(
                "wait for the Job, which is at work.",
                format!("{} --follow", job.log_command),
            );
        }
        match detected.stage {
            Stage::Unreachable | Stage::NoProvider => {
                Next::without_command("nothing, as the provider is not installed. Is this the right cluster?")
            }
            Stage::NotInstalled => Next::with_command(
                "install the chart. Set IMAGE to your image's repository first.",
                self.helm_install(),
            ),
            Stage::NotLive => match &detected.chart {
                Some(release) if detected.lacks_webhook_configs => Next::with_command(
                    "bring the webhooks back, unless you have given the upgrade up.",
                    self.helm_upgrade(release),
                ),
                _ => Next::with_command(
                    "wait for the chart's Pods. If that lasts, read their log.",
                    self.cluster_command("status --wait ready"),
                ),
            },
            Stage::Downgraded => {
                Next::with_command("take the migration back.", self.cluster_command("rollback"))
            }
            Stage::NeedsDecision => self.manual_tasks(situation, Finding::is_error),
            Stage::Ready => self.next_when_ready(situation),
            Stage::Upgrading | Stage::Upgraded if report.provider_cannot_read_databases => {
                Next::with_command(
                    "this release cannot manage the databases. Check the way back, then downgrade the provider.",
                    self.cluster_command("rollback --dry-run"),
                )
            }
            Stage::Upgrading => Next::with_command(
                "wait for the provider's other CRDs.",
                self.cluster_command("status --wait upgraded"),
            ),
            Stage::Upgraded => self.next_when_upgraded(situation),
            Stage::Migrated => self.next_when_migrated(situation),
            Stage::Finishing => {
                Next::with_command("`finish` was interrupted. Run it again.", self.cluster_command("finish"))
            }
            Stage::Finished => match &detected.chart {
                Some(release) => Next::with_command("remove the chart.", self.helm_uninstall(release)),
                None => Next::without_command("nothing. The upgrade is complete."),
            },
        }
    }

    fn next_when_ready(&self, situation: &Situation<'_>) -> Next {
        let backup = backup_name(situation.address);
        // Some manifest still sets a field that the upgrade removes.
        if situation.report.has_finding_on(Topic::SourceSetsRemovedField) {
            Next::with_command(
                "in your Git repository, convert the removed fields. Then commit and apply.",
                self.convert_command("--only fields --write", situation),
            )
        } else if !Path::new(&backup).exists() {
            Next::with_command(
                "save the originals, and read the plan.",
                self.cluster_command(&format!("plan --backup {backup}")),
            )
        } else {
            Next::with_command(
                "if you have a second cluster, try the new release there with `rehearse`. Without one, `migrate` checks \
                 it before it touches a database. Then upgrade the provider, unless you just have: set its \
                 `spec.package`. This waits for the new CRDs.",
                self.cluster_command("status --wait upgraded"),
            )
        }
    }

    fn next_when_upgraded(&self, situation: &Situation<'_>) -> Next {
        let report = situation.report;
        if !report.needs_user_action() {
            return Next::with_command("migrate what is stored.", self.cluster_command("migrate"));
        }
        let would_migrate_help = report.has_object_in(State::Pending) || may_be_fixed_by_migrate(report);
        if would_migrate_help {
            Next::with_command(
                "migrate what can be, and read the remedy for what blocks.",
                self.cluster_command("migrate"),
            )
        } else {
            self.manual_tasks(situation, Finding::is_error)
        }
    }

    fn next_when_migrated(&self, situation: &Situation<'_>) -> Next {
        let report = situation.report;
        if report.has_finding_on(Topic::SourceDiffers) {
            // Some manifest differs from its live object in a way that `convert` cannot fix.
            self.manual_tasks(situation, |finding| finding.topic == Topic::SourceDiffers)
        } else if report.has_unconverted_sources() {
            Next::with_command(
                "in your Git repository, convert the rest with the command below. After it, `linode-migrate diff --write .` \
                 adds the settings that are live and missing from your files. Then commit and apply.",
                self.convert_command("--write", situation),
            )
        } else if report.has_finding_on(Topic::HandoverDeferred) {
            // The user has put off some database's move to the new kind.
            self.manual_tasks(situation, |finding| finding.topic == Topic::HandoverDeferred)
        } else {
            Next::with_command(
                "finish the upgrade. This deletes no database. After it, neither `rollback` nor a Helm rollback to the old \
                 kinds works.",
                self.cluster_command("finish --backup last.json"),
            )
        }
    }

    /// The next step when no command of ours can make progress. It lists the report's problems, its errors, and the
    /// findings that `is_task` accepts, as far as they fit in `MAX_ADVICE_BYTES`.
    fn manual_tasks(&self, situation: &Situation<'_>, is_task: impl Fn(&Finding) -> bool) -> Next {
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
        let needs_decision = finding.is_error() && pack.decision_ids().any(|decision| decision == rule);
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

/// Quotes `value` as one word for a shell.
fn shell_word(value: &str) -> String {
    shlex::try_quote(&one_line(value)).unwrap_or_default().into_owned()
}

/// The flag and its shell-quoted value, after a space. Empty if there is no value.
fn flag_if_set(flag: &str, value: Option<impl AsRef<Path>>) -> String {
    match value {
        Some(value) => format!(" {flag} {}", shell_word(&value.as_ref().display().to_string())),
        None => String::new(),
    }
}

// The command lines.
impl Invocation {
    /// A command line of ours, with the user's `--pack` and `--decisions`.
    fn file_command(&self, command: &str) -> String {
        let pack = flag_if_set("--pack", self.pack.as_ref());
        let decisions = flag_if_set("--decisions", self.decisions.as_ref());
        format!("{TOOL} {command}{pack}{decisions}")
    }

    /// Like `file_command`, and with the user's `--kubeconfig` and `--context` too.
    fn cluster_command(&self, command: &str) -> String {
        self.file_command(command) + &self.cluster_options("--context")
    }

    /// The options that select the user's cluster. kubectl and Helm have different names for `context_flag`.
    fn cluster_options(&self, context_flag: &str) -> String {
        flag_if_set("--kubeconfig", self.kubeconfig.as_ref())
            + &flag_if_set(context_flag, self.context.as_ref())
    }

    /// A `convert` command line. `convert` reads only files, so it cannot see the decisions in the chart's values or in
    /// objects' annotations. They are passed as flags. The chart's are left out if the user gave a decisions file.
    fn convert_command(&self, options: &str, situation: &Situation<'_>) -> String {
        let decision_flag = |accepted: &Acceptance| flag_if_set("--decision", Some(accepted.to_string()));
        let mut lines = vec![self.file_command(&format!("convert {options} ."))];
        if self.decisions.is_none() {
            // `entries` are the user's additions to the pack's lookup tables, such as that of the regions.
            let in_chart = &situation.pack.user_decisions;
            lines.extend(in_chart.entries.iter().map(|entry| flag_if_set("--map", Some(entry.to_string()))));
            lines.extend(in_chart.accepted.iter().map(decision_flag));
        }
        lines.extend(situation.annotated_decisions.iter().map(decision_flag));
        lines.join(" \\\n ")
    }

    /// A kubectl command line for this cluster. `verb` includes its arguments, as in `logs job/NAME`.
    pub(super) fn kubectl_command(&self, verb: &str, namespace: &str) -> String {
        format!("kubectl {verb}{}{}", flag_if_set("-n", Some(namespace)), self.cluster_options("--context"))
    }

    /// The commands that write the chart to a directory, and install it from there.
    fn helm_install(&self) -> String {
        let mut commands = vec![format!("{TOOL} chart {CHART_DIR}")];
        let mut values = flag_if_set("-f", self.decisions.as_ref());
        if self.pack.is_some() {
            commands
                .push(format!("{TOOL} rules chart{} > pack.json", flag_if_set("--pack", self.pack.as_ref())));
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
    fn helm_upgrade(&self, release: &ChartRelease) -> String {
        format!(
            "{TOOL} chart {CHART_DIR} &&\nhelm upgrade {} {CHART_DIR} -n {}{} --reuse-values",
            shell_word(&release.helm_release_name),
            shell_word(&release.namespace),
            self.cluster_options("--kube-context")
        )
    }

    fn helm_uninstall(&self, release: &ChartRelease) -> String {
        format!(
            "helm uninstall {} -n {}{}",
            shell_word(&release.helm_release_name),
            shell_word(&release.namespace),
            self.cluster_options("--kube-context")
        )
    }
}

/// The file name for the backup. It includes the context, so that one directory can hold several clusters' backups.
fn backup_name(address: &ClusterAddress) -> String {
    match &address.context {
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
