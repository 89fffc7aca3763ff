//! A bare HTTP/1.1 client. It shares the cores with the server, so it does as little as it can.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::measure::KIB;

pub struct Connection {
    pub address: String,
    stream: BufReader<TcpStream>,
    scratch: Vec<u8>,
}

impl Connection {
    pub async fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { address: address.into(), stream: BufReader::with_capacity(256 * KIB, stream), scratch: Vec::new() })
    }

    pub async fn open_many(address: &str, count: usize) -> Result<Vec<Self>> {
        futures_util::future::try_join_all((0..count).map(|_| Self::open(address))).await
    }

    /// Sends a request's head, and `start` as the first of `length` bytes. Each of `headers` ends in CRLF.
    pub async fn begin(&mut self, method: &str, path: &str, headers: &str, length: usize, start: &[u8]) -> Result<()> {
        use std::io::Write;
        self.scratch.clear();
        write!(
            self.scratch,
            "{method} {path} HTTP/1.1\r\nhost: {}\r\ncontent-length: {length}\r\n{headers}\r\n",
            self.address
        )?;
        let (with_head, rest) = start.split_at(start.len().min(64 * KIB));
        self.scratch.extend_from_slice(with_head);
        self.stream.get_mut().write_all(&self.scratch).await?;
        self.send(rest).await
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.get_mut().write_all(bytes).await?)
    }

    /// The body of a successful reply.
    pub async fn call(&mut self, method: &str, path: &str, headers: &str, body: &[u8]) -> Result<Vec<u8>> {
        self.begin(method, path, headers, body.len(), body).await?;
        let mut reply = Vec::new();
        self.finish(method, |bytes| reply.extend_from_slice(bytes))
            .await
            .with_context(|| String::from_utf8_lossy(&reply).into_owned())?;
        Ok(reply)
    }

    /// Passes the reply's body to `take` as it comes, and fails unless the status is a success.
    pub async fn finish(&mut self, method: &str, mut take: impl FnMut(&[u8])) -> Result<()> {
        self.scratch.clear();
        while !self.scratch.ends_with(b"\r\n\r\n") {
            ensure!(self.stream.read_until(b'\n', &mut self.scratch).await? > 0, "the server closed the connection");
        }
        let mut headers = [httparse::EMPTY_HEADER; 48];
        let mut head = httparse::Response::new(&mut headers);
        head.parse(&self.scratch)?;
        let status = head.code.unwrap_or_default();
        let length = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        match length.map(|header| String::from_utf8_lossy(header.value).parse()).transpose()? {
            _ if method == "HEAD" || status == 204 => {}
            Some(length) => {
                // Garage sends a head and a body apart, and holds the body for 40 ms unless we acknowledge the head.
                #[cfg(target_os = "linux")]
                if length > 0 && self.stream.buffer().is_empty() {
                    self.stream.get_ref().set_quickack(true)?;
                }
                self.read(length, &mut take).await?;
            }
            None => self.read_chunks(&mut take).await?,
        }
        ensure!((200..300).contains(&status), "{method} got status {status}");
        Ok(())
    }

    async fn read_chunks(&mut self, take: &mut impl FnMut(&[u8])) -> Result<()> {
        loop {
            let mut line = String::new();
            self.stream.read_line(&mut line).await?;
            let length = usize::from_str_radix(line.trim(), 16)?;
            self.read(length, take).await?;
            self.read(2, &mut |_| {}).await?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    async fn read(&mut self, mut left: usize, take: &mut impl FnMut(&[u8])) -> Result<()> {
        while left > 0 {
            let arrived = self.stream.fill_buf().await?;
            ensure!(!arrived.is_empty(), "the reply is cut short");
            let used = arrived.len().min(left);
            take(&arrived[..used]);
            self.stream.consume(used);
            left -= used;
        }
        Ok(())
    }
}
