//! The data that the Kustomize converter passes between its two phases. The first simulates `kustomize build`, and
//! records a `Step` for each patch, replacement or other setting that selects resources. The second works out the
//! `StepEdits` that keep each step working once those resources have their new kinds and fields.

use std::path::PathBuf;
use std::rc::Rc;

use serde_json::Value;

use super::file_location::FileLocation;
use super::resource::Resource;
use super::selector::Selector;
use crate::documents::Remark;
use crate::syntax::ParsedYaml;

/// Whether all the resources that a step applies to can be read here. Ordered from best to worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    #[default]
    All,
    /// They were read from the `path` of a Flux Kustomization or an Argo CD Application, on the assumption that this
    /// path is in the same repository.
    Presumed,
    /// Some cannot be read: they come from a URL, a chart or a generator.
    Partial,
}

/// One setting that selects resources, such as an entry of `patches`.
pub struct Step {
    /// Where the setting is written.
    pub location: FileLocation,
    /// The step's value in the file, before conversion.
    pub old_value: Value,
    pub kind: StepType,
    pub visibility: Visibility,
    /// The resources that the step may select. A base can be built under several overlays, and each build adds its own.
    pub candidates: Vec<Candidate>,
}

pub enum StepType {
    Patch(PatchBody),
    Replacement,
    /// A field spec of a transformer, or an entry of `vars`.
    FieldSpecOrVar,
    /// A kustomization file that cannot be parsed. It may do anything to the kinds that it names.
    Unreadable,
}

#[derive(Clone)]
pub enum PatchBody {
    /// A string in the kustomization, at this location.
    Inline(FileLocation, Rc<ParsedYaml>),
    File(PathBuf, Rc<ParsedYaml>),
    Unreadable,
}

impl PatchBody {
    /// The body's documents. An unreadable body counts as one null patch, so that its target is still resolved.
    pub fn patches(&self) -> &[Value] {
        match self {
            Self::Inline(_, parsed) | Self::File(_, parsed) => &parsed.documents,
            Self::Unreadable => &[Value::Null],
        }
    }
}

/// One resource that a step may select, as it is before and after that step.
pub struct Candidate {
    /// The index of the patch among the body's documents. 0 for a step that is no patch.
    pub patch_index: usize,
    pub before: Rc<Resource>,
    /// The patched resource. None if the step is not a patch, or the patch did not select it or could not be simulated.
    pub after: Option<Rc<Resource>>,
}

/// The edits that convert a step, and the resources that they depend on.
#[derive(Default)]
pub struct StepEdits {
    pub edits: Vec<Edit>,
    /// The selected resources. Either they are converted and `edits` are applied, or neither happens.
    pub resources: Vec<FileLocation>,
    /// Selectors that matched nothing in their own build, and may match resources in other files.
    pub unmatched_selectors: Vec<Selector>,
}

/// A new value for one place in a file.
pub struct Edit {
    pub location: FileLocation,
    pub value: Value,
    /// The messages for the user about this edit. Their paths are relative to `location`.
    pub remarks: Vec<Remark>,
    /// Whether the converter understood all of the value. If not, its text is later searched for old names too.
    pub is_fully_checked: bool,
}
