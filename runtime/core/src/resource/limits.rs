//! The limits that apply to a whole host, and their defaults.

use std::fmt::Display;

use serde::Deserialize;

use super::{Error, Reason, Result};
use crate::units::{Size, TimeSpan};

/// The limits of a whole host: the `[limits]` table of the config, from which it deserializes.
///
/// The default has every limit on; `docs/limits.md` lists them.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// The largest content that is read or written whole, and so is held in memory.
    #[doc(hidden)]
    pub resource: Size,
    /// The largest message.
    #[doc(hidden)]
    pub message: Size,
    /// The most bytes of payload in memory, over all connections.
    #[doc(hidden)]
    pub in_flight: Size,
    /// The most calls in flight on one connection.
    #[doc(hidden)]
    pub calls: usize,
    /// The most connections at a time.
    #[doc(hidden)]
    pub connections: usize,
    /// The most watches on one connection.
    #[doc(hidden)]
    pub watches: usize,
    /// The most directories that all watches on `file:` hold together.
    #[doc(hidden)]
    pub watched_directories: usize,
    /// The most entries in a `file:` listing, or in a tree that is copied.
    #[doc(hidden)]
    pub file_entries: usize,
    /// The most entries in any other listing.
    #[doc(hidden)]
    pub entries: usize,
    /// How long a search may work. The time that it waits for its client does not count.
    #[doc(hidden)]
    pub search_time: TimeSpan,
    /// The most results of one search.
    #[doc(hidden)]
    pub search_results: u64,
    /// How long a watch gathers changes into one batch.
    #[doc(hidden)]
    pub watch_window: TimeSpan,
    /// How long a watch is kept while nobody subscribes to it.
    #[doc(hidden)]
    pub unsubscribed_watch: TimeSpan,
    /// How long a client may take to answer for a resource that it publishes.
    #[doc(hidden)]
    pub relay: TimeSpan,
    /// How long a peer may send no more of its message, or take nothing that is sent to it.
    #[doc(hidden)]
    pub stall: TimeSpan,
    /// The most memory for all plugins together.
    #[doc(hidden)]
    pub guest_memory: Size,
    /// The quota of each person's Home.
    #[doc(hidden)]
    pub person_home: Size,
    /// The quota of each team's folder.
    #[doc(hidden)]
    pub team_folder: Size,
    /// The quota of each team's index.
    #[doc(hidden)]
    pub team_index: Size,
    /// The cap on the old versions that are kept for each Home and each team's folder.
    #[doc(hidden)]
    pub history: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            resource: Size::mib(64),
            message: Size::mib(96),
            in_flight: Size::mib(512),
            calls: 256,
            connections: 4096,
            watches: 256,
            watched_directories: 200_000,
            file_entries: 1_000_000,
            entries: 100_000,
            search_time: TimeSpan::seconds(120),
            search_results: 1_000_000,
            watch_window: TimeSpan::millis(50),
            unsubscribed_watch: TimeSpan::seconds(30),
            relay: TimeSpan::seconds(30),
            stall: TimeSpan::seconds(30),
            guest_memory: Size::gib(2),
            person_home: Size::gib(10),
            team_folder: Size::gib(10),
            team_index: Size::TEAM_INDEX,
            history: Size::gib(20),
        }
    }
}

impl Limits {
    /// Fails if `size` bytes are too many for one resource. `subject` names it in the error.
    #[doc(hidden)]
    pub fn check_resource(&self, subject: impl Display, size: u64) -> Result<()> {
        if size <= self.resource.0 {
            return Ok(());
        }

        let limit = self.resource;
        let error = Error::invalid(format!(
            "{subject} is too large: the limit for a resource is {limit} (limits.resource)"
        ));
        Err(error.with_reason(Reason::TooLarge))
    }
}
