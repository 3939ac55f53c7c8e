//! What a conversion by hand leaves behind: an old value in a new field, or an old kind's field on its successor.
//!
//! These are only reported. Somebody wrote the new form here, and the live resource may have followed it.

use serde_json::Value;

use super::Finding;
use crate::base::{FieldPath, Location, inline_unless, is_sensitive_at};
use crate::rules::{Footprint, Kind, Pack, Refuse, Remove, Rewrite, Rule, Table, Values};

/// A place in a kind's spec at which something old can be left.
pub struct Slip<'a> {
    pub path: FieldPath,
    rule: &'a Rule,
    sign: Sign<'a>,
}

#[derive(Clone, Copy)]
enum Sign<'a> {
    OldName(&'a Table),
    OldSpelling(&'a Rewrite),
    Refused(&'a Refuse),
    Present(&'a Remove),
}

pub fn slips<'a>(pack: &'a Pack, kind: &'a Kind) -> Vec<Slip<'a>> {
    let own = pack.rules_for(kind).map(|rule| (rule, false));
    let predecessor = pack.succession_to(kind).into_iter().flat_map(|it| pack.rules_for(it.old));
    let predecessor = predecessor.filter(|rule| rule.since.is_none());
    let mut slips = Vec::new();
    for (rule, is_inherited) in own.chain(predecessor.map(|rule| (rule, true))) {
        let sign = match rule.action.footprint() {
            Footprint::Moved(rename) => rename.table.as_ref().map(|table| Sign::OldName(pack.table(table))),
            _ if !is_inherited => None,
            Footprint::Removed => rule.action.removed().map(Sign::Present),
            // Without `expected`, the old spelling still works.
            Footprint::Values(Values::Respelled) => {
                rule.action.respelled().filter(|it| it.expected.is_some()).map(Sign::OldSpelling)
            }
            Footprint::Values(Values::Refused(refuse)) => Some(Sign::Refused(refuse)),
            _ => None,
        };
        let Some(sign) = sign else { continue };
        for (_, path) in rule.paths.iter().filter(|(_, path)| !path.in_status()) {
            let path = rule.action.moved().map_or_else(|| path.clone(), |rename| path.sibling(&rename.to));
            slips.push(Slip { path, rule, sign });
        }
    }
    slips
}

pub fn leftovers(pack: &Pack, object: &Value) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for slip in pack.kind_of(object).into_iter().flat_map(|kind| slips(pack, kind)) {
        for (at, value) in slip.path.find(object) {
            if findings.iter().all(|earlier| earlier.path != at) {
                findings.extend(slip.judge(at, value));
            }
        }
    }
    findings
}

impl<'a> Slip<'a> {
    /// Every value that is left over here, if they can be listed.
    pub fn old_values(&self) -> Option<Vec<&'a String>> {
        let Sign::OldName(table) = self.sign else { return None };
        Some(table.keys().filter(|name| is_only_old(table, name)).collect())
    }

    /// Whether the field is wrong whatever it holds.
    pub fn is_removed(&self) -> bool {
        matches!(self.sign, Sign::Present(_))
    }

    pub fn judge(&self, at: Location, value: &Value) -> Option<Finding> {
        let show = |value: &Value| inline_unless(is_sensitive_at(&at), value);
        let (leaf, why, text) = (self.path.leaf(), &self.rule.why, value.as_str());
        let write = |new: &str| {
            (
                format!("{at} holds the old value {}: {why}.", show(value)),
                format!("Write `{leaf}: {}`.", show(&new.into())),
            )
        };
        let (message, fix) = match self.sign {
            Sign::OldName(table) => {
                write(table.get(text?).filter(|_| text.is_some_and(|it| is_only_old(table, it)))?)
            }
            Sign::OldSpelling(Rewrite { pattern, to, .. }) => {
                write(&Some(pattern.0.replace(text?, to)).filter(|new| Some(&**new) != text)?)
            }
            Sign::Refused(refuse) if refuse.pattern.0.is_match(text?) => {
                (format!("{at} is {}: {why}.", show(value)), refuse.instead.clone())
            }
            Sign::Refused(_) => return None,
            Sign::Present(remove) => {
                (format!("{at} is a field of the old kind: {why}."), format!("Delete it. {}", remove.instead))
            }
        };
        Some(Finding::error(&self.rule.id, at, message, fix))
    }
}

fn is_only_old(table: &Table, name: &str) -> bool {
    table.values().all(|new| new != name)
}
