//! Findings as SARIF 2.1.0.

use std::collections::BTreeSet;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::text;
use linode_migrate_core::syntax::Position;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Item, Report};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// GitHub rejects a run with more results than this.
const MAX_RESULTS: usize = 25_000;
/// GitHub displays only this many results of a run.
const SHOWN_RESULTS: usize = 5_000;

pub fn log(report: &Report) -> Value {
    let items = report.errors_first();
    let results: Vec<_> = items.iter().take(MAX_RESULTS).map(result_of).collect();
    let rule_ids: BTreeSet<_> = results.iter().map(|result| text(&result["ruleId"])).collect();
    let rules: Vec<_> = rule_ids.into_iter().map(|id| json!({"id": id})).collect();
    let mut log = json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": TOOL, "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    });
    if items.len() > SHOWN_RESULTS {
        let total = items.len();
        let not_shown = total - SHOWN_RESULTS;
        let left_out = total.saturating_sub(MAX_RESULTS);
        let warning = format!(
            "There are {total} findings, with the errors first. GitHub does not show {not_shown} of them, and \
             {left_out} are not in this log."
        );
        let notifications = json!([{"level": "warning", "message": {"text": warning}}]);
        log["runs"][0]["invocations"] =
            json!([{"executionSuccessful": true, "toolExecutionNotifications": notifications}]);
    }
    log
}

fn result_of(Item { severity, rule, message, file, position }: &Item<'_>) -> Value {
    let Position { line, column } = position.unwrap_or(Position { line: 1, column: 1 });
    json!({
        "ruleId": rule,
        "level": severity,
        // Unescaped, `[text](target)` in a user's value would be shown as a link, and `{0}` as a placeholder.
        "message": {"text": message.replace("](", "\\](").replace('{', "{{").replace('}', "}}")},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": utf8_percent_encode(file, ESCAPED).to_string()},
            "region": {"startLine": line, "startColumn": column},
        }}],
    })
}
