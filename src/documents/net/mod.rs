//! The safety net: old names near the pack's groups and kinds, in whatever text nothing else has understood.
//!
//! It knows no tool and no language, only words and indentation. So it reports places to look at, and never edits.

mod fields;
mod kinds;
mod ranges;

use std::ops::Range;

use self::ranges::Ranges;
use super::context::Context;
use super::remark::Remark;
use super::silence::IGNORE;
use super::templates::lines::{self, Line};
use crate::engine::Finding;

/// How much of a part of the text is understood.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// It may still refer to a kind in a way that nothing but the net sees.
    Fields,
}

/// What others have made of the text.
pub struct Known {
    whole: Ranges,
    fields: Ranges,
    reported: Ranges,
}

impl Known {
    pub fn new(
        understood: Vec<(Range<usize>, Extent)>,
        reported: impl Iterator<Item = Range<usize>>,
    ) -> Self {
        let whole = understood.iter().filter(|(_, extent)| *extent == Extent::Whole);
        Self {
            whole: whole.map(|(range, _)| range.clone()).collect(),
            fields: understood.into_iter().map(|(range, _)| range).collect(),
            reported: reported.collect(),
        }
    }
}

/// The part of a text in which everything counts as near.
struct Section<'s, 'a> {
    context: Context<'a>,
    text: &'s str,
    /// Their offsets count from the start of the whole text.
    lines: Vec<Line<'s>>,
    known: &'s Known,
    is_code: bool,
}

pub fn in_code(context: &Context<'_>, text: &str, known: &Known) -> Vec<Remark> {
    search(context, text, 0..text.len(), known, true)
}

/// Each document of a stream stands by itself.
pub fn in_manifests(context: &Context<'_>, text: &str, known: &Known) -> Vec<Remark> {
    let breaks = text.match_indices("\n---").map(|(at, _)| at + 1);
    let bounds: Vec<_> = [0].into_iter().chain(breaks).chain([text.len()]).collect();
    bounds.windows(2).flat_map(|pair| search(context, text, pair[0]..pair[1], known, false)).collect()
}

fn search(
    context: &Context<'_>,
    whole: &str,
    range: Range<usize>,
    known: &Known,
    is_code: bool,
) -> Vec<Remark> {
    let text = &whole[range.clone()];
    if !super::mentions::concerns(context.pack, text) {
        return Vec::new();
    }
    let mut lines = lines::read(text);
    for line in &mut lines {
        line.offset += range.start;
    }
    let section = Section { context: context.for_text(text), text, lines, known, is_code };
    let found = kinds::search(&section).into_iter().chain(fields::search(&section));
    found
        .map(|(range, mut finding)| {
            finding.fix = format!(
                "{} If it is right as it is, add the comment `{IGNORE}: {}`.",
                finding.fix, finding.rule
            );
            Remark::from(finding).by_hand().aside().in_code(range)
        })
        .collect()
}

type Found = (Range<usize>, Finding);

impl Section<'_, '_> {
    fn is_reported(&self, line: &Line<'_>) -> bool {
        self.known.reported.touches(&line.place(&(0..line.code.len())))
    }
}
