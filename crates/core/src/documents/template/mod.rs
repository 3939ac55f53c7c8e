//! Converts Go templates, as Helm and function-go-templating run them. A literal value is converted directly.
//! A computed value is piped through a helper (a named template that we add) which converts it during rendering, so
//! callers can keep passing the old form.

mod actions;
mod convertible;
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
///
/// 1. Finds the `{{ ... }}` actions, and infers the YAML structure around them.
/// 2. Collects each object's text replacements (splices), or the error that prevents them.
/// 3. Applies the splices, and searches the result (`scan`) for old fields and kinds that remain.
pub fn convert(context: &Context<'_>, text: &str) -> ConvertedTemplate {
    let actions = Actions::read(text);
    // Adds the decisions that annotations in the template accept.
    let context_with_decisions = context.with_decisions_in_text(text);
    let outline = Outline::read(text, &actions);
    let mut splices = Vec::new();
    let mut helpers = Helpers::default();
    let mut remarks = Vec::new();
    let mut edit_errors = Vec::new();
    for editor in ObjectEditor::all_in(&context_with_decisions, &outline, &actions) {
        match editor.convert() {
            Ok(edit) => {
                splices.extend(edit.splices);
                helpers.extend(edit.helpers);
                remarks.extend(edit.remarks);
            }
            Err(error) => edit_errors.push(*error),
        }
    }
    splices.sort_by_key(|splice| splice.range.start);
    let (new_text, scan_remarks) = if splices.is_empty() {
        (None, scan::in_code(context, text))
    } else {
        let (new_text, scan_remarks) = apply_and_scan(context, text, splices);
        (Some(new_text), scan_remarks)
    };
    let unreported_errors = errors_not_in(&scan_remarks, edit_errors, text);
    remarks.extend(scan_remarks);
    remarks.extend(unreported_errors);
    remarks.sort_by_key(start_of);
    ConvertedTemplate { text: new_text, helpers, remarks }
}

/// The `edit_errors` whose line and rule no scan remark has. The scan also sees an object that could not be edited, and
/// may report the same field.
fn errors_not_in(scan_remarks: &[Remark], edit_errors: Vec<Remark>, text: &str) -> Vec<Remark> {
    let lines = Lines::of(text);
    let line_and_rule = |remark: &Remark| (lines.number_at(start_of(remark)), remark.finding.rule.clone());
    let mut errors: HashMap<_, _> =
        edit_errors.into_iter().map(|remark| (line_and_rule(&remark), remark)).collect();
    for remark in scan_remarks {
        errors.remove(&line_and_rule(remark));
    }
    errors.into_values().collect()
}

fn start_of(remark: &Remark) -> usize {
    remark.byte_range.as_ref().map_or(0, |range| range.start)
}

/// Applies the sorted splices, and scans the result. The remarks' ranges are mapped back to the old text.
fn apply_and_scan(context: &Context<'_>, old_text: &str, splices: Vec<Splice>) -> (String, Vec<Remark>) {
    let offsets = OffsetMap::new(old_text, &splices);
    let new_text = edit::apply(old_text, splices);
    // Some messages contain a line number, and that has to be the old text's. So where a scan of the old text has a
    // remark at the same place, use that one.
    let mut old_remarks: HashMap<_, _> =
        scan::in_code(context, old_text).into_iter().map(|remark| (start_of(&remark), remark)).collect();
    let mut remarks = Vec::new();
    for remark in scan::in_code(context, &new_text) {
        let start = offsets.old_offset(start_of(&remark));
        remarks.push(old_remarks.remove(&start).unwrap_or_else(|| remark.at_byte_range(start..start)));
    }
    (new_text, remarks)
}

/// Maps byte offsets in an edited text back to the old text.
struct OffsetMap {
    /// The start of the text, and then the end of each splice.
    pairs: Vec<OffsetPair>,
    old_length: usize,
}

/// The offsets of one place in both texts.
#[derive(Clone, Copy)]
struct OffsetPair {
    old: usize,
    new: usize,
}

impl OffsetMap {
    fn new(old_text: &str, sorted_splices: &[Splice]) -> Self {
        let mut last = OffsetPair { old: 0, new: 0 };
        let mut pairs = vec![last];
        for Splice { range, text } in sorted_splices {
            // A splice that starts inside the previous one is skipped, as `edit::apply` skips it.
            let Some(unchanged_length) = range.start.checked_sub(last.old) else { continue };
            last = OffsetPair { old: range.end, new: last.new + unchanged_length + text.len() };
            pairs.push(last);
        }
        Self { pairs, old_length: old_text.len() }
    }

    fn old_offset(&self, new_offset: usize) -> usize {
        let next_index = self.pairs.partition_point(|pair| pair.new <= new_offset);
        let previous = self.pairs[next_index - 1];
        // An offset inside a splice's new text must not map past the text that the splice replaced.
        let limit = self.pairs.get(next_index).map_or(self.old_length, |next| next.old);
        (previous.old + new_offset - previous.new).min(limit)
    }
}
