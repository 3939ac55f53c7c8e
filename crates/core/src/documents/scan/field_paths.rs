//! Finds paths to changed fields in code, such as `$bucket.status.atProvider.cluster`, without knowing the object's
//! kind. A section is `forProvider`, `initProvider` or `atProvider`. An alias here is a variable that holds a section.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::keys::is_distinctive;
use super::lines::{Line, is_foreign};
use crate::base::{Location, Part};
use crate::change::Section;
use crate::documents::effect::{self, Impact};
use crate::documents::mentions::has_word;
use crate::documents::{Context, paths};
use crate::findings::Finding;
use crate::rules::Kind;
use crate::syntax::pattern;

/// The rest of a path after its section: `.a`, `?.a`, `["a"]`, `/a`, or further quoted arguments as in `"a" "b"`.
static STEPS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:\??\.\??\w+|\??\[[\w*"']+\]|/\w+|"\s+"\w+)+"#));
static SECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b((?:for|init|at)Provider)\b(?:["']\])?"#));
/// An assignment of a whole section to a variable, or a Go template's `with`, which binds the section to `.`.
static ALIAS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:(\$?\w+)\s*:?=[^=]|\bwith\s).*\b((?:for|init|at)Provider)\b[^\w.\[/{]*(?:$|\|)")
});

/// Which paths are taken to be in one of the rule pack's kinds. If such a path's field has moved or is removed, the
/// error cannot be hidden with `--accept unchecked-value`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// Only assignments. Code also reads composites, whose spec may look like a managed resource's.
    OfWrites,
    /// Any path into the spec.
    OfSpec,
}

pub struct FieldPaths<'t> {
    /// Each variable's name and section. The name is empty for `with`.
    aliases: Vec<(&'t str, Section)>,
    certainty: Certainty,
    /// Whether to report a path to a whole map or list in which something changed.
    with_holders: bool,
}

fn section(name: &str) -> Option<Section> {
    Section::ALL.into_iter().find(|section| name == section.path().leaf())
}

impl<'t> FieldPaths<'t> {
    pub fn in_lines(lines: &[Line<'t>], certainty: Certainty, with_holders: bool) -> Self {
        let alias = |line: &Line<'t>| {
            let found = ALIAS.captures(line.code)?;
            Some((found.get(1).map_or("", |name| name.as_str()), section(&found[2])?))
        };
        let mut aliases: Vec<_> =
            lines.iter().filter(|line| line.code.contains("Provider")).filter_map(alias).collect();
        aliases.sort_by_key(|(name, _)| *name);
        aliases.dedup();
        Self { aliases, certainty, with_holders }
    }

    /// Each range of `code` that names a section, directly or through an alias.
    fn starts(&self, code: &str) -> Vec<(Range<usize>, Section)> {
        let written = SECTION
            .captures_iter(code)
            .filter_map(|captures| Some((captures.get_match().range(), section(&captures[1])?)));
        let through_aliases = self.aliases.iter().flat_map(|(name, section)| {
            let starts = code.match_indices('.').filter_map(move |(at, _)| code[..at].strip_suffix(name));
            let alone = starts
                .filter(|before| !before.ends_with(|c: char| c.is_alphanumeric() || "_.)]$".contains(c)));
            alone.map(|before| (before.len()..before.len() + name.len(), *section))
        });
        written.chain(through_aliases).collect()
    }

    /// The findings for the paths on line `index`. Each path is reported for the first of `kinds` that gives a finding.
    pub fn judge(
        &self,
        context: &Context<'_>,
        kinds: &[&Kind],
        lines: &[Line<'_>],
        index: usize,
    ) -> Vec<(Range<usize>, Finding)> {
        let code = lines[index].code;
        let judge = |(start, section): (Range<usize>, Section)| {
            let steps = STEPS.find(&code[start.end..])?;
            let inner = paths::from_segments(
                steps.as_str().split(|c: char| !(c.is_alphanumeric() || "_*".contains(c))),
            );
            let path = [section.path().anchor().parts(), &inner].concat();
            let (end, at) = (start.end + steps.end(), Location::default());
            let rest = code[end..].trim_start();
            let is_certain = (rest.starts_with(['=', ':']) && !rest.starts_with("=="))
                || (self.certainty == Certainty::OfSpec && section != Section::Observed)
                || matches!(inner.last(), Some(Part::Key(name)) if is_distinctive(name));
            let finding = kinds.iter().find_map(|kind| {
                let effect = effect::of(context.pack, kind, &path).filter(|effect| !effect.is_cosmetic())?;
                // `(index .updates 0)` is how a template reads the new form.
                let is_harmless =
                    matches!(effect.impact, Impact::Holds) && (!self.with_holders || has_word(code, "index"));
                // `is_foreign`: the enclosing map names another API group.
                if is_harmless || is_foreign(lines, index, kind) {
                    return None;
                }
                if is_certain
                    && (effect.moves() || matches!(effect.impact, Impact::Removed(_) | Impact::Dropped(_)))
                {
                    return Some(effect.refusal(at.clone()));
                }
                let fix = format!(
                    "If this is a {}'s field: {} Otherwise nothing changes.",
                    kind.name,
                    effect.advice()
                );
                context.unchecked(at.clone(), effect.message(), &fix)
            })?;
            Some((start.start..end, finding))
        };
        self.starts(code).into_iter().filter_map(judge).collect()
    }
}
