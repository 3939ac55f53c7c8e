//! Checks that a pack's parts fit together, so that the rest of the code can look them up freely.

use std::collections::{HashMap, HashSet};

use super::{Action, Fate, Footprint, Form, Kind, OldShape, Pack, Rename, Rule, Secret, Side};
use crate::base::{FieldPath, Segment};

/// The part of a pack that a fault is in.
pub enum Place<'a> {
    Follows,
    Kind(&'a str),
    Shape(&'a str),
    Rule(usize),
}

pub fn references(pack: &Pack) -> Result<(), (Place<'_>, String)> {
    let mut crds = HashSet::new();
    for (key, kind) in &pack.kinds {
        let repeated = (!crds.insert((kind.crd_name(), &kind.version))).then_some("its CRD is listed twice");
        if let Some(why) = repeated.or_else(|| kind_fault(pack, kind)) {
            return Err((Place::Kind(key), format!("kind {key}: {why}")));
        }
    }
    let mut uses: HashMap<&str, usize> = HashMap::new();
    let of_shapes = pack.shapes.values().flat_map(|shape| &shape.decisions).map(|decision| &decision.id);
    let of_rebuilds = pack.rules.iter().filter_map(|rule| {
        let Footprint::Rebuilt(rebuild) = rule.action.footprint() else { return None };
        rebuild.identity.as_ref().map(|identity| &identity.decision)
    });
    for id in pack.rules.iter().map(|rule| &rule.id).chain(of_shapes).chain(of_rebuilds) {
        *uses.entry(id).or_default() += 1;
    }
    let used_once = |id: &str| match uses[id] {
        1 => Ok(()),
        _ => Err(format!("the id {id:?} is used twice")),
    };
    for (name, shape) in &pack.shapes {
        let spells_another = |(new, member): &(&String, &super::Member)| {
            member
                .old_key
                .iter()
                .chain([*new])
                .any(|key| shape.member(key).is_some_and(|(found, _)| found != *new))
        };
        if let Some((member, _)) = shape.members.iter().find(spells_another) {
            return Err((
                Place::Shape(name),
                format!("shape {name}: {member} shares a key with another member"),
            ));
        }
        for decision in &shape.decisions {
            used_once(&decision.id).map_err(|why| (Place::Shape(name), why))?;
            if !shape.members.contains_key(&decision.member) {
                let why =
                    format!("decision {}: shape {name} has no member {:?}", decision.id, decision.member);
                return Err((Place::Shape(name), why));
            }
        }
    }
    let each_rule = |check: &dyn Fn(&Pack, &Rule) -> Result<(), String>| {
        pack.rules.iter().enumerate().try_for_each(|(index, rule)| {
            check(pack, rule).map_err(|why| (Place::Rule(index), format!("rule {}: {why}", rule.id)))
        })
    };
    each_rule(&|_, rule| used_once(&rule.id))?;
    each_rule(&names_exist)?;
    each_rule(&action_fits)
}

fn kind_fault(pack: &Pack, kind: &Kind) -> Option<&'static str> {
    // These end up in URLs, RBAC rules and webhook names.
    let is_name = |name: &String| {
        !name.is_empty()
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
    };
    let in_succession = |rule: &Rule| {
        let Footprint::Replaced(replace) = rule.action.footprint() else { return false };
        rule.kinds.iter().chain([&replace.with]).any(|key| pack.kinds.get(key) == Some(kind))
    };
    if ![&kind.group, &kind.version, &kind.plural].into_iter().chain(&kind.new_version).all(is_name) {
        Some("group, version and plural take only lower-case letters, digits, `-` and `.`")
    } else if kind.new_version.as_ref() == Some(&kind.version) {
        Some("`newVersion` equals `version`; leave it out for a change in place")
    } else if kind.new_version.is_some() && pack.rules.iter().any(in_succession) {
        Some("a kind in a `replace` rule cannot have a `newVersion`")
    } else if pack.versions_of(kind).count() > 1 && pack.rules.iter().any(in_succession) {
        Some("a kind in a `replace` rule can be listed in one version only")
    } else {
        None
    }
}

fn names_exist(pack: &Pack, rule: &Rule) -> Result<(), String> {
    let missing = |what: &str, name: &str| Err(format!("{name:?} is not listed under `{what}`"));
    if let Some(kind) = rule.kinds.iter().find(|kind| !pack.kinds.contains_key(*kind)) {
        return missing("kinds", kind);
    }
    if rule.kinds.is_empty() {
        return Err("`kinds` is empty".to_owned());
    }
    let unlisted = match &rule.action {
        Action::Replace(it) => (!pack.kinds.contains_key(&it.with)).then_some(("kinds", &it.with)),
        Action::Rename(it) => {
            it.table.as_ref().filter(|it| !pack.tables.contains_key(*it)).map(|it| ("tables", it))
        }
        Action::Reshape(it) => (!pack.shapes.contains_key(&it.shape)).then_some(("shapes", &it.shape)),
        Action::Remove(_)
        | Action::Rewrite(_)
        | Action::Refuse(_)
        | Action::Inherit(_)
        | Action::Rebuild(_)
        | Action::Move(_)
        | Action::Retype(_)
        | Action::Secret(_)
        | Action::Require(_)
        | Action::Stop(_) => None,
    };
    unlisted.map_or(Ok(()), |(what, name)| missing(what, name))
}

fn action_fits(pack: &Pack, rule: &Rule) -> Result<(), String> {
    let kinds = || rule.kinds.iter().map(|key| &pack.kinds[key]);
    let in_place = kinds().any(|kind| matches!(pack.fate(kind), Fate::InPlace));
    let is_key = |key: &str| key.parse::<FieldPath>().is_ok_and(|path| path.segments().len() == 1);
    let field = rule.action.field();
    let ends_in_list = (
        field.is_some_and(|it| it.segments().last() == Some(&Segment::Each)),
        "the field cannot end in `[]`",
    );
    let inside_list = (field.is_some_and(FieldPath::crosses_list), "the field cannot be inside a list");
    // A schema does not show whether a value's spelling has changed, so no side could be read from it.
    let sideless = (
        in_place,
        "this action works only on kinds that a `replace` rule covers, or that have a `newVersion`",
    );
    let faults = match &rule.action {
        Action::Replace(it) => vec![
            (rule.kinds.len() > 1, "`replace` takes one kind"),
            (pack.succession_from(&pack.kinds[&it.with]).is_some(), "the successor is itself replaced"),
        ],
        Action::Rebuild(it) => vec![
            (
                kinds().any(|kind| pack.rules_for(kind).count() > 1),
                "`rebuild` must be the only rule of its kind",
            ),
            (it.paths().any(FieldPath::crosses_list), "the paths of `rebuild` cannot lead into a list"),
        ],
        Action::Rename(Rename { field, to, .. }) | Action::Secret(Secret { field, to }) => vec![
            (!is_key(to) || to == field.leaf(), "`to` must be the name of another field beside the old one"),
            ends_in_list,
        ],
        Action::Move(it) => {
            let shared = it.field.shared_with(&it.to);
            let rests = [&it.field, &it.to].map(|path| path.below(&shared));
            let is_listed = |old| it.value_on(Side::After, old).is_some();
            vec![
                (rests.contains(&None), "`field` and `to` cannot be the same, or lie inside each other"),
                (
                    rests.iter().flatten().any(FieldPath::crosses_list),
                    "`field` and `to` must lie in the same lists; for a list of one, `retype` it first",
                ),
                (!it.default.iter().all(is_listed), "`default` is not among the old `values`"),
            ]
        }
        Action::Retype(it) => {
            let has_members = |form| [Form::Object, Form::Map].contains(&form);
            let is_scalar = it.from.is_scalar() && it.to.is_scalar();
            let is_wrapping = it.rewraps() && ![it.from, it.to].contains(&Form::Any);
            vec![
                (
                    it.from == it.to || (has_members(it.from) && has_members(it.to)),
                    "no value shows whether it is of the type `from` or `to`; use `stop`",
                ),
                (
                    !is_scalar && !is_wrapping && it.instead.is_none(),
                    "only scalars, and a list of one and its entry, convert; say in `instead` what users do",
                ),
                (it.rewraps() && ends_in_list.0, ends_in_list.1),
            ]
        }
        Action::Stop(it) => vec![(it.field.is_none() && it.unless.is_some(), "`unless` needs a `field`")],
        Action::Reshape(it) => {
            let why =
                "`was: list` works only on kinds that a `replace` rule covers, or that have a `newVersion`";
            vec![(it.was == OldShape::List && in_place, why), inside_list]
        }
        Action::Remove(_) | Action::Require(_) => vec![ends_in_list],
        Action::Rewrite(_) | Action::Refuse(_) => vec![sideless],
        Action::Inherit(_) => vec![sideless, inside_list],
    };
    let mut faults = [(field.is_some() && rule.paths.is_empty(), "`in` is empty")].into_iter().chain(faults);
    faults.find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| Err(why.to_owned()))
}
