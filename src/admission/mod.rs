//! What the webhooks answer. A request is classified once, converted, guarded and answered.
//!
//! Uses `bridge`, `documents`, `handover` and below. Start at [`Admission::decide`].

mod aliases;
mod compositions;
mod conversion;
mod fields;
mod fitting;
mod gate;
mod guards;
mod known;
mod marks;
mod previews;
pub mod registration;
mod releases;
mod review;
pub mod sources;

#[cfg(test)]
mod tests;

use clap::ValueEnum;
use serde_json::Value;

pub use self::conversion::ConversionReview;
pub use self::gate::{Gate, against_downgrade, against_upgrade};
pub use self::known::Known;
use self::review::Operation;
pub use self::review::{Request, Review, Verdict};
use crate::base::Object;
use crate::base::names::PROBE;
use crate::rules::{Fate, Kind, Pack, Succession};

/// The refusal that tells a probe that the webhook was reached.
pub const PROBE_ANSWER: &str = "the probe reached the webhook";

/// What to do with a removed field that a request sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum RemovedFields {
    /// Refuse the request, and show the fix
    Reject,
    /// Convert or drop the field, with a warning
    Convert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Mutate,
    Validate,
}

pub struct Admission<'a> {
    pub pack: &'a Pack,
    pub known: &'a Known,
    pub removed_fields: RemovedFields,
    pub deletion_protection: bool,
    /// The UIDs of composites that the Composition under review does not reach.
    pub not_following: &'a [String],
    /// The objects of [`Needs::current`] that exist.
    pub current: &'a [Value],
}

/// What a request is about.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Probe,
    Crd(&'a Kind),
    HelmRelease,
    OldVersion(&'a Kind),
    Alias(Succession<'a>),
    Successor(Succession<'a>),
    InPlace(&'a Kind),
    /// A Composition, or something that is none of our business.
    Other,
}

impl<'a> Subject<'a> {
    fn of(pack: &'a Pack, request: &Request) -> Self {
        let object = request.subject();
        let of_pack = |kind| match pack.fate(kind) {
            Fate::NewVersion(_) => Self::OldVersion(kind),
            Fate::Replaced(succession) => Self::Alias(succession),
            Fate::InPlace => pack.succession_to(kind).map_or(Self::InPlace(kind), Self::Successor),
        };
        match (object.group(), object.kind()) {
            _ if request.dry_run && request.field_manager() == PROBE => Self::Probe,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                pack.kind_of_crd(object.name()).map_or(Self::Other, Self::Crd)
            }
            ("", "Secret" | "ConfigMap") => Self::HelmRelease,
            _ => pack.kind_of(object).map_or(Self::Other, of_pack),
        }
    }
}

/// The views that an answer would rest on, and that have to be current for it.
#[derive(Default)]
pub struct Needs<'a> {
    pub crds: Vec<&'a Kind>,
    pub objects: Vec<&'a Kind>,
    /// Objects to read whole and at this moment, by their kind and name.
    pub current: Vec<(Kind, String)>,
}

impl<'a> Needs<'a> {
    pub fn of(pack: &'a Pack, known: &Known, hook: Hook, request: &Request) -> Self {
        let is_guarded = hook == Hook::Validate && !request.writes_status();
        match Subject::of(pack, request) {
            subject @ (Subject::Alias(it) | Subject::Successor(it)) if is_guarded => {
                let other = if matches!(subject, Subject::Alias(_)) { it.new } else { it.old };
                let counterpart = guards::needs_counterpart(known, it, request)
                    .then(|| (other.clone(), request.object.name().to_owned()));
                // A sweep claims nothing, and must not wait for a list that queues behind it.
                let objects =
                    if guards::claims_resource(request) { vec![it.old, it.new] } else { Vec::new() };
                Self { crds: vec![it.new, it.old], objects, current: Vec::from_iter(counterpart) }
            }
            Subject::Crd(kind) if is_guarded => {
                Self { crds: vec![kind], objects: vec![kind], current: Vec::new() }
            }
            Subject::Successor(Succession { new: kind, .. })
            | Subject::InPlace(kind)
            | Subject::OldVersion(kind) => Self { crds: vec![kind], ..Self::default() },
            Subject::HelmRelease => {
                let aliases = releases::aliases(pack, known, request);
                let successors =
                    aliases.map(|(succession, alias)| (succession.new.clone(), alias.name().to_owned()));
                Self { current: successors.collect(), ..Self::default() }
            }
            // These fail open, or put back only what the stored object had.
            Subject::Probe | Subject::Crd(_) | Subject::Alias(_) | Subject::Other => Self::default(),
        }
    }
}

impl Admission<'_> {
    pub fn decide(&self, hook: Hook, request: &Request) -> Verdict {
        let subject = Subject::of(self.pack, request);
        let converted = self.convert_subject(hook, subject, request);
        self.guard(hook, subject, request).unwrap_or(converted)
    }

    fn current(&self, kind: &Kind, name: &str) -> Option<&Value> {
        self.current.iter().find(|object| kind.is_kind_of(object) && object.name() == name)
    }

    fn convert_subject(&self, hook: Hook, subject: Subject<'_>, request: &Request) -> Verdict {
        match subject {
            Subject::Crd(kind) if hook == Hook::Mutate && request.operation != Operation::Delete => {
                self.bridge(kind, request)
            }
            Subject::Probe | Subject::Crd(_) => Verdict::default(),
            Subject::HelmRelease => releases::review(self, request),
            Subject::OldVersion(kind) => self.old_version(hook, kind, request),
            Subject::Alias(succession) => aliases::convert(self, hook, succession, request),
            Subject::Successor(succession) => {
                let mut verdict = fields::convert(self, hook, succession.new, request);
                verdict.object.iter_mut().for_each(|it| marks::keep_successor(self, succession, request, it));
                verdict
            }
            Subject::InPlace(kind) => fields::convert(self, hook, kind, request),
            Subject::Other => self.warn_of_old_forms(&request.object),
        }
    }

    /// The refusal that stands above whatever conversion has found.
    fn guard(&self, hook: Hook, subject: Subject<'_>, request: &Request) -> Option<Verdict> {
        let deletes = request.operation == Operation::Delete;
        let refusal = match subject {
            Subject::Other => return compositions::guard(self, request),
            Subject::Probe => Some(PROBE_ANSWER.to_owned()),
            _ if hook == Hook::Mutate || request.writes_status() => None,
            Subject::Crd(kind) => deletes.then(|| guards::crd_deletion(self, kind))?,
            Subject::Alias(it) | Subject::Successor(it) => {
                (!deletes).then(|| guards::write(self, it, request))?
            }
            Subject::HelmRelease | Subject::OldVersion(_) | Subject::InPlace(_) => None,
        };
        refusal.map(Verdict::deny)
    }

    /// What a Composition composes is converted or refused when it is written.
    fn warn_of_old_forms(&self, composition: &Value) -> Verdict {
        let findings = crate::documents::findings(self.pack, composition);
        let warnings = findings.iter().map(|finding| review::warning("", finding)).collect();
        Verdict { warnings, findings, ..Verdict::default() }
    }

    fn bridge(&self, kind: &Kind, request: &Request) -> Verdict {
        match crate::bridge::bridged_over(self.pack, kind, &request.object, request.stored()) {
            Ok((bridged, warnings)) => Verdict { object: Some(bridged), warnings, ..Verdict::default() },
            // Refusing would leave the provider without CRDs, and the later release's bridge is in this one.
            Err(unreadable) => {
                Verdict { warnings: vec![format!("the mark {unreadable}")], ..Verdict::default() }
            }
        }
    }
}
