//! One client: reading its messages, and starting what each asks for.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::{FusedFuture, FutureExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tungstenite::protocol::frame::coding::CloseCode;

use super::Server;
use super::frames::{Frames, Incoming};
use super::message::{Body, Failure, Message, NO_AGENT, NO_SESSION, answer, id_in_ends, refusal};
use super::order::Order;
use super::outbox::Outbox;
use super::params::operation_of;
use super::relay::Relay;
use super::subscriptions::Subscriptions;
use crate::host::Host;
use alcove_core::resource::{Caller, Error, ErrorKind, Result};
use alcove_core::sync::{ConnectionBudget, Reserved, blocking};
use alcove_storage::access::Who;

/// Parsing or encoding more than this is done off the runtime.
pub(super) const LARGE: usize = 256 * 1024;
/// Only a write, or the answer to a relayed call, has reason to be larger.
const MAX_PARAMS: usize = 1 << 20;
/// How long a busy connection keeps its thread, and its answers, before it gives way.
const SLICE: Duration = Duration::from_micros(100);
/// How long the peer has to close too. Closing on unread input would reset the connection, and lose the last answers.
const LINGER: Duration = Duration::from_secs(1);
const MAX_CALLS: usize = 1 << 20;

pub(super) struct Connection {
    pub server: Arc<Server>,
    pub outbox: Arc<Outbox>,
    pub budget: ConnectionBudget,
    pub gone: CancellationToken,
    /// Set by the handshake.
    pub client_id: OnceLock<String>,
    /// With the timer that ends a sign-in.
    pub identity: Mutex<(Who, Option<AbortOnDropHandle<()>>)>,
    /// What `authenticate` calls this host.
    pub resource: String,
    pub order: Order,
    pub relay: Relay,
    pub subscriptions: Subscriptions,
    calls: Arc<Semaphore>,
}

/// A request that is owed its one answer.
pub(super) struct Responder {
    pub connection: Arc<Connection>,
    pub id: String,
    _place: OwnedSemaphorePermit,
}

impl Responder {
    pub fn settle(self, outcome: Result<Value, Failure>) {
        match outcome {
            Ok(result) => self.connection.outbox.send(&answer(&self.id, result)),
            Err(failure) => self.connection.refuse(&self.id, failure),
        }
    }
}

pub(super) async fn serve(
    server: Arc<Server>,
    who: Who,
    resource: String,
    socket: impl AsyncRead + AsyncWrite,
) {
    let (host, (input, output)) = (server.host.clone(), tokio::io::split(socket));
    let (budget, limits) = (host.0.budget.for_connection(&who), host.limits());
    let outbox = Outbox::new(budget.clone());
    let mut frames = Frames::new(input, budget.clone(), outbox.clone(), limits);
    let connection = Arc::new(Connection {
        server,
        outbox: outbox.clone(),
        budget,
        gone: CancellationToken::new(),
        client_id: OnceLock::new(),
        identity: Mutex::new((who, None)),
        resource,
        order: Order::default(),
        relay: Relay::default(),
        subscriptions: Subscriptions::new(limits.watches),
        calls: Arc::new(Semaphore::new(limits.calls.min(MAX_CALLS))),
    });
    let _leaving = Leaving(&connection);
    let _closing = AbortOnDropHandle::new(tokio::spawn(connection.clone().close_at_shutdown()));
    let mut reading = pin!(
        async {
            outbox.close(connection.read(&mut frames).await);
            frames.discard_the_rest().await;
        }
        .fuse()
    );
    let mut writing = pin!(outbox.write_to(output, limits.stall.0));
    // One task does both, so an answer that is ready at once costs no wake-up.
    let sent = poll_fn(|context| {
        outbox.hush();
        let _ = reading.as_mut().poll(context);
        writing.as_mut().poll(context)
    })
    .await;
    if sent.is_ok() && !reading.is_terminated() {
        let _ = tokio::time::timeout(LINGER, reading).await;
    }
}

/// Releases all that a connection holds, however its task ends.
struct Leaving<'a>(&'a Connection);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        let connection = self.0;
        connection.gone.cancel();
        connection
            .client_id
            .get()
            .into_iter()
            .for_each(|id| connection.server.clients.leave(id, connection));
        connection.identity.lock().1 = None;
        connection.subscriptions.clear();
        connection.relay.lose_track();
        connection.outbox.discard();
    }
}

impl Connection {
    pub fn host(&self) -> &Host {
        &self.server.host
    }

    pub fn who(&self) -> Who {
        self.identity.lock().0.clone()
    }

    pub async fn is_signed_in(&self) -> bool {
        self.host().caller(&self.who()).await.is_ok()
    }

    pub fn refuse(&self, id: &str, failure: Failure) {
        let error = match failure {
            Failure::Verbatim(error) => error,
            Failure::Ours(error) => {
                let mut json = json!({ "code": error.kind().code(), "message": error.to_string() });
                match error.kind() {
                    ErrorKind::SignIn => {
                        json["data"] = json!({ "resources": [self.resource_record()] })
                    }
                    ErrorKind::Denied => json["data"] = json!({}),
                    _ => {}
                }
                json.to_string()
            }
        };
        self.outbox.send(&refusal(id, error));
    }

    /// Most calls end at their first poll, and never cost a task.
    pub async fn start(&self, call: impl Future<Output = ()> + Send + 'static) {
        let mut call = Box::pin(call);
        if futures_util::poll!(&mut call).is_pending() {
            self.host().0.tasks.spawn(call);
        }
    }

    async fn close_at_shutdown(self: Arc<Self>) {
        self.host().0.stopping.cancelled().await;
        let _idle = self
            .calls
            .acquire_many(self.host().limits().calls.min(MAX_CALLS) as u32)
            .await;
        // Another client's call may be waiting for this one's answer.
        while self.relay.is_awaited() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.outbox.close(CloseCode::Away);
    }

    async fn read(self: &Arc<Self>, frames: &mut Frames<impl AsyncRead + Unpin>) -> CloseCode {
        let (mut slice_began, mut caller) = (Instant::now(), None);
        loop {
            let was_waiting = !frames.has_more();
            let incoming = frames.next().await;
            if was_waiting {
                slice_began = Instant::now();
            }
            // Messages that arrived together were all sent before the caller was looked up.
            caller = caller.filter(|_| !frames.has_read_since_asked());
            let closing = match incoming {
                Ok(Incoming::Message(bytes)) => self.receive(bytes, &mut caller).await,
                Ok(Incoming::Refused(error, ends)) => self.refuse_unread(error, &ends),
                Err(code) => Some(code),
            };
            if let Some(code) = closing {
                return code;
            }
            self.outbox.has_room().await;
            if frames.has_more() && slice_began.elapsed() > SLICE {
                tokio::task::yield_now().await;
                slice_began = Instant::now();
            }
        }
    }

    fn refuse_unread(&self, error: Error, ends: &[u8]) -> Option<CloseCode> {
        match id_in_ends(ends) {
            Some((id, true)) => self.refuse(&id, error.into()),
            Some((id, false)) => self.relay.settle(id.parse().ok()?, Err(error)),
            None => return Some(CloseCode::Size),
        }
        None
    }

    /// Gives a code if the connection is to be closed.
    async fn receive(
        self: &Arc<Self>,
        bytes: Reserved<Vec<u8>>,
        caller: &mut Option<Caller>,
    ) -> Option<CloseCode> {
        let is_large = bytes.value.len() > LARGE;
        let parse = move || Ok(Message::parse(bytes.value, bytes.reservation));
        let message = match if is_large {
            blocking(parse).await
        } else {
            parse()
        } {
            Ok(Ok(message)) => message,
            Ok(Err((id, failure))) => {
                self.refuse(&id, failure);
                return None;
            }
            Err(_) => return Some(CloseCode::Error),
        };
        match (&message.body, message.id().map(str::to_owned)) {
            (Body::Call { method, .. }, Some(id)) if method == "ping" => {
                self.outbox.send(&answer(&id, "null"))
            }
            (Body::Call { .. }, Some(id)) => match self.owe(&id, &message) {
                Ok(owed) => return self.request(owed, message, caller).await,
                Err(error) => self.refuse(&id, error.into()),
            },
            (Body::Call { .. }, None) if self.client_id.get().is_some() => {
                self.notified(&message, message.json().len() <= MAX_PARAMS)
            }
            (Body::Call { .. }, None) => {}
            (_, id) => self.relay.settle(id?.parse().ok()?, Ok(message)),
        }
        None
    }

    fn owe(self: &Arc<Self>, id: &str, message: &Message) -> Result<Responder> {
        if message.json().len() > MAX_PARAMS && message.method() != "resourceWrite" {
            return Err(Error::invalid(
                "only resourceWrite takes params of more than 1 MiB",
            ));
        }
        if self.host().0.stopping.is_cancelled() {
            return Err(Error::failed("the host is shutting down"));
        }
        let too_many = |_| {
            Error::failed(format!(
                "this connection has {} calls in flight (limits.calls)",
                self.host().limits().calls
            ))
        };
        Ok(Responder {
            connection: self.clone(),
            id: id.to_owned(),
            _place: self.calls.clone().try_acquire_owned().map_err(too_many)?,
        })
    }

    async fn request(
        self: &Arc<Self>,
        owed: Responder,
        message: Message,
        caller: &mut Option<Caller>,
    ) -> Option<CloseCode> {
        let has_shaken_hands = self.client_id.get().is_some();
        if let Some(operation) = operation_of(message.method()).filter(|_| has_shaken_hands) {
            self.resource_call(owed, operation, message, caller).await;
            return None;
        }
        *caller = None;
        let no_agents = |code| {
            Err(Failure::coded(
                code,
                "this host has no agents or sessions",
                None,
            ))
        };
        match (message.method(), has_shaken_hands) {
            ("initialize", false) => return self.initialize(owed, &message).await,
            ("reconnect", false) => self.reconnect(owed, &message).await,
            (_, false) => owed.settle(Err(Error::unsupported("send initialize first").into())),
            ("authenticate", _) => owed.settle(self.authenticate(&message).await),
            ("subscribe", _) => self.subscribe(owed, &message).await,
            ("completions", _) => self.start(self.clone().complete(owed, message)).await,
            ("listSessions" | "sessionConfigCompletions", _) => {
                owed.settle(Ok(json!({ "items": [] })))
            }
            ("createSession" | "resolveSessionConfig", _) => owed.settle(no_agents(NO_AGENT)),
            ("disposeSession" | "fetchTurns" | "createChat" | "disposeChat", _) => {
                owed.settle(no_agents(NO_SESSION))
            }
            (other, _) => owed.settle(Err(Error::unsupported(format!(
                "the method {other:?} is not served here, or not now"
            ))
            .into())),
        }
        None
    }
}
