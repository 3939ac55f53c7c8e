//! Guesses which line of a chart or kustomization a rendered value came from, by searching its files for the word.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::renderable::text_of;

#[derive(Default)]
pub struct TextSearchCache {
    /// For each file searched so far, the byte offset of each word's first occurrence.
    offsets_by_file: HashMap<PathBuf, HashMap<String, usize>>,
}

impl TextSearchCache {
    /// The first of `files` that has `word` outside a comment, and the word's range in it.
    pub fn find<'f>(&mut self, word: &str, files: &[&'f Path]) -> Option<(&'f Path, Range<usize>)> {
        for &file in files {
            let offsets =
                self.offsets_by_file.entry(file.to_owned()).or_insert_with(|| word_offsets_in(file));
            if let Some(&start) = offsets.get(word) {
                return Some((file, start..start + word.len()));
            }
        }
        None
    }
}

fn word_offsets_in(file: &Path) -> HashMap<String, usize> {
    let text = text_of(file).unwrap_or_default();
    let mut offsets = HashMap::new();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        let before_comment = line.split('#').next().unwrap_or_default();
        let mut word_start = line_start;
        for word in before_comment.split(is_separator) {
            offsets.entry(word.to_owned()).or_insert(word_start);
            // Every separator is ASCII, and so one byte long.
            word_start += word.len() + 1;
        }
        line_start += line.len();
    }
    offsets
}

fn is_separator(character: char) -> bool {
    character.is_ascii() && !character.is_ascii_alphanumeric() && !"-_./".contains(character)
}
