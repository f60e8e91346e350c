//! Uploads under their conditions and their quota.

use alcove_core::resource::{Error, ErrorKind, Reason};
use futures_util::{StreamExt, stream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::*;

/// An upload that has taken some bytes, and waits for the end of its body.
struct Paused {
    end: oneshot::Sender<Result<Bytes>>,
    task: JoinHandle<Result<String>>,
}

impl Paused {
    async fn after(
        home: &ScopedStore,
        path: &'static str,
        size: usize,
        only_if: Condition,
    ) -> Self {
        let (has_paused, pause) = oneshot::channel();
        let (end, last_chunk) = oneshot::channel();
        let rest = stream::once(async move {
            has_paused.send(()).unwrap();
            last_chunk.await.unwrap()
        });
        let upload = Upload {
            condition: only_if,
            ..upload_of(stream_of(vec![1; size].into()).chain(rest).boxed())
        };

        let home = home.clone();
        let task = tokio::spawn(async move { send(&home, path, upload).await });
        pause.await.unwrap();
        Self { end, task }
    }

    async fn end_with(self, last_chunk: Result<Bytes>) -> Result<String> {
        self.end.send(last_chunk).unwrap();
        self.task.await.unwrap()
    }

    async fn complete(self) -> Result<String> {
        self.end_with(Ok(Bytes::new())).await
    }
}

fn unread_body() -> ByteStream {
    stream::poll_fn(|_| panic!("the body was read")).boxed()
}

async fn wait_until_no_draft_is_left(directory: &TempDir) {
    let drafts = directory.path().join(".drafts");
    let emptied = async {
        while drafts.read_dir().unwrap().next().is_some() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(60), emptied).await;
    waited.expect("a draft stayed");
}

#[tokio::test]
async fn chunks_of_any_size_are_stored_in_order() {
    let (_directory, home) = new_home().await;
    let sizes = [1, 0, CHUNK_BYTES - 2, 1, 3 * CHUNK_BYTES, 7];
    let chunks: Vec<Bytes> = (0..)
        .zip(sizes)
        .map(|(byte, size)| vec![byte; size].into())
        .collect();

    let body = stream::iter(chunks.clone()).map(Ok).boxed();
    send(&home, "a/b/f", upload_of(body)).await.unwrap();

    assert!(content(&home, "a/b/f").await == chunks.concat());
}

#[tokio::test]
async fn a_failed_condition_is_refused_before_the_body_is_read() {
    let (_directory, home) = new_home().await;
    put(&home, "f", "old", Attributes::new()).await.unwrap();

    for size in [Some(1), None] {
        let upload = Upload {
            size,
            condition: Condition::Absent,
            ..upload_of(unread_body())
        };
        let error = send(&home, "f", upload).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Exists);
    }
}

#[tokio::test]
async fn an_announced_size_over_the_quota_is_refused_before_the_body_is_read() {
    let (_directory, home) = new_home().await;
    put(&home, "other", "x", Attributes::new()).await.unwrap();

    for size in [QUOTA as u64, u64::MAX] {
        let upload = Upload {
            size: Some(size),
            ..upload_of(unread_body())
        };
        let error = send(&home, "f", upload).await.unwrap_err();
        assert_eq!(error.reason(), Some(Reason::OverQuota));
    }
}

#[tokio::test]
async fn a_write_during_an_upload_goes_ahead_and_fails_its_condition() {
    let (directory, home) = new_home().await;
    let version = put(&home, "f", "old", Attributes::new()).await.unwrap();
    let upload = Paused::after(&home, "f", CHUNK_BYTES, Condition::Matches(version)).await;

    put(&home, "f", "newer", Attributes::new()).await.unwrap();

    assert!(upload.complete().await.unwrap_err().is(ErrorKind::Conflict));
    assert_eq!(content(&home, "f").await, b"newer");
    wait_until_no_draft_is_left(&directory).await;
}

#[tokio::test]
async fn a_directory_that_is_made_during_an_upload_is_not_replaced() {
    let (_directory, home) = new_home().await;
    let upload = Paused::after(&home, "f", 1, Condition::Any).await;

    home.mkdir("f").await.unwrap();

    let error = upload.complete().await.unwrap_err();
    assert_eq!(error.reason(), Some(Reason::IsDirectory));
}

#[tokio::test]
async fn two_uploads_cannot_pass_the_quota_together() {
    let (_directory, home) = new_home().await;
    let over_half = QUOTA / 2 + 1;
    let first = Paused::after(&home, "a", over_half, Condition::Any).await;

    let second = put(&home, "b", vec![0; over_half], Attributes::new()).await;

    assert_eq!(second.unwrap_err().reason(), Some(Reason::OverQuota));
    first.complete().await.unwrap();
}

#[tokio::test]
async fn uploads_that_replace_a_file_hold_no_more_than_the_quota_together() {
    let (_directory, home) = new_home().await;
    let fill = async || put(&home, "a", vec![0; QUOTA], Attributes::new()).await;
    fill().await.unwrap();
    let first = Paused::after(&home, "a", QUOTA, Condition::Any).await;

    assert_eq!(fill().await.unwrap_err().reason(), Some(Reason::OverQuota));

    first.complete().await.unwrap();
    fill().await.unwrap();
}

#[tokio::test]
async fn an_upload_loses_the_room_of_a_file_that_has_gone_meanwhile() {
    let (_directory, home) = new_home().await;
    let over_half = QUOTA / 2 + 1;
    put(&home, "a", vec![0; over_half], Attributes::new())
        .await
        .unwrap();
    let replacing = Paused::after(&home, "a", over_half, Condition::Any).await;

    home.clone().rename("a", "b", true).await.unwrap();

    let error = replacing.complete().await.unwrap_err();
    assert_eq!(error.reason(), Some(Reason::OverQuota));
}

#[tokio::test]
async fn an_upload_that_fails_or_is_dropped_leaves_nothing_and_frees_its_room() {
    let (directory, home) = new_home().await;
    let failing = Paused::after(&home, "a", QUOTA / 2, Condition::Any).await;
    let dropped = Paused::after(&home, "b", QUOTA / 2, Condition::Any).await;
    assert_eq!(home.space().await.unwrap().available, 0);

    let failed = failing.end_with(Err(Error::failed("hung up"))).await;
    assert_eq!(failed.unwrap_err().to_string(), "hung up");
    dropped.task.abort();
    assert!(dropped.task.await.unwrap_err().is_cancelled());

    assert_eq!(home.space().await.unwrap().available, QUOTA as u64);
    assert!(home.list("", true).await.unwrap().is_empty());
    wait_until_no_draft_is_left(&directory).await;
}

#[tokio::test]
async fn space_follows_writes_and_deletes() {
    let (_directory, home) = new_home().await;
    let used = async || home.space().await.unwrap().used;

    put(&home, "f", "12345", Attributes::new()).await.unwrap();
    assert_eq!(used().await, 5);
    put(&home, "f", "12", Attributes::new()).await.unwrap();
    assert_eq!(used().await, 2);
    home.clone()
        .delete("f", Condition::Any, false)
        .await
        .unwrap();
    assert_eq!(used().await, 0);
}

#[tokio::test]
async fn an_open_file_keeps_its_version_when_it_is_replaced() {
    let (_directory, home) = new_home().await;
    let version = put(&home, "f", "abcdef", Attributes::new()).await.unwrap();
    let file = home.open("f", ByteRange::new(2, 3)).await.unwrap();

    put(&home, "f", "", Attributes::new()).await.unwrap();

    let chunks: Vec<Bytes> = file.body.try_collect().await.unwrap();
    assert_eq!(chunks.concat(), b"cde");
    assert_eq!(file.info.version, Some(version));
    assert_eq!(file.info.size, 6);
}

#[tokio::test]
async fn of_many_uploads_that_create_one_name_exactly_one_succeeds() {
    let (_directory, home) = new_home().await;
    let create = async |byte: u8| {
        let upload = Upload {
            condition: Condition::Absent,
            ..upload_of(stream_of(vec![byte].into()))
        };
        let path = format!("new/folder/{}", byte % 16);
        send(&home, &path, upload).await.map(|_| (path, byte))
    };

    let outcomes = futures_util::future::join_all((0..64).map(create)).await;

    let winners: Vec<_> = outcomes.into_iter().flatten().collect();
    assert_eq!(winners.len(), 16);
    for (path, byte) in winners {
        assert_eq!(content(&home, &path).await, [byte]);
    }
}
