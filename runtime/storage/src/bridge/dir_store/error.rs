//! How work on the store's files fails, and which failures only mean that something is missing.

use std::io::{self, ErrorKind};

use alcove_core::resource::{Error, Reason};

/// The result of blocking work on the store's files.
pub(super) type DiskResult<T> = Result<T, DiskError>;

/// Keeps a fault of the disk apart from a refusal, so that `?` works on both.
pub(super) enum DiskError {
    /// The filesystem failed. Whatever its errno, the caller gets a failure and not a refusal.
    Io(io::Error),
    /// The store refuses the call, and the caller gets this error as it is.
    Refused(Error),
}

impl From<io::Error> for DiskError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Error> for DiskError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        match error {
            DiskError::Io(error) => store_failed(error),
            DiskError::Refused(error) => error,
        }
    }
}

/// The message leaves out the path, since it reaches guests and clients.
fn store_failed(error: io::Error) -> Error {
    let mut failure = Error::failed(format!("the store of Homes failed: {error}"));
    if let Some(reason) = reason_of(error.kind()) {
        failure = failure.with_reason(reason);
    }
    failure.with_source(error)
}

fn reason_of(kind: ErrorKind) -> Option<Reason> {
    match kind {
        ErrorKind::IsADirectory => Some(Reason::IsDirectory),
        ErrorKind::NotADirectory => Some(Reason::NotDirectory),
        ErrorKind::DirectoryNotEmpty => Some(Reason::NotEmpty),
        ErrorKind::StorageFull => Some(Reason::Full),
        ErrorKind::QuotaExceeded => Some(Reason::OverQuota),
        ErrorKind::FileTooLarge => Some(Reason::TooLarge),
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => Some(Reason::Busy),
        ErrorKind::TimedOut => Some(Reason::TimedOut),
        _ => None,
    }
}

/// Turns a missing path into `None`. Another process may remove anything at any time.
pub(super) fn none_if_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Turns a missing path into success.
pub(super) fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    none_if_missing(result)?;
    Ok(())
}
