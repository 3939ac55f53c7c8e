//! A pack for a diff, with a rule for every change. What the schemas prove is converted. For the rest the rule
//! stops the objects that it concerns, under a comment that says what to decide.

mod changes;
mod proposal;
mod removals;
mod text;

use indexmap::IndexMap;

use self::changes::propose;
use self::proposal::{Proposal, Schemas};
use super::Release;
use crate::change::Section;
use crate::openapi::{Diff, SchemaChange, outermost};
use crate::rules::Kind;

/// Each rule with the sections that it covers, and the kinds that need it in just those.
type Rules = IndexMap<(Proposal, Vec<Section>), Vec<Kind>>;

pub fn draft(diff: &Diff, old: &Release, new: &Release) -> String {
    let (mut kinds, mut rules) = (Vec::new(), Rules::new());
    for of_kind in diff.breaks.chunk_by(|a, b| a.kind == b.kind) {
        let kind = &of_kind[0].kind;
        let mut breaks: Vec<_> =
            outermost(of_kind).filter(|found| found.change != SchemaChange::RemovedVersion).collect();
        breaks.sort_by_key(|found| found.path.as_ref().is_some_and(crate::base::FieldPath::in_status));
        let schemas = Schemas::of(kind, old, new);
        let mut proposals: IndexMap<Proposal, Vec<Section>> = IndexMap::new();
        for found in breaks {
            let (section, mut proposal) = propose(&schemas, found);
            // What is decided for a field in the spec holds for its copies too.
            let is_copy = |(earlier, sections): &(&Proposal, &Vec<Section>)| {
                earlier.drops_the_same_as(&proposal)
                    && sections.iter().chain(&section).all(|section| Section::ALL.contains(section))
            };
            if let Some((earlier, _)) = proposals.iter().find(is_copy) {
                proposal = earlier.clone();
            }
            let sections = proposals.entry(proposal).or_default();
            sections.extend(section.filter(|section| !sections.contains(section)));
        }
        for rule in proposals {
            rules.entry(rule).or_default().push(kind.clone());
        }
        kinds.push(kind.clone());
    }
    // A kind that is listed once would stand for its other versions too.
    let in_place: Vec<_> =
        kinds.iter().filter(|kind| kind.new_version.is_none() && new.crd(kind).is_some()).collect();
    let others: Vec<_> = in_place.into_iter().flat_map(|kind| new.versions_of(kind)).collect();
    for other in others {
        if !kinds.iter().any(|kind| kind.shares_crd(&other) && kind.version == other.version) {
            kinds.push(other);
        }
    }
    rules.sort_by(|(left, _), _, (right, _), _| left.order().cmp(&right.order()));
    text::pack(&kinds, &rules)
}
