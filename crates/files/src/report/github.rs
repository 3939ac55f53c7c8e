//! Findings as workflow commands of GitHub Actions.

use linode_migrate_core::base::one_line;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::syntax::Position;

use super::{Item, Report};

/// GitHub shows this many annotations of each level for one step.
const SHOWN_PER_LEVEL: usize = 10;

pub fn annotations(report: &Report) -> String {
    let (items, mut text, mut hidden) = (report.errors_first(), String::new(), 0);
    for of_level in items.chunk_by(|left, right| left.severity == right.severity) {
        hidden += of_level.len().saturating_sub(SHOWN_PER_LEVEL);
        text.extend(of_level.iter().map(command));
    }
    if hidden == 0 {
        return text;
    }
    format!(
        "{text}GitHub shows {SHOWN_PER_LEVEL} annotations of each level, so {hidden} of these {} are only in this log.\n",
        items.len()
    )
}

fn command(Item { severity, rule: title, message, file, position }: &Item<'_>) -> String {
    let level = match severity {
        Severity::Note => "notice",
        Severity::Warning => "warning",
        Severity::Error => "error",
    };
    let place =
        position.map(|Position { line, column }| format!(",line={line},col={column}")).unwrap_or_default();
    format!("::{level} file={}{place},title={}::{}\n", property(file), property(title), data(message))
}

/// Escapes a workflow command's message.
fn data(text: &str) -> String {
    one_line(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}

/// Escapes the value of a workflow command's `key=value` parameter.
fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
