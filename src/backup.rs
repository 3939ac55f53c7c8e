//! Reading the objects that `--backup` or kubectl has saved.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use linode_migrate_core::base::names::TOOL;
use serde_json::Value;

const MAX_MIB: u64 = 1024;
const MAX_BYTES: u64 = MAX_MIB * 1024 * 1024;

pub fn read(path: &Path) -> anyhow::Result<Vec<Value>> {
    read_items(path).with_context(|| format!("cannot read the backup {}", path.display()))
}

fn read_items(path: &Path) -> anyhow::Result<Vec<Value>> {
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= MAX_BYTES, "it is larger than the limit of {MAX_MIB} MiB");
    let wrong_format =
        || format!("it must be the JSON that `{TOOL} plan --backup` or `kubectl get -o json` writes");
    // Windows PowerShell's `>` writes UTF-16.
    let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut list: Value = serde_json::from_reader(BufReader::new(reader)).with_context(wrong_format)?;
    let version = &list["formatVersion"];
    ensure!(version.is_null() || version == 1, "its formatVersion is {version}; this release reads 1");
    let items = list.get_mut("items").and_then(Value::as_array_mut).with_context(wrong_format)?;
    Ok(std::mem::take(items))
}
