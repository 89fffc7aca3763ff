//! The two deliveries of events that outlast their request. Each says whether the unlisted name arrived.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::world::{Attempt, NAME};
use crate::harness::{encode, message};

pub fn are_streamed(a: &Attempt) -> bool {
    let params =
        json!({"name": "object.changed", "arguments": {"prefix": a.bucket}, "cursor": a.cursor, "heartbeatMs": 100});
    let (call, mut connection) = (message("events/stream", params), a.world.holdall.connect());
    let key = a.token.as_ref().map(|token| format!("authorization: Bearer {token}\r\n")).unwrap_or_default();
    let usual = "host: localhost\r\nconnection: close\r\ncontent-type: application/json";
    connection.send(format!("POST /mcp HTTP/1.1\r\n{usual}\r\n{key}content-length: {}\r\n\r\n{call}", call.len()));
    // The first heartbeat follows the backlog.
    let lines = connection.0.lines().map(Result::unwrap);
    lines.take_while(|line| !line.contains("events/heartbeat")).any(|line| line.contains(NAME))
}

pub fn reach_a_webhook(a: &Attempt) -> bool {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (heard, bodies)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || listener.incoming().try_for_each(|stream| heard.send(accept(stream.ok()?)?).ok()));
    let delivery = json!({"mode": "webhook", "url": format!("http://{address}/"), "secret": format!("whsec_{}", encode(&[7; 32]))});
    let params =
        json!({"name": "object.changed", "arguments": {"prefix": a.folder}, "cursor": a.cursor, "delivery": delivery});
    let is_subscribed = a.rpc("events/subscribe", params.clone()).shows("refreshBefore");
    let patience = Duration::from_secs(if is_subscribed { 20 } else { 0 });
    let arrived = std::iter::from_fn(|| bodies.recv_timeout(patience).ok()).any(|body| body.contains(NAME));
    a.rpc("events/unsubscribe", params);
    // A connection that says nothing ends the receiver.
    let _ = TcpStream::connect(address);
    arrived
}

/// Answers one delivery, or the challenge, and returns its body.
fn accept(mut stream: TcpStream) -> Option<String> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
    let body = std::io::read_to_string(reader.take(length)).ok()?;
    let echo = json!({"challenge": serde_json::from_str::<Value>(&body).ok()?["challenge"]}).to_string();
    write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{echo}", echo.len()).ok()?;
    Some(body)
}
