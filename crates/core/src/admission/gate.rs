//! Warns about, or denies, a change of the `Provider` object's package while some object is not ready for it. That
//! change stops or starts the old provider, so a later warning would be too late.
//!
//! The server calls [`reasons_against_upgrade`] or [`reason_against_downgrade`] for each object, and passes the
//! collected reasons to [`Gate::verdict`]. A finding is one problem in an object.

use clap::ValueEnum;
use serde_json::Value;

use super::known::RemovedFields;
use super::review::Verdict;
use super::sources;
use crate::base::names::TOOL;
use crate::base::{Managed, Object, join};
use crate::change::Side;
use crate::engine::{Target, convert_stored};
use crate::findings::{Finding, Topic};
use crate::handover::{Step, is_deferred, predict_next_step};
use crate::rules::{Kind, Pack};

/// The API server cuts warnings off at 4,096 characters in all.
const MAX_REASONS: usize = 10;

/// What to do with a package change when there are reasons against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Gate {
    /// Let it pass, with a warning for each reason
    Warn,
    /// Refuse it
    Refuse,
}

impl Gate {
    pub fn verdict(self, mut reasons: Vec<String>) -> Verdict {
        if reasons.is_empty() {
            return Verdict::default();
        }
        if reasons.len() > MAX_REASONS {
            let omitted = reasons.len() - MAX_REASONS;
            reasons.truncate(MAX_REASONS);
            reasons.push(format!("There are {omitted} more"));
        }
        reasons.push(format!(
            "Run `{TOOL} plan` before an upgrade, and `{TOOL} rollback --dry-run` before a downgrade"
        ));
        match self {
            Self::Warn => Verdict { warnings: reasons, ..Verdict::default() },
            Self::Refuse => Verdict::deny(format!(
                "{}. To go on all the same, set the chart's `providerGate` to `warn`.",
                reasons.join(". ")
            )),
        }
    }
}

/// The reasons that one object gives against an upgrade: errors that need the user's decision, and removed fields that
/// its source (whatever keeps applying it) still sets. `summaries` has summaries of the old-kind and new-kind objects.
pub fn reasons_against_upgrade(
    pack: &Pack,
    removed_fields: RemovedFields,
    kind: &Kind,
    object: &Value,
    summaries: &[Value],
) -> Vec<String> {
    let mut reasons = Vec::new();

    let findings = upgrade_findings(pack, kind, object, summaries);
    let mut undecided_rules: Vec<_> =
        findings.iter().filter(|finding| finding.is_error()).map(|finding| &finding.rule).collect();
    undecided_rules.dedup();
    if !undecided_rules.is_empty() {
        reasons.push(format!("{} needs a decision: {}", object.key(), join(undecided_rules)));
    }

    if removed_fields == RemovedFields::Reject {
        let source_findings = sources::old_form_findings(pack, kind, object);
        let still_set =
            source_findings.iter().filter(|finding| finding.topic == Topic::SourceSetsRemovedField);
        let paths = join(still_set.map(|finding| &finding.path));
        if !paths.is_empty() {
            reasons.push(format!("{}: its source still sets {paths}, and will be rejected", object.key()));
        }
    }
    reasons
}

/// The findings from converting the object. For a kind that is replaced, the findings that block the object's handover
/// (its move to the new kind), unless the user has deferred that handover.
fn upgrade_findings(pack: &Pack, kind: &Kind, object: &Value, summaries: &[Value]) -> Vec<Finding> {
    let Some(succession) = pack.succession_from(kind) else {
        return convert_stored(pack, object, &Target::All(Side::After)).findings;
    };
    match predict_next_step(pack, succession, object, summaries) {
        Step::Blocked(findings) if !is_deferred(pack, object) => findings,
        _ => Vec::new(),
    }
}

/// The reason that one object of a replaced kind gives against a downgrade: its deletion is pending, and the old
/// provider would finish it. None for an object of any other kind.
pub fn reason_against_downgrade(pack: &Pack, kind: &Kind, object: &Value) -> Option<String> {
    let noun = &pack.succession_from(kind)?.replace.noun;
    (object.is_deleting() && object.has_finalizer())
        .then(|| format!("{} is being deleted: a downgrade deletes its {noun}", object.key()))
}
