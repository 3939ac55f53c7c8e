//! Following a collection, and knowing how fresh that view is.
//!
//! kube's watcher cannot tell a quiet connection from one that a NAT has dropped. Here each watch lasts a few
//! seconds, so its orderly end proves that nothing was missed, and no connection is ever idle for long.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{AsyncBufReadExt, TryStreamExt};
use kube::api::{GetParams, ListParams, WatchParams};
use linode_migrate_core::base::text;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::error::found;
use super::{ApiError, Cluster, Collection, pauses};

const WATCH_SECONDS: u32 = 5;
/// A connection that receives nothing for this long is taken as dead.
pub const MAX_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 2);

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
        mut on_event: impl FnMut(WatchEvent),
    ) {
        let mut retries = pauses(Duration::from_secs(2));
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch(collection, name, &mut on_event).await;
            on_event(WatchEvent::Lost);
            if started.elapsed() > MAX_SILENCE {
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
        on_event: &mut impl FnMut(WatchEvent),
    ) -> anyhow::Result<std::convert::Infallible> {
        let field_selector = name.map(|name| format!("metadata.name={name}"));
        // A page may come back empty when a selector is limited too.
        let limit = name.is_none().then_some(1);
        let first = ListParams { field_selector: field_selector.clone(), limit, ..ListParams::default() };
        let mut first = self.send(collection.0.list(&first)?).await?;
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
        let (mut clients, mut seconds) = (self.client.subscribe(), WATCH_SECONDS);
        loop {
            let params = WatchParams {
                field_selector: field_selector.clone(),
                ..WatchParams::default().timeout(seconds)
            };
            seconds = tokio::select! {
                ended = self.watch_once(collection, &params, &mut version, on_event) => ended.map(|()| WATCH_SECONDS)?,
                // Another request timed out and replaced the client. A review may be waiting for
                // `WatchEvent::Current`, so keep the next watch short.
                _ = clients.changed() => 1,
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
        while let Some(line) = self.with_timeout(MAX_SILENCE, lines.try_next()).await?? {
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
        let requested = Duration::from_secs(params.timeout.unwrap_or(0).into());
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
