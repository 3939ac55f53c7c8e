//! Renders each source (a chart or kustomization, defined by its anchor file) before and after the planned edits. The
//! edits are "proved" if each rendered object is then either converted correctly or unchanged. If the proof fails, they
//! are "held back": not written. Also reports old forms (fields and kinds that need conversion) that only show in the
//! rendered output. A variant is one choice of Helm values files.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use linode_migrate_core::base::{Location, is_sensitive_at, join};
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{Context, Remark, mentions, names_rule, proof};
use linode_migrate_core::findings::registry::{
    HELD_BACK, NOT_PROVED, NOT_RENDERED, RENDERS_DIFFERENTLY, UNCHECKED_VALUE,
};
use linode_migrate_core::findings::{Finding, Severity};
use linode_migrate_core::syntax::Lines;
use rayon::prelude::*;
use serde_json::Value;

use super::chart::HelmOptions;
use super::place::TextSearchCache;
use super::source::{Edits, Rendered, Request, Source, Variant, text_of};
use crate::chart_layout::chart_around;
use crate::examine::{ExaminedFile, Goal, LocatedRemark, Outcome};
use crate::input_file::InputFile;
use crate::kustomize_disk::Repository;

/// A remark about a place in a file, by its real path.
struct Placed {
    file: PathBuf,
    range: Range<usize>,
    remark: Remark,
}

/// The result of rendering one source with all its variants.
#[derive(Default)]
struct Verdict {
    /// Why the source's edits may not be written, or why it was not checked.
    failure: Option<Finding>,
    /// The source cannot be rendered, and the user has accepted `not-rendered`.
    is_waived: bool,
    /// The templates that produce output in at least one variant.
    templates: HashSet<PathBuf>,
    /// The old forms in the output before the edits.
    old_before: Vec<Placed>,
    /// The old forms in the output after the edits. None if the source has no edits.
    old_after: Option<Vec<Placed>>,
}

struct Judge<'j, 'a> {
    context: &'j Context<'a>,
    repository: &'j Repository<'j, 'a>,
    helm: &'j HelmOptions,
}

/// Renders the sources that have edits or mention the rule pack's kinds. Adds the resulting findings to `outcomes`, and
/// removes the edits that are not proved.
pub fn judge(
    repository: &Repository<'_, '_>,
    helm: &HelmOptions,
    goal: Goal,
    sources: &[Source],
    outcomes: &mut Vec<Outcome>,
) {
    let judge = Judge { context: repository.context, repository, helm };
    let edits: Edits<'_> = outcomes
        .iter()
        .filter_map(|outcome| Some((outcome.input_file.real_path(), &*outcome.rewrite()?.new)))
        .collect();
    let verdict_on = |source| {
        let changed = judge.files_of(source).filter(|file| edits.contains_key(file));
        let changed: HashSet<_> = changed.map(Path::to_owned).collect();
        let is_checked = || {
            repository.is_input(&source.anchor)
                && !source.is_part_of_another
                && source.concerns(judge.context.pack)
        };
        (!changed.is_empty() || is_checked())
            .then(|| (source, judge.verdict(source, &edits, !changed.is_empty()), changed))
    };
    let verdicts: Vec<(&Source, _, _)> = sources.par_iter().filter_map(verdict_on).collect();
    let held = held_files(&verdicts);

    let mut files: HashMap<_, _> = outcomes
        .iter_mut()
        .filter_map(|Outcome { input_file, result }| Some((input_file.real_path(), result.as_mut().ok()?)))
        .collect();
    for (file, cause) in &held {
        if let Some(examined) = files.get_mut(file) {
            hold_back(examined, &repository.name(&cause.anchor));
        }
    }
    let mut added = Vec::new();
    for (source, verdict, changed) in &verdicts {
        let is_written = !changed.is_empty() && changed.iter().all(|file| !held.contains_key(&**file));
        for file in source.files() {
            let Some(examined) = files.get_mut(file) else { continue };
            examined.belongs_to_source = true;
            // The rendered values were checked, so `unchecked-value` no longer applies to this template.
            if verdict.templates.contains(file) {
                examined.findings.retain(|found| found.remark.finding.rule != UNCHECKED_VALUE.id);
            }
        }
        let listed =
            source.files().filter_map(|file| files.get(file)).flat_map(|examined| &examined.findings);
        let listed: Vec<_> = listed.map(|found| &found.remark).collect();
        let rendered = verdict.old_after.as_ref().filter(|_| is_written).unwrap_or(&verdict.old_before);
        let is_held = !changed.is_empty() && !is_written;
        let known = KnownFindings::new(&listed, goal, is_held);
        // Rendering drops the ignore comments, so look for them in the source's files.
        let texts = LazyCell::new(|| source.files().filter_map(text_of).collect::<Vec<_>>());
        let mut silenced = HashMap::new();
        let is_new = |Placed { remark, .. }: &&Placed| {
            let rule = &remark.finding.rule;
            let is_silenced = || texts.iter().any(|text| names_rule(text, rule));
            known.is_new(remark) && !*silenced.entry(rule.clone()).or_insert_with(is_silenced)
        };
        added.extend(
            rendered
                .iter()
                .filter(is_new)
                .map(|placed| (&*placed.file, placed.range.clone(), as_unfixable_error(&placed.remark))),
        );
        added.extend(verdict.failure.iter().map(|failure| (&*source.anchor, 0..0, failure.clone().into())));
        if is_written && !source.is_part_of_another {
            added.extend(
                unproved(source, verdict, changed).map(|(file, finding)| (file, 0..0, finding.into())),
            );
        }
    }
    outcomes.extend(judge.outcomes_of(added));
}

/// Maps each changed file that must not be written to the source whose failure is the cause. A failure spreads to every
/// source that shares a changed file, transitively.
fn held_files<'v>(verdicts: &'v [(&'v Source, Verdict, HashSet<PathBuf>)]) -> HashMap<&'v Path, &'v Source> {
    let mut users: HashMap<&Path, Vec<usize>> = HashMap::new();
    for (index, (.., changed)) in verdicts.iter().enumerate() {
        for file in changed {
            users.entry(file).or_default().push(index);
        }
    }
    let failed = verdicts.iter().enumerate().filter(|(_, (_, verdict, _))| verdict.failure.is_some());
    let mut waiting: Vec<_> = failed.map(|(index, (source, ..))| (index, *source)).rev().collect();
    let (mut held, mut visited) = (HashMap::new(), HashSet::new());
    while let Some((index, cause)) = waiting.pop() {
        if visited.contains(&index) {
            continue;
        }
        let (.., changed) = &verdicts[index];
        for file in changed {
            held.entry(&**file).or_insert(cause);
            waiting.extend(users.remove(&**file).into_iter().flatten().map(|user| (user, cause)));
        }
        visited.insert(index);
    }
    held
}

/// Drops a file's edit, marks its findings as unfixable, and adds a finding that names the failed source.
fn hold_back(examined: &mut ExaminedFile, anchor: &str) {
    examined.rewrite = None;
    let Some(first) = examined.findings.iter().find(|found| found.remark.fixable) else { return };
    let message =
        format!("This file is left unchanged: it is tied to {anchor}, whose conversion is not proved.");
    let finding = HELD_BACK.finding(Location::default(), message, "Settle the error there, and run again.");
    examined.findings.push(LocatedRemark { remark: finding.into(), excerpt: first.excerpt.clone() });
    for found in &mut examined.findings {
        found.remark.fixable = false;
    }
}

/// The rules with an unfixable finding in a source's own files. Their findings in the output are not repeated.
struct KnownFindings<'r> {
    rules: HashSet<&'r str>,
    rules_of_errors: HashSet<&'r str>,
    /// The output was rendered without the planned edits. Those edits may fix the warnings, so only errors count.
    has_pending_edits: bool,
}

impl<'r> KnownFindings<'r> {
    fn new(listed: &[&'r Remark], goal: Goal, is_held: bool) -> Self {
        let unfixable = || listed.iter().filter(|remark| !remark.fixable).map(|remark| &remark.finding);
        Self {
            rules: unfixable().map(|finding| &*finding.rule).collect(),
            rules_of_errors: unfixable()
                .filter(|finding| finding.is_error())
                .map(|finding| &*finding.rule)
                .collect(),
            has_pending_edits: is_held
                || (goal == Goal::Findings && listed.iter().any(|remark| remark.fixable)),
        }
    }

    fn is_new(&self, Remark { finding, .. }: &Remark) -> bool {
        if finding.is_error() {
            !self.rules_of_errors.contains(&*finding.rule)
        } else {
            !self.has_pending_edits && !self.rules.contains(&*finding.rule)
        }
    }
}

/// `convert` cannot fix an old form that only shows in the output, so the user has to.
fn as_unfixable_error(remark: &Remark) -> Remark {
    Remark {
        finding: remark.finding.clone().with_severity(Severity::Error),
        fixable: false,
        ..remark.clone()
    }
}

/// Warnings for edits that are written without proof: in a template that no variant renders, or in a waived source.
fn unproved<'v>(
    source: &'v Source,
    verdict: &'v Verdict,
    changed: &'v HashSet<PathBuf>,
) -> impl Iterator<Item = (&'v Path, Finding)> {
    let warning = |message: &str, fix: &str| NOT_PROVED.finding(Location::default(), message, fix);
    let is_unrendered = |file: &&PathBuf| {
        let is_partial = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"));
        let is_template = chart_around(file).is_some() && !is_partial;
        source.takes_values() && !verdict.is_waived && is_template && !verdict.templates.contains(*file)
    };
    let templates = changed.iter().filter(is_unrendered).map(move |file| {
        let message = "No values file renders this template, so its edit is not proved.";
        (&**file, warning(message, "Run `check` with `--values` and a file that turns it on."))
    });
    let waived = verdict.is_waived.then(|| {
        let message = "This source cannot be rendered here, so its edits are not proved.";
        (
            &*source.anchor,
            warning(message, "Render it yourself, and compare the result with the earlier one."),
        )
    });
    templates.chain(waived)
}

fn objects(documents: &[Rendered]) -> Result<Vec<Value>, String> {
    Ok(documents.iter().map(Rendered::objects).collect::<Result<Vec<_>, _>>()?.concat())
}

impl Judge<'_, '_> {
    fn files_of<'s>(&'s self, source: &'s Source) -> impl Iterator<Item = &'s Path> {
        let values = self.helm.values.iter().filter(|_| source.takes_values());
        source.files().chain(values.map(PathBuf::as_path))
    }

    fn render(&self, source: &Source, variant: &Variant, edits: &Edits<'_>) -> Result<Vec<Rendered>, String> {
        let (release, namespace) = (self.helm.release.as_deref(), self.helm.namespace.as_deref());
        source.render(&Request { pack: self.context.pack, edits, variant, release, namespace })
    }

    /// Names the variant in a message, such as ` with values-prod.yaml`. Empty for the default values.
    fn with_clause(&self, variant: &Variant) -> String {
        let names = variant.0.iter().map(|file| self.repository.name(file));
        if variant.0.is_empty() { String::new() } else { format!(" with {}", join(names)) }
    }

    /// Renders each variant without the edits. If `is_changed`, also proves the edits for each, until one fails.
    fn verdict(&self, source: &Source, edits: &Edits<'_>, is_changed: bool) -> Verdict {
        let variants = source.variants(&self.helm.values);
        let mut renderings: Vec<_> = variants
            .par_iter()
            .map(|variant| (variant, self.render(source, variant, &Edits::new())))
            .collect();
        // The first variant has only the defaults. Ignore its failure if another renders: a chart may require values.
        if renderings[0].1.is_err() && renderings.iter().any(|(_, rendering)| rendering.is_ok()) {
            renderings.retain(|(variant, _)| !variant.0.is_empty());
        }
        let mut verdict = Verdict { old_after: is_changed.then(Vec::new), ..Verdict::default() };
        let mut words = TextSearchCache::default();
        for (variant, rendering) in renderings {
            let with_old_forms = rendering
                .and_then(|before| Ok((self.old_forms(source, variant, &before, &mut words)?, before)));
            let (old_forms, before) = match with_old_forms {
                Ok(rendered) => rendered,
                Err(reason) => {
                    self.not_rendered(source, variant, &reason, &mut verdict);
                    continue;
                }
            };
            verdict.old_before.extend(old_forms);
            verdict.templates.extend(before.iter().filter_map(|document| document.template.clone()));
            // Skip the proof if there are no edits, or if an earlier variant has failed it.
            let Some(old_after) = verdict.old_after.as_mut().filter(|_| verdict.failure.is_none()) else {
                continue;
            };
            match self.prove(source, variant, edits, &before, &mut words) {
                Ok(left) => old_after.extend(left),
                Err(fault) => {
                    let message = format!(
                        "The conversion would change what this renders{}. {fault}",
                        self.with_clause(variant)
                    );
                    let fix = "Nothing in it is changed. Settle what is named by hand, and run again.";
                    verdict.failure = Some(RENDERS_DIFFERENTLY.finding(Location::default(), message, fix));
                }
            }
        }
        verdict
    }

    fn not_rendered(&self, source: &Source, variant: &Variant, reason: &str, verdict: &mut Verdict) {
        if self.context.for_text(&text_of(&source.anchor).unwrap_or_default()).accepts(NOT_RENDERED.id) {
            verdict.is_waived = true;
        } else if !source.is_part_of_another && verdict.failure.is_none() {
            let message = format!("This cannot be rendered{}: {reason}.", self.with_clause(variant));
            let fix = format!(
                "Until it can, it is neither checked in full nor changed. To go on without that, pass `--accept \
                 {NOT_RENDERED}`, and run `check` on its rendered output."
            );
            verdict.failure = Some(NOT_RENDERED.finding(Location::default(), message, fix));
        }
    }

    /// Renders with the edits, and compares with `before`. Returns the old forms that remain, or why the proof fails.
    fn prove(
        &self,
        source: &Source,
        variant: &Variant,
        edits: &Edits<'_>,
        before: &[Rendered],
        words: &mut TextSearchCache,
    ) -> Result<Vec<Placed>, String> {
        let broken = |reason: String| format!("Afterwards {reason}.");
        let after = self.render(source, variant, edits).map_err(broken)?;
        let (old, new) = (objects(before).map_err(broken)?, objects(&after).map_err(broken)?);
        // `first_fault` ignores fields that differ between its two originals. Passing `old` twice ignores none.
        // A difference may be a random value, such as a password. Render the original again to find and ignore those.
        if proof::first_fault(self.context, &old, &old, &new).is_some() {
            let again = self
                .render(source, variant, &Edits::new())
                .and_then(|again| objects(&again))
                .map_err(broken)?;
            if let Some(fault) = proof::first_fault(self.context, &old, &again, &new) {
                return Err(fault);
            }
        }
        self.old_forms(source, variant, &after, words).map_err(broken)
    }

    /// Finds the old forms in rendered documents. Each is reported at the first place in the source's files that has
    /// its value, or else its key, or else at the top of the template or the anchor.
    fn old_forms(
        &self,
        source: &Source,
        variant: &Variant,
        documents: &[Rendered],
        words: &mut TextSearchCache,
    ) -> Result<Vec<Placed>, String> {
        let mut placed = Vec::new();
        let default_values = source.anchor.with_file_name("values.yaml");
        let all_files: Vec<_> = [&*source.anchor].into_iter().chain(source.files()).collect();
        for document in
            documents.iter().filter(|document| mentions::is_relevant(self.context.pack, &document.text))
        {
            let template = document.template.as_deref();
            // Search a chart's values files in Helm's order of precedence, and then the template.
            let files: Vec<_> = if source.takes_values() {
                variant
                    .0
                    .iter()
                    .rev()
                    .chain([&default_values])
                    .map(PathBuf::as_path)
                    .chain(template)
                    .collect()
            } else {
                all_files.clone()
            };
            // A template can accept a decision in a comment.
            let accepting = self.context.for_text(&document.text);
            for object in document.objects()? {
                for mut remark in proof::remarks(&accepting, &object) {
                    let at = &remark.finding.path;
                    let value = at.get(&object).and_then(Value::as_str).filter(|_| !is_sensitive_at(at));
                    let found = value.and_then(|value| words.find(value, &files));
                    let found = found.or_else(|| words.find(at.pattern().leaf(), &files));
                    let (file, range) = found.unwrap_or((template.unwrap_or(&source.anchor), 0..0));
                    if [Some(file), template]
                        .into_iter()
                        .flatten()
                        .any(|file| self.repository.inputs.excludes_file(file))
                    {
                        continue;
                    }
                    let anchor = self.repository.name(&source.anchor);
                    remark.finding.message = format!(
                        "As {anchor} renders{}, {}",
                        self.with_clause(variant),
                        remark.finding.message
                    );
                    placed.push(Placed { file: file.to_owned(), range, remark });
                }
            }
        }
        Ok(placed)
    }

    /// Groups the remarks into one outcome for each file, without duplicates.
    fn outcomes_of(&self, remarks: Vec<(&Path, Range<usize>, Remark)>) -> Vec<Outcome> {
        let (mut by_file, mut seen) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
        for (file, range, remark) in remarks {
            let Finding { rule, path, fix, .. } = &remark.finding;
            // Several variants can produce the same finding.
            if seen.insert((file, range.start, rule.clone(), path.clone(), fix.clone())) {
                by_file.entry(file).or_default().push((range, remark));
            }
        }
        let outcome = |(file, remarks): (&Path, Vec<(Range<usize>, Remark)>)| {
            let text = text_of(file).unwrap_or_default();
            let lines = Lines::of(&text);
            let located = remarks
                .into_iter()
                .map(|(range, remark)| LocatedRemark { excerpt: lines.excerpt(&range), remark });
            let input_file = self.repository.inputs.input_file_of(file);
            Outcome {
                input_file: input_file
                    .unwrap_or_else(|| InputFile::outside(self.repository.name(file), file)),
                result: Ok(ExaminedFile { findings: located.collect(), ..ExaminedFile::default() }),
            }
        };
        by_file.into_iter().map(outcome).collect()
    }
}
