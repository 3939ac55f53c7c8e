//! Reads an HCL expression as a JSON value. A computed part becomes a placeholder that holds its source text.

use hcl_edit::Span;
use hcl_edit::expr::{Expression, Object, ObjectKey};
use serde_json::{Map, Value};

use crate::documents::variables;
use crate::syntax::edit::{Entry, Form, Key, Layout, Node};

/// Returns the value, and a tree of its parts' positions in `file_text` for editing.
pub fn read(file_text: &str, expression: &Expression) -> (Value, Node) {
    let range = expression.span().unwrap_or_default();
    let written = &file_text[range.clone()];
    let (value, form) = match expression {
        Expression::String(text) => (text.as_str().into(), Form::Scalar),
        Expression::Null(_) | Expression::Bool(_) | Expression::Number(_) => {
            (serde_json::from_str(written).unwrap_or_else(|_| variables::expression(written)), Form::Scalar)
        }
        Expression::Array(items) => {
            let entry = |(value, node): (Value, Node)| {
                (value, Entry { range: node.range.clone(), key: None, value: node })
            };
            let (values, entries): (Vec<_>, _) =
                items.iter().map(|item| entry(read(file_text, item))).unzip();
            (values.into(), Form::List(Layout::Bracketed, entries))
        }
        Expression::Object(object) => {
            let (mut members, mut entries) = (Map::new(), Vec::new());
            for (key, value) in object {
                let range = key.span().unwrap_or_default();
                let name = name(key).unwrap_or(&file_text[range.clone()]).to_owned();
                let (value, node) = read(file_text, value.expr());
                members.insert(name.clone(), value);
                entries.push(Entry {
                    range: range.start..node.range.end,
                    key: Some(Key { name, range }),
                    value: node,
                });
            }
            (members.into(), Form::Map(Layout::Bracketed, entries))
        }
        _ => (variables::expression(written), Form::Scalar),
    };
    (value, Node { range, form, anchor: None })
}

/// The `apiVersion` and `kind` of an object that has both keys. A computed value is returned as null.
pub fn type_of(object: &Object) -> Option<Value> {
    let member = |wanted: &str| {
        let (_, value) = object.iter().find(|(key, _)| name(key) == Some(wanted))?;
        Some((wanted.to_owned(), Value::from(value.expr().as_str())))
    };
    ["apiVersion", "kind"].into_iter().map(member).collect()
}

fn name(key: &ObjectKey) -> Option<&str> {
    match key {
        ObjectKey::Ident(name) => Some(name.as_str()),
        ObjectKey::Expression(expression) => expression.as_str(),
    }
}
