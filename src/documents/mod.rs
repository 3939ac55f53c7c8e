//! Objects that embed or refer to the pack's kinds: Compositions, code, Kustomizations, roles, Usages and any other.
//! Literal values go through the engine. Paths and computed values are matched against the same rules.
//!
//! Uses `engine` and below. Start at [`convert`].

mod code;
mod composed;
mod composition;
mod context;
mod draft;
mod effect;
pub mod hcl;
pub mod kustomize;
mod managed;
pub mod mentions;
mod nested;
mod net;
pub mod overlay;
mod paths;
mod quoted;
mod rbac;
mod references;
mod remark;
mod silence;
mod spellings;
mod strings;
mod templates;
mod transforms;
mod understood;
mod variables;

use serde_json::Value;

pub use self::code::search;
pub use self::context::Context;
pub use self::draft::{Draft, Placed};
pub use self::paths::location;
pub use self::remark::Remark;
use self::remark::settle;
use self::remark::under;
use crate::base::Object;
use crate::engine::{Finding, Topic};
use crate::rules::Pack;
use crate::syntax::is_variable;

/// The old forms in a Composition or a `CompositionRevision`. Other objects have none.
///
/// An error is one that `convert` cannot rewrite. It is no reason to refuse the object.
pub fn findings(pack: &Pack, object: &Value) -> Vec<Finding> {
    if !composition::is_composition(object) {
        return Vec::new();
    }
    let remarks = composition::convert(&Context::new(pack), &mut object.clone());
    let found = remarks.into_iter().map(|remark| remark.finding);
    found.map(|it| if it.topic == Topic::Replaced { it } else { it.on(Topic::Other) }).collect()
}

/// Converts a document in place. An object in it changes whole, with all that it embeds, or not at all.
pub fn convert(context: &Context<'_>, document: &mut Value) -> Vec<Remark> {
    if let Some(at) = nested::list_in(document)
        && let Some(Value::Array(items)) = at.get_mut(document)
    {
        let convert_item = |(index, item)| under(&at.index(index), convert(context, item));
        return items.iter_mut().enumerate().flat_map(convert_item).collect();
    }
    if !nested::has_type(document) && !document.is_string() {
        return nested::convert_inside(context, document, convert);
    }
    let mut converted = document.clone();
    let mut remarks = convert_object(context, &mut converted);
    for remark in remarks.iter_mut().filter(|_| document.is_object()) {
        remark.object.get_or_insert_with(|| document.key());
    }
    if settle(&mut remarks) {
        *document = converted;
    }
    remarks
}

/// Converts as much as it can, even where a part needs a decision.
fn convert_object(context: &Context<'_>, object: &mut Value) -> Vec<Remark> {
    if let Value::String(text) = object {
        return strings::convert(context, text);
    }
    let context = &context.for_object(object);
    match context.pack.kind_of(object) {
        Some(kind) => managed::convert(context, kind, object),
        None if composition::is_composition(object) => composition::convert(context, object),
        None if references::is_usage(object) => references::usage(context, object),
        None if references::is_wrapper(object) => references::wrapper(context, object),
        None if rbac::is_role(object) => rbac::remarks(context, object),
        None => {
            let own = if is_variable(object.kind()) {
                context.computed_kind(object.group())
            } else {
                managed::misspelled_kind(context, object)
            };
            own.map(Remark::from)
                .into_iter()
                .chain(nested::convert_inside(context, object, convert_object))
                .collect()
        }
    }
}
