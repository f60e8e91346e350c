//! The ten resource methods: from a message to the host or to another client, and back.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::connection::{Connection, LARGE, Responder};
use super::message::{Failure, Message, answer_head};
use super::params::{Decoded, decode};
use super::payload::{Encoding, Payload};
use crate::host::{Reply, Request};
use alcove_core::resource::{
    Call, Caller, Content, Entry, Error, Metadata, Operation, Result, Uri,
};
use alcove_core::sync::{Reservation, Reserved, blocking};
use alcove_storage::access::Who;

/// Longer listings are encoded off the runtime.
const SHORT_LISTING: usize = 2048;

/// The `result` of an answer.
pub(super) enum Outcome {
    Small(Value),
    /// Text before a payload, and the text after it, which ends the whole answer.
    Parts(String, Payload, &'static str, Reservation),
}

impl Connection {
    /// Everything up to taking its turn is done in the order of arrival.
    pub async fn resource_call(
        self: &Arc<Self>,
        owed: Responder,
        operation: Operation,
        message: Message,
        known: &mut Option<Caller>,
    ) {
        let (host, who) = (self.host(), self.who());
        let prepare = async {
            let caller = match known.clone() {
                Some(caller) => caller,
                None => known
                    .insert(host.caller(&who).await.inspect_err(|error| {
                        self.audit_stranger(&who, operation, &message, error)
                    })?)
                    .clone(),
            };
            // Globs are compiled, which takes a while.
            if message.json().len() > LARGE
                || (operation == Operation::Watch && message.json().contains("cludes"))
            {
                let host = host.clone();
                return blocking(move || {
                    Ok((caller, decode(&host, operation, &message)?, message))
                })
                .await;
            }
            Ok((caller, decode(host, operation, &message)?, message))
        };
        let (caller, decoded, message) = match prepare.await {
            Ok(prepared) => prepared,
            Err(error) => return owed.settle(Err(error.into())),
        };
        let mut turn = self.order.enter(&decoded.request);
        self.start(async move {
            turn.come().await;
            let connection = &owed.connection;
            let client_gone = (!decoded.request.changes()).then(|| connection.gone.clone());
            let call = Call {
                client_gone,
                ..Call::new(caller, connection.budget.clone())
            };
            match connection.route(who, &call, decoded, message).await {
                Ok(Outcome::Parts(head, body, tail, reservation)) => connection
                    .outbox
                    .answer_in_parts(answer_head(&owed.id) + &head, body, tail, reservation),
                Ok(Outcome::Small(result)) => owed.settle(Ok(result)),
                Err(failure) => owed.settle(Err(failure)),
            }
        })
        .await;
    }

    fn audit_stranger(&self, who: &Who, operation: Operation, message: &Message, error: &Error) {
        let asked = (message.json().len() <= LARGE && operation != Operation::Watch)
            .then(|| decode(self.host(), operation, message).ok());
        let uri = asked
            .flatten()
            .map(|decoded| decoded.request.to_string())
            .unwrap_or_default();
        self.host()
            .audit(&who, operation.as_str(), false, &uri, error.kind().code());
    }

    /// The client that serves a request which no scheme of the host's does.
    async fn publisher(&self, request: &Request) -> Result<Option<Arc<Connection>>> {
        let is_served = |uri: &Uri| self.host().scheme(uri).is_some();
        let publisher = async |uri: &Uri| {
            if is_served(uri) {
                None
            } else {
                self.server.clients.publisher(uri).await
            }
        };
        let (source, owner) = (request.uri(), publisher(request.uri()).await);
        let Some(destination) = request.destination() else {
            return Ok(owner);
        };
        let other_owner = publisher(destination).await;
        for (uri, owner) in [(source, &owner), (destination, &other_owner)] {
            if !is_served(uri) && owner.is_none() {
                return Err(Error::unsupported(format!("nothing serves {uri}")));
            }
        }
        let is_one_client = source.scheme() == destination.scheme()
            && source.authority() == destination.authority();
        if (owner.is_some() || other_owner.is_some()) && !is_one_client {
            return Err(Error::invalid(
                "a move or a copy stays within one scheme of one client",
            ));
        }
        Ok(owner)
    }

    async fn route(
        self: &Arc<Self>,
        who: Who,
        call: &Call,
        decoded: Decoded,
        mut message: Message,
    ) -> Result<Outcome, Failure> {
        let Decoded {
            request,
            wants_base64,
            watched,
            resolved,
        } = decoded;
        let (host, owner) = (self.host(), self.publisher(&request).await?);
        let place = watched
            .as_ref()
            .map(|_| self.subscriptions.place_for_watch())
            .transpose()?;
        // The rarer ways are boxed, to keep the state of a plain read small.
        if let Some(owner) = owner {
            return Box::pin(self.relay_to(owner, who, call, request, watched.zip(place), message))
                .await;
        }
        let _reservation = std::mem::take(&mut message.reservation);
        drop(message);
        Ok(match (host.perform(call, request).await?, watched) {
            (Reply::Content(content), _) => encode_content(content, wants_base64).await?,
            (Reply::Entries(entries), _) if entries.value.len() <= SHORT_LISTING => {
                encode_entries(entries)
            }
            (Reply::Entries(entries), _) => blocking(move || Ok(encode_entries(entries))).await?,
            (Reply::Metadata(metadata), _) => Outcome::Small(encode_metadata(metadata, &resolved)),
            (Reply::Feed(feed), Some(target)) => {
                let source = host.watch_source(target.scope.clone(), self.budget.clone(), place);
                let ticket = host.0.watches.create(
                    who,
                    target,
                    source,
                    feed,
                    self.gone.clone().cancelled_owned(),
                );
                Outcome::Small(json!({ "channel": ticket.channel() }))
            }
            (Reply::Done | Reply::Feed(_), _) => Outcome::Small(json!({})),
        })
    }
}

async fn encode_content(content: Reserved<Content>, wants_base64: bool) -> Result<Outcome> {
    let Content { data, content_type } = content.value;
    let is_large = data.len() > LARGE;
    let encode = move || Ok(Payload::of_content(data, wants_base64));
    let body = if is_large {
        blocking(encode).await?
    } else {
        encode()?
    };
    let encoding = if body.encoding == Encoding::Text {
        "utf-8"
    } else {
        "base64"
    };
    let head = match content_type {
        Some(given) => format!(
            r#"{{"encoding":"{encoding}","contentType":{},"data":""#,
            Value::from(given)
        ),
        None if body.encoding == Encoding::Text => {
            r#"{"encoding":"utf-8","contentType":"text/plain","data":""#.to_owned()
        }
        None => r#"{"encoding":"base64","data":""#.to_owned(),
    };
    Ok(Outcome::Parts(head, body, "\"}}", content.reservation))
}

fn encode_entries(entries: Reserved<Vec<Entry>>) -> Outcome {
    let mut json = Vec::with_capacity(
        entries
            .value
            .iter()
            .map(|entry| entry.name.len() + 32)
            .sum(),
    );
    for entry in &entries.value {
        json.extend_from_slice(b"{\"name\":");
        // Writing a string to a vector cannot fail.
        let _ = serde_json::to_writer(&mut json, &entry.name);
        [",\"type\":\"", entry.kind.as_str(), "\"},"]
            .iter()
            .for_each(|part| json.extend_from_slice(part.as_bytes()));
    }
    json.pop();
    Outcome::Parts(
        "{\"entries\":[".to_owned(),
        Payload::verbatim(json),
        "]}}",
        entries.reservation,
    )
}

fn encode_metadata(found: Metadata, sent: &str) -> Value {
    let time = |time: Option<SystemTime>| {
        time.and_then(|time| jiff::Timestamp::try_from(time).ok())
            .map(|time| format!("{time:.3}"))
    };
    let mut result = json!({
        "uri": Uri::as_sent(found.uri, sent), "type": found.kind.as_str(), "size": found.size,
        "mtime": time(found.modified), "ctime": time(found.created),
        "contentType": found.content_type, "etag": found.etag,
    });
    result
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    result
}
