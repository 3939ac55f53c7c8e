//! Reconstructs from an object the manifest that each *source* (a tool that keeps applying it) last sent, and finds the
//! settings that only the provider has set. The evidence is `managedFields` and the last-applied annotation.
//!
//! `Method::ClientSide` is `kubectl apply`, and `Method::ManifestDiff` is *client-side Helm*: Helm without server-side
//! apply. A *set* is a list whose members have separate owners. `inputs` reduces a manifest to its spec and its pause,
//! converted to the new kind.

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
    pub fn of_all_sources(pack: &Pack, object: &Value) -> Vec<Self> {
        let spec = FieldPath::from_keys(&["spec"]);
        let mut sources: Vec<_> = Source::all(object)
            .filter(|source| source.method == Method::ClientSide || source.owns(&spec))
            .collect();
        sources.sort_by_key(|source| source.entry.time);
        let mut manifests: Vec<_> =
            sources.into_iter().map(|source| Self::of(pack, object, source)).collect();
        // We may have saved client-side Helm's manifest in an annotation. That is more exact than `managedFields`.
        if let Ok(Some(recorded)) = Self::on(object) {
            match manifests.iter_mut().find(|derived| derived.manager == recorded.manager) {
                Some(derived) if derived.method == recorded.method => *derived = recorded,
                // The release has moved to server-side apply, so the saved manifest is outdated.
                Some(_) => {}
                None => manifests.insert(0, recorded),
            }
        }
        // The last-applied annotation is a source's manifest even if no source owns the annotation. That happens after
        // a restore, and after we have written to the annotation.
        if object.annotation(LAST_APPLIED).is_some()
            && !manifests.iter().any(|manifest| manifest.method == Method::ClientSide)
        {
            // Prefer the annotation to the manifest of a replace, which is just the whole object.
            manifests.retain(|manifest| manifest.method != Method::Replace);
            manifests.insert(0, Self::last_applied(pack, object));
        }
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
        let mut sets = Vec::new();
        let mut manifest = match source.method {
            Method::ClientSide => return Self::last_applied(pack, object),
            Method::Replace => without_filled_settings(object),
            Method::ServerSide | Method::ManifestDiff | Method::Merge => {
                let is_set = |at: &Location, members: &[Value]| is_set_at(object, source.method, at, members);
                owned_part(object, source.entry.fields, &Location::default(), &is_set, &mut sets)
            }
        };
        // Converting the manifest needs the kind, the name and the accepted decisions, whoever owns them.
        for key in ["apiVersion", "kind"] {
            manifest[key] = object[key].clone();
        }
        let metadata = json!({"name": object.name(), "annotations": {ACCEPT: object.annotation(ACCEPT)}});
        json_patch::merge(&mut manifest, &json!({"metadata": metadata}));
        Self {
            sets: sets.iter().map(ToString::to_string).collect(),
            ..Self::new(source.method, source.manager(), inputs(pack, &manifest))
        }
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

/// Whether the list at `at`, which has these `members`, counts as a set for a source that writes by `method`.
fn is_set_at(object: &Value, method: Method, at: &Location, members: &[Value]) -> bool {
    // `fieldsV1` lists a set's members as `v:` keys. A manager that has lost all its members to an edit by hand has no
    // such keys, like the owner of an atomic list. So check every manager's entry.
    let has_owned_member =
        object.managed_fields().filter_map(|entry| entry.below(&at.pattern())).any(has_member_keys);
    // An empty list has no `v:` keys in any entry. Helm's manifest may have had members that were removed by hand.
    let may_be_emptied_by_hand = members.is_empty() && method == Method::ManifestDiff;
    has_owned_member || may_be_emptied_by_hand
}

/// The object without its pause annotation, if we added that for the move to the new kind and the user did not.
pub fn without_handover_pause(object: &Value) -> Value {
    let mut copy = object.clone();
    if let Ok(Some(mark)) = Handover::on(object)
        && !mark.user_paused
    {
        annotate(&mut copy, PAUSED, None);
    }
    copy
}

/// Whether this `fieldsV1` node owns members of a set.
fn has_member_keys(fields: &Value) -> bool {
    fields.as_object().is_some_and(|fields| fields.keys().any(|key| key.starts_with("v:")))
}

/// The part of `value`, which is at `at`, that the `fieldsV1` tree `fields` covers. Adds to `sets` the location of each
/// list that is owned member by member.
///
/// For the value `{a: 1, b: 2, c: [x, y]}` and the tree `{f:a: {}, f:c: {v:"x": {}}}`, the part is `{a: 1, c: [x]}`.
fn owned_part(
    value: &Value,
    fields: &Value,
    at: &Location,
    is_set: &impl Fn(&Location, &[Value]) -> bool,
    sets: &mut Vec<Location>,
) -> Value {
    match value {
        Value::Object(members) => {
            let mut owned_members = Map::new();
            for (key, member) in members {
                if let Some(member_fields) = fields.get(format!("f:{key}")) {
                    owned_members
                        .insert(key.clone(), owned_part(member, member_fields, &at.key(key), is_set, sets));
                }
            }
            Value::Object(owned_members)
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
    let observed = Section::AtProvider.path();
    object.managers_of(&observed).any(|reporter| reporter.manager == entry.manager)
}

/// The settings under `forProvider` that the provider copied from the live resource, and that nobody has asked for.
pub fn filled_by_provider(object: &Value) -> Vec<String> {
    let settings_path = Section::ForProvider.path();
    let Some(Value::Object(settings)) = settings_path.location_before_list().get(object) else {
        return Vec::new();
    };
    let last_applied = object.last_applied();
    let mut names = Vec::new();
    for name in settings.keys() {
        let path = settings_path.key(name);
        let mut owners = object.managers_of(&path).peekable();
        let is_owned_only_by_provider =
            owners.peek().is_some() && owners.all(|entry| is_provider(object, entry));
        // A client-side apply can name a field without owning it.
        if is_owned_only_by_provider && path.location_before_list().get(&last_applied).is_none() {
            names.push(name.clone());
        }
    }
    names
}
