//! Collects the files of a Helm chart and its dependencies, and builds the `helm template` command that renders a
//! temporary copy of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use flate2::read::GzDecoder;
use ignore::WalkBuilder;
use linode_migrate_core::base::inline_str;
use linode_migrate_core::syntax::yaml;
use serde::Deserialize;

use super::source::{Entry, Renderer, Request, Source, text_of};
use crate::chart_layout::{CHART_FILE, helpers_of};

/// A schema can refer to a URL, which Helm would fetch. So it is left out of the copy.
const SCHEMA_FILE: &str = "values.schema.json";
const MAX_UNPACKED_MIB: u64 = 64;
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

/// The chart whose `Chart.yaml` is `anchor`. None if that is unreadable, or for a library, which cannot render alone.
pub fn source(anchor: &Path) -> Option<Source> {
    let directory = anchor.parent()?;
    if Metadata::read(&text_of(anchor)?).r#type == "library" {
        return None;
    }
    let mut files = ChartFiles { entries: BTreeMap::new(), unpack_budget: MAX_UNPACKED_MIB << 20 };
    let obstacle = files.add_chart(directory, Path::new("files"), 0).err().map(|error| error.to_string());
    // Any other YAML file beside `values.yaml` counts, if it is a single map without `apiVersion`.
    let is_values_file = |file: &PathBuf| {
        let has_no_type =
            |document: &serde_json::Value| document.is_object() && document["apiVersion"].is_null();
        file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml")
            && file
                .file_name()
                .is_some_and(|name| name != "values.yaml" && !name.as_encoded_bytes().starts_with(b"."))
            && text_of(file).is_some_and(
                |text| matches!(yaml::parse_as_helm(&text).as_deref(), Ok([one]) if has_no_type(one)),
            )
    };
    let beside = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut values_files: Vec<_> = beside.filter(is_values_file).collect();
    values_files.sort();
    let renderer = Box::new(Helm { values_files });
    Some(Source {
        anchor: anchor.to_owned(),
        entries: files.entries,
        renderer,
        obstacle,
        is_part_of_another: false,
    })
}

struct ChartFiles {
    entries: BTreeMap<PathBuf, Entry>,
    /// How many more bytes may be unpacked from subchart archives.
    unpack_budget: u64,
}

fn is_packed_subchart(path: &Path) -> bool {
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
        let mut walk = WalkBuilder::new(directory);
        walk.standard_filters(false).follow_links(true).add_custom_ignore_filename(".helmignore");
        for found in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
            let found = found.map_err(io::Error::other)?;
            let path = target.join(found.path().strip_prefix(directory).unwrap_or(found.path()));
            if !found.file_type().is_some_and(|kind| kind.is_file()) || path.ends_with(SCHEMA_FILE) {
                continue;
            }
            if is_packed_subchart(&path) {
                self.unpack(&mut File::open(found.path())?, &path, depth)?;
                continue;
            }
            // Always list our helpers file, because an edit may create it.
            if path.ends_with(CHART_FILE)
                && let Some(chart) = found.path().parent()
                && let Some(copy) = path.parent()
            {
                self.entries.insert(helpers_of(copy), Entry::Copy(helpers_of(&chart.canonicalize()?)));
            }
            self.entries.insert(path, Entry::Copy(found.path().canonicalize()?));
        }
        let metadata = Metadata::read(&text_of(&directory.join(CHART_FILE)).unwrap_or_default());
        for Dependency { name, repository } in metadata.dependencies.unwrap_or_default() {
            if self.has_subchart(target, &name) {
                continue;
            }
            let local = repository.strip_prefix("file://").map(|path| directory.join(path));
            let Some(local) = local.filter(|local| local.join(CHART_FILE).is_file()) else {
                let advice = "Nothing is fetched, so run `helm dependency build` first";
                return Err(io::Error::other(format!(
                    "its dependency {} is not in charts/. {advice}",
                    inline_str(&name)
                )));
            };
            self.add_chart(&local, &target.join(format!("charts/local-{}", self.entries.len())), depth + 1)?;
        }
        Ok(())
    }

    fn has_subchart(&self, chart: &Path, name: &str) -> bool {
        let subcharts = chart.join("charts");
        let is_metadata =
            |path: &Path| path.ends_with(CHART_FILE) && path.ancestors().nth(2) == Some(&subcharts);
        self.entries.iter().filter(|(path, _)| is_metadata(path)).any(|(_, entry)| {
            let text = match entry {
                Entry::Copy(file) => text_of(file).unwrap_or_default(),
                Entry::Unpacked(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                Entry::Link(_) => String::new(),
            };
            Metadata::read(&text).name == name
        })
    }

    /// Unpacks a subchart archive into `entries`, under `path` without its extension.
    fn unpack(&mut self, archive: &mut dyn Read, path: &Path, depth: usize) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default().display();
        let unreadable =
            |error: io::Error| io::Error::other(format!("its subchart {name} cannot be read: {error}"));
        for member in tar::Archive::new(GzDecoder::new(archive)).entries().map_err(unreadable)? {
            let mut member = member.map_err(unreadable)?;
            let Some(left) =
                self.unpack_budget.checked_sub(member.size().max(1)).filter(|_| depth <= MAX_DEPTH)
            else {
                return Err(io::Error::other(format!(
                    "its subcharts unpack past the limit of {MAX_UNPACKED_MIB} MiB"
                )));
            };
            self.unpack_budget = left;
            let inner = member.path().map_err(unreadable)?;
            // Drop the archive's top directory, and any `..`, so that no file lands outside the copy.
            let parts = inner.components().skip(1).filter(|part| matches!(part, Component::Normal(_)));
            let target = path.with_extension("").join(parts.collect::<PathBuf>());
            if is_packed_subchart(&target) {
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

    fn commands(&self, root: &Path, request: &Request<'_>) -> io::Result<Vec<Command>> {
        let mut helm = Command::new("helm");
        helm.args(["template", "--kube-version", KUBERNETES_VERSION]);
        // A chart may leave its objects out unless the cluster has their API.
        for kind in request.pack.groups() {
            helm.args(["--api-versions", &kind.api_version()]);
        }
        // Copy each values file to a plain name: Helm would read a comma as a separator, and a colon as a URL.
        for (index, file) in request.variant.0.iter().enumerate() {
            let copy = root.join(format!("values-{index}.yaml"));
            match request.edits.get(&**file) {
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
        helm.arg(root.join("files"));
        Ok(vec![helm])
    }
}
