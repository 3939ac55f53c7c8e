//! Collects the files of a Helm chart and its dependencies, and builds the `helm template` command that renders a
//! temporary copy of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use flate2::read::GzDecoder;
use ignore::WalkBuilder;
use linode_migrate_core::base::escaped_scalar;
use linode_migrate_core::syntax::yaml;
use serde::Deserialize;

use super::renderable::{Entry, FILES_DIRECTORY, RenderRequest, Renderable, Renderer, text_of};
use crate::chart_layout::{CHART_FILE, helpers_path};

/// A schema can refer to a URL, which Helm would fetch. So it is left out of the copy.
const SCHEMA_FILE: &str = "values.schema.json";
const MAX_UNPACKED_MIB: u64 = 64;
const MAX_UNPACKED_BYTES: u64 = MAX_UNPACKED_MIB * 1024 * 1024;
/// How deeply subcharts may nest.
const MAX_DEPTH: usize = 10;
/// Passed as `--kube-version`, because Helm's default is older than many charts allow.
const KUBERNETES_VERSION: &str = "1.34.0";

/// The `--values`, `--release` and `--namespace` options.
#[derive(Default)]
pub struct HelmOptions {
    /// Canonical paths.
    pub values: Vec<PathBuf>,
    pub release: Option<String>,
    pub namespace: Option<String>,
}

/// The fields of `Chart.yaml` that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    r#type: String,
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependency {
    name: String,
    repository: String,
}

impl Metadata {
    fn read(text: &str) -> Self {
        let document = yaml::parse_as_helm(text).unwrap_or_default().pop().unwrap_or_default();
        serde_json::from_value(document).unwrap_or_default()
    }
}

/// The chart whose `Chart.yaml` is `root_file`. None if that is unreadable, or for a library, which cannot render
/// alone.
pub fn renderable(root_file: &Path) -> Option<Renderable> {
    let directory = root_file.parent()?;
    if Metadata::read(&text_of(root_file)?).r#type == "library" {
        return None;
    }
    let mut files = ChartFiles { entries: BTreeMap::new(), unpack_budget: MAX_UNPACKED_BYTES };
    let depth = 0;
    let unrenderable_reason =
        files.add_chart(directory, Path::new(FILES_DIRECTORY), depth).err().map(|error| error.to_string());
    Some(Renderable {
        root_file: root_file.to_owned(),
        entries: files.entries,
        renderer: Box::new(Helm { values_files: values_files_in(directory) }),
        unrenderable_reason,
        is_base_or_subchart: false,
    })
}

/// The values files beside a chart's `values.yaml`, sorted.
fn values_files_in(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else { return Vec::new() };
    let mut files: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(|file| is_values_file(file)).collect();
    files.sort();
    files
}

/// Whether the file is a values file other than `values.yaml`: visible YAML that is a single map without `apiVersion`.
fn is_values_file(file: &Path) -> bool {
    let Some(name) = file.file_name() else { return false };
    let is_yaml = file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
    let is_hidden = name.as_encoded_bytes().starts_with(b".");
    if !is_yaml || is_hidden || name == "values.yaml" {
        return false;
    }
    let Some(text) = text_of(file) else { return false };
    let documents = yaml::parse_as_helm(&text).unwrap_or_default();
    let [document] = documents.as_slice() else { return false };
    document.is_object() && document["apiVersion"].is_null()
}

struct ChartFiles {
    /// What to create in the temporary copy, by its path there.
    entries: BTreeMap<PathBuf, Entry>,
    /// How many more bytes may be unpacked from subchart archives.
    unpack_budget: u64,
}

fn is_subchart_archive(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "tgz")
        && path.parent().is_some_and(|parent| parent.ends_with("charts"))
}

impl ChartFiles {
    /// Adds the files in `directory`, to be copied to `target`, and any `file://` dependency that `charts/` lacks.
    fn add_chart(&mut self, directory: &Path, target: &Path, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!(
                "its dependencies nest deeper than the limit of {MAX_DEPTH}"
            )));
        }
        self.add_files(directory, target, depth)?;
        self.add_local_dependencies(directory, target, depth)
    }

    /// Adds every file under `directory` that `.helmignore` does not name, and unpacks the subchart archives. Leaves
    /// out `.git` and `values.schema.json`.
    fn add_files(&mut self, directory: &Path, target: &Path, depth: usize) -> io::Result<()> {
        let mut walk = WalkBuilder::new(directory);
        walk.standard_filters(false).follow_links(true).add_custom_ignore_filename(".helmignore");
        for listed in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
            let entry = listed.map_err(io::Error::other)?;
            let original = entry.path();
            let copy = target.join(original.strip_prefix(directory).unwrap_or(original));
            let is_file = entry.file_type().is_some_and(|file_type| file_type.is_file());
            if !is_file || copy.ends_with(SCHEMA_FILE) {
                continue;
            }
            if is_subchart_archive(&copy) {
                self.unpack(&mut File::open(original)?, &copy, depth)?;
                continue;
            }
            // Beside each `Chart.yaml`, list `templates/_linode-migrate.tpl` even if it does not exist: the conversion
            // may create it, for the named templates that converted templates call.
            if copy.ends_with(CHART_FILE)
                && let Some(original_chart) = original.parent()
                && let Some(copied_chart) = copy.parent()
            {
                let helpers_file = helpers_path(&original_chart.canonicalize()?);
                self.entries.insert(helpers_path(copied_chart), Entry::Copy(helpers_file));
            }
            self.entries.insert(copy, Entry::Copy(original.canonicalize()?));
        }
        Ok(())
    }

    /// Adds each dependency that `charts/` lacks from its `file://` path. Fails for one that would have to be fetched.
    fn add_local_dependencies(&mut self, directory: &Path, target: &Path, depth: usize) -> io::Result<()> {
        let metadata = Metadata::read(&text_of(&directory.join(CHART_FILE)).unwrap_or_default());
        for Dependency { name, repository } in metadata.dependencies.unwrap_or_default() {
            if self.has_subchart(target, &name) {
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
            let subchart_target = target.join(format!("charts/local-{}", self.entries.len()));
            self.add_chart(&local_chart, &subchart_target, depth + 1)?;
        }
        Ok(())
    }

    /// Whether the copy of `chart` has a subchart of this name, in any directory of its `charts/`.
    fn has_subchart(&self, chart: &Path, name: &str) -> bool {
        let subcharts = chart.join("charts");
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

    /// Unpacks a subchart archive into `entries`. For the `path` `charts/db-1.0.tgz`, the member `db/values.yaml`
    /// becomes `charts/db-1.0/values.yaml`.
    fn unpack(&mut self, archive: &mut dyn Read, path: &Path, depth: usize) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default().display();
        let unreadable =
            |error: io::Error| io::Error::other(format!("its subchart {name} cannot be read: {error}"));
        for member in tar::Archive::new(GzDecoder::new(archive)).entries().map_err(unreadable)? {
            let mut member = member.map_err(unreadable)?;
            // An empty member costs one byte, so that the budget limits their number too.
            let cost = member.size().max(1);
            if cost > self.unpack_budget || depth > MAX_DEPTH {
                return Err(io::Error::other(format!(
                    "its subcharts unpack past the limit of {MAX_UNPACKED_MIB} MiB"
                )));
            }
            self.unpack_budget -= cost;
            let member_path = member.path().map_err(unreadable)?;
            // Drop the archive's top directory, and any `..`, so that no file lands outside the copy.
            let parts = member_path.components().skip(1).filter(|part| matches!(part, Component::Normal(_)));
            let target = path.with_extension("").join(parts.collect::<PathBuf>());
            if is_subchart_archive(&target) {
                self.unpack(&mut member, &target, depth + 1)?;
            } else if member.header().entry_type().is_file() && !target.ends_with(SCHEMA_FILE) {
                let mut bytes = Vec::new();
                member.read_to_end(&mut bytes).map_err(unreadable)?;
                self.entries.insert(target, Entry::Unpacked(bytes));
            }
        }
        Ok(())
    }
}

struct Helm {
    values_files: Vec<PathBuf>,
}

impl Renderer for Helm {
    fn tools(&self) -> &'static str {
        "`helm`"
    }

    fn values_files(&self) -> Option<&[PathBuf]> {
        Some(&self.values_files)
    }

    fn commands(&self, root: &Path, request: &RenderRequest<'_>) -> io::Result<Vec<Command>> {
        let mut helm = Command::new("helm");
        helm.args(["template", "--kube-version", KUBERNETES_VERSION]);
        // A chart may leave its objects out unless the cluster has their API. So claim the APIs that are being
        // converted.
        for kind in request.pack.one_kind_per_group() {
            helm.args(["--api-versions", &kind.api_version()]);
        }
        // Copy each values file to a plain name: Helm would read a comma as a separator, and a colon as a URL.
        for (index, file) in request.values_set.values_files.iter().enumerate() {
            let copy = root.join(format!("values-{index}.yaml"));
            match request.edits.get(file.as_path()) {
                Some(text) => fs::write(&copy, text)?,
                None => fs::write(&copy, fs::read(file)?)?,
            }
            helm.arg("--values").arg(copy);
        }
        helm.args([
            "--namespace",
            request.namespace.unwrap_or("default"),
            "--",
            request.release.unwrap_or("release-name"),
        ]);
        helm.arg(root.join(FILES_DIRECTORY));
        Ok(vec![helm])
    }
}
