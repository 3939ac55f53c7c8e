//! The bridge: a CRD widened so that the API server prunes neither the old form nor the new.

use serde_json::{Value, json};

use super::mark::{Held, Mark, held, unbridged};
use crate::base::names::TOOL;
use crate::base::{FieldPath, Segment, Unreadable};
use crate::openapi::node::{Form, PRESERVE};
use crate::openapi::{descend, root_of, schema_at};
use crate::rules::{Action, Footprint, Kind, Pack, Side};

/// The keywords that tie a field to one shape, and the two that the bridge overwrites.
const TAKEN: [&str; 8] = [
    "type",
    "additionalProperties",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
    "x-kubernetes-validations",
    "title",
    PRESERVE,
];

/// The CRD with the bridge in it. Bridging its own output changes nothing.
pub fn bridged(pack: &Pack, kind: &Kind, crd: &Value) -> Result<Value, Unreadable> {
    holding(pack, kind, crd, &held(pack, kind, crd))
}

/// The bridge, widened to the `held` fields that still differ from their earlier form.
pub(super) fn holding(pack: &Pack, kind: &Kind, crd: &Value, held: &[Held]) -> Result<Value, Unreadable> {
    let original = unbridged(crd)?;
    let mut crd = original.clone();
    let Some(root_at) = root_of(&original, kind) else { return Ok(crd) };
    let root = root_at.get(&original).unwrap_or(&Value::Null);
    let covered = pack.covered_fields(kind).filter(|(action, path)| match side_of(action, path, root) {
        Some(side) => side == Side::After || action.reshaped().is_some(),
        None => false,
    });
    let held = held.iter().filter(|held| Form::of(schema_at(root, &held.path)) != Some(held.was));
    let fields = covered.map(|(_, path)| (path, None)).chain(held.map(|held| (&held.path, Some(held.was))));
    for (path, uncovered) in fields {
        let at = descend(&root_at, path);
        match at.get_mut(&mut crd) {
            Some(field) if is_read_by_cel(root, path) || Mark::read(field)?.is_some() => {}
            Some(field) => {
                let take = |key: &str| Some((key.to_owned(), field.as_object_mut()?.shift_remove(key)?));
                Mark { took: Some(TAKEN.into_iter().filter_map(take).collect()), uncovered }.put_on(field);
            }
            None if schema_at(root, &path.parent())["properties"].is_object() => {
                let description =
                    format!("Removed from the provider. {TOOL} keeps it visible during the upgrade.");
                let mut field = json!({"description": description});
                Mark { took: None, uncovered }.put_on(&mut field);
                at.set(&mut crd, field);
            }
            None => {}
        }
    }
    Ok(crd)
}

pub(super) fn side_of(action: &Action, path: &FieldPath, root: &Value) -> Option<Side> {
    let field = schema_at(root, path);
    match action.footprint() {
        Footprint::Reshaped(_) if field["type"] == "array" => Some(Side::After),
        Footprint::Reshaped(_) => field["additionalProperties"].is_object().then_some(Side::Before),
        Footprint::Removed | Footprint::Moved(_) if !field.is_null() => Some(Side::Before),
        Footprint::Removed => Some(Side::After),
        Footprint::Moved(rename) => {
            (!schema_at(root, &path.sibling(&rename.to)).is_null()).then_some(Side::After)
        }
        Footprint::Values(_) | Footprint::Replaced(_) | Footprint::Rebuilt(_) => None,
    }
}

/// The API server refuses a CRD whose CEL rule reads an untyped field, and that would stop the upgrade.
fn is_read_by_cel(root: &Value, path: &FieldPath) -> bool {
    let access = format!(".{}", path.leaf());
    let mut schema = root;
    path.segments().iter().any(|step| {
        let rules = crate::base::items(&schema["x-kubernetes-validations"]);
        schema = match step {
            Segment::Key(key) => &schema["properties"][key],
            Segment::Each => &schema["items"],
        };
        rules.iter().any(|rule| crate::base::text(&rule["rule"]).contains(&access))
    })
}

#[cfg(test)]
mod tests {
    use super::super::Crd;
    use super::*;
    use crate::engine::tests::PACK;

    fn crd(for_provider: &Value) -> Value {
        let spec = json!({"properties": {"forProvider": {"properties": for_provider}}});
        json!({"spec": {"versions": [{"name": "v1alpha1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]}})
    }

    fn kind(name: &str) -> &'static Kind {
        PACK.kinds().find(|kind| kind.name == name).unwrap()
    }

    /// The titles are format 1 of the mark, which clusters hold.
    #[test]
    fn bridging_is_idempotent_exact_and_leaves_the_side_readable() {
        let open = |title: &str| json!({"title": format!("linode-migrate/bridge {title}"), PRESERVE: true});
        let list = json!({"type": "array", "items": {"type": "object"}});
        let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
        for (name, key, original, side, mark) in [
            (
                "MySQLv2",
                "updates",
                json!({"updates": list}),
                Side::After,
                r#"{"took":{"type":"array"},"version":1}"#,
            ),
            (
                "MySQLv2",
                "updates",
                json!({"updates": map}),
                Side::Before,
                r#"{"took":{"additionalProperties":{"type":"string"},"type":"object"},"version":1}"#,
            ),
            ("Instance", "group", json!({"tags": list}), Side::After, r#"{"version":1}"#),
        ] {
            let (original, path) = (crd(&original), format!("spec.forProvider.{key}").parse().unwrap());
            let once = bridged(&PACK, kind(name), &original).unwrap();
            let mut field =
                schema_at(&once["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &path).clone();
            json_patch::merge(&mut field, &json!({"items": null, "description": null}));
            assert_eq!(field, open(mark));
            assert_eq!(bridged(&PACK, kind(name), &once).unwrap(), once);
            assert_eq!(unbridged(&once).unwrap(), original);
            assert_eq!(Crd::read(&PACK, kind(name), &once).unwrap().target.side(&path), Some(side));
        }
    }

    #[test]
    fn a_schema_that_is_neither_form_is_left_alone() {
        let embedded = crd(&json!({"updates": {"type": "object", "properties": {}}}));
        assert_eq!(bridged(&PACK, kind("MySQLv2"), &embedded).unwrap(), embedded);
        let read = Crd::read(&PACK, kind("MySQLv2"), &embedded).unwrap();
        assert_eq!(
            (read.side, read.unexpected[0].to_string().as_str()),
            (Side::Before, "spec.forProvider.updates")
        );
    }

    #[test]
    fn a_mark_of_a_later_release_is_refused() {
        let later = crd(&json!({"group": {"title": "linode-migrate/bridge {\"version\":2}"}}));
        assert!(unbridged(&later).unwrap_err().to_string().contains("format version is 2"));
    }
}
