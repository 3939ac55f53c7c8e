//! A finding is one problem in an object, with its place, severity and fix. A source is whatever keeps applying an
//! object, such as a Helm release. A handover moves a live resource from an old object to one of the new kind.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::Location;
use crate::base::names::ACCEPT;

/// How much attention a finding needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    /// Converted, and the meaning is the same.
    Note,
    /// Converted, and something is lost or worth checking.
    Warning,
    /// Not converted: a person has to decide.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// The findings that some code treats differently. Code branches on these, and never on rule ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Other,
    /// The field no longer exists, as opposed to having changed its form.
    RemovedField,
    /// A value that was reshaped into a typed object lacks some of that object's members.
    MissingMembers,
    /// A manifest has no external name, so it does not say which live resource it stands for.
    NoExternalName,
    /// A source still applies a field with its old type, such as a map for a list, or still applies the old kind.
    SourceSendsOldType,
    /// A source still sets a field that the upgrade removes or moves.
    SourceSetsRemovedField,
    /// A source and the stored object differ in a way that no conversion fixes.
    SourceDiffers,
    /// The finding is about the change of kind itself.
    Replaced,
    /// Another object names the old kind, and has to name the new one too.
    OldKindNamed,
    /// The caller's credentials lack the permission for a check.
    CheckForbidden,
    /// An Argo CD or Flux application lacks a setting that it needs during the upgrade.
    AppSetting,
    /// The user has put off the handover of this object.
    HandoverDeferred,
}

impl Topic {
    /// Whether the message names a source or another object, which the object's own name would not identify.
    pub fn names_another_object(self) -> bool {
        matches!(self, Self::SourceDiffers | Self::OldKindNamed)
    }

    pub fn is_about_a_source(self) -> bool {
        matches!(self, Self::SourceSendsOldType | Self::SourceSetsRemovedField | Self::SourceDiffers)
    }
}

/// One thing that is wrong, where, and what to write instead.
///
/// It serializes as `rule`, `path`, `severity`, `message` and `fix`, and displays as the last two.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    #[doc(hidden)]
    pub rule: String,
    #[doc(hidden)]
    pub path: Location,
    #[doc(hidden)]
    pub severity: Severity,
    #[doc(hidden)]
    pub message: String,
    #[doc(hidden)]
    pub fix: String,
    #[serde(skip)]
    #[doc(hidden)]
    pub topic: Topic,
    /// The value was already in the stored object, so the write under review did not introduce it.
    #[serde(skip)]
    #[doc(hidden)]
    pub preexisting: bool,
}

impl Finding {
    pub fn new(
        severity: Severity,
        rule: &str,
        path: Location,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            rule: rule.to_owned(),
            path,
            severity,
            message: message.into(),
            fix: fix.into(),
            topic: Topic::Other,
            preexisting: false,
        }
    }

    /// How much attention it needs.
    #[must_use]
    pub fn severity(&self) -> Severity {
        self.severity
    }

    pub fn error(rule: &str, path: Location, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Error, rule, path, message, fix)
    }

    /// An error that blocks the object until the user accepts the rule `id`. `if_accepted` says what accepting does.
    pub fn needing_acceptance(
        id: &str,
        path: Location,
        message: String,
        fix: &str,
        if_accepted: &str,
    ) -> Self {
        let fix = format!(
            "{fix} To {if_accepted}, pass `--accept {id}` (in a cluster, the annotation `{ACCEPT}: {id}`)."
        );
        Self::error(id, path, message, fix)
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn with_topic(self, topic: Topic) -> Self {
        Self { topic, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.message, self.fix)
    }
}
