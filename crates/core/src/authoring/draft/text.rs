//! Prints a drafted rule pack (a file of conversion rules) as YAML, for its author to read and edit.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::proposal::{Action, AuthorComment, Proposal};
use super::{DraftRule, Rules};
use crate::base::{is_yaml_keyword, join, one_line};
use crate::change::Section;
use crate::rules::{Kind, UNDECIDED};

/// Prints the header, `kinds`, `shapes` and `rules`. A `reshape` rule's shape is named by the rule's id.
pub fn pack(kinds: &[Kind], rules: &Rules) -> String {
    let kind_keys = kind_keys_of(kinds);
    let mut id_counts = HashMap::new();
    let mut shape_lines = Vec::new();
    let mut rule_texts = Vec::new();
    for (DraftRule { proposal, sections }, rule_kinds) in rules {
        let id = unique_id(proposal, &rule_kinds[0], &mut id_counts);
        if let Some(members) = &proposal.shape {
            shape_lines.push(format!(
                "  {}: {}\n",
                yaml_string(&id),
                flow_yaml(&json!({"members": members}))
            ));
        }
        let is_for_all_kinds = rule_kinds.len() == kinds.len() && kinds.len() > 1;
        let kinds_list: Value = if is_for_all_kinds {
            json!(["*"])
        } else {
            rule_kinds.iter().map(|kind| kind_keys[kind].as_str()).collect()
        };
        rule_texts.push(rule_text(&id, proposal, sections, &kinds_list));
    }
    let kind_lines: Vec<_> = kinds.iter().map(|kind| kind_line(&kind_keys[kind], kind)).collect();

    // A blank line separates the parts. `kinds` and `rules` are required, so they are printed even if they are empty.
    let mut parts = vec![header(kinds, rules)];
    parts.push(if kinds.is_empty() {
        "kinds: {}\n".to_owned()
    } else {
        format!("kinds:\n{}", kind_lines.concat())
    });
    if !shape_lines.is_empty() {
        parts.push(format!("shapes:\n{}", shape_lines.concat()));
    }
    parts.push(if rules.is_empty() {
        "rules: []\n".to_owned()
    } else {
        format!("rules:\n{}", rule_texts.join("\n"))
    });
    parts.join("\n")
}

fn header(kinds: &[Kind], rules: &Rules) -> String {
    let rule_count = rules.len();
    let undecided_count =
        rules.keys().filter(|rule| matches!(rule.proposal.comment, AuthorComment::Decide(_))).count();
    let provider = kinds.first().and_then(|kind| kind.group.split('.').nth(1)).unwrap_or("provider");
    let name = yaml_string(&format!("{provider}-draft"));
    format!(
        "# A draft that works as it is: {rule_count} rule(s), of which {undecided_count} stand under `{UNDECIDED}`.\n\
         # Those stop only the objects that they concern. Run `check` with this pack to see whether you have any.\n\
         formatVersion: 1\n\
         name: {name}\n"
    )
}

fn kind_line(key: &str, kind: &Kind) -> String {
    let mut entry =
        json!({"group": kind.group, "version": kind.version, "kind": kind.name, "plural": kind.plural});
    if let Some(new_version) = &kind.new_version {
        entry["newVersion"] = json!(new_version);
    }
    format!("  {}: {}\n", yaml_string(key), flow_yaml(&entry))
}

/// Each kind's key under `kinds`: its name, plus its version and group if another entry has the same name.
fn kind_keys_of(kinds: &[Kind]) -> HashMap<&Kind, String> {
    let mut keys = HashMap::new();
    for kind in kinds {
        let has_unique_name = kinds.iter().filter(|other| other.name == kind.name).count() == 1;
        let key = if has_unique_name {
            kind.name.clone()
        } else {
            format!("{}.{}.{}", kind.name, kind.version, kind.group)
        };
        keys.insert(kind, key);
    }
    keys
}

fn action_key(action: Action) -> &'static str {
    match action {
        Action::Move => "move",
        Action::Secret => "secret",
        Action::Remove => "remove",
        Action::Reshape => "reshape",
        Action::Retype | Action::AddOrRemoveList => "retype",
        Action::Require => "require",
        Action::Stop => "stop",
    }
}

/// A unique id for the rule, such as `remove-group`, and then `remove-group.2`. Users type it after `--accept`, so it
/// has only the last key of the field's path. `id_counts` has how often each id was generated so far.
fn unique_id(proposal: &Proposal, kind: &Kind, id_counts: &mut HashMap<String, usize>) -> String {
    let subject = proposal.field.keys().last().unwrap_or(&kind.name);
    let id = format!("{}-{subject}", action_key(proposal.action));
    let count = id_counts.entry(id.clone()).or_default();
    *count += 1;
    if *count == 1 { id } else { format!("{id}.{count}") }
}

/// Prints one entry of `rules`, with its comment for the author above it.
fn rule_text(id: &str, proposal: &Proposal, sections: &[Section], kinds: &Value) -> String {
    let mut action_keys = Map::new();
    if proposal.field.keys().next().is_some() {
        action_keys.insert("field".to_owned(), json!(proposal.field));
    }
    action_keys.extend(proposal.settings.as_object().cloned().unwrap_or_default());
    if proposal.shape.is_some() {
        action_keys.insert("shape".to_owned(), json!(id));
    }

    let mut lines = Vec::new();
    match &proposal.comment {
        AuthorComment::None => {}
        AuthorComment::Check(evidence) => lines.push(format!("  # CHECK: {}\n", one_line(evidence))),
        AuthorComment::Decide(question) => lines.push(format!("  # {UNDECIDED} {}\n", one_line(question))),
    }
    lines.push(format!("  - id: {}\n", yaml_string(id)));
    lines.push(format!("    kinds: {}\n", flow_yaml(kinds)));
    let has_default_sections = sections.is_empty() || sections == Section::MANAGED;
    if !has_default_sections {
        lines.push(format!("    in: [{}]\n", join(sections.iter().map(|section| section.name()))));
    }
    lines.push(format!("    why: {}\n", yaml_string(&proposal.why)));
    lines.push(format!("    {}: {}\n", action_key(proposal.action), flow_yaml(&Value::Object(action_keys))));
    lines.concat()
}

/// Prints a value in YAML's flow style. Unlike values in messages, it is never shortened or hidden.
fn flow_yaml(value: &Value) -> String {
    match value {
        Value::String(text) => yaml_string(text),
        Value::Array(entries) => format!("[{}]", join(entries.iter().map(flow_yaml))),
        Value::Object(members) => {
            let pairs = join(
                members.iter().map(|(key, member)| format!("{}: {}", yaml_string(key), flow_yaml(member))),
            );
            format!("{{{pairs}}}")
        }
        other => other.to_string(),
    }
}

/// Prints a string, in quotes unless YAML is sure to read it back as the same string.
fn yaml_string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./ ".contains(c));
    if is_plain && !is_yaml_keyword(text) { text.to_owned() } else { one_line(&json!(text).to_string()) }
}
