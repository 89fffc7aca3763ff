//! A loopback HTTP server that answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A request's head, in lower case.
pub type Head = String;

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Head>>>,
}

impl Mock {
    /// `answer` gets each request and its number, and returns the raw response. After an empty one the connection
    /// stays open and silent, as it does after one that ends in `…`. After any other it closes.
    pub fn start(answer: impl Fn(&Head, usize) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, answer) = (mock.seen.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let (seen, answer) = (seen.clone(), answer.clone());
                std::thread::spawn(move || converse(stream, &seen, &*answer));
            }
        });
        mock
    }

    pub fn seen(&self) -> Vec<Head> {
        self.seen.lock().unwrap().clone()
    }
}

fn converse(
    mut stream: TcpStream,
    seen: &Mutex<Vec<Head>>,
    answer: &dyn Fn(&Head, usize) -> String,
) -> std::io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream.try_clone()?), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
    std::io::copy(&mut (&mut reader).take(length), &mut std::io::sink())?;
    let number = {
        let mut seen = seen.lock().unwrap();
        seen.push(head.clone());
        seen.len() - 1
    };
    match answer(&head, number) {
        start if start.is_empty() || start.ends_with('…') => {
            stream.write_all(start.trim_end_matches('…').as_bytes())?;
            reader.read_to_end(&mut Vec::new()).map(drop)
        }
        response => stream.write_all(response.as_bytes()),
    }
}

/// Each of `headers` ends in CRLF.
pub fn response(status: u16, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len())
}

pub fn error(status: u16, code: &str) -> String {
    response(status, "", &format!("<Error><Code>{code}</Code><Message>scripted</Message></Error>"))
}
