//! What the webhooks answer. No I/O: everything that a decision needs is in [`Known`].

mod aliases;
mod conversion;
mod fields;
mod guards;
mod patch;
pub mod registration;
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
    /// By name, and with little but their metadata: the objects of replaced kinds, and the successors that we made.
    pub objects: HashMap<Kind, HashMap<String, Value>>,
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
        let Some(kind) = self.pack.kind_of(subject) else { return self.composition(&request.object) };
        if kind.new_version.is_some() {
            return self.old_version(hook, kind, request);
        }
        if let Some(succession) = self.pack.succession_from(kind) {
            return aliases::decide(self, hook, succession, request);
        }
        let guarded = self.pack.succession_to(kind).filter(|_| hook == Hook::Validate);
        match guarded.and_then(|succession| guards::successor(self.known, succession, request)) {
            Some(refusal) => Verdict::deny(refusal),
            None => fields::decide(self, hook, kind, request),
        }
    }

    /// Only warns. What a Composition composes is converted or refused when it is written.
    fn composition(&self, object: &Value) -> Verdict {
        let findings = crate::compositions::findings(self.pack, object);
        let warnings = findings.iter().map(|finding| review::warning("", finding)).collect();
        Verdict { warnings, findings, ..Verdict::default() }
    }

    fn crd(&self, hook: Hook, request: &Request) -> Verdict {
        let Some(kind) = self.pack.kind_of_crd(request.subject().name()) else { return Verdict::default() };
        match (hook, request.operation) {
            (Hook::Validate, Operation::Delete) => {
                guards::crd_deletion(self.known, kind).map(Verdict::deny).unwrap_or_default()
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
