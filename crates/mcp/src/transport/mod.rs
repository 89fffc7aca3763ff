//! The two transports. Each serves every revision of the protocol that rmcp knows.

mod http;
mod stdio;

pub use http::HttpEndpoint;
pub use stdio::serve_stdio;

/// Far more than a model writes. Larger files go by link.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
