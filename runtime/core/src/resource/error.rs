//! The one error type.

use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;

use super::Operation;

/// The longest message, in bytes. A message that quotes its input must not grow with it.
const MAX_MESSAGE: usize = 4096;

/// The message of a call that a stopping host refuses. A client knows the case by it, since the
/// wire has no code for it.
const SHUTTING_DOWN: &str = "the host is shutting down";

/// How the refusal of an unknown scheme begins. Its code is also that of a missing operation.
const NO_SUCH_SCHEME: &str = "nothing serves the scheme";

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

    /// Returns the kind of a peer's code. A code that no kind has counts as a failure.
    #[doc(hidden)]
    pub fn from_code(code: i32) -> Self {
        let kinds = [
            Self::SignIn,
            Self::NotFound,
            Self::Denied,
            Self::Exists,
            Self::Conflict,
            Self::Invalid,
            Self::Unsupported,
        ];
        let found = kinds.into_iter().find(|kind| kind.code() == code);
        found.unwrap_or(Self::Failed)
    }
}

/// A finer cause than an [`ErrorKind`], for code that picks an HTTP status or an errno.
///
/// An error has a reason only where the host itself saw the cause. A refusal that a provider
/// words for itself has none, unless the provider says to try later, which is [`Self::Busy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The operation needs a file, and found a directory.
    IsDirectory,
    /// The operation needs a directory, and found something else.
    NotDirectory,
    /// The directory still has entries.
    NotEmpty,
    /// The disk has no space left.
    Full,
    /// The change would take its owner past their quota.
    OverQuota,
    /// The resource or the message is larger than a limit allows.
    TooLarge,
    /// A name or a path is longer than the store takes.
    NameTooLong,
    /// Other work holds what the call needs. The same call may succeed later.
    Busy,
    /// The work was given up at its deadline.
    TimedOut,
    /// The caller's grants do not cover the call.
    NotGranted,
}

/// The key of an error's `data` that names its [`Reason`] on the wire.
pub const REASON_KEY: &str = "alcove.reason";

/// The names of the reasons on the wire. Being busy has a key of its own, and a missing grant must
/// look like any other denial.
const WIRE_REASONS: [(Reason, &str); 8] = [
    (Reason::IsDirectory, "isDirectory"),
    (Reason::NotDirectory, "notDirectory"),
    (Reason::NotEmpty, "notEmpty"),
    (Reason::Full, "full"),
    (Reason::OverQuota, "overQuota"),
    (Reason::TooLarge, "tooLarge"),
    (Reason::NameTooLong, "nameTooLong"),
    (Reason::TimedOut, "timedOut"),
];

#[doc(hidden)]
impl Reason {
    pub fn to_wire(self) -> Option<&'static str> {
        let found = WIRE_REASONS.iter().find(|(reason, _)| *reason == self);
        found.map(|(_, name)| *name)
    }

    pub fn from_wire(text: &str) -> Option<Self> {
        let found = WIRE_REASONS.iter().find(|(_, name)| *name == text);
        found.map(|(reason, _)| *reason)
    }
}

/// A refusal or a failure, with a message that names its cause.
///
/// The message is complete by itself. Where the operating system or a library gave the cause,
/// [`source`](StdError::source) returns their error too, for code to inspect.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    reason: Option<Reason>,
    retry_after_seconds: Option<u16>,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

// An error is never changed once it is shared, so a panic cannot leave one half updated.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl Error {
    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The finer cause, where one is known.
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }
}

/// Only Alcove's own crates make errors, so none of this is stable.
#[doc(hidden)]
impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            reason: None,
            retry_after_seconds: None,
            message: bounded(message),
            source: None,
        }
    }

    pub fn sign_in(message: impl Display) -> Self {
        Self::new(ErrorKind::SignIn, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn denied(message: impl Display) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    pub fn exists(message: impl Display) -> Self {
        Self::new(ErrorKind::Exists, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// Returns a failure with the reason [`Reason::Busy`].
    pub fn busy(message: impl Display) -> Self {
        Self::failed(message).with_reason(Reason::Busy)
    }

    /// Returns a failure with the reason [`Reason::TimedOut`].
    pub fn timed_out(message: impl Display) -> Self {
        Self::failed(message).with_reason(Reason::TimedOut)
    }

    /// Returns the refusal of a token, which does not tell a stranger what is wrong with it.
    pub fn wrong_token() -> Self {
        Self::sign_in("the token is missing or wrong")
    }

    pub fn shutting_down() -> Self {
        Self::failed(SHUTTING_DOWN)
    }

    /// Whether this is [`Self::shutting_down`], also after it has passed over the wire.
    pub fn is_shutting_down(&self) -> bool {
        self.message.contains(SHUTTING_DOWN)
    }

    /// Returns the refusal of a name that is past `limit`, which is a sentence.
    pub fn name_too_long(limit: impl Display) -> Self {
        Self::invalid(format_args!("the name is too long: {limit}"))
            .with_reason(Reason::NameTooLong)
    }

    pub fn not_granted(person: &str, scheme: &str, operation: Operation) -> Self {
        let operation = operation.as_str();
        Self::denied(format_args!("{person} may not {scheme}:{operation} here"))
            .with_reason(Reason::NotGranted)
    }

    pub fn no_such_scheme(scheme: &str) -> Self {
        Self::unsupported(format_args!("{NO_SUCH_SCHEME} {scheme}:"))
    }

    /// Whether this is [`Self::no_such_scheme`], also after it has passed over the wire.
    pub fn is_no_such_scheme(&self) -> bool {
        self.is(ErrorKind::Unsupported) && self.message.starts_with(NO_SUCH_SCHEME)
    }

    pub fn no_such_operation(scheme: &str, operation: Operation) -> Self {
        let operation = operation.as_str();
        Self::unsupported(format_args!("the scheme {scheme}: has no {operation}"))
    }

    /// Returns what the operating system said of `subject`.
    pub fn io(subject: impl Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let errno = Errno::from_io_error(&error);
        Self {
            kind: errno.map_or(ErrorKind::Failed, kind_of_errno),
            reason: errno.and_then(reason_of_errno),
            retry_after_seconds: None,
            message: bounded(format_args!("{subject}: {error}")),
            source: Some(Arc::new(error)),
        }
    }

    /// Returns a function for `map_err` on an operation on `path`.
    pub fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::io(path.display(), error)
    }

    /// Returns a failure that quotes a library's error, with the causes that its own message
    /// leaves out. Where the caller owns the error, [`Self::from_source`] keeps it too.
    pub fn caused_by(error: &dyn StdError) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::failed(message)
    }

    pub fn from_source(error: impl StdError + Send + Sync + 'static) -> Self {
        Self::caused_by(&error).with_source(error)
    }

    pub fn with_reason(mut self, reason: Reason) -> Self {
        self.reason = Some(reason);
        self
    }

    /// Notes how long the cause of a [`Reason::Busy`] will last. It is rounded up to a second.
    pub fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        let seconds = wait.map(|wait| wait.as_millis().div_ceil(1000));
        self.retry_after_seconds = seconds.map(|seconds| seconds.try_into().unwrap_or(u16::MAX));
        self
    }

    /// Returns how long to wait before the call is worth repeating, where that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        let is_busy = self.reason == Some(Reason::Busy);
        let seconds = self.retry_after_seconds.filter(|_| is_busy)?;
        Some(Duration::from_secs(seconds.into()))
    }

    pub fn with_source(mut self, source: impl StdError + Send + Sync + 'static) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    /// Replaces the message, and keeps the kind, the reason and the source.
    pub fn with_message(mut self, message: impl Display) -> Self {
        self.message = bounded(message);
        self
    }

    /// Puts `subject` in front of the message.
    pub fn context(self, subject: impl Display) -> Self {
        let message = format!("{subject}: {}", self.message);
        self.with_message(message)
    }

    /// Makes a failure of it, for a call that had already changed something and so was not merely
    /// refused. `done` says what was changed.
    pub fn after_partial_change(mut self, done: impl Display) -> Self {
        self.kind = ErrorKind::Failed;
        // That reason invites a retry, which would repeat the part that was done.
        if self.reason == Some(Reason::Busy) {
            self.reason = None;
        }
        self.context(done)
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        self.kind == kind
    }

    /// Returns the publishing client's own error, if that is what this is.
    pub fn relayed(&self) -> Option<&RelayedError> {
        self.source.as_deref()?.downcast_ref()
    }

    /// Turns "not found" into `None`.
    pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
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

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match &self.source {
            Some(source) => Some(source.as_ref()),
            None => None,
        }
    }
}

/// The error that a publishing client answered with. Its caller is sent it untouched.
#[derive(Debug)]
pub struct RelayedError {
    /// The client chooses it, so it need not be the code of any [`ErrorKind`].
    pub code: i32,
    /// The whole JSON-RPC error object.
    pub json: String,
}

impl Display for RelayedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.json)
    }
}

impl StdError for RelayedError {}

#[doc(hidden)]
impl From<RelayedError> for Error {
    fn from(error: RelayedError) -> Self {
        let message = format!("the client that publishes it refused: {error}");
        Self::new(ErrorKind::from_code(error.code), message).with_source(error)
    }
}

/// Cuts the middle out of a long message. The cause follows the path or URI that it is about, so
/// both ends matter.
fn bounded(message: impl Display) -> String {
    let mut message = message.to_string();
    if message.len() > MAX_MESSAGE {
        let half = MAX_MESSAGE / 2 - 2;
        let start = message.floor_char_boundary(half);
        let end = message.ceil_char_boundary(message.len() - half);
        message.replace_range(start..end, "…");
        message.shrink_to_fit();
    }
    message
}

fn kind_of_errno(errno: Errno) -> ErrorKind {
    match errno {
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP => ErrorKind::NotFound,
        Errno::EXIST => ErrorKind::Exists,
        Errno::NAMETOOLONG => ErrorKind::Invalid,
        Errno::ACCESS
        | Errno::PERM
        | Errno::ROFS
        | Errno::OPNOTSUPP
        | Errno::INVAL
        | Errno::XDEV
        | Errno::ISDIR
        | Errno::NOTEMPTY
        | Errno::NXIO => ErrorKind::Denied,
        // A stale handle, a timeout or a busy mount says nothing about what the caller may do.
        _ => ErrorKind::Failed,
    }
}

fn reason_of_errno(errno: Errno) -> Option<Reason> {
    match errno {
        Errno::ISDIR => Some(Reason::IsDirectory),
        Errno::NOTDIR => Some(Reason::NotDirectory),
        Errno::NOTEMPTY => Some(Reason::NotEmpty),
        Errno::NOSPC => Some(Reason::Full),
        Errno::DQUOT => Some(Reason::OverQuota),
        Errno::FBIG => Some(Reason::TooLarge),
        Errno::NAMETOOLONG => Some(Reason::NameTooLong),
        Errno::BUSY | Errno::TXTBSY => Some(Reason::Busy),
        Errno::TIMEDOUT => Some(Reason::TimedOut),
        _ => None,
    }
}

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

    #[test]
    fn the_reason_and_the_source_outlive_added_context() {
        let error = Error::io("a", Errno::NOSPC)
            .context("the copy")
            .after_partial_change("half was copied");

        assert_eq!(error.reason(), Some(Reason::Full));
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::StorageFull);
    }

    #[test]
    fn a_call_that_changed_something_is_not_reported_as_busy() {
        let error = Error::busy("a job holds it").after_partial_change("it was written");

        assert_eq!(error.reason(), None);
    }

    #[test]
    fn a_long_message_keeps_both_its_ends() {
        let message = Error::invalid(format!("start{}end", "é".repeat(MAX_MESSAGE))).to_string();

        assert!(message.len() <= MAX_MESSAGE);
        assert!(message.starts_with("start") && message.ends_with("end"));
    }
}
