//! Outputs the converted files: as one multi-document YAML text, as a patch, or written in place.

use std::borrow::Cow;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use linode_migrate_core::syntax::Unreadable;
use similar::TextDiff;
use tempfile::{NamedTempFile, TempPath};

use super::chart_layout::CHART_FILE;
use super::outcome::{ExaminedFile, Outcome, Rewrite};
use super::pipeline::ExaminedInputs;

const UTF_16_MARK_BYTES: u64 = 2;

pub fn to_yaml_stream(examined_inputs: &ExaminedInputs) -> String {
    let mut stream = String::new();
    for outcome in &examined_inputs.outcomes {
        let Ok(ExaminedFile { stdout_text: Some(text), .. }) = &outcome.result else { continue };
        if !stream.is_empty() && !text.starts_with("---") {
            // A directive, such as `%YAML 1.2`, may only follow `...`, the explicit end of a document.
            stream.push_str(if text.starts_with('%') { "...\n" } else { "---\n" });
        }
        stream.push_str(text);
        if !stream.is_empty() && !stream.ends_with('\n') {
            stream.push('\n');
        }
    }
    stream
}

/// A patch that `git apply` takes.
pub fn to_patch(examined_inputs: &ExaminedInputs) -> String {
    let mut patch = String::new();
    for outcome in &examined_inputs.outcomes {
        if let Some(rewrite) = outcome.rewrite() {
            patch.push_str(&diff_of_file(&outcome.input_file.name(), rewrite));
        }
    }
    patch
}

fn diff_of_file(name: &str, Rewrite { old, new }: &Rewrite) -> String {
    let old_name = if old.is_some() { name_in_header("a", name) } else { "/dev/null".to_owned() };
    let new_name = name_in_header("b", name);
    let old_text = old.as_deref().unwrap_or_default();
    TextDiff::from_lines(old_text, new.as_str()).unified_diff().header(&old_name, &new_name).to_string()
}

/// A file's name as a patch's header has it, such as `a/db.yaml`.
fn name_in_header(side: &str, name: &str) -> String {
    let path = format!("{side}/{}", name.trim_start_matches('/'));
    if !path.contains(char::is_control) {
        return path;
    }
    // A tab or a line break would end the name. Git takes a name in double quotes, with octal escapes as in C.
    let escape = |character: char| {
        if character.is_ascii_control() || character == '"' || character == '\\' {
            format!("\\{:03o}", u32::from(character))
        } else {
            character.to_string()
        }
    };
    format!("\"{}\"", path.chars().map(escape).collect::<String>())
}

/// Writes the changed files in place, and returns how many were written. The files of all charts and Kustomize trees
/// are written as one group, so that none of those ends up half converted.
pub fn write_in_place(examined_inputs: &mut ExaminedInputs) -> usize {
    let mut written_count = 0;
    let mut group = Vec::new();
    for outcome in &mut examined_inputs.outcomes {
        if outcome.result.as_ref().is_ok_and(|examined| examined.is_written_in_group) {
            group.push(outcome);
        } else {
            written_count += write_together([outcome]);
        }
    }
    written_count += write_together(group);
    written_count
}

/// Writes a temporary file for each outcome that has a rewrite, then renames them over the originals. If any temporary
/// file cannot be written, nothing is renamed. Returns how many files were replaced. The outcome of each file that was
/// not replaced becomes an error.
fn write_together<'o>(outcomes: impl IntoIterator<Item = &'o mut Outcome>) -> usize {
    let mut attempts = Vec::new();
    let mut first_failed_name = None;
    for outcome in outcomes {
        let Some(rewrite) = outcome.rewrite() else { continue };
        let attempt = Replacement::prepare(outcome.input_file.real_path(), &rewrite.new);
        if attempt.is_err() && first_failed_name.is_none() {
            first_failed_name = Some(outcome.input_file.name());
        }
        attempts.push((outcome, attempt));
    }

    let mut written_count = 0;
    for (outcome, attempt) in attempts {
        let result = match (attempt, &first_failed_name) {
            (Err(error), _) => Err(error),
            (Ok(_), Some(failed_name)) => Err(io::Error::other(format!("it is tied to {failed_name}"))),
            (Ok(replacement), None) => replacement.commit(),
        };
        match result {
            Ok(()) => written_count += 1,
            Err(error) => {
                outcome.result =
                    Err(Unreadable::because(format!("it could not be written, and is unchanged: {error}")));
            }
        }
    }
    written_count
}

/// Replaces a file's text atomically.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    Replacement::prepare(path, text)?.commit()
}

/// A file's new text, in a temporary file beside it. Dropping this deletes the temporary file.
struct Replacement {
    temporary: TempPath,
    destination: PathBuf,
}

impl Replacement {
    /// Writes `text` to a temporary file, with the encoding, owner and mode of the file at `destination`.
    fn prepare(destination: &Path, text: &str) -> io::Result<Self> {
        let directory = destination.parent().unwrap_or(destination);
        let mut file = NamedTempFile::new_in(directory)?;
        // The only new file is a chart's `templates/_linode-migrate.tpl`. It takes the owner and mode of `Chart.yaml`,
        // and is always UTF-8.
        let is_new = !destination.exists();
        let model = if is_new { directory.with_file_name(CHART_FILE) } else { destination.to_owned() };
        let metadata = fs::metadata(&model)?;
        let model_encoding = encoding_of(&model)?;
        let encoding = if is_new { UTF_8 } else { model_encoding };
        file.write_all(&encode(text, encoding))?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Keeps the owner when run as root, as in a container. Other users may not chown, so ignore a failure.
            fchown(&file, Some(metadata.uid()), Some(metadata.gid())).ok();
        }
        file.as_file().set_permissions(metadata.permissions())?;
        file.as_file().sync_all()?;
        Ok(Self { temporary: file.into_temp_path(), destination: destination.to_owned() })
    }

    fn commit(self) -> io::Result<()> {
        Ok(self.temporary.persist(self.destination)?)
    }
}

fn encoding_of(path: &Path) -> io::Result<&'static Encoding> {
    let mut head = Vec::new();
    fs::File::open(path)?.take(UTF_16_MARK_BYTES).read_to_end(&mut head)?;
    Ok(Encoding::for_bom(&head).map_or(UTF_8, |(encoding, _)| encoding))
}

/// Adds no byte order mark: `text` already starts with one if its file did.
fn encode<'t>(text: &'t str, encoding: &'static Encoding) -> Cow<'t, [u8]> {
    if encoding == UTF_16LE {
        Cow::Owned(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>())
    } else if encoding == UTF_16BE {
        Cow::Owned(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<u8>>())
    } else {
        Cow::Borrowed(text.as_bytes())
    }
}
