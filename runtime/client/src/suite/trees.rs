//! The cases for a scheme of files and directories that can be written.

use ahp_types::commands::ResourceWriteMode::{Append, Insert, Truncate};
use alcove_core::resource::ErrorKind::{Conflict, Denied, Exists, Invalid, NotFound};
use alcove_core::resource::TransferKind;
use alcove_core::resource::{ChangeKind, Kind, Operation};
use futures_util::future::join_all;

use super::case::{CaseResult, cases, ensure, expect_error};
use super::context::CaseContext;
use crate::remote::IfExists::{Fail, Replace};
use crate::remote::WriteOptions;

cases! {
    bytes_come_back_as_written: [Put],
    each_name_has_its_own_content: [Put],
    splices_follow_their_mode_and_position: [Put],
    racing_appends_lose_nothing: [Put],
    create_only_leaves_what_is_there: [Put, Resolve],
    a_stale_etag_leaves_what_is_there: [Put, Resolve],
    one_of_racing_conditional_writes_wins: [Put, Resolve],
    a_written_file_is_listed: [Put, List],
    a_deleted_file_is_gone: [Put, Delete],
    mkdir_makes_parents_and_stops_at_a_file: [Put, Mkdir, List],
    a_directory_is_deleted_only_when_recursive: [Put, Mkdir, Delete],
    a_move_takes_the_content_along: [Put, Move],
    a_copy_leaves_its_source: [Put, Copy],
    a_tree_is_copied_and_moved_but_not_into_itself: [Put, Mkdir, Copy, Move],
    a_watch_reports_each_change: [Put, Watch],
}

async fn bytes_come_back_as_written(cx: &CaseContext<'_>) -> CaseResult {
    let bom_and_line_endings = "\u{feff}a\r\nb\nc".as_bytes();
    let not_utf8 = b"caf\xe9\n";
    let large: Vec<u8> = (0..300_000_u32).map(|index| (index % 251) as u8).collect();

    for content in [bom_and_line_endings, not_utf8, &large, b"short", b""] {
        cx.put("f", content).await?;
        cx.expect_content("f", content).await?;
    }
    Ok(())
}

async fn each_name_has_its_own_content(cx: &CaseContext<'_>) -> CaseResult {
    // A scheme that decodes a name twice takes the last two for one.
    let names = ["a b#1?+&é.txt", "x%20y", "x y"];

    for name in names {
        cx.put(name, name).await?;
    }
    for name in names {
        cx.expect_content(name, name).await?;
    }
    Ok(())
}

async fn splices_follow_their_mode_and_position(cx: &CaseContext<'_>) -> CaseResult {
    // Each row has what writing "XY" into "abcdef" leaves at each of the positions.
    let positions = [0, 2, 99];
    let table = [
        (Truncate, ["XY", "abXY", "abcdefXY"]),
        (Insert, ["XYabcdef", "abXYcdef", "abcdefXY"]),
        (Append, ["abcdefXY", "abcdXYef", "XYabcdef"]),
    ];

    for (mode, row) in table {
        for (position, expected) in positions.into_iter().zip(row) {
            let options = WriteOptions {
                position: Some(position),
                ..WriteOptions::mode(mode)
            };
            cx.put("f", "abcdef").await?;
            cx.put_with("f", "XY", &options).await?;
            cx.expect_content("f", expected).await?;
        }
    }
    Ok(())
}

async fn racing_appends_lose_nothing(cx: &CaseContext<'_>) -> CaseResult {
    let letters = b"abcdefghijkl";
    let append = WriteOptions::mode(Append);

    let writes = letters.map(|letter| cx.put_with("f", [letter], &append));
    for result in join_all(writes).await {
        result?;
    }

    let mut content = cx.read("f").await?;
    content.sort_unstable();
    ensure(
        content == letters,
        format!("12 appends of a byte left {} bytes", content.len()),
    )
}

async fn create_only_leaves_what_is_there(cx: &CaseContext<'_>) -> CaseResult {
    let create_only = WriteOptions::if_exists(Fail);
    cx.put_with("f", "first", &create_only).await?;

    expect_error(
        cx.put_with("f", "second", &create_only).await,
        Exists,
        "a write that ignores the condition \"absent\"",
    )?;
    cx.expect_content("f", "first").await
}

async fn a_stale_etag_leaves_what_is_there(cx: &CaseContext<'_>) -> CaseResult {
    cx.put("f", "one").await?;
    let if_match = WriteOptions::if_match(cx.etag("f").await?);
    cx.put_with("f", "two", &if_match).await?;

    expect_error(
        cx.put_with("f", "old", &if_match).await,
        Conflict,
        "a write whose condition names an old etag",
    )?;
    expect_error(
        cx.put_with("none", "old", &if_match).await,
        Conflict,
        "a write with an etag to what is missing",
    )?;

    let unchanged = cx.expect_content("f", "two").await;
    let not_created = cx.expect_missing("none").await;
    unchanged.and(not_created)
}

async fn one_of_racing_conditional_writes_wins(cx: &CaseContext<'_>) -> CaseResult {
    cx.put("f", "start").await?;
    let if_match = WriteOptions::if_match(cx.etag("f").await?);

    let writes = b"abcdef".map(|letter| cx.put_with("f", [letter], &if_match));
    let results = join_all(writes).await;

    let winners = results.iter().filter(|result| result.is_ok()).count();
    ensure(
        winners == 1,
        format!("{winners} writes with the same condition succeeded"),
    )
}

async fn a_written_file_is_listed(cx: &CaseContext<'_>) -> CaseResult {
    cx.put("f", "x").await?;

    let name = format!("{}f", cx.prefix);
    let entries = cx.remote.list(cx.directory()).await?;
    let is_listed = entries
        .iter()
        .any(|entry| entry.name == name && entry.kind == Kind::File);
    ensure(is_listed, "its directory does not list it as a file")
}

async fn a_deleted_file_is_gone(cx: &CaseContext<'_>) -> CaseResult {
    cx.put("f", "x").await?;
    cx.delete("f").await?;

    let second_delete = cx.delete("f").await;
    let missing = cx.expect_missing("f").await;
    expect_error(second_delete, NotFound, "a second delete")?;
    missing
}

async fn mkdir_makes_parents_and_stops_at_a_file(cx: &CaseContext<'_>) -> CaseResult {
    cx.mkdir("a/z/c").await?;
    // Making a directory that exists is not an error.
    cx.mkdir("a/z/c").await?;
    cx.put("a/f", "x").await?;

    expect_error(cx.mkdir("a/f").await, Exists, "a mkdir over a file")?;
    expect_error(cx.put("a/z", "x").await, Denied, "a write over a directory")?;

    // Directories are listed first, so "z" comes before "f".
    let listing = cx.remote.list(&cx.uri("a")).await?;
    let entries: Vec<_> = listing
        .iter()
        .map(|entry| (entry.name.as_str(), entry.kind))
        .collect();
    ensure(
        entries == [("z", Kind::Directory), ("f", Kind::File)],
        format!("the directory lists {entries:?}"),
    )?;

    let listing = cx.remote.list(&cx.uri("a/z/c")).await?;
    ensure(listing.is_empty(), "a new directory is not empty")
}

async fn a_directory_is_deleted_only_when_recursive(cx: &CaseContext<'_>) -> CaseResult {
    cx.mkdir("d").await?;
    let put_child = cx.put("d/f", "x").await;
    // The name of the sibling starts with that of the directory, to catch a delete by prefix.
    let put_sibling = cx.put("d2", "sibling").await;
    put_child.and(put_sibling)?;

    let delete = cx.delete("d").await;
    expect_error(delete, Denied, "deleting a directory without recursive")?;
    cx.expect_content("d/f", "x").await?;

    cx.delete_recursively("d").await?;
    let child_gone = cx.expect_missing("d/f").await;
    let sibling_kept = cx.expect_content("d2", "sibling").await;
    child_gone.and(sibling_kept)
}

async fn a_move_takes_the_content_along(cx: &CaseContext<'_>) -> CaseResult {
    check_file_transfer(cx, TransferKind::Move).await?;
    cx.expect_missing("a").await
}

async fn a_copy_leaves_its_source(cx: &CaseContext<'_>) -> CaseResult {
    check_file_transfer(cx, TransferKind::Copy).await?;
    cx.put("b", "changed").await?;
    cx.expect_content("a", "new").await
}

/// Checks what a move and a copy have in common. It ends by transferring "new" from `a` to `b`.
async fn check_file_transfer(cx: &CaseContext<'_>, kind: TransferKind) -> CaseResult {
    let put_source = cx.put("a", "new").await;
    let put_destination = cx.put("b", "old").await;
    put_source.and(put_destination)?;

    let from_missing = cx.transfer(kind, "none", "c", Replace).await;
    expect_error(from_missing, NotFound, "a missing source")?;
    let onto_existing = cx.transfer(kind, "a", "b", Fail).await;
    expect_error(onto_existing, Exists, "failIfExists")?;
    // A transfer onto itself may be refused or do nothing, but must not destroy its source.
    let _ = cx.transfer(kind, "a", "a", Replace).await;

    let source_kept = cx.expect_content("a", "new").await;
    let destination_kept = cx.expect_content("b", "old").await;
    source_kept.and(destination_kept)?;

    cx.transfer(kind, "a", "b", Replace).await?;
    cx.expect_content("b", "new").await
}

async fn a_tree_is_copied_and_moved_but_not_into_itself(cx: &CaseContext<'_>) -> CaseResult {
    cx.mkdir("d/sub").await?;
    cx.put("d/sub/f", "x").await?;

    for kind in [TransferKind::Copy, TransferKind::Move] {
        let into_itself = cx.transfer(kind, "d", "d/sub/in", Replace).await;
        expect_error(into_itself, Invalid, "a directory into itself")?;
    }

    cx.transfer(TransferKind::Copy, "d", "d2", Replace).await?;
    cx.transfer(TransferKind::Move, "d", "d3", Replace).await?;
    let copied = cx.expect_content("d2/sub/f", "x").await;
    let moved = cx.expect_content("d3/sub/f", "x").await;
    let source_gone = cx.expect_missing("d/sub/f").await;
    copied.and(moved).and(source_gone)
}

async fn a_watch_reports_each_change(cx: &CaseContext<'_>) -> CaseResult {
    let watch = &mut cx.remote.watch(cx.directory()).await?;

    cx.put("f", "one").await?;
    cx.expect_change(watch, "f", ChangeKind::Added).await?;

    cx.put("f", "and two").await?;
    cx.expect_change(watch, "f", ChangeKind::Updated).await?;

    if cx.supports(Operation::Delete) {
        cx.delete("f").await?;
        cx.expect_change(watch, "f", ChangeKind::Deleted).await?;
    }
    Ok(())
}
