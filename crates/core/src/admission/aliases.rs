//! Reviews writes to objects of a replaced kind.
//!
//! A handover moves an old object's live resource to a successor, the new-kind object of the same name. The old object
//! stays as a paused alias. Its mark (the JSON annotation `Handover`) is then in one of two phases:
//! - `Forwarding`: our controller passes the alias's edits on to the successor.
//! - `Released`: the successor is applied directly, or is gone, so edits of the alias have no effect.
//!
//! A source is whatever keeps applying an object, such as a Helm release, unlike a one-off `kubectl edit`. A finding is
//! one problem in an object. The ID is Crossplane's external name.

use serde_json::Value;

use super::known::AdmissionContext;
use super::marks;
use super::review::{Hook, Operation, Request, UPCOMING, Verdict, upcoming_warning, warning};
use crate::base::names::{HANDOVER, TOOL};
use crate::base::{
    EXTERNAL_NAME, Managed, Method, Object, PAUSED, Source, Versioned, annotate, annotation_location,
};
use crate::engine;
use crate::findings::{Finding, Severity, Topic};
use crate::handover::{Handover, Phase, inputs, replaces_whole_object};
use crate::rules::{Pack, Succession};

/// Admission cannot change an object's kind, so this converts nothing. In order, it:
/// 1. answers a deletion, with at most a warning;
/// 2. denies a write that adds an error which would block the conversion to the new kind;
/// 3. in the validating webhook, denies a create that lacks the mark that it needs, and stops;
/// 4. resumes forwarding if a source has returned to the alias, and denies a one-off spec edit of a released alias;
/// 5. warns about what becomes of the edit, and restores the object's mark, pause and ID.
pub fn review(
    admission: &AdmissionContext<'_>,
    hook: Hook,
    succession: Succession<'_>,
    request: &Request,
) -> Verdict {
    // Our own writes set the marks themselves. Validation still checks them.
    if request.writes_status() || (hook == Hook::Mutate && request.field_manager() == TOOL) {
        return Verdict::default();
    }
    let is_upgraded = admission.cache.crds.is_successor_installed(succession);
    let stored_mark = Handover::on(&request.old_object).ok().flatten();
    let stored_phase = stored_mark.as_ref().map(|mark| mark.phase);
    if request.operation == Operation::Delete {
        let notice = deletion_warning(succession, &request.old_object, stored_phase, is_upgraded);
        return Verdict { warnings: notice.into_iter().collect(), ..Verdict::default() };
    }

    let mut findings = conversion_findings(admission, &request.object);
    // Deny only new errors. An object that is stored with an error must still accept label and finalizer edits.
    let preexisting =
        request.stored().map(|stored| conversion_findings(admission, stored)).unwrap_or_default();
    let is_new_error = |finding: &Finding| finding.is_error() && !preexisting.contains(finding);
    if is_upgraded && findings.iter().any(is_new_error) {
        findings.retain(is_new_error);
        return Verdict::deny_with_findings(&request.object, findings);
    }

    let new_kind = &succession.new.name;
    let successor = admission.cache.get(succession.new, request.object.name());
    // An old object that is created while its successor exists needs a mark that links the two. This is None if the
    // object has a mark already.
    let linking_mark = match successor {
        Some(successor) if request.stored().is_none() => {
            Handover::for_recreated_alias(&request.object, successor)
        }
        _ => None,
    };
    if hook == Hook::Validate {
        if linking_mark.is_none() {
            return Verdict::default();
        }
        // The mark is still missing, so the mutating hook was skipped (failurePolicy: Ignore).
        let title = request.object.key();
        return Verdict::deny(format!("{title}: it could not be linked to its {new_kind}. Apply it again."));
    }

    // If a source applies the alias again after the successor was in charge, forwarding resumes under a new mark.
    let resuming_mark = match (&stored_mark, successor) {
        (Some(mark), Some(successor)) if !request.object.is_deleting() && is_from_source(request) => {
            mark.resumed_forwarding(successor)
        }
        _ => None,
    };
    let resumes_forwarding = resuming_mark.is_some();
    let stays_released = stored_phase == Some(Phase::Released) && !resumes_forwarding;
    // A released alias forwards nothing, so deny a one-off edit (one that no source made) of its spec.
    if stays_released && !is_from_source(request) && changes_spec(admission.pack, request) {
        let title = request.object.key();
        let noun = &succession.replace.noun;
        return Verdict::deny(format!(
            "{title}: it no longer manages a {noun}, so this would have no effect. Edit its {new_kind}."
        ));
    }

    // The mark that the object has after this write.
    let mark = resuming_mark.or(stored_mark).or(linking_mark);
    let phase = mark.as_ref().map(|mark| mark.phase);
    let warning_for = if is_upgraded { warning } else { upcoming_warning };
    let mut warnings: Vec<_> = findings.iter().map(warning_for).collect();
    warnings.push(effect_of_edit(succession, request, phase, resumes_forwarding, is_upgraded));

    let mut object = match mark {
        Some(mark) => with_mark_pause_and_id(request, mark),
        None => request.object.clone(),
    };
    marks::restore_id_and_marks(request, &mut object);
    marks::record_helm_manifest(admission.pack, request, &mut object);
    Verdict { object: Some(object), warnings, findings, ..Verdict::default() }
}

fn is_from_source(request: &Request) -> bool {
    marks::source_write_method(request).is_some()
}

fn changes_spec(pack: &Pack, request: &Request) -> bool {
    inputs(pack, &request.object)["spec"] != inputs(pack, &request.old_object)["spec"]
}

/// A warning for a deletion that will not delete the live resource, as the user may expect it to.
fn deletion_warning(
    succession: Succession<'_>,
    stored: &Value,
    phase: Option<Phase>,
    is_upgraded: bool,
) -> Option<String> {
    let old_kind = &succession.old.name;
    let new_kind = &succession.new.name;
    let noun = &succession.replace.noun;
    match phase {
        Some(Phase::Forwarding) => Some(format!(
            "only the old {} is deleted. The {noun} stays, and so does the {new_kind} of that name",
            stored.key()
        )),
        // Not handed over, and the new provider will never remove the finalizer.
        None if is_upgraded && stored.has_finalizer() => Some(format!(
            "no provider runs {old_kind} any more: this deletion will hang, and a downgrade would delete the {noun}; \
             `{TOOL} recover` keeps it"
        )),
        _ => None,
    }
}

/// The warning that tells the user what becomes of an accepted edit. `phase` is that of the mark after this write.
fn effect_of_edit(
    succession: Succession<'_>,
    request: &Request,
    phase: Option<Phase>,
    resumes_forwarding: bool,
    is_upgraded: bool,
) -> String {
    let old_kind = &succession.old.name;
    let new_kind = &succession.new.name;
    let noun = &succession.replace.noun;
    let is_forwarding = phase == Some(Phase::Forwarding);
    if phase == Some(Phase::Released) {
        format!("edits of this {old_kind} have no effect any more, so edit its {new_kind}")
    } else if resumes_forwarding {
        format!("this {old_kind} is forwarded to its {new_kind} again; declare only one of the two")
    } else if is_forwarding && request.object == request.old_object && !is_from_source(request) {
        // This is what `kubectl annotate` sends when it tries to pause an alias.
        format!(
            "nothing changed. This {old_kind} is always paused: to pause the {noun}, annotate its {new_kind}"
        )
    } else if is_forwarding {
        format!("{old_kind} is replaced by {new_kind}; your edit is passed on to it")
    } else if !is_upgraded {
        format!("{UPCOMING}{old_kind} is replaced by {new_kind}")
    } else if request.object.external_name().is_some() {
        format!(
            "{old_kind} is replaced by {new_kind}; nothing manages this {noun} until `migrate` hands it over"
        )
    } else {
        format!("{old_kind} is replaced by {new_kind}; this object is forwarded to one of the same name")
    }
}

/// The warnings and errors from converting the object to the new kind, except about status or a missing ID.
fn conversion_findings(admission: &AdmissionContext<'_>, object: &Value) -> Vec<Finding> {
    let mut findings = engine::convert(admission.pack, object, &[]).findings;
    findings.retain(|finding| {
        finding.severity > Severity::Note
            && !finding.path.in_status()
            && finding.topic != Topic::NoExternalName
    });
    findings
}

/// Keeps an alias's pause, mark and ID through a replace or an apply, and records whether the user wants it paused.
fn with_mark_pause_and_id(request: &Request, mut mark: Handover) -> Value {
    let mut object = request.object.clone();
    // An alias is always paused, so the annotation alone does not show that the user wants the pause.
    mark.user_paused = object.is_paused() && (mark.user_paused || manifest_asks_for_pause(request));
    annotate(&mut object, HANDOVER, Some(&mark.encode()));
    annotate(&mut object, PAUSED, Some("true"));
    if object.external_name().is_none() && mark.is_complete() {
        annotate(&mut object, EXTERNAL_NAME, request.old_object.external_name());
    }
    object
}

/// For a request whose object is paused: whether that pause comes from the writer's own manifest.
fn manifest_asks_for_pause(request: &Request) -> bool {
    let object = &request.object;
    match marks::source_write_method(request) {
        // A manifest that has our mark is a backup of the alias, so its pause was set by us and not by the user.
        Some(Method::ClientSide) => {
            let manifest = object.last_applied();
            manifest.is_paused() && manifest.annotation(HANDOVER).is_none()
        }
        Some(Method::ServerSide) => {
            let pause = annotation_location(PAUSED).pattern();
            Source::all(object)
                .any(|source| source.manager() == request.field_manager() && source.owns(&pause))
        }
        // A replace takes nothing from the stored object, so any pause in it is the writer's.
        Some(Method::ManifestDiff | Method::Merge | Method::Replace) | None => {
            request.stored().is_some_and(|stored| replaces_whole_object(stored, object))
        }
    }
}
