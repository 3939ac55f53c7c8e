//! Validates a rule pack as parsed from YAML (`WrittenPack`), and converts it to the `Pack` that the engine uses.
//!
//! A pack lists its kinds under keys of the author's choice, and its rules name the kinds by those keys. A `replace`
//! rule replaces one kind by another, its successor. A shape describes the object that a `reshape` rule produces, and a
//! shape's decision is a lossy substitution that the user has to accept.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::actions::{RuleContext, ensure, look_up};
use super::index::Index;
use super::written::{WrittenPack, WrittenRule};
use super::{Decisions, Kind, Pack};
use crate::change::values::{Shape, Table};
use crate::change::{Change, KindChange, Rule, Section};

pub struct PackFault {
    pub part: PackPart,
    pub why: String,
}

impl PackFault {
    fn in_rule(position: usize, id: &str, why: &str) -> Self {
        Self { part: PackPart::Rule(position), why: format!("rule {id}: {why}") }
    }
}

pub enum PackPart {
    /// The `follows` key, which names the pack for the previous upgrade.
    Follows,
    Kind(String),
    Shape(String),
    /// The rule's index in `rules`.
    Rule(usize),
}

type Kinds = IndexMap<String, Kind>;
type Shapes = IndexMap<String, Arc<Shape>>;

/// The keys of the kinds that `replace` rules name.
#[derive(Default)]
struct Replacements {
    replaced: HashSet<String>,
    successors: HashSet<String>,
}

impl Replacements {
    fn in_rules(rules: &[WrittenRule]) -> Self {
        let mut keys = Self::default();
        for rule in rules {
            if let Some(successor) = rule.successor() {
                keys.replaced.extend(rule.kinds.iter().cloned());
                keys.successors.insert(successor.clone());
            }
        }
        keys
    }
}

/// Builds the pack, or returns the first fault in it. The caller handles the `follows` key.
pub fn build_pack(written: WrittenPack) -> Result<Pack, PackFault> {
    let WrittenPack { name, kinds, other_kinds, tables, shapes, rules: mut written_rules, waivers, .. } =
        written;
    for rule in &mut written_rules {
        rule.kinds = expand_kind_patterns(&rule.kinds, &kinds);
    }
    let replacements = Replacements::in_rules(&written_rules);
    check_kinds(&kinds, &replacements)?;

    let shapes: Shapes = shapes.into_iter().map(|(name, shape)| (name, Arc::new(shape))).collect();
    let mut rules = Vec::with_capacity(written_rules.len());
    for (position, mut rule) in written_rules.into_iter().enumerate() {
        let change = convert_action(&mut rule, &kinds, &replacements, &tables, &shapes)
            .map_err(|why| PackFault::in_rule(position, &rule.id, &why))?;
        rules.push(Rule { id: rule.id, why: rule.why, since: rule.since, kinds: rule.kinds, change });
    }

    let mut pack = Pack {
        name,
        earlier: None,
        kinds,
        other_kinds,
        table_names: tables.into_keys().collect(),
        shapes,
        rules,
        waivers,
        user_decisions: Decisions::default(),
        index: Index::default(),
    };
    pack.index = Index::of(&pack);
    check_across_rules(&pack, &replacements)?;
    Ok(pack)
}

/// Takes the action out of `rule`, and converts it to a `Change`. Fails if the rule names an unknown kind.
fn convert_action(
    rule: &mut WrittenRule,
    kinds: &Kinds,
    replacements: &Replacements,
    tables: &IndexMap<String, Table>,
    shapes: &Shapes,
) -> Result<Change, String> {
    let Some(action) = rule.take_action() else {
        return Err("it needs exactly one action".to_owned());
    };
    // Whether any of the rule's kinds keeps both its name and its API version.
    let mut is_in_place = false;
    for key in &rule.kinds {
        let kind = look_up("kinds", kinds, key)?;
        if kind.new_version.is_none() && !replacements.replaced.contains(key) {
            is_in_place = true;
        }
    }
    let sections = rule.sections.as_deref().unwrap_or(&Section::MANAGED);
    action.into_change(&RuleContext { sections, is_in_place, tables, shapes })
}

/// Expands a rule's `kinds` to keys of the pack's kinds: `["*", "!Bucket"]` gives every key but `Bucket`.
/// An entry that matches no kind is kept, so that `convert_action` reports it as unknown.
fn expand_kind_patterns(entries: &[String], kinds: &Kinds) -> Vec<String> {
    let mut keys = IndexSet::new();
    for entry in entries {
        if kinds.contains_key(entry) {
            keys.insert(entry);
            continue;
        }
        let pattern = entry.strip_prefix('!').unwrap_or(entry);
        let matching_keys: Vec<_> =
            kinds.iter().filter(|(key, kind)| matches_kind(pattern, key, kind)).map(|(key, _)| key).collect();
        if matching_keys.is_empty() {
            keys.insert(entry);
        } else if entry.starts_with('!') {
            keys.retain(|key| !matching_keys.contains(key));
        } else {
            keys.extend(matching_keys);
        }
    }
    keys.into_iter().cloned().collect()
}

/// Whether `pattern` matches the kind's key. A pattern with a wildcard may also match the kind's `KIND.GROUP`.
fn matches_kind(pattern: &str, key: &str, kind: &Kind) -> bool {
    if matches_glob(pattern, key) {
        return true;
    }
    pattern.contains('*') && matches_glob(pattern, &format!("{}.{}", kind.name, kind.group))
}

fn matches_glob(pattern: &str, text: &str) -> bool {
    let Some((prefix, after_prefix)) = pattern.split_once('*') else { return pattern == text };
    let (middle, suffix) = after_prefix.rsplit_once('*').unwrap_or(("", after_prefix));
    let Some(mut remaining) = text.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix)) else {
        return false;
    };
    // The pieces between the wildcards have to appear in order.
    for piece in middle.split('*') {
        let Some((_, after_piece)) = remaining.split_once(piece) else { return false };
        remaining = after_piece;
    }
    true
}

fn check_kinds(kinds: &Kinds, replacements: &Replacements) -> Result<(), PackFault> {
    let mut seen_versions = HashSet::new();
    for (key, kind) in kinds {
        let is_repeated = !seen_versions.insert((kind.crd_name(), &kind.version));
        let is_in_replace = replacements.replaced.contains(key) || replacements.successors.contains(key);
        let why = if is_repeated {
            "its CRD is listed twice"
        } else if !has_valid_names(kind) {
            "group, version and plural take only lower-case letters, digits, `-` and `.`"
        } else if kind.new_version.as_ref() == Some(&kind.version) {
            "`newVersion` equals `version`; leave it out for a change in place"
        } else if is_in_replace && kind.new_version.is_some() {
            "a kind in a `replace` rule cannot have a `newVersion`"
        } else if is_in_replace && kinds.values().filter(|other| other.shares_crd(kind)).count() > 1 {
            "a kind in a `replace` rule can be listed in one version only"
        } else {
            continue;
        };
        return Err(PackFault { part: PackPart::Kind(key.clone()), why: format!("kind {key}: {why}") });
    }
    Ok(())
}

/// Whether the kind's group, versions and plural are safe to use in URLs, RBAC rules and webhook names.
fn has_valid_names(kind: &Kind) -> bool {
    let is_valid_char = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let mut names = [&kind.group, &kind.version, &kind.plural].into_iter().chain(&kind.new_version);
    names.all(|name| !name.is_empty() && name.chars().all(is_valid_char))
}

/// Checks the shapes, then that the rules' ids are unique, and then each rule against the others.
fn check_across_rules(pack: &Pack, replacements: &Replacements) -> Result<(), PackFault> {
    let id_counts = count_ids(pack);
    for (name, shape) in &pack.shapes {
        let in_shape = |why| PackFault { part: PackPart::Shape(name.clone()), why };
        check_shape(name, shape).map_err(in_shape)?;
        if let Some(decision) = shape.decisions.iter().find(|decision| id_counts[&decision.id] > 1) {
            return Err(in_shape(used_twice(&decision.id)));
        }
    }
    for (position, rule) in pack.rules.iter().enumerate() {
        if id_counts[&rule.id] > 1 {
            return Err(PackFault::in_rule(position, &rule.id, &used_twice(&rule.id)));
        }
    }
    for (position, rule) in pack.rules.iter().enumerate() {
        check_rule_against_pack(pack, rule, replacements)
            .map_err(|why| PackFault::in_rule(position, &rule.id, &why))?;
    }
    Ok(())
}

/// How often each id is used. Rules and decisions are counted together, because `--accept` takes the id of either.
fn count_ids(pack: &Pack) -> HashMap<&String, usize> {
    let rule_ids = pack.rules.iter().map(|rule| &rule.id);
    let shape_ids = pack.shapes.values().flat_map(|shape| &shape.decisions).map(|decision| &decision.id);
    let rebuild_ids =
        pack.rules.iter().filter_map(Rule::kind_change).filter_map(KindChange::rebuild_decision_id);
    let mut counts = HashMap::new();
    for id in rule_ids.chain(shape_ids).chain(rebuild_ids) {
        *counts.entry(id).or_default() += 1;
    }
    counts
}

fn used_twice(id: &str) -> String {
    format!("the id {id:?} is used twice")
}

/// Checks that each old or new key names only one member, and that each decision is about a member.
fn check_shape(name: &str, shape: &Shape) -> Result<(), String> {
    for (new_key, member) in &shape.members {
        let names_another_member =
            |key: &String| shape.member(key).is_some_and(|(owner, _)| owner != new_key);
        if member.old_key.iter().chain([new_key]).any(names_another_member) {
            return Err(format!("shape {name}: {new_key} shares a key with another member"));
        }
    }
    for decision in &shape.decisions {
        if !shape.members.contains_key(&decision.member) {
            return Err(format!(
                "decision {}: shape {name} has no member {:?}",
                decision.id, decision.member
            ));
        }
    }
    Ok(())
}

fn check_rule_against_pack(pack: &Pack, rule: &Rule, replacements: &Replacements) -> Result<(), String> {
    ensure(!rule.kinds.is_empty(), "`kinds` is empty")?;
    match rule.kind_change() {
        Some(KindChange::Replace(replace)) => {
            look_up("kinds", &pack.kinds, &replace.with)?;
            ensure(rule.kinds.len() == 1, "`replace` takes one kind")?;
            ensure(!replacements.replaced.contains(&replace.with), "the successor is itself replaced")
        }
        Some(KindChange::Rebuild(_)) => {
            let is_alone = rule.kinds.iter().all(|key| pack.rules_for(&pack.kinds[key]).count() == 1);
            ensure(is_alone, "`rebuild` must be the only rule of its kind")
        }
        Some(KindChange::Stop { .. }) | None => Ok(()),
    }
}
