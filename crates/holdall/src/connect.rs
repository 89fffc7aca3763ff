//! `holdall connect`: what to paste into each MCP client.

use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::config::Settings;
use crate::{link_host, server};

#[derive(Clone, Copy, ValueEnum)]
pub enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
}

enum Route {
    /// The client starts this command.
    Stdio(Vec<String>),
    Http {
        url: String,
        authorization: String,
    },
}

/// For one client, only what is to be pasted: the words around it go to standard error, so that it can be piped.
pub async fn instructions(client: Option<Client>, http: bool, settings: &Settings) -> Result<String> {
    let route = if http { http_route(settings).await? } else { stdio_route(settings)? };
    let Some(client) = client else {
        let all = Client::value_variants()
            .iter()
            .filter_map(|client| Some(format!("{}\n\n{}\n", client.heading(), client.snippet(&route).ok()?)));
        return Ok(all.collect::<Vec<_>>().join("\n"));
    };
    let snippet = client.snippet(&route)?;
    eprintln!("{}\n", client.heading());
    Ok(snippet)
}

/// Clients pass on neither our directory nor our environment, so every path is spelt out.
fn stdio_route(settings: &Settings) -> Result<Route> {
    let text =
        |path: &Path| path.to_str().map(String::from).with_context(|| format!("{} is not UTF-8", path.display()));
    let mut command = vec![text(&std::env::current_exe()?)?, "stdio".into()];
    let data = settings.data_was_chosen.then_some(&settings.data);
    let paths = settings.config_file.iter().map(|path| ("--config", path)).chain(data.map(|path| ("--data", path)));
    for (flag, path) in paths.chain(settings.allow_dirs.iter().map(|path| ("--allow-dir", path))) {
        command.extend([flag.into(), text(path)?]);
    }
    if settings
        .config_file
        .iter()
        .flat_map(std::fs::read_to_string)
        .any(|text| text.contains("${env.") || text.contains("cred://"))
    {
        eprintln!("The config reads environment variables. Add them to this server's `env` in the client.\n");
    }
    Ok(Route::Stdio(command))
}

/// The master key, unless the server on this folder has been given another.
pub async fn master_key(settings: &Settings) -> Result<String> {
    if let Some(key) = &settings.store.master_key {
        return Ok(key.clone());
    }
    crate::commands::require_folder(settings)?;
    settings.refuse_older_folders()?;
    let key = settings.open_store().await?.master_key().to_owned();
    let is_refused = link_host::running_server(&settings.data)?.is_some_and(|server| !server.has_master_key(&key));
    anyhow::ensure!(
        !is_refused,
        "the running server was given its key by HOLDALL_MASTER_KEY or its config; use that key, or pass the same --config"
    );
    Ok(key)
}

async fn http_route(settings: &Settings) -> Result<Route> {
    let authorization = format!("Bearer {}", master_key(settings).await?);
    anyhow::ensure!(
        settings.allow_dirs.is_empty() || settings.config_file.is_some(),
        "--allow-dir has no effect over HTTP; leave out one of the two"
    );
    let base = match link_host::running_server(&settings.data)? {
        Some(running) => running.base.url,
        None => server::base_url(settings, settings.listen_address()?).url,
    };
    Ok(Route::Http { url: format!("{base}/mcp"), authorization })
}

/// Neither of Windows' shells reads a backslash as an escape, and no path there holds a quotation mark.
fn shell_words<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    if cfg!(windows) {
        return Ok(words.into_iter().map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" "));
    }
    Ok(shlex::try_join(words)?)
}

impl Client {
    fn heading(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code: run this command.",
            Self::ClaudeDesktop => {
                "Claude Desktop: add this to claude_desktop_config.json (Settings > Developer > Edit Config), then restart it."
            }
            Self::Cursor => "Cursor: add this to ~/.cursor/mcp.json.",
            Self::VsCode => "VS Code: add this to the file that the command \"MCP: Open User Configuration\" opens.",
            Self::Codex => "Codex: add this to ~/.codex/config.toml.",
            Self::Gemini => "Gemini CLI: add this to ~/.gemini/settings.json.",
        }
    }

    fn snippet(self, route: &Route) -> Result<String> {
        let entry = match route {
            Route::Stdio(command) => json!({"command": command[0], "args": command[1..]}),
            Route::Http { url, authorization } => json!({"url": url, "headers": {"Authorization": authorization}}),
        };
        Ok(match (self, route) {
            (Self::ClaudeCode, Route::Stdio(command)) => {
                format!("claude mcp add --scope user holdall -- {}", shell_words(command.iter().map(String::as_str))?)
            }
            (Self::ClaudeCode, Route::Http { url, authorization }) => {
                let words = shell_words([url, "--header", &format!("Authorization: {authorization}")])?;
                format!("claude mcp add --scope user --transport http holdall {words}")
            }
            (Self::ClaudeDesktop, Route::Http { .. }) => {
                anyhow::bail!("Claude Desktop's config file only starts local commands; leave out --http")
            }
            (Self::ClaudeDesktop | Self::Cursor, _) | (Self::Gemini, Route::Stdio(_)) => {
                format!("{:#}", json!({"mcpServers": {"holdall": entry}}))
            }
            (Self::VsCode, _) => {
                let mut entry = entry;
                entry["type"] = if matches!(route, Route::Stdio(_)) { "stdio" } else { "http" }.into();
                format!("{:#}", json!({"servers": {"holdall": entry}}))
            }
            // There, `url` has meant the older SSE transport.
            (Self::Gemini, Route::Http { url, .. }) => {
                format!("{:#}", json!({"mcpServers": {"holdall": {"httpUrl": url, "headers": entry["headers"]}}}))
            }
            // A JSON string, or an array of them, is also TOML.
            (Self::Codex, Route::Stdio(_)) => {
                format!("[mcp_servers.holdall]\ncommand = {}\nargs = {}", entry["command"], entry["args"])
            }
            (Self::Codex, Route::Http { authorization, .. }) => {
                let header = Value::from(authorization.as_str());
                format!("[mcp_servers.holdall]\nurl = {}\nhttp_headers = {{ Authorization = {header} }}", entry["url"])
            }
        })
    }
}
