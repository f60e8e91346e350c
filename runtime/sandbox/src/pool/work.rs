//! A call of one of a guest's exports, and what comes back from it.

use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, Result};
use futures_util::future::BoxFuture;
use wasmtime::Store;

use crate::abi::{Exports, lift_error, types};
use crate::guest::{Deferred, Guest};

/// A call of one export, ready to be made on whichever instance comes free.
pub(crate) trait Work<T>:
    for<'a> FnOnce(&'a Exports, &'a mut Store<Guest>) -> BoxFuture<'a, wasmtime::Result<T>>
    + Send
    + 'static
{
}

impl<T, F> Work<T> for F where
    F: for<'a> FnOnce(&'a Exports, &'a mut Store<Guest>) -> BoxFuture<'a, wasmtime::Result<T>>
        + Send
        + 'static
{
}

/// Gives a closure the lifetimes of [`Work`], which inference alone does not find.
pub(crate) fn as_work<T, F>(work: F) -> F
where
    F: for<'a> FnOnce(&'a Exports, &'a mut Store<Guest>) -> BoxFuture<'a, wasmtime::Result<T>>,
{
    work
}

/// Returns the [`Work`] of calling `interface.function(arguments)`. The variables that the
/// arguments name are moved into it.
macro_rules! export_call {
    ($interface:ident.$function:ident($($argument:expr),*)) => {
        $crate::pool::as_work(move |exports, store| {
            Box::pin(async move {
                let Some(export) = &exports.$interface else {
                    wasmtime::bail!("it has no {}", stringify!($interface));
                };
                export.$function(store, $($argument),*).await
            })
        })
    };
}

pub(crate) use export_call;

/// Why a call gave no value.
pub(crate) enum Failure {
    /// It ran out of memory while other calls held some and waited for more.
    Crowded(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Crowded(error) | Failure::Other(error) => error,
        }
    }
}

/// What a call that ended without a fault gave.
pub(crate) struct Returned<T> {
    pub value: T,
    /// The work that the guest left to the host.
    pub deferred: Option<Deferred>,
    /// The last error that an import gave the guest.
    pub import_error: Option<Error>,
    /// Why the host denied one of the guest's requests through `wasi:http`, if it did.
    pub http_denial: Option<Error>,
    /// How long the guest ran. This leaves out the wait for an instance, and the start of one.
    pub guest_time: Duration,
}

impl<T> Returned<T> {
    /// Takes the value out, for a caller that needs it even if the job fails.
    pub fn split(self) -> (T, Returned<()>) {
        let rest = Returned {
            value: (),
            deferred: self.deferred,
            import_error: self.import_error,
            http_denial: self.http_denial,
            guest_time: self.guest_time,
        };
        (self.value, rest)
    }

    /// Runs the job that the guest left, if there is one, and returns the value.
    pub async fn finish(self) -> Result<T> {
        if let Some(Deferred::Job(job)) = self.deferred {
            job.await?;
        }
        Ok(self.value)
    }
}

impl<T> Returned<Result<T, types::Error>> {
    /// Turns the guest's refusal into an error. The work that it left is then dropped.
    pub fn accepted(self) -> Result<Returned<T>> {
        match self.value {
            Ok(value) => Ok(Returned {
                value,
                deferred: self.deferred,
                import_error: None,
                http_denial: None,
                guest_time: self.guest_time,
            }),
            Err(refusal) => {
                let error = lift_error(refusal, self.import_error);
                Err(explained(error, self.http_denial))
            }
        }
    }
}

/// Adds to a guest's refusal why its request was denied, which the guest itself was not told. The
/// caller may be the one who can mend it, by setting a secret.
fn explained(refusal: Error, http_denial: Option<Error>) -> Error {
    let may_follow = refusal.is(ErrorKind::Denied) || refusal.is(ErrorKind::Failed);
    match http_denial {
        Some(denial) if may_follow => {
            let message = format!("{refusal} ({denial})");
            refusal.with_message(message)
        }
        _ => refusal,
    }
}
