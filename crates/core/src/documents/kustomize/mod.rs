//! Kustomize trees, converted as a whole.
//!
//! [`tree`] builds each tree as Kustomize would, and notes what every patch meets. [`patch`] and [`replacement`] propose
//! a new form, and try it on the converted objects. [`together`] keeps a change only if all that depends on it follows.

mod operations;
mod patch;
mod reach;
mod replacement;
mod resource;
mod selector;
mod spot;
mod step;
mod together;
mod tree;

use std::path::{Path, PathBuf};

pub use self::step::Disk;
use self::step::{Form, ParsedFiles};
pub use self::together::Planned;
use self::tree::Trees;
use super::context::Context;

/// What becomes of the files that the overlays in `roots` bear on. `unconverted` are the files with old forms.
pub fn plan(
    context: &Context<'_>,
    disk: &dyn Disk,
    roots: &[PathBuf],
    unconverted: &[&Path],
) -> Vec<Planned> {
    let parsed_files = ParsedFiles::on(disk);
    let steps = Trees::build(context, &parsed_files, roots);
    let changes = steps.iter().map(|step| match &step.form {
        Form::Patch(body) => patch::convert(context, step, body),
        Form::Replacement => replacement::convert(context, step),
        Form::Selector => replacement::convert_selector(context, step),
        Form::Unreadable => reach::of_unreadable(step),
    });
    together::settle(context, &parsed_files, changes.collect(), unconverted)
}
