//! Tests of `alcovectl sync`.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use crate::support::*;

const CONFIG: &str =
    "plugins = ['builtin:mem', { source = 'builtin:home', allow.caller_home = true }]";

const DRAFT: &str = ".alcovectl-0123456789abcdef.part";

/// Starts a daemon beside the folder `src`, which has a program, a large file and an empty folder.
fn daemon_with_tree() -> Daemon {
    let daemon = Daemon::start(CONFIG);
    daemon.put("src/a.txt", "a");
    daemon.put("src/bin/é #?%20", "#!/bin/sh");
    daemon.put("src/bin/run", "#!/bin/sh");
    daemon.put("src/deep/er/large", pattern(1 << 20));
    daemon.run("mkdir src/empty");
    daemon.run("chmod +x src/bin/run");
    daemon.run("touch -d @1000000000.123 src/a.txt src/deep/er/large");
    daemon
}

/// Returns the paths below a local folder, sorted and joined by spaces.
fn paths(site: &Site, folder: &str) -> String {
    let found = site.run(&format!("find {folder} -mindepth 1 -printf %P\\n"));
    let mut paths: Vec<_> = found.lines().collect();
    paths.sort();
    paths.join(" ")
}

#[test]
fn a_tree_keeps_its_content_times_and_programs_through_every_scheme() {
    let daemon = daemon_with_tree();
    let on_host = daemon.uri("on/host");

    daemon.run("alcovectl sync src home:///t");
    daemon.run("alcovectl sync home:///t mem:///t");
    daemon.run(&format!("alcovectl sync mem:///t {on_host}"));
    daemon.run(&format!("alcovectl sync {on_host} back"));

    daemon.run("diff -r src back");
    let times = daemon.run("stat -c %.3Y back/a.txt back/deep/er/large");
    assert_eq!(times, "1000000000.123\n1000000000.123\n");
    let programs = daemon.run("find back -type f -perm -u+x");
    assert_eq!(programs, "back/bin/run\n");
}

#[test]
fn a_second_run_copies_only_what_changed() {
    let daemon = daemon_with_tree();
    daemon.run("alcovectl sync src home:///t");
    let again = daemon.run("alcovectl sync src home:///t");
    assert_eq!(again, "0 copied (0 B), 0 updated, 4 unchanged, 0 deleted\n");

    daemon.put("src/a.txt", "b");
    daemon.run("touch -d @1000000000.124 src/a.txt");
    daemon.run("chmod -x src/bin/run");

    let changed = daemon.run("alcovectl sync src home:///t");
    assert_has(&changed, "1 copied (1 B), 1 updated, 2 unchanged");
    assert_eq!(daemon.run("alcovectl cat home:///t/a.txt"), "b");
    assert_has(&daemon.run("alcovectl sync src home:///t"), "4 unchanged");
}

#[test]
fn two_paths_need_no_host_and_keep_private_files_private() {
    let site = Site::new();
    site.put("src/secret", "x");
    site.run("chmod 700 src");
    site.run("chmod 600 src/secret");
    let to = site.path("to");

    site.run(&format!("alcovectl sync src {}", to.display()));

    assert_eq!(site.run("stat -c %a to to/secret"), "700\n600\n");
}

#[test]
fn a_local_file_whose_bit_alone_differs_is_not_written_again() {
    let site = Site::new();
    site.put("src/run", "x");
    site.run("alcovectl sync src to");
    let inode = || site.path("to/run").metadata().unwrap().ino();
    let before = inode();

    site.run("chmod +x src/run");
    site.run("alcovectl sync src to");

    site.run("test -x to/run");
    assert_eq!(inode(), before);
}

#[test]
fn a_dry_run_prints_its_steps_and_changes_nothing() {
    let site = Site::new();
    site.put("src/new/\u{1b}f", "x");
    site.put("to/old", "x");
    site.put(&format!("to/{DRAFT}"), "x");

    let steps = site.run("alcovectl sync --dry-run --delete src to");

    assert_has(&steps, "mkdir   new\ncopy    new/\\u{1b}f\ndelete  old\n");
    assert_eq!(paths(&site, "to"), format!("{DRAFT} old"));
}

#[test]
fn delete_removes_what_the_source_lacks_but_for_what_is_excluded() {
    let daemon = Daemon::start(CONFIG);
    for path in ["kept", "gone/deep/a", "half/b", "half/b.o", "target/c"] {
        daemon.put(&format!("old/{path}"), "x");
    }
    daemon.run("alcovectl sync old home:///t");
    daemon.put("src/kept", "x");
    daemon.put("src/unsent.o", "x");

    for to in ["home:///t", "old"] {
        daemon.run(&format!(
            "alcovectl sync --delete --exclude **/*.o --exclude target src {to}"
        ));
    }

    assert_eq!(paths(&daemon, "old"), "half half/b.o kept target target/c");
    let listing = daemon.run("alcovectl ls -R home:///t");
    assert_eq!(listing, "half/\nhalf/b.o\ntarget/\ntarget/c\nkept\n");
}

#[test]
fn what_is_left_out_is_named_and_nothing_is_then_deleted() {
    let daemon = Daemon::start(CONFIG);
    daemon.put("src/a", "a");
    daemon.link("src/link", "a");
    daemon.run("mkfifo src/pipe");
    daemon.put("to/surplus", "x");

    for from in ["src".to_owned(), daemon.uri("src")] {
        let stderr = daemon.run_failing(&format!("alcovectl sync --delete {from} to"));

        for part in ["src/link: it is a link", "src/pipe", "--delete left 1"] {
            assert_has(&stderr, part);
        }
        assert_eq!(paths(&daemon, "to"), "a surplus");
    }
}

#[test]
fn a_folder_that_cannot_be_listed_is_not_taken_for_empty() {
    let site = Site::new();
    site.put("src/shut/f", "x");
    site.put("to/shut/f", "x");
    site.run("chmod 0 src/shut");

    let mut command = site.command("unshare", UNSHARE_UNPRIVILEGED);
    command.args([env!("CARGO_BIN_EXE_alcovectl"), "sync", "--delete"]);
    let output = command.args(["src", "to"]).output().unwrap();
    site.run("chmod 700 src/shut");

    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), "src/shut");
    assert!(site.has("to/shut/f"));
}

#[test]
fn a_failure_is_told_by_the_exit_code_when_nobody_reads_the_output() {
    let site = Site::new();
    site.put("from/a/b", "new");
    site.put("from/c", "new");
    // Without `--delete`, a file cannot take the place of a folder.
    site.put("to/c/kept", "old");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    let mut sync = site.command("alcovectl", &["sync", "from", "to"]);
    assert_eq!(sync.stdout(writer).status().unwrap().code(), Some(1));
    assert_eq!(site.text("to/a/b"), "new");
}

#[test]
fn a_source_that_is_missing_deletes_nothing() {
    let daemon = Daemon::start(CONFIG);
    daemon.put("to/f", "x");

    for from in ["missing", "home:///missing", "unserved:///"] {
        daemon.run_failing(&format!("alcovectl sync --delete {from} to"));
    }
    assert!(daemon.has("to/f"));
}

#[test]
fn a_file_may_become_a_folder_and_with_delete_the_reverse() {
    let daemon = Daemon::start(CONFIG);
    daemon.put("first/x", "file");
    daemon.put("second/x/inner", "inner");

    for to in ["home:///t", "./to"] {
        daemon.run(&format!("alcovectl sync first {to}"));
        daemon.run(&format!("alcovectl sync second {to}"));

        let refusal = daemon.run_failing(&format!("alcovectl sync first {to}"));
        assert_has(&refusal, "only --delete removes");
        assert_eq!(daemon.run(&format!("alcovectl cat {to}/x/inner")), "inner");

        daemon.run(&format!("alcovectl sync --delete first {to}"));
        assert_eq!(daemon.run(&format!("alcovectl cat {to}/x")), "file");
    }
}

#[test]
fn a_link_in_the_destination_is_never_followed() {
    let daemon = Daemon::start("");
    daemon.put("src/folder/f", "new");
    daemon.put("src/file", "new");
    daemon.put("outside/f", "old");

    for (folder, to) in [("here", "here".to_owned()), ("there", daemon.uri("there"))] {
        daemon.run(&format!("mkdir {folder}"));
        daemon.link(&format!("{folder}/folder"), "../outside");
        daemon.link(&format!("{folder}/file"), "../outside/f");
        daemon.link(&format!("{folder}/surplus"), "../outside");

        let refusal = daemon.run_failing(&format!("alcovectl sync src {to}"));
        assert_has(&refusal, "is a link");
        daemon.run(&format!("alcovectl sync --delete src {to}"));

        assert_eq!(paths(&daemon, folder), "file folder folder/f");
        assert_eq!(daemon.text("outside/f"), "old");
    }
}

#[test]
fn folders_that_overlap_are_refused() {
    let daemon = daemon_with_tree();
    daemon.link("alias", "src");
    daemon.run("alcovectl mkdir home:///t/u mem:///t/u");

    for pair in [
        "src src",
        "src src/new/er",
        "src/bin alias",
        &format!("src {}", daemon.uri("alias/new")),
        "home:///t/u home://",
        "home:/t home:///t/new",
        "mem://t/u mem:///t",
    ] {
        let refusal = daemon.run_failing(&format!("alcovectl sync --delete {pair}"));
        assert_has(&refusal, "overlap");
    }
}

#[test]
fn a_teams_folder_is_no_part_of_a_home() {
    let daemon = daemon_with_tree();
    daemon.run("alcovectl sync src home://web");

    daemon.run("alcovectl sync home://web home:///web");

    assert_eq!(daemon.run("alcovectl cat home:///web/a.txt"), "a");
}

#[test]
fn an_overlap_is_seen_in_a_folder_that_only_the_host_may_write() {
    let daemon = Daemon::start("");
    daemon.put("top/sub/f", "x");
    daemon.run("chmod 555 top");

    // With mounts of its own, the command cannot tell from the handshake that the files are shared.
    let mut command = daemon.command("unshare", UNSHARE_UNPRIVILEGED);
    command.args(["--mount", env!("CARGO_BIN_EXE_alcovectl"), "sync"]);
    command.args(["--delete", "top/sub", &daemon.uri("top")]);
    let output = command.output().unwrap();
    daemon.run("chmod 755 top");

    assert_has(&String::from_utf8_lossy(&output.stderr), "overlap");
    assert!(daemon.has("top/sub/f"));
}

#[test]
fn an_exclude_that_begins_with_a_slash_is_refused() {
    let site = Site::new();
    site.put("src/f", "x");
    site.put("to/kept", "x");

    let refusal = site.run_failing("alcovectl sync --delete --exclude /kept src to");

    assert_has(&refusal, "begins with /");
    assert!(site.has("to/kept"));
}

#[test]
fn the_same_path_on_another_machine_is_another_folder() {
    let site = Site::new();
    site.put("a", "ours");
    let daemon = site.serve_unshared(UNSHARE_MOUNTS, "mount -t tmpfs none .");
    let path = daemon.path("");

    daemon.run(&format!(
        "alcovectl sync {} {}",
        path.display(),
        daemon.uri("")
    ));

    let cat = format!("alcovectl cat {}", daemon.uri("a"));
    assert_eq!(daemon.run(&cat), "ours");
}

#[test]
fn a_rerun_removes_an_abandoned_draft_but_not_one_in_use() {
    let site = Site::new();
    site.put("src/sub/f", "x");
    site.put(&format!("to/{DRAFT}"), "in use");
    site.put(&format!("to/sub/{DRAFT}"), "abandoned");
    let in_use = File::open(site.path("to").join(DRAFT)).unwrap();
    in_use.lock().unwrap();

    site.run("alcovectl sync src to");

    assert_eq!(paths(&site, "to"), format!("{DRAFT} sub sub/f"));
}

#[test]
fn a_host_that_takes_few_calls_at_once_gets_every_file() {
    let daemon = Daemon::start(&format!("limits.calls = 2\n{CONFIG}"));
    for number in 0..100 {
        daemon.put(&format!("src/{}/{number}", number % 7), "x");
    }

    assert_has(&daemon.run("alcovectl sync src home:///t"), "100 copied");
}

#[test]
fn a_folder_of_several_pages_is_seen_whole() {
    let daemon = Daemon::start("");
    daemon.run("mkdir src to");
    for number in 0..5000 {
        let path = daemon.path(&format!("src/{number}"));
        File::create(&path).unwrap();
        fs::hard_link(path, daemon.path(&format!("to/{number}"))).unwrap();
    }

    let summary = daemon.run(&format!("alcovectl sync --delete {} to", daemon.uri("src")));

    assert_has(&summary, "5000 unchanged, 0 deleted");
}
