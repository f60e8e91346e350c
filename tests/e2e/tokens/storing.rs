//! The tokens file: restarts, damage, other processes and the frozen sample.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{operators_token, signs_in};
use crate::support::*;

const TOKENS_FILE: &str = "data/tokens.json";

const SAMPLE: &str = include_str!("../../samples/tokens/tokens.json");

#[tokio::test]
async fn tokens_and_revocations_outlast_a_kill() {
    let site = Site::new();
    let secret = site.put("in/.env", "");
    let plain = site.put("in/f", "x");
    let daemon = site.serve(&[]);
    let terms = json!({ "read": [site.uri("in")], "hide": [".env"] });
    let kept = operators_token(&daemon, terms).await;
    let revoked = operators_token(&daemon, json!({})).await;
    daemon
        .operator()
        .await
        .revoke_token(&revoked)
        .await
        .unwrap();

    drop(daemon);
    let daemon = site.serve(&[]);

    let agent = daemon.person(&kept.secret).await;
    assert_eq!(agent.read(&plain).await.unwrap(), "x");
    assert_eq!(agent.read(&secret).await.code(), DENIED);
    assert!(!signs_in(&daemon, &revoked).await);
}

#[tokio::test]
async fn the_file_is_private_and_holds_no_secret() {
    let daemon = Daemon::start("");
    let token = operators_token(&daemon, json!({})).await;

    let path = daemon.daemon_path(TOKENS_FILE);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let text = fs::read_to_string(path).unwrap();
    assert_has(&text, &token.id);
    assert!(!text.contains(&token.secret));
}

#[tokio::test]
async fn a_damaged_file_lets_no_token_in_and_is_left_alone() {
    let site = Site::new();
    let path = site.daemon_path(TOKENS_FILE);
    let token = operators_token(&site.serve(&[]), json!({})).await;
    let good = fs::read_to_string(&path).unwrap();
    let damaged = &good[..good.len() / 2];
    fs::write(&path, damaged).unwrap();

    assert_has(&site.run_failing("alcove serve --check"), "tokens.json");
    let daemon = site.serve(&[]);
    daemon.wait_for_log("tokens.json cannot be used").await;
    let (status, text) = daemon.http("/", &token.secret, None).await;
    assert_eq!(status, 503);
    assert_has(&text, "tokens file cannot be used");
    assert_eq!(daemon.http("/dav/", &token.secret, None).await.0, 503);

    let operator = daemon.operator().await;
    operator.list(&site.uri("")).await.unwrap();
    operator
        .create_token(json!({}))
        .await
        .fails(FAILED, "line 1");
    assert_eq!(fs::read_to_string(&path).unwrap(), damaged);

    fs::write(&path, good).unwrap();
    assert!(signs_in(&daemon, &token).await);
}

#[tokio::test]
async fn only_a_change_of_tokens_writes_to_the_data_directory() {
    let site = Site::new();
    site.configure("users = 'users.json'");
    site.run("alcove user add ana --role admin");
    site.run("alcove serve --check");
    let daemon = site.serve(&[]);
    daemon.operator().await.token_names().await.unwrap();

    for entry in fs::read_dir(site.daemon_path("data")).unwrap() {
        let name = entry.unwrap().file_name();
        assert!(!name.to_str().unwrap().starts_with("tokens"), "{name:?}");
    }
}

#[tokio::test]
async fn two_daemons_of_one_data_directory_share_their_tokens() {
    let site = Site::new();
    let first = site.serve(&[]);
    let second = site.serve(&[]);
    let token = operators_token(&first, json!({ "name": "a" })).await;
    operators_token(&second, json!({ "name": "b" })).await;
    let operator = first.operator().await;
    assert_eq!(operator.token_names().await.unwrap(), ["a", "b"]);
    let mut raw = RawClient::named(&second.url(&token.secret), "agent").await;

    operator.revoke_token(&token).await.unwrap();

    assert!(!signs_in(&second, &token).await);
    assert_eq!(raw.next().await.unwrap()["method"], "auth/required");
}

#[tokio::test]
async fn the_sample_of_version_1_opens() {
    let site = Site::new();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }));
    let work = site.uri("");
    let sample = SAMPLE.replace("file:///srv/sample", &work);
    fs::write(site.daemon_path(TOKENS_FILE), sample).unwrap();
    let source = site.put("checkout/src/a", "x");
    let secret = site.put("checkout/src/.env", "");
    let docs = site.put("docs/a", "x");
    site.link("current", "checkout");
    let daemon = site.configure("users = 'users.json'").serve(&[]);

    let names = daemon.operator().await.token_names().await.unwrap();
    assert_eq!(names, ["backup", "agent", "reviewer"]);

    let backup = daemon.person("alcove_dummy-backup").await;
    assert_eq!(backup.read(&docs).await.unwrap(), "x");
    assert_eq!(backup.write(&docs, "").await.code(), DENIED);

    let agent = daemon.person("alcove_dummy-agent").await;
    assert_eq!(agent.hello["_meta"]["ahpd.principal"], "user:ana");
    agent.write(&site.uri("current/src/a"), "y").await.unwrap();

    let reviewer = daemon.person("alcove_dummy-reviewer").await;
    assert_eq!(reviewer.read(&source).await.unwrap(), "y");
    assert_eq!(reviewer.read(&secret).await.code(), DENIED);

    assert_eq!(daemon.http("/", "alcove_dummy-expired", None).await.0, 401);
}
