//! Objects that embed or refer to the pack's kinds: Compositions, code, Kustomizations, roles and Usages.
//! Literal values go through the engine. Paths and computed values are matched against the same rules.
//!
//! Uses `engine` and below. Start at [`convert`].

mod composed;
mod composition;
mod context;
mod effect;
pub mod hcl;
pub mod kustomize;
mod managed;
mod paths;
mod rbac;
mod references;
mod remark;
pub mod templates;
mod transforms;

use serde_json::Value;

pub use self::context::Context;
pub use self::paths::location;
use self::remark::under;
pub use self::remark::{Remark, settle};
use crate::base::{Location, Object};
use crate::engine::{Finding, Topic};
use crate::rules::Pack;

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

/// Converts a document in place. An object in it changes whole or, if it needs a decision, not at all.
pub fn convert(context: &Context<'_>, document: &mut Value) -> Vec<Remark> {
    let is_list = document.kind().ends_with("List") && document["items"].is_array();
    let at = Location::from_keys(if is_list { &["items"] } else { &[] });
    if let Some(Value::Array(items)) = at.get_mut(document) {
        let convert_item = |(index, item)| under(&at.index(index), convert(context, item));
        return items.iter_mut().enumerate().flat_map(convert_item).collect();
    }
    let mut converted = document.clone();
    let mut remarks = convert_object(&context.for_object(document), &mut converted);
    for remark in &mut remarks {
        remark.object = Some(document.key());
    }
    if settle(&mut remarks) {
        *document = converted;
    }
    remarks
}

/// Converts as much as it can, even where a part needs a decision.
fn convert_object(context: &Context<'_>, object: &mut Value) -> Vec<Remark> {
    match context.pack.kind_of(object) {
        Some(kind) => managed::convert(context, kind, object),
        None if composition::is_composition(object) => composition::convert(context, object),
        None if references::is_usage(object) => references::usage(context, object),
        None if references::is_wrapper(object) => references::wrapper(context, object),
        None if rbac::is_role(object) => rbac::remarks(context, object),
        None if kustomize::is_kustomization(object) => kustomize::remarks(context, object),
        None if object.kind().contains('{') => {
            context.computed_kind(object.group()).map(Remark::from).into_iter().collect()
        }
        None => managed::misspelled_kind(context, object).map(Remark::from).into_iter().collect(),
    }
}
