//! Operations on objects.

pub mod attributes;
pub mod copy;
pub mod delete;
mod description;
pub mod form;
pub mod get;
pub mod multipart;
mod policy;
pub mod put;
pub mod tagging;
