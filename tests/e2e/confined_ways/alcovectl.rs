//! `alcovectl` and its MCP server, for somebody who has one folder.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::{agent_token, serve_granting, site_granting};
use crate::support::*;

/// Returns the start of a command line that signs in with `token`.
fn ctl(daemon: &Daemon, token: &str) -> String {
    format!("alcovectl --url {}", daemon.url(token))
}

/// Returns [`ctl`] for an agent that may write `root`, less each `.env`.
async fn agent_ctl(daemon: &Daemon, root: &str) -> String {
    ctl(daemon, &agent_token(daemon, root, "**/.env").await)
}

#[test]
fn a_person_finds_their_schemes_and_team_folders() {
    let daemon = serve_granting(&["home:*"]);
    let ana = ctl(&daemon, "ana");

    let schemes = daemon.run(&format!("{ana} schemes"));
    let lines = schemes.lines();
    let names: Vec<_> = lines.flat_map(|it| it.split_whitespace().next()).collect();
    assert_eq!(names, ["user:", "usage:", "home:", "home://web/"]);

    let listing = daemon.run(&format!("{ana} ls"));
    assert_eq!(listing, "usage:///\nhome:///\nhome://web/\n");
}

#[test]
fn du_shows_each_home_against_its_quota() {
    let daemon = serve_granting(&["home:*"]);
    let ana = ctl(&daemon, "ana");
    daemon.pipe(&format!("{ana} put home:///a"), &[0; 250]);
    daemon.pipe(&format!("{ana} put home://web/b"), &[0; 10]);

    assert_has(&daemon.run(&format!("{ana} du")), "250 B of 1000 B (25%)");

    let usages: Value = daemon.run(&format!("{ana} du --json")).parse().unwrap();
    let own = json!({ "uri": "home:///", "used": 250, "available": 750, "quota": 1000 });
    assert_eq!(usages[0], own);
    assert_eq!(usages[1]["uri"], "home://web/");
    assert_eq!(usages[1]["used"], 10);
}

#[test]
fn du_shows_only_their_part_of_a_team_folder_to_whoever_has_no_more() {
    let daemon = serve_granting(&["home:*://web/notes"]);
    daemon.run("alcovectl mkdir home://web/notes");
    daemon.pipe("alcovectl put home://web/notes/a", &[0; 10]);
    daemon.pipe("alcovectl put home://web/other", &[0; 100]);

    let usages = daemon.run(&format!("{} du --json", ctl(&daemon, "ana")));
    let expected = json!([{ "uri": "home://web/", "used": 10 }]);
    assert_eq!(usages.parse::<Value>().unwrap(), expected);
}

#[tokio::test]
async fn du_adds_up_only_what_the_caller_sees_and_follows_no_link() {
    let daemon = serve_granting(&[]);
    daemon.link("srv/site/again", "sub");
    let agent = agent_ctl(&daemon, &daemon.uri("srv/site")).await;

    for uri in ["srv/site", "file:///"] {
        assert_has(&daemon.run(&format!("{agent} du {uri}")), " 8 B ");
    }
    assert_has(
        &daemon.run_failing(&format!("{agent} du srv/private")),
        "-32009",
    );
    assert_has(&daemon.run_failing(&format!("{agent} du")), "no Home");
}

#[tokio::test]
async fn each_verb_works_in_one_folder_of_each_scheme() {
    let daemon = serve_granting(&[]);
    daemon.put("local/sub/a", "a");

    for root in [&daemon.uri("srv/new"), "mem:///x/y", "home://web/x/y"] {
        let agent = agent_ctl(&daemon, root).await;
        let run = |line: &str| daemon.run(&format!("{agent} {}", line.replace('%', root)));

        run("sync local %");
        run("mkdir % %/d/e");
        run("cp -r local %/copy");
        run("cp -r %/copy %/again");
        run("mv %/again %/d/");
        run("put %/d/f local/sub/a");
        run("rm -r %/copy");
        assert_has(&run("ls -l %"), "sub/");
        assert_has(&run("ls -R %"), "d/again/sub/a");

        run("cp -r %/d back");
        assert_eq!(daemon.text("back/f"), "a");
        daemon.run("rm -r back");

        run("sync --delete local %");
        assert_eq!(run("ls -R %"), "sub/\nsub/a\n");
        run("rm -r %");
    }
}

#[tokio::test]
async fn sync_delete_keeps_what_is_hidden_in_the_destination_and_goes_on() {
    let daemon = serve_granting(&[]);
    daemon.put("srv/site/sub/deep/.env", "secret");
    daemon.put("srv/site/zz/page", "");
    daemon.put("local/index", "new");
    let site = daemon.uri("srv/site");
    let agent = agent_ctl(&daemon, &site).await;

    daemon.run(&format!("{agent} sync --delete local {site}"));

    let left = daemon.run("alcovectl ls -R srv/site");
    assert_eq!(left, "sub/\nsub/deep/\nsub/deep/.env\n.env\nindex\n");
}

#[tokio::test]
async fn sync_delete_keeps_what_is_hidden_in_the_source() {
    let daemon = serve_granting(&[]);
    daemon.put("local/.env", "mine");
    daemon.put("local/old/page", "");
    let site = daemon.uri("srv/site");
    let agent = agent_ctl(&daemon, &site).await;

    daemon.run(&format!("{agent} sync --delete {site} local"));

    assert_eq!(daemon.text("local/.env"), "mine");
    assert!(!daemon.has("local/old"));
}

#[tokio::test]
async fn a_relative_folder_with_no_times_is_known_on_a_host_with_other_mounts() {
    let daemon = site_granting(&[]).serve_unshared(UNSHARE_MOUNTS, "true");
    let site = daemon.uri("srv/site");
    let agent = agent_ctl(&daemon, &site).await;

    assert_eq!(daemon.run(&format!("{agent} ls srv/site")), "sub/\nindex\n");
    daemon.run(&format!("{agent} mkdir srv/site srv/site/new"));
    daemon.run(&format!("{agent} rm -r srv/site/sub"));

    let onto_itself = format!("{agent} sync {site} srv/site/new");
    assert_has(&daemon.run_failing(&onto_itself), "overlap");
}

#[tokio::test]
async fn a_relative_folder_with_no_times_is_not_taken_for_another_machines() {
    let prelude = "mount -t tmpfs none srv/site && mkdir srv/site/sub";
    let daemon = site_granting(&[]).serve_unshared(UNSHARE_MOUNTS, prelude);
    let agent = agent_ctl(&daemon, &daemon.uri("srv/site")).await;

    for line in ["ls srv/site", "rm -r srv/site/sub"] {
        assert_has(
            &daemon.run_failing(&format!("{agent} {line}")),
            "file:///PATH",
        );
    }
}

#[tokio::test]
async fn watch_prints_only_what_is_in_reach() {
    let daemon = serve_granting(&[]);
    let token = agent_token(&daemon, &daemon.uri("srv/site"), "**/.env").await;
    let arguments = ["--url", &daemon.url(&token), "watch", "-r", "srv/site"];
    let mut command = daemon.command("alcovectl", &arguments);
    let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_has(&notes.next().unwrap().unwrap(), "watching");

    daemon.put("srv/site/sub/.env", "secret");
    let page = daemon.put("srv/site/sub/page", "new");
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    child.kill().unwrap();
    child.wait().unwrap();

    assert_has(&first.unwrap().unwrap(), &page);
}

#[test]
fn a_model_is_offered_its_own_roots_and_works_in_its_folder() {
    let daemon = serve_granting(&["home:*://web/notes"]);
    daemon.run("alcovectl mkdir home://web/notes home://web/other");
    let arguments = ["--url", &daemon.url("ana"), "mcp", "--write"];
    let mut command = daemon.command("alcovectl", &arguments);
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();

    let mut ask = |method: &str, params: Value| {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        writeln!(input, "{request}").unwrap();
        let answer: Value = answers.next().unwrap().unwrap().parse().unwrap();
        if method == "initialize" {
            let ready = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
            writeln!(input, "{ready}").unwrap();
        }
        answer["result"].clone()
    };
    let client = json!({ "name": "test", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    ask("initialize", hello);

    let resources = ask("resources/list", json!({})).to_string();
    assert!(resources.contains("home://web/") && !resources.contains("file:"));

    let mut call = |name: &str, arguments: Value| {
        let result = ask(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        );
        result["content"][0]["text"].as_str().unwrap().to_owned()
    };
    let note = "home://web/notes/a";
    assert_eq!(
        call("ahp_list", json!({ "uri": "home://web/" })),
        "notes/\n"
    );
    call("ahp_write", json!({ "uri": note, "text": "hello" }));
    assert_eq!(call("ahp_resource", json!({ "uri": note })), "hello");
    assert_has(
        &call("ahp_list", json!({ "uri": "home://web/other" })),
        "-32009",
    );

    drop(input);
    child.wait().unwrap();
}
