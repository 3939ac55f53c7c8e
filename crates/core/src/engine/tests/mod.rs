mod cases;
mod general;
pub mod generate;
mod histories;
mod properties;
mod stored;
mod versions;

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::rules::Pack;

/// With the rules for earlier releases, as files get it.
static FILE_PACK: LazyLock<Pack> = LazyLock::new(|| Pack::built_in().unwrap());
pub static PACK: LazyLock<Pack> = LazyLock::new(|| FILE_PACK.clone().without_previous_upgrade_rules());

/// An object of one of the pack's kinds, with `body` as YAML.
pub fn object(kind: &str, body: &str) -> Value {
    let kind = PACK.kinds().find(|known| known.name == kind).unwrap();
    let mut object = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": "x"}});
    json_patch::merge(&mut object, &serde_saphyr::from_str(body).unwrap());
    object
}
