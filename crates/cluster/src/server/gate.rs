//! Reviews a change of the Crossplane Provider's package. Lists the stored objects to find reasons against the upgrade
//! or downgrade, and warns or refuses as `settings.gate` says. Such a change is rare, so nothing is cached.
//! The rule pack says which kinds change: a kind keeps its name and changes fields, or is replaced (a `Succession`).

use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use linode_migrate_core::admission::{Request, Verdict, reason_against_downgrade, reasons_against_upgrade};
use linode_migrate_core::change::Side;
use linode_migrate_core::handover::summary;
use linode_migrate_core::rules::Kind;
use serde_json::Value;
use tokio::time::timeout;

use super::Server;
use crate::client::Collection;

/// Shorter than the webhook's timeout, so that the user gets what was found so far.
const CHECK_TIMEOUT: Duration = Duration::from_secs(8);

pub async fn review(server: &Server, request: &Request) -> Verdict {
    let mut reasons = Vec::new();
    let outcome = timeout(CHECK_TIMEOUT, collect_reasons(server, request, &mut reasons)).await;
    match outcome {
        Ok(Ok(())) => {}
        Ok(Err(error)) => reasons.insert(0, format!("Not every object could be checked: {error:#}")),
        Err(_) => reasons.insert(0, "Not every object could be checked in time".to_owned()),
    }
    server.settings.gate.verdict(reasons)
}

/// Finds the reasons against the change. They are appended to `reasons`, so that a timeout keeps what was found.
async fn collect_reasons(
    server: &Server,
    request: &Request,
    reasons: &mut Vec<String>,
) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    let pack = &*cluster.pack;
    let is_our_provider = cluster.is_our_provider(&request.old_object).await?
        || cluster.is_our_provider(&request.object).await?;
    if !is_our_provider {
        return Ok(());
    }
    // The change counts as a downgrade if the CRDs are already the upgraded ones, and as an upgrade otherwise.
    let crds = cluster.read_crds().await?;
    let is_upgraded = pack.kinds().any(|kind| crds.side(pack, kind) == Some(Side::After));
    if is_upgraded { check_downgrade(server, reasons).await } else { check_upgrade(server, reasons).await }
}

async fn check_downgrade(server: &Server, reasons: &mut Vec<String>) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    for succession in cluster.pack.successions() {
        let mut objects = pin!(cluster.list(Collection::of(succession.old), None));
        while let Some(object) = objects.try_next().await? {
            reasons.extend(reason_against_downgrade(&cluster.pack, succession.old, &object));
        }
    }
    Ok(())
}

async fn check_upgrade(server: &Server, reasons: &mut Vec<String>) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    // Check the replaced kinds first, in case time runs out: their objects hold the databases that could be lost.
    for succession in cluster.pack.successions() {
        let mut summaries_of_both_kinds = Vec::new();
        for kind in [succession.old, succession.new] {
            let summaries = cluster.list(Collection::of(kind), None).map_ok(|object| summary(&object));
            summaries_of_both_kinds.extend(summaries.try_collect::<Vec<_>>().await?);
        }
        check_upgrade_of(server, succession.old, &summaries_of_both_kinds, reasons).await?;
    }
    for kind in cluster.pack.kinds_changed_in_place() {
        check_upgrade_of(server, kind, &[], reasons).await?;
    }
    Ok(())
}

/// Checks each object of one kind. For a replaced kind, `summaries_of_both_kinds` has the objects of the old and the
/// new kind to compare it with. For any other kind it is empty.
async fn check_upgrade_of(
    server: &Server,
    kind: &Kind,
    summaries_of_both_kinds: &[Value],
    reasons: &mut Vec<String>,
) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    let mut objects = pin!(cluster.list(Collection::of(kind), None));
    while let Some(object) = objects.try_next().await? {
        reasons.extend(reasons_against_upgrade(
            &cluster.pack,
            server.settings.removed_fields,
            kind,
            &object,
            summaries_of_both_kinds,
        ));
    }
    Ok(())
}
