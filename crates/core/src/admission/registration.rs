//! Generates the chart's webhook configurations from the rule pack. Their CEL match conditions keep ordinary writes
//! away from the webhook, so those work while it is down. A condition cannot know whether the provider is upgraded. A
//! successor is the new-kind object that takes over from an old one. A mark is a JSON annotation of ours, and the link
//! is the successor's mark. The sweep converts stored objects. Most functions here return CEL source text.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::marks::IDENTIFIED_BY;
use super::previews::previewers;
use super::review::Hook;
use super::size_limits::{self, Webhook};
use crate::base::names::{ACCEPT, HANDOVER, KEPT, PREDECESSOR, PROBE, TOOL};
use crate::base::{
    CREATE_PENDING, EXTERNAL_NAME, FieldPath, LAST_APPLIED, LOGICAL_NAME, PAUSED, Segment, without_removals,
};
use crate::change::{FieldChange, SchemaEffect};
use crate::engine::{StaleValueCheck, stale_value_checks};
use crate::rules::{Fate, Kind, Pack};

const CRD_GROUP: &str = "apiextensions.k8s.io";
const IS_STATUS: &str = "has(request.subResource) && request.subResource == 'status'";
const WRITES_SPEC: &str = "oldObject == null || object.spec != oldObject.spec";
/// A CRD's name has up to 253 characters, and an expression up to 100,000.
const NAMES_IN_A_CONDITION: usize = 350;
const WRITES: [&str; 2] = ["CREATE", "UPDATE"];

/// The webhooks, and the resources that the chart's roles name.
pub fn for_chart(pack: &Pack) -> Value {
    let (replaced, in_place): (Vec<_>, Vec<_>) =
        pack.kinds().partition(|kind| pack.succession_from(kind).is_some());
    let successors: Vec<_> = pack.successions().map(|succession| succession.new).collect();
    let versioned: Vec<_> = pack.versioned().map(|(kind, _)| kind).collect();
    let bridged: Vec<_> = pack.in_place().collect();
    let mut mutating = crd_webhooks("bridge", &bridged, &WRITES);
    let mut validating = crd_webhooks("guard", &[&replaced[..], &successors].concat(), &["DELETE"]);
    let (mut mutations, mut validations) = (Vec::new(), Vec::new());
    for kind in versioned.iter().chain(&bridged).chain(&replaced) {
        let (mutated, validated) = match pack.fate(kind) {
            Fate::NewVersion(_) => (field_manager_in(&[PROBE]), WRITES_SPEC.to_owned()),
            Fate::InPlace => (needs_mutation(pack, kind), needs_validation(pack, kind)),
            Fate::Replaced(_) => (
                format!("!({})", field_manager_in(&[TOOL])),
                or([WRITES_SPEC.to_owned(), changes_identity(), drops_mark_or_pause()]),
            ),
        };
        // A successor's condition guards databases, so it has no shorter fallback.
        let has_fallback = matches!(pack.fate(kind), Fate::InPlace) && pack.succession_to(kind).is_none();
        mutations.push(Webhook {
            config: webhook(pack, kind, Hook::Mutate, &mutated),
            fallback_condition: has_fallback.then(|| "true".to_owned()),
        });
        validations.push(Webhook {
            config: webhook(pack, kind, Hook::Validate, &validated),
            fallback_condition: has_fallback.then(|| format!("!({IS_STATUS}) && ({WRITES_SPEC})")),
        });
    }
    mutating.extend(size_limits::fit(mutations));
    validating.extend(size_limits::fit(validations));
    mutating.push(json!({
        "name": format!("compositions.crossplane.{TOOL}"),
        "failurePolicy": "Ignore",
        "rules": [{"apiGroups": ["apiextensions.crossplane.io"], "apiVersions": ["v1"], "resources": ["compositions"], "operations": WRITES}],
        "matchConditions": [{"name": "spec-is-written", "expression": WRITES_SPEC}],
    }));
    mutating.push(json!({
        "name": format!("providers.crossplane.{TOOL}"),
        "failurePolicy": "Ignore",
        "rules": [{"apiGroups": ["pkg.crossplane.io"], "apiVersions": ["v1"], "resources": ["providers"], "operations": ["UPDATE"]}],
        "matchConditions": [{"name": "package-changes", "expression": changes_package(pack)}],
    }));
    let resources = |kinds: &[&Kind]| {
        let resource = |kind: &&Kind| {
            let noun = pack.succession_from(kind).map(|succession| &succession.replace.noun);
            without_removals(&json!({"group": kind.group, "plural": kind.plural, "noun": noun}))
        };
        kinds.iter().map(resource).collect::<IndexSet<_>>().into_iter().collect::<Value>()
    };
    json!({
        "inPlace": resources(&in_place),
        "replaced": resources(&replaced),
        "successors": resources(&successors),
        "versioned": resources(&versioned),
        "mutating": mutating,
        "validating": validating,
    })
}

fn changes_package(pack: &Pack) -> String {
    let [new, old] = ["object", "oldObject"].map(|root| format!("{root}.spec[?'package'].orValue('')"));
    let provider = json!(pack.provider());
    format!("{new} != {old} && ({new}.contains({provider}) || {old}.contains({provider}))")
}

/// The webhooks on the CRDs of `kinds`: one for each `NAMES_IN_A_CONDITION` names, and always at least one.
fn crd_webhooks(name: &str, kinds: &[&Kind], operations: &[&str]) -> Vec<Value> {
    let names: Vec<_> =
        kinds.iter().map(|kind| kind.crd_name()).collect::<IndexSet<_>>().into_iter().collect();
    let (first, rest) = names.split_at(names.len().min(NAMES_IN_A_CONDITION));
    let further =
        rest.chunks(NAMES_IN_A_CONDITION).zip(2..).map(|(names, number)| (format!("{name}-{number}"), names));
    let all = std::iter::once((name.to_owned(), first)).chain(further);
    all.map(|(name, names)| crd_webhook(&name, names, operations)).collect()
}

fn crd_webhook(name: &str, names: &[String], operations: &[&str]) -> Value {
    json!({
        "name": format!("{name}.crds.{TOOL}"),
        "failurePolicy": "Fail",
        "rules": [{"apiGroups": [CRD_GROUP], "apiVersions": ["v1"], "resources": ["customresourcedefinitions"], "operations": operations}],
        // A deletion of a collection has no name in its request.
        "matchConditions": [{"name": "affected", "expression": format!("(object == null ? oldObject : object).metadata.name in {}", json!(names))}],
    })
}

fn webhook(pack: &Pack, kind: &Kind, hook: Hook, expression: &str) -> Value {
    let mut webhook = json!({
        "name": format!("{}.{TOOL}", kind.crd_name()),
        "failurePolicy": if hook == Hook::Mutate { "Ignore" } else { "Fail" },
        "rules": [{"apiGroups": [kind.group], "apiVersions": [kind.version], "resources": [kind.plural], "operations": WRITES}],
        "matchConditions": [{"name": "affected", "expression": expression}],
    });
    if pack.versions_of(kind).count() > 1 {
        // Each version has its own rules, and must not get the others' requests as well.
        webhook["name"] = format!("{}.{}.{TOOL}", kind.version, kind.crd_name()).into();
        webhook["matchPolicy"] = "Exact".into();
    }
    match (pack.fate(kind), hook) {
        // So that writes to the new version never depend on us.
        (Fate::NewVersion(_), _) => webhook["matchPolicy"] = "Exact".into(),
        (Fate::InPlace, _) => {
            webhook["rules"][0]["resources"] = json!([kind.plural, format!("{}/status", kind.plural)]);
        }
        (Fate::Replaced(_), Hook::Mutate) => {
            webhook["rules"][0]["operations"] = json!(["CREATE", "UPDATE", "DELETE"]);
        }
        (Fate::Replaced(_), Hook::Validate) => {}
    }
    webhook
}

/// The mutating hook's condition for a kind whose fields change in place: the request may have something to convert,
/// restore or warn about.
fn needs_mutation(pack: &Pack, kind: &Kind) -> String {
    let per_field = |change: FieldChange<'_>| {
        let path = change.old;
        if has_no_simple_test(pack, kind, change) {
            is_new(&pack.stable_ancestor(kind, path))
        } else if change.reshape().is_some() {
            let is_written = or([is_old_map("object", path), is_new(path)]);
            format!("{is_written} || (oldObject != null && {})", is_old_map("oldObject", path))
        } else {
            format!(
                "{} || (oldObject != null && {})",
                has("object", path.segments()),
                has("oldObject", path.segments())
            )
        }
    };
    let accept = FieldPath::from_keys(&["metadata", "annotations", ACCEPT]);
    let marked =
        |mark| format!("!({IS_STATUS}) && oldObject != null && {}.hasValue()", annotation("oldObject", mark));
    let mut terms =
        vec![by_section(pack, kind, per_field), field_manager_in(&[TOOL, PROBE]), is_new(&accept)];
    if pack.succession_to(kind).is_some() {
        terms.push(marked(PREDECESSOR));
    }
    terms.extend(
        unbridged_fields(pack, kind).iter().map(|path| format!("!({IS_STATUS}) && {}", is_new(path))),
    );
    // Skip the checks of removed fields: the API server prunes those before it calls a webhook.
    let checks = stale_value_checks(pack, kind).into_iter().filter(|check| !check.is_removed());
    let mut stale: Vec<_> = checks.map(|check| may_be_stale(&check)).collect();
    stale.sort();
    stale.dedup();
    terms.extend(stale);
    // Match the dry runs of Argo CD and Flux that change the field owners: `previews` may annotate the answer.
    if pack.bridged_fields(kind).any(|change| !change.old.in_status()) {
        terms.push(format!(
            "has(request.dryRun) && request.dryRun && {} && oldObject != null \
             && object.metadata.?managedFields != oldObject.metadata.?managedFields",
            field_manager_in(&previewers())
        ));
    }
    // Only the webhook can see that a source has stopped sending an old field inside a list.
    if pack
        .bridged_fields(kind)
        .any(|change| change.removes_old_field() && change.old.crosses_list() && !change.old.in_status())
    {
        terms.push(marked(KEPT));
    }
    let reshaped =
        pack.bridged_fields(kind).filter(|change| change.reshape().is_some() && change.old.in_status());
    let swept: Vec<_> = reshaped.map(|change| is_converted(change.old)).collect();
    if swept.is_empty() {
        return or(terms);
    }
    // Exclude the sweep's status write that replaces an old map: the sweep has converted that status itself.
    format!("!({IS_STATUS} && {} && ({})) && ({})", field_manager_in(&[TOOL]), or(swept), or(terms))
}

/// The stored object has the field as an old map, and the request does not.
fn is_converted(path: &FieldPath) -> String {
    format!("{} && !({})", is_old_map("oldObject", path), is_old_map("object", path))
}

/// Whether no short CEL expression tells the field's old form from its new one. Then every write to it is reviewed.
fn has_no_simple_test(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    (change.changes_type() && change.reshape().is_none()) || pack.is_inside_rewrapped(kind, change.old)
}

/// The paths that need mutation although their CRD schema is not widened: a write there may need a default, a value
/// moved back to its old path, or a clearer error than the schema's own.
fn unbridged_fields(pack: &Pack, kind: &Kind) -> IndexSet<FieldPath> {
    let places = pack.fields_of(kind).filter_map(|change| match change.schema_effect() {
        _ if change.moves_back() => change.new.cloned(),
        SchemaEffect::Required => Some(change.old.parent()),
        _ => change.only_stops().then(|| change.old.clone()),
    });
    places
        .filter(|path| !path.in_status() && !path.segments().is_empty())
        .map(|path| pack.stable_ancestor(kind, &path))
        .collect()
}

/// The request writes what may be an old value into a new field.
fn may_be_stale(check: &StaleValueCheck<'_>) -> String {
    let is_written = format!("!({IS_STATUS}) && {}", is_new(&check.path.before_list()));
    match check.old_values() {
        Some(values) => {
            format!("{is_written} && {}", holds_one_of("object", check.path.segments(), &json!(values)))
        }
        None => is_written,
    }
}

fn holds_one_of(root: &str, segments: &[Segment], values: &Value) -> String {
    match segments.iter().position(|segment| *segment == Segment::Each) {
        Some(list) => {
            let inner = holds_one_of("entry", &segments[list + 1..], values);
            format!("{}.orValue([]).exists(entry, {inner})", access(root, segments))
        }
        None => format!("{}.orValue('') in {values}", access(root, segments)),
    }
}

/// The validating hook's condition for a kind whose fields change in place. That hook fails closed, so the condition
/// matches only writes that mutation may have missed and, for a successor, writes that `guards` has to check.
fn needs_validation(pack: &Pack, kind: &Kind) -> String {
    let per_field = |change: FieldChange<'_>| {
        let (path, is_reshaped) = (change.old, change.reshape().is_some());
        if has_no_simple_test(pack, kind, change) {
            if path.in_status() { "false".to_owned() } else { is_new(&pack.stable_ancestor(kind, path)) }
        } else if is_reshaped && path.in_status() {
            // The new provider's own status writes must not depend on us.
            format!("{} && {}", is_old_map("object", path), is_new(path))
        } else if path.crosses_list() {
            format!("{} && {}", has("object", path.segments()), is_new(&path.before_list()))
        } else if is_reshaped {
            // A sweep's patch is empty, so a change of the `kept` annotation shows that mutation ran.
            format!(
                "{} && !(oldObject != null && {} && {} != {} && {})",
                is_new(path),
                field_manager_in(&[TOOL]),
                annotation("object", KEPT),
                annotation("oldObject", KEPT),
                is_converted(path)
            )
        } else {
            is_new(path)
        }
    };
    let fields = by_section(pack, kind, per_field);
    if pack.succession_to(kind).is_none() {
        return fields;
    }
    // While a successor is inactive, and so observe-only, its labels and the provider's annotations may change without
    // a review. A change of its spec or owners, or an apply, is reviewed.
    let is_held =
        format!("{}.orValue('').contains('\"active\":false')", annotation("oldObject", PREDECESSOR));
    let takes_over = or([
        "object.spec != oldObject.spec".to_owned(),
        format!("{}.hasValue()", annotation("object", LAST_APPLIED)),
        "object.metadata.?managedFields.orValue([]).exists(entry, entry.operation == 'Apply')".to_owned(),
        "object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences".to_owned(),
    ]);
    let policies = |root| access(root, FieldPath::from_keys(&["spec", "managementPolicies"]).segments());
    let leaves_observe_only =
        format!("{0}.orValue([]) == ['Observe'] && {0} != {1}", policies("oldObject"), policies("object"));
    let link = |root| format!("{}.orValue('')", annotation(root, PREDECESSOR));
    // Mutation restores the link after a replace, and records the first apply in it. `drops_link` and
    // `is_unrecorded_apply` match the writes for which that did not happen.
    let drops_link =
        format!("{} != '' && {} == '' && object.spec != oldObject.spec", link("oldObject"), link("object"));
    let is_applied = |root| {
        format!(
            "({}.hasValue() || {root}.metadata.?managedFields.orValue([]).exists(entry, entry.operation == 'Apply' \
             && !entry.manager.startsWith('managed.crossplane.io/')))",
            annotation(root, LAST_APPLIED)
        )
    };
    let is_unrecorded_apply = format!(
        "{0} != '' && !{0}.contains('\"declared\":true') && {1} && !{2}",
        link("object"),
        is_applied("object"),
        is_applied("oldObject")
    );
    let guarded = or([
        format!("{is_held} && ({takes_over})"),
        leaves_observe_only,
        changes_identity(),
        drops_link,
        is_unrecorded_apply,
    ]);
    or(["oldObject == null".to_owned(), format!("!({IS_STATUS}) && ({guarded})"), fields])
}

/// The request removes our mark or the pause from an old object that has the mark.
fn drops_mark_or_pause() -> String {
    let [had, has] = ["oldObject", "object"].map(|root| annotation(root, HANDOVER));
    format!(
        "{had}.hasValue() && !({has}.hasValue() && {}.orValue('') == 'true')",
        annotation("object", PAUSED)
    )
}

/// The request sets or changes the external name, removes it from a marked object, or changes the logical name. The
/// provider's write of an ID that it has just created is excluded, because it must work while the webhook is down.
fn changes_identity() -> String {
    let changes = |key| format!("{} != {}", annotation("object", key), annotation("oldObject", key));
    let takes_id = format!(
        "{}.hasValue() && {} && !({})",
        annotation("object", EXTERNAL_NAME),
        changes(EXTERNAL_NAME),
        format_args!(
            "{}.hasValue() && !{}.hasValue()",
            annotation("oldObject", CREATE_PENDING),
            annotation("oldObject", EXTERNAL_NAME)
        ),
    );
    let has_id = |root| format!("{}.orValue('') != ''", annotation(root, EXTERNAL_NAME));
    let is_ours = or(IDENTIFIED_BY.map(|mark| format!("{}.hasValue()", annotation("oldObject", mark))));
    let drops_id = format!("{} && !({}) && ({is_ours})", has_id("oldObject"), has_id("object"));
    or([takes_id, drops_id, changes(LOGICAL_NAME)])
}

fn annotation(root: &str, key: &str) -> String {
    access(root, FieldPath::from_keys(&["metadata", "annotations", key]).segments())
}

/// ORs `per_field` over the changed status fields for a status write, and over the other changed fields otherwise.
fn by_section(pack: &Pack, kind: &Kind, per_field: impl Fn(FieldChange<'_>) -> String) -> String {
    let any_in = |status: bool| {
        let fields = pack.bridged_fields(kind).filter(|change| change.old.in_status() == status);
        or(fields.map(&per_field).collect::<IndexSet<_>>())
    };
    format!("({IS_STATUS}) ? ({}) : ({})", any_in(true), any_in(false))
}

fn or(terms: impl IntoIterator<Item = String>) -> String {
    let terms: Vec<_> = terms.into_iter().map(|term| format!("({term})")).collect();
    if terms.is_empty() { "false".to_owned() } else { terms.join(" || ") }
}

fn field_manager_in(managers: &[&str]) -> String {
    format!(
        "has(request.options) && has(request.options.fieldManager) && request.options.fieldManager in {}",
        json!(managers)
    )
}

/// A CEL optional for the path up to its first list. It uses indexing, because a key may be a reserved word of CEL.
fn access(root: &str, segments: &[Segment]) -> String {
    let keys = segments.iter().map_while(|segment| match segment {
        Segment::Key(key) => Some(format!("[?'{key}']")),
        Segment::Each => None,
    });
    format!("{root}{}", keys.collect::<String>())
}

fn has(root: &str, segments: &[Segment]) -> String {
    match segments.iter().position(|segment| *segment == Segment::Each) {
        Some(list) => {
            format!(
                "{}.orValue([]).exists(entry, {})",
                access(root, segments),
                has("entry", &segments[list + 1..])
            )
        }
        None => format!("{}.hasValue()", access(root, segments)),
    }
}

/// The field is set, and is neither a list nor an object with a non-string value. An old map has only string values.
fn is_old_map(root: &str, path: &FieldPath) -> String {
    let value = format!("{}.orValue(dyn([]))", access(root, path.segments()));
    format!(
        "(type({value}) != list && [{value}].all(field, type(field) != map || field.all(key, type(field[key]) == string)))"
    )
}

/// The request sets the field, or changes it.
fn is_new(path: &FieldPath) -> String {
    let (new, old) = (access("object", path.segments()), access("oldObject", path.segments()));
    format!("{new}.hasValue() && (oldObject == null || {new} != {old})")
}
