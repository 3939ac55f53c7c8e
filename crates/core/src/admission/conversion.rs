//! Answers `ConversionReview` v1 for a kind that moves to a new API version, and validates writes to its old version.

use serde::Deserialize;
use serde_json::{Value, json};

use super::known::AdmissionContext;
use super::review::{Hook, Request, Verdict};
use crate::base::{Object, text};
use crate::change::Side;
use crate::engine::{Target, convert_version, convert_write};
use crate::rules::Kind;

#[derive(Deserialize)]
pub struct ConversionReview {
    pub request: ConversionRequest,
}

#[derive(Deserialize)]
pub struct ConversionRequest {
    pub uid: String,
    #[serde(rename = "desiredAPIVersion")]
    pub desired: String,
    objects: Vec<Value>,
}

impl AdmissionContext<'_> {
    /// Converts the review's objects. Both `Ok` and `Err` hold the `ConversionReview` to send back.
    pub fn convert(&self, ConversionReview { request }: &ConversionReview) -> Result<Value, Value> {
        let converted: Result<Vec<_>, _> =
            request.objects.iter().map(|object| self.convert_one(object, &request.desired)).collect();
        match converted {
            Ok(objects) => Ok(wrap_in_review(
                json!({"uid": request.uid, "result": {"status": "Success"}, "convertedObjects": objects}),
            )),
            Err(message) => Err(wrap_in_review(
                json!({"uid": request.uid, "result": {"status": "Failure", "message": message}}),
            )),
        }
    }

    pub fn convert_one(&self, object: &Value, desired: &str) -> Result<Value, String> {
        self.convert_to_version(object, desired).map_err(|why| format!("{}: {why}", object.key()))
    }

    fn convert_to_version(&self, object: &Value, desired: &str) -> Result<Value, String> {
        let mut versioned_kinds = self.pack.kinds_with_new_version().map(|(kind, _)| kind);
        let kind = versioned_kinds
            .find(|kind| kind.is_kind_of(object))
            .ok_or("the pack gives this kind no `newVersion`")?;
        let from = side_of_version(kind, text(&object["apiVersion"]))?;
        let to = side_of_version(kind, desired)?;
        if from == to {
            return Ok(object.clone());
        }
        let schemas =
            self.cache.crds.versions(kind).ok_or("no CRD with both versions was seen yet; try again")?;
        convert_version(self.pack, kind, schemas, object, to)
            .map_err(|error| format!("the annotation {error}"))
    }

    /// After the upgrade, denies a write to the old version that adds a value that cannot be converted. The new
    /// provider would never see that value, and a conversion webhook cannot deny a write.
    pub(super) fn review_old_version(&self, hook: Hook, kind: &Kind, request: &Request) -> Verdict {
        if hook == Hook::Mutate || self.cache.crds.side(self.pack, kind) != Some(Side::After) {
            return Verdict::default();
        }
        let target = Target::All(Side::After);
        let mut findings = convert_write(self.pack, &request.object, request.stored(), &target).findings;
        findings.retain(|finding| finding.is_error() && !finding.preexisting && !finding.path.in_status());
        if findings.is_empty() {
            Verdict::default()
        } else {
            Verdict::deny_with_findings(&request.object, findings)
        }
    }
}

fn wrap_in_review(response: Value) -> Value {
    let mut review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"});
    review["response"] = response;
    review
}

/// `Before` for the kind's old API version, and `After` for its new one.
fn side_of_version(kind: &Kind, api_version: &str) -> Result<Side, String> {
    if api_version == kind.api_version() {
        Ok(Side::Before)
    } else if kind.new_api_version().is_some_and(|new| new == api_version) {
        Ok(Side::After)
    } else {
        Err(format!("the pack does not know {api_version:?}"))
    }
}
