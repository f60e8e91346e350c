//! The error with which a provider refuses a call.

use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason for a refusal, which decides the error code that the client gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The resource does not exist. The client gets -32008.
    NotFound,
    /// The caller is not allowed to do this. The client gets -32009.
    Denied,
    /// The resource already exists. The client gets -32010.
    Exists,
    /// The resource is not at the version that the write names. The client gets -32011.
    Conflict,
    /// The request cannot be acted on as it is. The client gets -32602.
    Invalid,
    /// The scheme lacks the operation. The client gets -32601.
    Unsupported,
    /// The failure fits no other kind. The client gets -32603.
    Other,
    /// The failure will pass, and nothing was changed. The client gets -32603, with a mark that
    /// lets it send the same request again.
    TryLater,
}

/// A refusal, with a message for the client. Unlike a panic, it leaves the instance in service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    retry_after: Option<Duration>,
}

impl Error {
    fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            retry_after: None,
        }
    }

    /// Creates an error that says that the resource does not exist.
    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// Creates an error that says that the caller is not allowed to do this.
    pub fn denied(message: impl Display) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    /// Creates an error that says that the resource already exists.
    pub fn exists(message: impl Display) -> Self {
        Self::new(ErrorKind::Exists, message)
    }

    /// Creates an error that says that the resource is not at the version that the write names.
    pub fn conflict(message: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// Creates an error that says that the request cannot be acted on as it is.
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Creates an error that says that the scheme lacks the operation.
    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// Creates an error for a failure that fits no other kind.
    pub fn other(message: impl Display) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    /// Creates an error for a failure that will pass, perhaps only `after` a known time.
    ///
    /// The client may send the same request again, so return this only if nothing was changed.
    pub fn try_later(message: impl Display, after: Option<Duration>) -> Self {
        Self {
            retry_after: after,
            ..Self::new(ErrorKind::TryLater, message)
        }
    }

    /// Returns how long to wait after a "try later" error, if that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Returns this error with `subject` in front of its message.
    pub fn context(mut self, subject: impl Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Returns the reason for this refusal.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns this error as that of a call which has changed something before it failed. It is no
    /// longer "try later", which promises that nothing was changed.
    pub fn after_change(self) -> Self {
        let kind = match self.kind {
            ErrorKind::TryLater => ErrorKind::Other,
            kind => kind,
        };
        Self::new(kind, self.message).context("only a part was done")
    }

    /// Turns a "not found" error into `Ok(None)`. Any other error is returned as it is.
    pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// An [`Error`] on its way through code that knows only [`io::Error`].
#[derive(Debug)]
struct Carried(Error);

impl Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Carried {}

/// Converting the result back gives the same error, so a conflict stays a conflict on its way
/// through a library's reader.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::Denied => io::ErrorKind::PermissionDenied,
            ErrorKind::Exists => io::ErrorKind::AlreadyExists,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, Carried(error))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let error = match error.downcast() {
            Ok(Carried(original)) => return original,
            Err(error) => error,
        };
        let kind = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                ErrorKind::Denied
            }
            io::ErrorKind::AlreadyExists => ErrorKind::Exists,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
