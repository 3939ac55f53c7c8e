//! Parses the YAML of a rule pack or a decisions file, with errors that name the line.

use serde_saphyr::{MessageFormatter, UserMessageFormatter};

use super::PackError;

/// The most YAML nodes to parse. That is room for about 100,000 rules.
const MAX_NODES: usize = 2_000_000;

pub fn parse<T: serde::de::DeserializeOwned>(yaml: &str) -> Result<T, PackError> {
    let budget = serde_saphyr::budget! { max_nodes: MAX_NODES, max_events: usize::MAX };
    let options = serde_saphyr::options! { with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(yaml, options).map_err(|error| {
        let line = error.location().map_or(1, |at| at.line());
        on_line(line, &UserMessageFormatter.format_message(&error))
    })
}

pub fn on_line(line: u64, why: &str) -> PackError {
    PackError(format!("line {line}: {why}"))
}
