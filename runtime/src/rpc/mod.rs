//! The ways in over HTTP: the Agent Host Protocol, which is JSON-RPC over a WebSocket, and the
//! endpoints beside it. They parse and render, and leave every rule to the host.
//!
//! A message goes through `frames`, `message`, `dispatch`, `params` and `order` to the host. The
//! answer comes back through `results`, `payload` and `outbox`.

mod actions;
mod authenticate;
mod body;
mod clients;
mod completions;
mod connection;
#[cfg(feature = "console")]
mod console;
mod content;
mod credentials;
#[cfg(feature = "cli")]
mod daemon;
mod dav;
mod dispatch;
mod extensions;
#[cfg(feature = "files-bridge")]
mod files;
mod frames;
#[cfg(all(any(test, fuzzing), feature = "cli", feature = "files-bridge"))]
pub(crate) mod fuzz;
mod handshake;
#[cfg(feature = "files-bridge")]
mod history;
mod http;
#[cfg(feature = "cli")]
mod mcp;
mod message;
mod order;
mod outbox;
mod params;
mod payload;
mod published;
mod published_confined;
mod relay;
mod resources;
mod results;
mod roots;
mod search;
mod secrets;
mod subscriptions;
mod tokens;
mod transfer;

use std::sync::Arc;

use alcove_core::resource::Result;
use alcove_core::sync::blocking;
use alcove_storage::access::TokenHash;

use self::clients::Clients;
#[cfg(feature = "cli")]
pub(crate) use self::daemon::Console;
use crate::host::Host;

/// Parsing or encoding more bytes than this would hold up the other connections of a thread.
const MAX_INLINE_BYTES: usize = 256 * 1024;

/// What the connections of one endpoint share.
struct Server {
    host: Host,
    /// It is `None` where no token is needed.
    operator_token: Option<TokenHash>,
    clients: Clients,
    dav_locks: dav::LockTable,
}

impl Server {
    fn new(host: &Host, operator_token: Option<TokenHash>) -> Arc<Self> {
        Arc::new(Self {
            host: host.clone(),
            operator_token,
            clients: Clients::default(),
            dav_locks: dav::LockTable::default(),
        })
    }
}

/// Runs `work`, whose cost grows with `bytes`, at once if that is small, and otherwise off the
/// runtime.
async fn inline_if_small<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= MAX_INLINE_BYTES {
        work()
    } else {
        blocking(work).await
    }
}
