//! Drafts a rule pack (a YAML file of conversion rules) with a rule for each break: a schema change between two
//! releases that can invalidate an object. If the schemas show how to convert a change, its rule converts. Otherwise
//! the rule stops the affected objects with an error, and a comment asks the pack's author what to do.

mod changes;
mod proposal;
mod removals;
mod text;

use indexmap::IndexMap;

use self::changes::propose;
use self::proposal::{Proposal, Schemas};
use super::CrdSet;
use crate::base::FieldPath;
use crate::change::Section;
use crate::openapi::{Break, Diff, SchemaChange, outermost_breaks};
use crate::rules::Kind;

/// A proposed rule, with the sections (such as `forProvider`) that it applies to.
#[derive(PartialEq, Eq, Hash)]
struct DraftRule {
    proposal: Proposal,
    sections: Vec<Section>,
}

/// Maps each rule to the kinds that need it in exactly its sections.
type Rules = IndexMap<DraftRule, Vec<Kind>>;

/// The drafted pack, as YAML.
pub fn draft(diff: &Diff, old: &CrdSet, new: &CrdSet) -> String {
    let mut kinds = Vec::new();
    let mut rules = Rules::new();
    for kind_breaks in diff.breaks.chunk_by(|a, b| a.kind == b.kind) {
        let kind = &kind_breaks[0].kind;
        // Kinds that need the same rule share it.
        for (proposal, sections) in proposals_for_kind(&Schemas::of(kind, old, new), kind_breaks) {
            rules.entry(DraftRule { proposal, sections }).or_default().push(kind.clone());
        }
        kinds.push(kind.clone());
    }
    add_other_versions(&mut kinds, new);
    rules.sort_by(|left, _, right, _| left.proposal.sort_key().cmp(&right.proposal.sort_key()));
    text::pack(&kinds, &rules)
}

/// Proposes the rules for one kind's breaks, each with the sections that need it.
fn proposals_for_kind(schemas: &Schemas<'_>, kind_breaks: &[Break]) -> IndexMap<Proposal, Vec<Section>> {
    // Skip breaks inside a removed field. A removed version needs no rule, as the kind's `newVersion` covers it.
    let mut breaks: Vec<_> = outermost_breaks(kind_breaks)
        .filter(|breakage| breakage.change != SchemaChange::RemovedVersion)
        .collect();
    // Sort status last. Where the spec and status share one rule, the one proposed for the spec is then kept.
    breaks.sort_by_key(|breakage| breakage.path.as_ref().is_some_and(FieldPath::in_status));

    let mut proposals: IndexMap<Proposal, Vec<Section>> = IndexMap::new();
    for breakage in breaks {
        let (section, proposal) = propose(schemas, breakage);
        let proposal = earlier_removal_of_same_field(&proposals, &proposal, section).unwrap_or(proposal);
        let sections = proposals.entry(proposal).or_default();
        if let Some(section) = section
            && !sections.contains(&section)
        {
            sections.push(section);
        }
    }
    proposals
}

/// A field that is removed from `forProvider`, `initProvider` and `atProvider` gets one rule for all three, even if
/// their proposals differ in wording. Returns the earlier proposal to reuse for `section`, if there is one.
fn earlier_removal_of_same_field(
    proposals: &IndexMap<Proposal, Vec<Section>>,
    proposal: &Proposal,
    section: Option<Section>,
) -> Option<Proposal> {
    let is_one_of_the_three = |section: &Section| Section::MANAGED.contains(section);
    if section.is_some_and(|section| !is_one_of_the_three(&section)) {
        return None;
    }
    let (earlier, _) = proposals.iter().find(|(earlier, earlier_sections)| {
        earlier.deletes_same_field_as(proposal) && earlier_sections.iter().all(is_one_of_the_three)
    })?;
    Some(earlier.clone())
}

/// Adds every other served version of each kind that keeps its API version. If a pack listed only one version of such a
/// kind, that version's rules would apply to all its versions.
fn add_other_versions(kinds: &mut Vec<Kind>, new: &CrdSet) {
    let in_place_kinds = kinds.iter().filter(|kind| kind.new_version.is_none() && new.crd(kind).is_some());
    let served_kinds: Vec<_> = in_place_kinds.flat_map(|kind| new.versions_of(kind)).collect();
    for served in served_kinds {
        let is_listed = kinds.iter().any(|kind| kind.shares_crd(&served) && kind.version == served.version);
        if !is_listed {
            kinds.push(served);
        }
    }
}
