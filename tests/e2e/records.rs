//! Tests of the schemes that keep JSON records: `bot:` and `policy:`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;

use crate::support::*;

/// Starts a daemon on which Ana, Bo and Cy may write bots. Ana and Bo are in the team `web`.
fn serve_bots() -> Daemon {
    let users_file = json!({
        "roles": { "maker": ["bot:write"] },
        "teams": [{ "id": "web" }],
        "users": [
            { "id": "ana", "roles": ["maker"], "memberships": ["web"] },
            { "id": "bo", "roles": ["maker"], "memberships": ["web"] },
            { "id": "cy", "roles": ["maker"], "memberships": [] },
        ],
    });
    Daemon::with_users(
        users_file,
        "plugins = [{ source = 'builtin:bot', allow.home = true }]",
    )
}

#[tokio::test]
async fn a_bot_is_open_to_its_owner_and_their_team() {
    let daemon = serve_bots();
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let cy = daemon.person("cy").await;
    let mut bos_watch = bo.watch("bot://").await;

    // Ana makes one bot for herself and one for her team.
    ana.write("bot://hers", json!({ "name": "Hers" }))
        .await
        .unwrap();
    let team_bot = json!({ "id": "ours", "name": "Ours", "owner": "team:web" });
    ana.write("bot://", team_bot).await.unwrap();

    // Bo, who is in the team, can use the team's bot but not hers.
    assert_eq!(bos_watch.batch().await, ["added ours"]);
    assert_eq!(bo.list("bot://").await.unwrap(), ["ours"]);
    assert_eq!(ana.record("bot:/hers").await.unwrap()["owner"], "user:ana");
    bo.read("bot://hers").await.fails(DENIED, "bot:get");
    bo.write("bot://ours", json!({ "color": "teal" }))
        .await
        .unwrap();

    // Cy, who is not in the team, can change neither bot, and cannot make one for the team.
    cy.write("bot://ours", json!({ "color": "red" }))
        .await
        .fails(DENIED, "owner");
    cy.delete("bot://hers", false).await.fails(DENIED, "owner");
    cy.write("bot://his", json!({ "name": "x", "owner": "team:web" }))
        .await
        .fails(DENIED, "team:web");

    // Bo's watch does not report the deletion of her bot either.
    ana.delete("bot://hers", false).await.unwrap();
    ana.delete("bot://ours", false).await.unwrap();
    let changes = bos_watch.until(&["deleted ours"]).await;
    assert!(changes.iter().all(|change| change.ends_with("ours")));

    // The id of a deleted bot cannot be used again.
    ana.write("bot://hers", json!({ "name": "Again" }))
        .await
        .fails(EXISTS, "");
}

/// A write that must fail validation.
struct InvalidWrite {
    uri: &'static str,
    fields: Value,
    /// A phrase that the error message must contain.
    cause: &'static str,
}

/// Returns writes that are invalid once the model policy `p` exists.
fn invalid_policy_writes() -> Vec<InvalidWrite> {
    let limit = json!({ "amount": 1, "measure": "sessions", "period": "day", "pool": "each" });
    vec![
        InvalidWrite {
            uri: "policy://p",
            fields: json!({ "scope": "everyone" }),
            cause: "scope",
        },
        InvalidWrite {
            uri: "policy://p",
            fields: json!({ "match": { "computer": ["*"] } }),
            cause: "match",
        },
        InvalidWrite {
            uri: "policy://p",
            fields: json!({ "limits": [limit] }),
            cause: "measure",
        },
        InvalidWrite {
            uri: "policy://p",
            fields: json!({ "from": "2030-01-02", "until": "2030-01-01" }),
            cause: "later",
        },
        InvalidWrite {
            uri: "policy://q",
            fields: json!({ "scope": "all" }),
            cause: "kind",
        },
    ]
}

/// Returns writes that are invalid once the bot `b` exists.
fn invalid_bot_writes() -> Vec<InvalidWrite> {
    vec![
        InvalidWrite {
            uri: "bot://B",
            fields: json!({ "name": "B" }),
            cause: "slug",
        },
        InvalidWrite {
            uri: "bot://b",
            fields: json!({ "id": "c" }),
            cause: "id",
        },
        InvalidWrite {
            uri: "bot://b",
            fields: json!({ "wings": 2 }),
            cause: "wings",
        },
        InvalidWrite {
            uri: "bot://b",
            fields: json!({ "body": "blob" }),
            cause: "body",
        },
        InvalidWrite {
            uri: "bot://b",
            fields: json!({ "workspace": "elsewhere" }),
            cause: "cannot change",
        },
    ]
}

#[tokio::test]
async fn records_are_validated_and_outlast_the_daemon() {
    let mut daemon = serve_bots();
    let client = daemon.operator().await;
    let policy = json!({
        "scope": "team:web",
        "kind": "model",
        "effect": "allow",
        "match": { "model": ["*"] },
    });
    client.write("policy://p", &policy).await.unwrap();
    client
        .write("bot://b", json!({ "name": "B" }))
        .await
        .unwrap();

    for InvalidWrite { uri, fields, cause } in invalid_policy_writes() {
        client.write(uri, fields).await.fails(INVALID, cause);
    }
    for InvalidWrite { uri, fields, cause } in invalid_bot_writes() {
        client.write(uri, fields).await.fails(INVALID, cause);
    }
    client
        .write_with("bot://b", "{}", json!({ "mode": "append" }))
        .await
        .fails(INVALID, "whole");

    daemon.stop().await;
    let daemon = daemon.serve(&[]);

    let client = daemon.operator().await;
    let stored = client.record("policy://p").await.unwrap();
    assert_eq!(stored, merged(policy, json!({ "id": "p" })));
}

#[tokio::test]
async fn of_bots_that_race_for_a_workspace_one_gets_it() {
    let daemon = serve_bots();
    let ana = daemon.person("ana").await;
    let bot = json!({ "name": "A", "workspace": "w" });
    let uris: Vec<_> = (0..8).map(|index| format!("bot://b{index}")).collect();

    let results = join_all(uris.iter().map(|uri| ana.write(uri, &bot))).await;

    for result in &results {
        if result.is_err() {
            result.clone().fails(INVALID, "workspace");
        }
    }
    let ids = ana.list("bot://").await.unwrap();
    let [winner] = ids.as_slice() else {
        panic!("{results:?}")
    };

    // Deleting the winner frees the workspace.
    ana.delete(&format!("bot://{winner}"), false).await.unwrap();
    ana.write("bot://heir", &bot).await.unwrap();
}

#[tokio::test]
async fn the_workspace_of_a_bot_that_was_never_stored_is_taken_for_a_minute_from_each_try() {
    let daemon = serve_bots();
    let ana = daemon.person("ana").await;
    let home = daemon.daemon_path("data/homes/provider-bot/home");
    let create_bot = async |id: &str| {
        let bot = json!({ "name": "A", "workspace": "w" });
        ana.write(&format!("bot://{id}"), bot).await
    };
    // Removing the record leaves only the claim on the workspace, as a failure to store would.
    let fail_to_store = async || {
        create_bot("first").await.unwrap();
        fs::remove_file(home.join("records/first.json")).unwrap();
    };
    let let_two_minutes_pass = || {
        let mut claims = fs::read_dir(home.join("claims")).unwrap();
        let claim = File::open(claims.next().unwrap().unwrap().path()).unwrap();
        let two_minutes_ago = SystemTime::now() - Duration::from_secs(120);
        claim.set_modified(two_minutes_ago).unwrap();
    };

    // The second try renews the claim, which had lapsed.
    fail_to_store().await;
    let_two_minutes_pass();
    fail_to_store().await;
    create_bot("rival").await.fails(INVALID, "workspace");

    let_two_minutes_pass();
    create_bot("rival").await.unwrap();
}
