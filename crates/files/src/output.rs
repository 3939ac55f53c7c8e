//! Outputs the converted files: as one YAML stream, as a patch, or written in place. Files are "tied" if they belong to
//! a chart or a Kustomize tree, and so must be written together.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_16LE};
use linode_migrate_core::syntax::Unreadable;
use similar::TextDiff;
use tempfile::{NamedTempFile, TempPath};

use super::chart_layout::CHART_FILE;
use super::examine::{Outcome, Rewrite};
use super::survey::Survey;

/// One stream of YAML documents.
pub fn stream(survey: &Survey) -> String {
    let mut stream = String::new();
    for text in survey.outcomes.iter().filter_map(|outcome| outcome.result.as_ref().ok()?.printed.as_ref()) {
        if !stream.is_empty() && !text.starts_with("---") {
            // A directive may only follow the explicit end of a document.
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
pub fn diff(survey: &Survey) -> String {
    let of_file = |outcome: &Outcome| {
        let Rewrite { old, new } = outcome.rewrite()?;
        let [from, to] = ["a", "b"].map(|side| {
            let name = format!("{side}/{}", outcome.input_file.name().trim_start_matches('/'));
            if name.contains(char::is_control) { serde_json::Value::from(name).to_string() } else { name }
        });
        let from = if old.is_some() { &from } else { "/dev/null" };
        Some(
            TextDiff::from_lines(old.as_deref().unwrap_or_default(), new)
                .unified_diff()
                .header(from, &to)
                .to_string(),
        )
    };
    survey.outcomes.iter().filter_map(of_file).collect()
}

/// Writes the changed files in place, and returns how many were written. All tied files form one group.
pub fn write(survey: &mut Survey) -> usize {
    let changed = survey.outcomes.iter_mut().filter(|outcome| outcome.rewrite().is_some());
    let (tied, independent): (Vec<_>, Vec<_>) =
        changed.partition(|outcome| outcome.result.as_ref().is_ok_and(|examined| examined.belongs_to_source));
    independent.into_iter().map(|outcome| vec![outcome]).chain([tied]).map(write_together).sum()
}

/// Writes a temporary file for each outcome, then renames them over the originals. If any temporary file cannot be
/// written, nothing is renamed. Returns how many files were replaced; the other outcomes become errors.
fn write_together(outcomes: Vec<&mut Outcome>) -> usize {
    let prepare = |outcome: &&mut Outcome| {
        prepare(outcome.input_file.real_path(), outcome.rewrite().map_or("", |rewrite| &rewrite.new))
    };
    let prepared: Vec<_> = outcomes.iter().map(prepare).collect();
    let failed = prepared.iter().position(Result::is_err).map(|index| outcomes[index].input_file.name());
    let mut written = 0;
    for (outcome, prepared) in outcomes.into_iter().zip(prepared) {
        let result = prepared.and_then(|(copy, path)| match &failed {
            Some(other) => Err(io::Error::other(format!("it is tied to {other}"))),
            None => Ok(copy.persist(path)?),
        });
        match result {
            Ok(()) => written += 1,
            Err(error) => {
                outcome.result =
                    Err(Unreadable::because(format!("it could not be written, and is unchanged: {error}")));
            }
        }
    }
    written
}

/// Replaces a file's text atomically.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let (copy, path) = prepare(path, text)?;
    Ok(copy.persist(path)?)
}

/// Writes `text` to a temporary file beside `path`, with the encoding, owner and mode of the file at `path`. Returns
/// the temporary file and the path to rename it to.
fn prepare(path: &Path, text: &str) -> io::Result<(TempPath, PathBuf)> {
    let directory = path.parent().unwrap_or(path);
    let mut file = NamedTempFile::new_in(directory)?;
    // The only new file is a chart's `_linode-migrate.tpl`. It takes the owner and mode of `Chart.yaml`.
    let model = if path.exists() { path.to_owned() } else { directory.with_file_name(CHART_FILE) };
    let (metadata, mut head) = (fs::metadata(&model)?, Vec::new());
    fs::File::open(&model)?.take(2).read_to_end(&mut head)?;
    let units = text.encode_utf16();
    // Two bytes can only match a UTF-16 byte order mark. `text` already starts with the mark, if any.
    match Encoding::for_bom(&head).filter(|_| model == path) {
        Some((encoding, _)) if encoding == UTF_16LE => {
            file.write_all(&units.flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        }
        Some(_) => file.write_all(&units.flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
        None => file.write_all(text.as_bytes()),
    }?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Keeps the owner when run as root, as in a container. Other users may not chown, so ignore a failure.
        fchown(&file, Some(metadata.uid()), Some(metadata.gid())).ok();
    }
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    Ok((file.into_temp_path(), path.to_owned()))
}
