//! The cases that only read, which apply to a scheme of any shape.

use alcove_core::resource::ErrorKind::NotFound;
use alcove_core::resource::{ByteRange, Error, Kind, Operation, Result};
use futures_util::TryStreamExt;

use super::case::{CaseResult, cases, ensure, expect_error, skip};
use super::context::CaseContext;
use crate::remote::Symlinks;
use crate::uri::child_uri;

/// The number of listed entries that are checked. A provider's directories may have no end.
const MAX_ENTRIES: usize = 200;

cases! {
    each_sample_is_read: [Get],
    each_sample_is_read_in_ranges: [Get],
    what_is_missing_is_not_found: [Get],
    what_is_listed_can_be_read: [List],
    a_page_has_the_names_of_a_listing: [List],
}

async fn each_sample_is_read(cx: &CaseContext<'_>) -> CaseResult {
    if cx.subject.samples.is_empty() {
        return skip("no --sample URI was given");
    }

    for sample in &cx.subject.samples {
        check_file(cx, sample).await?;
    }
    Ok(())
}

async fn each_sample_is_read_in_ranges(cx: &CaseContext<'_>) -> CaseResult {
    if cx.subject.samples.is_empty() {
        return skip("no --sample URI was given");
    }

    let mut checked = 0;
    for sample in &cx.subject.samples {
        // There is nothing to compare with for a sample that is too large, or that keeps changing.
        let Ok(content) = cx.remote.read(sample).await else {
            continue;
        };
        let outcome = cx.expect_ranges(sample, &content.data).await;
        if cx.remote.read(sample).await?.data == content.data {
            outcome?;
            checked += 1;
        }
    }

    if checked == 0 {
        return skip("no sample can be read whole, and the same twice");
    }
    Ok(())
}

async fn what_is_missing_is_not_found(cx: &CaseContext<'_>) -> CaseResult {
    let read = cx.read("none").await;
    if read.is_ok() && !cx.supports(Operation::Put) && !cx.supports(Operation::List) {
        return skip("it makes something of any URI");
    }
    expect_error(read, NotFound, "a read of what is not there")?;

    if cx.supports(Operation::Resolve) {
        let resolve = cx.remote.resolve(&cx.uri("none")).await;
        expect_error(resolve, NotFound, "a resolve of what is not there")?;
    }
    Ok(())
}

async fn what_is_listed_can_be_read(cx: &CaseContext<'_>) -> CaseResult {
    let mut directories = vec![cx.subject.root.clone()];
    let mut checked = 0;

    while let Some(directory) = directories.pop() {
        let unlisted = |error: Error| error.context(format_args!("{directory} cannot be listed"));
        let entries = cx.remote.list(&directory).await.map_err(unlisted)?;
        // A provider may make its pages with other code than its whole listings.
        let first_page = cx.remote.list_page(&directory, None, MAX_ENTRIES).await;
        first_page.map_err(unlisted)?;

        for entry in entries.into_iter().take(MAX_ENTRIES - checked) {
            checked += 1;
            let uri = child_uri(&directory, &entry.name);
            if entry.kind == Kind::Directory {
                directories.push(uri);
            } else if !is_dangling_link(cx, &uri).await {
                check_file(cx, &uri).await?;
            }
        }
    }

    if checked == 0 {
        return skip("it lists nothing");
    }
    Ok(())
}

async fn a_page_has_the_names_of_a_listing(cx: &CaseContext<'_>) -> CaseResult {
    let root = &cx.subject.root;
    let listed = cx.remote.list(root).await?;
    let paged = cx.remote.list_all_pages(root).await?;
    if cx.remote.list(root).await? != listed {
        return skip("its root keeps changing");
    }

    let mut listed: Vec<_> = listed
        .iter()
        .map(|entry| (&entry.name, entry.kind.as_str()))
        .collect();
    let mut paged: Vec<_> = paged
        .iter()
        .map(|entry| (&entry.name, entry.kind.as_str()))
        .collect();
    listed.sort_unstable();
    paged.sort_unstable();
    ensure(
        listed == paged,
        format!(
            "{root} lists {} entries, but its pages have {}, or other names or types",
            listed.len(),
            paged.len()
        ),
    )
}

/// Returns the number of bytes that a read of `uri` gives. It reads whole, unless the host would
/// refuse that for the size.
async fn count_bytes(cx: &CaseContext<'_>, uri: &str) -> Result<u64> {
    let refusal = match cx.remote.read(uri).await {
        Ok(content) => return Ok(content.data.len() as u64),
        Err(refusal) => refusal,
    };
    let Ok(download) = cx.remote.download(uri, ByteRange::ALL).await else {
        return Err(refusal);
    };
    if download.metadata.size <= cx.remote.max_resource_bytes() {
        return Err(refusal);
    }
    let add = async |sum, chunk: bytes::Bytes| Ok(sum + chunk.len() as u64);
    download.body.try_fold(0, add).await
}

/// A listing shows such a link as a file, though nothing can be read there.
async fn is_dangling_link(cx: &CaseContext<'_>, uri: &str) -> bool {
    let itself = cx.remote.resolve_with(uri, Symlinks::NoFollow).await;
    itself.is_ok_and(|metadata| metadata["type"] == Kind::Symlink.as_str())
        && cx.remote.resolve(uri).await.is_err()
}

/// Reads a file, and checks that a resolve agrees on its type, and on its size if it gives one.
async fn check_file(cx: &CaseContext<'_>, uri: &str) -> CaseResult {
    let size = match count_bytes(cx, uri).await {
        Ok(size) => size,
        Err(error) => return Err(error.context(format_args!("{uri} cannot be read")).into()),
    };
    cx.has_read.set(true);
    if !cx.supports(Operation::Resolve) {
        return Ok(());
    }

    let metadata = cx.remote.resolve(uri).await?;
    let is_file = metadata["type"] == Kind::File.as_str();
    let size_agrees = metadata["size"].is_null() || metadata["size"] == size;
    ensure(
        is_file && size_agrees,
        format!("{uri} has {size} bytes, but resolves as {metadata}"),
    )
}
