//! Tests that any later release finishes work that a kill cut off. The samples hold what a killed
//! daemon left behind, and are never regenerated.

use std::fs;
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
