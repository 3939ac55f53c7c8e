//! Kustomize patches and targets. They are only reported: what they apply to is not in sight.

use regex::Regex;
use serde_json::Value;

use super::paths::{self, entries};
use super::references::without_transform;
use super::remark::under;
use super::{Context, Remark, effect, managed, templates};
use crate::base::{Location, Object, Part, inline_unless, is_sensitive_at, items, text};
use crate::engine::replaced_kind;
use crate::rules::Kind;
use crate::syntax::{outline, yaml};

const PATCH_LISTS: [&str; 3] = ["patches", "patchesJson6902", "patchesStrategicMerge"];

/// Kustomize's own, or Flux's, which has the same lists in its spec.
pub fn is_kustomization(object: &Value) -> bool {
    matches!(object.group(), "kustomize.config.k8s.io" | "kustomize.toolkit.fluxcd.io")
}

/// The files that hold patches, each with its target, which may be null.
pub fn patch_files(kustomization: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let patches = PATCH_LISTS.iter().flat_map(|list| items(&kustomization[list]));
    patches.filter_map(|entry| Some((entry.as_str().or(entry["path"].as_str())?, &entry["target"])))
}

pub fn remarks(context: &Context<'_>, kustomization: &Value) -> Vec<Remark> {
    let mut found = Vec::new();
    if let Some(spec) = kustomization.get("spec") {
        found.extend(under(&Location::from_keys(&["spec"]), remarks(context, spec)));
    }
    for (at, entry) in PATCH_LISTS.iter().flat_map(|list| entries(kustomization, list)) {
        found.extend(under(&at.key("target"), selector(context, &entry["target"], &[])));
        let (at, inline) =
            if entry.is_string() { (at, text(entry)) } else { (at.key("patch"), text(&entry["patch"])) };
        found.extend(under(&at, inline_patch(context, &entry["target"], inline)));
    }
    for (at, replacement) in entries(kustomization, "replacements") {
        let source = &replacement["source"];
        let field = (Location::from_keys(&["fieldPath"]), &source["fieldPath"]);
        found.extend(under(&at.key("source"), selector(context, source, &[field])));
        for (place, target) in entries(replacement, "targets") {
            let fields: Vec<_> = entries(target, "fieldPaths").collect();
            let mut remarks =
                under(&Location::from_keys(&["select"]), selector(context, &target["select"], &[]));
            remarks.extend(field_paths(context, &target["select"], &fields));
            found.extend(under(&at, under(&place, remarks)));
        }
    }
    found
}

/// The old forms in one patch: a part of an object, or a list of JSON Patch operations.
pub fn patch(context: &Context<'_>, target: &Value, patch: &Value) -> Vec<Remark> {
    let own_kind = context.pack.kind_of(patch);
    let mut kinds = selected(context, target);
    kinds.extend(own_kind.filter(|kind| !kinds.contains(kind)));
    let mut remarks: Vec<_> = own_kind
        .and_then(|kind| context.pack.succession_from(kind))
        .map(replaced_kind)
        .map(Remark::from)
        .into_iter()
        .collect();
    for kind in kinds {
        let (_, findings) = managed::probe(context, kind, &[], patch.clone());
        remarks.extend(findings.into_iter().map(Remark::from));
        for (index, step) in items(patch).iter().enumerate() {
            remarks.extend(under(&Location::default().index(index), operation(context, kind, step)));
        }
    }
    if patch.is_object() && own_kind.is_none() {
        // A patch to a Composition or a Usage holds old forms just as the whole object would.
        remarks.extend(super::convert_object(context, &mut patch.clone()));
    }
    remarks.into_iter().map(|remark| remark.by_hand().about("In a Kustomize patch")).collect()
}

fn operation(context: &Context<'_>, kind: &Kind, operation: &Value) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for name in ["path", "from"] {
        let (at, path) =
            (Location::from_keys(&[name]), paths::from_segments(text(&operation[name]).split('/')));
        let effect = effect::of(context.pack, kind, &path).filter(|_| !path.is_empty());
        match (effect, operation.get("value")) {
            (Some(effect), value) if value.is_none() || effect.moves() => {
                let is_whole = matches!(effect.impact, effect::Impact::Holds | effect::Impact::Rewritten(_));
                let known = value.and_then(|value| managed::convert_value(context, kind, &path, value).ok());
                let mut finding = effect.refusal(at);
                if let Some(new) = known.filter(|_| !matches!(effect.impact, effect::Impact::Removed(_))) {
                    let shown = inline_unless(is_sensitive_at(&paths::location(&effect.new_path)), &new);
                    finding.fix =
                        format!("Write `path: {}` and `value: {shown}`.", pointer(&effect.new_path));
                }
                remarks.extend((!is_whole).then(|| finding.into()));
            }
            (_, Some(value)) if name == "path" => {
                let (_, findings) = managed::probe(context, kind, &path, value.clone());
                remarks.extend(findings.into_iter().map(|finding| Remark::from(finding).at(at.clone())));
            }
            _ => {}
        }
    }
    remarks
}

fn pointer(path: &[Part]) -> String {
    let segment = |part: &Part| match part {
        Part::Key(key) => format!("/{key}"),
        Part::Index(index) => format!("/{index}"),
    };
    path.iter().map(segment).collect()
}

fn inline_patch(context: &Context<'_>, target: &Value, inline: &str) -> Vec<Remark> {
    let Ok(documents) = yaml::parse(inline) else { return templates::search(context, inline) };
    let patches = documents.iter().filter(|document| document.is_object() || document.is_array());
    let mut remarks = Vec::new();
    for (document, root) in patches.zip(outline::roots(inline)) {
        remarks.extend(patch(context, target, document).into_iter().map(|remark| {
            let (range, _) = root.locate(remark.finding.path.parts());
            remark.in_code(range)
        }));
    }
    remarks
}

/// A target that names a replaced kind matches nothing afterwards, and Kustomize does not say so.
fn selector(context: &Context<'_>, target: &Value, fields: &[(Location, &Value)]) -> Vec<Remark> {
    let kinds = selected(context, target);
    let successions = kinds.iter().filter_map(|kind| context.pack.succession_from(kind));
    let lost = successions.filter(|succession| !kinds.contains(&succession.new)).map(|succession| {
        let mut finding = replaced_kind(succession);
        if target["group"].is_null() {
            finding.fix += " If it means another API group's kind, add `group` to say so.";
        }
        Remark::from(finding).by_hand().about("In a Kustomize target")
    });
    lost.chain(field_paths(context, target, fields)).collect()
}

fn field_paths(context: &Context<'_>, target: &Value, fields: &[(Location, &Value)]) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for kind in selected(context, target) {
        for (at, field) in fields {
            let path = paths::from_segments(text(field).split('.'));
            let effect = effect::of(context.pack, kind, &path).filter(|_| !path.is_empty());
            remarks.extend(
                effect.and_then(|effect| without_transform(context, &effect, at.clone())).map(Remark::from),
            );
        }
    }
    remarks
}

/// The kinds that a target can match. Its `group` and `kind` are regular expressions.
fn selected<'a>(context: &Context<'a>, target: &Value) -> Vec<&'a Kind> {
    let pattern = |key: &str| Some(Regex::new(&format!("^(?:{})$", target[key].as_str()?)));
    let (group, name) = (pattern("group"), pattern("kind"));
    let allows = |pattern: &Option<Result<Regex, _>>, text: &str| {
        pattern.as_ref().is_none_or(|pattern| pattern.as_ref().is_ok_and(|pattern| pattern.is_match(text)))
    };
    let is_selected = |kind: &&Kind| {
        (group.is_some() || name.is_some()) && allows(&group, &kind.group) && allows(&name, &kind.name)
    };
    context.pack.kinds().filter(is_selected).collect()
}
