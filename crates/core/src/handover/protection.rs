//! Which objects are protected from deletion, and the prune exemptions that make delivery tools skip them.
//!
//! The refusal itself is the chart's admission policy, which has to agree with [`is_protected`].

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::declaration::names_field;
use super::{Link, is_handed_over};
use crate::base::names::{ALLOW_DELETION, PREDECESSOR, PROTECTED};
use crate::base::{
    ARGO_CD_OPTIONS, CREATE_PENDING, FieldPath, Managed, Object, Versioned, annotate, annotation_excess,
    merge_patch, prune_exemptions,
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

pub fn is_protected(pack: &Pack, kind: &Kind, object: &Value) -> bool {
    let needs_protection = if pack.succession_from(kind).is_some() {
        let exists = object.external_name().is_some() || object.annotation(CREATE_PENDING).is_some();
        exists && !object.is_observe_only() && !is_handed_over(object)
    } else {
        let is_retired = Link::on(object).is_ok_and(|link| link.is_some_and(|link| link.retired));
        object.annotation(PREDECESSOR).is_some() && !(is_retired && object.is_observe_only())
    };
    needs_protection && object.annotation(ALLOW_DELETION) != Some("true")
}

/// Whether the object has Argo CD sync options without `Prune=false`. Our prune exemption needs the same key.
pub fn overrides_argo_cd_exemption(object: &Value) -> bool {
    object
        .annotation(ARGO_CD_OPTIONS)
        .is_some_and(|options| options.split(',').all(|option| option.trim() != "Prune=false"))
}

/// Adds the missing prune exemptions. A source's own value stays, because the source would restore it.
pub fn add_prune_exemptions(object: &mut Value) {
    let Ok(mark) = Protected::on(object) else { return };
    let mut mark = mark.unwrap_or_default();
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
    // The policy refuses a deletion without them too, and `plan` reports the lack of room.
    if annotation_excess(object, 0).is_some() {
        object["metadata"] = original_metadata;
    }
}

/// Removes the prune exemptions that we added, unless a source has declared them since.
pub fn remove_prune_exemptions(object: &mut Value) {
    let Ok(Some(mark)) = Protected::on(object) else { return };
    for (key, value) in prune_exemptions() {
        let is_ours = mark.added.iter().any(|added| added == key)
            && object.annotation(key) == Some(value)
            && !names_field(object, &FieldPath::from_keys(&["metadata", "annotations", key]));
        if is_ours {
            annotate(object, key, None);
        }
    }
    annotate(object, PROTECTED, None);
}

/// The merge patch that adds or removes our prune exemptions, if that changes anything.
pub fn prune_exemptions_patch(object: &Value, wanted: bool) -> Option<Value> {
    let mut changed = object.clone();
    if wanted {
        add_prune_exemptions(&mut changed);
    } else {
        remove_prune_exemptions(&mut changed);
    }
    let patch = merge_patch(object, &changed);
    (patch != json!({})).then_some(patch)
}
