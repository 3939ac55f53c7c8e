//! Converts Kustomize trees as a whole. A step is one patch, replacement or other setting that selects resources.
//! [`tree`] builds each tree as Kustomize would, and records the resources at each step. [`patch`] and [`replacement`]
//! convert the steps. [`dependencies`] keeps an edit only if everything that depends on it can be edited too.
//! Kustomize itself verifies the result, by rendering it; see [`super::proof`].

mod dependencies;
mod embedded;
mod file_location;
mod operations;
mod patch;
mod replacement;
mod resource;
mod scope;
mod selection;
mod selector;
mod step;
mod tree;

use std::path::{Path, PathBuf};

pub use self::dependencies::PlannedFile;
pub use self::embedded::{EmbeddedOverlay, embedded_overlays};
pub use self::step::Disk;
use self::step::{Form, ParsedFiles};
use self::tree::Trees;
use super::context::Context;

/// Plans the new content of the files that the overlays in `roots` affect. `unconverted` are the files with old forms.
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
