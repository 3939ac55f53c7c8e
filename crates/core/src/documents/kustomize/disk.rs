//! How the Kustomize converter reads files. The core does no I/O, so the caller implements `Disk`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::documents::Draft;
use crate::syntax::ParsedYaml;

/// What the Kustomize converter needs from its caller: the repository's files, and the conversion of a single file.
/// Every path that it returns is canonical.
pub trait Disk {
    /// `None` unless `path` is a file.
    fn file(&self, path: &Path) -> Option<PathBuf>;
    fn directory(&self, path: &Path) -> Option<PathBuf>;
    fn list(&self, directory: &Path) -> Vec<PathBuf>;
    fn read(&self, file: &Path) -> Option<String>;
    /// The top directory of the repository that holds the file.
    fn repository_root(&self, file: &Path) -> PathBuf;
    fn may_edit(&self, file: &Path) -> bool;
    /// The file's name as messages show it.
    fn name(&self, file: &Path) -> String;
    /// The result of converting the file alone, without regard to Kustomize.
    fn convert_alone(&self, parsed: &ParsedYaml) -> Draft;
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
