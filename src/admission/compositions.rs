//! Updates of a Composition that would make its composites lose a live resource, and create another.

use serde_json::Value;

use super::guards::{listed, migrate_first};
use super::{Admission, Request, Verdict};
use crate::base::names::ACCEPT;
use crate::base::{Managed, Object};
use crate::handover::{Composition, is_forwarding, is_handed_over};
use crate::rules::{EARLY_SWITCH, Succession};

/// The refusal of a Composition's update, if it is refused.
pub fn guard(admission: &Admission<'_>, request: &Request) -> Option<Verdict> {
    let Admission { pack, known, not_following, .. } = admission;
    let (composition, earlier) = (&request.object, request.stored()?);
    let composite_type = &composition["spec"]["compositeTypeRef"];
    let follows = |owner: &Value| {
        owner.kind() == composite_type.kind()
            && owner.group() == composite_type.group()
            && !not_following.iter().any(|uid| owner["uid"] == *uid)
    };
    let refusal = |succession: Succession<'_>| {
        let [now, earlier] = [composition, earlier].map(|it| Composition::read(succession, it));
        let composed = || {
            known.of(succession.old).filter(|old| !old.is_deleting() && old.composite().is_some_and(follows))
        };
        let refuse = |objects: Vec<&Value>, why: &str, fix: String| {
            let (count, names) = listed(objects.iter().copied())?;
            let message = format!(
                "{}: it switches {} to {}, and {count} object(s) {why}: {names}. Their composites would lose them. {fix} \
                 If none of them follows this Composition, annotate it `{ACCEPT}: {EARLY_SWITCH}`.",
                composition.key(),
                succession.old.name,
                succession.new.name,
            );
            let composites = objects.into_iter().filter_map(Managed::composite).cloned().collect();
            Some(Verdict { composites, ..Verdict::deny(message) })
        };
        let is_renamed = |old: &&Value| {
            now.renames(&earlier, old.logical_name()) && (is_forwarding(old) || !is_handed_over(old))
        };
        let is_ahead = |old: &&Value| now.switches(&earlier, old.logical_name()) && !is_handed_over(old);
        let keep_name = "Keep each resource's name, by which a composite knows it.".to_owned();
        refuse(composed().filter(is_renamed).collect(), "get another logical name with it", keep_name)
            .or_else(|| {
                refuse(composed().filter(is_ahead).collect(), "are not handed over yet", migrate_first())
            })
    };
    pack.successions().filter(|_| !pack.accepts(composition, EARLY_SWITCH)).find_map(refusal)
}
