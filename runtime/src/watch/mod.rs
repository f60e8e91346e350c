//! Watch channels: who is subscribed, and how a store's changes become their batches.
//!
//! A *channel* is one watch of one root, under a name that others can subscribe to. Each person
//! who reads it has a *view*, with a feed of their own from the store, so that nobody gets what
//! only another may see. A view's task turns the feed's changes into numbered *batches*, and hands
//! each to the *sinks* of that person's connections. A batch holds typed changes. Rendering them
//! is the job of a way in.

mod batch;
mod channel;
mod history;
mod reader;
mod view;

pub(crate) use self::batch::{Batch, Changes};
pub(crate) use self::channel::{
    Globs, Joined, Replay, Source, Subscription, Target, Ticket, Watches,
};
pub(crate) use self::reader::Reader;
pub(crate) use self::view::Sink;
