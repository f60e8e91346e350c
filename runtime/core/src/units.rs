//! Sizes and lengths of time, as the config writes them and as messages show them.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

const EXPECTED_SIZE: &str = "expected a size, such as \"64MiB\", \"64 MB\" or a number of bytes";

/// A number of bytes, written as `64MiB`, `64 MB` or a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    /// The default quota of a team's index.
    pub const TEAM_INDEX: Self = Self::gib(16);

    /// Returns `count` kibibytes.
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    /// Returns `count` mebibytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    /// Returns `count` gibibytes.
    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }

    /// Returns the number of bytes, or `usize::MAX` if it does not fit.
    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The library always writes a decimal place, as in `64.0 MiB`.
        let text = ByteSize(self.0).display().iec().to_string();
        f.write_str(&text.replace(".0 ", " "))
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ByteSize(bytes) = text.parse().map_err(|_| EXPECTED_SIZE)?;
        Ok(Self(bytes))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ByteSize::deserialize(deserializer) {
            Ok(ByteSize(bytes)) => Ok(Self(bytes)),
            Err(_) => Err(D::Error::custom(EXPECTED_SIZE)),
        }
    }
}

/// A length of time, written as `10s` or `250ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeSpan(pub Duration);

impl TimeSpan {
    /// The longest span that a config may give, which is a year. It keeps every deadline that is
    /// computed from a span far from overflow.
    pub const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

    /// Returns a span of `count` seconds.
    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    /// Returns a span of `count` milliseconds.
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
            _ => Err(D::Error::custom(format!(
                "{text:?} is not a length of time above zero and within a year, \
                 such as \"10s\" or \"250ms\""
            ))),
        }
    }
}
