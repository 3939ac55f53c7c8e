//! AdmissionReview v1 on the wire.
//!
//! Objects stay plain JSON. A patch must apply to the very bytes that the API server sent, and a typed
//! round trip would drop or add fields.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::Finding;
use crate::object::{Object, text};
use crate::text::one_line;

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
    #[serde(default)]
    pub object: Value,
    #[serde(default)]
    pub old_object: Value,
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
    /// The object that the request is about. A deletion has only the old one.
    pub fn subject(&self) -> &Value {
        if self.operation == Operation::Delete { &self.old_object } else { &self.object }
    }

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

#[derive(Debug, Default)]
pub struct Verdict {
    pub refusal: Option<String>,
    /// What the request's object should become.
    pub object: Option<Value>,
    pub warnings: Vec<String>,
    /// Behind the refusal or the warnings; for metrics and logs.
    pub findings: Vec<Finding>,
}

impl Verdict {
    pub fn deny(message: impl Into<String>) -> Self {
        Self { refusal: Some(message.into()), ..Self::default() }
    }

    pub fn deny_for(object: &Value, findings: Vec<Finding>) -> Self {
        let reasons = findings.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        Self { findings, ..Self::deny(format!("{}: {reasons}", object.title())) }
    }

    pub fn patch(&self, request: &Request) -> json_patch::Patch {
        self.object.as_ref().map(|object| json_patch::diff(&request.object, object)).unwrap_or_default()
    }

    pub fn to_review(&self, request: &Request) -> Value {
        let mut response = json!({"uid": request.uid, "allowed": self.refusal.is_none()});
        if let Some(message) = &self.refusal {
            response["status"] = json!({"code": 400, "message": message});
        }
        if !self.warnings.is_empty() {
            // Warnings travel as HTTP headers.
            response["warnings"] = self.warnings.iter().map(|warning| one_line(warning)).collect();
        }
        let patch = self.patch(request);
        if !patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = json!(k8s_openapi::ByteString(json!(patch).to_string().into_bytes()));
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

/// A finding in the few characters that a warning may take: where, and what to write.
pub fn warning(prefix: &str, finding: &Finding) -> String {
    match finding.severity {
        crate::Severity::Note => format!("{prefix}{}: {}", finding.path, finding.fix),
        _ => format!("{prefix}{finding}"),
    }
}
