//! Tests of the `alcovectl` command. Unless a test passes `--url`, the command finds the daemon's
//! address and token by itself.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

/// The config that serves `home:`.
const HOME_CONFIG: &str = "plugins = [{ source = 'builtin:home', allow.caller_home = true }]";

/// The config that serves `zip:`, which is read-only.
const ZIP_CONFIG: &str = "[[plugins]]
source = 'builtin:zip'
allow.dirs = [{ host = '$WORK', guest = '/archives' }]";

#[test]
fn the_verbs_take_paths_and_uris_and_keep_bytes() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    let bytes: Vec<u8> = (0..=255).collect();

    daemon.run("alcovectl mkdir d/e");
    let put = daemon.pipe("alcovectl put d/é#%20", &bytes);
    assert!(put.status.success());

    daemon.run("alcovectl cp -r d mem:///d");
    daemon.run("alcovectl mv mem:///d mem:///moved");
    daemon.run("alcovectl cp -r mem:///moved back");
    assert_eq!(daemon.pipe("alcovectl cat back/é#%20", b"").stdout, bytes);
    assert_eq!(daemon.run("alcovectl ls back"), "e/\né#%20\n");
    assert_has(&daemon.run("alcovectl ls -l back"), "256");

    let stdout = daemon.run("alcovectl stat --json d/é#%20");
    let metadata: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(metadata["size"], 256);
    assert_has(&daemon.run("alcovectl schemes"), "mem:");

    assert_has(&daemon.run_failing("alcovectl cp d copy"), "-r");
    assert_has(&daemon.run_failing("alcovectl rm d"), "recursive");

    daemon.run("alcovectl rm -r d");
    assert_has(&daemon.run_failing("alcovectl cat d"), "-32008");
}

#[test]
fn a_path_means_what_it_does_to_the_shell() {
    let daemon = Daemon::start("");
    daemon.put("notes", "top");
    daemon.put("releases/notes", "inner");
    daemon.put("releases/v2/f", "");
    daemon.link("current", "releases/v2");

    // After a link, `..` is the parent of the link's target.
    assert_eq!(daemon.run("alcovectl cat current/../notes"), "inner");

    daemon.run("alcovectl cp notes current/../v2/");
    assert_eq!(daemon.text("releases/v2/notes"), "top");

    // A link at the end of the path is not followed.
    daemon.run("alcovectl rm releases/../current");
    assert!(!daemon.has("current"));
    assert!(daemon.has("releases/v2/f"));
}

#[test]
fn the_root_of_a_scheme_is_a_directory_in_either_spelling() {
    let daemon = Daemon::start(HOME_CONFIG);
    daemon.put("notes/a", "12345");

    daemon.run("alcovectl cp -r notes home://");
    daemon.run("alcovectl cp notes/a home://");
    assert_has(&daemon.run("alcovectl ls -l home://"), " 5  ");

    daemon.run("alcovectl cp -r home:// back");
    assert_eq!(daemon.text("back/a"), "12345");
    assert_eq!(daemon.text("back/notes/a"), "12345");
}

#[test]
fn a_recursive_listing_has_each_path_and_follows_no_link() {
    let daemon = Daemon::start("");
    daemon.put("B", "");
    daemon.put("a", "");
    daemon.put("d/e/f", "12345");
    daemon.link("d/round", "..");

    let listing = daemon.run("alcovectl ls -R");

    assert_eq!(listing, "d/\nd/e/\nd/e/f\nd/round/\na\nB\n");
}

#[tokio::test]
async fn a_long_listing_has_what_a_resolve_tells() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    daemon.put("f", "12345");
    let request = daemon.content("PUT", &daemon.token(), "mem:///f");
    let request = request.header("content-type", "text/csv").body("12345");
    assert_eq!(request.send().await.unwrap().status(), 204);
    let json = |line: String| serde_json::from_str::<Value>(&daemon.run(&line)).unwrap();

    for folder in ["./", "mem:///"] {
        let listing = json(format!("alcovectl ls -l --json {folder}"));

        let mut expected = json(format!("alcovectl stat --json {folder}f"));
        expected["name"] = json!("f");
        assert_eq!(listing, json!([expected]));
    }
}

#[test]
fn a_long_listing_says_where_a_link_leads() {
    let daemon = Daemon::start("");
    let target = daemon.put("target", "12345");
    daemon.link("link", "target");

    let listing: Value = serde_json::from_str(&daemon.run("alcovectl ls -l --json ./")).unwrap();
    assert_eq!(listing[0]["name"], "link");
    assert_eq!(listing[0]["uri"], target);
}

#[test]
fn cp_over_a_local_file_keeps_its_mode() {
    let daemon = Daemon::start(HOME_CONFIG);
    daemon.pipe("alcovectl put home:///f", b"new");
    daemon.put("f", "old");
    daemon.run("chmod 640 f");

    daemon.run("alcovectl cp home:///f f");

    assert_eq!(daemon.text("f"), "new");
    assert_eq!(daemon.run("stat -c %a f"), "640\n");
}

#[test]
fn cp_over_a_local_file_keeps_its_hard_links() {
    let daemon = Daemon::start(HOME_CONFIG);
    daemon.put("d/f", "old");
    daemon.run("ln d/f twin");
    daemon.run("alcovectl mkdir home:///d");

    for (content, line) in [
        (pattern(1 << 20), "alcovectl cp home:///d/f d/f"),
        (b"shorter".to_vec(), "alcovectl cp -r home:///d d"),
    ] {
        daemon.pipe("alcovectl put home:///d/f", &content);
        daemon.run(line);
        assert!(std::fs::read(daemon.path("twin")).unwrap() == content);
    }
}

#[test]
fn cp_over_a_local_file_needs_no_writable_folder() {
    let daemon = Daemon::start(HOME_CONFIG);
    daemon.pipe("alcovectl put home:///f", b"new");
    daemon.put("shut/f", "old");
    daemon.run("chmod 555 shut");

    let mut command = daemon.command("unshare", UNSHARE_UNPRIVILEGED);
    command.args([env!("CARGO_BIN_EXE_alcovectl"), "cp", "home:///f", "shut/f"]);
    let output = command.output().unwrap();
    daemon.run("chmod 755 shut");

    assert!(output.status.success(), "{output:?}");
    assert_eq!(daemon.text("shut/f"), "new");
}

#[test]
fn a_name_cannot_act_on_the_terminal() {
    let daemon = Daemon::start("");
    daemon.put("\u{1b}[2Jx\ny", "");

    assert_eq!(daemon.run("alcovectl ls"), "\\u{1b}[2Jx\\ny\n");
}

#[test]
fn the_daemons_token_goes_only_to_the_recorded_address() {
    // The other daemon would accept our token, so its 401 shows that the token was not sent.
    let ours = Daemon::start("");
    let other = Site::new().serve(&["--connection-token", &ours.token()]);
    let ls = format!("alcovectl --url ws://{} ls", other.address);

    assert_has(&ours.run_failing(&ls), "wants a token (401)");

    // A token file may have a byte order mark and a Windows line ending.
    ours.put("token", format!("\u{feff}{}\r\n", ours.token()));
    assert_eq!(ours.run(&format!("{ls} --token-file token")), "token\n");
}

#[test]
fn a_closed_pipe_is_quiet() {
    let daemon = Daemon::start("");
    daemon.put("large", vec![b'x'; 1 << 20]);
    let mut cat = daemon
        .command("alcovectl", &["cat", "large"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    let mut stdout = cat.stdout.take().unwrap();
    stdout.read_exact(&mut [0]).unwrap();
    drop(stdout);

    assert_eq!(cat.wait_with_output().unwrap().stderr, b"");
}

#[tokio::test]
async fn watch_prints_changes_until_the_daemon_goes() {
    let mut daemon = Daemon::start("");
    let mut watch = daemon
        .command("alcovectl", &["watch", "--json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let first_line = std::thread::spawn(move || lines.next().unwrap().unwrap());

    // The test does not know when the watch is in place, so it writes until a line is printed.
    eventually("it prints a change", async || {
        daemon.put("f", "x");
        first_line.is_finished()
    })
    .await;
    let change: Value = serde_json::from_str(&first_line.join().unwrap()).unwrap();
    assert_eq!(change["uri"], daemon.uri("f"));

    daemon.stop().await;
    watch.wait().unwrap();
}

/// Starts a daemon that, like one in a container, sees another directory at the path of `work`.
/// The file `a.txt` holds `ours` for the test and `theirs` for the daemon.
fn serve_from_elsewhere(site: &Site) -> Daemon {
    site.put("a.txt", "ours");
    site.configure(HOME_CONFIG);

    let prelude = "mount -t tmpfs none . && cd \"$PWD\" \
        && printf theirs > a.txt && touch -d yesterday a.txt";
    site.serve_unshared(UNSHARE_MOUNTS, prelude)
}

#[test]
fn a_relative_path_never_names_another_machines_file() {
    let daemon = serve_from_elsewhere(&Site::new());

    for line in [
        "rm ./a.txt",
        "cat a.txt",
        "put a.txt",
        "put new",
        "mkdir new",
        "mv a.txt b.txt",
        "stat a.txt",
    ] {
        assert_has(
            &daemon.run_failing(&format!("alcovectl {line}")),
            "file:///",
        );
    }

    // A full URI does reach the daemon's files, and shows that they are unchanged.
    let listing = daemon.run(&format!("alcovectl ls {}", daemon.uri("")));
    assert_eq!(listing, "a.txt\n");
    let content = daemon.run(&format!("alcovectl cat {}", daemon.uri("a.txt")));
    assert_eq!(content, "theirs");
}

#[test]
fn cp_reads_and_writes_a_relative_path_here() {
    let daemon = serve_from_elsewhere(&Site::new());

    daemon.run("alcovectl cp ./a.txt home:///");
    assert_eq!(daemon.run("alcovectl cat home:///a.txt"), "ours");

    daemon.run(&format!("alcovectl cp {} fetched", daemon.uri("a.txt")));
    assert_eq!(daemon.text("fetched"), "theirs");
}

#[test]
fn a_relative_path_works_with_a_daemon_that_only_has_other_mounts_elsewhere() {
    let daemon = Site::new().serve_unshared(UNSHARE_MOUNTS, "true");
    daemon.put("a.txt", "ours");

    assert_eq!(daemon.run("alcovectl cat a.txt"), "ours");

    daemon.run("alcovectl mkdir d/e");
    daemon.run("alcovectl rm a.txt");
    assert_eq!(daemon.run("alcovectl ls"), "d/\n");
}

#[test]
fn cp_needs_no_grant_for_this_machines_files() {
    let users = json!({
        "roles": { "homely": ["home:read", "home:write"] },
        "users": [{ "id": "ana", "roles": ["homely"] }],
    });
    let daemon = Daemon::with_users(users, HOME_CONFIG);
    daemon.put("notes/a", "mine");
    let as_ana = format!("alcovectl --url {}", daemon.url("ana"));

    daemon.run(&format!("{as_ana} cp -r notes home:///"));
    daemon.run(&format!("{as_ana} cp -r home:///notes back"));
    assert_eq!(daemon.text("back/a"), "mine");

    // A copy from one local path to another keeps the permissions.
    daemon.run("chmod 700 notes notes/a");
    daemon.run(&format!("{as_ana} cp -r notes private"));
    assert_eq!(daemon.run("stat -c %a private private/a"), "700\n700\n");
}

#[test]
fn cp_copies_the_rest_and_names_what_it_left_out() {
    let limits = "limits.person_home = '1MiB'";
    let daemon = Daemon::start(&format!("{limits}\n{HOME_CONFIG}"));
    daemon.put("tree/a.txt", "a");
    daemon.put("tree/sub/z.txt", "z");

    // These cannot be copied: a file over the quota, a dangling link, a cycle and a FIFO.
    daemon.put("tree/huge", vec![0; 2 << 20]);
    daemon.link("tree/.#a.txt", "nowhere");
    daemon.link("tree/sub/round", "..");
    daemon.run("mkfifo tree/pipe");

    let output = daemon.pipe("alcovectl cp -r tree home:///", b"");

    assert_eq!(output.status.code(), Some(1));
    let stderr = String::from_utf8_lossy(&output.stderr);
    for name in [".#a.txt", "round", "pipe", "huge"] {
        assert_has(&stderr, name);
    }
    let copied = daemon.run("alcovectl cat home:///tree/a.txt home:///tree/sub/z.txt");
    assert_eq!(copied, "az");
}

/// The test plays VS Code's host, which responds with text, whatever the bytes are, unless the
/// request asks for base64.
#[tokio::test]
async fn cat_gets_the_same_bytes_from_a_host_that_prefers_text() {
    let bytes: Vec<u8> = (0..=255).collect();
    let daemon = Daemon::start("");
    let mut host = RawClient::named(&daemon.url(&daemon.token()), "ed").await;
    let cat = daemon
        .command("alcovectl", &["cat", "v://ed/f"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    let request = host.next().await.unwrap();
    let result = if request["params"]["encoding"] == "base64" {
        json!({ "encoding": "base64", "data": STANDARD.encode(&bytes) })
    } else {
        json!({ "encoding": "utf-8", "data": String::from_utf8_lossy(&bytes) })
    };
    let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
    host.send(response).await;

    assert_eq!(cat.wait_with_output().unwrap().stdout, bytes);
}

#[test]
fn a_token_that_was_given_is_not_asked_for_again() {
    let daemon = Daemon::start("");
    daemon.put("token", "dummy");

    let error = daemon.run_failing("alcovectl --token-file token ls");

    assert_has(&error, "it is wrong, has expired or was revoked");
}

#[test]
fn every_command_words_a_missing_daemon_alike() {
    // This holds a port at which nothing listens.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("ws://{}", socket.local_addr().unwrap());
    let site = Site::new();

    for command in ["ls", "bridge {}"] {
        let error = site.run_failing(&format!("alcovectl --url {url} {command}"));
        assert_has(&error, &format!("cannot reach {url}: Connection refused"));
    }
}

#[test]
fn every_command_words_an_unknown_scheme_alike() {
    let daemon = Daemon::start("limits.resource = '1MiB'");
    daemon.put("d/large", vec![b'x'; 2 << 20]);

    for command in [
        "put none:///f d/large",
        "cp d/large none:///f",
        "sync d none:///d",
        "sync none:///d d",
    ] {
        let error = daemon.run_failing(&format!("alcovectl {command}"));
        assert_eq!(
            error, "alcovectl: nothing serves the scheme none: (-32601)\n",
            "{command}"
        );
    }
}

#[test]
fn a_sync_to_a_read_only_scheme_is_refused_once() {
    let daemon = Daemon::start(ZIP_CONFIG);
    daemon.put("d/a", "");
    daemon.put("d/b", "");

    let error = daemon.run_failing("alcovectl sync d zip:///a.zip");

    assert_eq!(error, "alcovectl: the scheme zip: has no put\n");
}

#[test]
fn a_missing_directory_of_a_home_is_said_to_be_missing() {
    let daemon = Daemon::start(HOME_CONFIG);

    for command in ["ls", "ls -l"] {
        let error = daemon.run_failing(&format!("alcovectl {command} home:///none"));
        assert_has(&error, "there is no directory /none");
    }
}

#[test]
fn the_flags_that_people_type_from_habit_are_taken() {
    let daemon = Daemon::start("");

    daemon.run("alcovectl mkdir -p d/e");
    daemon.run("alcovectl cp -R d copy");
    daemon.run("alcovectl rm -R d");

    assert!(daemon.has("copy/e"));
    assert!(!daemon.has("d"));
}

#[test]
fn the_operations_of_the_schemes_stand_in_one_column() {
    let daemon = Daemon::start("plugins = ['builtin:git']");

    let table = daemon.run("alcovectl schemes");

    let column_of = |scheme: &str| {
        let line = table.lines().find(|line| line.starts_with(scheme)).unwrap();
        line.find("get, ").unwrap()
    };
    assert_eq!(column_of("git:"), column_of("file:"));
}
