//! Holdall's side of rmcp.

use std::sync::Arc;

use holdall_store::{Code, Error};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;

use crate::answer::clip;
use crate::{Session, resources, tools};

const INSTRUCTIONS: &str = "\
Holdall stores files. Each has one reference, bucket/key, such as files/report.csv; a name with no slash lies in the \
bucket `files`. Pass references, not bytes: never retype stored content or spell a file out as base64. Use store_copy \
to duplicate, restore, import or export a file, and store_link for a URL that curl or a person can download from or \
upload to. Use store_write only for text that you are composing. store_read returns one page at a time.";

pub enum Handler {
    /// One caller for the life of the process.
    Stdio(Session),
    /// Each request brings its own session, in the extensions of its HTTP head.
    Http,
}

impl Handler {
    fn session<'a>(&'a self, context: &'a RequestContext<RoleServer>) -> Result<&'a Session, ErrorData> {
        let session = match self {
            Self::Stdio(session) => Some(session),
            Self::Http => context
                .extensions
                .get::<http::request::Parts>()
                .and_then(|head| head.extensions.get::<Arc<Session>>())
                .map(Arc::as_ref),
        };
        session.ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_resources().build())
            .with_server_info(Implementation::new("holdall", env!("CARGO_PKG_VERSION")).with_title("Holdall"))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::offered_to(self.session(&context)?)))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = tools::named(&call.name) else {
            let message = format!("there is no tool {:?}; tools/list names them all", clip(&call.name, 128));
            return Err(ErrorData::invalid_params(message, None));
        };
        let answer = tool.call(self.session(&context)?, call.arguments.unwrap_or_default());
        // Dropping a write leaves the old object whole.
        match context.ct.run_until_cancelled(answer).await {
            Some(answer) => Ok(CallToolResult::from(answer).into()),
            None => Err(ErrorData::internal_error("the call was cancelled", None)),
        }
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        resources::list(self.session(&context)?, page.and_then(|page| page.cursor)).await.map_err(protocol_error)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(vec![resources::template()]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        match resources::read(self.session(&context)?, &request.uri).await {
            Ok(contents) => Ok(ReadResourceResult::new(vec![contents]).into()),
            Err(error) => {
                let mut error = protocol_error(error);
                if let Some(data) = &mut error.data {
                    data["uri"] = clip(&request.uri, 4096).into();
                }
                Err(error)
            }
        }
    }
}

/// Resources have no `isError`, so their failures are JSON-RPC errors.
fn protocol_error(error: Error) -> ErrorData {
    let (message, data) = (error.to_string(), Some(json!({"error": error.code.as_str()})));
    match error.code {
        Code::NoSuchKey | Code::NoSuchBucket => ErrorData::resource_not_found(message, data),
        code if code.status() >= 500 => ErrorData::internal_error(message, data),
        _ => ErrorData::invalid_params(message, data),
    }
}
