//! Lists and watches a collection, and reports each moment at which the caller is known to have missed no event.
//! An idle watch looks the same as a connection that a NAT has dropped, and kube's watcher cannot tell them apart.
//! But when the API server ends a watch at the requested timeout, the connection was alive and every event arrived.
//! So a caller that needs fresh data gets short watches, and all others get long ones, which cost fewer requests.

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

/// The timeout of a short watch that follows an interruption. An admission review may be waiting for its end.
const SHORTEST_WATCH_SECONDS: u32 = 1;
/// The timeout of a watch while a `FreshnessRequest` is active.
const SHORT_WATCH_SECONDS: u32 = 5;
const HEARTBEAT_WATCH_SECONDS: u32 = 10;
/// The timeout when nobody needs fresh data. It is close to the most that kube allows.
const LONG_WATCH_SECONDS: u32 = 290;
/// A `FreshnessRequest` stays active for this long after its last renewal.
const REQUEST_ACTIVE_FOR: Duration = Duration::from_mins(1);
/// A long watch is reopened after this long without an event. The API server normally sends a bookmark each minute.
const LONG_SILENCE: Duration = Duration::from_secs(90);
/// How late the API server may end a short watch. After that the connection counts as dead.
const GRACE_SECONDS: u32 = 2;
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(2);
/// If a watch ran this long before it failed, the retry backoff is reset.
const RECOVERED_AFTER: Duration = Duration::from_secs(30);
/// The longest time between two `WatchEvent::Current` of a healthy watch, while a `FreshnessRequest` is active.
pub const MAX_SILENCE: Duration = Duration::from_secs((SHORT_WATCH_SECONDS + GRACE_SECONDS) as u64);
/// The same limit for the heartbeat watch, with extra time for a slow API server to open the next watch.
pub const MAX_HEARTBEAT_SILENCE: Duration =
    Duration::from_secs(HEARTBEAT_WATCH_SECONDS as u64).saturating_add(MAX_SILENCE);

/// Lets a reader request short watches, and so fresh data.
#[derive(Default)]
pub struct FreshnessRequest {
    /// The time of the last renewal. Its subscribers are the running watches, and are woken only by an activation.
    requested_at: watch::Sender<Option<Instant>>,
}

impl FreshnessRequest {
    fn is_active(requested_at: Option<Instant>) -> bool {
        requested_at.is_some_and(|at| at.elapsed() < REQUEST_ACTIVE_FOR)
    }

    /// Activates or extends the request. Only an activation interrupts the running watches, which are long until then.
    pub fn renew(&self) {
        self.requested_at.send_if_modified(|requested_at| {
            let was_active = Self::is_active(*requested_at);
            *requested_at = Some(Instant::now());
            !was_active
        });
    }
}

/// Chooses the timeout of each watch, and so how often an idle watch confirms that it has missed no event.
#[derive(Clone, Copy)]
pub enum FreshnessPolicy<'d> {
    /// Always use long watches.
    Rarely,
    /// Always use short watches, to detect a dead connection. All watches then reconnect. Each replica has one
    /// heartbeat.
    AsHeartbeat,
    /// Use short watches while the request is active, and long ones otherwise.
    OnDemand(&'d FreshnessRequest),
}

impl FreshnessPolicy<'_> {
    /// The timeout of the next watch. `was_interrupted`: a new request or a reconnect cut the previous watch short.
    fn watch_seconds(self, was_interrupted: bool) -> u32 {
        match self {
            Self::OnDemand(request) if FreshnessRequest::is_active(*request.requested_at.borrow()) => {
                if was_interrupted {
                    SHORTEST_WATCH_SECONDS
                } else {
                    SHORT_WATCH_SECONDS
                }
            }
            Self::AsHeartbeat if was_interrupted => SHORTEST_WATCH_SECONDS,
            Self::AsHeartbeat => HEARTBEAT_WATCH_SECONDS,
            Self::Rarely | Self::OnDemand(_) => LONG_WATCH_SECONDS,
        }
    }

    /// Completes when the `FreshnessRequest` becomes active. Never completes under the other policies.
    async fn await_new_request(self) {
        match self {
            Self::OnDemand(request) => drop(request.requested_at.subscribe().changed().await),
            Self::Rarely | Self::AsHeartbeat => std::future::pending().await,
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
    Current,
}

impl Cluster {
    /// Lists and watches the collection forever, and starts over after any failure. `name` selects a single object,
    /// which is required if RBAC grants access by `resourceNames`.
    pub async fn follow(
        &self,
        collection: &Collection,
        name: Option<&str>,
        policy: FreshnessPolicy<'_>,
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
        policy: FreshnessPolicy<'_>,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<std::convert::Infallible> {
        let mut version = self.list_before_watch(collection, name, on_event).await?;
        let field_selector = name.map(name_selector);
        let mut connection = self.connection.subscribe();
        let mut was_interrupted = false;
        loop {
            // `biased` polls this first, so it subscribes before `watching` chooses a timeout, and misses no request.
            let new_request = policy.await_new_request();
            let watching = async {
                let seconds = policy.watch_seconds(was_interrupted);
                let params = WatchParams {
                    field_selector: field_selector.clone(),
                    ..WatchParams::default().timeout(seconds)
                };
                self.watch_once(collection, &params, &mut version, on_event).await
            };
            was_interrupted = tokio::select! {
                biased;
                () = new_request => true,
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
        // This request gets the `resourceVersion` to watch from, so one item is enough. With `name` it also gets the
        // object, and has no limit, because a limited list with a selector may return an empty page.
        let params = match name {
            Some(name) => ListParams::default().fields(&name_selector(name)),
            None => ListParams::default().limit(1),
        };
        // With the usual timeout, a request that was sent during an outage would delay the recovery by 40 s.
        let mut first_page = self.send_unpaced(collection.requests.list(&params)?, MAX_SILENCE).await?;
        let version = text(&first_page["metadata"]["resourceVersion"]).to_owned();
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
        Ok(version)
    }

    /// Runs one watch from `version` until it ends, and advances `version` with each event.
    async fn watch_once(
        &self,
        collection: &Collection,
        params: &WatchParams,
        version: &mut String,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        let client = self.client();
        let request = collection.requests.watch(params, version)?;
        let response = self.with_timeout(MAX_SILENCE, client.request_stream(request)).await?;
        let mut lines = pin!(response.map_err(ApiError::from)?.lines());
        let seconds = params.timeout.unwrap_or(0);
        loop {
            let line = if seconds < LONG_WATCH_SECONDS {
                // The API server has to end a short watch on time, so a longer silence means a dead connection.
                let max_silence = Duration::from_secs((seconds + GRACE_SECONDS).into());
                self.with_timeout(max_silence, lines.try_next()).await?
            } else if let Ok(line) = timeout(LONG_SILENCE, lines.try_next()).await {
                line
            } else {
                // An API server without a watch cache sends no bookmarks, so silence is no error. Reopen the watch.
                return Ok(());
            };
            let Some(line) = line? else { break };
            report_event(&line, version, on_event)?;
        }
        // Only an end near the requested timeout confirms freshness. An earlier end may be a broken connection.
        let requested = Duration::from_secs(seconds.into());
        anyhow::ensure!(started.elapsed() >= requested * 4 / 5, "the watch ended early");
        on_event(WatchEvent::Current);
        Ok(())
    }
}

fn name_selector(name: &str) -> String {
    format!("metadata.name={name}")
}

/// Reports one line of a watch's response, followed by `Current`. Advances `version` to that of the event.
fn report_event(
    line: &str,
    version: &mut String,
    on_event: &mut impl FnMut(WatchEvent),
) -> anyhow::Result<()> {
    let Ok(mut event) = serde_json::from_str::<Value>(line) else { bail!("an event is not JSON") };
    let object = event["object"].take();
    text(&object["metadata"]["resourceVersion"]).clone_into(version);
    match text(&event["type"]) {
        "ADDED" | "MODIFIED" => on_event(WatchEvent::Changed(object)),
        "DELETED" => on_event(WatchEvent::Deleted(object)),
        "BOOKMARK" => {}
        _ => bail!("the watch failed: {}", text(&object["reason"])),
    }
    on_event(WatchEvent::Current);
    Ok(())
}
