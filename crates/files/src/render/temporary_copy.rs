//! Renders a Helm chart or kustomization (a `Renderable`) without touching the user's files: copies them to a temporary
//! directory, with the planned edits applied, and runs the user's tool there.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;

use super::renderable::{Edits, Entry, FILES_DIRECTORY, RenderRequest, Renderable, RenderedDocument};
use super::tool::{self, Failure, TIME_LIMIT};

const MAX_COPY_MIB: u64 = 256;
const MAX_COPY_BYTES: u64 = MAX_COPY_MIB * 1024 * 1024;

impl Renderable {
    /// Renders a temporary copy with the first tool that is installed. The error is worded to go inside a sentence.
    pub fn render(&self, request: &RenderRequest<'_>) -> Result<Vec<RenderedDocument>, String> {
        if let Some(unrenderable_reason) = &self.unrenderable_reason {
            return Err(unrenderable_reason.clone());
        }
        let cannot_copy = |error: io::Error| format!("it cannot be copied to a temporary directory: {error}");
        let deleted_on_drop = TempDir::new().map_err(cannot_copy)?;
        let temp_dir = &deleted_on_drop.path().canonicalize().map_err(cannot_copy)?;
        self.copy_to(temp_dir, request.edits).map_err(cannot_copy)?;
        let commands = self.renderer.candidate_commands(temp_dir, request).map_err(cannot_copy)?;
        let output = self.run_first_installed(commands, temp_dir)?;
        Ok(output.split("\n---\n").map(|text| self.rendered_document(text)).collect())
    }

    fn run_first_installed(&self, commands: Vec<Command>, temp_dir: &Path) -> Result<String, String> {
        for mut command in commands {
            // Neither path exists, so the tool finds no cluster and no plugins.
            command
                .env("KUBECONFIG", temp_dir.join("no-cluster"))
                .env("HELM_PLUGINS", temp_dir.join("no-plugins"));
            match tool::run(command, TIME_LIMIT) {
                Ok(output) => return Ok(output),
                Err(Failure::WithReason(reason)) => {
                    // The temporary directory means nothing to the user, so cut it from the paths in the message.
                    let copy_prefix = temp_dir.join(FILES_DIRECTORY).display().to_string();
                    return Err(reason.replace(&copy_prefix, ""));
                }
                Err(Failure::NotInstalled) => {}
            }
        }
        Err(format!("it needs {} on PATH", self.renderer.tool_names()))
    }

    fn copy_to(&self, temp_dir: &Path, edits: &Edits<'_>) -> io::Result<()> {
        let sizes = self.files().filter_map(|file| fs::metadata(file).ok()).map(|metadata| metadata.len());
        if sizes.sum::<u64>() > MAX_COPY_BYTES {
            return Err(io::Error::other(format!(
                "its files are larger than the limit of {MAX_COPY_MIB} MiB"
            )));
        }
        let (links, files): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|(_, entry)| matches!(entry, Entry::Link(_)));
        // Links come last, so that no file is written through one.
        for (path_in_copy, entry) in files.into_iter().chain(links) {
            let path = temp_dir.join(path_in_copy);
            fs::create_dir_all(path.parent().unwrap_or(temp_dir))?;
            match entry {
                Entry::Copy(file) => match edits.get(file.as_path()) {
                    Some(text) => fs::write(path, text)?,
                    None if file.exists() => fs::write(path, fs::read(file)?)?,
                    // A file that only an edit would create, and this rendering lacks that edit.
                    None => {}
                },
                Entry::Unpacked(bytes) => fs::write(path, bytes)?,
                // Ignore a failure: the tool reports the missing path if it needs it.
                Entry::Link(target) => drop(link(&temp_dir.join(target), &path)),
            }
        }
        Ok(())
    }

    fn rendered_document(&self, text: &str) -> RenderedDocument {
        RenderedDocument {
            text: format!("{}\n", text.trim_end_matches('\n')),
            template: self.template_of(text),
        }
    }

    /// The real path of a document's template, from Helm's `# Source: CHART/PATH` comment. None if there is no such
    /// comment, or the template is not a file on disk.
    fn template_of(&self, text: &str) -> Option<PathBuf> {
        let (_chart_name, path) =
            text.lines().take(2).find_map(|line| line.strip_prefix("# Source: ")?.split_once('/'))?;
        let entry =
            self.entries.get(&Path::new(FILES_DIRECTORY).join(path)).or_else(|| self.subchart_entry(path));
        match entry {
            Some(Entry::Copy(file)) => Some(file.clone()),
            _ => None,
        }
    }

    /// The entry for a subchart's template. Helm prints the subchart's name, as in `charts/db/templates/a.yaml`, but
    /// the copy may be `charts/local-7/templates/a.yaml`. So only the part from `templates/` on is compared.
    fn subchart_entry(&self, path: &str) -> Option<&Entry> {
        let path_in_subchart = &path[path.rfind("templates/")?..];
        let subcharts = Path::new(FILES_DIRECTORY).join("charts");
        self.entries
            .iter()
            .find(|(copy, _)| copy.starts_with(&subcharts) && copy.ends_with(path_in_subchart))
            .map(|(_, entry)| entry)
    }
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(windows)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    if target.is_dir() {
        std::os::windows::fs::symlink_dir(target, path)
    } else {
        fs::copy(target, path).map(drop)
    }
}
