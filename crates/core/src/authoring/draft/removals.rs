//! Proposes a rule for a property that the new schema lacks, for a draft of a rule pack (a YAML file of conversion
//! rules). It proposes a move to another field only if the value must mean the same there.
//!
//! A proposal's `settings` are the YAML keys of its action (`move`, `remove` or `secret`): see `rules/actions.rs`.

use serde_json::{Value, json};

use super::proposal::{Action, AuthorComment, Proposal, Schemas};
use crate::base::{FieldPath, join, text};
use crate::openapi::node::properties;
use crate::openapi::{compare_schemas, schema_at_loosely};
use crate::rules::Kind;

/// The suffixes of Crossplane's fields that fill in another field from a referenced object.
const REFERENCE_SUFFIXES: [&str; 3] = ["Ref", "Refs", "Selector"];
/// The most fields to suggest as replacements.
const MAX_HINTS: usize = 6;
/// How many last words two descriptions have to share, to be about the same thing.
const MIN_SHARED_TRAILING_WORDS: usize = 4;

struct RemovedProperty<'a> {
    name: &'a str,
    /// For `spec.forProvider.a.b`, this is `a.b`.
    path_in_section: &'a FieldPath,
    /// The `properties` of its parent in the old schema.
    old_properties: &'a Value,
    /// The `properties` of its parent in the new schema.
    new_properties: &'a Value,
}

/// Proposes the rule for a removed property. The first case that applies wins, and the fallback deletes the value.
/// `moved_to_status` means that the new schema has the property under `status.atProvider`, so it is read-only now.
pub fn propose(
    schemas: &Schemas<'_>,
    path_from_root: &FieldPath,
    path_in_section: &FieldPath,
    moved_to_status: bool,
) -> Proposal {
    let removed = RemovedProperty {
        name: path_from_root.leaf(),
        path_in_section,
        old_properties: parent_properties(schemas.old, path_from_root),
        new_properties: parent_properties(schemas.new, path_from_root),
    };
    if let Some(to) = removed.sibling_in_other_case() {
        return removed.move_rule(to, "it is spelled differently now");
    }
    if path_from_root.in_status() {
        let settings = json!({"instead": "Nothing replaces it."});
        return Proposal::new(Action::Remove, path_in_section, "it is no longer reported", settings);
    }
    if let Some(to) = removed.secret_ref_sibling() {
        return Proposal::new(
            Action::Secret,
            path_in_section,
            "it is read from a Secret now",
            json!({"to": to}),
        );
    }
    if let Some(to) = removed.replacement_reference() {
        let evidence = format!("`{to}` refers to the same kind, and fills a field that is described alike.");
        let proposal = removed.move_rule(to, "another field takes the same reference");
        return Proposal { comment: AuthorComment::Check(evidence), ..proposal };
    }
    // Crossplane itself replaced this field in every managed resource, so its translation is known.
    if path_from_root.keys().eq(["spec", "managementPolicy"])
        && removed.new_properties.get("managementPolicies").is_some()
    {
        let mut proposal =
            removed.move_rule("managementPolicies", "Crossplane lists the allowed actions now");
        proposal.settings["default"] = "FullControl".into();
        proposal.settings["values"] = json!([
            {"from": "FullControl", "to": ["*"]},
            {"from": "ObserveOnly", "to": ["Observe"]},
            {"from": "OrphanOnDelete", "to": ["Observe", "Create", "Update", "LateInitialize"]},
        ]);
        return proposal;
    }
    removed.remove_rule_with_question(moved_to_status)
}

/// The `properties` of the object that holds `path`, in the schema `root`. That object may be a list's entry.
fn parent_properties<'a>(root: &'a Value, path: &FieldPath) -> &'a Value {
    let parent = schema_at_loosely(root, &path.parent());
    &parent.get("items").unwrap_or(parent)["properties"]
}

impl<'a> RemovedProperty<'a> {
    /// A rule that moves the property's value to its sibling `to`.
    fn move_rule(&self, to: &str, why: &str) -> Proposal {
        let mut settings = json!({"to": self.path_in_section.sibling(to)});
        // If the old release has `to` as well, `inBoth` lets users convert their manifests before the upgrade.
        if !self.is_new_sibling(to) {
            settings["inBoth"] = true.into();
        }
        Proposal::new(Action::Move, self.path_in_section, why, settings)
    }

    /// A rule that deletes the property once the user accepts that, with a question for the pack's author.
    fn remove_rule_with_question(&self, moved_to_status: bool) -> Proposal {
        let hints = join(self.possible_replacements().take(MAX_HINTS).map(|name| format!("`{name}`")));
        let instead = if moved_to_status {
            "It can only be read now, in status.".to_owned()
        } else if hints.is_empty() {
            "Look up in the provider's release notes what replaces it.".to_owned()
        } else {
            format!("Look up in the provider's release notes what replaces it, perhaps {hints}.")
        };
        // `ask` blocks an object that sets the property until the user accepts the loss, unless it is `harmless`.
        let mut settings = json!({"ask": true, "instead": instead});
        if let Some(default) = self.old_schema().get("default") {
            settings["harmless"] = json!([default]);
        }
        let why = "the new release has no such field";
        Proposal::new(Action::Remove, self.path_in_section, why, settings).with_question_for_author(
            "can the setting be dropped? Then delete `ask`. If another field takes its value, make this a `move`.",
        )
    }

    fn old_schema(&self) -> &'a Value {
        &self.old_properties[self.name]
    }

    /// The parent's properties in the new schema. Skips names that a rule's path cannot hold, such as one with a dot.
    fn siblings_in_new_schema(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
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
    fn old_values_fit(&self, schema: &Value) -> bool {
        // The kind only labels the breaks, so any will do.
        compare_schemas(&Kind::default(), self.old_schema(), schema).breaks.is_empty()
    }

    /// A new field whose name differs only in its letters' case.
    fn sibling_in_other_case(&self) -> Option<&'a str> {
        let candidates = self.siblings_in_new_schema().filter(|(name, schema)| {
            name.eq_ignore_ascii_case(self.name) && self.is_new_sibling(name) && self.old_values_fit(schema)
        });
        sole_name(candidates)
    }

    /// The `NAMESecretRef` field that replaces the property. Terraform's write-only fields end in `Wo`, so `passwordWo`
    /// also matches `passwordSecretRef`.
    fn secret_ref_sibling(&self) -> Option<String> {
        let stems = [Some(self.name), self.name.strip_suffix("Wo")];
        stems
            .into_iter()
            .flatten()
            .map(|stem| format!("{stem}SecretRef"))
            .find(|name| self.new_properties.get(name).is_some())
    }

    /// The reference or selector that replaces this one. In Crossplane, `queueIdRef` names another object, from which
    /// it fills in `queueId`. If a release replaces `queueId` by `queueUrl`, then `queueIdRef` can move to
    /// `queueUrlRef`: it still names the same object, even though an ID and a URL differ.
    fn replacement_reference(&self) -> Option<&'a str> {
        let suffix = REFERENCE_SUFFIXES.into_iter().find(|suffix| self.name.ends_with(*suffix))?;
        let old_filled_field = self.name.strip_suffix(suffix)?;
        let is_still_there = self.new_properties.get(old_filled_field).is_some();
        if is_still_there {
            return None;
        }
        let target = reference_target(self.old_schema())?;
        let candidates = self.siblings_in_new_schema().filter(|(name, schema)| {
            let Some(new_filled_field) = name.strip_suffix(suffix) else { return false };
            let fills_similar_field = descriptions_end_alike(
                &self.old_properties[old_filled_field],
                &self.new_properties[new_filled_field],
            );
            let refers_to_same_kind = reference_target(schema) == Some(target);
            fills_similar_field && refers_to_same_kind && self.old_values_fit(schema)
        });
        sole_name(candidates)
    }

    /// Fields to suggest: those with a similar description, those with a child of this name, and new ones that fit.
    fn possible_replacements(&self) -> impl Iterator<Item = String> {
        let old_schema = self.old_schema();
        let similar_fields = self
            .siblings_in_new_schema()
            .filter(move |(_, schema)| descriptions_end_alike(old_schema, schema))
            .map(|(name, _)| name.to_owned());
        let nested_fields = self
            .siblings_in_new_schema()
            .filter(move |(_, schema)| has_property(schema, self.name))
            .map(move |(name, _)| format!("{name}.{}", self.name));
        let other_new_fields = self
            .siblings_in_new_schema()
            .filter(move |(name, schema)| {
                self.is_new_sibling(name)
                    && !descriptions_end_alike(old_schema, schema)
                    && self.old_values_fit(schema)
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
/// Related fields tend to differ at the start: `The ID of the queue to read from`, `The URL of the queue to read from`.
fn descriptions_end_alike(left: &Value, right: &Value) -> bool {
    let left_words = last_line_words_reversed(left);
    let right_words = last_line_words_reversed(right);
    let shared_count = left_words.iter().zip(&right_words).take_while(|(a, b)| a == b).count();
    shared_count >= MIN_SHARED_TRAILING_WORDS && 2 * shared_count > left_words.len().max(right_words.len())
}

fn last_line_words_reversed(schema: &Value) -> Vec<&str> {
    let line = text(&schema["description"]).lines().last().unwrap_or_default();
    line.trim_end_matches('.').split_whitespace().rev().collect()
}
