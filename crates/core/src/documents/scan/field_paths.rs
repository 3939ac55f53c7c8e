//! Finds paths to changed fields in code, such as `$bucket.status.atProvider.cluster`, without knowing the object's
//! kind. A section is `forProvider`, `initProvider` or `atProvider`. For each line:
//!
//! 1. Finds where it names a section, directly or through a variable, as after `$p := .spec.forProvider`.
//! 2. Reads the path that follows, such as `.cluster`.
//! 3. Looks up what the conversion rules do to that path (its `Effect`), for each kind that the code may read.
//!
//! The path could belong to an unrelated object, so most findings are errors that the user can dismiss with
//! `--accept unchecked-value`. The exception is a moved or removed field whose path passes `is_surely_provider_field`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::enclosing_map::is_in_other_api_group;
use super::keys::is_multi_word;
use super::lines::Line;
use crate::base::{Location, Part};
use crate::change::Section;
use crate::documents::effect::{self, Effect, Impact};
use crate::documents::mentions::has_word;
use crate::documents::{Context, paths};
use crate::findings::Finding;
use crate::rules::Kind;
use crate::syntax::compile_regex;

/// The rest of a path after its section: `.a`, `?.a`, `["a"]`, `/a`, or further quoted arguments as in `"a" "b"`.
static STEPS: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^(?:\??\.\??\w+|\??\[[\w*"']+\]|/\w+|"\s+"\w+)+"#));
static SECTION: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"\b((?:for|init|at)Provider)\b(?:["']\])?"#));
/// An assignment of a whole section to a variable, or a Go template's `with`, which binds the section to `.`.
/// Group 1 is the variable, and group 2 the section.
static SECTION_ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?:(\$?\w+)\s*:?=[^=]|\bwith\s).*\b((?:for|init|at)Provider)\b[^\w.\[/{]*(?:$|\|)")
});

/// Which paths are taken to be in a resource of the provider, and not in an unrelated object. Under either variant, so
/// is a path whose last key has several words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CertainPaths {
    /// Those that are assigned to. Code also reads composites, whose spec may look like a managed resource's.
    AssignedPaths,
    /// Also those that only read `forProvider` or `initProvider`.
    AnySpecPath,
}

pub struct FieldPathScanner<'t> {
    variables: Vec<SectionVariable<'t>>,
    certain_paths: CertainPaths,
    /// Whether to report a path to a whole map or list in which something changed.
    reports_containers: bool,
}

#[derive(PartialEq)]
struct SectionVariable<'t> {
    /// Empty for `with`, after which a path starts with a bare dot: `.cluster`.
    name: &'t str,
    section: Section,
}

/// A path that a line of code spells out.
struct PathInCode {
    /// Its place in the line.
    range: Range<usize>,
    /// The path from the object's root.
    parts: Vec<Part>,
    is_surely_provider_field: bool,
}

impl<'t> FieldPathScanner<'t> {
    pub fn in_lines(lines: &[Line<'t>], certain_paths: CertainPaths, reports_containers: bool) -> Self {
        let mut variables: Vec<_> = lines
            .iter()
            .filter(|line| line.code.contains("Provider"))
            .filter_map(section_variable_in)
            .collect();
        variables.sort_by_key(|variable| variable.name);
        variables.dedup();
        Self { variables, certain_paths, reports_containers }
    }

    /// The findings for the paths on line `index`. Each path is reported for the first of `kinds` that gives a finding.
    pub fn findings_on_line(
        &self,
        context: &Context<'_>,
        kinds: &[&Kind],
        lines: &[Line<'_>],
        index: usize,
    ) -> Vec<(Range<usize>, Finding)> {
        let code = lines[index].code;
        let mut findings = Vec::new();
        for (section_range, section) in self.sections_in(code) {
            let Some(path) = self.path_from(code, &section_range, section) else { continue };
            for kind in kinds {
                if let Some(effect) = effect::on_path(context.pack, kind, &path.parts)
                    && !self.is_harmless(&effect, code)
                    && !is_in_other_api_group(lines, index, kind)
                    && let Some(finding) = finding_for(context, kind, &path, &effect)
                {
                    findings.push((path.range, finding));
                    break;
                }
            }
        }
        findings
    }

    /// Each range of `code` that names a section, directly or through a variable.
    fn sections_in(&self, code: &str) -> Vec<(Range<usize>, Section)> {
        let mut sections = Vec::new();
        for captures in SECTION.captures_iter(code) {
            if let Some(section) = section_named(&captures[1]) {
                sections.push((captures.get_match().range(), section));
            }
        }
        for variable in &self.variables {
            sections.extend(uses_of_variable(code, variable.name).map(|range| (range, variable.section)));
        }
        sections
    }

    /// The path that starts with the section at `section_range`. `None` if no step follows the section.
    fn path_from(&self, code: &str, section_range: &Range<usize>, section: Section) -> Option<PathInCode> {
        let steps = STEPS.find(&code[section_range.end..])?;
        let is_separator = |c: char| !(c.is_alphanumeric() || "_*".contains(c));
        let parts_in_section = paths::from_segments(steps.as_str().split(is_separator));
        let end = section_range.end + steps.end();
        Some(PathInCode {
            range: section_range.start..end,
            parts: [section.path().location_before_list().parts(), &parts_in_section].concat(),
            is_surely_provider_field: self.is_surely_provider_field(
                section,
                parts_in_section.last(),
                &code[end..],
            ),
        })
    }

    fn is_surely_provider_field(&self, section: Section, last_part: Option<&Part>, code_after: &str) -> bool {
        let code_after = code_after.trim_start();
        let is_assigned = code_after.starts_with(['=', ':']) && !code_after.starts_with("==");
        let is_in_spec = section != Section::AtProvider;
        // A name such as `sslConnection` is unlikely to be another kind's field, however the path is used.
        let has_distinctive_name = matches!(last_part, Some(Part::Key(name)) if is_multi_word(name));
        is_assigned || has_distinctive_name || (is_in_spec && self.certain_paths == CertainPaths::AnySpecPath)
    }

    /// Whether a path in `code` needs no finding, despite this effect.
    fn is_harmless(&self, effect: &Effect<'_>, code: &str) -> bool {
        match effect.impact {
            // The path ends at a map or a list with a change inside. With `index`, as in `(index .updates 0)`, the
            // template already reads it in its new form.
            Impact::ContainsChange => !self.reports_containers || has_word(code, "index"),
            // The old value still works, and only its spelling differs.
            _ => effect.changes_only_spelling(),
        }
    }
}

/// The error for a changed path. `None` if the error is dismissible and the user has dismissed it.
fn finding_for(
    context: &Context<'_>,
    kind: &Kind,
    path: &PathInCode,
    effect: &Effect<'_>,
) -> Option<Finding> {
    let is_moved_or_removed =
        effect.changes_path() || matches!(effect.impact, Impact::Removed(_) | Impact::MemberDropped(_));
    if path.is_surely_provider_field && is_moved_or_removed {
        return Some(effect.manual_change_error(Location::default()));
    }
    let fix = format!("If this is a {}'s field: {} Otherwise nothing changes.", kind.name, effect.advice());
    context.unchecked_value_error(Location::default(), effect.message(), &fix)
}

/// The ranges where the variable `name` starts a path: `spec` does in `spec.a`, but not in `myspec.a` or `b.spec.a`.
fn uses_of_variable(code: &str, name: &str) -> impl Iterator<Item = Range<usize>> {
    code.match_indices('.').filter_map(move |(dot, _)| {
        let before = code[..dot].strip_suffix(name)?;
        let continues_expression = before.ends_with(|c: char| c.is_alphanumeric() || "_.)]$".contains(c));
        (!continues_expression).then_some(before.len()..dot)
    })
}

fn section_variable_in<'t>(line: &Line<'t>) -> Option<SectionVariable<'t>> {
    let captures = SECTION_ASSIGNMENT.captures(line.code)?;
    let name = captures.get(1).map_or("", |variable| variable.as_str());
    section_named(&captures[2]).map(|section| SectionVariable { name, section })
}

fn section_named(name: &str) -> Option<Section> {
    Section::MANAGED.into_iter().find(|section| name == section.path().leaf())
}
