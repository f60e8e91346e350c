//! Tests that any later release finishes work that a kill cut off. The samples hold what a killed
//! daemon left behind, and are never regenerated.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::*;

/// The directory of the samples, which `tests/samples/README.md` describes.
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples/cut-off-1");

/// Copies the contents of the sample directory `name` into `destination`.
fn copy_sample(site: &Site, name: &str, destination: &Path) {
    let status = site
        .command("cp", &["-R", &format!("{SAMPLES}/{name}/.")])
        .arg(destination)
        .status()
        .unwrap();
    assert!(status.success());
}

/// Makes a journal entry refer to the site's work directory in place of the directory where the
/// sample was made. Only the first line is changed, since the rest is the content of a file.
fn relocate_journal_entry(site: &Site, entry: &Path) {
    let bytes = fs::read(entry).unwrap();
    let header_end = bytes.iter().position(|&byte| byte == b'\n').unwrap();
    let (header, rest) = bytes.split_at(header_end);

    let header = str::from_utf8(header).unwrap();
    let relocated = header.replace("file:///srv/sample", &site.uri(""));
    fs::write(entry, [relocated.as_bytes(), rest].concat()).unwrap();
}

#[test]
fn the_journal_finishes_a_write_and_removes_a_draft() {
    let site = Site::new();
    let journal = site.daemon_path("data/journal");
    copy_sample(&site, "files", &site.path(""));
    copy_sample(&site, "journal", &journal);
    for entry in fs::read_dir(&journal).unwrap() {
        relocate_journal_entry(&site, &entry.unwrap().path());
    }

    let daemon = site.serve(&[]);

    let new_content: String = (5001..=6000).map(|line| format!("{line}\n")).collect();
    assert_eq!(daemon.text("notes.txt"), new_content);
    assert_eq!(daemon.run("ls -A"), "notes.txt\ntree\n");
    assert_eq!(fs::read_dir(&journal).unwrap().count(), 0);
}

#[test]
fn the_journal_finishes_an_upload_before_it_removes_the_draft() {
    const DRAFT: &str = ".alcove-bd4fb64c513f6a89a3e7dbd53ac4c56f";
    const DRAFT_ETAG: &str = "a78032-40004-6b33f2ea.13e55a70-6b33f2ea.14226370";
    const ENTRY: &str = "data/journal/16dd66a22d3c4ab7911408198fc0e12c.v1";
    let site = Site::new();
    let journal = site.daemon_path("data/journal");
    copy_sample(&site, "../streams/cut-off-upload/files", &site.path(""));
    copy_sample(&site, "../streams/cut-off-upload/journal", &journal);

    // The copy of the draft has another place, another inode and other times.
    let draft = site.path(DRAFT).metadata().unwrap();
    let etag = format!(
        "{:x}-{:x}-{:x}.{:x}-{:x}.{:x}",
        draft.ino(),
        draft.size(),
        draft.mtime(),
        draft.mtime_nsec(),
        draft.ctime(),
        draft.ctime_nsec(),
    );
    let entry = fs::read(site.daemon_path(ENTRY)).unwrap();
    let parts: Vec<_> = entry.splitn(3, |&byte| byte == b'\n').collect();
    let records = String::from_utf8(parts[..2].join(&b'\n')).unwrap();
    let records = records.replace("file:///srv/sample", &site.uri(""));
    let records = records.replace(DRAFT_ETAG, &etag);
    let entry = [records.as_bytes(), parts[2]].join(&b'\n');
    fs::write(site.daemon_path(ENTRY), entry).unwrap();

    let daemon = site.serve(&[]);

    assert!(daemon.text("notes.txt") == "new\n".repeat(65_537));
    assert_eq!(daemon.run("ls -A"), "notes.txt\n");
    assert_eq!(fs::read_dir(&journal).unwrap().count(), 0);
}

#[tokio::test]
async fn a_jobs_record_is_taken_over() {
    let site = Site::new();
    copy_sample(&site, "homes-job", &site.daemon_path("data/homes"));
    site.configure("plugins = [{ source = 'builtin:home', allow.caller_home = true }]");

    let daemon = site.serve(&[]);

    daemon
        .wait_for_log("an interrupted copy was finished")
        .await;
    assert_eq!(
        daemon.run("alcovectl cat home:///copy/a.txt home:///copy/b.txt home:///copy/c.txt"),
        "a\nb\nc\n"
    );
}
