//! The failures that a test can switch on in the fake cloud. Their messages are those of the real provider.

use std::collections::{BTreeMap, BTreeSet};

use super::Side;
use super::cloud::Request;

/// A fake root password, which the provider's error quotes. Tests check that our output never repeats it.
pub const CANARY: &str = "canary-9f3k2";

#[derive(Default)]
pub struct Faults {
    /// Makes the provider fail on the v2 kinds, because its Go type for `updates` does not fit Terraform's. The real
    /// old provider has that bug, and so has a new one that does not convert its lists of one. It is off by default,
    /// so that tests can have working v2 databases.
    pub cannot_decode: bool,
    /// The provider configs whose token Linode refuses.
    pub bad_tokens: BTreeSet<String>,
    /// Every call gets a 429, and is retried in silence until this is false again.
    pub is_rate_limited: bool,
    /// The error for each call about the database with that ID.
    pub errors: BTreeMap<String, String>,
    /// Disables Crossplane's management policies. Takes effect when the provider starts.
    pub has_policies_off: bool,
}

impl Faults {
    pub(super) fn fails_to_decode(&self, request: &Request) -> bool {
        self.cannot_decode && request.kind.ends_with("v2")
    }

    /// The error that comes before any call to Linode.
    pub(super) fn on_connect(&self, request: &Request) -> Option<String> {
        let has_list =
            [&request.for_provider, &request.init_provider].iter().any(|spec| spec["updates"].is_array());
        (self.fails_to_decode(request) && has_list).then(|| {
            r#"cannot construct tf value from json: AttributeName("updates"): invalid JSON, expected "{", got "[""#.to_owned()
        })
    }

    pub(super) fn on_call(&self, request: &Request) -> Option<String> {
        if self.bad_tokens.contains(&request.provider_config) {
            return Some(
                "cannot read resource: Failed to refresh the Database: [401] Invalid Token".to_owned(),
            );
        }
        self.errors.get(&request.id).cloned()
    }

    /// The error after Linode has answered with a database.
    pub(super) fn on_observation(&self, request: &Request, side: Side) -> Option<String> {
        let cause = match side {
            Side::Before => r#"ReadString: expects " or n, but found 1"#,
            Side::After | Side::Objects => "decode slice: expect [ or n, but found {",
        };
        self.fails_to_decode(request).then(|| {
            format!(
                r#"could not set observation: {cause}, error found in #10 byte of ...|"updates":{{"day_of_w|..., bigger context ...|"root_password":"{CANARY}","updates":{{"day_of_week":1|..."#
            )
        })
    }
}
