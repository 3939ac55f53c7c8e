//! Adds the bridge to a CRD: widens it so that the API server prunes neither the old nor the new form of a field. To
//! open a field is to remove its type, or to add it untyped if it is missing. A mark in its `title` records how to undo
//! that. A held field changed with no rule for it. A side is before or after the provider upgrade.

use serde_json::{Value, json};

use super::mark::{HeldField, Mark, held, unbridged};
use super::side::side_of;
use crate::base::names::TOOL;
use crate::base::{FieldPath, Location, Part, Unreadable, text};
use crate::change::values::MemberType;
use crate::change::{Form, Side};
use crate::openapi::node::{PRESERVE, validations};
use crate::openapi::{field_at, locate, root, root_of};
use crate::rules::{Kind, Pack};

const VALIDATIONS: &str = "x-kubernetes-validations";

/// The keywords that tie a field to one shape, and the two that the bridge overwrites.
const REMOVED_KEYWORDS: [&str; 8] = [
    "type",
    "additionalProperties",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
    VALIDATIONS,
    "title",
    PRESERVE,
];

/// The CRD with the bridge in it. Bridging its own output changes nothing.
pub fn bridged(pack: &Pack, kind: &Kind, crd: &Value) -> Result<Value, Unreadable> {
    bridged_with_held(pack, kind, crd, &held(pack, kind, crd))
}

/// The CRD with the bridge in each API version that the pack lists. In the version of `kind`, also opens the `held`
/// fields that still differ from their earlier form.
pub(super) fn bridged_with_held(
    pack: &Pack,
    kind: &Kind,
    crd: &Value,
    held: &[HeldField],
) -> Result<Value, Unreadable> {
    let original = unbridged(crd)?;
    let mut widened = original.clone();
    for version in pack.versions_of(kind) {
        let Some(schema) = root_of(&original, version).and_then(|at| at.get_mut(&mut widened)) else {
            continue;
        };
        let held = if version == kind { held } else { &super::mark::held(pack, version, crd) };
        widen(pack, version, root(&original, version), held, schema)?;
    }
    Ok(widened)
}

/// Opens the changed fields of one API version in `widened`. `root` is the provider's own schema of that version.
fn widen(
    pack: &Pack,
    kind: &Kind,
    root: &Value,
    held: &[HeldField],
    widened: &mut Value,
) -> Result<(), Unreadable> {
    for change in pack.bridged_fields(kind) {
        let opened = match (side_of(pack, kind, change, root), change.destination()) {
            (Some(Side::After), _) => change.old.clone(),
            (Some(Side::Before), _) if change.changes_type() => change.old.clone(),
            // Open the new path, so that a downgrade prunes nothing before it is moved back.
            (Some(Side::Before), Some(new)) if change.moves_back() => {
                let missing = new.ancestors().take_while(|at| field_at(root, at).is_null());
                let Some(outermost) = missing.last() else { continue };
                outermost
            }
            (Some(Side::Before) | None, _) => continue,
        };
        if change.retype().is_some() {
            suspend_readers(root, &opened, widened)?;
        }
        open(root, &opened, None, widened)?;
        // An old map has numbers as strings. A server-side apply checks the type of each known member before any
        // webhook is called, so open the numeric members whose key is the same in both forms.
        for (name, member) in change.reshape().into_iter().flat_map(|reshape| &reshape.shape.members) {
            let is_text_in_old_map = member.old_key.is_none() && member.value_type == MemberType::Number;
            if is_text_in_old_map && field_at(root, &opened)["properties"].get(name).is_some() {
                open(root, &opened.key(name), None, widened)?;
            }
        }
    }
    for held in held.iter().filter(|held| Form::of(field_at(root, &held.path)) != Some(held.was)) {
        open(root, &held.path, Some(held.was), widened)?;
    }
    Ok(())
}

/// Opens the field at `path`, unless a CEL rule reads it, it is open already, or its parent is missing.
fn open(
    root: &Value,
    path: &FieldPath,
    uncovered: Option<Form>,
    widened: &mut Value,
) -> Result<(), Unreadable> {
    let at = locate(root, path);
    let is_read = enclosing_schemas(root, path)
        .any(|above| validations_at(&above, widened).iter().any(|validation| reads(validation, path)));
    let has_parent = at.parent().get(root).is_some_and(Value::is_object);
    match at.get_mut(widened) {
        Some(field) if is_read || field[PRESERVE] == true && Mark::read(field)?.is_some() => {}
        Some(field) => {
            // `suspend_readers` may have marked this field. Restore the keywords from that mark first, so that the new
            // mark records the provider's originals.
            let earlier = Mark::read(field)?.and_then(|mark| mark.took);
            if let (Some(took), Some(keywords)) = (earlier, field.as_object_mut()) {
                keywords.shift_remove("title");
                keywords.extend(took);
            }
            let take = |key: &str| Some((key.to_owned(), field.as_object_mut()?.shift_remove(key)?));
            Mark { took: Some(REMOVED_KEYWORDS.into_iter().filter_map(take).collect()), uncovered }
                .put_on(field);
        }
        None if has_parent => {
            let description =
                format!("Removed from the provider. {TOOL} keeps it visible during the upgrade.");
            let mut field = json!({"description": description});
            Mark { took: None, uncovered }.put_on(&mut field);
            at.set(widened, field);
        }
        None => {}
    }
    Ok(())
}

/// The places of the schemas above a field, whose CEL rules can read it.
fn enclosing_schemas(root: &Value, path: &FieldPath) -> impl Iterator<Item = Location> + use<> {
    let above = |at: &Location| {
        let is_property = at.parent().parts().last() == Some(&Part::Key("properties".to_owned()));
        (!at.parts().is_empty()).then(|| if is_property { at.parent().parent() } else { at.parent() })
    };
    std::iter::successors(above(&locate(root, path)), above)
}

fn validations_at<'a>(at: &Location, root: &'a Value) -> &'a [Value] {
    at.get(root).map_or(&[], validations)
}

/// Whether the CEL rule mentions the field's name. The API server refuses a CRD whose rule reads an untyped field, and
/// that would stop the upgrade.
fn reads(validation: &Value, path: &FieldPath) -> bool {
    let (rule, access) = (text(&validation["rule"]), format!(".{}", path.leaf()));
    rule.match_indices(&access).any(|(at, _)| !rule[at + access.len()..].starts_with(char::is_alphanumeric))
}

/// Moves the CEL rules that read the field into a mark, so that the field can be opened. If the field kept its type,
/// its stored values would be lost.
fn suspend_readers(root: &Value, path: &FieldPath, widened: &mut Value) -> Result<(), Unreadable> {
    // The root is not a field, so it cannot have a mark.
    for at in enclosing_schemas(root, path).filter(|at| !at.parts().is_empty()) {
        let (suspended, left): (Vec<_>, Vec<_>) =
            validations_at(&at, widened).iter().cloned().partition(|validation| reads(validation, path));
        if suspended.is_empty() {
            continue;
        }
        let Some(schema) = at.get_mut(widened) else { continue };
        if Mark::read(schema)?.is_none() {
            let copy = |key: &str| Some((key.to_owned(), schema.get(key)?.clone()));
            let took = [VALIDATIONS, "title", PRESERVE].into_iter().filter_map(copy).collect();
            schema["title"] = Mark { took: Some(took), uncovered: None }.title();
        }
        Location::from_keys(&[VALIDATIONS]).assign(schema, (!left.is_empty()).then(|| left.into()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::Crd;
    use super::*;
    use crate::engine::tests::PACK;
    use crate::openapi::schema_at;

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
        let text = crd(&json!({"updates": {"type": "string"}, "privateNetwork": {"type": "string"}}));
        assert_eq!(bridged(&PACK, kind("MySQLv2"), &text).unwrap(), text);
        let read = Crd::read(&PACK, kind("MySQLv2"), &text).unwrap();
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
