//! `alcovectl mcp`: an MCP server that is an ordinary client of the host, so its token's grants apply.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ResourceUpdatedNotificationParam, ServerCapabilities, ServerConfig, SubscribeRequestParams,
    SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::endpoint::Endpoint;
use crate::remote::{Remote, RemoteWatch, as_folder, child};
use crate::{listing, tools};
use alcove_core::resource::{Error, ErrorKind, Result};

const RETRY: Duration = Duration::from_millis(500);

type Answer<T> = Result<T, ErrorData>;
type Context = RequestContext<RoleServer>;

#[derive(Clone)]
struct Mcp {
    endpoint: Endpoint,
    may_write: bool,
    remote: Arc<Mutex<Option<Remote>>>,
    subscriptions: Arc<Mutex<HashMap<String, AbortOnDropHandle<()>>>>,
}

pub(super) async fn serve(endpoint: Endpoint, may_write: bool) -> Result<()> {
    let server = Mcp {
        endpoint,
        may_write,
        remote: Arc::default(),
        subscriptions: Arc::default(),
    };
    server
        .serve(rmcp::transport::stdio())
        .await
        .map_err(Error::failed)?
        .waiting()
        .await
        .map(drop)
        .map_err(Error::failed)
}

fn typed<T: serde::de::DeserializeOwned>(json: Value) -> Answer<T> {
    serde_json::from_value(json).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

fn refusal(error: Error) -> ErrorData {
    match error.kind() {
        ErrorKind::NotFound => ErrorData::resource_not_found(error.to_string(), None),
        _ => ErrorData::internal_error(error.to_string(), None),
    }
}

impl Mcp {
    /// Asks first whether the connection stands, so that no write is ever sent twice.
    async fn remote(&self) -> Result<Remote> {
        let mut slot = self.remote.lock().await;
        match slot.as_ref() {
            Some(remote) if remote.is_connected().await => Ok(remote.clone()),
            _ => Ok(slot.insert(self.endpoint.connect().await?).clone()),
        }
    }

    async fn watch(&self, uri: &str) -> Result<RemoteWatch> {
        self.remote().await?.watch(json!({ "uri": uri })).await
    }

    /// Calls `tell` at each change, and after each break, during which there may have been one.
    async fn follow<F: Future + Send>(
        &self,
        uri: &str,
        tell: impl Fn(String) -> F + Send + 'static,
    ) -> Answer<AbortOnDropHandle<()>> {
        let (mcp, uri, mut watch) = (
            self.clone(),
            uri.to_owned(),
            self.watch(uri).await.map_err(refusal)?,
        );
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                if watch.next().await.is_none() {
                    watch = loop {
                        match mcp.watch(&uri).await {
                            Ok(watch) => break watch,
                            Err(_) => tokio::time::sleep(RETRY).await,
                        }
                    };
                }
                tell(uri.clone()).await;
            }
        })))
    }
}

impl ServerHandler for Mcp {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_resources()
            .enable_resources_subscribe()
            .build();
        ServerConfig::new(capabilities).with_server_info(rmcp::model::Implementation::new(
            "alcove",
            env!("CARGO_PKG_VERSION"),
        ))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(typed(
            tools::offered(self.may_write).into(),
        )?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: Context,
    ) -> Answer<CallToolResponse> {
        if !tools::offered(self.may_write)
            .iter()
            .any(|tool| tool["name"] == *request.name)
        {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {}", request.name),
                None,
            ));
        }
        let call = async {
            tools::call(
                &self.remote().await?,
                &request.name,
                request.arguments.clone().unwrap_or_default().into(),
            )
            .await
        };
        Ok(match call.await {
            Ok(blocks) => CallToolResult::success(typed(blocks.into())?),
            Err(error) => CallToolResult::error(typed(json!([tools::text(error.to_string())]))?),
        }
        .into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourcesResult> {
        let schemes = listing::served(&self.remote().await.map_err(refusal)?);
        let resource = |(name, scheme): (&String, &Value)| json!({ "uri": scheme["root"], "name": name, "title": scheme["title"], "description": scheme["description"] });
        Ok(ListResourcesResult::with_all_items(typed(
            schemes
                .as_object()
                .into_iter()
                .flatten()
                .map(resource)
                .collect(),
        )?))
    }

    /// A directory reads as the URIs of its entries.
    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Answer<ReadResourceResponse> {
        let (remote, uri) = (self.remote().await.map_err(refusal)?, &request.uri);
        let contents = match remote.read(uri).await {
            Ok(content) => tools::contents(uri, &content),
            Err(error) => {
                let entries = remote.list(uri).await.map_err(|_| refusal(error))?;
                let folder = as_folder(uri);
                json!({ "uri": uri, "mimeType": "text/uri-list", "text": entries.iter().map(|entry| child(&folder, &entry.name) + "\r\n").collect::<String>() })
            }
        };
        Ok(ReadResourceResult::new(typed(json!([contents]))?).into())
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Answer<()> {
        let tell = move |uri| {
            let peer = context.peer.clone();
            async move {
                peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri))
                    .await
            }
        };
        let following = self.follow(&request.uri, tell).await?;
        self.subscriptions
            .lock()
            .await
            .insert(request.uri, following);
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Answer<()> {
        self.subscriptions.lock().await.remove(&request.uri);
        Ok(())
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    /// The newer protocol's form of a subscription.
    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let mut following = Vec::new();
        for uri in context
            .accepted()
            .resource_subscriptions
            .clone()
            .unwrap_or_default()
        {
            let sink = context.sink().clone();
            let tell = move |uri| {
                let sink = sink.clone();
                async move { sink.notify_resource_updated(uri).await }
            };
            following.push(self.follow(&uri, tell.clone()).await?);
            // The client was acknowledged before the watch was open, and may have missed a change.
            let _ = tell(uri).await;
        }
        context.cancelled().await;
        Ok(())
    }
}
