//! Tests of the details of files on `file:`: pages of a listing, attributes and free space.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, UNIX_EPOCH};

use alcove::{Attributes, Files, Host, Write};

use crate::support::*;

const SET_ATTRIBUTES: &str = "alcove/setAttributes";

/// A modification time in 2001.
const LONG_AGO_MS: i64 = 1_000_000_000_123;

fn page_params(uri: &str, page: Value) -> Value {
    json!({ "uri": uri, "_meta": { "alcove.page": page } })
}

/// Returns the entries of a directory that fits one page, by name.
async fn entries(client: &Client, uri: &str) -> BTreeMap<String, Value> {
    let params = page_params(uri, json!({}));
    let page = client.call("resourceList", params).await.unwrap();
    assert_eq!(page["_meta"]["alcove.next"], Value::Null);

    let entries = page["entries"].as_array().unwrap().iter();
    entries
        .map(|entry| (entry["name"].as_str().unwrap().to_owned(), entry.clone()))
        .collect()
}

fn mode_of(site: &Site, name: &str) -> u32 {
    site.path(name).metadata().unwrap().mode() & 0o777
}

fn modified_ms(site: &Site, name: &str) -> i64 {
    let metadata = site.path(name).metadata().unwrap();
    metadata.mtime() * 1000 + metadata.mtime_nsec() / 1_000_000
}

#[tokio::test]
async fn each_lasting_entry_is_in_just_one_page_while_others_come_and_go() {
    const FILES: usize = 500;
    const LIMIT: usize = 7;
    let daemon = Daemon::start("limits.file_entries = 10");
    let client = daemon.operator().await;
    for index in 0..FILES {
        daemon.put(&format!("lasting-{index}"), "");
        daemon.put(&format!("going-{index}"), "");
    }

    let mut seen = HashSet::new();
    let mut request = json!({ "limit": LIMIT });
    for round in 0..FILES {
        let params = page_params(&daemon.uri(""), request.clone());
        let page = client.call("resourceList", params).await.unwrap();
        let entries = page["entries"].as_array().unwrap();
        assert!(entries.len() <= LIMIT);
        for entry in entries {
            assert!(seen.insert(entry["name"].to_string()), "{entry} came twice");
        }

        request["cursor"] = page["_meta"]["alcove.next"].clone();
        if request["cursor"].is_null() {
            break;
        }
        fs::remove_file(daemon.path(&format!("going-{round}"))).unwrap();
        daemon.put(&format!("coming-{round}"), "");
    }

    let lasting = seen.iter().filter(|name| name.contains("lasting"));
    assert_eq!(lasting.count(), FILES);
}

#[tokio::test]
async fn an_entry_says_what_a_resolve_says() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let program = daemon.put("d/program", "12345");
    daemon.run("chmod 755 d/program");
    daemon.link("d/link", "program");
    daemon.link("d/up", "..");
    daemon.link("d/dangling", "none");
    daemon.run("mkfifo d/fifo");

    let entries = entries(&client, &daemon.uri("d")).await;

    let resolved = client.resolve(&program).await.unwrap();
    assert_eq!(resolved["_meta"]["alcove.executable"], true);
    let mut expected = json!({
        "name": "program",
        "type": "file",
        "size": 5,
        "modifiedMs": modified_ms(&daemon, "d/program"),
        "etag": resolved["etag"],
        "executable": true,
    });
    // Not every filesystem keeps the time of a file's creation.
    if let Ok(created) = fs::metadata(daemon.path("d/program")).unwrap().created() {
        let since_epoch = created.duration_since(std::time::UNIX_EPOCH).unwrap();
        expected["createdMs"] = json!(since_epoch.as_millis());
    }
    assert_eq!(entries["program"], expected);
    let as_link = json!({ "name": "link", "link": true });
    assert_eq!(entries["link"], merged(expected, as_link));
    assert_eq!(entries["up"]["type"], "directory");
    assert_eq!(entries["up"].get("executable"), None);
    let dangling = json!({ "name": "dangling", "type": "file", "link": true });
    assert_eq!(entries["dangling"], dangling);
    assert_eq!(entries["fifo"]["size"], 0);
}

#[tokio::test]
async fn a_page_gives_a_person_no_details_of_the_daemons_own_files() {
    let users = json!({ "users": [{ "id": "ana", "roles": ["admin"] }] });
    let daemon = Daemon::with_users(users, "");
    let ana = daemon.person("ana").await;
    fs::hard_link(daemon.daemon_path("data/token"), daemon.path("twin")).unwrap();
    daemon.link("link", daemon.daemon_path("users.json"));
    let own = format!("file://{}", daemon.daemon_path("").display());

    let mut listed = entries(&ana, &daemon.uri("")).await;
    listed.extend(entries(&ana, &own).await);

    for name in ["twin", "link", "users.json", "data"] {
        for detail in ["size", "modifiedMs", "etag"] {
            assert_eq!(listed[name].get(detail), None, "{name}");
        }
    }
    let inside = page_params(&format!("{own}data"), json!({}));
    let result = ana.call("resourceList", inside).await;
    result.fails(DENIED, "own files");
}

#[tokio::test]
async fn a_cursor_that_no_page_gave_is_refused() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;

    for cursor in ["name", "-1", "ffffffffffffffff", "10000000000000000"] {
        let params = page_params(&daemon.uri(""), json!({ "cursor": cursor }));
        let result = client.call("resourceList", params).await;
        result.fails(INVALID, "cursor");
    }
}

#[tokio::test]
async fn a_program_may_be_run_by_whoever_may_read_it() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let file = daemon.put("f", "");

    for (before, executable, after) in [
        (0o644, true, 0o755),
        (0o640, true, 0o750),
        (0o400, true, 0o500),
        (0o744, true, 0o744),
        (0o751, false, 0o640),
    ] {
        fs::set_permissions(daemon.path("f"), Permissions::from_mode(before)).unwrap();
        let params = json!({ "uri": file, "executable": executable });
        client.call(SET_ATTRIBUTES, params).await.unwrap();
        assert_eq!(mode_of(&daemon, "f"), after, "{before:o}");
    }
}

#[tokio::test]
async fn a_file_and_a_directory_take_a_time() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("d/f", "");

    for name in ["d", "d/f"] {
        for time in [LONG_AGO_MS, -1500] {
            let uri = daemon.uri(name);
            let params = json!({ "uri": uri, "modifiedMs": time, "executable": false });
            client.call(SET_ATTRIBUTES, params).await.unwrap();
            assert_eq!(modified_ms(&daemon, name), time);
        }
    }
    assert_ne!(mode_of(&daemon, "d") & 0o100, 0);
}

#[tokio::test]
async fn only_a_regular_file_becomes_a_program() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("d/f", "");
    daemon.link("link", "d/f");
    daemon.run("mkfifo fifo");

    for (name, code, cause) in [
        ("d", DENIED, "a directory"),
        ("link", DENIED, "symbolic link"),
        ("fifo", DENIED, "a pipe"),
        ("none", NOT_FOUND, "none"),
    ] {
        let params = json!({ "uri": daemon.uri(name), "executable": true });
        client.call(SET_ATTRIBUTES, params).await.fails(code, cause);
    }
}

#[tokio::test]
async fn a_write_and_an_upload_set_attributes_on_a_new_file_and_on_an_old() {
    let site = Site::new();
    let host = Host::builder().files(Files::new()).build().await.unwrap();
    let session = host.operator();
    let time = UNIX_EPOCH + Duration::from_millis(LONG_AGO_MS as u64);

    for executable in [true, false] {
        let attributes = Attributes::new().modified(time).executable(executable);
        let write = Write::new("x").attributes(attributes);
        session.write(&site.uri("written"), write).await.unwrap();
        for (name, size) in [("small", 1), ("large", 1 << 20)] {
            let options = Write::default().attributes(attributes);
            let content = pattern(size);
            let uri = site.uri(name);
            let upload = session.write_from(&uri, &content[..], options);
            upload.await.unwrap();
        }

        for name in ["written", "small", "large"] {
            let metadata = session.resolve(&site.uri(name), true).await.unwrap();
            assert_eq!(metadata.modified, Some(time), "{name}");
            assert_eq!(metadata.executable, executable, "{name}");
        }
    }
}

#[tokio::test]
async fn contents_of_one_size_and_one_time_share_no_etag() {
    let site = Site::new();
    let host = Host::builder().files(Files::new()).build().await.unwrap();
    let session = host.operator();
    let uri = site.uri("f");
    let options = Write::default().attributes(Attributes::new().modified(UNIX_EPOCH));

    let mut etags = HashSet::new();
    for byte in 0..30 {
        let content = [byte];
        let upload = session.write_from(&uri, &content[..], options.clone());
        assert!(etags.insert(upload.await.unwrap().unwrap()));
    }
}

#[tokio::test]
async fn the_space_of_a_directory_is_that_of_its_filesystem() {
    const QUESTION: &str = "<propfind xmlns='DAV:'>\
        <prop><quota-used-bytes/><quota-available-bytes/></prop></propfind>";
    let prelude = "mkdir small && mount -t tmpfs -o size=1m none small";
    let daemon = Site::new().serve_unshared(UNSHARE_MOUNTS, prelude);
    let client = daemon.operator().await;
    let file = daemon.uri("small/f");
    client.write(&file, "x".repeat(65_536)).await.unwrap();

    let path = format!("/dav/file{}/", daemon.path("small").display());
    let request = daemon.request("PROPFIND", &path).header("Depth", "0");
    let response = request.bearer_auth(daemon.token()).body(QUESTION).send();
    let answer = response.await.unwrap().text().await.unwrap();

    assert_has(&answer, "quota-used-bytes>65536<");
    assert_has(&answer, "quota-available-bytes>983040<");
}
