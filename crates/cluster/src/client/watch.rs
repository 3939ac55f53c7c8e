//! Lists and watches a collection, and reports each moment at which the watch is *in sync*: it has missed no event.
//!
//! An idle watch looks the same as a connection that a NAT has dropped, and kube's watcher cannot tell them apart.
//! But each watch request has a timeout, at which the API server ends it. If that end arrives, the connection was alive
//! and every event was delivered. So a caller that needs fresh data gets watches with a short timeout, and all others
//! get long ones, which cost fewer requests. `WatchTimeouts` makes that choice.

use std::pin::pin;
use std::time::Duration;

use anyhow::bail;
use futures::{AsyncBufReadExt, TryStreamExt};
use kube::api::{ListParams, WatchParams};
use linode_migrate_core::base::text;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::{ApiError, Cluster, Collection, pauses_up_to};

/// The timeout of the first short watch after a reconnect or a new demand. An admission review may wait for its end.
const SHORTEST_WATCH_SECONDS: u32 = 1;
/// The timeout of a watch while a `ShortWatchDemand` is active.
const SHORT_WATCH_SECONDS: u32 = 5;
/// The timeout under `WatchTimeouts::Heartbeat`.
const HEARTBEAT_WATCH_SECONDS: u32 = 10;
/// The timeout when nobody needs fresh data. It is close to the most that kube allows.
const LONG_WATCH_SECONDS: u32 = 290;
/// A `ShortWatchDemand` stays active for this long after its last renewal.
const DEMAND_ACTIVE_FOR: Duration = Duration::from_mins(1);
/// A long watch is reopened after this long without an event. The API server normally sends a bookmark each minute.
const REOPEN_LONG_WATCH_AFTER: Duration = Duration::from_secs(90);
/// How late the API server may end a short watch. After that the connection counts as dead.
const GRACE_SECONDS: u32 = 2;
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(2);
/// If a watch ran this long before it failed, the retry backoff is reset.
const RECOVERED_AFTER: Duration = Duration::from_secs(30);
/// The longest time between two `WatchEvent::InSync` of a healthy watch, while a `ShortWatchDemand` is active.
pub const MAX_SYNC_GAP: Duration = Duration::from_secs((SHORT_WATCH_SECONDS + GRACE_SECONDS) as u64);
/// The timeout for opening a watch, and for the first request of a list.
const REQUEST_TIMEOUT: Duration = MAX_SYNC_GAP;
/// Like `MAX_SYNC_GAP`, for the heartbeat watch, with extra time for a slow API server to open the next watch.
pub const MAX_HEARTBEAT_SYNC_GAP: Duration =
    Duration::from_secs(HEARTBEAT_WATCH_SECONDS as u64).saturating_add(MAX_SYNC_GAP);

/// Lets a reader ask for short watches. It is active until `DEMAND_ACTIVE_FOR` after the last call of `renew`.
#[derive(Default)]
pub struct ShortWatchDemand {
    /// The time of the last renewal. The running watches subscribe to it, and are woken only when it becomes active.
    renewed_at: watch::Sender<Option<Instant>>,
}

impl ShortWatchDemand {
    fn is_active(renewed_at: Option<Instant>) -> bool {
        renewed_at.is_some_and(|at| at.elapsed() < DEMAND_ACTIVE_FOR)
    }

    /// Activates or extends the demand. Only an activation interrupts the running watches, which are long until then.
    pub fn renew(&self) {
        self.renewed_at.send_if_modified(|renewed_at| {
            let was_active = Self::is_active(*renewed_at);
            *renewed_at = Some(Instant::now());
            !was_active
        });
    }
}

/// Chooses the timeout of each watch, and so how often an idle watch confirms that it has missed no event.
#[derive(Clone, Copy)]
pub enum WatchTimeouts<'d> {
    /// Always use long watches.
    AlwaysLong,
    /// Always use fairly short watches. If one does not end on time, the client is replaced, which makes every other
    /// watch reconnect too. So a replica needs only one such watch.
    Heartbeat,
    /// Use short watches while the demand is active, and long ones otherwise.
    ShortOnDemand(&'d ShortWatchDemand),
}

impl WatchTimeouts<'_> {
    /// The timeout of the next watch. `was_interrupted`: a new demand or a reconnect cut the previous watch short.
    fn watch_seconds(self, was_interrupted: bool) -> u32 {
        match self {
            Self::ShortOnDemand(demand) if ShortWatchDemand::is_active(*demand.renewed_at.borrow()) => {
                if was_interrupted {
                    SHORTEST_WATCH_SECONDS
                } else {
                    SHORT_WATCH_SECONDS
                }
            }
            Self::Heartbeat if was_interrupted => SHORTEST_WATCH_SECONDS,
            Self::Heartbeat => HEARTBEAT_WATCH_SECONDS,
            Self::AlwaysLong | Self::ShortOnDemand(_) => LONG_WATCH_SECONDS,
        }
    }

    /// Completes when the `ShortWatchDemand` becomes active. Never completes under the other policies.
    async fn await_new_demand(self) {
        match self {
            Self::ShortOnDemand(demand) => drop(demand.renewed_at.subscribe().changed().await),
            Self::AlwaysLong | Self::Heartbeat => std::future::pending().await,
        }
    }
}

pub enum WatchEvent {
    /// The list or watch failed. Discard the objects seen so far: each is sent again as `Listed`, then `ListEnd`.
    Lost,
    Listed(Value),
    ListEnd,
    Changed(Value),
    Deleted(Value),
    /// The connection is alive, and no event has been missed so far.
    InSync,
}

impl Cluster {
    /// Lists and watches the collection forever, and starts over after any failure. `name` selects a single object,
    /// which is required if RBAC grants access by `resourceNames`.
    pub async fn watch_forever(
        &self,
        collection: &Collection,
        name: Option<&str>,
        policy: WatchTimeouts<'_>,
        mut on_event: impl FnMut(WatchEvent),
    ) {
        let mut retry_pauses = pauses_up_to(MAX_RETRY_PAUSE);
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch(collection, name, policy, &mut on_event).await;
            on_event(WatchEvent::Lost);
            if started.elapsed() > RECOVERED_AFTER {
                retry_pauses = pauses_up_to(MAX_RETRY_PAUSE);
            }
            let pause = retry_pauses.next().unwrap_or_default();
            // Log only repeated failures. The first is usually a changed CRD, which ends every watch on its kind.
            if pause >= Duration::from_secs(1) {
                tracing::warn!(
                    url = collection.requests.url_path,
                    name,
                    error = format!("{error:#}"),
                    "cannot watch"
                );
            }
            sleep(pause).await;
        }
    }

    /// Lists the objects, and then opens one watch after another. Returns only on an error.
    async fn list_and_watch(
        &self,
        collection: &Collection,
        name: Option<&str>,
        policy: WatchTimeouts<'_>,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<std::convert::Infallible> {
        let mut resource_version = self.list_before_watch(collection, name, on_event).await?;
        let field_selector = name.map(name_selector);
        let mut connection = self.connection.subscribe();
        let mut was_interrupted = false;
        loop {
            // `biased` polls this first, so it subscribes before `watching` chooses a timeout. Otherwise a demand that
            // came between the two would leave a long watch running.
            let new_demand = policy.await_new_demand();
            let watching = async {
                let seconds = policy.watch_seconds(was_interrupted);
                let params = WatchParams {
                    field_selector: field_selector.clone(),
                    ..WatchParams::default().timeout(seconds)
                };
                self.watch_once(collection, &params, &mut resource_version, on_event).await
            };
            was_interrupted = tokio::select! {
                biased;
                () = new_demand => true,
                // The client was replaced, usually after a timeout. This watch's connection may be dead too.
                _ = connection.changed() => true,
                outcome = watching => {
                    outcome?;
                    false
                }
            };
        }
    }

    /// Reports each object as `Listed`, and then `ListEnd`. Returns the `resourceVersion` to watch from.
    async fn list_before_watch(
        &self,
        collection: &Collection,
        name: Option<&str>,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<String> {
        // Without `name`, this request only gets the `resourceVersion`, and `self.list` below gets the objects. With
        // `name` it gets both. It then has no limit, because a limited list with a selector may return an empty page.
        let params = match name {
            Some(name) => ListParams::default().fields(&name_selector(name)),
            None => ListParams::default().limit(1),
        };
        // With the usual timeout of 40 s, a request that was sent during an outage would delay the recovery that long.
        let mut first_page = self.send_unpaced(collection.requests.list(&params)?, REQUEST_TIMEOUT).await?;
        let resource_version = text(&first_page["metadata"]["resourceVersion"]).to_owned();
        if name.is_some() {
            if let Some(object) = first_page["items"].get_mut(0) {
                on_event(WatchEvent::Listed(object.take()));
            }
        } else {
            let mut objects = pin!(self.list(collection.clone(), None));
            while let Some(object) = objects.try_next().await? {
                on_event(WatchEvent::Listed(object));
            }
        }
        on_event(WatchEvent::ListEnd);
        Ok(resource_version)
    }

    /// Runs one watch from `resource_version` until it ends, and advances `resource_version` with each event.
    async fn watch_once(
        &self,
        collection: &Collection,
        params: &WatchParams,
        resource_version: &mut String,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        let client = self.client();
        let request = collection.requests.watch(params, resource_version)?;
        let response = self.with_timeout(REQUEST_TIMEOUT, client.request_stream(request)).await?;
        let mut lines = pin!(response.map_err(ApiError::from)?.lines());
        let seconds = params.timeout.unwrap_or(0);
        let is_short_watch = seconds < LONG_WATCH_SECONDS;
        loop {
            let line = if is_short_watch {
                // The API server has to end a short watch on time, so a longer silence means a dead connection.
                let max_silence = Duration::from_secs((seconds + GRACE_SECONDS).into());
                self.with_timeout(max_silence, lines.try_next()).await?
            } else if let Ok(line) = timeout(REOPEN_LONG_WATCH_AFTER, lines.try_next()).await {
                line
            } else {
                // An API server without a watch cache sends no bookmarks, so silence is no error. Reopen the watch.
                return Ok(());
            };
            let Some(line) = line? else { break };
            report_event(&line, resource_version, on_event)?;
        }
        // Only an end near the requested timeout proves that we are in sync. An earlier end may be a broken connection.
        let requested = Duration::from_secs(seconds.into());
        anyhow::ensure!(started.elapsed() >= requested * 4 / 5, "the watch ended early");
        on_event(WatchEvent::InSync);
        Ok(())
    }
}

fn name_selector(name: &str) -> String {
    format!("metadata.name={name}")
}

/// Reports one line of a watch's response, followed by `InSync`. Advances `resource_version` to that of the event.
fn report_event(
    line: &str,
    resource_version: &mut String,
    on_event: &mut impl FnMut(WatchEvent),
) -> anyhow::Result<()> {
    let Ok(mut event) = serde_json::from_str::<Value>(line) else { bail!("an event is not JSON") };
    let object = event["object"].take();
    text(&object["metadata"]["resourceVersion"]).clone_into(resource_version);
    match text(&event["type"]) {
        "ADDED" | "MODIFIED" => on_event(WatchEvent::Changed(object)),
        "DELETED" => on_event(WatchEvent::Deleted(object)),
        "BOOKMARK" => {}
        _ => bail!("the watch failed: {}", text(&object["reason"])),
    }
    on_event(WatchEvent::InSync);
    Ok(())
}
