//! Grouping objects with similar findings, so that a report grows with the number of causes, not of objects.

use indexmap::IndexMap;
use linode_migrate_core::base::{ObjectKey, inline_str, join};
use linode_migrate_core::findings::Finding;

use super::report::{Entry, Report, State};

#[derive(Default)]
pub struct Objects<'a>(pub Vec<&'a ObjectKey>);

/// One finding, and the objects that have it or one like it.
pub struct Group<'a> {
    /// The first object's finding.
    pub finding: &'a Finding,
    pub objects: Objects<'a>,
    /// The other objects' findings name different values or fields.
    pub varies: bool,
}

impl<'a> Objects<'a> {
    fn add(&mut self, key: &'a ObjectKey) {
        if self.0.last() != Some(&key) {
            self.0.push(key);
        }
    }

    /// Names up to `most` objects, as in `Domain "a", "b", Instance "c" and 57 more`.
    pub fn listed(&self, most: usize) -> String {
        let shown = &self.0[..self.0.len().min(most)];
        let of_one_kind = |keys: &[&ObjectKey]| {
            format!(
                "{} {}",
                inline_str(&keys[0].kind),
                join(keys.iter().map(|key| format!("{:?}", key.name)))
            )
        };
        let first = join(shown.chunk_by(|a, b| a.kind == b.kind).map(of_one_kind));
        match self.0.len() - shown.len() {
            0 => first,
            more => format!("{first} and {more} more"),
        }
    }
}

/// Groups equal findings, and sorts the errors last. Findings for which `merges` returns true are grouped even if they
/// quote different values.
pub fn groups(report: &Report, merges: impl Fn(&Finding) -> bool) -> Vec<Group<'_>> {
    let mut groups: IndexMap<_, Group<'_>> = IndexMap::new();
    for entry in &report.objects {
        // Skip a finding in `status` if the same rule also has one outside `status`.
        let repeats = |finding: &Finding| {
            finding.path.in_status()
                && entry
                    .findings
                    .iter()
                    .any(|sibling| sibling.rule == finding.rule && !sibling.path.in_status())
        };
        for finding in entry.findings.iter().filter(|finding| !repeats(finding)) {
            let grouping_text = if merges(finding) {
                // The fix without its parts in backticks.
                finding.fix.split('`').step_by(2).collect()
            } else {
                finding.to_string()
            };
            let group = groups
                .entry((finding.severity, &finding.rule, grouping_text))
                .or_insert_with(|| Group { finding, objects: Objects::default(), varies: false });
            group.varies |= (&group.finding.message, &group.finding.fix) != (&finding.message, &finding.fix);
            group.objects.add(&entry.key);
        }
    }
    groups.sort_by(|a, _, b, _| (a.0, a.1).cmp(&(b.0, b.1)));
    groups.into_values().collect()
}

/// The objects that change, by their state and steps.
pub fn by_steps(report: &Report) -> IndexMap<(State, &[String]), Objects<'_>> {
    let mut groups: IndexMap<_, Objects<'_>> = IndexMap::new();
    for Entry { key, state, steps, .. } in report.objects.iter().filter(|entry| entry.state != State::Current)
    {
        groups.entry((*state, &steps[..])).or_default().add(key);
    }
    groups
}
