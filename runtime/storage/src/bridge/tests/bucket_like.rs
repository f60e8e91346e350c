//! Homes on a store that cannot rename, cannot set attributes in place, and may lose a write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use alcove_core::resource::PageRequest;
use alcove_core::sync::ConnectionBudget;
use async_trait::async_trait;

use super::*;
use crate::bridge::Storage;
use crate::bridge::objects::{
    Backend, Depth, Listing, ListingPage, NewObject, Object, ObjectInfo, ObjectStream, ObjectWriter,
};

/// What a file holds before a write that is lost.
const OLD: &str = "old";

/// A directory with the gaps of a bucket.
struct BucketLike {
    inner: DirStore,
    /// If it is set, the next object that is looked at and has more than [`OLD`] is deleted first,
    /// as if by another daemon's move.
    loses_next: AtomicBool,
}

#[async_trait]
impl Backend for BucketLike {
    async fn get(&self, key: &str, max_size: u64) -> Result<Option<Object>> {
        self.inner.get(key, max_size).await
    }

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let size = self.inner.head(key).await?.map_or(0, |object| object.size);
        if size > OLD.len() as u64 && self.loses_next.swap(false, SeqCst) {
            self.inner.delete(key, None).await?;
        }
        self.inner.head(key).await
    }

    async fn put_object(
        &self,
        key: &str,
        data: Bytes,
        object: NewObject,
        condition: Condition,
    ) -> Result<String> {
        self.inner.put_object(key, data, object, condition).await
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        self.inner.delete(key, version).await
    }

    async fn list(&self, folder: &str, depth: Depth, enough: usize) -> Result<Listing> {
        self.inner.list(folder, depth, enough).await
    }

    async fn open(&self, key: &str, range: ByteRange) -> Result<Option<ObjectStream>> {
        self.inner.open(key, range).await
    }

    async fn create(
        &self,
        key: &str,
        object: NewObject,
        budget: Option<&ConnectionBudget>,
    ) -> Result<Box<dyn ObjectWriter>> {
        self.inner.create(key, object, budget).await
    }

    async fn list_page(&self, folder: &str, page: PageRequest) -> Result<ListingPage> {
        self.inner.list_page(folder, page).await
    }

    fn deletes_atomically(&self) -> bool {
        false
    }
}

/// Returns a Home on such a store, where hardly a file may be whole in memory.
async fn new_home() -> (TempDir, Arc<BucketLike>, ScopedStore) {
    let directory = tempfile::tempdir().unwrap();
    let store = Arc::new(BucketLike {
        inner: DirStore::open(directory.path()).unwrap(),
        loses_next: AtomicBool::new(false),
    });
    let mut limits = Limits::default();
    limits.resource = Size(16);

    let homes = Homes::open(Storage(store.clone())).await.unwrap();
    (directory, store, home_of(&homes.for_host(&limits, None)))
}

fn large() -> Vec<u8> {
    (0..2 * CHUNK_BYTES + 1)
        .map(|at| (at % 251) as u8)
        .collect()
}

#[tokio::test]
async fn a_move_by_a_job_keeps_the_time_and_the_bit() {
    let (_directory, _store, home) = new_home().await;
    put(&home, "a/f", large(), dated().executable(true))
        .await
        .unwrap();

    home.clone().rename("a", "b", true).await.unwrap();

    assert!(content(&home, "b/f").await == large());
    assert!(home.stat("b/f").await.unwrap().executable);
    assert_eq!(modified_ms(&home, "b/f").await, GIVEN_MS);
    assert!(home.stat("a").await.is_err());
}

#[tokio::test]
async fn attributes_are_set_by_a_rewrite_that_keeps_the_rest() {
    let (_directory, _store, home) = new_home().await;
    put(&home, "f", large(), dated()).await.unwrap();

    let program = Attributes::new().executable(true);
    home.set_attributes("f", program).await.unwrap();
    assert_eq!(modified_ms(&home, "f").await, GIVEN_MS);

    let epoch = Attributes::new().modified(UNIX_EPOCH);
    home.set_attributes("f", epoch).await.unwrap();
    assert_eq!(modified_ms(&home, "f").await, 0);
    assert!(home.stat("f").await.unwrap().executable);
    assert!(content(&home, "f").await == large());
}

#[tokio::test]
async fn a_small_upload_that_is_lost_is_written_again() {
    let (_directory, store, home) = new_home().await;
    put(&home, "f", OLD, dated()).await.unwrap();
    store.loses_next.store(true, SeqCst);

    let version = put(&home, "f", "small", dated()).await.unwrap();

    assert!(!store.loses_next.load(SeqCst));
    assert_eq!(home.stat("f").await.unwrap().version, Some(version));
    assert_eq!(content(&home, "f").await, b"small");
    assert_eq!(modified_ms(&home, "f").await, GIVEN_MS);
}

#[tokio::test]
async fn a_large_upload_that_is_lost_fails() {
    let (_directory, store, home) = new_home().await;
    put(&home, "f", OLD, dated()).await.unwrap();
    store.loses_next.store(true, SeqCst);

    let error = put(&home, "f", large(), dated()).await.unwrap_err();

    assert!(error.to_string().contains("send it again"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_resumed_move_removes_only_the_large_sources_whose_copy_is_the_same() {
    let (_directory, store, home) = new_home().await;
    let mut other = large();
    other[2 * CHUNK_BYTES] ^= 1;
    for path in ["a/same", "b/same", "a/changed"] {
        put(&home, path, large(), dated()).await.unwrap();
    }
    put(&home, "b/changed", other, dated()).await.unwrap();

    let key = "alcove-jobs/operator/interrupted";
    let record = concat!(
        r#"{"version":1,"action":"move","source":"a","destination":"b","step":"removing","#,
        r#""is_tree":true,"merges":false,"parts":2,"largest":16,"holder":"h","serial":2}"#,
    );
    store.put(key, record.into(), Condition::Any).await.unwrap();
    for _ in 0..300 {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    assert!(store.head(key).await.unwrap().is_none());
    assert!(home.stat("a/same").await.is_err());
    assert!(content(&home, "a/changed").await == large());
}
