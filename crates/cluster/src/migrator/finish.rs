//! `finish`: checks that nothing depends on this tool any more (`finish_checks.rs`), asks for confirmation, and removes
//! what the tool added (`removal.rs`). It runs on the upgraded provider after `migrate`, or on the old provider after
//! `rollback`. A `Succession` pairs a replaced kind with its new kind.

use std::str::FromStr;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{ObjectKey, join, one_line};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::rules::{Pack, Succession};

use super::Migrator;
use super::removal::InstalledProvider;
use super::report::{Report, State};

/// The warning for a `finish` on the old provider.
const NOT_UPGRADED_WARNING: &str = "The provider is not upgraded, and without the chart an upgrade loses values and \
                                    leaves databases unmanaged. Install the chart again before you upgrade.";

/// The options of `finish`.
pub struct FinishOptions {
    /// Whether to delete the CRDs of the replaced kinds. None means yes if the provider is upgraded, as it then no
    /// longer reconciles those kinds.
    pub remove_crds: Option<bool>,
    /// `--ignore-sources`: the user confirms that no source (a manifest, Helm release or composite) declares an old
    /// kind or field any more.
    pub ignores_all_sources: bool,
    /// `--ignore-source-of`: the same confirmation, for these objects only.
    pub objects_with_ignored_source: Vec<KindAndName>,
    pub dry_run: bool,
}

/// An object as a user names it: `KIND/NAME`.
#[derive(Clone)]
pub struct KindAndName {
    pub(super) kind: String,
    pub(super) name: String,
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
    pub(super) fn matches(&self, key: &ObjectKey) -> bool {
        self.kind.eq_ignore_ascii_case(&key.kind) && self.name == key.name
    }
}

impl Migrator {
    /// Runs `finish`. It stops without a change if something blocks it, in a dry run, or if `confirm` returns false.
    /// `confirm` is called with a description of what will be deleted.
    pub async fn finish(
        &self,
        options: FinishOptions,
        confirm: impl FnOnce(&str) -> std::io::Result<bool>,
    ) -> anyhow::Result<Report> {
        let crds = self.cluster.read_crds().await?;
        let provider = InstalledProvider::detect(&self.cluster.pack, &crds);
        let removes_crds = provider == InstalledProvider::Upgraded && options.remove_crds.unwrap_or(true);

        let mut report = self.check_for_blockers(provider, &options).await?;
        if report.has_work_left() {
            let remedy = match provider {
                InstalledProvider::Old => {
                    format!("Deal with what is left above with `{TOOL} rollback` or by hand")
                }
                InstalledProvider::Upgraded => "Deal with what is left above".to_owned(),
            };
            let next = format!("nothing was changed. {remedy}, then run `{TOOL} finish` again.");
            return Ok(report.with_next_step(next));
        }
        if options.dry_run {
            let warning = warning_if_not_upgraded(provider);
            return Ok(report.with_next_step(format!("nothing is left, so run `{TOOL} finish`.{warning}")));
        }
        if !confirm(&self.confirmation_prompt(&report, removes_crds))? {
            report.problems.push("It was not confirmed.".to_owned());
            let next = format!("nothing was changed. When you are ready, run `{TOOL} finish` again.");
            return Ok(report.with_next_step(next));
        }
        self.remove_and_report(provider, removes_crds, &crds).await
    }

    /// Runs the removal, and returns a new report that lists only what the removal did.
    async fn remove_and_report(
        &self,
        provider: InstalledProvider,
        removes_crds: bool,
        crds: &Crds,
    ) -> anyhow::Result<Report> {
        let mut report = Report::new(&self.cluster.pack, crds);
        self.remove_everything(provider, removes_crds, &mut report).await?;
        if report.has_work_left() {
            return Ok(report.with_next_step(format!("run `{TOOL} finish` again.")));
        }
        let uninstall = self.uninstall_command().await?;
        let warning = warning_if_not_upgraded(provider);
        Ok(report.with_next_step(format!("uninstall the chart with `{uninstall}`.{warning}")))
    }

    /// The command that uninstalls our chart. It names the Helm release if that can be found.
    async fn uninstall_command(&self) -> anyhow::Result<String> {
        Ok(match self.our_releases().await?.first() {
            Some(release) => {
                one_line(&format!("helm uninstall {} -n {}", release.helm_release_name, release.namespace))
            }
            None => "helm uninstall".to_owned(),
        })
    }

    /// Describes what `finish` will delete, for the user to confirm.
    fn confirmation_prompt(&self, report: &Report, removes_crds: bool) -> String {
        let pack = &self.cluster.pack;
        let mut lines = vec![
            "This deletes our webhooks, policies and annotations, and the values kept for a rollback."
                .to_owned(),
        ];
        if let Some(count) = report.summary.get(&State::Released) {
            lines.push(format!("It deletes {count} old object(s) that no longer manage anything."));
        }
        if let Some(first_succession) = pack.successions().next() {
            // What messages call the cloud resource, such as "database".
            let noun = &first_succession.replace.noun;
            lines.extend(sentence_on_obsolete_crds(pack, report, removes_crds, noun));
            lines.push(format!(
                "It deletes no {noun}. Afterwards, the object of a {noun} can be deleted without an annotation."
            ));
        }
        lines.join("\n")
    }
}

/// `NOT_UPGRADED_WARNING` after a space, or an empty string on the upgraded provider.
fn warning_if_not_upgraded(provider: InstalledProvider) -> String {
    match provider {
        InstalledProvider::Old => format!(" {NOT_UPGRADED_WARNING}"),
        InstalledProvider::Upgraded => String::new(),
    }
}

/// Says what becomes of the replaced kinds' CRDs. None if the upgrade has left no such CRD behind.
fn sentence_on_obsolete_crds(pack: &Pack, report: &Report, removes_crds: bool, noun: &str) -> Option<String> {
    let obsolete: Vec<_> =
        pack.successions().filter(|succession| has_obsolete_crd(report, *succession)).collect();
    let old_kinds = join(obsolete.iter().map(|succession| &succession.old.name));
    let new_kinds = join(obsolete.iter().map(|succession| &succession.new.name));
    if old_kinds.is_empty() {
        return None;
    }
    Some(if removes_crds {
        format!(
            "It deletes the CRDs of {old_kinds}. A manifest or a Helm revision with such a kind then fails."
        )
    } else {
        format!(
            "The CRDs of {old_kinds} stay. A rollback to such a kind can then delete the {new_kinds} \
             object, and its {noun}."
        )
    })
}

/// Whether the replaced kind's CRD is still installed although the provider is upgraded. Its `side` says both: it is
/// None for a missing CRD, and `After` once the provider is upgraded.
fn has_obsolete_crd(report: &Report, succession: Succession<'_>) -> bool {
    let name = succession.old.crd_name();
    report.crds.iter().any(|crd| crd.name == name && crd.side == Some(Side::After))
}
