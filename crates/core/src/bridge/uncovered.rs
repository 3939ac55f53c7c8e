//! Adds the bridge to a CRD that is being written: widens it so that the API server keeps both the old and the new form
//! of each changed field. The pack's rules name most of those fields. This file finds the uncovered ones, which the
//! provider removes or reshapes with no rule for it, by comparing the CRD with the stored one. They are left untyped
//! too, so that their stored values are not pruned.

use serde_json::Value;

use super::installed::CrdSummary;
use super::mark::{UncoveredField, is_reset_when_omitted, unbridged, uncovered_fields};
use super::widen::bridged_with_uncovered;
use crate::base::UnreadableMark;
use crate::change::{JsonType, Section, Side};
use crate::openapi::{self, Break, SchemaChange, property_names, schema_at, version_schema};
use crate::rules::{Kind, Pack};

/// The bridged form of `crd` as it replaces `stored`, and a warning for each change that no rule covers.
pub fn bridge_crd_write(
    pack: &Pack,
    kind: &Kind,
    crd: &Value,
    stored: Option<&Value>,
) -> Result<(Value, Vec<String>), UnreadableMark> {
    let mut bridged = crd.clone();
    let mut warnings = Vec::new();
    for version in pack.versions_of(kind) {
        let uncovered = find_uncovered_fields(pack, version, crd, stored, &mut warnings)?;
        bridged = bridged_with_uncovered(pack, version, &bridged, &uncovered)?;
    }
    Ok((bridged, warnings))
}

/// The uncovered fields of one API version: those that the bridge in either CRD already lists, and those that this
/// write removes or reshapes. Adds a warning for each breaking change that the pack neither has a rule for nor waives
/// (declares to need no rule).
fn find_uncovered_fields(
    pack: &Pack,
    kind: &Kind,
    crd: &Value,
    stored: Option<&Value>,
    warnings: &mut Vec<String>,
) -> Result<Vec<UncoveredField>, UnreadableMark> {
    let mut uncovered = uncovered_fields(pack, kind, crd);
    let Some(stored) = stored else { return Ok(uncovered) };
    let is_downgrade =
        is_on_side(pack, kind, stored, Side::After) && is_on_side(pack, kind, crd, Side::Before);
    let stored_unbridged = unbridged(stored)?;
    let proposed_unbridged = unbridged(crd)?;
    let stored_schema = version_schema(&stored_unbridged, kind);
    let proposed_schema = version_schema(&proposed_unbridged, kind);
    if is_downgrade {
        // A downgrade removes what the upgrade added, which needs no warning.
        uncovered.extend(settings_lost_by_downgrade(pack, kind, stored_schema, proposed_schema));
        return Ok(uncovered);
    }

    uncovered.extend(uncovered_fields(pack, kind, stored));
    let breaks = openapi::compare_schemas(kind, stored_schema, proposed_schema).breaks;
    for schema_break in openapi::outermost_breaks(&breaks) {
        if schema_break.path.is_none() || openapi::is_converted_or_waived(pack, schema_break) {
            continue;
        }
        uncovered.extend(field_pruned_by(schema_break, stored_schema));
        // A rule that only asks the user for a decision converts nothing, but it does make the warning unnecessary.
        let has_rule_that_asks = openapi::is_covered(pack, schema_break);
        if !has_rule_that_asks {
            warnings.push(format!("no rule covers this: {schema_break}"));
        }
    }
    Ok(uncovered)
}

/// The field whose stored values the API server would prune after this change, if any.
fn field_pruned_by(schema_break: &Break, stored_schema: &Value) -> Option<UncoveredField> {
    if !matches!(schema_break.change, SchemaChange::RemovedProperty { .. } | SchemaChange::Reshaped { .. }) {
        return None;
    }
    // A list's entries cannot be left untyped on their own, so take the whole list: `rules[]` -> `rules`.
    let path = schema_break.path.as_ref()?.without_trailing_list_entries();
    let earlier_form = JsonType::of(schema_at(stored_schema, &path))?;
    Some(UncoveredField { path, earlier_form })
}

/// Whether the CRD can be read, and is from that side of the provider upgrade.
fn is_on_side(pack: &Pack, kind: &Kind, crd: &Value, side: Side) -> bool {
    CrdSummary::read(pack, kind, crd).is_ok_and(|summary| summary.side == side)
}

/// The `forProvider` fields that the `downgraded` schema lacks, and that the new provider resets when the spec lacks
/// them. If one were pruned now, the next upgrade would reset it on the live resource.
fn settings_lost_by_downgrade(
    pack: &Pack,
    kind: &Kind,
    upgraded: &Value,
    downgraded: &Value,
) -> Vec<UncoveredField> {
    let settings = Section::ForProvider.path();
    let mut lost = Vec::new();
    for name in property_names(schema_at(upgraded, &settings)) {
        let path = settings.key(&name);
        if is_reset_when_omitted(pack, kind, &path)
            && schema_at(downgraded, &path).is_null()
            && let Some(earlier_form) = JsonType::of(schema_at(upgraded, &path))
        {
            lost.push(UncoveredField { path, earlier_form });
        }
    }
    lost
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::tests::PACK;

    fn crd(fields: &Value) -> Value {
        let rest =
            json!({"properties": fields.get("group").map_or(json!({}), |group| json!({"group": group}))});
        let spec = json!({"properties": {"forProvider": {"properties": fields}, "initProvider": rest}});
        let root = json!({"properties": {"spec": spec, "status": {"properties": {"atProvider": rest}}}});
        json!({"spec": {"versions": [{"name": "v1alpha1", "schema": {"openAPIV3Schema": root}}]}})
    }

    #[test]
    fn a_reshaped_field_is_held_until_it_has_its_earlier_form_again() {
        let kind = PACK.kinds().find(|kind| kind.name == "Instance").unwrap();
        let write = |crd: &Value, stored: &Value| bridge_crd_write(&PACK, kind, crd, Some(stored)).unwrap();
        let paths = |crd: &Value| {
            uncovered_fields(&PACK, kind, crd).iter().map(|field| field.path.to_string()).collect::<Vec<_>>()
        };
        let old = crd(&json!({"group": {"type": "string"}, "alerts": {"type": "array"}}));
        let new = crd(&json!({"alerts": {"type": "object"}, "added": {"type": "string"}}));

        let (upgraded, warnings) = write(&new, &old);
        assert_eq!(warnings, ["no rule covers this: spec.forProvider.alerts changed from list to object"]);
        assert_eq!(paths(&upgraded), ["spec.forProvider.alerts"]);
        assert_eq!(unbridged(&upgraded).unwrap(), new);
        for again in [&new, &upgraded] {
            assert_eq!(write(again, &upgraded), (upgraded.clone(), Vec::new()));
        }
        let (downgraded, warnings) = write(&old, &upgraded);
        assert_eq!((paths(&downgraded), warnings), (Vec::new(), Vec::new()));
    }
}
