//! The data that the Kustomize converter passes between its two phases.
//!
//! Say that a kustomization has a patch with `target: {kind: MySQL}`. Once that resource is a MySQLv2, the patch would
//! silently select nothing. So the first phase simulates `kustomize build`, and records each such *step* of the build,
//! with the resources that it may select. The second phase works out the `StepEdits` that keep the step working.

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
pub enum ReadableResources {
    #[default]
    All,
    /// A Flux Kustomization or an Argo CD Application names them by a `path`, which may be in another repository. We
    /// read that path in this one.
    AssumedInThisRepository,
    /// Some resources cannot be read: they come from a URL, a chart or a generator.
    Partial,
}

/// One step of a build that selects resources, such as an entry of `patches`.
pub struct Step {
    /// Where the step is written.
    pub location: FileLocation,
    /// The step's value in the file, before conversion.
    pub unconverted_value: Value,
    pub kind: StepType,
    pub readable_resources: ReadableResources,
    /// The resources that the step may select. A base can be built under several overlays, and each build adds its candidates.
    pub candidates: Vec<Candidate>,
}

pub enum StepType {
    Patch(PatchBody),
    Replacement,
    /// An entry of a transformer's `fieldSpecs`, such as `{kind: MySQL, path: spec/forProvider/label}`, or of `vars`.
    FieldSpecOrVar,
    /// The kustomization file cannot be parsed, so one placeholder stands for all its steps.
    UnparsableFile,
}

#[derive(Clone)]
pub enum PatchBody {
    /// A string in the kustomization, at this location.
    Inline(FileLocation, Rc<ParsedYaml>),
    File(PathBuf, Rc<ParsedYaml>),
    Unreadable,
}

impl PatchBody {
    /// The patches in the body, which can have several YAML documents. An unreadable body gives one null, so that the
    /// simulation still records which resources the patch's `target` selects.
    pub fn patches(&self) -> &[Value] {
        match self {
            Self::Inline(_, parsed) | Self::File(_, parsed) => &parsed.documents,
            Self::Unreadable => &[Value::Null],
        }
    }
}

/// One resource that a step may select, as it is before and after that step.
pub struct Candidate {
    /// The position of the patch in `PatchBody::patches`. Always 0 for the other types of step.
    pub patch_index: usize,
    pub before_step: Rc<Resource>,
    /// Set only if the step is a patch, and the simulation applied it to this resource.
    pub after_step: Option<Rc<Resource>>,
}

/// The edits that convert a step, and the resources that they depend on.
#[derive(Default)]
pub struct StepEdits {
    pub edits: Vec<Edit>,
    /// Where the selected resources are written. Either they are converted and `edits` are applied, or neither happens.
    pub resources: Vec<FileLocation>,
    /// The step's selectors that matched nothing. A remote base can be a URL of this same repository. We do not fetch it,
    /// so the caller also tries these selectors on the repository's other files.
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
