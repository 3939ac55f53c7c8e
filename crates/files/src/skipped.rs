//! Counts the skipped paths by reason, with a few examples of each for the report.

use std::collections::BTreeMap;

use serde::Serialize;

/// How many paths the report names for each reason.
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    /// Matched by `--exclude`.
    Excluded,
    /// Counts the ignore files, since the paths that they hide are never listed.
    Ignored,
    Binary,
    Link,
    /// A backup, a rule pack, a report or the chart of this tool.
    Own,
    /// Checked, but left out of the YAML stream that plain `convert` prints.
    NotYaml,
}

#[derive(Default)]
pub struct Tally {
    pub count: usize,
    /// The alphabetically first paths.
    pub examples: Vec<String>,
}

#[derive(Default)]
pub struct Skipped {
    pub by_reason: BTreeMap<Reason, Tally>,
}

impl Skipped {
    pub fn add(&mut self, reason: Reason, name: String) {
        let tally = self.by_reason.entry(reason).or_default();
        tally.count += 1;
        let sorted_position = tally.examples.partition_point(|example| *example < name);
        tally.examples.insert(sorted_position, name);
        tally.examples.truncate(EXAMPLES);
    }
}
