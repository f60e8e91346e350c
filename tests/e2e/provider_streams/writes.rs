//! Uploads to a guest's drafts and sinks, and splices that pass as streams.

use std::time::{Duration, UNIX_EPOCH};

use alcove::ErrorKind::{Denied, Exists, Failed};
use alcove::{Attributes, Error, Session, Write, WriteMode};
use futures_util::future::join_all;
use tokio::io::{AsyncWriteExt, duplex};

use super::{MIB, assert_fails, calls, download, rogue, with_callers_home};
use crate::support::*;

const HOME: &str = "plugins = [{ source = 'builtin:home', allow.caller_home = true }]";

async fn upload(session: &Session, uri: &str, size: usize) -> Result<Option<String>, Error> {
    let data = pattern(size);
    session.write_from(uri, &data[..], Write::default()).await
}

#[tokio::test]
async fn a_draft_gets_large_chunks_however_the_content_arrives() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;
    let (mut sender, content) = duplex(10_000);

    let sending = async move { sender.write_all(&pattern(MIB + 5)).await.unwrap() };
    let writing = session.write_from("rogue://draft", content, Write::default());
    let ((), etag) = tokio::join!(sending, writing);

    assert_eq!(etag.unwrap().as_deref(), Some("1"));
    let expected = ["begin", "chunk 0 1048576", "chunk 1048576 5", "commit"];
    assert_eq!(calls(&session).await, expected);
}

#[tokio::test]
async fn every_failure_of_a_draft_is_followed_by_an_abort() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;

    for (action, kind, cause) in [
        ("refuse-chunk", Denied, "as was asked"),
        ("refuse-commit", Denied, "as was asked"),
        ("long-id", Failed, "an id of over 1024 bytes"),
        ("trap", Failed, "the second chunk"),
    ] {
        let result = upload(&session, &format!("rogue://{action}"), 2 * MIB).await;
        assert_fails(result, kind, cause);
        assert_eq!(calls(&session).await.last().unwrap(), "abort", "{action}");
    }
}

#[tokio::test]
async fn a_writer_that_hangs_up_has_its_draft_aborted() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;
    let (_sender, content) = duplex(1);

    tokio::select! {
        _ = session.write_from("rogue://draft", content, Write::default()) => unreachable!(),
        () = eventually("it began", async || calls(&session).await == ["begin"]) => {}
    }

    eventually("it was aborted", async || {
        calls(&session).await == ["abort"]
    })
    .await;
}

#[tokio::test]
async fn a_draft_holds_no_lock_and_its_condition_is_checked_again_at_the_commit() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;
    let (sender, content) = duplex(1);

    let slow = session.write_from("rogue://draft", content, Write::default().create_only());
    let rival = async {
        eventually("it began", async || calls(&session).await == ["begin"]).await;
        upload(&session, "rogue://draft", 0).await.unwrap();
        drop(sender);
    };
    let (result, ()) = tokio::join!(slow, rival);

    assert_fails(result, Exists, "already exists");
    assert_eq!(calls(&session).await, ["begin", "commit", "abort"]);
}

#[tokio::test]
async fn a_sink_takes_one_call_and_outlasts_the_timeout() {
    let site = Site::new();
    let limits = json!({ "limits": { "timeout": "2s" } });
    let session = rogue(&site, merged(with_callers_home(), limits)).await;
    let (mut sender, content) = duplex(MIB);

    let sending = async move {
        tokio::time::sleep(Duration::from_millis(2500)).await;
        sender.write_all(b"late").await.unwrap();
    };
    let writing = session.write_from("rogue://home?f", content, Write::default());
    let ((), etag) = tokio::join!(sending, writing);

    assert_eq!(calls(&session).await, ["begin"]);
    let found = session.open("rogue://home?f", ..).await.unwrap();
    assert_eq!(found.metadata().etag, etag.unwrap());
    assert_eq!(found.metadata().size, Some(4));
}

#[tokio::test]
async fn a_sink_is_good_only_for_its_call() {
    let site = Site::new();
    let session = rogue(&site, with_callers_home()).await;
    upload(&session, "rogue://keep?f", 1).await.unwrap();

    let result = upload(&session, "rogue://kept", 1).await;

    assert_fails(result, Failed, "a sink of an earlier call");
}

#[tokio::test]
async fn a_sink_may_not_drop_the_condition() {
    let site = Site::new();
    let session = rogue(&site, with_callers_home()).await;

    let options = Write::default().create_only();
    let result = session.write_from("rogue://careless?f", &b"x"[..], options);

    assert_fails(result.await, Failed, "without the upload's condition");
}

#[tokio::test]
async fn the_size_that_a_guest_gives_a_sink_is_not_believed() {
    let site = Site::new();
    let session = rogue(&site, with_callers_home()).await;

    upload(&session, "rogue://careless?f", MIB).await.unwrap();

    let stored = download(&session, "rogue://home?f", ..).await;
    assert!(stored.unwrap() == pattern(MIB));
}

#[tokio::test]
async fn a_splice_whose_read_breaks_off_is_not_committed() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;

    let append = Write::new("x").splice(WriteMode::Append, 0);
    let result = session.write("rogue://short?2000000", append).await;

    assert_fails(result, Failed, "before the end");
    let calls = calls(&session).await;
    assert_eq!(calls.last().unwrap(), "abort");
    assert!(!calls.iter().any(|call| call == "commit"));
}

#[tokio::test]
async fn a_splice_is_not_bound_by_the_limit_on_whole_resources() {
    let plugins = HOME.replace("[{", "['builtin:mem', {");
    let daemon = Daemon::start(&format!("{plugins}\nlimits.resource = '1MiB'"));
    let client = daemon.operator().await;
    let token = daemon.token();

    for uri in ["home:///log", "mem:///log"] {
        let mut expected = pattern(3 * MIB);
        let put = daemon.content("PUT", &token, uri).body(expected.clone());
        assert_eq!(put.send().await.unwrap().status(), 204);

        for (name, mode, position) in [
            ("append", WriteMode::Append, 0),
            ("append", WriteMode::Append, 7),
            ("insert", WriteMode::Insert, 0),
            ("insert", WriteMode::Insert, MIB as u64),
            ("truncate", WriteMode::Truncate, 2 * MIB as u64 + 1),
            ("truncate", WriteMode::Truncate, 3),
        ] {
            let options = json!({ "mode": name, "position": position });
            client.write_with(uri, "new", options).await.unwrap();

            expected = Write::new("new")
                .splice(mode, position)
                .applied_to(expected);
            let got = daemon.content("GET", &token, uri).send().await.unwrap();
            assert!(
                got.bytes().await.unwrap() == expected,
                "{uri} {name} {position}"
            );
        }
    }
}

#[tokio::test]
async fn two_peoples_appends_to_a_large_log_all_arrive_with_no_grant_to_read() {
    let all = json!({ "writes": ["."] });
    let member = |id| json!({ "id": id, "roles": ["logger"], "memberships": ["web"] });
    let users = json!({
        "roles": { "logger": ["home:put"] },
        "teams": [{ "id": "web", "folders": { "ana": all, "bo": all } }],
        "users": [member("ana"), member("bo")],
    });
    let daemon = Daemon::with_users(users, &format!("{HOME}\nlimits.resource = '1MiB'"));
    let uri = "home://web/log";
    let put = daemon.content("PUT", "ana", uri).body(pattern(2 * MIB));
    assert_eq!(put.send().await.unwrap().status(), 204);

    let people = [daemon.person("ana").await, daemon.person("bo").await];
    let writers = people.iter().cycle().take(8);
    let appends = writers.map(|client| client.write_with(uri, "x", json!({ "mode": "append" })));
    for result in join_all(appends).await {
        result.unwrap();
    }

    let found = daemon.operator().await.resolve(uri).await.unwrap();
    assert_eq!(found["size"], 2 * MIB + 8);
    people[0].read(uri).await.fails(DENIED, "home:");
}

#[tokio::test]
async fn a_splice_sets_its_attributes() {
    let site = Site::new();
    let plugin = alcove::Plugin::builtin("home").allow_caller_home();
    let builder = alcove::Host::builder().data_dir(site.daemon_path("data"));
    let session = builder.plugin(plugin).build().await.unwrap().operator();
    let time = UNIX_EPOCH + Duration::from_secs(1_600_000_000);
    session
        .write("home:///tool", Write::new("a"))
        .await
        .unwrap();

    let attributes = Attributes::new().modified(time).executable(true);
    let append = Write::new("b").splice(WriteMode::Append, 0);
    session
        .write("home:///tool", append.attributes(attributes))
        .await
        .unwrap();

    let follow_links = true;
    let found = session.resolve("home:///tool", follow_links).await.unwrap();
    assert_eq!(found.size, Some(2));
    assert_eq!(found.modified, Some(time));
    assert!(found.executable);
}
