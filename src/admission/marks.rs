//! Keeping what identifies and protects an object through a write that replaces it whole.

use serde_json::Value;

use super::{Known, Request};
use crate::base::names::{HANDOVER, PREDECESSOR, PROTECTED, TOOL};
use crate::base::{EXTERNAL_NAME, Managed, Object, Versioned, annotate};
use crate::handover::{Link, add_keep_marks, is_declaration};
use crate::rules::Succession;

/// Our records on an object whose ID is all that keeps the provider from creating its live resource again.
pub const IDENTIFIED_BY: [&str; 3] = [HANDOVER, PREDECESSOR, PROTECTED];

fn drops(request: &Request, mark: &str) -> bool {
    request.old_object.annotation(mark).is_some() && request.object.annotation(mark).is_none()
}

/// Whether the write leaves the ID out without meaning to. One that drops our record was not made from the stored
/// object, and a source that goes back to a manifest without the ID still means the same resource.
pub fn loses_id(request: &Request) -> bool {
    let stored = &request.old_object;
    let is_ours = IDENTIFIED_BY.iter().any(|mark| stored.annotation(mark).is_some());
    let is_unmeant = || is_from_source(request) || IDENTIFIED_BY.iter().any(|mark| drops(request, mark));
    is_ours && stored.external_name().is_some() && request.object.external_name().is_none() && is_unmeant()
}

pub fn keep_identity(request: &Request, object: &mut Value) {
    let stored = &request.old_object;
    let (link, protection) = (drops(request, PREDECESSOR), drops(request, PROTECTED));
    if loses_id(request) {
        annotate(object, EXTERNAL_NAME, stored.external_name());
    }
    if link {
        annotate(object, PREDECESSOR, stored.annotation(PREDECESSOR));
    }
    if protection {
        add_keep_marks(object);
    }
}

pub fn is_from_source(request: &Request) -> bool {
    request.stored().is_some_and(|stored| is_declaration(stored, &request.object, request.field_manager()))
}

/// Keeps a successor's marks, and notes on it when a source declares it.
pub fn keep_successor(known: &Known, succession: Succession<'_>, request: &Request, object: &mut Value) {
    if request.writes_status() || request.field_manager() == TOOL {
        return;
    }
    keep_identity(request, object);
    if let Some(link) = Link::on(object).ok().flatten().filter(|link| link.active && is_from_source(request))
    {
        let link = link.overtaking(known.get(succession.old, object.name()));
        annotate(object, PREDECESSOR, Some(&link.encode()));
    }
}
