//! Reads one input file as text: detects its language and encoding, skips binary files and backups, and limits its
//! size.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use linode_migrate_core::documents::overlay;
use linode_migrate_core::syntax::{Lines, Unreadable};

use super::skipped::Reason;

const MAX_MIB: usize = 16;
/// The size of the first read. It is enough to recognise a binary file or a backup, and holds most manifests whole.
const HEAD_BYTES: usize = 8192;
const ARCHIVE_ENDINGS: [&str; 8] = ["tgz", "gz", "tar", "zip", "xpkg", "bz2", "xz", "zst"];
const BACKUP_OPENING: &[u8] = br#"{"apiVersion":"v1","kind":"List","formatVersion":"#;

#[derive(Clone)]
pub enum InputFile {
    Stdin,
    /// Named on the command line.
    Named(FilePath),
    /// Found by walking a directory, so it may not be a manifest.
    Found(FilePath),
    /// A part of a directory that could not be listed.
    Unlisted(FilePath, ignore::Error),
}

#[derive(Clone)]
pub struct FilePath {
    /// As the user wrote it, for reports.
    pub(super) given: PathBuf,
    /// Absolute and without links, if the file exists.
    pub(super) real: PathBuf,
}

impl<P: AsRef<Path>> From<P> for FilePath {
    fn from(path: P) -> Self {
        let given = path.as_ref().to_owned();
        Self { real: given.canonicalize().unwrap_or_else(|_| given.clone()), given }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// YAML or JSON.
    Yaml,
    Hcl,
    /// Any other file. If it was found in a directory, it is only searched, and never rewritten.
    Other,
}

pub enum Content {
    Text(String),
    Skipped(Reason),
    /// The file is too large or wrongly encoded, but does not mention the kinds that are being converted.
    Unrelated(Unreadable),
}

impl InputFile {
    /// A file outside the inputs. Reports show it as `name`.
    pub(super) fn outside(name: impl Into<PathBuf>, real: &Path) -> Self {
        Self::Found(FilePath { given: name.into(), real: real.to_owned() })
    }

    fn file(&self) -> Option<&FilePath> {
        match self {
            Self::Stdin => None,
            Self::Named(file) | Self::Found(file) | Self::Unlisted(file, _) => Some(file),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        Some(&self.file()?.given)
    }

    /// The canonical path. It is empty for standard input.
    pub fn real_path(&self) -> &Path {
        self.file().map_or(Path::new(""), |file| &file.real)
    }

    pub fn name(&self) -> String {
        let shown = |path: &Path| path.strip_prefix(".").unwrap_or(path).display().to_string();
        self.path().map_or_else(|| "<stdin>".to_owned(), shown)
    }

    pub fn is_found(&self) -> bool {
        matches!(self, Self::Found(_))
    }

    /// Whether the file should be a manifest: the user named it, or it is a YAML or JSON file.
    pub fn is_expected(&self) -> bool {
        !self.is_found() || self.language() == Language::Yaml
    }

    pub fn language(&self) -> Language {
        let Some(path) = self.path() else { return Language::Yaml };
        if path.extension().is_none() && (!self.is_found() || overlay::has_kustomization_name(path)) {
            return Language::Yaml;
        }
        if self.has_ending(&["yaml", "yml", "json"]) {
            Language::Yaml
        } else if self.has_ending(&["hcl", "tf", "tofu"]) {
            Language::Hcl
        } else {
            Language::Other
        }
    }

    fn has_ending(&self, endings: &[&str]) -> bool {
        let ending = self.path().and_then(Path::extension);
        ending.is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
    }

    fn open(&self) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Stdin => Ok(Box::new(io::stdin())),
            Self::Named(path) | Self::Found(path) => Ok(Box::new(File::open(&path.real)?)),
            Self::Unlisted(_, error) => Err(io::Error::other(error.clone())),
        }
    }

    pub fn read(&self) -> Result<String, Unreadable> {
        let mut bytes = Vec::new();
        fill(&mut self.open()?, &mut bytes, MAX_MIB << 20)?;
        text(bytes).map_err(|(problem, _)| problem)
    }

    /// Reads the file, unless it is binary or a backup to skip. A file that is too large or wrongly encoded is scanned
    /// in pieces: it is an error if `is_relevant` accepts a piece, and `Content::Unrelated` otherwise.
    pub fn content(
        &self,
        skips_backups: bool,
        is_relevant: impl Fn(&str) -> bool,
    ) -> Result<Content, Unreadable> {
        let (mut input, mut bytes) = (self.open()?, Vec::with_capacity(HEAD_BYTES + 1));
        let has_more = fill(&mut input, &mut bytes, HEAD_BYTES)?;
        if memchr::memchr(0, &bytes).is_some()
            && Encoding::for_bom(&bytes).is_none()
            && self.language() == Language::Other
        {
            if !self.is_found() && self.has_ending(&ARCHIVE_ENDINGS) {
                let cause = "it is an archive, which is not read. Unpack it, or pipe `helm template` of it into `check`";
                return Err(Unreadable::because(cause.to_owned()));
            }
            return Ok(Content::Skipped(Reason::Binary));
        }
        if matches!(self, Self::Stdin) && !has_more && bytes.trim_ascii().is_empty() {
            return Err(Unreadable::because(
                "it is empty. Has the command before the pipe failed?".to_owned(),
            ));
        }
        if skips_backups && bytes.starts_with(BACKUP_OPENING) {
            return Ok(Content::Skipped(Reason::Own));
        }
        if has_more {
            fill(&mut input, &mut bytes, MAX_MIB << 20)?;
        }
        let (problem, mut piece) = match text(bytes) {
            Ok(text) => return Ok(Content::Text(text)),
            Err(failure) => failure,
        };
        // A pipe may never end, so do not read on.
        if piece.len() > MAX_MIB << 20 && !self.real_path().is_file() {
            return Err(problem);
        }
        loop {
            // Dropping the NUL bytes makes ASCII names in UTF-16 text searchable.
            if is_relevant(&String::from_utf8_lossy(&piece).replace('\0', "")) {
                return Err(problem);
            }
            if piece.len() <= MAX_MIB << 20 {
                return Ok(Content::Unrelated(problem));
            }
            // Keep an overlap, so that a name that spans two pieces is found.
            piece.drain(..piece.len() - HEAD_BYTES);
            fill(&mut input, &mut piece, MAX_MIB << 20)?;
        }
    }
}

/// Reads until the input ends or `bytes` is longer than `limit`. Returns true in the second case.
fn fill(input: &mut dyn Read, bytes: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
    input.take((limit + 1 - bytes.len()) as u64).read_to_end(bytes)?;
    Ok(bytes.len() > limit)
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. An error returns the bytes too, so the caller can scan them.
fn text(bytes: Vec<u8>) -> Result<String, (Unreadable, Vec<u8>)> {
    if bytes.len() > MAX_MIB << 20 {
        let cause =
            format!("it is larger than the limit of {MAX_MIB} MiB. Split it, or leave it out with --exclude");
        return Err((Unreadable::because(cause), bytes));
    }
    // The byte order mark stays in the text, so that an edited file keeps it.
    let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let (text, is_malformed) = encoding.decode_without_bom_handling(&bytes);
    let fault = if is_malformed { text.find(['\u{fffd}', '\0']) } else { text.find('\0') };
    let Some(fault) = fault else { return Ok(text.into_owned()) };
    let position = Some(Lines::of(&text).excerpt(&(fault..fault)).position);
    Err((Unreadable { position, cause: "it is not UTF-8. Save it as UTF-8".to_owned() }, bytes))
}
