//! Converts the text of one file with the rules of the rule pack, and collects its findings. Writes nothing.
//!
//! Start at [`FileText::convert`]. YAML is parsed, its documents are converted (the result is a `Draft`), and the
//! differences are applied to the original text, which keeps comments and layout. HCL and Helm templates are edited as
//! text. Any other file is only searched for old fields and kinds. A finding (`Remark` in the code) is one reported
//! problem or change. It is "fixable" if `convert --write` makes the change.

use linode_migrate_core::base::{Object, is_sensitive_at};
use linode_migrate_core::documents::template::{ConvertedTemplate, Helpers};
use linode_migrate_core::documents::{self, Context, Draft, PlacedRemark, Remark};
use linode_migrate_core::syntax::{Excerpt, Lines, ParsedYaml, Unreadable, is_collection, template, yaml};
use serde_json::Value;

use super::chart_layout::chart_of_template;
use super::input_file::{InputFile, Language};
use super::krm;
use super::skipped::Reason;

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

/// What a command wants beside the findings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Nothing more: `check`.
    ReportOnly,
    /// The new text of each changed file: `convert --write` and `convert --diff`.
    EditFiles,
    /// Every manifest, converted or not, for standard output: plain `convert`, without `--write` or `--diff`.
    PrintYaml,
}

/// A remark with the line of the file that it is about.
pub struct LocatedRemark {
    pub remark: Remark,
    pub excerpt: Excerpt,
}

/// One file, and what examining it gave.
pub struct Outcome {
    pub input_file: InputFile,
    pub result: Result<ExaminedFile, Unreadable>,
}

impl Outcome {
    pub fn rewrite(&self) -> Option<&Rewrite> {
        self.result.as_ref().ok()?.rewrite.as_ref()
    }
}

/// A whole file, before and after.
pub struct Rewrite {
    /// None for a new file.
    pub old: Option<String>,
    pub new: String,
}

#[derive(Default)]
pub struct ExaminedFile {
    /// In the order of their lines.
    pub remarks: Vec<LocatedRemark>,
    /// For [`Goal::EditFiles`].
    pub rewrite: Option<Rewrite>,
    /// For [`Goal::PrintYaml`].
    pub stdout_text: Option<String>,
    pub skipped: Option<Reason>,
    /// The file was parsed as YAML, not just searched or converted as text.
    pub is_parsed: bool,
    /// The file belongs to a chart or a Kustomize tree. Such files are written as one group, so that none of those ends
    /// up half converted.
    pub is_written_in_group: bool,
    /// The named Helm templates that this file calls once it is rewritten.
    pub helpers: Helpers,
}

impl ExaminedFile {
    pub fn has_fixable_remark(&self) -> bool {
        self.remarks.iter().any(|located| located.remark.fixable)
    }
}

/// A text under examination.
pub struct FileText<'f, 'pack> {
    pub context: &'f Context<'pack>,
    pub goal: Goal,
    pub input_file: &'f InputFile,
    /// Includes the byte order mark.
    pub raw_text: &'f str,
}

/// Converts each document. A `ResourceList` (the input of a Kustomize or kpt function) can list lossy changes to
/// accept, as `--accept` does, and gets the findings added as its `results`.
pub fn convert_documents(context: &Context<'_>, parsed: &ParsedYaml) -> Draft {
    Draft::of(parsed, |document| {
        if !krm::is_resource_list(document) {
            return documents::convert(context, document);
        }
        // Ignore an unknown decision id here: `convert_ignoring_templates` reports it.
        let list_context = context.accepting(krm::accepted(document));
        let remarks = documents::convert(list_context.as_ref().unwrap_or(context), document);
        krm::add_results(document, &remarks);
        remarks
    })
}

/// Whether to skip the file if it turns out to be a backup, a rule pack or a report of this tool. Converting those
/// would spoil them, so they are accepted only where no file can change: on standard input, or named to plain
/// `convert`.
pub fn skips_backups_and_reports(goal: Goal, input_file: &InputFile) -> bool {
    match input_file {
        InputFile::Stdin => false,
        InputFile::Discovered(_) => true,
        InputFile::Named(_) | InputFile::Unlisted(..) => goal != Goal::PrintYaml,
    }
}

/// Whether the document is a backup, a rule pack or a report. Each contains the old names on purpose.
fn is_backup_pack_or_report(document: &Value) -> bool {
    document["formatVersion"].is_u64()
        && matches!(document.kind(), "" | "List")
        && ["items", "rules", "findings"].iter().any(|key| document[key].is_array())
}

fn has_objects(documents: &[Value]) -> bool {
    documents.iter().any(|document| !document.kind().is_empty())
}

impl FileText<'_, '_> {
    fn text(&self) -> &str {
        self.raw_text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(self.raw_text)
    }

    /// Converts a file that mentions the pack's kinds. If it is a chart's template, and does not parse or has a finding
    /// that blocks its conversion, it is converted as a Go template instead.
    pub fn convert(&self) -> Result<ExaminedFile, Unreadable> {
        let plain_result = self.convert_ignoring_templates();
        let is_convertible_as_yaml = plain_result.as_ref().is_ok_and(|examined| {
            examined.is_parsed && examined.remarks.iter().all(|located| !located.remark.blocks_conversion())
        });
        // Plain `convert` rewrites no template, because a converted template may call named templates in a new file,
        // and printed YAML has no place for that file.
        if is_convertible_as_yaml || self.goal == Goal::PrintYaml || !self.is_chart_template() {
            return plain_result;
        }
        let ConvertedTemplate { text: edited, helpers, remarks } =
            documents::template::convert(self.context, self.text());
        // If treating it as a template gives no edit either, prefer the findings from its parsed YAML.
        if edited.is_none() && plain_result.as_ref().is_ok_and(|examined| examined.is_parsed) {
            return plain_result;
        }
        Ok(ExaminedFile { helpers, is_written_in_group: true, ..self.result_from_text(edited, remarks) })
    }

    fn is_chart_template(&self) -> bool {
        self.text().contains("{{") && chart_of_template(self.input_file.real_path()).is_some()
    }

    /// Converts the file as HCL or YAML, giving `{{ ... }}` no special meaning. Other files, and YAML that fails to
    /// parse because of `{{ ... }}`, are only searched.
    fn convert_ignoring_templates(&self) -> Result<ExaminedFile, Unreadable> {
        let text = self.text();
        let language = self.input_file.language();
        if language == Language::Hcl {
            let (edited, remarks) = documents::convert_hcl_file(self.context, text);
            return Ok(self.result_from_text(edited, remarks));
        }
        if language == Language::Other && self.input_file.is_discovered() {
            return Ok(self.search_only());
        }

        // What remains is YAML, or a file with another extension that the user named, which may hold manifests too.
        let parsed = match ParsedYaml::parse(text) {
            Ok(parsed) => parsed,
            Err(problem) => {
                let is_broken_yaml =
                    language == Language::Yaml && !template::action_caused_error(text, &problem);
                return if is_broken_yaml { Err(problem) } else { Ok(self.search_only()) };
            }
        };
        if skips_backups_and_reports(self.goal, self.input_file)
            && parsed.documents.first().is_some_and(is_backup_pack_or_report)
        {
            return Ok(ExaminedFile { skipped: Some(Reason::Own), ..ExaminedFile::default() });
        }
        if language != Language::Yaml && !has_objects(&parsed.documents) {
            return Ok(self.search_only());
        }
        // Fail if a `ResourceList` accepts a decision that the pack does not know.
        for list in parsed.documents.iter().filter(|document| krm::is_resource_list(document)) {
            self.context
                .accepting(krm::accepted(list))
                .map_err(|error| Unreadable::because(error.to_string()))?;
        }
        self.result_from_draft(&parsed, &convert_documents(self.context, &parsed))
    }

    /// Searches the text for old fields and kinds, and edits nothing.
    fn search_only(&self) -> ExaminedFile {
        let edited = None;
        self.result_from_text(edited, documents::search(self.context, self.text()))
    }

    /// Handles a file that does not mention the pack's kinds. Plain `convert` prints anything that may be a manifest,
    /// even if it does not parse. Otherwise `kubectl apply --prune` would delete that file's objects.
    pub fn pass_through(&self) -> Result<ExaminedFile, Unreadable> {
        let stdout_text = if self.goal == Goal::PrintYaml { self.text_to_pass_through()? } else { None };
        Ok(ExaminedFile { stdout_text, ..ExaminedFile::default() })
    }

    /// The text to print. A file that the user named is always printed. One that was found in a directory is
    /// printed only if it looks like a manifest.
    fn text_to_pass_through(&self) -> Result<Option<String>, Unreadable> {
        let text = self.text();
        let is_discovered = self.input_file.is_discovered();
        if is_discovered {
            let may_be_manifest = self.input_file.language() == Language::Yaml && text.contains("kind");
            if !may_be_manifest {
                return Ok(None);
            }
        }
        Ok(match yaml::parse(text) {
            // YAML, but no Kubernetes object: a values file, for instance.
            Ok(documents) if is_discovered && !has_objects(&documents) => None,
            Ok(documents) if is_json(text) => Some(yaml::print(&documents)?),
            Err(_) if is_discovered && !text.contains("apiVersion") => None,
            _ => Some(text.to_owned()),
        })
    }

    /// Builds the result for a file that was converted or searched as text, and not as parsed YAML.
    fn result_from_text(&self, edited: Option<String>, remarks: Vec<Remark>) -> ExaminedFile {
        let mut examined = self.build_result(remarks.into_iter().map(PlacedRemark::from).collect(), edited);
        // A file in another language would break the printed YAML, so it is printed only if the user named it.
        if self.goal == Goal::PrintYaml
            && self.input_file.is_discovered()
            && self.input_file.language() != Language::Yaml
        {
            examined.stdout_text = None;
            examined.skipped = Some(Reason::NotYaml);
        }
        examined
    }

    /// Turns the converted documents in `draft` back into text, in the first way that works:
    /// 1. Edit the original text, which keeps its comments and layout.
    /// 2. For plain `convert`, serialise the documents from scratch. JSON prefers this way, to come out as YAML.
    /// 3. Keep the text as it is. The findings become unfixable, and one more finding says why.
    pub fn result_from_draft(&self, parsed: &ParsedYaml, draft: &Draft) -> Result<ExaminedFile, Unreadable> {
        let mut remarks = draft.remarks_with_ranges(self.context, parsed);
        // `check` needs no new text. It tries the edit only if that may fail (YAML anchors, for instance), to know
        // whether the findings are fixable.
        let needs_edit_result = self.goal != Goal::ReportOnly || parsed.editing_may_fail();
        let must_attempt_edit = needs_edit_result && draft.documents != parsed.documents;
        let edited = if must_attempt_edit { parsed.edited_text(&draft.documents) } else { None };
        let edit_has_failed = must_attempt_edit && edited.is_none();

        // Serialising is ruled out if it would drop marker comments that another tool reads, or change values that
        // sops has signed, after which sops could not decrypt the file.
        let loses_signature = parsed.edit_breaks_sops(&draft.documents);
        let may_serialise = self.goal == Goal::PrintYaml && !parsed.has_markers && !loses_signature;
        let is_json_document = || is_json(&parsed.text) && draft.documents.iter().any(is_collection);
        let is_serialised = may_serialise && (edit_has_failed || is_json_document());

        if edit_has_failed && !is_serialised {
            let reason = if loses_signature { Remark::signed_file() } else { Remark::unsafe_edit("file") };
            mark_unfixable(&mut remarks, reason);
        }
        let mut examined = ExaminedFile { is_parsed: true, ..self.build_result(remarks, edited) };
        if is_serialised {
            examined.stdout_text = Some(yaml::print(&draft.documents)?);
        }
        Ok(examined)
    }

    /// Builds the result from the remarks, and from the text that the goal needs. `edited` is None if nothing changes.
    fn build_result(&self, remarks: Vec<PlacedRemark>, edited: Option<String>) -> ExaminedFile {
        let text = self.text();
        let mut examined = ExaminedFile { remarks: with_excerpts(remarks, text), ..ExaminedFile::default() };
        match self.goal {
            Goal::ReportOnly => {}
            Goal::EditFiles => {
                let byte_order_mark = &self.raw_text[..self.raw_text.len() - text.len()];
                examined.rewrite = edited.map(|new| Rewrite {
                    old: Some(self.raw_text.to_owned()),
                    new: format!("{byte_order_mark}{new}"),
                });
            }
            Goal::PrintYaml => examined.stdout_text = Some(edited.unwrap_or_else(|| text.to_owned())),
        }
        examined
    }
}

/// Marks every remark as unfixable, and adds `reason` at the place of the first one that was fixable.
fn mark_unfixable(remarks: &mut Vec<PlacedRemark>, reason: Remark) {
    let first_fixable = remarks.iter().find(|placed| placed.remark.fixable);
    let range = first_fixable.map_or(0..0, |placed| placed.range.clone());
    for placed in &mut *remarks {
        placed.remark.fixable = false;
    }
    remarks.push(PlacedRemark { remark: reason, range });
}

/// Adds an excerpt of `text` to each remark, with sensitive values hidden. Sorts by position, and drops duplicates.
fn with_excerpts(remarks: Vec<PlacedRemark>, text: &str) -> Vec<LocatedRemark> {
    if remarks.is_empty() {
        return Vec::new();
    }
    let lines = Lines::of(text);
    let mut located_remarks = Vec::with_capacity(remarks.len());
    for PlacedRemark { remark, range } in remarks {
        let mut excerpt = lines.excerpt(&range);
        if is_sensitive_at(&remark.finding.path.parent()) {
            excerpt = excerpt.hidden();
        }
        located_remarks.push(LocatedRemark { remark, excerpt });
    }
    located_remarks.sort_by_key(|located| located.excerpt.position);
    located_remarks.dedup_by(|later, earlier| {
        later.excerpt.position == earlier.excerpt.position && later.remark.finding == earlier.remark.finding
    });
    located_remarks
}

/// Whether the text looks like JSON, which must be printed as YAML: if its input starts with a brace, kubectl parses
/// all of it as JSON.
fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}
