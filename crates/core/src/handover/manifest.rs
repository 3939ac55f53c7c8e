//! What a source last asked of an object, and what its next manifest changes.
//!
//! A tool keeps its earlier manifest per object. After a change of kind it writes to another object, where it would
//! neither remove what it no longer names nor know what it has changed. So we record the earlier manifest for it.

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
    /// The part of the request's inputs that the source names.
    pub inputs: Value,
    /// The paths of the lists of which we know only the members that the source owns. A server-side apply has no
    /// others. Another tool's manifest may have more, which someone has since removed by hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) sets: Vec<String>,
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

    /// Whether the tool would take `earlier` for its own previous manifest, had the kind stayed.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.manager == earlier.manager
    }

    /// Whether the whole manifest can be read from the object. If it cannot, we record it in a mark.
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

    /// Helm's manifest after a request of its own has turned the inputs `stored` into `sent`.
    pub fn patched(mut self, stored: &Value, sent: &Value) -> Self {
        for at in leaves(&[stored, sent]).iter().filter(|at| at.get(stored) != at.get(sent)) {
            assign(&mut self.inputs, at, at.get(sent).cloned());
            self.sets.retain(|set| *set != at.to_string());
        }
        self
    }
}
