//! What `file:` leaves behind when the daemon is killed in the middle of a change.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Instant;

use rustix::process::Signal;

use crate::support::*;

const SIZE: usize = 32 << 20;
/// A busy machine can let a change finish before the kill lands, so a test tries again.
const MAX_ROUNDS: usize = 40;

/// Sends the call, and kills the daemon as soon as `has_begun`.
async fn kill_during(daemon: Daemon, method: &str, params: Value, has_begun: impl Fn() -> bool) {
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "killer").await;
    raw.request(1, method, params).await;
    let began = Instant::now();
    while !has_begun() {
        assert!(began.elapsed() < PATIENCE, "{method} never began");
        std::thread::yield_now();
    }
    daemon.signal(Signal::KILL);
}

fn old_content() -> Vec<u8> {
    b"0123456789abcde".repeat(SIZE / 15)
}

/// Leaves the file `f` with neither its old content nor `new`, and no daemon running.
async fn tear(site: &Site, method: &str, params: Value, new: &[u8]) {
    let old = old_content();
    for _ in 0..MAX_ROUNDS {
        site.put("f", &old);
        let file = File::open(site.path("f")).unwrap();
        let has_begun = || {
            let mut first = [0];
            file.read_at(&mut first, 0).unwrap();
            first[0] != old[0]
        };
        kill_during(site.serve(&[]), method, params.clone(), has_begun).await;
        if fs::read(site.path("f")).unwrap() != new {
            return;
        }
        // This clears the journal for the next round.
        drop(site.serve(&[]));
    }
    panic!("no kill landed in the middle of {method}");
}

async fn assert_finished_at_the_next_start(site: &Site, method: &str, params: Value, new: &[u8]) {
    site.put("f", "");
    fs::set_permissions(site.path("f"), Permissions::from_mode(0o640)).unwrap();
    fs::hard_link(site.path("f"), site.path("twin")).unwrap();
    tear(site, method, params, new).await;

    let _daemon = site.serve(&[]);
    assert!(
        fs::read(site.path("twin")).unwrap() == new,
        "the file holds neither the old content nor the new"
    );
    let file = fs::metadata(site.path("f")).unwrap();
    assert_eq!((file.mode() & 0o777, file.nlink()), (0o640, 2));
    assert_eq!(names_in(&site.own("data/journal")), [""; 0]);
}

fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

fn insert_at_the_start(site: &Site) -> (Value, Vec<u8>) {
    let inserted = "SIXTEEN NEW ONES";
    let params =
        json!({ "uri": site.uri("f"), "data": inserted, "encoding": "utf-8", "mode": "insert" });
    (params, [inserted.as_bytes(), &old_content()].concat())
}

#[tokio::test]
async fn an_overwrite_is_finished() {
    let site = Site::new();
    let new = "n".repeat(SIZE - 5000);
    let params = json!({ "uri": site.uri("f"), "data": new, "encoding": "utf-8" });
    assert_finished_at_the_next_start(&site, "resourceWrite", params, new.as_bytes()).await;
}

#[tokio::test]
async fn an_insert_is_finished() {
    let site = Site::new();
    let (params, new) = insert_at_the_start(&site);
    assert_finished_at_the_next_start(&site, "resourceWrite", params, &new).await;
}

#[tokio::test]
async fn a_copy_over_a_file_is_finished() {
    let site = Site::new();
    let new = vec![b'n'; SIZE + 5000];
    let params = json!({ "source": site.put("source", &new), "destination": site.uri("f") });
    assert_finished_at_the_next_start(&site, "resourceCopy", params, &new).await;
}

#[tokio::test]
async fn what_was_written_after_the_kill_is_not_overwritten() {
    let site = Site::new();
    let (params, new) = insert_at_the_start(&site);
    tear(&site, "resourceWrite", params, &new).await;
    File::options()
        .write(true)
        .open(site.path("f"))
        .unwrap()
        .write_all_at(b"by hand", 70_000)
        .unwrap();
    let edited = fs::read(site.path("f")).unwrap();

    let daemon = site.serve(&[]);
    assert_has(&daemon.logged("left as it is").await, "has changed since");
    assert!(fs::read(site.path("f")).unwrap() == edited);
}

/// Kills the call once it has made something in the empty `directory`, where it is to make `new`.
async fn assert_whole_or_absent(site: &Site, method: &str, source: &str, directory: &Path) {
    let params = json!({ "source": site.uri(source), "destination": format!("file://{}/new", directory.display()) });
    for _ in 0..MAX_ROUNDS {
        site.put("tree/large", old_content());
        kill_during(site.serve(&[]), method, params.clone(), || {
            !names_in(directory).is_empty()
        })
        .await;

        drop(site.serve(&[]));
        if names_in(directory).is_empty() {
            assert!(fs::read(site.path("tree/large")).unwrap() == old_content());
            return;
        }
        assert_eq!(names_in(directory), ["new"]);
        let made = directory.join(if source == "tree" { "new/large" } else { "new" });
        assert!(
            fs::read(&made).is_ok_and(|content| content == old_content()),
            "{made:?} is not whole"
        );
        fs::remove_dir_all(directory).unwrap();
        fs::create_dir(directory).unwrap();
    }
    panic!("no kill landed in the middle of {method}");
}

#[tokio::test]
async fn a_copy_leaves_no_short_file_and_no_draft() {
    let site = Site::new();
    fs::create_dir(site.path("copies")).unwrap();
    for source in ["tree/large", "tree"] {
        assert_whole_or_absent(&site, "resourceCopy", source, &site.path("copies")).await;
    }
}

#[tokio::test]
async fn a_move_between_filesystems_leaves_no_draft() {
    let site = Site::new();
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    assert_whole_or_absent(&site, "resourceMove", "tree", elsewhere.path()).await;
}

#[tokio::test]
async fn a_write_to_a_home_leaves_no_draft() {
    let site = Site::new();
    site.configure("plugins = [{ source = 'builtin:home', allow.caller_home = true }]");
    let params =
        json!({ "uri": "home:///large", "data": "x".repeat(SIZE / 2), "encoding": "utf-8" });
    let drafts = site.own("data/homes/.drafts");
    for _ in 0..MAX_ROUNDS {
        let written = site.own("data/homes/operator/home/large");
        let _ = fs::remove_file(&written);
        let has_begun = || !names_in(&drafts).is_empty() || written.exists();
        kill_during(site.serve(&[]), "resourceWrite", params.clone(), has_begun).await;
        if !names_in(&drafts).is_empty() {
            let _daemon = site.serve(&[]);
            assert_eq!(names_in(&drafts), [""; 0]);
            assert!(!written.exists());
            return;
        }
    }
    panic!("no kill landed in the middle of the write");
}

#[tokio::test]
async fn a_file_that_is_missing_at_one_start_is_finished_at_the_next() {
    let site = Site::new();
    let (params, new) = insert_at_the_start(&site);
    tear(&site, "resourceWrite", params, &new).await;
    fs::rename(site.path("f"), site.path("away")).unwrap();
    site.serve(&[])
        .logged("tried again at the next start")
        .await;

    fs::rename(site.path("away"), site.path("f")).unwrap();
    let _daemon = site.serve(&[]);
    assert!(fs::read(site.path("f")).unwrap() == new);
}
