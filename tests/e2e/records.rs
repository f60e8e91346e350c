//! `bot:` and `policy:`.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::support::*;

fn studio() -> Daemon {
    let maker = |id: &str, memberships: &[&str]| json!({ "id": id, "roles": ["maker"], "memberships": memberships });
    let users = [
        maker("ana", &["web"]),
        maker("bo", &["web"]),
        maker("cy", &[]),
    ];
    let file =
        json!({ "roles": { "maker": ["bot:write"] }, "teams": [{ "id": "web" }], "users": users });
    Daemon::with_users(
        file,
        "plugins = [{ source = 'builtin:bot', allow.home = true }]",
    )
}

#[tokio::test]
async fn a_bot_is_open_to_its_owner_and_their_team() {
    let daemon = studio();
    let (ana, bo, cy) = (
        daemon.person("ana").await,
        daemon.person("bo").await,
        daemon.person("cy").await,
    );
    let mut watch = bo.watch("bot://").await;
    ana.write("bot://hers", json!({ "name": "Hers" }))
        .await
        .unwrap();
    ana.write(
        "bot://",
        json!({ "id": "ours", "name": "Ours", "owner": "team:web" }),
    )
    .await
    .unwrap();
    assert_eq!(watch.batch().await, ["added ours"]);
    assert_eq!(bo.list("bot://").await.unwrap(), ["ours"]);
    assert_eq!(ana.record("bot:/hers").await.unwrap()["owner"], "user:ana");
    bo.read("bot://hers").await.fails(DENIED, "bot:get");
    bo.write("bot://ours", json!({ "color": "teal" }))
        .await
        .unwrap();
    cy.write("bot://ours", json!({ "color": "red" }))
        .await
        .fails(DENIED, "owner");
    cy.delete("bot://hers", false).await.fails(DENIED, "owner");
    cy.write("bot://his", json!({ "name": "x", "owner": "team:web" }))
        .await
        .fails(DENIED, "team:web");
    ana.delete("bot://hers", false).await.unwrap();
    ana.delete("bot://ours", false).await.unwrap();
    assert!(
        watch
            .until(&["deleted ours"])
            .await
            .iter()
            .all(|change| change.ends_with("ours"))
    );
    ana.write("bot://hers", json!({ "name": "Again" }))
        .await
        .fails(EXISTS, "");
}

#[tokio::test]
async fn records_are_validated_and_outlast_the_daemon() {
    let mut daemon = studio();
    let client = daemon.operator().await;
    let policy = json!({ "scope": "team:web", "kind": "model", "effect": "allow", "match": { "model": ["*"] } });
    client.write("policy://p", &policy).await.unwrap();
    client
        .write("bot://b", json!({ "name": "B" }))
        .await
        .unwrap();
    let limit = json!({ "amount": 1, "measure": "sessions", "period": "day", "pool": "each" });
    for (uri, fields, cause) in [
        ("policy://p", json!({ "scope": "everyone" }), "scope"),
        (
            "policy://p",
            json!({ "match": { "computer": ["*"] } }),
            "match",
        ),
        ("policy://p", json!({ "limits": [limit] }), "measure"),
        (
            "policy://p",
            json!({ "from": "2030-01-02", "until": "2030-01-01" }),
            "later",
        ),
        ("policy://q", json!({ "scope": "all" }), "kind"),
        ("bot://B", json!({ "name": "B" }), "slug"),
        ("bot://b", json!({ "id": "c" }), "id"),
        ("bot://b", json!({ "wings": 2 }), "wings"),
        ("bot://b", json!({ "body": "blob" }), "body"),
        (
            "bot://b",
            json!({ "workspace": "elsewhere" }),
            "cannot change",
        ),
    ] {
        client.write(uri, fields).await.fails(INVALID, cause);
    }
    client
        .write_with("bot://b", "{}", json!({ "mode": "append" }))
        .await
        .fails(INVALID, "whole");
    daemon.stop().await;
    let daemon = daemon.serve(&[]);
    assert_eq!(
        daemon.operator().await.record("policy://p").await.unwrap(),
        merged(policy, json!({ "id": "p" }))
    );
}

#[tokio::test]
async fn of_bots_that_race_for_a_workspace_one_gets_it() {
    let daemon = studio();
    let (ana, bot) = (
        daemon.person("ana").await,
        json!({ "name": "A", "workspace": "w" }),
    );
    let uris: Vec<_> = (0..8).map(|index| format!("bot://b{index}")).collect();
    let made = futures_util::future::join_all(uris.iter().map(|uri| ana.write(uri, &bot))).await;
    made.iter()
        .filter(|made| made.is_err())
        .for_each(|made| made.clone().fails(INVALID, "workspace"));
    let [winner] = &ana.list("bot://").await.unwrap()[..] else {
        panic!("{made:?}")
    };
    ana.delete(&format!("bot://{winner}"), false).await.unwrap();
    ana.write("bot://heir", &bot).await.unwrap();
}

#[tokio::test]
async fn the_workspace_of_a_bot_that_was_never_stored_is_taken_for_a_minute_from_each_try() {
    let daemon = studio();
    let (ana, home) = (
        daemon.person("ana").await,
        daemon.own("data/homes/provider-bot/home"),
    );
    let make = async |id: &str| {
        ana.write(
            &format!("bot://{id}"),
            json!({ "name": "A", "workspace": "w" }),
        )
        .await
    };
    let fail_to_store = async || {
        make("first").await.unwrap();
        fs::remove_file(home.join("records/first.json")).unwrap();
    };
    let let_two_minutes_pass = || {
        let claim = fs::read_dir(home.join("claims"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        fs::File::open(claim)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(120))
            .unwrap();
    };
    fail_to_store().await;
    let_two_minutes_pass();
    fail_to_store().await;
    make("rival").await.fails(INVALID, "workspace");
    let_two_minutes_pass();
    make("rival").await.unwrap();
}
