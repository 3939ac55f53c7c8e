//! Converts the parsed documents of one YAML text in memory, and collects the remarks: the messages for the user, each
//! about one change or problem. There are three steps:
//! 1. `Draft::of` converts the documents, and undoes the changes that `linode-migrate/ignore` comments turn off.
//! 2. `remarks_with_ranges` finds where each remark is in the text. Conversion understands only some parts of a
//!    document, so this step also searches the other parts for the names of old kinds and fields, as grep would.
//! 3. The caller writes the documents back as text. For YAML that is embedded in a string, such as a ConfigMap's value,
//!    `rewrite_embedded_yaml` does steps 2 and 3.

use serde_json::Value;

use super::context::Context;
use super::remark::{PlacedRemark, Remark};
use super::{nested, silence, text_search};
use crate::base::Location;
use crate::syntax::{ParsedYaml, is_collection};

/// The converted documents, not yet written as text.
#[derive(Clone, Default)]
pub struct Draft {
    pub documents: Vec<Value>,
    /// The remarks of each document, in the order of `documents`.
    pub remarks: Vec<Vec<Remark>>,
    /// Places that step 2 need not search, each with its document's index. The Kustomize converter adds the patches
    /// that it has converted itself.
    pub places_to_skip: Vec<(usize, Location)>,
    /// The changes that an ignore comment turned off, each with its document's index.
    pub silenced_changes: Vec<(usize, Remark)>,
}

impl Draft {
    /// Runs `convert` on a copy of each document, and then applies the `linode-migrate/ignore` comments.
    pub fn of(parsed: &ParsedYaml, mut convert: impl FnMut(&mut Value) -> Vec<Remark>) -> Self {
        let mut draft = Self { documents: parsed.documents.clone(), ..Self::default() };
        for document in &mut draft.documents {
            let remarks = if is_collection(document) { convert(document) } else { Vec::new() };
            draft.remarks.push(remarks);
        }
        for index in 0..parsed.documents.len() {
            draft.apply_ignore_comments(parsed, index);
        }
        draft
    }

    /// Removes the remarks that comments silence in the document at `index`, and undoes the changes behind them.
    fn apply_ignore_comments(&mut self, parsed: &ParsedYaml, index: usize) {
        let original = &parsed.documents[index];
        let remarks = &mut self.remarks[index];
        for silenced in silence::take_silenced(remarks, parsed, index) {
            // This remark described no change, so there is nothing to undo.
            if silenced.is_report_only {
                continue;
            }
            // An object is converted whole or not at all, so restore all of it.
            let object_location = nested::object_around(original, &silenced.finding.path);
            let original_object = object_location.get(original).cloned().unwrap_or_default();
            object_location.set(&mut self.documents[index], original_object);
            // Its other changes are now undone too. Tell the user to make those by hand.
            for remark in remarks.iter_mut().filter(|remark| remark.is_under(&object_location)) {
                silence::make_manual(remark);
            }
            self.silenced_changes.push((index, silenced));
        }
    }

    /// Writes the converted documents into `text`, a string value that `parsed` was read from. Returns the remarks, each
    /// with its `byte_range` in that string.
    pub(super) fn rewrite_embedded_yaml(
        &self,
        context: &Context<'_>,
        parsed: &ParsedYaml,
        text: &mut String,
    ) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for PlacedRemark { remark, range } in self.remarks_with_ranges(context, parsed) {
            remarks.push(remark.at_byte_range(range));
        }
        if self.documents != parsed.documents {
            if let Some(edited) = parsed.edited_text(&self.documents) {
                *text = edited;
            } else {
                // The message is "This text cannot be edited in place".
                remarks.push(Remark::unsafe_edit("text"));
            }
        }
        remarks
    }

    /// The remarks from conversion and then those from the text search, each with its range in the text.
    pub fn remarks_with_ranges(&self, context: &Context<'_>, parsed: &ParsedYaml) -> Vec<PlacedRemark> {
        let mut placed = Vec::new();
        for (index, remarks) in self.remarks.iter().enumerate() {
            for remark in remarks {
                let range = parsed.highlight_range(index, &remark.finding.path, remark.byte_range.as_ref());
                placed.push(PlacedRemark { remark: remark.clone(), range });
            }
        }
        let search_hits = text_search::search_remaining_text(context, parsed, &self.places_to_skip, &placed);
        placed.extend(search_hits);
        placed
    }
}
