//! The cases for a scheme of files and directories that can be written.

use futures_util::future::join_all;
use serde_json::json;

use super::{Outcome, Trial, cases, refused, require};
use alcove_core::resource::ErrorKind::{Conflict, Denied, Exists, Invalid, NotFound};
use alcove_core::resource::{ChangeKind, Kind};

cases! {
    bytes_come_back_as_written: "put",
    each_name_has_its_own_content: "put",
    splices_follow_their_mode_and_position: "put",
    racing_appends_lose_nothing: "put",
    create_only_leaves_what_is_there: "put resolve",
    a_stale_etag_leaves_what_is_there: "put resolve",
    one_of_racing_conditional_writes_wins: "put resolve",
    a_written_file_is_listed: "put list",
    a_deleted_file_is_gone: "put delete",
    mkdir_makes_parents_and_stops_at_a_file: "put mkdir list",
    a_directory_is_deleted_only_when_recursive: "put mkdir delete",
    a_move_takes_the_content_along: "put move",
    a_copy_leaves_its_source: "put copy",
    a_tree_is_copied_and_moved_but_not_into_itself: "put mkdir copy move",
    a_watch_reports_each_change: "put watch",
}

async fn bytes_come_back_as_written(trial: &Trial) -> Outcome {
    let large: Vec<u8> = (0..300_000_u32).map(|at| (at % 251) as u8).collect();
    for content in [
        "\u{feff}a\r\nb\nc".as_bytes(),
        b"caf\xe9\n",
        &large,
        b"short",
        b"",
    ] {
        trial.put("f", content).await?;
        trial.holds("f", content).await?;
    }
    Ok(())
}

async fn each_name_has_its_own_content(trial: &Trial) -> Outcome {
    const NAMES: [&str; 3] = ["a b#1?+&é.txt", "x%20y", "x y"];
    for name in NAMES {
        trial.put(name, name).await?;
    }
    for name in NAMES {
        trial.holds(name, name).await?;
    }
    Ok(())
}

async fn splices_follow_their_mode_and_position(trial: &Trial) -> Outcome {
    for (mode, results) in [
        ("truncate", ["XY", "abXY", "abcdefXY"]),
        ("insert", ["XYabcdef", "abXYcdef", "abcdefXY"]),
        ("append", ["abcdefXY", "abcdXYef", "XYabcdef"]),
    ] {
        for (position, result) in [0, 2, 99].into_iter().zip(results) {
            trial.put("f", "abcdef").await?;
            trial
                .remote
                .write(
                    &trial.uri("f"),
                    b"XY",
                    json!({ "mode": mode, "position": position }),
                )
                .await?;
            trial.holds("f", result).await?;
        }
    }
    Ok(())
}

async fn racing_appends_lose_nothing(trial: &Trial) -> Outcome {
    let (uri, letters) = (trial.uri("f"), b"abcdefghijkl");
    join_all(letters.chunks(1).map(|letter| {
        trial
            .remote
            .write(&uri, letter, json!({ "mode": "append" }))
    }))
    .await
    .into_iter()
    .collect::<Result<(), _>>()?;
    let mut found = trial.remote.read(&uri).await?.data;
    found.sort_unstable();
    require(
        found == letters,
        format!("12 appends of a byte left {} bytes", found.len()),
    )
}

async fn create_only_leaves_what_is_there(trial: &Trial) -> Outcome {
    let uri = trial.uri("f");
    trial
        .remote
        .write(&uri, b"first", json!({ "createOnly": true }))
        .await?;
    refused(
        "a write that ignores the condition \"absent\"",
        trial
            .remote
            .write(&uri, b"second", json!({ "createOnly": true }))
            .await,
        Exists,
    )?;
    trial.holds("f", "first").await
}

async fn a_stale_etag_leaves_what_is_there(trial: &Trial) -> Outcome {
    trial.put("f", "one").await?;
    let (uri, if_match) = (trial.uri("f"), json!({ "ifMatch": trial.etag("f").await? }));
    trial.remote.write(&uri, b"two", if_match.clone()).await?;
    refused(
        "a write whose condition names an old etag",
        trial.remote.write(&uri, b"old", if_match.clone()).await,
        Conflict,
    )?;
    refused(
        "a write with an etag to what is missing",
        trial
            .remote
            .write(&trial.uri("none"), b"old", if_match)
            .await,
        Conflict,
    )?;
    trial
        .holds("f", "two")
        .await
        .and(trial.is_gone("none").await)
}

async fn one_of_racing_conditional_writes_wins(trial: &Trial) -> Outcome {
    trial.put("f", "start").await?;
    let (uri, if_match) = (trial.uri("f"), json!({ "ifMatch": trial.etag("f").await? }));
    let outcomes = join_all(
        b"abcdef"
            .chunks(1)
            .map(|letter| trial.remote.write(&uri, letter, if_match.clone())),
    )
    .await;
    let winners = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
    require(
        winners == 1,
        format!("{winners} writes with the same condition succeeded"),
    )
}

async fn a_written_file_is_listed(trial: &Trial) -> Outcome {
    trial.put("f", "x").await?;
    let entries = trial.remote.list(&trial.subject.root).await?;
    require(
        entries
            .iter()
            .any(|entry| entry.name == format!("{}f", trial.prefix) && entry.kind == Kind::File),
        "the root does not list it as a file",
    )
}

async fn a_deleted_file_is_gone(trial: &Trial) -> Outcome {
    trial.put("f", "x").await?;
    trial.remote.delete(&trial.uri("f"), false).await?;
    refused(
        "a second delete",
        trial.remote.delete(&trial.uri("f"), false).await,
        NotFound,
    )
    .and(trial.is_gone("f").await)
}

async fn mkdir_makes_parents_and_stops_at_a_file(trial: &Trial) -> Outcome {
    for _ in 0..2 {
        trial.remote.mkdir(&trial.uri("a/z/c")).await?;
    }
    trial.put("a/f", "x").await?;
    refused(
        "a mkdir over a file",
        trial.remote.mkdir(&trial.uri("a/f")).await,
        Exists,
    )?;
    refused(
        "a write over a directory",
        trial.put("a/z", "x").await,
        Denied,
    )?;
    let entries: Vec<_> = trial
        .remote
        .list(&trial.uri("a"))
        .await?
        .into_iter()
        .map(|entry| (entry.name, entry.kind))
        .collect();
    require(
        entries == [("z".into(), Kind::Directory), ("f".into(), Kind::File)],
        format!("the directory lists {entries:?}"),
    )?;
    require(
        trial.remote.list(&trial.uri("a/z/c")).await?.is_empty(),
        "a new directory is not empty",
    )
}

async fn a_directory_is_deleted_only_when_recursive(trial: &Trial) -> Outcome {
    trial.remote.mkdir(&trial.uri("d")).await?;
    trial
        .put("d/f", "x")
        .await
        .and(trial.put("d2", "sibling").await)?;
    refused(
        "deleting a directory without recursive",
        trial.remote.delete(&trial.uri("d"), false).await,
        Denied,
    )?;
    trial.holds("d/f", "x").await?;
    trial.remote.delete(&trial.uri("d"), true).await?;
    trial
        .is_gone("d/f")
        .await
        .and(trial.holds("d2", "sibling").await)
}

/// Leaves `b` with the content of `a`.
async fn transfer(trial: &Trial, method: &str) -> Outcome {
    let transfer = async |from, to, fail_if_exists| {
        trial
            .remote
            .transfer(method, &trial.uri(from), &trial.uri(to), fail_if_exists)
            .await
    };
    trial
        .put("a", "new")
        .await
        .and(trial.put("b", "old").await)?;
    refused(
        "a missing source",
        transfer("none", "c", false).await,
        NotFound,
    )?;
    refused("failIfExists", transfer("a", "b", true).await, Exists)?;
    // It may refuse or do nothing, but must not destroy its source.
    let _ = transfer("a", "a", false).await;
    trial
        .holds("a", "new")
        .await
        .and(trial.holds("b", "old").await)?;
    transfer("a", "b", false).await?;
    trial.holds("b", "new").await
}

async fn a_move_takes_the_content_along(trial: &Trial) -> Outcome {
    transfer(trial, "resourceMove").await?;
    trial.is_gone("a").await
}

async fn a_copy_leaves_its_source(trial: &Trial) -> Outcome {
    transfer(trial, "resourceCopy").await?;
    trial.put("b", "changed").await?;
    trial.holds("a", "new").await
}

async fn a_tree_is_copied_and_moved_but_not_into_itself(trial: &Trial) -> Outcome {
    let transfer = async |method, from, to| {
        trial
            .remote
            .transfer(method, &trial.uri(from), &trial.uri(to), false)
            .await
    };
    trial.remote.mkdir(&trial.uri("d/sub")).await?;
    trial.put("d/sub/f", "x").await?;
    for method in ["resourceCopy", "resourceMove"] {
        refused(
            "a directory into itself",
            transfer(method, "d", "d/sub/in").await,
            Invalid,
        )?;
    }
    transfer("resourceCopy", "d", "d2").await?;
    transfer("resourceMove", "d", "d3").await?;
    trial
        .holds("d2/sub/f", "x")
        .await
        .and(trial.holds("d3/sub/f", "x").await)
        .and(trial.is_gone("d/sub/f").await)
}

async fn a_watch_reports_each_change(trial: &Trial) -> Outcome {
    let mut watch = trial
        .remote
        .watch(json!({ "uri": trial.subject.root }))
        .await?;
    trial.put("f", "one").await?;
    trial.hears(&mut watch, "f", ChangeKind::Added).await?;
    trial.put("f", "and two").await?;
    trial.hears(&mut watch, "f", ChangeKind::Updated).await?;
    if trial.has("delete") {
        trial.remote.delete(&trial.uri("f"), false).await?;
        trial.hears(&mut watch, "f", ChangeKind::Deleted).await?;
    }
    Ok(())
}
