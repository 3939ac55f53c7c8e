//! Searches Go templates, KCL and other code for old forms. Code is never rewritten: what it yields is
//! only known when it runs.

mod lines;
mod values;
mod written;

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use self::lines::{Line, group_beside, pattern};
use self::written::Written;
use super::context::has_word;
use super::effect::{self, Impact};
use super::{Context, Remark, paths, rbac};
use crate::base::names::ACCEPT;
use crate::base::{FieldPath, Location};
use crate::engine::{Finding, replaced_kind};
use crate::rules::{Kind, Section};

/// `kind: X`, `kind = "X"`, or KCL's typed `module.X {`.
static KIND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bkind["']?\s*[:=]\s*["']?([A-Z]\w*)?|\w\.([A-Z]\w*)\s*\{"#));
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[\s{,])["']?(\w+)["']?\s*[:=]"#));
static PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\b(?:for|init|at)Provider(?:\??\.\w+|\??\[[\w*"']+\]|/\w+|"\s+"\w+)+"#));

pub fn search(context: &Context<'_>, text: &str) -> Vec<Remark> {
    let kinds = context.kinds_named_in(text);
    if kinds.is_empty() && !context.pack.kinds().any(|kind| text.contains(&kind.group)) {
        return Vec::new();
    }
    let context =
        &context.with_those(|id| text.lines().any(|line| line.contains(ACCEPT) && line.contains(id)));
    let lines = lines::read(text);
    let mut search = Search {
        context,
        kinds,
        lines: &lines,
        parents: Vec::new(),
        owners: Vec::new(),
        remarks: Vec::new(),
    };
    for (index, line) in lines.iter().enumerate() {
        search.paths(line);
        if !line.is_action() {
            search.parents.retain(|parent| parent.indent < line.indent);
            search.owners.retain(|(indent, _)| !line.closes(*indent));
            search.kind(index);
            search.fields(index);
            search.parents.push(line);
        }
    }
    search.grants(text);
    search.remarks
}

struct Search<'s, 'a> {
    context: &'s Context<'a>,
    /// The kinds that the text names.
    kinds: Vec<&'a Kind>,
    lines: &'s [Line<'s>],
    /// The lines that the current one is nested in.
    parents: Vec<&'s Line<'s>>,
    /// The objects that it is nested in, by indentation. None is a kind without rules.
    owners: Vec<(usize, Option<&'a Kind>)>,
    remarks: Vec<Remark>,
}

impl Search<'_, '_> {
    fn report(&mut self, line: &Line<'_>, range: &Range<usize>, findings: impl IntoIterator<Item = Finding>) {
        let place = line.offset + range.start..line.offset + range.end;
        let remark = |finding| {
            Remark::from(finding)
                .by_hand()
                .in_code(place.clone())
                .about(&format!("In code, line {}", line.number))
        };
        self.remarks.extend(findings.into_iter().map(remark));
    }

    fn kind(&mut self, index: usize) {
        let line = &self.lines[index];
        let Some(found) = KIND.captures(line.code) else { return };
        let name = found.get(1).or(found.get(2)).map(|name| name.as_str());
        let group = if found.get(2).is_some() { None } else { group_beside(self.lines, index) };
        let is_meant =
            |kind: &&Kind| Some(kind.name.as_str()) == name && group.is_none_or(|group| group == kind.group);
        let kind = self.kinds.iter().copied().find(is_meant);
        let finding = match (kind, name, group) {
            (Some(kind), ..) => self.context.pack.succession_from(kind).map(replaced_kind),
            (None, None, Some(group)) => self.context.computed_kind(group),
            _ => None,
        };
        self.report(line, &found.get_match().range(), finding);
        // A typed sub-object, such as the spec, is still part of the object around it.
        if kind.is_some() || found.get(2).is_none() {
            self.owners.retain(|(indent, _)| *indent < line.indent);
            self.owners.push((line.indent, kind));
        }
    }

    fn fields(&mut self, index: usize) {
        let (line, Some((_, Some(kind)))) = (&self.lines[index], self.owners.last().copied()) else { return };
        let parent = self.parents.iter().rev().find(|parent| parent.code.contains(char::is_alphabetic));
        let (parent, parent_offset) = parent.map_or(("", line.offset), |parent| (parent.code, parent.offset));
        for found in KEY.captures_iter(line.code) {
            let Some(name) = found.get(1) else { continue };
            let (before, rest) =
                (&line.code[..name.start()], line.code[found.get_match().end()..].trim_start());
            let value = Written { rest, line, next: &self.lines[index + 1..] };
            let is_in =
                |holder: &FieldPath| has_word(parent, holder.leaf()) || has_word(before, holder.leaf());
            let is_here = |field: &FieldPath| field.leaf() == name.as_str() && is_in(&field.parent());
            let last_reported = self.remarks.last().and_then(|remark| remark.within.as_ref());
            let holder_is_reported = last_reported.is_some_and(|range| range.start >= parent_offset);
            let rules = || self.context.pack.rules_for(kind);
            let fields = || rules().flat_map(|rule| rule.paths.iter().map(move |(_, field)| (rule, field)));
            let list = fields().find(|(rule, field)| rule.action.reshaped().is_some() && is_in(field));
            let findings = match (fields().find(|(_, field)| is_here(field)), list) {
                (Some((rule, field)), _) => values::field(self.context, kind, rule, field, &value),
                (None, Some((_, list))) if !holder_is_reported => {
                    values::member(self.context, kind, list, name.as_str(), &value)
                }
                _ => values::computed_holder(self.context, kind, name.as_str(), &value).into_iter().collect(),
            };
            self.report(line, &name.range(), findings);
        }
    }

    /// Paths such as `$bucket.status.atProvider.cluster`. Which object they lead into is not known.
    fn paths(&mut self, line: &Line<'_>) {
        for found in PATH.find_iter(line.code) {
            let inner = paths::from_segments(
                found.as_str().split(|c: char| !(c.is_alphanumeric() || "_*".contains(c))),
            );
            let section =
                Section::ALL.into_iter().find(|section| found.as_str().starts_with(section.path().leaf()));
            let path =
                [section.map(|section| section.path().parent().anchor()).unwrap_or_default().parts(), &inner]
                    .concat();
            let finding = self.kinds.iter().find_map(|kind| {
                let effect = effect::of(self.context.pack, kind, &path)?;
                // `(index .updates 0)` is how a template reads the new form.
                let is_indexed = matches!(effect.impact, Impact::Holds) && has_word(line.code, "index");
                (!effect.is_cosmetic() && !is_indexed).then_some(())?;
                let fix = format!(
                    "If this is a {}'s field: {} Otherwise nothing changes.",
                    kind.name,
                    effect.advice()
                );
                self.context.unchecked(Location::default(), effect.message(), &fix)
            });
            self.report(line, &found.range(), finding);
        }
    }

    fn grants(&mut self, text: &str) {
        for succession in self.context.pack.successions() {
            let (old, new) = (&succession.old.plural, &succession.new.plural);
            if has_word(text, "apiGroups") && text.contains(&succession.old.group) && !has_word(text, new) {
                for line in self.lines.iter().filter(|line| has_word(line.code, old)) {
                    let start = line.code.find(old).unwrap_or_default();
                    self.report(
                        line,
                        &(start..start + old.len()),
                        [rbac::missing_grant(succession, Location::default(), new)],
                    );
                }
            }
        }
    }
}
