//! JSON-RPC's messages, and their text.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::{Members, Raw, RpcError, empty};

/// Only 2025-03-26 has batches.
const MAX_BATCH: usize = 100;

/// Absent parameters read as `{}`.
#[derive(Debug)]
pub enum Message {
    Request { id: Raw, method: String, params: Raw },
    Notification { method: String, params: Raw },
    Response { id: Raw, outcome: Result<Raw, RpcError> },
}

#[derive(Serialize, Deserialize, Default)]
struct Envelope<'a> {
    #[serde(skip_deserializing)]
    jsonrpc: &'a str,
    #[serde(borrow, default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<RpcError>,
}

/// Tells `null` from an absent member.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Message {
    pub fn parse(text: &[u8]) -> Result<Self, RpcError> {
        let envelope: Envelope = serde_json::from_slice(text).map_err(unreadable)?;
        let params = || envelope.params.map_or_else(empty, ToOwned::to_owned);
        match (envelope.id, envelope.method, envelope.error, envelope.result) {
            (Some(id), Some(method), ..) if is_id(id) => {
                Ok(Self::Request { id: id.to_owned(), method, params: params() })
            }
            (None, Some(method), ..) => Ok(Self::Notification { method, params: params() }),
            (id, None, Some(error), _) => {
                Ok(Self::Response { id: id.unwrap_or(RawValue::NULL).to_owned(), outcome: Err(error) })
            }
            (Some(id), None, None, Some(result)) => {
                Ok(Self::Response { id: id.to_owned(), outcome: Ok(result.to_owned()) })
            }
            _ => Err(not_json_rpc()),
        }
    }

    /// A request, and its parameters less `arguments`, from one pass over the text. `None` for any other text.
    pub(crate) fn outlined(text: &[u8]) -> Option<(Self, Raw)> {
        #[derive(Deserialize)]
        struct Request<'a> {
            id: Raw,
            method: String,
            #[serde(borrow)]
            params: Members<'a>,
        }
        let Request { id, method, mut params } = serde_json::from_slice(text).ok()?;
        let request = is_id(&id).then(|| Self::Request { id, method, params: params.to_raw() })?;
        params.remove("arguments");
        Some((request, params.to_raw()))
    }

    /// The id and the result of a response that succeeded, without a copy of either. `None` for any other text.
    pub fn result_in(text: &[u8]) -> Option<(&RawValue, &RawValue)> {
        let envelope: Envelope = serde_json::from_slice(text).ok()?;
        envelope.id.zip(envelope.result).filter(|_| envelope.method.is_none() && envelope.error.is_none())
    }

    /// The members of a batch, or `None` for any other text.
    pub(crate) fn batch(text: &[u8]) -> Option<Result<Vec<&RawValue>, RpcError>> {
        text.trim_ascii_start().starts_with(b"[").then(|| {
            let members: Vec<&RawValue> = serde_json::from_slice(text).map_err(unreadable)?;
            let message = format!("a batch has from 1 to {MAX_BATCH} messages");
            let fits = (1..=MAX_BATCH).contains(&members.len());
            fits.then_some(members).ok_or(RpcError::new(RpcError::INVALID_REQUEST, message))
        })
    }

    /// The answer to text that is not a message. Without its id, a client would wait until it timed out.
    pub(crate) fn refusal(text: &[u8], error: RpcError) -> Self {
        Self::Response { id: Self::id_near_an_end(text).unwrap_or_default(), outcome: Err(error) }
    }

    /// The id of a message that is broken, or too long to keep. It is written before the payload or last of all.
    pub fn id_near_an_end(text: &[u8]) -> Option<Raw> {
        use memchr::memmem::{find, rfind};
        let payload = [&b"\"params\""[..], b"\"result\""].into_iter().filter_map(|name| find(text, name)).min();
        let at = find(&text[..payload.unwrap_or(text.len())], b"\"id\"").or_else(|| rfind(text, b"\"id\""))?;
        let value = text[at + 4..].trim_ascii_start().strip_prefix(b":")?;
        let id = Raw::deserialize(&mut serde_json::Deserializer::from_slice(value)).ok()?;
        (!id.get().starts_with(['{', '['])).then_some(id)
    }

    /// The line of a response whose result has the members of `result` and then those of `added`. Both have some.
    pub(crate) fn result_line_with(id: Raw, result: Raw, added: &RawValue) -> Vec<u8> {
        let mut line = Self::Response { id, outcome: Ok(result) }.to_line();
        line.truncate(line.len() - "}}\n".len());
        [",", &added.get()[1..], "}\n"].iter().for_each(|part| line.extend(part.as_bytes()));
        line
    }

    /// One line, with its line break.
    pub fn to_line(&self) -> Vec<u8> {
        let blank = Envelope { jsonrpc: "2.0", ..Envelope::default() };
        let envelope = match self {
            Self::Request { id, method, params } => {
                Envelope { id: Some(id), method: Some(method.clone()), params: Some(params), ..blank }
            }
            Self::Notification { method, params } => {
                Envelope { method: Some(method.clone()), params: Some(params), ..blank }
            }
            Self::Response { id, outcome: Ok(result) } => Envelope { id: Some(id), result: Some(result), ..blank },
            Self::Response { id, outcome: Err(error) } => {
                Envelope { id: Some(id), error: Some(error.clone()), ..blank }
            }
        };
        let payload = envelope.params.or(envelope.result).map_or(0, |payload| payload.get().len());
        let mut line = Vec::with_capacity(payload + 384);
        serde_json::to_writer(&mut line, &envelope).expect("an envelope is JSON");
        // Raw JSON may have come indented. A line break in it can only be white space.
        let mut rest = &mut line[..];
        while let Some(at) = memchr::memchr2(b'\n', b'\r', rest) {
            rest[at] = b' ';
            rest = &mut rest[at..];
        }
        line.push(b'\n');
        line
    }
}

fn is_id(id: &RawValue) -> bool {
    id.get().starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'))
}

fn unreadable(error: serde_json::Error) -> RpcError {
    match error.is_data() {
        true => not_json_rpc(),
        false => RpcError::new(RpcError::PARSE, format!("the message is not valid JSON and Unicode: {error}")),
    }
}

fn not_json_rpc() -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, "the message is not a JSON-RPC request of MCP")
}
