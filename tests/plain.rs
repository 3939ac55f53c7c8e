//! Terse habits that made the source hard to read, and that clippy has no lint for.

#![allow(clippy::unwrap_used)]

use std::fs;

use syn::visit::{self, Visit};
use syn::{Expr, Pat};

/// What to write instead, for each terse expression in a file. Test modules are skipped.
#[derive(Default)]
struct Advice(Vec<&'static str>);

impl Visit<'_> for Advice {
    fn visit_item_mod(&mut self, _tests_or_a_file: &syn::ItemMod) {}

    fn visit_local(&mut self, local: &syn::Local) {
        // A `let … else` that matches several values at once is a condition, and may stay.
        if let Some(init) = &local.init
            && init.diverge.is_none()
            && matches!((&local.pat, &*init.expr), (Pat::Tuple(_), Expr::Tuple(_)))
        {
            self.0.push("write one `let` for each value, not `let (a, b) = (x, y)`");
        }
        visit::visit_local(self, local);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if call.method == "map_or_else" {
            self.0.push("write a `match`, not `map_or_else`");
        }
        if call.method == "filter"
            && let Some(Expr::Closure(closure)) = call.args.first()
            && matches!(closure.inputs.first(), Some(Pat::Wild(_)))
        {
            self.0.push("write an `if`, not `.filter(|_| …)`");
        }
        visit::visit_expr_method_call(self, call);
    }
}

fn advice_on(source: &str) -> Vec<&'static str> {
    let mut advice = Advice::default();
    advice.visit_file(&syn::parse_file(source).unwrap());
    advice.0
}

#[test]
fn each_habit_is_recognised() {
    let terse = "fn f() { let (a, b) = (1, 2); x.filter(|_| a).map_or_else(g, h); }";
    assert_eq!(advice_on(terse).len(), 3);
    let plain = "fn f() { let (Some(a), Some(b)) = (x, y) else { return }; x.filter(|x| x > a); }";
    assert_eq!(advice_on(plain), Vec::<&str>::new());
}

#[test]
fn the_source_has_none_of_them() {
    let mut faults = Vec::new();
    for entry in ignore::WalkBuilder::new("src").add("crates").add("tests/harness").build() {
        let path = entry.unwrap().into_path();
        let is_test = path.ends_with("tests.rs") || path.parent().unwrap().ends_with("tests");
        if path.extension().is_some_and(|extension| extension == "rs") && !is_test {
            let advice = advice_on(&fs::read_to_string(&path).unwrap());
            faults.extend(advice.into_iter().map(|advice| format!("{}: {advice}", path.display())));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
