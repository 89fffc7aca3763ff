//! Looks inside stored objects and returns only what a model can use: a page of text, or an image that clients accept.

mod cursor;
mod picture;
mod read;
mod source;
mod text;

pub use picture::Picture;
pub use read::{Content, Page, ReadRequest, read};
