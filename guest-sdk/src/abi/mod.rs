//! The bindings that are generated from the WIT, and the glue between them and the SDK's traits.
//!
//! This module is public so that `export!` can name it. Nothing here is a stable API.

mod convert;
mod exports;
#[rustfmt::skip]
#[allow(
    clippy::all,
    missing_docs,
    rustdoc::all,
    reason = "`make bindings` writes this module"
)]
pub mod generated;
mod streaming;

use std::cell::Cell;

pub use generated::imports;
#[cfg(all(feature = "files-client", target_arch = "wasm32"))]
pub(crate) use imports::alcove::provider::file_streams;
#[cfg(feature = "files-client")]
pub(crate) use imports::alcove::provider::files;
#[cfg(feature = "resources")]
pub(crate) use imports::alcove::provider::resources;
pub(crate) use imports::alcove::provider::{cache, host, streams, types};

#[cfg(feature = "resources")]
pub(crate) use self::convert::from_unix_millis;
pub(crate) use self::convert::whole_millis;
#[cfg(feature = "files-client")]
pub(crate) use self::streaming::metadata_of;
use crate::{ErrorKind, Result};

/// Whether there is a host to call. A native test has none.
pub(crate) const HAS_HOST: bool = cfg!(target_arch = "wasm32");

/// Fails the build of an `export!` whose list of `traits` lacks one that the host needs.
pub const fn check_exports(traits: &[&str]) {
    assert!(lists(traits, "Read"), "every provider must export Read");
    assert!(
        lists(traits, "Write") || !lists(traits, "WriteStream"),
        "a provider that exports WriteStream must export Write"
    );
    assert!(
        lists(traits, "List") || !lists(traits, "ListPage"),
        "a provider that exports ListPage must export List"
    );
    assert!(
        lists(traits, "List") || !lists(traits, "Search"),
        "a provider that exports Search must export List"
    );
    assert!(
        lists(traits, "Resolve") || !lists(traits, "SetAttributes"),
        "a provider that exports SetAttributes must export Resolve"
    );
}

const fn lists(mut traits: &[&str], name: &str) -> bool {
    while let [first, rest @ ..] = traits {
        // A const function cannot use `==` on text.
        if first.eq_ignore_ascii_case(name) {
            return true;
        }
        traits = rest;
    }
    false
}

/// Fails the build of an `export!` whose config schema would end the TOML string that holds it.
pub const fn check_schema(schema: &str) {
    let mut rest = schema.as_bytes();
    while let [_, following @ ..] = rest {
        assert!(
            !matches!(rest, [b'\'', b'\'', b'\'', ..]),
            "a config schema cannot hold three apostrophes in a row: write one as \\u0027"
        );
        rest = following;
    }
}

thread_local! {
    static CALL_NUMBER: Cell<u64> = const { Cell::new(0) };
}

/// Returns a number that differs for each call that the host makes of this instance.
pub(crate) fn call_number() -> u64 {
    CALL_NUMBER.get()
}

pub(crate) fn begin_call() {
    CALL_NUMBER.set(call_number() + 1);
}

/// Gives the exported functions access to the one provider of this instance. `export!` implements
/// it.
pub trait Export {
    /// The type that implements the operations.
    type Provider;

    /// Calls `f` with the provider, which is created at the first call.
    fn borrow<T>(f: impl FnOnce(&mut Self::Provider) -> T) -> T;

    /// Serves a call of the host that cannot fail.
    fn with<T>(operation: impl FnOnce(&mut Self::Provider) -> T) -> T {
        begin_call();
        Self::borrow(operation)
    }

    /// Serves a call of the host that may be refused.
    fn serve<T>(
        operation: impl FnOnce(&mut Self::Provider) -> Result<T>,
    ) -> Result<T, types::Error> {
        Self::with(operation).map_err(|error| {
            // The ABI's errors are frozen, so this one travels as `other` with a mark beside it.
            if error.kind() == ErrorKind::TryLater {
                host::try_later(error.retry_after().map(whole_millis));
            }
            error.into()
        })
    }
}
