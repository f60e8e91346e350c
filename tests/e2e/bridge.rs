//! Homes: whose a guest reaches, their quotas, and `POST /v1/files`.

use crate::support::*;

fn homes(config: &str) -> Daemon {
    let roles = json!({ "reader": ["home:read", "rogue:*"], "writer": ["home:put", "rogue:*"] });
    let users = [
        ("ana", "admin"),
        ("bo", "admin"),
        ("cy", "reader"),
        ("di", "writer"),
    ]
    .map(|(id, role)| json!({ "id": id, "roles": [role] }));
    let rogue =
        "{ source = '$ROGUE', allow = { home = true, caller_home = true }, limits.home = 1000 }";
    let plugins =
        format!("plugins = [{{ source = 'builtin:home', allow.caller_home = true }}, {rogue}]");
    Daemon::with_users(
        json!({ "roles": roles, "users": users }),
        &format!("{plugins}\n{config}"),
    )
}

#[tokio::test]
async fn a_guest_reaches_only_its_callers_home_within_their_grants() {
    let daemon = homes("");
    let (ana, bo, cy) = (
        daemon.person("ana").await,
        daemon.person("bo").await,
        daemon.person("cy").await,
    );
    let mut his = bo.watch("home:///").await;
    ana.write("rogue://write-home?diary", "hers").await.unwrap();
    assert_eq!(
        [
            ana.read("rogue://read-home?diary").await.unwrap(),
            ana.read("home:///diary").await.unwrap()
        ],
        ["hers"; 2]
    );
    bo.read("rogue://read-home?diary")
        .await
        .fails(NOT_FOUND, "");
    bo.read("rogue://read-home?../../user-ana/home/diary")
        .await
        .fails(INVALID, "");
    ana.read("rogue://write-home?diary")
        .await
        .fails(DENIED, "while a read");
    cy.write("rogue://write-home?diary", "")
        .await
        .fails(DENIED, "home:put");
    bo.mkdir("home:///empty").await.unwrap();
    assert!(
        his.until(&["added empty"])
            .await
            .iter()
            .all(|change| !change.contains("diary"))
    );
    assert_eq!(
        (
            bo.list("home:///").await.unwrap(),
            bo.list("home:///empty").await.unwrap()
        ),
        (vec!["empty/".into()], vec![])
    );
}

#[tokio::test]
async fn each_home_has_its_quota() {
    let daemon = homes("limits.person_home = '100KB'");
    let (ana, bo, half) = (
        daemon.person("ana").await,
        daemon.person("bo").await,
        "x".repeat(60_000),
    );
    ana.read("rogue://own-home?2000")
        .await
        .fails(FAILED, "limits.home");
    ana.write("home:///a", &half).await.unwrap();
    ana.write("home:///a", &half).await.unwrap();
    ana.write("home:///b", &half)
        .await
        .fails(FAILED, "limits.person_home");
    ana.copy("home:///a", "home:///b")
        .await
        .fails(FAILED, "limits.person_home");
    bo.write("home:///a", &half).await.unwrap();
    ana.rename("home:///a", "home:///moved").await.unwrap();
    ana.delete("home:///moved", false).await.unwrap();
    ana.write("home:///b", &half).await.unwrap();
}

#[tokio::test]
async fn the_bridge_answers_over_http_for_the_bearer() {
    let daemon = homes("");
    let call = async |token: &str, call: Value| {
        let (status, body) = daemon.http("/v1/files", token, Some(call)).await;
        (status, serde_json::from_str::<Value>(&body).unwrap())
    };
    let (write, read) = (
        json!({ "action": "write", "path": "d/f", "data": "aGk=", "if": "absent" }),
        json!({ "action": "read", "path": "d/f" }),
    );
    let (status, written) = call("ana", write.clone()).await;
    assert_eq!(
        (status, call("ana", read.clone()).await.1),
        (200, merged(written, json!({ "data": "aGk=" })))
    );
    assert_eq!(
        daemon
            .person("ana")
            .await
            .read("home:///d/f")
            .await
            .unwrap(),
        "hi"
    );
    assert_eq!(
        call("bo", read.clone()).await,
        (200, json!({ "missing": true }))
    );
    for (token, body, status) in [
        ("ana", write.clone(), 409),
        (
            "ana",
            merged(write.clone(), json!({ "if": { "version": "stale" } })),
            409,
        ),
        ("cy", write, 403),
        ("wrong", read.clone(), 401),
        ("ana", merged(read.clone(), json!({ "owner": "bo" })), 400),
        (
            "ana",
            merged(read.clone(), json!({ "recursive": true })),
            400,
        ),
        ("ana", merged(read, json!({ "path": "d//f" })), 400),
    ] {
        assert_eq!(call(token, body.clone()).await.0, status, "{body}");
    }
    let listing = daemon.run(&format!(
        r#"alcovectl --url {} bridge {{"action":"list","folder":""}}"#,
        daemon.url("ana")
    ));
    assert_eq!(
        serde_json::from_str::<Value>(&listing).unwrap()["files"][0]["path"],
        "d/f"
    );
}

#[tokio::test]
async fn folders_count_as_entries() {
    let daemon = homes("limits.entries = 100");
    for top in ["a", "b"] {
        let write = json!({ "action": "write", "path": format!("{top}{}", "/d".repeat(80)), "data": "", "if": "any" });
        assert_eq!(daemon.http("/v1/files", "ana", Some(write)).await.0, 200);
    }
    let list = json!({ "action": "list", "folder": "", "recursive": true });
    assert_has(
        &daemon.http("/v1/files", "ana", Some(list)).await.1,
        "limits.entries",
    );
}

#[tokio::test]
async fn home_put_alone_appends_and_shows_nothing() {
    let daemon = homes("");
    let (di, append) = (daemon.person("di").await, json!({ "mode": "append" }));
    for line in ["a", "b"] {
        di.write_with("home:///log", line, append.clone())
            .await
            .unwrap();
    }
    assert_eq!(
        std::fs::read(daemon.own("data/homes/user-di/home/log")).unwrap(),
        b"ab"
    );
    di.read("home:///log").await.fails(DENIED, "home:get");
    di.write_with("rogue://read-home?log", "", append)
        .await
        .fails(DENIED, "home:get");
}

#[tokio::test]
async fn a_file_with_the_longest_key_can_be_deleted() {
    let daemon = homes("");
    let path = format!("{}/f", vec!["d".repeat(200); 5].join("/"));
    for call in [
        json!({ "action": "write", "data": "" }),
        json!({ "action": "delete" }),
    ] {
        let call = merged(call, json!({ "path": path, "if": "any" }));
        assert_eq!(daemon.http("/v1/files", "ana", Some(call)).await.0, 200);
    }
    daemon
        .person("ana")
        .await
        .resolve(&format!("home:///{path}"))
        .await
        .fails(NOT_FOUND, "");
}

#[tokio::test]
async fn a_refusal_over_http_is_audited_with_its_operation_and_uri() {
    let daemon = homes("");
    let read = json!({ "action": "read", "team": "acme/web", "path": "a b" });
    assert_eq!(daemon.http("/v1/files", "di", Some(read)).await.0, 403);
    assert_has(
        &daemon.logged("refused").await,
        r#"operation="get" uri="home://web@acme/a%20b""#,
    );
}
