//! The location of a value in a repository.

use std::path::{Path, PathBuf};

use serde_json::Value;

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

    /// The value at this location in the `documents` of its file, or null if there is none.
    pub fn value_in<'v>(&self, documents: &'v [Value]) -> &'v Value {
        self.at.get(&documents[self.document]).unwrap_or(&Value::Null)
    }

    pub fn key(&self, key: &str) -> Self {
        Self { at: self.at.key(key), ..self.clone() }
    }
}
