//! When and by whom a version was written. The text of each type here is a stored format.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::bridge::Owner;
use crate::bridge::objects::ObjectInfo;

/// The most bytes of an author as it is stored. Two must fit in a name under crypt.
const MAX_AUTHOR_BYTES: usize = 48;

/// What is escaped in an author, so that it can be part of a name on any store.
const ESCAPES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'@');

/// A time, in microseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub(in crate::bridge) struct Moment(i64);

impl Moment {
    /// Returns the present, which is later than any that this process has had.
    pub fn now() -> Self {
        static LATEST: AtomicI64 = AtomicI64::new(0);

        let clock = Timestamp::now().as_microsecond();
        let next = |latest: i64| clock.max(latest + 1);
        let previous = LATEST.fetch_update(Relaxed, Relaxed, |latest| Some(next(latest)));
        Self(next(previous.unwrap_or_default()))
    }

    pub fn parse(digits: &str) -> Option<Self> {
        let time = Timestamp::from_microsecond(digits.parse().ok()?).ok()?;
        Some(time.into())
    }

    pub fn before(self, span: Duration) -> Self {
        let micros = span.as_micros().try_into().unwrap_or(i64::MAX);
        Self(self.0.saturating_sub(micros).max(0))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

impl From<Timestamp> for Moment {
    fn from(time: Timestamp) -> Self {
        Self(time.as_microsecond())
    }
}

impl Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Who made a change: `operator`, `user:<id>` or `provider:<scheme>`, and `+<name>` for a token.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::bridge) struct Author(Arc<str>);

impl Author {
    pub fn new(requester: &Owner, token: Option<&str>) -> Self {
        // rclone would take `-v` and some digits for the stamp of a version.
        let escaped = |text| {
            let escaped = utf8_percent_encode(text, ESCAPES).to_string();
            escaped.replace("-v", "%2Dv")
        };
        let mut text = match requester {
            Owner::Operator => "operator".to_owned(),
            Owner::Person(id) => format!("user:{}", escaped(id)),
            Owner::Provider(scheme) => format!("provider:{}", escaped(scheme)),
            Owner::Team(id) => format!("team:{}", escaped(id)),
        };
        if let Some(name) = token {
            text = format!("{text}+{}", escaped(name));
        }
        if text.len() > MAX_AUTHOR_BYTES {
            text.truncate(MAX_AUTHOR_BYTES - 1);
            text.push('~');
        }
        Self(text.into())
    }

    /// Reads an author from the store. One that is malformed is as good as none.
    pub fn parse(text: &str) -> Self {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._@:+%~".contains(&byte);
        if text.len() > MAX_AUTHOR_BYTES || !text.bytes().all(is_plain) {
            return Self::default();
        }
        Self(text.into())
    }

    /// Returns who this counts as under the cap. All tokens of one person are one writer, since a
    /// token can make others.
    pub fn writer(&self) -> &str {
        self.0.split_inclusive('+').next().unwrap_or_default()
    }

    /// Returns the person, the operator or the provider, and the name of their token.
    pub fn parts(&self) -> (Option<String>, Option<String>) {
        let (principal, token) = self.0.split_once('+').unwrap_or((&self.0, ""));
        let plain = |text: &str| {
            let plain = percent_decode_str(text).decode_utf8_lossy().into_owned();
            Some(plain).filter(|plain| !plain.is_empty())
        };
        (plain(principal), plain(token))
    }
}

impl Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How a version came to its path. It is written `<author>,c<time>` for a new file, and
/// `<author>,r<time>` for one that replaced another.
#[derive(Clone, Debug)]
pub(in crate::bridge) struct Origin {
    pub author: Author,
    pub time: Moment,
    pub is_new: bool,
}

impl Origin {
    /// Returns `None` for an object that was written with the history off, or by another program.
    pub fn of(object: &ObjectInfo) -> Option<Self> {
        Self::parse(object.origin.as_deref()?)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (author, rest) = text.split_once(',')?;
        let (is_new, time) = match rest.split_at_checked(1)? {
            ("c", time) => (true, time),
            ("r", time) => (false, time),
            _ => return None,
        };
        Some(Self {
            author: Author::parse(author),
            time: Moment::parse(time)?,
            is_new,
        })
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = if self.is_new { 'c' } else { 'r' };
        write!(f, "{},{letter}{}", self.author, self.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_is_one_short_name_that_reads_back() {
        let person = Owner::Person("a/b,c+é".to_owned());
        let author = Author::new(&person, Some("x-v0001-02-03-040506-123"));
        assert_eq!(Author::parse(&author.to_string()), author);
        assert!(!author.to_string().contains("-v0"));
        assert_eq!(author.parts().0.as_deref(), Some("user:a/b,c+é"));

        let long = Author::new(&Owner::Person("é".repeat(200)), Some("agent"));
        assert_eq!(long.to_string().len(), MAX_AUTHOR_BYTES);
    }

    #[test]
    fn no_two_moments_are_the_same() {
        let moments: Vec<Moment> = (0..1000).map(|_| Moment::now()).collect();
        assert!(moments.is_sorted_by(|a, b| a < b));
    }
}
