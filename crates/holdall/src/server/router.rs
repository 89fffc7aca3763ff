//! Which front answers a request. Paths are matched as they were sent, and never normalised.

use std::sync::Arc;

use holdall_http::{Request, Response, ResponseBody, bearer_token, json_error, json_response, links, request_body};
use holdall_mcp::{HttpEndpoint, LinkBase, Session};
use holdall_store::{Caller, Code, Error, LINK_ROUTE, Result, Store};
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

use super::guard::{Guard, is_loopback};
use crate::config::Settings;

pub struct Router {
    store: Store,
    mcp: HttpEndpoint,
    guard: Guard,
    /// Set by `public_url`. Without it, links use the Host that the caller reached us by.
    public_base: Option<Arc<LinkBase>>,
    /// The path of `public_url`, which a proxy may or may not have stripped.
    public_path: String,
    no_auth: bool,
}

impl Router {
    pub fn new(store: Store, settings: &Settings, base: LinkBase, no_auth: bool) -> Self {
        Self {
            store,
            mcp: HttpEndpoint::default(),
            guard: Guard::new(settings),
            public_base: settings.public_url.is_some().then(|| Arc::new(base)),
            public_path: settings.public_url.as_ref().map(|url| url.path.clone()).unwrap_or_default(),
            no_auth,
        }
    }

    pub async fn answer(self: Arc<Self>, request: Request) -> Response {
        let uri = request.uri().clone();
        let path =
            uri.path().strip_prefix(&self.public_path).filter(|rest| rest.starts_with('/')).unwrap_or(uri.path());
        let response = match path {
            "/mcp" | "/mcp/" => self.mcp(request).await.unwrap_or_else(|error| json_error(&error)),
            _ => open_routes(&self.store, path, request).await,
        };
        with_common_headers(response)
    }

    async fn mcp(&self, request: Request) -> Result<Response> {
        let host = self.guard.check(request.headers())?;
        let caller = match bearer_token(request.headers()) {
            _ if self.no_auth => Caller::owner(),
            Some(token) => self.store.authenticate(token)?,
            None => {
                return Err(Error::new(Code::Unauthorized, "the request has no bearer token")
                    .with_hint("Send the header `Authorization: Bearer KEY`. `holdall key` prints the master key."));
            }
        };
        let by_host = || Arc::new(LinkBase { url: format!("http://{host}"), this_machine_only: is_loopback(host) });
        let links = self.public_base.clone().unwrap_or_else(by_host);
        let session = Session { store: self.store.clone(), caller, links, local_files: None };
        Ok(self.mcp.handle(session, request).await.map(|body| ResponseBody(request_body(body))))
    }
}

/// The whole of what a stdio process serves.
pub async fn answer_link(store: Store, request: Request) -> Response {
    let uri = request.uri().clone();
    with_common_headers(open_routes(&store, uri.path(), request).await)
}

/// The routes that need no key.
async fn open_routes(store: &Store, path: &str, request: Request) -> Response {
    match path {
        "/health" | "/healthz" => json_response(StatusCode::OK, &json!({"status": "ok"})),
        _ if path.starts_with(LINK_ROUTE) => links::serve(store, path, request).await,
        _ => json_error(
            &Error::new(Code::NoSuchKey, "there is nothing at this path").with_hint("`holdall serve` has MCP at /mcp."),
        ),
    }
}

fn with_common_headers(mut response: Response) -> Response {
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
