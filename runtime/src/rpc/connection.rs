//! One client's connection: its state, its one task, and the answers that it is owed.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, REASON_KEY, Reason, Result};
use alcove_core::sync::ConnectionBudget;
use alcove_storage::access::Who;
use futures_util::future::{FusedFuture, FutureExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tungstenite::protocol::frame::coding::CloseCode;

use super::Server;
use super::frames::Frames;
use super::message::{Failure, answer, error_answer};
use super::order::Order;
use super::outbox::Outbox;
use super::relay::Relay;
use super::search::OpenSearches;
use super::subscriptions::Subscriptions;
use crate::host::Host;

/// How long the peer has to close too. Closing with input unread would reset the connection, and
/// the peer would lose its last answers.
const LINGER: Duration = Duration::from_secs(1);

/// A larger `limits.calls` counts as this, so that a shutdown can take every permit at once.
const MAX_CALLS: usize = 1 << 20;

/// How often a shutdown looks whether another client still waits for this one.
const SHUTDOWN_POLL: Duration = Duration::from_millis(10);

pub(super) struct Connection {
    pub server: Arc<Server>,
    pub outbox: Arc<Outbox>,
    pub budget: ConnectionBudget,
    /// It is cancelled when the connection ends.
    pub gone: CancellationToken,
    /// It is set by the handshake.
    pub client_id: OnceLock<String>,
    pub sign_in: Mutex<SignIn>,
    /// The URL by which `authenticate` names this host.
    pub resource: String,
    pub order: Order,
    pub relay: Relay,
    pub subscriptions: Subscriptions,
    pub searches: OpenSearches,
    /// It has a permit for each further request that may be in flight.
    calls: Arc<Semaphore>,
}

/// Who the connection is signed in as.
pub(super) struct SignIn {
    pub who: Who,
    /// The task that signs them out when their token expires or is revoked.
    pub expiry: Option<AbortOnDropHandle<()>>,
    /// See [`Connection::tenure`].
    pub tenure: CancellationToken,
}

/// Serves a WebSocket until either side closes it.
pub(super) async fn serve(
    server: Arc<Server>,
    who: Who,
    resource: String,
    socket: impl AsyncRead + AsyncWrite,
) {
    let connection = Arc::new(Connection::new(server, who, resource));
    let _cleanup = Cleanup(&connection);
    connection.start_expiry(None);
    let _shutdown = AbortOnDropHandle::new(tokio::spawn(connection.clone().close_at_shutdown()));

    let limits = connection.host().limits();
    let outbox = &connection.outbox;
    let (input, output) = tokio::io::split(socket);
    let mut frames = Frames::new(input, connection.budget.clone(), outbox.clone(), limits);
    let reading = async {
        let code = connection.read_messages(&mut frames).await;
        outbox.close(code);
        frames.discard_the_rest().await;
    };
    let mut reading = pin!(reading.fuse());
    let mut writing = pin!(outbox.write_to(output, limits.stall.0));

    // One task reads and then writes, so an answer that is ready at once costs no wake-up.
    let written = poll_fn(|context| {
        outbox.skip_next_wake();
        let _ = reading.as_mut().poll(context);
        writing.as_mut().poll(context)
    })
    .await;

    if written.is_ok() && !reading.is_terminated() {
        let _ = tokio::time::timeout(LINGER, reading).await;
    }
}

/// Releases all that a connection holds, however its task ends.
struct Cleanup<'a>(&'a Connection);

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        let connection = self.0;
        connection.gone.cancel();
        if let Some(id) = connection.client_id.get() {
            connection.server.clients.leave(id, connection);
        }
        connection.sign_in.lock().expiry = None;
        connection.subscriptions.clear();
        connection.relay.mark_changes_lost();
        connection.outbox.discard();
    }
}

impl Connection {
    fn new(server: Arc<Server>, who: Who, resource: String) -> Self {
        let budget = server.host.budget_for(&who);
        let gone = CancellationToken::new();
        let sign_in = SignIn {
            who,
            expiry: None,
            tenure: gone.child_token(),
        };
        Self {
            outbox: Outbox::new(budget.clone()),
            budget,
            gone,
            client_id: OnceLock::new(),
            sign_in: Mutex::new(sign_in),
            resource,
            order: Order::default(),
            relay: Relay::default(),
            subscriptions: Subscriptions::new(server.host.limits().watches),
            searches: OpenSearches::default(),
            calls: Arc::new(Semaphore::new(max_calls(&server.host))),
            server,
        }
    }

    pub fn host(&self) -> &Host {
        &self.server.host
    }

    pub fn who(&self) -> Who {
        self.sign_in.lock().who.clone()
    }

    /// Returns what is cancelled when the connection ends, when it takes up or leaves a narrowed
    /// token, and when that token ends. What it publishes lasts no longer, nor does a watch of its
    /// making that has no subscriber yet.
    pub fn tenure(&self) -> CancellationToken {
        self.sign_in.lock().tenure.clone()
    }

    pub async fn is_signed_in(&self) -> bool {
        self.host().is_signed_in(&self.who()).await
    }

    /// Accepts a request, unless the host is stopping or the connection has too many in flight.
    pub fn accept(self: &Arc<Self>, id: &str) -> Result<Responder> {
        if self.host().stopping().is_cancelled() {
            return Err(Error::shutting_down());
        }
        let Ok(permit) = self.calls.clone().try_acquire_owned() else {
            let limit = self.host().limits().calls;
            return Err(Error::busy(format!(
                "this connection has {limit} calls in flight (limits.calls)"
            )));
        };
        Ok(Responder {
            connection: self.clone(),
            id: id.to_owned(),
            _permit: permit,
        })
    }

    /// Starts a call, and returns without waiting for it.
    ///
    /// Most calls end at their first poll, so only those that do not are given a task.
    pub async fn start(&self, call: impl Future<Output = ()> + Send + 'static) {
        let mut call = Box::pin(call);
        if futures_util::poll!(&mut call).is_pending() {
            self.host().tasks().spawn(call);
        }
    }

    pub fn send_error(&self, id: &str, failure: impl Into<Failure>) {
        let error = match failure.into() {
            Failure::Protocol(json) => json,
            Failure::Host(error) => self.render_error(&error),
        };
        self.outbox.send(&error_answer(id, error));
    }

    fn render_error(&self, error: &Error) -> String {
        if let Some(relayed) = error.relayed() {
            return relayed.json.clone();
        }
        let mut json = json!({ "code": error.kind().code(), "message": error.to_string() });
        match error.kind() {
            ErrorKind::SignIn => json["data"] = json!({ "resources": [self.protected_resource()] }),
            ErrorKind::Denied => json["data"] = json!({}),
            _ => {}
        }
        if error.reason() == Some(Reason::Busy) {
            json["data"]["alcove.busy"] = true.into();
        }
        if let Some(reason) = error.reason().and_then(Reason::to_wire) {
            json["data"][REASON_KEY] = reason.into();
        }
        if let Some(wait) = error.retry_after() {
            json["data"]["alcove.retryAfterMs"] = json!(wait.as_millis());
        }
        json.to_string()
    }

    async fn close_at_shutdown(self: Arc<Self>) {
        self.host().stopping().cancelled().await;
        // Every permit is free once the last call has been answered.
        let _permits = self.calls.acquire_many(max_calls(self.host()) as u32).await;
        // Another client's call may be waiting for this one's answer.
        while self.relay.is_awaited() {
            tokio::time::sleep(SHUTDOWN_POLL).await;
        }
        self.outbox.close(CloseCode::Away);
    }
}

fn max_calls(host: &Host) -> usize {
    host.limits().calls.min(MAX_CALLS)
}

/// The duty to answer one request. It counts against `limits.calls` until it is dropped.
pub(super) struct Responder {
    pub connection: Arc<Connection>,
    pub id: String,
    _permit: OwnedSemaphorePermit,
}

impl Responder {
    pub fn respond(self, outcome: Result<Value, impl Into<Failure>>) {
        match outcome {
            Ok(result) => self.succeed(result),
            Err(failure) => self.fail(failure),
        }
    }

    /// `result` must display as JSON.
    pub fn succeed(self, result: impl std::fmt::Display) {
        self.connection.outbox.send(&answer(&self.id, result));
    }

    pub fn fail(self, failure: impl Into<Failure>) {
        self.connection.send_error(&self.id, failure);
    }
}
