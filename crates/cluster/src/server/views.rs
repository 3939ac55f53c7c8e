//! Tracks how fresh the caches are, and brings them up to date before an admission review uses them.
//! A view is one watched part of the cache: a kind's CRD, or a kind's objects.
//!
//! - A view is *current* at a moment at which its watch is known to have missed no event.
//! - A view is *fresh* if it was current less than `MAX_SILENCE` ago, on the connection that is now in use. A review
//!   waits until the views of the objects that it needs are fresh.
//! - A cached CRD is *confirmed* when a direct read has shown that the API server has the same one. A review needs
//!   that of a CRD, whatever the CRD's watch says.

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
/// How long the review of a Composition waits for its composites. It outlasts the 1.5 s after which a slow read is sent
/// again. That review needs no other read, so this time is never added to `READ_TIMEOUT`.
const COMPOSITES_TIMEOUT: Duration = Duration::from_millis(2300);
const CONCURRENT_READS: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum View {
    Crd(Kind),
    Objects(Kind),
}

pub struct Views {
    /// When each view was last current. A view has no entry until its first list, or after `set_lost`.
    current_at: watch::Sender<HashMap<View, Instant>>,
    /// When each cached CRD was last confirmed. The lock lets concurrent reviews share one read.
    confirmed_at: HashMap<Kind, Mutex<Option<Instant>>>,
    /// An idle watch becomes current with a bookmark or with its end, so about once a minute. A review renews this
    /// request, and for the next minute the watches of the objects ask to be ended every few seconds.
    pub short_watches: FreshnessRequest,
}

impl Views {
    pub fn new(pack: &Pack) -> Self {
        let confirmed_at = pack.kinds().map(|kind| (kind.clone(), Mutex::default())).collect();
        Self {
            current_at: watch::Sender::default(),
            confirmed_at,
            short_watches: FreshnessRequest::default(),
        }
    }

    pub fn set_current(&self, view: &View) {
        self.current_at.send_modify(|current_at| {
            current_at.insert(view.clone(), Instant::now());
        });
    }

    pub fn set_lost(&self, view: &View) {
        self.current_at.send_modify(|current_at| {
            current_at.remove(view);
        });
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

    /// Waits until the view is fresh. `connected_since` is when the connection that is now in use was made.
    async fn await_fresh(&self, view: &View, connected_since: Instant) {
        let is_fresh = |at: &Instant| at.elapsed() < MAX_SILENCE && *at >= connected_since;
        let mut updates = self.current_at.subscribe();
        drop(updates.wait_for(|current_at| current_at.get(view).is_some_and(is_fresh)).await);
    }
}

impl Server {
    /// Stores a CRD in the cache, unless the cache has a later generation. None, or an unreadable CRD, removes the
    /// entry.
    pub(super) fn cache_crd(&self, kind: &Kind, json: Option<&Value>) {
        let pack = &self.cluster.pack;
        let versions = match (pack.fate(kind), json) {
            (Fate::NewVersion(new_version), Some(json)) => Versions::read(kind, new_version, json),
            _ => None,
        };
        let crd = json.and_then(|json| {
            Crd::read(pack, kind, json)
                .inspect_err(|error| tracing::error!(crd = kind.crd_name(), %error))
                .ok()
        });
        self.cache.send_if_modified(|cache| {
            let cached = cache.crds.get(kind);
            // Both the watch and the reviews store CRDs, so an older generation can arrive after a newer one.
            if let (Some(cached), Some(crd)) = (cached, &crd)
                && cached.uid == crd.uid
                && cached.generation > crd.generation
            {
                return false;
            }
            let changed = cached != crd.as_ref();
            cache.crds.set(kind, crd);
            cache.crds.set_versions(kind, versions);
            changed
        });
    }

    /// Prepares a review: confirms its CRDs, reads its objects, and waits until its views are fresh. None if a read
    /// fails or time runs out: the review then knows only that its data may be stale. `name` names the object under
    /// review.
    pub(super) async fn read_fresh(&self, needs: Needs<'_>, name: &str) -> Option<FreshReads> {
        if !needs.cached_objects.is_empty() {
            self.views.short_watches.renew();
        }
        let reads = async {
            // Read concurrently, or a slow API server's delays would add up.
            let ((), objects) =
                try_join(self.confirm_crds(&needs.crds), self.read_objects(needs.objects)).await?;
            self.await_fresh_objects(&needs.cached_objects).await;
            Ok::<_, ApiError>(objects)
        };
        let Ok(Ok(objects)) = timeout(READ_TIMEOUT, reads).await else { return None };
        let mut fresh = FreshReads { objects, ..FreshReads::default() };
        if !needs.composites.is_empty() {
            fresh.unaffected_composites = Box::pin(self.unaffected_composites(name, needs.composites)).await;
        }
        Some(fresh)
    }

    /// Reads objects by their kind and name, and returns those that exist.
    async fn read_objects(&self, wanted: Vec<(Kind, String)>) -> Result<Vec<Value>, ApiError> {
        let read = |(kind, name): (Kind, String)| async move {
            self.cluster.get_urgently(&Collection::of(&kind), &name).await
        };
        let mut answers = stream::iter(wanted).map(read).buffer_unordered(CONCURRENT_READS);
        let mut objects = Vec::new();
        while let Some(answer) = answers.try_next().await? {
            if let Some(object) = answer {
                objects.push(object);
            }
        }
        Ok(objects)
    }

    /// Waits until the view of each kind's objects is fresh. A kind without a CRD has no watch, and is skipped.
    async fn await_fresh_objects(&self, kinds: &[&Kind]) {
        for &kind in kinds {
            let is_installed = self.cache.borrow().crds.get(kind).is_some();
            if is_installed {
                self.views.await_fresh(&View::Objects(kind.clone()), self.cluster.connected_since()).await;
            }
        }
    }

    async fn confirm_crds(&self, kinds: &[&Kind]) -> Result<(), ApiError> {
        try_join_all(kinds.iter().map(|kind| self.confirm_crd(kind))).await?;
        Ok(())
    }

    /// Compares the cached CRD's UID and generation with the API server's, and reads the whole CRD if they differ.
    async fn confirm_crd(&self, kind: &Kind) -> Result<(), ApiError> {
        // Take the time before waiting for the lock, so that a read made during the wait counts as recent.
        let arrived_at = Instant::now();
        let mut confirmed_at = self.views.confirmed_at[kind].lock().await;
        if confirmed_at.is_some_and(|at| at + CRD_CONFIRMED_FOR > arrived_at) {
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
            self.cache_crd(kind, crd.as_ref());
        }
        *confirmed_at = Some(asked_at);
        Ok(())
    }

    /// The composites that an edit of `composition` cannot affect. A composite that cannot be read in time is left out,
    /// and so counts as affected.
    async fn unaffected_composites(&self, composition: &str, composites: Vec<ObjectKey>) -> Vec<ObjectKey> {
        let key_if_unaffected = |key: ObjectKey| async move {
            let is_unaffected = self.is_unaffected(composition, &key).await;
            is_unaffected.then_some(key)
        };
        let answers = stream::iter(composites).map(key_if_unaffected).buffer_unordered(CONCURRENT_READS);
        let answers_in_time: Vec<Option<ObjectKey>> =
            answers.take_until(tokio::time::sleep(COMPOSITES_TIMEOUT)).collect().await;
        answers_in_time.into_iter().flatten().collect()
    }

    /// Whether the composite has a pinned revision, or uses another Composition. False if it cannot be read.
    async fn is_unaffected(&self, composition: &str, key: &ObjectKey) -> bool {
        let Ok(Some(collection)) = self.cluster.discover(&key.api_version, &key.kind).await else {
            return false;
        };
        let Ok(Some(composite)) = self.cluster.get_urgently(&collection, &key.name).await else {
            return false;
        };
        let settings = CompositeSettings::of(&composite);
        settings.is_pinned || settings.composition.is_some_and(|name| name != composition)
    }
}
