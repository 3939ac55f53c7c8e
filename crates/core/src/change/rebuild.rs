//! The settings of a `rebuild` rule, which builds an object of a new kind field by field from an old object.
//! The two kinds need not share any structure, not even `spec.forProvider`. `engine/rebuild.rs` applies the rule.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::base::FieldPath;

/// Builds an object of another kind from the old object's fields. Paths start at the object's root. For files only.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rebuild {
    pub api_version: String,
    pub kind: String,
    pub identity: Option<Identity>,
    pub fields: Vec<Carried>,
    /// Spec fields to discard. A spec field that is neither listed here nor copied is an error.
    #[serde(default)]
    pub drops: Vec<FieldPath>,
    pub warning: Option<Warning>,
}

/// Where the old object records the ID of its live resource. The ID becomes the new object's external name.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub from: FieldPath,
    /// What messages call the live resource.
    pub noun: String,
    /// The id that the user accepts to convert an object without that ID. The new object then creates a resource.
    pub decision: String,
}

/// One field of the new object. For example, `{to: metadata.name, from: [metadata.name], prefix: [metadata.namespace]}`
/// names it `shop.web` if the old object is `web` in the namespace `shop`.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Carried {
    pub to: FieldPath,
    /// The first of these that is set gives the value.
    #[serde(default)]
    pub from: Vec<FieldPath>,
    /// The first of these that is set goes before the value, with a dot.
    #[serde(default)]
    pub prefix: Vec<FieldPath>,
    /// What each old value becomes. Without this, any value is copied as it is.
    #[serde(default)]
    pub values: IndexMap<String, Value>,
    /// The value if no `from` path is set.
    pub default: Option<Value>,
    /// Whether it is an error if `from` lists paths, none of them is set, and there is no `default`.
    #[serde(default)]
    pub required: bool,
    /// The field is written only if the old object sets this path.
    pub when: Option<FieldPath>,
    /// Left out of an object that adopts a live resource.
    #[serde(default)]
    pub create_only: bool,
}

/// Reported for every object that the rule rebuilds.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Warning {
    pub message: String,
    pub fix: String,
}

impl Rebuild {
    /// The paths of the old object that the rule copies or drops.
    pub fn old_paths(&self) -> impl Iterator<Item = &FieldPath> {
        let copied_paths = self.fields.iter().flat_map(|field| field.from.iter().chain(&field.prefix));
        let identity_path = self.identity.as_ref().map(|identity| &identity.from);
        copied_paths.chain(&self.drops).chain(identity_path)
    }

    /// Every path that the rule names, in the old object or the new one.
    pub fn paths(&self) -> impl Iterator<Item = &FieldPath> {
        let other_paths = self.fields.iter().flat_map(|field| field.when.iter().chain([&field.to]));
        self.old_paths().chain(other_paths)
    }
}
