//! Collects the objects that the user's manifests, charts and kustomizations declare, which `diff` compares with the
//! cluster. Here a source is a chart or a kustomization, and its anchor is the file that defines it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use linode_migrate_core::base::{Location, Object};
use linode_migrate_core::documents::kustomize::Disk;
use linode_migrate_core::documents::{Context, mentions, outermost, overlay};
use linode_migrate_core::syntax::{ParsedYaml, Unreadable};
use serde_json::Value;

use super::examine::BYTE_ORDER_MARK;
use super::input_file::{Content, InputFile, Language};
use super::inputs::{Inputs, OnSkip};
use super::kustomize_disk::Repository;
use super::output;
use super::render::{self, Edits, HelmOptions, Request, Source, Variant};

pub struct Declared {
    pub object: Value,
    /// The name of its file, or of the file that defines its chart or kustomization.
    pub origin: String,
    /// None if the object is rendered, or comes from standard input.
    pub manifest: Option<Manifest>,
}

/// Where an object is written out in a file that no chart or kustomization uses.
pub struct Manifest {
    file: PathBuf,
    document: usize,
    at: Location,
}

/// The declared objects of the rule pack's kinds. Fails with one message for each input that cannot be read or
/// rendered, because `diff` would otherwise report that input's objects as having no manifest.
pub fn declared(
    context: &Context<'_>,
    inputs: &Inputs,
    helm: &HelmOptions,
) -> Result<Vec<Declared>, Vec<String>> {
    let (pack, ignore_skips): (_, OnSkip) = (context.pack, Arc::new(|_, _| ()));
    let (mut texts, mut anchors, mut problems) = (Vec::new(), Vec::new(), Vec::new());
    for file in inputs.files(&ignore_skips).filter(InputFile::is_expected) {
        match file.content(true, |text| mentions::is_relevant(pack, text)) {
            Ok(Content::Text(text)) => {
                let path = file.real_path();
                if file.path().is_some() && (render::is_anchor(path) || overlay::may_be_in(path, &text)) {
                    anchors.push(path.to_owned());
                }
                if file.language() == Language::Yaml && mentions::is_relevant(pack, &text) {
                    texts.push((file, text));
                }
            }
            Ok(_) => {}
            Err(problem) => problems.push(format!("{}: {}", file.name(), problem.cause)),
        }
    }
    let repository = Repository { context, inputs, stdin: None };
    let sources = render::find(&repository, anchors);
    let in_sources: HashSet<_> = sources.iter().flat_map(Source::files).collect();
    let mut declared = Vec::new();
    for source in sources.iter().filter(|source| !source.is_part_of_another && source.concerns(pack)) {
        let origin = repository.name(&source.anchor);
        let (variant, edits) = (&Variant(helm.values.clone()), &Edits::new());
        let request = Request {
            pack,
            edits,
            variant,
            release: helm.release.as_deref(),
            namespace: helm.namespace.as_deref(),
        };
        let objects = source.render(&request).and_then(|documents| {
            documents.iter().map(render::Rendered::objects).collect::<Result<Vec<_>, _>>()
        });
        match objects {
            Ok(objects) => declared.extend(objects.into_iter().flatten().map(|object| Declared {
                object,
                origin: origin.clone(),
                manifest: None,
            })),
            Err(reason) => problems.push(format!("{origin} cannot be rendered: {reason}")),
        }
    }
    texts.sort_by(|(left, _), (right, _)| left.real_path().cmp(right.real_path()));
    // The files that belong to no source are plain manifests.
    for (file, text) in texts.iter().filter(|(file, _)| !in_sources.contains(file.real_path())) {
        match ParsedYaml::parse(text.trim_start_matches(BYTE_ORDER_MARK)) {
            Ok(parsed) => declared.extend(written_in(file, &parsed)),
            Err(problem) => problems.push(format!("{}: {}", file.name(), problem.cause)),
        }
    }
    declared.retain(|Declared { object, .. }| pack.kind_of(object).is_some() && !object.name().is_empty());
    if problems.is_empty() { Ok(declared) } else { Err(problems) }
}

/// The objects in a plain manifest file, including the items of a `List`.
fn written_in<'p>(file: &'p InputFile, parsed: &'p ParsedYaml) -> impl Iterator<Item = Declared> {
    parsed.documents.iter().enumerate().flat_map(move |(document, value)| {
        outermost(value).into_iter().map(move |(at, object)| Declared {
            object: object.clone(),
            origin: file.name(),
            manifest: file.path().map(|_| Manifest { file: file.real_path().to_owned(), document, at }),
        })
    })
}

impl Manifest {
    /// Sets fields of the object, and keeps the file's layout.
    pub fn add<'v>(&self, fields: impl Iterator<Item = (&'v Location, &'v Value)>) -> Result<(), Unreadable> {
        let raw_text = InputFile::Named(self.file.as_path().into()).read()?;
        let text = raw_text.trim_start_matches(BYTE_ORDER_MARK);
        let parsed = ParsedYaml::parse(text)?;
        let mut documents = parsed.documents.clone();
        let cannot_edit =
            || Unreadable::because("it cannot be edited in place. Add the values by hand".to_owned());
        let object = documents.get_mut(self.document).and_then(|document| self.at.get_mut(document));
        let object = object.ok_or_else(cannot_edit)?;
        for (at, value) in fields {
            at.set(object, value.clone());
        }
        let edited = parsed.edited(&documents).ok_or_else(cannot_edit)?;
        Ok(output::replace(&self.file, &[&raw_text[..raw_text.len() - text.len()], &edited].concat())?)
    }
}
