//! The model of what a provider's upgrade changes. Each rule of a pack (a YAML file of rules) loads as a `Rule`.
//!
//! A rule changes either a whole kind or one field. A field at an old path becomes a field at a new path, or is
//! removed, through a [value conversion](values). A section is a part of the object, such as `spec.forProvider`.

mod json_type;
mod kind;
mod pattern;
mod rebuild;
mod section;
pub mod values;

use serde::{Deserialize, Serialize};

pub use self::json_type::JsonType;
pub use self::kind::{KindChange, Replace};
pub use self::pattern::Pattern;
pub use self::rebuild::{Carried, Rebuild};
pub use self::section::Section;
use self::values::{Lookup, Mapping, Reshape, Retype};
pub use self::values::{SchemaEffect, ValueConversion};
use crate::base::FieldPath;

#[derive(Clone, Debug)]
pub struct Rule {
    pub id: String,
    /// The reason, as a clause that follows a colon.
    pub why: String,
    /// The release that made the change, in a pack that spans several releases. A user may have it already.
    pub since: Option<String>,
    /// The keys of the kinds that it applies to, in the pack's list of kinds.
    pub kinds: Vec<String>,
    pub change: Change,
}

#[derive(Clone, Debug)]
pub enum Change {
    Field {
        /// A managed resource repeats a field in several sections. This has one entry for each.
        paths: Vec<FieldPaths>,
        conversion: ValueConversion,
        /// The old release also accepts the result, so the change can precede the upgrade and is never reversed.
        valid_in_both: bool,
    },
    Kind(KindChange),
}

/// A field's old and new path in one section. Both paths start at the object's root.
#[derive(Clone, Debug)]
pub struct FieldPaths {
    pub section: Section,
    pub old: FieldPath,
    /// None if the field is removed.
    pub new: Option<FieldPath>,
}

/// A field rule as it applies to one section.
#[derive(Clone, Copy)]
pub struct FieldChange<'a> {
    pub rule: &'a Rule,
    pub section: Section,
    pub old: &'a FieldPath,
    /// None if the field is removed.
    pub new: Option<&'a FieldPath>,
    pub conversion: &'a ValueConversion,
    /// See [`Change::Field`].
    pub valid_in_both: bool,
}

/// Which release of the provider a schema belongs to: the one before the upgrade, or the one after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Side {
    Before,
    After,
}

impl Side {
    /// Returns `(from, to)` for a conversion to this side: `(old, new)` for `After`, `(new, old)` for `Before`.
    pub fn from_and_to<T>(self, old: T, new: T) -> (T, T) {
        if self == Self::After { (old, new) } else { (new, old) }
    }
}

impl Rule {
    /// The rule's field change in each of its sections. Empty for a change of kind.
    pub fn field_changes(&self) -> impl Iterator<Item = FieldChange<'_>> {
        let changes = match &self.change {
            Change::Kind(_) => None,
            Change::Field { paths, conversion, valid_in_both } => {
                Some(paths.iter().map(move |FieldPaths { section, old, new }| FieldChange {
                    rule: self,
                    section: *section,
                    old,
                    new: new.as_ref(),
                    conversion,
                    valid_in_both: *valid_in_both,
                }))
            }
        };
        changes.into_iter().flatten()
    }

    pub fn kind_change(&self) -> Option<&KindChange> {
        match &self.change {
            Change::Kind(change) => Some(change),
            Change::Field { .. } => None,
        }
    }

    /// Whether the rule can block an object's conversion until the user accepts the rule's id.
    pub fn needs_acceptance(&self) -> bool {
        match &self.change {
            Change::Field { conversion, .. } => conversion.converter().needs_acceptance(),
            Change::Kind(change) => matches!(change, KindChange::Stop { .. }),
        }
    }
}

impl<'a> FieldChange<'a> {
    /// Whether the new schema has no field at the old path.
    pub fn removes_old_field(self) -> bool {
        self.new != Some(self.old)
    }

    /// The new path, if the field moves.
    pub fn destination(self) -> Option<&'a FieldPath> {
        self.new.filter(|new| *new != self.old)
    }

    /// Whether a downgrade reverses this change by moving the value back. That needs no saved copy of the old value.
    pub fn is_reversible_move(self) -> bool {
        self.mapping().is_some() && !self.valid_in_both
    }

    /// The old path of the same field in another section, such as `status.atProvider.a` for `spec.forProvider.a`.
    pub fn old_path_in(self, section: Section) -> FieldPath {
        let relative_path = self.old.below(&self.section.path()).unwrap_or_default();
        section.path().join(&relative_path)
    }

    pub fn schema_effect(self) -> SchemaEffect<'a> {
        self.conversion.converter().schema_effect()
    }

    /// Whether the field's type changes, so that one release cannot decode a value in the other release's form.
    pub fn changes_type(self) -> bool {
        matches!(
            self.schema_effect(),
            SchemaEffect::Type { .. } | SchemaEffect::Members | SchemaEffect::AddedSingleObject
        )
    }

    /// For a `block` or `reshape` rule, how it writes its one object: in a list of one (`List`) or plain (`Object`).
    pub fn single_object_form(self) -> Option<JsonType> {
        match self.conversion {
            ValueConversion::Block(block) => Some(block.becomes),
            ValueConversion::Reshape(reshape) => Some(reshape.becomes),
            _ => None,
        }
    }

    /// Whether the rule only asks the user to accept the value, and never converts it.
    pub fn only_asks_for_acceptance(self) -> bool {
        matches!(self.schema_effect(), SchemaEffect::Limits(_) | SchemaEffect::Anything)
    }

    /// Whether the field changes between a list of one entry and that entry alone.
    pub fn wraps_or_unwraps_list(self) -> bool {
        self.retype().is_some_and(Retype::wraps_or_unwraps_list)
    }

    pub fn is_secret(self) -> bool {
        matches!(self.conversion, ValueConversion::Secret(_))
    }

    /// Whether a person has to write the new value: a Secret, or a type that the rule only reports.
    pub fn needs_manual_conversion(&self) -> bool {
        self.is_secret() || self.retype().is_some_and(|retype| retype.manual_fix.is_some())
    }

    pub fn mapping(self) -> Option<&'a Mapping> {
        if let ValueConversion::Mapping(mapping) = self.conversion { Some(mapping) } else { None }
    }

    pub fn lookup(self) -> Option<&'a Lookup> {
        if let ValueConversion::Lookup(lookup) = self.conversion { Some(lookup) } else { None }
    }

    pub fn retype(self) -> Option<&'a Retype> {
        if let ValueConversion::Retype(retype) = self.conversion { Some(retype) } else { None }
    }

    pub fn reshape(self) -> Option<&'a Reshape> {
        if let ValueConversion::Reshape(reshape) = self.conversion { Some(reshape) } else { None }
    }
}
