//! Drafts a rule pack with a rule for each breaking change between two releases. If the schemas show how to convert
//! a change, its rule converts. Otherwise the rule stops the affected objects, and a comment says what to decide.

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

/// Maps a rule and its sections (such as `forProvider`) to the kinds that need the rule in exactly those sections.
type Rules = IndexMap<(Proposal, Vec<Section>), Vec<Kind>>;

/// The drafted pack, as YAML.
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
            // A field that is removed from `forProvider`, `initProvider` and `atProvider` gets one rule for all.
            // Status is sorted last, so the rule proposed for the spec is the one that is kept.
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
    // List every served version of a kind that changes in place. A single entry would apply to all its versions.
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
