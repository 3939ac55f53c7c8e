//! Reads the YAML documents in a Crossplane package, which is an OCI image with the CRDs in a file `package.yaml`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use flate2::read::GzDecoder;
use linode_migrate_core::base::{items, text};
use linode_migrate_core::syntax::yaml;
use serde_json::Value;

pub const MIB: u64 = 1024 * 1024;

const PACKAGE_YAML: &str = "package.yaml";
/// The `package.yaml` of the largest providers is a few tens of MiB.
const MAX_PACKAGE_YAML_MIB: u64 = 256;
/// Larger, because a layer may also hold the provider's executable.
pub const MAX_LAYER_MIB: u64 = 2048;
const MAX_MANIFEST_BYTES: u64 = MIB;

pub const NO_PACKAGE_YAML: &str = "it is no Crossplane package: none of its layers has a package.yaml";

/// Reads an `.xpkg` file, which is an image as `docker save` writes one.
pub fn read_xpkg(
    path: &Path,
    on_document: &mut dyn FnMut(Value) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let archive = File::open(path)?;
    let manifest = read_tar_member(archive, "manifest.json", |member, _| {
        Ok(serde_json::from_reader::<_, Value>(member.take(MAX_MANIFEST_BYTES))?)
    })
    .context("it is no image archive")?
    .context("it has no manifest.json")?;
    // A later layer overrides an earlier one.
    for name in items(&manifest[0]["Layers"]).iter().rev().map(text) {
        let is_gzip = Path::new(name).extension().is_some_and(|ending| ending == "gz");
        let has_package_yaml =
            read_tar_member(File::open(path)?, name, |layer, _| read_layer(layer, is_gzip, on_document))?
                .with_context(|| format!("it lacks its layer {name:?}"))?;
        if has_package_yaml {
            return Ok(());
        }
    }
    Err(anyhow!(NO_PACKAGE_YAML))
}

/// Calls `on_document` for each document in the layer's `package.yaml`. Returns false if there is no such file.
pub fn read_layer(
    layer: impl Read,
    is_gzip: bool,
    on_document: &mut dyn FnMut(Value) -> anyhow::Result<()>,
) -> anyhow::Result<bool> {
    let unpacked: Box<dyn Read> = if is_gzip { Box::new(GzDecoder::new(layer)) } else { Box::new(layer) };
    let mut unpacked = unpacked.take(MAX_LAYER_MIB * MIB);
    let read_result = read_tar_member(&mut unpacked, PACKAGE_YAML, |reader, size| {
        ensure!(
            size <= MAX_PACKAGE_YAML_MIB * MIB,
            "its {PACKAGE_YAML} is larger than the limit of {MAX_PACKAGE_YAML_MIB} MiB"
        );
        read_documents(reader, size, on_document)
    });
    // Check the limit first: reaching it would otherwise be reported as a damaged archive.
    ensure!(unpacked.limit() > 0, "a layer unpacks to more than the limit of {MAX_LAYER_MIB} MiB");
    Ok(read_result?.is_some())
}

/// Parses one document at a time, as Crossplane does, so that only what `on_document` keeps stays in memory.
fn read_documents(
    reader: &mut dyn Read,
    size: u64,
    on_document: &mut dyn FnMut(Value) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut reader = BufReader::new(reader.take(size));
    let mut document = String::new();
    let mut first_line = 1;
    // The added `---` ends the last document.
    let lines = (&mut reader).lines().chain([Ok("---".to_owned())]);
    for (line_number, line) in (1..).zip(lines) {
        let line = line.with_context(|| format!("cannot read its {PACKAGE_YAML}"))?;
        if line.trim_end() != "---" {
            document.extend([&line, "\n"]);
            continue;
        }
        let parsed = yaml::parse(&std::mem::take(&mut document)).map_err(|problem| {
            let lines_before_problem = problem.position.map_or(0, |at| at.line - 1);
            anyhow!("{PACKAGE_YAML}:{}: {}", first_line + lines_before_problem, problem.cause)
        })?;
        parsed.into_iter().try_for_each(&mut *on_document)?;
        first_line = line_number + 1;
    }
    ensure!(reader.into_inner().limit() == 0, "its {PACKAGE_YAML} is cut off");
    Ok(())
}

/// Calls `read` with one file of a tar archive, and its size. Returns None if the archive has no such file. Nothing is
/// unpacked to disk.
fn read_tar_member<T>(
    archive: impl Read,
    name: &str,
    read: impl FnOnce(&mut dyn Read, u64) -> anyhow::Result<T>,
) -> anyhow::Result<Option<T>> {
    // Drop the tar crate's error, because it quotes the archive's raw bytes.
    let damaged = |_| anyhow!("a tar archive is damaged or cut off");
    let mut archive = tar::Archive::new(archive);
    for member in archive.entries().map_err(damaged)? {
        let mut member = member.map_err(damaged)?;
        // Joining each name to `.` makes `x` and `./x` equal.
        if Path::new(".").join(member.path()?) == Path::new(".").join(name) {
            let size = member.size();
            return read(&mut member, size).map(Some);
        }
    }
    Ok(None)
}
