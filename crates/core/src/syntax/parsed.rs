//! A YAML or JSON text with its parsed documents. Finds the text of a value, and edits the text to match new values.
//! A marker is a comment by which ytt, kpt or Flux fills in a value, such as `# kpt-set: ${region}`.

use std::cell::OnceCell;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::edit::{self, Node, NodeKind};
use super::position::Unreadable;
use super::{markers, outline, sops, yaml};
use crate::base::Location;

pub struct ParsedYaml {
    pub text: String,
    /// A marker's text replaces a null, and is appended to a value at or below `forProvider`, `initProvider` or
    /// `value`, so that later code does not take that value for a literal.
    pub documents: Vec<Value>,
    pub has_markers: bool,
    /// Each document's tree of byte ranges, or None for a scalar. Built on first use, because most texts need none.
    syntax_trees: OnceCell<Vec<Option<Node>>>,
}

pub fn is_map_or_list(document: &Value) -> bool {
    document.is_object() || document.is_array()
}

impl ParsedYaml {
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        let documents = yaml::parse(text)?;
        let has_markers = markers::has_marker(text);
        let mut parsed =
            Self { text: text.to_owned(), documents, has_markers, syntax_trees: OnceCell::new() };
        if has_markers {
            let mut documents = parsed.documents.clone();
            for (root, document) in parsed.syntax_trees().iter().zip(&mut documents) {
                if let Some(root) = root {
                    markers::append_to_values(text, root, document);
                }
            }
            parsed.documents = documents;
        }
        Ok(parsed)
    }

    fn syntax_trees(&self) -> &[Option<Node>] {
        self.syntax_trees.get_or_init(|| {
            let mut roots = outline::roots(&self.text);
            // The trees come from a second parse, and are paired with the documents by position. If the counts
            // differ, that would pair them wrongly, so use none.
            if roots.len() != self.documents.iter().filter(|document| is_map_or_list(document)).count() {
                roots.clear();
            }
            let mut roots = roots.into_iter();
            self.documents
                .iter()
                .map(|document| if is_map_or_list(document) { roots.next() } else { None })
                .collect()
        })
    }

    /// The byte range of the value at `at`, with its key. None if it is absent, or comes from an alias or a merge key.
    pub fn range(&self, document: usize, at: &Location) -> Option<Range<usize>> {
        self.syntax_trees()[document].as_ref()?.find(at.parts())
    }

    /// The byte range to highlight in a message about `at`, or about its nearest ancestor in the text. If the value at
    /// `at` is a string in a `|` block, `substring` narrows the result to that part of the string.
    pub fn highlight_range(
        &self,
        document: usize,
        at: &Location,
        substring: Option<&Range<usize>>,
    ) -> Range<usize> {
        let Some(root) = &self.syntax_trees()[document] else { return 0..0 };
        let (range, node) = root.find_or_nearest_ancestor(at.parts());
        if matches!(node.kind, NodeKind::LiteralBlock)
            && let Some(substring) = substring
            && let Some(Value::String(string)) = at.get(&self.documents[document])
        {
            return self.range_in_literal(node, string, substring).unwrap_or(range);
        }
        range
    }

    /// Where `substring`, a byte range of `string`, is in the text. `block` is the `|` block that holds the string.
    fn range_in_literal(&self, block: &Node, string: &str, substring: &Range<usize>) -> Option<Range<usize>> {
        let (before, after) = string.split_at_checked(substring.start)?;
        // The string's lines lack the block's indentation, so only the distance to a line's end is the same in both.
        let line_in_string = before.matches('\n').count();
        let distance_to_line_end = after.find('\n').unwrap_or(after.len());
        // The block's first line has only the `|`.
        let line_end = self.end_of_line(block, line_in_string + 1)?;
        let start = line_end.saturating_sub(distance_to_line_end);
        Some(start..start + substring.len())
    }

    /// The offset in the text at which a line of `node` ends. Its first line has the `index` 0.
    fn end_of_line(&self, node: &Node, index: usize) -> Option<usize> {
        let mut lines = self.text[node.range.start..].split_inclusive('\n');
        let bytes_before: usize = lines.by_ref().take(index).map(str::len).sum();
        let line = lines.next()?.trim_end_matches(['\r', '\n']);
        Some(node.range.start + bytes_before + line.len())
    }

    /// Whether the text may have markers, YAML anchors or a sops signature. Each can make `edited_text` fail.
    pub fn editing_may_fail(&self) -> bool {
        let may_have_anchors = self.text.contains('&');
        self.has_markers || may_have_anchors || self.documents.iter().any(sops::is_signed)
    }

    /// Whether sops could no longer decrypt the text if its values were changed to `documents`.
    pub fn edit_breaks_sops(&self, documents: &[Value]) -> bool {
        self.documents.iter().zip(documents).any(|(old, new)| sops::edit_breaks_decryption(old, new))
    }

    /// The text, edited so that it parses to `documents`. None if it would parse to anything else, or if the edit would
    /// break a sops signature, move a marker to another key, or turn a JSON list into invalid JSON.
    pub fn edited_text(&self, documents: &[Value]) -> Option<String> {
        if self.edit_breaks_sops(documents) {
            return None;
        }
        let text = &self.text;
        let roots = self.syntax_trees();
        let file_style = outline::file_style(text, roots.iter().flatten());
        let mut splices = Vec::new();
        for ((old, new), root) in self.documents.iter().zip(documents).zip(roots) {
            if let Some(root) = root {
                let style = outline::document_style(text, root, file_style);
                splices.push(edit::splice(text, style, root, old, new));
            }
        }
        let new_text = edit::apply(text, splices);
        let parses_to_documents = Self::parse(&new_text).is_ok_and(|parsed| parsed.documents == documents);
        if !parses_to_documents {
            return None;
        }
        let moves_marker =
            self.has_markers && markers::markers_with_keys(&new_text) != markers::markers_with_keys(text);
        if moves_marker {
            return None;
        }
        let breaks_json = is_invalid_json_list(&new_text) && !is_invalid_json_list(text);
        if breaks_json { None } else { Some(new_text) }
    }
}

/// Kustomize reads a patch that starts with `[` as strict JSON, and would refuse such a text.
fn is_invalid_json_list(text: &str) -> bool {
    text.starts_with('[') && serde_json::from_str::<IgnoredAny>(text).is_err()
}
