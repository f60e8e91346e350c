//! Reads a connection's messages, and starts what each one asks for.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahp_types::errors::ahp_error_codes::{PROVIDER_NOT_FOUND, SESSION_NOT_FOUND};
use alcove_core::resource::{Caller, Error, Operation, Reason};
use alcove_core::sync::Reserved;
use serde_json::json;
use tokio::io::AsyncRead;
use tungstenite::protocol::frame::coding::CloseCode;

use super::connection::{Connection, Responder};
use super::extensions::{LIST_PLACES, LIST_ROOTS};
use super::frames::{Frames, Incoming};
#[cfg(feature = "files-bridge")]
use super::history::{LIST_HISTORY, PURGE_HISTORY, RESTORE};
use super::inline_if_small;
use super::message::{Body, Failure, Message, RecoveredId, answer, id_in_ends};
use super::params::operation_of;
use super::search::{CANCEL_SEARCH, CREATE_SEARCH, READ_SEARCH};
use super::secrets::{REMOVE_SECRET, SET_SECRET};
use super::tokens::{CREATE_TOKEN, LIST_TOKENS, REVOKE_TOKEN};

/// Only a write, or the answer to a relayed call, has reason to be larger.
const MAX_PARAMS: usize = 1 << 20;

/// How long a busy connection keeps its thread, and holds back its answers, before it yields.
/// Each yield costs a write and a poll of the sockets, which is about as much as one small call.
const TIME_SLICE: Duration = Duration::from_micros(400);

/// Whether to go on reading, or to close the connection with a code.
pub(super) type Flow = ControlFlow<CloseCode>;

impl Connection {
    /// Reads until the connection is to be closed, and returns the code to close it with.
    pub async fn read_messages(
        self: &Arc<Self>,
        frames: &mut Frames<impl AsyncRead + Unpin>,
    ) -> CloseCode {
        let mut slice_began = Instant::now();
        let mut cached_caller = None;
        loop {
            let was_idle = !frames.has_buffered_input();
            let incoming = frames.next().await;
            if was_idle {
                slice_began = Instant::now();
            }

            // Messages that arrived together were all sent before their caller was looked up, so
            // one look-up does for them all. Anything newer needs a new one.
            if frames.take_has_read() {
                cached_caller = None;
            }
            let flow = match incoming {
                Ok(Incoming::Message(bytes)) => self.receive(bytes, &mut cached_caller).await,
                Ok(Incoming::Refused { error, ends }) => self.refuse_unread(error, &ends),
                Err(code) => Break(code),
            };
            if let Break(code) = flow {
                return code;
            }

            self.outbox.wait_for_room().await;
            if frames.has_buffered_input() && slice_began.elapsed() > TIME_SLICE {
                tokio::task::yield_now().await;
                slice_began = Instant::now();
            }
        }
    }

    /// Fails the call that a discarded message belonged to, or else closes the connection.
    fn refuse_unread(&self, error: Error, ends: &[u8]) -> Flow {
        match id_in_ends(ends) {
            Some(RecoveredId::OfRequest(id)) => self.send_error(&id, error),
            Some(RecoveredId::OfAnswer(id)) => self.relay.complete(&id, Err(error)),
            None => return Break(CloseCode::Size),
        }
        Continue(())
    }

    async fn receive(
        self: &Arc<Self>,
        bytes: Reserved<Vec<u8>>,
        cached_caller: &mut Option<Caller>,
    ) -> Flow {
        let size = bytes.value.len();
        let parse = move || Ok(Message::parse(bytes.value, bytes.reservation));
        let message = match inline_if_small(size, parse).await {
            Ok(Ok(message)) => message,
            Ok(Err(malformed)) => {
                self.send_error(&malformed.id, malformed.failure);
                return Continue(());
            }
            Err(_) => return Break(CloseCode::Error),
        };

        let id = message.id().map(str::to_owned);
        match (&message.body, id) {
            (Body::Call { .. }, Some(id)) => {
                return self.on_request(&id, message, cached_caller).await;
            }
            (Body::Call { .. }, None) => self.on_notification(&message),
            (Body::Result(_) | Body::Error(_), Some(id)) => self.relay.complete(&id, Ok(message)),
            (Body::Result(_) | Body::Error(_), None) => {}
        }
        Continue(())
    }

    fn on_notification(&self, message: &Message) {
        if self.client_id.get().is_none() {
            return;
        }
        if message.json().len() > MAX_PARAMS {
            // It is not read, and it may have been a report of changes.
            self.relay.mark_changes_lost();
            return;
        }
        self.on_channel_notification(message);
    }

    async fn on_request(
        self: &Arc<Self>,
        id: &str,
        message: Message,
        cached_caller: &mut Option<Caller>,
    ) -> Flow {
        // A ping is answered whatever the limits say, so that a busy connection looks alive.
        if message.method() == "ping" {
            self.outbox.send(&answer(id, "null"));
            return Continue(());
        }

        let operation = operation_of(message.method());
        let accepted = if message.json().len() > MAX_PARAMS && operation != Some(Operation::Put) {
            let error = Error::invalid("only resourceWrite takes params of more than 1 MiB");
            Err(error.with_reason(Reason::TooLarge))
        } else {
            self.accept(id)
        };
        let responder = match accepted {
            Ok(responder) => responder,
            Err(error) => {
                self.send_error(id, error);
                return Continue(());
            }
        };

        if self.client_id.get().is_none() {
            return self.before_handshake(responder, &message).await;
        }
        match operation {
            Some(operation) => {
                self.resource_call(responder, operation, message, cached_caller)
                    .await;
            }
            None => {
                // It may be `authenticate`, after which the caller is somebody else.
                *cached_caller = None;
                self.other_call(responder, message).await;
            }
        }
        Continue(())
    }

    async fn before_handshake(self: &Arc<Self>, responder: Responder, message: &Message) -> Flow {
        match message.method() {
            "initialize" => return self.initialize(responder, message).await,
            "reconnect" => self.reconnect(responder, message).await,
            _ => responder.fail(Error::unsupported("send initialize first")),
        }
        Continue(())
    }

    async fn other_call(self: &Arc<Self>, responder: Responder, message: Message) {
        let no_agents = |code| Failure::protocol(code, "this host has no agents or sessions", None);
        match message.method() {
            "authenticate" => responder.respond(self.authenticate(&message).await),
            "subscribe" => self.subscribe(responder, &message).await,
            "completions" => {
                self.start(self.clone().completions(responder, message))
                    .await
            }
            CREATE_TOKEN | LIST_TOKENS | REVOKE_TOKEN => self.token_call(responder, message).await,
            SET_SECRET | REMOVE_SECRET => self.secret_call(responder, message).await,
            #[cfg(feature = "files-bridge")]
            LIST_HISTORY | RESTORE | PURGE_HISTORY => self.history_call(responder, message).await,
            LIST_ROOTS => self.start(self.clone().list_roots(responder)).await,
            LIST_PLACES => self.start(self.clone().list_places(responder)).await,
            CREATE_SEARCH => self.create_search(responder, &message).await,
            READ_SEARCH => self.read_search(responder, &message),
            CANCEL_SEARCH => responder.respond(self.cancel_search(&message)),
            "listSessions" | "sessionConfigCompletions" => {
                responder.succeed(json!({ "items": [] }))
            }
            "createSession" | "resolveSessionConfig" => {
                responder.fail(no_agents(PROVIDER_NOT_FOUND));
            }
            "disposeSession" | "fetchTurns" | "createChat" | "disposeChat" => {
                responder.fail(no_agents(SESSION_NOT_FOUND));
            }
            other => responder.fail(Error::unsupported(format!(
                "the method {other:?} is not served here, or not now"
            ))),
        }
    }
}
