//! Keeping what identifies and protects an object through a write that replaces it whole.

use serde_json::Value;

use super::{Known, Request};
use crate::base::names::{PREDECESSOR, PROTECTED, TOOL};
use crate::base::{EXTERNAL_NAME, Managed, Object, Versioned, annotate};
use crate::handover::{Link, add_keep_marks, is_declaration};
use crate::rules::Succession;

/// A write that drops our record was not made from the stored object, so it does not mean to drop the ID either.
pub fn keep_identity(request: &Request, object: &mut Value) {
    let stored = &request.old_object;
    let is_dropped = |mark| stored.annotation(mark).is_some() && object.annotation(mark).is_none();
    let (link, protection) = (is_dropped(PREDECESSOR), is_dropped(PROTECTED));
    if (link || protection) && object.external_name().is_none() {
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
