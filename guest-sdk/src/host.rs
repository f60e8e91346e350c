//! The functions that the host offers every provider. In a native test, a mock answers them.

use std::time::Duration;

use crate::Change;
use crate::abi::{HAS_HOST, host};
use crate::testing::with_mock_host;

/// The memory limit in a native test, which is the same as the host's default.
const MOCK_MEMORY_LIMIT: u64 = 256 * 1024 * 1024;

/// The time that is left in a native test, where none passes.
const MOCK_TIME_LEFT: Duration = Duration::from_secs(9);

/// The severity of a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Detail that the log hides by default.
    Debug,
    /// An ordinary event.
    Info,
    /// Something that the operator should look into.
    Warn,
    /// A failure.
    Error,
}

/// Returns the plugin's `config` table as JSON, or `{}` if it has none.
pub fn config() -> String {
    if HAS_HOST {
        host::config()
    } else {
        with_mock_host(|mock| mock.config.clone())
    }
}

/// Returns the plugin's `config` table as a `T`. An error names the key that is wrong.
///
/// ```
/// #[derive(serde::Deserialize)]
/// #[serde(deny_unknown_fields)]
/// struct Config {
///     url: String,
///     page_size: Option<u32>,
/// }
///
/// # alcove_guest::testing::set_config(r#"{ "url": "https://example.com" }"#);
/// let config: Config = alcove_guest::config_as()?;
/// # assert_eq!((&*config.url, config.page_size), ("https://example.com", None));
/// # Ok::<(), alcove_guest::Error>(())
/// ```
#[cfg(feature = "json")]
pub fn config_as<T: serde::de::DeserializeOwned>() -> crate::Result<T> {
    crate::json::parse(config().as_bytes(), "config")
        .map_err(|problem| crate::Error::other(format!("the plugin's {problem}")))
}

/// Writes a line to the daemon's log, under this provider's scheme.
///
/// The output of `println!` and `eprintln!` goes to that log too.
pub fn log(level: Level, message: &str) {
    if HAS_HOST {
        host::log(level.into(), message);
    } else {
        eprintln!("{level:?}: {message}");
    }
}

/// Reports a change to the open watches, once the current call has returned.
pub fn announce(change: Change) {
    if HAS_HOST {
        host::announce(&[change.into()]);
    } else {
        with_mock_host(|mock| mock.announced.push(change));
    }
}

/// Returns how many bytes of memory all instances of this provider may hold together.
///
/// The default is 256 MiB. Past the limit an allocation fails, which ends the instance unless it
/// was a `try_reserve`.
pub fn memory_limit() -> u64 {
    if HAS_HOST {
        host::memory_limit()
    } else {
        MOCK_MEMORY_LIMIT
    }
}

/// Returns how long the call under way may still work, and yet have the time to answer.
///
/// Past `limits.timeout` the host ends the instance. Stop long work when this is zero, so that the
/// caller gets your own error, and the instance is kept.
pub fn time_left() -> Duration {
    if HAS_HOST {
        Duration::from_millis(host::time_left_ms())
    } else {
        MOCK_TIME_LEFT
    }
}
