//! Restores what a write would drop by accident: the external name (ID), our marks (JSON annotations), and carried
//! settings, which we put on a successor so that the provider does not reset them. A successor is the new-kind object
//! that took over from an old object, its alias. A source is whatever keeps applying an object.

use serde_json::Value;

use super::known::Admission;
use super::review::Request;
use crate::base::names::{HANDOVER, HELM_MANIFEST, PREDECESSOR, PROTECTED, TOOL};
use crate::base::{EXTERNAL_NAME, Managed, Method, Object, Source, Versioned, annotate, annotation_excess};
use crate::change::Section;
use crate::handover::{
    Link, Manifest, add_prune_exemptions, carried, declaring_method, inputs, is_declared, replaces,
    without_handover_pause,
};
use crate::rules::{Pack, Succession};

/// An object with one of these marks must keep its ID, or the provider would create its live resource again.
pub const IDENTIFIED_BY: [&str; 3] = [HANDOVER, PREDECESSOR, PROTECTED];

fn drops_mark(request: &Request, mark: &str) -> bool {
    request.old_object.annotation(mark).is_some() && request.object.annotation(mark).is_none()
}

/// Whether the write drops the ID of a marked object by accident. That is so if it also drops a mark (it was not made
/// from the stored object), or if it comes from a source (a manifest without the ID still means the same resource).
pub fn loses_id(request: &Request) -> bool {
    let stored = &request.old_object;
    let is_marked = IDENTIFIED_BY.iter().any(|mark| stored.annotation(mark).is_some());
    let drops_id = stored.external_name().is_some() && request.object.external_name().is_none();
    if !is_marked || !drops_id {
        return false;
    }
    source_method(request).is_some() || IDENTIFIED_BY.iter().any(|mark| drops_mark(request, mark))
}

/// The carried settings that a replace leaves out. The source's manifest never had them, so that is not deliberate.
pub fn lost_settings(succession: Succession<'_>, request: &Request) -> Vec<String> {
    let stored = &request.old_object;
    let sent = &request.object;
    let Ok(Some(link)) = Link::on(stored) else { return Vec::new() };
    if !replaces(stored, sent) {
        return Vec::new();
    }
    let mut settings = carried(succession, stored, &link);
    settings.retain(|name| !has_setting(sent, name));
    settings
}

/// Whether the object has the setting under `forProvider` or `initProvider`.
fn has_setting(object: &Value, name: &str) -> bool {
    [Section::Desired, Section::Initial]
        .iter()
        .any(|section| section.path().key(name).fixed_prefix().get(object).is_some())
}

/// Restores in `object` the ID, the successor's mark and the never-prune annotations, where the write drops them.
pub fn keep_identity(request: &Request, object: &mut Value) {
    let stored = &request.old_object;

    if loses_id(request) {
        annotate(object, EXTERNAL_NAME, stored.external_name());
    }
    if drops_mark(request, PREDECESSOR) {
        annotate(object, PREDECESSOR, stored.annotation(PREDECESSOR));
    }
    if drops_mark(request, PROTECTED) {
        add_prune_exemptions(object);
    }
}

/// How a source made this write. None for a create, and for a one-off edit such as `kubectl edit`.
pub fn source_method(request: &Request) -> Option<Method> {
    declaring_method(request.stored()?, &request.object, request.field_manager())
}

/// Reconstructs the source's manifest from its request. `recorded` has the manifests in the successor's mark.
fn sent_manifest(pack: &Pack, request: &Request, method: Method, recorded: &[Manifest]) -> Manifest {
    let sent = &request.object;
    let manager = request.field_manager();
    let applier = Source::all(sent).find(|source| source.method == method && source.manager() == manager);
    match (method, applier) {
        (Method::ClientSide, _) => Manifest::last_applied(pack, sent),
        (Method::ServerSide, Some(source)) => Manifest::of(pack, sent, source),
        // Client-side Helm sends only a difference, so apply that to the manifest that we recorded last.
        (Method::ManifestDiff, _) => {
            let previous = match recorded.iter().find(|manifest| manifest.method == method) {
                Some(manifest) => manifest.clone(),
                None => Manifest::new(method, manager, Value::Null),
            };
            previous.patched(&inputs(pack, &request.old_object), &inputs(pack, sent))
        }
        (Method::ServerSide | Method::Merge | Method::Replace, _) => {
            Manifest::new(method, manager, inputs(pack, sent))
        }
    }
}

/// Records client-side Helm's manifest in an annotation of the old object. The manifest is inferred from the field
/// owners, and a later edit by hand would change those.
pub fn record_helm_manifest(pack: &Pack, request: &Request, object: &mut Value) {
    let Some(stored) = request.stored() else { return };
    let before = inputs(pack, &without_handover_pause(stored));
    let after = inputs(pack, &without_handover_pause(object));
    if before == after {
        return;
    }
    let Some(mut manifest) = Manifest::of_helm(pack, stored) else { return };
    if source_method(request) == Some(Method::ManifestDiff) {
        manifest = manifest.patched(&before, &after);
    }
    let record = manifest.encode();
    let has_room = annotation_excess(object, record.len()).is_none();
    annotate(object, HELM_MANIFEST, has_room.then_some(&record));
}

/// Keeps a successor's marks and carried settings. When a source declares it, records that, and removes the
/// fields that the source named on the alias and no longer names.
pub fn maintain_successor(
    admission: &Admission<'_>,
    succession: Succession<'_>,
    request: &Request,
    object: &mut Value,
) {
    // Our own writes set the marks themselves. Validation still checks them.
    if request.writes_status() || request.field_manager() == TOOL {
        return;
    }
    keep_identity(request, object);
    for name in lost_settings(succession, request) {
        let at = Section::Desired.path().key(&name).fixed_prefix();
        at.assign(object, at.get(&request.old_object).cloned());
    }
    if let Ok(Some(link)) = Link::on(object)
        && link.active
        && let Some(method) = source_method(request)
    {
        let alias = admission.cache.get(succession.old, object.name());
        record_declaration(admission.pack, request, method, link.mark_declared(alias), object);
    }
}

/// Handles a source's write to an active successor, and stores the updated `link` (the successor's mark) in `object`.
fn record_declaration(pack: &Pack, request: &Request, method: Method, mut link: Link, object: &mut Value) {
    let manifest = sent_manifest(pack, request, method, &link.manifests);
    // At a source's first write to the successor, its tool does not remember the manifest that it applied to the alias.
    // So the tool does not remove the fields that the manifest has dropped since, and we do.
    if !is_declared(&request.old_object) {
        for earlier in link.manifests.iter().filter(|earlier| manifest.has_same_manager(earlier)) {
            manifest.remove_dropped(earlier, object);
        }
    }
    if method == Method::Replace {
        link.replace_had_id = Some(!loses_id(request));
    }
    // Record a manifest that cannot be read back from `managedFields` or the last-applied annotation.
    if !manifest.shows_on_object() {
        link.manifests = vec![manifest];
    }
    annotate(object, PREDECESSOR, Some(&link.encode()));
}
