//! Keeps the files that are generated from the registry current.

use std::fmt::Write;

use serde_json::json;

use super::registry::{ALL, Table};
use crate::generated::assert_current;

/// Replaces what stands between the first `start` in `text` and the next `end`.
fn replace_between(text: &str, [start, end]: [&str; 2], new: &str) -> String {
    let (before, rest) = text.split_once(start).unwrap();
    let (_, after) = rest.split_once(end).unwrap();
    [before, start, new, end, after].concat()
}

#[test]
fn the_docs_list_every_finding() {
    for (page, table) in [
        ("runbook", Table::Stored),
        ("runbook", Table::Handover),
        ("argo-cd", Table::Apps),
        ("files", Table::Files),
    ] {
        let mut rows = "| Rule | Severity | Cause | Remedy |\n|---|---|---|---|".to_owned();
        for entry in ALL.iter().filter(|entry| entry.table == table) {
            let accept = if entry.can_be_accepted { ", can be accepted" } else { "" };
            write!(
                rows,
                "\n| `{}` | {}{accept} | {} | {} |",
                entry.id, entry.severity, entry.cause, entry.remedy
            )
            .unwrap();
        }
        let start = format!("<!-- Generated from the registry of findings: {table:?} -->\n");
        assert_current(&format!("docs/{page}.md"), |text| replace_between(text, [&start, "\n\n"], &rows));
    }
}

#[test]
fn the_charts_schema_describes_every_decision() {
    let acceptable = ALL.iter().filter(|entry| entry.can_be_accepted);
    let properties = acceptable.map(|entry| {
        format!(
            "        \"{}\": {}",
            entry.id,
            json!({"description": entry.cause, "$ref": "#/definitions/objects"})
        )
    });
    let properties = properties.collect::<Vec<_>>().join(",\n");
    let around = ["\"accept\": {\n      \"properties\": {\n", "\n      },"];
    assert_current("charts/linode-migrate/values.schema.json", |text| {
        replace_between(text, around, &properties)
    });
}

#[test]
fn ids_are_unique() {
    let ids: std::collections::HashSet<_> = ALL.iter().map(|entry| entry.id).collect();
    assert_eq!(ids.len(), ALL.len());
}
