//! The value conversions. Each file has one: its settings, its forward conversion, and its inverse if it has one.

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

pub use self::block::{Block, unwrapped, why_wrapped};
pub use self::check::{Check, Limits, Stops};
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
use super::Form;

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

/// All that the engine, the bridge and `rules verify` need of a value conversion. The file commands know some
/// conversions well enough to rewrite a Composition's patch, and leave the others to a person.
pub trait Converter {
    /// Converts the values at the old path, and reports each one that it changes or cannot convert.
    fn forward(&self, pass: &mut Pass<'_>);

    /// The inverse. Without one, `rollback` restores the value from the `kept` annotation.
    fn backward(&self, _pass: &mut Pass<'_>) {}

    fn schema_effect(&self) -> SchemaEffect<'_> {
        SchemaEffect::Nothing
    }

    /// Whether the `kept` annotation records the old value, after a pass that has reported something.
    fn keeps_old_value(&self, _pass: &Pass<'_>) -> bool {
        true
    }

    /// Whether it stops an object until the rule's id is accepted.
    fn needs_acceptance(&self) -> bool {
        false
    }

    /// False if it only fills in a field that is absent.
    fn reads_value(&self) -> bool {
        true
    }
}

/// What a conversion stands for when the two releases' schemas are compared, apart from a change of path.
#[derive(Clone, Copy)]
pub enum SchemaEffect<'a> {
    Nothing,
    Type {
        from: Form,
        to: Form,
    },
    /// The field keeps its type, and its members change theirs.
    Members,
    /// The field is new, and holds one object, in a list or not.
    Wrapping,
    /// Fewer values may be allowed, but the rule does not say by which keyword.
    FewerValues,
    /// The new schema has exactly these limits.
    Limits(&'a Limits),
    Required,
    /// Any change at or below the field.
    Anything,
}
