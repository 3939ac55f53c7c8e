//! Formats the findings as JSON, for scripts.

use serde_json::{Value, json};

use super::Report;
use crate::examine::LocatedRemark;

const FORMAT_VERSION: u32 = 1;

pub fn document(report: &Report) -> Value {
    let findings = report.findings.iter().map(|(file, LocatedRemark { remark, excerpt })| {
        json!({
            "file": file,
            "line": excerpt.position.line,
            "column": excerpt.position.column,
            "object": remark.object.as_ref().map(ToString::to_string),
            "rule": remark.finding.rule,
            "path": remark.finding.path,
            "severity": remark.finding.severity,
            "message": remark.finding.message,
            "fix": remark.finding.fix,
            "fixable": remark.fixable,
        })
    });
    let unreadable = report.unreadable.iter().map(|(file, problem)| {
        let (line, column) = problem.position.map(|at| (at.line, at.column)).unzip();
        json!({"file": file, "line": line, "column": column, "message": problem.cause})
    });
    let skipped = report.skipped.0.iter();
    let skipped = skipped
        .map(|(reason, tally)| json!({"reason": reason, "count": tally.count, "examples": tally.examples}));
    json!({
        "formatVersion": FORMAT_VERSION,
        "files": report.files,
        "findings": findings.collect::<Value>(),
        "unreadable": unreadable.collect::<Value>(),
        "skipped": skipped.collect::<Value>(),
    })
}
