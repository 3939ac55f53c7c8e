//! Reviews writes to objects of a replaced kind.
//!
//! A handover moves an old object's live resource to a successor, the new-kind object of the same name. The old object
//! stays as a paused alias. Its mark (the JSON annotation `Handover`) is then in one of two phases:
//! - `Forwarding`: our controller passes the alias's edits on to the successor.
//! - `Released`: the successor is applied directly, or is gone, so edits of the alias have no effect.
//!
//! A source is whatever keeps applying an object, such as a Helm release, unlike a one-off `kubectl edit`. The ID is
//! Crossplane's external name.

use serde_json::Value;

use super::known::AdmissionContext;
use super::review::{Hook, Operation, Request, UPCOMING, Verdict, upcoming_warning, warning};
use super::{marks, source_manifests};
use crate::base::names::{HANDOVER, TOOL};
use crate::base::{
    EXTERNAL_NAME, Managed, Method, Object, PAUSED, Source, Versioned, annotate, annotation_location,
};
use crate::engine;
use crate::findings::{Finding, Severity, Topic};
use crate::handover::{Handover, Phase, inputs, replaces_whole_object};
use crate::rules::{Pack, Succession};

/// Admission cannot change an object's kind, so this converts nothing. It denies, warns, and puts back our
/// annotations, the pause and the ID.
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
    if request.operation == Operation::Delete {
        let notice = deletion_warning(succession, &request.old_object, is_upgraded);
        return Verdict { warnings: notice.into_iter().collect(), ..Verdict::default() };
    }

    let findings = conversion_findings(admission.pack, &request.object);
    let new_errors = errors_added_by_write(admission.pack, request, &findings);
    if is_upgraded && !new_errors.is_empty() {
        return Verdict::deny_with_findings(&request.object, new_errors);
    }

    let successor = admission.cache.get(succession.new, request.object.name());
    let write = AliasWrite { pack: admission.pack, succession, request, successor, is_upgraded };
    match hook {
        Hook::Mutate => write.mutate(findings),
        Hook::Validate => write.validate(),
    }
}

/// A create or update of an old-kind object.
struct AliasWrite<'a> {
    pack: &'a Pack,
    succession: Succession<'a>,
    request: &'a Request,
    successor: Option<&'a Value>,
    /// The provider that has the new kind is installed.
    is_upgraded: bool,
}

impl AliasWrite<'_> {
    /// Restores the object's mark, pause and ID, and warns about what becomes of the edit. Denies a one-off edit of a
    /// released alias's spec.
    fn mutate(&self, findings: Vec<Finding>) -> Verdict {
        let Self { pack, succession, request, is_upgraded, .. } = *self;
        let stored_mark = readable_mark(&request.old_object);
        let was_released = stored_mark.as_ref().is_some_and(|mark| mark.phase == Phase::Released);
        if was_released && !is_from_source(request) && changes_spec(pack, request) {
            let title = request.object.key();
            let noun = &succession.replace.noun;
            let new_kind = &succession.new.name;
            return Verdict::deny(format!(
                "{title}: it no longer manages a {noun}, so this would have no effect. Edit its {new_kind}."
            ));
        }

        let resumed_mark = stored_mark.as_ref().and_then(|mark| self.mark_that_resumes_forwarding(mark));
        let resumes_forwarding = resumed_mark.is_some();
        let mark = resumed_mark.or(stored_mark).or_else(|| self.missing_mark_of_recreated_alias());

        let warning_for = if is_upgraded { warning } else { upcoming_warning };
        let mut warnings: Vec<_> = findings.iter().map(warning_for).collect();
        let phase = mark.as_ref().map(|mark| mark.phase);
        warnings.push(effect_of_edit(succession, request, phase, resumes_forwarding, is_upgraded));

        let mut object = match mark {
            Some(mark) => with_mark_pause_and_id(request, mark),
            None => request.object.clone(),
        };
        marks::restore_id_and_marks(request, &mut object);
        source_manifests::record_helm_manifest(pack, request, &mut object);
        Verdict { object: Some(object), warnings, findings, ..Verdict::default() }
    }

    /// Denies a create that still lacks its mark, which means that `mutate` was skipped (`failurePolicy: Ignore`).
    fn validate(&self) -> Verdict {
        if self.missing_mark_of_recreated_alias().is_none() {
            return Verdict::default();
        }
        let title = self.request.object.key();
        let new_kind = &self.succession.new.name;
        Verdict::deny(format!("{title}: it could not be linked to its {new_kind}. Apply it again."))
    }

    /// The mark that an old object needs if it is created while its successor exists. None if it has one already.
    fn missing_mark_of_recreated_alias(&self) -> Option<Handover> {
        if self.request.stored().is_some() {
            return None;
        }
        Handover::for_recreated_alias(&self.request.object, self.successor?)
    }

    /// The new mark if a source applies the alias again after the successor was in charge.
    fn mark_that_resumes_forwarding(&self, stored_mark: &Handover) -> Option<Handover> {
        let successor = self.successor?;
        if self.request.object.is_deleting() || !is_from_source(self.request) {
            return None;
        }
        stored_mark.resumed_forwarding(successor)
    }
}

/// The object's mark. One that this release cannot read counts as none.
fn readable_mark(object: &Value) -> Option<Handover> {
    Handover::on(object).ok().flatten()
}

/// The errors among `findings` that the stored object does not have. An object that is stored with an error must still
/// accept label and finalizer edits.
fn errors_added_by_write(pack: &Pack, request: &Request, findings: &[Finding]) -> Vec<Finding> {
    let preexisting = request.stored().map(|stored| conversion_findings(pack, stored)).unwrap_or_default();
    findings.iter().filter(|finding| finding.is_error() && !preexisting.contains(finding)).cloned().collect()
}

fn is_from_source(request: &Request) -> bool {
    marks::source_write_method(request).is_some()
}

fn changes_spec(pack: &Pack, request: &Request) -> bool {
    inputs(pack, &request.object)["spec"] != inputs(pack, &request.old_object)["spec"]
}

/// A warning for a deletion that will not delete the live resource, as the user may expect it to.
fn deletion_warning(succession: Succession<'_>, stored: &Value, is_upgraded: bool) -> Option<String> {
    let old_kind = &succession.old.name;
    let new_kind = &succession.new.name;
    let noun = &succession.replace.noun;
    match readable_mark(stored).map(|mark| mark.phase) {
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
fn conversion_findings(pack: &Pack, object: &Value) -> Vec<Finding> {
    let mut findings = engine::convert(pack, object, &[]).findings;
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
    let is_handed_over = mark.is_complete();
    if object.external_name().is_none() && is_handed_over {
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
