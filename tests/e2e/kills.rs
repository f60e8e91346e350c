//! Tests of what `file:` leaves behind when the daemon is killed in the middle of a change.
//!
//! Large contents are compared with `assert!`, since a failed `assert_eq!` would print them.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Instant;

use rustix::process::Signal;

use crate::file_uploads::has_spool;
use crate::support::*;

/// The rough size of a test file, which is large so that a kill can land while it is written.
const FILE_SIZE: usize = 32 << 20;

/// The number of tries that a test makes. A busy machine can let a change finish before the kill
/// lands.
const MAX_ROUNDS: usize = 40;

/// The listing of an empty directory.
const NO_NAMES: [&str; 0] = [];

/// A call that changes the file `f`.
struct FileChange {
    method: &'static str,
    params: Value,
    /// What `f` holds once the change is complete.
    new_content: Vec<u8>,
}

/// Returns what a test file holds before it is changed.
fn old_content() -> Vec<u8> {
    const PATTERN: &[u8] = b"0123456789abcde";
    PATTERN.repeat(FILE_SIZE / PATTERN.len())
}

fn names_in(directory: &Path) -> Vec<String> {
    fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

/// Returns a change that inserts a few bytes before the old content, which moves all of it.
fn insert_at_the_start(site: &Site) -> FileChange {
    let inserted = "SIXTEEN NEW ONES";
    FileChange {
        method: "resourceWrite",
        params: json!({
            "uri": site.uri("f"),
            "data": inserted,
            "encoding": "utf-8",
            "mode": "insert",
        }),
        new_content: [inserted.as_bytes(), &old_content()].concat(),
    }
}

/// Sends a call, and kills the daemon as soon as `has_begun` returns true.
async fn kill_during(daemon: Daemon, method: &str, params: Value, has_begun: impl Fn() -> bool) {
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "killer").await;
    raw.request(1, method, params).await;
    kill_once(daemon, method, has_begun);
}

/// Kills the daemon as soon as `has_begun` returns true. `change` names what is waited for.
fn kill_once(daemon: Daemon, change: &str, has_begun: impl Fn() -> bool) {
    let sent_at = Instant::now();
    while !has_begun() {
        assert!(sent_at.elapsed() < TIMEOUT, "{change} never began");
        std::thread::yield_now();
    }
    daemon.signal(Signal::KILL);
}

/// Returns a check of whether the file `f` has stopped beginning with `old_byte`.
fn first_byte_differs(site: &Site, old_byte: u8) -> impl Fn() -> bool {
    let file = File::open(site.path("f")).unwrap();
    move || {
        let mut first_byte = [0];
        file.read_at(&mut first_byte, 0).unwrap();
        first_byte[0] != old_byte
    }
}

/// Kills a daemon in the middle of `change`. This leaves `f` with neither its old content nor its
/// new, and no daemon running.
async fn interrupt(site: &Site, change: &FileChange) {
    let method = change.method;
    let old = old_content();
    for _ in 0..MAX_ROUNDS {
        site.put("f", &old);
        let has_begun = first_byte_differs(site, old[0]);

        kill_during(site.serve(&[]), method, change.params.clone(), has_begun).await;
        if fs::read(site.path("f")).unwrap() != change.new_content {
            return;
        }

        // The kill came too late. Starting a daemon clears the journal for the next round.
        drop(site.serve(&[]));
    }
    panic!("no kill landed in the middle of {method}");
}

/// Interrupts `change`, and asserts that the next daemon finishes it in place, so that the file
/// keeps its permissions and its hard link.
async fn assert_finished_at_the_next_start(site: &Site, change: &FileChange) {
    site.put("f", "");
    fs::set_permissions(site.path("f"), Permissions::from_mode(0o640)).unwrap();
    fs::hard_link(site.path("f"), site.path("twin")).unwrap();
    interrupt(site, change).await;

    let _daemon = site.serve(&[]);

    assert!(
        fs::read(site.path("twin")).unwrap() == change.new_content,
        "the file holds neither the old content nor the new"
    );
    let metadata = fs::metadata(site.path("f")).unwrap();
    assert_eq!(metadata.mode() & 0o777, 0o640);
    assert_eq!(metadata.nlink(), 2);
    assert_eq!(names_in(&site.daemon_path("data/journal")), NO_NAMES);
}

#[tokio::test]
async fn an_overwrite_is_finished() {
    let site = Site::new();
    let shorter = "n".repeat(FILE_SIZE - 5000);
    let overwrite = FileChange {
        method: "resourceWrite",
        params: json!({ "uri": site.uri("f"), "data": shorter, "encoding": "utf-8" }),
        new_content: shorter.into_bytes(),
    };

    assert_finished_at_the_next_start(&site, &overwrite).await;
}

#[tokio::test]
async fn an_insert_is_finished() {
    let site = Site::new();
    let insert = insert_at_the_start(&site);

    assert_finished_at_the_next_start(&site, &insert).await;
}

#[tokio::test]
async fn a_copy_over_a_file_is_finished() {
    let site = Site::new();
    let longer = vec![b'n'; FILE_SIZE + 5000];
    let source = site.put("source", &longer);
    let copy = FileChange {
        method: "resourceCopy",
        params: json!({ "source": source, "destination": site.uri("f") }),
        new_content: longer,
    };

    assert_finished_at_the_next_start(&site, &copy).await;
}

#[tokio::test]
async fn an_upload_that_is_still_arriving_leaves_nothing_even_before_the_next_start() {
    let daemon = Daemon::start("");
    let site = Site::clone(&daemon);
    let token = daemon.token();
    let uri = daemon.uri("f");
    let mut upload = daemon.begin_upload(&token, &uri, FILE_SIZE, &[]).await;
    upload.send(&pattern(1 << 20)).await;
    eventually("the upload is spooled", async || has_spool(&daemon)).await;

    drop(daemon);

    assert_eq!(names_in(&site.path("")), NO_NAMES);
}

#[tokio::test]
async fn an_upload_over_a_file_is_finished_and_its_draft_removed() {
    let site = Site::new();
    let uri = site.uri("f");
    let old = old_content();
    let new = vec![b'n'; FILE_SIZE - 5000];

    for _ in 0..MAX_ROUNDS {
        site.put("f", &old);
        let has_begun = first_byte_differs(&site, old[0]);
        let daemon = site.serve(&[]);
        let token = daemon.token();
        let mut upload = daemon.begin_upload(&token, &uri, new.len(), &[]).await;
        upload.send(&new).await;
        kill_once(daemon, "the overwrite", has_begun);
        let was_cut_off = fs::read(site.path("f")).unwrap() != new;

        let _daemon = site.serve(&[]);

        assert!(fs::read(site.path("f")).unwrap() == new);
        assert_eq!(names_in(&site.path("")), ["f"]);
        assert_eq!(names_in(&site.daemon_path("data/journal")), NO_NAMES);
        if was_cut_off {
            return;
        }
    }
    panic!("no kill landed in the middle of the overwrite");
}

#[tokio::test]
async fn what_was_written_after_the_kill_is_not_overwritten() {
    let site = Site::new();
    interrupt(&site, &insert_at_the_start(&site)).await;
    File::options()
        .write(true)
        .open(site.path("f"))
        .unwrap()
        .write_all_at(b"by hand", 70_000)
        .unwrap();
    let edited = fs::read(site.path("f")).unwrap();

    let daemon = site.serve(&[]);

    assert_has(
        &daemon.wait_for_log("left as it is").await,
        "has changed since",
    );
    assert!(fs::read(site.path("f")).unwrap() == edited);
}

/// Copies or moves `source` to `new` in the empty `directory`, and kills the daemon as soon as
/// anything appears there. Asserts that after a restart `new` is either complete or absent, and
/// that `directory` holds nothing else.
async fn assert_complete_or_absent(site: &Site, method: &str, source: &str, directory: &Path) {
    let params = json!({
        "source": site.uri(source),
        "destination": format!("file://{}/new", directory.display()),
    });
    let new_file = directory.join(if source == "tree" { "new/large" } else { "new" });

    for _ in 0..MAX_ROUNDS {
        site.put("tree/large", old_content());
        let has_begun = || !names_in(directory).is_empty();
        kill_during(site.serve(&[]), method, params.clone(), has_begun).await;

        // A daemon cleans up after a kill when it starts.
        drop(site.serve(&[]));
        if names_in(directory).is_empty() {
            assert!(fs::read(site.path("tree/large")).unwrap() == old_content());
            return;
        }

        // The kill came too late, so the destination must be complete.
        assert_eq!(names_in(directory), ["new"]);
        assert!(
            fs::read(&new_file).is_ok_and(|content| content == old_content()),
            "{new_file:?} is not whole"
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
        assert_complete_or_absent(&site, "resourceCopy", source, &site.path("copies")).await;
    }
}

#[tokio::test]
async fn a_move_between_filesystems_leaves_no_draft() {
    let site = Site::new();
    let other_filesystem = tempfile::tempdir_in("/dev/shm").unwrap();

    assert_complete_or_absent(&site, "resourceMove", "tree", other_filesystem.path()).await;
}

#[tokio::test]
async fn a_write_to_a_home_leaves_no_draft() {
    let site = Site::new();
    site.configure("plugins = [{ source = 'builtin:home', allow.caller_home = true }]");
    let params = json!({
        "uri": "home:///large",
        "data": "x".repeat(FILE_SIZE / 2),
        "encoding": "utf-8",
    });
    let drafts = site.daemon_path("data/homes/.drafts");
    let destination = site.daemon_path("data/homes/operator/home/large");

    for _ in 0..MAX_ROUNDS {
        let _ = fs::remove_file(&destination);
        let has_begun = || !names_in(&drafts).is_empty() || destination.exists();
        kill_during(site.serve(&[]), "resourceWrite", params.clone(), has_begun).await;
        if names_in(&drafts).is_empty() {
            // The kill came too late to leave a draft.
            continue;
        }

        let _daemon = site.serve(&[]);

        assert_eq!(names_in(&drafts), NO_NAMES);
        assert!(!destination.exists());
        return;
    }
    panic!("no kill landed in the middle of the write");
}

#[tokio::test]
async fn a_file_that_is_missing_at_one_start_is_finished_at_the_next() {
    let site = Site::new();
    let insert = insert_at_the_start(&site);
    interrupt(&site, &insert).await;

    fs::rename(site.path("f"), site.path("away")).unwrap();
    let first_daemon = site.serve(&[]);
    first_daemon
        .wait_for_log("tried again at the next start")
        .await;
    drop(first_daemon);

    fs::rename(site.path("away"), site.path("f")).unwrap();
    let _second_daemon = site.serve(&[]);

    assert!(fs::read(site.path("f")).unwrap() == insert.new_content);
}
