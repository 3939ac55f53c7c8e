//! YAML, read as kubectl reads it.

use serde_json::Value;

pub fn parse(text: &str) -> Result<Vec<Value>, serde_saphyr::Error> {
    serde_saphyr::from_multiple_with_options(text, serde_saphyr::options! { legacy_octal_numbers: true })
}

pub fn print(document: &Value) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(document)?)
}
