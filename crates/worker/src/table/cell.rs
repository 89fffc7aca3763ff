//! One value of a table.

use std::borrow::Cow;

/// Whole numbers up to this one survive as floating point.
pub const MAX_EXACT: u64 = 1 << 53;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Real(f64),
    Text(Cow<'a, str>),
    /// From a format with no types. The rest of its column decides what it is.
    Untyped(Cow<'a, str>),
}

impl Cell<'_> {
    /// A whole number, which stays text if 64 bits cannot hold it.
    pub fn of_digits(digits: String) -> Self {
        digits.parse().map_or(Self::Text(digits.into()), Self::Int)
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Int(value) => value.to_string().into(),
            Self::Real(value) => format!("{value:?}").into(),
            Self::Text(text) | Self::Untyped(text) => Cow::Borrowed(text),
        }
    }

    pub fn value(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::Real(value) => (*value).into(),
            Self::Text(text) | Self::Untyped(text) => (**text).into(),
        }
    }

    pub fn json(&self) -> String {
        self.value().to_string()
    }

    pub fn is_blank(&self) -> bool {
        match self {
            Self::Text(text) | Self::Untyped(text) => text.trim_start().is_empty(),
            cell => *cell == Self::Null,
        }
    }

    pub fn owned(&self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Bool(value) => Cell::Bool(*value),
            Self::Int(value) => Cell::Int(*value),
            Self::Real(value) => Cell::Real(*value),
            Self::Text(text) => Cell::Text(text.to_string().into()),
            Self::Untyped(text) => Cell::Untyped(text.to_string().into()),
        }
    }
}
