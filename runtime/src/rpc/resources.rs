//! The resource methods: from a message to the host's pipeline, and back.

use std::sync::Arc;

use ahp_types::commands::CreateResourceWatchResult;
use alcove_core::resource::{Call, Caller, Operation, Result};
use alcove_core::sync::{Reservation, blocking};
use alcove_storage::access::Who;
use serde_json::json;

use super::connection::{Connection, Responder};
use super::message::{Message, answer_head};
use super::params::{Decoded, decode};
use super::published::Forwarder;
use super::results::{Rendered, render};
use super::{MAX_INLINE_BYTES, Server};
use crate::host::{Publishers, WatchMaker};

/// A message that has been parsed, and is ready for the pipeline.
struct Parsed {
    decoded: Decoded,
    /// It is set where a URI is of no scheme of the host's, so that a client may publish it.
    publishers: Option<Box<dyn Publishers>>,
    /// Unless the publishers keep the message, its text is gone, and its reservation pays for
    /// what was made of it.
    _reservation: Reservation,
}

impl Parsed {
    fn new(server: &Arc<Server>, operation: Operation, message: Message) -> Result<Self> {
        let decoded = decode(&server.host, operation, &message)?;
        if decoded.request.uris().all(|uri| server.host.serves(uri)) {
            return Ok(Self {
                decoded,
                publishers: None,
                _reservation: message.reservation,
            });
        }
        Ok(Self {
            decoded,
            publishers: Some(Box::new(Forwarder::new(server.clone(), message))),
            _reservation: Reservation::default(),
        })
    }
}

impl Connection {
    /// Starts a call. All up to its entry into the order is done before the next message is read.
    pub async fn resource_call(
        self: &Arc<Self>,
        responder: Responder,
        operation: Operation,
        message: Message,
        cached_caller: &mut Option<Caller>,
    ) {
        let who = self.who();
        let caller = match cached_caller {
            Some(caller) => caller.clone(),
            None => match self.look_up_caller(&who, operation, &message).await {
                Ok(caller) => cached_caller.insert(caller).clone(),
                Err(error) => return responder.fail(error),
            },
        };
        let parsed = match self.parse(operation, message).await {
            Ok(parsed) => parsed,
            Err(error) => return responder.fail(error),
        };

        let mut call = Call::new(caller, self.budget.clone());
        if !operation.changes() {
            call.client_gone = Some(self.gone.clone());
        }
        let mut position = self.order.enter(&parsed.decoded.request);
        self.start(async move {
            position.wait().await;
            let connection = &responder.connection;
            match connection.perform(who, &call, parsed).await {
                Ok(Rendered::Small(result)) => responder.succeed(result),
                Ok(Rendered::WithPayload(mut message)) => {
                    message.head = answer_head(&responder.id) + &message.head;
                    connection.outbox.send_answer(message);
                }
                Err(error) => responder.fail(error),
            }
        })
        .await;
    }

    async fn look_up_caller(
        &self,
        who: &Who,
        operation: Operation,
        message: &Message,
    ) -> Result<Caller> {
        let host = self.host();
        // Nothing slow is parsed for a stranger, even to name it in the audit log.
        let parse_if_quick = || {
            if message.json().len() > MAX_INLINE_BYTES || operation == Operation::Watch {
                return None;
            }
            Some(decode(host, operation, message).ok()?.request)
        };
        host.caller_before_parsing(who, operation, parse_if_quick)
            .await
    }

    async fn parse(&self, operation: Operation, message: Message) -> Result<Parsed> {
        // Globs are compiled, which takes a while. They are under `includes` and `excludes`.
        let has_globs = operation == Operation::Watch && message.json().contains("cludes");
        if has_globs || message.json().len() > MAX_INLINE_BYTES {
            let server = self.server.clone();
            return blocking(move || Parsed::new(&server, operation, message)).await;
        }
        Parsed::new(&self.server, operation, message)
    }

    async fn perform(&self, who: Who, call: &Call, parsed: Parsed) -> Result<Rendered> {
        let Decoded {
            request,
            format,
            watch_target,
        } = parsed.decoded;
        let publishers = parsed.publishers;

        let Some(target) = watch_target else {
            let reply = self.host().perform(call, request, publishers.as_deref());
            return render(reply.await?, &format).await;
        };

        let maker = WatchMaker {
            who,
            gone: self.tenure(),
            permit: Some(self.subscriptions.permit_for_watch()?),
        };
        // It is boxed to keep the future of a plain read small.
        let ticket = Box::pin(self.host().create_watch(call, target, maker, publishers)).await?;
        Ok(Rendered::Small(json!(CreateResourceWatchResult {
            channel: ticket.channel().to_owned(),
        })))
    }
}
