//! Tests of homes, the storage that the daemon keeps for each person and provider: whose home a
//! guest can reach, the quotas, and the HTTP bridge at `POST /v1/files`.

use crate::support::*;

/// Starts a daemon with `home:`, a rogue guest that may use homes, and the extra `config`.
/// Ana and Bo are admins, Cy may read a home but not write it, and Di may only put files there.
fn start_with_homes(config: &str) -> Daemon {
    let users = json!({
        "roles": {
            "reader": ["home:read", "rogue:*"],
            "writer": ["home:put", "rogue:*"],
        },
        "users": [
            { "id": "ana", "roles": ["admin"] },
            { "id": "bo", "roles": ["admin"] },
            { "id": "cy", "roles": ["reader"] },
            { "id": "di", "roles": ["writer"] },
        ],
    });
    let home = "{ source = 'builtin:home', allow.caller_home = true }";
    let rogue =
        "{ source = '$ROGUE', allow = { home = true, caller_home = true }, limits.home = 1000 }";

    Daemon::with_users(users, &format!("plugins = [{home}, {rogue}]\n{config}"))
}

#[tokio::test]
async fn a_guest_reaches_only_its_callers_home_within_their_grants() {
    let daemon = start_with_homes("");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let cy = daemon.person("cy").await;
    let mut bos_watch = bo.watch("home:///").await;

    ana.write("rogue://write-home?diary", "hers").await.unwrap();
    assert_eq!(ana.read("rogue://read-home?diary").await.unwrap(), "hers");
    assert_eq!(ana.read("home:///diary").await.unwrap(), "hers");

    // The guest cannot reach Ana's home while it serves Bo.
    let result = bo.read("rogue://read-home?diary").await;
    result.fails(NOT_FOUND, "");
    let result = bo.read("rogue://read-home?../../user-ana/home/diary").await;
    result.fails(INVALID, "");

    // It cannot write while it serves a read, nor for a caller who may not write.
    let result = ana.read("rogue://write-home?diary").await;
    result.fails(DENIED, "while a read");
    let result = cy.write("rogue://write-home?diary", "").await;
    result.fails(DENIED, "home:put");

    // Neither Bo's watch nor his listings show Ana's file.
    bo.mkdir("home:///empty").await.unwrap();
    let changes = bos_watch.until(&["added empty"]).await;
    assert!(changes.iter().all(|change| !change.contains("diary")));
    assert_eq!(bo.list("home:///").await.unwrap(), ["empty/"]);
    assert!(bo.list("home:///empty").await.unwrap().is_empty());
}

#[tokio::test]
async fn each_home_has_its_quota() {
    let daemon = start_with_homes("limits.person_home = '100KB'");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let over_half = "x".repeat(60_000);

    let result = ana.read("rogue://own-home?2000").await;
    result.fails(FAILED, "limits.home");

    // One such file fits and can be overwritten, but a second does not fit.
    ana.write("home:///a", &over_half).await.unwrap();
    ana.write("home:///a", &over_half).await.unwrap();
    let result = ana.write("home:///b", &over_half).await;
    result.fails(FAILED, "limits.person_home");
    let result = ana.copy("home:///a", "home:///b").await;
    result.fails(FAILED, "limits.person_home");

    bo.write("home:///a", &over_half).await.unwrap();

    // A move needs no extra room, and a delete gives the room back.
    ana.rename("home:///a", "home:///moved").await.unwrap();
    ana.delete("home:///moved", false).await.unwrap();
    ana.write("home:///b", &over_half).await.unwrap();
}

#[tokio::test]
async fn the_bridge_answers_over_http_for_the_bearer() {
    let daemon = start_with_homes("");
    let post = async |token: &str, request: &Value| {
        let (status, body) = daemon.http("/v1/files", token, Some(request.clone())).await;
        (status, serde_json::from_str::<Value>(&body).unwrap())
    };
    let write = json!({ "action": "write", "path": "d/f", "data": "aGk=", "if": "absent" });
    let read = json!({ "action": "read", "path": "d/f" });

    let (status, written) = post("ana", &write).await;
    assert_eq!(status, 200);
    let (_status, body) = post("ana", &read).await;
    assert_eq!(body, merged(written, json!({ "data": "aGk=" })));

    // The file is in Ana's home, and in nobody else's.
    let ana = daemon.person("ana").await;
    assert_eq!(ana.read("home:///d/f").await.unwrap(), "hi");
    drop(ana);
    let (status, body) = post("bo", &read).await;
    assert_eq!(status, 200);
    assert_eq!(body, json!({ "missing": true }));

    let assert_status = async |token: &str, base: &Value, overrides: Value, expected: u16| {
        let request = merged(base.clone(), overrides);
        let (status, _body) = post(token, &request).await;
        assert_eq!(status, expected, "{request}");
    };
    assert_status("ana", &write, json!({}), 409).await;
    assert_status("ana", &write, json!({ "if": { "version": "stale" } }), 409).await;
    assert_status("cy", &write, json!({}), 403).await;
    assert_status("wrong", &read, json!({}), 401).await;
    assert_status("ana", &read, json!({ "owner": "bo" }), 400).await;
    assert_status("ana", &read, json!({ "recursive": true }), 400).await;
    assert_status("ana", &read, json!({ "path": "d//f" }), 400).await;

    let url = daemon.url("ana");
    let list = r#"{"action":"list","folder":""}"#;
    let stdout = daemon.run(&format!("alcovectl --url {url} bridge {list}"));
    let listing: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(listing["files"][0]["path"], "d/f");
}

#[tokio::test]
async fn folders_count_as_entries() {
    // There are only two files, but each is 80 folders deep.
    let daemon = start_with_homes("limits.entries = 100");
    for top in ["a", "b"] {
        let path = format!("{top}{}", "/d".repeat(80));
        let write = json!({ "action": "write", "path": path, "data": "", "if": "any" });
        let (status, _body) = daemon.http("/v1/files", "ana", Some(write)).await;
        assert_eq!(status, 200);
    }

    let list = json!({ "action": "list", "folder": "", "recursive": true });
    let (_status, body) = daemon.http("/v1/files", "ana", Some(list)).await;

    assert_has(&body, "limits.entries");
}

#[tokio::test]
async fn home_put_alone_appends_and_shows_nothing() {
    let daemon = start_with_homes("");
    let di = daemon.person("di").await;
    let append = json!({ "mode": "append" });

    for line in ["a", "b"] {
        let result = di.write_with("home:///log", line, append.clone()).await;
        result.unwrap();
    }
    let stored = std::fs::read(daemon.daemon_path("data/homes/user-di/home/log")).unwrap();
    assert_eq!(stored, b"ab");

    di.read("home:///log").await.fails(DENIED, "home:get");
    let result = di.write_with("rogue://read-home?log", "", append).await;
    result.fails(DENIED, "home:get");
}

#[tokio::test]
async fn a_file_with_the_longest_key_can_be_deleted() {
    let daemon = start_with_homes("");
    let folders = vec!["d".repeat(200); 5].join("/");
    let path = format!("{folders}/f");

    for action in [
        json!({ "action": "write", "data": "" }),
        json!({ "action": "delete" }),
    ] {
        let request = merged(action, json!({ "path": path, "if": "any" }));
        let (status, _body) = daemon.http("/v1/files", "ana", Some(request)).await;
        assert_eq!(status, 200);
    }

    let ana = daemon.person("ana").await;
    let result = ana.resolve(&format!("home:///{path}")).await;
    result.fails(NOT_FOUND, "");
}

#[tokio::test]
async fn a_refusal_over_http_is_audited_with_its_operation_and_uri() {
    let daemon = start_with_homes("");
    let read = json!({ "action": "read", "team": "acme/web", "path": "a b" });

    let (status, _body) = daemon.http("/v1/files", "di", Some(read)).await;

    assert_eq!(status, 403);
    let line = daemon.wait_for_log("refused").await;
    assert_has(&line, r#"operation="get" uri="home://web@acme/a%20b""#);
}
