//! The S3 API, with requests that no SDK would send. `tests/clients` has the SDKs.

mod access;
mod bodies;
mod buckets;
mod client;
mod forms;
mod multipart;
mod objects;

pub use client::*;
