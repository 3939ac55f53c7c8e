//! `Draft` holds the documents of one YAML text after their conversion in memory, with the messages for the user.
//!
//! A message is a `Remark`. It reports an edit that conversion made, or a problem. Its `finding` has the sentence, and
//! the path of the field that it is about.
//!
//! A user can keep an object as it is with a comment such as `# linode-migrate/ignore: mysql-replaced`.
//! Conversion does not see comments, so `Draft::of` first converts everything, and then puts each such object back.

use serde_json::Value;

use super::context::Context;
use super::remark::{PlacedRemark, Remark};
use super::{nested, silence, text_search};
use crate::base::Location;
use crate::syntax::{ParsedYaml, is_map_or_list};

/// The converted documents, not yet written as text.
#[derive(Clone, Default)]
pub struct Draft {
    pub documents: Vec<Value>,
    /// The remarks of each document, in the order of `documents`.
    pub remarks: Vec<Vec<Remark>>,
    /// Subtrees that the text search in `remarks_with_ranges` skips, each with its document's index. The Kustomize
    /// converter adds the patches that it has converted itself.
    pub places_to_skip: Vec<(usize, Location)>,
    /// The remarks whose objects were put back because of an ignore comment, each with its document's index.
    pub ignored_remarks: Vec<(usize, Remark)>,
}

impl Draft {
    /// Runs `convert` on a copy of each document, and then applies the `linode-migrate/ignore` comments.
    pub fn of(parsed: &ParsedYaml, mut convert: impl FnMut(&mut Value) -> Vec<Remark>) -> Self {
        let mut draft = Self { documents: parsed.documents.clone(), ..Self::default() };
        for document in &mut draft.documents {
            let remarks = if is_map_or_list(document) { convert(document) } else { Vec::new() };
            draft.remarks.push(remarks);
        }
        for index in 0..parsed.documents.len() {
            draft.apply_ignore_comments(parsed, index);
        }
        draft
    }

    /// In the document at `index`, removes each remark that has an ignore comment, and puts its object back.
    fn apply_ignore_comments(&mut self, parsed: &ParsedYaml, index: usize) {
        let original = &parsed.documents[index];
        let remarks = &mut self.remarks[index];
        for ignored in silence::take_silenced(remarks, parsed, index) {
            // This remark reports a problem and no edit, so there is nothing to undo.
            if ignored.is_report_only {
                continue;
            }
            // A Kubernetes object is converted whole or not at all, so put all of it back.
            let object_location = nested::enclosing_resource(original, &ignored.finding.path);
            let original_object = object_location.get(original).cloned().unwrap_or_default();
            let document = &mut self.documents[index];
            object_location.set(document, original_object);
            // That has undone the object's other edits too. Their remarks now tell the user to make them by hand.
            for remark in remarks.iter_mut().filter(|remark| remark.is_under(&object_location)) {
                silence::make_manual(remark);
            }
            self.ignored_remarks.push((index, ignored));
        }
    }

    /// Gives each remark the bytes of the text to highlight. Conversion understands only some parts of a document, so this
    /// also searches the other parts for the names of old kinds and fields, as grep would, and adds a remark for each hit.
    pub fn remarks_with_ranges(&self, context: &Context<'_>, parsed: &ParsedYaml) -> Vec<PlacedRemark> {
        let mut placed = Vec::new();
        for (index, remarks) in self.remarks.iter().enumerate() {
            for remark in remarks {
                // A remark can be about just a part of a string value.
                let part_of_value = remark.byte_range.as_ref();
                let range = parsed.highlight_range(index, &remark.finding.path, part_of_value);
                placed.push(PlacedRemark { remark: remark.clone(), range });
            }
        }
        let search_hits = text_search::search_remaining_text(context, parsed, &self.places_to_skip, &placed);
        placed.extend(search_hits);
        placed
    }

    /// For YAML that is itself a string value, such as in a ConfigMap: writes the converted documents back into that
    /// string, `text`, which `parsed` was read from. The returned remarks have ranges in the string as it was before.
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
            match parsed.edited_text(&self.documents) {
                Some(edited) => *text = edited,
                None => remarks.push(Remark::cannot_edit_in_place("text")),
            }
        }
        remarks
    }
}
