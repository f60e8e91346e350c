//! The cases that only read, which apply to a scheme of any shape.

use alcove_core::resource::ErrorKind::NotFound;
use alcove_core::resource::{Kind, Operation};

use super::case::{CaseResult, cases, ensure, expect_error, skip};
use super::context::CaseContext;
use crate::uri::child_uri;

/// The number of listed entries that are checked. A provider's directories may have no end.
const MAX_ENTRIES: usize = 200;

cases! {
    each_sample_is_read: [Get],
    what_is_missing_is_not_found: [Get],
    what_is_listed_can_be_read: [List],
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
        let entries = cx
            .remote
            .list(&directory)
            .await
            .map_err(|error| error.context(format_args!("{directory} cannot be listed")))?;

        for entry in entries.into_iter().take(MAX_ENTRIES - checked) {
            checked += 1;
            let uri = child_uri(&directory, &entry.name);
            if entry.kind == Kind::Directory {
                directories.push(uri);
            } else {
                check_file(cx, &uri).await?;
            }
        }
    }

    if checked == 0 {
        return skip("it lists nothing");
    }
    Ok(())
}

/// Reads a file, and checks that a resolve agrees on its type, and on its size if it gives one.
async fn check_file(cx: &CaseContext<'_>, uri: &str) -> CaseResult {
    let size = match cx.remote.read(uri).await {
        Ok(content) => content.data.len(),
        Err(error) => return Err(error.context(format_args!("{uri} cannot be read")).into()),
    };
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
