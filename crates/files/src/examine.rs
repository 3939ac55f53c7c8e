//! Works out what one file should become, and what to say about it.

use linode_migrate_core::base::{Object, is_sensitive_at};
use linode_migrate_core::documents::{self, Context, Draft, Placed, Remark};
use linode_migrate_core::syntax::{Excerpt, Lines, ParsedYaml, Unreadable, is_collection, template, yaml};
use serde_json::Value;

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

pub struct Located {
    pub remark: Remark,
    pub excerpt: Excerpt,
}

/// A whole file, before and after.
pub struct Rewrite {
    pub old: String,
    pub new: String,
}

#[derive(Default)]
pub struct Examined {
    /// In the order of their lines.
    pub findings: Vec<Located>,
    /// For [`Goal::Edits`].
    pub rewrite: Option<Rewrite>,
    /// For [`Goal::Stream`].
    pub printed: Option<String>,
    pub skipped: Option<Reason>,
    /// It belongs to a Kustomize tree, so it is written only if the others are.
    pub in_kustomize_tree: bool,
}

/// A text under examination.
pub struct File<'f, 'later> {
    pub context: &'f Context<'later>,
    pub goal: Goal,
    pub input: &'f InputFile,
    /// With its byte order mark.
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

/// Whether to skip this tool's own files. A named one is read only by plain `convert`, which changes no file.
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
    pub fn examine(&self) -> Result<Examined, Unreadable> {
        let (context, text, language) = (self.context, self.text(), self.input.language());
        let search = || self.of_code(None, documents::search(context, text));
        if language == Language::Hcl {
            let (edited, remarks) = documents::convert_hcl_file(context, text);
            return Ok(self.of_code(edited, remarks));
        }
        if language == Language::Other && self.input.is_found() {
            return Ok(search());
        }
        match ParsedYaml::parse(text) {
            Ok(parsed)
                if skips_own(self.goal, self.input) && parsed.documents.first().is_some_and(is_own) =>
            {
                Ok(Examined { skipped: Some(Reason::Own), ..Examined::default() })
            }
            Ok(parsed) if language == Language::Yaml || has_objects(&parsed.documents) => {
                for list in parsed.documents.iter().filter(|document| krm::is_resource_list(document)) {
                    context
                        .accepting(krm::accepted(list))
                        .map_err(|error| Unreadable::because(error.to_string()))?;
                }
                self.of_draft(&parsed, &draft(context, &parsed))
            }
            Err(problem) if language == Language::Yaml && !template::explains(text, &problem) => Err(problem),
            _ => Ok(search()),
        }
    }

    /// For a file that does not concern the pack. If it may be a manifest, it stays in the stream even when it is
    /// broken, or pruning would delete its objects.
    pub fn pass_through(&self) -> Result<Examined, Unreadable> {
        let (text, is_found) = (self.text(), self.input.is_found());
        if self.goal != Goal::Stream
            || (is_found && (self.input.language() != Language::Yaml || !text.contains("kind")))
        {
            return Ok(Examined::default());
        }
        let printed = match yaml::parse(text) {
            Ok(documents) if is_found && !has_objects(&documents) => None,
            Ok(documents) if is_json(text) => Some(yaml::print(&documents)?),
            Err(_) if is_found && !text.contains("apiVersion") => None,
            _ => Some(text.to_owned()),
        };
        Ok(Examined { printed, ..Examined::default() })
    }

    fn of_code(&self, edited: Option<String>, remarks: Vec<Remark>) -> Examined {
        let mut file = self.to_examined(remarks.into_iter().map(Placed::from).collect(), edited);
        if self.goal == Goal::Stream && self.input.is_found() && self.input.language() != Language::Yaml {
            (file.printed, file.skipped) = (None, Some(Reason::NotYaml));
        }
        file
    }

    pub fn of_draft(&self, parsed: &ParsedYaml, draft: &Draft) -> Result<Examined, Unreadable> {
        let mut placed = draft.placed(self.context, parsed);
        let must_try = (self.goal != Goal::Findings || parsed.has_markers_or_anchors())
            && draft.documents != parsed.documents;
        let edited = if must_try { parsed.edited(&draft.documents) } else { None };
        let has_failed = must_try && edited.is_none();
        // Printing anew loses the comments, so avoid it if a tool reads them.
        let is_printed_anew = self.goal == Goal::Stream
            && !parsed.has_markers
            && (has_failed || (is_json(&parsed.text) && draft.documents.iter().any(is_collection)));
        if has_failed && !is_printed_anew {
            let range =
                placed.iter().find(|entry| entry.remark.fixable).map_or(0..0, |entry| entry.range.clone());
            for entry in &mut placed {
                entry.remark.fixable = false;
            }
            placed.push(Placed { remark: Remark::unsafe_edit("file"), range });
        }
        let mut file = self.to_examined(placed, edited);
        if is_printed_anew {
            file.printed = Some(yaml::print(&draft.documents)?);
        }
        Ok(file)
    }

    fn to_examined(&self, placed: Vec<Placed>, edited: Option<String>) -> Examined {
        let (text, mut file) = (self.text(), Examined::default());
        if !placed.is_empty() {
            let lines = Lines::of(text);
            file.findings.extend(placed.into_iter().map(|Placed { remark, range }| {
                let (excerpt, is_inside) =
                    (lines.excerpt(&range), is_sensitive_at(&remark.finding.path.parent()));
                Located { remark, excerpt: if is_inside { excerpt.hidden() } else { excerpt } }
            }));
            file.findings.sort_by_key(|found| found.excerpt.position);
            file.findings.dedup_by(|later, earlier| {
                later.excerpt.position == earlier.excerpt.position
                    && later.remark.finding == earlier.remark.finding
            });
        }
        match self.goal {
            Goal::Findings => {}
            Goal::Edits => {
                let byte_order_mark = &self.raw_text[..self.raw_text.len() - text.len()];
                file.rewrite = edited.map(|new| Rewrite {
                    old: self.raw_text.to_owned(),
                    new: format!("{byte_order_mark}{new}"),
                });
            }
            Goal::Stream => file.printed = Some(edited.unwrap_or_else(|| text.to_owned())),
        }
        file
    }
}

/// kubectl takes a stream that starts with a brace for JSON throughout.
fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}
