//! What the compiler cannot check inside a crate: modules only use lower layers, form no circles, and the core does no
//! I/O through the standard library.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};

type Module = Vec<String>;

const IO: [&str; 13] = [
    "std::fs",
    "std::net",
    "std::env",
    "std::process",
    "std::thread",
    "std::io::stdin",
    "std::io::stdout",
    "std::io::stderr",
    "println",
    "eprintln",
    "Timestamp::now",
    "Instant::now",
    "SystemTime::now",
];
const CORE: &str = "crates/core/src";

/// What one file names, outside its tests.
#[derive(Default)]
struct Names {
    paths: BTreeSet<Module>,
    /// The paths of its `use` items, by the name that each brings in.
    imports: BTreeMap<String, Module>,
}

fn words(path: &syn::Path) -> Module {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

impl Names {
    fn import(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let joined = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.import(&joined(&path.ident), &path.tree),
            syn::UseTree::Group(group) => group.items.iter().for_each(|tree| self.import(prefix, tree)),
            syn::UseTree::Glob(_) => drop(self.paths.insert(prefix.to_vec())),
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                self.imports.insert(ident.to_string(), joined(ident));
                self.paths.insert(joined(ident));
            }
        }
    }
}

impl Visit<'_> for Names {
    fn visit_item_mod(&mut self, _tests_or_a_file: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _names_no_import: &syn::Visibility) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(words(path));
        visit::visit_path(self, path);
    }

    /// `syn` leaves a macro's arguments unread.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let tokens = text.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        let paths = tokens.filter(|token| token.contains("::"));
        self.paths.extend(paths.map(|path| path.split("::").map(str::to_owned).collect()));
        self.paths.insert(words(&call.path));
    }
}

/// One crate's modules.
struct Tree {
    files: BTreeMap<Module, Names>,
    /// The groups of `pub mod` lines in lib.rs, lowest first. Empty for a crate that declares no layers.
    layers: Vec<Vec<String>>,
}

impl Tree {
    fn new(files: &BTreeMap<String, String>) -> Self {
        let layered = files["lib.rs"].split_once("// The layers").map_or("", |(_, rest)| rest);
        let declared = |line: &str| Some(line.strip_prefix("pub mod ")?.strip_suffix(';')?.to_owned());
        let read = |(path, text): (&String, &String)| {
            let module = path.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(str::to_owned);
            let mut names = Names::default();
            names.visit_file(&syn::parse_file(text).unwrap());
            (module.collect::<Module>(), names)
        };
        Self {
            files: files
                .iter()
                .filter(|(path, _)| *path != "lib.rs" && !path.contains("tests"))
                .map(read)
                .collect(),
            layers: layered.split("\n\n").map(|group| group.lines().filter_map(declared).collect()).collect(),
        }
    }

    fn layer(&self, module: &[String]) -> Option<usize> {
        self.layers.iter().position(|layer| layer.contains(&module[0]))
    }

    /// The file that defines what `path` names in `from`, following re-exports.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Module> {
        let (mut at, rest) = match path[0].as_str() {
            "crate" => (Vec::new(), &path[1..]),
            "self" | "super" => (from.to_vec(), path),
            _ => return None,
        };
        for word in rest {
            let child = [&at[..], std::slice::from_ref(word)].concat();
            match word.as_str() {
                "self" => {}
                "super" => drop(at.pop()),
                _ if self.files.contains_key(&child) => at = child,
                _ => {
                    let import = self.files.get(&at)?.imports.get(word);
                    return import.and_then(|import| self.resolve(&at, import)).or(Some(at));
                }
            }
        }
        (!at.is_empty()).then_some(at)
    }

    fn io(&self) -> BTreeSet<String> {
        let mut faults = BTreeSet::new();
        for (file, names) in &self.files {
            for path in &names.paths {
                let written = format!("::{}::", path.join("::"));
                let io = IO.iter().find(|io| written.contains(&format!("::{io}::")));
                faults.extend(io.map(|io| format!("{} does I/O: {io}", file.join("::"))));
            }
        }
        faults
    }

    fn wrong_imports(&self) -> BTreeSet<String> {
        let (mut faults, mut uses) = (BTreeSet::new(), BTreeSet::new());
        for (file, names) in &self.files {
            for target in names.paths.iter().filter_map(|path| self.resolve(file, path)) {
                if target[0] != file[0]
                    && self.layer(file).is_some()
                    && self.layer(&target) >= self.layer(file)
                {
                    faults.insert(format!("{} uses {}, which is not below it", file.join("::"), target[0]));
                }
                // A module and its own parts may know each other. Two modules side by side may not.
                let fork = file.iter().zip(&target).position(|(one, other)| one != other);
                uses.extend(fork.map(|fork| (file[..=fork].join("::"), target[..=fork].join("::"))));
            }
        }
        // What is left after taking away every use that starts or ends a chain lies on a circle.
        while let Some(loose) = uses
            .iter()
            .find(|(from, to)| {
                !uses.iter().any(|(_, used)| used == from) || !uses.iter().any(|(user, _)| user == to)
            })
            .cloned()
        {
            uses.remove(&loose);
        }
        faults.extend(uses.iter().map(|(from, to)| format!("{from} uses {to}, in a circle")));
        faults
    }
}

/// The text of each file, by its path inside `folder`.
fn sources(folder: &str) -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let files =
        ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    files
        .map(|path| {
            (path.strip_prefix(&root).unwrap().display().to_string(), fs::read_to_string(path).unwrap())
        })
        .collect()
}

#[test]
fn each_crate_keeps_its_layers() {
    for folder in [CORE, "crates/files/src", "crates/cluster/src", "src"] {
        assert_eq!(Tree::new(&sources(folder)).wrong_imports(), BTreeSet::new(), "in {folder}");
    }
}

#[test]
fn the_core_does_no_io() {
    assert_eq!(Tree::new(&sources(CORE)).io(), BTreeSet::new());
}

#[test]
fn each_kind_of_fault_is_seen() {
    let cases = [
        ("rules/load.rs", "use crate::engine::convert;", "rules::load uses engine, which is not below it"),
        (
            "bridge/mark.rs",
            "fn f() { vec![crate::handover::next()]; }",
            "bridge::mark uses handover, which is not below it",
        ),
        ("handover/marks.rs", "use super::next;", "handover::marks uses handover::steps, in a circle"),
        ("documents/nested.rs", "use super::convert;", "documents::nested uses documents::walk, in a circle"),
        ("change/kind.rs", "use std::{fs::File, fmt};", "change::kind does I/O: std::fs"),
        ("change/kind.rs", "fn f() { println!(); }", "change::kind does I/O: println"),
    ];
    let mut sources = sources(CORE);
    for (file, addition, _) in cases {
        sources.get_mut(file).unwrap().push_str(addition);
    }
    let tree = Tree::new(&sources);
    let faults = &tree.wrong_imports() | &tree.io();
    for (_, _, fault) in cases {
        assert!(faults.contains(fault), "no {fault:?} in {faults:#?}");
    }
}
