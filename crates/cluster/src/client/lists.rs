//! Lists objects page by page, and processes them concurrently. Both are limited by bytes as well as by count,
//! because object sizes vary 1,000-fold.

use futures::{Stream, TryStreamExt, stream};
use kube::api::ListParams;
use linode_migrate_core::base::{Object, json_bytes, non_empty_text};
use serde_json::Value;

use super::cluster::{NO_SIZE_LIMIT, WORK_BYTES, parse};
use super::{ApiError, Cluster, Collection};

const FIRST_PAGE_OBJECTS: u32 = 10;
const MAX_PAGE_OBJECTS: u32 = 200;
/// The target size of a page. The next page's limit is estimated from the previous page.
const PAGE_BYTES: u64 = 2 * 1024 * 1024;
/// A response of this size is discarded, and requested again in smaller pages.
const MAX_PAGE_BYTES: u64 = 2 * PAGE_BYTES;
/// The page's limit is divided by this after a discarded response.
const PAGE_SHRINK_FACTOR: u32 = 10;

/// One response to a list request.
struct Page {
    json: Value,
    bytes: u64,
}

/// The position in a list, and the request for its next page.
struct Cursor {
    collection: Collection,
    params: ListParams,
    /// The key of the last object that was returned. If the list has to restart, objects up to this one are skipped.
    last_key: String,
    metadata_only: bool,
}

impl Cursor {
    /// The most objects that the next page may have.
    fn limit(&self) -> u32 {
        self.params.limit.unwrap_or(FIRST_PAGE_OBJECTS)
    }

    /// Moves past `page`, and sizes the next page from it. Returns the page's objects that were not returned before.
    fn advance(&mut self, mut page: Page) -> Vec<Value> {
        let mut objects = match page.json["items"].take() {
            Value::Array(objects) => objects,
            _ => Vec::new(),
        };
        if !objects.is_empty() {
            let objects_that_fit = PAGE_BYTES * objects.len() as u64 / page.bytes;
            let limit = u32::try_from(objects_that_fit).unwrap_or(u32::MAX);
            self.params.limit = Some(limit.clamp(1, MAX_PAGE_OBJECTS));
        }
        // A list restarts when its continue token expires. It is sorted by key, so this skips what was returned before.
        objects.retain(|object| list_key(object) > self.last_key);
        if let Some(last) = objects.last() {
            self.last_key = list_key(last);
        }
        self.params.continue_token = non_empty_text(&page.json["metadata"]["continue"]).map(str::to_owned);
        objects
    }
}

/// The key by which the API server sorts a list.
fn list_key(object: &Value) -> String {
    format!("{}/{}", object.namespace(), object.name())
}

impl Cluster {
    /// Streams every object, reading a page at a time. The stream is empty if the kind is not installed.
    pub fn list<'a>(
        &'a self,
        collection: Collection,
        labels: Option<&str>,
    ) -> impl Stream<Item = Result<Value, ApiError>> + use<'a> {
        self.list_with_first_page_size(FIRST_PAGE_OBJECTS, collection, labels)
    }

    /// Any one object, if there is one.
    pub async fn first(&self, collection: Collection) -> Result<Option<Value>, ApiError> {
        std::pin::pin!(self.list_with_first_page_size(1, collection, None)).try_next().await
    }

    /// Counts the objects with one request: a page of one object says how many follow it.
    pub async fn count(&self, collection: &Collection) -> Result<i64, ApiError> {
        let request = collection.requests.list_metadata(&ListParams::default().limit(1))?;
        let page = self.send_with_retries(request).await?;
        let remaining = page["metadata"]["remainingItemCount"].as_i64().unwrap_or(0);
        Ok(if page["items"][0].is_object() { remaining + 1 } else { remaining })
    }

    /// Like `list`, with `first_page_objects` objects in the first page.
    pub(super) fn list_with_first_page_size<'a>(
        &'a self,
        first_page_objects: u32,
        collection: Collection,
        labels: Option<&str>,
    ) -> impl Stream<Item = Result<Value, ApiError>> + use<'a> {
        let params = ListParams {
            label_selector: labels.map(str::to_owned),
            limit: Some(first_page_objects),
            ..ListParams::default()
        };
        self.stream_objects(Cursor { collection, params, last_key: String::new(), metadata_only: false })
    }

    /// The metadata of the objects that match a field selector.
    pub fn list_metadata<'a>(
        &'a self,
        collection: Collection,
        fields: &str,
    ) -> impl Stream<Item = Result<Value, ApiError>> + use<'a> {
        let params = ListParams::default().fields(fields).limit(MAX_PAGE_OBJECTS);
        self.stream_objects(Cursor { collection, params, last_key: String::new(), metadata_only: true })
    }

    /// Streams the objects of every page from `start` on. The stream's state is the next cursor, or None at the end.
    fn stream_objects(&self, start: Cursor) -> impl Stream<Item = Result<Value, ApiError>> + use<'_> {
        let pages = stream::try_unfold(Some(start), move |cursor| async move {
            match cursor {
                Some(cursor) => self.read_next_page(cursor).await.map(Some),
                None => Ok(None),
            }
        });
        pages.map_ok(|objects| stream::iter(objects.into_iter().map(Ok))).try_flatten()
    }

    /// Reads one page. Returns its objects, and the cursor for the next request unless the list is complete.
    async fn read_next_page(&self, mut cursor: Cursor) -> Result<(Vec<Value>, Option<Cursor>), ApiError> {
        let answer = self.request_page(&cursor).await;
        match answer {
            Ok(Some(page)) => {
                let objects = cursor.advance(page);
                let has_more = cursor.params.continue_token.is_some();
                Ok((objects, has_more.then_some(cursor)))
            }
            // The page was too large. Request it again with fewer objects.
            Ok(None) => {
                cursor.params.limit = Some(cursor.limit().div_ceil(PAGE_SHRINK_FACTOR));
                Ok((Vec::new(), Some(cursor)))
            }
            // The kind is not installed.
            Err(ApiError::Missing(_)) => Ok((Vec::new(), None)),
            // The continue token has expired. Restart the list from its beginning.
            Err(ApiError::Expired(_)) if cursor.params.continue_token.is_some() => {
                cursor.params.continue_token = None;
                Ok((Vec::new(), Some(cursor)))
            }
            Err(error) => Err(error),
        }
    }

    /// Requests the page at `cursor`, with retries. None if the response was too large, and was discarded.
    async fn request_page(&self, cursor: &Cursor) -> Result<Option<Page>, ApiError> {
        // A page of one object cannot be made smaller.
        let max_bytes = if cursor.limit() == 1 { NO_SIZE_LIMIT } else { MAX_PAGE_BYTES };
        let requests = &cursor.collection.requests;
        let request = if cursor.metadata_only {
            requests.list_metadata(&cursor.params)?
        } else {
            requests.list(&cursor.params)?
        };
        let attempt = || async {
            let body = self.send_paced_raw(request.clone(), max_bytes).await?;
            let bytes = body.len() as u64;
            if bytes >= max_bytes {
                return Ok(None);
            }
            Ok(Some(Page { json: parse(&body)?, bytes }))
        };
        self.with_retries(attempt).await
    }

    /// Runs `work` on up to `concurrency` objects at a time, and on fewer if together they exceed `WORK_BYTES`.
    /// All callers share that budget, so `work` must not call this again: it could wait for bytes that it holds itself.
    pub fn process_concurrently<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        objects: impl Stream<Item = Result<Value, ApiError>>,
        concurrency: usize,
        mut work: impl FnMut(Value) -> F,
    ) -> impl Stream<Item = Result<T, ApiError>> {
        let reserve_bytes = |object: Value| {
            // An object that exceeds the budget takes all of it, and so is worked on alone.
            let bytes = u32::try_from(json_bytes(&object)).unwrap_or(u32::MAX).min(WORK_BYTES);
            let permit = self.work_byte_budget.clone().acquire_many_owned(bytes);
            async move { Ok((object, permit.await)) }
        };
        let work_holding_permit = move |(object, permit)| {
            let outcome = work(object);
            async move {
                let _permit = permit;
                outcome.await
            }
        };
        objects.and_then(reserve_bytes).map_ok(work_holding_permit).try_buffer_unordered(concurrency)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::num::NonZeroUsize;
    use std::sync::{Arc, Mutex};

    use axum::http::Uri;
    use linode_migrate_core::base::text;
    use serde_json::json;

    use super::*;
    use crate::client::RequestLimits;
    use linode_migrate_core::rules::Pack;

    const LARGE: usize = 200_000;

    /// A cluster with an object of each of these sizes, and the page sizes that it is asked for.
    async fn cluster_with(sizes: Vec<usize>) -> (Cluster, Arc<Mutex<Vec<usize>>>) {
        let limits = Arc::new(Mutex::new(Vec::new()));
        let asked = limits.clone();
        let answer = move |uri: Uri| {
            let number =
                |key| uri.query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.parse::<usize>().ok());
            let first = number("continue=").unwrap_or(0);
            let limit = number("limit=").unwrap();
            asked.lock().unwrap().push(limit);
            let end = sizes.len().min(first + limit);
            let object = |at: usize| {
                format!(r#"{{"metadata":{{"name":"{at:04}"}},"spec":"{}"}}"#, "x".repeat(sizes[at]))
            };
            let items = (first..end).map(object).collect::<Vec<_>>().join(",");
            let next = json!({"continue": (end < sizes.len()).then(|| end.to_string())});
            std::future::ready(format!(r#"{{"metadata":{next},"items":[{items}]}}"#))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let pace = RequestLimits { concurrency: NonZeroUsize::MIN, per_second: None };
        (Cluster::new(config, Pack::built_in().unwrap(), pace).unwrap(), limits)
    }

    #[tokio::test]
    async fn pages_follow_the_size_of_the_objects_and_skip_none() {
        for (sizes, expected) in [
            (vec![5_000; 400], vec![10, 200, 200]),
            (vec![LARGE; 30], vec![10, 10, 10]),
            ([vec![10; 10], vec![LARGE; 35]].concat(), vec![10, 200, 20, 10, 10]),
            (vec![5 * 1024 * 1024; 2], vec![10, 1, 1]),
        ] {
            let (cluster, limits) = cluster_with(sizes.clone()).await;
            let listed = cluster.list(Collection::crds(), None).map_ok(|object| text(&object["spec"]).len());
            assert_eq!(listed.try_collect::<Vec<_>>().await.unwrap(), sizes);
            assert_eq!(*limits.lock().unwrap(), expected);
        }
    }

    #[tokio::test]
    async fn fewer_large_objects_are_worked_on_at_once() {
        for (size, expected) in [(5_000, 16), (LARGE, 7), (2 * 1024 * 1024, 1)] {
            let (cluster, _limits) = cluster_with(Vec::new()).await;
            let busy = &Cell::new(0);
            let most = &Cell::new(0);
            let work = |_| async move {
                busy.set(busy.get() + 1);
                most.set(most.get().max(busy.get()));
                tokio::task::yield_now().await;
                busy.set(busy.get() - 1);
                Ok(())
            };
            let objects = stream::iter((0..20).map(|_| Ok(json!("x".repeat(size)))));
            let done: Vec<()> = cluster.process_concurrently(objects, 16, work).try_collect().await.unwrap();
            assert_eq!((done.len(), most.get()), (20, expected));
        }
    }
}
