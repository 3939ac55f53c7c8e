//! The types that the phases of a Kustomize conversion pass on. The simulated build produces a `Step` for each patch,
//! replacement or other setting that selects resources. Converting a step produces its `StepEdits`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use super::file_location::FileLocation;
use super::resource::Resource;
use super::selector::Selector;
use crate::documents::{Draft, Remark};
use crate::syntax::ParsedYaml;

/// Access to the repository's files. Every path that it returns is canonical.
pub trait Disk {
    /// `None` unless `path` is a file.
    fn file(&self, path: &Path) -> Option<PathBuf>;
    fn directory(&self, path: &Path) -> Option<PathBuf>;
    fn list(&self, directory: &Path) -> Vec<PathBuf>;
    fn read(&self, file: &Path) -> Option<String>;
    fn root_of(&self, file: &Path) -> PathBuf;
    /// Whether the command may change the file.
    fn is_input(&self, file: &Path) -> bool;
    /// The file's name as messages show it.
    fn name(&self, file: &Path) -> String;
    /// The result of converting the file alone, without regard to Kustomize.
    fn draft(&self, parsed: &ParsedYaml) -> Draft;
}

/// Parses each file once.
pub struct ParsedFiles<'d> {
    pub disk: &'d dyn Disk,
    parsed: RefCell<HashMap<PathBuf, Option<Rc<ParsedYaml>>>>,
}

impl<'d> ParsedFiles<'d> {
    pub fn on(disk: &'d dyn Disk) -> Self {
        Self { disk, parsed: RefCell::default() }
    }

    /// `None` if the file cannot be read or parsed.
    pub fn get(&self, file: &Path) -> Option<Rc<ParsedYaml>> {
        let parse = || ParsedYaml::parse(&self.disk.read(file)?).ok().map(Rc::new);
        self.parsed.borrow_mut().entry(file.to_owned()).or_insert_with(parse).clone()
    }
}

/// Whether all the resources that a step applies to can be read here. Ordered from best to worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    #[default]
    All,
    /// They were read from a directory that Flux or Argo CD names, but that path may mean another repository.
    Presumed,
    /// Some cannot be read: they come from a URL, a chart or a generator.
    Partial,
}

pub struct Step {
    pub location: FileLocation,
    /// The step's value in the file, before conversion.
    pub old_value: Value,
    pub kind: StepType,
    pub visibility: Visibility,
    /// The resources that the step may select, from every tree that includes the step.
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
    /// None unless a patch selects the resource and applies to it.
    pub after: Option<Rc<Resource>>,
}

/// The edits that convert a step, and the resources that they depend on.
#[derive(Default)]
pub struct StepEdits {
    pub edits: Vec<Edit>,
    /// The selected resources. They and the edits must be converted together.
    pub resources: Vec<FileLocation>,
    /// Selectors that matched nothing in their tree, and may match resources in other files.
    pub unmatched_selectors: Vec<Selector>,
}

pub struct Edit {
    pub location: FileLocation,
    pub value: Value,
    /// The remarks' paths are relative to `location`.
    pub remarks: Vec<Remark>,
    /// Whether the value was fully checked, so that the text scanner can skip it.
    pub is_fully_checked: bool,
}
