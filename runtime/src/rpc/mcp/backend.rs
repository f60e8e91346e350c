//! The pipeline, as what the tools work on.

use std::sync::{Arc, Weak};

use alcove_core::resource::{
    ByteRange, Call, Download, Entry, Error, Metadata, Operation, Place, Result, TransferKind,
    Verb, Write,
};
use alcove_core::sync::{ConnectionBudget, FairPermit, Reservation, Reserved};
use alcove_mcp::Backend;
use alcove_search::{Batches, Query};
use alcove_storage::access::Who;
use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde_json::{Map, Value};
use tokio::sync::{Mutex, Semaphore};

use crate::host::Host;
use crate::session::Session;

/// The host as the sender of one request sees it.
pub(super) struct RequestBackend {
    host: Host,
    who: Who,
    budget: ConnectionBudget,
    session: Session,
    /// The value is the number of bytes that [`Backend::make_room`] has added.
    room: Arc<Mutex<Reserved<usize>>>,
    /// The request gives its turn up once its answer begins, since a subscription lasts.
    turn: Weak<FairPermit>,
    /// It has a permit for each further resource that the request may subscribe to.
    watch_permits: Semaphore,
}

impl RequestBackend {
    pub fn new(
        host: &Host,
        who: Who,
        budget: ConnectionBudget,
        reservation: Reservation,
        turn: &Arc<FairPermit>,
    ) -> Self {
        Self {
            host: host.clone(),
            session: Session::with_budget(host, who.clone(), budget.clone()),
            who,
            budget,
            room: Arc::new(Mutex::new(Reserved {
                value: 0,
                reservation,
            })),
            turn: Arc::downgrade(turn),
            watch_permits: Semaphore::new(host.limits().watches.min(Semaphore::MAX_PERMITS)),
        }
    }

    async fn call(&self) -> Result<Call> {
        let operation = Operation::List.as_str();
        let caller = self.host.caller_for(&self.who, operation, &"/mcp").await?;
        Ok(Call::new(caller, self.budget.clone()))
    }
}

#[async_trait]
impl Backend for RequestBackend {
    async fn schemes(&self) -> Result<Map<String, Value>> {
        Ok(self.host.described_schemes(&self.call().await?).await)
    }

    async fn places(&self) -> Result<Vec<Place>> {
        self.host.places(&self.call().await?).await
    }

    async fn resolve(&self, uri: &str) -> Result<Metadata> {
        let follow_links = true;
        self.session.resolve(uri, follow_links).await
    }

    async fn open(&self, uri: &str, range: ByteRange) -> Result<Download> {
        self.session.download(uri, range).await
    }

    async fn list(&self, uri: &str) -> Result<Reserved<Vec<Entry>>> {
        self.session.call(uri, Verb::List).await?.into_entries()
    }

    async fn search(&self, query: Query) -> Result<Box<dyn Batches>> {
        let search = self
            .host
            .search(self.who.clone(), self.budget.clone(), query);
        Ok(Box::new(search.await?))
    }

    /// A subscription lasts as a WebSocket does, and so counts as a connection.
    async fn watch(&self, uri: &str) -> Result<BoxStream<'static, ()>> {
        let Ok(permit) = self.watch_permits.try_acquire() else {
            let limit = self.host.limits().watches;
            let message = format!("a request subscribes to {limit} at most (limits.watches)");
            return Err(Error::invalid(message));
        };
        permit.forget();

        let connection_permit = self.host.connection_permit(&self.who)?;
        let recursive = false;
        let watch = self.session.watch(uri, recursive).await?;
        let changes = stream::unfold((watch, connection_permit), |(mut watch, permit)| async {
            watch.next().await?;
            Some(((), (watch, permit)))
        });
        Ok(changes.boxed())
    }

    async fn write(&self, uri: &str, write: Write) -> Result<()> {
        self.session.write(uri, write).await
    }

    async fn delete(&self, uri: &str, recursive: bool) -> Result<()> {
        self.session.delete(uri, recursive).await
    }

    async fn mkdir(&self, uri: &str) -> Result<()> {
        self.session.mkdir(uri).await
    }

    async fn transfer(&self, kind: TransferKind, source: &str, destination: &str) -> Result<()> {
        let fail_if_exists = true;
        match kind {
            TransferKind::Move => {
                self.session
                    .rename(source, destination, fail_if_exists)
                    .await
            }
            TransferKind::Copy => self.session.copy(source, destination, fail_if_exists).await,
        }
    }

    async fn make_room(&self, bytes: usize) -> Result<()> {
        let mut room = self.room.lock().await;
        let more = bytes.saturating_sub(room.value);
        room.reservation.merge(self.budget.reserve(more).await?);
        room.value += more;
        Ok(())
    }

    fn share(&self) -> Box<dyn Send> {
        Box::new((self.room.clone(), self.turn.upgrade()))
    }
}
