//! What the webhooks answer. No I/O: everything that a decision needs is in [`Known`].

mod aliases;
mod conversion;
mod fields;
mod guards;
mod marks;
mod patch;
pub mod registration;
mod releases;
mod review;
mod sent;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use clap::ValueEnum;
use serde_json::Value;

pub use self::conversion::ConversionReview;
use self::review::Operation;
pub use self::review::{Request, Review, Verdict};
use crate::names::PROBE;
use crate::object::Object;
use crate::rules::{Kind, Pack};
use crate::schema::{self, Crds};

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

/// The server's caches.
#[derive(Clone, Debug, Default)]
pub struct Known {
    pub crds: Crds,
    /// Summaries by name: of every old object, and of the new ones that we made or a composite composed.
    pub objects: HashMap<Kind, HashMap<String, Value>>,
}

impl Known {
    pub fn of(&self, kind: &Kind) -> impl Iterator<Item = &Value> + use<'_> {
        self.objects.get(kind).into_iter().flat_map(HashMap::values)
    }

    pub fn get(&self, kind: &Kind, name: &str) -> Option<&Value> {
        self.objects.get(kind)?.get(name)
    }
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
}

impl Admission<'_> {
    pub fn decide(&self, hook: Hook, request: &Request) -> Verdict {
        if request.dry_run && request.field_manager() == PROBE {
            return Verdict::deny(PROBE_ANSWER);
        }
        let subject = request.subject();
        if subject.kind() == "CustomResourceDefinition" && subject.group() == "apiextensions.k8s.io" {
            return self.crd(hook, request);
        }
        if subject.kind() == "Secret" && subject.group().is_empty() {
            return releases::decide(self, request);
        }
        let Some(kind) = self.pack.kind_of(subject) else { return self.composition(request) };
        if kind.new_version.is_some() {
            return self.old_version(hook, kind, request);
        }
        let (replaced, succeeds) = (self.pack.succession_from(kind), self.pack.succession_to(kind));
        let is_guarded =
            hook == Hook::Validate && request.operation != Operation::Delete && !request.writes_status();
        let guarded = replaced.or(succeeds).filter(|_| is_guarded);
        if let Some(refusal) = guarded.and_then(|succession| guards::write(self.known, succession, request)) {
            return Verdict::deny(refusal);
        }
        if let Some(succession) = replaced {
            return aliases::decide(self, hook, succession, request);
        }
        let mut verdict = fields::decide(self, hook, kind, request);
        if let Some((succession, object)) = succeeds.zip(verdict.object.as_mut()) {
            marks::keep_successor(self.known, succession, request, object);
        }
        verdict
    }

    /// Old forms only get warnings: what a Composition composes is converted or refused when it is written.
    fn composition(&self, request: &Request) -> Verdict {
        if let Some(refusal) = guards::early_switch(self.pack, self.known, request) {
            return Verdict::deny(refusal);
        }
        let object = &request.object;
        let findings = crate::compositions::findings(self.pack, object);
        let warnings = findings.iter().map(|finding| review::warning("", finding)).collect();
        Verdict { warnings, findings, ..Verdict::default() }
    }

    fn crd(&self, hook: Hook, request: &Request) -> Verdict {
        let Some(kind) = self.pack.kind_of_crd(request.subject().name()) else { return Verdict::default() };
        match (hook, request.operation) {
            (Hook::Validate, Operation::Delete) => {
                guards::crd_deletion(self, kind).map(Verdict::deny).unwrap_or_default()
            }
            (Hook::Mutate, Operation::Create | Operation::Update) => {
                match schema::bridged_over(self.pack, kind, &request.object, request.stored()) {
                    Ok((bridged, warnings)) => {
                        Verdict { object: Some(bridged), warnings, ..Verdict::default() }
                    }
                    // Refusing would leave the provider without CRDs, and the later release's bridge is in this one.
                    Err(unreadable) => {
                        Verdict { warnings: vec![format!("the mark {unreadable}")], ..Verdict::default() }
                    }
                }
            }
            _ => Verdict::default(),
        }
    }
}
