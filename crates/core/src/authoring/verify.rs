//! Verifies a rule pack (the conversion rules for one upgrade) against the CRDs of the old and the new provider
//! release. A break is a schema change that can invalidate an object. A waiver declares that a break needs no rule.
//!
//! `verify` compares the releases to find the breaks, and checks that:
//! 1. each break has a rule or a waiver;
//! 2. for each kind, each rule matches the schemas (`rule_match`), and random objects of the old schema fit the new
//!    schema once converted;
//! 3. each waiver matches a break that may be waived.
//!
//! A rule with `since` is for a change of an earlier release, which the old CRDs may already have. It need not match.

use std::collections::HashMap;
use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::Value;

use super::rule_match::{KindUpgrade, matches_a_break};
use super::samples::{EVERY_FIELD_SEED, Sampler};
use super::{CrdSet, compare, waivers};
use crate::base::{FieldPath, Location, Object, one_line};
use crate::change::{KindChange, Rule, ValueConversion};
use crate::engine::convert;
use crate::openapi::{
    Break, Misfit, is_covered, is_covered_by_rule, misfits, outermost_breaks, pack_entry_for,
};
use crate::rules::{Kind, Pack, Waiver};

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
    old: &'a CrdSet,
    new: &'a CrdSet,
    /// Each served version of each CRD in `new`.
    new_kinds: Vec<Kind>,
    /// The breaks of each kind that the pack lists.
    breaks_by_kind: HashMap<&'a Kind, &'a [Break]>,
    /// Whether `old` predates the provider's previous upgrade too: the pack follows another pack, and a rule with
    /// `since` matches a break.
    old_is_two_releases_behind: bool,
}

pub fn verify(pack: &Pack, old: &CrdSet, new: &CrdSet) -> Verification {
    // Make the pack write each single-object field as the new release has it: as a list or as an object.
    let pack = &*new.adapt_pack_to_crds(pack);
    let breaks = compare(old, new, Some(pack)).breaks;
    let upgrade = Upgrade::new(pack, old, new, &breaks);

    let mut result = Verification { changes: breaks.len(), ..Verification::default() };
    for uncovered in breaks.iter().filter(|breakage| !is_covered(pack, breakage)) {
        let message = format!("{uncovered}, and no rule covers that");
        result.add_problem(ProblemKind::Uncovered, &uncovered.kind.crd_name(), message);
    }
    // The user can limit the check to the CRDs that they use.
    for kind in pack.kinds().filter(|kind| !old.is_removed_as_unused(&kind.crd_name())) {
        result.check_kind(&upgrade, kind);
    }
    for waiver in pack.waivers.iter().filter(|waiver| !old.is_removed_as_unused(&waiver.crd)) {
        result.check_waiver(pack, waiver, &breaks);
    }
    result
}

impl<'a> Upgrade<'a> {
    /// In `breaks`, those of one kind have to be adjacent, as `compare` returns them.
    fn new(pack: &'a Pack, old: &'a CrdSet, new: &'a CrdSet, breaks: &'a [Break]) -> Self {
        let mut breaks_by_kind: HashMap<&Kind, &[Break]> = HashMap::new();
        for kind_breaks in breaks.chunk_by(|a, b| a.kind == b.kind) {
            if let Some(kind) = pack_entry_for(pack, &kind_breaks[0].kind) {
                breaks_by_kind.insert(kind, kind_breaks);
            }
        }
        let old_is_two_releases_behind = pack.earlier().is_some()
            && breaks_by_kind.iter().any(|(kind, kind_breaks)| {
                pack.rules_for(kind).any(|rule| rule.since.is_some() && matches_a_break(rule, kind_breaks))
            });
        Self { pack, old, new, new_kinds: new.kinds().collect(), breaks_by_kind, old_is_two_releases_behind }
    }

    fn breaks_of(&self, kind: &Kind) -> &[Break] {
        self.breaks_by_kind.get(kind).copied().unwrap_or_default()
    }

    /// If `old` is two releases behind, no rule has to match, because `old` may lack the kinds and fields that the
    /// later rules name.
    fn must_match_schemas(&self, rule: &Rule) -> bool {
        rule.since.is_none() && !self.old_is_two_releases_behind
    }

    /// Whether to convert generated objects of the kind. There is nothing to check if a `stop` rule blocks every
    /// object, or if the kind has no breaks and all its rules have `since`.
    fn needs_samples(&self, kind: &Kind) -> bool {
        let rules: Vec<_> = self.pack.rules_for(kind).collect();
        if rules.iter().any(|rule| matches!(rule.kind_change(), Some(KindChange::Stop { .. }))) {
            return false;
        }
        let all_rules_have_since = !rules.is_empty() && rules.iter().all(|rule| rule.since.is_some());
        let has_breaks = !self.breaks_of(kind).is_empty();
        has_breaks || !all_rules_have_since
    }

    /// The kind and the schema that the new release has for a converted object.
    fn new_kind_and_schema_of(&self, object: &Value) -> Option<(&Kind, &Value)> {
        let is_target =
            |kind: &Kind| kind.name == object.kind() && object["apiVersion"] == kind.api_version();
        let kind = self.new_kinds.iter().find(|kind| is_target(kind))?;
        let schema = self.new.schema(kind, &kind.version)?;
        Some((kind, schema))
    }
}

/// Whether this misfit (a schema violation at `path` of a converted object) is no fault of the pack.
fn is_excused(pack: &Pack, kind: &Kind, path: &FieldPath, misfit: Misfit) -> bool {
    let crd = kind.crd_name();
    let is_waived = pack.waivers.iter().any(|waiver| waiver.covers(&crd, Some(path)));
    // The provider fills status in.
    let is_missing_status = misfit == Misfit::Missing && path.in_status();
    is_waived || is_missing_status || is_left_to_user(pack, kind, path, misfit)
}

/// Whether a rule for the field at `path` leaves this misfit to the user.
fn is_left_to_user(pack: &Pack, kind: &Kind, path: &FieldPath, misfit: Misfit) -> bool {
    pack.field_changes(kind).any(|change| {
        let is_missing = misfit == Misfit::Missing && change.old.keys().eq(path.keys());
        match change.conversion {
            ValueConversion::Require(require) => {
                is_missing && (require.default.is_none() || require.is_parameter)
            }
            // Only a person can convert this field, so the sampler omits it.
            ValueConversion::Retype(retype) => is_missing && retype.manual_fix.is_some(),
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
            // The old release may lack a kind, such as one that the upgrade adds, if no rule has to match it.
            let has_rules = pack.rules_for(kind).next().is_some();
            let is_listed_for_nothing = !has_rules && upgrade.new.schema(kind, &kind.version).is_none();
            if is_listed_for_nothing || !rules_to_match.is_empty() {
                let message = format!("the old CRDs have no {} {}", kind.name, kind.version);
                self.add_problem(ProblemKind::Unmatched, &crd, message);
            }
            return;
        };
        let next_version = kind.new_version.as_ref().unwrap_or(&kind.version);
        let new_schema = upgrade.new.schema(kind, next_version).unwrap_or(&Value::Null);
        let kind_upgrade =
            KindUpgrade { pack, kind, old_schema, new_schema, breaks: upgrade.breaks_of(kind) };
        for rule in rules_to_match {
            if let Err(message) = kind_upgrade.check_rule(rule) {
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
                // The other samples may lack a field that a rule needs, and rightly fail.
                if seed == EVERY_FIELD_SEED {
                    let message = format!("an object with every field does not convert: {}", error.message);
                    self.add_problem(ProblemKind::Misfit, &crd, message);
                }
                continue;
            }
            let mut object = conversion.object;
            let Some((new_kind, new_schema)) = upgrade.new_kind_and_schema_of(&object) else {
                let api_version = &object["apiVersion"];
                let message =
                    format!("it converts to {} {api_version}, which the new CRDs lack", object.kind());
                self.add_problem(ProblemKind::Misfit, &crd, message);
                return;
            };
            if new_kind.crd_name() != crd {
                // The object has a new kind, whose status the provider fills in from scratch.
                Location::from_keys(&["status"]).remove(&mut object);
            }
            self.objects_checked += 1;
            for (at, misfit) in misfits(new_schema, &object) {
                let path = at.pattern();
                if !is_excused(pack, kind, &path, misfit) {
                    let message = format!("in a converted {}, {path} {misfit}", new_kind.name);
                    self.add_problem(ProblemKind::Misfit, &crd, message);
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
