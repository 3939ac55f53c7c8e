//! Lists and watches a collection, and reports each moment at which the watch is *in sync*: it has missed no event.
//!
//! An idle watch looks the same as a connection that a NAT has dropped, and kube's watcher cannot tell them apart.
//! But each watch request has a timeout, at which the API server ends it. If that end arrives, the connection was alive
//! and every event was delivered. The caller's `WatchTimeouts` chooses that timeout: seconds (short) or minutes (long).

use std::io;
use std::pin::pin;
use std::time::Duration;

use anyhow::bail;
use futures::{AsyncBufReadExt, TryStreamExt};
use kube::api::{ListParams, WatchParams};
use linode_migrate_core::base::text;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::watch_timeouts::{GRACE_SECONDS, LONG_WATCH_SECONDS, MAX_SYNC_GAP, WatchTimeouts};
use super::{ApiError, Cluster, Collection, pauses_up_to};

/// A long watch is reopened after this long without an event. The API server normally sends a bookmark each minute.
const REOPEN_LONG_WATCH_AFTER: Duration = Duration::from_secs(90);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(2);
/// If a watch ran this long before it failed, the retry backoff is reset.
const RECOVERED_AFTER: Duration = Duration::from_secs(30);
/// The timeout for opening a watch, and for the first request of a list. With the usual 40 s, a request that was sent
/// during an outage would delay the recovery that long.
const REQUEST_TIMEOUT: Duration = MAX_SYNC_GAP;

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

/// The result of waiting for the next line of a watch's response.
enum NextLine {
    Event(String),
    /// The response has ended.
    End,
    /// A long watch was silent. That is no error: an API server without a watch cache sends no bookmarks.
    Silence,
}

impl Cluster {
    /// Lists and watches the collection forever, and starts over after any failure. `name` selects a single object,
    /// which is required if RBAC grants access by `resourceNames`.
    pub async fn watch_forever(
        &self,
        collection: &Collection,
        name: Option<&str>,
        timeouts: WatchTimeouts<'_>,
        mut on_event: impl FnMut(WatchEvent),
    ) {
        let mut retry_pauses = pauses_up_to(MAX_RETRY_PAUSE);
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch(collection, name, timeouts, &mut on_event).await;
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
        timeouts: WatchTimeouts<'_>,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<std::convert::Infallible> {
        let mut resource_version = match name {
            Some(name) => self.list_one(collection, name, on_event).await?,
            None => self.list_all(collection, on_event).await?,
        };
        on_event(WatchEvent::ListEnd);
        let field_selector = name.map(name_selector);
        let mut connection = self.connection.subscribe();
        let mut was_interrupted = false;
        loop {
            // `biased` polls this first, so it subscribes before `watching` chooses a timeout. Otherwise a demand that
            // came between the two would leave a long watch running.
            let new_demand = timeouts.await_new_demand();
            let watching = async {
                let seconds = timeouts.watch_seconds(was_interrupted);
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

    /// Reports the named object as `Listed`, if it exists. Returns the `resourceVersion` to watch from.
    async fn list_one(
        &self,
        collection: &Collection,
        name: &str,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<String> {
        // Set no limit: a limited list with a selector may return an empty page.
        let request = collection.requests.list(&ListParams::default().fields(&name_selector(name)))?;
        let mut list = self.send_unpaced(request, REQUEST_TIMEOUT).await?;
        if let Some(object) = list["items"].get_mut(0) {
            on_event(WatchEvent::Listed(object.take()));
        }
        Ok(text(&list["metadata"]["resourceVersion"]).to_owned())
    }

    /// Reports each object as `Listed`. Returns the `resourceVersion` to watch from.
    async fn list_all(
        &self,
        collection: &Collection,
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<String> {
        // `self.list` yields only objects, so get the `resourceVersion` with a small request before it.
        let request = collection.requests.list(&ListParams::default().limit(1))?;
        let first_page = self.send_unpaced(request, REQUEST_TIMEOUT).await?;
        let mut objects = pin!(self.list(collection.clone(), None));
        while let Some(object) = objects.try_next().await? {
            on_event(WatchEvent::Listed(object));
        }
        Ok(text(&first_page["metadata"]["resourceVersion"]).to_owned())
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
        loop {
            match self.await_line(lines.try_next(), seconds).await? {
                NextLine::Event(line) => report_event(&line, resource_version, on_event)?,
                NextLine::End => break,
                // The caller opens the next watch.
                NextLine::Silence => return Ok(()),
            }
        }
        // Only an end near the requested timeout proves that we are in sync. An earlier end may be a broken connection.
        let requested = Duration::from_secs(seconds.into());
        anyhow::ensure!(started.elapsed() >= requested * 4 / 5, "the watch ended early");
        on_event(WatchEvent::InSync);
        Ok(())
    }

    /// Waits for `read`, for as long as a watch with the timeout `watch_seconds` may be silent.
    async fn await_line(
        &self,
        read: impl Future<Output = io::Result<Option<String>>>,
        watch_seconds: u32,
    ) -> anyhow::Result<NextLine> {
        let line = if watch_seconds < LONG_WATCH_SECONDS {
            // The API server has to end a short watch on time, so a longer silence means a dead connection.
            let max_silence = Duration::from_secs((watch_seconds + GRACE_SECONDS).into());
            self.with_timeout(max_silence, read).await?
        } else {
            let Ok(line) = timeout(REOPEN_LONG_WATCH_AFTER, read).await else { return Ok(NextLine::Silence) };
            line
        };
        Ok(line?.map_or(NextLine::End, NextLine::Event))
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
