//! Reads from a Composition, or one of its revisions, whether it composes the old kind or the new kind under a given
//! *logical name*: the name of a resource inside the Composition.

use serde_json::Value;

use crate::base::{items, text};
use crate::rules::{Kind, Succession};

/// Where a Composition uses one kind.
#[derive(Default)]
struct Uses {
    /// The names of the templates whose `base` has the kind. An unnamed template has the empty name.
    named: Vec<String>,
    /// How often a function's code mentions the kind. The logical names cannot be read from code.
    in_code: usize,
}

impl Uses {
    fn collect(&mut self, kind: &Kind, value: &Value) {
        match value {
            Value::Object(_) if kind.is_kind_of(&value["base"]) => {
                self.named.push(text(&value["name"]).to_owned());
            }
            Value::Object(members) => members.values().for_each(|member| self.collect(kind, member)),
            Value::Array(entries) => entries.iter().for_each(|entry| self.collect(kind, entry)),
            // KCL spells a group backwards, so search for its labels separately.
            Value::String(code) if kind.group.split('.').take(2).all(|label| code.contains(label)) => {
                self.in_code +=
                    code.split(|c: char| !c.is_alphanumeric()).filter(|word| *word == kind.name).count();
            }
            _ => {}
        }
    }

    fn names(&self, logical_name: &str) -> bool {
        self.named.iter().any(|name| name == logical_name)
    }
}

/// What a Composition makes under one logical name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Composes {
    Old,
    New,
    /// The Composition mentions both kinds, so the kind for this name is unknown.
    Either,
    Neither,
}

pub struct Composition {
    old: Uses,
    new: Uses,
    /// In this mode Crossplane stops at a change of kind, until the composite's reference has changed too.
    pub resources_mode: bool,
}

impl Composition {
    pub fn read(succession: Succession<'_>, composition: &Value) -> Self {
        let spec = &composition["spec"];
        let resources_mode = items(&spec["pipeline"]).is_empty() || spec["mode"] == "Resources";
        let [old, new] = [succession.old, succession.new].map(|kind| {
            let mut uses = Uses::default();
            uses.collect(kind, &spec[if resources_mode { "resources" } else { "pipeline" }]);
            uses
        });
        Self { old, new, resources_mode }
    }

    /// Templates with this name decide. If there is none, the kinds that function code mentions decide.
    pub fn composes(&self, logical_name: &str) -> Composes {
        let named = (self.old.names(logical_name), self.new.names(logical_name));
        let in_code = (self.old.in_code > 0, self.new.in_code > 0);
        let (has_old, has_new) = if named == (false, false) { in_code } else { named };
        match (has_old, has_new) {
            (true, false) => Composes::Old,
            (false, true) => Composes::New,
            (true, true) => Composes::Either,
            (false, false) => Composes::Neither,
        }
    }

    /// Whether `earlier` composes the old kind under this name, while this Composition drops the name and adds the new
    /// kind under a new name.
    pub fn renames(&self, earlier: &Self, logical_name: &str) -> bool {
        earlier.old.names(logical_name)
            && self.composes(logical_name) == Composes::Neither
            && self.new.named.iter().any(|name| !earlier.old.names(name) && !earlier.new.names(name))
    }

    /// Whether the resource of that name may have the old kind in `earlier`, and the new one here.
    pub fn switches(&self, earlier: &Self, logical_name: &str) -> bool {
        let loses_old = earlier.old.names(logical_name) || self.old.in_code < earlier.old.in_code;
        let gains_new = self.new.names(logical_name) || self.new.in_code > earlier.new.in_code;
        loses_old && gains_new && !self.old.names(logical_name)
    }
}
