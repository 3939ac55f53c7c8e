//! What a rule can do, and what other code may ask of that. Few files match on [`Action`]; the rest ask.

use serde::Deserialize;
use serde_json::Value;

use super::pattern::Pattern;
use super::{Move, Rebuild, Require, Retype, Secret, Stop};
use crate::base::FieldPath;

#[derive(Clone, Debug)]
pub enum Action {
    Remove(Remove),
    Rename(Rename),
    Reshape(Reshape),
    Rewrite(Rewrite),
    Refuse(Refuse),
    Inherit(Inherit),
    Replace(Replace),
    Rebuild(Rebuild),
    Move(Move),
    Retype(Retype),
    Secret(Secret),
    Require(Require),
    Stop(Stop),
}

impl Action {
    /// The field that the action works on, relative to a section.
    pub fn field(&self) -> Option<&FieldPath> {
        match self {
            Self::Remove(Remove { field, .. })
            | Self::Rename(Rename { field, .. })
            | Self::Reshape(Reshape { field, .. })
            | Self::Rewrite(Rewrite { field, .. })
            | Self::Refuse(Refuse { field, .. })
            | Self::Move(Move { field, .. })
            | Self::Retype(Retype { field, .. })
            | Self::Secret(Secret { field, .. })
            | Self::Require(Require { field, .. })
            | Self::Inherit(Inherit { field }) => Some(field),
            Self::Stop(stop) => stop.field.as_ref(),
            Self::Replace(_) | Self::Rebuild(_) => None,
        }
    }

    pub fn footprint(&self) -> Footprint<'_> {
        match self {
            Self::Remove(_) => Footprint::Removed,
            Self::Rename(rename) => Footprint::Moved(rename),
            Self::Reshape(reshape) => Footprint::Reshaped(reshape),
            Self::Rewrite(_) => Footprint::Values(Values::Respelled),
            Self::Refuse(refuse) => Footprint::Values(Values::Refused(refuse)),
            Self::Inherit(inherit) => Footprint::Values(Values::Filled(&inherit.field)),
            Self::Replace(replace) => Footprint::Replaced(replace),
            Self::Rebuild(rebuild) => Footprint::Rebuilt(rebuild),
            Self::Move(it) => Footprint::Relocated(it),
            Self::Retype(it) => Footprint::Retyped(it),
            Self::Secret(it) => Footprint::Hidden(it),
            Self::Require(it) => Footprint::Required(it),
            Self::Stop(it) => Footprint::Stopped(it),
        }
    }

    /// Whether it stops an object until the rule's id is accepted.
    pub fn asks(&self) -> bool {
        self.removed().is_some_and(|it| it.ask)
            || self.stopped().is_some()
            || self.required().is_some_and(|it| it.default.is_none())
    }

    /// Whether the new schema has no such field.
    pub fn vacates(&self) -> bool {
        use Footprint::{Hidden, Moved, Relocated, Removed};
        matches!(self.footprint(), Removed | Moved(_) | Relocated(_) | Hidden(_))
    }

    /// Whether a provider fails to decode the other side's form.
    pub fn changes_type(&self) -> bool {
        self.reshaped().is_some() || self.retyped().is_some()
    }

    pub fn relocated(&self) -> Option<&Move> {
        if let Self::Move(it) = self { Some(it) } else { None }
    }

    pub fn retyped(&self) -> Option<&Retype> {
        if let Self::Retype(it) = self { Some(it) } else { None }
    }

    pub fn hidden(&self) -> Option<&Secret> {
        if let Self::Secret(it) = self { Some(it) } else { None }
    }

    pub fn required(&self) -> Option<&Require> {
        if let Self::Require(it) = self { Some(it) } else { None }
    }

    pub fn stopped(&self) -> Option<&Stop> {
        if let Self::Stop(it) = self { Some(it) } else { None }
    }

    /// The rename, if the action writes another field than it reads.
    pub fn moved(&self) -> Option<&Rename> {
        if let Footprint::Moved(rename) = self.footprint() { Some(rename) } else { None }
    }

    pub fn removed(&self) -> Option<&Remove> {
        if let Self::Remove(remove) = self { Some(remove) } else { None }
    }

    pub fn respelled(&self) -> Option<&Rewrite> {
        if let Self::Rewrite(rewrite) = self { Some(rewrite) } else { None }
    }

    /// The reshape, if the field has another type on each side. Only that reverses without a kept value.
    pub fn reshaped(&self) -> Option<&Reshape> {
        if let Footprint::Reshaped(reshape) = self.footprint() { Some(reshape) } else { None }
    }
}

/// How an action shows when the two releases' schemas are compared.
#[derive(Clone, Copy)]
pub enum Footprint<'a> {
    Removed,
    Moved(&'a Rename),
    Reshaped(&'a Reshape),
    /// No schema shows it.
    Values(Values<'a>),
    Replaced(&'a Replace),
    Rebuilt(&'a Rebuild),
    Relocated(&'a Move),
    Retyped(&'a Retype),
    Hidden(&'a Secret),
    Required(&'a Require),
    Stopped(&'a Stop),
}

#[derive(Clone, Copy)]
pub enum Values<'a> {
    Respelled,
    Refused(&'a Refuse),
    /// The field is written where it is absent, and never read.
    Filled(&'a FieldPath),
}

/// The field is gone.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    pub field: FieldPath,
    pub instead: String,
    /// Values whose loss changes nothing.
    #[serde(default)]
    pub harmless: Vec<Value>,
    /// Any other value stops the object, until the rule's id is accepted.
    #[serde(default)]
    pub ask: bool,
}

/// The field gives way to a sibling.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rename {
    pub field: FieldPath,
    pub to: String,
    /// Where the sibling's value is looked up. Without one, the value moves as it is.
    pub table: Option<String>,
    /// The members that pair a list entry in the spec with its entry in status.
    #[serde(default)]
    pub match_by: Vec<String>,
    /// The old release has the sibling too, so the move can be made before the upgrade.
    #[serde(default)]
    pub in_both: bool,
}

/// The field becomes a list of one object with typed members.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reshape {
    pub field: FieldPath,
    pub was: OldShape,
    pub(super) shape: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OldShape {
    /// A map of strings.
    Map,
    /// Already a list of one object, with names where numbers go now.
    List,
}

/// A string is spelled differently.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rewrite {
    pub field: FieldPath,
    pub pattern: Pattern,
    pub to: String,
    /// When given, a value that does not match needs a decision, and this says what would.
    pub expected: Option<String>,
    /// An old value that matches, for the objects that `rules verify` generates.
    pub example: Option<String>,
}

/// Some values have no counterpart.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refuse {
    pub field: FieldPath,
    pub pattern: Pattern,
    pub instead: String,
}

/// A field that the spec lacks takes the observed value.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inherit {
    pub field: FieldPath,
}

/// The kind gives way to another that manages the same live resources.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replace {
    pub(super) with: String,
    /// What messages call the live resource.
    pub noun: String,
    /// Fields on which a difference between spec and observation stops a handover.
    #[serde(default)]
    pub must_match: Vec<FieldPath>,
    /// Fields by which a manifest with no external name is known to mean the same live resource.
    #[serde(default)]
    pub identified_by: Vec<FieldPath>,
    pub settled: Option<Settled>,
    /// The successor's fields that the provider resets or removes when the spec lacks them.
    #[serde(default)]
    pub carried: Vec<FieldName>,
    /// Those that it leaves alone.
    #[serde(default)]
    pub computed: Vec<FieldName>,
    /// What it asks for in the place of a carried field that the spec lacks.
    #[serde(default)]
    pub defaults: serde_json::Map<String, Value>,
}

impl Replace {
    pub fn carries(&self, name: &str) -> bool {
        self.carried.iter().any(|pattern| pattern.matches(name))
    }

    pub fn leaves_alone(&self, name: &str) -> bool {
        !self.carries(name) && self.computed.iter().any(|pattern| pattern.matches(name))
    }
}

/// A field directly under `forProvider`. With a `*` at the end, every field that starts so.
#[derive(Clone, Debug, Deserialize)]
pub struct FieldName(String);

impl FieldName {
    pub fn matches(&self, name: &str) -> bool {
        self.0.strip_suffix('*').map_or(self.0 == name, |prefix| name.starts_with(prefix))
    }
}

/// The observed values under which no operation is in flight.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settled {
    pub field: FieldPath,
    pub values: Vec<Value>,
}
