//! Works out what one file should become, and what to say about it.

use linode_migrate_core::base::{Object, is_sensitive_at};
use linode_migrate_core::documents::template::{ConvertedTemplate, Helpers};
use linode_migrate_core::documents::{self, Context, Draft, PlacedRemark, Remark};
use linode_migrate_core::syntax::{Excerpt, Lines, ParsedYaml, Unreadable, is_collection, template, yaml};
use serde_json::Value;

use super::chart_layout::chart_around;
use super::input_file::{InputFile, Language};
use super::krm;
use super::skipped::Reason;

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

/// What a command wants beside the findings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Findings,
    Edits,
    Stream,
}

pub struct LocatedRemark {
    pub remark: Remark,
    pub excerpt: Excerpt,
}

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
    pub findings: Vec<LocatedRemark>,
    /// For [`Goal::Edits`].
    pub rewrite: Option<Rewrite>,
    /// For [`Goal::Stream`].
    pub printed: Option<String>,
    pub skipped: Option<Reason>,
    /// It is YAML as it stands.
    pub is_parsed: bool,
    /// It belongs to a chart or a Kustomize tree, so it is written only if the others are.
    pub is_tied: bool,
    /// The definitions that a chart's template calls once it is rewritten.
    pub helpers: Helpers,
}

/// A text under examination.
pub struct File<'f, 'later> {
    pub context: &'f Context<'later>,
    pub goal: Goal,
    pub input: &'f InputFile,
    /// Includes the byte order mark.
    pub raw_text: &'f str,
}

pub fn draft(context: &Context<'_>, parsed: &ParsedYaml) -> Draft {
    Draft::of(parsed, |document| {
        if !krm::is_resource_list(document) {
            return documents::convert(context, document);
        }
        let accepting = context.accepting(krm::accepted(document));
        let remarks = documents::convert(accepting.as_ref().unwrap_or(context), document);
        krm::add_results(document, &remarks);
        remarks
    })
}

/// Whether to skip this tool's own files. They are skipped unless one is named to plain `convert`, which changes no file.
pub fn skips_own(goal: Goal, input_file: &InputFile) -> bool {
    input_file.is_found() || (goal != Goal::Stream && input_file.path().is_some())
}

/// A backup, a rule pack or a report. Each contains the old names on purpose.
fn is_own(document: &Value) -> bool {
    document["formatVersion"].is_u64()
        && matches!(document.kind(), "" | "List")
        && ["items", "rules", "findings"].iter().any(|key| document[key].is_array())
}

fn has_objects(documents: &[Value]) -> bool {
    documents.iter().any(|document| !document.kind().is_empty())
}

impl File<'_, '_> {
    fn text(&self) -> &str {
        self.raw_text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(self.raw_text)
    }

    /// For a file that concerns the pack.
    pub fn examine(&self) -> Result<ExaminedFile, Unreadable> {
        let as_written = self.examine_as_written();
        let is_settled = as_written.as_ref().is_ok_and(|examined| {
            examined.is_parsed && examined.findings.iter().all(|found| !found.remark.blocks())
        });
        // Plain `convert` has no place to print the helpers.
        let is_template = || self.text().contains("{{") && chart_around(self.input.real_path()).is_some();
        if is_settled || self.goal == Goal::Stream || !is_template() {
            return as_written;
        }
        let ConvertedTemplate { text, helpers, remarks } =
            documents::template::convert(self.context, self.text());
        if text.is_none() && as_written.as_ref().is_ok_and(|examined| examined.is_parsed) {
            return as_written;
        }
        Ok(ExaminedFile { helpers, is_tied: true, ..self.examine_as_text(text, remarks) })
    }

    fn examine_as_written(&self) -> Result<ExaminedFile, Unreadable> {
        let (context, text, language) = (self.context, self.text(), self.input.language());
        let search = || self.examine_as_text(None, documents::search(context, text));
        if language == Language::Hcl {
            let (edited, remarks) = documents::convert_hcl_file(context, text);
            return Ok(self.examine_as_text(edited, remarks));
        }
        if language == Language::Other && self.input.is_found() {
            return Ok(search());
        }
        match ParsedYaml::parse(text) {
            Ok(parsed)
                if skips_own(self.goal, self.input) && parsed.documents.first().is_some_and(is_own) =>
            {
                Ok(ExaminedFile { skipped: Some(Reason::Own), ..ExaminedFile::default() })
            }
            Ok(parsed) if language == Language::Yaml || has_objects(&parsed.documents) => {
                for list in parsed.documents.iter().filter(|document| krm::is_resource_list(document)) {
                    context
                        .accepting(krm::accepted(list))
                        .map_err(|error| Unreadable::because(error.to_string()))?;
                }
                self.examine_draft(&parsed, &draft(context, &parsed))
            }
            Err(problem) if language == Language::Yaml && !template::explains(text, &problem) => Err(problem),
            _ => Ok(search()),
        }
    }

    /// For a file that does not concern the pack. If it may be a manifest, it stays in the stream even when it is
    /// broken, or pruning would delete its objects.
    pub fn pass_through(&self) -> Result<ExaminedFile, Unreadable> {
        let (text, is_found) = (self.text(), self.input.is_found());
        if self.goal != Goal::Stream
            || (is_found && (self.input.language() != Language::Yaml || !text.contains("kind")))
        {
            return Ok(ExaminedFile::default());
        }
        let printed = match yaml::parse(text) {
            Ok(documents) if is_found && !has_objects(&documents) => None,
            Ok(documents) if is_json(text) => Some(yaml::print(&documents)?),
            Err(_) if is_found && !text.contains("apiVersion") => None,
            _ => Some(text.to_owned()),
        };
        Ok(ExaminedFile { printed, ..ExaminedFile::default() })
    }

    fn examine_as_text(&self, edited: Option<String>, remarks: Vec<Remark>) -> ExaminedFile {
        let mut examined = self.to_examined(remarks.into_iter().map(PlacedRemark::from).collect(), edited);
        if self.goal == Goal::Stream && self.input.is_found() && self.input.language() != Language::Yaml {
            (examined.printed, examined.skipped) = (None, Some(Reason::NotYaml));
        }
        examined
    }

    pub fn examine_draft(&self, parsed: &ParsedYaml, draft: &Draft) -> Result<ExaminedFile, Unreadable> {
        let mut placed = draft.placed(self.context, parsed);
        let must_attempt_edit =
            (self.goal != Goal::Findings || parsed.may_resist_edits()) && draft.documents != parsed.documents;
        let edited = if must_attempt_edit { parsed.edited(&draft.documents) } else { None };
        let has_failed = must_attempt_edit && edited.is_none();
        let loses_signature = parsed.loses_signature(&draft.documents);
        // Printing anew loses the comments, so avoid it if a tool reads them.
        let is_printed_anew = self.goal == Goal::Stream
            && !parsed.has_markers
            && !loses_signature
            && (has_failed || (is_json(&parsed.text) && draft.documents.iter().any(is_collection)));
        if has_failed && !is_printed_anew {
            let range =
                placed.iter().find(|entry| entry.remark.fixable).map_or(0..0, |entry| entry.range.clone());
            for entry in &mut placed {
                entry.remark.fixable = false;
            }
            let remark = if loses_signature { Remark::signed_file() } else { Remark::unsafe_edit("file") };
            placed.push(PlacedRemark { remark, range });
        }
        let mut examined = ExaminedFile { is_parsed: true, ..self.to_examined(placed, edited) };
        if is_printed_anew {
            examined.printed = Some(yaml::print(&draft.documents)?);
        }
        Ok(examined)
    }

    fn to_examined(&self, placed: Vec<PlacedRemark>, edited: Option<String>) -> ExaminedFile {
        let (text, mut examined) = (self.text(), ExaminedFile::default());
        if !placed.is_empty() {
            let lines = Lines::of(text);
            examined.findings.extend(placed.into_iter().map(|PlacedRemark { remark, range }| {
                let (excerpt, is_in_sensitive_field) =
                    (lines.excerpt(&range), is_sensitive_at(&remark.finding.path.parent()));
                LocatedRemark {
                    remark,
                    excerpt: if is_in_sensitive_field { excerpt.hidden() } else { excerpt },
                }
            }));
            examined.findings.sort_by_key(|found| found.excerpt.position);
            examined.findings.dedup_by(|later, earlier| {
                later.excerpt.position == earlier.excerpt.position
                    && later.remark.finding == earlier.remark.finding
            });
        }
        match self.goal {
            Goal::Findings => {}
            Goal::Edits => {
                let byte_order_mark = &self.raw_text[..self.raw_text.len() - text.len()];
                examined.rewrite = edited.map(|new| Rewrite {
                    old: Some(self.raw_text.to_owned()),
                    new: format!("{byte_order_mark}{new}"),
                });
            }
            Goal::Stream => examined.printed = Some(edited.unwrap_or_else(|| text.to_owned())),
        }
        examined
    }
}

/// kubectl takes a stream that starts with a brace for JSON throughout.
fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}
