//! Converts the text of one file and collects its findings. Writes nothing. The pack is the set of conversion rules, a
//! draft is the converted documents before they become text, and a remark is a finding in a document. "Plain `convert`"
//! has neither `--write` nor `--diff`, and prints all manifests as one YAML stream.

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
    /// Nothing more: `check`.
    Findings,
    /// The new text of each changed file: `convert --write` and `convert --diff`.
    Edits,
    /// The text of every manifest: plain `convert`.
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
    /// The file was parsed as YAML, not just searched or converted as text.
    pub is_parsed: bool,
    /// The file belongs to a chart or a Kustomize tree, so it is written only together with the other such files.
    pub belongs_to_source: bool,
    /// The named Helm templates that this file calls once it is rewritten.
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

/// Converts each document. A KRM `ResourceList` can accept decisions of its own, and gets the findings as `results`.
pub fn draft(context: &Context<'_>, parsed: &ParsedYaml) -> Draft {
    Draft::of(parsed, |document| {
        if !krm::is_resource_list(document) {
            return documents::convert(context, document);
        }
        // Ignore an unknown decision id here: `examine_as_written` reports it.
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

    /// Examines a file that mentions the pack's kinds. If it is a chart's template, and does not parse or has a finding
    /// that blocks its conversion, it is converted as a Go template instead.
    pub fn examine(&self) -> Result<ExaminedFile, Unreadable> {
        let as_written = self.examine_as_written();
        let is_convertible_as_yaml = as_written.as_ref().is_ok_and(|examined| {
            examined.is_parsed && examined.findings.iter().all(|found| !found.remark.blocks())
        });
        // Plain `convert` rewrites no template, because its stream has no place for the helpers file.
        let is_template = || self.text().contains("{{") && chart_around(self.input.real_path()).is_some();
        if is_convertible_as_yaml || self.goal == Goal::Stream || !is_template() {
            return as_written;
        }
        let ConvertedTemplate { text, helpers, remarks } =
            documents::template::convert(self.context, self.text());
        if text.is_none() && as_written.as_ref().is_ok_and(|examined| examined.is_parsed) {
            return as_written;
        }
        Ok(ExaminedFile { helpers, belongs_to_source: true, ..self.examine_as_text(text, remarks) })
    }

    /// Converts the file as HCL or YAML, without interpreting template actions. Other files, and YAML that fails to
    /// parse because of template actions, are only searched for old forms.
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
                // Fail if a `ResourceList` accepts a decision that the pack does not know.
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

    /// Handles a file that does not mention the pack's kinds. Plain `convert` prints anything that may be a manifest,
    /// even if it does not parse. Otherwise `kubectl apply --prune` would delete that file's objects.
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

    /// Applies `draft` to the file's text, keeping its layout. If that fails, plain `convert` serialises the documents
    /// again where that is safe. Otherwise the findings become unfixable, and one more finding says why.
    pub fn examine_draft(&self, parsed: &ParsedYaml, draft: &Draft) -> Result<ExaminedFile, Unreadable> {
        let mut placed = draft.placed(self.context, parsed);
        // `check` needs no new text. It tries the edit only if that may fail, to know whether findings are fixable.
        let must_attempt_edit =
            (self.goal != Goal::Findings || parsed.may_resist_edits()) && draft.documents != parsed.documents;
        let edited = if must_attempt_edit { parsed.edited(&draft.documents) } else { None };
        let has_failed = must_attempt_edit && edited.is_none();
        let loses_signature = parsed.loses_signature(&draft.documents);
        // Serialising drops comments, so avoid it if the file has markers (comments that a tool reads), or if it would
        // break a sops signature.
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

    /// Adds an excerpt to each remark, sorts and deduplicates them, and stores the text that the goal needs.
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

/// JSON must be printed as YAML: if a stream starts with a brace, kubectl parses all of it as JSON.
fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}
