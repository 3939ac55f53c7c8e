//! The results, as Markdown.

use std::fmt;

#[derive(Default)]
pub struct Table {
    figures: Vec<String>,
    shares: Vec<String>,
}

impl Table {
    pub fn compare(&mut self, work: &str, measured: f64, baseline: f64, unit: &str) {
        let ratio = measured / baseline;
        self.figures.push(format!("| {work} | {measured:.2} {unit} | {baseline:.2} {unit} | {ratio:.2} |"));
    }

    /// Of several rounds of `[measured, baseline]`, the one with the median ratio.
    pub fn compare_rounds(&mut self, work: &str, rounds: impl IntoIterator<Item = [f64; 2]>, unit: &str) {
        let mut rounds: Vec<_> = rounds.into_iter().collect();
        let ratio = |[measured, baseline]: &[f64; 2]| measured / baseline;
        rounds.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        let [measured, baseline] = rounds[rounds.len() / 2];
        let (least, most) = (ratio(&rounds[0]), ratio(&rounds[rounds.len() - 1]));
        self.compare(&format!("{work} (ratios {least:.2} to {most:.2})"), measured, baseline, unit);
    }

    pub fn memory(&mut self, work: &str, mebibytes: f64) {
        self.figure(work, mebibytes, "MiB");
    }

    pub fn figure(&mut self, work: &str, measured: f64, unit: &str) {
        self.figures.push(format!("| {work} | {measured:.1} {unit} | | |"));
    }

    /// Where the time of one operation goes.
    pub fn share(&mut self, work: &str, part: &str, milliseconds: f64) {
        self.shares.push(format!("| {work} | {part} | {milliseconds:.2} ms |"));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = [
            ("| Work | Measured | Baseline | Ratio |\n|---|---|---|---|", &self.figures),
            ("| Work | Part | Mean |\n|---|---|---|", &self.shares),
        ];
        let mut filled = tables.iter().filter(|(_, rows)| !rows.is_empty());
        filled.try_for_each(|(head, rows)| writeln!(f, "\n{head}\n{}", rows.join("\n")))
    }
}
