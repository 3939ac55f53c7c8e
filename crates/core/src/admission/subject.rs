//! Classifies an admission request by its object's kind, and by what the rule pack says becomes of that kind.

use super::review::Request;
use crate::base::Object;
use crate::base::names::PROBE;
use crate::rules::{Fate, Kind, Pack, Succession};

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// Our own dry run, which asks whether the webhook answers.
    Probe,
    /// A change of the provider's package.
    Provider,
    Crd(&'a Kind),
    /// A Secret or ConfigMap in which Helm stores a release.
    HelmRecord,
    /// An object in the old version of a kind that has two.
    OldVersion(&'a Kind),
    /// An object of a kind that is replaced by another, whether or not it has been moved to the new kind yet.
    Alias(Succession<'a>),
    /// An object of the kind that replaces another.
    Successor(Succession<'a>),
    /// An object of any other kind whose fields change within one API version.
    InPlace(&'a Kind),
    /// A Composition, or an object that no rule concerns.
    MaybeComposition,
}

impl<'a> Subject<'a> {
    pub fn of(pack: &'a Pack, request: &Request) -> Self {
        if request.dry_run && request.field_manager() == PROBE {
            return Self::Probe;
        }
        let object = request.reviewed_object();
        match (object.group(), object.kind()) {
            ("pkg.crossplane.io", "Provider") => Self::Provider,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                pack.kind_of_crd(object.name()).map_or(Self::MaybeComposition, Self::Crd)
            }
            ("", "Secret" | "ConfigMap") => Self::HelmRecord,
            _ => match pack.kind_of(object) {
                Some(kind) => Self::of_kind(pack, kind),
                None => Self::MaybeComposition,
            },
        }
    }

    /// The subject for an object of a kind that the pack lists.
    fn of_kind(pack: &'a Pack, kind: &'a Kind) -> Self {
        match pack.fate(kind) {
            Fate::NewVersion(_) => Self::OldVersion(kind),
            Fate::Replaced(succession) => Self::Alias(succession),
            Fate::InPlace => pack.succession_to(kind).map_or(Self::InPlace(kind), Self::Successor),
        }
    }
}
