//! Finds the Kubernetes objects written as HCL object literals, at any depth, and converts them by text edits.

use hcl_edit::Span;
use hcl_edit::expr::{Expression, FuncCall};
use hcl_edit::parser::parse_expr;
use hcl_edit::structure::Body;
use hcl_edit::visit::{self, Visit};
use serde_json::Value;

use super::literal;
use super::pass::{Pass, unreadable};
use crate::base::{Location, Object};
use crate::documents::context::CHECK_RENDERED;
use crate::documents::nested::Convert;
use crate::documents::{Context, Remark, scan};
use crate::syntax::edit::{self, Style, Syntax};

pub(super) fn convert(context: &Context<'_>, file_text: &str, body: &Body, convert_object: Convert) -> Pass {
    let mut bodies = Bodies {
        context,
        file_text,
        convert_object,
        pass: Pass::default(),
        in_literal: false,
        in_merge: false,
    };
    bodies.visit_body(body);
    bodies.pass
}

struct Bodies<'s, 'a> {
    context: &'s Context<'a>,
    file_text: &'s str,
    convert_object: Convert,
    pass: Pass,
    /// Inside an object that was converted whole, with no expression between it and here.
    in_literal: bool,
    /// Inside the arguments of `merge`, which may add any field.
    in_merge: bool,
}

impl Visit for Bodies<'_, '_> {
    fn visit_expr(&mut self, expression: &Expression) {
        let outer = (self.in_literal, self.in_merge);
        match expression {
            Expression::Object(object) => {
                if !self.in_literal
                    && let Some(object_type) = literal::type_of(object)
                {
                    self.check_type(&object_type, expression);
                    self.in_literal = self.convert(expression);
                }
                self.in_merge = false;
            }
            Expression::Array(_) => {}
            Expression::HeredocTemplate(_) => self.search(expression),
            _ => self.in_literal = false,
        }
        visit::visit_expr(self, expression);
        (self.in_literal, self.in_merge) = outer;
    }

    fn visit_func_call(&mut self, call: &FuncCall) {
        self.in_merge |= call.name.name.as_str() == "merge";
        visit::visit_func_call(self, call);
    }
}

impl Bodies<'_, '_> {
    /// Scans a heredoc as template text. Its old forms are reported, and not rewritten.
    fn search(&mut self, heredoc: &Expression) {
        self.in_literal = false;
        let whole = heredoc.span().unwrap_or_default();
        for remark in scan::in_snippet(self.context, &self.file_text[whole.clone()]) {
            let inner = remark.within.clone().unwrap_or_default();
            self.pass.remarks.push(remark.in_code(whole.start + inner.start..whole.start + inner.end));
        }
    }

    /// Reports an object that cannot be fully checked: its `apiVersion` or `kind` is computed, or it is in a `merge`.
    fn check_type(&mut self, object_type: &Value, expression: &Expression) {
        let pack = self.context.pack;
        let message = match (object_type["apiVersion"].is_null(), object_type["kind"].is_null()) {
            (false, true) if pack.kinds().any(|kind| kind.group == object_type.group()) => {
                "This object's kind is computed."
            }
            (true, false) if pack.kinds().any(|kind| kind.name == object_type.kind()) => {
                "This object's apiVersion is computed."
            }
            _ if self.in_merge && pack.kind_of(object_type).is_some() => {
                "This object is merged with others, which may hold old forms."
            }
            _ => return,
        };
        let finding = self.context.unchecked(Location::default(), message.to_owned(), CHECK_RENDERED);
        self.pass.remarks.extend(
            finding.map(|finding| Remark::from(finding).in_code(expression.span().unwrap_or_default())),
        );
    }

    /// Converts one object literal, and keeps the edit only if it parses back to the converted value. Returns whether
    /// the object had any remarks.
    fn convert(&mut self, expression: &Expression) -> bool {
        let (old, node) = literal::read(self.file_text, expression);
        let mut new = old.clone();
        let remarks = (self.convert_object)(self.context, &mut new);
        if remarks.is_empty() {
            return false;
        }
        let is_blocked = remarks.iter().any(Remark::blocks);
        self.pass.remarks.extend(remarks.into_iter().map(|remark| {
            let (range, _) = node.locate(remark.finding.path.parts());
            remark.in_code(range)
        }));
        if !is_blocked && new != old {
            let splice =
                edit::splice(self.file_text, Style::new(Syntax::Hcl, self.file_text), &node, &old, &new);
            if parse_expr(&splice.text).is_ok_and(|edited| literal::read(&splice.text, &edited).0 == new) {
                self.pass.splices.push(splice);
            } else {
                let message = "The rewritten object would not read as the converted one.".to_owned();
                self.pass.remarks.push(unreadable(
                    node.range.start,
                    message,
                    "Make the listed changes by hand.",
                ));
            }
        }
        true
    }
}
