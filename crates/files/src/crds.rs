//! Reads the CRDs of one provider release from YAML files, an `.xpkg` file or an OCI registry.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use linode_migrate_core::authoring::CrdSet;
use linode_migrate_core::syntax::{Unreadable, yaml};
use serde_json::Value;

use super::{InputFile, list_files, oci, package};

/// Reads a release from `path_or_image`, which is a file, a directory, an `.xpkg` file, or a package's name in an OCI
/// registry.
pub fn read_crds(path_or_image: &Path) -> anyhow::Result<CrdSet> {
    let name = path_or_image.display().to_string();
    let mut release = CrdSet::default();
    let mut add = |document: Value| release.add(&document).map_err(|why| anyhow!(why));
    if let Some(image) = oci::parse_image_reference(&name)
        && !path_or_image.exists()
    {
        oci::pull(&image, &mut add).with_context(|| format!("the package {name}"))?;
    } else if path_or_image.extension().is_some_and(|ending| ending == "xpkg") {
        package::read_xpkg(path_or_image, &mut add).with_context(|| format!("the package {name}"))?;
    } else {
        read_files(path_or_image, &mut add)?;
    }
    ensure!(!release.is_empty(), "{name} holds no CustomResourceDefinition");
    Ok(release)
}

fn read_files(
    path_or_image: &Path,
    on_document: &mut dyn FnMut(Value) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    for input_file in
        list_files(&[path_or_image.to_owned()]).into_iter().filter(InputFile::should_be_manifest)
    {
        let documents = match input_file.read().and_then(|text| yaml::parse(&text)) {
            Ok(documents) => documents,
            Err(Unreadable { position, cause }) => {
                let line = position.map(|at| format!(":{}", at.line)).unwrap_or_default();
                let hint =
                    if path_or_image.exists() { "" } else { ". A package is named REGISTRY/REPOSITORY:TAG" };
                bail!("{}{line}: {cause}{hint}", input_file.name());
            }
        };
        documents.into_iter().try_for_each(&mut *on_document).with_context(|| input_file.name())?;
    }
    Ok(())
}
