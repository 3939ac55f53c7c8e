//! Applies a pack (the rules for one provider upgrade) to one JSON object. Every command and the webhook use this.
//!
//! Start at [`convert`] for manifests, and at [`convert_write`] for objects in a cluster. Both run a `ConversionJob`:
//! 1. Convert each field to its target side: the provider release before or after the upgrade.
//! 2. Collect the changed values for our `kept` annotation, from which a rollback restores them.
//! 3. If the whole object is being upgraded, apply the rules that change its kind or API version.
//! 4. If a finding (a problem to report) is a new error, return the input unchanged.

mod kept;
mod rebuild;
mod recover;
mod replace;
mod rollback;
mod secrets;
mod sent;
mod stale;
mod stored;
mod target;
mod versions;

#[cfg(test)]
pub mod tests;

use serde_json::Value;

use self::kept::{KeptValue, TouchedField};
pub use self::replace::{replaced_kind_note, to_old_kind};
pub use self::rollback::restore;
pub use self::sent::{record_sent_form, sends_old_field};
pub use self::stale::{StaleValueCheck, stale_value_checks, stale_values};
pub use self::stored::{blocks_provider_startup, convert_stored, convert_write, has_kept_values};
pub use self::target::{FieldSchema, Target};
pub use self::versions::convert_version;
use crate::base::{FieldPath, Location};
use crate::change::values::Pass;
use crate::change::{FieldChange, KindChange, Rule, SchemaEffect, Side};
use crate::findings::{Finding, Topic};
use crate::rules::{Kind, Pack};

/// A converted object, and the notes, warnings and errors about it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conversion {
    /// The result. It is the input, unchanged, when a decision is needed.
    pub object: Value,
    /// In the order of the pack's rules.
    pub findings: Vec<Finding>,
}

impl Conversion {
    /// Whether any finding is an error, which the user has to fix or accept.
    #[must_use]
    pub fn needs_decision(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }
}

/// Converts a manifest to the form that the new provider expects. Objects of other kinds pass through.
///
/// `accepted` has the ids of the lossy changes to allow, beside those in the object's own accept annotation.
#[must_use]
pub fn convert(pack: &Pack, object: &Value, accepted: &[String]) -> Conversion {
    let job =
        ConversionJob { pack, input: object, stored: None, target: &Target::All(Side::After), accepted };
    job.apply().conversion
}

/// [`convert`] for a partial object, such as a patch. Skips `require` rules: the field may be set elsewhere.
pub fn convert_part(pack: &Pack, part: &Value, accepted: &[String]) -> Conversion {
    let job = ConversionJob { pack, input: part, stored: None, target: &Target::All(Side::After), accepted };
    job.apply_where(|change| !matches!(change.schema_effect(), SchemaEffect::Required)).conversion
}

/// Converts the fields of `input` that can be converted to `side`, and drops the findings. Passing `input` as the
/// stored object too makes each error count as preexisting, so that it does not discard the other fields' conversion.
fn convert_best_effort(pack: &Pack, input: &Value, side: Side) -> Value {
    let job = ConversionJob { pack, input, stored: Some(input), target: &Target::All(side), accepted: &[] };
    job.apply().conversion.object
}

/// The inputs of one conversion.
struct ConversionJob<'a> {
    pack: &'a Pack,
    input: &'a Value,
    /// The object as the cluster holds it, when `input` is a write to it.
    stored: Option<&'a Value>,
    target: &'a Target,
    /// The ids of the lossy changes that the user allows.
    accepted: &'a [String],
}

/// The result of a `ConversionJob`.
struct Outcome {
    conversion: Conversion,
    /// The records for the `kept` annotation.
    records: Vec<KeptValue>,
}

impl ConversionJob<'_> {
    /// Applies all rules.
    fn apply(&self) -> Outcome {
        self.apply_where(|_| true)
    }

    /// Applies the field changes that `is_wanted` selects, and then the changes to the kind.
    fn apply_where(&self, is_wanted: impl Fn(FieldChange<'_>) -> bool) -> Outcome {
        let mut conversion = Conversion { object: self.input.clone(), findings: Vec::new() };
        let Some(kind) = self.pack.kind_of(self.input) else {
            return Outcome { conversion, records: Vec::new() };
        };
        let touched = self.convert_fields(kind, is_wanted, &mut conversion);
        let records = kept::records_for(self, kind, touched, &conversion.object);
        if let Target::All(Side::After) = self.target {
            self.convert_kind(kind, &mut conversion);
        }
        // A new error discards the whole conversion. An error about an already stored value does not.
        if conversion.findings.iter().any(|finding| finding.is_error() && !finding.preexisting) {
            conversion.object = self.input.clone();
        }
        Outcome { conversion, records }
    }

    /// Converts each field to its target side. Returns the fields to record in the `kept` annotation.
    fn convert_fields(
        &self,
        kind: &Kind,
        is_wanted: impl Fn(FieldChange<'_>) -> bool,
        result: &mut Conversion,
    ) -> Vec<TouchedField> {
        // Downgrades come first, in reverse rule order.
        let rules_to_undo = self.pack.rules_for(kind).rev().filter(|rule| self.may_undo(rule));
        let downgrades = rules_to_undo.flat_map(Rule::field_changes).map(|change| (change, Side::Before));
        let upgrades = self.pack.field_changes(kind).map(|change| (change, Side::After));
        let list_wrapping_fields = self.pack.list_wrapping_fields(kind);
        let mut touched = Vec::new();
        for (change, side) in downgrades.chain(upgrades) {
            if self.target.side(change.old) == Some(side) && is_wanted(change) {
                touched.extend(self.convert_field(change, side, list_wrapping_fields, result));
            }
        }
        touched
    }

    /// A rule with `since` describes a change in an intermediate release, which the user's old release may already
    /// include. Only a target that was read from the cluster's CRD shows whether it does.
    fn may_undo(&self, rule: &Rule) -> bool {
        let is_target_from_crd = matches!(self.target, Target::Fields(_));
        rule.since.is_none() || is_target_from_crd
    }

    /// Applies one rule to one field of `result`, and returns the fields to record. `list_wrapping_fields` are those
    /// that change between `[{..}]` and `{..}`.
    fn convert_field(
        &self,
        change: FieldChange<'_>,
        side: Side,
        list_wrapping_fields: &[FieldPath],
        result: &mut Conversion,
    ) -> Vec<TouchedField> {
        let first_new_finding = result.findings.len();
        // The rule's converter edits `object` and `findings`, and sets the flags `parked` and `lossy`.
        let mut pass = Pass {
            change,
            target_side: side,
            input: self.input,
            stored: self.stored,
            object: &mut result.object,
            findings: &mut result.findings,
            accepts: &|decision| self.accepts(decision),
            list_wrapping_fields,
            keys_in_crd: self.target.members(change.old),
            form_in_crd: self.target.form(change.old),
            parked: false,
            lossy: false,
        };
        match side {
            Side::After => change.conversion.converter().forward(&mut pass),
            Side::Before => change.conversion.converter().backward(&mut pass),
        }
        // A converter adds a finding for each value that it changes or cannot convert.
        let has_touched_value = pass.findings.len() > first_new_finding;
        let touched = if self.stored.is_some() && has_touched_value {
            TouchedField::from_pass(&pass)
        } else {
            Vec::new()
        };
        if side == Side::After && change.removes_old_field() {
            for finding in &mut result.findings[first_new_finding..] {
                finding.topic = Topic::RemovedField;
            }
        }
        touched
    }

    /// Applies the changes to the kind as a whole: `stop`, `replace`, a new API version and `rebuild`.
    fn convert_kind(&self, kind: &Kind, Conversion { object, findings }: &mut Conversion) {
        for rule in self.pack.rules_for(kind) {
            // A `stop` rule blocks each object of the kind until the user accepts leaving it unconverted.
            if let Some(KindChange::Stop { instead }) = rule.kind_change()
                && !self.accepts(&rule.id)
            {
                let message = format!("A {} cannot be converted: {}.", kind.name, rule.why);
                let question = Finding::needing_acceptance(
                    &rule.id,
                    Location::from_keys(&["kind"]),
                    message,
                    instead,
                    "leave it as it is",
                );
                findings.push(Finding { preexisting: self.stored.is_some(), ..question });
            }
        }
        if let Some(succession) = self.pack.succession_from(kind) {
            replace::change_kind(succession, object, findings);
        }
        // A write cannot change a stored object's API version or rebuild the object.
        if self.stored.is_none() {
            findings.extend(versions::set_new_api_version(kind, object));
            if let Some((rule, rebuild)) = self.pack.rebuild_of(kind) {
                *object = rebuild::build_new_object(self, rule, rebuild, findings);
            }
        }
    }

    fn accepts(&self, decision: &str) -> bool {
        self.accepted.iter().any(|id| id == decision) || self.pack.accepts(self.input, decision)
    }
}
