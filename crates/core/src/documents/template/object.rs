//! Converts one Kubernetes object in a Go template, by text edits (splices). An action is a `{{ ... }}`. A helper is
//! a named template that we add to convert a computed value during rendering. An `Effect` says what the conversion
//! rules do to one path. An object is "tangled" if its template text cannot be edited safely.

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
pub struct Edit {
    pub splices: Vec<Splice>,
    pub helpers: Helpers,
    pub remarks: Vec<Remark>,
}

/// An error leaves the whole object unchanged.
type Outcome = Result<(), Box<Remark>>;

pub struct ObjectEditor<'e, 'a> {
    context: &'e Context<'a>,
    outline: &'e Outline<'e>,
    actions: &'e Actions<'e>,
    /// The map that has the object's `apiVersion` and `kind`.
    object: &'e Node,
    kind: &'a Kind,
    edit: Edit,
    /// The byte ranges of the whole lines to delete.
    lines_to_delete: Vec<Range<usize>>,
}

impl<'e, 'a> ObjectEditor<'e, 'a> {
    /// An editor for each object or Usage reference whose `apiVersion` and `kind` are literal and have rules.
    pub fn all_in(context: &'e Context<'a>, outline: &'e Outline<'e>, actions: &'e Actions<'e>) -> Vec<Self> {
        let mut editors = Vec::new();
        for object in &outline.nodes {
            if let Some(kind) = convertible::kind_of(context.pack, outline, object) {
                let edit = Edit::default();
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
    pub fn convert(mut self) -> Result<Edit, Box<Remark>> {
        let Self { outline, object, .. } = self;
        self.convert_type()?;
        for spec in outline.members(object, "spec") {
            self.visit(spec, &[paths::key("spec")])?;
        }
        self.delete_lines();
        self.edit.splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        for neighbours in self.edit.splices.windows(2) {
            if let [earlier, later] = neighbours
                && later.range.start < earlier.range.end
            {
                return Err(self.tangled(later.range.clone(), "two changes meet on this line"));
            }
        }
        for remark in &mut self.edit.remarks {
            remark.fixable = !remark.is_aside;
        }
        // If an ignore comment silences one change, make none. The scanner then reports the object's other changes.
        let is_silenced = !silence::take_from_code(&mut self.edit.remarks, outline.text).is_empty();
        Ok(if is_silenced || self.edit.splices.is_empty() { Edit::default() } else { self.edit })
    }

    /// Rewrites `apiVersion` and `kind`.
    fn convert_type(&mut self) -> Outcome {
        let Self { context, outline, object, .. } = *self;
        let old_type = json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name});
        let conversion = convert_part(context.pack, &old_type, &context.accepted);
        let kind_range = outline.members(object, "kind").next().map_or(0..0, |member| outline.extent(member));
        if conversion.needs_decision() || context.pack.rebuild_of(self.kind).is_some() {
            return Err(self.tangled(kind_range, "its kind changes as a whole"));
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
        // The engine saw no `metadata`, so its finding about a missing ID holds only if the template has no ID either.
        // A Usage's reference has no `spec`, and needs no ID.
        let has_id = outline
            .members(object, "metadata")
            .any(|metadata| outline.text[outline.extent(metadata)].contains(EXTERNAL_NAME));
        let lacks_id = outline.has_member(object, "spec") && !has_id;
        for finding in conversion.findings {
            if finding.topic != Topic::NoIdentity || lacks_id {
                self.report(finding, kind_range.clone());
            }
        }
        Ok(())
    }

    /// Converts the field at `path`: deletes it, converts its literal value, descends into it, or pipes it to a helper.
    fn visit(&mut self, node: &'e Node, path: &[Part]) -> Outcome {
        let Some(effect) = effect::of(self.context.pack, self.kind, path) else { return Ok(()) };
        let extent = self.outline.extent(node);
        if self.is_dropped(node, &effect) {
            self.report(effect.finding(Severity::Warning, Location::default(), "Delete it."), extent);
            return self.delete(node);
        }
        if self.actions.within(&extent).is_empty() {
            return self.convert_literal(node, &effect);
        }
        match effect.impact {
            Impact::Removed(_) => {
                self.report(effect.finding(Severity::Warning, Location::default(), effect.advice()), extent);
                self.delete(node)
            }
            Impact::Stopped | Impact::Unknown(_) | Impact::Dropped(_) | Impact::Mapped(_) => {
                Err(Box::new(Remark::from(effect.refusal(Location::default())).in_code(extent)))
            }
            _ => self.convert_computed(node, &effect),
        }
    }

    /// Converts a field that stays, and whose text contains actions.
    fn convert_computed(&mut self, node: &'e Node, effect: &Effect<'a>) -> Outcome {
        let outline = self.outline;
        let is_map_or_list =
            node.value.is_empty() && outline.children(node).any(|child| child.role != Role::Text);
        if is_map_or_list {
            return self.visit_children(node, effect);
        }
        // Actions print the whole value, after the key or on the lines below it.
        self.rename(node, effect)?;
        for part in std::iter::once(node).chain(outline.children(node)) {
            if !part.value.is_empty() {
                self.pipe(part, effect)?;
            }
        }
        Ok(())
    }

    /// Whether a decision drops this member, and the sibling that the decision is about is present. If the decision is
    /// not accepted, that sibling's value causes the error.
    fn is_dropped(&self, node: &Node, effect: &Effect<'_>) -> bool {
        let Impact::Dropped(decision) = effect.impact else { return false };
        self.outline.has_member(&self.outline.nodes[node.parent], &decision.member)
    }

    /// Converts a map or a list that contains actions. Turns a map into a list where the rule requires it.
    fn visit_children(&mut self, node: &'e Node, effect: &Effect<'a>) -> Outcome {
        let outline = self.outline;
        let path = effect.old_path.as_slice();
        // A map above the changed field, such as `forProvider`, has that field's effect too, but keeps its own form.
        let reaches_changed_field = path.len() >= effect.change.old.segments().len();
        if reaches_changed_field && let Some(reshape) = effect.change.reshape() {
            self.change_form(node, reshape.becomes, effect)?;
        }
        self.rename(node, effect)?;
        // If `forProvider` is written out, assume that an action directly under `spec` prints only Crossplane's fields.
        let is_spec = path.len() == 1;
        let skips_text = is_spec && outline.has_member(node, "forProvider");
        for child in outline.children(node) {
            let path_to = |part: Part| [path, &[part][..]].concat();
            if let Some(key) = outline.key(child) {
                self.visit(child, &path_to(paths::key(key)))?;
            } else if child.role == Role::Entry {
                self.visit(child, &path_to(Part::Index(0)))?;
            } else if !skips_text {
                self.pipe(child, effect)?;
            }
        }
        Ok(())
    }

    /// Gives a field that holds one object its new form: a list of one, or a plain object.
    fn change_form(&mut self, node: &Node, new_form: Form, effect: &Effect<'_>) -> Outcome {
        let outline = self.outline;
        if let Some(printed) = outline.children(node).find(|child| child.role == Role::Text) {
            let why = "an action prints only some of this field's members";
            return Err(self.tangled(printed.value.clone(), why));
        }
        // The entry of the field's list is an object in either form.
        if node.role == Role::Entry {
            return Ok(());
        }
        let first_child = &outline.nodes[node.children[0]];
        let is_list = outline.children(node).any(|child| child.role == Role::Entry);
        match new_form {
            Form::List if !is_list => self.add_dash(node, first_child, effect),
            Form::Object if is_list => {
                Err(self.tangled(node.start..first_child.start, "this list becomes an object"))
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
    fn add_dash(&mut self, node: &Node, first_member: &Node, effect: &Effect<'_>) -> Outcome {
        const DASH: &str = "- ";
        // An `if` before the first member could leave that member out, and the dash with it.
        let is_always_first = self.actions.within(&(node.start..first_member.start)).is_empty();
        let has_room = first_member.column >= node.column + DASH.len();
        let key = node.start..node.value.end;
        if !is_always_first || !has_room {
            return Err(self.tangled(key, "this map becomes a list, and there is no safe place for the dash"));
        }
        self.replace(first_member.start - DASH.len()..first_member.start, DASH.to_owned());
        let message = format!("{} is written differently: {}.", effect.change.old, effect.change.rule.why);
        let fix = "Put a dash before its first member.";
        self.report(Finding { message, ..effect.finding(Severity::Note, Location::default(), fix) }, key);
        Ok(())
    }

    /// Converts a field without actions: parses its text as YAML, converts the value, and edits that text.
    fn convert_literal(&mut self, node: &Node, effect: &Effect<'_>) -> Outcome {
        let extent = self.outline.extent(node);
        let path = &effect.old_path;
        let (parent_path, old_key) = path.split_at(path.len() - 1);
        // The extent starts at the key. Put the indentation back, so that the first line fits the others.
        let margin = " ".repeat(node.column);
        let Ok(parsed) = ParsedYaml::parse(&[&margin, &self.outline.text[extent.clone()]].concat()) else {
            return Err(self.tangled(extent, "this part is no YAML by itself"));
        };
        let old_value = paths::unnest(old_key, parsed.documents.first().unwrap_or(&Value::Null));
        let (new_object, probe_remarks) = managed::probe(self.context, self.kind, path, old_value.clone());

        let template_offset =
            |parsed_offset: usize| extent.start + parsed_offset.saturating_sub(margin.len());
        let mut remarks = Vec::new();
        for remark in probe_remarks.into_iter().filter(|remark| !remark.is_aside) {
            let path_in_parsed = remark.finding.path.parts().strip_prefix(parent_path).unwrap_or(old_key);
            let range = parsed.place(0, &paths::location(path_in_parsed), None);
            remarks.push(remark.in_code(template_offset(range.start)..template_offset(range.end)));
        }
        if let Some(blocker) = remarks.iter().position(Remark::blocks) {
            return Err(Box::new(remarks.swap_remove(blocker)));
        }
        if remarks.is_empty() {
            return Ok(());
        }
        self.edit.remarks.extend(remarks);

        let new_value = paths::unnest(&effect.new_path, &new_object);
        if new_value.is_null() {
            return self.delete(node);
        }
        let new_key = if node.role == Role::Entry { old_key } else { self.new_key(node, effect)? };
        let indented_text = parsed.edited(&[paths::nest(new_key, new_value.clone())]);
        let Some(new_text) = indented_text.as_ref().and_then(|indented| indented.strip_prefix(&margin))
        else {
            return Err(self.tangled(extent, "this part cannot be edited in place"));
        };
        self.replace(extent, new_text.trim_end().to_owned());
        Ok(())
    }

    /// The last part of the field's new path. Fails if the field moves to another map, or the new key already exists.
    fn new_key<'p>(&self, node: &Node, effect: &'p Effect<'_>) -> Result<&'p [Part], Box<Remark>> {
        let old = paths::location(&effect.old_path).pattern();
        let new = paths::location(&effect.new_path).pattern();
        let key = node.start..node.value.start;
        if !old.parent().keys().eq(new.parent().keys()) {
            return Err(self.tangled(key, &format!("this field moves to {new}")));
        }
        let parent = &self.outline.nodes[node.parent];
        if old.leaf() != new.leaf() && self.outline.has_member(parent, new.leaf()) {
            return Err(self.tangled(key, &format!("both `{}` and `{}` are written", old.leaf(), new.leaf())));
        }
        Ok(&effect.new_path[effect.new_path.len() - 1..])
    }

    /// Rewrites a member's key, if the field has a new name.
    fn rename(&mut self, node: &Node, effect: &Effect<'_>) -> Outcome {
        if let Role::Member(name) = &node.role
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

    /// Pipes the value on the node's line through the helper for the effect's path.
    fn pipe(&mut self, node: &Node, effect: &Effect<'_>) -> Outcome {
        let value_text = &self.outline.text[node.value.clone()];
        // If neither the key nor the kind changes, the value may already have the new form, so the helper is optional.
        let is_required = effect.moves() || self.context.pack.succession_from(self.kind).is_some();
        let keeps_value = matches!(effect.impact, Impact::Moved);
        let is_waived = !is_required && self.context.accepts(UNCHECKED_VALUE.id);
        if keeps_value || Helpers::is_called_in(value_text) || is_waived {
            return Ok(());
        }

        let actions = self.actions.within(&node.value);
        let mut helpers = Helpers::default();
        if let Some(helper) = helpers.add(self.context, self.kind, &effect.old_path)
            && let Some(splice) = pipeline::through(self.outline.text, &node.value, actions, &helper)
            && !actions.is_empty()
            && self.keeps_layout_when_piped(node)
        {
            let mut fix = format!("Pipe it through the helper `{}`, which converts it.", helper.name);
            if effect.moves() {
                fix = format!("{} {fix}", effect.advice());
            }
            self.report(effect.finding(Severity::Note, Location::default(), fix), node.start..node.value.end);
            self.edit.splices.push(splice);
            self.edit.helpers.extend(helpers);
        } else if is_required {
            return Err(self.tangled(node.value.clone(), "this value cannot be piped through a helper"));
        }
        Ok(())
    }

    /// Whether the node's output stays in place. A helper's output starts at the first column, so an action on a line
    /// of its own has to indent that output afterwards, or to print JSON, which is one line.
    fn keeps_layout_when_piped(&self, node: &Node) -> bool {
        if node.role != Role::Text {
            return true;
        }
        self.actions.within(&node.value).iter().all(|action| {
            let body = &self.outline.text[action.body.clone()];
            pipeline::final_indent(body).is_some() || body.contains("toJson")
        })
    }

    /// Deletes a node's lines.
    fn delete(&mut self, node: &Node) -> Outcome {
        let outline = self.outline;
        let extent = outline.extent(node);
        let parent = &outline.nodes[node.parent];
        let lines = node.line.start..outline.last_in(node).line.end;
        let shares_line_with_dash = parent.role == Role::Entry && parent.line == node.line;
        if !shares_line_with_dash {
            let Some(whole_blocks) = self.actions.whole_blocks(lines) else {
                return Err(self.tangled(extent, "other lines depend on an action here"));
            };
            self.lines_to_delete.push(whole_blocks);
            return Ok(());
        }
        // The dash must stay, so move the next member up to it. No action may come between, or reach beyond `lines`.
        if let Some(next) = outline.children(parent).nth(1)
            && next.line.start == lines.end
            && next.role != Role::Text
            && self.actions.whole_blocks(lines.clone()) == Some(lines)
        {
            self.replace(node.start..next.start, String::new());
            return Ok(());
        }
        Err(self.tangled(extent, "no member could take this one's place after the dash"))
    }

    /// Turns `lines_to_delete` into splices. Merges adjacent ranges, and also deletes each `if` or `with` that becomes
    /// empty.
    fn delete_lines(&mut self) {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for mut range in std::mem::take(&mut self.lines_to_delete) {
            loop {
                if let Some(earlier) = ranges.pop_if(|earlier| earlier.end == range.start) {
                    range.start = earlier.start;
                }
                let Some(wider) = self.actions.with_condition_around(&range) else { break };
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
        self.edit.remarks.push(Remark::from(finding).in_code(range));
    }

    /// The error for text that cannot be edited safely.
    fn tangled(&self, range: Range<usize>, why: &str) -> Box<Remark> {
        let message = format!("This {} is not rewritten: {why}.", self.kind.name);
        let fix = "Make its changes by hand, or write this as a plain `key: value` and run again.";
        Box::new(Remark::from(TANGLED.finding(Location::default(), message, fix)).in_code(range))
    }
}
