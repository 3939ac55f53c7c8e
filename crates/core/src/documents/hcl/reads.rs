//! Rewrites function-hcl expressions that read observed resources, so that they read the new field and still yield the
//! old value. For example, `self.resource.status.atProvider.cluster` becomes a `lookup` that maps
//! `self.resource.status.atProvider.region` back to a cluster.
//!
//! 1. `Program::of` finds the kind of each `resource` and `resources` block, in all files.
//! 2. `convert` visits each traversal in one file. A traversal is an expression such as `a.b[0].c`, and each `.b` or
//!    `[0]` in it is a "step".
//!
//! In function-hcl, `self.resource` is the enclosing block's observed resource, and `req.resource.NAME` any block's.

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
use crate::documents::composed::ComposedResource;
use crate::documents::effect::{self, Effect, Impact, finding_if_left_unconverted};
use crate::documents::paths::{WILDCARD, key};
use crate::documents::{Context, Remark, transforms};
use crate::findings::{Finding, Severity};
use crate::rules::Kind;
use crate::syntax::edit::{Splice, Style, Syntax};

/// Identifies a block that declares one resource, or a collection of them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct BlockId {
    /// `resource` or `resources`.
    block_type: String,
    name: String,
}

impl BlockId {
    /// None for a block of any other type, or without a name.
    fn of(block: &Block) -> Option<Self> {
        if !block.has_ident("resource") && !block.has_ident("resources") {
            return None;
        }
        let label = block.labels.first()?;
        Some(Self { block_type: block.ident.as_str().to_owned(), name: label.as_str().to_owned() })
    }
}

/// Facts collected from all files of an archive, because an expression can refer to a resource in another file.
pub struct Program<'a> {
    /// Each declared resource, with its kind or its possible kinds.
    resources: HashMap<BlockId, ComposedResource<'a>>,
    /// Every attribute name in a traversal that starts at neither `self` nor `req`, such as `b` in `my_local.b`.
    /// A local may hold a part of a resource, so these may be fields of one.
    names_read_from_locals: HashSet<String>,
}

impl<'a> Program<'a> {
    pub fn of<'b>(
        context: &Context<'a>,
        text: &str,
        files: impl Iterator<Item = (&'b str, &'b Body)>,
    ) -> Self {
        let mut program = Self { resources: HashMap::new(), names_read_from_locals: HashSet::new() };
        let named_kinds = context.kinds_named_in(text);
        for (file_text, body) in files {
            let mut builder =
                ProgramBuilder { context, file_text, named_kinds: &named_kinds, program: &mut program };
            builder.visit_body(body);
        }
        program
    }
}

struct ProgramBuilder<'s, 'a> {
    context: &'s Context<'a>,
    file_text: &'s str,
    /// The kinds that the archive names anywhere. A resource with a computed body may have any of them.
    named_kinds: &'s [&'a Kind],
    program: &'s mut Program<'a>,
}

impl<'a> ProgramBuilder<'_, 'a> {
    /// Describes the resource that `block` declares. A collection has its `body` inside a `template` block.
    fn describe_resource(&self, block: &Block) -> ComposedResource<'a> {
        let declaration = block.body.get_blocks("template").next().unwrap_or(block);
        match declaration.body.get_attribute("body").map(|attribute| &attribute.value) {
            Some(object @ Expression::Object(_)) => {
                let (old_base, _) = literal::read(self.file_text, object);
                // Only patches need the converted base, and HCL has none.
                let new_base = Value::Null;
                ComposedResource::of(self.context, old_base, new_base)
            }
            _ => ComposedResource::one_of(self.named_kinds.to_vec()),
        }
    }
}

impl Visit for ProgramBuilder<'_, '_> {
    fn visit_block(&mut self, block: &Block) {
        if let Some(id) = BlockId::of(block) {
            let resource = self.describe_resource(block);
            self.program.resources.insert(id, resource);
        }
        visit::visit_block(self, block);
    }

    fn visit_traversal(&mut self, traversal: &Traversal) {
        if !matches!(root_variable(traversal), "self" | "req") {
            for (part, _) in steps(traversal) {
                if let Part::Key(name) = part {
                    self.program.names_read_from_locals.insert(name);
                }
            }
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
    let mut reads = ReadVisitor { context, program, file_text, enclosing_block: None, pass: Pass::default() };
    reads.visit_body(body);
    reads.pass
}

/// Visits every traversal of one file, and collects the edits and findings in `pass`.
struct ReadVisitor<'s, 'a> {
    context: &'s Context<'a>,
    program: &'s Program<'a>,
    file_text: &'s str,
    enclosing_block: Option<BlockId>,
    pass: Pass,
}

impl Visit for ReadVisitor<'_, '_> {
    fn visit_block(&mut self, block: &Block) {
        let outer = self.enclosing_block.clone();
        if let Some(id) = BlockId::of(block) {
            self.enclosing_block = Some(id);
        }
        visit::visit_block(self, block);
        self.enclosing_block = outer;
    }

    fn visit_traversal(&mut self, traversal: &Traversal) {
        let range = traversal.span().unwrap_or_default();
        if let Some(finding) = self.convert_read(traversal, &range) {
            self.pass.remarks.push(Remark::from(finding).at_byte_range(range));
        }
        visit::visit_traversal(self, traversal);
    }
}

impl<'a> ReadVisitor<'_, 'a> {
    /// Rewrites or reports one traversal, if it reads a changed field of a declared resource.
    fn convert_read(&mut self, traversal: &Traversal, range: &Range<usize>) -> Option<Finding> {
        let (parts, step_ends): (Vec<_>, Vec<_>) = steps(traversal).into_iter().unzip();
        let (block, steps_to_resource) = self.resource_read_by(root_variable(traversal), &parts)?;
        let resource = self.program.resources.get(&block)?;
        let path_in_resource = parts.get(steps_to_resource..).unwrap_or_default();
        let effect = resource.effect_at(self.context, path_in_resource)?;
        if self.is_harmless(resource, &effect) {
            return None;
        }
        // A splat (`[*]`) yields a list of values, and `code_for_old_value` can restore only a single one.
        let has_splat = parts.contains(&key(WILDCARD));
        if resource.kind.is_none() || has_splat || !can_restore_old_value(&effect.impact) {
            return self.finding_without_rewrite(resource, &effect);
        }

        // Keep the source text as far as both paths agree, and append the rest of the new path:
        // `self.resource.status.atProvider` and `.region`.
        let shared_steps =
            effect.old_path.iter().zip(&effect.new_path).take_while(|(old, new)| old == new).count();
        let last_kept_step = steps_to_resource + shared_steps - 1;
        let kept_code = self.file_text.get(range.start..step_ends[last_kept_step])?;
        let new_steps: String = effect.new_path[shared_steps..].iter().map(step_code).collect();
        self.replace_read(&effect, range, &format!("{kept_code}{new_steps}"))
    }

    /// Whether the read needs neither an edit nor a finding. A cosmetic effect changes only a value's spelling.
    fn is_harmless(&self, resource: &ComposedResource<'a>, effect: &Effect<'a>) -> bool {
        let reads_map_or_list = matches!(effect.impact, Impact::ContainsChange);
        effect.changes_only_spelling() || (reads_map_or_list && !self.reads_changed_field(resource, effect))
    }

    /// The finding for a read that is left as it is.
    fn finding_without_rewrite(
        &self,
        resource: &ComposedResource<'a>,
        effect: &Effect<'a>,
    ) -> Option<Finding> {
        let at = Location::default();
        if resource.kind.is_none() {
            let fix = format!("The kind is computed. If it has this field: {}", effect.advice());
            return self.context.unchecked_value_error(at, effect.message(), &fix);
        }
        // A regular expression changed the value's format. That cannot be undone, so only warn.
        if matches!(effect.impact, Impact::Rewritten(_)) {
            return transforms::backward_risk(effect).map(|risk| effect.finding(Severity::Warning, at, risk));
        }
        finding_if_left_unconverted(self.context, effect, at)
    }

    /// The block whose resource a traversal reads, and the number of steps before the path inside that resource:
    /// 1 for `self.resource`, 2 for `self.resources[i]` and `req.resource.NAME`, and 3 for `req.resources.NAME[i]`.
    fn resource_read_by(&self, root_name: &str, parts: &[Part]) -> Option<(BlockId, usize)> {
        let [Part::Key(block_type), rest @ ..] = parts else { return None };
        // In a collection, one more step picks the resource.
        let steps_after_self = match block_type.as_str() {
            "resource" => 1,
            "resources" => 2,
            _ => return None,
        };
        match (root_name, rest) {
            ("self", _) => self.enclosing_block.clone().map(|block| (block, steps_after_self)),
            // After `req`, the block's name is a step too.
            ("req", [Part::Key(name), ..]) => {
                Some((BlockId { block_type: block_type.clone(), name: name.clone() }, steps_after_self + 1))
            }
            _ => None,
        }
    }

    /// Replaces the traversal at `range` with code that reads `new_read` and yields the old form.
    fn replace_read(&mut self, effect: &Effect<'_>, range: &Range<usize>, new_read: &str) -> Option<Finding> {
        let at = Location::default();
        let new_code = self.code_for_old_value(effect, new_read);
        if new_code == self.file_text[range.clone()] {
            // An unchanged read is fine, unless its field is removed and can be read nowhere else.
            return matches!(effect.impact, Impact::Removed(_)).then(|| effect.manual_change_error(at));
        }
        let fix = if new_code == new_read {
            format!("Read `{new_read}`.")
        } else {
            format!("Read `{new_read}`, and turn it into the old form.")
        };
        self.pass.splices.push(Splice { range: range.clone(), text: new_code });
        Some(effect.automatic_change_finding(at, fix, transforms::backward_risk(effect)))
    }

    /// Whether a read of a whole map or list needs a finding. It does if that value is a changed field, or contains one
    /// whose name is also read from a local. Other such reads, as of a whole resource, are common and harmless.
    fn reads_changed_field(&self, resource: &ComposedResource<'a>, effect: &Effect<'a>) -> bool {
        let Some((_, path)) = resource.split_at_managed(&effect.old_path) else { return false };
        let kinds = resource.kind.iter().chain(&resource.candidates);
        let changes = kinds.flat_map(|kind| self.context.pack.field_changes(kind));
        let mut fields = changes.map(|change| change.old).filter(|field| effect::overlaps(field, path));
        fields.any(|field| {
            let reaches_field = field.segments().len() <= path.len();
            reaches_field || self.program.names_read_from_locals.contains(field.leaf())
        })
    }

    /// Wraps `read` in HCL that converts the new value to the old, as [`transforms::backward`] does for patches.
    fn code_for_old_value(&self, effect: &Effect<'_>, read: &str) -> String {
        let table = |pairs: Value| Style::new(Syntax::Hcl, self.file_text).inline(&pairs);
        match effect.impact {
            Impact::RenamedWithTable(pairs) => {
                format!("lookup({}, {read}, {read})", table(transforms::inverse(pairs).into_iter().collect()))
            }
            // A number that was a word: `dayOfWeek: 1` gives "monday".
            Impact::MemberChanged { member, was: OldShape::List, .. } if !member.names.is_empty() => {
                let names = member.names.iter().map(|(name, number)| (number.to_string(), name.as_str()));
                format!("lookup({}, tostring({read}), \"\")", table(names.collect()))
            }
            // A number that was in a map of strings.
            Impact::MemberChanged { member, was: OldShape::Map, .. }
                if member.value_type == MemberType::Number =>
            {
                format!("tostring({read})")
            }
            _ => read.to_owned(),
        }
    }
}

/// Whether `code_for_old_value` can handle the impact. A removed field may still be readable in `status`.
fn can_restore_old_value(impact: &Impact<'_>) -> bool {
    matches!(
        impact,
        Impact::MemberChanged { .. } | Impact::RenamedWithTable(_) | Impact::Moved | Impact::Removed(_)
    )
}

/// The variable that a traversal starts at. Empty if it starts at any other expression.
fn root_variable(traversal: &Traversal) -> &str {
    traversal.expr.as_variable().map_or("", |name| name.as_str())
}

/// Each step with the offset where its text ends. An index can be computed, so every list index counts as index 0.
/// A splat (`[*]` or `.*`) counts as the wildcard.
fn steps(traversal: &Traversal) -> Vec<(Part, usize)> {
    let operators = traversal.operators.iter();
    operators.map(|operator| (as_part(operator), operator.span().unwrap_or_default().end)).collect()
}

fn as_part(operator: &TraversalOperator) -> Part {
    match operator {
        TraversalOperator::GetAttr(name) => key(name.as_str()),
        TraversalOperator::Index(Expression::String(name)) => key(name.as_str()),
        TraversalOperator::Index(_) | TraversalOperator::LegacyIndex(_) => Part::Index(0),
        TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => key(WILDCARD),
    }
}

fn step_code(part: &Part) -> String {
    match part {
        Part::Key(name) => format!(".{name}"),
        Part::Index(index) => format!("[{index}]"),
    }
}
