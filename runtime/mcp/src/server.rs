//! The handlers of MCP's requests.

use std::collections::HashMap;
use std::sync::Arc;

use alcove_core::resource::{Error, ErrorKind, Result};
use futures_util::{StreamExt, stream};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, DiscoverResult, Implementation,
    InitializeRequestParams, InitializeResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ResourceUpdatedNotificationParam, ServerCapabilities, ServerConfig, SubscribeRequestParams,
    SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::backend::Backend;
use crate::instructions::instructions;
use crate::resources;
use crate::tools::{Tool, with_code};

type McpResult<T> = Result<T, ErrorData>;
type Context = RequestContext<RoleServer>;

/// Which tools a model is offered. It can call no others.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

/// How long a [`Server`] lives.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lifetime {
    /// It serves all of one client's requests.
    Session,
    /// It answers one request, and so can keep no subscription past that.
    Request,
}

/// The server of one MCP client.
pub(crate) struct Server {
    backend: Arc<dyn Backend>,
    access: Access,
    lifetime: Lifetime,
    /// The tasks that `resources/subscribe` made, by URI. Dropping one ends its subscription.
    subscriptions: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
}

impl Server {
    pub fn new(backend: Arc<dyn Backend>, access: Access, lifetime: Lifetime) -> Self {
        Self {
            backend,
            access,
            lifetime,
            subscriptions: Mutex::default(),
        }
    }

    async fn instructions(&self) -> Option<String> {
        Some(instructions(&*self.backend, self.access).await)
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

    /// Begins a session of the versions of MCP that have one.
    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> McpResult<InitializeResult> {
        let mut result = self.negotiate_initialize(&request)?;
        context.peer.set_peer_info(request);
        result.instructions = self.instructions().await;
        if let Some(resources) = &mut result.capabilities.resources {
            resources.subscribe = Some(self.lifetime == Lifetime::Session);
        }
        Ok(result)
    }

    /// Describes the server to a client of the newer versions, which have no session.
    async fn discover(&self, _: Context) -> McpResult<DiscoverResult> {
        let versions = self.supported_protocol_versions().into_owned();
        let mut result = DiscoverResult::from_server_info(versions, self.get_info());
        result.instructions = self.instructions().await;
        Ok(result)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> McpResult<ListToolsResult> {
        let definitions = Tool::offered(self.access).map(Tool::definition).collect();
        Ok(ListToolsResult::with_all_items(from_json(definitions)?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> McpResult<CallToolResponse> {
        let Some(tool) = Tool::offered(self.access).find(|tool| tool.name() == request.name) else {
            let names: Vec<_> = Tool::offered(self.access).map(Tool::name).collect();
            let message = format!(
                "there is no tool {}; there are {}",
                request.name,
                names.join(", ")
            );
            return Err(ErrorData::invalid_params(message, None));
        };

        let arguments = request.arguments.unwrap_or_default();
        let calling = tool.call(&*self.backend, self.access, arguments);
        let Some(outcome) = context.ct.run_until_cancelled(calling).await else {
            return Err(ErrorData::internal_error("the call was cancelled", None));
        };

        // A failure is a result rather than a protocol error, so that the model can read it.
        let result = match outcome {
            Ok(answer) => CallToolResult::success(answer.into_blocks()),
            Err(error) => CallToolResult::error(tool.explain(&error).into_blocks()),
        };
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> McpResult<ListResourcesResult> {
        let resources = resources::list(&*self.backend).await;
        let resources = from_json(resources.map_err(to_mcp_error)?)?;
        Ok(ListResourcesResult::with_all_items(resources))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> McpResult<ReadResourceResponse> {
        let contents = resources::read(&*self.backend, &request.uri).await;
        let contents = from_json(vec![contents.map_err(to_mcp_error)?])?;
        Ok(ReadResourceResult::new(contents).into())
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> McpResult<()> {
        if self.lifetime == Lifetime::Request {
            let message = "this endpoint keeps no sessions: subscribe with subscriptions/listen";
            return Err(ErrorData::invalid_request(message, None));
        }

        let watching = self.backend.watch(&request.uri);
        let mut changes = watching.await.map_err(to_mcp_error)?;
        let uri = request.uri.clone();
        let task = tokio::spawn(async move {
            while changes.next().await.is_some() {
                let params = ResourceUpdatedNotificationParam::new(uri.clone());
                let _ = context.peer.notify_resource_updated(params).await;
            }
        });

        let mut subscriptions = self.subscriptions.lock().await;
        subscriptions.insert(request.uri, AbortOnDropHandle::new(task));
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
    /// resources, and lasts until it is cancelled or its watches end.
    async fn listen(&self, context: SubscriptionContext) -> McpResult<()> {
        let uris = context.accepted().resource_subscriptions.clone();
        let mut watches = Vec::new();
        for uri in uris.unwrap_or_default() {
            let changes = self.backend.watch(&uri).await.map_err(to_mcp_error)?;
            // The client was acknowledged before the watch was open, and may have missed a change.
            let changes = stream::iter([()]).chain(changes);
            watches.push(changes.map(move |()| uri.clone()));
        }
        if watches.is_empty() && self.lifetime == Lifetime::Session {
            context.cancelled().await;
        }

        let mut changed = stream::select_all(watches);
        let notifying = async {
            while let Some(uri) = changed.next().await {
                let _ = context.sink().notify_resource_updated(uri).await;
            }
        };
        tokio::select! {
            () = notifying => {}
            () = context.cancelled() => {}
        }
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
        ErrorKind::NotFound => ErrorData::resource_not_found(with_code(&error), None),
        _ => ErrorData::internal_error(with_code(&error), None),
    }
}
