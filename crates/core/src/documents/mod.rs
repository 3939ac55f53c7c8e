//! Objects that embed or refer to the pack's kinds: Compositions, code, Kustomizations, roles, Usages and any other.
//!
//! `walk` is the only traversal. A container finds the objects inside it, passes each to the callback from
//! `walk`, and stores the result. A literal object goes through the engine, in `managed`. A path or a computed
//! value is matched against the same rules, in `effect`. A Go template is edited by its lines, in `template`.
//! Anything else that cannot be parsed goes to `scan`, which only reports.

mod composed;
mod composition;
mod context;
mod draft;
mod effect;
mod hcl;
pub mod kustomize;
mod managed;
pub mod mentions;
mod nested;
pub mod overlay;
mod paths;
pub mod proof;
mod quoted;
mod rbac;
mod references;
mod remark;
mod scan;
mod silence;
mod spellings;
pub mod template;
mod transforms;
mod understood;
mod variables;
mod walk;

#[cfg(test)]
mod tests;

pub use self::context::Context;
pub use self::draft::{Draft, PlacedRemark};
pub use self::nested::outermost;
pub use self::paths::location;
pub use self::remark::Remark;
pub use self::scan::in_code as search;
pub use self::silence::names_rule;
pub use self::walk::{convert, convert_hcl_file, findings};
