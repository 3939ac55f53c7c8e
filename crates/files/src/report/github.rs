//! Findings as workflow commands of GitHub Actions.

use linode_migrate_core::base::one_line;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::syntax::Position;

use super::{Report, UNREADABLE};
use crate::examine::LocatedRemark;

pub fn annotations(report: &Report) -> String {
    let findings = report.findings.iter().map(|(file, LocatedRemark { remark, excerpt })| {
        let finding = &remark.finding;
        let level = match finding.severity {
            Severity::Note => "notice",
            Severity::Warning => "warning",
            Severity::Error => "error",
        };
        command(
            level,
            file,
            Some(excerpt.position),
            &finding.rule,
            &format!("{} {}", remark.headline(), finding.fix),
        )
    });
    let unreadable = report
        .unreadable
        .iter()
        .map(|(file, problem)| command("error", file, problem.position, UNREADABLE, &problem.cause));
    findings.chain(unreadable).collect()
}

fn command(level: &str, file: &str, position: Option<Position>, title: &str, message: &str) -> String {
    let place =
        position.map(|Position { line, column }| format!(",line={line},col={column}")).unwrap_or_default();
    format!("::{level} file={}{place},title={}::{}\n", property(file), property(title), data(message))
}

fn data(text: &str) -> String {
    one_line(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
