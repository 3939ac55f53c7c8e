//! The location of a value in a repository.

use std::path::{Path, PathBuf};

use crate::base::Location;
use crate::documents::paths;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileLocation {
    pub file: PathBuf,
    pub document: usize,
    pub at: Location,
}

impl FileLocation {
    pub fn root(file: &Path, document: usize) -> Self {
        Self { file: file.to_owned(), document, at: Location::default() }
    }

    pub fn inner(&self, at: &Location) -> Self {
        Self { at: paths::joined(&self.at, at), ..self.clone() }
    }

    pub fn key(&self, key: &str) -> Self {
        Self { at: self.at.key(key), ..self.clone() }
    }
}
