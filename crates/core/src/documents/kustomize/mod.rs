//! Converts Kustomize trees as a whole, since a patch and the resources that it selects must change together.
//! A "step" is one patch, replacement or other setting that selects resources.
//!
//! 1. [`tree`] simulates `kustomize build`, and records the resources that each step sees.
//! 2. [`patch`] and [`replacement`] convert each step.
//! 3. [`dependencies`] keeps an edit only if everything that depends on it can be edited too.
//!
//! The caller then verifies the result by rendering it with Kustomize itself; see [`super::proof`].

mod dependencies;
mod disk;
mod embedded;
mod file_location;
mod operations;
mod parts;
mod patch;
mod recorder;
mod replacement;
mod resource;
mod scope;
mod selection;
mod selector;
mod step;
mod tree;

use std::path::{Path, PathBuf};

pub use self::disk::Disk;
use self::disk::ParsedFiles;
pub use self::embedded::{EmbeddedSettings, find_embedded_settings};
pub use self::parts::PlannedFile;
use self::step::StepType;
use self::tree::Simulation;
use super::context::Context;

/// Plans the new content of the files that Kustomize settings affect. `roots` are the files that have such settings,
/// and `files_with_old_forms` are those in which conversion without Kustomize has something to fix.
pub fn plan(
    context: &Context<'_>,
    disk: &dyn Disk,
    roots: &[PathBuf],
    files_with_old_forms: &[&Path],
) -> Vec<PlannedFile> {
    let parsed_files = ParsedFiles::on(disk);
    let steps = Simulation::build(context, &parsed_files, roots);
    let all_step_edits = steps.iter().map(|step| match &step.kind {
        StepType::Patch(body) => patch::convert(context, step, body),
        StepType::Replacement => replacement::convert(context, step),
        StepType::FieldSpecOrVar => replacement::convert_field_spec_or_var(context, step),
        StepType::UnparsableFile => selection::block_kinds_of_unreadable_file(step),
    });
    dependencies::plan(context, &parsed_files, all_step_edits.collect(), files_with_old_forms)
}
