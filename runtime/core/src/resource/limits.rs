//! The limits of a whole host.

use std::fmt::Display;

use serde::Deserialize;

use super::{Error, Reason, Result};
use crate::units::{Size, TimeSpan};

/// The limits of a whole host: the `[limits]` table of the config, from which it deserializes.
///
/// The default has every limit on; `docs/security.md` lists them.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    #[doc(hidden)]
    pub resource: Size,
    #[doc(hidden)]
    pub message: Size,
    #[doc(hidden)]
    pub in_flight: Size,
    #[doc(hidden)]
    pub calls: usize,
    #[doc(hidden)]
    pub connections: usize,
    #[doc(hidden)]
    pub watches: usize,
    #[doc(hidden)]
    pub watched_directories: usize,
    #[doc(hidden)]
    pub file_entries: usize,
    #[doc(hidden)]
    pub entries: usize,
    #[doc(hidden)]
    pub watch_window: TimeSpan,
    #[doc(hidden)]
    pub unsubscribed_watch: TimeSpan,
    #[doc(hidden)]
    pub relay: TimeSpan,
    #[doc(hidden)]
    pub stall: TimeSpan,
    #[doc(hidden)]
    pub guest_memory: Size,
    #[doc(hidden)]
    pub person_home: Size,
    #[doc(hidden)]
    pub team_folder: Size,
    #[doc(hidden)]
    pub team_index: Size,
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
            watch_window: TimeSpan::millis(50),
            unsubscribed_watch: TimeSpan::seconds(30),
            relay: TimeSpan::seconds(30),
            stall: TimeSpan::seconds(30),
            guest_memory: Size::gib(2),
            person_home: Size::gib(10),
            team_folder: Size::gib(10),
            team_index: Size::TEAM_INDEX,
        }
    }
}

impl Limits {
    #[doc(hidden)]
    pub fn check_resource(&self, subject: impl Display, size: u64) -> Result<()> {
        if size <= self.resource.0 {
            return Ok(());
        }
        let limit = self.resource;
        Err(Error::invalid(format!(
            "{subject} is too large: the limit for a resource is {limit} (limits.resource)"
        ))
        .with_reason(Reason::TooLarge))
    }
}
