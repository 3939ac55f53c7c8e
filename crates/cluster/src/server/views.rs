//! Tracks how fresh the caches are, and brings them up to date before an admission review uses them.
//! A view is one watched part of the cache: a kind's CRD, or a kind's objects. It is current at a moment at which its
//! watch is known to have missed no event.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use linode_migrate_core::admission::{FreshReads, Needs};
use linode_migrate_core::base::{CompositeSettings, Object, ObjectKey};
use linode_migrate_core::bridge::Crd;
use linode_migrate_core::openapi::Versions;
use linode_migrate_core::rules::{Fate, Kind, Pack};
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use super::Server;
use crate::client::{ApiError, Collection, FreshnessRequest, MAX_HEARTBEAT_SILENCE, MAX_SILENCE};

/// A review reads the CRD again after this long, because the CRD decides which way a value is converted.
const CRD_CONFIRMED_FOR: Duration = Duration::from_millis(250);
/// Shorter than the webhook's timeout, so that the user gets our reason.
const READ_TIMEOUT: Duration = Duration::from_millis(8500);
const COMPOSITES_TIMEOUT: Duration = Duration::from_millis(2300);
const READS_AT_ONCE: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum View {
    Crd(Kind),
    Objects(Kind),
}

pub struct Views {
    /// When each view was last current. A view has no entry until its first list, or after `set_lost`.
    current_at: watch::Sender<HashMap<View, Instant>>,
    /// When each cached CRD was last compared with the API server's. The lock lets concurrent reviews share one read.
    confirmed_at: HashMap<Kind, Mutex<Option<Instant>>>,
    /// Renewing this shortens the watches of the objects, so that their views are confirmed every few seconds.
    pub demand: FreshnessRequest,
}

impl Views {
    pub fn new(pack: &Pack) -> Self {
        let confirmed_at = pack.kinds().map(|kind| (kind.clone(), Mutex::default())).collect();
        Self { current_at: watch::Sender::default(), confirmed_at, demand: FreshnessRequest::default() }
    }

    pub fn set_current(&self, view: &View) {
        self.current_at.send_modify(|current_at| _ = current_at.insert(view.clone(), Instant::now()));
    }

    pub fn set_lost(&self, view: &View) {
        self.current_at.send_modify(|current_at| _ = current_at.remove(view));
    }

    /// Whether any CRD watch was current recently, for the readiness probe. A watch that restarts promptly still
    /// counts.
    pub fn follows_crds(&self) -> bool {
        let current_at = self.current_at.borrow();
        current_at
            .iter()
            .any(|(view, at)| matches!(view, View::Crd(_)) && at.elapsed() < MAX_HEARTBEAT_SILENCE)
    }

    /// Waits until each CRD has been read once.
    pub async fn await_crds(&self) {
        for kind in self.confirmed_at.keys() {
            let view = View::Crd(kind.clone());
            drop(self.current_at.subscribe().wait_for(|current_at| current_at.contains_key(&view)).await);
        }
    }

    /// Waits until the view was last current less than `MAX_SILENCE` ago, and not before `since`.
    async fn await_fresh(&self, view: &View, since: Instant) {
        let is_fresh = |at: &Instant| at.elapsed() < MAX_SILENCE && *at >= since;
        drop(
            self.current_at
                .subscribe()
                .wait_for(|current_at| current_at.get(view).is_some_and(is_fresh))
                .await,
        );
    }
}

impl Server {
    /// Stores a CRD in the cache, unless the cache has a later generation. None, or an unreadable CRD, removes the
    /// entry.
    pub(super) fn cache_crd(&self, kind: &Kind, crd: Option<&Value>) {
        let schemas = match (self.cluster.pack.fate(kind), crd) {
            (Fate::NewVersion(new), Some(crd)) => Versions::read(kind, new, crd),
            _ => None,
        };
        let read = crd.map(|crd| Crd::read(&self.cluster.pack, kind, crd)).transpose();
        let read = read.inspect_err(|error| tracing::error!(crd = kind.crd_name(), %error)).ok().flatten();
        self.known.send_if_modified(|known| {
            let earlier = known.crds.get(kind);
            if let (Some(earlier), Some(read)) = (earlier, &read)
                && earlier.uid == read.uid
                && earlier.generation > read.generation
            {
                return false;
            }
            let changed = earlier != read.as_ref();
            known.crds.set(kind, read);
            known.crds.set_versions(kind, schemas);
            changed
        });
    }

    /// Waits until the views that a review needs are current, and reads the objects that it needs. None if a read fails
    /// or time runs out: the review then knows only that its data may be stale. `name` names the object under review.
    pub(super) async fn read_fresh(&self, needs: Needs<'_>, name: &str) -> Option<FreshReads> {
        if !needs.cached_objects.is_empty() {
            self.views.demand.renew();
        }
        let confirm = async {
            let read = |(kind, name): (Kind, String)| async move {
                self.cluster.get_at_once(&Collection::of(&kind), &name).await
            };
            let objects = stream::iter(needs.objects).map(read).buffer_unordered(READS_AT_ONCE);
            let objects =
                objects.try_filter_map(|object| std::future::ready(Ok(object))).try_collect::<Vec<_>>();
            // Read concurrently, or a slow API server's delays would add up.
            let (_, objects) =
                try_join(try_join_all(needs.crds.iter().map(|kind| self.confirm_crd(kind))), objects).await?;
            for kind in &needs.cached_objects {
                if self.known.borrow().crds.get(kind).is_some() {
                    self.views
                        .await_fresh(&View::Objects((*kind).clone()), self.cluster.connected_since())
                        .await;
                }
            }
            Ok::<_, ApiError>(objects)
        };
        let objects = timeout(READ_TIMEOUT, confirm).await.ok()?.ok()?;
        let mut fresh = FreshReads { objects, ..FreshReads::default() };
        if !needs.composites.is_empty() {
            fresh.unaffected_composites = Box::pin(self.unaffected(name, needs.composites)).await;
        }
        Some(fresh)
    }

    /// Compares the cached CRD's UID and generation with the API server's, and reads the whole CRD if they differ.
    async fn confirm_crd(&self, kind: &Kind) -> Result<(), ApiError> {
        // Take the time before waiting for the lock, so that a read made during the wait counts as recent.
        let arrived = Instant::now();
        let mut confirmed_at = self.views.confirmed_at[kind].lock().await;
        if confirmed_at.is_some_and(|at| at + CRD_CONFIRMED_FOR > arrived) {
            return Ok(());
        }
        let (asked, crds, name) = (Instant::now(), Collection::crds(), kind.crd_name());
        let live = self.cluster.get_metadata_at_once(&crds, &name).await?;
        let live = live.map(|crd| (crd.uid().to_owned(), crd["metadata"]["generation"].as_u64()));
        let cached = self.known.borrow().crds.get(kind).map(|crd| (crd.uid.clone(), crd.generation));
        if live != cached {
            self.cache_crd(kind, self.cluster.get_at_once(&crds, &name).await?.as_ref());
        }
        *confirmed_at = Some(asked);
        Ok(())
    }

    /// The composites that an edit of `composition` cannot affect, because they use another Composition or a pinned
    /// revision. A composite that cannot be read in time is left out, and so counts as affected.
    async fn unaffected(&self, composition: &str, composites: Vec<ObjectKey>) -> Vec<ObjectKey> {
        let if_unaffected = |key: ObjectKey| async move {
            let collection = self.cluster.discover(&key.api_version, &key.kind).await.ok()??;
            let composite = self.cluster.get_at_once(&collection, &key.name).await.ok()??;
            let settings = CompositeSettings::of(&composite);
            (settings.is_pinned || settings.composition.is_some_and(|name| name != composition))
                .then_some(key)
        };
        let answers = stream::iter(composites).map(if_unaffected).buffer_unordered(READS_AT_ONCE);
        answers
            .take_until(tokio::time::sleep(COMPOSITES_TIMEOUT))
            .filter_map(std::future::ready)
            .collect()
            .await
    }
}
