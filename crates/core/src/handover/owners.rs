//! Derives from an object's `managedFields` which fields each *source* (manifest, Helm release or composite) has set,
//! and which fields only the provider has set. A *set* is a list whose members have separate owners.

use serde_json::{Map, Value, json};

use super::Handover;
use super::manifest::Manifest;
use super::request::inputs;
use crate::base::names::{ACCEPT, HELM_MANIFEST};
use crate::base::{
    FieldPath, LAST_APPLIED, Location, ManagedFields, Method, Object, PAUSED, Source, Versioned, annotate,
};
use crate::change::Section;
use crate::rules::Pack;

impl Manifest {
    /// Each source's manifest, as far as it can be derived from the object, oldest first.
    pub fn all_on(pack: &Pack, object: &Value) -> Vec<Self> {
        let spec = FieldPath::from_keys(&["spec"]);
        let mut sources: Vec<_> = Source::all(object)
            .filter(|source| source.method == Method::ClientSide || source.owns(&spec))
            .collect();
        sources.sort_by_key(|source| source.entry.time);
        let mut manifests: Vec<_> =
            sources.into_iter().map(|source| Self::of(pack, object, source)).collect();
        // Our annotation with client-side Helm's manifest, if readable, is more exact than `managedFields`.
        if let Ok(Some(recorded)) = Self::on(object) {
            match manifests.iter_mut().find(|shown| shown.manager == recorded.manager) {
                Some(shown) if shown.method == recorded.method => *shown = recorded,
                // The release has moved to server-side apply.
                Some(_) => {}
                None => manifests.insert(0, recorded),
            }
        }
        // After a restore, or a write of ours to it, no source owns the last-applied annotation. It is still a
        // manifest.
        if object.annotation(LAST_APPLIED).is_some()
            && !manifests.iter().any(|manifest| manifest.method == Method::ClientSide)
        {
            manifests.retain(|manifest| manifest.method != Method::Replace);
            manifests.insert(0, Self::last_applied(pack, object));
        }
        manifests
    }

    /// The manifest of client-side Helm, if that is a source of the object.
    pub fn of_helm(pack: &Pack, object: &Value) -> Option<Self> {
        let has_written = Source::all(object).any(|source| source.method == Method::ManifestDiff);
        if !has_written && object.annotation(HELM_MANIFEST).is_none() {
            return None;
        }
        Self::all_on(pack, object).into_iter().find(|manifest| manifest.method == Method::ManifestDiff)
    }

    pub fn last_applied(pack: &Pack, object: &Value) -> Self {
        Self::new(Method::ClientSide, "", inputs(pack, &without_handover_pause(&object.last_applied())))
    }

    /// Reconstructs one source's manifest: from the last-applied annotation, from the whole object after a replace, or
    /// else from the fields that the source owns.
    pub fn of(pack: &Pack, object: &Value, source: Source<'_>) -> Self {
        let (method, mut sets) = (source.method, Vec::new());
        let mut named = match method {
            Method::ClientSide => return Self::last_applied(pack, object),
            Method::Replace => {
                let mut whole = without_handover_pause(object);
                for name in filled_by_provider(object) {
                    Section::Desired.path().key(&name).anchor().remove(&mut whole);
                }
                whole
            }
            Method::ServerSide | Method::ManifestDiff | Method::Merge => {
                // `fieldsV1` lists a set's members as `v:` keys. A manager that has lost all its members to an edit by
                // hand has none, like the owner of an atomic list. So check every manager's entry.
                let is_set = |at: &Location, members: &[Value]| {
                    let mut owned = object.managed_fields().filter_map(|entry| entry.below(&at.pattern()));
                    owned.any(has_member_keys) || (members.is_empty() && method == Method::ManifestDiff)
                };
                owned_part(object, source.entry.fields, &Location::from_keys(&[]), &is_set, &mut sets)
            }
        };
        for key in ["apiVersion", "kind"] {
            named[key] = object[key].clone();
        }
        // The conversion depends on the name and the accepted decisions.
        let mut metadata = json!({"name": object.name(), "annotations": {}});
        metadata["annotations"][ACCEPT] = json!(object.annotation(ACCEPT));
        json_patch::merge(&mut named, &json!({"metadata": metadata}));
        let sets = sets.iter().map(ToString::to_string).collect();
        Self { sets, ..Self::new(method, source.manager(), inputs(pack, &named)) }
    }
}

/// The object without its pause annotation, if we added that for the move to the new kind and the user did not.
pub fn without_handover_pause(object: &Value) -> Value {
    let mut copy = object.clone();
    if Handover::on(object).is_ok_and(|mark| mark.is_some_and(|mark| !mark.user_paused)) {
        annotate(&mut copy, PAUSED, None);
    }
    copy
}

fn has_member_keys(fields: &Value) -> bool {
    fields.as_object().is_some_and(|fields| fields.keys().any(|key| key.starts_with("v:")))
}

/// The part of `value` that a `fieldsV1` tree covers. Adds to `sets` each list that is owned member by member.
fn owned_part(
    value: &Value,
    fields: &Value,
    at: &Location,
    is_set: &impl Fn(&Location, &[Value]) -> bool,
    sets: &mut Vec<Location>,
) -> Value {
    match value {
        Value::Object(members) => {
            let owned = members.iter().filter_map(|(key, member)| {
                Some((
                    key.clone(),
                    owned_part(member, fields.get(format!("f:{key}"))?, &at.key(key), is_set, sets),
                ))
            });
            owned.collect::<Map<_, _>>().into()
        }
        Value::Array(members)
            if at.pattern().is_within(&FieldPath::from_keys(&["spec"])) && is_set(at, members) =>
        {
            sets.push(at.clone());
            members.iter().filter(|member| fields.get(format!("v:{member}")).is_some()).cloned().collect()
        }
        _ => value.clone(),
    }
}

/// A field manager counts as the provider if it owns fields under `status.atProvider`.
pub fn is_provider(object: &Value, entry: ManagedFields<'_>) -> bool {
    let observed = Section::Observed.path();
    object.managers_of(&observed).any(|reporter| reporter.manager == entry.manager)
}

/// The settings under `forProvider` that the provider copied from the live resource, and that nobody has asked for.
pub fn filled_by_provider(object: &Value) -> Vec<String> {
    let (settings, last_applied) = (Section::Desired.path(), object.last_applied());
    let is_filled = |name: &&String| {
        let path = settings.key(name);
        let mut owners = object.managers_of(&path).peekable();
        owners.peek().is_some()
            && owners.all(|entry| is_provider(object, entry))
            && path.anchor().get(&last_applied).is_none()
    };
    let names = settings.anchor().get(object).and_then(Value::as_object).into_iter().flat_map(Map::keys);
    names.filter(is_filled).cloned().collect()
}
