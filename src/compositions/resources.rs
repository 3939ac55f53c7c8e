//! Patch-and-transform resources, in a function's input or in a legacy Composition.

use std::collections::HashMap;

use serde_json::Value;

use super::effect::{self, Effect};
use super::paths::{self, entries_mut};
use super::references::{MANIFESTS, is_wrapper};
use super::remark::under;
use super::{Context, Remark, convert_object, managed, patch_sets, patches, reads};
use crate::crossplane::EXTERNAL_NAME;
use crate::engine::Topic;
use crate::object::text;
use crate::path::{Location, Part};
use crate::rules::Kind;
use crate::text::inline_str;

/// What earlier steps composed. A resource without a base patches one of those.
#[derive(Default)]
pub struct Earlier<'a> {
    by_name: HashMap<String, Composed<'a>>,
    /// Kinds that code composes, under names that cannot be known.
    pub in_code: Vec<&'a Kind>,
}

/// The resource that paths lead into.
#[derive(Clone, Default)]
pub struct Composed<'a> {
    /// Its kind before conversion, if the pack has rules for it.
    pub kind: Option<&'a Kind>,
    /// What it may be, where earlier code decides.
    pub candidates: Vec<&'a Kind>,
    /// It stands inside a provider-kubernetes Object.
    wrapped: bool,
    pub old_base: Value,
    pub new_base: Value,
}

impl<'a> Composed<'a> {
    pub fn one_of(candidates: Vec<&'a Kind>) -> Self {
        Self { candidates, ..Self::default() }
    }

    pub fn of(context: &Context<'a>, old_base: Value, new_base: Value) -> Self {
        let wrapped = is_wrapper(&old_base);
        let object =
            if wrapped { Location::from_keys(&MANIFESTS[0]).get(&old_base) } else { Some(&old_base) };
        let kind = object.and_then(|object| context.pack.kind_of(object));
        Self { kind, candidates: Vec::new(), wrapped, old_base, new_base }
    }

    /// Splits a path into the way to the managed resource and the way inside it.
    pub fn split<'p>(&self, path: &'p [Part]) -> Option<(&'p [Part], &'p [Part])> {
        if !self.wrapped {
            return Some((&[], path));
        }
        let leads_in = MANIFESTS.iter().any(|keys| path.starts_with(Location::from_keys(keys).parts()));
        leads_in.then(|| path.split_at(MANIFESTS[0].len()))
    }

    pub fn effect(&self, context: &Context<'a>, path: &str) -> Option<Effect<'a>> {
        self.effect_at(context, &paths::parse(path)?)
    }

    pub fn effect_at(&self, context: &Context<'a>, path: &[Part]) -> Option<Effect<'a>> {
        let (prefix, inner) = self.split(path)?;
        let mut kinds = self.kind.iter().chain(&self.candidates);
        kinds.find_map(|kind| effect::of(context.pack, kind, inner)).map(|effect| effect.inside(prefix))
    }
}

pub fn convert<'a>(context: &Context<'a>, input: &mut Value, earlier: &mut Earlier<'a>) -> Vec<Remark> {
    let sets = input["patchSets"].clone();
    let (mut remarks, mut users) = (Vec::new(), Vec::new());
    for (at, resource) in entries_mut(input, "resources") {
        let name = text(&resource["name"]).to_owned();
        let (composed, mut found) = convert_base(context, resource, &name, earlier);
        forgive_patched(context, &composed, resource, &sets, &mut found);
        found.extend(reads::convert(context, &composed, resource));
        earlier.by_name.insert(name.clone(), composed.clone());
        let title = if name.is_empty() { at.to_string() } else { format!("Resource {}", inline_str(&name)) };
        remarks.extend(under(&at, found).into_iter().map(|remark| remark.about(&title)));
        users.push((at, title, composed));
    }
    // Sets come first, so that dropping a patch cannot shift the place of a reference to one.
    remarks.extend(patch_sets::convert(context, input, &users));
    for (at, title, composed) in &users {
        let found = at.get_mut(input).map(|resource| patches::convert_all(context, composed, resource));
        remarks.extend(under(at, found.unwrap_or_default()).into_iter().map(|remark| remark.about(title)));
    }
    remarks
}

fn convert_base<'a>(
    context: &Context<'a>,
    resource: &mut Value,
    name: &str,
    earlier: &Earlier<'a>,
) -> (Composed<'a>, Vec<Remark>) {
    let Some(base) = resource.get_mut("base").filter(|base| base.is_object()) else {
        let from_code = || Composed::one_of(earlier.in_code.clone());
        return (earlier.by_name.get(name).cloned().unwrap_or_else(from_code), Vec::new());
    };
    let old_base = base.clone();
    let remarks = under(&Location::from_keys(&["base"]), convert_object(context, base));
    (Composed::of(context, old_base, base.clone()), remarks)
}

/// A base lacks what its patches fill in, which is no cause for a warning.
fn forgive_patched<'a>(
    context: &Context<'a>,
    composed: &Composed<'a>,
    resource: &Value,
    sets: &Value,
    remarks: &mut Vec<Remark>,
) {
    let Some(kind) = composed.kind else { return };
    let expanded = patch_sets::expanded(resource, sets);
    let new_path =
        |path| composed.effect(context, path).map(|effect| effect.new_path).or_else(|| paths::parse(path));
    let supplied: Vec<_> = expanded.filter_map(patches::written_path).filter_map(new_path).collect();
    let manifest = Location::from_keys(if composed.wrapped { &MANIFESTS[0] } else { &[] });
    managed::forgive_supplied(
        context,
        kind,
        manifest.get(&composed.new_base).unwrap_or(&Value::Null),
        &supplied,
        remarks,
    );
    if supplied.iter().any(|path| path.last() == Some(&paths::key(EXTERNAL_NAME))) {
        remarks.retain(|remark| remark.finding.topic != Topic::NoIdentity);
    }
}
