//! Keeping the values of `secret` rules out of our annotations.

use serde_json::Value;

use crate::base::Location;
use crate::rules::{Kind, Pack};

pub fn remove(pack: &Pack, kind: &Kind, object: &mut Value) {
    let secrets = pack.fields_of(kind).filter(|change| change.is_secret());
    let places: Vec<Location> =
        secrets.flat_map(|change| change.old.find_loosely(object)).map(|(at, _)| at).collect();
    for at in places {
        at.remove(object);
    }
}
