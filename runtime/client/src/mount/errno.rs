//! The errno that tells a program the truth about an error.

use std::error::Error as _;
use std::io;

use alcove_core::resource::{Error, ErrorKind, Reason};
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::output;

/// The last cause that was printed. A program may repeat a failing call without end.
static LAST_REPORTED: Mutex<String> = Mutex::new(String::new());

/// Returns an error of which the errno says all.
pub(super) fn refusal(errno: Errno) -> Error {
    Error::io("the mount", errno)
}

/// Returns the errno for a program, and prints the cause if the errno does not tell it.
pub(super) fn report(error: &Error) -> fuser::Errno {
    let errno = errno_of(error);
    let is_vague = matches!(
        error.kind(),
        ErrorKind::Failed | ErrorKind::Invalid | ErrorKind::SignIn
    );
    if is_vague && refused_with(error).is_none() {
        let message = error.to_string();
        let mut last = LAST_REPORTED.lock();
        if *last != message {
            output::warning(&message);
            *last = message;
        }
    }
    fuser::Errno::from_i32(errno.raw_os_error())
}

/// Returns the errno of a [`refusal`].
fn refused_with(error: &Error) -> Option<Errno> {
    Errno::from_io_error(error.source()?.downcast_ref::<io::Error>()?)
}

fn errno_of(error: &Error) -> Errno {
    if let Some(errno) = refused_with(error) {
        return errno;
    }
    match (error.reason(), error.kind()) {
        (Some(Reason::IsDirectory), _) => Errno::ISDIR,
        (Some(Reason::NotDirectory), _) => Errno::NOTDIR,
        (Some(Reason::NotEmpty), _) => Errno::NOTEMPTY,
        (Some(Reason::Full), _) => Errno::NOSPC,
        (Some(Reason::OverQuota), _) => Errno::DQUOT,
        (Some(Reason::TooLarge), _) => Errno::FBIG,
        (Some(Reason::NameTooLong), _) => Errno::NAMETOOLONG,
        (Some(Reason::Busy), _) => Errno::BUSY,
        (Some(Reason::TimedOut), _) => Errno::TIMEDOUT,
        (_, ErrorKind::NotFound) => Errno::NOENT,
        (_, ErrorKind::SignIn | ErrorKind::Denied) => Errno::ACCESS,
        (_, ErrorKind::Exists) => Errno::EXIST,
        (_, ErrorKind::Conflict) => Errno::STALE,
        (_, ErrorKind::Invalid) => Errno::INVAL,
        (_, ErrorKind::Unsupported) => Errno::OPNOTSUPP,
        _ => Errno::IO,
    }
}
