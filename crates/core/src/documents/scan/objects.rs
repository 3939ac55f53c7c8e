//! Finds the Kubernetes objects written out in a template or a program, by indentation, and reports their old forms.
//! An action is a template directive such as `{{ ... }}`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::keys;
use super::lines::{Line, ancestors, group_beside};
use super::text::Text;
use crate::documents::Remark;
use crate::engine::replaced_kind;
use crate::findings::Finding;
use crate::rules::Kind;
use crate::syntax::pattern;

/// `kind: X`, `kind = "X"`, or KCL's typed `module.X {`.
static KIND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bkind["']?\s*[:=]\s*["']?([A-Z]\w*)?|\w\.([A-Z]\w*)\s*\{"#));

static KEY_AFTER_ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"[}%]\}\s*\w+:"));

#[derive(Default)]
pub struct Objects<'a> {
    /// The indentation and kind of each object around the current line. The kind is `None` if it has no rules.
    owners: Vec<(usize, Option<&'a Kind>)>,
    pub remarks: Vec<Remark>,
}

impl<'a> Objects<'a> {
    /// Call it for each line in turn. Returns whether the line has a finding.
    pub fn read_line(&mut self, text: &Text<'_, 'a>, index: usize) -> bool {
        let (line, earlier_remarks) = (&text.lines[index], self.remarks.len());
        self.report(line, text.paths.judge(&text.context, &text.readable_kinds, &text.lines, index));
        if !line.is_action() {
            self.owners.retain(|(indent, _)| !line.closes(*indent));
            self.kind(text, index);
        }
        if !line.is_action() || KEY_AFTER_ACTION.is_match(line.code) {
            self.fields(text, index);
        }
        self.remarks.len() > earlier_remarks
    }

    fn report(&mut self, line: &Line<'_>, findings: impl IntoIterator<Item = (Range<usize>, Finding)>) {
        self.remarks.extend(findings.into_iter().map(|(range, finding)| {
            let remark = Remark::from(finding).by_hand().in_code(line.place(&range));
            remark.about(&format!("In code, line {}", line.number))
        }));
    }

    /// If the line declares a kind, records the start of an object, and reports a replaced, unknown or computed kind.
    fn kind(&mut self, text: &Text<'_, 'a>, index: usize) {
        let line = &text.lines[index];
        let Some(found) = KIND.captures(line.code) else { return };
        let (name, is_typed) =
            (found.get(1).or(found.get(2)).map(|name| name.as_str()), found.get(2).is_some());
        let group = if is_typed { None } else { group_beside(&text.lines, index) };
        let is_meant =
            |kind: &&Kind| Some(kind.name.as_str()) == name && group.is_none_or(|group| group == kind.group);
        let kind = text.kinds.iter().copied().find(is_meant);
        let is_literal_name = !line.code[found.get_match().end()..].starts_with(['{', '$']);
        // A `kind` without an `apiVersion` may be only a reference. `kind_names` checks those.
        let finding = match (kind, name, group) {
            (Some(kind), ..) if is_typed || group.is_some() => {
                text.context.pack.succession_from(kind).map(replaced_kind)
            }
            (None, Some(name), Some(group)) if is_literal_name => text.context.unknown_kind(group, name),
            (None, _, Some(group)) => text.context.computed_kind(group),
            _ => None,
        };
        self.report(line, finding.map(|finding| (found.get_match().range(), finding)));
        // A typed sub-object, such as the spec, is still part of the object around it.
        if kind.is_some() || !is_typed {
            self.owners.retain(|(indent, _)| *indent < line.indent);
            self.owners.push((line.indent, kind));
        }
    }

    /// Checks the line's keys as fields of the innermost enclosing object.
    fn fields(&mut self, text: &Text<'_, 'a>, index: usize) {
        let Some((_, Some(kind))) = self.owners.last().copied() else { return };
        let line = &text.lines[index];
        let parent_offset = line.parent.map_or(line.offset, |parent| text.lines[parent].offset);
        let last_reported = self.remarks.last().and_then(|remark| remark.within.as_ref());
        let parent_is_reported = last_reported.is_some_and(|range| range.start >= parent_offset);
        // In KCL's `schema`, what follows a colon is a type.
        let declares_type = !line.code.contains('=')
            && ancestors(&text.lines, index).any(|at| text.lines[at].code.starts_with("schema "));
        self.report(
            line,
            keys::judge(&text.context, kind, &text.lines, index, parent_is_reported, !declares_type),
        );
    }
}
