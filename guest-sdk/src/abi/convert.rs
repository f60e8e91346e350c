//! Conversions between the SDK's types, which may grow, and the ABI's, which are frozen.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::exports::resolver;
use super::{host, types};
use crate::{Change, ChangeKind, Condition, Error, ErrorKind, Kind, Level, Metadata, Uri};

/// Implements `From` in both directions between two enums whose variants have the same names.
macro_rules! convert_enum {
    ($sdk:ty, $abi:ty: $($variant:ident $(($field:ident))?),*) => {
        convert_enum!(@from $sdk, $abi: $($variant $(($field))?),*);
        convert_enum!(@from $abi, $sdk: $($variant $(($field))?),*);
    };
    (@from $from:ty, $to:ty: $($variant:ident $(($field:ident))?),*) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value {
                    $(Source::$variant $(($field))? => Self::$variant $(($field))?,)*
                }
            }
        }
    };
}

convert_enum!(Kind, types::Kind: File, Directory, Symlink);
convert_enum!(ChangeKind, types::ChangeKind: Added, Updated, Deleted);
convert_enum!(Condition, types::Condition: Any, Absent, Matches(etag));
convert_enum!(Level, host::Level: Debug, Info, Warn, Error);

impl From<Error> for types::Error {
    fn from(Error { kind, message, .. }: Error) -> Self {
        match kind {
            ErrorKind::NotFound => Self::NotFound(message),
            ErrorKind::Denied => Self::Denied(message),
            ErrorKind::Exists => Self::Exists(message),
            ErrorKind::Conflict => Self::Conflict(message),
            ErrorKind::Invalid => Self::Invalid(message),
            ErrorKind::Unsupported => Self::Unsupported(message),
            ErrorKind::Other | ErrorKind::TryLater => Self::Other(message),
        }
    }
}

impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        match error {
            types::Error::NotFound(message) => Self::not_found(message),
            types::Error::Denied(message) => Self::denied(message),
            types::Error::Exists(message) => Self::exists(message),
            types::Error::Conflict(message) => Self::conflict(message),
            types::Error::Invalid(message) => Self::invalid(message),
            types::Error::Unsupported(message) => Self::unsupported(message),
            types::Error::Other(message) => Self::other(message),
        }
    }
}

impl From<types::Uri> for Uri {
    fn from(uri: types::Uri) -> Self {
        Self {
            scheme: uri.scheme,
            authority: uri.authority,
            segments: uri.path,
            query: uri.query,
        }
    }
}

impl From<Uri> for types::Uri {
    fn from(uri: Uri) -> Self {
        Self {
            scheme: uri.scheme,
            authority: uri.authority,
            path: uri.segments,
            query: uri.query,
        }
    }
}

impl From<types::Change> for Change {
    fn from(change: types::Change) -> Self {
        Self {
            uri: change.uri.into(),
            kind: change.kind.into(),
            note: change.note,
        }
    }
}

impl From<Change> for types::Change {
    fn from(change: Change) -> Self {
        Self {
            uri: change.uri.into(),
            kind: change.kind.into(),
            note: change.note,
        }
    }
}

impl From<Metadata> for resolver::Metadata {
    fn from(metadata: Metadata) -> Self {
        Self {
            uri: metadata.uri.map(Into::into),
            kind: metadata.kind.into(),
            size: metadata.size,
            modified_ms: metadata.modified.map(unix_millis),
            created_ms: metadata.created.map(unix_millis),
            content_type: metadata.content_type,
            etag: metadata.etag,
        }
    }
}

/// Returns the milliseconds since the Unix epoch, which are negative for a time before it.
pub(super) fn unix_millis(time: SystemTime) -> i64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_millis() as i64,
        Err(before) => -(before.duration().as_millis() as i64),
    }
}

/// Returns the time that is `millis` from the Unix epoch, if a `SystemTime` can hold it.
pub(crate) fn from_unix_millis(millis: i64) -> Option<SystemTime> {
    let distance = Duration::from_millis(millis.unsigned_abs());
    if millis < 0 {
        UNIX_EPOCH.checked_sub(distance)
    } else {
        UNIX_EPOCH.checked_add(distance)
    }
}

/// Returns `duration` in milliseconds, or the most that the ABI can hold.
pub(crate) fn whole_millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
