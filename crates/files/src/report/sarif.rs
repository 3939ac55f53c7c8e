//! Findings as SARIF 2.1.0.

use std::collections::BTreeSet;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::text;
use linode_migrate_core::syntax::Position;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Report, UNREADABLE};
use crate::examine::LocatedRemark;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn log(report: &Report) -> Value {
    let findings = report.findings.iter().map(|(file, LocatedRemark { remark, excerpt })| {
        let (finding, position) = (&remark.finding, Some(excerpt.position));
        let message = format!("{} {}", remark.headline(), finding.fix);
        result(&finding.rule, &finding.severity.to_string(), &message, file, position)
    });
    let unreadable = report
        .unreadable
        .iter()
        .map(|(file, problem)| result(UNREADABLE, "error", &problem.cause, file, problem.position));
    let results: Vec<_> = findings.chain(unreadable).collect();
    let ids: BTreeSet<_> = results.iter().map(|result| text(&result["ruleId"])).collect();
    let rules: Vec<_> = ids.into_iter().map(|id| json!({"id": id})).collect();
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": TOOL, "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    })
}

fn result(rule: &str, level: &str, message: &str, file: &str, position: Option<Position>) -> Value {
    let Position { line, column } = position.unwrap_or(Position { line: 1, column: 1 });
    json!({
        "ruleId": rule,
        "level": level,
        // Unescaped, `[text](target)` in a user's value would be shown as a link, and `{0}` as a placeholder.
        "message": {"text": message.replace("](", "\\](").replace('{', "{{").replace('}', "}}")},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": utf8_percent_encode(file, ESCAPED).to_string()},
            "region": {"startLine": line, "startColumn": column},
        }}],
    })
}
