//! Groups objects with similar findings, so that a report grows with the number of causes, not of objects.
//! A finding is a note, warning or error about one object: a rule's name, a message, and a suggested fix.

use indexmap::IndexMap;
use linode_migrate_core::base::{ObjectKey, escaped_scalar, join};
use linode_migrate_core::findings::{Finding, Severity};

use super::report::{Entry, Report, State};

/// The objects of one group.
#[derive(Default)]
pub struct ObjectList<'a> {
    pub keys: Vec<&'a ObjectKey>,
}

/// One finding, and the objects that have it or one like it.
pub struct Group<'a> {
    /// The first object's finding.
    pub finding: &'a Finding,
    pub objects: ObjectList<'a>,
    /// The other objects' findings name different values or fields.
    pub has_differing_texts: bool,
}

/// Findings with the same key form one group.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey<'a> {
    severity: Severity,
    rule: &'a str,
    text: String,
}

impl<'a> ObjectList<'a> {
    /// Adds an object once. Its findings are added one after another, so only the last key can be the same.
    fn add(&mut self, key: &'a ObjectKey) {
        if self.keys.last() != Some(&key) {
            self.keys.push(key);
        }
    }

    /// Names up to `most` objects, as in `Domain "a", "b", Instance "c" and 57 more`.
    pub fn names_up_to(&self, most: usize) -> String {
        let shown = &self.keys[..self.keys.len().min(most)];
        let mut parts = Vec::new();
        for same_kind in shown.chunk_by(|a, b| a.kind == b.kind) {
            let kind = escaped_scalar(&same_kind[0].kind);
            let names = join(same_kind.iter().map(|key| format!("{:?}", key.name)));
            parts.push(format!("{kind} {names}"));
        }
        match self.keys.len() - shown.len() {
            0 => join(parts),
            more => format!("{} and {more} more", join(parts)),
        }
    }
}

/// Groups equal findings, and sorts the errors last. A finding for which `ignores_values` returns true is compared only
/// by its severity, its rule, and its fix without the parts in backticks. Its message and quoted values may differ.
pub fn group_findings(report: &Report, ignores_values: impl Fn(&Finding) -> bool) -> Vec<Group<'_>> {
    let mut groups: IndexMap<GroupKey<'_>, Group<'_>> = IndexMap::new();
    for entry in &report.objects {
        for finding in entry.findings.iter().filter(|finding| !is_repeat_in_status(finding, entry)) {
            let text =
                if ignores_values(finding) { without_code_spans(&finding.fix) } else { finding.to_string() };
            let group = groups
                .entry(GroupKey { severity: finding.severity, rule: &finding.rule, text })
                .or_insert_with(|| Group {
                    finding,
                    objects: ObjectList::default(),
                    has_differing_texts: false,
                });
            group.has_differing_texts |=
                group.finding.message != finding.message || group.finding.fix != finding.fix;
            group.objects.add(&entry.key);
        }
    }
    groups.sort_by(|a, _, b, _| (a.severity, a.rule).cmp(&(b.severity, b.rule)));
    groups.into_values().collect()
}

/// Whether the finding is in `status`, and the entry also has one of the same rule outside `status`.
fn is_repeat_in_status(finding: &Finding, entry: &Entry) -> bool {
    finding.path.in_status()
        && entry.findings.iter().any(|sibling| sibling.rule == finding.rule && !sibling.path.in_status())
}

/// The text without its parts in backticks, which is where a fix quotes values.
fn without_code_spans(text: &str) -> String {
    text.split('`').step_by(2).collect()
}

/// The objects that change, by their state and steps.
pub fn group_by_state_and_steps(report: &Report) -> IndexMap<(State, &[String]), ObjectList<'_>> {
    let mut groups: IndexMap<_, ObjectList<'_>> = IndexMap::new();
    for Entry { key, state, steps, .. } in report.objects.iter().filter(|entry| entry.state != State::Current)
    {
        groups.entry((*state, &steps[..])).or_default().add(key);
    }
    groups
}
