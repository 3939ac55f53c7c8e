//! Edits a YAML `|` block line by line.

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// The new text for `block_text`, whose string changes from `old` to `new`. Unchanged lines are copied, and new lines
/// get the block's indentation.
pub fn edit_block(block_text: &str, old: &str, new: &str, line_end: &str) -> String {
    let mut block_lines = block_text.split(line_end);
    let header = block_lines.next().unwrap_or_default();
    // These are the lines of `old`, each with the block's indentation before it.
    let indented_lines: Vec<_> = block_lines.collect();
    let old_lines: Vec<_> = old.trim_end().lines().collect();
    let new_lines: Vec<_> = new.trim_end().lines().collect();
    let first_nonblank = indented_lines.iter().zip(&old_lines).find(|(_, line)| !line.trim().is_empty());
    let indent = match first_nonblank {
        Some((indented_line, line)) => " ".repeat(indented_line.len().saturating_sub(line.len())),
        None => String::new(),
    };
    let mut lines = vec![header.to_owned()];
    for change in capture_diff_slices(Algorithm::Myers, &old_lines, &new_lines) {
        let (tag, old_range, new_range) = change.as_tag_tuple();
        if tag == DiffTag::Equal
            && let Some(unchanged) = indented_lines.get(old_range)
        {
            lines.extend(unchanged.iter().map(|line| (*line).to_owned()));
        } else {
            lines.extend(new_lines[new_range].iter().map(|line| format!("{indent}{line}")));
        }
    }
    lines.join(line_end)
}
