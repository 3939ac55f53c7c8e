//! Converts the Kubernetes objects that are written as HCL object literals, at any depth. Each literal is read as JSON,
//! with placeholders for its computed parts, and goes through `convert_object`. The difference becomes a text edit.

use hcl_edit::Span;
use hcl_edit::expr::{Expression, Object as HclObject};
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
use crate::syntax::edit::{self, Node, Style, Syntax};

pub(super) fn convert(context: &Context<'_>, file_text: &str, body: &Body, convert_object: Convert) -> Pass {
    let position = Position::default();
    let mut visitor = ObjectVisitor { context, file_text, convert_object, pass: Pass::default(), position };
    visitor.visit_body(body);
    visitor.pass
}

struct ObjectVisitor<'s, 'a> {
    context: &'s Context<'a>,
    file_text: &'s str,
    convert_object: Convert,
    pass: Pass,
    position: Position,
}

/// What surrounds the expression that is being visited.
#[derive(Clone, Copy, Default)]
struct Position {
    /// Whether an enclosing object's conversion has covered the expression. That reaches through object and list
    /// literals only. In `{ a = [X], b = yamlencode(Y) }` it covers `X`, but sees only a placeholder for `b`.
    is_already_converted: bool,
    /// Whether it is in an argument of `merge`, whose other arguments may add any field.
    is_in_merge: bool,
}

impl Visit for ObjectVisitor<'_, '_> {
    fn visit_expr(&mut self, expression: &Expression) {
        let outer = self.position;
        let inner = match expression {
            // `merge` is shallow, so it adds nothing to the objects inside this one.
            Expression::Object(object) => Position {
                is_already_converted: outer.is_already_converted
                    || self.convert_if_kubernetes(object, expression),
                is_in_merge: false,
            },
            Expression::Array(_) => outer,
            Expression::FuncCall(call) if call.name.name.as_str() == "merge" => {
                Position { is_already_converted: false, is_in_merge: true }
            }
            Expression::HeredocTemplate(_) => {
                self.scan_heredoc(expression);
                Position { is_already_converted: false, ..outer }
            }
            _ => Position { is_already_converted: false, ..outer },
        };
        self.position = inner;
        visit::visit_expr(self, expression);
        self.position = outer;
    }
}

impl ObjectVisitor<'_, '_> {
    /// Converts `object` if it has an `apiVersion` and a `kind`. Returns whether the conversion found anything in it.
    fn convert_if_kubernetes(&mut self, object: &HclObject, expression: &Expression) -> bool {
        let Some(object_type) = literal::type_of(object) else { return false };
        self.report_if_uncheckable(&object_type, expression);
        self.convert_literal(expression)
    }

    /// Scans a heredoc as template text. Its old forms are reported, and not rewritten.
    fn scan_heredoc(&mut self, heredoc: &Expression) {
        let whole = heredoc.span().unwrap_or_default();
        for remark in scan::in_snippet(self.context, &self.file_text[whole.clone()]) {
            let inner = remark.byte_range.clone().unwrap_or_default();
            self.pass.remarks.push(remark.at_byte_range(whole.start + inner.start..whole.start + inner.end));
        }
    }

    /// Reports an object that cannot be fully checked: its `apiVersion` or `kind` is computed, or it is in a `merge`.
    fn report_if_uncheckable(&mut self, object_type: &Value, expression: &Expression) {
        let pack = self.context.pack;
        let has_api_version = !object_type["apiVersion"].is_null();
        let has_kind = !object_type["kind"].is_null();
        let message =
            if has_api_version && !has_kind && pack.kinds().any(|kind| kind.group == object_type.group()) {
                "This object's kind is computed."
            } else if has_kind && !has_api_version && pack.kinds().any(|kind| kind.name == object_type.kind())
            {
                "This object's apiVersion is computed."
            } else if self.position.is_in_merge && pack.kind_of(object_type).is_some() {
                "This object is merged with others, which may hold old forms."
            } else {
                return;
            };
        if let Some(finding) =
            self.context.unchecked_value_error(Location::default(), message.to_owned(), CHECK_RENDERED)
        {
            let range = expression.span().unwrap_or_default();
            self.pass.remarks.push(Remark::from(finding).at_byte_range(range));
        }
    }

    /// Converts one object literal. Returns whether the object had any remarks.
    fn convert_literal(&mut self, expression: &Expression) -> bool {
        let (old, node) = literal::read(self.file_text, expression);
        let mut new = old.clone();
        let remarks = (self.convert_object)(self.context, &mut new);
        if remarks.is_empty() {
            return false;
        }
        let is_blocked = remarks.iter().any(Remark::blocks_conversion);
        for remark in remarks {
            let (range, _) = node.find_or_nearest_ancestor(remark.finding.path.parts());
            self.pass.remarks.push(remark.at_byte_range(range));
        }
        if !is_blocked && new != old {
            self.add_splice(&node, &old, &new);
        }
        true
    }

    /// Adds the edit of `node` from `old` to `new`, if its text parses back to `new`. Otherwise adds a remark.
    fn add_splice(&mut self, node: &Node, old: &Value, new: &Value) {
        let style = Style::new(Syntax::Hcl, self.file_text);
        let splice = edit::splice(self.file_text, style, node, old, new);
        if reads_as(&splice.text, new) {
            self.pass.splices.push(splice);
        } else {
            let message = "The rewritten object would not read as the converted one.".to_owned();
            self.pass.remarks.push(unreadable(node.range.start, message, "Make the listed changes by hand."));
        }
    }
}

/// Whether `code` is an HCL expression with the value `expected`.
fn reads_as(code: &str, expected: &Value) -> bool {
    let Ok(expression) = parse_expr(code) else { return false };
    let (value, _) = literal::read(code, &expression);
    value == *expected
}
