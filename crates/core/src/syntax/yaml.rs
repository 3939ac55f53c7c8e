//! Parses YAML and JSON as kubectl does, with limits on size and depth.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MessageFormatter, UserMessageFormatter};

use super::position::{Position, Unreadable};

const MAX_DEPTH: usize = 100;
const MAX_ALIASED_NODES: usize = 100_000;
const MAX_NODES: usize = 2_000_000;
const MAX_EXPANDED_MIB: usize = 64;

/// Parses all documents, and leaves out the empty ones. A repeated key is an error.
pub fn parse(text: &str) -> Result<Vec<Value>, Unreadable> {
    parse_with(text, DuplicateKeyPolicy::Error)
}

/// Like `parse`, but the last value of a repeated key wins, as in Helm.
pub fn parse_allowing_repeated_keys(text: &str) -> Result<Vec<Value>, Unreadable> {
    parse_with(text, DuplicateKeyPolicy::LastWins)
}

fn parse_with(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Value>, Unreadable> {
    let options = serde_saphyr::options! {
        duplicate_keys: duplicate_keys,
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_EXPANDED_MIB * 1024 * 1024,
            max_events: usize::MAX,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| unreadable(text, &error))
}

/// Describes a parse error in `text`. The cause ends with a hint, if there is one.
fn unreadable(text: &str, error: &Error) -> Unreadable {
    let at_least_one = |number| usize::try_from(number).unwrap_or(1).max(1);
    let position = error
        .location()
        .map(|at| Position { line: at_least_one(at.line()), column: at_least_one(at.column()) });
    let mut cause = describe(error);
    if let Some(hint) = position.and_then(|at| hint_near(text, at)) {
        cause.push_str(". ");
        cause.push_str(hint);
    }
    Unreadable { position, cause }
}

fn describe(error: &Error) -> String {
    match (error.original_error(), error.budget_breach()) {
        (Error::AliasReplayLimitExceeded { .. }, _) => {
            format!("its aliases expand past the limit of {MAX_ALIASED_NODES} nodes")
        }
        (_, Some(BudgetBreach::Depth { .. })) => {
            format!("it nests deeper than the limit of {MAX_DEPTH} levels")
        }
        (_, Some(BudgetBreach::Nodes { .. })) => format!("it has more than the limit of {MAX_NODES} nodes"),
        (_, Some(BudgetBreach::ScalarBytes { .. })) => {
            format!("its aliases expand past the limit of {MAX_EXPANDED_MIB} MiB")
        }
        (Error::UnknownAnchor { .. }, _) => {
            "this alias has no anchor before it in the same document".to_owned()
        }
        (error, _) => UserMessageFormatter.format_message(error).into_owned(),
    }
}

/// A hint for a common copy-and-paste mistake on the line of the parse error, or on the two lines above it.
fn hint_near(text: &str, at: Position) -> Option<&'static str> {
    let mut nearby_lines = text.lines().take(at.line).skip(at.line.saturating_sub(3));
    nearby_lines.find_map(|line| hint_for_line(text, line.trim_start_matches(' ')))
}

fn hint_for_line(text: &str, line: &str) -> Option<&'static str> {
    if line.contains('\u{a0}') {
        Some("There is a no-break space here or just above: type a plain one")
    } else if line.starts_with("```") {
        Some("Delete the Markdown fence")
    } else if line.starts_with("//") {
        Some("Neither YAML nor JSON has `//` comments")
    } else if line.trim_end().ends_with('}') && text.trim_start().starts_with('{') {
        Some("If the file holds several JSON objects, put `---` between them")
    } else {
        None
    }
}

/// The documents as block YAML, without the comments and layout that they had.
pub fn print(documents: &[Value]) -> Result<String, Unreadable> {
    let mut texts = Vec::new();
    for document in documents {
        let text =
            serde_saphyr::to_string(document).map_err(|error| Unreadable::because(error.to_string()))?;
        texts.push(text);
    }
    Ok(texts.join("---\n"))
}
