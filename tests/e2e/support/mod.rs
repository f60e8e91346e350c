//! The fixtures that the tests share: a temporary directory ([`Site`]), a daemon that runs in it
//! ([`Daemon`]), clients of that daemon ([`Client`] and [`RawClient`]), and a few assertions.

mod client;
mod content;
mod daemon;
mod guests;
mod http;
mod raw;
mod search;
mod site;
mod tokens;
mod watch;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::client::{Client, Fails, RpcResult};
pub use self::content::{OpenUpload, content_path, pattern};
pub use self::daemon::{Daemon, UNSHARE_MOUNTS, UNSHARE_UNPRIVILEGED};
pub use self::guests::{Wat, guest, snoop, snoop_entry};
pub use self::http::Upstream;
pub use self::raw::RawClient;
pub use self::search::{name_query, text_query, with_target};
pub use self::site::Site;
pub use self::tokens::Token;
pub use self::watch::Subscription;

/// The JSON-RPC error code for a caller who has to sign in first.
pub const SIGN_IN: i32 = -32007;

/// The error code for a resource that does not exist.
pub const NOT_FOUND: i32 = -32008;

/// The error code for an operation that is not permitted.
pub const DENIED: i32 = -32009;

/// The error code for a resource that exists already.
pub const EXISTS: i32 = -32010;

/// The error code for a write whose precondition does not hold.
pub const CONFLICT: i32 = -32011;

/// The error code for a method, scheme or operation that nothing serves.
pub const UNSUPPORTED: i32 = -32601;

/// The error code for invalid parameters.
pub const INVALID: i32 = -32602;

/// The error code for any other failure, such as a trap or a full disk.
pub const FAILED: i32 = -32603;

/// How long a test waits for anything. No test measures time, so this is generous: it only turns a
/// hang into a failure.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// How long [`eventually`] sleeps between two checks.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls `condition` until it is true, and panics with `description` if that takes too long.
pub async fn eventually(description: &str, mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(
            started.elapsed() < TIMEOUT,
            "it never came about that {description}"
        );
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Asserts that `text` contains `part`.
#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Returns the JSON object `base` with the fields of `overrides` added or replaced.
pub fn merged(mut base: Value, overrides: Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    fields.extend(overrides.as_object().unwrap().clone());
    base
}
