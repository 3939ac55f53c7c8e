//! Formats the findings as JSON, for scripts.

use serde_json::{Value, json};

use super::{FileFinding, Report, UnreadableFile};

const FORMAT_VERSION: u32 = 1;

pub fn document(report: &Report) -> Value {
    let findings = report.findings.iter().map(|FileFinding { file, remark, excerpt }| {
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
    let unreadable = report.unreadable.iter().map(|UnreadableFile { file, problem }| {
        let line = problem.position.map(|at| at.line);
        let column = problem.position.map(|at| at.column);
        json!({"file": file, "line": line, "column": column, "message": problem.cause})
    });
    let skipped =
        report.skipped.by_reason.iter().map(
            |(reason, tally)| json!({"reason": reason, "count": tally.count, "examples": tally.examples}),
        );
    json!({
        "formatVersion": FORMAT_VERSION,
        "files": report.file_count,
        "findings": findings.collect::<Value>(),
        "unreadable": unreadable.collect::<Value>(),
        "skipped": skipped.collect::<Value>(),
    })
}
