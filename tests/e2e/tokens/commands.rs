//! `alcovectl token`, and `alcovectl` in the hands of a token's holder.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use super::operators_token;
use crate::support::*;

fn alcovectl_as(site: &Site, token: &str, arguments: &[&str]) -> Command {
    let mut command = site.command("alcovectl", arguments);
    command.env("ALCOVE_TOKEN", token);
    command
}

#[test]
fn a_token_is_created_used_listed_and_revoked() {
    let daemon = Daemon::start("");
    daemon.put("repo/a", "x");
    daemon.put("repo/.env", "");

    let create = "alcovectl token create --write repo --hide **/.env --ttl 1h --name agent";
    let output = daemon.pipe(create, b"");
    assert!(output.stderr.is_empty());
    let printed = String::from_utf8(output.stdout).unwrap();
    let token = printed.strip_suffix('\n').unwrap();
    let list_repo = || alcovectl_as(&daemon, token, &["ls", "repo"]).output();
    assert_eq!(list_repo().unwrap().stdout, b"a\n");

    let listing = daemon.run("alcovectl token list");
    for part in [
        "agent",
        "operator",
        "until 2",
        &daemon.uri("repo"),
        "**/.env",
    ] {
        assert_has(&listing, part);
    }
    assert!(!listing.contains(token));

    let (id, _) = listing.split_once(' ').unwrap();
    assert_eq!(daemon.run(&format!("alcovectl token revoke {id}")), "");
    assert_eq!(daemon.run("alcovectl token list --json"), "[]\n");
    assert!(!list_repo().unwrap().status.success());
}

#[test]
fn a_ttl_that_is_no_length_of_time_is_refused() {
    let site = Site::new();
    for ttl in ["0", "0s", "-1h", "60", "2y", "99999999999999999999d"] {
        let error = site.run_failing(&format!("alcovectl token create --ttl {ttl}"));
        assert_has(&error, "above zero and within a year");
    }
}

#[tokio::test]
async fn a_watch_ends_with_its_token_and_says_why() {
    let daemon = Daemon::start("");
    let token = operators_token(&daemon, json!({ "name": "agent" })).await;
    let mut command = alcovectl_as(&daemon, &token.secret, &["watch", "."]);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    let mut text = String::new();
    stderr.read_line(&mut text).unwrap();
    assert_has(&text, "watching");

    daemon.operator().await.revoke_token(&token).await.unwrap();

    eventually("it has ended", async || child.try_wait().unwrap().is_some()).await;
    assert_eq!(child.wait().unwrap().code(), Some(1));
    stderr.read_to_string(&mut text).unwrap();
    assert_has(&text, "the token agent was revoked");
}

#[tokio::test]
async fn the_mcp_server_has_no_more_than_its_token() {
    let daemon = Daemon::start("");
    let inside = daemon.put("in/f", "the inside");
    let outside = daemon.put("out/f", "the outside");
    let terms = json!({ "name": "agent", "read": [daemon.uri("in")] });
    let token = operators_token(&daemon, terms).await;

    let mut command = alcovectl_as(&daemon, &token.secret, &["mcp"]);
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut send = |message| writeln!(stdin, "{}", merged(json!({ "jsonrpc": "2.0" }), message));

    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    send(json!({ "id": 0, "method": "initialize", "params": params })).unwrap();
    answers.next().unwrap().unwrap();
    send(json!({ "method": "notifications/initialized" })).unwrap();
    for (uri, wanted) in [(inside, "the inside"), (outside, "the token agent")] {
        let params = json!({ "name": "ahp_resource", "arguments": { "uri": uri } });
        send(json!({ "id": uri, "method": "tools/call", "params": params })).unwrap();
        assert_has(&answers.next().unwrap().unwrap(), wanted);
    }
    drop(stdin);
    child.wait().unwrap();
}
