//! Finds the Kubernetes objects in a Go template's outline that can be converted by editing their text.

use serde_json::{Value, json};

use super::outline::{Node, Outline, Role};
use crate::rules::{Kind, Pack};
use crate::syntax::yaml;

/// The keys under which a whole object can stand: in a `List`, and in a provider-kubernetes `Object`.
const EMBEDDING_KEYS: [&str; 2] = ["items", "manifest"];
/// The keys under which a Crossplane Usage refers to an object, by its `apiVersion` and `kind`.
const REFERENCE_KEYS: [&str; 2] = ["of", "by"];

/// The kind of `node`, if it is an object or a Usage's reference whose `apiVersion` and `kind` are literal and belong
/// to the rule pack.
pub fn kind_of<'a>(pack: &'a Pack, outline: &Outline<'_>, node: &Node) -> Option<&'a Kind> {
    let api_version = literal_member(outline, node, "apiVersion")?;
    let kind_name = literal_member(outline, node, "kind")?;
    let kind = pack.kind_of(&json!({"apiVersion": api_version, "kind": kind_name}))?;
    // Skip objects in a Composition's `base`: the patches that refer to their fields would have to change too.
    (is_object_or_reference(outline, node) && !is_in_base(outline, node)).then_some(kind)
}

/// The value of the member `key`, parsed as YAML. `None` unless the map has that key exactly once.
fn literal_member(outline: &Outline<'_>, map: &Node, key: &str) -> Option<Value> {
    let members: Vec<_> = outline.members(map, key).collect();
    let [member] = members[..] else { return None };
    yaml::parse(&outline.text[member.value.clone()]).ok()?.pop()
}

/// Whether `map` is a Usage's reference, or has a `spec` and stands where a whole object can.
fn is_object_or_reference(outline: &Outline<'_>, map: &Node) -> bool {
    // An entry of a list stands under the list's key.
    let keyed_node = if map.role == Role::ListEntry { &outline.nodes[map.parent] } else { map };
    match outline.key(keyed_node) {
        Some(key) if REFERENCE_KEYS.contains(&key) => true,
        Some(key) if !EMBEDDING_KEYS.contains(&key) => false,
        _ => outline.has_member(map, "spec"),
    }
}

/// Whether `node`, or a node around it, has the key `base`.
fn is_in_base(outline: &Outline<'_>, node: &Node) -> bool {
    if node.role == Role::Document {
        return false;
    }
    outline.key(node) == Some("base") || is_in_base(outline, &outline.nodes[node.parent])
}
