//! Reviews writes to a replaced kind. A handover moves an old object's live resource to a successor (an object of the
//! new kind), and is recorded in the old object's mark (a JSON annotation). The old object is then a paused alias: the
//! controller forwards its edits to the successor until it is released. A source is whatever keeps applying an object.

use serde_json::Value;

use super::fields::UPCOMING;
use super::known::Admission;
use super::marks;
use super::review::{Hook, Operation, Request, Verdict, warning};
use crate::base::names::{HANDOVER, TOOL};
use crate::base::{
    EXTERNAL_NAME, Managed, Method, Object, PAUSED, Source, Versioned, annotate, annotation_at,
};
use crate::engine;
use crate::findings::{Finding, Severity, Topic};
use crate::handover::{Handover, Phase, inputs, replaces};
use crate::rules::Succession;

/// Denies a write that cannot be converted to the new kind, or that would have no effect. Otherwise the mutating hook
/// keeps the object's mark, pause and ID, and warns about what becomes of the edit. Admission cannot change the kind.
pub fn convert(
    admission: &Admission<'_>,
    hook: Hook,
    succession: Succession<'_>,
    request: &Request,
) -> Verdict {
    // Our own writes set the marks themselves. Validation still checks them.
    if request.writes_status() || (hook == Hook::Mutate && request.field_manager() == TOOL) {
        return Verdict::default();
    }
    let upgraded = admission.known.crds.has_replaced(succession);
    let mark = Handover::on(&request.old_object).ok().flatten();
    let (old_kind, new_kind, noun) = (&succession.old.name, &succession.new.name, &succession.replace.noun);
    if request.operation == Operation::Delete {
        let warning = match mark.as_ref().map(|mark| mark.phase) {
            Some(Phase::Forwarding) => Some(format!(
                "only the old {} is deleted. The {noun} stays, and so does the {new_kind} of that name",
                request.old_object.key()
            )),
            None if upgraded && request.old_object.has_finalizer() => Some(format!(
                "no provider runs {old_kind} any more: this deletion will hang, and a downgrade would delete the {noun}; `{TOOL} recover` keeps it"
            )),
            _ => None,
        };
        return Verdict { warnings: warning.into_iter().collect(), ..Verdict::default() };
    }

    let mut findings = spec_findings(admission, &request.object);
    // Deny only new errors. An object that is stored with an error must still accept label and finalizer edits.
    let preexisting = request.stored().map(|stored| spec_findings(admission, stored)).unwrap_or_default();
    let is_refused = |finding: &Finding| upgraded && finding.is_error() && !preexisting.contains(finding);
    if findings.iter().any(is_refused) {
        findings.retain(is_refused);
        return Verdict::deny_for(&request.object, findings);
    }
    let successor = admission.known.get(succession.new, request.object.name());
    // An old object that is created while its successor exists needs a mark that links the two.
    let relinked = match successor {
        Some(successor) if request.stored().is_none() => Handover::relinking(&request.object, successor),
        _ => None,
    };
    match (hook, &relinked) {
        (Hook::Mutate, _) => {}
        (Hook::Validate, None) => return Verdict::default(),
        // The mark is still missing, so the mutating hook was skipped (failurePolicy: Ignore).
        (Hook::Validate, Some(_)) => {
            let title = request.object.key();
            return Verdict::deny(format!(
                "{title}: it could not be linked to its {new_kind}. Apply it again."
            ));
        }
    }
    // If a source applies the alias again after the successor was in charge, forwarding resumes under a new mark.
    let returned = match (&mark, successor) {
        (Some(mark), Some(successor))
            if !request.object.is_deleting() && marks::source_method(request).is_some() =>
        {
            mark.returning(successor)
        }
        _ => None,
    };
    let has_returned = returned.is_some();
    let is_released = !has_returned && mark.as_ref().is_some_and(|mark| mark.phase == Phase::Released);
    let spec = |object| inputs(admission.pack, object)["spec"].take();
    // A released alias forwards nothing, so deny a one-off edit (one that no source made) of its spec.
    if is_released
        && marks::source_method(request).is_none()
        && spec(&request.object) != spec(&request.old_object)
    {
        let title = request.object.key();
        return Verdict::deny(format!(
            "{title}: it no longer manages a {noun}, so this would have no effect. Edit its {new_kind}."
        ));
    }
    let mark = returned.or(mark).or(relinked);

    let prefix = if upgraded { "" } else { UPCOMING };
    let mut warnings: Vec<_> = findings.iter().map(|finding| warning(prefix, finding)).collect();
    warnings.push(match mark.as_ref().map(|mark| mark.phase) {
        Some(Phase::Released) => format!("edits of this {old_kind} have no effect any more, so edit its {new_kind}"),
        _ if has_returned => format!("this {old_kind} is forwarded to its {new_kind} again; declare only one of the two"),
        Some(Phase::Forwarding) if request.object == request.old_object && marks::source_method(request).is_none() => {
            format!("nothing changed. This {old_kind} is always paused: to pause the {noun}, annotate its {new_kind}")
        }
        Some(Phase::Forwarding) => format!("{old_kind} is replaced by {new_kind}; your edit is passed on to it"),
        _ if !upgraded => format!("{UPCOMING}{old_kind} is replaced by {new_kind}"),
        _ if request.object.external_name().is_some() => {
            format!("{old_kind} is replaced by {new_kind}; nothing manages this {noun} until `migrate` hands it over")
        }
        _ => format!("{old_kind} is replaced by {new_kind}; this object is forwarded to one of the same name"),
    });
    let mut object = mark.map_or_else(|| request.object.clone(), |mark| with_marks(request, mark));
    marks::keep_identity(request, &mut object);
    marks::record_helm_manifest(admission.pack, request, &mut object);
    Verdict { object: Some(object), warnings, findings, ..Verdict::default() }
}

/// The warnings and errors from converting the object to the new kind, except about status or a missing ID.
fn spec_findings(admission: &Admission<'_>, object: &Value) -> Vec<Finding> {
    let mut findings = engine::convert(admission.pack, object, &[]).findings;
    findings.retain(|finding| {
        finding.severity > Severity::Note && !finding.path.in_status() && finding.topic != Topic::NoIdentity
    });
    findings
}

/// Keeps an alias's pause, mark and ID through a replace or an apply, and records whether the user wants it paused.
fn with_marks(request: &Request, mut mark: Handover) -> Value {
    let (mut object, method) = (request.object.clone(), marks::source_method(request));
    let pause = annotation_at(PAUSED);
    let is_replaced = request.stored().is_some_and(|stored| replaces(stored, &object));
    // An alias is always paused. Decide whether the source's own manifest also asks for the pause.
    let applies_pause = match method {
        // A manifest that has our mark is a backup of the alias, so its pause was set by us and not by the user.
        Some(Method::ClientSide) => {
            let manifest = object.last_applied();
            manifest.is_paused() && manifest.annotation(HANDOVER).is_none()
        }
        Some(Method::ServerSide) => Source::all(&object)
            .any(|source| source.manager() == request.field_manager() && source.owns(&pause.pattern())),
        Some(Method::ManifestDiff | Method::Merge | Method::Replace) | None => is_replaced,
    };
    mark.user_paused = object.is_paused() && (mark.user_paused || applies_pause);
    annotate(&mut object, HANDOVER, Some(&mark.encode()));
    annotate(&mut object, PAUSED, Some("true"));
    if object.external_name().is_none() && mark.is_complete() {
        annotate(&mut object, EXTERNAL_NAME, request.old_object.external_name());
    }
    object
}
