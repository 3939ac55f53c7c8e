//! The settings of one conversion: the pack (the conversion rules), and the decisions that the user has accepted.
//! A decision is the id of a rule or finding that stops a conversion until the user accepts it: with `--accept`, with
//! an annotation, or in the decisions file, whose entries are in `pack.user_decisions`.

use serde_json::Value;

use super::mentions;
use crate::base::names::ACCEPT;
use crate::base::{Location, Object, escaped_scalar};
use crate::findings::Finding;
use crate::findings::registry::{DEFER, UNCHECKED_VALUE, UNKNOWN_KIND};
use crate::rules::{Kind, Pack, PackError};

pub const CHECK_RENDERED: &str = "Run `check` on the rendered output.";

#[derive(Clone)]
pub struct Context<'a> {
    pub pack: &'a Pack,
    /// The ids of the accepted decisions.
    pub accepted: Vec<String>,
    /// Whether a string such as `${a.b}` stands for an expression of HCL.
    pub(super) in_hcl: bool,
    /// Inside a Composition, the kinds that it composes. Code in any step can read their fields.
    pub(super) composed_kinds: Vec<&'a Kind>,
}

impl<'a> Context<'a> {
    pub fn new(pack: &'a Pack) -> Self {
        Self { pack, accepted: Vec::new(), in_hcl: false, composed_kinds: Vec::new() }
    }

    /// A copy that also accepts `ids`. Fails on an id that the pack does not know.
    pub fn accepting(&self, ids: impl IntoIterator<Item = String>) -> Result<Self, PackError> {
        let mut context = self.clone();
        for id in ids {
            self.pack.check_decision(&id)?;
            context.accepted.push(id);
        }
        Ok(context)
    }

    /// A copy that also has the decisions accepted for `object`. They also apply to the objects embedded in it.
    pub(super) fn for_object(&self, object: &Value) -> Self {
        // A shortcut: only the object's annotation or the decisions file can accept anything for it.
        if object.annotation(ACCEPT).is_none() && self.pack.user_decisions.accepted.is_empty() {
            return self.clone();
        }
        self.with_accepted(|id| self.pack.accepts(object, id))
    }

    /// A copy that also has the decisions listed by an accept annotation on any line of the text.
    pub fn with_decisions_in_text(&self, text: &str) -> Self {
        let is_separator = |c: char| c.is_whitespace() || ",:=;\"'`\\()[]{}".contains(c);
        let mut listed_ids = Vec::new();
        for line in text.lines() {
            if let Some((_, list)) = line.split_once(ACCEPT) {
                listed_ids.extend(list.split(is_separator));
            }
        }
        // A text that names none of the pack's API groups is unlikely to be about its kinds. Accept `unchecked-value`
        // for it, so that a value that cannot be checked there is not reported.
        if !mentions::names_any_group(self.pack, text) {
            listed_ids.push(UNCHECKED_VALUE.id);
        }
        // A text is no object, so of the decisions file only the entries for every object apply.
        let no_object = Value::Null;
        self.with_accepted(|id| listed_ids.contains(&id) || self.pack.accepts(&no_object, id))
    }

    fn with_accepted(&self, is_accepted: impl Fn(&str) -> bool) -> Self {
        let mut context = self.clone();
        context.accepted.extend(self.pack.decision_ids().filter(|id| is_accepted(id)).map(str::to_owned));
        context
    }

    pub fn accepts(&self, decision: &str) -> bool {
        self.accepted.iter().any(|id| id == decision)
    }

    /// Whether the kind is replaced by a new kind, and the user has chosen to leave the object unconverted for now.
    pub(super) fn defers(&self, kind: &Kind) -> bool {
        self.accepts(DEFER.id) && self.pack.succession_from(kind).is_some()
    }

    /// An error for a value that cannot be checked. None once the user accepts `unchecked-value`.
    pub(super) fn unchecked_value_error(&self, at: Location, message: String, fix: &str) -> Option<Finding> {
        if self.accepts(UNCHECKED_VALUE.id) {
            return None;
        }
        let fix = format!("{fix} Then confirm that with `--accept {UNCHECKED_VALUE}`.");
        Some(UNCHECKED_VALUE.finding(at, message, fix))
    }

    /// The finding for an object whose kind a template fills in. None if the pack has no kinds in `group`.
    pub(super) fn computed_kind_error(&self, group: &str) -> Option<Finding> {
        if !self.pack.one_kind_per_api_version().any(|kind| kind.group == group) {
            return None;
        }
        let message = format!("The kind is computed, and kinds in {group} changed.");
        self.unchecked_value_error(Location::from_keys(&["kind"]), message, CHECK_RENDERED)
    }

    /// The finding for a kind that the new provider does not serve, and that no rule replaces.
    pub(super) fn unknown_kind_finding(&self, group: &str, name: &str) -> Option<Finding> {
        let item_kind = name.strip_suffix("List").unwrap_or(name);
        if name.is_empty() || !self.pack.is_unknown_kind(group, item_kind) {
            return None;
        }
        let message = format!("The new provider has no kind {} in {group}.", escaped_scalar(name));
        let fix = "Nothing converts it, and nothing will manage its live resource. Correct the kind, or \
                       move the resource elsewhere before the upgrade.";
        Some(UNKNOWN_KIND.finding(Location::from_keys(&["kind"]), message, fix))
    }

    /// A quick filter: false if the text can have no finding. In a Composition, code can read a composed resource
    /// without naming its kind, so any `atProvider`, `forProvider` or `initProvider` counts too.
    pub(super) fn may_have_findings_in(&self, text: &str) -> bool {
        let in_composition = !self.composed_kinds.is_empty();
        mentions::may_need_conversion(self.pack, text) || (in_composition && text.contains("Provider"))
    }

    pub(super) fn kinds_named_in(&self, text: &str) -> Vec<&'a Kind> {
        mentions::kinds_in(self.pack, text)
    }
}
