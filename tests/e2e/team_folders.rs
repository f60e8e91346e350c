//! A team's folder and its index.

use crate::support::*;

/// Ana writes all of the folder, Bo parts of it, Cy reads all of it, and Di has no entry.
fn team(config: &str) -> Daemon {
    let folders = json!({ "ana": { "writes": ["."] }, "bo": { "reads": ["docs"], "writes": ["notes"] }, "cy": { "reads": ["."] } });
    let users = ["ana", "bo", "cy", "di"]
        .map(|id| json!({ "id": id, "roles": ["admin"], "memberships": ["web"] }));
    let file = json!({ "teams": [{ "id": "web", "keepsIndex": true, "folders": folders }], "users": users });
    Daemon::with_users(
        file,
        &format!("plugins = [{{ source = 'builtin:home', allow.caller_home = true }}]\n{config}"),
    )
}

async fn status(daemon: &Daemon, token: &str, call: Value) -> u16 {
    daemon
        .http(
            "/v1/files",
            token,
            Some(merged(json!({ "team": "web" }), call)),
        )
        .await
        .0
}

#[tokio::test]
async fn a_member_reaches_only_the_folders_granted() {
    let daemon = team("");
    let (ana, bo) = (daemon.person("ana").await, daemon.person("bo").await);
    let mut his = bo.watch("home://web/").await;
    for folder in ["notes-private", "docs", "notes"] {
        ana.mkdir(&format!("home://web/{folder}")).await.unwrap();
        ana.write(&format!("home://web/{folder}/f"), folder)
            .await
            .unwrap();
    }
    assert!(
        his.until(&["added notes/f"])
            .await
            .iter()
            .all(|change| !change.contains("private"))
    );
    assert_eq!(bo.list("home://web").await.unwrap(), ["docs/", "notes/"]);
    assert_eq!(bo.read("home://web@local/docs/f").await.unwrap(), "docs");
    bo.write("home://web/notes/f", "his").await.unwrap();
    bo.copy("home://web/docs/f", "home://web/notes/g")
        .await
        .unwrap();
    bo.read("home://web/notes-private/f")
        .await
        .fails(DENIED, "granted");
    bo.copy("home://web/notes-private/f", "home://web/notes/h")
        .await
        .fails(DENIED, "granted");
    bo.write("home://web/docs/f", "")
        .await
        .fails(DENIED, "for writing");
    bo.rename("home://web/docs/f", "home://web/notes/h")
        .await
        .fails(DENIED, "for writing");
    bo.delete("home://web/docs", true)
        .await
        .fails(DENIED, "for writing");
    daemon
        .person("di")
        .await
        .list("home://web")
        .await
        .fails(DENIED, "");
    let blind = json!({ "action": "write", "path": "notes/f", "data": "", "if": "any" });
    assert_eq!(status(&daemon, "bo", blind).await, 400);
    assert_eq!(ana.read("home://web/notes/f").await.unwrap(), "his");
}

#[tokio::test]
async fn the_team_is_looked_up_at_each_call() {
    let daemon = team("");
    let (ana, operator) = (daemon.person("ana").await, daemon.operator().await);
    ana.write("home://web/f", "x").await.unwrap();
    operator
        .write("team://web", json!({ "name": "site", "account": "acme" }))
        .await
        .unwrap();
    ana.read("home://web/f").await.fails(DENIED, "");
    assert_eq!(ana.read("home://site@acme/f").await.unwrap(), "x");
    operator
        .write("user://ana", json!({ "memberships": [] }))
        .await
        .unwrap();
    ana.read("home://site@acme/f").await.fails(DENIED, "");
}

#[tokio::test]
async fn the_index_keeps_its_rules() {
    let daemon = team("limits.team_index = '100KB'");
    let put = |name: &str, size: usize| json!({ "action": "index-put", "name": name, "data": "A".repeat(size), "if": "absent" });
    let (get, segment) = (
        json!({ "action": "index-get", "name": "e/manifest.json" }),
        format!("e/seg-{}", "a".repeat(64)),
    );
    for (token, call, wanted) in [
        ("cy", put("e/manifest.json", 4), 403),
        ("ana", put("e/manifest.json", 4), 200),
        ("ana", put("e/other", 4), 403),
        ("ana", put(&segment, 200_000), 503),
        ("ana", put(&segment, 4), 200),
        ("cy", get.clone(), 200),
        ("bo", get, 403),
        ("bo", json!({ "action": "index-list", "engine": "e" }), 403),
    ] {
        assert_eq!(
            status(&daemon, token, call.clone()).await,
            wanted,
            "{token}: {:.80}",
            call.to_string()
        );
    }
    daemon
        .operator()
        .await
        .write("team://web", json!({ "keepsIndex": false }))
        .await
        .unwrap();
    assert_eq!(status(&daemon, "ana", put("f/manifest.json", 4)).await, 403);
}

#[tokio::test]
async fn a_watch_outlives_a_wider_one_whose_tree_grows_too_large() {
    let daemon = Daemon::start(
        "limits.entries = 20\nplugins = [{ source = 'builtin:home', allow.caller_home = true }]",
    );
    let client = daemon.operator().await;
    client.mkdir("home://web/notes").await.unwrap();
    client.mkdir("home://web/other").await.unwrap();
    let mut wide = client.watch("home://web/").await;
    let mut narrow = client.watch("home://web/notes").await;
    for index in 0..30 {
        client
            .write(&format!("home://web/other/{index}"), "")
            .await
            .unwrap();
    }
    wide.until(&["updated ."]).await;
    narrow.until(&["updated ."]).await;
    client.write("home://web/notes/new", "").await.unwrap();
    narrow.until(&["added new"]).await;
}
