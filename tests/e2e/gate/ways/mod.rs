//! Makes an [`Action`] on any way in.

mod http;
mod programs;
mod rpc;

use alcove::Session;

use self::http::Http;
use self::programs::{Ctl, Mcp};
use super::action::{Action, Answer};
use super::server::{EMBEDDED_OPERATOR, PERSON, Server};
use super::store::StoreKind;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    WebSocket,
    Session,
    WebDav,
    /// `/v1/content`.
    Content,
    /// `/v1/files`.
    Bridge,
    Alcovectl,
    Mcp,
}

/// One caller on one way in.
pub enum Connection {
    WebSocket(Client),
    Session(Session),
    WebDav(Http),
    Content(Http),
    Bridge(Http),
    Alcovectl(Ctl),
    Mcp(Mcp),
}

impl Connection {
    pub async fn open(way: Way, server: &Server, token: &str) -> Self {
        match way {
            Way::WebSocket => Self::WebSocket(server.connect(token).await),
            Way::Session => Self::Session(open_session(server, token).await),
            Way::WebDav => Self::WebDav(Http::new(server, token)),
            Way::Content => Self::Content(Http::new(server, token)),
            Way::Bridge => Self::Bridge(Http::new(server, token)),
            Way::Alcovectl => Self::Alcovectl(Ctl::new(server, token)),
            Way::Mcp => Self::Mcp(Mcp::start(&Ctl::new(server, token))),
        }
    }

    /// Returns `None` if this way has no such verb, or does not lead to the store.
    pub async fn perform(&mut self, store: StoreKind, action: &Action) -> Option<Answer> {
        match self {
            Self::WebSocket(client) => Some(rpc::over_websocket(client, store, action).await),
            Self::Session(session) => rpc::in_session(session, store, action).await,
            Self::WebDav(http) => http.webdav(store, action).await,
            Self::Content(http) => http.content(store, action).await,
            Self::Bridge(http) => http.bridge(store, action).await,
            Self::Alcovectl(ctl) => ctl.perform(store, action),
            Self::Mcp(mcp) => mcp.perform(store, action),
        }
    }
}

async fn open_session(server: &Server, token: &str) -> Session {
    let host = server.embedded.as_ref().expect("a daemon has no sessions");
    match token {
        PERSON => host.person(PERSON),
        EMBEDDED_OPERATOR => host.operator(),
        narrowed => host.sign_in(narrowed).await.unwrap(),
    }
}
