//! Counts the skipped paths by reason, with a few examples of each for the report.

use std::collections::BTreeMap;

use serde::Serialize;

/// How many paths the report names for each reason.
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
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
pub struct Skipped(pub BTreeMap<Reason, Tally>);

impl Skipped {
    pub fn add(&mut self, reason: Reason, name: String) {
        let tally = self.0.entry(reason).or_default();
        tally.count += 1;
        tally.examples.insert(tally.examples.partition_point(|earlier| *earlier < name), name);
        tally.examples.truncate(EXAMPLES);
    }
}
