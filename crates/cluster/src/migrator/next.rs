//! The one command that comes next, as the user would type it.

use std::path::PathBuf;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::one_line;
use linode_migrate_core::findings::Topic;
use serde::Serialize;

use super::report::Report;
use super::stage::{ClusterStanding, Stage};

const CHART_DIR: &str = "migrate-chart";

#[derive(Serialize)]
pub struct Next {
    pub why: String,
    pub command: Option<String>,
}

/// The options that the user gave, which the next command needs too.
#[derive(Clone, Default)]
pub struct Invocation {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub pack: Option<String>,
    pub decisions: Option<PathBuf>,
}

fn option(flag: &str, value: Option<impl AsRef<std::path::Path>>) -> String {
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

    pub(super) fn next(&self, standing: &ClusterStanding, report: &Report) -> Next {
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
            Stage::Downgraded => run("take the migration back.", self.on_cluster("rollback")),
            Stage::NeedsDecision => {
                run("take each decision. The plan has the remedies.", self.on_cluster("plan"))
            }
            Stage::Ready if report.finds(|topic| topic == Topic::StillSet) => run(
                "in your Git repository, convert the removed fields. Then commit and apply.",
                self.on_files("convert --only fields --write ."),
            ),
            Stage::Ready => run(
                "save the originals and read the plan. Try the new release with `rehearse`, then upgrade the provider.",
                self.on_cluster("plan --backup before.json"),
            ),
            Stage::Upgrading | Stage::Upgraded if report.provider_cannot_manage => run(
                "this release cannot manage the databases. Check the way back, then downgrade the provider.",
                self.on_cluster("rollback --dry-run"),
            ),
            Stage::Upgrading => {
                run("wait for the provider's other CRDs.", self.on_cluster("status --wait upgraded"))
            }
            Stage::Upgraded if report.needs_a_person() => {
                run("migrate what can be, and read the remedy for what blocks.", self.on_cluster("migrate"))
            }
            Stage::Upgraded => run("migrate what is stored.", self.on_cluster("migrate")),
            Stage::Migrated if report.finds(|topic| topic == Topic::SourceDiffers) => {
                run("change the sources named above. The plan has each remedy.", self.on_cluster("plan"))
            }
            Stage::Migrated if report.has_old_sources() => run(
                "in your Git repository, convert the rest. See with `diff .` that nothing changes at Linode, then commit and apply.",
                self.on_files("convert --write ."),
            ),
            Stage::Migrated => run(
                "end the window. There is no rollback after this.",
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
