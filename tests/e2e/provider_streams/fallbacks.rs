//! What the host does for a component that has no export for streams or pages.
//!
//! `notes:` is the very component that the first release built. It keeps a tree in its own Home.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use alcove::ErrorKind::{Conflict, Exists, Invalid, NotFound, Unsupported};
use alcove::{Attributes, Host, Kind, Limits, Plugin, Reason, Session, Write};
use tokio::io::repeat;

use super::{MIB, assert_fails, download, rest_of};
use crate::support::*;

const NOTES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../tests/samples/6a92a2c/notes.wasm"
);

/// Starts a host with `notes:`, where a whole resource may have one MiB.
async fn notes(site: &Site) -> Session {
    let limits: Limits = serde_json::from_value(json!({ "resource": "1MiB" })).unwrap();
    let builder = Host::builder()
        .data_dir(site.daemon_path("data"))
        .limits(limits);
    let host = builder
        .plugin(Plugin::from_path(NOTES).allow_home())
        .build();
    host.await.unwrap().operator()
}

fn serve_notes(rest: &str) -> Daemon {
    Daemon::start(&format!(
        "plugins = [{{ source = '{NOTES}', allow.home = true }}]\n{rest}"
    ))
}

#[tokio::test]
async fn an_upload_is_gathered_and_a_range_is_cut_out() {
    let site = Site::new();
    let session = notes(&site).await;
    let data = pattern(MIB);

    let writing = session.write_from("notes:///a", &data[..], Write::default());
    writing.await.unwrap();

    let reader = session.open("notes:///a", 5..600_000).await.unwrap();
    let follow_links = true;
    let found = session.resolve("notes:///a", follow_links).await.unwrap();
    assert_eq!(reader.metadata().etag, Some(found.etag.unwrap()));
    assert_eq!(reader.metadata().size, Some(MIB as u64));
    assert!(rest_of(reader).await.unwrap() == data[5..600_000]);
}

#[tokio::test]
async fn an_etag_belongs_to_its_bytes_while_another_writes() {
    let site = Site::new();
    let session = notes(&site).await;
    session.write("notes:///a", Write::new("0")).await.unwrap();
    let is_done = AtomicBool::new(false);

    let writing = async {
        let mut versions = Vec::new();
        for number in 0..40 {
            let follow_links = true;
            let found = session.resolve("notes:///a", follow_links).await.unwrap();
            versions.push((found.etag, number.to_string().into_bytes()));
            let next = Write::new((number + 1).to_string());
            session.write("notes:///a", next).await.unwrap();
        }
        is_done.store(true, Relaxed);
        versions
    };
    let reading = async {
        let mut seen = Vec::new();
        while !is_done.load(Relaxed) {
            let reader = session.open("notes:///a", ..).await.unwrap();
            let etag = reader.metadata().etag.clone();
            seen.push((etag, rest_of(reader).await.unwrap()));
            tokio::task::yield_now().await;
        }
        seen
    };
    let (versions, mut seen) = tokio::join!(writing, reading);

    seen.retain(|(etag, _)| versions.iter().any(|(known, _)| known == etag));
    assert!(!seen.is_empty());
    for version in seen {
        assert!(versions.contains(&version), "{version:?}");
    }
}

#[tokio::test]
async fn a_directory_is_not_downloaded() {
    let site = Site::new();
    let session = notes(&site).await;
    session
        .write("notes:///d/a", Write::new("x"))
        .await
        .unwrap();

    let error = download(&session, "notes:///d", ..).await.unwrap_err();

    assert_eq!(error.kind(), NotFound);
    assert_eq!(error.reason(), Some(Reason::IsDirectory));
}

#[tokio::test]
async fn an_endless_upload_is_refused_at_the_limit() {
    let site = Site::new();
    let session = notes(&site).await;

    let result = session.write_from("notes:///a", repeat(0), Write::default());

    assert_fails(result.await, Invalid, "limits.resource");
    assert_fails(session.read("notes:///a").await, NotFound, "");
}

#[tokio::test]
async fn an_upload_that_announces_too_much_is_refused_before_its_body() {
    let daemon = serve_notes("limits.resource = '1MiB'");

    let token = daemon.token();
    let upload = daemon
        .begin_upload(&token, "notes:///a", MIB + 1, &[])
        .await;

    assert_eq!(upload.status().await, 413);
}

#[tokio::test]
async fn a_condition_is_checked_before_the_body() {
    let site = Site::new();
    let session = notes(&site).await;
    session.write("notes:///a", Write::new("x")).await.unwrap();

    for (options, kind) in [
        (Write::default().create_only(), Exists),
        (Write::default().if_match("other"), Conflict),
    ] {
        let result = session.write_from("notes:///a", repeat(0), options).await;
        assert_fails(result, kind, "notes:///a");
    }
}

#[tokio::test]
async fn attributes_are_refused_and_not_dropped() {
    let site = Site::new();
    let session = notes(&site).await;

    let write = Write::new("x").attributes(Attributes::new().executable(true));

    assert_fails(session.write("notes:///a", write).await, Unsupported, "");
}

#[tokio::test]
async fn pages_have_each_entry_once_with_its_details() {
    let daemon = serve_notes("");
    let client = daemon.operator().await;
    for name in ["e", "B", "d/inner", "a", "c"] {
        let uri = format!("notes:///{name}");
        client.write(&uri, "abc").await.unwrap();
    }

    let mut pages = Vec::new();
    let mut request = json!({ "limit": 2 });
    loop {
        let params = json!({ "uri": "notes:///", "_meta": { "alcove.page": request } });
        let page = client.call("resourceList", params).await.unwrap();
        pages.push(page["entries"].as_array().unwrap().clone());
        match page["_meta"]["alcove.next"].as_str() {
            Some(cursor) => request["cursor"] = json!(cursor),
            None => break,
        }
    }

    assert_eq!(pages.len(), 3);
    let entries = pages.concat();
    let names: Vec<_> = entries.iter().map(|entry| &entry["name"]).collect();
    assert_eq!(names, ["B", "a", "c", "d", "e"]);
    assert_eq!(entries[0]["size"], 3);
    assert_eq!(
        entries[0]["etag"],
        client.resolve("notes:///B").await.unwrap()["etag"]
    );
    assert_eq!(entries[3]["type"], "directory");
}

#[tokio::test]
async fn records_are_uploaded_under_their_manifest_and_listed_with_details() {
    let site = Site::new();
    let builder = Host::builder().data_dir(site.daemon_path("data"));
    let host = builder.plugin(Plugin::builtin("bot").allow_home()).build();
    let session = host.await.unwrap().operator();
    let create = async |body: Value| {
        let body = body.to_string();
        session
            .write_from("bot://", body.as_bytes(), Write::default())
            .await
    };

    assert_fails(
        create(json!({ "id": "ada", "name": 5 })).await,
        Invalid,
        "name",
    );
    create(json!({ "id": "ada", "name": "Ada" })).await.unwrap();

    let page = session.list_page("bot://", None).await.unwrap();
    let reader = session.open("bot://ada", ..).await.unwrap();
    assert_eq!(page.entries[0].kind, Kind::File);
    assert!(page.entries[0].etag.is_some());
    assert_eq!(page.entries[0].etag, reader.metadata().etag);
}

#[tokio::test]
async fn a_listing_that_the_guest_opens_has_details_only_where_it_opens_a_resolve() {
    let users = json!({
        "roles": { "lister": ["gateway:list"], "nothing": [] },
        "users": [{ "id": "ana", "roles": ["lister"] }, { "id": "bo", "roles": ["nothing"] }],
    });
    let config = format!("plugins = ['{}']", guest("gateway").display());
    let daemon = Daemon::with_users(users, &config);

    for (person, private_size) in [("ana", json!(5)), ("bo", Value::Null)] {
        let client = daemon.person(person).await;
        let params = json!({ "uri": "gateway:///", "_meta": { "alcove.page": {} } });
        let page = client.call("resourceList", params).await.unwrap();

        assert_eq!(page["entries"][0]["name"], "private");
        assert_eq!(page["entries"][0]["size"], private_size, "{person}");
        assert_eq!(page["entries"][1]["size"], 5, "{person}");
    }
}
