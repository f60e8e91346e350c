//! Sizes and lengths of time, as the config writes them.

use std::fmt::{self, Display};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};

/// A number of bytes, written as `64MiB`, `64 MB` or a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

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
pub struct TimeSpan(pub Duration);

impl TimeSpan {
    /// Keeps every deadline that is computed from a span far from overflow.
    pub const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    pub const fn millis(count: u64) -> Self {
        Self(Duration::from_millis(count))
    }
}

impl Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl<'de> Deserialize<'de> for TimeSpan {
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
