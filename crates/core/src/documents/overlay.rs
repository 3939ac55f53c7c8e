//! Recognises an overlay: a map of Kustomize settings, in a kustomization file or embedded in another object.

use std::path::Path;

use serde_json::Value;

use super::mentions::{contains, has_word, may_have_resource_section};
use crate::base::{Object, items};
use crate::rules::Pack;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub const MERGE_PATCHES: &str = "patchesStrategicMerge";
pub const PATCHES: &str = "patches";
pub const JSON_PATCHES: &str = "patchesJson6902";
const GROUP: &str = "kustomize.config.k8s.io";

/// Whether `list` holds Kustomize patches. Crossplane also uses the key `patches`, with entries of another shape.
pub fn is_patch_list(key: &str, list: &Value) -> bool {
    let is_patch = |entry: &Value| entry.get("patch").or(entry.get("target")).is_some();
    match key {
        PATCHES => items(list).iter().any(is_patch),
        MERGE_PATCHES | JSON_PATCHES => list.is_array(),
        _ => false,
    }
}

pub fn is_overlay(map: &Value) -> bool {
    let has_patches = |(key, list): (&String, &Value)| is_patch_list(key, list);
    map.group() == GROUP
        || items(&map["components"]).first().is_some_and(Value::is_string)
        || map.as_object().is_some_and(|members| members.iter().any(has_patches))
}

/// A file with one of these names may omit its `kind`.
pub fn has_kustomization_name(file: &Path) -> bool {
    file.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

/// A quick filter: false if the file has no Kustomize settings that can affect a resource's kind or fields.
pub fn may_be_in(file: &Path, text: &str) -> bool {
    let has = |word| contains(text, word);
    if has_kustomization_name(file) || has(GROUP) {
        return [PATCHES, "replacements", "components", "transformers", "configurations", "objref", "fields"]
            .into_iter()
            .any(has);
    }
    (has(PATCHES) && ["target:", "target\"", "patch:", "patch\"", MERGE_PATCHES].into_iter().any(has))
        || (has("components") && has("kustomize"))
}

/// Whether an overlay may affect the rule pack's kinds. It does not test for the API group, because a patch's target
/// can omit the group, and a patch can omit the kind too.
pub fn may_concern(pack: &Pack, text: &str) -> bool {
    let names = |kind: &str| contains(text, kind) && has_word(text, kind);
    may_have_resource_section(text) || pack.successions().any(|succession| names(&succession.old.name))
}
