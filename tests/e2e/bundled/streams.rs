//! Large files and pages on `mem:` and `zip:`, and the rules that `home:` adds to an upload.

use std::io::{Cursor, Write};

use zip::CompressionMethod::{self, Deflated, Stored};
use zip::write::SimpleFileOptions;

use super::{SMALL_MEM_CONFIG, ZIP_CONFIG, archive};
use crate::support::*;

const MIB: usize = 1024 * 1024;

/// The size of a member that is past both `limits.resource` and a quarter of `limits.memory`.
const LARGE_MEMBER_BYTES: usize = 9 * MIB + 5;

const LARGE_MEMBER: &str = "zip:///a.zip/large";

/// Starts a daemon that holds no more than 1 MiB of a resource at once.
fn start(plugins: &str) -> Daemon {
    Daemon::start(&format!("limits.resource = '1MiB'\n{plugins}"))
}

/// Returns the status of a PUT by the operator.
async fn upload(daemon: &Daemon, uri: &str, content: Vec<u8>) -> u16 {
    let request = daemon.content("PUT", &daemon.token(), uri).body(content);
    request.send().await.unwrap().status().as_u16()
}

/// Returns the body of a GET of `range`, which is written as in the `Range` header.
async fn download(daemon: &Daemon, uri: &str, range: &str) -> reqwest::Result<Vec<u8>> {
    let request = daemon.content("GET", &daemon.token(), uri);
    let response = request.header("range", format!("bytes={range}")).send();
    Ok(response.await?.error_for_status()?.bytes().await?.into())
}

/// Returns the entries of `uri` from pages of one entry each.
async fn entries_by_page(client: &Client, uri: &str) -> Vec<Value> {
    let mut entries = Vec::new();
    let mut page = json!({ "limit": 1 });
    loop {
        let params = json!({ "uri": uri, "_meta": { "alcove.page": page } });
        let answer = client.call("resourceList", params).await.unwrap();
        entries.extend_from_slice(answer["entries"].as_array().unwrap());

        page["cursor"] = answer["_meta"]["alcove.next"].clone();
        if page["cursor"].is_null() {
            return entries;
        }
    }
}

/// Returns an archive with `content` as its member `large`, between two small members.
fn large_archive(method: CompressionMethod, content: &[u8]) -> Vec<u8> {
    let options = SimpleFileOptions::default().compression_method(method);
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [("before", &b"1"[..]), ("large", content), ("after", b"2")] {
        zip.start_file(name, options).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[tokio::test]
async fn mem_keeps_a_file_of_more_than_half_its_memory() {
    let daemon = start("plugins = [{ source = 'builtin:mem', limits.memory = '32MiB' }]");
    let content = pattern(20 * MIB);

    assert_eq!(upload(&daemon, "mem:///f", content.clone()).await, 204);

    assert!(download(&daemon, "mem:///f", "0-").await.unwrap() == content);
    let middle = download(&daemon, "mem:///f", "3000000-5000000").await;
    assert!(middle.unwrap() == content[3_000_000..=5_000_000]);
}

#[tokio::test]
async fn mem_refuses_an_endless_upload_and_frees_it() {
    let daemon = start(SMALL_MEM_CONFIG);
    let client = daemon.operator().await;
    client.write("mem:///kept", "x").await.unwrap();

    // With no size announced, only a chunk can be refused. The refusal may cut the connection.
    let chunks = (0..64).map(|_| Ok::<_, std::io::Error>(vec![0; MIB]));
    let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
    let request = daemon.content("PUT", &daemon.token(), "mem:///endless");
    if let Ok(response) = request.body(body).send().await {
        assert_has(&response.text().await.unwrap(), "full");
    }

    assert_eq!(client.list("mem:///").await.unwrap(), ["kept"]);
    assert_eq!(upload(&daemon, "mem:///f", pattern(2 * MIB)).await, 204);
}

#[tokio::test]
async fn mem_frees_an_upload_whose_client_hangs_up() {
    let daemon = start(SMALL_MEM_CONFIG);
    let token = daemon.token();
    let content = pattern(2 * MIB);

    // Two such files never fit at once, so this is refused while the first is held.
    let fits = async || {
        let request = daemon.begin_upload(&token, "mem:///g", 2 * MIB, &["Expect: 100-continue"]);
        request.await.status().await == 100
    };
    let announced = content.len() + 1;
    let mut first = daemon
        .begin_upload(&token, "mem:///f", announced, &[])
        .await;
    first.send(&content).await;
    eventually("the draft takes room", async || !fits().await).await;

    drop(first);

    eventually("the draft is freed", fits).await;
    let client = daemon.operator().await;
    assert!(client.list("mem:///").await.unwrap().is_empty());
}

#[tokio::test]
async fn mem_lists_the_attributes_of_an_upload() {
    let daemon = start(SMALL_MEM_CONFIG);
    let request = daemon
        .content("PUT", &daemon.token(), "mem:///run")
        .header("alcove-modified-ms", "1234")
        .header("alcove-executable", "true");
    assert_eq!(request.body("abc").send().await.unwrap().status(), 204);

    let client = daemon.operator().await;
    let entries = entries_by_page(&client, "mem:///").await;
    assert_eq!(entries[0]["size"], 3);
    assert_eq!(entries[0]["modifiedMs"], 1234);
    assert_eq!(entries[0]["executable"], true);
    let resolved = client.resolve("mem:///run").await.unwrap();
    assert_eq!(resolved["_meta"]["alcove.executable"], true);
}

#[tokio::test]
async fn home_makes_no_folder_for_an_upload() {
    let daemon = start("plugins = [{ source = 'builtin:home', allow.caller_home = true }]");
    let client = daemon.operator().await;
    client.write("home:///file", "").await.unwrap();

    assert_eq!(upload(&daemon, "home:///none/f", pattern(1)).await, 404);
    assert_eq!(upload(&daemon, "home:///file/f", pattern(1)).await, 404);

    assert_eq!(client.list("home:///").await.unwrap(), ["file"]);
}

#[tokio::test]
async fn zip_serves_any_range_of_a_large_member() {
    let daemon = start(ZIP_CONFIG);
    let content = pattern(LARGE_MEMBER_BYTES);

    for method in [Stored, Deflated] {
        daemon.put("a.zip", large_archive(method, &content));

        assert!(download(&daemon, LARGE_MEMBER, "0-").await.unwrap() == content);
        // These go on from a read that was kept, then back before it, then past the end.
        for (first, last) in [
            (5 * MIB, 7 * MIB),
            (8 * MIB, 8 * MIB),
            (1, 9),
            (9 * MIB, 10 * MIB),
        ] {
            let part = download(&daemon, LARGE_MEMBER, &format!("{first}-{last}")).await;
            let end = content.len().min(last + 1);
            assert!(part.unwrap() == content[first..end], "{method} {first}");
        }
    }
}

#[tokio::test]
async fn zip_does_not_go_on_with_a_read_of_a_replaced_archive() {
    let daemon = start(ZIP_CONFIG);
    daemon.put("a.zip", large_archive(Deflated, &vec![1; 2 * MIB]));
    assert_eq!(download(&daemon, LARGE_MEMBER, "0-0").await.unwrap(), [1]);

    daemon.put("next", large_archive(Deflated, &vec![2; 3 * MIB]));
    std::fs::rename(daemon.path("next"), daemon.path("a.zip")).unwrap();

    assert_eq!(download(&daemon, LARGE_MEMBER, "1-1").await.unwrap(), [2]);
}

#[tokio::test]
async fn zip_breaks_off_a_large_member_with_a_false_checksum() {
    let daemon = start(ZIP_CONFIG);
    let content = pattern(2 * MIB);
    let mut bytes = large_archive(Deflated, &content);

    // The index is at the end of the archive, and has the last copy of the checksum.
    let mut zip = zip::ZipArchive::new(Cursor::new(&bytes)).unwrap();
    let checksum = zip.by_name("large").unwrap().crc32().to_le_bytes();
    let at = bytes.windows(4).rposition(|window| window == checksum);
    bytes[at.unwrap()] ^= 1;
    daemon.put("a.zip", bytes);

    assert_eq!(
        download(&daemon, LARGE_MEMBER, "0-1").await.unwrap(),
        [0, 1]
    );
    assert!(download(&daemon, LARGE_MEMBER, "0-").await.is_err());
}

#[tokio::test]
async fn zip_lists_archives_and_members_in_pages() {
    let daemon = start(ZIP_CONFIG);
    let client = daemon.operator().await;
    let bytes = archive(&[("d/x", b""), ("d.txt", b"abc"), ("e", b"")]);
    daemon.put("a.zip", &bytes);
    daemon.put("b.zip", &bytes);
    let names = |entries: &[Value]| -> Vec<Value> {
        entries.iter().map(|entry| entry["name"].clone()).collect()
    };

    let archives = entries_by_page(&client, "zip:///").await;
    assert_eq!(names(&archives), ["a.zip", "b.zip"]);

    let members = entries_by_page(&client, "zip:///a.zip").await;
    assert_eq!(names(&members), ["d", "d.txt", "e"]);
    let resolved = client.resolve("zip:///a.zip/d.txt").await.unwrap();
    assert_eq!(members[1]["size"], 3);
    assert_eq!(members[1]["etag"], resolved["etag"]);
}
