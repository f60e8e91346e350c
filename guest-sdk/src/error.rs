use std::fmt::{self, Display};
use std::io;

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused. It decides the code that the client gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// -32008
    NotFound,
    /// -32009
    Denied,
    /// -32010
    Exists,
    /// -32011
    Conflict,
    /// -32602
    Invalid,
    /// -32601
    Unsupported,
    /// -32603
    Other,
}

/// A refusal, with a message for the client. Unlike a panic, it leaves the instance in service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
}

macro_rules! constructors {
    ($($(#[$doc:meta])* $name:ident => $kind:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(message: impl Display) -> Self {
            Self { kind: ErrorKind::$kind, message: message.to_string() }
        }
    )*};
}

impl Error {
    constructors! {
        /// Nothing is there.
        not_found => NotFound,
        /// The caller may not.
        denied => Denied,
        /// Something is there already.
        exists => Exists,
        /// The resource is not at the version that the write names.
        conflict => Conflict,
        /// The request cannot be acted on.
        invalid => Invalid,
        /// The scheme lacks the operation.
        unsupported => Unsupported,
        /// Whatever fits no other kind.
        other => Other,
    }

    /// What kind of refusal this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Turns "not found" into `None`.
    pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::not_found(error),
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                Self::denied(error)
            }
            io::ErrorKind::AlreadyExists => Self::exists(error),
            _ => Self::other(error),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
