//! The *handover*: moving a live resource from its old object to a *successor* of the new kind, and back. The old
//! object then stays as a paused *alias*, whose edits are forwarded. A *source* is a tool that keeps applying an
//! object. A *mark* is our annotation that holds the state, the *pack* holds the migration rules, and a *finding* is a
//! problem for the user.
//!
//! The caller reads the objects into a [`HandoverInput`], gets one [`Step`] from [`next`], makes its write, and
//! repeats. Each write is conditional on the version read. So a killed run resumes without a journal, and two runs
//! cannot choose differently. Uses `engine` and below.

mod alias_edits;
mod attachments;
mod auto_filled;
mod checks;
mod comparison;
mod complaint;
mod composite;
mod composition;
mod copy_back;
mod declaration;
mod digests;
mod forward;
mod helm;
mod helm_record;
mod manifest;
mod marks;
mod mirror;
mod observation;
mod old_names;
mod pause;
mod prediction;
mod protection;
mod reconstruction;
mod request;
mod rescue;
mod settings;
mod steps;
mod successor;
mod summary;
mod trial;
mod undo;
mod usages;

#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::attachments::{published_reference, secret_reference, store_name};
pub use self::auto_filled::{carried_settings, values_missing_from_manifest};
pub use self::checks::{is_about_deletion, objects_with_same_id};
pub use self::comparison::{Difference, differences};
pub use self::complaint::{ProviderError, downgrade_advice, provider_config, redact_condition_messages};
pub use self::composite::{ComposedObject, Fault, second_object_finding};
pub use self::composition::Composition;
pub use self::declaration::{declaring_method, is_declared, replaces_whole_object};
pub use self::helm::{unapplied_values, unsent_changes};
pub use self::helm_record::{Revision, helm_release};
pub use self::manifest::Manifest;
pub use self::marks::{Handover, Link, Phase, is_active_successor, is_forwarding, is_handed_over};
pub use self::mirror::{alias_status_patch, not_forwarded_condition, write_failed_finding};
pub use self::old_names::names_only_old_kind;
pub use self::pause::without_handover_pause;
pub use self::prediction::{is_deferred, predict_next_step};
pub use self::protection::{
    add_prune_exemptions, is_protected, overrides_argo_cd_exemption, prune_exemptions_patch,
};
pub use self::request::{EffectiveRequest, inputs};
pub use self::rescue::{has_hanging_deletion, recreated_alias, rescue_write};
pub use self::steps::next;
pub use self::successor::request_observation;
pub use self::summary::summary;
pub use self::trial::{Trial, TrialResult, is_trial_copy, remove_copy, unpause_copy};
pub use self::undo::left_unmanaged_finding;
pub use self::usages::{USAGE_CRDS, is_usage_copy, is_usage_of, usage_copy};
use crate::base::{ObjectKey, Write};
use crate::findings::Finding;
use crate::rules::{Pack, Succession};

/// Who asks for the next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Actor {
    /// Our in-cluster server, which forwards the edits of aliases. It cannot read Secrets or Usages, so it never hands
    /// over an existing resource.
    Controller,
    /// The `migrate` command.
    Migrator,
    /// The `rollback` command.
    Rollback,
}

/// Everything that the next step depends on. Read the successor before the old object.
#[derive(Clone, Copy)]
pub struct HandoverInput<'a> {
    pub pack: &'a Pack,
    /// The old kind, the new kind, and the pack's rules for replacing one with the other.
    pub succession: Succession<'a>,
    pub actor: Actor,
    pub old: &'a Value,
    /// The new-kind object with the old object's name. It may be someone else's.
    pub successor: Option<&'a Value>,
    /// The connection Secret's metadata.
    pub secret: Option<&'a Value>,
    /// The metadata of the Secrets that either object wrote under an earlier Secret name.
    pub earlier_secrets: &'a [Value],
    /// The `StoreConfig` that `publishConnectionDetailsTo` names.
    pub store: Option<&'a Value>,
    /// The metadata of the Secret that is published through `store`, if the store is this cluster.
    pub published_secret: Option<&'a Value>,
    /// The Crossplane Usages that name either object.
    pub usages: &'a [Value],
    /// The `forProvider` fields that the new kind has.
    pub new_kind_settings: &'a [String],
    /// The `forProvider` fields that the old kind has. Empty when any is allowed.
    pub old_kind_settings: &'a [String],
    /// Other objects that manage the same live resource.
    pub objects_with_same_id: &'a [ObjectKey],
    /// The admission rules that name the old kind and not the new.
    pub admission_rules_for_old_kind: &'a [ObjectKey],
    /// The revisions of the old objects' Helm releases, where these credentials may read them.
    pub helm_revisions: &'a [Revision],
    /// The new provider's CRDs are in place.
    pub is_provider_upgraded: bool,
    /// The old kind's CRD is being deleted.
    pub crd_terminating: bool,
    /// The timeout for the provider to observe the successor has expired.
    pub observation_timed_out: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Do(Move, Write),
    Wait(Awaited),
    /// No step is possible until a person acts.
    Blocked(Vec<Finding>),
    Done(SettledState),
}

/// What a step's write is for. `reason_and_description` has a sentence for each variant.
#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    PauseOldObject,
    Relink,
    CreateSuccessor,
    Confirm,
    /// Starts to undo the handover, for these reasons.
    Abandon(Vec<Finding>),
    GiveSecret,
    RetargetUsage,
    CopyUsage,
    RemoveUsageCopy,
    Activate,
    Complete,
    UpdateAlias,
    Forward,
    /// Copies a direct edit of the successor to the alias.
    CopyBack,
    /// Makes the successor follow the alias again, because its source has gone back to the old kind.
    ResumeForwarding,
    GiveUpFieldOwnership,
    StopForwarding,
    BeginRollback,
    Deactivate,
    RemoveSuccessor,
    RestoreOldObject,
}

impl Move {
    /// Whether the move begins or ends a phase of the handover, or forwards an edit. Only those get an Event.
    pub fn is_milestone(&self) -> bool {
        matches!(
            self,
            Self::PauseOldObject
                | Self::Relink
                | Self::Complete
                | Self::Forward
                | Self::ResumeForwarding
                | Self::StopForwarding
                | Self::RestoreOldObject
        )
    }

    /// The `reason` of the Event that records the move.
    pub fn event_reason(&self) -> &'static str {
        let (reason, _) = self.reason_and_description();
        reason
    }

    /// What the move does, for logs and plans.
    pub fn description(&self) -> &'static str {
        let (_, description) = self.reason_and_description();
        description
    }

    fn reason_and_description(&self) -> (&'static str, &'static str) {
        match self {
            Self::PauseOldObject => ("Claimed", "pause the old object"),
            Self::Relink => ("Relinked", "link the old object to the existing new one"),
            Self::CreateSuccessor => ("SuccessorCreated", "create the new object, observe-only"),
            Self::Confirm => ("Confirmed", "confirm the new object"),
            Self::Abandon(_) => ("Abandoned", "undo the handover"),
            Self::GiveSecret => ("SecretMoved", "move the connection Secret"),
            Self::RetargetUsage => ("UsageRetargeted", "retarget a Usage"),
            Self::CopyUsage => ("UsageCopied", "protect the new object with a copy of a declared Usage"),
            Self::RemoveUsageCopy => ("UsageCopyRemoved", "remove our copy of a Usage"),
            Self::ResumeForwarding => ("Reclaimed", "forward again, as the source has the old kind"),
            Self::Activate => ("Activated", "let the new object manage it"),
            Self::Complete => ("HandedOver", "keep the old object as a way to edit it"),
            Self::UpdateAlias => ("AliasUpdated", "keep the old object paused and identified"),
            Self::Forward => ("Forwarded", "pass an edit on to the new object"),
            Self::CopyBack => ("CopiedBack", "copy an edit of the new object to the old one"),
            Self::GiveUpFieldOwnership => ("Disowned", "give up field ownership"),
            Self::StopForwarding => ("Released", "stop forwarding"),
            Self::BeginRollback => ("RollingBack", "begin to give control back"),
            Self::Deactivate => ("Deactivated", "make the new object observe-only"),
            Self::RemoveSuccessor => ("SuccessorRemoved", "remove the observe-only new object"),
            Self::RestoreOldObject => ("Restored", "give control back to the old object"),
        }
    }
}

/// What has to happen before the next step: an upgrade or downgrade of the provider, a run of `migrate`, or a
/// reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    Upgrade,
    Downgrade,
    Migrator,
    /// The provider has to observe the successor, or finish with it.
    Provider,
}

/// The states in which nothing is left to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettledState {
    /// The old object manages the live resource itself.
    NotHandedOver,
    Forwarding,
    /// The alias forwards nothing, because a source declares the successor or the successor is gone.
    Released,
}

/// A successor that we created, with our annotation on it. None if it is missing or someone else created it.
type LinkedSuccessor<'a> = Option<(&'a Value, &'a Link)>;

/// The step that pauses the old object and writes `mark`, with its phase set to `phase`, to its annotation.
fn write_mark(world: &HandoverInput<'_>, action: Move, mark: &Handover, phase: Phase) -> Step {
    Step::Do(action, Write::patch(world.old, mark.patch_for_phase(phase)))
}
