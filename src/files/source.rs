//! Finding, reading and replacing files.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crate::syntax::{Lines, Unreadable};
use ignore::WalkBuilder;
use tempfile::NamedTempFile;

const MAX_MIB: usize = 16;
/// Room to read most manifests in one call.
const USUAL_BYTES: usize = 4096;

pub enum Source {
    Stdin,
    Named(FilePath),
    /// Found in a directory, so it may well be something else than a manifest.
    Found(FilePath),
    /// A part of a directory that could not be listed.
    Unlisted(FilePath, ignore::Error),
}

#[derive(Clone)]
pub struct FilePath {
    given: PathBuf,
    /// Absolute and without links, if the file exists.
    real: PathBuf,
}

impl<P: AsRef<Path>> From<P> for FilePath {
    fn from(path: P) -> Self {
        let given = path.as_ref().to_owned();
        Self { real: given.canonicalize().unwrap_or_else(|_| given.clone()), given }
    }
}

impl FilePath {
    /// For a path that leads from this directory through no link, so the system need not be asked.
    fn inside(&self, given: PathBuf) -> Self {
        Self { real: self.real.join(given.strip_prefix(&self.given).unwrap_or(&given)), given }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Yaml,
    Json,
    Hcl,
    /// Go templates and KCL, which are searched but never rewritten.
    Code,
}

/// The sources that `paths` stand for, each once, in a stable order.
pub fn discover(paths: &[PathBuf]) -> Vec<Source> {
    let mut sources = Vec::new();
    for path in paths {
        match path {
            _ if path.as_os_str() == "-" => sources.push(Source::Stdin),
            _ if path.is_dir() => sources.extend(walk(path.into())),
            _ => sources.push(Source::Named(path.into())),
        }
    }
    let mut seen = HashSet::new();
    sources.retain(|source| seen.insert(source.real_path().map(Path::to_owned)));
    sources
}

fn walk(directory: FilePath) -> impl Iterator<Item = Source> {
    let mut walk = WalkBuilder::new(&directory.given);
    walk.hidden(false).require_git(false).sort_by_file_path(|a, b| a.as_os_str().cmp(b.as_os_str()));
    walk.filter_entry(|entry| entry.file_name() != ".git").build().filter_map(move |entry| match entry {
        Ok(entry) => {
            let wanted = entry.file_type()?.is_file() && Language::of(entry.path()).is_some();
            wanted.then(|| Source::Found(directory.inside(entry.into_path())))
        }
        Err(error) => Some(Source::Unlisted(directory.clone(), error)),
    })
}

impl Language {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            "hcl" => Some(Self::Hcl),
            "tpl" | "tmpl" | "gotmpl" | "k" => Some(Self::Code),
            _ => None,
        }
    }
}

impl Source {
    fn file(&self) -> Option<&FilePath> {
        match self {
            Self::Stdin => None,
            Self::Named(file) | Self::Found(file) | Self::Unlisted(file, _) => Some(file),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        Some(&self.file()?.given)
    }

    /// The same for every name of one file.
    pub fn real_path(&self) -> Option<&Path> {
        Some(&self.file()?.real)
    }

    pub fn name(&self) -> String {
        let shown = |path: &Path| path.strip_prefix(".").unwrap_or(path).display().to_string();
        self.path().map_or_else(|| "<stdin>".to_owned(), shown)
    }

    pub fn language(&self) -> Language {
        self.path().and_then(Language::of).unwrap_or(Language::Yaml)
    }

    pub fn read(&self) -> Result<String, Unreadable> {
        let limit = MAX_MIB << 20;
        let mut bytes = Vec::with_capacity(USUAL_BYTES);
        let mut read = |input: &mut dyn Read| input.take(limit as u64 + 1).read_to_end(&mut bytes);
        let length = match self {
            Self::Stdin => read(&mut io::stdin()),
            Self::Named(path) | Self::Found(path) => {
                File::open(&path.given).and_then(|mut file| read(&mut file))
            }
            Self::Unlisted(_, error) => Err(io::Error::other(error.clone())),
        };
        if length.map_err(|error| Unreadable::because(error.to_string()))? > limit {
            return Err(Unreadable::because(format!(
                "it is larger than the limit of {MAX_MIB} MiB. Split it, or list it in a .ignore file"
            )));
        }
        String::from_utf8(bytes).map_err(|error| {
            let valid = String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
            let position = Lines::of(&valid).excerpt(&(valid.len()..valid.len())).position;
            Unreadable { position: Some(position), cause: "it is not UTF-8. Save it as UTF-8".to_owned() }
        })
    }
}

/// Replaces a file's content in one step, keeping its mode and any symbolic link to it.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let metadata = fs::metadata(&path)?;
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Matters to root in a container. Others may not give files away, and then own the result.
        fchown(&file, Some(metadata.uid()), Some(metadata.gid())).ok();
    }
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
