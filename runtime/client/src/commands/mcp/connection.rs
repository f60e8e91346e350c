//! The MCP server's connection to the host.
//!
//! The server may outlive any one run of the host. It therefore connects when it first needs to,
//! and connects again whenever the connection has broken.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, Reason, Result};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::confinement::Confinement;
use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::{Remote, RemoteWatch};

/// The pause between attempts to reopen a watch, so that a host that is down costs no busy loop.
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// How long a model is told to wait for a host that is away.
const AWAY_TIME: Duration = Duration::from_secs(5);

/// How long a connection that has answered is trusted, unless it is seen to close.
const TRUST_TIME: Duration = Duration::from_secs(1);

/// How long the server waits for its token to be revoked. Its client is waiting for it to end.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// A connection that is opened on demand. Its clones share the connection.
#[derive(Clone)]
pub(super) struct Connection {
    endpoint: Endpoint,
    state: Arc<Mutex<State>>,
}

struct State {
    confinement: Option<Confinement>,
    /// The connection, and when it last answered a ping.
    current: Option<(Remote, Instant)>,
    has_warned: bool,
}

impl Connection {
    pub fn new(endpoint: Endpoint, confinement: Option<Confinement>) -> Self {
        let state = State {
            confinement,
            current: None,
            has_warned: false,
        };
        Self {
            endpoint,
            state: Arc::new(Mutex::new(state)),
        }
    }

    /// Returns a connection that has just answered a ping, or else a new one.
    ///
    /// Checking first, rather than retrying a request that failed, means that no write is ever
    /// sent twice.
    pub async fn remote(&self) -> Result<Remote> {
        let state = &mut *self.state.lock().await;
        let is_due = state.confinement.as_ref().is_some_and(Confinement::is_due);
        if let Some((remote, checked)) = &mut state.current
            && !is_due
            && !remote.is_closed()
        {
            if checked.elapsed() < TRUST_TIME {
                return Ok(remote.clone());
            }
            if remote.is_connected().await {
                *checked = Instant::now();
                return Ok(remote.clone());
            }
        }

        let remote = state.connect(&self.endpoint).await.map_err(unsent)?;
        state.current = Some((remote.clone(), Instant::now()));
        Ok(remote)
    }

    /// Revokes the token that confined the server. If that fails, the token will expire.
    pub async fn close(&self) {
        let revoking = async {
            if let Some(confinement) = &mut self.state.lock().await.confinement {
                let _ = confinement.revoke(&self.endpoint).await;
            }
        };
        let _ = timeout(CLOSE_TIMEOUT, revoking).await;
    }

    /// Watches `uri`, and gives an item after each batch of changes.
    ///
    /// If the connection breaks, the watch is reopened. There is then an item too, since the
    /// resource may have changed meanwhile.
    pub async fn lasting_watch(&self, uri: &str) -> Result<BoxStream<'static, ()>> {
        let start = (self.open_watch(uri).await?, self.clone(), uri.to_owned());
        let changes = stream::unfold(start, |(mut watch, connection, uri)| async move {
            if watch.next().await.is_none() {
                watch = connection.reopen_watch(&uri).await;
            }
            Some(((), (watch, connection, uri)))
        });
        Ok(changes.boxed())
    }

    async fn open_watch(&self, uri: &str) -> Result<RemoteWatch> {
        self.remote().await?.watch(uri).await
    }

    /// Tries to watch `uri` for as long as it takes.
    async fn reopen_watch(&self, uri: &str) -> RemoteWatch {
        loop {
            match self.open_watch(uri).await {
                Ok(watch) => return watch,
                Err(_) => sleep(RETRY_DELAY).await,
            }
        }
    }
}

impl State {
    async fn connect(&mut self, endpoint: &Endpoint) -> Result<Remote> {
        if let Some(confinement) = self.confinement.as_mut().filter(|it| !it.is_due()) {
            return confinement.connect(endpoint).await;
        }

        let own = endpoint.connect().await?;
        let has_roots = self
            .confinement
            .as_ref()
            .is_some_and(Confinement::has_roots);
        if own.is_operator() && !has_roots && !self.has_warned {
            self.has_warned = true;
            output::warning(
                "warning: the model has the operator's token, and reaches every file that the \
                 daemon can. To confine it, name its folders: alcovectl mcp URI...",
            );
        }

        let Some(confinement) = &mut self.confinement else {
            return Ok(own);
        };
        confinement.renew(endpoint, &own).await?;
        confinement.connect(endpoint).await
    }
}

/// Marks a failure to connect as one after which nothing has changed, and a call may be repeated.
fn unsent(error: Error) -> Error {
    if !error.is(ErrorKind::Failed) {
        return error;
    }
    let error = error.with_reason(Reason::Busy);
    error.with_retry_after(Some(AWAY_TIME))
}
