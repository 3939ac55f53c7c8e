//! Reads one input file as text: detects its language and encoding, and limits its size. Skips binary files, and the
//! backups of cluster objects that this tool writes.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use linode_migrate_core::documents::overlay;
use linode_migrate_core::syntax::{Lines, Unreadable};

use super::skipped::Reason;

/// Standard input has no path. Where files are known by their real paths, it goes by the empty one.
pub const STDIN_REAL_PATH: &str = "";

const MAX_MIB: usize = 16;
const MAX_BYTES: usize = MAX_MIB * 1024 * 1024;
/// The size of the first read. It is enough to recognise a binary file or a backup, and holds most manifests whole.
const HEAD_BYTES: usize = 8192;
const ARCHIVE_ENDINGS: [&str; 8] = ["tgz", "gz", "tar", "zip", "xpkg", "bz2", "xz", "zst"];
/// How a file that `--backup` has written starts.
const BACKUP_OPENING: &[u8] = br#"{"apiVersion":"v1","kind":"List","formatVersion":"#;

#[derive(Clone)]
pub enum InputFile {
    Stdin,
    /// Named on the command line.
    Named(FilePath),
    /// A file that the user did not name, so it may not be a manifest. It was found by walking a directory, or a chart
    /// or kustomization uses it.
    Discovered(FilePath),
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

impl FilePath {
    /// The part of the path `given` that lies below this directory.
    pub(super) fn relative<'p>(&self, given: &'p Path) -> &'p Path {
        given.strip_prefix(&self.given).unwrap_or(given)
    }

    /// The `FilePath` of a path under this directory, without a system call. No part in between may be a symlink.
    pub(super) fn descendant(&self, given: PathBuf) -> Self {
        Self { real: self.real.join(self.relative(&given)), given }
    }
}

/// A path as reports show it: without a leading `./`.
pub fn shown_name(given: &Path) -> String {
    given.strip_prefix(".").unwrap_or(given).display().to_string()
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
    /// The file is too large or wrongly encoded, but does not mention the kinds that are being converted. So the caller
    /// may ignore the problem.
    UnreadableButIrrelevant(Unreadable),
}

impl InputFile {
    /// A file outside the inputs. Reports show it as `name`.
    pub(super) fn outside_inputs(name: impl Into<PathBuf>, real: &Path) -> Self {
        Self::Discovered(FilePath { given: name.into(), real: real.to_owned() })
    }

    fn file_path(&self) -> Option<&FilePath> {
        match self {
            Self::Stdin => None,
            Self::Named(path) | Self::Discovered(path) | Self::Unlisted(path, _) => Some(path),
        }
    }

    /// The path as the user wrote it. None for standard input.
    pub fn given_path(&self) -> Option<&Path> {
        self.file_path().map(|path| path.given.as_path())
    }

    /// The canonical path. It is empty for standard input.
    pub fn real_path(&self) -> &Path {
        match self.file_path() {
            Some(path) => &path.real,
            None => Path::new(STDIN_REAL_PATH),
        }
    }

    pub fn name(&self) -> String {
        match self.given_path() {
            Some(given) => shown_name(given),
            None => "<stdin>".to_owned(),
        }
    }

    pub fn is_stdin(&self) -> bool {
        matches!(self, Self::Stdin)
    }

    pub fn is_discovered(&self) -> bool {
        matches!(self, Self::Discovered(_))
    }

    /// Whether the file should be a manifest: the user named it, or it is a YAML or JSON file.
    pub fn should_be_manifest(&self) -> bool {
        !self.is_discovered() || self.language() == Language::Yaml
    }

    pub fn language(&self) -> Language {
        let Some(path) = self.given_path() else { return Language::Yaml };
        if path.extension().is_none() {
            // Most files without an extension are not YAML. One that the user named is, and so is `Kustomization`.
            let is_yaml = !self.is_discovered() || overlay::has_kustomization_name(path);
            return if is_yaml { Language::Yaml } else { Language::Other };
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
        let ending = self.given_path().and_then(Path::extension);
        ending.is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
    }

    fn open(&self) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Stdin => Ok(Box::new(io::stdin())),
            Self::Named(path) | Self::Discovered(path) => Ok(Box::new(File::open(&path.real)?)),
            Self::Unlisted(_, error) => Err(io::Error::other(error.clone())),
        }
    }

    /// Reads the whole file as text. Unlike [`Self::content`], it skips nothing.
    pub fn read(&self) -> Result<String, Unreadable> {
        let mut bytes = Vec::new();
        read_until_over_limit(&mut self.open()?, &mut bytes, MAX_BYTES)?;
        decode(bytes).map_err(|undecoded| undecoded.problem)
    }

    /// Reads the file, unless it is binary or a backup to skip.
    ///
    /// A repository can hold huge or wrongly encoded files that have nothing to do with the conversion, and those
    /// should not fail the run. So such a file is scanned in pieces, and is an error only if `may_need_conversion`
    /// accepts a piece.
    pub fn content(
        &self,
        skips_backups: bool,
        is_relevant: impl Fn(&str) -> bool,
    ) -> Result<Content, Unreadable> {
        let mut reader = self.open()?;
        let mut bytes = Vec::with_capacity(HEAD_BYTES + 1);
        let has_more = read_until_over_limit(&mut reader, &mut bytes, HEAD_BYTES)?;
        if self.is_binary(&bytes) {
            if !self.is_discovered() && self.has_ending(&ARCHIVE_ENDINGS) {
                let cause = "it is an archive, which is not read. Unpack it, or pipe `helm template` of it into `check`";
                return Err(Unreadable::because(cause.to_owned()));
            }
            return Ok(Content::Skipped(Reason::Binary));
        }
        if self.is_stdin() && !has_more && bytes.trim_ascii().is_empty() {
            return Err(Unreadable::because(
                "it is empty. Has the command before the pipe failed?".to_owned(),
            ));
        }
        if skips_backups && bytes.starts_with(BACKUP_OPENING) {
            return Ok(Content::Skipped(Reason::Own));
        }
        if has_more {
            read_until_over_limit(&mut reader, &mut bytes, MAX_BYTES)?;
        }
        let Undecoded { problem, bytes } = match decode(bytes) {
            Ok(text) => return Ok(Content::Text(text)),
            Err(undecoded) => undecoded,
        };
        // A pipe may never end, so one that is past the limit is not scanned.
        let is_oversized_pipe = bytes.len() > MAX_BYTES && !self.real_path().is_file();
        if is_oversized_pipe || has_relevant_piece(&mut reader, bytes, is_relevant)? {
            return Err(problem);
        }
        Ok(Content::UnreadableButIrrelevant(problem))
    }

    /// The file's text, with its byte order mark. None if it is skipped, or cannot be read as text.
    pub(super) fn text_if_readable(&self, skips_backups: bool) -> Option<String> {
        let nothing_is_relevant = |_: &str| false;
        match self.content(skips_backups, nothing_is_relevant) {
            Ok(Content::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// Whether a file that starts with `head` is binary. A NUL byte shows that, unless the file has a byte order mark,
    /// as UTF-16 text does, or counts as YAML or HCL.
    fn is_binary(&self, head: &[u8]) -> bool {
        memchr::memchr(0, head).is_some()
            && Encoding::for_bom(head).is_none()
            && self.language() == Language::Other
    }
}

/// Scans `piece`, and then the rest of `reader` in further pieces, until `may_need_conversion` accepts one.
fn has_relevant_piece(
    reader: &mut dyn Read,
    mut piece: Vec<u8>,
    is_relevant: impl Fn(&str) -> bool,
) -> io::Result<bool> {
    loop {
        // Dropping the NUL bytes makes ASCII names in UTF-16 text searchable.
        if is_relevant(&String::from_utf8_lossy(&piece).replace('\0', "")) {
            return Ok(true);
        }
        let is_last_piece = piece.len() <= MAX_BYTES;
        if is_last_piece {
            return Ok(false);
        }
        // Keep an overlap, so that a name that spans two pieces is found.
        piece.drain(..piece.len() - HEAD_BYTES);
        read_until_over_limit(reader, &mut piece, MAX_BYTES)?;
    }
}

/// Appends to `bytes` until the reader ends or `bytes` is longer than `limit`. Returns true in the second case.
fn read_until_over_limit(reader: &mut dyn Read, bytes: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
    reader.take((limit + 1 - bytes.len()) as u64).read_to_end(bytes)?;
    Ok(bytes.len() > limit)
}

/// Bytes that are too many or wrongly encoded. They are handed back, so that the caller can scan them.
struct Undecoded {
    problem: Unreadable,
    bytes: Vec<u8>,
}

/// Decodes UTF-8, or UTF-16 with a byte order mark.
fn decode(bytes: Vec<u8>) -> Result<String, Undecoded> {
    if bytes.len() > MAX_BYTES {
        let cause =
            format!("it is larger than the limit of {MAX_MIB} MiB. Split it, or leave it out with --exclude");
        return Err(Undecoded { problem: Unreadable::because(cause), bytes });
    }
    // The byte order mark stays in the text, so that an edited file keeps it.
    let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let (text, is_malformed) = encoding.decode_without_bom_handling(&bytes);
    // The decoder has replaced each malformed sequence with U+FFFD. A NUL is a fault even in well-formed text.
    let first_fault = if is_malformed { text.find(['\u{fffd}', '\0']) } else { text.find('\0') };
    let Some(offset) = first_fault else { return Ok(text.into_owned()) };
    let position = Some(Lines::of(&text).excerpt(&(offset..offset)).position);
    let problem = Unreadable { position, cause: "it is not UTF-8. Save it as UTF-8".to_owned() };
    Err(Undecoded { problem, bytes })
}
