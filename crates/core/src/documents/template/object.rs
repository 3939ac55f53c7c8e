//! Converts one Kubernetes object in a Go template to the provider's new CRDs. A template is not valid YAML, so the
//! result is a list of text replacements (`Splice`s). For example:
//!
//! ```text
//! cluster: us-east-1       becomes    region: us-east
//! cluster: {{ .site }}     becomes    region: {{ .site | include "linode-migrate.bucket.cluster" }}
//! ```
//!
//! An action is a `{{ ... }}`. A helper is a named template that we add, which converts a value during rendering.
//! The `Outline` is the template's YAML tree, inferred from indentation. An `Effect` says what the conversion rules do
//! to one field path. A `Remark` is a finding (a note, a warning or an error for the user) with its place in the text.

use std::ops::Range;

use serde_json::{Value, json};

use super::actions::Actions;
use super::convertible;
use super::helpers::Helpers;
use super::outline::{Node, Outline, Role};
use super::pipeline;
use crate::base::{EXTERNAL_NAME, Location, Part, text};
use crate::change::Form;
use crate::documents::effect::{self, Effect, Impact};
use crate::documents::{Context, Remark, managed, paths, silence};
use crate::engine::convert_part;
use crate::findings::registry::{TANGLED, UNCHECKED_VALUE};
use crate::findings::{Finding, Severity, Topic};
use crate::rules::Kind;
use crate::syntax::ParsedYaml;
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

    /// Returns the edits for the object, or the error that prevents them.
    ///
    /// 1. Rewrites `apiVersion` and `kind`.
    /// 2. Converts the fields of `spec`, recursively.
    /// 3. Checks that no two splices overlap, and that the user has not silenced one of the changes.
    pub fn convert(mut self) -> Result<ObjectEdit, Box<Remark>> {
        let Self { outline, object, .. } = self;
        self.convert_api_version_and_kind()?;
        for spec in outline.members(object, "spec") {
            self.convert_field(spec, &[paths::key("spec")])?;
        }
        self.splice_out_deleted_lines();

        self.edit.splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        for neighbours in self.edit.splices.windows(2) {
            if let [earlier, later] = neighbours
                && later.range.start < earlier.range.end
            {
                return Err(self.cannot_edit(later.range.clone(), "two changes meet on this line"));
            }
        }
        for remark in &mut self.edit.remarks {
            // The edit fixes every finding but the asides, which are unrelated to the conversion.
            remark.fixable = !remark.is_report_only;
        }
        // If an ignore comment in the template silences one change, make none, so that the object is not left half
        // converted. The caller's text search for old fields then reports the object's other changes.
        let is_silenced = !silence::take_silenced_in_code(&mut self.edit.remarks, outline.text).is_empty();
        Ok(if is_silenced || self.edit.splices.is_empty() { ObjectEdit::default() } else { self.edit })
    }

    /// Rewrites `apiVersion` and `kind`.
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
        // `old_type` has no `metadata`, so the conversion may have reported a missing external name (the cloud ID).
        // Keep that finding only if the template lacks it too. A Usage's reference has no `spec`, and needs none.
        let has_external_name = outline
            .members(object, "metadata")
            .any(|metadata| outline.text[outline.full_range(metadata)].contains(EXTERNAL_NAME));
        let lacks_external_name = outline.has_member(object, "spec") && !has_external_name;
        for finding in conversion.findings {
            if finding.topic != Topic::NoExternalName || lacks_external_name {
                self.report(finding, kind_range.clone());
            }
        }
        Ok(())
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
            // No helper can do these: a value that the user must decide on, an unknown key, a dropped key without the
            // sibling that excuses it, and a move that also maps the values.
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

    /// Converts a field that stays, and whose text contains actions.
    fn convert_field_with_actions(&mut self, node: &'e Node, effect: &Effect<'a>) -> EditResult {
        let outline = self.outline;
        let is_map_or_list =
            node.value.is_empty() && outline.children(node).any(|child| child.role != Role::BareText);
        if is_map_or_list {
            return self.convert_children(node, effect);
        }
        // Actions print the whole value, after the key or on the lines below it.
        self.rename_key(node, effect)?;
        for part in std::iter::once(node).chain(outline.children(node)) {
            if !part.value.is_empty() {
                self.pipe_through_helper(part, effect)?;
            }
        }
        Ok(())
    }

    /// Whether `node` only makes sense with a value that is no longer offered, and the key for that value is beside it.
    /// For example, `weekOfMonth` goes with `frequency: monthly`. It is `frequency` that gives an error until the user
    /// accepts the change to `weekly`, so `weekOfMonth` can simply be deleted.
    fn is_dropped_by_decision(&self, node: &Node, effect: &Effect<'_>) -> bool {
        let Impact::MemberDropped(decision) = effect.impact else { return false };
        self.outline.has_member(&self.outline.nodes[node.parent], &decision.member)
    }

    /// Converts a map or a list that contains actions. Turns a map into a list where the rule requires it.
    fn convert_children(&mut self, node: &'e Node, effect: &Effect<'a>) -> EditResult {
        let outline = self.outline;
        let path = effect.old_path.as_slice();
        // A reshape rule makes a field such as `updates` a list of one object, or a plain object. The maps above that
        // field, such as `forProvider`, get the same `effect`, but must not be reshaped themselves.
        let reaches_changed_field = path.len() >= effect.change.old.segments().len();
        if reaches_changed_field && let Some(reshape) = effect.change.reshape() {
            self.make_list_or_object(node, reshape.becomes, effect)?;
        }
        self.rename_key(node, effect)?;
        // If `forProvider` is written out, assume that an action directly under `spec` prints only Crossplane's own
        // fields, such as `providerConfigRef`, which need no helper.
        let is_spec = path.len() == 1;
        let skips_bare_actions = is_spec && outline.has_member(node, "forProvider");
        for child in outline.children(node) {
            let path_to = |part: Part| [path, &[part][..]].concat();
            if let Some(key) = outline.key(child) {
                self.convert_field(child, &path_to(paths::key(key)))?;
            } else if child.role == Role::ListEntry {
                self.convert_field(child, &path_to(Part::Index(0)))?;
            } else if !skips_bare_actions {
                // A line such as `{{ toYaml .extra | nindent 4 }}`, which prints further members or entries.
                self.pipe_through_helper(child, effect)?;
            }
        }
        Ok(())
    }

    /// Gives a field that holds one object its `new_form`: a list of one, or a plain object. The only edit that this
    /// can make is from a map to a list. The opposite is an error.
    fn make_list_or_object(&mut self, node: &Node, new_form: Form, effect: &Effect<'_>) -> EditResult {
        let outline = self.outline;
        if let Some(bare_action) = outline.children(node).find(|child| child.role == Role::BareText) {
            let why = "an action prints only some of this field's members";
            return Err(self.cannot_edit(bare_action.value.clone(), why));
        }
        // `node` is not the field but the entry of its list, which is an object in either form.
        if node.role == Role::ListEntry {
            return Ok(());
        }
        let first_child = &outline.nodes[node.children[0]];
        let is_list = outline.children(node).any(|child| child.role == Role::ListEntry);
        match new_form {
            Form::List if !is_list => self.add_dash(node, first_child, effect),
            Form::Object if is_list => {
                Err(self.cannot_edit(node.start..first_child.start, "this list becomes an object"))
            }
            _ => Ok(()),
        }
    }

    /// Makes a map the one entry of a list. The dash goes into the indentation, so the other lines stay:
    ///
    /// ```text
    /// updates:                             updates:
    ///   duration: {{ .hours }}     to      - duration: {{ .hours }}
    ///   frequency: weekly                    frequency: weekly
    /// ```
    fn add_dash(&mut self, node: &Node, first_member: &Node, effect: &Effect<'_>) -> EditResult {
        const DASH: &str = "- ";
        // An `if` before the first member could leave that member out, and the dash with it.
        let is_always_first = self.actions.starting_in(&(node.start..first_member.start)).is_empty();
        let has_room = first_member.column >= node.column + DASH.len();
        let key = node.start..node.value.end;
        if !is_always_first || !has_room {
            return Err(
                self.cannot_edit(key, "this map becomes a list, and there is no safe place for the dash")
            );
        }
        self.replace(first_member.start - DASH.len()..first_member.start, DASH.to_owned());
        let message = format!("{} is written differently: {}.", effect.change.old, effect.change.rule.why);
        let fix = "Put a dash before its first member.";
        self.report(Finding { message, ..effect.finding(Severity::Note, Location::default(), fix) }, key);
        Ok(())
    }

    /// Converts a field without actions, which is therefore valid YAML on its own.
    ///
    /// 1. Parses the field's text.
    /// 2. Converts a minimal object that holds only this field.
    /// 3. Locates that conversion's findings in the template. A blocking one is returned as the error.
    /// 4. Writes the new key and value into the field's text, or deletes the field if it has no new value.
    fn convert_literal_field(&mut self, node: &Node, effect: &Effect<'_>) -> EditResult {
        let field_range = self.outline.full_range(node);
        let path = &effect.old_path;
        let (parent_path, old_key) = path.split_at(path.len() - 1);
        // `field_range` starts at the key. Put the indentation back, so that the first line fits the others.
        let margin = " ".repeat(node.column);
        let Ok(parsed) = ParsedYaml::parse(&[&margin, &self.outline.text[field_range.clone()]].concat())
        else {
            return Err(self.cannot_edit(field_range, "this part is no YAML by itself"));
        };
        let old_value = paths::unnest(old_key, parsed.documents.first().unwrap_or(&Value::Null));
        let (new_object, conversion_remarks) =
            managed::convert_minimal_object(self.context, self.kind, path, old_value.clone());

        let template_offset =
            |parsed_offset: usize| field_range.start + parsed_offset.saturating_sub(margin.len());
        let mut remarks = Vec::new();
        for remark in conversion_remarks.into_iter().filter(|remark| !remark.is_report_only) {
            // A finding's path starts at the object's root, but `parsed` starts at the field's key.
            let path_in_parsed = remark.finding.path.parts().strip_prefix(parent_path).unwrap_or(old_key);
            let range = parsed.highlight_range(0, &paths::location(path_in_parsed), None);
            remarks.push(remark.at_byte_range(template_offset(range.start)..template_offset(range.end)));
        }
        if let Some(blocker) = remarks.iter().position(Remark::blocks_conversion) {
            return Err(Box::new(remarks.swap_remove(blocker)));
        }
        // Every change comes with a finding, so without one the field is already in its new form.
        if remarks.is_empty() {
            return Ok(());
        }
        self.edit.remarks.extend(remarks);

        let new_value = paths::unnest(&effect.new_path, &new_object);
        if new_value.is_null() {
            return self.delete_field(node);
        }
        let new_key = if node.role == Role::ListEntry { old_key } else { self.new_key(node, effect)? };
        let indented_text = parsed.edited_text(&[paths::nest(new_key, new_value.clone())]);
        let Some(new_text) = indented_text.as_ref().and_then(|indented| indented.strip_prefix(&margin))
        else {
            return Err(self.cannot_edit(field_range, "this part cannot be edited in place"));
        };
        self.replace(field_range, new_text.trim_end().to_owned());
        Ok(())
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

    /// Rewrites a member's key, if the field has a new name.
    fn rename_key(&mut self, node: &Node, effect: &Effect<'_>) -> EditResult {
        if let Role::MapMember(name) = &node.role
            && let [Part::Key(new)] = self.new_key(node, effect)?
            && *new != self.outline.text[name.clone()]
        {
            self.replace(name.clone(), new.clone());
            if matches!(effect.impact, Impact::Moved) {
                self.report(
                    effect.finding(Severity::Note, Location::default(), effect.advice()),
                    name.clone(),
                );
            }
        }
        Ok(())
    }

    /// Pipes the value on the node's line through the helper for the effect's path. If that cannot be done, the result
    /// is an error where the helper is required, and otherwise no edit.
    fn pipe_through_helper(&mut self, node: &Node, effect: &Effect<'_>) -> EditResult {
        let value_text = &self.outline.text[node.value.clone()];
        // A helper is required if the field's path changes or a new kind replaces this one. Otherwise the value may
        // already be in its new form, and the user can vouch for that with `--accept unchecked-value`.
        let is_required = effect.changes_path() || self.context.pack.succession_from(self.kind).is_some();
        let only_key_changes = matches!(effect.impact, Impact::Moved);
        let user_vouches = !is_required && self.context.accepts(UNCHECKED_VALUE.id);
        if only_key_changes || Helpers::is_called_in(value_text) || user_vouches {
            return Ok(());
        }

        let actions = self.actions.starting_in(&node.value);
        // Kept apart from `self.edit.helpers` until it is certain that the template will call them.
        let mut helpers = Helpers::default();
        if let Some(helper) = helpers.define_for_path(self.context, self.kind, &effect.old_path)
            && let Some(splice) = pipeline::add_helper_call(self.outline.text, &node.value, actions, &helper)
            && !actions.is_empty()
            && self.keeps_layout_when_piped(node)
        {
            let mut fix = format!("Pipe it through the helper `{}`, which converts it.", helper.name);
            if effect.changes_path() {
                fix = format!("{} {fix}", effect.advice());
            }
            self.report(effect.finding(Severity::Note, Location::default(), fix), node.start..node.value.end);
            self.edit.splices.push(splice);
            self.edit.helpers.extend(helpers);
        } else if is_required {
            return Err(self.cannot_edit(node.value.clone(), "this value cannot be piped through a helper"));
        }
        Ok(())
    }

    /// Whether the rendered YAML keeps its indentation once the node is piped. A helper prints unindented lines. So an
    /// action on a line of its own must end in `indent` or `nindent`, or print JSON, which is a single line.
    fn keeps_layout_when_piped(&self, node: &Node) -> bool {
        if node.role != Role::BareText {
            return true;
        }
        self.actions.starting_in(&node.value).iter().all(|action| {
            let body = &self.outline.text[action.body.clone()];
            pipeline::final_indent(body).is_some() || body.contains("toJson")
        })
    }

    /// Adds the node's lines to `lines_to_delete`, or cuts the node out at once if it follows a list's dash.
    fn delete_field(&mut self, node: &Node) -> EditResult {
        let outline = self.outline;
        let field_range = outline.full_range(node);
        let parent = &outline.nodes[node.parent];
        let lines = node.line.start..outline.last_descendant(node).line.end;
        let shares_line_with_dash = parent.role == Role::ListEntry && parent.line == node.line;
        if !shares_line_with_dash {
            let Some(whole_blocks) = self.actions.extend_to_whole_blocks(lines) else {
                return Err(self.cannot_edit(field_range, "other lines depend on an action here"));
            };
            self.lines_to_delete.push(whole_blocks);
            return Ok(());
        }
        // The dash must stay, so move the next member up to it: `- old: 1\n  next: 2` becomes `- next: 2`. That needs
        // the next member directly below, and no block or variable in `lines` that other lines depend on.
        if let Some(next) = outline.children(parent).nth(1)
            && next.line.start == lines.end
            && next.role != Role::BareText
            && self.actions.extend_to_whole_blocks(lines.clone()) == Some(lines)
        {
            self.replace(node.start..next.start, String::new());
            return Ok(());
        }
        Err(self.cannot_edit(field_range, "no member could take this one's place after the dash"))
    }

    /// Turns `lines_to_delete` into splices. Merges adjacent ranges, and also deletes each `if` or `with` that becomes
    /// empty.
    fn splice_out_deleted_lines(&mut self) {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for mut range in std::mem::take(&mut self.lines_to_delete) {
            // Deleting an emptied `if` can make the range touch the previous one, or empty an outer `if`, so repeat.
            loop {
                if let Some(earlier) = ranges.pop_if(|earlier| earlier.end == range.start) {
                    range.start = earlier.start;
                }
                let Some(wider) = self.actions.extend_over_condition(&range) else { break };
                range = wider;
            }
            ranges.push(range);
        }
        self.edit.splices.extend(ranges.into_iter().map(|range| Splice { range, text: String::new() }));
    }

    fn replace(&mut self, range: Range<usize>, text: String) {
        self.edit.splices.push(Splice { range, text });
    }

    fn report(&mut self, finding: Finding, range: Range<usize>) {
        self.edit.remarks.push(Remark::from(finding).at_byte_range(range));
    }

    /// The error for text that cannot be edited safely.
    fn cannot_edit(&self, range: Range<usize>, why: &str) -> Box<Remark> {
        let message = format!("This {} is not rewritten: {why}.", self.kind.name);
        let fix = "Make its changes by hand, or write this as a plain `key: value` and run again.";
        Box::new(Remark::from(TANGLED.finding(Location::default(), message, fix)).at_byte_range(range))
    }
}
