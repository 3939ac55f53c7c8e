//! Removes the plain-text values that `secret` rules cover from an object, before parts of it go into an annotation.

use serde_json::Value;

use crate::base::Location;
use crate::rules::{Kind, Pack};

pub fn remove(pack: &Pack, kind: &Kind, object: &mut Value) {
    let secrets = pack.field_changes(kind).filter(|change| change.is_secret());
    let places: Vec<Location> =
        secrets.flat_map(|change| change.old.find_loosely(object)).map(|(at, _)| at).collect();
    for at in places {
        at.remove(object);
    }
}
