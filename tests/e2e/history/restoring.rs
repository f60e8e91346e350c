//! Bringing back a file or a folder.

use std::collections::BTreeMap;
use std::fs;

use super::*;

/// The content of each file, by path.
type Tree = BTreeMap<String, String>;

async fn read_tree(client: &Client, top: &str) -> Tree {
    let mut tree = Tree::new();
    let mut pending = vec![String::new()];
    while let Some(folder) = pending.pop() {
        for name in client.list(&format!("{top}/{folder}")).await.unwrap() {
            let path = format!("{folder}{name}");
            let mut content = String::new();
            if name.ends_with('/') {
                pending.push(path.clone());
            } else {
                content = client.read(&format!("{top}/{path}")).await.unwrap();
            }
            tree.insert(path, content);
        }
    }
    tree
}

#[tokio::test]
async fn one_command_undoes_an_agent_that_deleted_3000_files_and_overwrote_others() {
    let daemon = serve("homes.path = 'homes'");
    let content = |number: usize| pattern(number % 700 + 1).repeat(number % 3 + 1);
    let path = |number: usize| match number {
        ..3000 => format!("site/docs/{}/{number}", number % 40),
        _ => format!("site/{number}"),
    };
    for number in 0..3020 {
        daemon.put(&path(number), content(number));
    }
    daemon.run("alcovectl sync site home://web/site");
    let time = now();

    let ana = daemon.person("ana").await;
    let terms = json!({ "name": "agent", "write": ["home://web/"] });
    let agent = daemon.narrowed(&ana, terms).await;
    agent.delete("home://web/site/docs", true).await.unwrap();
    for number in 3000..3030 {
        let uri = format!("home://web/{}", path(number));
        agent.write(&uri, "ruined").await.unwrap();
    }

    let mut restore = daemon.command("alcovectl", &["restore", "home://web/", "--at", &time]);
    let output = restore.env("ALCOVE_TOKEN", "ana").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_has(&printed, "restored 3020 files, and removed 10");

    let folder = daemon.daemon_path("homes/team-web/home");
    for number in 0..3020 {
        assert!(fs::read(folder.join(path(number))).unwrap() == content(number));
    }
    assert_eq!(ana.list("home://web/site").await.unwrap().len(), 21);
    assert_has(&daemon.wait_for_log("?restore=").await, "ana");
}

#[tokio::test]
async fn a_file_comes_back_by_version_and_a_watch_hears_of_it() {
    let daemon = serve("");
    let operator = daemon.operator().await;
    for text in ["one", "two", "three"] {
        operator.write("home:///a", text).await.unwrap();
    }
    operator.delete("home:///a", false).await.unwrap();
    let mut watch = operator.watch("home:///").await;

    daemon.run("alcovectl restore home:///a");
    assert_eq!(operator.read("home:///a").await.unwrap(), "three");
    watch.until(&["added a"]).await;

    let oldest = operator.versions("home:///a").await.unwrap().pop().unwrap();
    let version = oldest["version"].as_str().unwrap();
    let printed = daemon.run(&format!("alcovectl restore home:///a --version {version}"));
    assert_eq!(operator.read("home:///a").await.unwrap(), "one");

    let undo_at = printed.split_whitespace().last().unwrap();
    daemon.run(&format!("alcovectl restore home:///a --at {undo_at}"));
    assert_eq!(operator.read("home:///a").await.unwrap(), "three");

    for (arguments, cause) in [
        ("home:///a --version 1", "no such version"),
        ("home:///a --version x", "a version is a number"),
        ("home:///a --at 31d", "kept for 30days"),
        ("home:///a --at 2999-01-01", "still to come"),
        ("home:///a --at whenever", "such as 10m"),
        ("home:///typo --at 1s", "nothing of it"),
        ("home:///", "restored to a time"),
    ] {
        let error = daemon.run_failing(&format!("alcovectl restore {arguments}"));
        assert_has(&error, cause);
    }
}

#[tokio::test]
async fn a_file_whose_version_was_purged_is_left_and_reported() {
    let daemon = serve("");
    let operator = daemon.operator().await;
    operator.populate(&["home:///d/a", "home:///d/b"]).await;
    let time = now();
    for uri in ["home:///d/a", "home:///d/b"] {
        operator.write(uri, "later").await.unwrap();
    }
    daemon.run("alcovectl history --purge home:///d/a");

    let error = daemon.run_failing(&format!("alcovectl restore home:///d --at {time}"));
    assert_has(&error, "what 1 other file held");
    assert_eq!(operator.read("home:///d/a").await.unwrap(), "later");
    assert_eq!(operator.read("home:///d/b").await.unwrap(), "home:///d/b");
}

/// Makes one random change, which may well be refused.
async fn change_at_random(client: &Client, random: &mut fastrand::Rng, step: usize) {
    let mut uri = || {
        let depth = random.usize(1..=3);
        let names: Vec<_> = (0..depth)
            .map(|_| random.char('a'..='c').to_string())
            .collect();
        format!("home:///top/{}", names.join("/"))
    };
    let one = uri();
    let other = uri();
    let _ = match random.usize(..10) {
        0..=2 => client.write(&one, step).await,
        3..=4 => client.mkdir(&one).await,
        5 => client.delete(&one, true).await,
        6 => client.copy(&one, &other).await,
        _ => client.rename(&one, &other).await,
    };
}

#[tokio::test]
async fn after_any_changes_and_restores_a_folder_comes_back_as_it_was_at_any_time() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    let mut random = fastrand::Rng::with_seed(20);
    ana.mkdir("home:///top").await.unwrap();

    let mut states: Vec<(String, Tree)> = Vec::new();
    for round in 0..30 {
        for step in 0..15 {
            change_at_random(&ana, &mut random, round * 100 + step).await;
        }
        states.push((now(), read_tree(&ana, "home:///top").await));

        if round % 2 == 1 {
            let (time, tree) = &states[random.usize(..states.len())];
            let restored = ana.restore_at("home:///top", time).await.unwrap();
            assert_eq!(restored["missing"], 0);
            assert_eq!(&read_tree(&ana, "home:///top").await, tree, "round {round}");
        }
    }
    assert!(states.iter().any(|(_, tree)| tree.len() > 10));
}
