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

pub use self::change::{BY_CEL, Break, Diff, SchemaChange, outermost};
pub use self::compare::compare_schemas;
pub use self::cover::{answers, is_converted_or_waived, is_covered, is_covered_by_rule, pack_entry_for};
pub use self::fit::{Misfit, misfits, prune};
pub use self::versions::{Endpoint, Versions, storage_version, two_versions};
pub use self::walk::{descend, field_at, is_required, locate, property_names, root, root_of, schema_at};
