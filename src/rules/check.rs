//! Checks that a pack's parts fit together, so that the rest of the code can look them up freely.

use std::collections::HashSet;

use super::{Action, OldShape, Pack, Rule};
use crate::path::Step;

pub fn references(pack: &Pack) -> Result<(), String> {
    let mut ids = HashSet::new();
    for id in pack.rules.iter().map(|rule| rule.id.as_str()).chain(pack.decisions()) {
        if !ids.insert(id) {
            return Err(format!("the id {id:?} is used twice"));
        }
    }
    for (name, shape) in &pack.shapes {
        if let Some(stray) = shape.decisions.iter().find(|d| !shape.members.contains_key(&d.member)) {
            return Err(format!("decision {}: shape {name} has no member {:?}", stray.id, stray.member));
        }
    }
    let each_rule = |check: fn(&Pack, &Rule) -> Result<(), String>| {
        pack.rules
            .iter()
            .try_for_each(|rule| check(pack, rule).map_err(|why| format!("rule {}: {why}", rule.id)))
    };
    each_rule(names_exist)?;
    each_rule(action_fits)
}

fn names_exist(pack: &Pack, rule: &Rule) -> Result<(), String> {
    let missing = |what: &str, name: &str| Err(format!("{name:?} is not listed under `{what}`"));
    if let Some(kind) = rule.kinds.iter().find(|kind| !pack.kinds.contains_key(*kind)) {
        return missing("kinds", kind);
    }
    match &rule.action {
        _ if rule.kinds.is_empty() => Err("`kinds` is empty".to_owned()),
        Action::Replace(replace) if !pack.kinds.contains_key(&replace.with) => {
            missing("kinds", &replace.with)
        }
        Action::Rename(rename) if !pack.tables.contains_key(&rename.table) => {
            missing("tables", &rename.table)
        }
        Action::Reshape(reshape) if !pack.shapes.contains_key(&reshape.shape) => {
            missing("shapes", &reshape.shape)
        }
        _ => Ok(()),
    }
}

fn action_fits(pack: &Pack, rule: &Rule) -> Result<(), String> {
    let all_replaced = rule.kinds.iter().all(|key| pack.succession_from(&pack.kinds[key]).is_some());
    let ends_in_list = rule.action.field().is_some_and(|field| field.steps().last() == Some(&Step::Each));
    let problem = match &rule.action {
        Action::Replace(_) if rule.kinds.len() > 1 => "`replace` takes one kind",
        // A schema does not show whether a value's spelling has changed, so no side could be read from it.
        Action::Rewrite(_) | Action::Refuse(_) | Action::Inherit(_) if !all_replaced => {
            "this action works only on kinds that a `replace` rule covers"
        }
        Action::Reshape(reshape) if reshape.was == OldShape::List && !all_replaced => {
            "`was: list` works only on kinds that a `replace` rule covers"
        }
        Action::Reshape(super::Reshape { field, .. }) | Action::Inherit(super::Inherit { field })
            if field.crosses_list() =>
        {
            "the field cannot be inside a list"
        }
        Action::Remove(_) | Action::Rename(_) if ends_in_list => "the field cannot end in `[]`",
        _ => return Ok(()),
    };
    Err(problem.to_owned())
}

#[cfg(test)]
mod tests {
    use super::super::{BUILT_IN, Pack};

    #[test]
    fn a_broken_pack_is_refused_with_the_cause() {
        for (good, broken, message) in [
            ("formatVersion: 1", "formatVersion: 2", "formatVersion is 2; this release reads 1"),
            ("kinds: [IP]", "kinds: [Ip]", "rule vpc-nat-list: \"Ip\" is not listed under `kinds`"),
            ("shape: vpc-nat}", "shape: nat}", "\"nat\" is not listed under `shapes`"),
            ("id: key-cluster", "id: storage-cluster", "\"storage-cluster\" is used twice"),
            ("field: dashboardUrl", "field: \"a'b\"", "is not a field path"),
            ("inherit: {", "inherits: {", "unknown field `inherits`"),
            ("kinds: [MySQL]", "kinds: [Domain]", "only on kinds that a `replace` rule covers"),
        ] {
            let error = Pack::from_yaml(&BUILT_IN.replacen(good, broken, 1)).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
