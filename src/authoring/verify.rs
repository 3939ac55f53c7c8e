//! Proving a pack: every change has a rule, every rule has a change, and converted objects fit.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::samples::sample;
use super::{Release, compare};
use crate::base::{Location, Object, join, one_line};
use crate::engine::{Finding, convert};
use crate::openapi::{Break, answers, compare_schemas, is_covered, misfits, schema_at};
use crate::rules::{Footprint, Kind, Pack, Rule};

const SAMPLES: u64 = 25;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Fault {
    Uncovered,
    Unmatched,
    Misfit,
}

#[derive(PartialEq, Serialize)]
struct Problem {
    #[serde(rename = "problem")]
    fault: Fault,
    crd: String,
    message: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    problems: Vec<Problem>,
    changes: usize,
    /// What the pack leaves without a rule, and why.
    waived: Vec<String>,
    objects_checked: usize,
}

pub fn verify(pack: &Pack, old: &Release, new: &Release) -> Verification {
    let breaks = breaks(pack, old, new);
    let mut result = Verification { changes: breaks.len(), ..Verification::default() };
    for found in breaks.iter().filter(|found| !is_covered(pack, found)) {
        result.add(Fault::Uncovered, &found.kind.crd_name(), format!("{found}, and no rule covers that"));
    }
    for kind in pack.kinds() {
        let crd = kind.crd_name();
        let Some(schema) = old.schema(kind, &kind.version) else {
            // A successor may be new in this release.
            if pack.rules_for(kind).next().is_some() || new.schema(kind, &kind.version).is_none() {
                result.add(
                    Fault::Unmatched,
                    &crd,
                    format!("the old CRDs have no {} {}", kind.name, kind.version),
                );
            }
            continue;
        };
        for rule in pack.rules_for(kind).filter(|rule| !matches_something(pack, kind, rule, schema, &breaks))
        {
            result.add(Fault::Unmatched, &crd, format!("the rule {} matches nothing", rule.id));
        }
        // In a cluster, a field that is absent reads as removed already, and the provider as upgraded.
        for rule in pack.rules_for(kind).filter(|_| pack.covered_fields(kind).next().is_some()) {
            let (absent, present): (Vec<_>, Vec<_>) =
                rule.paths.iter().partition(|(_, path)| schema_at(schema, path).is_null());
            if let (Some((_, path)), false) = (absent.first(), present.is_empty()) {
                let sections = join(present.iter().map(|(section, _)| section.path().leaf().to_owned()));
                let message =
                    format!("the rule {} matches nothing at {path}; give it `in: [{sections}]`", rule.id);
                result.add(Fault::Unmatched, &crd, message);
            }
        }
        result.try_samples(pack, kind, schema, new);
    }
    for waiver in &pack.waivers {
        let what = waiver.path.as_ref().map_or_else(|| "the CRD".to_owned(), ToString::to_string);
        if breaks.iter().any(|found| waiver.covers(&found.kind.crd_name(), found.path.as_ref())) {
            result.waived.push(format!("{}: {what}: {}", waiver.crd, waiver.why));
        } else {
            result.add(Fault::Unmatched, &waiver.crd, format!("the waiver for {what} matches nothing"));
        }
    }
    result
}

/// With the changes between two versions, which are no breaks while the new release serves both.
fn breaks(pack: &Pack, old: &Release, new: &Release) -> Vec<Break> {
    let mut breaks = compare(old, new).breaks;
    for (kind, version) in pack.versioned() {
        if let (Some(old), Some(next)) = (old.schema(kind, &kind.version), new.schema(kind, version)) {
            breaks.retain(|it| {
                it.path.is_none()
                    || (it.kind.crd_name(), &it.kind.version) != (kind.crd_name(), &kind.version)
            });
            breaks.extend(compare_schemas(kind, old, next).breaks);
        }
    }
    breaks
}

fn matches_something(pack: &Pack, kind: &Kind, rule: &Rule, old: &Value, breaks: &[Break]) -> bool {
    // No schema shows a value's spelling, and a replaced kind has no new schema of its own.
    let is_about_values = matches!(rule.action.footprint(), Footprint::Values(_));
    if is_about_values || (pack.succession_from(kind).is_some() && !rule.paths.is_empty()) {
        return rule.paths.iter().any(|(_, path)| !schema_at(old, path).is_null());
    }
    breaks.iter().any(|found| found.kind.crd_name() == kind.crd_name() && answers(rule, found))
}

impl Verification {
    pub fn passes(&self) -> bool {
        self.problems.is_empty()
    }

    fn add(&mut self, fault: Fault, crd: &str, message: String) {
        let problem = Problem { fault, crd: crd.to_owned(), message };
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn try_samples(&mut self, pack: &Pack, kind: &Kind, schema: &Value, new: &Release) {
        let (crd, targets) = (kind.crd_name(), new.kinds().collect::<Vec<_>>());
        for seed in 0..SAMPLES {
            let conversion = convert(pack, &sample(pack, kind, schema, seed), &[]);
            if let Some(Finding { message, .. }) =
                conversion.findings.iter().find(|finding| finding.is_error())
            {
                // The others may lack what a rule needs, and stopping at that is right.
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
                .find(|it| it.name == object.kind() && object["apiVersion"] == it.api_version());
            let Some((target, schema)) = target.and_then(|it| Some((it, new.schema(it, &it.version)?)))
            else {
                let message = format!(
                    "it converts to {} {}, which the new CRDs lack",
                    object.kind(),
                    object["apiVersion"]
                );
                return self.add(Fault::Misfit, &crd, message);
            };
            if target.crd_name() != crd {
                // A successor observes for itself.
                Location::from_keys(&["status"]).remove(&mut object);
            }
            self.objects_checked += 1;
            for (at, misfit) in misfits(schema, &object) {
                let path = at.pattern();
                if !pack.waivers.iter().any(|waiver| waiver.covers(&crd, Some(&path))) {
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
