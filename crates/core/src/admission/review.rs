//! The request and response types of `AdmissionReview` v1, and `Verdict`, from which a response is built.
//!
//! Objects stay plain JSON. A patch must apply to the very bytes that the API server sent, and a typed
//! round trip would drop or add fields.

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::{Patch, PatchOperation};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::base::{Object, one_line, text};
use crate::findings::{Finding, Severity};

/// The prefix of a warning about a change that has not taken effect yet.
pub const UPCOMING: &str = "after the provider upgrade, ";

/// Which of our two admission webhooks was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Mutate,
    Validate,
}

#[derive(Debug, Deserialize)]
pub struct Review {
    pub request: Request,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    pub operation: Operation,
    #[serde(default)]
    pub sub_resource: String,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    options: Value,
    /// The object as the write proposes it. Null for a deletion.
    #[serde(default, deserialize_with = "object_or_null")]
    pub object: Value,
    /// The stored object, before this write. Null for a create.
    #[serde(default, deserialize_with = "object_or_null")]
    pub old_object: Value,
}

fn object_or_null<'de, D: Deserializer<'de>>(input: D) -> Result<Value, D::Error> {
    Ok(Option::<Map<String, Value>>::deserialize(input)?.into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Request {
    /// The object that the request is about. A deletion has only the stored one.
    pub fn reviewed_object(&self) -> &Value {
        if self.operation == Operation::Delete { &self.old_object } else { &self.object }
    }

    /// `old_object`, or None for a create.
    pub fn stored(&self) -> Option<&Value> {
        self.old_object.is_object().then_some(&self.old_object)
    }

    pub fn field_manager(&self) -> &str {
        text(&self.options["fieldManager"])
    }

    pub fn writes_status(&self) -> bool {
        self.sub_resource == "status"
    }
}

/// The outcome of a review. The default allows the request unchanged.
#[derive(Debug, Default)]
pub struct Verdict {
    pub refusal: Option<String>,
    /// What the request's object should become.
    pub object: Option<Value>,
    pub warnings: Vec<String>,
    /// The findings that caused the refusal or the warnings, for metrics and logs.
    pub findings: Vec<Finding>,
}

impl Verdict {
    pub fn deny(message: impl Into<String>) -> Self {
        Self { refusal: Some(message.into()), ..Self::default() }
    }

    /// The answer when the caches may be stale. As if the server were down, mutation changes nothing and validation
    /// refuses.
    pub fn for_stale_cache(hook: Hook, request: &Request) -> Self {
        // An object of the core group is a Helm release record, whose webhook also fails open.
        if hook == Hook::Mutate || request.reviewed_object().group().is_empty() {
            return Self::default();
        }
        Self::deny(format!(
            "{}: the webhook cannot reach the API server to confirm its view of the cluster. Try again.",
            request.reviewed_object().key()
        ))
    }

    pub fn deny_with_findings(object: &Value, findings: Vec<Finding>) -> Self {
        let reasons = findings.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        Self { findings, ..Self::deny(format!("{}: {reasons}", object.key())) }
    }

    pub fn to_review<'a>(&self, request: &'a Request) -> Answer<'a> {
        let patch = self.patch(request);
        let response = Response {
            uid: &request.uid,
            allowed: self.refusal.is_none(),
            status: self.refusal.as_ref().map(|message| json!({"code": 400, "message": message})),
            // Warnings travel as HTTP headers.
            warnings: self.warnings.iter().map(|warning| one_line(warning)).collect(),
            patch_type: patch.is_some().then_some("JSONPatch"),
            patch,
        };
        Answer { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response }
    }

    /// The JSON patch from the request's object to the verdict's. None if nothing changes.
    fn patch(&self, request: &Request) -> Option<Vec<PatchOperation>> {
        let Patch(operations) = json_patch::diff(&request.object, self.object.as_ref()?);
        if operations.is_empty() { None } else { Some(operations) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

impl Answer<'_> {
    pub fn has_patch(&self) -> bool {
        self.response.patch.is_some()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_base64")]
    patch: Option<Vec<PatchOperation>>,
}

fn as_base64<S: Serializer>(patch: impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(serde_json::to_vec(&patch).map_err(S::Error::custom)?))
}

/// The text of an admission warning, which has to be short. A finding (one problem in an object) of severity `Note`
/// gives only its path and its fix.
pub fn warning(finding: &Finding) -> String {
    match finding.severity {
        Severity::Note => format!("{}: {}", finding.path, finding.fix),
        _ => finding.to_string(),
    }
}

/// The warning for a finding that applies only once the provider is upgraded.
pub fn upcoming_warning(finding: &Finding) -> String {
    format!("{UPCOMING}{}", warning(finding))
}
