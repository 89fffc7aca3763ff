//! One message a line, on standard input and output.
//!
//! rmcp's own transport drops a line that does not parse, and the client then waits for an answer until it times out.
//! Half an emoji, as JavaScript's `slice` makes, is enough. This one answers, with the request's id if it can be found.

use std::io;
use std::sync::Arc;

use holdall_store::{Error, Result};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcError, RequestId, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::io::{StdioReader, StdioWriter, stdio_pipes};
use rmcp::{RoleServer, ServiceExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use super::MAX_MESSAGE_BYTES;
use crate::Session;
use crate::handler::Handler;

/// How much of each end of an overlong line is kept, to look for the id in.
const END_BYTES: usize = 512;

/// Serves one client until it closes standard input.
pub async fn serve_stdio(session: Session) -> Result<()> {
    let (input, output) = stdio_pipes();
    let lines = Lines {
        input: BufReader::with_capacity(64 << 10, input),
        output: Arc::new(Mutex::new(output)),
        line: Vec::new(),
        overlong: false,
    };
    match Handler::Stdio(session).serve(lines).await {
        Ok(running) => Ok(running.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::internal(error)),
    }
}

struct Lines {
    input: BufReader<StdioReader>,
    output: Arc<Mutex<StdioWriter>>,
    /// Kept here because rmcp drops an unfinished `receive` whenever it has something to send.
    line: Vec<u8>,
    overlong: bool,
}

impl Lines {
    /// `None` at the end of the input.
    async fn next_line(&mut self) -> Option<Vec<u8>> {
        loop {
            let arrived = self.input.fill_buf().await.ok()?;
            let end = memchr::memchr(b'\n', arrived);
            let used = end.map_or(arrived.len(), |end| end + 1);
            self.line.extend_from_slice(&arrived[..used]);
            self.input.consume(used);
            self.overlong |= self.line.len() > MAX_MESSAGE_BYTES;
            if self.overlong {
                self.line.drain(END_BYTES..self.line.len() - END_BYTES);
            }
            if end.is_some() || used == 0 {
                return Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty());
            }
        }
    }

    fn write<M: Serialize>(&self, message: &M) -> impl Future<Output = io::Result<()>> + use<M> {
        let (output, line) = (self.output.clone(), serde_json::to_vec(message));
        async move {
            let mut line = line?;
            line.push(b'\n');
            let mut output = output.lock().await;
            output.write_all(&line).await?;
            output.flush().await
        }
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.write(&message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let line = self.next_line().await?;
            let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&line).trim_ascii();
            let refusal = if std::mem::take(&mut self.overlong) {
                let message =
                    format!("a message may have {} MiB; send larger files with store_link", MAX_MESSAGE_BYTES >> 20);
                Some(JsonRpcError::new(id_near_an_end(line), ErrorData::invalid_request(message, None)))
            } else {
                match serde_json::from_slice(line) {
                    Ok(message) => return Some(message),
                    Err(error) => refusal_of(line, &error),
                }
            };
            // In a task of its own, so that it is never left half written.
            if let Some(refusal) = refusal {
                tokio::spawn(self.write(&refusal));
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.lock().await.flush().await
    }
}

/// `None` for what must not be answered: an empty line, a notification or a response.
fn refusal_of(line: &[u8], error: &serde_json::Error) -> Option<JsonRpcError> {
    #[derive(Deserialize)]
    struct Envelope {
        id: Option<RequestId>,
        method: Option<serde::de::IgnoredAny>,
    }
    let id = match serde_json::from_slice(line) {
        Ok(Envelope { id, method }) => Some(method.and(id)?),
        Err(_) if line.is_empty() => return None,
        Err(_) => id_near_an_end(line),
    };
    let error = match error.is_data() {
        true => ErrorData::invalid_request("the message is not a JSON-RPC request of MCP", None),
        false => ErrorData::parse_error(format!("the message is not valid JSON and Unicode: {error}"), None),
    };
    Some(JsonRpcError::new(id, error))
}

/// Clients write the id either before the parameters or last of all.
fn id_near_an_end(line: &[u8]) -> Option<RequestId> {
    let parameters = memchr::memmem::find(line, b"\"params\"").unwrap_or(line.len());
    let at = memchr::memmem::find(&line[..parameters], b"\"id\"").or_else(|| memchr::memmem::rfind(line, b"\"id\""))?;
    let value = line[at + 4..].trim_ascii_start().strip_prefix(b":")?;
    RequestId::deserialize(&mut serde_json::Deserializer::from_slice(value)).ok()
}
