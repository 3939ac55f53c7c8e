//! Reading from a schema which side of a rule it is on.

use serde_json::Value;

use crate::base::FieldPath;
use crate::openapi::node::Form;
use crate::openapi::{field_at, is_required};
use crate::rules::{Action, Footprint, Kind, Pack, Side};

/// None where the schema is on neither side, or cannot show it.
pub fn side_of(pack: &Pack, kind: &Kind, action: &Action, path: &FieldPath, root: &Value) -> Option<Side> {
    let field = field_at(root, path);
    let after_if = |is_after| if is_after { Side::After } else { Side::Before };
    let arrived = |to: &FieldPath| (!field_at(root, to).is_null()).then_some(Side::After);
    match action.footprint() {
        Footprint::Reshaped(_) if field["type"] == "array" => Some(Side::After),
        Footprint::Reshaped(_) => field["additionalProperties"].is_object().then_some(Side::Before),
        Footprint::Retyped(it) => match Form::of(field) {
            Some(form) => [it.from, it.to].contains(&form).then(|| after_if(form == it.to)),
            None => side_of_a_move_around(pack, kind, path, root),
        },
        Footprint::Removed | Footprint::Hidden(_) => Some(after_if(field.is_null())),
        Footprint::Moved(_) | Footprint::Relocated(_) if !field.is_null() => Some(Side::Before),
        Footprint::Moved(rename) => arrived(&path.sibling(&rename.to)),
        Footprint::Relocated(it) => arrived(&it.destination(path)),
        Footprint::Required(_) => Some(after_if(is_required(root, path))),
        Footprint::Stopped(it) => it.unless.as_ref().map(|limits| after_if(limits.are_those_of(field))),
        Footprint::Values(_) | Footprint::Replaced(_) | Footprint::Rebuilt(_) => None,
    }
}

/// A field that also moves is in the schema on one side only.
fn side_of_a_move_around(pack: &Pack, kind: &Kind, path: &FieldPath, root: &Value) -> Option<Side> {
    pack.covered_fields(kind).find_map(|(action, from)| {
        let to = action.relocated()?.destination(from);
        (path.is_within(from) || path.is_within(&to)).then(|| side_of(pack, kind, action, from, root))?
    })
}
