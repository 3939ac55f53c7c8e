//! Records the manifest that a source last sent, to know later which fields its next manifest drops. A source is
//! whatever keeps applying an object, such as a Helm release. It first applies an old-kind object (the alias), and
//! later switches to the new-kind object of the same name (the successor).
//!
//! A manifest's `inputs` are the spec fields that the provider acts on, and the pause annotation.

use serde_json::Value;

use super::known::AdmissionContext;
use super::marks::{drops_id_by_accident, source_write_method};
use super::review::Request;
use crate::base::names::{HELM_MANIFEST, PREDECESSOR};
use crate::base::{Method, Object, Source, Versioned, annotate, annotation_bytes_over_limit};
use crate::handover::{Link, Manifest, inputs, is_declared, without_handover_pause};
use crate::rules::{Pack, Succession};

/// If a source made this write to an active successor (one that is no longer held observe-only), records it in `Link`,
/// our annotation on the successor `object`. An unreadable `Link` is left alone.
///
/// An apply removes the fields that the previous manifest had and this one lacks. But at a source's first write to the
/// successor, its previous manifest went to the alias, so its tool cannot do that. This function does it instead.
pub fn record_successor_write(
    admission: &AdmissionContext<'_>,
    succession: Succession<'_>,
    request: &Request,
    object: &mut Value,
) {
    let Ok(Some(link @ Link { active: true, .. })) = Link::on(object) else { return };
    let Some(method) = source_write_method(request) else { return };
    let alias = admission.cache.get(succession.old, object.name());
    // "Declared" means that a source has written the successor.
    let is_first_source_write = !is_declared(&request.old_object);
    let mut link = link.mark_declared(alias);
    let manifest = sent_manifest(admission.pack, request, method, &link.manifests);
    if is_first_source_write {
        for earlier in link.manifests.iter().filter(|earlier| manifest.has_same_manager(earlier)) {
            manifest.remove_dropped(earlier, object);
        }
    }
    // Remember whether the source's own manifest has the external name, or we had to restore it.
    if method == Method::Replace {
        link.replace_had_id = Some(!drops_id_by_accident(request));
    }
    // Save only a manifest that cannot be read back from `managedFields` or the last-applied annotation.
    if !manifest.is_readable_from_object() {
        link.manifests = vec![manifest];
    }
    annotate(object, PREDECESSOR, Some(&link.encode()));
}

/// Reconstructs the source's manifest from its request. `recorded` has earlier manifests, from the `Link`.
fn sent_manifest(pack: &Pack, request: &Request, method: Method, recorded: &[Manifest]) -> Manifest {
    let sent = &request.object;
    let manager = request.field_manager();
    let writer = Source::all(sent).find(|source| source.method == method && source.manager() == manager);
    match (method, writer) {
        (Method::ClientSide, _) => Manifest::last_applied(pack, sent),
        // The manifest is the fields that the writer's `managedFields` entry owns.
        (Method::ServerSide, Some(source)) => Manifest::of(pack, sent, source),
        // Client-side Helm sends only a difference, so apply that to the manifest that we recorded last.
        (Method::ManifestDiff, _) => {
            let previous = match recorded.iter().find(|manifest| manifest.method == method) {
                Some(manifest) => manifest.clone(),
                None => Manifest::new(method, manager, Value::Null),
            };
            previous.with_helm_patch(&inputs(pack, &request.old_object), &inputs(pack, sent))
        }
        // Otherwise the whole request stands for the manifest.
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
    // Anyone else's write leaves the manifest as it is, and only causes it to be saved.
    let is_from_helm = source_write_method(request) == Some(Method::ManifestDiff);
    if is_from_helm {
        manifest = manifest.with_helm_patch(&before, &after);
    }
    let record = manifest.encode();
    let has_room = annotation_bytes_over_limit(object, record.len()).is_none();
    annotate(object, HELM_MANIFEST, has_room.then_some(&record));
}
