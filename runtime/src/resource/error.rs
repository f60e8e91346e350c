use std::fmt::{self, Display};
use std::io;

use rustix::io::Errno;

/// The result of anything that Alcove does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something was refused or failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Nobody is signed in.
    SignIn,
    /// Nothing is there.
    NotFound,
    /// The caller may not.
    Denied,
    /// Something is there already.
    Exists,
    /// The resource is not at the version that the write names.
    Conflict,
    /// The request, or the configuration, cannot be acted on.
    Invalid,
    /// Nothing serves the scheme, or the scheme lacks the operation.
    Unsupported,
    /// A fault, a timeout or a passed limit.
    Failed,
}

impl ErrorKind {
    pub(crate) const ALL: [Self; 8] = [
        Self::SignIn,
        Self::NotFound,
        Self::Denied,
        Self::Exists,
        Self::Conflict,
        Self::Invalid,
        Self::Unsupported,
        Self::Failed,
    ];

    /// The code that the Agent Host Protocol gives this kind.
    pub fn code(self) -> i32 {
        match self {
            Self::SignIn => -32007,
            Self::NotFound => -32008,
            Self::Denied => -32009,
            Self::Exists => -32010,
            Self::Conflict => -32011,
            Self::Unsupported => -32601,
            Self::Invalid => -32602,
            Self::Failed => -32603,
        }
    }
}

/// A refusal or a failure, with a message that names its cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),*) => {$(
        pub(crate) fn $name(message: impl Display) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// Long enough for any cause; a message that quotes its input must not grow with it.
    const MAX_MESSAGE: usize = 4096;

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let mut message = message.to_string();
        if message.len() > Self::MAX_MESSAGE {
            // The cause follows the path or URI that it is about, so both ends are kept.
            let half = Self::MAX_MESSAGE / 2 - 2;
            let middle =
                message.floor_char_boundary(half)..message.ceil_char_boundary(message.len() - half);
            message.replace_range(middle, "…");
            message.shrink_to_fit();
        }
        Self { kind, message }
    }

    constructors!(
        sign_in => SignIn, not_found => NotFound, denied => Denied, exists => Exists,
        conflict => Conflict, invalid => Invalid, unsupported => Unsupported, failed => Failed
    );

    /// What the operating system said of `subject`.
    pub(crate) fn io(subject: impl Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let kind = match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => ErrorKind::NotFound,
            Some(Errno::EXIST) => ErrorKind::Exists,
            Some(Errno::NAMETOOLONG) => ErrorKind::Invalid,
            Some(
                Errno::ACCESS
                | Errno::PERM
                | Errno::ROFS
                | Errno::OPNOTSUPP
                | Errno::INVAL
                | Errno::XDEV,
            )
            | Some(Errno::ISDIR | Errno::NOTEMPTY | Errno::NXIO) => ErrorKind::Denied,
            // A stale handle, a timeout or a busy mount says nothing about what the caller may do.
            _ => ErrorKind::Failed,
        };
        Self::new(kind, format_args!("{subject}: {error}"))
    }

    /// For `map_err` on an operation on `path`.
    pub(crate) fn at<E: Into<io::Error>>(path: &std::path::Path) -> impl Fn(E) -> Self {
        move |error| Self::io(path.display(), error)
    }

    /// A library's error, with the causes that its own message leaves out.
    pub(crate) fn caused_by(error: &dyn std::error::Error) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::failed(message)
    }

    pub(crate) fn context(self, subject: impl Display) -> Self {
        Self::new(self.kind, format_args!("{subject}: {}", self.message))
    }

    /// For a call that had already changed something, and so was not merely refused.
    pub(crate) fn after_partial_change(self, done: impl Display) -> Self {
        Self::failed(format_args!("{done}: {}", self.message))
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn is(&self, kind: ErrorKind) -> bool {
        self.kind == kind
    }

    /// Turns "not found" into `None`.
    pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.is(ErrorKind::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_of_the_filesystem_is_no_refusal() {
        for errno in [Errno::STALE, Errno::TIMEDOUT, Errno::BUSY, Errno::NOTCONN] {
            assert_eq!(Error::io("a", errno).kind(), ErrorKind::Failed, "{errno}");
        }
        assert_eq!(Error::io("a", Errno::ACCESS).kind(), ErrorKind::Denied);
    }
}
