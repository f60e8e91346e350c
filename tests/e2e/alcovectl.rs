//! `alcovectl`, which finds the daemon and its token by itself.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use crate::support::*;

#[test]
fn the_verbs_take_paths_and_uris_and_keep_bytes() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    let bytes: Vec<u8> = (0..=255).collect();
    daemon.run("alcovectl mkdir d/e");
    assert!(
        daemon
            .pipe("alcovectl put d/é#%20", &bytes)
            .status
            .success()
    );
    daemon.run("alcovectl cp -r d mem:///d");
    daemon.run("alcovectl mv mem:///d mem:///moved");
    daemon.run("alcovectl cp -r mem:///moved back");
    assert_eq!(daemon.pipe("alcovectl cat back/é#%20", b"").stdout, bytes);
    assert_eq!(daemon.run("alcovectl ls back"), "e/\né#%20\n");
    assert_has(&daemon.run("alcovectl ls -l back"), "256");
    assert_eq!(
        serde_json::from_str::<Value>(&daemon.run("alcovectl stat --json d/é#%20")).unwrap()["size"],
        256
    );
    assert_has(&daemon.run("alcovectl schemes"), "mem:");
    assert_has(&daemon.refusal("alcovectl cp d copy"), "-r");
    assert_has(&daemon.refusal("alcovectl rm d"), "recursive");
    daemon.run("alcovectl rm -r d");
    assert_has(&daemon.refusal("alcovectl cat d"), "-32008");
}

#[test]
fn a_path_means_what_it_does_to_the_shell() {
    let daemon = Daemon::start("");
    for (path, text) in [
        ("notes", "top"),
        ("releases/notes", "inner"),
        ("releases/v2/f", ""),
    ] {
        daemon.put(path, text);
    }
    daemon.link("current", "releases/v2");
    assert_eq!(daemon.run("alcovectl cat current/../notes"), "inner");
    daemon.run("alcovectl cp notes current/../v2/");
    assert_eq!(daemon.text("releases/v2/notes"), "top");
    daemon.run("alcovectl rm releases/../current");
    assert!(!daemon.has("current") && daemon.has("releases/v2/f"));
}

#[test]
fn the_root_of_a_scheme_is_a_directory_in_either_spelling() {
    let daemon = Daemon::start("plugins = [{ source = 'builtin:home', allow.caller_home = true }]");
    daemon.put("notes/a", "12345");
    daemon.run("alcovectl cp -r notes home://");
    daemon.run("alcovectl cp notes/a home://");
    assert_has(&daemon.run("alcovectl ls -l home://"), " 5  ");
    daemon.run("alcovectl cp -r home:// back");
    assert_eq!(
        [daemon.text("back/a"), daemon.text("back/notes/a")],
        ["12345"; 2]
    );
}

#[test]
fn a_name_cannot_act_on_the_terminal() {
    let daemon = Daemon::start("");
    daemon.put("\u{1b}[2Jx\ny", "");
    assert_eq!(daemon.run("alcovectl ls"), "\\u{1b}[2Jx\\ny\n");
}

#[test]
fn the_daemons_token_goes_only_to_the_recorded_address() {
    let (ours, other) = (Daemon::start(""), Site::new());
    let other = other.serve(&["--connection-token", &ours.token()]);
    let ls = format!("alcovectl --url ws://{} ls", other.address);
    assert_has(&ours.refusal(&ls), "401");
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
    cat.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(cat.wait_with_output().unwrap().stderr, b"");
}

#[tokio::test]
async fn watch_prints_changes_until_the_daemon_goes() {
    let mut daemon = Daemon::start("");
    let mut command = daemon.command("alcovectl", &["watch", "--json"]);
    let mut watch = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let first = std::thread::spawn(move || lines.next().unwrap().unwrap());
    eventually("it prints a change", async || {
        daemon.put("f", "x").is_empty() || first.is_finished()
    })
    .await;
    assert_eq!(
        serde_json::from_str::<Value>(&first.join().unwrap()).unwrap()["uri"],
        daemon.uri("f")
    );
    daemon.stop().await;
    watch.wait().unwrap();
}

/// A daemon that, like one in a container, has a work directory of its own at the same path.
fn serve_from_elsewhere(site: &Site) -> Daemon {
    site.put("a.txt", "ours");
    site.configure("plugins = [{ source = 'builtin:home', allow.caller_home = true }]");
    let mounts =
        "mount -t tmpfs none . && cd \"$PWD\" && printf theirs > a.txt && touch -d yesterday a.txt";
    site.serve_unshared(&["--map-root-user", "--mount"], mounts)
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
        assert_has(&daemon.refusal(&format!("alcovectl {line}")), "file:///");
    }
    assert_eq!(
        daemon.run(&format!("alcovectl ls {}", daemon.uri(""))),
        "a.txt\n"
    );
    assert_eq!(
        daemon.run(&format!("alcovectl cat {}", daemon.uri("a.txt"))),
        "theirs"
    );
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
    let daemon = Site::new().serve_unshared(&["--map-root-user", "--mount"], "true");
    daemon.put("a.txt", "ours");
    assert_eq!(daemon.run("alcovectl cat a.txt"), "ours");
    daemon.run("alcovectl mkdir d/e");
    daemon.run("alcovectl rm a.txt");
    assert_eq!(daemon.run("alcovectl ls"), "d/\n");
}

#[test]
fn cp_needs_no_grant_for_this_machines_files() {
    let users = json!({ "roles": { "homely": ["home:read", "home:write"] }, "users": [{ "id": "ana", "roles": ["homely"] }] });
    let daemon = Daemon::with_users(
        users,
        "plugins = [{ source = 'builtin:home', allow.caller_home = true }]",
    );
    daemon.put("notes/a", "mine");
    let ctl = format!("alcovectl --url {}", daemon.url("ana"));
    daemon.run(&format!("{ctl} cp -r notes home:///"));
    daemon.run(&format!("{ctl} cp -r home:///notes back"));
    assert_eq!(daemon.text("back/a"), "mine");
    daemon.run("chmod 700 notes notes/a");
    daemon.run(&format!("{ctl} cp -r notes private"));
    assert_eq!(daemon.run("stat -c %a private private/a"), "700\n700\n");
}

#[test]
fn cp_copies_the_rest_and_names_what_it_left_out() {
    let config = "limits.message = '1MiB'\nlimits.resource = '512KiB'\n\
        plugins = [{ source = 'builtin:home', allow.caller_home = true }]";
    let daemon = Daemon::start(config);
    daemon.put("tree/a.txt", "a");
    daemon.put("tree/sub/z.txt", "z");
    daemon.put("tree/huge", vec![0; 2 << 20]);
    daemon.link("tree/.#a.txt", "nowhere");
    daemon.link("tree/sub/round", "..");
    daemon.run("mkfifo tree/pipe");
    let output = daemon.pipe("alcovectl cp -r tree home:///", b"");
    assert_eq!(output.status.code(), Some(1));
    for name in [".#a.txt", "round", "pipe", "huge"] {
        assert_has(&String::from_utf8_lossy(&output.stderr), name);
    }
    assert_eq!(
        daemon.run("alcovectl cat home:///tree/a.txt home:///tree/sub/z.txt"),
        "az"
    );
}

/// VS Code's host does this: it answers with text, whatever the bytes are, unless base64 is asked for.
#[tokio::test]
async fn cat_gets_the_same_bytes_from_a_host_that_prefers_text() {
    use base64::Engine;
    let bytes: Vec<u8> = (0..=255).collect();
    let daemon = Daemon::start("");
    let mut host = Raw::named(&daemon.url(&daemon.token()), "ed").await;
    let cat = daemon
        .command("alcovectl", &["cat", "v://ed/f"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let request = host.next().await.unwrap();
    let result = match request["params"]["encoding"].as_str() {
        Some("base64") => {
            json!({ "encoding": "base64", "data": base64::engine::general_purpose::STANDARD.encode(&bytes) })
        }
        _ => json!({ "encoding": "utf-8", "data": String::from_utf8_lossy(&bytes) }),
    };
    host.send(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
        .await;
    assert_eq!(cat.wait_with_output().unwrap().stdout, bytes);
}
