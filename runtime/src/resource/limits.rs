use std::fmt::{self, Display};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};

use super::{Error, Result};

/// A number of bytes, written as `64MiB`, `64 MB` or a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size(pub u64);

impl Size {
    pub const TEAM_INDEX: Self = Self::gib(16);

    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }

    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &ByteSize(self.0)
                .display()
                .iec()
                .to_string()
                .replace(".0 ", " "),
        )
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let advice = |_| {
            serde::de::Error::custom(
                "expected a size, such as \"64MiB\", \"64 MB\" or a number of bytes",
            )
        };
        ByteSize::deserialize(deserializer)
            .map(|size| Self(size.0))
            .map_err(advice)
    }
}

/// A length of time, written as `10s` or `250ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span(pub Duration);

impl Span {
    /// Keeps every deadline that is computed from a span far from overflow.
    pub const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    pub const fn millis(count: u64) -> Self {
        Self(Duration::from_millis(count))
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        match humantime::parse_duration(&text) {
            Ok(span) if !span.is_zero() && span <= Self::LONGEST => Ok(Self(span)),
            _ => Err(serde::de::Error::custom(format!(
                "{text:?} is not a length of time above zero and within a year, such as \"10s\" or \"250ms\""
            ))),
        }
    }
}

/// The limits of a whole host: the `[limits]` table of the config, from which it deserializes.
///
/// The default has every limit on; `docs/security.md` lists them.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub(crate) resource: Size,
    pub(crate) message: Size,
    pub(crate) in_flight: Size,
    pub(crate) calls: usize,
    pub(crate) connections: usize,
    pub(crate) watches: usize,
    pub(crate) watched_directories: usize,
    pub(crate) file_entries: usize,
    pub(crate) entries: usize,
    pub(crate) watch_window: Span,
    pub(crate) unsubscribed_watch: Span,
    pub(crate) relay: Span,
    pub(crate) stall: Span,
    pub(crate) guest_memory: Size,
    pub(crate) person_home: Size,
    pub(crate) team_folder: Size,
    pub(crate) team_index: Size,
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
            watch_window: Span::millis(50),
            unsubscribed_watch: Span::seconds(30),
            relay: Span::seconds(30),
            stall: Span::seconds(30),
            guest_memory: Size::gib(2),
            person_home: Size::gib(10),
            team_folder: Size::gib(10),
            team_index: Size::TEAM_INDEX,
        }
    }
}

impl Limits {
    pub(crate) fn check_resource(&self, subject: impl Display, size: u64) -> Result<()> {
        if size <= self.resource.0 {
            return Ok(());
        }
        let limit = self.resource;
        Err(Error::invalid(format!(
            "{subject} is too large: the limit for a resource is {limit} (limits.resource)"
        )))
    }
}
