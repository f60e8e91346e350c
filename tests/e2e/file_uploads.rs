//! Tests of uploads to `file:`. `kills.rs` has those in which the daemon dies.
//!
//! Large contents are compared with `assert!`, since a failed `assert_eq!` would print them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::support::*;

/// The size of a body that goes through a spool. Half of it is enough to start one.
const LARGE: usize = (2 << 20) + 5;

/// The sizes of a body that is written from memory, and of one that is spooled.
const SIZES: [usize; 2] = [100, LARGE];

/// Uploads `size` bytes to the file `name`, and returns the status.
async fn upload(daemon: &Daemon, name: &str, size: usize) -> u16 {
    let request = daemon.content("PUT", &daemon.token(), &daemon.uri(name));
    let response = request.body(pattern(size)).send().await.unwrap();
    response.status().as_u16()
}

/// Returns the status with which an upload is refused before any of its body has been sent.
async fn refusal(daemon: &Daemon, name: &str, headers: &[&str]) -> u16 {
    let token = daemon.token();
    let uri = daemon.uri(name);
    let upload = daemon.begin_upload(&token, &uri, LARGE, headers).await;
    upload.status().await
}

/// Sends half of a large upload, and waits until the daemon spools it.
async fn begin(daemon: &Daemon, name: &str, headers: &[&str]) -> OpenUpload {
    let token = daemon.token();
    let uri = daemon.uri(name);
    let mut upload = daemon.begin_upload(&token, &uri, LARGE, headers).await;
    upload.send(&pattern(LARGE)[..LARGE / 2]).await;
    eventually("the upload is spooled", async || has_spool(daemon)).await;
    upload
}

/// Sends the rest of an upload from [`begin`], and returns the status.
async fn finish(mut upload: OpenUpload) -> u16 {
    upload.send(&pattern(LARGE)[LARGE / 2..]).await;
    upload.status().await
}

/// Returns whether the daemon has a file of the site open that has no name.
pub fn has_spool(daemon: &Daemon) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
    descriptors
        .flat_map(|descriptor| fs::read_link(descriptor?.path()))
        .any(|path| path.starts_with(daemon.root()) && path.to_string_lossy().contains("/#"))
}

#[track_caller]
fn assert_uploaded(site: &Site, name: &str, size: usize) {
    assert!(fs::read(site.path(name)).unwrap() == pattern(size));
}

fn set_mode(site: &Site, name: &str, mode: u32) {
    fs::set_permissions(site.path(name), Permissions::from_mode(mode)).unwrap();
}

fn mode_of(site: &Site, name: &str) -> u32 {
    site.path(name).metadata().unwrap().mode() & 0o777
}

#[tokio::test]
async fn a_body_of_any_size_becomes_a_file_like_a_written_one() {
    const CHUNK: usize = 256 * 1024;
    let daemon = Daemon::start("limits.resource = '1KiB'");
    let client = daemon.operator().await;
    client.write(&daemon.uri("written"), "").await.unwrap();

    for size in [0, 2000, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, 17 << 20] {
        assert_eq!(upload(&daemon, "f", size).await, 204);
        assert_uploaded(&daemon, "f", size);
        assert_eq!(mode_of(&daemon, "f"), mode_of(&daemon, "written"));
        fs::remove_file(daemon.path("f")).unwrap();
    }
    assert_eq!(daemon.run("ls -A"), "written\n");
}

#[tokio::test]
async fn an_overwrite_keeps_the_file_with_its_mode_and_its_links() {
    let daemon = Daemon::start("");
    daemon.put("f", "old");
    set_mode(&daemon, "f", 0o750);
    fs::hard_link(daemon.path("f"), daemon.path("twin")).unwrap();

    for size in [9 << 20, LARGE, 100] {
        assert_eq!(upload(&daemon, "f", size).await, 204);
        assert_uploaded(&daemon, "twin", size);
        assert_eq!(mode_of(&daemon, "f"), 0o750);
        assert_eq!(daemon.run("ls -A"), "f\ntwin\n");
        assert_eq!(daemon.run("ls -A ../own/data/journal"), "");
    }
}

#[tokio::test]
async fn the_etag_of_an_upload_lets_just_one_more_through() {
    let daemon = Daemon::start("");
    let token = daemon.token();

    for size in SIZES {
        let uri = daemon.uri(&size.to_string());
        let put = || daemon.content("PUT", &token, &uri).body(pattern(size));
        let mut etag = put().send().await.unwrap().headers()["etag"].clone();

        for _ in 0..2 {
            let next = put().header("If-Match", &etag).send().await.unwrap();
            assert_eq!(next.status(), 204);
            let stale = format!("If-Match: {}", etag.to_str().unwrap());
            assert_eq!(refusal(&daemon, &size.to_string(), &[&stale]).await, 412);
            etag = next.headers()["etag"].clone();
        }
    }
}

#[tokio::test]
async fn what_a_write_refuses_is_refused_before_the_body() {
    let daemon = Site::new().serve_unshared(UNSHARE_UNPRIVILEGED, "mkdir -m 555 closed");
    daemon.run("mkfifo fifo");
    daemon.put("f", "old");
    daemon.link("link", "f");
    daemon.put("read-only", "old");
    set_mode(&daemon, "read-only", 0o444);

    for name in ["fifo", "link", "read-only", "closed/new"] {
        assert_eq!(refusal(&daemon, name, &[]).await, 403, "{name}");
    }
    assert_eq!(refusal(&daemon, "f", &["If-None-Match: *"]).await, 412);
    assert!(matches!(refusal(&daemon, "none/f", &[]).await, 404 | 409));
    assert_eq!(daemon.text("f"), "old");
}

#[tokio::test]
async fn a_writable_file_in_a_read_only_directory_is_overwritten() {
    let site = Site::new();
    site.put("closed/f", "old");
    let daemon = site.serve_unshared(UNSHARE_UNPRIVILEGED, "chmod 555 closed");

    for size in SIZES {
        assert_eq!(upload(&daemon, "closed/f", size).await, 204);
        assert_uploaded(&daemon, "closed/f", size);
    }
    assert_eq!(daemon.run("ls -A ../own/data/journal"), "");
    set_mode(&daemon, "closed", 0o755);
}

#[tokio::test]
async fn an_abandoned_upload_leaves_nothing() {
    let daemon = Daemon::start("");
    daemon.put("old", "old");

    for name in ["old", "new"] {
        drop(begin(&daemon, name, &[]).await);
        eventually("the spool has gone", async || !has_spool(&daemon)).await;
    }

    assert_eq!(daemon.run("ls -A"), "old\n");
    assert_eq!(daemon.text("old"), "old");
}

#[tokio::test]
async fn an_upload_under_way_holds_no_lock_and_checks_its_condition_again() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let uri = daemon.put("f", "old");
    let head = daemon.content("HEAD", &daemon.token(), &uri).send().await;
    let etag = head.unwrap().headers()["etag"].clone();
    let if_match = format!("If-Match: {}", etag.to_str().unwrap());

    for (name, condition) in [("f", &*if_match), ("new", "If-None-Match: *")] {
        let upload = begin(&daemon, name, &[condition]).await;
        client.write(&daemon.uri(name), "first").await.unwrap();

        assert_eq!(finish(upload).await, 412);
        assert_eq!(daemon.text(name), "first");
    }
    assert_eq!(daemon.run("ls -A"), "f\nnew\n");
}

#[tokio::test]
async fn a_file_that_appears_meanwhile_is_overwritten() {
    let daemon = Daemon::start("");
    let upload = begin(&daemon, "f", &[]).await;
    daemon.put("f", "first");
    set_mode(&daemon, "f", 0o640);

    assert_eq!(finish(upload).await, 204);
    assert_uploaded(&daemon, "f", LARGE);
    assert_eq!(mode_of(&daemon, "f"), 0o640);
}

#[tokio::test]
async fn a_file_that_goes_meanwhile_is_made_anew() {
    let daemon = Daemon::start("");
    daemon.put("f", "old");
    let usual_mode = mode_of(&daemon, "f");
    let upload = begin(&daemon, "f", &[]).await;
    fs::remove_file(daemon.path("f")).unwrap();

    assert_eq!(finish(upload).await, 204);
    assert_uploaded(&daemon, "f", LARGE);
    assert_eq!(mode_of(&daemon, "f"), usual_mode);
}

#[tokio::test]
async fn an_upload_fails_if_its_directory_is_renamed_or_removed() {
    let daemon = Daemon::start("");

    for command in ["mv d away", "rmdir d"] {
        daemon.run("mkdir d");
        let upload = begin(&daemon, "d/f", &[]).await;
        daemon.run(command);

        assert!(matches!(finish(upload).await, 404 | 409));
        assert_eq!(daemon.run("find ."), ".\n./away\n");
    }
}

#[tokio::test]
async fn an_upload_follows_its_path_to_another_filesystem() {
    let daemon = Daemon::start("");
    let other_filesystem = tempfile::tempdir_in("/dev/shm").unwrap();
    fs::write(other_filesystem.path().join("old"), "old").unwrap();

    for name in ["d/old", "d/new"] {
        daemon.run("mkdir d");
        let upload = begin(&daemon, name, &[]).await;
        daemon.run("rmdir d");
        daemon.link("d", other_filesystem.path());

        assert_eq!(finish(upload).await, 204);
        assert_uploaded(&daemon, name, LARGE);
        daemon.run("rm d");
    }
    assert_eq!(fs::read_dir(other_filesystem.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn a_disk_with_room_for_the_spool_alone_keeps_the_old_content() {
    let prelude = "mkdir small && mount -t tmpfs -o size=3m none small && printf old > small/f";
    let daemon = Site::new().serve_unshared(UNSHARE_MOUNTS, prelude);
    let client = daemon.operator().await;

    assert_eq!(upload(&daemon, "small/f", LARGE).await, 507);

    assert_eq!(client.read(&daemon.uri("small/f")).await.unwrap(), "old");
    // This fits only if the failure gave back the space that it took.
    assert_eq!(upload(&daemon, "small/new", LARGE).await, 204);
}

#[tokio::test]
async fn a_watch_hears_of_the_file_and_not_of_its_spool() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let mut watch = client.watch(&daemon.uri("")).await;

    assert_eq!(upload(&daemon, "f", LARGE).await, 204);

    assert_eq!(watch.until(&["added f"]).await, ["added f"]);
}
