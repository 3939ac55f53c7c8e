//! Helpers with which the server's tasks react to changes, in the cluster or in the server's cache.

use futures::channel::mpsc;
use futures::{FutureExt, Stream, StreamExt, stream};
use linode_migrate_core::admission::ClusterCache;

use super::Server;
use crate::client::{Cluster, Collection, WatchEvent, WatchTimeouts};

/// Watches the collection, or its object `name`, and streams the events, filtered and mapped by `pick`. The queue is
/// unbounded, so `pick` should return little.
pub fn watch_events<T, P: Fn(WatchEvent) -> Option<T>>(
    cluster: &Cluster,
    collection: Collection,
    name: Option<String>,
    pick: P,
) -> impl Stream<Item = T> + use<T, P> {
    let cluster = cluster.clone();
    let (sender, picked) = mpsc::unbounded();
    let send = move |event: WatchEvent| {
        if let Some(item) = pick(event) {
            drop(sender.unbounded_send(item));
        }
    };
    let watching = async move {
        cluster.watch_forever(&collection, name.as_deref(), WatchTimeouts::AlwaysLong, send).await;
    };
    // Merge the watch into the stream, so that polling the stream runs it, and dropping the stream stops it.
    let watch_without_items = watching.into_stream().filter_map(|()| std::future::ready(None));
    stream::select(picked, watch_without_items)
}

/// Yields whenever the named object may have changed.
pub fn changes_of(cluster: &Cluster, collection: Collection, name: &str) -> impl Stream<Item = ()> + use<> {
    let pick = |event: WatchEvent| match event {
        WatchEvent::ListEnd | WatchEvent::Changed(_) | WatchEvent::Deleted(_) => Some(()),
        WatchEvent::Lost | WatchEvent::Listed(_) | WatchEvent::InSync => None,
    };
    watch_events(cluster, collection, Some(name.to_owned()), pick)
}

/// Runs `task` with the value that `key` computes from the cache. Whenever that value changes, cancels the task and
/// starts it again with the new value. Never returns.
pub async fn restart_on_change<K: PartialEq + Clone, F: Future<Output = ()>>(
    server: &Server,
    key: impl Fn(&ClusterCache) -> K,
    task: impl Fn(K) -> F,
) {
    let mut cache_updates = server.cache.subscribe();
    loop {
        let current_key = key(&cache_updates.borrow_and_update());
        let run_task = async {
            task(current_key.clone()).await;
            // A task that has ended is not started again until the key changes.
            std::future::pending::<()>().await;
        };
        let key_changed = async { drop(cache_updates.wait_for(|cache| key(cache) != current_key).await) };
        tokio::select! { () = run_task => {}, () = key_changed => {} }
    }
}
