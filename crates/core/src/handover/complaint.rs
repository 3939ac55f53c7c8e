//! Classifies the provider's error in an object's `Synced` condition, and turns it into a finding. The error can quote
//! Terraform's state, which has the root password. So it is matched against known phrases, and its text is never shown.

use serde_json::Value;

use crate::base::names::TOOL;
use crate::base::{
    ConditionStatus, EXTERNAL_NAME, Location, Managed, Object, annotation_location, escaped_scalar, text,
};
use crate::findings::Finding;
use crate::findings::registry::{
    BAD_TOKEN, CANNOT_MANAGE, NO_PROVIDER_CONFIG, NOT_OBSERVED, POLICIES_OFF, RATE_LIMITED, STALE_ID,
};
use crate::rules::Succession;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderError {
    /// The provider's types do not fit Terraform's, so it can observe nothing and records no ID that it creates.
    CannotDecode,
    /// The provider runs without `--enable-management-policies`, so it cannot just observe.
    PoliciesOff,
    NoProviderConfig,
    BadToken,
    /// Also covers an observation that has begun and not ended, because the provider retries a 429 without reporting
    /// it.
    RateLimited,
    /// The cloud has no resource with the object's external name.
    NotFound,
    Other,
}

pub const CANNOT_DECODE: &str = "could not set observation";

/// The first phrase in this list that a message contains decides. Decoding errors come first, as they can quote any
/// text.
const PHRASES: [(&str, ProviderError); 7] = [
    (CANNOT_DECODE, ProviderError::CannotDecode),
    ("cannot construct tf value from json", ProviderError::CannotDecode),
    ("the feature is not enabled", ProviderError::PoliciesOff),
    ("cannot get referenced ProviderConfig", ProviderError::NoProviderConfig),
    ("[401]", ProviderError::BadToken),
    ("[429]", ProviderError::RateLimited),
    ("external resource does not exist", ProviderError::NotFound),
];

/// The `Synced` reason that the provider sets on a paused object, without calling the cloud.
pub const RECONCILE_PAUSED: &str = "ReconcilePaused";

pub fn provider_config(object: &Value) -> &str {
    object["spec"]["providerConfigRef"]["name"].as_str().unwrap_or("default")
}

/// The advice for a provider release that cannot manage the live resources.
pub fn downgrade_advice() -> String {
    format!(
        "Go back to the earlier release: run `{TOOL} rollback --dry-run`, downgrade the provider, then run \
         `{TOOL} rollback`. Try the next release with `{TOOL} rehearse` first."
    )
}

impl ProviderError {
    /// Classifies the object's error. None if the object is in sync, is paused, or has not been reconciled yet.
    pub fn of(object: &Value) -> Option<Self> {
        let synced = object.condition("Synced");
        if synced.status != ConditionStatus::False || object.is_paused() {
            return None;
        }
        // The object is unpaused but still has the paused reason, so the provider's observation has not ended.
        if synced.reason == RECONCILE_PAUSED {
            return Some(Self::RateLimited);
        }
        Some(Self::in_message(synced.message))
    }

    fn in_message(message: &str) -> Self {
        for (phrase, complaint) in PHRASES {
            if message.contains(phrase) {
                return complaint;
            }
        }
        Self::Other
    }

    /// Whether the error may be temporary, so that the provider's own retries can clear it.
    pub fn may_be_temporary(self) -> bool {
        matches!(self, Self::RateLimited | Self::Other)
    }

    /// Whether the error affects every object of this provider.
    pub fn is_provider_wide(self) -> bool {
        matches!(self, Self::CannotDecode | Self::PoliciesOff)
    }

    fn summary(self) -> &'static str {
        match self {
            Self::CannotDecode => "The provider cannot decode what it reads.",
            Self::PoliciesOff => "The provider has management policies off.",
            Self::NoProviderConfig => "The provider does not find the ProviderConfig.",
            Self::BadToken => "The provider's token is refused.",
            Self::RateLimited => "The provider's requests are rate-limited.",
            Self::NotFound => "The provider finds nothing with this ID.",
            Self::Other => "The provider has left a message.",
        }
    }

    /// The finding to report. `object` is the new-kind object that has the error.
    pub fn finding(self, succession: Succession<'_>, object: &Value) -> Finding {
        let noun = &succession.replace.noun;
        let new = &succession.new.name;
        let id = escaped_scalar(object.external_name().unwrap_or_default());
        let config = escaped_scalar(provider_config(object));
        let at_config = || Location::from_keys(&["spec", "providerConfigRef"]);
        match self {
            Self::CannotDecode => CANNOT_MANAGE.finding(
                Location::from_keys(&["kind"]),
                format!("This release of the provider cannot manage the {noun}s: it fails to decode every {new}."),
                downgrade_advice(),
            ),
            Self::PoliciesOff => POLICIES_OFF.finding(
                Location::from_keys(&["spec", "managementPolicies"]),
                format!("The provider has management policies off, so it cannot look at a {noun} without managing it."),
                "Start it with `--enable-management-policies`, in its DeploymentRuntimeConfig. Then run the command again.",
            ),
            Self::NoProviderConfig => NO_PROVIDER_CONFIG.finding(
                at_config(),
                format!("The provider does not find the ProviderConfig {config}."),
                "Create it, then run the command again.",
            ),
            Self::BadToken => BAD_TOKEN.finding(
                at_config(),
                format!("The token of the ProviderConfig {config} is refused with 401."),
                format!("Put a valid token that may read {noun}s into its Secret, then run the command again."),
            ),
            Self::RateLimited => RATE_LIMITED.finding(
                at_config(),
                format!(
                    "The provider is running, and has not finished its look at the {noun}. It retries a 429 in silence, \
                     so the token of the ProviderConfig {config} is probably rate-limited."
                ),
                "Stop what else uses that token, or take fewer at a time with `--name`. For a look that is only slow, \
                 raise `--observe-timeout`.",
            ),
            Self::NotFound => STALE_ID.finding(
                annotation_location(EXTERNAL_NAME),
                format!("The provider finds no {noun} with the ID {id}."),
                format!("If the {noun} has a new ID, set {EXTERNAL_NAME} to that. If it is gone, delete this object."),
            ),
            Self::Other => NOT_OBSERVED.finding(
                annotation_location(EXTERNAL_NAME),
                format!("The provider fails to look at the {noun}. Its error is not shown here, as it can hold a password."),
                format!(
                    "Read it with `kubectl get events -n default --field-selector involvedObject.kind={new},\
                     involvedObject.name={}`, then run the command again.",
                    object.name()
                ),
            ),
        }
    }
}

/// Replaces each message in a provider's conditions with a fixed sentence, which cannot contain a password.
pub fn redact_condition_messages(conditions: &mut [Value]) {
    for message in conditions.iter_mut().filter_map(|condition| condition.get_mut("message")) {
        if !text(message).is_empty() {
            *message = ProviderError::in_message(text(message)).summary().into();
        }
    }
}
