//! The HTTP endpoints, and who is calling them.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::{Server, connection};
use crate::host::Host;
use alcove_core::resource::ErrorKind;
use alcove_storage::access::{TokenHash, Who};

type Refusal = (StatusCode, &'static str);

const UNAUTHORIZED: Refusal = (StatusCode::UNAUTHORIZED, "the token is missing or wrong\n");

impl Host {
    /// The WebSocket at `/`, with `/healthz`, `/metrics` and `/v1/files`, for an axum 0.8 app.
    /// Whoever presents `connection_token` is the operator; people present their own.
    ///
    /// FairPermit on `TCP_NODELAY` for its sockets. Each router has its own set of client ids.
    pub fn router(&self, connection_token: &str) -> Router {
        self.routes(Some(TokenHash::of(connection_token)))
    }

    /// The same with no token: anyone who can reach it, but for a web page, is the operator, or
    /// with a users file is nobody until they sign in.
    pub fn router_without_token(&self) -> Router {
        self.routes(None)
    }

    fn routes(&self, token: Option<TokenHash>) -> Router {
        let router = Router::new()
            .route("/", get(upgrade))
            .route("/healthz", get(health))
            .route("/metrics", get(metrics));
        #[cfg(feature = "files-bridge")]
        let router = router.route("/v1/files", axum::routing::post(super::files::call));
        router.with_state(Arc::new(Server {
            host: self.clone(),
            token,
            clients: Default::default(),
        }))
    }
}

fn header<'a>(request: &'a Parts, name: &header::HeaderName) -> &'a str {
    request
        .headers
        .get(name)
        .and_then(|value| std::str::from_utf8(value.as_bytes()).ok())
        .unwrap_or_default()
}

impl Server {
    pub(super) async fn identify(&self, request: &Parts) -> Result<Who, Refusal> {
        let in_url = request
            .uri
            .query()
            .unwrap_or_default()
            .split('&')
            .find_map(|pair| pair.strip_prefix("tkn="));
        let in_url =
            in_url.map(|token| percent_encoding::percent_decode_str(token).decode_utf8_lossy());
        let bearer = header(request, &header::AUTHORIZATION)
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let given = in_url
            .as_deref()
            .or(bearer.map(|(_, token)| token.trim()))
            .filter(|token| !token.is_empty());
        let audit = |why: ErrorKind| {
            self.host.audit(
                &Who::Nobody,
                "connect",
                false,
                &request.uri.path(),
                why.code(),
            )
        };
        let who = match given {
            Some(token) if self.token == Some(TokenHash::of(token)) => Some(Who::Operator),
            Some(token) => self.host.identify(token).await,
            None if self.token.is_some() => None,
            // A browser sends it, and would otherwise let any page reach the disk.
            None if request.headers.contains_key(header::ORIGIN) => {
                audit(ErrorKind::Denied);
                return Err((StatusCode::FORBIDDEN, "a web page needs a token\n"));
            }
            None => Some(if self.host.has_users() {
                Who::Nobody
            } else {
                Who::Operator
            }),
        };
        who.ok_or(UNAUTHORIZED)
            .inspect_err(|_| audit(ErrorKind::SignIn))
    }
}

async fn upgrade(State(server): State<Arc<Server>>, request: Request) -> Result<Response, Refusal> {
    let (mut request, _) = request.into_parts();
    let who = server.identify(&request).await?;
    let key = header(&request, &header::SEC_WEBSOCKET_KEY).to_owned();
    let is_websocket = header(&request, &header::UPGRADE).eq_ignore_ascii_case("websocket")
        && header(&request, &header::SEC_WEBSOCKET_VERSION) == "13";
    let upgraded = request
        .extensions
        .remove::<OnUpgrade>()
        .filter(|_| is_websocket && !key.is_empty());
    let upgraded = upgraded.ok_or((
        StatusCode::UPGRADE_REQUIRED,
        "this is a WebSocket of the Agent Host Protocol\n",
    ))?;
    let core = server.host.0.clone();
    let place = core.connections.clone().try_acquire_owned().map_err(|_| {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "too many connections (limits.connections)\n",
        )
    })?;
    let resource = format!(
        "https://{}/",
        alcove_core::text::truncated(header(&request, &header::HOST).to_owned(), 256)
    );
    core.tasks.spawn(async move {
        let _place = place;
        if let Ok(socket) = upgraded.await {
            connection::serve(server, who, resource, TokioIo::new(socket)).await;
        }
    });
    let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers, Body::empty()).into_response())
}

async fn health(State(server): State<Arc<Server>>) -> Refusal {
    if server.host.0.stopping.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn metrics(State(server): State<Arc<Server>>, request: Request) -> Result<Response, Refusal> {
    let who = server.identify(&request.into_parts().0).await?;
    if !server
        .host
        .caller_for(&who, "get", &"/metrics")
        .await
        .map_err(|_| UNAUTHORIZED)?
        .can("metrics", "get")
    {
        server
            .host
            .audit(&who, "get", false, &"/metrics", ErrorKind::Denied.code());
        return Err((
            StatusCode::FORBIDDEN,
            "this takes the connection token, or the grant metrics:get\n",
        ));
    }
    let mut text = String::new();
    if !server.host.0.keeps_metrics || server.host.write_metrics(&mut text).is_err() {
        return Err((StatusCode::NOT_FOUND, "metrics are turned off\n"));
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response())
}
