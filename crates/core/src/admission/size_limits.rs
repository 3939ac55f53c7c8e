//! Shrinks the webhooks of a rule pack with many kinds until they fit into one webhook configuration.
//!
//! etcd limits an object to 1.5 MiB, and a client-side apply keeps a copy in 256 KiB of annotations. Each webhook
//! also gets its own copy of the CA bundle.

use indexmap::IndexMap;
use serde_json::Value;

use crate::base::names::TOOL;
use crate::base::{items, json_bytes, text};

/// Up to this many kinds, each has a webhook of its own. Above it, webhooks with equal settings are merged.
const MAX_SEPARATE_WEBHOOKS: usize = 32;
const MAX_TOTAL_BYTES: usize = 160 * 1024;
/// An allowance for what is added to each webhook later, by the chart and by our server.
const BYTES_ADDED: usize = 512;
/// Far below CEL's limit of 100,000 characters, and within the API server's cost budget for match conditions.
const MAX_CONDITION_BYTES: usize = 16 * 1024;

pub struct Webhook {
    pub config: Value,
    /// A shorter match condition that matches more requests. None if the exact condition is required.
    pub fallback_condition: Option<String>,
}

impl Webhook {
    fn condition(&self) -> &str {
        text(&self.config["matchConditions"][0]["expression"])
    }

    fn use_fallback(&mut self) {
        if let Some(fallback_condition) = self.fallback_condition.take() {
            self.config["matchConditions"][0]["expression"] = fallback_condition.into();
        }
    }
}

/// The webhooks' configurations. Conditions over a length limit are replaced by their fallbacks, and that limit is
/// halved until the total fits `MAX_TOTAL_BYTES` or the limit is 0.
pub fn shrink_to_fit(mut webhooks: Vec<Webhook>) -> Vec<Value> {
    let mut condition_limit = MAX_CONDITION_BYTES;
    loop {
        for webhook in &mut webhooks {
            if webhook.condition().len() > condition_limit {
                webhook.use_fallback();
            }
        }
        let separate = webhooks.iter().map(|webhook| webhook.config.clone());
        let configs: Vec<_> =
            if webhooks.len() > MAX_SEPARATE_WEBHOOKS { merged(separate) } else { separate.collect() };
        if condition_limit == 0 || total_bytes(&configs) <= MAX_TOTAL_BYTES {
            return configs;
        }
        condition_limit /= 2;
    }
}

fn total_bytes(configs: &[Value]) -> usize {
    configs.iter().map(|config| json_bytes(config) + BYTES_ADDED).sum()
}

/// Merges the webhooks that differ only in name and rule. Within each, merges the rules that differ only in resources.
fn merged(webhooks: impl Iterator<Item = Value>) -> Vec<Value> {
    // Webhook without name and rules -> rule without resources -> resources.
    let mut groups: IndexMap<Value, IndexMap<Value, Vec<Value>>> = IndexMap::new();
    for mut webhook in webhooks {
        webhook["name"] = Value::Null;
        // A kind's webhook has exactly one rule.
        let mut rule = webhook["rules"].take()[0].take();
        let resources = rule["resources"].take();
        let resources_by_rule = groups.entry(webhook).or_default();
        resources_by_rule.entry(rule).or_default().extend_from_slice(items(&resources));
    }

    let mut configs = Vec::new();
    for (index, (mut webhook, resources_by_rule)) in groups.into_iter().enumerate() {
        let mut rules = Vec::new();
        for (mut rule, resources) in resources_by_rule {
            rule["resources"] = resources.into();
            rules.push(rule);
        }
        webhook["name"] = format!("{}.kinds.{TOOL}", index + 1).into();
        webhook["rules"] = rules.into();
        configs.push(webhook);
    }
    configs
}
