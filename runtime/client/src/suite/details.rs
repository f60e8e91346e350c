//! The cases for listings in pages, and for the attributes that a writer may set.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_core::resource::ErrorKind::{NotFound, Unsupported};
use alcove_core::resource::{
    Attributes, Condition, DetailedEntry, Kind, Operation, stream_of, to_unix_millis,
};

use super::case::{CaseResult, cases, ensure, expect_error, fail, skip};
use super::context::CaseContext;
use super::streams::upload_of;
use crate::remote::{WriteOptions, parse_metadata};

/// The limit of a page. It is small, so that a few files take several pages.
const PAGE_LIMIT: usize = 3;

/// The most pages that are read. A provider's listing may have no end.
const MAX_PAGES: usize = 1000;

cases! {
    pages_list_each_entry_once_with_its_details: [Put, List],
    attributes_are_kept_or_refused: [Put, Resolve],
    attributes_are_set_without_a_write: [Put, Resolve],
}

/// Returns a time in 2020 that has milliseconds, `days` after the first such.
fn some_time(days: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(1_577_836_800_123 + days * 86_400_000)
}

async fn pages_list_each_entry_once_with_its_details(cx: &CaseContext<'_>) -> CaseResult {
    let names = ["a", "B", "c c", "d", "é", "f", "g", "h"];
    for (size, name) in names.iter().enumerate() {
        cx.put(name, vec![b'x'; size]).await?;
    }

    let listed = list_in_pages(cx).await?;
    for (size, name) in names.iter().enumerate() {
        let uri = cx.uri(name);
        let Some(entry) = listed.get(&format!("{}{name}", cx.prefix)) else {
            return fail(format!("{uri} is in no page"));
        };
        let has_right_size = entry.size.is_none_or(|listed| listed == size as u64);
        ensure(
            entry.kind == Kind::File && has_right_size,
            format!("{uri} is a file of {size} bytes, but is listed as {entry:?}"),
        )?;

        if cx.supports(Operation::Resolve) {
            let resolved = parse_metadata(&uri, &cx.remote.resolve(&uri).await?);
            ensure(
                entry.etag.is_none() || entry.etag == resolved.etag,
                format!("{uri} is listed as {entry:?}, but resolves as {resolved:?}"),
            )?;
        }
    }
    Ok(())
}

/// Returns the entries of the case's directory by name, and fails if one comes twice or a page is
/// too long.
async fn list_in_pages(cx: &CaseContext<'_>) -> CaseResult<BTreeMap<String, DetailedEntry>> {
    let directory = cx.directory();
    if !cx.remote.has_transfers(directory) {
        return skip("the host has no pages");
    }

    let mut listed = BTreeMap::new();
    let mut cursor = None;
    for _ in 0..MAX_PAGES {
        let page = cx
            .remote
            .list_page(directory, cursor.as_deref(), PAGE_LIMIT)
            .await?;
        let count = page.entries.len();
        ensure(
            count <= PAGE_LIMIT,
            format!("a page of at most {PAGE_LIMIT} entries has {count}"),
        )?;

        for entry in page.entries {
            let name = entry.name.clone();
            let is_new = listed.insert(name.clone(), entry).is_none();
            ensure(is_new, format!("{name:?} is in two pages"))?;
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok(listed);
        }
    }
    skip(format!("{directory} has more than {MAX_PAGES} pages"))
}

async fn attributes_are_kept_or_refused(cx: &CaseContext<'_>) -> CaseResult {
    let options = WriteOptions {
        attributes: Attributes::new().modified(some_time(0)).executable(true),
        ..WriteOptions::default()
    };
    let written = cx.put_with("f", "one", &options).await;
    if !cx.remote.keeps_attributes(cx.directory()) {
        expect_error(written, Unsupported, "a write with attributes")?;
        return cx.expect_missing("f").await;
    }
    written?;
    expect_attributes(cx, "f", options.attributes).await?;

    // The second content has the size and the time of the first, and must not have its etag.
    let first_etag = cx.remote.resolve(&cx.uri("f")).await?["etag"].take();
    let mut upload = upload_of(stream_of("two".into()), Condition::Any);
    upload.attributes = Attributes::new().modified(some_time(0));
    cx.remote.upload(&cx.uri("f"), upload).await?;

    expect_attributes(cx, "f", options.attributes).await?;
    let second_etag = cx.remote.resolve(&cx.uri("f")).await?["etag"].take();
    ensure(
        first_etag.is_null() || first_etag != second_etag,
        "two contents of one size and one time have the same etag",
    )
}

async fn attributes_are_set_without_a_write(cx: &CaseContext<'_>) -> CaseResult {
    if !cx.remote.keeps_attributes(cx.directory()) {
        return skip("it keeps no attributes");
    }
    cx.put("f", "content").await?;
    let uri = cx.uri("f");

    let time = Attributes::new().modified(some_time(1));
    cx.remote.set_attributes(&uri, time).await?;
    for executable in [true, false] {
        let bit = Attributes::new().executable(executable);
        cx.remote.set_attributes(&uri, bit).await?;
        expect_attributes(cx, "f", time.executable(executable)).await?;
    }
    cx.expect_content("f", "content").await?;

    let missing = cx.remote.set_attributes(&cx.uri("none"), time).await;
    expect_error(missing, NotFound, "setting the time of what is not there")
}

/// Fails unless a resolve of `name`, and its entry in a listing, have both of `expected`.
async fn expect_attributes(cx: &CaseContext<'_>, name: &str, expected: Attributes) -> CaseResult {
    let uri = cx.uri(name);
    let check = |source: &str, modified: Option<SystemTime>, executable: bool| {
        let millis = modified.map(to_unix_millis);
        let wanted_millis = expected.modified.map(to_unix_millis);
        ensure(
            millis == wanted_millis && Some(executable) == expected.executable,
            format!(
                "{uri} was given the time {wanted_millis:?} and the executable bit {:?}, \
                 but {source} gives {millis:?} and {executable}",
                expected.executable
            ),
        )
    };

    let resolved = parse_metadata(&uri, &cx.remote.resolve(&uri).await?);
    check("a resolve", resolved.modified, resolved.executable)?;
    if !cx.supports(Operation::List) {
        return Ok(());
    }

    let full_name = format!("{}{name}", cx.prefix);
    let entries = cx.remote.list_all_pages(cx.directory()).await?;
    match entries.iter().find(|entry| entry.name == full_name) {
        Some(entry) => check("a listing", entry.modified, entry.executable),
        None => fail(format!("{uri} is in no page")),
    }
}
