//! Decides the answers of the admission and conversion webhooks, with no I/O.
//!
//! [`Subject::of`] classifies an admission request, and [`RequiredReads::of`] lists what the server must read from the
//! cluster for it. Then [`decide`] converts the object, runs the checks that can deny the request, and returns the
//! answer.

mod aliases;
mod cel;
mod compositions;
mod conversion;
mod crds;
mod decide;
mod duplicates;
mod field_conditions;
mod fields;
mod gate;
mod guard_conditions;
mod guards;
mod known;
mod marks;
mod needs;
mod previews;
pub mod registration;
mod releases;
mod review;
mod size_limits;
mod source_manifests;
pub mod sources;
mod subject;

#[cfg(test)]
mod tests;

pub use self::conversion::ConversionReview;
pub use self::decide::{PROBE_ANSWER, decide};
pub use self::gate::{Gate, reason_against_downgrade, reasons_against_upgrade};
pub use self::known::{AdmissionContext, ClusterCache, FreshReads, RemovedFields};
pub use self::needs::RequiredReads;
pub use self::review::{Hook, Request, Review, Verdict};
pub use self::subject::Subject;
