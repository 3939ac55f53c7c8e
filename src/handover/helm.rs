//! Helm's client-side apply adopts a successor without sending it: it has no earlier manifest to compare with.
//! So the manifest is read from the release's record, and what it changes is sent on Helm's behalf.

use std::io::Read;

use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Link;
use super::digests::abridged;
use crate::base::names::PREDECESSOR;
use crate::base::{Location, Object, Versioned, Write, annotate, without_removals};

/// A Secret holds 1 MiB, and manifests compress about tenfold.
const LARGEST_RECORD: u64 = 32 << 20;

#[derive(Deserialize)]
struct Record {
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    apply_method: String,
}

/// The namespace and name of the release that an object belongs to.
pub fn helm_release(object: &Value) -> Option<(&str, &str)> {
    object.annotation("meta.helm.sh/release-namespace").zip(object.annotation("meta.helm.sh/release-name"))
}

/// The documents that a release's Secret says were applied client-side, of those that mention `word`.
pub fn helm_manifests(secret: &Value, word: &str) -> Option<Vec<Value>> {
    let decode = |base64: Value| serde_json::from_value(base64).ok().map(|ByteString(bytes)| bytes);
    let packed = decode(String::from_utf8(decode(secret["data"]["release"].clone())?).ok()?.into())?;
    let unpacked = std::io::BufReader::new(GzDecoder::new(&packed[..]).take(LARGEST_RECORD));
    let record: Record = serde_json::from_reader(unpacked).ok()?;
    let documents =
        record.manifest.split("\n---\n").filter(|it| record.apply_method != "ssa" && it.contains(word));
    let mut manifests =
        documents.map(crate::syntax::yaml::parse).collect::<Result<Vec<_>, _>>().ok()?.concat();
    // Charts often give every object a namespace, which the API server ignores on a cluster-scoped one.
    for manifest in &mut manifests {
        Location::from_keys(&["metadata", "namespace"]).remove(manifest);
    }
    Some(manifests)
}

/// The write that Helm left out. As with any adoption, nothing is removed.
pub fn helm_adoption(manifest: &Value, successor: &Value) -> Option<Write> {
    let link = Link::on(successor).ok()?.filter(|link| link.active && !successor.is_deleting())?;
    let metadata = ["labels", "annotations"].map(|key| (key, manifest["metadata"][key].clone()));
    let declared =
        without_removals(&json!({"metadata": Value::from_iter(metadata), "spec": manifest["spec"]}));
    let mut patch = without_removals(&link.changes_to(&declared));
    let noted = Link { declared: true, forwarded: abridged(&declared), ..link.clone() };
    annotate(&mut patch, PREDECESSOR, Some(&noted.encode()));
    (noted != link).then(|| Write::patch(successor, patch))
}
