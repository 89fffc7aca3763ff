//! The store's tests, in one binary. Those declared with `on_every_backend!` are the behaviour suite.

/// Runs each named `async fn(Fixture)` of the calling module on memory and on disk.
macro_rules! on_every_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn memory() {
                super::$name(crate::fixture::Fixture::memory().await).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn disk() {
                super::$name(crate::fixture::Fixture::disk().await).await;
            }
        }
    )*};
}

mod access;
mod disk;
mod fixture;
mod model;
mod multipart;
mod objects;
mod versions;
