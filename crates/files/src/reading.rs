//! Reads an input file as text: detects its encoding, and limits its size. Skips binary files, and the backups of
//! cluster objects that this tool writes.

use std::fs::File;
use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};
use linode_migrate_core::syntax::{Lines, Unreadable};

use super::input_file::{InputFile, Language};
use super::skipped::Reason;

const MAX_MIB: usize = 16;
const MAX_BYTES: usize = MAX_MIB * 1024 * 1024;
/// The size of the first read. It is enough to recognise a binary file or a backup, and holds most manifests whole.
const HEAD_BYTES: usize = 8192;
const ARCHIVE_ENDINGS: [&str; 8] = ["tgz", "gz", "tar", "zip", "xpkg", "bz2", "xz", "zst"];
/// How a file that `--backup` has written starts.
const BACKUP_OPENING: &[u8] = br#"{"apiVersion":"v1","kind":"List","formatVersion":"#;

pub enum Content {
    Text(String),
    Skipped(Reason),
    /// The file is too large or wrongly encoded, but does not mention the kinds that are being converted. So the caller
    /// may ignore the problem.
    UnreadableButIrrelevant(Unreadable),
}

impl InputFile {
    /// Reads the whole file as text. Unlike [`Self::content`], it skips nothing.
    pub fn read(&self) -> Result<String, Unreadable> {
        let mut bytes = Vec::new();
        read_until_over_limit(&mut self.open()?, &mut bytes, MAX_BYTES)?;
        decode(bytes).map_err(|undecoded| undecoded.problem)
    }

    /// Reads the file, unless it is binary or a backup to skip.
    ///
    /// A repository can hold huge or wrongly encoded files that have nothing to do with the conversion, and those
    /// should not fail the run. So such a file is an error only if `is_relevant` is true for a piece of its text.
    pub fn content(
        &self,
        skips_backups: bool,
        is_relevant: impl Fn(&str) -> bool,
    ) -> Result<Content, Unreadable> {
        let mut reader = self.open()?;
        let mut bytes = Vec::with_capacity(HEAD_BYTES + 1);
        let has_more = read_until_over_limit(&mut reader, &mut bytes, HEAD_BYTES)?;
        self.reject_archive_or_empty_stdin(&bytes, has_more)?;
        if self.is_binary(&bytes) {
            return Ok(Content::Skipped(Reason::Binary));
        }
        if skips_backups && bytes.starts_with(BACKUP_OPENING) {
            return Ok(Content::Skipped(Reason::Own));
        }
        if has_more {
            read_until_over_limit(&mut reader, &mut bytes, MAX_BYTES)?;
        }
        match decode(bytes) {
            Ok(text) => Ok(Content::Text(text)),
            Err(undecoded) => self.fail_if_relevant(undecoded, &mut reader, is_relevant),
        }
    }

    /// Fails for two inputs that the user asked to have checked, and that would otherwise pass as clean.
    fn reject_archive_or_empty_stdin(&self, head: &[u8], has_more: bool) -> Result<(), Unreadable> {
        let cause = if !self.is_discovered() && self.has_ending(&ARCHIVE_ENDINGS) && self.is_binary(head) {
            "it is an archive, which is not read. Unpack it, or pipe `helm template` of it into `check`"
        } else if self.is_stdin() && !has_more && head.trim_ascii().is_empty() {
            "it is empty. Has the command before the pipe failed?"
        } else {
            return Ok(());
        };
        Err(Unreadable::because(cause.to_owned()))
    }

    /// Scans a file that is too large or wrongly encoded: first the bytes that were read, then `rest`.
    fn fail_if_relevant(
        &self,
        Undecoded { problem, bytes }: Undecoded,
        rest: &mut dyn Read,
        is_relevant: impl Fn(&str) -> bool,
    ) -> Result<Content, Unreadable> {
        // A pipe may never end, so one that is past the limit fails without a scan.
        let is_oversized_pipe = bytes.len() > MAX_BYTES && !self.real_path().is_file();
        if is_oversized_pipe || has_relevant_piece(rest, bytes, is_relevant)? {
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

    fn open(&self) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Stdin => Ok(Box::new(io::stdin())),
            Self::Named(path) | Self::Discovered(path) => Ok(Box::new(File::open(&path.real)?)),
            Self::Unlisted(_, error) => Err(io::Error::other(error.clone())),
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
