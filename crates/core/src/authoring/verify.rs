//! Verifies a rule pack (the conversion rules for one upgrade) against the CRDs of the old and the new provider
//! release. A break is a schema change that can invalidate an object. A waiver declares that a break needs no rule.
//!
//! `verify` compares the releases to find the breaks, and checks that:
//! 1. each break has a rule or a waiver;
//! 2. for each kind, each rule matches a break, and random objects of the old schema fit the new schema once converted;
//! 3. each waiver matches a break that may be waived.
//!
//! A pack can include the rules of the provider's previous upgrade. Those have `since`, and need not match a break.

use std::collections::HashMap;
use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::Value;

use super::samples::Sampler;
use super::{Release, compare, waivers};
use crate::base::{FieldPath, Location, Object, join, one_line};
use crate::change::{FieldChange, KindChange, Rule, SchemaEffect, ValueConversion};
use crate::engine::convert;
use crate::openapi::{
    Break, Misfit, is_covered, is_covered_by_rule, misfits, outermost_breaks, pack_entry_for,
    rule_describes_break, schema_at, schema_at_loosely,
};
use crate::rules::{Fate, Kind, Pack, Waiver};

const SAMPLES_PER_KIND: u64 = 25;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
enum ProblemKind {
    /// A break has no rule and no valid waiver.
    Uncovered,
    /// A kind, rule or waiver in the pack does not match the schemas.
    Unmatched,
    /// A generated object does not convert, or does not fit the new schema.
    Misfit,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Problem {
    #[serde(rename = "problem")]
    kind: ProblemKind,
    crd: String,
    message: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    problems: IndexSet<Problem>,
    /// The number of breaks between the two releases.
    changes: usize,
    /// What the pack leaves without a rule, why, and what that leaves broken.
    waived: Vec<String>,
    objects_checked: usize,
}

/// A pack, the two releases that it is verified against, and the breaks between them.
struct Upgrade<'a> {
    pack: &'a Pack,
    old: &'a Release,
    new: &'a Release,
    /// Each served version of each CRD in `new`.
    new_kinds: Vec<Kind>,
    /// The breaks of each kind that the pack lists.
    breaks_by_kind: HashMap<&'a Kind, &'a [Break]>,
    /// Whether `old` has not had the previous upgrade either.
    old_is_two_releases_behind: bool,
}

pub fn verify(pack: &Pack, old: &Release, new: &Release) -> Verification {
    // Make the pack write each single-object field as the new release has it: as a list or as an object.
    let pack = &*new.adapt_pack_to_crds(pack);
    let breaks = compare(old, new, Some(pack)).breaks;
    let mut result = Verification { changes: breaks.len(), ..Verification::default() };

    let mut breaks_by_kind: HashMap<&Kind, &[Break]> = HashMap::new();
    for kind_breaks in breaks.chunk_by(|a, b| a.kind == b.kind) {
        if let Some(kind) = pack_entry_for(pack, &kind_breaks[0].kind) {
            breaks_by_kind.insert(kind, kind_breaks);
        }
    }
    for uncovered in breaks.iter().filter(|breakage| !is_covered(pack, breakage)) {
        let message = format!("{uncovered}, and no rule covers that");
        result.add_problem(ProblemKind::Uncovered, &uncovered.kind.crd_name(), message);
    }

    let old_is_two_releases_behind = pack.earlier().is_some()
        && breaks_by_kind
            .iter()
            .any(|(kind, kind_breaks)| has_break_of_previous_upgrade(pack, kind, kind_breaks));
    let new_kinds = new.kinds().collect();
    let upgrade = Upgrade { pack, old, new, new_kinds, breaks_by_kind, old_is_two_releases_behind };
    for kind in pack.kinds().filter(|kind| !old.is_removed_as_unused(&kind.crd_name())) {
        result.check_kind(&upgrade, kind);
    }
    for waiver in pack.waivers.iter().filter(|waiver| !old.is_removed_as_unused(&waiver.crd)) {
        result.check_waiver(pack, waiver, &breaks);
    }
    result
}

/// Whether a rule of the previous upgrade matches one of the kind's `breaks`.
fn has_break_of_previous_upgrade(pack: &Pack, kind: &Kind, breaks: &[Break]) -> bool {
    pack.rules_for(kind).any(|rule| rule.since.is_some() && matches_a_break(rule, breaks))
}

fn matches_a_break(rule: &Rule, breaks: &[Break]) -> bool {
    breaks.iter().any(|breakage| rule_describes_break(rule, breakage))
}

impl Upgrade<'_> {
    fn breaks_of(&self, kind: &Kind) -> &[Break] {
        self.breaks_by_kind.get(kind).copied().unwrap_or_default()
    }

    /// A rule of the previous upgrade need not match, because `old` may already have its change. If `old` is two
    /// releases behind, no rule has to match, because `old` may lack the kinds and fields that the later rules name.
    fn must_match_schemas(&self, rule: &Rule) -> bool {
        rule.since.is_none() && !self.old_is_two_releases_behind
    }

    /// Whether to convert generated objects of the kind. There is nothing to check if a `stop` rule blocks every
    /// object, or if the kind has no breaks and all its rules belong to the previous upgrade.
    fn needs_samples(&self, kind: &Kind) -> bool {
        let rules: Vec<_> = self.pack.rules_for(kind).collect();
        if rules.iter().any(|rule| matches!(rule.kind_change(), Some(KindChange::Stop { .. }))) {
            return false;
        }
        let is_only_in_previous_upgrade = !rules.is_empty() && rules.iter().all(|rule| rule.since.is_some());
        let has_breaks = !self.breaks_of(kind).is_empty();
        has_breaks || !is_only_in_previous_upgrade
    }

    /// The kind and the schema that the new release has for a converted object.
    fn new_kind_and_schema_of(&self, object: &Value) -> Option<(&Kind, &Value)> {
        let is_target =
            |kind: &Kind| kind.name == object.kind() && object["apiVersion"] == kind.api_version();
        let kind = self.new_kinds.iter().find(|kind| is_target(kind))?;
        let schema = self.new.schema(kind, &kind.version)?;
        Some((kind, schema))
    }

    /// A message that says how the rule differs from what the kind's schemas show. None if the rule matches.
    fn describe_mismatch(
        &self,
        kind: &Kind,
        rule: &Rule,
        old_schema: &Value,
        new_schema: &Value,
    ) -> Option<String> {
        let pack = self.pack;
        let id = &rule.id;
        let matches_nothing = || format!("the rule {id} matches nothing");
        // A `block` rule declares a new field, which is no break. It matches if the new schema has that field.
        if let Some(block) = rule
            .field_changes()
            .find(|change| matches!(change.schema_effect(), SchemaEffect::AddedSingleObject))
        {
            return schema_at(new_schema, block.old).is_null().then(matches_nothing);
        }

        // A rule has one change for each section, such as `spec.forProvider`. Split them by whether the old schema has
        // the field there. A field that a preceding rule fills, or that a `require` rule demands, counts as present.
        let (in_old_schema, not_in_old_schema): (Vec<_>, Vec<_>) = rule.field_changes().partition(|change| {
            !schema_at(old_schema, change.old).is_null()
                || is_filled_by_preceding_move(pack, kind, *change)
                || matches!(change.schema_effect(), SchemaEffect::Required)
        });
        let needs_no_break = in_old_schema.iter().any(|change| is_hidden_from_diff(pack, kind, *change));
        if !needs_no_break && !matches_a_break(rule, self.breaks_of(kind)) {
            return Some(matches_nothing());
        }
        // For a kind that changes in place, we conclude that a cluster's provider is upgraded when its CRD lacks the
        // rule's field. A section that never had the field would make the old provider look upgraded.
        if let (Some(missing), Fate::InPlace) = (not_in_old_schema.first(), pack.fate(kind)) {
            let sections = join(in_old_schema.iter().map(|change| change.section.name()));
            return Some(format!(
                "the rule {id} matches nothing at {}; give it `in: [{sections}]`",
                missing.old
            ));
        }
        // A `stop` rule's `unless` has to repeat the new schema's limits exactly.
        for change in in_old_schema {
            let path = change.old;
            if let SchemaEffect::Limits(limits) = change.schema_effect()
                && !limits.equal_limits_in_schema(schema_at_loosely(new_schema, path))
            {
                return Some(format!(
                    "the rule {id} has other limits in `unless` than the new schema has at {path}"
                ));
            }
        }
        None
    }
}

/// Whether a rule that runs before `change` moves a value to the change's field, or to a parent of that field.
fn is_filled_by_preceding_move(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    let preceding_changes = pack.field_changes(kind).take_while(|other| other.rule.id != change.rule.id);
    preceding_changes
        .filter_map(FieldChange::destination)
        .any(|destination| change.old.is_within(destination))
}

/// Whether another rule moves the change's field away, or a parent of that field.
fn is_moved_by_another_rule(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    pack.field_changes(kind).any(|other| {
        other.rule.id != change.rule.id && other.destination().is_some() && change.old.is_within(other.old)
    })
}

/// Whether `change` can be right although comparing the schemas finds no break for it. That holds if it changes only
/// values, if its kind is replaced (the only break is the kind's removal), or if another rule moves its field (the only
/// break is the old path's removal).
fn is_hidden_from_diff(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    let changes_only_values = !change.removes_old_field()
        && matches!(change.schema_effect(), SchemaEffect::Nothing | SchemaEffect::FewerValues);
    changes_only_values
        || pack.succession_from(kind).is_some()
        || is_filled_by_preceding_move(pack, kind, change)
        || is_moved_by_another_rule(pack, kind, change)
}

/// Whether a rule already covers this misfit (a schema violation at `path`), by asking the user to deal with the field.
/// The misfit is then no fault of the pack.
fn is_reported_by_a_rule(pack: &Pack, kind: &Kind, path: &FieldPath, misfit: Misfit) -> bool {
    pack.field_changes(kind).any(|change| {
        let is_missing = misfit == Misfit::Missing && change.old.keys().eq(path.keys());
        match change.conversion {
            ValueConversion::Require(require) => {
                is_missing && (require.default.is_none() || require.is_parameter)
            }
            // Only a person can convert this field, so the sampler omits it.
            ValueConversion::Retype(retype) => is_missing && retype.instead.is_some(),
            _ => change.only_asks_for_acceptance() && path.is_loosely_within(change.old),
        }
    })
}

impl Verification {
    pub fn first_problem(&self) -> Option<String> {
        self.problems.first().map(|problem| format!("{}: {}", problem.crd, problem.message))
    }

    pub fn passes(&self) -> bool {
        self.problems.is_empty()
    }

    fn add_problem(&mut self, problem_kind: ProblemKind, crd: &str, message: String) {
        self.problems.insert(Problem { kind: problem_kind, crd: crd.to_owned(), message });
    }

    /// Checks that the kind's rules match its schemas, and that generated objects of the kind convert.
    fn check_kind(&mut self, upgrade: &Upgrade<'_>, kind: &Kind) {
        let pack = upgrade.pack;
        let crd = kind.crd_name();
        let rules_to_match: Vec<_> =
            pack.rules_for(kind).filter(|rule| upgrade.must_match_schemas(rule)).collect();
        let Some(old_schema) = upgrade.old.schema(kind, &kind.version) else {
            // The old release lacks the kind. That is fine if no rule has to match it, unless the pack lists it for
            // nothing: it has no rules, and the new release lacks it too.
            let is_unknown =
                pack.rules_for(kind).next().is_none() && upgrade.new.schema(kind, &kind.version).is_none();
            if is_unknown || !rules_to_match.is_empty() {
                let message = format!("the old CRDs have no {} {}", kind.name, kind.version);
                self.add_problem(ProblemKind::Unmatched, &crd, message);
            }
            return;
        };
        let next_version = kind.new_version.as_ref().unwrap_or(&kind.version);
        let new_schema = upgrade.new.schema(kind, next_version).unwrap_or(&Value::Null);
        for rule in rules_to_match {
            if let Some(message) = upgrade.describe_mismatch(kind, rule, old_schema, new_schema) {
                self.add_problem(ProblemKind::Unmatched, &crd, message);
            }
        }
        if upgrade.needs_samples(kind) {
            self.check_samples(upgrade, kind, old_schema);
        }
    }

    /// Checks that the waiver covers a break that can be waived, and records what it leaves broken.
    fn check_waiver(&mut self, pack: &Pack, waiver: &Waiver, breaks: &[Break]) {
        let subject = match &waiver.path {
            Some(path) => path.to_string(),
            None => "the CRD".to_owned(),
        };
        let waived_breaks: Vec<_> =
            breaks.iter().filter(|breakage| waives(waiver, breakage)).cloned().collect();
        if waived_breaks.is_empty() {
            self.add_problem(
                ProblemKind::Unmatched,
                &waiver.crd,
                format!("the waiver for {subject} matches nothing"),
            );
            return;
        }
        let mut consequences = Vec::new();
        for breakage in
            outermost_breaks(&waived_breaks).filter(|breakage| !is_covered_by_rule(pack, breakage))
        {
            let consequence = waivers::consequence(breakage);
            if waivers::is_unwaivable(breakage) {
                let message =
                    format!("{breakage}, which no waiver can cover: {consequence}. Write a `retype`");
                self.add_problem(ProblemKind::Uncovered, &waiver.crd, message);
            }
            consequences.push(consequence);
        }
        let left_broken = if consequences.is_empty() {
            "nothing, as rules cover it".to_owned()
        } else {
            consequences.join("; ")
        };
        let why = waiver.why.trim_end_matches('.');
        self.waived.push(format!("{}: {subject}: {why}. Left broken: {left_broken}.", waiver.crd));
    }

    /// Converts objects generated from `old_schema`, and checks each result against its schema in the new release.
    fn check_samples(&mut self, upgrade: &Upgrade<'_>, kind: &Kind, old_schema: &Value) {
        let pack = upgrade.pack;
        let crd = kind.crd_name();
        let sampler = Sampler::new(pack, kind, old_schema);
        // Accept every rule that would stop an object, so that the object's other fields are checked too.
        let accepted_ids: Vec<_> =
            pack.rules_for(kind).filter(|rule| rule.needs_acceptance()).map(|rule| rule.id.clone()).collect();
        for seed in 0..SAMPLES_PER_KIND {
            let conversion = convert(pack, &sampler.sample(seed), &accepted_ids);
            if let Some(error) = conversion.findings.iter().find(|finding| finding.is_error()) {
                // Only seed 0 sets every field. Other samples may lack a field that a rule needs, and rightly fail.
                if seed == 0 {
                    let message = format!("an object with every field does not convert: {}", error.message);
                    self.add_problem(ProblemKind::Misfit, &crd, message);
                }
                continue;
            }
            let mut object = conversion.object;
            let Some((target, new_schema)) = upgrade.new_kind_and_schema_of(&object) else {
                let api_version = &object["apiVersion"];
                let message =
                    format!("it converts to {} {api_version}, which the new CRDs lack", object.kind());
                self.add_problem(ProblemKind::Misfit, &crd, message);
                return;
            };
            if target.crd_name() != crd {
                // The object has a new kind, whose status the provider fills in from scratch.
                Location::from_keys(&["status"]).remove(&mut object);
            }
            self.objects_checked += 1;
            for (at, misfit) in misfits(new_schema, &object) {
                let path = at.pattern();
                let is_waived = pack.waivers.iter().any(|waiver| waiver.covers(&crd, Some(&path)));
                // A missing status field is harmless, because the provider fills it in.
                let is_missing_status = misfit == Misfit::Missing && path.in_status();
                if !is_waived && !is_missing_status && !is_reported_by_a_rule(pack, kind, &path, misfit) {
                    self.add_problem(
                        ProblemKind::Misfit,
                        &crd,
                        format!("in a converted {}, {path} {misfit}", target.name),
                    );
                }
            }
        }
    }
}

fn waives(waiver: &Waiver, breakage: &Break) -> bool {
    // The first test only saves building the CRD's name for most breaks.
    waiver.crd.starts_with(&breakage.kind.plural)
        && waiver.covers(&breakage.kind.crd_name(), breakage.path.as_ref())
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for waived in &self.waived {
            writeln!(f, "waived: {}", one_line(waived))?;
        }
        for Problem { crd, message, .. } in &self.problems {
            writeln!(f, "error: {}", one_line(&format!("{crd}: {message}")))?;
        }
        let changes = self.changes;
        let objects = self.objects_checked;
        let problems = self.problems.len();
        writeln!(
            f,
            "Checked {changes} breaking change(s) and {objects} generated object(s): {problems} problem(s)."
        )
    }
}
