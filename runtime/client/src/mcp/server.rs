//! The handlers of MCP's requests.

use std::collections::HashMap;

use alcove_core::resource::{Error, ErrorKind, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListResourcesResult,
    ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, ResourceUpdatedNotificationParam, ServerCapabilities, ServerConfig,
    SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::connection::{Connection, Subscription};
use super::tools::Tool;
use super::{Access, content};
use crate::endpoint::Endpoint;

type McpResult<T> = Result<T, ErrorData>;
type Context = RequestContext<RoleServer>;

/// The server of one MCP client.
pub(super) struct Server {
    connection: Connection,
    /// The tools that the model is offered. It can call no others.
    tools: &'static [Tool],
    /// The subscriptions that `resources/subscribe` made, by URI.
    subscriptions: Mutex<HashMap<String, Subscription>>,
}

impl Server {
    pub fn new(endpoint: Endpoint, access: Access) -> Self {
        Self {
            connection: Connection::new(endpoint),
            tools: Tool::offered(access),
            subscriptions: Mutex::default(),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_resources()
            .enable_resources_subscribe()
            .build();
        let implementation = Implementation::new("alcove", env!("CARGO_PKG_VERSION"));
        ServerConfig::new(capabilities).with_server_info(implementation)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> McpResult<ListToolsResult> {
        let definitions = self.tools.iter().map(|tool| tool.definition()).collect();
        Ok(ListToolsResult::with_all_items(from_json(definitions)?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: Context,
    ) -> McpResult<CallToolResponse> {
        let Some(tool) = self.tools.iter().find(|tool| tool.name() == request.name) else {
            let message = format!("there is no tool {}", request.name);
            return Err(ErrorData::invalid_params(message, None));
        };

        let arguments = request.arguments.unwrap_or_default();
        let output = match self.connection.remote().await {
            Ok(remote) => tool.call(&remote, arguments).await,
            Err(error) => Err(error),
        };

        // A failure is a result rather than a protocol error, so that the model can read it.
        let result = match output {
            Ok(blocks) => CallToolResult::success(from_json(blocks)?),
            Err(error) => {
                let blocks = vec![content::text_block(&error.to_string())];
                CallToolResult::error(from_json(blocks)?)
            }
        };
        Ok(result.into())
    }

    /// Lists the root of each scheme that the caller may use, and their team folders.
    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> McpResult<ListResourcesResult> {
        let remote = self.connection.remote().await.map_err(to_mcp_error)?;

        let mut roots = Vec::new();
        for (name, scheme) in remote.schemes() {
            roots.push(json!({
                "uri": scheme["root"],
                "name": name,
                "title": scheme["title"],
                "description": scheme["description"],
            }));
        }
        for uri in remote.team_folders().await.map_err(to_mcp_error)? {
            roots.push(json!({ "uri": uri, "name": uri, "title": "A team's folder" }));
        }
        Ok(ListResourcesResult::with_all_items(from_json(roots)?))
    }

    /// Reads a resource. A directory reads as the URIs of its entries.
    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> McpResult<ReadResourceResponse> {
        let remote = self.connection.remote().await.map_err(to_mcp_error)?;
        let uri = &request.uri;

        let contents = match remote.read(uri).await {
            Ok(file) => content::file_contents(uri, &file),
            Err(read_error) => match remote.list(uri).await {
                Ok(entries) => content::directory_contents(uri, &entries),
                Err(_) => return Err(to_mcp_error(read_error)),
            },
        };
        Ok(ReadResourceResult::new(from_json(vec![contents])?).into())
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> McpResult<()> {
        let notify = move |uri| {
            let peer = context.peer.clone();
            let params = ResourceUpdatedNotificationParam::new(uri);
            async move { peer.notify_resource_updated(params).await }
        };
        let subscription = self
            .connection
            .subscribe(&request.uri, notify)
            .await
            .map_err(to_mcp_error)?;

        let mut subscriptions = self.subscriptions.lock().await;
        subscriptions.insert(request.uri, subscription);
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> McpResult<()> {
        self.subscriptions.lock().await.remove(&request.uri);
        Ok(())
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    /// Serves a subscription as newer versions of MCP make it: one request that names all of its
    /// resources, and lasts until it is cancelled.
    async fn listen(&self, context: SubscriptionContext) -> McpResult<()> {
        let uris = context.accepted().resource_subscriptions.clone();
        let sink = context.sink().clone();
        let notify = move |uri| {
            let sink = sink.clone();
            async move { sink.notify_resource_updated(uri).await }
        };

        let mut subscriptions = Vec::new();
        for uri in uris.unwrap_or_default() {
            let subscription = self.connection.subscribe(&uri, notify.clone()).await;
            subscriptions.push(subscription.map_err(to_mcp_error)?);

            // The client was acknowledged before the watch was open, and may have missed a change.
            let _ = notify(uri).await;
        }

        context.cancelled().await;
        Ok(())
    }
}

/// Converts JSON that was built in MCP's form to the types that `rmcp` has for it.
fn from_json<T: DeserializeOwned>(items: Vec<Value>) -> McpResult<Vec<T>> {
    serde_json::from_value(Value::Array(items))
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

fn to_mcp_error(error: Error) -> ErrorData {
    match error.kind() {
        ErrorKind::NotFound => ErrorData::resource_not_found(error.to_string(), None),
        _ => ErrorData::internal_error(error.to_string(), None),
    }
}
