//! What a source last asked of an object, and what its next manifest changes.
//!
//! A tool remembers its earlier manifest for one object. A change of kind leads it to another object, where it would
//! neither remove what it no longer names nor know what it has changed. So we carry that memory across.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Handover;
use super::request::{assign, inputs, is_same, leaves, with_defaults};
use crate::base::names::{ACCEPT, HELM_MANIFEST};
use crate::base::{
    FieldPath, LAST_APPLIED, Location, Method, Object, PAUSED, Source, Versioned, annotate, items,
    owned_below,
};
use crate::rules::{Pack, Section};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Manifest {
    pub method: Method,
    pub manager: String,
    /// The part of the request's inputs that the source names.
    pub inputs: Value,
    /// The paths of the lists of which we know only the members that the source owns. A server-side apply has no
    /// others. Another tool's manifest may have more, which someone has since removed by hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sets: Vec<String>,
}

/// The fields on which a manifest of client-side Helm differs from the live object.
#[derive(Default)]
pub struct HelmChanges {
    /// The earlier manifest had another value.
    pub certain: Vec<Location>,
    /// Edited by hand before we knew the earlier manifest, which may have had this value too.
    pub possible: Vec<Location>,
}

impl Versioned for Manifest {
    const NAME: &'static str = HELM_MANIFEST;
}

impl Manifest {
    pub fn new(method: Method, manager: &str, inputs: Value) -> Self {
        Self { method, manager: manager.to_owned(), inputs, sets: Vec::new() }
    }

    /// What the object shows of each source's manifest, the latest last.
    pub fn all_on(pack: &Pack, object: &Value) -> Vec<Self> {
        let spec = FieldPath::from_keys(&["spec"]);
        let mut sources: Vec<_> = Source::all(object)
            .filter(|source| source.method == Method::ClientSide || source.owns(&spec))
            .collect();
        sources.sort_by_key(|source| source.entry["time"].as_str());
        let mut manifests: Vec<_> =
            sources.into_iter().map(|source| Self::of(pack, object, source)).collect();
        if let Ok(Some(recorded)) = Self::on(object) {
            match manifests.iter_mut().find(|shown| shown.manager == recorded.manager) {
                Some(shown) if shown.method == recorded.method => *shown = recorded,
                // The release has moved to server-side apply.
                Some(_) => {}
                None => manifests.insert(0, recorded),
            }
        }
        // Nobody owns the annotation after a restore, or once we have written it.
        if object.annotation(LAST_APPLIED).is_some()
            && !manifests.iter().any(|it| it.method == Method::ClientSide)
        {
            manifests.retain(|manifest| manifest.method != Method::Replace);
            manifests.insert(0, Self::last_applied(pack, object));
        }
        manifests
    }

    /// That of client-side Helm, if that is a source of the object.
    pub fn of_helm(pack: &Pack, object: &Value) -> Option<Self> {
        let has_written = Source::all(object).any(|source| source.method == Method::ManifestDiff);
        (has_written || object.annotation(HELM_MANIFEST).is_some()).then_some(())?;
        Self::all_on(pack, object).into_iter().find(|manifest| manifest.method == Method::ManifestDiff)
    }

    pub fn last_applied(pack: &Pack, object: &Value) -> Self {
        Self::new(Method::ClientSide, "", inputs(pack, &as_meant(&object.last_applied())))
    }

    pub fn of(pack: &Pack, object: &Value, source: Source<'_>) -> Self {
        let (method, mut sets) = (source.method, Vec::new());
        let mut named = match method {
            Method::ClientSide => return Self::last_applied(pack, object),
            Method::Replace => {
                let mut whole = as_meant(object);
                for name in filled_by_provider(object) {
                    Section::Desired.path().key(&name).anchor().remove(&mut whole);
                }
                whole
            }
            Method::ServerSide | Method::ManifestDiff | Method::Merge => {
                owned_part(object, &source.entry["fieldsV1"], &Location::from_keys(&[]), &mut sets)
            }
        };
        for key in ["apiVersion", "kind"] {
            named[key] = object[key].clone();
        }
        // The name and the accepted decisions steer the conversion.
        let mut metadata = json!({"name": object.name(), "annotations": {}});
        metadata["annotations"][ACCEPT] = json!(object.annotation(ACCEPT));
        json_patch::merge(&mut named, &json!({"metadata": metadata}));
        let sets = sets.iter().map(ToString::to_string).collect();
        Self { sets, ..Self::new(method, source.manager(), inputs(pack, &named)) }
    }

    /// Whether the tool would take `earlier` for its own previous manifest, had the kind stayed.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.manager == earlier.manager
    }

    /// Whether an object shows all of such a manifest. Of the others we keep a record.
    pub fn shows_on_object(&self) -> bool {
        matches!(self.method, Method::ServerSide | Method::ClientSide)
    }

    pub fn names(&self, at: &Location) -> bool {
        at.get(&self.inputs).is_some()
    }

    /// Takes out of `live` what `earlier` named and this manifest does not, as the tool would have.
    pub fn remove_dropped(&self, earlier: &Self, live: &mut Value) {
        if !self.shows_on_object() {
            return;
        }
        for at in leaves(&[&earlier.inputs]) {
            let (was, is) = (at.get(&earlier.inputs), at.get(&self.inputs));
            if earlier.sets.contains(&at.to_string()) {
                let has =
                    |list: Option<&Value>, member| list.is_some_and(|list| items(list).contains(member));
                let members = at.get(live).map(items).unwrap_or_default();
                let left: Vec<_> =
                    members.iter().filter(|it| has(is, it) || !has(was, it)).cloned().collect();
                assign(live, &at, (is.is_some() || !left.is_empty()).then(|| left.into()));
            } else if is.is_none() && (self.method == Method::ClientSide || is_same(was, at.get(live))) {
                // Whoever changes a value owns it, and a server-side apply then leaves it alone.
                assign(live, &at, None);
            }
        }
    }

    /// Does to `live` what the tool's request would have done to it. `unasked` are the settings that the provider
    /// or a handover filled in.
    pub fn apply(&self, earlier: Option<&Self>, live: &mut Value, unasked: &[String]) {
        let changed = match self.method {
            Method::ManifestDiff => self.helm_changes(earlier, live, unasked).certain,
            Method::Replace => leaves(&[&self.inputs, live]),
            Method::ServerSide | Method::ClientSide | Method::Merge => leaves(&[&self.inputs]),
        };
        if let Some(earlier) = earlier {
            self.remove_dropped(earlier, live);
        }
        for at in changed {
            let mut value = at.get(&self.inputs).cloned();
            let merges = self.method == Method::ServerSide && self.sets.contains(&at.to_string());
            if let (Some(Value::Array(members)), true) = (&mut value, merges) {
                let others = at.get(live).map(items).unwrap_or_default().iter();
                members
                    .extend(others.filter(|member| !members.contains(member)).cloned().collect::<Vec<_>>());
            }
            if !is_same(value.as_ref(), at.get(live)) {
                assign(live, &at, value);
            }
        }
    }

    pub fn helm_changes(&self, earlier: Option<&Self>, live: &Value, unasked: &[String]) -> HelmChanges {
        let partly_known = earlier.map_or(&[][..], |earlier| &earlier.sets);
        let earlier = earlier.map_or(&Value::Null, |earlier| &earlier.inputs);
        let (now, live) = (with_defaults(self.inputs.clone()), with_defaults(live.clone()));
        let is_unasked = |at: &Location| {
            unasked.iter().any(|name| at.pattern().is_within(&Section::Desired.path().key(name)))
        };
        let mut changes = HelmChanges::default();
        for at in leaves(&[&now, earlier]) {
            let (was, is, stored) = (at.get(earlier), at.get(&now), at.get(&live));
            if is_same(is, stored) || is_same(is, was) {
                continue;
            }
            let is_certain = match was {
                Some(was) if partly_known.contains(&at.to_string()) => {
                    items(was).iter().any(|member| !is.map(items).unwrap_or_default().contains(member))
                }
                Some(_) => true,
                None => stored.is_none() || is_unasked(&at),
            };
            (if is_certain { &mut changes.certain } else { &mut changes.possible }).push(at);
        }
        changes
    }

    /// Helm's manifest after a request of its own has turned the inputs `stored` into `sent`.
    pub fn patched(mut self, stored: &Value, sent: &Value) -> Self {
        for at in leaves(&[stored, sent]).iter().filter(|at| at.get(stored) != at.get(sent)) {
            assign(&mut self.inputs, at, at.get(sent).cloned());
            self.sets.retain(|set| *set != at.to_string());
        }
        self
    }
}

/// The object without the pause that only a handover has put on it.
pub fn as_meant(object: &Value) -> Value {
    let mut meant = object.clone();
    if Handover::on(object).is_ok_and(|mark| mark.is_some_and(|mark| !mark.user_paused)) {
        annotate(&mut meant, PAUSED, None);
    }
    meant
}

/// The part of `value` that a `fieldsV1` tree covers. Notes where that is single members of a list.
fn owned_part(value: &Value, fields: &Value, at: &Location, sets: &mut Vec<Location>) -> Value {
    let owns_members =
        fields.as_object().is_some_and(|fields| fields.keys().any(|key| key.starts_with("v:")));
    match value {
        Value::Object(members) => {
            let owned = members.iter().filter_map(|(key, member)| {
                Some((key.clone(), owned_part(member, fields.get(format!("f:{key}"))?, &at.key(key), sets)))
            });
            owned.collect::<Map<_, _>>().into()
        }
        Value::Array(members) if owns_members && at.pattern().is_within(&FieldPath::from_keys(&["spec"])) => {
            sets.push(at.clone());
            members.iter().filter(|member| fields.get(format!("v:{member}")).is_some()).cloned().collect()
        }
        _ => value.clone(),
    }
}

/// The provider is known by what it does: it reports on the live resource.
pub fn is_provider(object: &Value, entry: &Value) -> bool {
    let observed = Section::Observed.path();
    object.managers_of(&observed).any(|reporter| reporter["manager"] == entry["manager"])
}

/// The settings under `forProvider` that the provider copied from the live resource, and that nobody has asked for.
pub fn filled_by_provider(object: &Value) -> Vec<String> {
    let (settings, last_applied) = (Section::Desired.path(), object.last_applied());
    let is_filled = |name: &&String| {
        let path = settings.key(name);
        let mut owners =
            object.managed_fields().iter().filter(|it| owned_below(it, &path).is_some()).peekable();
        owners.peek().is_some()
            && owners.all(|entry| is_provider(object, entry))
            && path.anchor().get(&last_applied).is_none()
    };
    let names = settings.anchor().get(object).and_then(Value::as_object).into_iter().flat_map(Map::keys);
    names.filter(is_filled).cloned().collect()
}
