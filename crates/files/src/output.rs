//! The three forms in which converted files come out.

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

/// Returns the number of files written. The files of charts and Kustomize trees are all prepared before any is replaced.
pub fn write(survey: &mut Survey) -> usize {
    let changed = survey.outcomes.iter_mut().filter(|outcome| outcome.rewrite().is_some());
    let (tied, independent): (Vec<_>, Vec<_>) =
        changed.partition(|outcome| outcome.result.as_ref().is_ok_and(|examined| examined.is_tied));
    independent.into_iter().map(|outcome| vec![outcome]).chain([tied]).map(write_together).sum()
}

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

/// Gives one file a new text, in one step.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let (copy, path) = prepare(path, text)?;
    Ok(copy.persist(path)?)
}

/// A file that can take the place of the one at `path` in one step, with its encoding and its mode.
fn prepare(path: &Path, text: &str) -> io::Result<(TempPath, PathBuf)> {
    let directory = path.parent().unwrap_or(path);
    let mut file = NamedTempFile::new_in(directory)?;
    // A chart's new file of helpers gets the mode of its `Chart.yaml`.
    let model = if path.exists() { path.to_owned() } else { directory.with_file_name(CHART_FILE) };
    let (metadata, mut head) = (fs::metadata(&model)?, Vec::new());
    fs::File::open(&model)?.take(2).read_to_end(&mut head)?;
    let units = text.encode_utf16();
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
        // Matters to root in a container. Others may not give files away, and then own the result.
        fchown(&file, Some(metadata.uid()), Some(metadata.gid())).ok();
    }
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    Ok((file.into_temp_path(), path.to_owned()))
}
