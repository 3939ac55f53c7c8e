//! A YAML or JSON text with its parsed documents. Finds the text of a value, and edits the text to match new values.
//! A marker is a comment by which ytt, kpt or Flux fills in a value.

use std::cell::OnceCell;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::edit::{self, Form, Node};
use super::position::Unreadable;
use super::{markers, outline, sops, yaml};
use crate::base::Location;

pub struct ParsedYaml {
    pub text: String,
    /// A value that a marker fills in includes the marker's text; see [`markers`].
    pub documents: Vec<Value>,
    pub has_markers: bool,
    /// The byte ranges of each document's nodes. Built on first use, because most texts have no finding.
    roots: OnceCell<Vec<Option<Node>>>,
}

pub fn is_collection(document: &Value) -> bool {
    document.is_object() || document.is_array()
}

impl ParsedYaml {
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        let (documents, has_markers) = (yaml::parse(text)?, markers::are_in(text));
        let mut parsed = Self { text: text.to_owned(), documents, has_markers, roots: OnceCell::new() };
        if has_markers {
            let mut documents = parsed.documents.clone();
            for (root, document) in parsed.roots().iter().zip(&mut documents) {
                if let Some(root) = root {
                    markers::include_in_values(text, root, document, false);
                }
            }
            parsed.documents = documents;
        }
        Ok(parsed)
    }

    fn roots(&self) -> &[Option<Node>] {
        self.roots.get_or_init(|| {
            let mut roots = outline::roots(&self.text);
            // If the counts differ, the roots cannot be paired with the documents. Use none of them.
            if roots.len() != self.documents.iter().filter(|document| is_collection(document)).count() {
                roots.clear();
            }
            let mut roots = roots.into_iter();
            self.documents
                .iter()
                .map(|document| if is_collection(document) { roots.next() } else { None })
                .collect()
        })
    }

    /// The byte range of the value at `at`, with its key. None if it is absent, or comes from an alias or a merge key.
    pub fn range(&self, document: usize, at: &Location) -> Option<Range<usize>> {
        self.roots()[document].as_ref()?.find(at.parts())
    }

    /// The byte range to show for `at`, or for its nearest ancestor in the text. `within` is a range in the string at
    /// `at`. It narrows the result only if that string is a `|` block.
    pub fn place(&self, document: usize, at: &Location, within: Option<&Range<usize>>) -> Range<usize> {
        let Some(root) = &self.roots()[document] else { return 0..0 };
        let (range, node) = root.locate(at.parts());
        if !matches!(node.form, Form::Literal) {
            return range;
        }
        let range_in_literal = || {
            let (inner, within) = (at.get(&self.documents[document])?.as_str()?, within?);
            let (before, after) = inner.split_at_checked(within.start)?;
            // The string lacks the block's indentation. So find the same line in the text, and count from its end.
            let mut lines = self.text[node.range.start..].split_inclusive('\n');
            let skipped: usize = lines.by_ref().take(1 + before.matches('\n').count()).map(str::len).sum();
            let end = node.range.start + skipped + lines.next()?.trim_end_matches(['\r', '\n']).len();
            let start = end.saturating_sub(after.find('\n').unwrap_or(after.len()));
            Some(start..start + within.len())
        };
        range_in_literal().unwrap_or(range)
    }

    /// Whether the text may have markers, YAML anchors or a sops signature. Each can make `edited` fail.
    pub fn may_resist_edits(&self) -> bool {
        self.has_markers || self.text.contains('&') || self.documents.iter().any(sops::is_signed)
    }

    /// Whether sops could no longer decrypt the text if its values were changed to `documents`.
    pub fn loses_signature(&self, documents: &[Value]) -> bool {
        self.documents.iter().zip(documents).any(|(old, new)| sops::breaks(old, new))
    }

    /// The text, edited so that it parses to `documents`. None if it would parse to anything else, or if the edit would
    /// break a sops signature, move a marker to another key, or turn a JSON list into invalid JSON.
    pub fn edited(&self, documents: &[Value]) -> Option<String> {
        if self.loses_signature(documents) {
            return None;
        }
        let (text, roots) = (&self.text, self.roots());
        let style = outline::file_style(text, roots.iter().flatten());
        let splices = self.documents.iter().zip(documents).zip(roots).filter_map(|((old, new), root)| {
            let root = root.as_ref()?;
            Some(edit::splice(text, outline::style(text, root, style), root, old, new))
        });
        let edited = edit::apply(text, splices.collect());
        let is_faithful = Self::parse(&edited).ok()?.documents == documents
            && (!self.has_markers || markers::bindings(&edited) == markers::bindings(text))
            && (is_bracketed_but_not_json(text) || !is_bracketed_but_not_json(&edited));
        is_faithful.then_some(edited)
    }
}

/// Kustomize takes a patch that starts with a bracket for strict JSON.
fn is_bracketed_but_not_json(text: &str) -> bool {
    text.starts_with('[') && serde_json::from_str::<IgnoredAny>(text).is_err()
}
