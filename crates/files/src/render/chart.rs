//! Turns a Helm chart into a `Renderable`: the files to copy to a temporary directory, and the `helm template` command
//! that renders that copy.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use linode_migrate_core::syntax::yaml;

use super::chart_files::{ChartFiles, Metadata};
use super::renderable::{FILES_DIRECTORY, RenderRequest, Renderable, Renderer, text_of};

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

/// The chart whose `Chart.yaml` is `root_file`. None if that is unreadable, or for a library, which cannot render
/// alone.
pub fn renderable(root_file: &Path) -> Option<Renderable> {
    let directory = root_file.parent()?;
    if Metadata::read(&text_of(root_file)?).r#type == "library" {
        return None;
    }
    let mut files = ChartFiles::default();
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

fn values_files_in(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else { return Vec::new() };
    let mut files: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(|file| is_extra_values_file(file)).collect();
    files.sort();
    files
}

/// Whether the file is a values file other than `values.yaml`: visible YAML that is a single map without `apiVersion`.
fn is_extra_values_file(file: &Path) -> bool {
    let Some(name) = file.file_name() else { return false };
    let is_yaml = file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
    let is_hidden = name.as_encoded_bytes().starts_with(b".");
    if !is_yaml || is_hidden || name == "values.yaml" {
        return false;
    }
    let Some(text) = text_of(file) else { return false };
    let documents = yaml::parse_allowing_repeated_keys(&text).unwrap_or_default();
    let [document] = documents.as_slice() else { return false };
    document.is_object() && document["apiVersion"].is_null()
}

struct Helm {
    values_files: Vec<PathBuf>,
}

impl Renderer for Helm {
    fn tool_names(&self) -> &'static str {
        "`helm`"
    }

    fn values_files_beside_chart(&self) -> Option<&[PathBuf]> {
        Some(&self.values_files)
    }

    fn candidate_commands(&self, temp_dir: &Path, request: &RenderRequest<'_>) -> io::Result<Vec<Command>> {
        let mut helm = Command::new("helm");
        helm.args(["template", "--kube-version", KUBERNETES_VERSION]);
        // A chart may leave its objects out unless the cluster has their API. So claim the APIs that are being
        // converted.
        for kind in request.pack.one_kind_per_api_version() {
            helm.args(["--api-versions", &kind.api_version()]);
        }
        // Copy each values file to a plain name: Helm would read a comma as a separator, and a colon as a URL.
        for (index, file) in request.values_set.values_files.iter().enumerate() {
            let copy = temp_dir.join(format!("values-{index}.yaml"));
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
        helm.arg(temp_dir.join(FILES_DIRECTORY));
        Ok(vec![helm])
    }
}
