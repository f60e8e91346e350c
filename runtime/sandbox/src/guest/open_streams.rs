//! The sources and sinks that a guest has opened during the call under way.
//!
//! A handle is an empty entry in the instance's table, where it counts against `limits.handles`
//! until the guest drops it. What it stands for is kept here, and is closed when the call ends. A
//! handle that a guest keeps therefore holds no file or connection, and is of no use to a later
//! call, which may be somebody else's.

use std::collections::HashMap;

use alcove_core::resource::{ByteStream, Condition, Error, Result, stream_of};
use alcove_core::sync::ConnectionBudget;
use alcove_core::units::Size;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::timeout_at;
use wasmtime::component::Resource;

use super::capability::DraftRequest;
use super::data::Guest;
use crate::abi::streams;

/// The most sources and sinks that a call may have open. It can answer with only one, and each may
/// hold a connection and buffers that no memory limit sees.
const MAX_OPEN_STREAMS: usize = 16;

/// The most bytes that a guest takes out of a source at once.
const MAX_READ: Size = Size::mib(4);

/// Bytes that the host can read without the guest.
pub(crate) struct Source {
    /// The number of bytes in the body, where that is known beforehand.
    pub length: Option<u64>,
    pub body: ByteStream,
}

/// A place that the host can write to without the guest.
pub(crate) trait Sink: Send {
    /// Returns the condition on which it publishes the content.
    fn condition(&self) -> &Condition;

    /// Stores `body`, which has `size` bytes if that is given, and returns the new etag if there
    /// is one.
    fn store(
        self: Box<Self>,
        body: ByteStream,
        size: Option<u64>,
        budget: &ConnectionBudget,
    ) -> BoxFuture<'_, Result<Option<String>>>;
}

/// How the content of a draft gets there.
#[derive(Default)]
pub(crate) enum Delivery {
    /// The guest is handed chunks of the host's choosing.
    #[default]
    Chunks,
    /// The guest is handed chunks of exactly this size, but for the last.
    ChunksOf(Size),
    /// The host sends it as the body of this request.
    Request(Box<DraftRequest>),
}

/// What the handles of the call under way stand for, by their places in the table.
#[derive(Default)]
pub(crate) struct OpenStreams {
    sources: HashMap<u32, OpenSource>,
    sinks: HashMap<u32, Box<dyn Sink>>,
    /// It counts only if the call is a `begin-upload` that answers with a draft.
    delivery: Delivery,
}

/// A source, of which the guest may have read the start.
struct OpenSource {
    /// The end of a chunk whose start the guest has read. It comes before the rest.
    left_over: Bytes,
    /// Its length counts `left_over` too.
    rest: Source,
}

impl OpenSource {
    async fn read(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        while data.len() < length {
            if self.left_over.is_empty() {
                let Some(chunk) = self.rest.body.try_next().await? else {
                    break;
                };
                self.left_over = chunk;
            }
            let taken = self.left_over.len().min(length - data.len());
            data.extend_from_slice(&self.left_over.split_to(taken));
        }
        if let Some(unread) = &mut self.rest.length {
            *unread = unread.saturating_sub(data.len() as u64);
        }
        Ok(data)
    }

    fn into_unread(self) -> Source {
        let Self { left_over, rest } = self;
        if left_over.is_empty() {
            return rest;
        }
        Source {
            length: rest.length,
            body: stream_of(left_over).chain(rest.body).boxed(),
        }
    }
}

impl OpenStreams {
    pub fn close_all(&mut self) {
        self.sources.clear();
        self.sinks.clear();
        self.take_delivery();
    }

    pub fn take_delivery(&mut self) -> Delivery {
        std::mem::take(&mut self.delivery)
    }
}

/// The table's entry for a source or a sink.
struct Handle;

impl Guest {
    pub(super) fn add_source(&mut self, source: Source) -> Result<Resource<streams::Source>> {
        let place = self.add_handle()?;
        let open = OpenSource {
            left_over: Bytes::new(),
            rest: Source {
                length: source.length,
                // The guest may ask for more after the end.
                body: source.body.fuse().boxed(),
            },
        };
        self.streams.sources.insert(place, open);
        Ok(Resource::new_own(place))
    }

    /// Takes up to `length` bytes out of a source. A failure closes it, since bytes may be missing.
    pub(super) async fn read_source(
        &mut self,
        handle: &Resource<streams::Source>,
        length: usize,
    ) -> Result<Vec<u8>> {
        let Some(mut source) = self.streams.sources.remove(&handle.rep()) else {
            return Err(Error::invalid(
                "that source has failed, or was opened by an earlier call",
            ));
        };
        let reading = source.read(length.min(MAX_READ.bytes()));
        let Ok(data) = timeout_at(self.import_deadline(), reading).await else {
            let timeout = self.grants.limits.timeout;
            return Err(Error::timed_out(format!(
                "the source was not read within {timeout} (limits.timeout)"
            )));
        };
        let data = data?;
        self.streams.sources.insert(handle.rep(), source);
        Ok(data)
    }

    pub(super) fn add_sink(&mut self, sink: Box<dyn Sink>) -> Result<Resource<streams::Sink>> {
        let place = self.add_handle()?;
        self.streams.sinks.insert(place, sink);
        Ok(Resource::new_own(place))
    }

    pub(super) fn set_delivery(&mut self, delivery: Delivery) -> Result<()> {
        self.check_room_for_stream()?;
        self.streams.delivery = delivery;
        Ok(())
    }

    /// Frees a handle, and returns its source unless an earlier call opened that.
    pub fn take_source(&mut self, handle: &Resource<streams::Source>) -> Option<Source> {
        self.remove_handle(handle.rep())?;
        let source = self.streams.sources.remove(&handle.rep())?;
        Some(source.into_unread())
    }

    /// Frees a handle, and returns its sink unless an earlier call opened that.
    pub fn take_sink(&mut self, handle: &Resource<streams::Sink>) -> Option<Box<dyn Sink>> {
        self.remove_handle(handle.rep())?;
        self.streams.sinks.remove(&handle.rep())
    }

    /// Refuses unless the guest may open another source or sink.
    pub(super) fn check_room_for_stream(&self) -> Result<()> {
        if self.context.is_none() {
            return Err(Error::invalid(
                "a source or a sink is opened only during a call",
            ));
        }
        if self.streams.sources.len() + self.streams.sinks.len() >= MAX_OPEN_STREAMS {
            return Err(Error::failed(format!(
                "a call may have only {MAX_OPEN_STREAMS} sources and sinks open"
            )));
        }
        Ok(())
    }

    fn add_handle(&mut self) -> Result<u32> {
        self.check_room_for_stream()?;
        let handle = self.table.push(Handle).map_err(Error::from_source)?;
        Ok(handle.rep())
    }

    fn remove_handle(&mut self, place: u32) -> Option<Handle> {
        self.table.delete(Resource::new_own(place)).ok()
    }
}
