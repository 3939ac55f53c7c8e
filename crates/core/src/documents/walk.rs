//! Traverses a document, and passes each Kubernetes object or string to the module that converts it.
//! Start at `convert`.

use serde_json::Value;

use super::context::Context;
use super::draft::Draft;
use super::remark::{Remark, mark_fixable, prefix_paths};
use super::{composition, hcl, managed, nested, quoted, rbac, references, scan, variables};
use crate::base::Object;
use crate::findings::{Finding, Topic};
use crate::rules::Pack;
use crate::syntax::is_variable;

/// The findings about old kinds and fields in a Composition or a `CompositionRevision`. Other objects give none.
///
/// A finding is an error if `convert` cannot fix it. That is no reason to reject the object.
pub fn findings(pack: &Pack, object: &Value) -> Vec<Finding> {
    if !composition::is_composition(object) {
        return Vec::new();
    }
    let remarks = composition::convert(&Context::new(pack), &mut object.clone(), convert_object);
    let mut old_forms = Vec::new();
    for Remark { finding, .. } in remarks {
        match finding.topic {
            // "This does not say which live resource it is" only accompanies a change of kind, which is reported too.
            Topic::NoExternalName => {}
            // A replaced kind keeps its topic. All other findings are reported without a special one.
            Topic::Replaced => old_forms.push(finding),
            _ => old_forms.push(finding.with_topic(Topic::Other)),
        }
    }
    old_forms
}

/// Converts a document in place. An object in it changes whole, with all that it embeds, or not at all.
pub fn convert(context: &Context<'_>, document: &mut Value) -> Vec<Remark> {
    if let Some(at) = nested::list_in(document)
        && let Some(Value::Array(items)) = at.get_mut(document)
    {
        let mut remarks = Vec::new();
        for (index, item) in items.iter_mut().enumerate() {
            remarks.extend(prefix_paths(&at.index(index), convert(context, item)));
        }
        return remarks;
    }
    // Plain data, such as Helm values. Each object or string in it is converted independently of the others.
    if !nested::has_type(document) && !document.is_string() {
        return nested::convert_inside(context, document, convert);
    }
    let mut converted = document.clone();
    let mut remarks = convert_object(context, &mut converted);
    if document.is_object() {
        for remark in &mut remarks {
            remark.object.get_or_insert_with(|| document.key());
        }
    }
    // Keep the converted copy only if no remark blocks the conversion.
    let is_convertible = mark_fixable(&mut remarks);
    if is_convertible {
        *document = converted;
    }
    remarks
}

/// Converts one object or string as far as possible, even if a part has an error. The caller may discard the result.
pub(super) fn convert_object(context: &Context<'_>, object: &mut Value) -> Vec<Remark> {
    if let Value::String(text) = object {
        return convert_string(context, text);
    }
    let context = &context.for_object(object);
    if let Some(kind) = context.pack.kind_of(object) {
        if context.defers(kind) { Vec::new() } else { managed::convert(context, kind, object) }
    } else if composition::is_composition(object) {
        composition::convert(context, object, convert_object)
    } else if references::is_usage(object) {
        references::convert_usage(context, object)
    } else if references::is_wrapper(object) {
        references::convert_wrapper(context, object, convert_object)
    } else if rbac::is_role(object) {
        rbac::missing_grants(context, object)
    } else {
        convert_other_object(context, object)
    }
}

/// Checks the kind of an object that no module knows, and converts the objects and strings that it embeds.
fn convert_other_object(context: &Context<'_>, object: &mut Value) -> Vec<Remark> {
    let kind_finding = if is_variable(object.kind()) {
        context.computed_kind_error(object.group())
    } else {
        managed::misspelled_kind(context, object)
    };
    let mut remarks = Vec::new();
    remarks.extend(kind_finding.map(Remark::from));
    remarks.extend(nested::convert_inside(context, object, convert_object));
    remarks
}

/// Converts the manifests in a string. If the string holds code instead, it is only searched.
fn convert_string(context: &Context<'_>, text: &mut String) -> Vec<Remark> {
    // This string is the placeholder for an HCL expression. The `hcl` module visits the objects in expressions.
    if context.in_hcl && variables::as_expression(text).is_some() {
        return Vec::new();
    }
    if let Some(yaml) = quoted::parse_manifests(context, text) {
        Draft::of(&yaml, |document| convert(context, document)).rewrite_embedded_yaml(context, &yaml, text)
    } else if quoted::is_code(context, text) {
        scan::in_code(context, text)
    } else if text.contains("apiVersion") {
        scan::in_snippet(context, text)
    } else {
        Vec::new()
    }
}

/// The new text of an HCL file, if it converts, and the remarks about it.
pub fn convert_hcl_file(context: &Context<'_>, text: &str) -> (Option<String>, Vec<Remark>) {
    hcl::convert_file(context, text, convert_object)
}
