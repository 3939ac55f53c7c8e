//! Converts the patches of one composed resource: rewrites their field paths, and adds transforms for changed values.
//! An `Effect` says what the conversion rules do to one path. Its `Impact` is the type of change.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::{Location, inline_str, items, text};
use crate::documents::composed::Composed;
use crate::documents::effect::{Effect, Impact, without_transform};
use crate::documents::paths::{self, WILDCARD, entries_mut, key};
use crate::documents::remark::under;
use crate::documents::{Context, Remark, managed, transforms};
use crate::findings::{Finding, Severity};

const FROM: &str = "fromFieldPath";
const TO: &str = "toFieldPath";

/// Whether a patch, connection detail or readiness check stays in its list. `None.into()` keeps it with no finding.
pub enum Outcome {
    Kept(Vec<Finding>),
    Dropped(Finding),
}

impl<T: IntoIterator<Item = Finding>> From<T> for Outcome {
    fn from(findings: T) -> Self {
        Self::Kept(findings.into_iter().collect())
    }
}

/// Converts the list under `name`. The list is removed if all its entries are dropped.
pub fn convert_list(parent: &mut Value, name: &str, convert: impl Fn(&mut Value) -> Outcome) -> Vec<Remark> {
    let (mut remarks, mut dropped) = (Vec::new(), HashSet::new());
    for (at, entry) in entries_mut(parent, name) {
        match convert(entry) {
            Outcome::Kept(findings) => remarks.extend(under(&at, findings)),
            Outcome::Dropped(finding) => {
                remarks.extend(under(&at, [finding]));
                dropped.insert(entry.clone());
            }
        }
    }
    if !dropped.is_empty() {
        let kept: Vec<_> =
            items(&parent[name]).iter().filter(|entry| !dropped.contains(*entry)).cloned().collect();
        Location::from_keys(&[name]).assign(parent, (!kept.is_empty()).then(|| kept.into()));
    }
    remarks
}

/// Converts the `patches` of `parent`, which is a resource or a patch set.
pub fn convert_all<'a>(context: &Context<'a>, composed: &Composed<'a>, parent: &mut Value) -> Vec<Remark> {
    convert_list(parent, "patches", |patch| match text(&patch["type"]) {
        "ToCompositeFieldPath" | "ToEnvironmentFieldPath" => convert_read(context, composed, patch),
        "CombineToComposite" | "CombineToEnvironment" => combine(context, composed, patch),
        _ => convert_write(context, composed, patch),
    })
}

/// The path that a patch sets in the composed resource.
pub fn written_path(patch: &Value) -> Option<&str> {
    match text(&patch["type"]) {
        ""
        | "FromCompositeFieldPath"
        | "FromEnvironmentFieldPath"
        | "CombineFromComposite"
        | "CombineFromEnvironment" => patch[TO].as_str().or(patch[FROM].as_str()),
        _ => None,
    }
}

/// Converts a patch that writes to the composed resource.
fn convert_write<'a>(context: &Context<'a>, composed: &Composed<'a>, patch: &mut Value) -> Outcome {
    let at = Location::from_keys(&[if patch[TO].is_string() { TO } else { FROM }]);
    let Some(target) = written_path(patch) else { return None.into() };
    let Some(effect) = composed.effect(context, target) else {
        return patched_kind(context, composed, target, at).into();
    };
    if composed.kind.is_none() {
        return unknown_kind(context, composed, &effect, at).into();
    }
    match effect.impact {
        Impact::Removed(remove) => Outcome::Dropped(effect.finding(
            Severity::Warning,
            at,
            format!("Delete this patch. {}", remove.instead),
        )),
        Impact::Dropped(decision) if context.accepts(&decision.id) => {
            Outcome::Dropped(effect.finding(Severity::Warning, at, "Delete this patch."))
        }
        Impact::Dropped(decision) => {
            let fix = format!("{} Or accept that change with `--accept {}`.", effect.advice(), decision.id);
            [Finding::error(&decision.id, at, effect.message(), fix)].into()
        }
        Impact::Unknown(_) | Impact::Holds | Impact::Stopped => {
            without_transform(context, &effect, at).into()
        }
        // The last transform already outputs the new type, so the patch needs no change.
        Impact::Retyped(retype)
            if !effect.moves() && transforms::outputs_type(items(&patch["transforms"]).last(), retype.to) =>
        {
            None.into()
        }
        _ if effect.is_cosmetic() => [effect.finding(Severity::Warning, at, effect.advice())].into(),
        _ if wildcard_reach_differs(composed, &effect) => {
            let fix = "`[*]` only reaches fields that the base has. Give the old field a real value in every entry of \
                       the base, and run again.";
            [effect.finding(Severity::Error, at, fix)].into()
        }
        _ => [convert_written_value(context, composed, &effect, patch, at).unwrap_or_else(|error| error)]
            .into(),
    }
}

/// Makes a patch write the new form at the new path. Returns the change's finding, or the error that prevents it.
fn convert_written_value<'a>(
    context: &Context<'a>,
    composed: &Composed<'a>,
    effect: &Effect<'a>,
    patch: &mut Value,
    at: Location,
) -> Result<Finding, Finding> {
    let mut transform_list = items(&patch["transforms"]).to_vec();
    let last_map = transform_list
        .last_mut()
        .filter(|last| last["type"] == "map")
        .and_then(|last| last.get_mut("map")?.as_object_mut());
    let (how, risk) = if let (Some(pairs), Some(kind), Some((_, path))) =
        (last_map, composed.kind, composed.split(&effect.old_path))
    {
        // A final `map` transform lists every value that the patch can output, so convert those values directly.
        for value in pairs.values_mut() {
            *value = managed::convert_value(context, kind, path, value)
                .map_err(|error| Finding { path: at.clone(), ..error })?;
        }
        (" and convert the values of its map".to_owned(), None)
    } else {
        let added = transforms::forward(context, effect).ok_or_else(|| effect.refusal(at.clone()))?;
        let how = transforms::describe(&added, "last");
        transform_list.extend(added);
        (how, composed.kind.and_then(|kind| transforms::forward_risk(context, kind, effect)))
    };
    if effect.moves() {
        set_after(patch, FROM, TO, paths::show(&effect.new_path).into());
    }
    Ok(set_transforms_and_report(
        effect,
        patch,
        transform_list,
        at,
        &format!("Patch {}{how}.", paths::show(&effect.new_path)),
        risk,
    ))
}

/// Converts a patch that reads from the composed resource. Prepends transforms that turn the new value back into
/// the old form, so that the composite or the environment receives the same values as before.
fn convert_read<'a>(context: &Context<'a>, composed: &Composed<'a>, patch: &mut Value) -> Outcome {
    let at = Location::from_keys(&[FROM]);
    let Some(effect) = composed.effect(context, text(&patch[FROM])) else { return None.into() };
    match effect.impact {
        _ if composed.kind.is_none() => return unknown_kind(context, composed, &effect, at).into(),
        _ if effect.is_cosmetic() => return None.into(),
        Impact::Removed(_) | Impact::Dropped(_) if !effect.moves() => {
            return Outcome::Dropped(effect.finding(
                Severity::Warning,
                at,
                "Delete this patch: it has nothing to read.",
            ));
        }
        // No transform can restore the old format, and the patch's own transforms may fail on the new one.
        Impact::Rewritten(_) if !items(&patch["transforms"]).is_empty() => {
            return context
                .unchecked(at, effect.message(), "Make sure that its transforms take the new form.")
                .into();
        }
        Impact::Unknown(_) | Impact::Holds | Impact::Stopped | Impact::Mapped(_) => {
            return without_transform(context, &effect, at).into();
        }
        // The first transform already outputs the old type, so the patch needs no change.
        Impact::Retyped(retype)
            if !effect.moves()
                && patch["transforms"][0]["map"].is_null()
                && transforms::outputs_type(patch["transforms"].get(0), retype.from) =>
        {
            return None.into();
        }
        _ => {}
    }
    let added = transforms::backward(&effect);
    let fix = format!("Read {}{}.", paths::show(&effect.new_path), transforms::describe(&added, "first"));
    if effect.moves() {
        if !patch[TO].is_string() {
            set_after(patch, FROM, TO, patch[FROM].clone());
        }
        patch[FROM] = paths::show(&effect.new_path).into();
    }
    let transform_list = [&added, items(&patch["transforms"])].concat();
    [set_transforms_and_report(&effect, patch, transform_list, at, &fix, transforms::backward_risk(&effect))]
        .into()
}

fn set_transforms_and_report(
    effect: &Effect<'_>,
    patch: &mut Value,
    transform_list: Vec<Value>,
    at: Location,
    fix: &str,
    risk: Option<String>,
) -> Finding {
    if !transform_list.is_empty() {
        patch["transforms"] = transform_list.into();
    }
    match risk {
        Some(risk) => effect.finding(Severity::Warning, at, format!("{fix} {risk}")),
        None => effect.finding(Severity::Note, at, fix),
    }
}

/// Converts a combine patch. Its variables have no transforms, so a path is rewritten only if the value is unchanged.
fn combine<'a>(context: &Context<'a>, composed: &Composed<'a>, patch: &mut Value) -> Outcome {
    let variables =
        patch.get_mut("combine").into_iter().flat_map(|combine| entries_mut(combine, "variables"));
    let convert = |(at, variable): (Location, &mut Value)| {
        let at = paths::location(&[&[key("combine")], at.key(FROM).parts()].concat());
        let effect = composed.effect(context, text(&variable[FROM]))?;
        if composed.kind.is_none() {
            return unknown_kind(context, composed, &effect, at);
        }
        let is_plain =
            !matches!(effect.impact, Impact::Mapped(_)) && transforms::backward(&effect).is_empty();
        if !(effect.moves() && is_plain) {
            return without_transform(context, &effect, at);
        }
        variable[FROM] = paths::show(&effect.new_path).into();
        Some(effect.finding(Severity::Note, at, format!("Read {}.", paths::show(&effect.new_path))))
    };
    variables.filter_map(convert).into()
}

/// The finding for an affected path when `composed.kind` is `None`: either the resource only embeds a managed
/// resource, or code in an earlier pipeline step decides its kind.
pub fn unknown_kind(
    context: &Context<'_>,
    composed: &Composed<'_>,
    effect: &Effect<'_>,
    at: Location,
) -> Option<Finding> {
    if !composed.nested.is_empty() {
        return without_transform(context, effect, at);
    }
    let message = format!(
        "An earlier step decides this resource's kind, and for one of its kinds {}",
        effect.message()
    );
    context.unchecked(at, message, &format!("If it is that kind: {}", effect.advice()))
}

/// Reports a patch that sets `kind` on a resource whose kind is replaced: it may write the old kind back.
fn patched_kind(context: &Context<'_>, composed: &Composed<'_>, path: &str, at: Location) -> Option<Finding> {
    let succession = context.pack.succession_from(composed.kind?)?;
    let path = paths::parse(path)?;
    let (_, in_resource) = composed.split(&path)?;
    if in_resource != [key("kind")] {
        return None;
    }
    let message = format!("A patch sets the kind, and {} is replaced.", succession.old.name);
    context.unchecked(
        at,
        message,
        &format!("Make it give new kinds only, such as {}.", inline_str(&succession.new.name)),
    )
}

/// Whether a `[*]` path matches a different number of fields in the base after conversion.
fn wildcard_reach_differs(composed: &Composed<'_>, effect: &Effect<'_>) -> bool {
    let [old, new] = [&composed.old_base, &composed.new_base];
    effect.old_path.contains(&key(WILDCARD))
        && paths::count(&effect.old_path, old) != paths::count(&effect.new_path, new)
}

/// Sets the key `name`. A new key is inserted directly after `neighbour`, if that exists.
fn set_after(patch: &mut Value, neighbour: &str, name: &str, value: Value) {
    let Some(members) = patch.as_object_mut() else { return };
    match members.keys().position(|key| key == neighbour) {
        Some(position) if !members.contains_key(name) => {
            members.shift_insert(position + 1, name.to_owned(), value)
        }
        _ => members.insert(name.to_owned(), value),
    };
}
