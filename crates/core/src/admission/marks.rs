//! The mutating webhook's repairs for a replaced kind and its replacement. A successor is the new-kind object that took
//! over a live resource from an old object, its alias.
//!
//! A write that is not based on the stored object, such as `kubectl replace`, drops things by accident. This restores:
//! - the ID (Crossplane's external name);
//! - our marks, which are JSON annotations. The successor's is a `Link`;
//! - carried settings: `forProvider` fields that we set on a successor because the provider would otherwise reset them.
//!
//! A source is whatever keeps applying an object, such as a Helm release.

use serde_json::Value;

use super::review::Request;
use crate::base::names::{HANDOVER, PREDECESSOR, PROTECTED};
use crate::base::{EXTERNAL_NAME, Managed, Method, Object, Versioned, annotate};
use crate::change::Section;
use crate::handover::{
    Link, add_prune_exemptions, carried_settings, declaring_method, replaces_whole_object,
};
use crate::rules::Succession;

/// An object with one of these marks must keep its ID, or the provider would create its live resource again.
pub const MARKS_THAT_REQUIRE_ID: [&str; 3] = [HANDOVER, PREDECESSOR, PROTECTED];

/// Restores the ID, the marks and the carried settings in `object`, the successor that the webhook will answer with.
pub fn restore_successor(succession: Succession<'_>, request: &Request, object: &mut Value) {
    restore_id_and_marks(request, object);
    for name in dropped_carried_settings(succession, request) {
        let at = Section::ForProvider.path().key(&name).location_before_list();
        at.assign(object, at.get(&request.old_object).cloned());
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
    let is_from_source = source_write_method(request).is_some();
    is_from_source || MARKS_THAT_REQUIRE_ID.iter().any(|mark| drops_mark(request, mark))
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
