//! Converts the patches of one composed resource: rewrites their field paths, and adds transforms for changed values,
//! so that the composite's own schema and values can stay as they are. Start at `convert_all`.
//!
//! For example, a patch to `spec.forProvider.cluster` becomes a patch to `spec.forProvider.region`, with a `map`
//! transform from clusters to regions. An `Effect` says what the conversion rules do to one path, and its `Impact` is
//! the type of change. An effect is "cosmetic" if the old value still works. `ComposedResource` describes the resource. If
//! its `kind` is None, affected paths are only reported.

use serde_json::{Map, Value};

use super::entries::{Outcome, convert_list, finding_for_uncertain_kind};
use crate::base::{Location, Part, escaped_scalar, items, text};
use crate::documents::composed::ComposedResource;
use crate::documents::effect::{Effect, Impact, finding_if_left_unconverted};
use crate::documents::paths::{self, WILDCARD, key, maps_in_list_mut};
use crate::documents::{Context, Remark, managed, transforms};
use crate::findings::{Finding, Severity};
use crate::rules::Kind;

const FROM: &str = "fromFieldPath";
const TO: &str = "toFieldPath";

/// Converts the `patches` of `parent`, which is a resource or a patch set.
pub fn convert_all<'a>(
    context: &Context<'a>,
    composed: &ComposedResource<'a>,
    parent: &mut Value,
) -> Vec<Remark> {
    convert_list(parent, "patches", |patch| match text(&patch["type"]) {
        "ToCompositeFieldPath" | "ToEnvironmentFieldPath" => convert_reading_patch(context, composed, patch),
        "CombineToComposite" | "CombineToEnvironment" => convert_combine(context, composed, patch),
        _ => convert_writing_patch(context, composed, patch),
    })
}

/// The path that a patch sets in the composed resource. In Crossplane, `toFieldPath` defaults to `fromFieldPath`.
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

fn convert_writing_patch<'a>(
    context: &Context<'a>,
    composed: &ComposedResource<'a>,
    patch: &mut Value,
) -> Outcome {
    let at = Location::from_keys(&[if patch[TO].is_string() { TO } else { FROM }]);
    let Some(target) = written_path(patch) else { return Outcome::UNCHANGED };
    let Some(effect) = composed.effect(context, target) else {
        return Outcome::kept(check_patch_of_kind(context, composed, target, at));
    };
    let Some(kind) = composed.kind else {
        return Outcome::kept(finding_for_uncertain_kind(context, composed, &effect, at));
    };
    match effect.impact {
        Impact::Removed(discard) => {
            let fix = format!("Delete this patch. {}", discard.instead);
            Outcome::Dropped(effect.finding(Severity::Warning, at, fix))
        }
        // The field goes away only if the user accepts a decision, such as giving up monthly maintenance.
        Impact::MemberDropped(decision) if context.accepts(&decision.id) => {
            Outcome::Dropped(effect.finding(Severity::Warning, at, "Delete this patch."))
        }
        Impact::MemberDropped(decision) => {
            let fix = format!("{} Or accept that change with `--accept {}`.", effect.advice(), decision.id);
            Outcome::kept(Finding::error(&decision.id, at, effect.message(), fix))
        }
        // No transform can help: the key does not exist, a whole map or list is copied, or a person has to decide.
        Impact::UnknownMember(_) | Impact::ContainsChange | Impact::NeedsDecision => {
            Outcome::kept(finding_if_left_unconverted(context, &effect, at))
        }
        // The last transform already outputs the new type, so the patch needs no change.
        Impact::Retyped(retype)
            if !effect.changes_path()
                && transforms::outputs_type(items(&patch["transforms"]).last(), retype.to) =>
        {
            Outcome::UNCHANGED
        }
        _ if effect.changes_only_spelling() => {
            Outcome::kept(effect.finding(Severity::Warning, at, effect.advice()))
        }
        // Crossplane expands `[*]` against the base, so the new path would patch more or fewer list entries.
        _ if wildcard_match_count_differs(composed, &effect) => {
            let fix = "`[*]` only reaches fields that the base has. Give the old field a real value in every entry of \
                       the base, and run again.";
            Outcome::kept(effect.finding(Severity::Error, at, fix))
        }
        _ => Outcome::kept(make_patch_write_new_form(context, composed, kind, &effect, patch, at)),
    }
}

/// Makes a patch write the new form at the new path. Returns the finding for that change, or else the error that says
/// why the patch is left as it is.
fn make_patch_write_new_form(
    context: &Context<'_>,
    composed: &ComposedResource<'_>,
    kind: &Kind,
    effect: &Effect<'_>,
    patch: &mut Value,
    at: Location,
) -> Finding {
    let new_path = paths::show(&effect.new_path);
    let mut transform_list = items(&patch["transforms"]).to_vec();
    // A final `map` transform lists every value that the patch can output, so those are converted directly.
    // Any other patch gets further transforms, which convert the value at run time.
    let finding = if let Some(pairs) = final_map(&mut transform_list)
        && let Some((_, path_in_resource)) = composed.split_at_managed(&effect.old_path)
    {
        if let Err(error) = convert_map_values(context, kind, path_in_resource, pairs) {
            return Finding { path: at, ..error };
        }
        effect.finding(Severity::Note, at, format!("Patch {new_path} and convert the values of its map."))
    } else {
        let Some(added) = transforms::forward(context, effect) else { return effect.manual_change_error(at) };
        let fix = format!("Patch {new_path}{}.", transforms::describe_added(&added, "last"));
        transform_list.extend(added);
        effect.automatic_change_finding(at, fix, transforms::forward_risk(context, kind, effect))
    };
    if effect.changes_path() {
        set_to_field_path(patch, new_path.into());
    }
    set_transforms(patch, transform_list);
    finding
}

/// Converts each value in `pairs` as if it stood at `path` in an object of `kind`. Stops at the first error.
fn convert_map_values(
    context: &Context<'_>,
    kind: &Kind,
    path: &[Part],
    pairs: &mut Map<String, Value>,
) -> Result<(), Finding> {
    for value in pairs.values_mut() {
        *value = managed::convert_value(context, kind, path, value)?;
    }
    Ok(())
}

fn final_map(transform_list: &mut [Value]) -> Option<&mut Map<String, Value>> {
    let last = transform_list.last_mut()?;
    if last["type"] != "map" {
        return None;
    }
    last.get_mut("map")?.as_object_mut()
}

fn convert_reading_patch<'a>(
    context: &Context<'a>,
    composed: &ComposedResource<'a>,
    patch: &mut Value,
) -> Outcome {
    let at = Location::from_keys(&[FROM]);
    let Some(effect) = composed.effect(context, text(&patch[FROM])) else { return Outcome::UNCHANGED };
    if composed.kind.is_none() {
        return Outcome::kept(finding_for_uncertain_kind(context, composed, &effect, at));
    }
    if effect.changes_only_spelling() {
        return Outcome::UNCHANGED;
    }
    match effect.impact {
        // A removed field that status still has counts as moved there, and is handled by the last arm.
        Impact::Removed(_) | Impact::MemberDropped(_) if !effect.changes_path() => {
            let fix = "Delete this patch: it has nothing to read.";
            Outcome::Dropped(effect.finding(Severity::Warning, at, fix))
        }
        // No transform can restore the old format, and the patch's own transforms may fail on the new one.
        Impact::Rewritten(_) if !items(&patch["transforms"]).is_empty() => {
            let fix = "Make sure that its transforms take the new form.";
            Outcome::kept(context.unchecked_value_error(at, effect.message(), fix))
        }
        // There is no transform that turns these values back into their old form.
        Impact::UnknownMember(_)
        | Impact::ContainsChange
        | Impact::NeedsDecision
        | Impact::MovedWithNewValues(_) => Outcome::kept(finding_if_left_unconverted(context, &effect, at)),
        // The first transform already converts to the old type, so the patch needs no change. A `map` does not
        // count, since it needs the old type as its input.
        Impact::Retyped(retype)
            if !effect.changes_path()
                && patch["transforms"][0]["map"].is_null()
                && transforms::outputs_type(patch["transforms"].get(0), retype.from) =>
        {
            Outcome::UNCHANGED
        }
        _ => Outcome::kept(make_patch_read_new_form(&effect, patch, at)),
    }
}

/// Makes a patch read the new path. Prepends transforms that turn the new value back into the old form, so that the
/// composite or the environment receives the same values as before.
fn make_patch_read_new_form(effect: &Effect<'_>, patch: &mut Value, at: Location) -> Finding {
    let new_path = paths::show(&effect.new_path);
    let added = transforms::backward(effect);
    let fix = format!("Read {new_path}{}.", transforms::describe_added(&added, "first"));
    if effect.changes_path() {
        // `toFieldPath` defaults to `fromFieldPath`. Write it out first, so that the destination stays the same.
        if !patch[TO].is_string() {
            let old_path = patch[FROM].clone();
            set_to_field_path(patch, old_path);
        }
        patch[FROM] = new_path.into();
    }
    let transform_list = [&added, items(&patch["transforms"])].concat();
    set_transforms(patch, transform_list);
    effect.automatic_change_finding(at, fix, transforms::backward_risk(effect))
}

fn set_transforms(patch: &mut Value, transform_list: Vec<Value>) {
    if !transform_list.is_empty() {
        patch["transforms"] = transform_list.into();
    }
}

fn convert_combine<'a>(context: &Context<'a>, composed: &ComposedResource<'a>, patch: &mut Value) -> Outcome {
    let Some(combine) = patch.get_mut("combine") else { return Outcome::UNCHANGED };
    let mut findings = Vec::new();
    for (variable_at, variable) in maps_in_list_mut(combine, "variables") {
        let at = paths::joined(&Location::from_keys(&["combine"]), &variable_at.key(FROM));
        findings.extend(convert_variable(context, composed, variable, at));
    }
    Outcome::Kept(findings)
}

/// Converts one variable of a combine patch. It has no transforms, so its path is rewritten only if the value is
/// unchanged.
fn convert_variable<'a>(
    context: &Context<'a>,
    composed: &ComposedResource<'a>,
    variable: &mut Value,
    at: Location,
) -> Option<Finding> {
    let effect = composed.effect(context, text(&variable[FROM]))?;
    if composed.kind.is_none() {
        return finding_for_uncertain_kind(context, composed, &effect, at);
    }
    let value_changes =
        matches!(effect.impact, Impact::MovedWithNewValues(_)) || !transforms::backward(&effect).is_empty();
    if value_changes || !effect.changes_path() {
        return finding_if_left_unconverted(context, &effect, at);
    }
    let new_path = paths::show(&effect.new_path);
    variable[FROM] = new_path.as_str().into();
    Some(effect.finding(Severity::Note, at, format!("Read {new_path}.")))
}

/// Reports a patch that sets `kind` on a resource whose kind is replaced: it may write the old kind back.
fn check_patch_of_kind(
    context: &Context<'_>,
    composed: &ComposedResource<'_>,
    path: &str,
    at: Location,
) -> Option<Finding> {
    let succession = context.pack.succession_from(composed.kind?)?;
    let path = paths::parse(path)?;
    let (_, in_resource) = composed.split_at_managed(&path)?;
    if in_resource != [key("kind")] {
        return None;
    }
    let message = format!("A patch sets the kind, and {} is replaced.", succession.old.name);
    let fix = format!("Make it give new kinds only, such as {}.", escaped_scalar(&succession.new.name));
    context.unchecked_value_error(at, message, &fix)
}

/// Whether a `[*]` path matches a different number of fields in the base after conversion.
fn wildcard_match_count_differs(composed: &ComposedResource<'_>, effect: &Effect<'_>) -> bool {
    effect.old_path.contains(&key(WILDCARD))
        && paths::count_matches(&effect.old_path, &composed.old_base)
            != paths::count_matches(&effect.new_path, &composed.new_base)
}

/// Sets the patch's `toFieldPath`. If that key is new, it is inserted directly after `fromFieldPath`.
fn set_to_field_path(patch: &mut Value, path: Value) {
    let Some(members) = patch.as_object_mut() else { return };
    let source_position = members.keys().position(|key| key == FROM);
    if let Some(position) = source_position
        && !members.contains_key(TO)
    {
        members.shift_insert(position + 1, TO.to_owned(), path);
    } else {
        members.insert(TO.to_owned(), path);
    }
}
