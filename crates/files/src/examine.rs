//! Converts the text of one file in memory, and collects its findings (`Remark`s). Start at [`FileText::convert`].
//!
//! YAML is parsed, its documents are converted (the result is a `Draft`), and the differences are applied to the
//! original text, which keeps comments and layout. HCL and Helm templates are edited as text. Any other file is only
//! searched for the fields and kinds that the rule pack converts.

use linode_migrate_core::base::{Object, is_sensitive_at};
use linode_migrate_core::documents::template::ConvertedTemplate;
use linode_migrate_core::documents::{self, Context, Draft, PlacedRemark, Remark};
use linode_migrate_core::syntax::{Lines, ParsedYaml, Unreadable, is_map_or_list, template, yaml};
use serde_json::Value;

use super::chart_layout::chart_of_template;
use super::input_file::{InputFile, Language};
use super::krm;
use super::outcome::{ExaminedFile, Goal, LocatedRemark, Rewrite};
use super::skipped::Reason;

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct FileText<'f, 'pack> {
    pub context: &'f Context<'pack>,
    pub goal: Goal,
    pub input_file: &'f InputFile,
    /// Includes the byte order mark.
    pub raw_text: &'f str,
}

/// The result of applying converted documents to the text that they were parsed from.
enum TextEdit {
    NotTried,
    Applied(String),
    Failed,
}

impl FileText<'_, '_> {
    /// Converts a file that mentions the pack's kinds. A chart's template is first tried as ordinary YAML. If it does
    /// not parse, or has a finding that blocks its conversion, it is converted as a Go template instead.
    pub fn convert(&self) -> Result<ExaminedFile, Unreadable> {
        let ordinary_result = self.convert_by_language();
        let parsed_file = ordinary_result.as_ref().ok().filter(|examined| examined.is_parsed);
        let is_converted_as_yaml = parsed_file.is_some_and(|examined| !has_blocking_remark(examined));
        if is_converted_as_yaml || !self.may_convert_as_template() {
            return ordinary_result;
        }
        let ConvertedTemplate { text: edited, helpers, remarks } =
            documents::template::convert(self.context, self.text());
        // If treating it as a template gives no edit either, prefer the findings from its parsed YAML.
        if edited.is_none() && parsed_file.is_some() {
            return ordinary_result;
        }
        Ok(ExaminedFile { helpers, is_written_in_group: true, ..self.unparsed_result(edited, remarks) })
    }

    fn text(&self) -> &str {
        self.raw_text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(self.raw_text)
    }

    /// False when printing YAML: a converted template may call named templates in a new file, and the printed YAML has
    /// no place for that file.
    fn may_convert_as_template(&self) -> bool {
        self.goal != Goal::PrintYaml
            && self.text().contains("{{")
            && chart_of_template(self.input_file.real_path()).is_some()
    }

    /// Converts the file, giving `{{ ... }}` no special meaning.
    fn convert_by_language(&self) -> Result<ExaminedFile, Unreadable> {
        match self.input_file.language() {
            Language::Hcl => {
                let (edited, remarks) = documents::convert_hcl_file(self.context, self.text());
                Ok(self.unparsed_result(edited, remarks))
            }
            Language::Other if self.input_file.is_discovered() => Ok(self.search_only()),
            // A file that the user named may hold manifests, whatever its extension.
            Language::Yaml | Language::Other => self.convert_as_yaml(),
        }
    }

    /// Falls back to searching if `{{ ... }}` stops the parser, or if a file with another extension holds no manifests.
    fn convert_as_yaml(&self) -> Result<ExaminedFile, Unreadable> {
        let text = self.text();
        let is_yaml_file = self.input_file.language() == Language::Yaml;
        let parsed = match ParsedYaml::parse(text) {
            Ok(parsed) => parsed,
            Err(problem) => {
                let is_broken_yaml = is_yaml_file && !template::action_caused_error(text, &problem);
                return if is_broken_yaml { Err(problem) } else { Ok(self.search_only()) };
            }
        };
        if skips_backups_and_reports(self.goal, self.input_file)
            && parsed.documents.first().is_some_and(is_backup_pack_or_report)
        {
            return Ok(ExaminedFile { skipped: Some(Reason::Own), ..ExaminedFile::default() });
        }
        if !is_yaml_file && !has_objects(&parsed.documents) {
            return Ok(self.search_only());
        }
        check_ids_accepted_by_resource_lists(self.context, &parsed)?;
        self.apply_draft(&parsed, &convert_documents(self.context, &parsed))
    }

    fn search_only(&self) -> ExaminedFile {
        let edited = None;
        self.unparsed_result(edited, documents::search(self.context, self.text()))
    }

    /// Turns the converted documents in `draft` back into text. Normally that is an edit of the original text. If the
    /// edit fails, the text stays as it is, and the findings become unfixable.
    ///
    /// When printing YAML there is a second way, which loses comments and layout: to serialise the documents afresh.
    /// It is used if the edit fails, and for JSON, which must come out as YAML.
    pub fn apply_draft(&self, parsed: &ParsedYaml, draft: &Draft) -> Result<ExaminedFile, Unreadable> {
        let mut remarks = draft.remarks_with_ranges(self.context, parsed);
        let edit = self.edit_original_text(parsed, draft);

        let is_serialised = self.goal == Goal::PrintYaml
            && (matches!(edit, TextEdit::Failed) || is_json_map_or_list(parsed, draft))
            && is_safe_to_serialise(parsed, draft);
        let edited = match edit {
            _ if is_serialised => Some(yaml::print(&draft.documents)?),
            TextEdit::Applied(text) => Some(text),
            TextEdit::NotTried => None,
            TextEdit::Failed => {
                mark_unfixable(&mut remarks, why_edit_failed(parsed, draft));
                None
            }
        };
        Ok(ExaminedFile { is_parsed: true, ..self.result_for_goal(edited, remarks) })
    }

    fn edit_original_text(&self, parsed: &ParsedYaml, draft: &Draft) -> TextEdit {
        // `check` needs no new text. It tries the edit only if that may fail (YAML anchors, for instance), to know
        // whether the findings are fixable.
        let is_worth_trying = self.goal != Goal::ReportOnly || parsed.editing_may_fail();
        if !is_worth_trying || draft.documents == parsed.documents {
            return TextEdit::NotTried;
        }
        parsed.edited_text(&draft.documents).map_or(TextEdit::Failed, TextEdit::Applied)
    }

    /// Handles a file that does not mention the pack's kinds. Printed YAML must include anything that may be a
    /// manifest, even if it does not parse. Otherwise `kubectl apply --prune` would delete that file's objects.
    pub fn pass_through(&self) -> Result<ExaminedFile, Unreadable> {
        let stdout_text = if self.goal == Goal::PrintYaml { self.text_to_pass_through()? } else { None };
        Ok(ExaminedFile { stdout_text, ..ExaminedFile::default() })
    }

    /// None for a file that was found in a directory and does not look like a manifest.
    fn text_to_pass_through(&self) -> Result<Option<String>, Unreadable> {
        let text = self.text();
        let is_discovered = self.input_file.is_discovered();
        let is_yaml_with_kind = || self.input_file.language() == Language::Yaml && text.contains("kind");
        if is_discovered && !is_yaml_with_kind() {
            return Ok(None);
        }
        let parse_result = yaml::parse(text);
        let looks_like_manifest = || match &parse_result {
            Ok(documents) => has_objects(documents),
            Err(_) => text.contains("apiVersion"),
        };
        if is_discovered && !looks_like_manifest() {
            return Ok(None);
        }
        match parse_result {
            Ok(documents) if is_json(text) => Ok(Some(yaml::print(&documents)?)),
            _ => Ok(Some(text.to_owned())),
        }
    }

    /// The result for a file that was converted or searched as text, and not as parsed YAML.
    fn unparsed_result(&self, edited: Option<String>, remarks: Vec<Remark>) -> ExaminedFile {
        let examined =
            self.result_for_goal(edited, remarks.into_iter().map(PlacedRemark::from_search_hit).collect());
        // A file in another language would break the printed YAML, so it is printed only if the user named it.
        if self.goal == Goal::PrintYaml
            && self.input_file.is_discovered()
            && self.input_file.language() != Language::Yaml
        {
            return ExaminedFile { stdout_text: None, skipped: Some(Reason::NotYaml), ..examined };
        }
        examined
    }

    /// The remarks, with the text that the goal needs. `edited` is None if nothing changes.
    fn result_for_goal(&self, edited: Option<String>, remarks: Vec<PlacedRemark>) -> ExaminedFile {
        let text = self.text();
        let report = ExaminedFile { remarks: with_excerpts(remarks, text), ..ExaminedFile::default() };
        match self.goal {
            Goal::ReportOnly => report,
            Goal::EditFiles => {
                let byte_order_mark = &self.raw_text[..self.raw_text.len() - text.len()];
                let rewrite = edited.map(|new| Rewrite {
                    old: Some(self.raw_text.to_owned()),
                    new: format!("{byte_order_mark}{new}"),
                });
                ExaminedFile { rewrite, ..report }
            }
            Goal::PrintYaml => {
                ExaminedFile { stdout_text: Some(edited.unwrap_or_else(|| text.to_owned())), ..report }
            }
        }
    }
}

/// Converts each document. A `ResourceList` (the input of a Kustomize or kpt function) can list lossy changes to
/// accept, as `--accept` does, and gets the findings added as its `results`.
pub fn convert_documents(context: &Context<'_>, parsed: &ParsedYaml) -> Draft {
    Draft::of(parsed, |document| {
        if !krm::is_resource_list(document) {
            return documents::convert(context, document);
        }
        // Ignore an unknown id here: `check_ids_accepted_by_resource_lists` reports it.
        let list_context = context.accepting(krm::accepted(document));
        let remarks = documents::convert(list_context.as_ref().unwrap_or(context), document);
        krm::add_results(document, &remarks);
        remarks
    })
}

fn check_ids_accepted_by_resource_lists(
    context: &Context<'_>,
    parsed: &ParsedYaml,
) -> Result<(), Unreadable> {
    for list in parsed.documents.iter().filter(|document| krm::is_resource_list(document)) {
        context.accepting(krm::accepted(list)).map_err(|error| Unreadable::because(error.to_string()))?;
    }
    Ok(())
}

/// Whether to skip the file if it turns out to be a backup, a rule pack or a report of this tool. Converting those
/// would spoil them, so they are accepted only where no file can change: on standard input, or named by the
/// user for printing.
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

fn has_blocking_remark(examined: &ExaminedFile) -> bool {
    examined.remarks.iter().any(|located| located.remark.blocks_conversion())
}

/// False if serialising would drop marker comments that another tool reads, or change values that sops has signed,
/// after which sops could not decrypt the file.
fn is_safe_to_serialise(parsed: &ParsedYaml, draft: &Draft) -> bool {
    !parsed.has_markers && !parsed.edit_breaks_sops(&draft.documents)
}

fn why_edit_failed(parsed: &ParsedYaml, draft: &Draft) -> Remark {
    if parsed.edit_breaks_sops(&draft.documents) {
        Remark::signed_file()
    } else {
        Remark::cannot_edit_in_place("file")
    }
}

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

fn is_json_map_or_list(parsed: &ParsedYaml, draft: &Draft) -> bool {
    is_json(&parsed.text) && draft.documents.iter().any(is_map_or_list)
}
