//! The behaviour suite. The store's tests run it on memory and disk, and the binary's include it for a remote.
//!
//! Whoever includes it defines `on_every_backend!` and `on_local_backends!`, which take `async fn(Fixture)`s by name.

mod content;
pub mod fixture;
mod model;
mod multipart;
mod objects;
mod versions;
