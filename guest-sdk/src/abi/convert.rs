//! Between the SDK's types, which may grow, and the ABI's, which are frozen.

use super::{host, types};
use crate::caller::Source;
use crate::{Caller, Change, ChangeKind, Condition, Error, ErrorKind, Kind, Level, Uri};

/// `From`, both ways, between two enums whose variants have the same names.
macro_rules! same_variants {
    ($ours:ty, $theirs:ty: $($variant:ident $(($field:ident))?),*) => {
        same_variants!(@one $ours, $theirs: $($variant $(($field))?),*);
        same_variants!(@one $theirs, $ours: $($variant $(($field))?),*);
    };
    (@one $from:ty, $to:ty: $($variant:ident $(($field:ident))?),*) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Given = $from;
                match value { $(Given::$variant $(($field))? => Self::$variant $(($field))?),* }
            }
        }
    };
}

same_variants!(Kind, types::Kind: File, Directory, Symlink);
same_variants!(ChangeKind, types::ChangeKind: Added, Updated, Deleted);
same_variants!(Condition, types::Condition: Any, Absent, Matches(etag));
same_variants!(Level, host::Level: Debug, Info, Warn, Error);

impl From<Error> for types::Error {
    fn from(Error { kind, message }: Error) -> Self {
        match kind {
            ErrorKind::NotFound => Self::NotFound(message),
            ErrorKind::Denied => Self::Denied(message),
            ErrorKind::Exists => Self::Exists(message),
            ErrorKind::Conflict => Self::Conflict(message),
            ErrorKind::Invalid => Self::Invalid(message),
            ErrorKind::Unsupported => Self::Unsupported(message),
            ErrorKind::Other => Self::Other(message),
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

pub(super) fn caller(lent: &types::Caller) -> Caller<'_> {
    Caller(Source::Host(lent))
}

pub(super) fn all<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}
