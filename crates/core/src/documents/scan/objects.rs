//! Finds the Kubernetes objects written out in a template or a program, and reports their old kinds and fields. An
//! object starts at the line with its `kind`, and ends where the indentation falls below that line's. The keys in
//! between are checked as fields of that kind. An action is a template directive such as `{{ ... }}`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::enclosing_map::sibling_api_group;
use super::keys;
use super::lines::{Line, ancestors};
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
        let Some(declaration) = KindDeclaration::on_line(&text.lines, index) else { return };
        let kind = text.named_kinds.iter().copied().find(|kind| declaration.names(kind));
        let finding = match kind {
            Some(kind) => declaration.finding_if_replaced(text, kind),
            None => declaration.finding_if_unknown_or_computed(text),
        };
        self.report(line, finding.map(|finding| (declaration.range.clone(), finding)));
        // A constructor of something else, such as `module.Spec {`, builds a part of the object around it.
        let starts_object = kind.is_some() || !declaration.is_constructor;
        if starts_object {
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

/// A match of `KIND`.
struct KindDeclaration<'t> {
    range: Range<usize>,
    /// `None` if no name is written out, as in `kind: {{ .kind }}`.
    name: Option<&'t str>,
    /// Whether a template continues the name, as in `kind: MySQL{{ .suffix }}`.
    has_computed_suffix: bool,
    /// From the `apiVersion` beside the `kind`, if there is one.
    api_group: Option<&'t str>,
    is_constructor: bool,
}

impl<'t> KindDeclaration<'t> {
    fn on_line(lines: &[Line<'t>], index: usize) -> Option<Self> {
        let code = lines[index].code;
        let captures = KIND.captures(code)?;
        let range = captures.get_match().range();
        let is_constructor = captures.get(2).is_some();
        Some(Self {
            name: captures.get(1).or(captures.get(2)).map(|name| name.as_str()),
            has_computed_suffix: code[range.end..].starts_with(['{', '$']),
            api_group: if is_constructor { None } else { sibling_api_group(lines, index) },
            is_constructor,
            range,
        })
    }

    fn names(&self, kind: &Kind) -> bool {
        self.name == Some(kind.name.as_str()) && self.api_group.is_none_or(|group| group == kind.group)
    }

    fn finding_if_replaced(&self, text: &Text<'_, '_>, kind: &Kind) -> Option<Finding> {
        // A `kind` without an `apiVersion` may be only a reference. The module `kind_names` checks those.
        if !self.is_constructor && self.api_group.is_none() {
            return None;
        }
        text.context.pack.succession_from(kind).map(replaced_kind_note)
    }

    /// For a kind without rules: the finding if the new provider lacks it, or if a template computes its name.
    fn finding_if_unknown_or_computed(&self, text: &Text<'_, '_>) -> Option<Finding> {
        let group = self.api_group?;
        match self.name {
            Some(name) if !self.has_computed_suffix => text.context.unknown_kind_finding(group, name),
            _ => text.context.computed_kind_error(group),
        }
    }
}
