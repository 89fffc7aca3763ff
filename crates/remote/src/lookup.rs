//! What a watch asks of a bucket that it does not list. Both need only `s3:ListBucket`, and write no probe.

use holdall_store::{Entry, ListOptions, Result};

use crate::Remote;

impl Remote {
    /// The object that is now at `key`.
    pub async fn current(&self, key: &str) -> Result<Option<Entry>> {
        // No other key with this start sorts before it.
        let options = ListOptions { limit: 1, ..ListOptions::under(key) };
        let listing = self.0.unchecked_listing(&options).await;
        let (mut names, mut token) = listing.fetch(key, "", None).await?;
        while names.is_empty() && token.is_some() {
            (names, token) = listing.fetch(key, "", token).await?;
        }
        Ok(names.into_iter().find(|(name, _)| name == key).and_then(|(_, entry)| entry))
    }

    /// Whether the service says that there is no such bucket.
    pub async fn is_missing(&self) -> bool {
        let answer = self.0.connection().await.client.head_bucket().bucket(&self.0.config.bucket).send().await;
        answer.is_err_and(|error| error.raw_response().is_some_and(|response| response.status().as_u16() == 404))
    }
}
