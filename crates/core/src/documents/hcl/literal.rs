//! Reads an HCL expression as a JSON value. A computed part becomes a placeholder that holds its source text.

use hcl_edit::Span;
use hcl_edit::expr::{Array, Expression, Object, ObjectKey};
use serde_json::{Map, Value};

use crate::documents::variables;
use crate::syntax::edit::{Entry, Key, Layout, Node, NodeKind};

/// Returns the value, and a tree of its parts' positions in `file_text` for editing.
pub fn read(file_text: &str, expression: &Expression) -> (Value, Node) {
    let range = expression.span().unwrap_or_default();
    let code = &file_text[range.clone()];
    let (value, form) = match expression {
        Expression::String(text) => (text.as_str().into(), NodeKind::Scalar),
        Expression::Null(_) | Expression::Bool(_) | Expression::Number(_) => {
            (serde_json::from_str(code).unwrap_or_else(|_| variables::expression(code)), NodeKind::Scalar)
        }
        Expression::Array(array) => read_array(file_text, array),
        Expression::Object(object) => read_object(file_text, object),
        _ => (variables::expression(code), NodeKind::Scalar),
    };
    (value, Node { range, kind: form, anchor: None })
}

fn read_array(file_text: &str, array: &Array) -> (Value, NodeKind) {
    let mut values = Vec::new();
    let mut entries = Vec::new();
    for item in array {
        let (value, node) = read(file_text, item);
        values.push(value);
        entries.push(Entry { range: node.range.clone(), key: None, value: node });
    }
    (Value::Array(values), NodeKind::List(Layout::Bracketed, entries))
}

fn read_object(file_text: &str, object: &Object) -> (Value, NodeKind) {
    let mut members = Map::new();
    let mut entries = Vec::new();
    for (key, member) in object {
        let key_range = key.span().unwrap_or_default();
        // A computed key is known by its source text.
        let name = literal_name(key).unwrap_or(&file_text[key_range.clone()]).to_owned();
        let (value, node) = read(file_text, member.expr());
        members.insert(name.clone(), value);
        let range = key_range.start..node.range.end;
        entries.push(Entry { range, key: Some(Key { name, range: key_range }), value: node });
    }
    (Value::Object(members), NodeKind::Map(Layout::Bracketed, entries))
}

/// The `apiVersion` and `kind` of an object that has both keys. A computed value is returned as null.
pub fn type_of(object: &Object) -> Option<Value> {
    let mut object_type = Map::new();
    for name in ["apiVersion", "kind"] {
        let (_, member) = object.iter().find(|(key, _)| literal_name(key) == Some(name))?;
        object_type.insert(name.to_owned(), Value::from(member.expr().as_str()));
    }
    Some(Value::Object(object_type))
}

/// The key's name. None if it is computed.
fn literal_name(key: &ObjectKey) -> Option<&str> {
    match key {
        ObjectKey::Ident(name) => Some(name.as_str()),
        ObjectKey::Expression(expression) => expression.as_str(),
    }
}
