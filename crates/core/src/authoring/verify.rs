//! Verifies a rule pack against the CRDs of two releases. Each break (a schema change that can invalidate an object)
//! needs a rule or a waiver (an entry that leaves it without a rule). Each rule and waiver must match a break.
//! Generated objects must fit the new schema once they are converted.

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
    Break, Misfit, answers, field_at, is_covered, is_covered_by_rule, misfits, outermost, pack_entry_for,
    schema_at,
};
use crate::rules::{Fate, Kind, Pack, Waiver};

const SAMPLES_PER_KIND: u64 = 25;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
enum Fault {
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
    fault: Fault,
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
    /// Whether `old` is from before the upgrade of the pack that this one follows.
    old_is_two_releases_behind: bool,
}

pub fn verify(pack: &Pack, old: &Release, new: &Release) -> Verification {
    // Make the pack write each single-object field as the new release has it: as a list or as an object.
    let pack = &*new.pack_with_its_forms(pack);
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
        result.add(Fault::Uncovered, &uncovered.kind.crd_name(), message);
    }

    let old_predates_earlier_upgrade = pack.earlier().is_some()
        && breaks_by_kind.iter().any(|(kind, kind_breaks)| needs_earlier_rule(pack, kind, kind_breaks));
    let new_kinds = new.kinds().collect();
    let upgrade = Upgrade {
        pack,
        old,
        new,
        new_kinds,
        breaks_by_kind,
        old_is_two_releases_behind: old_predates_earlier_upgrade,
    };
    for kind in pack.kinds().filter(|kind| !old.leaves_out(&kind.crd_name())) {
        result.check_kind(&upgrade, kind);
    }
    for waiver in pack.waivers.iter().filter(|waiver| !old.leaves_out(&waiver.crd)) {
        result.check_waiver(pack, waiver, &breaks);
    }
    result
}

/// Whether one of the kind's `breaks` is matched by a rule with `since`, which belongs to an earlier upgrade.
fn needs_earlier_rule(pack: &Pack, kind: &Kind, breaks: &[Break]) -> bool {
    pack.rules_for(kind).any(|rule| rule.since.is_some() && matches_a_break(rule, breaks))
}

fn matches_a_break(rule: &Rule, breaks: &[Break]) -> bool {
    breaks.iter().any(|breakage| answers(rule, breakage))
}

impl Upgrade<'_> {
    fn breaks_of(&self, kind: &Kind) -> &[Break] {
        self.breaks_by_kind.get(kind).copied().unwrap_or_default()
    }

    /// Whether `rule` has to match the schemas. A rule with `since` need not, as `old` may have its change already.
    /// No rule has to if `old` predates the earlier upgrade, because it may lack the kinds and fields that they name.
    fn must_match(&self, rule: &Rule) -> bool {
        rule.since.is_none() && !self.old_is_two_releases_behind
    }

    /// Whether to convert generated objects of the kind. There is nothing to check if a rule stops every object, or if
    /// the kind is unchanged and all its rules belong to an earlier upgrade.
    fn needs_samples(&self, kind: &Kind) -> bool {
        let rules: Vec<_> = self.pack.rules_for(kind).collect();
        if rules.iter().any(|rule| matches!(rule.kind_change(), Some(KindChange::Stop { .. }))) {
            return false;
        }
        let has_only_earlier_rules = !rules.is_empty() && rules.iter().all(|rule| rule.since.is_some());
        let has_breaks = !self.breaks_of(kind).is_empty();
        has_breaks || !has_only_earlier_rules
    }

    /// The kind and the schema that the new release has for a converted object.
    fn target_of(&self, object: &Value) -> Option<(&Kind, &Value)> {
        let is_target =
            |kind: &Kind| kind.name == object.kind() && object["apiVersion"] == kind.api_version();
        let kind = self.new_kinds.iter().find(|kind| is_target(kind))?;
        let schema = self.new.schema(kind, &kind.version)?;
        Some((kind, schema))
    }

    /// A message that says how the rule differs from what the kind's schemas show. None if the rule matches.
    fn mismatch(&self, kind: &Kind, rule: &Rule, old_schema: &Value, new_schema: &Value) -> Option<String> {
        let pack = self.pack;
        let id = &rule.id;
        let matches_nothing = || format!("the rule {id} matches nothing");
        // The field of a `block` rule is new, so the rule matches if the new schema has it.
        if let Some(block) =
            rule.fields().find(|change| matches!(change.schema_effect(), SchemaEffect::Wrapping))
        {
            return schema_at(new_schema, block.old).is_null().then(matches_nothing);
        }

        // Split the rule's sections by whether they have its field. A `require` rule's field may be new.
        let (present, absent): (Vec<_>, Vec<_>) = rule.fields().partition(|change| {
            !schema_at(old_schema, change.old).is_null()
                || is_filled_by_earlier_rule(pack, kind, *change)
                || matches!(change.schema_effect(), SchemaEffect::Required)
        });
        let needs_no_break = present.iter().any(|change| is_hidden_from_diff(pack, kind, *change));
        if !needs_no_break && !matches_a_break(rule, self.breaks_of(kind)) {
            return Some(matches_nothing());
        }
        // In a cluster, a field that the CRD lacks would be taken as a sign that the provider is already upgraded.
        if let (Some(missing), Fate::InPlace) = (absent.first(), pack.fate(kind)) {
            let sections = join(present.iter().map(|change| change.section.name()));
            return Some(format!(
                "the rule {id} matches nothing at {}; give it `in: [{sections}]`",
                missing.old
            ));
        }
        for change in present {
            let path = change.old;
            if let SchemaEffect::Limits(limits) = change.schema_effect()
                && !limits.are_those_of(field_at(new_schema, path))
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
fn is_filled_by_earlier_rule(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    let earlier_changes = pack.fields_of(kind).take_while(|other| other.rule.id != change.rule.id);
    earlier_changes.filter_map(FieldChange::destination).any(|destination| change.old.is_within(destination))
}

/// Whether another rule moves the change's field away, or a parent of that field.
fn is_moved_by_another_rule(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    pack.fields_of(kind).any(|other| {
        other.rule.id != change.rule.id && other.destination().is_some() && change.old.is_within(other.old)
    })
}

/// Whether the comparison of the releases cannot show a break for `change`. It shows no change of a value's spelling,
/// nothing of a replaced kind's fields, and only the removal of a field that moves.
fn is_hidden_from_diff(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    let changes_only_values = !change.removes_old_field()
        && matches!(change.schema_effect(), SchemaEffect::Nothing | SchemaEffect::FewerValues);
    changes_only_values
        || pack.succession_from(kind).is_some()
        || is_filled_by_earlier_rule(pack, kind, change)
        || is_moved_by_another_rule(pack, kind, change)
}

/// Whether a rule stops an object that has this misfit, so that the object needs the user's attention anyway.
fn is_stopped(pack: &Pack, kind: &Kind, path: &FieldPath, misfit: Misfit) -> bool {
    pack.fields_of(kind).any(|change| {
        let is_missing = misfit == Misfit::Missing && change.old.keys().eq(path.keys());
        match change.conversion {
            ValueConversion::Require(require) => {
                is_missing && (require.default.is_none() || require.is_parameter)
            }
            // Only a person can convert this field, so the sampler omits it.
            ValueConversion::Retype(retype) => is_missing && retype.instead.is_some(),
            _ => change.only_stops() && path.is_loosely_within(change.old),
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

    fn add(&mut self, fault: Fault, crd: &str, message: String) {
        self.problems.insert(Problem { fault, crd: crd.to_owned(), message });
    }

    /// Checks that the kind's rules match its schemas, and that generated objects of the kind convert.
    fn check_kind(&mut self, upgrade: &Upgrade<'_>, kind: &Kind) {
        let pack = upgrade.pack;
        let crd = kind.crd_name();
        let rules_to_match: Vec<_> = pack.rules_for(kind).filter(|rule| upgrade.must_match(rule)).collect();
        let Some(old_schema) = upgrade.old.schema(kind, &kind.version) else {
            // A kind that replaces another may exist only in the new release.
            let is_unknown =
                pack.rules_for(kind).next().is_none() && upgrade.new.schema(kind, &kind.version).is_none();
            if is_unknown || !rules_to_match.is_empty() {
                let message = format!("the old CRDs have no {} {}", kind.name, kind.version);
                self.add(Fault::Unmatched, &crd, message);
            }
            return;
        };
        let next_version = kind.new_version.as_ref().unwrap_or(&kind.version);
        let new_schema = upgrade.new.schema(kind, next_version).unwrap_or(&Value::Null);
        for rule in rules_to_match {
            if let Some(message) = upgrade.mismatch(kind, rule, old_schema, new_schema) {
                self.add(Fault::Unmatched, &crd, message);
            }
        }
        if upgrade.needs_samples(kind) {
            self.try_samples(upgrade, kind, old_schema);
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
            self.add(Fault::Unmatched, &waiver.crd, format!("the waiver for {subject} matches nothing"));
            return;
        }
        let mut consequences = Vec::new();
        for breakage in outermost(&waived_breaks).filter(|breakage| !is_covered_by_rule(pack, breakage)) {
            let consequence = waivers::consequence(breakage);
            if waivers::is_unwaivable(breakage) {
                let message =
                    format!("{breakage}, which no waiver can cover: {consequence}. Write a `retype`");
                self.add(Fault::Uncovered, &waiver.crd, message);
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
    fn try_samples(&mut self, upgrade: &Upgrade<'_>, kind: &Kind, old_schema: &Value) {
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
                    self.add(Fault::Misfit, &crd, message);
                }
                continue;
            }
            let mut object = conversion.object;
            let Some((target, new_schema)) = upgrade.target_of(&object) else {
                let api_version = &object["apiVersion"];
                let message =
                    format!("it converts to {} {api_version}, which the new CRDs lack", object.kind());
                self.add(Fault::Misfit, &crd, message);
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
                if !is_waived && !is_missing_status && !is_stopped(pack, kind, &path, misfit) {
                    self.add(Fault::Misfit, &crd, format!("in a converted {}, {path} {misfit}", target.name));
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
