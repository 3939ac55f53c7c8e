//! Reconstructs from an object the manifest that each *source* (a tool that keeps applying it) last sent. The evidence
//! is `managedFields` and the last-applied annotation.
//!
//! `Method::ClientSide` is `kubectl apply`, and `Method::ManifestDiff` is *client-side Helm*: Helm without server-side
//! apply. A *set* is a list whose members have separate owners. `inputs` reduces a manifest to its spec and its pause,
//! converted to the new kind.

use serde_json::{Map, Value, json};

use super::auto_filled::filled_by_provider;
use super::manifest::Manifest;
use super::pause::without_handover_pause;
use super::request::inputs;
use crate::base::names::{ACCEPT, HELM_MANIFEST};
use crate::base::{FieldPath, LAST_APPLIED, Location, Method, Object, Source, Versioned};
use crate::change::Section;
use crate::rules::Pack;

impl Manifest {
    /// Each source's manifest, oldest first. One that no `managedFields` entry dates counts as the oldest.
    pub fn of_all_sources(pack: &Pack, object: &Value) -> Vec<Self> {
        let mut manifests = manifests_from_managed_fields(pack, object);
        prefer_saved_helm_manifest(object, &mut manifests);
        add_unowned_last_applied(pack, object, &mut manifests);
        manifests
    }

    /// The manifest of client-side Helm, if that is a source of the object.
    pub fn of_helm(pack: &Pack, object: &Value) -> Option<Self> {
        let helm_has_written = Source::all(object).any(|source| source.method == Method::ManifestDiff);
        if !helm_has_written && object.annotation(HELM_MANIFEST).is_none() {
            return None;
        }
        Self::of_all_sources(pack, object)
            .into_iter()
            .find(|manifest| manifest.method == Method::ManifestDiff)
    }

    /// The manifest in the last-applied annotation. The annotation does not say which field manager wrote it.
    pub fn last_applied(pack: &Pack, object: &Value) -> Self {
        let unknown_manager = "";
        let manifest = without_handover_pause(&object.last_applied());
        Self::new(Method::ClientSide, unknown_manager, inputs(pack, &manifest))
    }

    /// Reconstructs one source's manifest: from the last-applied annotation, from the whole object after a replace, or
    /// else from the fields that the source owns.
    pub fn of(pack: &Pack, object: &Value, source: Source<'_>) -> Self {
        let mut owned_fields = OwnedFields { object, method: source.method, sets: Vec::new() };
        let mut manifest = match source.method {
            Method::ClientSide => return Self::last_applied(pack, object),
            Method::Replace => without_filled_settings(object),
            Method::ServerSide | Method::ManifestDiff | Method::Merge => {
                owned_fields.extract(&Location::default(), object, source.entry.fields)
            }
        };
        // Converting the manifest needs the kind, the name and the user's waivers (`ACCEPT`), whoever owns them.
        for key in ["apiVersion", "kind"] {
            manifest[key] = object[key].clone();
        }
        let metadata = json!({"name": object.name(), "annotations": {ACCEPT: object.annotation(ACCEPT)}});
        json_patch::merge(&mut manifest, &json!({"metadata": metadata}));
        Self {
            sets: owned_fields.sets,
            ..Self::new(source.method, source.manager(), inputs(pack, &manifest))
        }
    }
}

fn manifests_from_managed_fields(pack: &Pack, object: &Value) -> Vec<Manifest> {
    let spec = FieldPath::from_keys(&["spec"]);
    let mut sources: Vec<_> = Source::all(object)
        .filter(|source| source.method == Method::ClientSide || source.owns(&spec))
        .collect();
    sources.sort_by_key(|source| source.entry.time);
    sources.into_iter().map(|source| Manifest::of(pack, object, source)).collect()
}

/// We may have saved client-side Helm's manifest in an annotation. That is more exact than `managedFields`.
fn prefer_saved_helm_manifest(object: &Value, manifests: &mut Vec<Manifest>) {
    let Ok(Some(saved)) = Manifest::on(object) else { return };
    match manifests.iter_mut().find(|reconstructed| reconstructed.manager == saved.manager) {
        Some(reconstructed) if reconstructed.method == saved.method => *reconstructed = saved,
        // The release has moved to server-side apply, so the saved manifest is outdated.
        Some(_) => {}
        None => manifests.insert(0, saved),
    }
}

/// The last-applied annotation is a source's manifest even if no source owns the annotation. That happens after a
/// restore, and after we have written to the annotation.
fn add_unowned_last_applied(pack: &Pack, object: &Value, manifests: &mut Vec<Manifest>) {
    let is_listed = manifests.iter().any(|manifest| manifest.method == Method::ClientSide);
    if object.annotation(LAST_APPLIED).is_some() && !is_listed {
        // Prefer the annotation to the manifest of a replace, which is just the whole object.
        manifests.retain(|manifest| manifest.method != Method::Replace);
        manifests.insert(0, Manifest::last_applied(pack, object));
    }
}

/// The object without what no source wrote: our pause, and the settings that the provider filled in.
fn without_filled_settings(object: &Value) -> Value {
    let mut copy = without_handover_pause(object);
    for name in filled_by_provider(object) {
        Section::ForProvider.path().key(&name).location_before_list().remove(&mut copy);
    }
    copy
}

/// Extracts from `object` the fields that one source owns.
struct OwnedFields<'a> {
    object: &'a Value,
    /// How the source writes.
    method: Method,
    /// The paths of the sets that `extract` has met.
    sets: Vec<String>,
}

impl OwnedFields<'_> {
    /// The part of `value`, which is at `at`, that the `fieldsV1` tree `owned` covers. For the value
    /// `{a: 1, b: 2, c: [x, y]}` and the tree `{f:a: {}, f:c: {v:"x": {}}}`, that is `{a: 1, c: [x]}`.
    fn extract(&mut self, at: &Location, value: &Value, owned: &Value) -> Value {
        match value {
            Value::Object(fields) => {
                let mut part = Map::new();
                for (key, field) in fields {
                    if let Some(owned_below) = owned.get(format!("f:{key}")) {
                        part.insert(key.clone(), self.extract(&at.key(key), field, owned_below));
                    }
                }
                Value::Object(part)
            }
            Value::Array(members) if self.is_set_in_spec(at, members) => {
                self.sets.push(at.to_string());
                members.iter().filter(|member| owned.get(format!("v:{member}")).is_some()).cloned().collect()
            }
            _ => value.clone(),
        }
    }

    fn is_set_in_spec(&self, at: &Location, members: &[Value]) -> bool {
        let path = at.pattern();
        if !path.is_within(&FieldPath::from_keys(&["spec"])) {
            return false;
        }
        // `fieldsV1` lists a set's members as `v:` keys. A manager that has lost all its members to an edit by hand has
        // no such keys, like the owner of an atomic list. So check every manager's entry.
        let has_owned_member =
            self.object.managed_fields().filter_map(|entry| entry.below(&path)).any(has_member_keys);
        // An empty list has no `v:` keys in any entry. Helm's manifest may have had members that were removed by hand.
        let may_be_emptied_by_hand = members.is_empty() && self.method == Method::ManifestDiff;
        has_owned_member || may_be_emptied_by_hand
    }
}

fn has_member_keys(owned: &Value) -> bool {
    owned.as_object().is_some_and(|owned| owned.keys().any(|key| key.starts_with("v:")))
}
