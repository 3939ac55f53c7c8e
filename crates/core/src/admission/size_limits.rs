//! Shrinks the webhooks of a rule pack with many kinds until they fit into one webhook configuration.
//!
//! etcd limits an object to 1.5 MiB, and a client-side apply keeps a copy in 256 KiB of annotations. Each webhook
//! also gets its own copy of the CA bundle.

use indexmap::IndexMap;
use serde_json::Value;

use crate::base::names::TOOL;
use crate::base::{items, json_bytes, text};

/// Up to this many kinds, each has a webhook in its own name.
const MAX_SEPARATE_WEBHOOKS: usize = 32;
const MAX_TOTAL_BYTES: usize = 160 << 10;
/// The bytes that the chart adds to each webhook, and a share of those that the server adds.
const BYTES_ADDED: usize = 512;
/// Far below CEL's limit of 100,000 characters, and within the API server's cost budget for match conditions.
const MAX_CONDITION_BYTES: usize = 16 << 10;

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
pub fn fit(mut webhooks: Vec<Webhook>) -> Vec<Value> {
    let mut max_bytes = MAX_CONDITION_BYTES;
    loop {
        let too_long = webhooks.iter_mut().filter(|webhook| webhook.condition().len() > max_bytes);
        too_long.for_each(Webhook::use_fallback);
        let configs = webhooks.iter().map(|webhook| webhook.config.clone());
        let fitted: Vec<_> =
            if webhooks.len() > MAX_SEPARATE_WEBHOOKS { merged(configs) } else { configs.collect() };
        if max_bytes == 0
            || fitted.iter().map(|config| json_bytes(config) + BYTES_ADDED).sum::<usize>() <= MAX_TOTAL_BYTES
        {
            return fitted;
        }
        max_bytes /= 2;
    }
}

/// Merges the webhooks that differ only in name and rule. Within each, merges the rules that differ only in resources.
fn merged(webhooks: impl Iterator<Item = Value>) -> Vec<Value> {
    // Webhook without name and rules -> rule without resources -> resources.
    let mut alike: IndexMap<Value, IndexMap<Value, Vec<Value>>> = IndexMap::new();
    for mut webhook in webhooks {
        webhook["name"] = Value::Null;
        let mut rules = webhook["rules"].take();
        let resources = rules[0]["resources"].take();
        alike
            .entry(webhook)
            .or_default()
            .entry(rules[0].take())
            .or_default()
            .extend_from_slice(items(&resources));
    }
    let rule = |(mut rule, resources): (Value, Vec<Value>)| {
        rule["resources"] = resources.into();
        rule
    };
    let webhook = |((mut webhook, rules), number): ((Value, IndexMap<_, _>), usize)| {
        webhook["name"] = format!("{number}.kinds.{TOOL}").into();
        webhook["rules"] = rules.into_iter().map(rule).collect();
        webhook
    };
    alike.into_iter().zip(1..).map(webhook).collect()
}
