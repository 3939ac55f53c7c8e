//! Bridges a CRD on a write: widens it so that the API server keeps both forms of each changed field. Compares the CRD
//! with the stored one to find uncovered fields, which the provider removes or reshapes with no rule for it. Those are
//! held open (left untyped) too, so that their stored values are not pruned.

use serde_json::Value;

use super::installed::Crd;
use super::mark::{HeldField, held_fields, is_carried, unbridged};
use super::widen::bridged_with_held;
use crate::base::Unreadable;
use crate::change::{Form, Section, Side};
use crate::openapi::{self, Break, SchemaChange, property_names, root, schema_at};
use crate::rules::{Kind, Pack};

/// The bridged form of `crd` as it replaces `stored`, and a warning for each change that no rule covers.
pub fn bridged_over(
    pack: &Pack,
    kind: &Kind,
    crd: &Value,
    stored: Option<&Value>,
) -> Result<(Value, Vec<String>), Unreadable> {
    let mut bridged = crd.clone();
    let mut warnings = Vec::new();
    for version in pack.versions_of(kind) {
        let held = fields_to_hold(pack, version, crd, stored, &mut warnings)?;
        bridged = bridged_with_held(pack, version, &bridged, &held)?;
    }
    Ok((bridged, warnings))
}

/// The fields to hold open in one API version. Adds a warning for each change that no rule or waiver covers.
fn fields_to_hold(
    pack: &Pack,
    kind: &Kind,
    crd: &Value,
    stored: Option<&Value>,
    warnings: &mut Vec<String>,
) -> Result<Vec<HeldField>, Unreadable> {
    let mut held = held_fields(pack, kind, crd);
    let Some(stored) = stored else { return Ok(held) };
    let is_downgrade =
        is_on_side(pack, kind, stored, Side::After) && is_on_side(pack, kind, crd, Side::Before);
    let stored_unbridged = unbridged(stored)?;
    let proposed_unbridged = unbridged(crd)?;
    let stored_schema = root(&stored_unbridged, kind);
    let proposed_schema = root(&proposed_unbridged, kind);
    if is_downgrade {
        // A downgrade removes what the upgrade added, which needs no warning.
        held.extend(settings_lost_by_downgrade(pack, kind, stored_schema, proposed_schema));
        return Ok(held);
    }

    held.extend(held_fields(pack, kind, stored));
    let breaks = openapi::compare_schemas(kind, stored_schema, proposed_schema).breaks;
    for schema_break in openapi::outermost(&breaks) {
        if openapi::is_held_by_a_rule(pack, schema_break) {
            continue;
        }
        let Break { path: Some(path), change, .. } = schema_break else { continue };
        let prunes_values =
            matches!(change, SchemaChange::RemovedProperty { .. } | SchemaChange::Reshaped { .. });
        // A list's entries cannot be opened on their own, so hold the whole list.
        let path = path.without_entry();
        if prunes_values && let Some(was) = Form::of(schema_at(stored_schema, &path)) {
            held.push(HeldField { path, was });
        }
        if !openapi::is_covered(pack, schema_break) {
            warnings.push(format!("no rule covers this: {schema_break}"));
        }
    }
    Ok(held)
}

/// Whether the CRD can be read, and is from that side of the provider upgrade.
fn is_on_side(pack: &Pack, kind: &Kind, crd: &Value, side: Side) -> bool {
    Crd::read(pack, kind, crd).is_ok_and(|summary| summary.side == side)
}

/// The settings that the `downgraded` schema lacks, and that the new provider resets when the spec lacks them. If one
/// were pruned now, the next upgrade would reset it on the live resource.
fn settings_lost_by_downgrade(
    pack: &Pack,
    kind: &Kind,
    upgraded: &Value,
    downgraded: &Value,
) -> Vec<HeldField> {
    let settings = Section::Desired.path();
    let mut lost = Vec::new();
    for name in property_names(schema_at(upgraded, &settings)) {
        let path = settings.key(&name);
        if is_carried(pack, kind, &path)
            && schema_at(downgraded, &path).is_null()
            && let Some(was) = Form::of(schema_at(upgraded, &path))
        {
            lost.push(HeldField { path, was });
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
        let write = |crd: &Value, stored: &Value| bridged_over(&PACK, kind, crd, Some(stored)).unwrap();
        let paths = |crd: &Value| {
            held_fields(&PACK, kind, crd).iter().map(|field| field.path.to_string()).collect::<Vec<_>>()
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
