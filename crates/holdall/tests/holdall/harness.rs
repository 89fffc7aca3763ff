//! Starting `holdall`, and talking to it.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const MASTER_KEY: &str = "test-master-key";

/// A scratch directory with a data folder in it.
pub struct Home(TempDir, Vec<(String, String)>);

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap(), vec![("AWS_EC2_METADATA_DISABLED".into(), "true".into())])
    }

    /// Sets a variable for every process that is started from here.
    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.1.push((name.into(), value.into()));
        self
    }

    pub fn with_config(yaml: impl AsRef<[u8]>) -> Self {
        let home = Self::new();
        std::fs::write(home.path("config.yaml"), yaml).unwrap();
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(
            std::env::var_os("HOLDALL_BIN")
                .filter(|path| !path.is_empty())
                .unwrap_or(env!("CARGO_BIN_EXE_holdall").into()),
        );
        command
            .env_clear()
            .envs(self.1.clone())
            .env("HOME", self.0.path())
            .env("HOLDALL_DATA", self.path("data"))
            .current_dir(self.0.path())
            .args(arguments);
        if self.path("config.yaml").exists() {
            command.env("HOLDALL_CONFIG", self.path("config.yaml"));
        }
        command
    }

    /// A stdio server that has not been spoken to.
    pub fn start_stdio(&self, flags: &[&str]) -> StdioClient {
        let mut command = self.command(&["stdio"]);
        command.args(flags);
        StdioClient::start(command)
    }

    pub fn stdio(&self, flags: &[&str]) -> StdioClient {
        let mut client = self.start_stdio(flags);
        client.request("initialize", initialize("2025-11-25"));
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        client
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0"]);
        command.args(flags).env("HOLDALL_MASTER_KEY", MASTER_KEY);
        Server::start(command)
    }
}

impl Server {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let first =
            log.by_ref().inspect(|line| println!("{line}")).find(|line| line.contains("listening on ")).unwrap();
        let (_, address) = first.split_once("listening on ").unwrap();
        std::thread::spawn(move || log.for_each(|line| println!("{line}")));
        Server { url: format!("http://{address}"), address: address.into(), process: Process(child) }
    }
}

/// Killed without warning when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn initialize(version: &str) -> Value {
    json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}})
}

pub fn message(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

pub struct ToolResult(pub Value);

impl ToolResult {
    /// The object that closes every answer.
    pub fn fields(&self) -> Value {
        serde_json::from_str(self.0["content"].as_array().unwrap().last().unwrap()["text"].as_str().unwrap()).unwrap()
    }

    pub fn text(&self) -> &str {
        self.0["content"][0]["text"].as_str().unwrap()
    }

    /// All the text that reaches the model.
    pub fn shown(&self) -> String {
        self.0["content"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|block| block["text"].as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }
}

pub trait Mcp {
    /// The whole JSON-RPC response.
    fn request(&mut self, method: &str, params: Value) -> Value;

    fn call(&mut self, tool: &str, arguments: Value) -> ToolResult {
        let response = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert!(response["result"].is_object(), "{response}");
        ToolResult(response["result"].clone())
    }

    #[track_caller]
    fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.call(tool, arguments);
        assert_eq!(result.0["isError"], false, "{}", result.0);
        result.fields()
    }

    /// Checks the failure's code, and returns its message and hint.
    #[track_caller]
    fn refused(&mut self, tool: &str, arguments: Value, code: &str) -> String {
        let result = self.call(tool, arguments);
        let fields = result.fields();
        assert_eq!((&result.0["isError"], &fields["error"]), (&json!(true), &json!(code)), "{fields}");
        assert!(fields["hint"].as_str().is_some_and(|hint| !hint.is_empty()), "{fields}");
        format!("{} {}", text(&fields["message"]), text(&fields["hint"]))
    }

    fn write(&mut self, reference: &str, bytes: impl AsRef<[u8]>) -> Value {
        self.ok("store_write", json!({"ref": reference, "base64": encode(bytes.as_ref()), "mode": "overwrite"}))
    }

    /// Every page of a read.
    fn pages(&mut self, arguments: Value) -> Vec<ToolResult> {
        self.pages_of("store_read", arguments)
    }

    fn pages_of(&mut self, tool: &str, mut arguments: Value) -> Vec<ToolResult> {
        let mut pages = Vec::new();
        loop {
            let page = self.call(tool, arguments.clone());
            let fields = page.fields();
            assert_eq!(fields["complete"], fields["cursor"].is_null(), "{fields}");
            pages.push(page);
            if fields["cursor"].is_null() {
                return pages;
            }
            assert_ne!(arguments["cursor"], fields["cursor"]);
            arguments["cursor"] = fields["cursor"].clone();
        }
    }

    fn read(&mut self, reference: &str) -> String {
        self.pages(json!({"ref": reference})).iter().map(ToolResult::text).collect()
    }

    fn link(&mut self, reference: &str, method: &str) -> String {
        text(&self.ok("store_link", json!({"ref": reference, "method": method}))["url"]).into()
    }
}

pub struct StdioClient {
    pub process: Process,
    output: BufReader<ChildStdout>,
}

impl StdioClient {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), process: Process(child) }
    }

    pub fn send(&mut self, line: &str) {
        self.process.0.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Mcp for StdioClient {
    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(&message(method, params));
        self.receive()
    }
}

pub struct Server {
    pub url: String,
    pub address: String,
    pub process: Process,
}

impl Server {
    pub fn client(&self, key: &str) -> HttpClient {
        HttpClient { url: format!("{}/mcp", self.url), authorization: format!("Bearer {key}") }
    }
}

pub struct HttpClient {
    pub url: String,
    authorization: String,
}

impl HttpClient {
    pub fn post(&self, headers: &[(&str, &str)], body: &str) -> Reply {
        let usual = [("authorization", &*self.authorization), ("content-type", "application/json")];
        fetch("POST", &self.url, &[&usual, headers].concat(), body.as_bytes())
    }
}

impl Mcp for HttpClient {
    fn request(&mut self, method: &str, params: Value) -> Value {
        self.post(&[("mcp-protocol-version", "2025-11-25")], &message(method, params)).json()
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: ::http::HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| std::str::from_utf8(value.as_bytes()).unwrap())
    }

    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{} {}", self.status, self.text()))
    }
}

pub fn try_fetch(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Reply, ureq::Error> {
    let agent =
        ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None).build().new_agent();
    let request = headers.iter().fold(::http::Request::builder().method(method).uri(url), |request, (name, value)| {
        request.header(*name, *value)
    });
    let response =
        if matches!(method, "PUT" | "POST") { agent.run(request.body(body)?) } else { agent.run(request.body(())?) };
    let (head, mut body) = response?.into_parts();
    Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: body.with_config().read_to_vec()? })
}

pub fn fetch(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    try_fetch(method, url, headers, body).unwrap()
}

pub fn get(url: &str) -> Reply {
    fetch("GET", url, &[], b"")
}

/// Waits for something that happens in the background.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

pub fn encode(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}

pub fn decode(text: &str) -> Vec<u8> {
    base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).unwrap()
}

pub fn random(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[track_caller]
pub fn assert_says(said: &str, expected: &str) {
    assert!(said.contains(expected), "{expected:?} is not in {said:?}");
}
