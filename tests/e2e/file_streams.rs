//! Tests of downloads from `file:`, and of files that are larger than `limits.resource`.
//!
//! Large contents are compared with `assert!`, since a failed `assert_eq!` would print them.

use std::fs::{self, File, Permissions};
use std::io::{self, Write as _};
use std::os::unix::fs::{FileExt, PermissionsExt};

use alcove::{ErrorKind, Files, Host, Reader, Reason, Session, Write, WriteMode};
use tokio::io::AsyncReadExt;

use crate::support::*;

/// The size of a file that is streamed in several chunks.
const LARGE: usize = 1 << 20;

async fn session() -> Session {
    let host = Host::builder().files(Files::new()).build().await.unwrap();
    host.operator()
}

async fn read_all(mut reader: Reader) -> io::Result<Vec<u8>> {
    let mut data = Vec::new();
    reader.read_to_end(&mut data).await?;
    Ok(data)
}

/// The download of the large file `f`, which has been opened but not read.
struct OpenDownload {
    site: Site,
    session: Session,
    reader: Reader,
}

impl OpenDownload {
    async fn new() -> Self {
        let site = Site::new();
        let session = session().await;
        let uri = site.put("f", pattern(LARGE));
        let reader = session.open(&uri, ..).await.unwrap();
        Self {
            site,
            session,
            reader,
        }
    }

    /// Opens the file to write, as another program would.
    fn file(&self) -> File {
        let path = self.site.path("f");
        File::options().write(true).open(path).unwrap()
    }

    async fn write(&self, write: Write) {
        let uri = self.site.uri("f");
        self.session.write(&uri, write).await.unwrap();
    }

    async fn assert_gives_the_old_content(self) {
        assert!(read_all(self.reader).await.unwrap() == pattern(LARGE));
    }

    async fn assert_fails(self) {
        let result = read_all(self.reader).await;
        let error = result.map(|data| data.len()).unwrap_err();
        assert_has(&error.to_string(), "while it was read");
    }
}

/// Returns a longer content that differs from the old only in its middle.
fn longer_with_the_same_ends() -> Vec<u8> {
    let mut content = pattern(2 * LARGE);
    content[LARGE / 2] ^= 1;
    content
}

#[tokio::test]
async fn a_range_comes_with_the_etag_of_a_resolve() {
    let site = Site::new();
    let session = session().await;

    for size in [100, LARGE] {
        let content = pattern(size);
        let uri = site.put("f", &content);
        // The first read of a small file takes a thread, and the second does not.
        for _ in 0..2 {
            let reader = session.open(&uri, 7..size as u64 - 3).await.unwrap();
            let resolved = session.resolve(&uri, true).await.unwrap();
            assert_eq!(reader.metadata().etag, resolved.etag);
            assert_eq!(reader.metadata().size, Some(size as u64));
            assert!(read_all(reader).await.unwrap() == content[7..size - 3]);
        }
    }
}

#[tokio::test]
async fn a_file_whose_size_lies_is_read_whole_and_has_no_etag() {
    let session = session().await;

    for path in ["/proc/version", "/sys/devices/system/cpu/possible"] {
        let content = fs::read(path).unwrap();
        let reader = session.open(path, ..).await.unwrap();
        assert_eq!(reader.metadata().size, Some(content.len() as u64));
        assert_eq!(reader.metadata().etag, None);
        assert_eq!(read_all(reader).await.unwrap(), content);
    }
}

#[tokio::test]
async fn only_a_regular_file_is_downloaded() {
    let site = Site::new();
    let session = session().await;
    site.run("mkfifo fifo");
    let refusal = async |uri: &str| session.open(uri, ..).await.err().unwrap();

    assert_eq!(refusal(&site.uri("fifo")).await.kind(), ErrorKind::Denied);
    assert_eq!(refusal("/dev/zero").await.kind(), ErrorKind::Denied);
    let of_directory = refusal(&site.uri("")).await;
    assert_eq!(of_directory.kind(), ErrorKind::NotFound);
    assert_eq!(of_directory.reason(), Some(Reason::IsDirectory));
}

#[tokio::test]
async fn a_write_does_not_wait_for_a_download_and_fails_it() {
    let download = OpenDownload::new().await;
    download
        .write(Write::new(longer_with_the_same_ends()))
        .await;
    download.assert_fails().await;
}

#[tokio::test]
async fn an_upload_fails_a_download() {
    let download = OpenDownload::new().await;
    let uri = download.site.uri("f");
    let content = longer_with_the_same_ends();
    let session = &download.session;
    let upload = session.write_from(&uri, &content[..], Write::default());
    upload.await.unwrap();
    download.assert_fails().await;
}

#[tokio::test]
async fn a_copy_over_the_file_fails_a_download() {
    let download = OpenDownload::new().await;
    let source = download.site.put("source", longer_with_the_same_ends());
    let uri = download.site.uri("f");
    download.session.copy(&source, &uri, false).await.unwrap();
    download.assert_fails().await;
}

#[tokio::test]
async fn another_programs_write_fails_a_download_even_with_the_time_set_back() {
    let download = OpenDownload::new().await;
    let file = download.file();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(b"new", LARGE as u64 / 2).unwrap();
    file.set_modified(modified).unwrap();
    download.assert_fails().await;
}

#[tokio::test]
async fn another_programs_longer_or_shorter_content_fails_a_download() {
    for size in [2 * LARGE, LARGE / 2] {
        let download = OpenDownload::new().await;
        download.site.put("f", vec![b'n'; size]);
        download.assert_fails().await;
    }
}

#[tokio::test]
async fn a_log_that_grows_is_downloaded_up_to_its_size_at_the_start() {
    let download = OpenDownload::new().await;
    let append = Write::new("ours").splice(WriteMode::Append, 0);
    download.write(append).await;
    let log = File::options().append(true).open(download.site.path("f"));
    log.unwrap().write_all(b"theirs").unwrap();
    download.assert_gives_the_old_content().await;
}

#[tokio::test]
async fn a_download_outlives_a_change_of_name_or_mode() {
    let changes: [fn(&Site) -> io::Result<()>; 4] = [
        |site| fs::remove_file(site.path("f")),
        |site| fs::rename(site.path("f"), site.path("rotated")),
        |site| fs::rename(site.path("saved"), site.path("f")),
        |site| fs::set_permissions(site.path("f"), Permissions::from_mode(0o400)),
    ];
    for change in changes {
        let download = OpenDownload::new().await;
        download.site.put("saved", "new");
        change(&download.site).unwrap();
        download.assert_gives_the_old_content().await;
    }
}

#[tokio::test]
async fn a_file_past_the_limit_is_appended_to_cut_copied_moved_and_downloaded() {
    let daemon = Daemon::start("limits.resource = '1KiB'");
    let client = daemon.operator().await;
    let log = daemon.put("log", "x".repeat(5000));
    let copy = daemon.uri("copy");
    let moved = daemon.uri("moved");

    for (text, options) in [
        ("cut", json!({ "position": 4000 })),
        ("end", json!({ "mode": "append" })),
        ("-", json!({ "mode": "insert", "position": 4003 })),
    ] {
        client.write_with(&log, text, options).await.unwrap();
    }
    client.copy(&log, &copy).await.unwrap();
    client.rename(&copy, &moved).await.unwrap();

    let response = daemon.content("GET", &daemon.token(), &moved).send().await;
    let text = response.unwrap().text().await.unwrap();
    assert_eq!(text, "x".repeat(4000) + "cut-end");
}

#[tokio::test]
async fn an_insertion_that_would_move_more_than_the_limit_is_refused() {
    let daemon = Daemon::start("limits.resource = '1KiB'");
    let client = daemon.operator().await;
    let old = "x".repeat(5000);
    let log = daemon.put("log", &old);

    let insert = json!({ "mode": "insert" });
    let result = client.write_with(&log, "first", insert).await;

    result.fails(INVALID, "5000 bytes would have to move");
    assert_eq!(daemon.text("log"), old);
}

#[tokio::test]
async fn the_copy_of_a_file_with_no_size_is_refused_at_the_limit_and_not_cut() {
    let daemon = Daemon::start("limits.resource = '100B'");
    let client = daemon.operator().await;

    let result = client.copy("/proc/meminfo", &daemon.uri("copy")).await;

    result.fails(FAILED, "limits.resource");
    assert_eq!(daemon.run("ls -A"), "");
}

#[tokio::test]
async fn a_person_streams_none_of_the_daemons_own_files() {
    let users = json!({ "users": [{ "id": "ana", "roles": ["admin"] }] });
    let daemon = Daemon::with_users(users, "");
    let ana = daemon.person("ana").await;
    let token = daemon.token();
    let token_path = daemon.daemon_path("data/token");
    fs::hard_link(&token_path, daemon.path("twin")).unwrap();

    for uri in [
        format!("file://{}", token_path.display()),
        daemon.uri("twin"),
        daemon.link("folder", daemon.daemon_path("data")) + "/token",
    ] {
        for request in [
            daemon.content("GET", "ana", &uri),
            daemon.content("PUT", "ana", &uri).body("new"),
        ] {
            assert_eq!(request.send().await.unwrap().status(), 403, "{uri}");
        }
        for attributes in [json!({ "modifiedMs": 0 }), json!({})] {
            let params = merged(json!({ "uri": uri }), attributes);
            let result = ana.call("alcove/setAttributes", params).await;
            result.fails(DENIED, "own files");
        }
    }
    assert_eq!(daemon.token(), token);
}
