//! Guesses which line of a chart or kustomization a rendered value came from, by searching its files for the word.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::source::text_of;

/// A cache: for each file searched so far, the byte offset of each word's first occurrence.
#[derive(Default)]
pub struct TextSearchCache(HashMap<PathBuf, HashMap<String, usize>>);

impl TextSearchCache {
    /// The first of `files` that has `word` outside a comment.
    pub fn find<'f>(&mut self, word: &str, files: &[&'f Path]) -> Option<(&'f Path, Range<usize>)> {
        files.iter().find_map(|file| {
            let start = *self.0.entry(file.to_path_buf()).or_insert_with(|| words_in(file)).get(word)?;
            Some((*file, start..start + word.len()))
        })
    }
}

fn words_in(file: &Path) -> HashMap<String, usize> {
    let (text, mut words, mut line_start) = (text_of(file).unwrap_or_default(), HashMap::new(), 0);
    for line in text.split_inclusive('\n') {
        let mut start = line_start;
        let code = line.split('#').next().unwrap_or_default();
        for word in code.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"-_./".contains(c)) {
            words.entry(word.to_owned()).or_insert(start);
            start += word.len() + 1;
        }
        line_start += line.len();
    }
    words
}
