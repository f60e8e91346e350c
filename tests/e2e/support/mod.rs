//! What the tests share: a scratch site, a daemon on it, and clients.

mod client;
mod daemon;
mod guests;
mod http;
mod raw;
mod site;
mod watch;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::client::{Client, Fails};
pub use self::daemon::Daemon;
pub use self::guests::{Wat, guest};
pub use self::http::Upstream;
pub use self::raw::Raw;
pub use self::site::Site;
pub use self::watch::Watching;

pub const SIGN_IN: i32 = -32007;
pub const NOT_FOUND: i32 = -32008;
pub const DENIED: i32 = -32009;
pub const EXISTS: i32 = -32010;
pub const CONFLICT: i32 = -32011;
pub const UNSUPPORTED: i32 = -32601;
pub const INVALID: i32 = -32602;
pub const FAILED: i32 = -32603;

/// Only turns a hang into a failure. No test measures time.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(
            began.elapsed() < PATIENCE,
            "it never came about that {what}"
        );
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// `base` with the fields of `more`.
pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}
