//! Tests of Homes that need to stop an upload at an exact point, or a store with a bucket's gaps.

mod attributes;
mod bucket_like;
mod confined;
mod history_sample;
mod pages;
mod uploads;

use std::time::{Duration, UNIX_EPOCH};

use alcove_core::resource::{
    Attributes, ByteRange, ByteStream, CHUNK_BYTES, Condition, Limits, Result, Upload, stream_of,
};
use alcove_core::sync::Budget;
use alcove_core::units::Size;
use bytes::Bytes;
use futures_util::TryStreamExt;
use tempfile::TempDir;

use super::{DirStore, Homes, Owner, ScopedStore};

/// The quota of the Home under test, in bytes.
const QUOTA: usize = 10 * CHUNK_BYTES;

/// The time that the tests give to files, in Unix milliseconds.
const GIVEN_MS: u64 = 1_500_000_000_999;

/// Returns a Home in a new directory.
async fn new_home() -> (TempDir, ScopedStore) {
    let directory = tempfile::tempdir().unwrap();
    let store = DirStore::open(directory.path()).unwrap();
    let homes = Homes::open(store).await.unwrap();
    (directory, home_of(&homes))
}

fn home_of(homes: &Homes) -> ScopedStore {
    homes.home(Owner::Operator, Size(QUOTA as u64))
}

/// Returns an upload of `body` with no size, condition or attribute.
fn upload_of(body: ByteStream) -> Upload {
    Upload {
        body,
        size: None,
        content_type: None,
        condition: Condition::Any,
        attributes: Attributes::new(),
    }
}

async fn send(home: &ScopedStore, path: &str, upload: Upload) -> Result<String> {
    let budget = Budget::for_operator_alone(&Limits::default()).for_connection("test");
    home.upload(path, upload, crate::bridge::Parents::Make, &budget)
        .await
}

/// Uploads `data` with `attributes`, and returns the version.
async fn put(
    home: &ScopedStore,
    path: &str,
    data: impl Into<Bytes>,
    attributes: Attributes,
) -> Result<String> {
    let upload = Upload {
        attributes,
        ..upload_of(stream_of(data.into()))
    };
    send(home, path, upload).await
}

async fn content(home: &ScopedStore, path: &str) -> Vec<u8> {
    let file = home.open(path, ByteRange::ALL).await.unwrap();
    let chunks: Vec<Bytes> = file.body.try_collect().await.unwrap();
    chunks.concat()
}

/// Returns attributes that give the time [`GIVEN_MS`].
fn dated() -> Attributes {
    Attributes::new().modified(UNIX_EPOCH + Duration::from_millis(GIVEN_MS))
}

async fn modified_ms(home: &ScopedStore, path: &str) -> u64 {
    home.stat(path).await.unwrap().modified_ns.unwrap() / 1_000_000
}
