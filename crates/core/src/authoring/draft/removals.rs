//! Proposes a rule for a property that the new schema lacks. It proposes a move to another field only if the value
//! must mean the same there.

use serde_json::{Value, json};

use super::proposal::{Proposal, Remark, Schemas, Verb};
use crate::base::{FieldPath, join, text};
use crate::openapi::node::properties;
use crate::openapi::{compare_schemas, field_at};
use crate::rules::Kind;

/// The suffixes of Crossplane's fields that fill in another field from a referenced object.
const REFERENCES: [&str; 3] = ["Ref", "Refs", "Selector"];
const MAX_HINTS: usize = 6;
/// How many last words two descriptions have to share, to be about the same thing.
const SHARED_WORDS: usize = 4;

/// A removed property. `old` and `new` are the `properties` of its parent in the old schema and in the new.
struct RemovedProperty<'a> {
    name: &'a str,
    old: &'a Value,
    new: &'a Value,
}

/// `path` starts at the object's root, and `field` at its section, such as `spec.forProvider`.
pub fn propose(schemas: &Schemas<'_>, path: &FieldPath, field: &FieldPath, now_in_status: bool) -> Proposal {
    let [old, new] = [schemas.old, schemas.new].map(|root| {
        let parent = field_at(root, &path.parent());
        &parent.get("items").unwrap_or(parent)["properties"]
    });
    let removed = RemovedProperty { name: path.leaf(), old, new };
    let moved = |to: &str, why: &str| {
        let mut keys = json!({"to": field.sibling(to)});
        if old.get(to).is_some() {
            keys["inBoth"] = true.into();
        }
        Proposal::new(Verb::Move, field, why, keys)
    };
    if let Some(to) = removed.respelled() {
        return moved(to, "it is spelled differently now");
    }
    if path.in_status() {
        return Proposal::new(
            Verb::Remove,
            field,
            "it is no longer reported",
            json!({"instead": "Nothing replaces it."}),
        );
    }
    if let Some(to) = removed.secret_reference() {
        return Proposal::new(Verb::Secret, field, "it is read from a Secret now", json!({"to": to}));
    }
    if let Some(to) = removed.same_reference() {
        let evidence = format!("`{to}` refers to the same kind, and fills a field that is described alike.");
        return Proposal {
            remark: Remark::Check(evidence),
            ..moved(to, "another field takes the same reference")
        };
    }
    if path.keys().eq(["spec", "managementPolicy"]) && new.get("managementPolicies").is_some() {
        let mut proposal = moved("managementPolicies", "Crossplane lists the allowed actions now");
        proposal.keys["default"] = "FullControl".into();
        proposal.keys["values"] = json!([
            {"from": "FullControl", "to": ["*"]},
            {"from": "ObserveOnly", "to": ["Observe"]},
            {"from": "OrphanOnDelete", "to": ["Observe", "Create", "Update", "LateInitialize"]},
        ]);
        return proposal;
    }
    let hints = join(removed.possible_replacements().take(MAX_HINTS).map(|name| format!("`{name}`")));
    let instead = match (now_in_status, hints.is_empty()) {
        (true, _) => "It can only be read now, in status.".to_owned(),
        (false, true) => "Look up in the provider's release notes what replaces it.".to_owned(),
        (false, false) => {
            format!("Look up in the provider's release notes what replaces it, perhaps {hints}.")
        }
    };
    let mut keys = json!({"ask": true, "instead": instead});
    if let Some(default) = old[removed.name].get("default") {
        keys["harmless"] = json!([default]);
    }
    Proposal::new(Verb::Remove, field, "the new release has no such field", keys)
        .deciding("can the setting be dropped? Then delete `ask`. If another field takes its value, make this a `move`.")
}

impl<'a> RemovedProperty<'a> {
    /// The parent's properties in the new schema, without those whose name a pack cannot write.
    fn siblings(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let all = self.new.as_object().into_iter().flatten().map(|(name, schema)| (name.as_str(), schema));
        all.filter(|(name, _)| name.parse::<FieldPath>().is_ok_and(|path| path.segments().len() == 1))
    }

    /// Whether `schema` accepts every value of the old field.
    fn fits(&self, schema: &Value) -> bool {
        compare_schemas(&Kind::new([""; 4]), &self.old[self.name], schema).breaks.is_empty()
    }

    /// A new field whose name differs only in its letters' case.
    fn respelled(&self) -> Option<&'a str> {
        let is_candidate = |(name, schema): &(&str, &Value)| {
            name.eq_ignore_ascii_case(self.name) && self.old.get(name).is_none() && self.fits(schema)
        };
        sole(self.siblings().filter(is_candidate))
    }

    /// The `NAMESecretRef` field that replaces the property. The `Wo` of a Terraform write-only field may be dropped.
    fn secret_reference(&self) -> Option<String> {
        let stems = [Some(self.name), self.name.strip_suffix("Wo")];
        stems
            .into_iter()
            .flatten()
            .map(|stem| format!("{stem}SecretRef"))
            .find(|name| self.new.get(name).is_some())
    }

    /// If the property is a reference or selector for a field that was replaced, the one for the new field. It names an
    /// object and not a value, so it can move even if the two fields' values are written differently.
    fn same_reference(&self) -> Option<&'a str> {
        let (filled, ending) =
            REFERENCES.iter().find_map(|suffix| Some((self.name.strip_suffix(suffix)?, suffix)))?;
        let target = |schema: &'a Value| Some(text(&schema["description"]).split_once(" to populate ")?.0);
        if self.new.get(filled).is_some() {
            return None;
        }
        let own = target(&self.old[self.name])?;
        let is_candidate = |(name, schema): &(&str, &'a Value)| {
            name.strip_suffix(ending)
                .is_some_and(|other| descriptions_end_alike(&self.old[filled], &self.new[other]))
                && target(schema) == Some(own)
                && self.fits(schema)
        };
        sole(self.siblings().filter(is_candidate))
    }

    /// Fields to suggest: those with a similar description, those with a child of this name, and new ones that fit.
    fn possible_replacements(&self) -> impl Iterator<Item = String> {
        let own = &self.old[self.name];
        let alike = self
            .siblings()
            .filter(move |(_, schema)| descriptions_end_alike(own, schema))
            .map(|(name, _)| name.to_owned());
        let below = self.siblings().filter_map(|(name, schema)| {
            let has_property =
                properties(schema.get("items").unwrap_or(schema)).any(|(key, _)| key == self.name);
            has_property.then(|| format!("{name}.{}", self.name))
        });
        let added = self.siblings().filter(move |(name, schema)| {
            self.old.get(name).is_none() && !descriptions_end_alike(own, schema) && self.fits(schema)
        });
        alike.chain(below).chain(added.map(|(name, _)| name.to_owned()))
    }
}

fn sole<'a>(mut candidates: impl Iterator<Item = (&'a str, &'a Value)>) -> Option<&'a str> {
    let (name, _) = candidates.next()?;
    if candidates.next().is_some() { None } else { Some(name) }
}

/// Whether the last lines of two descriptions end in the same words, and these are more than half of the longer line.
fn descriptions_end_alike(left: &Value, right: &Value) -> bool {
    let [left, right] = [left, right].map(|schema| {
        let line = text(&schema["description"]).lines().last().unwrap_or_default();
        line.trim_end_matches('.').split_whitespace().rev().collect::<Vec<_>>()
    });
    let shared = left.iter().zip(&right).take_while(|(a, b)| a == b).count();
    shared >= SHARED_WORDS && 2 * shared > left.len().max(right.len())
}
