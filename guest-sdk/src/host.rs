//! What the host offers every provider.

use crate::Change;
use crate::abi::{IN_HOST, host};
use crate::testing::with_stage;

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Hidden by default.
    Debug,
    /// Ordinary.
    Info,
    /// Something to look into.
    Warn,
    /// Something that failed.
    Error,
}

/// The plugin's `config` table, as JSON; `{}` where it has none.
pub fn config() -> String {
    if IN_HOST {
        host::config()
    } else {
        with_stage(|stage| stage.config.clone())
    }
}

/// Writes a line to the daemon's log, under this provider's scheme. So do `println!` and `eprintln!`.
pub fn log(level: Level, message: &str) {
    if IN_HOST {
        host::log(level.into(), message)
    } else {
        eprintln!("{level:?}: {message}")
    }
}

/// Tells the open watches of a change, once the call under way has returned.
pub fn announce(change: Change) {
    if IN_HOST {
        host::announce(&[change.into()])
    } else {
        with_stage(|stage| stage.announced.push(change))
    }
}

/// The bytes of memory that all instances of this provider may hold together. Past that an
/// allocation fails, which ends the instance unless it was a `try_reserve`.
pub fn memory_limit() -> u64 {
    if IN_HOST {
        host::memory_limit()
    } else {
        256 << 20
    }
}
