//! Collects the files of a Helm chart and its subcharts, so that it can be rendered in a temporary copy. Nothing is
//! fetched or written here. A subchart is a directory in `charts/`, an archive there, or a `file://` dependency.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use flate2::read::GzDecoder;
use ignore::WalkBuilder;
use linode_migrate_core::base::escaped_scalar;
use linode_migrate_core::syntax::yaml;
use serde::Deserialize;

use super::renderable::{Entry, text_of};
use crate::chart_layout::{CHART_FILE, helpers_path};

/// A schema can refer to a URL, which Helm would fetch. So it is left out of the copy.
const SCHEMA_FILE: &str = "values.schema.json";
const MAX_UNPACKED_MIB: u64 = 64;
const MAX_UNPACKED_BYTES: u64 = MAX_UNPACKED_MIB * 1024 * 1024;
/// How deeply subcharts may nest.
const MAX_DEPTH: usize = 10;

/// The fields of `Chart.yaml` that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    name: String,
    pub r#type: String,
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependency {
    name: String,
    repository: String,
}

impl Metadata {
    pub fn read(text: &str) -> Self {
        let document = yaml::parse_allowing_repeated_keys(text).unwrap_or_default().pop().unwrap_or_default();
        serde_json::from_value(document).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct ChartFiles {
    /// What to create in the temporary copy, by its path there.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// The total so far, over all subchart archives.
    unpacked_bytes: u64,
}

impl ChartFiles {
    /// `chart_in_copy` is where `directory` goes in the temporary copy. `depth` is 0, or more for a subchart.
    pub fn add_chart(&mut self, directory: &Path, chart_in_copy: &Path, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!(
                "its dependencies nest deeper than the limit of {MAX_DEPTH}"
            )));
        }
        self.walk_directory(directory, chart_in_copy, depth)?;
        self.add_local_dependencies(directory, chart_in_copy, depth)
    }

    /// Adds every file under `directory` that `.helmignore` does not name, and unpacks the subchart archives. Leaves
    /// out `.git` and `values.schema.json`.
    fn walk_directory(&mut self, directory: &Path, chart_in_copy: &Path, depth: usize) -> io::Result<()> {
        let mut walk = WalkBuilder::new(directory);
        walk.standard_filters(false).follow_links(true).add_custom_ignore_filename(".helmignore");
        for listed in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
            let entry = listed.map_err(io::Error::other)?;
            let original = entry.path();
            let copy = chart_in_copy.join(original.strip_prefix(directory).unwrap_or(original));
            let is_file = entry.file_type().is_some_and(|file_type| file_type.is_file());
            if !is_file || copy.ends_with(SCHEMA_FILE) {
                continue;
            }
            if is_subchart_archive(&copy) {
                self.unpack(&mut File::open(original)?, &copy, depth)?;
                continue;
            }
            if copy.ends_with(CHART_FILE) {
                self.reserve_helpers_file(original, &copy)?;
            }
            self.entries.insert(copy, Entry::Copy(original.canonicalize()?));
        }
        Ok(())
    }

    /// Lists the `templates/_linode-migrate.tpl` that belongs to a `Chart.yaml`, even if it does not exist. The
    /// conversion may create it, and only listed files get their planned edits in the copy.
    fn reserve_helpers_file(&mut self, chart_file: &Path, copied_chart_file: &Path) -> io::Result<()> {
        if let Some(chart) = chart_file.parent()
            && let Some(chart_in_copy) = copied_chart_file.parent()
        {
            self.entries
                .insert(helpers_path(chart_in_copy), Entry::Copy(helpers_path(&chart.canonicalize()?)));
        }
        Ok(())
    }

    /// Adds each dependency that `charts/` lacks from its `file://` path. Fails for one that would have to be fetched.
    fn add_local_dependencies(
        &mut self,
        directory: &Path,
        chart_in_copy: &Path,
        depth: usize,
    ) -> io::Result<()> {
        let metadata = Metadata::read(&text_of(&directory.join(CHART_FILE)).unwrap_or_default());
        for Dependency { name, repository } in metadata.dependencies.unwrap_or_default() {
            if self.has_subchart(chart_in_copy, &name) {
                continue;
            }
            let local_path = repository.strip_prefix("file://").map(|path| directory.join(path));
            let Some(local_chart) = local_path.filter(|path| path.join(CHART_FILE).is_file()) else {
                return Err(io::Error::other(format!(
                    "its dependency {} is not in charts/. Nothing is fetched, so run `helm dependency build` first",
                    escaped_scalar(&name)
                )));
            };
            // The number only makes the directory's name unique.
            let subchart_in_copy = chart_in_copy.join(format!("charts/local-{}", self.entries.len()));
            self.add_chart(&local_chart, &subchart_in_copy, depth + 1)?;
        }
        Ok(())
    }

    /// Whether a `charts/*/Chart.yaml` that has been collected declares this name. Its directory may have another name.
    fn has_subchart(&self, chart_in_copy: &Path, name: &str) -> bool {
        let subcharts = chart_in_copy.join("charts");
        for (path, entry) in &self.entries {
            let is_subchart_metadata = path.ends_with(CHART_FILE)
                && path.parent().and_then(Path::parent) == Some(subcharts.as_path());
            if !is_subchart_metadata {
                continue;
            }
            let text = match entry {
                Entry::Copy(file) => text_of(file).unwrap_or_default(),
                Entry::Unpacked(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                Entry::Link(_) => String::new(),
            };
            if Metadata::read(&text).name == name {
                return true;
            }
        }
        false
    }

    /// Unpacks a subchart archive into `entries`, and any subchart archives inside it.
    fn unpack(&mut self, archive: &mut dyn Read, archive_in_copy: &Path, depth: usize) -> io::Result<()> {
        let name = archive_in_copy.file_name().unwrap_or_default().display();
        let unreadable =
            |error: io::Error| io::Error::other(format!("its subchart {name} cannot be read: {error}"));
        for member in tar::Archive::new(GzDecoder::new(archive)).entries().map_err(unreadable)? {
            let mut member = member.map_err(unreadable)?;
            self.count_against_limits(member.size(), depth)?;
            let copy = unpacked_path(archive_in_copy, &member.path().map_err(unreadable)?);
            if is_subchart_archive(&copy) {
                self.unpack(&mut member, &copy, depth + 1)?;
            } else if member.header().entry_type().is_file() && !copy.ends_with(SCHEMA_FILE) {
                let mut bytes = Vec::new();
                member.read_to_end(&mut bytes).map_err(unreadable)?;
                self.entries.insert(copy, Entry::Unpacked(bytes));
            }
        }
        Ok(())
    }

    fn count_against_limits(&mut self, member_size: u64, depth: usize) -> io::Result<()> {
        // An empty member counts as one byte, so that their number is limited too.
        self.unpacked_bytes = self.unpacked_bytes.saturating_add(member_size.max(1));
        if self.unpacked_bytes > MAX_UNPACKED_BYTES || depth > MAX_DEPTH {
            return Err(io::Error::other(format!(
                "its subcharts unpack past the limit of {MAX_UNPACKED_MIB} MiB"
            )));
        }
        Ok(())
    }
}

fn is_subchart_archive(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "tgz")
        && path.parent().is_some_and(|parent| parent.ends_with("charts"))
}

/// For the archive `charts/db-1.0.tgz`, the member `db/values.yaml` becomes `charts/db-1.0/values.yaml`.
fn unpacked_path(archive: &Path, member: &Path) -> PathBuf {
    // Drop the archive's top directory, and any `..`, so that no file lands outside the copy.
    let parts = member.components().skip(1).filter(|part| matches!(part, Component::Normal(_)));
    archive.with_extension("").join(parts.collect::<PathBuf>())
}
