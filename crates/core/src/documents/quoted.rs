//! Decides whether a string value inside a document, such as a ConfigMap entry, holds manifests, code, or neither.
//! Manifests are parsed and converted. Code is only scanned, which means searched as text for old kinds and fields.

use serde_json::Value;

use super::context::Context;
use super::scan::Coverage;
use super::{mentions, nested, paths};
use crate::base::Location;
use crate::syntax::{ParsedYaml, is_map_or_list};

/// Parses `text` if it holds manifests. Much code is also valid YAML, so the text must contain a Kubernetes object.
pub fn parse_manifests(context: &Context<'_>, text: &str) -> Option<ParsedYaml> {
    if !text.contains("apiVersion") || !mentions::names_any_group(context.pack, text) {
        return None;
    }
    let parsed = ParsedYaml::parse(text).ok()?;
    let has_manifests =
        parsed.documents.iter().any(|document| is_map_or_list(document) && has_objects(context, document));
    has_manifests.then_some(parsed)
}

/// Whether the document contains a Kubernetes object, either as a map or inside one of its strings.
fn has_objects(context: &Context<'_>, document: &Value) -> bool {
    let root = Location::default();
    nested::maps(document, &root).iter().any(|(_, map)| nested::has_type(map))
        || paths::strings(document, &root).iter().any(|(_, text)| parse_manifests(context, text).is_some())
}

/// Whether to scan `text` as code. A single line is left to the scan of the enclosing text, which has more context.
pub fn is_code(context: &Context<'_>, text: &str) -> bool {
    text.trim_end().contains('\n') && context.may_have_findings_in(text)
}

/// How much of the string conversion reads, so that the scan of the enclosing text can skip that much.
pub fn coverage(context: &Context<'_>, text: &str) -> Option<Coverage> {
    if parse_manifests(context, text).is_some() {
        return Some(Coverage::Whole);
    }
    (is_code(context, text) && !context.kinds_named_in(text).is_empty()).then_some(Coverage::FieldNamesOnly)
}
