//! Reads the record that Helm keeps of each revision of a release. Of its rendered manifests we keep only the objects
//! of the kinds that the provider upgrade replaces, and of the kinds that replace them. A `Succession` is such a pair.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use crate::base::{Object, items};
use crate::rules::{Kind, Pack, Succession};

/// The limit on a decompressed record. A Secret holds 1 MiB, and manifests compress about tenfold.
const MAX_RECORD_BYTES: u64 = 32 * 1024 * 1024;

/// The fields that we need of Helm's gzipped JSON record.
#[derive(Deserialize)]
struct Record {
    name: String,
    #[serde(default)]
    namespace: String,
    version: u64,
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    apply_method: String,
}

/// One revision of a release, with its objects of the old and new kinds.
pub struct Revision {
    namespace: String,
    name: String,
    pub number: u64,
    /// Such as `deployed`, `superseded` or `failed`.
    pub status: String,
    /// Helm did not use server-side apply.
    pub is_client_side: bool,
    objects: Vec<Value>,
}

/// The namespace and name of the release that an object belongs to.
pub fn helm_release(object: &Value) -> Option<(&str, &str)> {
    object.annotation("meta.helm.sh/release-namespace").zip(object.annotation("meta.helm.sh/release-name"))
}

impl Revision {
    /// Decodes the record in a Secret or a `ConfigMap`. None if it holds no readable record.
    pub fn read(pack: &Pack, secret_or_config_map: &Value) -> Option<Self> {
        let mut compressed =
            BASE64_STANDARD.decode(secret_or_config_map["data"]["release"].as_str()?).ok()?;
        // Only a Secret has a `type`, and its data has a second layer of base64.
        if secret_or_config_map["type"].is_string() {
            compressed = BASE64_STANDARD.decode(compressed).ok()?;
        }
        let reader = std::io::BufReader::new(GzDecoder::new(&compressed[..]).take(MAX_RECORD_BYTES));
        let record: Record = serde_json::from_reader(reader).ok()?;
        Some(Self {
            objects: objects_of_old_and_new_kinds(pack, &record.manifest),
            namespace: record.namespace,
            name: record.name,
            number: record.version,
            status: secret_or_config_map.label("status").unwrap_or_default().to_owned(),
            is_client_side: record.apply_method != "ssa",
        })
    }

    /// The release's namespace and name, from inside the record. The record may be stored in another namespace.
    pub fn release(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    /// The manifest of that name, under the new kind or else under the old.
    pub fn manifest(&self, succession: Succession<'_>, name: &str) -> Option<&Value> {
        let of_kind =
            |kind: &Kind| self.objects.iter().find(|object| object.name() == name && kind.is_kind_of(object));
        of_kind(succession.new).or_else(|| of_kind(succession.old))
    }
}

/// The objects in a release's rendered YAML that have a replaced kind, or a kind that replaces one.
fn objects_of_old_and_new_kinds(pack: &Pack, rendered: &str) -> Vec<Value> {
    let kinds = || pack.successions().flat_map(|succession| [succession.old, succession.new]);
    let mut objects = Vec::new();
    for text in rendered.split("\n---\n") {
        // Parse only the documents that mention one of the API groups.
        if !kinds().any(|kind| text.contains(&kind.group)) {
            continue;
        }
        let Ok(documents) = crate::syntax::yaml::parse_allowing_repeated_keys(text) else { continue };
        for document in documents {
            let candidates = match document.get("items") {
                Some(list) => items(list).to_vec(),
                None => vec![document],
            };
            objects
                .extend(candidates.into_iter().filter(|object| kinds().any(|kind| kind.is_kind_of(object))));
        }
    }
    objects
}
