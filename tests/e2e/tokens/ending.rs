//! What becomes of a token's connections, watches and transfers when it ends.

use std::fs;

use super::{authenticate, operators_token, signs_in, two_people};
use crate::support::*;

/// More than the kernel's buffers hold, so that a download whose reader waits comes to a stop.
const LARGE: u64 = 256 << 20;

/// Whether the daemon has one of the test's files open.
fn holds_open(daemon: &Daemon, relative: &str) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
    let mut targets = descriptors
        .flatten()
        .flat_map(|it| fs::read_link(it.path()));
    targets.any(|target| target == daemon.path(relative))
}

#[tokio::test]
async fn an_idle_connection_is_told_of_an_expiry() {
    let daemon = Daemon::start("");
    let file = daemon.put("f", "");
    let operator = daemon.operator().await;
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "agent").await;
    let terms = json!({ "name": "brief", "ttlMs": 3000 });
    let token = operator.create_token(terms).await.unwrap();
    let resource = format!("https://{}/", daemon.address);
    let params = json!({ "resource": resource, "token": token.secret });
    assert_eq!(raw.call("authenticate", params).await["result"], json!({}));

    let notice = raw.next().await.unwrap();
    assert_eq!(notice["method"], "auth/required");
    assert_eq!(notice["params"]["reason"], "expired");

    let error = &raw.call("resourceRead", json!({ "uri": file })).await["error"];
    assert_eq!(error["code"], SIGN_IN);
    assert_eq!(error["message"], "the token brief has expired");
    assert!(!signs_in(&daemon, &token).await);
    assert!(operator.token_names().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_revocation_ends_all_that_the_token_made() {
    let daemon = Daemon::start("");
    let parent = operators_token(&daemon, json!({})).await;
    let child = daemon.person(&parent.secret).await;
    let child = daemon.narrowed(&child, json!({})).await;
    let grandchild = daemon.narrowed(&child, json!({})).await;

    daemon.operator().await.revoke_token(&parent).await.unwrap();

    let result = grandchild.list(&daemon.uri("")).await;
    result.fails(SIGN_IN, "revoked");
    let result = grandchild.create_token(json!({})).await;
    result.fails(SIGN_IN, "revoked");
}

#[tokio::test]
async fn a_token_dies_with_its_makers_own() {
    let site = Site::new();
    site.configure("users = 'users.json'");
    let mut own = site.run("alcove user add ana --role admin --token");
    let daemon = site.serve(&[]);

    for commands in [
        &["alcove user token ana"][..],
        &[
            "alcove user rm ana",
            "alcove user add ana --role admin --token",
        ],
    ] {
        let ana = daemon.person(own.trim()).await;
        let token = ana.create_token(json!({})).await.unwrap();
        let mut raw = RawClient::named(&daemon.url(&token.secret), "anonymous").await;

        for command in commands {
            own = site.run(command);
        }

        assert_eq!(raw.next().await.unwrap()["method"], "auth/required");
        assert!(!signs_in(&daemon, &token).await);
        let ana = daemon.person(own.trim()).await;
        assert!(ana.token_names().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_broken_users_file_only_suspends_a_token() {
    let daemon = Daemon::with_users(two_people(), "");
    let ana = daemon.person("ana").await;
    let agent = daemon.narrowed(&ana, json!({})).await;

    fs::write(daemon.daemon_path("users.json"), "{,").unwrap();
    let result = agent.list(&daemon.uri("")).await;
    result.fails(SIGN_IN, "users file");
    operators_token(&daemon, json!({})).await;

    daemon.set_users(two_people());
    agent.list(&daemon.uri("")).await.unwrap();
}

#[tokio::test]
async fn a_revocation_releases_the_watches_of_an_idle_connection() {
    let daemon = Daemon::start("limits.unsubscribed_watch = '1h'");
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();
    let agent = daemon.person(&token.secret).await;
    let _subscribed = agent.watch(&daemon.uri("")).await;
    agent
        .create_watch(&daemon.uri(""), json!({}))
        .await
        .unwrap();
    assert_eq!(daemon.metric("alcove_watches").await, Some(2.0));

    operator.revoke_token(&token).await.unwrap();

    let are_released =
        async || daemon.metric("alcove_watches").await == Some(0.0) && daemon.kernel_watches() == 0;
    eventually("the watches are released", are_released).await;
}

#[tokio::test]
async fn a_stalled_upload_is_cut_and_publishes_nothing() {
    let daemon = Daemon::start("limits.stall = '1h'");
    let file = daemon.put("f", "old");
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();
    let size = LARGE as usize;
    let mut upload = daemon.begin_upload(&token.secret, &file, size, &[]).await;
    // The kernel cannot hold this much, so the daemon has begun to take it.
    upload.send(&pattern(32 << 20)).await;

    operator.revoke_token(&token).await.unwrap();

    assert_eq!(upload.status().await, 401);
    assert_eq!(daemon.text("f"), "old");
    assert_eq!(fs::read_dir(daemon.path("")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_stalled_download_is_cut_and_lets_go_of_its_file() {
    let daemon = Daemon::start("limits.stall = '1h'");
    let large = fs::File::create(daemon.path("large")).unwrap();
    large.set_len(LARGE).unwrap();
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();
    let request = daemon.content("GET", &token.secret, &daemon.uri("large"));
    let response = request.send().await.unwrap();
    assert!(holds_open(&daemon, "large"));

    operator.revoke_token(&token).await.unwrap();

    eventually("the file is closed", async || !holds_open(&daemon, "large")).await;
    assert!(response.bytes().await.is_err());
}

#[tokio::test]
async fn a_call_that_waited_its_turn_past_a_revocation_is_refused() {
    let daemon = Daemon::start("");
    let operator = daemon.operator().await;
    let mut owner = RawClient::named(&daemon.url(&daemon.token()), "ed").await;
    let token = operator.create_token(json!({})).await.unwrap();
    let mut agent = RawClient::named(&daemon.url(&token.secret), "agent").await;

    // The second change of the same URI waits for the first.
    let params = json!({ "uri": "v://ed/d" });
    agent.request(1, "resourceMkdir", params.clone()).await;
    agent.request(2, "resourceDelete", params).await;
    assert_eq!(agent.call("ping", json!({})).await["result"], Value::Null);
    let relayed = owner.next().await.unwrap();
    operator.revoke_token(&token).await.unwrap();
    let answer = json!({ "jsonrpc": "2.0", "id": relayed["id"], "result": {} });
    owner.send(answer).await;

    let mut message = Value::Null;
    while message["id"] != 2 {
        message = agent.next().await.unwrap();
    }
    assert_eq!(message["error"]["code"], SIGN_IN);
}

#[tokio::test]
async fn what_a_token_publishes_is_withdrawn() {
    let daemon = Daemon::start("");
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();
    let agent = Client::named(&daemon.url(&token.secret), "agent").await;
    let answer = async |_, _| Ok(json!({ "channel": "w", "data": "x", "encoding": "utf-8" }));
    agent.ahp.set_server_request_handler(answer);
    assert_eq!(operator.read("v://agent/a").await.unwrap(), "x");
    let mut watch = operator.watch("v://agent/a").await;

    operator.revoke_token(&token).await.unwrap();

    assert_eq!(operator.read("v://agent/a").await.code(), UNSUPPORTED);
    watch.until(&["deleted ."]).await;
}

#[tokio::test]
async fn a_connection_goes_on_with_a_new_token() {
    let daemon = Daemon::start("");
    let operator = daemon.operator().await;
    let old = operator.create_token(json!({})).await.unwrap();
    let new = operator.create_token(json!({})).await.unwrap();
    let agent = Client::named(&daemon.url(&old.secret), "agent").await;
    let answer = async |_, _| Ok(json!({ "data": "x", "encoding": "utf-8" }));
    agent.ahp.set_server_request_handler(answer);
    operator.revoke_token(&old).await.unwrap();

    authenticate(&daemon, &agent, &new.secret).await.unwrap();

    agent.list(&daemon.uri("")).await.unwrap();
    assert_eq!(operator.read("v://agent/a").await.unwrap(), "x");
}
