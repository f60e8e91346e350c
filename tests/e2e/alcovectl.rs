//! `alcovectl`, which finds the daemon and its token by itself.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use crate::support::*;

#[test]
fn the_verbs_take_paths_and_uris_and_keep_bytes() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    let bytes: Vec<u8> = (0..=255).collect();
    daemon.run("alcovectl mkdir d/e");
    assert!(daemon.pipe("alcovectl put d/é#%20", &bytes).status.success());
    daemon.run("alcovectl cp -r d mem:///d");
    daemon.run("alcovectl mv mem:///d mem:///moved");
    daemon.run("alcovectl cp -r mem:///moved back");
    assert_eq!(daemon.pipe("alcovectl cat back/é#%20", b"").stdout, bytes);
    assert_eq!(daemon.run("alcovectl ls back"), "e/\né#%20\n");
    assert_has(&daemon.run("alcovectl ls -l back"), "256");
    assert_eq!(serde_json::from_str::<Value>(&daemon.run("alcovectl stat --json d/é#%20")).unwrap()["size"], 256);
    assert_has(&daemon.run("alcovectl schemes"), "mem:");
    assert_has(&daemon.refusal("alcovectl cp d copy"), "-r");
    assert_has(&daemon.refusal("alcovectl rm d"), "recursive");
    daemon.run("alcovectl rm -r d");
    assert_has(&daemon.refusal("alcovectl cat d"), "-32008");
}

#[test]
fn a_path_means_what_it_does_to_the_shell() {
    let daemon = Daemon::start("");
    for (path, text) in [("notes", "top"), ("releases/notes", "inner"), ("releases/v2/f", "")] {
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
    assert_eq!([daemon.text("back/a"), daemon.text("back/notes/a")], ["12345"; 2]);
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
    let mut cat =
        daemon.command("alcovectl", &["cat", "large"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    cat.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(cat.wait_with_output().unwrap().stderr, b"");
}

#[tokio::test]
async fn watch_prints_changes_until_the_daemon_goes() {
    let mut daemon = Daemon::start("");
    let mut command = daemon.command("alcovectl", &["watch", "--json"]);
    let mut watch = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let first = std::thread::spawn(move || lines.next().unwrap().unwrap());
    eventually("it prints a change", async || daemon.put("f", "x").is_empty() || first.is_finished()).await;
    assert_eq!(serde_json::from_str::<Value>(&first.join().unwrap()).unwrap()["uri"], daemon.uri("f"));
    daemon.stop().await;
    watch.wait().unwrap();
}
