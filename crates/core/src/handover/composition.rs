//! Reads from a Composition, or one of its revisions, whether it composes the old kind or the new kind under a given
//! *logical name*: the name of a resource inside the Composition.

use serde_json::Value;

use crate::base::{items, text};
use crate::rules::{Kind, Succession};

/// Where a Composition uses one kind.
#[derive(Default)]
struct Uses {
    /// The names of the templates whose `base` has the kind. An unnamed template has the empty name.
    template_names: Vec<String>,
    /// How often a function's code mentions the kind. The logical names cannot be read from code.
    mentions_in_code: usize,
}

impl Uses {
    /// The uses of `kind` anywhere in `value`.
    fn of(kind: &Kind, value: &Value) -> Self {
        let mut uses = Self::default();
        uses.collect(kind, value);
        uses
    }

    /// Searches recursively for templates (objects with a `base`) and for strings, which may be a function's inline
    /// code.
    fn collect(&mut self, kind: &Kind, value: &Value) {
        match value {
            Value::Object(_) if kind.is_kind_of(&value["base"]) => {
                self.template_names.push(text(&value["name"]).to_owned());
            }
            Value::Object(members) => members.values().for_each(|member| self.collect(kind, member)),
            Value::Array(entries) => entries.iter().for_each(|entry| self.collect(kind, entry)),
            Value::String(code) if mentions_group(code, kind) => {
                let words = code.split(|c: char| !c.is_alphanumeric());
                self.mentions_in_code += words.filter(|word| *word == kind.name).count();
            }
            _ => {}
        }
    }

    fn has_template(&self, logical_name: &str) -> bool {
        self.template_names.iter().any(|name| name == logical_name)
    }
}

/// Whether the code has the first two labels of the kind's API group, such as `database` and `linode`. KCL spells a
/// group backwards, so the labels are searched for separately.
fn mentions_group(code: &str, kind: &Kind) -> bool {
    kind.group.split('.').take(2).all(|label| code.contains(label))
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

impl Composes {
    fn from_kinds(has_old: bool, has_new: bool) -> Self {
        match (has_old, has_new) {
            (true, false) => Self::Old,
            (false, true) => Self::New,
            (true, true) => Self::Either,
            (false, false) => Self::Neither,
        }
    }
}

pub struct Composition {
    old: Uses,
    new: Uses,
    /// The Composition lists templates under `spec.resources`, and runs no function pipeline.
    pub resources_mode: bool,
}

impl Composition {
    pub fn read(succession: Succession<'_>, composition: &Value) -> Self {
        let spec = &composition["spec"];
        let resources_mode = items(&spec["pipeline"]).is_empty() || spec["mode"] == "Resources";
        let body = if resources_mode { &spec["resources"] } else { &spec["pipeline"] };
        Self { old: Uses::of(succession.old, body), new: Uses::of(succession.new, body), resources_mode }
    }

    /// The kind that is composed under this name. Templates with the name decide. If there is none, the kinds that
    /// function code mentions decide.
    pub fn composes(&self, logical_name: &str) -> Composes {
        let has_old_template = self.old.has_template(logical_name);
        let has_new_template = self.new.has_template(logical_name);
        if has_old_template || has_new_template {
            Composes::from_kinds(has_old_template, has_new_template)
        } else {
            Composes::from_kinds(self.old.mentions_in_code > 0, self.new.mentions_in_code > 0)
        }
    }

    /// Whether `earlier` composes the old kind under this name, while this Composition drops the name and adds the new
    /// kind under a new name.
    pub fn renames_resource(&self, earlier: &Self, logical_name: &str) -> bool {
        let is_new_name = |name: &str| !earlier.old.has_template(name) && !earlier.new.has_template(name);
        earlier.old.has_template(logical_name)
            && self.composes(logical_name) == Composes::Neither
            && self.new.template_names.iter().any(|name| is_new_name(name))
    }

    /// Whether the resource of that name may have the old kind in `earlier`, and the new kind in this Composition. Code
    /// does not show logical names, so for code a change in the number of mentions counts.
    pub fn may_switch_kind(&self, earlier: &Self, logical_name: &str) -> bool {
        let may_have_had_old_kind = earlier.old.has_template(logical_name)
            || self.old.mentions_in_code < earlier.old.mentions_in_code;
        let may_have_new_kind =
            self.new.has_template(logical_name) || self.new.mentions_in_code > earlier.new.mentions_in_code;
        may_have_had_old_kind && may_have_new_kind && !self.old.has_template(logical_name)
    }
}
