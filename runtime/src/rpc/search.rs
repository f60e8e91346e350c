//! The methods that create, read and cancel a search.
//!
//! The client asks for each batch, so a slow one slows its search and loses nothing. Each search has
//! a task, which owns it and answers the reads in turn.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, Request, Result, Verb};
use alcove_search::{Batch, Batches, Query};
use alcove_storage::access::Who;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::connection::{Connection, Responder};
use super::inline_if_small;
use super::message::{Message, answer_head};
use super::order::Position;
use super::outbox::PayloadMessage;
use super::params::require_root_channel;
use super::payload::Payload;

pub(super) const CREATE_SEARCH: &str = "alcove/createSearch";
pub(super) const READ_SEARCH: &str = "alcove/readSearch";
pub(super) const CANCEL_SEARCH: &str = "alcove/cancelSearch";

/// How long a search is kept while nobody reads it. Somebody may be reading in a pager.
const MAX_IDLE: Duration = Duration::from_secs(300);

/// The longest query, in bytes of JSON. It is parsed on the connection's task.
const MAX_QUERY_BYTES: usize = 64 * 1024;

/// The searches of one connection, by their ids.
#[derive(Default)]
pub(super) struct OpenSearches(Mutex<HashMap<String, Handle>>);

struct Handle {
    /// Each read that waits counts against `limits.calls`, which bounds this queue.
    reads: mpsc::UnboundedSender<Responder>,
    cancelled: CancellationToken,
}

#[derive(Deserialize)]
struct SearchParams {
    channel: Option<String>,
    search: String,
}

/// The task of one search.
struct SearchTask {
    connection: Arc<Connection>,
    id: String,
    reads: mpsc::UnboundedReceiver<Responder>,
    /// The request that is being answered.
    responder: Option<Responder>,
}

impl Connection {
    pub async fn create_search(self: &Arc<Self>, responder: Responder, message: &Message) {
        let (query, positions) = match self.parse_query(message) {
            Ok(parsed) => parsed,
            Err(error) => return responder.fail(error),
        };

        let id = Uuid::new_v4().to_string();
        let (sender, reads) = mpsc::unbounded_channel();
        let cancelled = self.tenure().child_token();
        let handle = Handle {
            reads: sender,
            cancelled: cancelled.clone(),
        };
        self.searches.0.lock().insert(id.clone(), handle);

        let task = SearchTask {
            connection: self.clone(),
            id,
            reads,
            responder: Some(responder),
        };
        // It is read here, since a later message may sign the connection in as somebody else.
        let who = self.who();
        self.start(task.run(who, query, positions, cancelled)).await;
    }

    pub fn read_search(&self, responder: Responder, message: &Message) {
        let id = match search_id(message) {
            Ok(id) => id,
            Err(error) => return responder.fail(error),
        };
        let searches = self.searches.0.lock();
        let unanswered = match searches.get(&id) {
            Some(handle) => handle.reads.send(responder).err().map(|unsent| unsent.0),
            None => Some(responder),
        };
        drop(searches);
        if let Some(responder) = unanswered {
            responder.fail(token_error(&self.who()).unwrap_or_else(has_ended));
        }
    }

    /// A search that has ended by itself is no error, since the client could not have known.
    pub fn cancel_search(&self, message: &Message) -> Result<Value> {
        if let Some(handle) = self.searches.0.lock().get(&search_id(message)?) {
            handle.cancelled.cancel();
        }
        Ok(json!({}))
    }

    /// Returns the query, and its place after this connection's earlier changes below each root.
    fn parse_query(&self, message: &Message) -> Result<(Query, Vec<Position>)> {
        if message.json().len() > MAX_QUERY_BYTES {
            let message = format!("a search's params have at most {MAX_QUERY_BYTES} bytes");
            return Err(Error::invalid(message));
        }
        let mut params: Map<String, Value> = message.params()?;
        params.remove("_meta");
        require_root_channel(params.remove("channel").as_ref().and_then(Value::as_str))?;

        let query: Query = serde_path_to_error::deserialize(Value::Object(params))
            .map_err(|error| Error::invalid(format!("bad params for {CREATE_SEARCH}: {error}")))?;
        query.check()?;

        let mut positions = Vec::new();
        for root in query.roots() {
            let request = Request::new(self.host().parse_uri(root)?, Verb::List);
            positions.push(self.order.enter(&request));
        }
        Ok((query, positions))
    }
}

impl SearchTask {
    async fn run(
        mut self,
        who: Who,
        query: Query,
        positions: Vec<Position>,
        cancelled: CancellationToken,
    ) {
        let stopping = self.connection.host().stopping().clone();
        let outcome = tokio::select! {
            outcome = self.serve(who.clone(), query, positions) => outcome,
            () = cancelled.cancelled() => {
                Err(token_error(&who).unwrap_or_else(|| Error::failed("the search was cancelled")))
            }
            () = stopping.cancelled() => Err(Error::shutting_down()),
        };

        self.connection.searches.0.lock().remove(&self.id);
        if let (Err(error), Some(responder)) = (outcome, self.responder) {
            responder.fail(error);
        }
        while let Ok(responder) = self.reads.try_recv() {
            responder.fail(token_error(&who).unwrap_or_else(has_ended));
        }
    }

    async fn serve(&mut self, who: Who, query: Query, positions: Vec<Position>) -> Result<()> {
        for mut position in positions {
            position.wait().await;
        }
        let connection = self.connection.clone();
        let budget = connection.budget.clone();
        let mut search = connection.host().search(who, budget, query).await?;

        loop {
            let batch = search.next_batch().await?;
            let is_last = batch.end.is_some();
            self.answer(batch).await?;
            if is_last {
                return Ok(());
            }

            self.responder = timeout(MAX_IDLE, self.reads.recv()).await.ok().flatten();
            if self.responder.is_none() {
                return Ok(());
            }
        }
    }

    async fn answer(&mut self, batch: Batch) -> Result<()> {
        let weight = batch.weight();
        let encode = move || serde_json::to_vec(&batch).map_err(Error::from_source);
        let json = inline_if_small(weight, encode).await?;
        let reservation = self.connection.budget.reserve(json.len()).await?;

        if let Some(responder) = self.responder.take() {
            // The id is spliced in as the first field of the batch's own object.
            let head = format!(r#"{}{{"search":"{}","#, answer_head(&responder.id), self.id);
            self.connection.outbox.send_answer(PayloadMessage {
                head,
                payload: Payload::verbatim(Bytes::from(json).slice(1..)),
                tail: "}",
                reservation,
            });
        }
        Ok(())
    }
}

fn search_id(message: &Message) -> Result<String> {
    let params: SearchParams = message.params()?;
    require_root_channel(params.channel.as_deref())?;
    Ok(params.search)
}

/// Returns why the narrowed token of `who` has ended, if it has. Its searches end with it, and the
/// client needs that cause in order to know that it must sign in again.
fn token_error(who: &Who) -> Option<Error> {
    who.token()?.check().err()
}

fn has_ended() -> Error {
    Error::not_found(format!(
        "that search has ended: it was cancelled, its token ended, or nobody read it for {} minutes",
        MAX_IDLE.as_secs() / 60
    ))
}
