//! Finds the Kubernetes objects written out in a template or a program, and reports their old kinds and fields. An
//! object starts at the line with its `kind`, and ends where the indentation falls below that line's. The keys in
//! between are checked as fields of that kind. An action is a template directive such as `{{ ... }}`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::keys;
use super::lines::{Line, ancestors, sibling_api_group};
use super::text::Text;
use crate::documents::Remark;
use crate::engine::replaced_kind_note;
use crate::findings::Finding;
use crate::rules::Kind;
use crate::syntax::compile_regex;

/// `kind: X` or `kind = "X"`, with the name as group 1. Or a constructor in the KCL language, `module.X {`, with the
/// name as group 2.
static KIND: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"\bkind["']?\s*[:=]\s*["']?([A-Z]\w*)?|\w\.([A-Z]\w*)\s*\{"#));

/// A key that follows an action on the same line: `{{ if .x }} cluster:`.
static KEY_AFTER_ACTION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"[}%]\}\s*\w+:"));

#[derive(Default)]
pub struct ObjectScanner<'a> {
    /// The objects around the current line, outermost first.
    open_objects: Vec<OpenObject<'a>>,
    pub remarks: Vec<Remark>,
}

struct OpenObject<'a> {
    /// The indentation of its keys.
    indent: usize,
    /// `None` if the kind has no rules.
    kind: Option<&'a Kind>,
}

impl<'a> ObjectScanner<'a> {
    /// Checks one line, and returns whether it has a finding. Call this for each line in turn.
    pub fn scan_line(&mut self, text: &Text<'_, 'a>, index: usize) -> bool {
        let line = &text.lines[index];
        let earlier_count = self.remarks.len();
        self.report(line, text.path_findings(index));
        if !line.is_action() {
            self.open_objects.retain(|object| !line.is_past_map(object.indent));
            self.open_object_and_check_kind(text, index);
        }
        if !line.is_action() || KEY_AFTER_ACTION.is_match(line.code) {
            self.check_fields(text, index);
        }
        self.remarks.len() > earlier_count
    }

    fn report(&mut self, line: &Line<'_>, findings: impl IntoIterator<Item = (Range<usize>, Finding)>) {
        for (range, finding) in findings {
            let remark = Remark::from(finding).into_error().at_byte_range(line.range_in_text(&range));
            self.remarks.push(remark.with_message_prefix(&format!("In code, line {}", line.number)));
        }
    }

    /// If the line declares a kind, records the start of an object, and reports a replaced, unknown or computed kind.
    fn open_object_and_check_kind(&mut self, text: &Text<'_, 'a>, index: usize) {
        let line = &text.lines[index];
        let Some(captures) = KIND.captures(line.code) else { return };
        let declaration = captures.get_match().range();
        let constructor_name = captures.get(2);
        let is_constructor = constructor_name.is_some();
        let name = captures.get(1).or(constructor_name).map(|name| name.as_str());
        let group = if is_constructor { None } else { sibling_api_group(&text.lines, index) };
        let kind =
            text.named_kinds.iter().copied().find(|kind| {
                Some(kind.name.as_str()) == name && group.is_none_or(|group| group == kind.group)
            });
        // A template may complete the name, as in `kind: MySQL{{ .suffix }}`.
        let is_literal_name = !line.code[declaration.end..].starts_with(['{', '$']);
        let finding = match (kind, name, group) {
            // A kind that has rules. It gets a finding if a new kind replaces it.
            (Some(kind), ..) if is_constructor || group.is_some() => {
                text.context.pack.succession_from(kind).map(replaced_kind_note)
            }
            // A kind without rules. It gets a finding if it is in the provider's groups, and the new provider lacks it.
            (None, Some(name), Some(group)) if is_literal_name => {
                text.context.unknown_kind_finding(group, name)
            }
            // A template fills in the name.
            (None, _, Some(group)) => text.context.computed_kind_error(group),
            // A `kind` without an `apiVersion` may be only a reference. The module `kind_names` checks those.
            _ => None,
        };
        self.report(line, finding.map(|finding| (declaration, finding)));
        // A constructor of something else, such as `module.Spec {`, builds a part of the object around it.
        if kind.is_some() || !is_constructor {
            self.open_objects.retain(|object| object.indent < line.indent);
            self.open_objects.push(OpenObject { indent: line.indent, kind });
        }
    }

    /// Checks the line's keys as fields of the innermost enclosing object.
    fn check_fields(&mut self, text: &Text<'_, 'a>, index: usize) {
        let Some(kind) = self.open_objects.last().and_then(|object| object.kind) else { return };
        let line = &text.lines[index];
        let parent_offset = line.parent.map_or(line.offset, |parent| text.lines[parent].offset);
        let last_reported = self.remarks.last().and_then(|remark| remark.byte_range.as_ref());
        // Lines are scanned in order, so this holds if any line from the parent to this one has a finding.
        let parent_is_reported = last_reported.is_some_and(|range| range.start >= parent_offset);
        // In a KCL `schema`, what follows a colon is a type, which must not be taken for a computed value.
        let declares_type = !line.code.contains('=')
            && ancestors(&text.lines, index).any(|at| text.lines[at].code.starts_with("schema "));
        let options = keys::Options { parent_is_reported, reports_containers: !declares_type };
        self.report(line, keys::findings_on_line(&text.context, kind, &text.lines, index, options));
    }
}
