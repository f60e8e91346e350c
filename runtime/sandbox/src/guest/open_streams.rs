//! The sources and sinks that a guest has opened during the call under way.
//!
//! A handle is an empty entry in the instance's table, where it counts against `limits.handles`
//! until the guest drops it. What it stands for is kept here, and is closed when the call ends. A
//! handle that a guest keeps therefore holds no file or connection, and is of no use to a later
//! call, which may be somebody else's.

use std::collections::HashMap;

use alcove_core::resource::{ByteStream, Condition, Error, Result};
use alcove_core::sync::ConnectionBudget;
use futures_util::future::BoxFuture;
use wasmtime::component::Resource;

use super::data::Guest;
use crate::abi::streams;

/// The most sources and sinks that a call may have open. It can answer with only one, and each may
/// hold a connection and buffers that no memory limit sees.
const MAX_OPEN_STREAMS: usize = 16;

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

    /// Stores `body`, which has `size` bytes if that is given, and returns the new etag.
    fn store(
        self: Box<Self>,
        body: ByteStream,
        size: Option<u64>,
        budget: &ConnectionBudget,
    ) -> BoxFuture<'_, Result<String>>;
}

/// What the handles of the call under way stand for, by their places in the table.
#[derive(Default)]
pub(crate) struct OpenStreams {
    sources: HashMap<u32, Source>,
    sinks: HashMap<u32, Box<dyn Sink>>,
}

impl OpenStreams {
    pub fn close_all(&mut self) {
        self.sources.clear();
        self.sinks.clear();
    }
}

/// The table's entry for a source or a sink.
struct Handle;

impl Guest {
    pub(super) fn add_source(&mut self, source: Source) -> Result<Resource<streams::Source>> {
        let place = self.add_handle()?;
        self.streams.sources.insert(place, source);
        Ok(Resource::new_own(place))
    }

    #[cfg_attr(
        not(feature = "files-bridge"),
        expect(dead_code, reason = "only the bridge has sinks")
    )]
    pub(super) fn add_sink(&mut self, sink: Box<dyn Sink>) -> Result<Resource<streams::Sink>> {
        let place = self.add_handle()?;
        self.streams.sinks.insert(place, sink);
        Ok(Resource::new_own(place))
    }

    /// Frees a handle, and returns its source unless an earlier call opened that.
    pub fn take_source(&mut self, handle: &Resource<streams::Source>) -> Option<Source> {
        self.remove_handle(handle.rep())?;
        self.streams.sources.remove(&handle.rep())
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
