//! Validates a parsed rule pack (`WrittenPack`) and lowers it: converts it to the `Pack` and `Rule`s of the engine.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::actions::{Scope, ensure, listed};
use super::index::Index;
use super::written::{WrittenPack, WrittenRule};
use super::{Decisions, Kind, Pack};
use crate::change::values::Shape;
use crate::change::{KindChange, Rule, Section};

/// What is wrong with a pack, and in which part.
pub struct Fault(pub Part, pub String);

pub enum Part {
    Follows,
    Kind(String),
    Shape(String),
    /// The rule's index in `rules`.
    Rule(usize),
}

type Kinds = IndexMap<String, Kind>;

/// Builds the pack, or returns the first fault in it. The caller handles the `follows` key.
pub fn lower(written: WrittenPack) -> Result<Pack, Fault> {
    let WrittenPack { name, kinds, other_kinds, tables, shapes, mut rules, waivers, .. } = written;
    for rule in &mut rules {
        rule.kinds = expand_patterns(&rule.kinds, &kinds);
    }
    let replacing = || rules.iter().filter_map(|rule| Some((&rule.kinds, &rule.replace.as_ref()?.with)));
    let replaced: HashSet<_> = replacing().flat_map(|(old, _)| old.clone()).collect();
    let successors: HashSet<_> = replacing().map(|(_, new)| new.clone()).collect();
    check_kinds(&kinds, &(&replaced | &successors))?;

    let shapes = shapes.into_iter().map(|(name, shape)| (name, Arc::new(shape))).collect();
    let lower_rule = |(position, mut rule): (usize, WrittenRule)| {
        let fault = |rule: &WrittenRule, why| Fault(Part::Rule(position), format!("rule {}: {why}", rule.id));
        let action =
            rule.take_action().ok_or_else(|| fault(&rule, "it needs exactly one action".to_owned()))?;
        let mut is_in_place = false;
        for key in &rule.kinds {
            let kind = listed("kinds", &kinds, key).map_err(|why| fault(&rule, why))?;
            is_in_place |= kind.new_version.is_none() && !replaced.contains(key);
        }
        let sections = rule.sections.as_deref().unwrap_or(&Section::ALL);
        let scope = Scope { sections, is_in_place, tables: &tables, shapes: &shapes };
        let change = action.lower(&scope).map_err(|why| fault(&rule, why))?;
        Ok(Rule { id: rule.id, why: rule.why, since: rule.since, kinds: rule.kinds, change })
    };
    let rules = rules.into_iter().enumerate().map(lower_rule).collect::<Result<Vec<_>, _>>()?;

    let mut pack = Pack {
        name,
        earlier: None,
        kinds,
        other_kinds,
        table_names: tables.into_keys().collect(),
        shapes,
        rules,
        waivers,
        decided: Decisions::default(),
        index: Index::default(),
    };
    pack.index = Index::of(&pack);
    check_ids_and_shapes(&pack)?;
    for (position, rule) in pack.rules.iter().enumerate() {
        check_rule(&pack, rule, &replaced)
            .map_err(|why| Fault(Part::Rule(position), format!("rule {}: {why}", rule.id)))?;
    }
    Ok(pack)
}

/// Expands a rule's `kinds` to keys of the pack's kinds. `*` is a wildcard, and a leading `!` removes matches.
/// An entry that matches no kind is kept, so that `lower` reports it as unknown.
fn expand_patterns(entries: &[String], kinds: &Kinds) -> Vec<String> {
    let mut keys = IndexSet::new();
    for entry in entries {
        if kinds.contains_key(entry) {
            keys.insert(entry);
            continue;
        }
        let pattern = entry.strip_prefix('!').unwrap_or(entry);
        let matches = |(key, kind): &(&String, &Kind)| {
            matches_glob(pattern, key)
                || (pattern.contains('*') && matches_glob(pattern, &format!("{}.{}", kind.name, kind.group)))
        };
        let matching: Vec<_> = kinds.iter().filter(matches).map(|(key, _)| key).collect();
        if matching.is_empty() {
            keys.insert(entry);
        } else if entry.starts_with('!') {
            keys.retain(|key| !matching.contains(key));
        } else {
            keys.extend(matching);
        }
    }
    keys.into_iter().cloned().collect()
}

/// Whether `text` matches `pattern`, in which `*` matches any text.
fn matches_glob(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let pieces: Vec<_> = rest.split('*').collect();
    let (middle, end) = pieces.split_at(pieces.len() - 1);
    let contains_middle =
        |text: &'_ str| middle.iter().try_fold(text, |text, piece| Some(text.split_once(piece)?.1)).is_some();
    text.strip_prefix(start).and_then(|text| text.strip_suffix(end[0])).is_some_and(contains_middle)
}

/// `in_replace` has the keys of the kinds on either side of a `replace` rule.
fn check_kinds(kinds: &Kinds, in_replace: &HashSet<String>) -> Result<(), Fault> {
    // These names end up in URLs, RBAC rules and webhook names.
    let is_name = |name: &String| {
        !name.is_empty()
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
    };
    let mut seen = HashSet::new();
    for (key, kind) in kinds {
        let is_repeated = !seen.insert((kind.crd_name(), &kind.version));
        let why = if is_repeated {
            "its CRD is listed twice"
        } else if ![&kind.group, &kind.version, &kind.plural]
            .into_iter()
            .chain(&kind.new_version)
            .all(is_name)
        {
            "group, version and plural take only lower-case letters, digits, `-` and `.`"
        } else if kind.new_version.as_ref() == Some(&kind.version) {
            "`newVersion` equals `version`; leave it out for a change in place"
        } else if in_replace.contains(key) && kind.new_version.is_some() {
            "a kind in a `replace` rule cannot have a `newVersion`"
        } else if in_replace.contains(key)
            && kinds.values().filter(|other| other.shares_crd(kind)).count() > 1
        {
            "a kind in a `replace` rule can be listed in one version only"
        } else {
            continue;
        };
        return Err(Fault(Part::Kind(key.clone()), format!("kind {key}: {why}")));
    }
    Ok(())
}

/// Checks each shape, and that ids are unique across rules and decisions, because `--accept` takes either.
fn check_ids_and_shapes(pack: &Pack) -> Result<(), Fault> {
    let mut uses: HashMap<&String, usize> = HashMap::new();
    let of_shapes = pack.shapes.values().flat_map(|shape| &shape.decisions).map(|decision| &decision.id);
    let of_rebuilds = pack.rules.iter().filter_map(|rule| rule.kind_change()?.decision());
    for id in pack.rules.iter().map(|rule| &rule.id).chain(of_shapes).chain(of_rebuilds) {
        *uses.entry(id).or_default() += 1;
    }
    let repeated = |id: &String| format!("the id {id:?} is used twice");
    for (name, shape) in &pack.shapes {
        let fault = |why| Fault(Part::Shape(name.clone()), why);
        check_shape(name, shape).map_err(fault)?;
        if let Some(decision) = shape.decisions.iter().find(|decision| uses[&decision.id] > 1) {
            return Err(fault(repeated(&decision.id)));
        }
    }
    match pack.rules.iter().enumerate().find(|(_, rule)| uses[&rule.id] > 1) {
        Some((position, Rule { id, .. })) => {
            Err(Fault(Part::Rule(position), format!("rule {id}: {}", repeated(id))))
        }
        None => Ok(()),
    }
}

fn check_shape(name: &str, shape: &Shape) -> Result<(), String> {
    for (new_key, member) in &shape.members {
        let means_another = |key: &String| shape.member(key).is_some_and(|(found, _)| found != new_key);
        if member.old_key.iter().chain([new_key]).any(means_another) {
            return Err(format!("shape {name}: {new_key} shares a key with another member"));
        }
    }
    match shape.decisions.iter().find(|decision| !shape.members.contains_key(&decision.member)) {
        Some(decision) => {
            Err(format!("decision {}: shape {name} has no member {:?}", decision.id, decision.member))
        }
        None => Ok(()),
    }
}

/// The checks that depend on the pack's other rules.
fn check_rule(pack: &Pack, rule: &Rule, replaced: &HashSet<String>) -> Result<(), String> {
    ensure(!rule.kinds.is_empty(), "`kinds` is empty")?;
    match rule.kind_change() {
        Some(KindChange::Replace(replace)) => {
            listed("kinds", &pack.kinds, &replace.with)?;
            ensure(rule.kinds.len() == 1, "`replace` takes one kind")?;
            ensure(!replaced.contains(&replace.with), "the successor is itself replaced")
        }
        Some(KindChange::Rebuild(_)) => {
            let is_alone = rule.kinds.iter().all(|key| pack.rules_for(&pack.kinds[key]).count() == 1);
            ensure(is_alone, "`rebuild` must be the only rule of its kind")
        }
        Some(KindChange::Stop { .. }) | None => Ok(()),
    }
}
