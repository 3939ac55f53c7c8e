//! Describes one resource of a Composition, so that the field paths in its patches can be matched against the pack (the
//! conversion rules). The result is an `Effect`: what the rules do to that path.
//!
//! The resource can be a managed resource itself (`kind`), hold one as its manifest (`has_manifest`), embed some
//! anywhere (`nested`), or come from code that does not show its kind (`candidates`).

use serde_json::Value;

use super::effect::{self, Effect};
use super::references::{DESIRED_MANIFEST, OBSERVED_MANIFEST, is_wrapper};
use super::{Context, nested, paths};
use crate::base::{Location, Part};
use crate::rules::Kind;

#[derive(Clone, Default)]
pub struct ComposedResource<'a> {
    /// The resource's kind before conversion, if the pack has rules for that kind.
    pub kind: Option<&'a Kind>,
    /// The resource's possible kinds, if code in an earlier pipeline step composes it.
    pub candidates: Vec<&'a Kind>,
    /// The managed resources embedded in this resource, for example in a Helm release's values.
    pub nested: Vec<(Location, &'a Kind)>,
    /// Whether the resource is a provider-kubernetes `Object`. Then `kind` is the kind of its manifest.
    pub has_manifest: bool,
    /// The resource's `base` before conversion. `new_base` is the same after conversion.
    pub old_base: Value,
    pub new_base: Value,
}

impl<'a> ComposedResource<'a> {
    /// Describes a resource that code composes, and that may have any of these kinds.
    pub fn one_of(candidates: Vec<&'a Kind>) -> Self {
        Self { candidates, ..Self::default() }
    }

    pub fn of(context: &Context<'a>, old_base: Value, new_base: Value) -> Self {
        let has_manifest = is_wrapper(&old_base);
        let object = if has_manifest {
            Location::from_keys(&DESIRED_MANIFEST).get(&old_base)
        } else {
            Some(&old_base)
        };
        let kind = object.and_then(|object| context.pack.kind_of(object));
        let nested = if kind.is_some() { Vec::new() } else { nested::managed_resources(context, &old_base) };
        Self { kind, candidates: Vec::new(), nested, has_manifest, old_base, new_base }
    }

    /// Splits a path into the prefix that leads to the managed resource, and the rest. None if the resource has a
    /// manifest, and the path does not lead into it.
    pub fn split_at_managed<'p>(&self, path: &'p [Part]) -> Option<(&'p [Part], &'p [Part])> {
        if !self.has_manifest {
            return Some((&[], path));
        }
        for keys in [DESIRED_MANIFEST, OBSERVED_MANIFEST] {
            if path.starts_with(Location::from_keys(&keys).parts()) {
                return Some(path.split_at(keys.len()));
            }
        }
        None
    }

    pub fn effect(&self, context: &Context<'a>, path: &str) -> Option<Effect<'a>> {
        self.effect_at(context, &paths::parse(path)?)
    }

    /// What the rules do to `path`, which starts at the root of `base`. None if they do not affect it.
    pub fn effect_at(&self, context: &Context<'a>, path: &[Part]) -> Option<Effect<'a>> {
        if let Some((at, kind)) = self.nested.iter().find(|(at, _)| path.starts_with(at.parts())) {
            let effect = effect::on_path(context.pack, kind, &path[at.parts().len()..]);
            return effect.map(|effect| effect.with_path_prefix(at.parts()));
        }
        let (prefix, inner) = self.split_at_managed(path)?;
        let mut kinds = self.kind.iter().chain(&self.candidates);
        kinds
            .find_map(|kind| effect::on_path(context.pack, kind, inner))
            .map(|effect| effect.with_path_prefix(prefix))
    }
}
