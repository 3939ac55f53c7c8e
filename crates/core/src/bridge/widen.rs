//! Adds the bridge to a CRD: widens it so that the API server prunes neither the old nor the new form of a field.
//!
//! It does so by opening each changed field: it removes the field's type, or adds the field untyped if it is missing. A
//! mark (a JSON record) in the field's `title` says how to undo that:
//!
//! ```text
//! before: type: array
//! after:  x-kubernetes-preserve-unknown-fields: true
//!         title: 'linode-migrate/bridge {"took":{"type":"array"},"version":1}'
//! ```
//!
//! The pack's rules say which fields change. An uncovered field changed with no rule for it, and is opened too. A
//! path is looked up "loosely": it is found even if an enclosing field became or stopped being a list.

use serde_json::{Map, Value, json};

use super::mark::{Mark, UncoveredField, unbridged, uncovered_fields};
use super::side::side_of;
use crate::base::names::TOOL;
use crate::base::{FieldPath, Location, Part, UnreadableMark, text};
use crate::change::values::MemberType;
use crate::change::{FieldChange, JsonType, Side};
use crate::openapi::node::{PRESERVE_UNKNOWN, cel_rules};
use crate::openapi::{schema_at_loosely, schema_location_loosely, version_schema, version_schema_location};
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
    PRESERVE_UNKNOWN,
];

/// The CRD with the bridge in it. Bridging its own output changes nothing.
pub fn bridged(pack: &Pack, kind: &Kind, crd: &Value) -> Result<Value, UnreadableMark> {
    bridged_with_uncovered(pack, kind, crd, &uncovered_fields(pack, kind, crd))
}

/// Removes any earlier bridge, and then bridges each API version that the pack lists. `uncovered` is for the version of
/// `kind`. The other versions keep the uncovered fields that their marks in `crd` name.
pub(super) fn bridged_with_uncovered(
    pack: &Pack,
    kind: &Kind,
    crd: &Value,
    uncovered: &[UncoveredField],
) -> Result<Value, UnreadableMark> {
    let original = unbridged(crd)?;
    let mut widened = original.clone();
    for version in pack.versions_of(kind) {
        let Some(schema) =
            version_schema_location(&original, version).and_then(|at| at.get_mut(&mut widened))
        else {
            continue;
        };
        let uncovered_in_version =
            if version == kind { uncovered } else { &uncovered_fields(pack, version, crd) };
        widen_version(pack, version, version_schema(&original, version), uncovered_in_version, schema)?;
    }
    Ok(widened)
}

/// Opens the changed fields of one API version in `widened`, which starts as a copy of `provider_schema`.
fn widen_version(
    pack: &Pack,
    kind: &Kind,
    provider_schema: &Value,
    uncovered: &[UncoveredField],
    widened: &mut Value,
) -> Result<(), UnreadableMark> {
    for change in pack.bridged_fields(kind) {
        let Some(path) = path_to_open(pack, kind, change, provider_schema) else { continue };
        // A `retype` rule is a plain change of type, such as string to number.
        if change.retype().is_some() {
            suspend_cel_rules(provider_schema, &path, widened)?;
        }
        // A rule covers this change, so the marks need not record the field's earlier form.
        let uncovered_form = None;
        open_field(provider_schema, &path, uncovered_form, widened)?;
        for member in numeric_members_to_open(change, provider_schema, &path) {
            open_field(provider_schema, &member, uncovered_form, widened)?;
        }
    }
    for field in uncovered {
        let has_earlier_form_again =
            JsonType::of(schema_at_loosely(provider_schema, &field.path)) == Some(field.earlier_form);
        if !has_earlier_form_again {
            open_field(provider_schema, &field.path, Some(field.earlier_form), widened)?;
        }
    }
    Ok(())
}

/// For a map of strings at `path` that becomes a typed object: its numeric members whose key stays the same. An old
/// manifest has `duration: "3"`, and a server-side apply checks each known member's type before any webhook is called.
fn numeric_members_to_open(
    change: FieldChange<'_>,
    provider_schema: &Value,
    path: &FieldPath,
) -> Vec<FieldPath> {
    let Some(reshape) = change.reshape() else { return Vec::new() };
    let members_in_schema = &schema_at_loosely(provider_schema, path)["properties"];
    let mut paths = Vec::new();
    for (name, member) in &reshape.shape.members {
        let keeps_key = member.old_key.is_none();
        if keeps_key && member.value_type == MemberType::Number && members_in_schema.get(name).is_some() {
            paths.push(path.key(name));
        }
    }
    paths
}

/// The field to open, if any, so that the schema also keeps the form of `change` that it does not have itself.
fn path_to_open(
    pack: &Pack,
    kind: &Kind,
    change: FieldChange<'_>,
    provider_schema: &Value,
) -> Option<FieldPath> {
    match (side_of(pack, kind, change, provider_schema), change.destination()) {
        // The new provider's schema: keep the old field.
        (Some(Side::After), _) => Some(change.old.clone()),
        // The old provider's schema: accept the new type too.
        (Some(Side::Before), _) if change.changes_type() => Some(change.old.clone()),
        // The old provider's schema, and a moved field. Open the new path, so that a downgrade prunes nothing before
        // the value is moved back. If the parents of that path are missing too, open the outermost of them.
        (Some(Side::Before), Some(new_path)) if change.is_reversible_move() => new_path
            .ancestors()
            .take_while(|ancestor| schema_at_loosely(provider_schema, ancestor).is_null())
            .last(),
        (Some(Side::Before) | None, _) => None,
    }
}

/// Opens the field at `path` in `widened`. `uncovered_form` is an uncovered field's earlier form, for its mark.
fn open_field(
    provider_schema: &Value,
    path: &FieldPath,
    uncovered_form: Option<JsonType>,
    widened: &mut Value,
) -> Result<(), UnreadableMark> {
    let at = schema_location_loosely(provider_schema, path);
    let is_read_by_cel = enclosing_schemas(provider_schema, path)
        .any(|above| validations_at(&above, widened).iter().any(|validation| reads(validation, path)));
    match at.get_mut(widened) {
        // The API server refuses a CRD whose CEL rule reads an untyped field, and that would stop the upgrade.
        Some(_) if is_read_by_cel => {}
        Some(field) => remove_type(field, uncovered_form)?,
        None => {
            let has_parent = at.parent().get(provider_schema).is_some_and(Value::is_object);
            if has_parent {
                at.set(widened, new_untyped_field(uncovered_form));
            }
        }
    }
    Ok(())
}

fn new_untyped_field(uncovered_form: Option<JsonType>) -> Value {
    let description = format!("Removed from the provider. {TOOL} keeps it visible during the upgrade.");
    let mut field = json!({"description": description});
    Mark { original_keywords: None, uncovered_form }.write_and_preserve_unknown(&mut field);
    field
}

/// Moves the `REMOVED_KEYWORDS` of the schema `field` into a mark, unless the field is open already.
fn remove_type(field: &mut Value, uncovered_form: Option<JsonType>) -> Result<(), UnreadableMark> {
    let earlier_mark = Mark::read(field)?;
    let is_open = earlier_mark.is_some() && field[PRESERVE_UNKNOWN] == true;
    if is_open {
        return Ok(());
    }

    let mut original_keywords = Map::new();
    if let Some(keywords) = field.as_object_mut() {
        // `suspend_cel_rules` may have marked this field. Restore the keywords from that mark first, so that the new
        // mark records the provider's originals.
        if let Some(originals) = earlier_mark.and_then(|mark| mark.original_keywords) {
            keywords.shift_remove("title");
            keywords.extend(originals);
        }
        for keyword in REMOVED_KEYWORDS {
            if let Some(value) = keywords.shift_remove(keyword) {
                original_keywords.insert(keyword.to_owned(), value);
            }
        }
    }
    Mark { original_keywords: Some(original_keywords), uncovered_form }.write_and_preserve_unknown(field);
    Ok(())
}

/// The places of the schemas above a field, whose CEL rules can read it.
fn enclosing_schemas(provider_schema: &Value, path: &FieldPath) -> impl Iterator<Item = Location> + use<> {
    std::iter::successors(enclosing_schema(&schema_location_loosely(provider_schema, path)), enclosing_schema)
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

fn validations_at<'a>(at: &Location, schema: &'a Value) -> &'a [Value] {
    at.get(schema).map_or(&[], cel_rules)
}

/// Whether the CEL rule mentions the field's name.
fn reads(validation: &Value, path: &FieldPath) -> bool {
    let rule = text(&validation["rule"]);
    let access = format!(".{}", path.leaf());
    rule.match_indices(&access).any(|(start, _)| {
        // `.size` must not match `.sizeLimit` or `.size_limit`.
        let rest = &rule[start + access.len()..];
        !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_')
    })
}

/// Moves the CEL rules that read the field out of the enclosing schemas and into marks, so that the field can be
/// opened. If the field kept its new type, its stored values would be lost.
fn suspend_cel_rules(
    provider_schema: &Value,
    path: &FieldPath,
    widened: &mut Value,
) -> Result<(), UnreadableMark> {
    // The root is not a field, so it cannot have a mark.
    for at in enclosing_schemas(provider_schema, path).filter(|at| !at.parts().is_empty()) {
        let (suspended, remaining): (Vec<_>, Vec<_>) =
            validations_at(&at, widened).iter().cloned().partition(|validation| reads(validation, path));
        if suspended.is_empty() {
            continue;
        }
        let Some(schema) = at.get_mut(widened) else { continue };
        if Mark::read(schema)?.is_none() {
            save_cel_rules_in_mark(schema);
        }
        let rules = if remaining.is_empty() { None } else { Some(Value::Array(remaining)) };
        Location::from_keys(&[VALIDATIONS]).assign(schema, rules);
    }
    Ok(())
}

/// `unbridged` removes `title` and `PRESERVE_UNKNOWN` from every marked schema, so the mark has to save those too.
fn save_cel_rules_in_mark(schema: &mut Value) {
    let mut original_keywords = Map::new();
    for keyword in [VALIDATIONS, "title", PRESERVE_UNKNOWN] {
        if let Some(value) = schema.get(keyword) {
            original_keywords.insert(keyword.to_owned(), value.clone());
        }
    }
    schema["title"] = Mark { original_keywords: Some(original_keywords), uncovered_form: None }.title();
}

#[cfg(test)]
mod tests {
    use super::super::CrdSummary;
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
        let open =
            |title: &str| json!({"title": format!("linode-migrate/bridge {title}"), PRESERVE_UNKNOWN: true});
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
            assert_eq!(CrdSummary::read(&PACK, kind(name), &once).unwrap().target.side(&path), Some(side));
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
        let read = CrdSummary::read(&PACK, kind("MySQLv2"), &text).unwrap();
        assert_eq!(
            (read.side, read.fields_without_rule[0].to_string().as_str()),
            (Side::Before, "spec.forProvider.updates")
        );
    }

    #[test]
    fn a_mark_of_a_later_release_is_refused() {
        let later = crd(&json!({"group": {"title": "linode-migrate/bridge {\"version\":2}"}}));
        assert!(unbridged(&later).unwrap_err().to_string().contains("format version is 2"));
    }
}
