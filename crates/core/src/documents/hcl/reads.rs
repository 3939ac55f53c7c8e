//! Rewrites function-hcl expressions that read observed resources (`self.resource…`, `req.resource.NAME…` and their
//! plural forms) to read the new field and yield the old value. An `Effect` says what the rules do to one path.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, Traversal, TraversalOperator};
use hcl_edit::structure::{Block, Body};
use hcl_edit::visit::{self, Visit};
use serde_json::Value;

use super::literal;
use super::pass::Pass;
use crate::base::{Location, Part};
use crate::change::values::{MemberType, OldShape};
use crate::documents::composed::Composed;
use crate::documents::effect::{self, Effect, Impact, without_transform};
use crate::documents::paths::{WILDCARD, key};
use crate::documents::{Context, Remark, transforms};
use crate::findings::{Finding, Severity};
use crate::rules::Kind;
use crate::syntax::edit::{Splice, Style, Syntax};

/// Facts collected from all files of an archive, because an expression can refer to a resource in another file.
pub struct Program<'a> {
    /// The declared resources, by block type (`resource` or `resources`) and name.
    resources: HashMap<(String, String), Composed<'a>>,
    /// The attributes that are read from locals, which may hold a part of a resource.
    read_from_locals: HashSet<String>,
}

impl<'a> Program<'a> {
    pub fn of<'b>(
        context: &Context<'a>,
        text: &str,
        files: impl Iterator<Item = (&'b str, &'b Body)>,
    ) -> Self {
        let mut program = Self { resources: HashMap::new(), read_from_locals: HashSet::new() };
        let named = context.kinds_named_in(text);
        for (file_text, body) in files {
            ProgramBuilder { context, file_text, named: &named, program: &mut program }.visit_body(body);
        }
        program
    }
}

struct ProgramBuilder<'s, 'a> {
    context: &'s Context<'a>,
    file_text: &'s str,
    named: &'s [&'a Kind],
    program: &'s mut Program<'a>,
}

impl Visit for ProgramBuilder<'_, '_> {
    fn visit_block(&mut self, block: &Block) {
        if let Some(name) = resource_name(block) {
            let body =
                block.body.get_blocks("template").next().map_or(&block.body, |template| &template.body);
            let composed = match body.get_attribute("body").map(|body| &body.value) {
                Some(body @ Expression::Object(_)) => {
                    Composed::of(self.context, literal::read(self.file_text, body).0, Value::Null)
                }
                _ => Composed::one_of(self.named.to_vec()),
            };
            self.program.resources.insert(name, composed);
        }
        visit::visit_block(self, block);
    }

    fn visit_traversal(&mut self, traversal: &Traversal) {
        if !matches!(root(traversal), "self" | "req") {
            self.program.read_from_locals.extend(steps(traversal).into_iter().filter_map(|(part, _)| {
                match part {
                    Part::Key(name) => Some(name),
                    Part::Index(_) => None,
                }
            }));
        }
        visit::visit_traversal(self, traversal);
    }
}

pub(super) fn convert<'a>(
    context: &Context<'a>,
    program: &Program<'a>,
    file_text: &str,
    body: &Body,
) -> Pass {
    let mut reads = Reads { context, program, file_text, block: None, pass: Pass::default() };
    reads.visit_body(body);
    reads.pass
}

struct Reads<'s, 'a> {
    context: &'s Context<'a>,
    program: &'s Program<'a>,
    file_text: &'s str,
    /// The type and name of the enclosing resource block, which `self` refers to.
    block: Option<(String, String)>,
    pass: Pass,
}

impl Visit for Reads<'_, '_> {
    fn visit_block(&mut self, block: &Block) {
        let outer = self.block.clone();
        self.block = resource_name(block).or(outer.clone());
        visit::visit_block(self, block);
        self.block = outer;
    }

    fn visit_traversal(&mut self, traversal: &Traversal) {
        let range = traversal.span().unwrap_or_default();
        let finding = self.read(traversal, &range);
        self.pass.remarks.extend(finding.map(|finding| Remark::from(finding).in_code(range)));
        visit::visit_traversal(self, traversal);
    }
}

impl<'a> Reads<'_, 'a> {
    /// Rewrites or reports one traversal, if it reads a changed field of a declared resource.
    fn read(&mut self, traversal: &Traversal, range: &Range<usize>) -> Option<Finding> {
        let (parts, ends): (Vec<_>, Vec<_>) = steps(traversal).into_iter().unzip();
        // `start` is the number of steps before the path inside the resource. The plural forms add an index.
        let (name, start) = match (root(traversal), &parts[..]) {
            ("self", [Part::Key(block_type), ..]) if block_type == "resource" => (self.block.clone()?, 1),
            ("self", [Part::Key(block_type), ..]) if block_type == "resources" => (self.block.clone()?, 2),
            ("req", [Part::Key(block_type), Part::Key(name), ..]) if block_type == "resource" => {
                ((block_type.clone(), name.clone()), 2)
            }
            ("req", [Part::Key(block_type), Part::Key(name), ..]) if block_type == "resources" => {
                ((block_type.clone(), name.clone()), 3)
            }
            _ => return None,
        };
        let composed = self.program.resources.get(&name)?;
        let path = parts.get(start..).unwrap_or_default();
        let effect = composed.effect_at(self.context, path).filter(|effect| !effect.is_cosmetic())?;
        let at = Location::default();
        match effect.impact {
            Impact::Holds if !self.reads_changed_field(composed, &effect) => return None,
            _ if composed.kind.is_none() => {
                let fix = format!("The kind is computed. If it has this field: {}", effect.advice());
                return self.context.unchecked(at, effect.message(), &fix);
            }
            Impact::Rewritten(_) => {
                return Some(effect.finding(Severity::Warning, at, transforms::backward_risk(&effect)?));
            }
            Impact::Member { .. } | Impact::Renamed(_) | Impact::Moved | Impact::Removed(_)
                if !parts.contains(&key(WILDCARD)) => {}
            _ => return without_transform(self.context, &effect, at),
        }
        // Keep the source text of the steps that both paths share, and append the rest of the new path.
        let kept = effect.old_path.iter().zip(&effect.new_path).take_while(|(old, new)| old == new).count();
        let rest: String = effect.new_path[kept..].iter().map(operator).collect();
        let moved = format!("{}{rest}", self.file_text.get(range.start..ends[start + kept - 1])?);
        let text = self.in_old_form(&effect, &moved);
        if text == self.file_text[range.clone()] {
            return matches!(effect.impact, Impact::Removed(_)).then(|| effect.refusal(at));
        }
        let fix =
            format!("Read `{moved}`{}.", if text == moved { "" } else { ", and turn it into the old form" });
        self.pass.splices.push(Splice { range: range.clone(), text });
        Some(match transforms::backward_risk(&effect) {
            Some(risk) => effect.finding(Severity::Warning, at, format!("{fix} {risk}")),
            None => effect.finding(Severity::Note, at, fix),
        })
    }

    /// For a read of a whole map or list: whether it is a changed field, or contains one whose name is also read from
    /// a local. Other such reads, as of a whole resource or its status, are common and harmless.
    fn reads_changed_field(&self, composed: &Composed<'a>, effect: &Effect<'a>) -> bool {
        let Some((_, path)) = composed.split(&effect.old_path) else { return false };
        let kinds = composed.kind.iter().chain(&composed.candidates);
        let changes = kinds.flat_map(|kind| self.context.pack.fields_of(kind));
        let mut fields = changes.map(|change| change.old).filter(|field| effect::overlaps(field, path));
        fields.any(|field| {
            field.segments().len() <= path.len() || self.program.read_from_locals.contains(field.leaf())
        })
    }

    /// Wraps `read` in HCL that converts the new value to the old, as [`transforms::backward`] does for patches.
    fn in_old_form(&self, effect: &Effect<'_>, read: &str) -> String {
        let table = |pairs: Value| Style::new(Syntax::Hcl, self.file_text).inline(&pairs);
        match effect.impact {
            Impact::Renamed(pairs) => {
                format!("lookup({}, {read}, {read})", table(transforms::inverse(pairs).into_iter().collect()))
            }
            Impact::Member { member, was: OldShape::List, .. } if !member.names.is_empty() => {
                let names = member.names.iter().map(|(name, number)| (number.to_string(), name.as_str()));
                format!("lookup({}, tostring({read}), \"\")", table(names.collect()))
            }
            Impact::Member { member, was: OldShape::Map, .. } if member.value_type == MemberType::Number => {
                format!("tostring({read})")
            }
            _ => read.to_owned(),
        }
    }
}

fn resource_name(block: &Block) -> Option<(String, String)> {
    if !block.has_ident("resource") && !block.has_ident("resources") {
        return None;
    }
    let label = block.labels.first()?;
    Some((block.ident.as_str().to_owned(), label.as_str().to_owned()))
}

fn root(traversal: &Traversal) -> &str {
    traversal.expr.as_variable().map_or("", |name| name.as_str())
}

/// Each step with the offset where its text ends. Any list index counts as index 0, and a splat as the wildcard.
fn steps(traversal: &Traversal) -> Vec<(Part, usize)> {
    let part = |operator: &TraversalOperator| match operator {
        TraversalOperator::GetAttr(name) => key(name.as_str()),
        TraversalOperator::Index(Expression::String(name)) => key(name.as_str()),
        TraversalOperator::Index(_) | TraversalOperator::LegacyIndex(_) => Part::Index(0),
        TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => key(WILDCARD),
    };
    traversal
        .operators
        .iter()
        .map(|operator| (part(operator), operator.span().unwrap_or_default().end))
        .collect()
}

fn operator(part: &Part) -> String {
    match part {
        Part::Key(name) => format!(".{name}"),
        Part::Index(index) => format!("[{index}]"),
    }
}
