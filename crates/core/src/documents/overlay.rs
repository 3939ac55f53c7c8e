//! Recognises Kustomize settings, both in a kustomization file and embedded in another object, such as the `spec` of
//! a Flux Kustomization.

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
    let is_patch = |entry: &Value| entry.get("patch").is_some() || entry.get("target").is_some();
    match key {
        PATCHES => items(list).iter().any(is_patch),
        MERGE_PATCHES | JSON_PATCHES => list.is_array(),
        _ => false,
    }
}

pub fn is_kustomize_settings(map: &Value) -> bool {
    map.group() == GROUP
        || items(&map["components"]).first().is_some_and(Value::is_string)
        || map.as_object().is_some_and(|members| members.iter().any(|(key, list)| is_patch_list(key, list)))
}

/// Whether Kustomize reads a file of this name as a kustomization. Such a file may omit its `kind`.
pub fn has_kustomization_name(file: &Path) -> bool {
    file.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

/// A quick filter: false if the file has no Kustomize settings that can affect a resource's kind or fields.
pub fn may_have_kustomize_settings(file: &Path, text: &str) -> bool {
    if has_kustomization_name(file) || contains(text, GROUP) {
        let settings =
            [PATCHES, "replacements", "components", "transformers", "configurations", "objref", "fields"];
        return contains_any(text, &settings);
    }
    // In any other file, `patches` and `components` are common words. Each needs a second sign of Kustomize.
    let patch_keys = ["target:", "target\"", "patch:", "patch\"", MERGE_PATCHES];
    if contains(text, PATCHES) && contains_any(text, &patch_keys) {
        return true;
    }
    contains(text, "components") && contains(text, "kustomize")
}

fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| contains(text, part))
}

/// Whether the settings in `text` may affect the kinds that the conversion rules (`pack`) cover. It does not test for
/// the API group, because a patch's target can omit the group, and a patch can omit the kind too.
pub fn may_affect_pack_kinds(pack: &Pack, text: &str) -> bool {
    // `contains` is faster than `has_word`, and rules out most texts.
    let names_kind = |kind: &str| contains(text, kind) && has_word(text, kind);
    may_have_resource_section(text) || pack.successions().any(|succession| names_kind(&succession.old.name))
}
