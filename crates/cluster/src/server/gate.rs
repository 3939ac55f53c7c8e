//! Reviews a change of the Provider's package. Lists the stored objects to find reasons against the upgrade or
//! downgrade, and warns or refuses as `settings.gate` says. Such a change is rare, so nothing is cached.

use std::time::Duration;

use futures::{TryStreamExt, future};
use linode_migrate_core::admission::{Request, Verdict, against_downgrade, against_upgrade};
use linode_migrate_core::change::Side;
use linode_migrate_core::handover::summary;
use tokio::time::timeout;

use super::Server;
use crate::client::Collection;

/// Shorter than the webhook's timeout, so that the user gets what was found so far.
const CHECK_TIMEOUT: Duration = Duration::from_secs(8);

pub async fn review(server: &Server, request: &Request) -> Verdict {
    let mut reasons = Vec::new();
    let unfinished = match timeout(CHECK_TIMEOUT, collect_reasons(server, request, &mut reasons)).await {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(format!("Not every object could be checked: {error:#}")),
        Err(_) => Some("Not every object could be checked in time".to_owned()),
    };
    reasons.splice(..0, unfinished);
    server.settings.gate.verdict(reasons)
}

/// Appends to `reasons`, so that a timeout keeps what was found. The change counts as a downgrade if the CRDs are
/// already the upgraded ones, and as an upgrade otherwise.
async fn collect_reasons(
    server: &Server,
    request: &Request,
    reasons: &mut Vec<String>,
) -> anyhow::Result<()> {
    let (cluster, pack) = (&server.cluster, &*server.cluster.pack);
    if !cluster.is_our_provider(&request.old_object).await?
        && !cluster.is_our_provider(&request.object).await?
    {
        return Ok(());
    }
    let crds = cluster.read_crds().await?;
    let is_upgraded = pack.kinds().any(|kind| crds.side(pack, kind) == Some(Side::After));
    let list = |kind| cluster.list(Collection::of(kind), None);
    // Check the replaced kinds first, in case time runs out: their objects hold the databases that could be lost.
    for succession in pack.successions() {
        let mut others = Vec::new();
        if !is_upgraded {
            for kind in [succession.old, succession.new] {
                others.extend(list(kind).map_ok(|object| summary(&object)).try_collect::<Vec<_>>().await?);
            }
        }
        let kind = succession.old;
        let check = |old| {
            if is_upgraded {
                reasons.extend(against_downgrade(pack, kind, &old));
            } else {
                reasons.extend(against_upgrade(pack, server.settings.removed_fields, kind, &old, &others));
            }
            future::ok(())
        };
        list(kind).try_for_each(check).await?;
    }
    if is_upgraded {
        return Ok(());
    }
    for kind in pack.in_place() {
        let check = |object| {
            reasons.extend(against_upgrade(pack, server.settings.removed_fields, kind, &object, &[]));
            future::ok(())
        };
        list(kind).try_for_each(check).await?;
    }
    Ok(())
}
