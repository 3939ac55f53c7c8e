//! Reads CRD schemas: finds fields, checks objects, compares two releases, and matches the changes to a pack's rules.
//!
//! Uses `rules` and below. Start at [`node`].

mod change;
mod compare;
mod cover;
mod fit;
pub mod node;
mod versions;
mod walk;

pub use self::change::{Break, CEL_RESTRICTION_PREFIX, Diff, SchemaChange, outermost_breaks};
pub use self::compare::compare_schemas;
pub use self::cover::{
    is_converted_or_waived, is_covered, is_covered_by_rule, pack_entry_for, rule_describes_break,
};
pub use self::fit::{Misfit, misfits, prune};
pub use self::versions::{Endpoint, VersionSchemas, crd_with_both_versions, storage_version};
pub use self::walk::{
    is_required, property_names, schema_at, schema_at_loosely, schema_location, schema_location_loosely,
    version_schema, version_schema_location,
};
