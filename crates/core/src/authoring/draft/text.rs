//! Prints a drafted rule pack as YAML, for its author to read and edit.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::Rules;
use super::proposal::{Proposal, Remark, Verb};
use crate::base::{is_keyword, join, one_line};
use crate::change::Section;
use crate::rules::{Kind, UNDECIDED};

pub fn pack(kinds: &[Kind], rules: &Rules) -> String {
    let keys = keys(kinds);
    let (mut ids, mut shapes, mut written) = (HashMap::new(), Vec::new(), Vec::new());
    for ((proposal, sections), rule_kinds) in rules {
        let id = id(proposal, &rule_kinds[0], &mut ids);
        if let Some(members) = &proposal.shape {
            shapes.push(format!("  {}: {}\n", scalar(&id), flow(&json!({"members": members}))));
        }
        let is_for_all = rule_kinds.len() == kinds.len() && kinds.len() > 1;
        let named =
            if is_for_all { json!(["*"]) } else { rule_kinds.iter().map(|kind| &*keys[kind]).collect() };
        written.push(rule(&id, proposal, sections, &named));
    }
    let kind_line = |kind: &Kind| {
        let mut entry =
            json!({"group": kind.group, "version": kind.version, "kind": kind.name, "plural": kind.plural});
        json_patch::merge(&mut entry, &json!({"newVersion": kind.new_version}));
        format!("  {}: {}\n", scalar(&keys[kind]), flow(&entry))
    };
    let undecided = rules.keys().filter(|(proposal, _)| matches!(proposal.remark, Remark::Decide(_))).count();
    let provider = kinds.first().and_then(|kind| kind.group.split('.').nth(1)).unwrap_or("provider");
    [
        format!("# A draft that works as it is: {} rule(s), of which {undecided} stand under `{UNDECIDED}`.\n", rules.len()),
        "# Those stop only the objects that they concern. Run `check` with this pack to see whether you have any.\n".to_owned(),
        format!("formatVersion: 1\nname: {}\n", scalar(&format!("{provider}-draft"))),
        block("kinds", "{}", &kinds.iter().map(kind_line).collect::<String>()),
        if shapes.is_empty() { String::new() } else { block("shapes", "", &shapes.concat()) },
        block("rules", "[]", &written.join("\n")),
    ]
    .concat()
}

fn block(name: &str, empty: &str, entries: &str) -> String {
    if entries.is_empty() { format!("\n{name}: {empty}\n") } else { format!("\n{name}:\n{entries}") }
}

/// Each kind's key under `kinds`: its name, plus its version and group if another entry has the same name.
fn keys(kinds: &[Kind]) -> HashMap<&Kind, String> {
    let key = |kind: &Kind| match kinds.iter().filter(|other| other.name == kind.name).count() {
        1 => kind.name.clone(),
        _ => format!("{}.{}.{}", kind.name, kind.version, kind.group),
    };
    kinds.iter().map(|kind| (kind, key(kind))).collect()
}

fn action(verb: Verb) -> &'static str {
    match verb {
        Verb::Move => "move",
        Verb::Secret => "secret",
        Verb::Remove => "remove",
        Verb::Reshape => "reshape",
        Verb::Retype | Verb::Rewrap => "retype",
        Verb::Require => "require",
        Verb::Stop => "stop",
    }
}

/// A unique id for the rule. Users type it after `--accept`, so it has only the last key of the field's path.
fn id(proposal: &Proposal, kind: &Kind, taken: &mut HashMap<String, usize>) -> String {
    let subject = proposal.field.keys().last().unwrap_or(&kind.name);
    let id = format!("{}-{subject}", action(proposal.verb));
    let uses = taken.entry(id.clone()).and_modify(|uses| *uses += 1).or_insert(1);
    if *uses == 1 { id } else { format!("{id}.{uses}") }
}

fn rule(id: &str, proposal: &Proposal, sections: &[Section], kinds: &Value) -> String {
    let mut keys = Map::new();
    if proposal.field.keys().next().is_some() {
        keys.insert("field".to_owned(), json!(proposal.field));
    }
    keys.extend(proposal.keys.as_object().cloned().unwrap_or_default());
    if proposal.shape.is_some() {
        keys.insert("shape".to_owned(), json!(id));
    }
    let remark = match &proposal.remark {
        Remark::None => None,
        Remark::Check(evidence) => Some(format!("  # CHECK: {}", one_line(evidence))),
        Remark::Decide(question) => Some(format!("  # {UNDECIDED} {}", one_line(question))),
    };
    let is_implied = sections.is_empty() || sections == Section::ALL;
    let lines = [
        remark,
        Some(format!("  - id: {}", scalar(id))),
        Some(format!("    kinds: {}", flow(kinds))),
        (!is_implied).then(|| format!("    in: [{}]", join(sections.iter().map(|section| section.name())))),
        Some(format!("    why: {}", scalar(&proposal.why))),
        Some(format!("    {}: {}", action(proposal.verb), flow(&keys.into()))),
    ];
    lines.into_iter().flatten().map(|line| line + "\n").collect()
}

/// Prints a value in YAML's flow style. Unlike values in messages, it is never shortened or hidden.
fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(entries) => format!("[{}]", join(entries.iter().map(flow))),
        Value::Object(members) => {
            format!(
                "{{{}}}",
                join(members.iter().map(|(key, member)| format!("{}: {}", scalar(key), flow(member))))
            )
        }
        other => other.to_string(),
    }
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./ ".contains(c));
    if is_plain && !is_keyword(text) { text.to_owned() } else { one_line(&json!(text).to_string()) }
}
