//! Works out what one file should become, and what to say about it.

use std::ops::Range;

use super::krm;
use super::overlays::{self, Overlays};
use super::source::{Language, Source};
use crate::base::{Location, Object, is_sensitive_at};
use crate::documents::{self, Context, Remark, hcl, kustomize, templates};
use crate::engine::{Finding, Severity};
use crate::syntax::edit::{self, Form, Node};
use crate::syntax::{Excerpt, Lines, Unreadable, outline, yaml};
use serde_json::Value;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The id of the finding for a file whose edited text would not read as the converted objects.
pub const UNSAFE_EDIT: &str = "unsafe-edit";

pub struct Located {
    pub remark: Remark,
    pub excerpt: Excerpt,
}

pub enum Rewrite {
    Unchanged,
    Edited(String),
    /// The documents convert, but their text cannot be edited to match.
    Unsafe,
}

pub struct Examined {
    /// What a rewritten file must start with. `text` and `rewrite` are without it.
    pub byte_order_mark: &'static str,
    pub text: String,
    pub rewrite: Rewrite,
    /// Converted. There are none for a file that is not YAML.
    pub documents: Vec<Value>,
    /// In the order of their lines.
    pub findings: Vec<Located>,
}

pub fn examine(
    context: &Context<'_>,
    overlays: &Overlays,
    source: &Source,
    mut text: String,
) -> Result<Examined, Unreadable> {
    let byte_order_mark = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    text.drain(..byte_order_mark.len());
    let (rewrite, documents, findings) = (Rewrite::Unchanged, Vec::new(), Vec::new());
    let mut file = Examined { byte_order_mark, text, rewrite, documents, findings };
    let targets = overlays.targets(source);
    match source.language() {
        Language::Code => file.search(context),
        Language::Hcl => file.convert_hcl(context),
        Language::Json
            if matches!(source, Source::Found(_))
                && targets.is_none()
                && !file.text.contains("apiVersion") => {}
        Language::Yaml | Language::Json => match yaml::parse(&file.text) {
            Ok(documents) => file.convert(&documents, |document| match targets {
                Some(targets) => {
                    Ok(targets.iter().flat_map(|to| kustomize::patch(context, to, document)).collect())
                }
                None if overlays::is_kustomization(source) => Ok(kustomize::remarks(context, document)),
                None => convert_document(context, document),
            })?,
            Err(problem) if is_template(&file.text, &problem) => file.search(context),
            Err(problem) => return Err(problem),
        },
    }
    file.findings.sort_by_key(|found| found.excerpt.position);
    file.findings
        .dedup_by(|a, b| a.excerpt.position == b.excerpt.position && a.remark.finding == b.remark.finding);
    Ok(file)
}

fn convert_document(context: &Context<'_>, document: &mut Value) -> Result<Vec<Remark>, Unreadable> {
    if !krm::is_resource_list(document) {
        return Ok(documents::convert(context, document));
    }
    let context = context.accepting(krm::accepted(document)).map_err(Unreadable::because)?;
    let remarks = documents::convert(&context, document);
    krm::add_results(document, &remarks);
    Ok(remarks)
}

/// Whether a template action is what broke the YAML. One further off may just be inside a string.
fn is_template(text: &str, problem: &Unreadable) -> bool {
    let line = problem.position.map_or(0, |position| position.line);
    let near = |number: usize| (line.saturating_sub(3)..=line + 1).contains(&number);
    (1..)
        .zip(text.lines())
        .any(|(number, text)| text.starts_with("{{") || near(number) && text.contains("{{"))
}

impl Examined {
    fn search(&mut self, context: &Context<'_>) {
        self.add_by_offset(templates::search(context, &self.text));
    }

    fn convert_hcl(&mut self, context: &Context<'_>) {
        let (text, mut remarks) = hcl::convert(context, &self.text);
        if documents::settle(&mut remarks) && text != self.text {
            self.rewrite = Rewrite::Edited(text);
        }
        self.add_by_offset(remarks);
    }

    fn add_by_offset(&mut self, remarks: Vec<Remark>) {
        let lines = Lines::of(&self.text);
        self.findings.extend(remarks.into_iter().map(|remark| {
            let excerpt = lines.excerpt(&remark.within.clone().unwrap_or_default());
            Located { remark, excerpt }
        }));
    }

    fn convert(
        &mut self,
        written: &[Value],
        convert: impl Fn(&mut Value) -> Result<Vec<Remark>, Unreadable>,
    ) -> Result<(), Unreadable> {
        self.documents = written.to_vec();
        let is_collection = |document: &Value| document.is_object() || document.is_array();
        let collections = self.documents.iter_mut().filter(|document| is_collection(document));
        let remarks = collections.map(convert).collect::<Result<Vec<_>, _>>()?;
        if remarks.iter().all(Vec::is_empty) {
            return Ok(());
        }
        let (text, lines, roots) = (&self.text, Lines::of(&self.text), outline::roots(&self.text));
        if roots.len() != remarks.len() {
            return Err(Unreadable::because("its documents cannot be told apart".to_owned()));
        }
        let style = outline::file_style(text, &roots);
        let pairs = written.iter().zip(&self.documents).filter(|(old, _)| is_collection(old));
        let mut splices = Vec::new();
        for (((old, new), root), remarks) in pairs.zip(&roots).zip(remarks) {
            splices.push(edit::splice(text, outline::style(text, root, style), root, old, new));
            self.findings.extend(remarks.into_iter().map(|remark| {
                let excerpt = lines.excerpt(&place(&lines, root, old, &remark));
                let is_inside = is_sensitive_at(&remark.finding.path.parent());
                let excerpt = if is_inside { excerpt.hidden() } else { excerpt };
                Located { remark, excerpt }
            }));
        }
        if self.documents != written {
            let edited = edit::apply(text, splices);
            let agrees = yaml::parse(&edited).is_ok_and(|documents| documents == self.documents);
            self.rewrite = if agrees { Rewrite::Edited(edited) } else { Rewrite::Unsafe };
        }
        Ok(())
    }

    /// For commands that cannot fall back on printing the documents anew.
    pub fn report_unsafe_edit(&mut self) {
        let first = self.findings.iter().find(|found| found.remark.fixable);
        let (Rewrite::Unsafe, Some(first)) = (&self.rewrite, first) else { return };
        let finding = Finding::new(
            Severity::Error,
            UNSAFE_EDIT,
            Location::default(),
            "This file cannot be edited in place: the result would not read as the converted objects. The usual \
             cause is an anchor whose uses need different changes.",
            "Make the listed changes by hand, or write the aliases out and run again.",
        );
        let report = Located { remark: finding.into(), excerpt: first.excerpt.clone() };
        self.findings.iter_mut().for_each(|found| found.remark.fixable = false);
        self.findings.push(report);
    }

    pub fn has_objects(&self) -> bool {
        self.documents.iter().any(|document| !document.kind().is_empty())
    }
}

/// The text that a remark is about. Inside a `|` block that is the very line.
fn place(lines: &Lines<'_>, root: &Node, document: &Value, remark: &Remark) -> Range<usize> {
    let (range, node) = root.locate(remark.finding.path.parts());
    let (Form::Literal, Some(within), Some(Value::String(inner))) =
        (&node.form, &remark.within, remark.finding.path.get(document))
    else {
        return range;
    };
    let Some((before, after)) = inner.split_at_checked(within.start) else { return range };
    let line = lines.range(lines.number_at(node.range.start) + 1 + before.matches('\n').count());
    let start = line.end.saturating_sub(after.find('\n').unwrap_or(after.len()));
    start..start + within.len()
}
