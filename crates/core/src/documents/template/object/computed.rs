//! Converts a field of a Go template whose text contains actions (`{{ ... }}`). A map or a list is converted child by
//! child. A value that actions print is piped through a helper: a named template of ours that converts it.
//!
//! ```text
//! cluster: {{ .site }}    becomes    region: {{ .site | include "linode-migrate.bucket.cluster" }}
//! ```
//!
//! Each `effect` is what the conversion rules do to the path of the field `node`.

use super::{EditResult, ObjectEditor};
use crate::base::{Location, Part};
use crate::change::JsonType;
use crate::documents::effect::{Effect, Impact};
use crate::documents::paths;
use crate::documents::template::helpers::Helpers;
use crate::documents::template::outline::{Node, Role};
use crate::documents::template::pipeline;
use crate::findings::registry::UNCHECKED_VALUE;
use crate::findings::{Finding, Severity};

impl<'e, 'a> ObjectEditor<'e, 'a> {
    pub(super) fn convert_field_with_actions(&mut self, node: &'e Node, effect: &Effect<'a>) -> EditResult {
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
    fn make_list_or_object(&mut self, node: &Node, new_form: JsonType, effect: &Effect<'_>) -> EditResult {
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
            JsonType::List if !is_list => self.add_dash(node, first_child, effect),
            JsonType::Object if is_list => {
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

    /// Pipes the value on the node's line through a helper, unless it needs none. Fails if it must be piped and cannot.
    fn pipe_through_helper(&mut self, node: &Node, effect: &Effect<'_>) -> EditResult {
        let only_key_changes = matches!(effect.impact, Impact::Moved);
        let is_piped_already = Helpers::is_called_in(&self.outline.text[node.value.clone()]);
        // If the field keeps its path and the object its kind, the value may already be in its new form. The user can
        // vouch for that with `--accept unchecked-value`.
        let is_kind_replaced = self.context.pack.succession_from(self.kind).is_some();
        let must_be_piped = effect.changes_path() || is_kind_replaced;
        let user_vouches = !must_be_piped && self.context.accepts(UNCHECKED_VALUE.id);
        if only_key_changes || is_piped_already || user_vouches {
            return Ok(());
        }
        let is_piped = self.try_to_pipe(node, effect);
        if must_be_piped && !is_piped {
            return Err(self.cannot_edit(node.value.clone(), "this value cannot be piped through a helper"));
        }
        Ok(())
    }

    /// Adds the helper, the call to it and a note. Returns false, and adds nothing, if the value cannot be piped.
    fn try_to_pipe(&mut self, node: &Node, effect: &Effect<'_>) -> bool {
        let actions = self.actions.starting_in(&node.value);
        let mut helpers = Helpers::default();
        let Some(helper) = helpers.define_for_path(self.context, self.kind, &effect.old_path) else {
            return false;
        };
        let Some(splice) = pipeline::add_helper_call(self.outline.text, &node.value, actions, &helper) else {
            return false;
        };
        if actions.is_empty() || !self.keeps_layout_when_piped(node) {
            return false;
        }
        let mut fix = format!("Pipe it through the helper `{}`, which converts it.", helper.name);
        if effect.changes_path() {
            fix = format!("{} {fix}", effect.advice());
        }
        self.report(effect.finding(Severity::Note, Location::default(), fix), node.start..node.value.end);
        self.edit.splices.push(splice);
        self.edit.helpers.extend(helpers);
        true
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
}
