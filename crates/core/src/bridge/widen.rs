//! Adds the bridge to a CRD: widens it so that the API server prunes neither the old nor the new form of a field. To
//! open a field is to remove its type, or to add it untyped if it is missing. A mark in its `title` records how to undo
//! that. A held field changed with no rule for it. A side is before or after the provider upgrade.

use serde_json::{Map, Value, json};

use super::mark::{HeldField, Mark, held_fields, unbridged};
use super::side::side_of;
use crate::base::names::TOOL;
use crate::base::{FieldPath, Location, Part, Unreadable, text};
use crate::change::values::MemberType;
use crate::change::{FieldChange, Form, Side};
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
    bridged_with_held(pack, kind, crd, &held_fields(pack, kind, crd))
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
        let held_in_version = if version == kind { held } else { &held_fields(pack, version, crd) };
        widen(pack, version, root(&original, version), held_in_version, schema)?;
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
        let Some(path) = path_to_open(pack, kind, change, root) else { continue };
        if change.retype().is_some() {
            suspend_readers(root, &path, widened)?;
        }
        // A rule covers this change, so the marks need not record the field's earlier form.
        let uncovered = None;
        open(root, &path, uncovered, widened)?;
        // An old map has numbers as strings. A server-side apply checks the type of each known member before any
        // webhook is called, so open the numeric members whose key is the same in both forms.
        let Some(reshape) = change.reshape() else { continue };
        for (name, member) in &reshape.shape.members {
            let is_number_with_same_key = member.old_key.is_none() && member.value_type == MemberType::Number;
            if is_number_with_same_key && field_at(root, &path)["properties"].get(name).is_some() {
                open(root, &path.key(name), uncovered, widened)?;
            }
        }
    }
    for field in held {
        let has_earlier_form_again = Form::of(field_at(root, &field.path)) == Some(field.was);
        if !has_earlier_form_again {
            open(root, &field.path, Some(field.was), widened)?;
        }
    }
    Ok(())
}

/// The field that has to be open so that the schema `root` also keeps the other side's form of `change`, if any.
fn path_to_open(pack: &Pack, kind: &Kind, change: FieldChange<'_>, root: &Value) -> Option<FieldPath> {
    match (side_of(pack, kind, change, root), change.destination()) {
        (Some(Side::After), _) => Some(change.old.clone()),
        (Some(Side::Before), _) if change.changes_type() => Some(change.old.clone()),
        // Open the new path, so that a downgrade prunes nothing before it is moved back. If the parents of that path
        // are missing too, open the outermost of them.
        (Some(Side::Before), Some(new)) if change.moves_back() => {
            new.ancestors().take_while(|ancestor| field_at(root, ancestor).is_null()).last()
        }
        (Some(Side::Before) | None, _) => None,
    }
}

/// Opens the field at `path`, unless a CEL rule reads it, it is open already, or its parent is missing. `uncovered` is
/// the earlier form of a held field, for its mark.
fn open(
    root: &Value,
    path: &FieldPath,
    uncovered: Option<Form>,
    widened: &mut Value,
) -> Result<(), Unreadable> {
    let at = locate(root, path);
    let is_read_by_cel = enclosing_schemas(root, path)
        .any(|above| validations_at(&above, widened).iter().any(|validation| reads(validation, path)));
    let Some(field) = at.get_mut(widened) else {
        let has_parent = at.parent().get(root).is_some_and(Value::is_object);
        if has_parent {
            let description =
                format!("Removed from the provider. {TOOL} keeps it visible during the upgrade.");
            let mut added_field = json!({"description": description});
            Mark { took: None, uncovered }.put_on(&mut added_field);
            at.set(widened, added_field);
        }
        return Ok(());
    };
    if is_read_by_cel {
        return Ok(());
    }
    let earlier_mark = Mark::read(field)?;
    let is_open = earlier_mark.is_some() && field[PRESERVE] == true;
    if is_open {
        return Ok(());
    }

    let mut took = Map::new();
    if let Some(keywords) = field.as_object_mut() {
        // `suspend_readers` may have marked this field. Restore the keywords from that mark first, so that the new
        // mark records the provider's originals.
        if let Some(originals) = earlier_mark.and_then(|mark| mark.took) {
            keywords.shift_remove("title");
            keywords.extend(originals);
        }
        for keyword in REMOVED_KEYWORDS {
            if let Some(value) = keywords.shift_remove(keyword) {
                took.insert(keyword.to_owned(), value);
            }
        }
    }
    Mark { took: Some(took), uncovered }.put_on(field);
    Ok(())
}

/// The places of the schemas above a field, whose CEL rules can read it.
fn enclosing_schemas(root: &Value, path: &FieldPath) -> impl Iterator<Item = Location> + use<> {
    std::iter::successors(enclosing_schema(&locate(root, path)), enclosing_schema)
}

/// The place of the schema that has the one at `at` as a property, or as its `items`. None for the root.
fn enclosing_schema(at: &Location) -> Option<Location> {
    if at.parts().is_empty() {
        return None;
    }
    let parent = at.parent();
    let is_property = parent.parts().last() == Some(&Part::Key("properties".to_owned()));
    Some(if is_property { parent.parent() } else { parent })
}

fn validations_at<'a>(at: &Location, root: &'a Value) -> &'a [Value] {
    at.get(root).map_or(&[], validations)
}

/// Whether the CEL rule mentions the field's name. The API server refuses a CRD whose rule reads an untyped field, and
/// that would stop the upgrade.
fn reads(validation: &Value, path: &FieldPath) -> bool {
    let rule = text(&validation["rule"]);
    let access = format!(".{}", path.leaf());
    rule.match_indices(&access).any(|(start, _)| {
        // `.size` must not match `.sizeLimit` or `.size_limit`.
        let rest = &rule[start + access.len()..];
        !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_')
    })
}

/// Moves the CEL rules that read the field into a mark, so that the field can be opened. If the field kept its type,
/// its stored values would be lost.
fn suspend_readers(root: &Value, path: &FieldPath, widened: &mut Value) -> Result<(), Unreadable> {
    // The root is not a field, so it cannot have a mark.
    for at in enclosing_schemas(root, path).filter(|at| !at.parts().is_empty()) {
        let (suspended, remaining): (Vec<_>, Vec<_>) =
            validations_at(&at, widened).iter().cloned().partition(|validation| reads(validation, path));
        if suspended.is_empty() {
            continue;
        }
        let Some(schema) = at.get_mut(widened) else { continue };
        if Mark::read(schema)?.is_none() {
            // `unbridged` removes `title` and `PRESERVE` from every marked schema, so the mark has to save them too.
            let mut took = Map::new();
            for keyword in [VALIDATIONS, "title", PRESERVE] {
                if let Some(value) = schema.get(keyword) {
                    took.insert(keyword.to_owned(), value.clone());
                }
            }
            schema["title"] = Mark { took: Some(took), uncovered: None }.title();
        }
        let rules = if remaining.is_empty() { None } else { Some(Value::Array(remaining)) };
        Location::from_keys(&[VALIDATIONS]).assign(schema, rules);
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
            let original = crd(&original);
            let path = format!("spec.forProvider.{key}").parse().unwrap();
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
    fn a_rule_reads_a_field_only_by_its_whole_name() {
        let path = "spec.size".parse().unwrap();
        for (rule, expected) in
            [("self.size > 1", true), ("self.sizeLimit > 1", false), ("self.size_limit > 1", false)]
        {
            assert_eq!(reads(&json!({"rule": rule}), &path), expected, "{rule}");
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
