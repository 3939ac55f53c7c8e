//! What every part of a conversion needs to know.

use serde_json::Value;

use super::mentions;
use crate::base::names::ACCEPT;
use crate::base::{Location, inline_str, join};
use crate::engine::Finding;
use crate::rules::{Kind, Pack};

/// The decision that values which only exist at run time have the new form already.
pub const UNCHECKED_VALUE: &str = "unchecked-value";

const UNKNOWN_KIND: &str = "unknown-kind";

pub const CHECK_RENDERED: &str = "Run `check` on the rendered output.";

#[derive(Clone)]
pub struct Context<'a> {
    pub pack: &'a Pack,
    pub accepted: Vec<String>,
    /// Whether a string such as `${a.b}` stands for an expression of HCL.
    pub(super) in_hcl: bool,
}

impl<'a> Context<'a> {
    pub fn new(pack: &'a Pack) -> Self {
        Self { pack, accepted: Vec::new(), in_hcl: false }
    }

    fn decisions(&self) -> impl Iterator<Item = &str> {
        self.pack.decisions().chain([UNCHECKED_VALUE])
    }

    pub fn accepting(&self, ids: impl IntoIterator<Item = String>) -> Result<Self, String> {
        let mut context = self.clone();
        for id in ids {
            if !self.decisions().any(|known| known == id) {
                return Err(format!(
                    "there is no decision {id:?} to accept; choose from: {}",
                    join(self.decisions())
                ));
            }
            context.accepted.push(id);
        }
        Ok(context)
    }

    /// With the decisions in the object's annotation, which hold for all that it embeds.
    pub(super) fn for_object(&self, object: &Value) -> Self {
        self.with_those(|id| self.pack.accepts(object, id))
    }

    /// With the decisions that any line of the text accepts.
    pub(super) fn for_text(&self, text: &str) -> Self {
        // Where the group is only presumed, a doubt about a value is one doubt too many to report.
        let is_presumed = !mentions::names_any_group(self.pack, text);
        let lines: Vec<_> = text.lines().filter(|line| line.contains(ACCEPT)).collect();
        self.with_those(|id| {
            (is_presumed && id == UNCHECKED_VALUE) || lines.iter().any(|line| line.contains(id))
        })
    }

    pub(super) fn with_those(&self, is_accepted: impl Fn(&str) -> bool) -> Self {
        let mut context = self.clone();
        context.accepted.extend(self.decisions().filter(|id| is_accepted(id)).map(str::to_owned));
        context
    }

    pub(super) fn accepts(&self, decision: &str) -> bool {
        self.accepted.iter().any(|id| id == decision)
    }

    /// Stops at something that cannot be seen from here, until the user vouches for it.
    pub(super) fn unchecked(&self, at: Location, message: String, fix: &str) -> Option<Finding> {
        let fix = format!("{fix} Then confirm that with `--accept {UNCHECKED_VALUE}`.");
        (!self.accepts(UNCHECKED_VALUE)).then(|| Finding::error(UNCHECKED_VALUE, at, message, fix))
    }

    /// For an object of `group` whose kind a template fills in.
    pub(super) fn computed_kind(&self, group: &str) -> Option<Finding> {
        self.pack.groups().find(|kind| kind.group == group)?;
        let message = format!("The kind is computed, and kinds in {group} changed.");
        self.unchecked(Location::from_keys(&["kind"]), message, CHECK_RENDERED)
    }

    /// For a kind that the new provider does not serve, and that no rule replaces.
    pub(super) fn unknown_kind(&self, group: &str, name: &str) -> Option<Finding> {
        (!name.is_empty() && self.pack.lacks(group, name.strip_suffix("List").unwrap_or(name))).then(|| {
            let message = format!("The new provider has no kind {} in {group}.", inline_str(name));
            let fix = "Nothing converts it, and nothing will manage its live resource. Correct the kind, or \
                       move the resource elsewhere before the upgrade.";
            Finding::error(UNKNOWN_KIND, Location::from_keys(&["kind"]), message, fix)
        })
    }

    /// The kinds that a piece of code names together with their group.
    pub(super) fn kinds_named_in(&self, text: &str) -> Vec<&'a Kind> {
        mentions::kinds_in(self.pack, text)
    }
}
