//! The shape of `src/`: layers that only look down, no circles, and no I/O in the pure ones.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};

type Module = Vec<String>;

const IO: [&str; 17] = [
    "std::fs",
    "std::net",
    "std::env",
    "std::process",
    "std::thread",
    "std::io::stdin",
    "std::io::stdout",
    "std::io::stderr",
    "tokio",
    "kube",
    "axum",
    "tracing",
    "println",
    "eprintln",
    "Timestamp::now",
    "Instant::now",
    "SystemTime::now",
];
const ACTIONS: [&str; 13] = [
    "Move", "Retype", "Secret", "Require", "Stop", "Remove", "Rename", "Reshape", "Rewrite", "Refuse",
    "Inherit", "Replace", "Rebuild",
];

/// What one file names, outside its tests.
#[derive(Default)]
struct Names {
    paths: BTreeSet<Module>,
    /// The paths of its `use` items, by the name that each brings in.
    imports: BTreeMap<String, Module>,
    catch_alls: usize,
}

fn words(path: &syn::Path) -> Module {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_action(path: &[String]) -> bool {
    matches!(path, [.., owner, variant] if ["Action", "Self"].contains(&&**owner) && ACTIONS.contains(&&**variant))
}

impl Names {
    fn import(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let joined = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(it) => self.import(&joined(&it.ident), &it.tree),
            syn::UseTree::Group(it) => it.items.iter().for_each(|tree| self.import(prefix, tree)),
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

    /// `syn` leaves a macro's arguments unread, and `matches!` is a match with a catch-all.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let paths =
            text.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).filter(|it| it.contains("::"));
        let paths: Vec<Module> = paths.map(|path| path.split("::").map(str::to_owned).collect()).collect();
        self.catch_alls += usize::from(call.path.is_ident("matches") && paths.iter().any(|it| is_action(it)));
        self.paths.extend(paths.into_iter().chain([words(&call.path)]));
    }

    fn visit_expr_match(&mut self, expression: &syn::ExprMatch) {
        let mut patterns = Self::default();
        expression.arms.iter().for_each(|arm| patterns.visit_pat(&arm.pat));
        let is_open =
            |arm: &syn::Arm| matches!(arm.pat, syn::Pat::Wild(_) | syn::Pat::Ident(_) | syn::Pat::Tuple(_));
        self.catch_alls +=
            usize::from(patterns.paths.iter().any(|it| is_action(it)) && expression.arms.iter().any(is_open));
        visit::visit_expr_match(self, expression);
    }
}

struct Tree {
    files: BTreeMap<Module, Names>,
    /// The groups of `mod` lines in lib.rs, lowest first.
    layers: Vec<Vec<String>>,
    first_impure: usize,
}

impl Tree {
    fn new(files: &[(String, String)]) -> Self {
        let lib = &files.iter().find(|(path, _)| path == "lib.rs").unwrap().1;
        let groups: Vec<_> =
            lib.split("\n\n").filter(|it| it.lines().any(|line| line.starts_with("mod "))).collect();
        let declared = |line: &str| Some(line.strip_prefix("mod ")?.strip_suffix(';')?.to_owned());
        let read = |(path, text): &(String, String)| {
            let module = path.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(str::to_owned);
            let mut names = Names::default();
            names.visit_file(&syn::parse_file(text).unwrap());
            (module.collect::<Module>(), names)
        };
        let is_product = |(path, _): &&(String, String)| path.contains('/') && !path.contains("tests");
        Self {
            files: files.iter().filter(is_product).map(read).collect(),
            layers: groups.iter().map(|group| group.lines().filter_map(declared).collect()).collect(),
            first_impure: groups.iter().position(|group| group.contains("I/O begins")).unwrap(),
        }
    }

    fn layer(&self, module: &[String]) -> usize {
        self.layers.iter().position(|layer| layer.contains(&module[0])).unwrap()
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
        Some(at)
    }

    fn faults(&self) -> BTreeSet<String> {
        let (mut faults, mut uses) = (BTreeSet::new(), BTreeSet::new());
        for (file, names) in &self.files {
            let shown = file.join("::");
            for path in &names.paths {
                let written = format!("::{}::", path.join("::"));
                let io = IO.iter().find(|it| written.contains(&format!("::{it}::")));
                faults.extend(
                    io.filter(|_| self.layer(file) < self.first_impure)
                        .map(|it| format!("{shown} does I/O: {it}")),
                );
                let Some(target) = self.resolve(file, path) else { continue };
                if target[0] != file[0] && self.layer(&target) >= self.layer(file) {
                    faults.insert(format!("{shown} uses {}, which is not below it", target[0]));
                }
                // A module and its own parts may know each other. Two modules side by side may not.
                let fork = file.iter().zip(&target).position(|(one, other)| one != other);
                uses.extend(fork.map(|fork| (file[..=fork].join("::"), target[..=fork].join("::"))));
            }
            faults.extend(
                (names.catch_alls > 0).then(|| format!("{shown} matches on Action with a catch-all")),
            );
        }
        // What is left after taking away every use that starts or ends a chain lies on a circle.
        while let Some(loose) = uses
            .iter()
            .find(|(from, to)| !uses.iter().any(|it| it.1 == *from) || !uses.iter().any(|it| it.0 == *to))
            .cloned()
        {
            uses.remove(&loose);
        }
        faults.extend(uses.iter().map(|(from, to)| format!("{from} uses {to}, in a circle")));
        faults
    }
}

fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files =
        ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    files
        .map(|path| {
            (path.strip_prefix(&root).unwrap().display().to_string(), fs::read_to_string(path).unwrap())
        })
        .collect()
}

#[test]
fn the_source_keeps_its_layers() {
    let sources = sources();
    let tree = Tree::new(&sources);
    assert_eq!(tree.faults(), BTreeSet::new());
    let loose: BTreeSet<_> =
        sources.iter().map(|(path, _)| path.as_str()).filter(|path| !path.contains('/')).collect();
    assert_eq!(loose, BTreeSet::from(["lib.rs", "main.rs"]));
    let naming: Vec<_> = tree
        .files
        .iter()
        .filter(|(_, names)| names.paths.iter().any(|it| is_action(it)))
        .map(|it| it.0)
        .collect();
    assert!((1..=8).contains(&naming.len()), "{naming:?} name the variants of Action");
}

#[test]
fn each_kind_of_fault_is_seen() {
    for (file, addition, fault) in [
        ("rules/load.rs", "use crate::engine::convert;", "rules::load uses engine, which is not below it"),
        (
            "bridge/mark.rs",
            "fn f() { vec![crate::handover::next()]; }",
            "bridge::mark uses handover, which is not below it",
        ),
        ("handover/marks.rs", "use super::next;", "handover::marks uses handover::steps, in a circle"),
        ("engine/remove.rs", "use std::{fs::File, fmt};", "engine::remove does I/O: std::fs"),
        ("engine/remove.rs", "fn f() { println!(); }", "engine::remove does I/O: println"),
        (
            "rules/check.rs",
            "fn f() { match a { Action::Remove(_) => 1, _ => 2 }; }",
            "rules::check matches on Action with a catch-all",
        ),
    ] {
        let mut sources = sources();
        sources.iter_mut().find(|(path, _)| path == file).unwrap().1.push_str(addition);
        let faults = Tree::new(&sources).faults();
        assert!(faults.contains(fault), "no {fault:?} in {faults:#?}");
    }
}
