//! PROPFIND and PROPPATCH.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, UNIX_EPOCH};

use super::*;

/// More entries than one page holds.
const MANY: usize = 4200;

fn asking_for(properties: &str) -> String {
    format!("<propfind xmlns='DAV:'><prop>{properties}</prop></propfind>")
}

fn setting(properties: &str) -> String {
    format!(
        "<propertyupdate xmlns='DAV:' xmlns:Z='urn:schemas-microsoft-com:'>\
         <set><prop>{properties}</prop></set></propertyupdate>"
    )
}

fn fill(daemon: &Daemon) {
    for number in 0..MANY {
        fs::write(daemon.path(&number.to_string()), "").unwrap();
    }
}

#[tokio::test]
async fn a_listing_has_the_size_time_and_etag_that_a_get_gives() {
    let daemon = Daemon::start(MEM);
    let dav = Dav::operator(&daemon);
    let time = [("X-OC-Mtime", "1000000000")];
    dav.send("PUT", "/mem/a.txt", &time, "abc").await.is(201);

    let got = dav.call("GET", "/mem/a.txt").await;
    let listing = dav.propfind("/mem", "1", "").await.is(207);
    assert_eq!(listing.texts("getcontentlength"), ["3"]);
    assert!(
        listing
            .texts("getetag")
            .contains(&got.header("etag").into())
    );
    listing.says("<D:getlastmodified>Sun, 09 Sep 2001 01:46:40 GMT<");
}

#[tokio::test]
async fn a_long_listing_is_whole_and_resolves_no_entry() {
    let daemon = Daemon::start("");
    fill(&daemon);

    let dav = Dav::in_site(&daemon);
    let listing = dav.propfind("/", "1", &asking_for("<getetag/>")).await;
    assert_eq!(listing.text.matches("<D:response>").count(), MANY + 1);
    assert!(listing.text.ends_with("</D:multistatus>\n"));
    let resolves = r#"alcove_calls_total{scheme="file",operation="resolve",code="0"}"#;
    assert_eq!(daemon.metric(resolves).await, Some(1.0));
}

#[tokio::test]
async fn a_listing_that_fails_after_its_first_page_is_cut_off() {
    let daemon = Daemon::start(&format!("limits.file_entries = {}", MANY - 1));
    fill(&daemon);

    let request = Dav::in_site(&daemon).request("PROPFIND", "/", &[("Depth", "1")]);
    let whole_answer = async { request.send().await?.error_for_status()?.text().await };
    assert!(whole_answer.await.is_err());
    daemon.wait_for_log("limits.file_entries").await;
}

#[tokio::test]
async fn a_provider_that_gives_pages_for_ever_is_stopped() {
    let source = guest("rogue_streams");
    let daemon = Daemon::start(&format!(
        "plugins = [{{ source = {source:?}, scheme = 'rogue' }}]"
    ));

    let listing = Dav::operator(&daemon).propfind("/rogue", "1", "").await;
    listing.is(500).says("empty pages");
}

#[tokio::test]
async fn a_scheme_that_can_only_read_has_properties() {
    let site = Site::new();
    Wat::default().save(&site, "plain");
    let daemon = site.configure("plugins = ['plain.wasm']").serve(&[]);

    let answer = Dav::operator(&daemon).propfind("/plain/a", "0", "").await;
    assert_eq!(answer.is(207).texts("getcontentlength"), ["0"]);
}

#[tokio::test]
async fn a_folder_that_may_not_be_listed_does_not_look_empty() {
    let users_file = json!({
        "roles": { "looker": ["file:resolve"] },
        "users": [{ "id": "ana", "roles": ["looker"] }],
    });
    let daemon = Daemon::with_users(users_file, "");
    let ana = Dav::person(&daemon, "ana");

    ana.propfind("/file/", "0", "").await.is(207);
    let listing = ana.propfind("/file/", "1", "").await;
    listing.is(403).says("file:list");
}

#[tokio::test]
async fn infinite_depth_is_refused() {
    let daemon = Daemon::start("");
    let dav = Dav::in_site(&daemon);

    let explicit = dav.propfind("/", "infinity", "").await;
    explicit.is(403).says("<D:propfind-finite-depth/>");
    dav.call("PROPFIND", "/").await.is(403);
}

#[tokio::test]
async fn odd_names_and_times_leave_the_xml_well_formed() {
    let daemon = Daemon::start("");
    daemon.put("a\u{1}<&\u{ffff}\n", "");
    let file = fs::File::open(daemon.path("a\u{1}<&\u{ffff}\n")).unwrap();
    let before_1970 = UNIX_EPOCH - Duration::from_secs(1);
    file.set_modified(before_1970).unwrap();

    let listing = Dav::in_site(&daemon).propfind("/", "1", "").await.is(207);
    assert_eq!(listing.texts("displayname")[1], "a\u{fffd}<&\u{fffd}\n");
    assert!(listing.texts("href")[1].ends_with("/a%01%3C%26%EF%BF%BF%0A"));
}

#[tokio::test]
async fn a_property_that_is_not_there_is_reported_as_missing() {
    let daemon = Daemon::start("");
    let body = asking_for("<resourcetype/><getcontentlength/><color xmlns='urn:a&amp;b'/>");

    let answer = Dav::in_site(&daemon).propfind("/", "0", &body).await;
    let statuses = answer.texts("status");
    assert_eq!(statuses, ["HTTP/1.1 200 OK", "HTTP/1.1 404 Not Found"]);
    answer.says("<D:getcontentlength></D:getcontentlength><color xmlns=\"urn:a&amp;b\"/>");
}

#[tokio::test]
async fn the_quota_properties_tell_of_the_callers_home() {
    let daemon = serve_team("limits.person_home = '100KB'");
    let ana = Dav::person(&daemon, "ana");
    ana.put("/home/a", &"x".repeat(30_000)).await.is(201);

    let body = asking_for("<quota-used-bytes/><quota-available-bytes/>");
    let answer = ana.propfind("/home", "0", &body).await.is(207);
    let number = |name| answer.texts(name)[0].parse::<u64>().unwrap();
    assert!(number("quota-used-bytes") >= 30_000);
    let total = number("quota-used-bytes") + number("quota-available-bytes");
    assert_eq!(total, 100_000);
}

#[tokio::test]
async fn xml_is_bounded_before_it_is_parsed() {
    let daemon = Daemon::start("");
    let dav = Dav::in_site(&daemon);
    let entity = "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>";

    for method in ["PROPFIND", "PROPPATCH", "LOCK"] {
        let send = async |body: &str| dav.send(method, "/", &[("Depth", "0")], body).await;
        send(&" ".repeat(17_000)).await.is(413).says("bytes");
        send(&"<a>".repeat(1000)).await.is(413).says("elements");
        send(entity).await.is(400).says("DOCTYPE");
        send("<\0a\0/\0>\0").await.is(415).says("UTF-8");
        send("<!-- no root -->").await.is(400);
    }
}

#[tokio::test]
async fn the_properties_of_windows_succeed_and_set_the_time() {
    let daemon = Daemon::start("");
    daemon.put("a", "");
    let body = setting(
        "<Z:Win32LastModifiedTime>Sun, 09 Sep 2001 01:46:40 GMT</Z:Win32LastModifiedTime>\
         <Z:Win32FileAttributes>00000020</Z:Win32FileAttributes>",
    );

    for path in ["/a", "/"] {
        let answer = Dav::in_site(&daemon)
            .send("PROPPATCH", path, &[], &body)
            .await;
        assert_eq!(answer.is(207).texts("status"), ["HTTP/1.1 200 OK"]);
    }
    assert_eq!(daemon.path("a").metadata().unwrap().mtime(), 1_000_000_000);
}

#[tokio::test]
async fn the_executable_bit_is_a_property() {
    let daemon = Daemon::start("");
    daemon.put("a", "");
    let dav = Dav::in_site(&daemon);
    let property = "<executable xmlns='http://apache.org/dav/props/'>T</executable>";

    let patch = setting(property);
    dav.send("PROPPATCH", "/a", &[], &patch).await.is(207);
    let mode = daemon.path("a").metadata().unwrap().permissions().mode();
    assert_ne!(mode & 0o100, 0);
    let answer = dav.propfind("/a", "0", &asking_for(property)).await;
    assert_eq!(answer.texts("executable"), ["T"]);
}

#[tokio::test]
async fn a_dead_property_is_refused_with_the_rest_of_its_patch() {
    let daemon = Daemon::start("");
    daemon.put("a", "");
    let body = setting("<lastmodified>5</lastmodified><color xmlns='urn:a'>red</color>");

    let answer = Dav::in_site(&daemon)
        .send("PROPPATCH", "/a", &[], &body)
        .await;
    let expected = ["HTTP/1.1 403 Forbidden", "HTTP/1.1 424 Failed Dependency"];
    assert_eq!(answer.is(207).texts("status"), expected);
    assert_ne!(daemon.path("a").metadata().unwrap().mtime(), 5);
}
