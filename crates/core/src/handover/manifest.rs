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
    /// The paths of the *sets*: lists whose members have separate owners. `inputs` has only the members that the source
    /// owns. A server-side apply owns every member of its manifest. Another tool's manifest may have had more members,
    /// which someone has since removed by hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) sets: Vec<String>,
}

/// The fields on which a manifest of client-side Helm differs from the live object.
#[derive(Default)]
pub struct HelmChanges {
    /// The fields that have changed since the earlier manifest.
    pub certain: Vec<Location>,
    /// The fields that may not have changed, as someone edited them by hand before we recorded the earlier manifest.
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
    pub fn has_same_manager(&self, earlier: &Self) -> bool {
        self.manager == earlier.manager
    }

    /// Whether the whole manifest can be read from the object. If it cannot, we record it in an annotation.
    pub fn shows_on_object(&self) -> bool {
        matches!(self.method, Method::ServerSide | Method::ClientSide)
    }

    pub fn names(&self, at: &Location) -> bool {
        at.get(&self.inputs).is_some()
    }

    fn is_set(&self, at: &Location) -> bool {
        self.sets.contains(&at.to_string())
    }

    /// Removes from `live` the fields that `earlier` set and this manifest omits, as a client-side or server-side apply
    /// would. Does nothing for other methods.
    pub fn remove_dropped(&self, earlier: &Self, live: &mut Value) {
        if !self.shows_on_object() {
            return;
        }
        for at in leaves(&[&earlier.inputs]) {
            let before = at.get(&earlier.inputs);
            let after = at.get(&self.inputs);
            if earlier.is_set(&at) {
                let remaining =
                    without_dropped_members(members(at.get(live)), members(before), members(after));
                let is_whole_set_dropped = after.is_none() && remaining.is_empty();
                assign(live, &at, if is_whole_set_dropped { None } else { Some(Value::Array(remaining)) });
            } else if after.is_none() {
                // A server-side apply removes only an unchanged value: a changed one has another owner.
                let is_removed = self.method == Method::ClientSide || is_same(before, at.get(live));
                if is_removed {
                    assign(live, &at, None);
                }
            }
        }
    }

    /// Changes `live` as the tool's request would have. `unasked` names the settings that we or the provider filled in.
    pub fn apply(&self, earlier: Option<&Self>, live: &mut Value, unasked: &[String]) {
        let written_fields = match self.method {
            Method::ManifestDiff => self.helm_changes(earlier, live, unasked).certain,
            Method::Replace => leaves(&[&self.inputs, live]),
            Method::ServerSide | Method::ClientSide | Method::Merge => leaves(&[&self.inputs]),
        };
        if let Some(earlier) = earlier {
            self.remove_dropped(earlier, live);
        }
        for at in written_fields {
            let mut new_value = at.get(&self.inputs).cloned();
            // A server-side apply adds its members to a set, and keeps the members of other owners.
            let merges_members = self.method == Method::ServerSide && self.is_set(&at);
            if merges_members && let Some(Value::Array(new_members)) = &mut new_value {
                let other_members: Vec<Value> = members(at.get(live))
                    .iter()
                    .filter(|member| !new_members.contains(member))
                    .cloned()
                    .collect();
                new_members.extend(other_members);
            }
            if !is_same(new_value.as_ref(), at.get(live)) {
                assign(live, &at, new_value);
            }
        }
    }

    /// The fields on which this manifest differs from both `live` and `earlier`. `unasked` names the settings that we
    /// or the provider filled in.
    pub fn helm_changes(&self, earlier: Option<&Self>, live: &Value, unasked: &[String]) -> HelmChanges {
        let earlier_inputs = earlier.map_or(&Value::Null, |earlier| &earlier.inputs);
        let new_inputs = with_defaults(self.inputs.clone());
        let live_inputs = with_defaults(live.clone());
        let mut changes = HelmChanges::default();
        for at in leaves(&[&new_inputs, earlier_inputs]) {
            let before = at.get(earlier_inputs);
            let after = at.get(&new_inputs);
            let stored = at.get(&live_inputs);
            if is_same(after, stored) || is_same(after, before) {
                continue;
            }
            let is_certain = if before.is_none() {
                // The earlier manifest may have had the field, if an edit by hand has since taken it over. That is
                // ruled out only if no user has set the field in `live`.
                stored.is_none() || is_in_any_setting(&at, unasked)
            } else if earlier.is_some_and(|earlier| earlier.is_set(&at)) {
                // We know only some members of the earlier set. A dropped member proves a change, and an added member
                // does not.
                members(before).iter().any(|member| !members(after).contains(member))
            } else {
                // The earlier manifest is known to have had another value.
                true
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
        for at in leaves(&[stored, sent]) {
            if at.get(stored) != at.get(sent) {
                assign(&mut self.inputs, &at, at.get(sent).cloned());
                // Helm sends a list whole, so all its members are known now.
                self.sets.retain(|set| *set != at.to_string());
            }
        }
        self
    }
}

/// The list's members. Empty if the value is missing or is no list.
fn members(list: Option<&Value>) -> &[Value] {
    list.map(items).unwrap_or_default()
}

/// The members of `live`, except those that the manifest `before` had and the manifest `after` lacks.
fn without_dropped_members(live: &[Value], before: &[Value], after: &[Value]) -> Vec<Value> {
    let is_dropped = |member: &Value| before.contains(member) && !after.contains(member);
    live.iter().filter(|member| !is_dropped(member)).cloned().collect()
}

/// Whether `at` is one of the named settings under `forProvider`, or is inside one.
fn is_in_any_setting(at: &Location, names: &[String]) -> bool {
    names.iter().any(|name| at.pattern().is_within(&Section::Desired.path().key(name)))
}
