//! The paths that were skipped, and why.

use std::collections::BTreeMap;

use serde::Serialize;

/// How many are named for each reason.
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
    /// From the output of plain `convert`.
    NotYaml,
}

#[derive(Default)]
pub struct Tally {
    pub count: usize,
    /// The first by name.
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
