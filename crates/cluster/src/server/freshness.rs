//! Makes sure that an admission review does not decide on stale data. `Server::read_fresh` runs before a review.
//!
//! Watches fill the server's cache, but a dropped connection looks like a quiet one. So the cache is checked:
//! - A cached CRD is revalidated: its UID and generation are compared with the API server's, by a direct read.
//! - For cached objects, the review waits until their watch has recently reported that it is in sync, which means that
//!   it has missed no event.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use linode_migrate_core::admission::{FreshReads, RequiredReads};
use linode_migrate_core::base::Object;
use linode_migrate_core::rules::{Kind, Pack};
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use super::Server;
use super::crd_cache::cache_crd;
use crate::client::{ApiError, Collection, MAX_HEARTBEAT_SYNC_GAP, MAX_SYNC_GAP, ShortWatchDemand};

/// A review reads the CRD again after this long: its schema decides whether a field gets its old or its new form.
const REVALIDATE_CRD_AFTER: Duration = Duration::from_millis(250);
/// Shorter than the webhook's timeout, so that the user sees our message and not the API server's timeout error.
const READ_TIMEOUT: Duration = Duration::from_millis(8500);
pub const CONCURRENT_READS: usize = 16;

/// Names one watch: that of a kind's CRD, or that of a kind's objects.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum WatchId {
    Crd(Kind),
    Objects(Kind),
}

/// Records how up to date each part of the cache is.
pub struct Freshness {
    /// When each watch was last in sync. A watch has no entry until its first list, or after `forget`.
    last_in_sync: watch::Sender<HashMap<WatchId, Instant>>,
    /// When each cached CRD was last revalidated. The lock lets concurrent reviews share one read.
    revalidated_at: HashMap<Kind, Mutex<Option<Instant>>>,
    /// An idle watch proves that it is in sync only by a bookmark or by reaching its timeout, so about once a minute.
    /// A review renews this demand, which cuts the timeout of the object watches to a few seconds for the next minute.
    pub short_watches: ShortWatchDemand,
}

impl Freshness {
    pub fn new(pack: &Pack) -> Self {
        let revalidated_at = pack.kinds().map(|kind| (kind.clone(), Mutex::default())).collect();
        Self {
            last_in_sync: watch::Sender::default(),
            revalidated_at,
            short_watches: ShortWatchDemand::default(),
        }
    }

    pub fn record_in_sync(&self, watch_id: &WatchId) {
        self.last_in_sync.send_modify(|last_in_sync| {
            last_in_sync.insert(watch_id.clone(), Instant::now());
        });
    }

    pub fn forget(&self, watch_id: &WatchId) {
        self.last_in_sync.send_modify(|last_in_sync| {
            last_in_sync.remove(watch_id);
        });
    }

    /// Whether any CRD watch was in sync recently, for the readiness probe. A watch that restarts promptly counts.
    pub fn is_watching_crds(&self) -> bool {
        let last_in_sync = self.last_in_sync.borrow();
        last_in_sync.iter().any(|(watch_id, at)| {
            matches!(watch_id, WatchId::Crd(_)) && at.elapsed() < MAX_HEARTBEAT_SYNC_GAP
        })
    }

    /// Waits until each CRD has been read once.
    pub async fn await_crds(&self) {
        for kind in self.revalidated_at.keys() {
            let watch_id = WatchId::Crd(kind.clone());
            drop(self.last_in_sync.subscribe().wait_for(|times| times.contains_key(&watch_id)).await);
        }
    }

    /// Waits until the watch was in sync less than `MAX_SYNC_GAP` ago, and after `connected_since`. That is when the
    /// client was last replaced: what an earlier connection reported does not count.
    async fn await_in_sync(&self, watch_id: &WatchId, connected_since: Instant) {
        let is_recent = |at: &Instant| at.elapsed() < MAX_SYNC_GAP && *at >= connected_since;
        let mut updates = self.last_in_sync.subscribe();
        drop(updates.wait_for(|last_in_sync| last_in_sync.get(watch_id).is_some_and(is_recent)).await);
    }
}

impl Server {
    /// Brings the `required` parts of the cache up to date, and reads what the review needs beyond the cache.
    /// None if a read of a CRD or an object fails, or if time runs out: the cache may then be stale.
    pub(super) async fn read_fresh(
        &self,
        required: RequiredReads<'_>,
        reviewed_name: &str,
    ) -> Option<FreshReads> {
        let RequiredReads { crds, cached_objects: watched_kinds, objects: objects_to_read, composites } =
            required;
        if !watched_kinds.is_empty() {
            self.freshness.short_watches.renew();
        }
        let reads = async {
            // Read concurrently, or a slow API server's delays would add up.
            let ((), objects) =
                try_join(self.revalidate_crds(&crds), self.read_objects(objects_to_read)).await?;
            self.await_object_watches(&watched_kinds).await;
            Ok::<_, ApiError>(objects)
        };
        let Ok(Ok(objects)) = timeout(READ_TIMEOUT, reads).await else { return None };
        // Only the review of a Crossplane Composition asks about composites.
        let unaffected_composites = if composites.is_empty() {
            Vec::new()
        } else {
            Box::pin(self.unaffected_composites(reviewed_name, composites)).await
        };
        Some(FreshReads { objects, unaffected_composites })
    }

    /// Reads objects by their kind and name, and returns those that exist.
    async fn read_objects(&self, wanted: Vec<(Kind, String)>) -> Result<Vec<Value>, ApiError> {
        let read = |(kind, name): (Kind, String)| async move {
            self.cluster.get_urgently(&Collection::of(&kind), &name).await
        };
        let mut answers = stream::iter(wanted).map(read).buffer_unordered(CONCURRENT_READS);
        let mut objects = Vec::new();
        while let Some(answer) = answers.try_next().await? {
            objects.extend(answer);
        }
        Ok(objects)
    }

    /// Waits for the object watch of each kind to be in sync. A kind without a CRD has no watch, and is skipped.
    async fn await_object_watches(&self, kinds: &[&Kind]) {
        for &kind in kinds {
            let is_installed = self.cache.borrow().crds.get(kind).is_some();
            if is_installed {
                self.freshness
                    .await_in_sync(&WatchId::Objects(kind.clone()), self.cluster.connected_since())
                    .await;
            }
        }
    }

    async fn revalidate_crds(&self, kinds: &[&Kind]) -> Result<(), ApiError> {
        try_join_all(kinds.iter().map(|kind| self.revalidate_crd(kind))).await?;
        Ok(())
    }

    /// Compares the cached CRD's UID and generation with the API server's, and reads the whole CRD if they differ.
    async fn revalidate_crd(&self, kind: &Kind) -> Result<(), ApiError> {
        // Take the time before waiting for the lock, so that a read made during the wait counts as recent.
        let arrived_at = Instant::now();
        let mut revalidated_at = self.freshness.revalidated_at[kind].lock().await;
        let is_recent = revalidated_at.is_some_and(|at| at + REVALIDATE_CRD_AFTER > arrived_at);
        if is_recent {
            return Ok(());
        }
        let asked_at = Instant::now();
        let crds = Collection::crds();
        let name = kind.crd_name();
        let metadata = self.cluster.get_metadata_urgently(&crds, &name).await?;
        let live_version = metadata.map(|crd| (crd.uid().to_owned(), crd["metadata"]["generation"].as_u64()));
        let cached_version = self.cache.borrow().crds.get(kind).map(|crd| (crd.uid.clone(), crd.generation));
        if live_version != cached_version {
            let crd = self.cluster.get_urgently(&crds, &name).await?;
            cache_crd(self, kind, crd.as_ref());
        }
        *revalidated_at = Some(asked_at);
        Ok(())
    }
}
