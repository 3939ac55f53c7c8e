//! Models the last manifest of a *source* (a tool that keeps applying an object), and simulates what its next one
//! changes.
//!
//! A tool remembers its previous manifest per object. When the manifest changes to the new kind, the tool writes to
//! another object, and cannot tell what it has dropped or changed. For example, a manifest that loses `allowList`
//! together with the change of kind would leave the live `allowList` in place. So we record the previous manifest, and
//! work out the difference ourselves.
//!
//! `earlier` is that previous manifest, and `live` the stored object's spec and pause. A *set* is a list with
//! `x-kubernetes-list-type: set`, whose members have separate owners in `managedFields`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::{assign_and_prune, is_equivalent, leaf_locations, with_defaults};
use crate::base::names::HELM_MANIFEST;
use crate::base::{Location, Method, Versioned, items};
use crate::change::Section;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Manifest {
    /// How the source writes. `ClientSide` is `kubectl apply`, and `ManifestDiff` is Helm without server-side apply.
    pub method: Method,
    /// The field manager's name. Empty if it is unknown.
    pub manager: String,
    /// The spec fields and the pause annotation that the source writes, converted to the new kind.
    pub inputs: Value,
    /// The paths of the sets. `inputs` has only the members that the source owns. For a server-side apply, these are
    /// all the members of its manifest. Another tool's manifest may have had more, which someone has since removed by
    /// hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) sets: Vec<String>,
}

/// The fields on which a new manifest of Helm differs from the live object, by whether the chart has changed them.
#[derive(Default)]
pub struct HelmChanges {
    /// The fields that have changed since the earlier manifest.
    pub certain: Vec<Location>,
    /// The chart may have had this value all along, and someone edited the object by hand before we recorded it.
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

    /// Whether this is a server-side or client-side apply, whose whole manifest can be read from `managedFields` or the
    /// last-applied annotation. Any other manifest we record in an annotation of ours.
    pub fn is_readable_from_object(&self) -> bool {
        matches!(self.method, Method::ServerSide | Method::ClientSide)
    }

    pub fn has_field(&self, at: &Location) -> bool {
        at.get(&self.inputs).is_some()
    }

    fn is_set_typed_list(&self, at: &Location) -> bool {
        self.sets.contains(&at.to_string())
    }

    /// Removes from `live` the fields that `earlier` had and this manifest omits, as a client-side or server-side apply
    /// would. Does nothing for other methods.
    pub fn remove_dropped(&self, earlier: &Self, live: &mut Value) {
        let removes_dropped_fields = matches!(self.method, Method::ServerSide | Method::ClientSide);
        if !removes_dropped_fields {
            return;
        }
        for at in leaf_locations(&[&earlier.inputs]) {
            if earlier.is_set_typed_list(&at) {
                self.remove_dropped_members(earlier, live, &at);
            } else if !self.has_field(&at) {
                // A server-side apply removes only an unchanged value: a changed one has another owner.
                let is_unchanged = is_equivalent(at.get(&earlier.inputs), at.get(live));
                if self.method == Method::ClientSide || is_unchanged {
                    assign_and_prune(live, &at, None);
                }
            }
        }
    }

    /// Removes from the set at `at` the members that `earlier` had and this manifest lacks. With `[a, b]` in `earlier`
    /// and `[a]` here, the live `[a, b, c]` becomes `[a, c]`.
    fn remove_dropped_members(&self, earlier: &Self, live: &mut Value, at: &Location) {
        let before = members(at.get(&earlier.inputs));
        let after = members(at.get(&self.inputs));
        let is_dropped = |member: &Value| before.contains(member) && !after.contains(member);
        let remaining: Vec<Value> =
            members(at.get(live)).iter().filter(|member| !is_dropped(member)).cloned().collect();
        let keeps_field = self.has_field(at) || !remaining.is_empty();
        assign_and_prune(live, at, keeps_field.then_some(Value::Array(remaining)));
    }

    /// Changes `live` as the tool's request with this manifest would have, had the tool remembered `earlier`.
    /// `auto_filled` names the settings that we or the provider filled in.
    pub fn apply(&self, earlier: Option<&Self>, live: &mut Value, auto_filled: &[String]) {
        let written_fields = match self.method {
            Method::ManifestDiff => self.helm_changes(earlier, live, auto_filled).certain,
            // A replace also removes each field that only `live` has.
            Method::Replace => leaf_locations(&[&self.inputs, live]),
            Method::ServerSide | Method::ClientSide | Method::Merge => leaf_locations(&[&self.inputs]),
        };
        if let Some(earlier) = earlier {
            self.remove_dropped(earlier, live);
        }
        for at in written_fields {
            let new_value = self.value_after_write(live, &at);
            if !is_equivalent(new_value.as_ref(), at.get(live)) {
                assign_and_prune(live, &at, new_value);
            }
        }
    }

    /// This manifest's value at `at`. A server-side apply to a set also keeps the members that `live` has.
    fn value_after_write(&self, live: &Value, at: &Location) -> Option<Value> {
        let mut value = at.get(&self.inputs)?.clone();
        let merges_members = self.method == Method::ServerSide && self.is_set_typed_list(at);
        if merges_members && let Value::Array(own_members) = &mut value {
            let other_members: Vec<Value> = members(at.get(live))
                .iter()
                .filter(|member| !own_members.contains(member))
                .cloned()
                .collect();
            own_members.extend(other_members);
        }
        Some(value)
    }

    /// The fields on which this manifest differs from both `live` and `earlier`. `auto_filled` is as for `apply`.
    ///
    /// `earlier` can be incomplete. It was read from the fields that Helm owned, and an edit by hand takes a field, or
    /// a set's member, away from Helm. So not every difference proves that the chart has changed.
    pub fn helm_changes(&self, earlier: Option<&Self>, live: &Value, auto_filled: &[String]) -> HelmChanges {
        let earlier_inputs = earlier.map_or(&Value::Null, |earlier| &earlier.inputs);
        let new_inputs = with_defaults(self.inputs.clone());
        let live_inputs = with_defaults(live.clone());
        let mut changes = HelmChanges::default();
        for at in leaf_locations(&[&new_inputs, earlier_inputs]) {
            let before = at.get(earlier_inputs);
            let after = at.get(&new_inputs);
            let stored = at.get(&live_inputs);
            if is_equivalent(after, stored) || is_equivalent(after, before) {
                continue;
            }
            let is_certain = if before.is_none() {
                // The chart has added the field for certain only if no person has given it a value.
                stored.is_none() || is_in_any_setting(&at, auto_filled)
            } else if earlier.is_some_and(|earlier| earlier.is_set_typed_list(&at)) {
                // A member that seems added may have been there all along, so only a dropped one is proof.
                members(before).iter().any(|member| !members(after).contains(member))
            } else {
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
    pub fn with_helm_patch(mut self, stored: &Value, sent: &Value) -> Self {
        for at in leaf_locations(&[stored, sent]) {
            if at.get(stored) != at.get(sent) {
                assign_and_prune(&mut self.inputs, &at, at.get(sent).cloned());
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

/// Whether `at` is one of the named settings under `forProvider`, or is inside one.
fn is_in_any_setting(at: &Location, names: &[String]) -> bool {
    names.iter().any(|name| at.pattern().is_within(&Section::ForProvider.path().key(name)))
}
