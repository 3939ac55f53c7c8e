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
use crate::findings::Finding;
use crate::openapi::{
    Break, Misfit, answers, field_at, is_covered, is_ruled, listed, misfits, outermost, schema_at,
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
    changes: usize,
    /// What the pack leaves without a rule, why, and what that leaves broken.
    waived: Vec<String>,
    objects_checked: usize,
}

pub fn verify(pack: &Pack, old: &Release, new: &Release) -> Verification {
    // Make the pack write each single-object field as the new release has it: as a list or as an object.
    let pack = &*new.shape(pack);
    let breaks = compare(old, new, Some(pack)).breaks;
    let mut result = Verification { changes: breaks.len(), ..Verification::default() };
    let mut of_kind: HashMap<&Kind, &[Break]> = HashMap::new();
    for group in breaks.chunk_by(|a, b| a.kind == b.kind) {
        of_kind.extend(listed(pack, &group[0].kind).map(|kind| (kind, group)));
        for found in group.iter().filter(|found| !is_covered(pack, found)) {
            result.add(Fault::Uncovered, &found.kind.crd_name(), format!("{found}, and no rule covers that"));
        }
    }
    // A rule with `since` belongs to an earlier upgrade. If such a rule matches a break, `old` predates that upgrade,
    // and may lack kinds and fields that the other rules name. Then no rule is required to match.
    let needs_earlier = |(kind, breaks): (&&Kind, &&[Break])| {
        pack.rules_for(kind)
            .any(|rule| rule.since.is_some() && breaks.iter().any(|found| answers(rule, found)))
    };
    let is_earlier = pack.earlier().is_some() && of_kind.iter().any(needs_earlier);
    let targets: Vec<_> = new.kinds().collect();
    for kind in pack.kinds().filter(|kind| !old.leaves_out(&kind.crd_name())) {
        let expected_rules: Vec<_> =
            pack.rules_for(kind).filter(|rule| rule.since.is_none() && !is_earlier).collect();
        let Some(schema) = old.schema(kind, &kind.version) else {
            // A kind that replaces another may exist only in the new release.
            let is_unknown =
                pack.rules_for(kind).next().is_none() && new.schema(kind, &kind.version).is_none();
            if is_unknown || !expected_rules.is_empty() {
                let message = format!("the old CRDs have no {} {}", kind.name, kind.version);
                result.add(Fault::Unmatched, &kind.crd_name(), message);
            }
            continue;
        };
        let next =
            new.schema(kind, kind.new_version.as_ref().unwrap_or(&kind.version)).unwrap_or(&Value::Null);
        for rule in expected_rules {
            let fault =
                mismatch(pack, kind, rule, [schema, next], of_kind.get(kind).copied().unwrap_or_default());
            if let Some(fault) = fault {
                result.add(Fault::Unmatched, &kind.crd_name(), format!("the rule {} {fault}", rule.id));
            }
        }
        let is_stopped =
            pack.rules_for(kind).any(|rule| matches!(rule.kind_change(), Some(KindChange::Stop { .. })));
        let has_only_earlier_rules =
            pack.rules_for(kind).all(|rule| rule.since.is_some()) && pack.rules_for(kind).next().is_some();
        if !is_stopped && (!has_only_earlier_rules || of_kind.contains_key(kind)) {
            result.try_samples(pack, kind, schema, (new, &targets));
        }
    }
    for waiver in pack.waivers.iter().filter(|waiver| !old.leaves_out(&waiver.crd)) {
        result.check_waiver(pack, waiver, &breaks);
    }
    result
}

/// How the rule differs from what the schemas show, as the rest of a sentence about it.
fn mismatch(
    pack: &Pack,
    kind: &Kind,
    rule: &Rule,
    [old, new]: [&Value; 2],
    breaks: &[Break],
) -> Option<String> {
    if let Some(block) = rule.fields().find(|change| matches!(change.schema_effect(), SchemaEffect::Wrapping))
    {
        return schema_at(new, block.old).is_null().then(|| "matches nothing".to_owned());
    }
    // An earlier rule may have moved the field there.
    let earlier = pack.fields_of(kind).take_while(|other| other.rule.id != rule.id);
    let destinations: Vec<_> = earlier.filter_map(FieldChange::destination).collect();
    let is_destination = |path: &FieldPath| destinations.iter().any(|new| path.is_within(new));
    let (present, absent): (Vec<_>, Vec<_>) = rule.fields().partition(|change| {
        !schema_at(old, change.old).is_null()
            || is_destination(change.old)
            || matches!(change.schema_effect(), SchemaEffect::Required)
    });
    let is_moved_by_another = |path: &FieldPath| {
        let moves_path = |other: FieldChange<'_>| {
            other.rule.id != rule.id && other.destination().is_some() && path.is_within(other.old)
        };
        is_destination(path) || pack.fields_of(kind).any(moves_path)
    };
    // The diff shows no change of a value's spelling, nothing of a replaced kind's fields, and only the removal of a
    // field that moves. Such a rule matches if the old schema has its field.
    let is_absent_from_diff = |change: &FieldChange<'_>| {
        (!change.removes_old_field()
            && matches!(change.schema_effect(), SchemaEffect::Nothing | SchemaEffect::FewerValues))
            || pack.succession_from(kind).is_some()
            || is_moved_by_another(change.old)
    };
    if !present.iter().any(is_absent_from_diff) && !breaks.iter().any(|found| answers(rule, found)) {
        return Some("matches nothing".to_owned());
    }
    // In a cluster, a field that the CRD lacks would be taken as a sign that the provider is already upgraded.
    if let (Some(missing), Fate::InPlace) = (absent.first(), pack.fate(kind)) {
        let sections = join(present.iter().map(|change| change.section.name()));
        return Some(format!("matches nothing at {}; give it `in: [{sections}]`", missing.old));
    }
    let has_other_limits = |change: &&FieldChange<'_>| match change.schema_effect() {
        SchemaEffect::Limits(limits) => !limits.are_those_of(field_at(new, change.old)),
        _ => false,
    };
    let path = present.iter().find(has_other_limits)?.old;
    Some(format!("has other limits in `unless` than the new schema has at {path}"))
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

    fn check_waiver(&mut self, pack: &Pack, waiver: &Waiver, breaks: &[Break]) {
        let what = waiver.path.as_ref().map_or_else(|| "the CRD".to_owned(), ToString::to_string);
        let is_waived = |found: &&Break| {
            waiver.crd.starts_with(&found.kind.plural)
                && waiver.covers(&found.kind.crd_name(), found.path.as_ref())
        };
        let waived: Vec<_> = breaks.iter().filter(is_waived).cloned().collect();
        if waived.is_empty() {
            return self.add(Fault::Unmatched, &waiver.crd, format!("the waiver for {what} matches nothing"));
        }
        let left: Vec<_> = outermost(&waived).filter(|found| !is_ruled(pack, found)).collect();
        for found in left.iter().filter(|found| waivers::is_unwaivable(found)) {
            let message = format!(
                "{found}, which no waiver can cover: {}. Write a `retype`",
                waivers::consequence(found)
            );
            self.add(Fault::Uncovered, &waiver.crd, message);
        }
        let broken: Vec<_> = left.into_iter().map(waivers::consequence).collect();
        let broken =
            if broken.is_empty() { "nothing, as rules cover it".to_owned() } else { broken.join("; ") };
        self.waived.push(format!(
            "{}: {what}: {}. Left broken: {broken}.",
            waiver.crd,
            waiver.why.trim_end_matches('.')
        ));
    }

    /// Converts objects generated from the old `schema`, and checks each result against its schema in `new`.
    fn try_samples(&mut self, pack: &Pack, kind: &Kind, schema: &Value, (new, targets): (&Release, &[Kind])) {
        let crd = kind.crd_name();
        let sampler = Sampler::new(pack, kind, schema);
        // Accept every rule that would stop an object, so that the object's other fields are checked too.
        let accepted: Vec<_> =
            pack.rules_for(kind).filter(|rule| rule.needs_acceptance()).map(|rule| rule.id.clone()).collect();
        for seed in 0..SAMPLES_PER_KIND {
            let conversion = convert(pack, &sampler.sample(seed), &accepted);
            if let Some(Finding { message, .. }) =
                conversion.findings.iter().find(|finding| finding.is_error())
            {
                // Only seed 0 sets every field. Other samples may lack a field that a rule needs, and rightly fail.
                if seed == 0 {
                    self.add(
                        Fault::Misfit,
                        &crd,
                        format!("an object with every field does not convert: {message}"),
                    );
                }
                continue;
            }
            let mut object = conversion.object;
            let target = targets
                .iter()
                .find(|target| target.name == object.kind() && object["apiVersion"] == target.api_version());
            let Some((target, schema)) =
                target.and_then(|target| Some((target, new.schema(target, &target.version)?)))
            else {
                let message = format!(
                    "it converts to {} {}, which the new CRDs lack",
                    object.kind(),
                    object["apiVersion"]
                );
                return self.add(Fault::Misfit, &crd, message);
            };
            if target.crd_name() != crd {
                // The object has a new kind, whose status the provider fills in from scratch.
                Location::from_keys(&["status"]).remove(&mut object);
            }
            self.objects_checked += 1;
            for (at, misfit) in misfits(schema, &object) {
                let path = at.pattern();
                let is_waived = pack.waivers.iter().any(|waiver| waiver.covers(&crd, Some(&path)));
                // A missing status field is harmless, because the provider fills it in.
                let is_observed = misfit == Misfit::Missing && path.in_status();
                if !is_waived && !is_observed && !is_stopped(pack, kind, &path, misfit) {
                    self.add(Fault::Misfit, &crd, format!("in a converted {}, {path} {misfit}", target.name));
                }
            }
        }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for waived in &self.waived {
            writeln!(f, "waived: {}", one_line(waived))?;
        }
        for Problem { crd, message, .. } in &self.problems {
            writeln!(f, "error: {}", one_line(&format!("{crd}: {message}")))?;
        }
        let (changes, objects, problems) = (self.changes, self.objects_checked, self.problems.len());
        writeln!(
            f,
            "Checked {changes} breaking change(s) and {objects} generated object(s): {problems} problem(s)."
        )
    }
}
