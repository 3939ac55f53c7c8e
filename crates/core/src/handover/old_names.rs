//! Finds admission rules and roles that name a replaced kind and not the kind that replaces it. They silently stop
//! applying when a resource moves to the new kind.

use serde_json::Value;

use crate::base::{items, text};
use crate::rules::{Kind, Succession};

/// JSON pointers to the lists whose entries are checked separately. Any other object is checked as one rule.
const RULE_LISTS: [&str; 2] = ["/webhooks", "/spec/rules"];

/// Whether some rule in a policy, a webhook configuration, a constraint or a role applies to the old kind alone.
pub fn names_only_old_kind(succession: Succession<'_>, object: &Value) -> bool {
    let rules = match RULE_LISTS.iter().find_map(|pointer| object.pointer(pointer)) {
        Some(list) => items(list),
        None => std::slice::from_ref(object),
    };
    rules.iter().any(|rule| selects(rule, succession.old) && !selects(rule, succession.new))
}

/// Searches `value` recursively for a selector of `kind`. Every supported format has lists of `resources` or `kinds` at
/// some depth, most with the API groups beside them.
fn selects(value: &Value, kind: &Kind) -> bool {
    match value {
        Value::Array(entries) => entries.iter().any(|entry| selects(entry, kind)),
        Value::Object(members) => {
            let is_relevant =
                |key: &str| !key.starts_with("exclude") && !["metadata", "status"].contains(&key);
            is_selector_of(value, kind)
                || members.iter().any(|(key, member)| is_relevant(key) && selects(member, kind))
        }
        _ => false,
    }
}

/// Whether `selector` lists the kind under `resources` or `kinds`. If it lists API groups, one has to be the kind's.
fn is_selector_of(selector: &Value, kind: &Kind) -> bool {
    let strings_at = |key: &str| items(&selector[key]).iter().map(text);
    let mut groups = strings_at("apiGroups").chain(strings_at("groups")).peekable();
    let allows_group = groups.peek().is_none() || groups.any(|group| matches_pattern(group, &kind.group));
    if !allows_group {
        return false;
    }
    strings_at("resources").any(|entry| resource_entry_selects(entry, kind))
        || strings_at("kinds").any(|entry| kind_entry_selects(entry, kind))
}

/// Whether an entry of `resources`, which is `PLURAL` or `PLURAL/SUBRESOURCE`, selects the kind.
fn resource_entry_selects(entry: &str, kind: &Kind) -> bool {
    entry.split('/').next().is_some_and(|plural| matches_pattern(plural, &kind.plural))
}

/// Whether an entry of `kinds` selects the kind. Kyverno writes `KIND`, `VERSION/KIND` or `GROUP/VERSION/KIND`, each
/// perhaps with a subresource.
fn kind_entry_selects(entry: &str, kind: &Kind) -> bool {
    let parts: Vec<&str> = entry.split('/').collect();
    match parts[..] {
        [group, _version, name, ..] if group.contains('.') || group == "*" => {
            matches_pattern(group, &kind.group) && matches_pattern(name, &kind.name)
        }
        [name] => matches_pattern(name, &kind.name),
        // Any part may be the kind. A lone `*` does not count, as it may stand for the version or the subresource.
        _ => parts.iter().any(|part| *part != "*" && matches_pattern(part, &kind.name)),
    }
}

/// Whether `name` matches `pattern`, in which a trailing `*` stands for any ending.
fn matches_pattern(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => pattern == name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::PACK;

    #[test]
    fn a_rule_counts_when_it_selects_the_old_kind_and_not_the_new() {
        let succession = PACK.successions().find(|succession| succession.old.name == "MySQL").unwrap();
        for (object, expected) in [
            ("rules: [{apiGroups: [GROUP], resources: [mysqls]}]", true),
            ("rules: [{apiGroups: ['*'], resources: [mysqls/status]}]", true),
            (
                "rules: [{apiGroups: [GROUP], resources: [mysqls]}, {apiGroups: [GROUP], resources: [mysqlv2s]}]",
                false,
            ),
            ("rules: [{apiGroups: [GROUP], resources: ['*']}]", false),
            ("rules: [{apiGroups: [kubedb.com], resources: [mysqls]}]", false),
            ("webhooks: [{rules: [{resources: [mysqls]}]}, {rules: [{resources: ['*']}]}]", true),
            ("spec: {matchConstraints: {excludeResourceRules: [{resources: [mysqls]}]}}", false),
            ("spec: {rules: [{match: {any: [{resources: {kinds: [GROUP/v1alpha1/MySQL]}}]}}]}", true),
            ("spec: {rules: [{match: {any: [{resources: {kinds: [kubedb.com/v1/MySQL]}}]}}]}", false),
            ("spec: {rules: [{match: {resources: {kinds: [v1alpha1/MySQL]}}}]}", true),
            ("spec: {rules: [{match: {resources: {kinds: ['MySQL*']}}}]}", false),
            ("spec: {match: {kinds: [{apiGroups: [GROUP], kinds: [MySQL]}]}}", true),
            ("spec: {applyTo: [{groups: [GROUP], kinds: [MySQL, MySQLv2]}]}", false),
        ] {
            let parsed = serde_saphyr::from_str(&object.replace("GROUP", &succession.old.group)).unwrap();
            assert_eq!(names_only_old_kind(succession, &parsed), expected, "{object}");
        }
    }
}
