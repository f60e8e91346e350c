//! `alcovectl grep` and `find`. `tests/interop/test_grep.py` compares `grep` with ripgrep.

use super::*;

/// Returns the exit code, stdout with the site's URI left out, and stderr.
fn ctl(daemon: &Daemon, arguments: &str) -> (i32, String, String) {
    let output = daemon.pipe(&format!("alcovectl {arguments}"), b"");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let stdout = text(output.stdout).replace(&format!("{}/", daemon.uri("")), "");
    (output.status.code().unwrap(), stdout, text(output.stderr))
}

#[test]
fn grep_exits_as_its_namesake_does() {
    let daemon = Daemon::start("");
    daemon.put("a", "one\ntwo\n");

    assert_eq!(
        ctl(&daemon, "grep two"),
        (0, "a:2:two\n".into(), String::new())
    );
    assert_eq!(ctl(&daemon, "grep Two"), (1, String::new(), String::new()));
    assert_eq!(ctl(&daemon, "grep (").0, 2);
    assert_eq!(ctl(&daemon, "--url ws://127.0.0.1:1 grep two").0, 2);

    let (code, stdout, stderr) = ctl(&daemon, &format!("grep two {} a", daemon.uri("none")));
    assert_eq!((code, stdout.as_str()), (2, "a:2:two\n"));
    assert_has(&stderr, "none");
}

#[test]
fn grep_has_its_namesakes_flags() {
    let daemon = Daemon::start("");
    daemon.put("a.rs", "1\nA.b\n3\n4\n5\na.b\n");
    daemon.put("sub/b.md", "axb\na.bc\n");
    let output = |arguments| ctl(&daemon, arguments).1;

    assert_eq!(output("grep -rn -F a.b"), "a.rs:6:a.b\nsub/b.md:2:a.bc\n");
    assert_eq!(output("grep -l -i a.b"), "a.rs\nsub/b.md\n");
    assert_eq!(output("grep -w --include *.md a.b"), "sub/b.md:1:axb\n");
    let with_context = "a.rs-1-1\na.rs:2:A.b\na.rs-3-3\n--\na.rs-5-5\na.rs:6:a.b\n";
    assert_eq!(output("grep -i -C 1 --exclude sub a.b"), with_context);
}

#[test]
fn a_files_text_keeps_its_tabs_and_cannot_drive_the_terminal() {
    let daemon = Daemon::start("");
    daemon.put("a\u{1b}", "\tx\u{1b}[2J \n");

    assert_eq!(ctl(&daemon, "grep x").1, "a%1B:1:\tx\\u{1b}[2J \n");
}

#[test]
fn grep_says_when_it_stopped_short_or_skipped_a_file_that_was_named() {
    let daemon = Daemon::start("limits.search_results = 1");
    daemon.put("a", "x\nx\n");
    daemon.put("binary", "y\0");

    let (code, stdout, stderr) = ctl(&daemon, "grep x");
    assert_eq!((code, stdout.as_str()), (2, "a:1:x\n"));
    assert_has(&stderr, "stopped short");
    assert_has(&ctl(&daemon, "grep y binary").2, "it is binary");
    assert_eq!(ctl(&daemon, "grep -a -l y binary").1, "binary\n");
}

#[test]
fn find_prints_a_uri_a_line_and_succeeds_with_none() {
    let daemon = Daemon::start("");
    daemon.put("a.rs", "");
    daemon.put("src/B.RS", "");
    daemon.put("src/lib/c.rs", "");
    let output = |arguments| ctl(&daemon, arguments).1;

    assert_eq!(output("find --name *.rs"), "a.rs\nsrc/lib/c.rs\n");
    assert_eq!(output("find -i --name src/*.rs"), "src/B.RS\n");
    assert_eq!(output("find --type d"), "src\nsrc/lib\n");
    assert_eq!(
        ctl(&daemon, "find --name none"),
        (0, String::new(), String::new())
    );
    assert_eq!(ctl(&daemon, &format!("find {}", daemon.uri("none"))).0, 1);
}
