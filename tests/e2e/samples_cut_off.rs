//! Work that a kill cut off is taken up by any later release. The samples are never regenerated.

use std::fs;

use crate::support::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples/cut-off-1");

fn copy_sample(site: &Site, name: &str, to: std::path::PathBuf) {
    assert!(
        site.command("cp", &["-R", &format!("{SAMPLES}/{name}/.")])
            .arg(to)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn the_journal_finishes_a_write_and_removes_a_draft() {
    let site = Site::new();
    copy_sample(&site, "files", site.path(""));
    copy_sample(&site, "journal", site.own("data/journal"));
    for entry in fs::read_dir(site.own("data/journal")).unwrap() {
        let path = entry.unwrap().path();
        let bytes = fs::read(&path).unwrap();
        let (line, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap());
        let line = str::from_utf8(line)
            .unwrap()
            .replace("file:///srv/sample", &site.uri(""));
        fs::write(path, [line.as_bytes(), rest].concat()).unwrap();
    }

    let daemon = site.serve(&[]);
    assert_eq!(
        daemon.text("notes.txt"),
        (5001..=6000)
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    );
    assert_eq!(daemon.run("ls -A"), "notes.txt\ntree\n");
    assert_eq!(fs::read_dir(site.own("data/journal")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_jobs_record_is_taken_over() {
    let site = Site::new();
    copy_sample(&site, "homes-job", site.own("data/homes"));
    let daemon = site
        .configure("plugins = [{ source = 'builtin:home', allow.caller_home = true }]")
        .serve(&[]);
    daemon.logged("an interrupted copy was finished").await;
    assert_eq!(
        daemon.run("alcovectl cat home:///copy/a.txt home:///copy/b.txt home:///copy/c.txt"),
        "a\nb\nc\n"
    );
}
