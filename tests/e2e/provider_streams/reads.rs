//! Bytes that a guest makes in parts, and the sources that it opens in a mount or a Home.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use alcove::ErrorKind::{Conflict, Denied, Failed, Invalid, NotFound};
use alcove::{Reason, Session, Write};
use tokio::io::AsyncReadExt;

use super::{MIB, assert_fails, builder, calls, download, rest_of, rogue, with_callers_home};
use crate::support::*;

/// Starts the guest with the site's folder `mount` at `/m`.
async fn rogue_with_mount(site: &Site) -> Session {
    site.put("mount/f", "0123456789");
    let dirs = json!([{ "host": site.path("mount"), "guest": "/m" }]);
    rogue(site, json!({ "allow": { "dirs": dirs } })).await
}

#[tokio::test]
async fn parts_are_joined_with_one_call_for_each() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;
    let data = pattern(250_000);

    let whole = download(&session, "rogue://parts?250000", ..).await;
    assert!(whole.unwrap() == data);
    assert_eq!(calls(&session).await, ["read-range"; 3]);

    for uri in ["rogue://parts?250000", "rogue://unsized?250000"] {
        let middle = download(&session, uri, 7..150_007).await;
        assert!(middle.unwrap() == data[7..150_007], "{uri}");
        let end = download(&session, uri, 100..900_000).await;
        assert!(end.unwrap() == data[100..], "{uri}");
        let nothing = download(&session, uri, u64::MAX..).await;
        assert!(nothing.unwrap().is_empty(), "{uri}");
    }
}

#[tokio::test]
async fn endless_parts_go_at_the_readers_pace_and_hold_no_instance() {
    let site = Site::new();
    let session = rogue(&site, json!({ "instances": 1 })).await;
    let endless = format!("rogue://unsized?{}", u64::MAX);

    let mut reader = session.open(&endless, ..).await.unwrap();
    reader.read_exact(&mut vec![0; 150_000]).await.unwrap();

    assert_eq!(calls(&session).await, ["read-range"; 2]);
}

#[tokio::test]
async fn a_part_that_breaks_a_rule_fails_its_read_alone() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;

    for (action, kind, cause) in [
        ("one-part?5000000", Failed, "gave a part of more than 4"),
        ("overlong?10", Failed, "gave 11 bytes for a range of 10"),
        ("short?10", Failed, "gave no bytes at 10, before the end"),
        ("changing?250000", Conflict, "changed while it was read"),
    ] {
        let result = download(&session, &format!("rogue://{action}"), ..).await;
        assert_fails(result, kind, cause);
        assert!(!calls(&session).await.is_empty(), "after {action}");
    }
}

#[tokio::test]
async fn a_whole_read_is_refused_before_the_guest_hands_over_too_much() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;

    let result = session.read("rogue://parts?900000000").await;

    assert_fails(result, Invalid, "limits.resource");
    assert_eq!(calls(&session).await, ["read-range"]);
}

#[tokio::test]
async fn a_whole_read_is_never_pieced_together() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;

    let content = session.read("rogue://changing?250000").await.unwrap();

    assert_eq!(content.data, b"whole");
}

#[tokio::test]
async fn a_mounted_file_is_read_with_one_call() {
    let site = Site::new();
    let session = rogue_with_mount(&site).await;
    let data = pattern(6 * MIB);
    site.put("mount/large", &data);
    site.link("mount/link", "large");

    let reader = session.open("rogue://file?/m/link", 5..).await.unwrap();

    assert_eq!(reader.metadata().size, Some(data.len() as u64));
    assert!(rest_of(reader).await.unwrap() == data[5..]);
    assert_eq!(calls(&session).await, ["read-range"]);
}

#[tokio::test]
async fn a_source_has_no_way_out_of_its_mount() {
    let site = Site::new();
    let session = rogue_with_mount(&site).await;
    site.put("secret", "kept");
    site.run("mkfifo mount/pipe");
    site.link("mount/relative", "../secret");
    site.link("mount/absolute", site.path("secret"));
    let outside = site.path("secret").display().to_string();

    for (path, kind, cause) in [
        ("/m/../secret", Denied, "out of its mount"),
        ("/m/relative", Denied, "out of its mount"),
        ("/m/absolute", Denied, "out of its mount"),
        ("/m/pipe", Denied, "not a regular file"),
        ("/m", NotFound, "is a directory"),
        ("/m/none", NotFound, "/m/none"),
        ("/mf", NotFound, "none of the provider's mounts"),
        (&outside, NotFound, "none of the provider's mounts"),
    ] {
        let result = download(&session, &format!("rogue://file?{path}"), ..).await;
        assert_fails(result, kind, cause);
    }
}

#[tokio::test]
async fn a_mounted_file_that_is_overwritten_fails_its_read() {
    let site = Site::new();
    let session = rogue_with_mount(&site).await;
    site.put("mount/large", pattern(MIB));
    let reader = session.open("rogue://file?/m/large", ..).await.unwrap();

    let file = File::options().write(true).open(site.path("mount/large"));
    file.unwrap().write_all_at(b"new", 500_000).unwrap();

    assert_fails(rest_of(reader).await, Conflict, "/m/large changed");
}

#[tokio::test]
async fn a_mounted_file_that_is_replaced_is_read_to_its_old_end() {
    let site = Site::new();
    let session = rogue_with_mount(&site).await;
    let reader = session.open("rogue://file?/m/f", ..).await.unwrap();

    site.put("mount/new", "new");
    fs::rename(site.path("mount/new"), site.path("mount/f")).unwrap();

    assert_eq!(rest_of(reader).await.unwrap(), b"0123456789");
}

#[tokio::test]
async fn a_source_must_be_of_the_range_that_was_asked_for() {
    let site = Site::new();
    let session = rogue_with_mount(&site).await;

    let result = session.open("rogue://all-of-file?/m/f", 2..5).await;

    assert_fails(result, Failed, "a source of 10 bytes for a range of 3");
}

#[tokio::test]
async fn a_source_is_good_only_for_its_call() {
    let site = Site::new();
    let session = rogue_with_mount(&site).await;

    download(&session, "rogue://keep?/m/f", ..).await.unwrap();

    let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let file = site.path("mount/f");
    assert!(!descriptors.any(|entry| fs::read_link(entry.path()).is_ok_and(|to| to == file)));
    let result = session.open("rogue://kept", ..).await;
    assert_fails(result, Failed, "a source of an earlier call");
}

#[tokio::test]
async fn sources_are_bounded_in_a_call_and_count_as_handles() {
    let site = Site::new();
    let session = rogue_with_mount(&site).await;

    let result = session.read("rogue://leak-20?/m/f").await;
    assert_fails(result, Failed, "only 16 sources and sinks");

    // The guest has 16 handles by now, so 25 more calls pass the limit of 256.
    let mut errors = Vec::new();
    for _ in 0..25 {
        errors.extend(session.read("rogue://leak-10?/m/f").await.err());
    }
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert_has(&errors[0].to_string(), "limits.handles");
    session.read("rogue://file?/m/f").await.unwrap();
}

#[tokio::test]
async fn a_guest_that_is_granted_nothing_loads_and_opens_nothing() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;

    assert_fails(session.read("rogue://file?/m/f").await, NotFound, "mounts");
    assert_fails(session.read("rogue://home?f").await, Denied, "caller_home");
    let result = session.write_from("rogue://home?f", &b"x"[..], Write::default());
    assert_fails(result.await, Denied, "caller_home");
}

#[test]
fn inspect_names_the_imports_for_streams() {
    let path = guest("rogue_streams");
    let line = format!("alcove provider inspect --json {}", path.display());
    let shown: Value = serde_json::from_str(&Site::new().run(&line)).unwrap();

    assert_eq!(shown["asks"], json!([]));
    assert_eq!(
        shown["operations"],
        json!(["get", "list", "resolve", "put"])
    );
    let imports = shown["imports"].as_array().unwrap();
    assert!(imports.contains(&json!("files")) && imports.contains(&json!("streams")));
}

#[tokio::test]
async fn a_read_opens_no_sink_in_the_callers_home() {
    let site = Site::new();
    let session = rogue(&site, with_callers_home()).await;

    let result = session.read("rogue://create?f").await;

    assert_fails(result, Denied, "cannot be changed while a read is served");
}

#[tokio::test]
async fn a_source_in_a_home_needs_the_grant_to_read_even_for_a_splice() {
    let site = Site::new();
    site.set_users(json!({
        "roles": { "writer": ["rogue:*", "home:put"] },
        "users": [{ "id": "ana", "roles": ["writer"] }],
    }));
    let builder = builder(&site, with_callers_home()).users(site.daemon_path("users.json"));
    let ana = builder.build().await.unwrap().person("ana");
    let uri = "rogue://home?f";
    ana.write_from(uri, &b"x"[..], Write::default())
        .await
        .unwrap();

    let append = Write::new("y").splice(alcove::WriteMode::Append, 0);
    for error in [
        ana.read(uri).await.err(),
        ana.write(uri, append).await.err(),
    ] {
        assert_eq!(error.unwrap().reason(), Some(Reason::NotGranted));
    }
}
