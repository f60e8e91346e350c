//! What is kept, by which ways in, and for how long.

use std::fs;

use super::*;

#[tokio::test]
async fn each_version_says_when_and_by_whom() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    let di = daemon.person("di").await;
    let agent = daemon.narrowed(&di, json!({ "name": "agent" })).await;

    let began = jiff::Timestamp::now();
    ana.write("home://web/plan", "one").await.unwrap();
    agent.write("home://web/plan", "two!").await.unwrap();
    di.delete("home://web/plan", false).await.unwrap();
    ana.write("home://web/plan", "three").await.unwrap();

    let versions = ana.versions("home://web/plan").await.unwrap();
    let summary = |version: &Value| {
        let written = &version["written"];
        let ended = &version["ended"];
        json!([
            version["size"],
            written["by"],
            written["token"],
            ended["how"],
            ended["by"]
        ])
    };
    assert_eq!(
        versions.iter().map(summary).collect::<Vec<_>>(),
        [
            json!([5, "user:ana", null, null, null]),
            json!([4, "user:di", "agent", "deleted", "user:di"]),
            json!([3, "user:ana", null, "replaced", "user:di"]),
        ]
    );
    let written = versions[2]["written"]["time"].as_str().unwrap();
    assert!((began..jiff::Timestamp::now()).contains(&written.parse().unwrap()));

    let table = daemon.run("alcovectl history home://web/plan");
    assert_has(&table, "user:di (agent)  deleted 20");
    assert_eq!(table.lines().count(), 4);
    let oldest = uri_of(&versions[2]);
    assert_eq!(daemon.run(&format!("alcovectl cat {oldest}")), "one");
    assert_eq!(ana.resolve(&oldest).await.unwrap()["size"], 3);
    ana.write(&oldest, "forged").await.fails(INVALID, "query");
    ana.delete(&oldest, false).await.fails(INVALID, "query");
}

#[tokio::test]
async fn every_way_in_keeps_what_it_replaces() {
    let daemon = serve("");
    let operator = daemon.operator().await;
    let token = daemon.token();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let http = http.build().unwrap();
    let dav = format!("http://{}/dav/home/a", daemon.address);

    operator.write("home:///a", "ahp").await.unwrap();
    let put = http.put(&dav).bearer_auth(&token).body("webdav").send();
    assert!(put.await.unwrap().status().is_success());
    let write = json!({ "action": "write", "path": "a", "data": "YnJpZGdl", "if": "any" });
    assert_eq!(daemon.http("/v1/files", &token, Some(write)).await.0, 200);
    let large = "x".repeat(1 << 20);
    daemon.put("large", &large);
    daemon.run("alcovectl cp large home:///a");
    for (other, text) in [("home:///b", "copied"), ("home:///c", "moved")] {
        operator.write(other, text).await.unwrap();
    }
    operator.copy("home:///b", "home:///a").await.unwrap();
    operator.rename("home:///c", "home:///a").await.unwrap();
    let delete = http.delete(&dav).bearer_auth(&token).send();
    assert!(delete.await.unwrap().status().is_success());

    let kept = operator.old_contents("home:///a").await;
    assert!(kept == ["moved", "copied", &large, "bridge", "webdav", "ahp"]);
    assert_eq!(operator.old_contents("home:///c").await, ["moved"]);
    assert_eq!(operator.list("home:///").await.unwrap(), ["b"]);
}

#[tokio::test]
async fn a_refused_write_keeps_nothing_and_old_versions_take_no_quota() {
    let daemon = serve("limits.person_home = 100");
    let ana = daemon.person("ana").await;
    for digit in 0..5 {
        let text = digit.to_string().repeat(90);
        ana.write("home:///a", text).await.unwrap();
    }

    let stale = json!({ "ifMatch": "stale" });
    let refused = ana.write_with("home:///a", "", stale).await;
    refused.fails(CONFLICT, "changed");
    let refused = ana.write("home:///a", "x".repeat(101)).await;
    refused.fails(FAILED, "limits.person_home");
    assert_eq!(ana.old_contents("home:///a").await.len(), 4);
}

#[tokio::test]
async fn what_has_expired_is_pruned_and_cannot_be_restored_to() {
    let daemon = Daemon::start(
        "plugins = [{ source = 'builtin:home', allow.caller_home = true }]
         homes = { path = 'homes', history = '2s' }",
    );
    let operator = daemon.operator().await;
    operator.write("home:///a", "old").await.unwrap();
    let time = now();
    operator.write("home:///a", "new").await.unwrap();

    let history = daemon.daemon_path("homes/alcove-history");
    assert!(history.exists());
    eventually("the history is pruned", async || !history.exists()).await;
    let refused = operator.restore_at("home:///a", &time).await;
    refused.fails(INVALID, "kept for 2s");
    assert_eq!(operator.read("home:///a").await.unwrap(), "new");
}

#[tokio::test]
async fn with_no_history_nothing_is_kept_and_the_commands_say_so() {
    let daemon = Daemon::start(
        "plugins = [{ source = 'builtin:home', allow.caller_home = true }]\nhomes.path = 'homes'",
    );
    let operator = daemon.operator().await;
    for text in ["old", "new"] {
        operator.write("home:///a", text).await.unwrap();
    }

    assert!(!daemon.daemon_path("homes/alcove-history").exists());
    for command in ["history", "restore"] {
        let error = daemon.run_failing(&format!("alcovectl {command} home:///a"));
        assert_has(&error, "`history` under [homes]");
    }
    assert_has(&daemon.run_failing("alcovectl history ."), "only home:");
}

#[tokio::test]
async fn a_path_too_long_to_keep_is_not_lost_and_can_be_moved_out() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    let long = format!("home:///deep/{}/f", vec!["n".repeat(245); 4].join("/"));
    ana.populate(&[&long]).await;

    ana.write(&long, "new").await.fails(INVALID, "shorter one");
    let refused = ana.delete("home:///deep", true).await;
    refused.fails(FAILED, "shorter one");
    ana.rename(&long, "home:///f").await.unwrap();
    ana.delete("home:///f", false).await.unwrap();
    assert_eq!(ana.old_contents("home:///f").await, [long]);
}

#[tokio::test]
async fn files_from_before_the_history_are_kept_and_never_taken_for_new() {
    let daemon = serve("homes.path = 'homes'");
    let operator = daemon.operator().await;
    let time = now();
    let home = daemon.daemon_path("homes/operator/home");
    fs::create_dir_all(&home).unwrap();
    for name in ["replaced", "untouched"] {
        fs::write(home.join(name), name).unwrap();
    }

    operator.write("home:///replaced", "new").await.unwrap();
    operator.restore_at("home:///", &time).await.unwrap();

    for name in ["replaced", "untouched"] {
        assert_eq!(fs::read_to_string(home.join(name)).unwrap(), name);
    }
}
