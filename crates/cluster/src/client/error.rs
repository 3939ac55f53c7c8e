//! The errors of a request to the API server, classified by how the caller can react.

use linode_migrate_core::base::{one_line, redact_api_error, redact_values_of};
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The object is no longer as it was read. Read it again.
    #[error("the object keeps changing: {0}")]
    Outdated(String),
    /// HTTP 404.
    #[error("not found: {0}")]
    Missing(String),
    /// HTTP 410: a list's continue token or a watch's `resourceVersion` is too old.
    #[error("the list expired: {0}")]
    Expired(String),
    /// The request was rejected, for example by RBAC, validation or a webhook.
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// No usable response, HTTP 429 or 5xx. A retry may succeed.
    #[error("{0}")]
    Unavailable(String),
}

impl ApiError {
    /// Removes the object's values from the message, where a webhook or a policy may have quoted them.
    pub(super) fn redacted(mut self, object: &Value) -> Self {
        let (Self::Outdated(message)
        | Self::Missing(message)
        | Self::Expired(message)
        | Self::Refused { message, .. }
        | Self::Unavailable(message)) = &mut self;
        *message = redact_values_of(object, message);
        self
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            return Self::Unavailable(format!(
                "the API server cannot be reached: {:#}",
                anyhow::Error::from(error)
            ));
        };
        let message = one_line(&redact_api_error(&status.message));
        match status.code {
            404 => Self::Missing(message),
            409 => Self::Outdated(message),
            410 => Self::Expired(message),
            429 | 500.. => Self::Unavailable(message),
            code => Self::Refused { code, message },
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Refused { code: 400, message: error.to_string() }
    }
}

/// Turns a 404 into None.
pub(super) fn none_if_missing(answer: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match answer {
        Ok(object) => Ok(Some(object)),
        Err(ApiError::Missing(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
