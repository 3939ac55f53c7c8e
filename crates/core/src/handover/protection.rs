//! Decides which objects are protected from deletion, and adds or removes their *prune exemptions*: annotations that
//! tell Helm, Flux and Argo CD never to prune an object. A *source* is whatever keeps applying the object. The chart's
//! admission policy refuses the deletion itself, and has to agree with [`is_protected`].

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::declaration::is_set_by_source;
use super::{Link, is_handed_over};
use crate::base::names::{ALLOW_DELETION, PREDECESSOR, PROTECTED};
use crate::base::{
    ARGO_CD_OPTIONS, CREATE_PENDING, FieldPath, Managed, Object, Versioned, annotate,
    annotation_bytes_over_limit, merge_patch, prune_exemptions,
};
use crate::rules::{Kind, Pack};

/// The keys of the prune exemptions that we added, as opposed to the user's.
#[derive(Default, Deserialize, Serialize)]
struct Protected {
    added: Vec<String>,
}

impl Versioned for Protected {
    const NAME: &'static str = PROTECTED;
}

/// True for an old-kind object that manages a live resource, and for a new-kind object that we created and have not
/// retired (made observe-only for removal). The user's `ALLOW_DELETION` annotation lifts the protection.
pub fn is_protected(pack: &Pack, kind: &Kind, object: &Value) -> bool {
    let is_old_kind = pack.succession_from(kind).is_some();
    let needs_protection = if is_old_kind {
        let may_have_resource =
            object.external_name().is_some() || object.annotation(CREATE_PENDING).is_some();
        may_have_resource && !object.is_observe_only() && !is_handed_over(object)
    } else {
        let is_our_successor = object.annotation(PREDECESSOR).is_some();
        // The annotation alone is not enough: deleting the object is harmless only while it is observe-only.
        let is_retired =
            matches!(Link::on(object), Ok(Some(link)) if link.retired) && object.is_observe_only();
        is_our_successor && !is_retired
    };
    needs_protection && object.annotation(ALLOW_DELETION) != Some("true")
}

/// Whether the object has Argo CD sync options without `Prune=false`. Our prune exemption needs the same key.
pub fn overrides_argo_cd_exemption(object: &Value) -> bool {
    object
        .annotation(ARGO_CD_OPTIONS)
        .is_some_and(|options| options.split(',').all(|option| option.trim() != "Prune=false"))
}

/// Adds the missing prune exemptions. An existing value is not overwritten, because its source would restore it. Does
/// nothing if our record of the added keys is unreadable.
pub fn add_prune_exemptions(object: &mut Value) {
    let Ok(stored_mark) = Protected::on(object) else { return };
    let mut mark = stored_mark.unwrap_or_default();
    let original_metadata = object["metadata"].clone();
    for (key, value) in prune_exemptions() {
        if object.annotation(key).is_none() {
            annotate(object, key, Some(value));
            mark.added.retain(|added| added != key);
            mark.added.push(key.to_owned());
        }
    }
    mark.added.sort();
    annotate(object, PROTECTED, Some(&mark.encode()));
    // Revert if the annotations are now too large. The policy still refuses a deletion, and `plan` reports the size.
    let extra_bytes = 0;
    if annotation_bytes_over_limit(object, extra_bytes).is_some() {
        object["metadata"] = original_metadata;
    }
}

/// Removes the prune exemptions that we added, unless a source has declared them since.
pub fn remove_prune_exemptions(object: &mut Value) {
    let Ok(Some(mark)) = Protected::on(object) else { return };
    for (key, value) in prune_exemptions() {
        let is_ours = mark.added.iter().any(|added| added == key)
            && object.annotation(key) == Some(value)
            && !is_set_by_source(object, &FieldPath::from_keys(&["metadata", "annotations", key]));
        if is_ours {
            annotate(object, key, None);
        }
    }
    annotate(object, PROTECTED, None);
}

/// The merge patch that adds our prune exemptions if they are wanted, and else removes them. None if nothing changes.
pub fn prune_exemptions_patch(object: &Value, wants_exemptions: bool) -> Option<Value> {
    let mut edited_object = object.clone();
    if wants_exemptions {
        add_prune_exemptions(&mut edited_object);
    } else {
        remove_prune_exemptions(&mut edited_object);
    }
    let patch = merge_patch(object, &edited_object);
    if patch == json!({}) { None } else { Some(patch) }
}
