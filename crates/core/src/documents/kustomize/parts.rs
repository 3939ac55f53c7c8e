//! Collects the values that a Kustomize conversion would change. Each is a `Part`, and changes whole or not at all:
//! a resource, a patch, a patch's `target`, or a replacement. `dependencies` then decides which of them do change.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde_json::Value;

use super::disk::ParsedFiles;
use super::file_location::FileLocation;
use super::step::Edit;
use crate::documents::remark::prefix_paths;
use crate::documents::{Draft, Remark, silence};
use crate::findings::registry::KUSTOMIZE;
use crate::syntax::ParsedYaml;

/// A file as it is (`parsed`), and its converted documents with the remarks about them (`draft`).
#[derive(Clone)]
pub struct PlannedFile {
    pub file: PathBuf,
    pub parsed: Rc<ParsedYaml>,
    pub draft: Draft,
}

impl PlannedFile {
    /// Whether the file's text is unchanged, or can be edited in place to give the draft.
    pub(super) fn is_editable(&self) -> bool {
        self.draft.documents == self.parsed.documents
            || self.parsed.edited_text(&self.draft.documents).is_some()
    }
}

pub struct Part {
    pub new_value: Value,
    is_changed: bool,
    /// The first remark that keeps this part from being converted.
    pub own_error: Option<Remark>,
    /// None for a resource, whose new value is already in its file's draft.
    pub edit: Option<Edit>,
}

impl Part {
    pub fn needs_change(&self) -> bool {
        self.is_changed || self.own_error.is_some()
    }

    /// Takes in a second edit of the same value, as when two entries use one patch file. It is an error if they differ.
    fn merge(&mut self, mut edit: Edit) {
        if self.new_value != edit.value {
            let message = "This patch serves several targets, which need different changes.";
            let fix = "Give each target a copy of its own.";
            edit.remarks.push(KUSTOMIZE.finding(edit.location.at.clone(), message, fix).into());
        }
        if self.own_error.is_none() {
            self.own_error = first_error(&edit.remarks);
        }
        if let Some(first_edit) = &mut self.edit {
            first_edit.remarks.extend(edit.remarks);
            first_edit.is_fully_checked |= edit.is_fully_checked;
        }
    }
}

pub struct Parts<'p> {
    pub parsed_files: &'p ParsedFiles<'p>,
    /// A part is identified by its index in this map.
    pub by_location: IndexMap<FileLocation, Part>,
    /// The parts' files, each converted without regard to Kustomize.
    pub converted_alone: IndexMap<PathBuf, PlannedFile>,
}

impl<'p> Parts<'p> {
    pub fn new(parsed_files: &'p ParsedFiles<'p>) -> Self {
        Self { parsed_files, by_location: IndexMap::new(), converted_alone: IndexMap::new() }
    }

    /// Adds the edit of a patch or another setting, and returns the index of its part.
    pub fn add_edit(&mut self, mut edit: Edit) -> usize {
        let mut is_changed = false;
        if let Some(PlannedFile { parsed, .. }) = self.convert_alone(&edit.location.file) {
            // From here on, the paths of the remarks start at the root of the document.
            edit.remarks = prefix_paths(&edit.location.at, std::mem::take(&mut edit.remarks));
            apply_ignore_comments(&mut edit, parsed);
            is_changed = edit.value != *edit.location.value_in(&parsed.documents);
        }
        let entry = self.by_location.entry(edit.location.clone());
        let index = entry.index();
        match entry {
            Entry::Vacant(vacant) => {
                let own_error = first_error(&edit.remarks);
                vacant.insert(Part {
                    new_value: edit.value.clone(),
                    is_changed,
                    own_error,
                    edit: Some(edit),
                });
            }
            Entry::Occupied(occupied) => occupied.into_mut().merge(edit),
        }
        index
    }

    /// Adds a resource, and returns the index of its part. `None` if it has nothing to convert.
    pub fn add_resource(&mut self, location: FileLocation) -> Option<usize> {
        if let Some(index) = self.by_location.get_index_of(&location) {
            return Some(index);
        }
        let PlannedFile { parsed, draft, .. } = self.convert_alone(&location.file)?;
        let new_value = location.at.get(&draft.documents[location.document])?.clone();
        let is_changed = location.at.get(&parsed.documents[location.document]) != Some(&new_value);
        let part = Part { new_value, is_changed, own_error: error_in_resource(draft, &location), edit: None };
        if !part.needs_change() {
            return None;
        }
        let (index, _) = self.by_location.insert_full(location, part);
        Some(index)
    }

    /// The file's entry in `converted_alone`, which is made on first use. `None` if the file cannot be parsed.
    fn convert_alone(&mut self, file: &Path) -> Option<&PlannedFile> {
        let parsed = self.parsed_files.get(file)?;
        let convert = || PlannedFile {
            file: file.to_owned(),
            draft: self.parsed_files.disk.convert_alone(&parsed),
            parsed,
        };
        Some(self.converted_alone.entry(file.to_owned()).or_insert_with(convert))
    }
}

/// Removes the remarks that `linode-migrate/ignore` comments silence. If one of those stands for a change, the edit
/// keeps the old value, and its other changes are left to the user.
fn apply_ignore_comments(edit: &mut Edit, parsed: &ParsedYaml) {
    let silenced = silence::take_silenced(&mut edit.remarks, parsed, edit.location.document);
    if silenced.iter().any(Remark::is_automatic_change) {
        edit.value = edit.location.value_in(&parsed.documents).clone();
        edit.remarks.iter_mut().for_each(silence::make_manual);
    }
}

fn first_error(remarks: &[Remark]) -> Option<Remark> {
    remarks.iter().find(|remark| remark.blocks_conversion()).cloned()
}

/// The resource's first error, or else its first change that an ignore comment silences. Either keeps it unconverted.
fn error_in_resource(draft: &Draft, location: &FileLocation) -> Option<Remark> {
    let errors = draft.remarks[location.document].iter().filter(|remark| remark.blocks_conversion());
    let ignored_remarks = draft
        .ignored_remarks
        .iter()
        .filter(|(document, _)| *document == location.document)
        .map(|(_, remark)| remark);
    errors.chain(ignored_remarks).find(|remark| remark.is_under(&location.at)).cloned()
}
