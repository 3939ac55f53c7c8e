//! Following a collection, and knowing how fresh that view is.
//!
//! kube's watcher cannot tell a quiet connection from one that a NAT has dropped. Here the orderly end of a watch
//! proves that nothing was missed, so a watch is short while somebody needs that proof.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{AsyncBufReadExt, TryStreamExt};
use kube::api::{GetParams, ListParams, WatchParams};
use linode_migrate_core::base::text;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::error::found;
use super::{ApiError, Cluster, Collection, pauses};

/// Ends the first watch after a demand, which a review is waiting for.
const SHORTEST_WATCH: u32 = 1;
const SHORT_WATCH: u32 = 5;
const HEARTBEAT_WATCH: u32 = 10;
/// kube allows no more.
const LONG_WATCH: u32 = 290;
/// Watches stay short for this long after a demand.
const DEMAND_LASTS: Duration = Duration::from_mins(1);
/// The API server sends a bookmark each minute.
const LONG_SILENCE: Duration = Duration::from_secs(90);
/// How late the end of a short watch may come. After that its connection is taken as dead.
const GRACE: u32 = 2;
/// A watch that fails after this long has worked in between, so the pauses between retries start short again.
const RECOVERED_AFTER: Duration = Duration::from_secs(30);
/// The longest time between two proofs of a watch that is in demand.
pub const MAX_SILENCE: Duration = Duration::from_secs((SHORT_WATCH + GRACE) as u64);
/// The same for the heartbeat, with time for a slow API server to open the next watch.
pub const MAX_HEARTBEAT_SILENCE: Duration =
    Duration::from_secs(HEARTBEAT_WATCH as u64).saturating_add(MAX_SILENCE);

/// When a proof was last asked for.
#[derive(Default)]
pub struct Demand(watch::Sender<Option<Instant>>);

impl Demand {
    fn lasts(asked: Option<Instant>) -> bool {
        asked.is_some_and(|at| at.elapsed() < DEMAND_LASTS)
    }

    /// Only a new demand interrupts the watches.
    pub fn renew(&self) {
        self.0.send_if_modified(|asked| !Self::lasts(asked.replace(Instant::now())));
    }
}

/// How often a watch proves that it has missed nothing.
#[derive(Clone, Copy)]
pub enum Proof<'d> {
    Rarely,
    /// One watch of each replica. When it finds its connection dead, every watch gets a new one.
    AsHeartbeat,
    OnDemand(&'d Demand),
}

impl Proof<'_> {
    fn watch_seconds(self, is_awaited: bool) -> u32 {
        match self {
            Self::OnDemand(demand) if Demand::lasts(*demand.0.borrow()) => {
                if is_awaited {
                    SHORTEST_WATCH
                } else {
                    SHORT_WATCH
                }
            }
            Self::AsHeartbeat if is_awaited => SHORTEST_WATCH,
            Self::AsHeartbeat => HEARTBEAT_WATCH,
            Self::Rarely | Self::OnDemand(_) => LONG_WATCH,
        }
    }

    async fn await_new_demand(self) {
        match self {
            Self::OnDemand(demand) => drop(demand.0.subscribe().changed().await),
            Self::Rarely | Self::AsHeartbeat => std::future::pending().await,
        }
    }
}

pub enum WatchEvent {
    /// Discard what was seen so far. Every object follows as `Listed`.
    Lost,
    Listed(Value),
    ListEnd,
    Changed(Value),
    Deleted(Value),
    /// Nothing has been missed so far.
    Current,
}

impl Cluster {
    /// Never returns. `name` narrows it to one object, which is all that a role limited to names allows.
    pub async fn follow(
        &self,
        collection: &Collection,
        name: Option<&str>,
        proof: Proof<'_>,
        mut on_event: impl FnMut(WatchEvent),
    ) {
        let mut retries = pauses(Duration::from_secs(2));
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch(collection, name, proof, &mut on_event).await;
            on_event(WatchEvent::Lost);
            if started.elapsed() > RECOVERED_AFTER {
                retries = pauses(Duration::from_secs(2));
            }
            let pause = retries.next().unwrap_or_default();
            // The first failure is usually a changed CRD, which ends every watch on its kind.
            if pause >= Duration::from_secs(1) {
                tracing::warn!(
                    url = collection.0.url_path,
                    name,
                    error = format!("{error:#}"),
                    "cannot watch"
                );
            }
            sleep(pause).await;
        }
    }

    async fn list_and_watch(
        &self,
        collection: &Collection,
        name: Option<&str>,
        proof: Proof<'_>,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<std::convert::Infallible> {
        let field_selector = name.map(|name| format!("metadata.name={name}"));
        // A page may come back empty when a selector is limited too.
        let limit = name.is_none().then_some(1);
        let first = ListParams { field_selector: field_selector.clone(), limit, ..ListParams::default() };
        // With the usual timeout, a request that was sent during an outage would delay the recovery by 40 s.
        let mut first = self.send_unpaced(collection.0.list(&first)?, MAX_SILENCE).await?;
        let mut version = text(&first["metadata"]["resourceVersion"]).to_owned();
        if name.is_some() {
            if let Some(object) = first["items"].get_mut(0) {
                on_event(WatchEvent::Listed(object.take()));
            }
        } else {
            let mut objects = pin!(self.list(collection.clone(), None));
            while let Some(object) = objects.try_next().await? {
                on_event(WatchEvent::Listed(object));
            }
        }
        on_event(WatchEvent::ListEnd);
        let (mut clients, mut is_awaited) = (self.client.subscribe(), false);
        loop {
            // Polled first, so that it has subscribed before the length of the watch is chosen.
            let new_demand = proof.await_new_demand();
            let watching = async {
                let seconds = proof.watch_seconds(is_awaited);
                let params = WatchParams {
                    field_selector: field_selector.clone(),
                    ..WatchParams::default().timeout(seconds)
                };
                self.watch_once(collection, &params, &mut version, on_event).await
            };
            is_awaited = tokio::select! {
                biased;
                () = new_demand => true,
                // Another request has found its connection dead, and so may this one be.
                _ = clients.changed() => true,
                ended = watching => ended.map(|()| false)?,
            };
        }
    }

    async fn watch_once(
        &self,
        collection: &Collection,
        params: &WatchParams,
        version: &mut String,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<()> {
        let (started, client) = (Instant::now(), self.client());
        let opened =
            self.with_timeout(MAX_SILENCE, client.request_stream(collection.0.watch(params, version)?));
        let mut lines = pin!(opened.await?.map_err(ApiError::from)?.lines());
        let seconds = params.timeout.unwrap_or(0);
        loop {
            let line = if seconds < LONG_WATCH {
                self.with_timeout(Duration::from_secs((seconds + GRACE).into()), lines.try_next()).await?
            } else if let Ok(line) = timeout(LONG_SILENCE, lines.try_next()).await {
                line
            } else {
                // Without its watch cache, an API server sends no bookmarks. So this proves no fault.
                return Ok(());
            };
            let Some(line) = line? else { break };
            let mut event: Value = serde_json::from_str(&line).ok().context("an event is not JSON")?;
            let object = event["object"].take();
            text(&object["metadata"]["resourceVersion"]).clone_into(version);
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" => on_event(WatchEvent::Changed(object)),
                "DELETED" => on_event(WatchEvent::Deleted(object)),
                "BOOKMARK" => {}
                _ => bail!("the watch failed: {}", text(&object["reason"])),
            }
            on_event(WatchEvent::Current);
        }
        let requested = Duration::from_secs(seconds.into());
        anyhow::ensure!(started.elapsed() >= requested * 4 / 5, "the watch ended early");
        on_event(WatchEvent::Current);
        Ok(())
    }

    /// Reads an object's metadata ahead of every queued request, for a review that is waiting.
    pub async fn get_metadata_at_once(
        &self,
        collection: &Collection,
        name: &str,
    ) -> Result<Option<Value>, ApiError> {
        found(self.send_urgent(collection.0.get_metadata(name, &GetParams::default())?).await)
    }

    /// As [`Self::get_metadata_at_once`], for the whole object.
    pub async fn get_at_once(&self, collection: &Collection, name: &str) -> Result<Option<Value>, ApiError> {
        found(self.send_urgent(collection.0.get(name, &GetParams::default())?).await)
    }
}
