//! A report for people. What needs attention comes last, next to the summary.

use std::fmt;

use super::Report;
use crate::base::join;
use crate::cluster::Probe;
use crate::engine::Side;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for entry in &self.objects {
            writeln!(f, "{}: {}", entry.key, entry.state)?;
            for finding in &entry.findings {
                writeln!(
                    f,
                    "  {}[{}]: {}\n    {}",
                    finding.severity, finding.rule, finding.message, finding.fix
                )?;
            }
            if !entry.steps.is_empty() {
                writeln!(f, "  steps: {}", entry.steps.join("; "))?;
            }
            if let Some(error) = &entry.error {
                writeln!(f, "  error: {error}")?;
            }
        }
        if !self.objects.is_empty() {
            writeln!(f)?;
        }
        for note in &self.notes {
            writeln!(f, "note: {note}")?;
        }
        for problem in &self.problems {
            writeln!(f, "error: {problem}")?;
        }
        let (before, after) = (self.count_on(Side::Before), self.count_on(Side::After));
        let absent = self.crds.len() - before - after;
        writeln!(f, "CRDs: {before} before the upgrade, {after} after it, {absent} not installed.")?;
        match self.probe() {
            Probe::Untested => {}
            Probe::Live => writeln!(f, "Webhook: reachable, and the bridge is live.")?,
            Probe::NotPermitted => {
                writeln!(f, "Webhook: unknown, as these credentials may not make a dry run.")?;
            }
            Probe::Obstructed(_) => writeln!(f, "Webhook: unknown, as something else refuses our dry runs.")?,
            Probe::NotBridged => writeln!(f, "Webhook: the bridge is not live.")?,
            Probe::WebhookSilent => writeln!(f, "Webhook: not installed, or not reachable.")?,
        }
        let counts = join(self.summary.iter().map(|(state, count)| format!("{count} {state}")));
        writeln!(f, "Objects: {}.", if counts.is_empty() { "none" } else { &counts })?;
        writeln!(f, "Next: {}", self.next)
    }
}
