//! The serde types of a rule pack's YAML file. `conversions/pack.schema.json` is generated from these types.

use indexmap::IndexMap;
use serde::Deserialize;

use super::actions::{self, Action};
use super::{Kind, Waiver};
use crate::change::values::{Shape, Table};
use crate::change::{Rebuild, Replace, Section};

/// A linode-migrate rule pack.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "Pack"))]
pub struct WrittenPack {
    #[serde(rename = "formatVersion")]
    #[cfg_attr(test, schemars(extend("const" = 1)))]
    _format_version: u32,
    pub name: String,
    pub follows: Option<Follows>,
    /// The kinds that the rules apply to. You choose the key of each, and rules name a kind by its key.
    pub kinds: IndexMap<String, Kind>,
    /// Maps an API group to the names of the new release's kinds that are not in `kinds`. In a group that is listed
    /// here, the file commands report any further kind as unknown.
    #[serde(default)]
    pub other_kinds: IndexMap<String, Vec<String>>,
    #[serde(default)]
    pub tables: IndexMap<String, Table>,
    #[serde(default)]
    pub shapes: IndexMap<String, Shape>,
    pub rules: Vec<WrittenRule>,
    #[serde(default)]
    pub waivers: Vec<Waiver>,
}

/// Names the built-in pack for the provider's previous upgrade. The file commands apply its rules before this pack's,
/// so that older manifests convert in one run.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Follows {
    pub pack: String,
    /// The provider release that the rules of `pack` convert to.
    pub release: String,
}

/// A rule, with exactly one action.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "Rule", transform = tests::require_one_action))]
pub struct WrittenRule {
    pub id: String,
    /// The kinds that the rule applies to, by their keys in the pack's `kinds`. `*` matches any text. An entry that
    /// starts with `!` removes its matches from those of the entries before it.
    pub kinds: Vec<String>,
    /// The reason for the change. Messages print it after a colon, so write it as a clause without a full stop.
    pub why: String,
    #[serde(rename = "in")]
    pub sections: Option<Vec<Section>>,
    /// The provider release that made the change. Set it if some users already have that release: `rules verify`
    /// then does not require the rule to match a difference between the schemas.
    pub since: Option<String>,
    // The actions. The YAML key selects one, and `take_action` returns it.
    remove: Option<Box<actions::Remove>>,
    rename: Option<Box<actions::Rename>>,
    reshape: Option<Box<actions::Reshape>>,
    block: Option<Box<actions::Block>>,
    rewrite: Option<Box<actions::Rewrite>>,
    refuse: Option<Box<actions::Refuse>>,
    inherit: Option<Box<actions::Inherit>>,
    replace: Option<Box<Replace>>,
    rebuild: Option<Box<Rebuild>>,
    r#move: Option<Box<actions::Move>>,
    retype: Option<Box<actions::Retype>>,
    secret: Option<Box<actions::Secret>>,
    require: Option<Box<actions::Require>>,
    stop: Option<Box<actions::Stop>>,
}

impl WrittenRule {
    /// The key of the kind that replaces this rule's kind, if the action is `replace` and has not been taken.
    pub fn successor(&self) -> Option<&String> {
        self.replace.as_ref().map(|replace| &replace.with)
    }

    /// Takes the action out of the rule. None if the rule has no action, or several.
    pub fn take_action(&mut self) -> Option<Box<dyn Action>> {
        /// Empties `field`, and erases its action's type so that all actions fit into one array.
        fn take(field: &mut Option<Box<impl Action + 'static>>) -> Option<Box<dyn Action>> {
            field.take().map(|action| action as Box<dyn Action>)
        }
        let candidates = [
            take(&mut self.remove),
            take(&mut self.rename),
            take(&mut self.reshape),
            take(&mut self.block),
            take(&mut self.rewrite),
            take(&mut self.refuse),
            take(&mut self.inherit),
            take(&mut self.replace),
            take(&mut self.rebuild),
            take(&mut self.r#move),
            take(&mut self.retype),
            take(&mut self.secret),
            take(&mut self.require),
            take(&mut self.stop),
        ];
        let mut actions = candidates.into_iter().flatten();
        let first = actions.next();
        if actions.next().is_some() { None } else { first }
    }
}

#[cfg(test)]
mod tests {
    use schemars::Schema;
    use schemars::generate::SchemaSettings;
    use serde_json::{Value, json};

    use super::*;

    pub fn require_one_action(rule: &mut Schema) {
        let keys = rule.get("properties").and_then(Value::as_object).unwrap().keys();
        let actions = keys.filter(|key| !["id", "kinds", "why", "in", "since"].contains(&key.as_str()));
        let choices = actions.map(|action| json!({"required": [action]})).collect();
        rule.insert("oneOf".to_owned(), choices);
    }

    /// Removes `null` from the types of optional keys: an author leaves such a key out instead.
    fn forbid_null(schema: &mut Schema) {
        if let Some(Value::Array(choices)) = schema.remove("anyOf") {
            schema.ensure_object().extend(choices[0].as_object().unwrap().clone());
        }
        if let Some(Value::Array(types)) = schema.get("type") {
            schema.insert("type".to_owned(), types[0].clone());
        }
        schemars::transform::transform_subschemas(&mut forbid_null, schema);
    }

    #[test]
    fn the_json_schema_is_generated_from_the_types() {
        let generator = SchemaSettings::draft07().with_transform(forbid_null).into_generator();
        let schema = generator.into_root_schema_for::<WrittenPack>().to_value();
        crate::generated::assert_current("conversions/pack.schema.json", |_| format!("{schema:#}\n"));
    }
}
