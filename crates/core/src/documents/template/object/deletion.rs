//! Deletes a field from a Go template, together with the `if` or `with` lines that held only deleted fields.

use std::ops::Range;

use super::{EditResult, ObjectEditor};
use crate::documents::template::outline::{Node, Role};
use crate::syntax::edit::Splice;

impl ObjectEditor<'_, '_> {
    /// Adds the node's lines to `lines_to_delete`, or cuts the node out at once if it follows a list's dash.
    pub(super) fn delete_field(&mut self, node: &Node) -> EditResult {
        let outline = self.outline;
        let parent = &outline.nodes[node.parent];
        let lines = node.line.start..outline.last_descendant(node).line.end;
        let shares_line_with_dash = parent.role == Role::ListEntry && parent.line == node.line;
        if shares_line_with_dash {
            return self.delete_member_after_dash(node, lines);
        }
        let Some(whole_blocks) = self.actions.extend_to_whole_blocks(lines) else {
            return Err(self.cannot_edit(outline.full_range(node), "other lines depend on an action here"));
        };
        self.lines_to_delete.push(whole_blocks);
        Ok(())
    }

    /// The dash must stay, so the next member moves up to it: `- old: 1\n  next: 2` becomes `- next: 2`. That needs
    /// the next member directly below, and no block or variable in the node's `lines` that other lines depend on.
    fn delete_member_after_dash(&mut self, node: &Node, lines: Range<usize>) -> EditResult {
        let outline = self.outline;
        let list_entry = &outline.nodes[node.parent];
        if let Some(next) = outline.children(list_entry).nth(1)
            && next.line.start == lines.end
            && next.role != Role::BareText
            && self.actions.extend_to_whole_blocks(lines.clone()) == Some(lines)
        {
            self.replace(node.start..next.start, String::new());
            return Ok(());
        }
        Err(self
            .cannot_edit(outline.full_range(node), "no member could take this one's place after the dash"))
    }

    /// Turns `lines_to_delete` into splices. Merges adjacent ranges, and also deletes each `if` or `with` that becomes
    /// empty.
    pub(super) fn splice_out_deleted_lines(&mut self) {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for mut range in std::mem::take(&mut self.lines_to_delete) {
            // Deleting an emptied `if` can make the range touch the previous one, or empty an outer `if`, so repeat.
            loop {
                if let Some(earlier) = ranges.pop_if(|earlier| earlier.end == range.start) {
                    range.start = earlier.start;
                }
                let Some(wider) = self.actions.extend_over_condition(&range) else { break };
                range = wider;
            }
            ranges.push(range);
        }
        self.edit.splices.extend(ranges.into_iter().map(|range| Splice { range, text: String::new() }));
    }
}
