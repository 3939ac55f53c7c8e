//! Converts the strings that hold manifests or code.

use super::context::Context;
use super::quoted::{is_code, manifests};
use super::remark::Remark;
use super::{code, variables};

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
