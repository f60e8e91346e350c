//! The routes of `alcove serve`.
//!
//! It has two more than an embedder gets. An embedder's app may well have a `/mcp` or a `/console`
//! of its own, and axum panics on two.

use alcove_storage::access::TokenHash;
use axum::Router;

use super::{Server, http, mcp};
use crate::host::Host;

/// Whether the daemon serves `/console`.
#[derive(Clone, Copy)]
pub(crate) enum Console {
    #[cfg(feature = "console")]
    On,
    Off,
}

impl Host {
    /// Returns [`Self::router`], or without a token [`Self::router_without_token`], with the
    /// daemon's own routes.
    pub(crate) fn daemon_router(&self, connection_token: Option<&str>, console: Console) -> Router {
        let routes = http::routes().merge(mcp::routes());
        let routes = match console {
            #[cfg(feature = "console")]
            Console::On => routes.merge(super::console::routes()),
            Console::Off => routes,
        };
        routes.with_state(Server::new(self, connection_token.map(TokenHash::of)))
    }
}
