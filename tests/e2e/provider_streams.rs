//! Streams, pages and attributes through components, and the fallbacks for those without them.
//!
//! Most tests use the guest in `tests/guests/rogue/streams`, which says what its URIs do. They run
//! the host in this process, since only a `Session` shows why a stream broke off.

mod aborts;
mod fallbacks;
mod fetch;
mod gateway;
mod pages;
mod reads;
mod writes;

use std::ops::RangeBounds;

use alcove::{Builder, Error, ErrorKind, Host, Reader, Session};
use tokio::io::AsyncReadExt;

use crate::support::*;

const MIB: usize = 1024 * 1024;

/// Prepares a host with the rogue guest, whose entry in `plugins` has `settings` added.
fn builder(site: &Site, settings: Value) -> Builder {
    let entry = json!({ "source": guest("rogue_streams"), "scheme": "rogue" });
    let plugin = serde_json::from_value(merged(entry, settings)).unwrap();
    let builder = Host::builder().data_dir(site.daemon_path("data"));
    builder.plugin(plugin)
}

async fn rogue(site: &Site, settings: Value) -> Session {
    builder(site, settings).build().await.unwrap().operator()
}

/// Returns the settings that grant the caller's Home to an instance that lasts.
fn with_callers_home() -> Value {
    json!({ "allow": { "caller_home": true }, "fresh_per_call": false })
}

/// Returns the calls that the guest has served since this was last asked.
async fn calls(session: &Session) -> Vec<String> {
    let text = session.read("rogue://calls").await.unwrap().data;
    let text = String::from_utf8(text).unwrap();
    text.lines().map(str::to_owned).collect()
}

async fn download(
    session: &Session,
    uri: &str,
    range: impl RangeBounds<u64>,
) -> Result<Vec<u8>, Error> {
    rest_of(session.open(uri, range).await?).await
}

async fn rest_of(mut reader: Reader) -> Result<Vec<u8>, Error> {
    let mut data = Vec::new();
    match reader.read_to_end(&mut data).await {
        Ok(_) => Ok(data),
        Err(error) => Err(error.downcast().unwrap()),
    }
}

/// Asserts that `result` is an error of `kind` whose message has `cause`.
#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, cause: &str) {
    // The value is dropped, so that an unexpected success does not print megabytes.
    let error = result.map(drop).expect_err(cause);
    assert_has(&error.to_string(), cause);
    assert_eq!(error.kind(), kind, "{error}");
}
