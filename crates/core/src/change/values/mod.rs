//! Value conversions: what a rule does to one field's value. Each implements `Converter` in a file of its own.
//!
//! Forward means toward the new provider release. A converter edits the object in its `Pass`, and adds a finding (a
//! message to the user) for each edit. If `keeps_old_value` says so, the engine then saves the old value in our `kept`
//! annotation, for a rollback.

mod block;
mod check;
mod discard;
mod inherit;
mod lookup;
mod mapping;
mod members;
mod pass;
mod require;
mod reshape;
mod retype;
mod rewrite;
mod secret;
mod shape;

pub use self::block::{Block, reason_for_form, without_list_of_one};
pub use self::check::{Check, FailsOn, Limits};
pub use self::discard::Discard;
pub use self::inherit::Inherit;
pub use self::lookup::{Lookup, Table};
pub use self::mapping::{Mapping, Pair};
pub use self::pass::{Pass, stable_ancestor};
pub use self::require::Require;
pub use self::reshape::{OldShape, Reshape};
pub use self::retype::Retype;
pub use self::rewrite::Rewrite;
pub use self::secret::Secret;
pub use self::shape::{Decision, Member, MemberType, Shape};
use super::JsonType;

/// Each variant is named after its rule's action, except: `Check` is `stop` or `refuse`, `Discard` is `remove`,
/// `Lookup` is `rename` with a table, and `Mapping` is `move`, or `rename` without a table.
#[derive(Clone, Debug)]
pub enum ValueConversion {
    Block(Block),
    Check(Check),
    Discard(Discard),
    Inherit(Inherit),
    Lookup(Lookup),
    Mapping(Mapping),
    Require(Require),
    Reshape(Reshape),
    Retype(Retype),
    Rewrite(Rewrite),
    Secret(Secret),
}

impl ValueConversion {
    pub fn converter(&self) -> &dyn Converter {
        match self {
            Self::Block(conversion) => conversion,
            Self::Check(conversion) => conversion,
            Self::Discard(conversion) => conversion,
            Self::Inherit(conversion) => conversion,
            Self::Lookup(conversion) => conversion,
            Self::Mapping(conversion) => conversion,
            Self::Require(conversion) => conversion,
            Self::Reshape(conversion) => conversion,
            Self::Retype(conversion) => conversion,
            Self::Rewrite(conversion) => conversion,
            Self::Secret(conversion) => conversion,
        }
    }
}

/// What the engine, the bridge (which widens CRDs to hold both forms) and `rules verify` need of a conversion.
/// The file commands also match on some concrete conversions, to rewrite a Composition's patches.
pub trait Converter {
    /// Converts the values at the old path, and reports each one that it changes or cannot convert.
    fn forward(&self, pass: &mut Pass<'_>);

    /// Converts to the old release's form. If this does nothing, `rollback` restores from the `kept` annotation.
    fn backward(&self, _pass: &mut Pass<'_>) {}

    fn schema_effect(&self) -> SchemaEffect<'_> {
        SchemaEffect::Nothing
    }

    /// Whether the `kept` annotation records the old value. Called only if `pass` has added a finding.
    fn keeps_old_value(&self, _pass: &Pass<'_>) -> bool {
        true
    }

    /// Whether the conversion can block an object until the user accepts the rule's id.
    fn needs_acceptance(&self) -> bool {
        false
    }

    /// False if the conversion only fills in a field that is absent.
    fn reads_value(&self) -> bool {
        true
    }
}

/// The difference between the two releases' schemas that a conversion accounts for, apart from a change of path.
/// It is used to check that each breaking schema change has a rule, and that each rule matches such a change.
#[derive(Clone, Copy)]
pub enum SchemaEffect<'a> {
    /// The conversion accounts for no difference other than the field's path.
    Nothing,
    /// The field has another type.
    Type { from: JsonType, to: JsonType },
    /// The field keeps its type, and its members change theirs.
    Members,
    /// The field is new, and holds one object, in a list or not.
    AddedSingleObject,
    /// Fewer values may be allowed, but the rule does not say by which keyword.
    FewerValues,
    /// The new schema has exactly these limits.
    Limits(&'a Limits),
    /// The new schema requires the field.
    Required,
    /// Any change at or below the field.
    Anything,
}
