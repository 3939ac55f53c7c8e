//! Converts one Kubernetes object in a Go template to the provider's new CRDs. A template is not valid YAML, so the
//! result is a list of text replacements (`Splice`s). For example:
//!
//! ```text
//! cluster: us-east-1       becomes    region: us-east
//! cluster: {{ .site }}     becomes    region: {{ .site | include "linode-migrate.bucket.cluster" }}
//! ```
//!
//! The editor walks the `Outline`, which is the template's YAML tree, and asks for each field what the conversion rules
//! do to its path (the `Effect`). A changed field goes to one of three modules: `literal` if its text has no action
//! (`{{ ... }}`), `computed` if it has one, or `deletion` if the field has to go.

mod computed;
mod deletion;
mod literal;

use std::ops::Range;

use serde_json::json;

use super::actions::Actions;
use super::convertible;
use super::helpers::Helpers;
use super::outline::{Node, Outline};
use crate::base::{EXTERNAL_NAME, Location, Part, text};
use crate::documents::effect::{self, Effect, Impact};
use crate::documents::{Context, Remark, paths, silence};
use crate::engine::convert_part;
use crate::findings::registry::TANGLED;
use crate::findings::{Finding, Severity, Topic};
use crate::rules::Kind;
use crate::syntax::edit::Splice;

#[derive(Default)]
pub struct ObjectEdit {
    pub splices: Vec<Splice>,
    pub helpers: Helpers,
    pub remarks: Vec<Remark>,
}

/// An error leaves the whole object unchanged.
type EditResult = Result<(), Box<Remark>>;

pub struct ObjectEditor<'e, 'a> {
    /// The conversion rules (`pack`), and the decisions that the user has accepted, as with `--accept`.
    context: &'e Context<'a>,
    outline: &'e Outline<'e>,
    actions: &'e Actions<'e>,
    /// The map that has the object's `apiVersion` and `kind`.
    object: &'e Node,
    kind: &'a Kind,
    edit: ObjectEdit,
    /// The byte ranges of the whole lines to delete. `splice_out_deleted_lines` moves them into `edit` at the end.
    lines_to_delete: Vec<Range<usize>>,
}

impl<'e, 'a> ObjectEditor<'e, 'a> {
    /// An editor for each map whose `apiVersion` and `kind` are literal and have rules: a whole object, or the `of` or
    /// `by` with which a Crossplane Usage refers to one.
    pub fn all_in(context: &'e Context<'a>, outline: &'e Outline<'e>, actions: &'e Actions<'e>) -> Vec<Self> {
        let mut editors = Vec::new();
        for object in &outline.nodes {
            if let Some(kind) = convertible::kind_of(context.pack, outline, object) {
                let edit = ObjectEdit::default();
                editors.push(Self {
                    context,
                    outline,
                    actions,
                    object,
                    kind,
                    edit,
                    lines_to_delete: Vec::new(),
                });
            }
        }
        editors
    }

    pub fn convert(mut self) -> Result<ObjectEdit, Box<Remark>> {
        let Self { outline, object, .. } = self;
        self.convert_api_version_and_kind()?;
        for spec in outline.members(object, "spec") {
            self.convert_field(spec, &[paths::key("spec")])?;
        }
        self.splice_out_deleted_lines();
        self.sort_splices_and_refuse_overlap()?;
        for remark in &mut self.edit.remarks {
            remark.fixable = !remark.is_report_only;
        }
        // If an ignore comment in the template silences one change, make none, so that the object is not left half
        // converted. The caller's text search for old fields then reports the object's other changes.
        let is_silenced = !silence::take_silenced_in_text(&mut self.edit.remarks, outline.text).is_empty();
        Ok(if is_silenced || self.edit.splices.is_empty() { ObjectEdit::default() } else { self.edit })
    }

    fn sort_splices_and_refuse_overlap(&mut self) -> EditResult {
        self.edit.splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        for neighbours in self.edit.splices.windows(2) {
            if let [earlier, later] = neighbours
                && later.range.start < earlier.range.end
            {
                return Err(self.cannot_edit(later.range.clone(), "two changes meet on this line"));
            }
        }
        Ok(())
    }

    /// Converts a stub object that has only `apiVersion` and `kind`, and copies its new values into the template.
    fn convert_api_version_and_kind(&mut self) -> EditResult {
        let Self { context, outline, object, .. } = *self;
        let old_type = json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name});
        let conversion = convert_part(context.pack, &old_type, &context.accepted);
        let kind_range =
            outline.members(object, "kind").next().map_or(0..0, |member| outline.full_range(member));
        // Line edits cannot ask the user about the kind, or rebuild the object as a wholly different one.
        if conversion.needs_decision() || context.pack.rebuild_of(self.kind).is_some() {
            return Err(self.cannot_edit(kind_range, "its kind changes as a whole"));
        }
        let new_type = &conversion.object;
        for key in ["apiVersion", "kind"] {
            if old_type[key] == new_type[key] {
                continue;
            }
            for member in outline.members(object, key) {
                let old_text = &outline.text[member.value.clone()];
                let new_text = old_text.replace(text(&old_type[key]), text(&new_type[key]));
                self.replace(member.value.clone(), new_text);
            }
        }
        // The stub has no `metadata`, so a finding about a missing external name counts only if the template lacks it.
        let lacks_external_name = self.lacks_external_name();
        for finding in conversion.findings {
            if finding.topic != Topic::NoExternalName || lacks_external_name {
                self.report(finding, kind_range.clone());
            }
        }
        Ok(())
    }

    /// Whether the annotation with the cloud resource's ID is missing. A Usage's reference (no `spec`) needs none.
    fn lacks_external_name(&self) -> bool {
        let Self { outline, object, .. } = *self;
        let has_external_name = outline
            .members(object, "metadata")
            .any(|metadata| outline.text[outline.full_range(metadata)].contains(EXTERNAL_NAME));
        outline.has_member(object, "spec") && !has_external_name
    }

    /// Converts the field `node`, whose path from the object's root is `path`. Does nothing if no rule affects it.
    fn convert_field(&mut self, node: &'e Node, path: &[Part]) -> EditResult {
        let Some(effect) = effect::on_path(self.context.pack, self.kind, path) else { return Ok(()) };
        let field_range = self.outline.full_range(node);
        if self.is_dropped_by_decision(node, &effect) {
            self.report(effect.finding(Severity::Warning, Location::default(), "Delete it."), field_range);
            return self.delete_field(node);
        }
        if self.actions.starting_in(&field_range).is_empty() {
            return self.convert_literal_field(node, &effect);
        }
        match effect.impact {
            Impact::Removed(_) => {
                self.report(
                    effect.finding(Severity::Warning, Location::default(), effect.advice()),
                    field_range,
                );
                self.delete_field(node)
            }
            // No template code can make these changes, so the user has to.
            Impact::NeedsDecision
            | Impact::UnknownMember(_)
            | Impact::MemberDropped(_)
            | Impact::MovedWithNewValues(_) => Err(Box::new(
                Remark::from(effect.manual_change_error(Location::default())).at_byte_range(field_range),
            )),
            // The field stays, but its key, its value or something below it changes.
            _ => self.convert_field_with_actions(node, &effect),
        }
    }

    /// Whether `node` only makes sense with a value that is no longer offered, and the key for that value is beside it.
    /// For example, `weekOfMonth` goes with `frequency: monthly`. It is `frequency` that gives an error until the user
    /// accepts the change to `weekly`, so `weekOfMonth` can simply be deleted.
    fn is_dropped_by_decision(&self, node: &Node, effect: &Effect<'_>) -> bool {
        let Impact::MemberDropped(decision) = effect.impact else { return false };
        self.outline.has_member(&self.outline.nodes[node.parent], &decision.member)
    }

    /// The last part of the field's new path. Fails if the field moves to another map, or the new key already exists.
    fn new_key<'p>(&self, node: &Node, effect: &'p Effect<'_>) -> Result<&'p [Part], Box<Remark>> {
        let old = paths::location(&effect.old_path).pattern();
        let new = paths::location(&effect.new_path).pattern();
        let key = node.start..node.value.start;
        if !old.parent().keys().eq(new.parent().keys()) {
            return Err(self.cannot_edit(key, &format!("this field moves to {new}")));
        }
        let parent = &self.outline.nodes[node.parent];
        if old.leaf() != new.leaf() && self.outline.has_member(parent, new.leaf()) {
            return Err(
                self.cannot_edit(key, &format!("both `{}` and `{}` are written", old.leaf(), new.leaf()))
            );
        }
        Ok(&effect.new_path[effect.new_path.len() - 1..])
    }

    fn replace(&mut self, range: Range<usize>, text: String) {
        self.edit.splices.push(Splice { range, text });
    }

    fn report(&mut self, finding: Finding, range: Range<usize>) {
        self.edit.remarks.push(Remark::from(finding).at_byte_range(range));
    }

    fn cannot_edit(&self, range: Range<usize>, why: &str) -> Box<Remark> {
        let message = format!("This {} is not rewritten: {why}.", self.kind.name);
        let fix = "Make its changes by hand, or write this as a plain `key: value` and run again.";
        Box::new(Remark::from(TANGLED.finding(Location::default(), message, fix)).at_byte_range(range))
    }
}
