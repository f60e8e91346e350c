//! The cases for ranges and streamed writes, in a scheme of files that can be written.
//!
//! They apply to a provider that has no streams of its own too, since the host stands in for those.

use alcove_core::resource::ErrorKind::{Conflict, Exists, NotFound};
use alcove_core::resource::{
    Attributes, ByteRange, ByteStream, CHUNK_BYTES, Condition, Error, Result, Upload, stream_of,
};
use futures_util::{StreamExt, stream};

use super::case::{CaseResult, cases, ensure, expect_error, skip};
use super::context::CaseContext;

/// The size of a content that takes several chunks, and ends in the middle of one.
const SEVERAL_CHUNKS: usize = 5 * CHUNK_BYTES + 1000;

cases! {
    a_streamed_write_comes_back_as_written: [Put],
    each_range_has_its_bytes: [Put],
    a_streamed_read_has_the_etag_of_its_bytes: [Put, Resolve],
    a_streamed_write_keeps_to_its_condition: [Put, Resolve],
    an_abandoned_write_leaves_what_is_there: [Put],
}

/// Returns bytes that repeat at no power of two, so that a misplaced chunk shows.
fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index % 251) as u8).collect()
}

/// Returns the upload of `body`, whose size is not announced.
pub(super) fn upload_of(body: ByteStream, condition: Condition) -> Upload {
    Upload {
        body,
        size: None,
        content_type: None,
        condition,
        attributes: Attributes::new(),
    }
}

async fn upload(cx: &CaseContext<'_>, name: &str, data: &[u8], condition: Condition) -> Result<()> {
    let body = stream_of(data.to_vec().into());
    cx.remote
        .upload(&cx.uri(name), upload_of(body, condition))
        .await
}

async fn a_streamed_write_comes_back_as_written(cx: &CaseContext<'_>) -> CaseResult {
    for content in [&pattern(SEVERAL_CHUNKS)[..], b"short", b""] {
        upload(cx, "f", content, Condition::Any).await?;
        cx.expect_content("f", content).await?;
        cx.expect_range(&cx.uri("f"), ByteRange::ALL, content)
            .await?;
    }
    Ok(())
}

async fn each_range_has_its_bytes(cx: &CaseContext<'_>) -> CaseResult {
    let content = pattern(SEVERAL_CHUNKS);
    cx.put("f", &content).await?;
    cx.expect_ranges(&cx.uri("f"), &content).await?;

    let missing = cx
        .remote
        .download(&cx.uri("none"), ByteRange::new(1, 1))
        .await;
    expect_error(missing, NotFound, "a ranged read of what is not there")
}

async fn a_streamed_read_has_the_etag_of_its_bytes(cx: &CaseContext<'_>) -> CaseResult {
    for content in ["one", "two"] {
        upload(cx, "f", content.as_bytes(), Condition::Any).await?;
        let resolved = cx.etag("f").await?;

        let download = cx.remote.download(&cx.uri("f"), ByteRange::ALL).await?;
        let etag = download.metadata.etag;
        ensure(
            etag.as_deref() == resolved.as_str(),
            format!("a read gives the etag {etag:?}, and a resolve {resolved}"),
        )?;
    }
    Ok(())
}

async fn a_streamed_write_keeps_to_its_condition(cx: &CaseContext<'_>) -> CaseResult {
    upload(cx, "f", b"one", Condition::Absent).await?;
    let second = upload(cx, "f", b"two", Condition::Absent).await;
    expect_error(second, Exists, "a streamed write that ignores \"absent\"")?;

    let Some(etag) = cx.etag("f").await?.as_str().map(str::to_owned) else {
        return skip("resolve gives no etag");
    };
    upload(cx, "f", b"three", Condition::Matches(etag.clone())).await?;
    let stale = upload(cx, "f", b"four", Condition::Matches(etag)).await;
    expect_error(stale, Conflict, "a streamed write with a stale etag")?;
    cx.expect_content("f", "three").await
}

async fn an_abandoned_write_leaves_what_is_there(cx: &CaseContext<'_>) -> CaseResult {
    cx.put("old", "old").await?;

    for name in ["old", "new"] {
        let failure = stream::iter([Err(Error::failed("the suite abandons this write"))]);
        let body = stream_of(pattern(SEVERAL_CHUNKS).into()).chain(failure);
        let upload = upload_of(body.boxed(), Condition::Any);
        let outcome = cx.remote.upload(&cx.uri(name), upload).await;
        ensure(outcome.is_err(), "a write that was abandoned succeeded")?;
    }

    cx.expect_content("old", "old").await?;
    cx.expect_missing("new").await?;

    // Nothing of the abandoned writes may be in the way of the next, or in its content.
    upload(cx, "new", b"whole", Condition::Any).await?;
    cx.expect_content("new", "whole").await
}
