//! Watch channels: who is subscribed, and how a store's changes become their batches.

mod batch;
mod channel;
mod history;
mod view;

pub(crate) use self::batch::Batch;
pub(crate) use self::channel::{Joined, Source, Subscription, Target, Ticket, Watches};
pub(crate) use self::view::Sink;
