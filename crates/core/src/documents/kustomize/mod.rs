//! Kustomize trees, converted as a whole.
//!
//! [`tree`] builds each tree as Kustomize would, and records the resources at each step. [`patch`] and [`replacement`] propose
//! a new form. [`dependencies`] keeps a change only if all that depends on it can change too. Whether the result is right is
//! for Kustomize itself to show; see [`super::proof`].

mod dependencies;
mod file_location;
mod operations;
mod patch;
mod replacement;
mod resource;
mod selection;
mod selector;
mod step;
mod tree;

use std::path::{Path, PathBuf};

pub use self::dependencies::PlannedFile;
pub use self::step::Disk;
use self::step::{Form, ParsedFiles};
use self::tree::Trees;
pub use self::tree::{EmbeddedOverlay, embedded_overlays};
use super::context::Context;

/// What becomes of the files that the overlays in `roots` affect. `unconverted` are the files with old forms.
pub fn plan(
    context: &Context<'_>,
    disk: &dyn Disk,
    roots: &[PathBuf],
    unconverted: &[&Path],
) -> Vec<PlannedFile> {
    let parsed_files = ParsedFiles::on(disk);
    let steps = Trees::build(context, &parsed_files, roots);
    let changes = steps.iter().map(|step| match &step.form {
        Form::Patch(body) => patch::convert(context, step, body),
        Form::Replacement => replacement::convert(context, step),
        Form::Selector => replacement::convert_selector(context, step),
        Form::Unreadable => selection::of_unreadable(step),
    });
    dependencies::plan(context, &parsed_files, changes.collect(), unconverted)
}
