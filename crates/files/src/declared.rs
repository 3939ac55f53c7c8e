//! Collects the objects that the user's manifests, charts and kustomizations declare, which the `diff` command compares
//! with the cluster. Charts and kustomizations (renderables) are rendered, and the remaining manifests are parsed.
//! `diff --write` then adds fields to those plain manifests, through [`Manifest::add_fields`].

use std::collections::HashSet;
use std::path::PathBuf;

use linode_migrate_core::base::{Location, Object};
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{Context, mentions, overlay, top_level_objects};
use linode_migrate_core::rules::Pack;
use linode_migrate_core::syntax::{ParsedYaml, Unreadable};
use serde_json::Value;

use super::examine::BYTE_ORDER_MARK;
use super::input_file::{InputFile, Language};
use super::inputs::{Inputs, ignore_skips};
use super::kustomize_disk::Repository;
use super::output;
use super::reading::Content;
use super::render::{self, Edits, HelmOptions, RenderRequest, Renderable, ValuesSet};

pub struct DeclaredObject {
    pub object: Value,
    /// The name of its file, or of the file that defines its chart or kustomization.
    pub origin: String,
    /// None if the object is rendered, or comes from standard input.
    pub manifest: Option<Manifest>,
}

/// Where an object is written out in a file that no chart or kustomization uses.
pub struct Manifest {
    file: PathBuf,
    document_index: usize,
    /// The object's path within that YAML document. Empty unless the document is a list of objects.
    at: Location,
}

/// The declared objects of the rule pack's kinds. Fails with one message for each file or renderable that cannot be
/// read or rendered, because `diff` would otherwise report its objects as having no manifest.
pub fn declared_objects(
    context: &Context<'_>,
    inputs: &Inputs,
    helm: &HelmOptions,
) -> Result<Vec<DeclaredObject>, Vec<String>> {
    let pack = context.pack;
    let Scan { manifest_files, root_files, mut problems } = scan(pack, inputs);
    let repository = Repository { context, inputs, stdin: None };
    let renderables = render::find_renderables(&repository, root_files);

    let mut objects = render_all(&repository, &renderables, helm, &mut problems);
    objects.extend(parse_plain_manifests(manifest_files, &renderables, &mut problems));
    objects
        .retain(|DeclaredObject { object, .. }| pack.kind_of(object).is_some() && !object.name().is_empty());
    if problems.is_empty() { Ok(objects) } else { Err(problems) }
}

fn render_all(
    repository: &Repository<'_, '_>,
    renderables: &[Renderable],
    helm: &HelmOptions,
    problems: &mut Vec<String>,
) -> Vec<DeclaredObject> {
    let pack = repository.context.pack;
    let mut objects = Vec::new();
    for renderable in renderables {
        // A base or subchart is rendered as part of whatever uses it.
        if renderable.is_base_or_subchart || !renderable.mentions_pack_kinds(pack) {
            continue;
        }
        let origin = repository.name(&renderable.root_file);
        match rendered_objects(renderable, pack, helm) {
            Ok(rendered) => {
                for object in rendered {
                    objects.push(DeclaredObject { object, origin: origin.clone(), manifest: None });
                }
            }
            Err(reason) => problems.push(format!("{origin} cannot be rendered: {reason}")),
        }
    }
    objects
}

/// The objects in those of `files` that no chart or kustomization uses.
fn parse_plain_manifests(
    mut files: Vec<FileText>,
    renderables: &[Renderable],
    problems: &mut Vec<String>,
) -> Vec<DeclaredObject> {
    let rendered_files: HashSet<_> = renderables.iter().flat_map(Renderable::files).collect();
    files.sort_by(|left, right| left.file.real_path().cmp(right.file.real_path()));
    let mut objects = Vec::new();
    for FileText { file, text } in &files {
        if rendered_files.contains(file.real_path()) {
            continue;
        }
        match ParsedYaml::parse(text.trim_start_matches(BYTE_ORDER_MARK)) {
            Ok(parsed) => objects.extend(objects_written_in(file, &parsed)),
            Err(problem) => problems.push(format!("{}: {}", file.name(), problem.cause)),
        }
    }
    objects
}

/// What reading each input file once has shown.
#[derive(Default)]
struct Scan {
    /// The YAML files that mention the pack's kinds.
    manifest_files: Vec<FileText>,
    /// The files that may define something to render, such as `Chart.yaml` or `kustomization.yaml`.
    root_files: Vec<PathBuf>,
    /// A message for each file that cannot be read.
    problems: Vec<String>,
}

struct FileText {
    file: InputFile,
    text: String,
}

fn scan(pack: &Pack, inputs: &Inputs) -> Scan {
    let mut result = Scan::default();
    let on_skip = ignore_skips();
    let skips_backups = true;
    for file in inputs.files(&on_skip).filter(InputFile::should_be_manifest) {
        let text = match file.content(skips_backups, |text| mentions::may_need_conversion(pack, text)) {
            Ok(Content::Text(text)) => text,
            Ok(Content::Skipped(_) | Content::UnreadableButIrrelevant(_)) => continue,
            Err(problem) => {
                result.problems.push(format!("{}: {}", file.name(), problem.cause));
                continue;
            }
        };
        let path = file.real_path();
        if !file.is_stdin()
            && (render::is_root_file(path) || overlay::may_have_kustomize_settings(path, &text))
        {
            result.root_files.push(path.to_owned());
        }
        if file.language() == Language::Yaml && mentions::may_need_conversion(pack, &text) {
            result.manifest_files.push(FileText { file, text });
        }
    }
    result
}

/// Renders the renderable as it is on disk, with all the `--values` files together.
fn rendered_objects(renderable: &Renderable, pack: &Pack, helm: &HelmOptions) -> Result<Vec<Value>, String> {
    let documents = renderable.render(&RenderRequest {
        pack,
        edits: &Edits::new(),
        values_set: &ValuesSet { values_files: helm.values.clone() },
        release: helm.release.as_deref(),
        namespace: helm.namespace.as_deref(),
    })?;
    render::objects_in(&documents)
}

fn objects_written_in(file: &InputFile, parsed: &ParsedYaml) -> Vec<DeclaredObject> {
    let mut objects = Vec::new();
    for (document_index, document) in parsed.documents.iter().enumerate() {
        for (at, object) in top_level_objects(document) {
            let manifest = if file.is_stdin() {
                None
            } else {
                Some(Manifest { file: file.real_path().to_owned(), document_index, at })
            };
            objects.push(DeclaredObject { object: object.clone(), origin: file.name(), manifest });
        }
    }
    objects
}

impl Manifest {
    /// Sets fields of the object and rewrites the file, keeping the file's layout.
    pub fn add_fields<'v>(
        &self,
        fields: impl Iterator<Item = (&'v Location, &'v Value)>,
    ) -> Result<(), Unreadable> {
        let raw_text = InputFile::Named(self.file.as_path().into()).read()?;
        let text = raw_text.trim_start_matches(BYTE_ORDER_MARK);
        let parsed = ParsedYaml::parse(text)?;
        let mut documents = parsed.documents.clone();
        let cannot_edit =
            || Unreadable::because("it cannot be edited in place. Add the values by hand".to_owned());
        let document = documents.get_mut(self.document_index).ok_or_else(cannot_edit)?;
        let object = self.at.get_mut(document).ok_or_else(cannot_edit)?;
        for (at, value) in fields {
            at.set(object, value.clone());
        }
        let edited = parsed.edited_text(&documents).ok_or_else(cannot_edit)?;
        let byte_order_mark = &raw_text[..raw_text.len() - text.len()];
        Ok(output::replace(&self.file, &format!("{byte_order_mark}{edited}"))?)
    }
}
