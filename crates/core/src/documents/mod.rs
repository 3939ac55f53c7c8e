//! Converts documents that hold or refer to the rule pack's kinds: Compositions, code, Kustomizations, roles, Usages.
//! `walk` is the only traversal: a module for a containing kind passes each embedded object to `walk`'s callback.
//! `managed` runs the engine on literal objects, `effect` matches field paths against the same rules, and `template`
//! edits Go templates line by line. Text that cannot be parsed goes to `scan`, which only reports.

mod checked;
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
mod text_search;
mod transforms;
mod variables;
mod walk;

#[cfg(test)]
mod tests;

pub use self::context::Context;
pub use self::draft::Draft;
pub use self::nested::top_level_objects;
pub use self::paths::location;
pub use self::remark::PlacedRemark;
pub use self::remark::Remark;
pub use self::scan::in_code as search;
pub use self::silence::is_rule_silenced_in;
pub use self::walk::{convert, convert_hcl_file, findings};
