//! Strings that hold manifests or code.

use serde_json::Value;

use super::context::Context;
use super::net::Extent;
use super::remark::Remark;
use super::{code, mentions, nested, variables};
use crate::base::Location;
use crate::syntax::Sheet;

/// Much code happens to be valid YAML, but only manifests have objects in them.
fn manifests(context: &Context<'_>, text: &str) -> Option<Sheet> {
    (text.contains("apiVersion") && mentions::names_any_group(context.pack, text)).then_some(())?;
    let has_objects = |document: &Value| {
        nested::maps(document, &Location::default()).iter().any(|(_, map)| nested::has_type(map))
    };
    Sheet::parse(text).ok().filter(|sheet| sheet.documents.iter().any(has_objects))
}

/// A single line is left to the search of the text around it, which sees what stands beside it.
fn is_code(context: &Context<'_>, text: &str) -> bool {
    text.trim_end().contains('\n') && mentions::concerns(context.pack, text)
}

/// How much of the string [`convert`] looks at.
pub fn extent(context: &Context<'_>, text: &str) -> Option<Extent> {
    if manifests(context, text).is_some() {
        return Some(Extent::Whole);
    }
    (is_code(context, text) && !context.kinds_named_in(text).is_empty()).then_some(Extent::Fields)
}

pub fn convert(context: &Context<'_>, text: &mut String) -> Vec<Remark> {
    // The objects in an expression are visited as HCL.
    if context.in_hcl && variables::as_expression(text).is_some() {
        return Vec::new();
    }
    let Some(sheet) = manifests(context, text) else {
        return if is_code(context, text) {
            code::search(context, text)
        } else {
            code::search_line(context, text)
        };
    };
    super::Draft::of(&sheet, |document| super::convert(context, document)).edit_string(context, &sheet, text)
}
