//! For the admission review of an edited Crossplane Composition: finds the composites that the edit cannot affect.

use std::time::Duration;

use futures::{StreamExt, stream};
use linode_migrate_core::base::{CompositeSettings, ObjectKey};

use super::Server;
use super::freshness::CONCURRENT_READS;

/// How long the review waits to read the composites. `get_urgently` resends a slow read after 1.5 s, and this leaves
/// time for that. Such a review reads nothing else, so this is its only wait.
const COMPOSITES_TIMEOUT: Duration = Duration::from_millis(2300);

impl Server {
    /// The composites that an edit of `composition` cannot affect. A composite that cannot be read in time is left out,
    /// and so counts as affected.
    pub(super) async fn unaffected_composites(
        &self,
        composition: &str,
        composites: Vec<ObjectKey>,
    ) -> Vec<ObjectKey> {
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
