//! Tests of a team's folder and its index.

use crate::support::*;

/// Starts a daemon with the team `web`, and with `extra_config` added to its config. Ana may write
/// all of the team's folder, Bo may use parts of it, Cy may read all of it, and Di has no entry.
fn serve_team(extra_config: &str) -> Daemon {
    let members = ["ana", "bo", "cy", "di"]
        .map(|id| json!({ "id": id, "roles": ["admin"], "memberships": ["web"] }));
    let users_file = json!({
        "teams": [{
            "id": "web",
            "keepsIndex": true,
            "folders": {
                "ana": { "writes": ["."] },
                "bo": { "reads": ["docs"], "writes": ["notes"] },
                "cy": { "reads": ["."] },
            },
        }],
        "users": members,
    });
    let config = format!(
        "plugins = [{{ source = 'builtin:home', allow.caller_home = true }}]\n{extra_config}"
    );
    Daemon::with_users(users_file, &config)
}

/// Sends `call` to the files bridge for the team `web`, and returns the HTTP status.
async fn bridge_status(daemon: &Daemon, token: &str, call: Value) -> u16 {
    let body = merged(json!({ "team": "web" }), call);
    let (status, _) = daemon.http("/v1/files", token, Some(body)).await;
    status
}

#[tokio::test]
async fn a_member_reaches_only_the_folders_granted() {
    let daemon = serve_team("");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let mut bos_watch = bo.watch("home://web/").await;
    for folder in ["notes-private", "docs", "notes"] {
        ana.mkdir(&format!("home://web/{folder}")).await.unwrap();
        ana.write(&format!("home://web/{folder}/f"), folder)
            .await
            .unwrap();
    }

    // Bo sees and uses the two folders that he was granted.
    let changes = bos_watch.until(&["added notes/f"]).await;
    assert!(changes.iter().all(|change| !change.contains("private")));
    assert_eq!(bo.list("home://web").await.unwrap(), ["docs/", "notes/"]);
    assert_eq!(bo.read("home://web@local/docs/f").await.unwrap(), "docs");
    bo.write("home://web/notes/f", "his").await.unwrap();
    bo.copy("home://web/docs/f", "home://web/notes/g")
        .await
        .unwrap();

    // His grant of `notes` does not cover a folder whose name merely starts the same way.
    bo.read("home://web/notes-private/f")
        .await
        .fails(DENIED, "granted");
    bo.copy("home://web/notes-private/f", "home://web/notes/h")
        .await
        .fails(DENIED, "granted");

    // He may only read `docs`.
    bo.write("home://web/docs/f", "")
        .await
        .fails(DENIED, "for writing");
    bo.rename("home://web/docs/f", "home://web/notes/h")
        .await
        .fails(DENIED, "for writing");
    bo.delete("home://web/docs", true)
        .await
        .fails(DENIED, "for writing");

    let di = daemon.person("di").await;
    di.list("home://web").await.fails(DENIED, "");
    drop(di);

    let unconditional = json!({ "action": "write", "path": "notes/f", "data": "", "if": "any" });
    assert_eq!(bridge_status(&daemon, "bo", unconditional).await, 400);
    assert_eq!(ana.read("home://web/notes/f").await.unwrap(), "his");
}

#[tokio::test]
async fn the_team_is_looked_up_at_each_call() {
    let daemon = serve_team("");
    let ana = daemon.person("ana").await;
    let operator = daemon.operator().await;
    ana.write("home://web/f", "x").await.unwrap();

    let new_name = json!({ "name": "site", "account": "acme" });
    operator.write("team://web", new_name).await.unwrap();
    ana.read("home://web/f").await.fails(DENIED, "");
    assert_eq!(ana.read("home://site@acme/f").await.unwrap(), "x");

    let no_teams = json!({ "memberships": [] });
    operator.write("user://ana", no_teams).await.unwrap();
    ana.read("home://site@acme/f").await.fails(DENIED, "");
}

#[tokio::test]
async fn the_index_keeps_its_rules() {
    let daemon = serve_team("limits.team_index = '100KB'");
    let status = async |token: &str, call: Value| bridge_status(&daemon, token, call).await;
    let put = |name: &str, base64_length: usize| {
        json!({
            "action": "index-put",
            "name": name,
            "data": "A".repeat(base64_length),
            "if": "absent",
        })
    };

    // Ana may write to the index, but Cy, who only reads the folder, may not.
    assert_eq!(status("cy", put("e/manifest.json", 4)).await, 403);
    assert_eq!(status("ana", put("e/manifest.json", 4)).await, 200);

    // The index takes only manifests and segments, and only up to `limits.team_index`.
    let segment = format!("e/seg-{}", "a".repeat(64));
    assert_eq!(status("ana", put("e/other", 4)).await, 403);
    assert_eq!(status("ana", put(&segment, 200_000)).await, 503);
    assert_eq!(status("ana", put(&segment, 4)).await, 200);

    // Cy may read the index, but Bo, who reads only parts of the folder, may not.
    let get = json!({ "action": "index-get", "name": "e/manifest.json" });
    let list = json!({ "action": "index-list", "engine": "e" });
    assert_eq!(status("cy", get.clone()).await, 200);
    assert_eq!(status("bo", get).await, 403);
    assert_eq!(status("bo", list).await, 403);

    // Not even Ana may write once the team keeps no index.
    let operator = daemon.operator().await;
    let no_index = json!({ "keepsIndex": false });
    operator.write("team://web", no_index).await.unwrap();
    drop(operator);
    assert_eq!(status("ana", put("f/manifest.json", 4)).await, 403);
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

    // These files take the wider tree past `limits.entries`.
    for index in 0..30 {
        let uri = format!("home://web/other/{index}");
        client.write(&uri, "").await.unwrap();
    }
    wide.until(&["updated ."]).await;
    narrow.until(&["updated ."]).await;

    client.write("home://web/notes/new", "").await.unwrap();
    narrow.until(&["added new"]).await;
}
