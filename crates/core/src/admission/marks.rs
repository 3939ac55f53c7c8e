//! The mutating webhook's repairs for a replaced kind and its replacement. A successor is the new-kind object that took
//! over a live resource from an old object, its alias.
//!
//! A write that is not based on the stored object, such as `kubectl replace`, drops things by accident. This restores:
//! - the ID (Crossplane's external name);
//! - our marks, which are JSON annotations. The successor's is a `Link`;
//! - carried settings: `forProvider` fields that we set on a successor because the provider would otherwise reset them.
//!
//! It also records the manifests of sources. A source is whatever keeps applying an object, such as a Helm release. A
//! manifest's `inputs` are the spec fields that the provider acts on, and the pause annotation.

use serde_json::Value;

use super::known::AdmissionContext;
use super::review::Request;
use crate::base::names::{HANDOVER, HELM_MANIFEST, PREDECESSOR, PROTECTED, TOOL};
use crate::base::{
    EXTERNAL_NAME, Managed, Method, Object, Source, Versioned, annotate, annotation_bytes_over_limit,
};
use crate::change::Section;
use crate::handover::{
    Link, Manifest, add_prune_exemptions, carried_settings, declaring_method, inputs, is_declared,
    replaces_whole_object, without_handover_pause,
};
use crate::rules::{Pack, Succession};

/// An object with one of these marks must keep its ID, or the provider would create its live resource again.
pub const MARKS_THAT_REQUIRE_ID: [&str; 3] = [HANDOVER, PREDECESSOR, PROTECTED];

/// Edits `object`, the successor that the webhook will answer with: restores its ID, marks and carried settings, and
/// records the write if a source made it.
pub fn mutate_successor(
    admission: &AdmissionContext<'_>,
    succession: Succession<'_>,
    request: &Request,
    object: &mut Value,
) {
    // Our own writes set the marks themselves. Validation still checks them.
    if request.writes_status() || request.field_manager() == TOOL {
        return;
    }
    restore_id_and_marks(request, object);
    for name in dropped_carried_settings(succession, request) {
        let at = Section::ForProvider.path().key(&name).location_before_list();
        at.assign(object, at.get(&request.old_object).cloned());
    }
    if let Ok(Some(link)) = Link::on(object)
        && link.active
        && let Some(method) = source_write_method(request)
    {
        let alias = admission.cache.get(succession.old, object.name());
        record_source_write(admission.pack, request, method, link.mark_declared(alias), object);
    }
}

/// Restores in `object` what the write drops: the ID, the successor's mark, and a protected object's annotations that
/// tell delivery tools never to prune it.
pub fn restore_id_and_marks(request: &Request, object: &mut Value) {
    let stored = &request.old_object;

    if drops_id_by_accident(request) {
        annotate(object, EXTERNAL_NAME, stored.external_name());
    }
    if drops_mark(request, PREDECESSOR) {
        annotate(object, PREDECESSOR, stored.annotation(PREDECESSOR));
    }
    if drops_mark(request, PROTECTED) {
        add_prune_exemptions(object);
    }
}

/// Whether the write drops the ID of a marked object by accident. That is so if it also drops a mark (it was not made
/// from the stored object), or if it comes from a source (a manifest without the ID still means the same resource).
pub fn drops_id_by_accident(request: &Request) -> bool {
    let stored = &request.old_object;
    let is_marked = MARKS_THAT_REQUIRE_ID.iter().any(|mark| stored.annotation(mark).is_some());
    let drops_id = stored.external_name().is_some() && request.object.external_name().is_none();
    if !is_marked || !drops_id {
        return false;
    }
    source_write_method(request).is_some()
        || MARKS_THAT_REQUIRE_ID.iter().any(|mark| drops_mark(request, mark))
}

fn drops_mark(request: &Request, mark: &str) -> bool {
    request.old_object.annotation(mark).is_some() && request.object.annotation(mark).is_none()
}

/// The names of the carried settings that a write of the whole object leaves out. The writer's manifest never had them,
/// so that is not deliberate.
pub fn dropped_carried_settings(succession: Succession<'_>, request: &Request) -> Vec<String> {
    let stored = &request.old_object;
    let sent = &request.object;
    let Ok(Some(link)) = Link::on(stored) else { return Vec::new() };
    if !replaces_whole_object(stored, sent) {
        return Vec::new();
    }
    let mut settings = carried_settings(succession, stored, &link);
    settings.retain(|name| !has_setting(sent, name));
    settings
}

/// Whether the object has the setting under `forProvider` or `initProvider`.
fn has_setting(object: &Value, name: &str) -> bool {
    [Section::ForProvider, Section::InitProvider]
        .iter()
        .any(|section| section.path().key(name).location_before_list().get(object).is_some())
}

/// How a source made this write. None for a create, and for a one-off edit such as `kubectl edit`.
pub fn source_write_method(request: &Request) -> Option<Method> {
    declaring_method(request.stored()?, &request.object, request.field_manager())
}

/// For a source's write to an active successor: removes from `object` the fields that the source no longer sets, and
/// then updates `link` and stores it in `object`.
fn record_source_write(pack: &Pack, request: &Request, method: Method, mut link: Link, object: &mut Value) {
    let manifest = sent_manifest(pack, request, method, &link.manifests);
    // An apply removes the fields that the previous manifest had and this one lacks. But at a source's first write to
    // the successor, its previous manifest went to the alias, so its tool cannot do that. We do it instead.
    if !is_declared(&request.old_object) {
        for earlier in link.manifests.iter().filter(|earlier| manifest.has_same_manager(earlier)) {
            manifest.remove_dropped(earlier, object);
        }
    }
    // Remember whether the source's own manifest has the ID, or we had to restore it.
    if method == Method::Replace {
        link.replace_had_id = Some(!drops_id_by_accident(request));
    }
    // Record a manifest that cannot be read back from `managedFields` or the last-applied annotation.
    if !manifest.is_readable_from_object() {
        link.manifests = vec![manifest];
    }
    annotate(object, PREDECESSOR, Some(&link.encode()));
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
            previous.with_helm_patch(&inputs(pack, &request.old_object), &inputs(pack, sent))
        }
        (Method::ServerSide | Method::Merge | Method::Replace, _) => {
            Manifest::new(method, manager, inputs(pack, sent))
        }
    }
}

/// Saves client-side Helm's manifest in an annotation of an old-kind `object`, when a write changes its inputs.
/// Otherwise we could only infer that manifest from `managedFields`, and an edit by hand takes fields away from Helm
/// there.
pub fn record_helm_manifest(pack: &Pack, request: &Request, object: &mut Value) {
    let Some(stored) = request.stored() else { return };
    // Leave out the pause that we put on an alias: it is not part of any manifest.
    let before = inputs(pack, &without_handover_pause(stored));
    let after = inputs(pack, &without_handover_pause(object));
    if before == after {
        return;
    }
    let Some(mut manifest) = Manifest::of_helm(pack, stored) else { return };
    // Helm's own write updates the manifest. Anyone else's write only causes it to be saved.
    if source_write_method(request) == Some(Method::ManifestDiff) {
        manifest = manifest.with_helm_patch(&before, &after);
    }
    let record = manifest.encode();
    let has_room = annotation_bytes_over_limit(object, record.len()).is_none();
    annotate(object, HELM_MANIFEST, has_room.then_some(&record));
}
