//! Bridges a CRD on a write: widens it so that the API server keeps both forms of each changed field. Compares the CRD
//! with the stored one to find uncovered fields, which the provider removes or reshapes with no rule for it. Those are
//! held open (left untyped) too, so that their stored values are not pruned.

use serde_json::Value;

use super::installed::Crd;
use super::mark::{HeldField, held, is_carried, unbridged};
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
    let (mut bridged, mut warnings) = (crd.clone(), Vec::new());
    for version in pack.versions_of(kind) {
        let open = uncovered(pack, version, crd, stored, &mut warnings)?;
        bridged = bridged_with_held(pack, version, &bridged, &open)?;
    }
    Ok((bridged, warnings))
}

/// The fields to hold open in one API version. Adds a warning for each change that no rule or waiver covers.
fn uncovered(
    pack: &Pack,
    kind: &Kind,
    crd: &Value,
    stored: Option<&Value>,
    warnings: &mut Vec<String>,
) -> Result<Vec<HeldField>, Unreadable> {
    let mut open = held(pack, kind, crd);
    let side = |crd| Crd::read(pack, kind, crd).map(|read| read.side);
    let Some(stored) = stored else { return Ok(open) };
    if (side(stored), side(crd)) == (Ok(Side::After), Ok(Side::Before)) {
        // A downgrade removes what the upgrade added, which needs no warning. But hold open the settings that the new
        // provider resets when the spec lacks them: if one is pruned now, the next upgrade resets the live resource.
        let (upgraded, settings) = (unbridged(stored)?, Section::Desired.path());
        let schema = root(&upgraded, kind);
        let downgraded = unbridged(crd)?;
        for path in property_names(schema_at(schema, &settings)).iter().map(|name| settings.key(name)) {
            if is_carried(pack, kind, &path) && schema_at(root(&downgraded, kind), &path).is_null() {
                open.extend(Form::of(schema_at(schema, &path)).map(|was| HeldField { path, was }));
            }
        }
    } else {
        open.extend(held(pack, kind, stored));
        let (old, new) = (unbridged(stored)?, unbridged(crd)?);
        let (old, new) = (root(&old, kind), root(&new, kind));
        let breaks = openapi::compare_schemas(kind, old, new).breaks;
        for found in openapi::outermost(&breaks).filter(|found| !openapi::is_held_by_a_rule(pack, found)) {
            let Break { path: Some(path), change, .. } = found else { continue };
            let prunes =
                matches!(change, SchemaChange::RemovedProperty { .. } | SchemaChange::Reshaped { .. });
            // The entries of a list cannot be opened apart from it.
            let path = path.without_entry();
            if prunes && let Some(was) = Form::of(schema_at(old, &path)) {
                open.push(HeldField { path, was });
            }
            if !openapi::is_covered(pack, found) {
                warnings.push(format!("no rule covers this: {found}"));
            }
        }
    }
    Ok(open)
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
            held(&PACK, kind, crd).iter().map(|field| field.path.to_string()).collect::<Vec<_>>()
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
