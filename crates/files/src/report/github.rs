//! Findings as workflow commands of GitHub Actions.

use linode_migrate_core::base::one_line;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::syntax::Position;

use super::{Item, Report};

/// GitHub shows this many annotations of each level for one step.
const SHOWN_PER_LEVEL: usize = 10;

pub fn annotations(report: &Report) -> String {
    let items = report.errors_first();
    let mut text = String::new();
    let mut hidden_count = 0;
    for items_of_level in items.chunk_by(|left, right| left.severity == right.severity) {
        hidden_count += items_of_level.len().saturating_sub(SHOWN_PER_LEVEL);
        text.extend(items_of_level.iter().map(command));
    }
    if hidden_count == 0 {
        return text;
    }
    format!(
        "{text}GitHub shows {SHOWN_PER_LEVEL} annotations of each level, so {hidden_count} of these {} are only in this log.\n",
        items.len()
    )
}

/// One annotation, such as `::error file=db.yaml,line=3,col=5,title=RULE::MESSAGE`.
fn command(Item { severity, rule, message, file, position }: &Item<'_>) -> String {
    let level = match severity {
        Severity::Note => "notice",
        Severity::Warning => "warning",
        Severity::Error => "error",
    };
    let place =
        position.map(|Position { line, column }| format!(",line={line},col={column}")).unwrap_or_default();
    format!(
        "::{level} file={}{place},title={}::{}\n",
        escape_property(file),
        escape_property(rule),
        escape_message(message)
    )
}

fn escape_message(text: &str) -> String {
    one_line(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}

/// Escapes the value of a workflow command's `key=value` parameter.
fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}
