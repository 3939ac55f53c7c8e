//! Converts Go templates, as Helm and function-go-templating run them. A literal value is converted directly.
//! A computed value is piped through a helper (a named template that we add) which converts it during rendering, so
//! callers can keep passing the old form. The scanner, a text search, reports the old forms that remain.

mod actions;
mod helpers;
mod object;
mod outline;
mod pipeline;

use std::collections::HashMap;

use self::actions::Actions;
pub use self::helpers::Helpers;
use self::object::ObjectEditor;
use self::outline::Outline;
use super::{Context, Remark, scan};
use crate::syntax::Lines;
use crate::syntax::edit::{self, Splice};

pub struct ConvertedTemplate {
    /// None if nothing changes.
    pub text: Option<String>,
    /// The definitions that the new text calls.
    pub helpers: Helpers,
    /// The remarks' ranges refer to the old text.
    pub remarks: Vec<Remark>,
}

/// Converts the objects in a template. Each is converted completely or left unchanged.
pub fn convert(context: &Context<'_>, text: &str) -> ConvertedTemplate {
    let actions = Actions::read(text);
    // Adds the decisions that annotations in the template accept.
    let accepting = context.for_text(text);
    let outline = Outline::read(text, &actions);
    let (mut splices, mut helpers, mut remarks, mut obstacles) =
        (Vec::new(), Helpers::default(), Vec::new(), Vec::new());
    for editor in ObjectEditor::all_in(&accepting, &outline, &actions) {
        match editor.convert() {
            Ok(edit) => {
                splices.extend(edit.splices);
                helpers.extend(edit.helpers);
                remarks.extend(edit.remarks);
            }
            Err(obstacle) => obstacles.push(*obstacle),
        }
    }
    splices.sort_by_key(|splice| splice.range.start);
    let (edited, remaining) = if splices.is_empty() {
        (None, scan::in_code(context, text))
    } else {
        let (edited, remaining) = apply_and_scan(context, text, splices);
        (Some(edited), remaining)
    };

    // Report the error that stopped an object's edit, unless the scanner reports the same rule on the same line.
    let lines = Lines::of(text);
    let identity = |remark: &Remark| (lines.number_at(start_of(remark)), remark.finding.rule.clone());
    let mut by_place: HashMap<_, _> =
        obstacles.into_iter().map(|remark| (identity(&remark), remark)).collect();
    for remark in &remaining {
        by_place.remove(&identity(remark));
    }
    remarks.extend(remaining.into_iter().chain(by_place.into_values()));
    remarks.sort_by_key(start_of);
    ConvertedTemplate { text: edited, helpers, remarks }
}

fn start_of(remark: &Remark) -> usize {
    remark.within.as_ref().map_or(0, |range| range.start)
}

/// Applies the splices, and scans the result. The remarks' ranges are mapped back to the old text.
fn apply_and_scan(context: &Context<'_>, text: &str, splices: Vec<Splice>) -> (String, Vec<Remark>) {
    // For each splice, where it ends in the new text and in the old.
    let mut ends = vec![(0, 0)];
    for Splice { range, text } in &splices {
        let (new_end, old_end) = ends[ends.len() - 1];
        ends.push((new_end + range.start - old_end + text.len(), range.end));
    }
    let old_offset = |offset: usize| {
        let next = ends.partition_point(|(new_end, _)| *new_end <= offset);
        let (new_end, old_end) = ends[next - 1];
        (old_end + offset - new_end).min(ends.get(next).map_or(text.len(), |(_, old_end)| *old_end))
    };
    let edited = edit::apply(text, splices);
    // Messages contain line numbers, which the edit may shift. Prefer the same remark from a scan of the old text.
    let mut earlier: HashMap<_, _> =
        scan::in_code(context, text).into_iter().map(|remark| (start_of(&remark), remark)).collect();
    let place = |remark: Remark| {
        let start = old_offset(start_of(&remark));
        earlier.remove(&start).unwrap_or_else(|| remark.in_code(start..start))
    };
    let left = scan::in_code(context, &edited).into_iter().map(place).collect();
    (edited, left)
}
