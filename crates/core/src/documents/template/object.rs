//! Converts one Kubernetes object in a Go template, by text edits (splices). An action is a `{{ ... }}`. A helper is
//! a named template that we add to convert a computed value during rendering. An `Effect` says what the conversion
//! rules do to one path. An object is "tangled" if its template text cannot be edited safely.

use std::ops::Range;

use serde_json::{Value, json};

use super::actions::Actions;
use super::helpers::Helpers;
use super::outline::{Node, Outline, Role};
use super::pipeline::{self, Quotes};
use crate::base::{EXTERNAL_NAME, Location, Part, text};
use crate::change::Form;
use crate::documents::effect::{self, Effect, Impact};
use crate::documents::{Context, Remark, managed, paths, silence};
use crate::engine::convert_part;
use crate::findings::registry::{TANGLED, UNCHECKED_VALUE};
use crate::findings::{Finding, Severity, Topic};
use crate::rules::Kind;
use crate::syntax::edit::Splice;
use crate::syntax::{ParsedYaml, yaml};

/// The keys under which a whole object can stand: in a `List`, and in a provider-kubernetes `Object`.
const EMBEDDING_KEYS: [&str; 2] = ["items", "manifest"];
/// The keys under which a Usage names an object.
const REFERENCES: [&str; 2] = ["of", "by"];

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
    /// The map that has its `apiVersion` and `kind`.
    object: &'e Node,
    kind: &'a Kind,
    edit: Edit,
    /// The byte ranges of the whole lines to delete.
    deleted: Vec<Range<usize>>,
}

impl<'e, 'a> ObjectEditor<'e, 'a> {
    /// An editor for each object or Usage reference whose `apiVersion` and `kind` are literal and have rules.
    pub fn all_in(context: &'e Context<'a>, outline: &'e Outline<'e>, actions: &'e Actions<'e>) -> Vec<Self> {
        let editor = |object: &'e Node| {
            let literal = |key| {
                let members: Vec<_> = outline.members(object, key).collect();
                let [member] = members[..] else { return None };
                yaml::parse(&outline.text[member.value.clone()]).ok()?.pop()
            };
            let kind = context
                .pack
                .kind_of(&json!({"apiVersion": literal("apiVersion")?, "kind": literal("kind")?}))?;
            let holder = if object.role == Role::Entry { &outline.nodes[object.parent] } else { object };
            let is_convertible = match outline.key(holder) {
                Some(key) if REFERENCES.contains(&key) => true,
                Some(key) if !EMBEDDING_KEYS.contains(&key) => false,
                _ => outline.members(object, "spec").next().is_some(),
            };
            // Skip objects in a Composition's `base`: the patches that refer to their fields would have to change too.
            let mut outer = std::iter::successors(Some(object), |node| {
                (node.role != Role::Document).then(|| &outline.nodes[node.parent])
            });
            (is_convertible && outer.all(|node| outline.key(node) != Some("base"))).then(|| Self {
                context,
                outline,
                actions,
                object,
                kind,
                edit: Edit::default(),
                deleted: Vec::new(),
            })
        };
        outline.nodes.iter().filter_map(editor).collect()
    }

    /// Returns the edits for the object, or the error that prevents them.
    pub fn convert(mut self) -> Result<Edit, Box<Remark>> {
        let (outline, object) = (self.outline, self.object);
        self.convert_type()?;
        for spec in outline.members(object, "spec") {
            self.visit(spec, &[paths::key("spec")])?;
        }
        self.delete_lines();
        self.edit.splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        if let Some(pair) = self.edit.splices.windows(2).find(|pair| pair[1].range.start < pair[0].range.end)
        {
            return Err(self.tangled(pair[1].range.clone(), "two changes meet on this line"));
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
        let (outline, object, context) = (self.outline, self.object, self.context);
        let old = json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name});
        let conversion = convert_part(context.pack, &old, &context.accepted);
        let at = outline.members(object, "kind").next().map_or(0..0, |member| outline.extent(member));
        if conversion.needs_decision() || context.pack.rebuild_of(self.kind).is_some() {
            return Err(self.tangled(at, "its kind changes as a whole"));
        }
        for key in ["apiVersion", "kind"].into_iter().filter(|key| old[key] != conversion.object[key]) {
            for member in outline.members(object, key) {
                let written = &outline.text[member.value.clone()];
                self.replace(
                    member.value.clone(),
                    written.replace(text(&old[key]), text(&conversion.object[key])),
                );
            }
        }
        let has_id = |metadata| outline.text[outline.extent(metadata)].contains(EXTERNAL_NAME);
        let lacks_id = outline.members(object, "spec").next().is_some()
            && !outline.members(object, "metadata").any(has_id);
        for finding in conversion.findings {
            if finding.topic != Topic::NoIdentity || lacks_id {
                self.report(finding, at.clone());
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
            _ if node.value.is_empty()
                && node.children.iter().any(|id| self.outline.nodes[*id].role != Role::Text) =>
            {
                self.visit_children(node, &effect)
            }
            _ => {
                self.rename(node, &effect)?;
                let texts = self.outline.children(node);
                let mut printed = [node].into_iter().chain(texts).filter(|node| !node.value.is_empty());
                printed.try_for_each(|printed| self.pipe(printed, &effect))
            }
        }
    }

    /// Whether a decision drops this member, and the sibling that the decision is about is present. If the decision is
    /// not accepted, that sibling's value causes the error.
    fn is_dropped(&self, node: &Node, effect: &Effect<'_>) -> bool {
        let Impact::Dropped(decision) = effect.impact else { return false };
        self.outline.members(&self.outline.nodes[node.parent], &decision.member).next().is_some()
    }

    /// Converts a map or a list that contains actions. Turns a map into a list where the rule requires it.
    fn visit_children(&mut self, node: &'e Node, effect: &Effect<'a>) -> Outcome {
        let (outline, path) = (self.outline, &effect.old_path);
        let first = &outline.nodes[node.children[0]];
        let is_list = outline.children(node).any(|child| child.role == Role::Entry);
        let reshape = effect.change.reshape().filter(|_| path.len() >= effect.change.old.segments().len());
        if let Some(reshape) = reshape {
            if let Some(text) = outline.children(node).find(|child| child.role == Role::Text) {
                return Err(
                    self.tangled(text.value.clone(), "an action prints only some of this field's members")
                );
            }
            match (reshape.becomes, is_list) {
                _ if node.role == Role::Entry => {}
                (Form::List, false) => self.add_dash(node, first, effect)?,
                (Form::Object, true) => {
                    return Err(self.tangled(node.start..first.start, "this list becomes an object"));
                }
                _ => {}
            }
        }
        self.rename(node, effect)?;
        // If `forProvider` is written out, assume that an action directly under `spec` prints only Crossplane's fields.
        let skips_text = path.len() == 1 && outline.members(node, "forProvider").next().is_some();
        for child in outline.children(node) {
            let inner = |part| [path, &[part][..]].concat();
            match outline.key(child) {
                Some(key) => self.visit(child, &inner(paths::key(key)))?,
                None if child.role == Role::Entry => self.visit(child, &inner(Part::Index(0)))?,
                None if skips_text => {}
                None => self.pipe(child, effect)?,
            }
        }
        Ok(())
    }

    /// Makes a map the one entry of a list. The dash goes into the indentation, so the other lines stay.
    fn add_dash(&mut self, node: &Node, first: &Node, effect: &Effect<'_>) -> Outcome {
        let is_always_first = self.actions.within(&(node.start..first.start)).is_empty();
        let key = node.start..node.value.end;
        if !is_always_first || first.column < node.column + 2 {
            return Err(self.tangled(key, "this map becomes a list, and there is no safe place for the dash"));
        }
        self.replace(first.start - 2..first.start, "- ".to_owned());
        let message = format!("{} is written differently: {}.", effect.change.old, effect.change.rule.why);
        let fix = "Put a dash before its first member.";
        self.report(Finding { message, ..effect.finding(Severity::Note, Location::default(), fix) }, key);
        Ok(())
    }

    /// Converts a field without actions: parses its text as YAML, converts the value, and edits that text.
    fn convert_literal(&mut self, node: &Node, effect: &Effect<'_>) -> Outcome {
        let (extent, path) = (self.outline.extent(node), &effect.old_path);
        let (outer, own) = path.split_at(path.len() - 1);
        let margin = " ".repeat(node.column);
        let Ok(parsed) = ParsedYaml::parse(&[&margin, &self.outline.text[extent.clone()]].concat()) else {
            return Err(self.tangled(extent, "this part is no YAML by itself"));
        };
        let old = paths::unnest(own, parsed.documents.first().unwrap_or(&Value::Null));
        let (object, remarks) = managed::probe(self.context, self.kind, path, old.clone());
        let place = |remark: Remark| {
            let inner = remark.finding.path.parts().strip_prefix(outer).unwrap_or(own);
            let range = parsed.place(0, &paths::location(inner), None);
            let offset = |at: usize| extent.start + at.saturating_sub(margin.len());
            remark.in_code(offset(range.start)..offset(range.end))
        };
        let mut remarks: Vec<_> = remarks.into_iter().filter(|remark| !remark.is_aside).map(place).collect();
        if let Some(blocker) = remarks.iter().position(Remark::blocks) {
            return Err(Box::new(remarks.swap_remove(blocker)));
        }
        if remarks.is_empty() {
            return Ok(());
        }
        self.edit.remarks.extend(remarks);
        let new = paths::unnest(&effect.new_path, &object);
        if new.is_null() {
            return self.delete(node);
        }
        let own = if node.role == Role::Entry { own } else { self.new_key(node, effect)? };
        let edited = parsed.edited(&[paths::nest(own, new.clone())]);
        let Some(edited) = edited.as_ref().and_then(|edited| edited.strip_prefix(&margin)) else {
            return Err(self.tangled(extent, "this part cannot be edited in place"));
        };
        self.replace(extent, edited.trim_end().to_owned());
        Ok(())
    }

    /// The last part of the field's new path. Fails if the field moves to another map, or the new key already exists.
    fn new_key<'p>(&self, node: &Node, effect: &'p Effect<'_>) -> Result<&'p [Part], Box<Remark>> {
        let [old, new] = [&effect.old_path, &effect.new_path].map(|path| paths::location(path).pattern());
        let key = node.start..node.value.start;
        if !old.parent().keys().eq(new.parent().keys()) {
            return Err(self.tangled(key, &format!("this field moves to {new}")));
        }
        let siblings = &self.outline.nodes[node.parent];
        if old.leaf() != new.leaf() && self.outline.members(siblings, new.leaf()).next().is_some() {
            return Err(self.tangled(key, &format!("both `{}` and `{}` are written", old.leaf(), new.leaf())));
        }
        Ok(&effect.new_path[effect.new_path.len() - 1..])
    }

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
        let (text, actions) = (self.outline.text, self.actions.within(&node.value));
        // If neither the key nor the kind changes, the value may already have the new form, so the helper is optional.
        let is_required = effect.moves() || self.context.pack.succession_from(self.kind).is_some();
        let is_needless = matches!(effect.impact, Impact::Moved)
            || Helpers::is_called_in(&text[node.value.clone()])
            || (!is_required && self.context.accepts(UNCHECKED_VALUE.id));
        if is_needless {
            return Ok(());
        }
        // A helper's output starts at the first column, so lines that bring their own indentation would lose it.
        let keeps_layout = node.role != Role::Text
            || actions.iter().all(|action| {
                let pipeline = &text[action.body.clone()];
                pipeline::indentation(pipeline).is_some() || pipeline.contains("toJson")
            });
        let mut helpers = Helpers::default();
        let splice = helpers.add(self.context, self.kind, &effect.old_path).and_then(|helper| {
            let quotes = if helper.prints_number { Quotes::Go } else { Quotes::Stay };
            pipeline::through(text, &node.value, actions, &helper.name, quotes)
                .map(|splice| (helper.name, splice))
        });
        match splice.filter(|_| keeps_layout && !actions.is_empty()) {
            Some((helper, splice)) => {
                let fix = format!("Pipe it through the helper `{helper}`, which converts it.");
                let fix = if effect.moves() { format!("{} {fix}", effect.advice()) } else { fix };
                self.report(
                    effect.finding(Severity::Note, Location::default(), fix),
                    node.start..node.value.end,
                );
                self.edit.splices.push(splice);
                self.edit.helpers.extend(helpers);
                Ok(())
            }
            None if is_required => {
                Err(self.tangled(node.value.clone(), "this value cannot be piped through a helper"))
            }
            None => Ok(()),
        }
    }

    /// Deletes a node's lines. The first member of a list entry shares its line with the dash, which must stay.
    fn delete(&mut self, node: &Node) -> Outcome {
        let (outline, extent) = (self.outline, self.outline.extent(node));
        let (parent, lines) = (&outline.nodes[node.parent], node.line.start..outline.last_in(node).line.end);
        if parent.role != Role::Entry || parent.line != node.line {
            let lines = self.actions.whole_blocks(lines);
            self.deleted
                .push(lines.ok_or_else(|| self.tangled(extent, "other lines depend on an action here"))?);
            return Ok(());
        }
        // Move the next member up to the dash.
        let next = outline.children(parent).nth(1).filter(|next| next.line.start == lines.end);
        match next
            .filter(|next| next.role != Role::Text && self.actions.whole_blocks(lines.clone()) == Some(lines))
        {
            Some(next) => self.replace(node.start..next.start, String::new()),
            None => return Err(self.tangled(extent, "no member could take this one's place after the dash")),
        }
        Ok(())
    }

    /// Turns `deleted` into splices. Merges adjacent ranges, and also deletes each `if` or `with` that becomes empty.
    fn delete_lines(&mut self) {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for mut range in std::mem::take(&mut self.deleted) {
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

    fn tangled(&self, range: Range<usize>, why: &str) -> Box<Remark> {
        let message = format!("This {} is not rewritten: {why}.", self.kind.name);
        let fix = "Make its changes by hand, or write this as a plain `key: value` and run again.";
        Box::new(Remark::from(TANGLED.finding(Location::default(), message, fix)).in_code(range))
    }
}
