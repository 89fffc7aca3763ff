//! From a message to a service and back, on any transport. The differences between the eras end here.

use std::sync::{Arc, LazyLock};

use futures_util::future::{Abortable, join_all};
use holdall_http::header_text;
use http::HeaderMap;
use memchr::memmem::Finder;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::connection::Outbox;
use crate::limits::{check_kept, check_values};
use crate::{Call, Client, Connection, Members, Message, Raw, RpcError, Service, Version, empty, headers, meta, raw};

/// Their modern results must say how they may be cached.
const CACHEABLE: [&str; 6] =
    ["server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read"];

const LEGACY_ONLY: [&str; 5] =
    ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

/// Past this size, reading a request's arguments once less is worth a copy of its other parameters.
const OUTLINED_BYTES: usize = 2 << 10;

/// Where a message came from.
pub struct Origin {
    pub service: Arc<dyn Service>,
    pub connection: Option<Connection>,
    /// `None` on stdio.
    pub headers: Option<HeaderMap>,
    pub outbox: Outbox,
    pub closing: CancellationToken,
}

pub struct Reply {
    pub line: Vec<u8>,
    /// For HTTP.
    pub status: u16,
}

impl Reply {
    pub fn refusal(text: &[u8], error: RpcError) -> Self {
        Self { line: Message::refusal(text, error).to_line(), status: 400 }
    }
}

impl Origin {
    /// Takes a message or a batch. `None` if nothing is to be answered.
    pub async fn receive(&self, text: impl AsRef<[u8]>) -> Option<Reply> {
        let bytes = text.as_ref().strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text.as_ref());
        if let Err(error) = check_values(bytes) {
            return Some(Reply::refusal(bytes, error));
        }
        let (message, outline) = match Message::batch(bytes) {
            Some(Ok(members)) => return Box::pin(self.batch(members)).await,
            Some(Err(error)) => return Some(Reply::refusal(b"", error)),
            None if bytes.len() > OUTLINED_BYTES
                && let Some((request, outline)) = Message::outlined(bytes) =>
            {
                (Ok(request), Some(outline))
            }
            None => (Message::parse(bytes).map_err(|error| Reply::refusal(bytes, error)), None),
        };
        drop(text);
        self.message(message, outline).await
    }

    async fn batch(&self, members: Vec<&RawValue>) -> Option<Reply> {
        if self.legacy_client().is_ok_and(|client| client.version > Version::ASSUMED) {
            let message = "batches ended with protocol version 2025-03-26; send one message at a time";
            return Some(Reply::refusal(b"", RpcError::new(RpcError::INVALID_REQUEST, message)));
        }
        let texts = members.iter().map(|member| member.get().as_bytes());
        let messages: Vec<_> =
            texts.map(|text| Message::parse(text).map_err(|error| Reply::refusal(text, error))).collect();
        let replies = join_all(messages.into_iter().map(|message| self.message(message, None))).await;
        let lines: Vec<_> = replies.iter().flatten().map(|reply| reply.line.trim_ascii_end()).collect();
        (!lines.is_empty()).then(|| Reply { line: [b"[", &*lines.join(&b','), b"]\n"].concat(), status: 200 })
    }

    /// An `outline` is a request's parameters without its arguments.
    async fn message(&self, message: Result<Message, Reply>, outline: Option<Raw>) -> Option<Reply> {
        if !matches!(&message, Ok(Message::Request { method, .. }) if method == "initialize") {
            self.connection.iter().for_each(Connection::end_handshake);
        }
        match (message, &self.connection) {
            (Err(refusal), _) => return Some(refusal),
            (Ok(Message::Request { id, method, params }), None) => {
                return Some(self.request(id, method, params, outline).await);
            }
            (Ok(Message::Request { id, method, params }), Some(connection)) => {
                let (cancellation, _tracked) = connection.track(&id);
                return Abortable::new(self.request(id, method, params, outline), cancellation).await.ok();
            }
            (Ok(Message::Notification { method, params }), connection) if method == "notifications/cancelled" => {
                connection.as_ref()?.cancel(Members::of(&params)?.get("requestId")?);
            }
            (Ok(Message::Notification { method, params }), _) => {
                self.service.notified(&Arc::new(self.legacy_client().ok()?), &method, params).await;
            }
            (Ok(Message::Response { id, outcome }), connection) => connection.as_ref()?.answered(&id, outcome),
        }
        None
    }

    async fn request(&self, id: Raw, method: String, params: Raw, outline: Option<Raw>) -> Reply {
        let client = match self.client(&method, outline.as_ref().unwrap_or(&params)) {
            Ok(client) => Arc::new(client),
            Err(error) => return Reply { line: Message::Response { id, outcome: Err(error) }.to_line(), status: 400 },
        };
        let (modern, cacheable) = (client.version.is_modern(), CACHEABLE.contains(&&*method));
        let mut outcome = match &*method {
            _ if modern && LEGACY_ONLY.contains(&&*method) => Err(RpcError::no_such_method(&method)),
            "ping" => Ok(empty()),
            "initialize" | "server/discover" => Ok(self.introduce(&client).await),
            _ => {
                let header_params = self.headers.as_ref().filter(|_| modern).map(header_params);
                let (outbox, closing) = (self.outbox.clone(), self.closing.clone());
                let call = Call { id: id.clone(), method, params, client, header_params, outbox, closing };
                self.service.answer(call).await
            }
        };
        let mut status = 200;
        match &mut outcome {
            _ if !modern => {}
            // Most results only gain members, which spares reading their text again.
            Ok(result) if lacks_modern_members(result) => {
                let added = self.modern_result(&empty(), cacheable);
                return Reply { line: Message::result_line_with(id, std::mem::take(result), &added), status };
            }
            Ok(result) => *result = self.modern_result(result, cacheable),
            Err(error) => match error.code {
                RpcError::NO_SUCH_RESOURCE => error.code = RpcError::INVALID_PARAMS,
                RpcError::NO_SUCH_METHOD => status = 404,
                RpcError::HEADER_MISMATCH | RpcError::MISSING_CAPABILITY | RpcError::UNKNOWN_VERSION => status = 400,
                _ => {}
            },
        }
        Reply { line: Message::Response { id, outcome }.to_line(), status }
    }

    /// Decides the request's era, and checks what that era demands.
    fn client(&self, method: &str, params: &RawValue) -> Result<Client, RpcError> {
        let params = Members::of(params).ok_or_else(|| RpcError::invalid_params("`params` must be an object"))?;
        let metadata: Members = params.read("_meta").unwrap_or_default();
        for name in [meta::CLIENT_CAPABILITIES, meta::CLIENT_INFO] {
            check_kept(name, metadata.get(name))?;
        }
        let capabilities_in = |members: &Members, name| members.read(name).filter(Value::is_object);
        let lacking = |name| RpcError::invalid_params(format!("the request's _meta lacks {name}"));
        let Some(version) = metadata.read::<String>(meta::VERSION) else {
            if method == "initialize" {
                ["capabilities", "clientInfo"].into_iter().try_for_each(|name| check_kept(name, params.get(name)))?;
                let asked = params.read("protocolVersion").and_then(Version::named);
                return Ok(Client {
                    version: asked.filter(|version| !version.is_modern()).unwrap_or(Version::LATEST_LEGACY),
                    capabilities: capabilities_in(&params, "capabilities").unwrap_or_else(|| json!({})),
                    info: params.read("clientInfo").unwrap_or_default(),
                    connection: self.connection.clone(),
                });
            }
            let client = self.legacy_client()?;
            let needs_metadata = client.version.is_modern() || method == "server/discover";
            return if needs_metadata { Err(lacking(meta::VERSION)) } else { Ok(client) };
        };
        if let Some(headers) = &self.headers {
            check_headers(headers, &version, method, &params)?;
        }
        Ok(Client {
            version: Version::named(&version).ok_or_else(|| RpcError::unknown_version(&version))?,
            capabilities: capabilities_in(&metadata, meta::CLIENT_CAPABILITIES)
                .ok_or_else(|| lacking(meta::CLIENT_CAPABILITIES))?,
            info: metadata.read(meta::CLIENT_INFO).unwrap_or_default(),
            connection: self.connection.clone().filter(|_| self.headers.is_none()),
        })
    }

    fn legacy_client(&self) -> Result<Client, RpcError> {
        let named = self.headers.as_ref().and_then(|headers| header_text(headers, headers::VERSION));
        let version =
            named.map(|name| Version::named(name).ok_or_else(|| RpcError::unknown_version(name))).transpose()?;
        Ok(self.connection.as_ref().and_then(Connection::client).unwrap_or_else(|| Client {
            version: version.unwrap_or(Version::ASSUMED),
            capabilities: json!({}),
            info: Value::Null,
            connection: self.connection.clone(),
        }))
    }

    async fn introduce(&self, client: &Arc<Client>) -> Raw {
        let mut result = if client.version.is_modern() {
            json!({"supportedVersions": Version::ALL})
        } else {
            client.connection.iter().for_each(|connection| connection.remember(client));
            json!({"protocolVersion": client.version, "serverInfo": self.service.identity()})
        };
        let description = self.service.describe(client).await;
        result["capabilities"] = description.capabilities;
        if let Some(instructions) = description.instructions {
            result["instructions"] = instructions.into();
        }
        raw(&result)
    }

    fn modern_result(&self, result: &RawValue, cacheable: bool) -> Raw {
        let mut members = Members::of(result).unwrap_or_default();
        members.set_if_absent("resultType", "complete");
        if cacheable && members.read("resultType") == Some("complete") {
            // What is listed depends on the caller, and can change at any time.
            members.set_if_absent("ttlMs", &0);
            members.set_if_absent("cacheScope", "private");
        }
        let mut metadata: Members = members.read("_meta").unwrap_or_default();
        metadata.set_if_absent(meta::SERVER_INFO, &self.service.identity());
        members.set("_meta", metadata.to_raw());
        members.to_raw()
    }
}

/// Whether `result` is an object with members, of which none is one that [`Origin::modern_result`] would set.
fn lacks_modern_members(result: &RawValue) -> bool {
    static NAMES: LazyLock<[Finder; 4]> =
        LazyLock::new(|| ["_meta\"", "resultType\"", "ttlMs\"", "cacheScope\""].map(Finder::new));
    result.get().starts_with("{\"") && NAMES.iter().all(|name| name.find(result.get().as_bytes()).is_none())
}

fn check_headers(given: &HeaderMap, version: &str, method: &str, params: &Members) -> Result<(), RpcError> {
    let name = headers::name_parameter(method).and_then(|parameter| params.read::<String>(parameter));
    // ChatGPT's dialect of events is older than this header.
    let name = name.filter(|_| !method.starts_with("events/") || given.contains_key(headers::NAME));
    let expected =
        [(headers::VERSION, Some(version)), (headers::METHOD, Some(method)), (headers::NAME, name.as_deref())];
    for (header, expected) in expected.into_iter().filter(|(_, expected)| expected.is_some()) {
        if header_text(given, header).and_then(headers::decode).as_deref() != expected {
            let message = format!("the header {header} is absent, or differs from the request's body");
            return Err(RpcError::new(RpcError::HEADER_MISMATCH, message));
        }
    }
    Ok(())
}

fn header_params(given: &HeaderMap) -> Vec<(String, String)> {
    let params = given.iter().filter_map(|(name, value)| {
        let name = name.as_str().strip_prefix(headers::PARAM_PREFIX)?;
        Some((name.into(), String::from_utf8_lossy(value.as_bytes()).into()))
    });
    params.collect()
}
