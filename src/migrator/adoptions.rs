//! Successors that a Helm release adopted while the server was not there to see it.

use std::pin::pin;

use futures::TryStreamExt;

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::base::Object;
use crate::base::names::{PREDECESSOR, TOOL};
use crate::cluster::ApiError;
use crate::handover::{helm_adoption, is_declared};
use crate::rules::Kind;

const STEP: &str = "apply the manifest that its Helm release adopted it with";

impl Migrator {
    /// Reports them as pending, or sends each its manifest.
    pub(super) async fn catch_up_with_helm(
        &self,
        kind: &Kind,
        send: bool,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let mut successors = pin!(self.objects(kind));
        while let Some(successor) = successors.try_next().await? {
            if successor.annotation(PREDECESSOR).is_none() || is_declared(&successor) {
                continue;
            }
            let manifest = match self.cluster.released_manifest(&successor).await {
                Err(ApiError::Refused { code: 403, .. }) => {
                    report.notes.push(format!(
                        "Helm releases with a {} were not checked: these credentials may not list their Secrets. \
                         `{TOOL} plan` with your own does that.",
                        kind.name
                    ));
                    break;
                }
                manifest => manifest?,
            };
            let Some(manifest) = manifest.filter(|it| helm_adoption(it, &successor).is_some()) else {
                continue;
            };
            let (state, step) = if send {
                self.cluster.adopt(&manifest).await?;
                (State::Converted, STEP.to_owned())
            } else {
                (State::Pending, format!("next, `{TOOL} migrate` will {STEP}"))
            };
            report.add(Entry { steps: vec![step], ..Entry::new(&successor, state) });
        }
        Ok(())
    }
}
