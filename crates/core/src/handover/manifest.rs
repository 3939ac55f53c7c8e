//! Models the last manifest of a *source* (whatever keeps applying an object), and what its next manifest changes. A
//! delivery tool remembers its previous manifest per object. After a change of kind it writes to another object, so it
//! cannot tell which fields it has dropped or changed. We therefore record the previous manifest for it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::{assign, is_same, leaves, with_defaults};
use crate::base::names::HELM_MANIFEST;
use crate::base::{Location, Method, Versioned, items};
use crate::change::Section;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Manifest {
    pub method: Method,
    pub manager: String,
    /// The spec fields and the pause annotation that the source sets, converted to the new kind.
    pub inputs: Value,
    /// The paths of the lists of which we know only the members that the source owns. For a server-side apply those are
    /// all members. Another tool's manifest may have had more, which someone has since removed by hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) sets: Vec<String>,
}

/// The fields on which a manifest of client-side Helm differs from the live object.
#[derive(Default)]
pub struct HelmChanges {
    /// The manifest has changed here since the earlier one.
    pub certain: Vec<Location>,
    /// The field was edited by hand before we recorded the earlier manifest, so the manifest may be unchanged here.
    pub possible: Vec<Location>,
}

impl Versioned for Manifest {
    const NAME: &'static str = HELM_MANIFEST;
}

impl Manifest {
    pub fn new(method: Method, manager: &str, inputs: Value) -> Self {
        Self { method, manager: manager.to_owned(), inputs, sets: Vec::new() }
    }

    /// Whether `earlier` is a previous manifest of the same field manager.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.manager == earlier.manager
    }

    /// Whether the whole manifest can be read from the object. If it cannot, we record it in an annotation.
    pub fn shows_on_object(&self) -> bool {
        matches!(self.method, Method::ServerSide | Method::ClientSide)
    }

    pub fn names(&self, at: &Location) -> bool {
        at.get(&self.inputs).is_some()
    }

    /// Removes from `live` the fields that `earlier` set and this manifest omits, as a client-side or server-side apply
    /// would. Does nothing for other methods.
    pub fn remove_dropped(&self, earlier: &Self, live: &mut Value) {
        if !self.shows_on_object() {
            return;
        }
        for at in leaves(&[&earlier.inputs]) {
            let (before, after) = (at.get(&earlier.inputs), at.get(&self.inputs));
            if earlier.sets.contains(&at.to_string()) {
                let has =
                    |list: Option<&Value>, member| list.is_some_and(|list| items(list).contains(member));
                let members = at.get(live).map(items).unwrap_or_default();
                let remaining: Vec<_> = members
                    .iter()
                    .filter(|member| has(after, member) || !has(before, member))
                    .cloned()
                    .collect();
                assign(live, &at, (after.is_some() || !remaining.is_empty()).then(|| remaining.into()));
            } else if after.is_none() && (self.method == Method::ClientSide || is_same(before, at.get(live)))
            {
                // A server-side apply removes only an unchanged value: a changed one has another owner.
                assign(live, &at, None);
            }
        }
    }

    /// Changes `live` as the tool's request would have. `unasked` names the settings that we or the provider filled in.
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
            if merges && let Some(Value::Array(members)) = &mut value {
                let others = at.get(live).map(items).unwrap_or_default().iter();
                members
                    .extend(others.filter(|member| !members.contains(member)).cloned().collect::<Vec<_>>());
            }
            if !is_same(value.as_ref(), at.get(live)) {
                assign(live, &at, value);
            }
        }
    }

    /// The fields on which this manifest differs from both `live` and `earlier`. A difference is certain if `earlier`
    /// is known to have had another value or a member that is now dropped, or if no user has set the field in `live`.
    pub fn helm_changes(&self, earlier: Option<&Self>, live: &Value, unasked: &[String]) -> HelmChanges {
        let partly_known = earlier.map_or(&[][..], |earlier| &earlier.sets);
        let earlier = earlier.map_or(&Value::Null, |earlier| &earlier.inputs);
        let (current, live) = (with_defaults(self.inputs.clone()), with_defaults(live.clone()));
        let is_unasked = |at: &Location| {
            unasked.iter().any(|name| at.pattern().is_within(&Section::Desired.path().key(name)))
        };
        let mut changes = HelmChanges::default();
        for at in leaves(&[&current, earlier]) {
            let (before, after, stored) = (at.get(earlier), at.get(&current), at.get(&live));
            if is_same(after, stored) || is_same(after, before) {
                continue;
            }
            let is_certain = match before {
                Some(before) if partly_known.contains(&at.to_string()) => {
                    items(before).iter().any(|member| !after.map(items).unwrap_or_default().contains(member))
                }
                Some(_) => true,
                None => stored.is_none() || is_unasked(&at),
            };
            if is_certain {
                changes.certain.push(at);
            } else {
                changes.possible.push(at);
            }
        }
        changes
    }

    /// Updates our record of Helm's manifest with a patch from Helm, which changed the inputs from `stored` to `sent`.
    pub fn patched(mut self, stored: &Value, sent: &Value) -> Self {
        for at in leaves(&[stored, sent]).iter().filter(|at| at.get(stored) != at.get(sent)) {
            assign(&mut self.inputs, at, at.get(sent).cloned());
            self.sets.retain(|set| *set != at.to_string());
        }
        self
    }
}
