//! Follows the objects in Go templates, KCL and other code by their indentation. Code is never rewritten: what it
//! yields is only known when it runs.

pub mod field_paths;
pub mod keys;
pub mod lines;
mod written;

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use self::field_paths::{Certainty, FieldPaths};
use self::lines::{Line, ancestors, group_beside};
use super::{Context, Remark, mentions};
use crate::engine::{Finding, replaced_kind};
use crate::rules::Kind;
use crate::syntax::pattern;

/// `kind: X`, `kind = "X"`, or KCL's typed `module.X {`.
static KIND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bkind["']?\s*[:=]\s*["']?([A-Z]\w*)?|\w\.([A-Z]\w*)\s*\{"#));

pub fn search(context: &Context<'_>, text: &str) -> Vec<Remark> {
    if !mentions::concerns(context.pack, text) {
        return Vec::new();
    }
    let (context, lines) = (&context.for_text(text), lines::read(text));
    let paths = FieldPaths::in_lines(&lines, Certainty::OfWrites, true);
    let kinds = context.kinds_named_in(text);
    let mut search = Search { context, kinds, lines: &lines, owners: Vec::new(), remarks: Vec::new() };
    for (index, line) in lines.iter().enumerate() {
        search.report(line, paths.judge(context, &search.kinds, &lines, index));
        if !line.is_action() {
            search.owners.retain(|(indent, _)| !line.closes(*indent));
            search.kind(index);
            search.fields(index);
        }
    }
    search.remarks
}

struct Search<'s, 'a> {
    context: &'s Context<'a>,
    /// The kinds that the text names.
    kinds: Vec<&'a Kind>,
    lines: &'s [Line<'s>],
    /// The objects that the current line is nested in, by indentation. None is a kind without rules.
    owners: Vec<(usize, Option<&'a Kind>)>,
    remarks: Vec<Remark>,
}

impl Search<'_, '_> {
    fn report(&mut self, line: &Line<'_>, findings: impl IntoIterator<Item = (Range<usize>, Finding)>) {
        self.remarks.extend(findings.into_iter().map(|(range, finding)| {
            let remark = Remark::from(finding).by_hand().in_code(line.place(&range));
            remark.about(&format!("In code, line {}", line.number))
        }));
    }

    fn kind(&mut self, index: usize) {
        let line = &self.lines[index];
        let Some(found) = KIND.captures(line.code) else { return };
        let (name, is_typed) =
            (found.get(1).or(found.get(2)).map(|name| name.as_str()), found.get(2).is_some());
        let group = if is_typed { None } else { group_beside(self.lines, index) };
        let is_meant =
            |kind: &&Kind| Some(kind.name.as_str()) == name && group.is_none_or(|group| group == kind.group);
        let kind = self.kinds.iter().copied().find(is_meant);
        let is_whole = !line.code[found.get_match().end()..].starts_with(['{', '$']);
        // Without an `apiVersion` it may be a mere reference, which the net judges.
        let finding = match (kind, name, group) {
            (Some(kind), ..) if is_typed || group.is_some() => {
                self.context.pack.succession_from(kind).map(replaced_kind)
            }
            (None, Some(name), Some(group)) if is_whole => self.context.unknown_kind(group, name),
            (None, _, Some(group)) => self.context.computed_kind(group),
            _ => None,
        };
        self.report(line, finding.map(|finding| (found.get_match().range(), finding)));
        // A typed sub-object, such as the spec, is still part of the object around it.
        if kind.is_some() || !is_typed {
            self.owners.retain(|(indent, _)| *indent < line.indent);
            self.owners.push((line.indent, kind));
        }
    }

    fn fields(&mut self, index: usize) {
        let (line, Some((_, Some(kind)))) = (&self.lines[index], self.owners.last().copied()) else { return };
        let parent_offset = line.parent.map_or(line.offset, |parent| self.lines[parent].offset);
        let last_reported = self.remarks.last().and_then(|remark| remark.within.as_ref());
        let holder_is_reported = last_reported.is_some_and(|range| range.start >= parent_offset);
        // In KCL's `schema`, what follows a colon is a type.
        let declares_type = !line.code.contains('=')
            && ancestors(self.lines, index).any(|at| self.lines[at].code.starts_with("schema "));
        self.report(
            line,
            keys::judge(self.context, kind, self.lines, index, holder_is_reported, !declares_type),
        );
    }
}
