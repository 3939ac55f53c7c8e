//! Where text comes from.

use std::path::PathBuf;
use std::{fmt, fs, io};

use anyhow::{Context, anyhow};
use serde_json::Value;

use super::yaml;

pub enum Source {
    Stdin,
    File(PathBuf),
}

impl Source {
    pub fn documents(&self) -> anyhow::Result<Vec<Value>> {
        let text = match self {
            Self::Stdin => io::read_to_string(io::stdin()),
            Self::File(path) => fs::read_to_string(path),
        };
        yaml::parse(&text.with_context(|| self.to_string())?).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            anyhow!("{self}:{line}: {}", error.without_snippet())
        })
    }
}

impl From<PathBuf> for Source {
    fn from(path: PathBuf) -> Self {
        if path.as_os_str() == "-" { Self::Stdin } else { Self::File(path) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("<stdin>"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
