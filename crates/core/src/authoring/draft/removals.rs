//! Proposes a rule for a property that the new schema lacks. It proposes a move to another field only if the value
//! must mean the same there.

use serde_json::{Value, json};

use super::proposal::{Proposal, Remark, Schemas, Verb};
use crate::base::{FieldPath, join, text};
use crate::openapi::node::properties;
use crate::openapi::{compare_schemas, field_at};
use crate::rules::Kind;

/// The suffixes of Crossplane's fields that fill in another field from a referenced object.
const REFERENCE_SUFFIXES: [&str; 3] = ["Ref", "Refs", "Selector"];
/// The most fields to suggest as replacements.
const MAX_HINTS: usize = 6;
/// How many last words two descriptions have to share, to be about the same thing.
const SHARED_WORDS: usize = 4;

struct RemovedProperty<'a> {
    name: &'a str,
    /// The property's path from its section, such as `spec.forProvider`.
    field: &'a FieldPath,
    /// The `properties` of its parent in the old schema.
    old_properties: &'a Value,
    /// The `properties` of its parent in the new schema.
    new_properties: &'a Value,
}

/// Proposes the rule for a removed property. `path` starts at the object's root, and `field` at its section, such as
/// `spec.forProvider`.
pub fn propose(schemas: &Schemas<'_>, path: &FieldPath, field: &FieldPath, now_in_status: bool) -> Proposal {
    let removed = RemovedProperty {
        name: path.leaf(),
        field,
        old_properties: parent_properties(schemas.old, path),
        new_properties: parent_properties(schemas.new, path),
    };
    if let Some(to) = removed.respelled() {
        return removed.move_rule(to, "it is spelled differently now");
    }
    if path.in_status() {
        let keys = json!({"instead": "Nothing replaces it."});
        return Proposal::new(Verb::Remove, field, "it is no longer reported", keys);
    }
    if let Some(to) = removed.secret_reference() {
        return Proposal::new(Verb::Secret, field, "it is read from a Secret now", json!({"to": to}));
    }
    if let Some(to) = removed.same_reference() {
        let evidence = format!("`{to}` refers to the same kind, and fills a field that is described alike.");
        let proposal = removed.move_rule(to, "another field takes the same reference");
        return Proposal { remark: Remark::Check(evidence), ..proposal };
    }
    if path.keys().eq(["spec", "managementPolicy"])
        && removed.new_properties.get("managementPolicies").is_some()
    {
        let mut proposal =
            removed.move_rule("managementPolicies", "Crossplane lists the allowed actions now");
        proposal.keys["default"] = "FullControl".into();
        proposal.keys["values"] = json!([
            {"from": "FullControl", "to": ["*"]},
            {"from": "ObserveOnly", "to": ["Observe"]},
            {"from": "OrphanOnDelete", "to": ["Observe", "Create", "Update", "LateInitialize"]},
        ]);
        return proposal;
    }
    removed.undecided_remove_rule(now_in_status)
}

/// The `properties` of the object that holds `path`, in the schema `root`. That object may be a list's entry.
fn parent_properties<'a>(root: &'a Value, path: &FieldPath) -> &'a Value {
    let parent = field_at(root, &path.parent());
    &parent.get("items").unwrap_or(parent)["properties"]
}

impl<'a> RemovedProperty<'a> {
    /// A rule that moves the property's value to its sibling `to`.
    fn move_rule(&self, to: &str, why: &str) -> Proposal {
        let mut keys = json!({"to": self.field.sibling(to)});
        if self.old_properties.get(to).is_some() {
            keys["inBoth"] = true.into();
        }
        Proposal::new(Verb::Move, self.field, why, keys)
    }

    /// A rule that deletes the property once the user accepts that, with a question for the pack's author.
    fn undecided_remove_rule(&self, now_in_status: bool) -> Proposal {
        let hints = join(self.possible_replacements().take(MAX_HINTS).map(|name| format!("`{name}`")));
        let instead = if now_in_status {
            "It can only be read now, in status.".to_owned()
        } else if hints.is_empty() {
            "Look up in the provider's release notes what replaces it.".to_owned()
        } else {
            format!("Look up in the provider's release notes what replaces it, perhaps {hints}.")
        };
        let mut keys = json!({"ask": true, "instead": instead});
        if let Some(default) = self.old_schema().get("default") {
            keys["harmless"] = json!([default]);
        }
        Proposal::new(Verb::Remove, self.field, "the new release has no such field", keys).deciding(
            "can the setting be dropped? Then delete `ask`. If another field takes its value, make this a `move`.",
        )
    }

    fn old_schema(&self) -> &'a Value {
        &self.old_properties[self.name]
    }

    /// The parent's properties in the new schema, without those whose name a pack cannot write.
    fn siblings(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let entries = self.new_properties.as_object().into_iter().flatten();
        entries
            .map(|(name, schema)| (name.as_str(), schema))
            .filter(|(name, _)| name.parse::<FieldPath>().is_ok_and(|path| path.segments().len() == 1))
    }

    /// Whether the old schema lacks the sibling `name`.
    fn is_new_sibling(&self, name: &str) -> bool {
        self.old_properties.get(name).is_none()
    }

    /// Whether `schema` accepts every value of the old field.
    fn fits(&self, schema: &Value) -> bool {
        // The kind only labels the breaks, so any will do.
        compare_schemas(&Kind::default(), self.old_schema(), schema).breaks.is_empty()
    }

    /// A new field whose name differs only in its letters' case.
    fn respelled(&self) -> Option<&'a str> {
        let candidates = self.siblings().filter(|(name, schema)| {
            name.eq_ignore_ascii_case(self.name) && self.is_new_sibling(name) && self.fits(schema)
        });
        sole_name(candidates)
    }

    /// The `NAMESecretRef` field that replaces the property. The `Wo` of a Terraform write-only field may be dropped.
    fn secret_reference(&self) -> Option<String> {
        let stems = [Some(self.name), self.name.strip_suffix("Wo")];
        stems
            .into_iter()
            .flatten()
            .map(|stem| format!("{stem}SecretRef"))
            .find(|name| self.new_properties.get(name).is_some())
    }

    /// The reference or selector that replaces this one, if the field that this one fills in was replaced too.
    /// A reference names an object and not a value, so it can move even if the two fields' values are written
    /// differently.
    fn same_reference(&self) -> Option<&'a str> {
        let suffix = REFERENCE_SUFFIXES.into_iter().find(|suffix| self.name.ends_with(*suffix))?;
        let old_filled_field = self.name.strip_suffix(suffix)?;
        let is_still_there = self.new_properties.get(old_filled_field).is_some();
        if is_still_there {
            return None;
        }
        let target = reference_target(self.old_schema())?;
        let candidates = self.siblings().filter(|(name, schema)| {
            let Some(new_filled_field) = name.strip_suffix(suffix) else { return false };
            descriptions_end_alike(
                &self.old_properties[old_filled_field],
                &self.new_properties[new_filled_field],
            ) && reference_target(schema) == Some(target)
                && self.fits(schema)
        });
        sole_name(candidates)
    }

    /// Fields to suggest: those with a similar description, those with a child of this name, and new ones that fit.
    fn possible_replacements(&self) -> impl Iterator<Item = String> {
        let old_schema = self.old_schema();
        let similar_fields = self
            .siblings()
            .filter(move |(_, schema)| descriptions_end_alike(old_schema, schema))
            .map(|(name, _)| name.to_owned());
        let nested_fields = self
            .siblings()
            .filter(move |(_, schema)| has_property(schema, self.name))
            .map(move |(name, _)| format!("{name}.{}", self.name));
        let other_new_fields = self
            .siblings()
            .filter(move |(name, schema)| {
                self.is_new_sibling(name) && !descriptions_end_alike(old_schema, schema) && self.fits(schema)
            })
            .map(|(name, _)| name.to_owned());
        similar_fields.chain(nested_fields).chain(other_new_fields)
    }
}

/// The name of the only candidate. None if there is none, or several.
fn sole_name<'a>(mut candidates: impl Iterator<Item = (&'a str, &'a Value)>) -> Option<&'a str> {
    let (name, _) = candidates.next()?;
    if candidates.next().is_some() { None } else { Some(name) }
}

/// Whether the object that `schema` describes, or each entry of the list, has the property `name`.
fn has_property(schema: &Value, name: &str) -> bool {
    properties(schema.get("items").unwrap_or(schema)).any(|(key, _)| key == name)
}

/// The part of a reference's description that says what it refers to. For `Reference to a Queue to populate queueId.`,
/// that is `Reference to a Queue`.
fn reference_target(schema: &Value) -> Option<&str> {
    text(&schema["description"]).split_once(" to populate ").map(|(target, _)| target)
}

/// Whether the last lines of two descriptions end in the same words, and these are more than half of the longer line.
fn descriptions_end_alike(left: &Value, right: &Value) -> bool {
    let left_words = last_line_backwards(left);
    let right_words = last_line_backwards(right);
    let shared_count = left_words.iter().zip(&right_words).take_while(|(a, b)| a == b).count();
    shared_count >= SHARED_WORDS && 2 * shared_count > left_words.len().max(right_words.len())
}

/// The words in the last line of the schema's description, last word first.
fn last_line_backwards(schema: &Value) -> Vec<&str> {
    let line = text(&schema["description"]).lines().last().unwrap_or_default();
    line.trim_end_matches('.').split_whitespace().rev().collect()
}
