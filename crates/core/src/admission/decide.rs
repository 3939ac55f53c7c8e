//! Routes an admission request to the conversion and to the guard (a check that can deny it) for its `Subject`. An
//! alias is an object of a replaced kind, and a successor is an object of the kind that replaces it.

use super::known::{AdmissionContext, FreshReads};
use super::review::{Hook, Operation, Request, Verdict};
use super::subject::Subject;
use super::{aliases, compositions, crds, fields, guards, marks, releases, source_manifests};
use crate::base::names::TOOL;

/// The denial message for a probe, our own dry run. Receiving this message proves that the webhook was called.
pub const PROBE_ANSWER: &str = "the probe reached the webhook";

/// Answers one admission request. A guard's denial overrides the result of `review_object`.
pub fn decide(
    admission: &AdmissionContext<'_>,
    fresh: &FreshReads,
    hook: Hook,
    subject: Subject<'_>,
    request: &Request,
) -> Verdict {
    let verdict = review_object(admission, fresh, hook, subject, request);
    match check_guards(admission, fresh, hook, subject, request) {
        Some(refusal) => Verdict::deny(refusal),
        None => verdict,
    }
}

/// Converts or repairs the object and adds warnings. Denies an object that cannot be converted.
fn review_object(
    admission: &AdmissionContext<'_>,
    fresh: &FreshReads,
    hook: Hook,
    subject: Subject<'_>,
    request: &Request,
) -> Verdict {
    match subject {
        Subject::Crd(kind) if hook == Hook::Mutate && request.operation != Operation::Delete => {
            crds::bridge(admission.pack, kind, request)
        }
        // The server reviews a `Provider` itself, with `gate.rs`. The other two are left to `check_guards`.
        Subject::Probe | Subject::Provider | Subject::Crd(_) => Verdict::default(),
        Subject::HelmRecord => releases::review(admission, fresh, request),
        Subject::OldVersion(kind) => admission.review_old_version(hook, kind, request),
        Subject::Alias(succession) => aliases::review(admission, hook, succession, request),
        Subject::Successor(succession) => {
            let mut verdict = fields::convert(admission, hook, succession.new, request);
            // Our own writes set our annotations themselves. Validation still checks them.
            let needs_repair = !request.writes_status() && request.field_manager() != TOOL;
            if needs_repair && let Some(object) = &mut verdict.object {
                marks::restore_successor(succession, request, object);
                source_manifests::record_successor_write(admission, succession, request, object);
            }
            verdict
        }
        Subject::InPlace(kind) => fields::convert(admission, hook, kind, request),
        Subject::MaybeComposition => compositions::warn_of_old_forms(
            &admission.cache.crds.pack_with_installed_forms(admission.pack),
            &request.object,
        ),
    }
}

/// Why the request is refused, if it is.
fn check_guards(
    admission: &AdmissionContext<'_>,
    fresh: &FreshReads,
    hook: Hook,
    subject: Subject<'_>,
    request: &Request,
) -> Option<String> {
    let is_guarded = hook == Hook::Validate && !request.writes_status();
    let is_deletion = request.operation == Operation::Delete;
    match subject {
        Subject::Probe => Some(PROBE_ANSWER.to_owned()),
        Subject::MaybeComposition => compositions::guard(admission, fresh, request),
        Subject::Crd(kind) if is_guarded && is_deletion => crds::guard_deletion(admission, kind),
        Subject::Alias(succession) | Subject::Successor(succession) if is_guarded && !is_deletion => {
            guards::check_write(admission, fresh, succession, request)
        }
        _ => None,
    }
}
