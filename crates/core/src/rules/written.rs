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
    /// By a key of the author's choice.
    pub kinds: IndexMap<String, Kind>,
    /// By API group, the kinds that the new release has beside those in `kinds`.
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

/// The built-in pack whose rules run first on files.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Follows {
    pub pack: String,
    /// The release that it leads to.
    pub release: String,
}

/// A rule, with exactly one action.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "Rule", transform = tests::require_one_action))]
pub struct WrittenRule {
    pub id: String,
    /// Keys of `kinds`. `*` stands for any text, and a leading `!` takes matches out again.
    pub kinds: Vec<String>,
    /// The reason, as a clause that follows a colon.
    pub why: String,
    #[serde(rename = "in")]
    pub sections: Option<Vec<Section>>,
    /// The release that made the change, in a pack that starts from several.
    pub since: Option<String>,
    remove: Option<Box<actions::Remove>>,
    rename: Option<Box<actions::Rename>>,
    reshape: Option<Box<actions::Reshape>>,
    block: Option<Box<actions::Block>>,
    rewrite: Option<Box<actions::Rewrite>>,
    refuse: Option<Box<actions::Refuse>>,
    inherit: Option<Box<actions::Inherit>>,
    pub replace: Option<Box<Replace>>,
    rebuild: Option<Box<Rebuild>>,
    r#move: Option<Box<actions::Move>>,
    retype: Option<Box<actions::Retype>>,
    secret: Option<Box<actions::Secret>>,
    require: Option<Box<actions::Require>>,
    stop: Option<Box<actions::Stop>>,
}

impl WrittenRule {
    /// Takes the action out of the rule. None if the rule has no action, or several.
    pub fn take_action(&mut self) -> Option<Box<dyn Action>> {
        fn take(action: &mut Option<Box<impl Action + 'static>>) -> Option<Box<dyn Action>> {
            Some(action.take()?)
        }
        let actions = [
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
        let mut actions = actions.into_iter().flatten();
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

    /// A key that is optional is left out, and never null.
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
