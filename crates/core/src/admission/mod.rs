//! What the webhooks answer.
//!
//! A review is one pass. [`Subject::of`] says what the request is about, and [`Needs::of`] what the server has to read
//! for it. Then [`decide`] converts, guards and answers.

mod aliases;
mod compositions;
mod conversion;
mod crds;
mod decide;
mod fields;
mod gate;
mod guards;
mod known;
mod marks;
mod needs;
mod previews;
pub mod registration;
mod releases;
mod review;
mod size_limits;
pub mod sources;
mod subject;

#[cfg(test)]
mod tests;

pub use self::conversion::ConversionReview;
pub use self::decide::{PROBE_ANSWER, decide};
pub use self::gate::{Gate, against_downgrade, against_upgrade};
pub use self::known::{Admission, ClusterCache, FreshReads, RemovedFields};
pub use self::needs::Needs;
pub use self::review::{Hook, Request, Review, Verdict};
pub use self::subject::Subject;
