//! The Agent Host Protocol: JSON-RPC over a WebSocket. Only this module knows either.

mod clients;
mod completions;
mod connection;
#[cfg(feature = "files-bridge")]
mod files;
mod frames;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod handshake;
mod http;
mod listener;
mod message;
mod order;
mod outbox;
mod params;
mod payload;
mod relay;
mod resources;
mod subscriptions;

use self::clients::Clients;
pub(crate) use self::listener::{listen, tls_acceptor};
use crate::host::Host;
use alcove_storage::access::TokenHash;

pub(crate) const ROOT_CHANNEL: &str = "ahp-root://";

/// What the connections of one endpoint share.
struct Server {
    host: Host,
    /// None where no token is needed.
    token: Option<TokenHash>,
    clients: Clients,
}
