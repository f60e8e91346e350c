//! Rules by path on `bot:` and `usage:`, whose providers ask what their callers hold.

use super::*;

const BOTS: &str = "homes.path = 'homes'
plugins = [{ source = 'builtin:bot', allow.home = true }]";

/// Starts a daemon with the bots `ada` and `bob`, which are Bo's, and `own`, which is Ana's.
async fn start_with_bots(grants: &[&str]) -> (Daemon, Client) {
    let daemon = Daemon::with_users(ana_with(grants), BOTS);
    let operator = daemon.operator().await;
    for (id, owner) in [("ada", "user:bo"), ("bob", "user:bo"), ("own", "user:ana")] {
        let bot = json!({ "name": id, "owner": owner });
        operator.write(&format!("bot://{id}"), bot).await.unwrap();
    }
    (daemon, operator)
}

#[tokio::test]
async fn a_listing_has_the_records_that_are_granted_and_those_that_are_opened() {
    let (daemon, _operator) = start_with_bots(&["bot:read://ada"]).await;
    let ana = daemon.person("ana").await;

    assert_eq!(ana.list("bot://").await.unwrap(), ["ada", "own"]);
    assert_eq!(pages(&ana, "bot://", 1).await, [["ada"], ["own"]]);
    assert_has(&entry_in_page(&ana, "bot://", "ada").await, "etag");
    ana.read("bot:/ada").await.unwrap();
    refusal(ana.read("bot://bob").await);
}

#[tokio::test]
async fn what_a_provider_opens_is_still_bound_by_a_token() {
    let (daemon, _operator) = start_with_bots(&["bot:read://ada"]).await;
    let ana = daemon.person("ana").await;
    let agent = daemon.narrowed(&ana, json!({ "hide": ["own"] })).await;

    refusal(agent.read("bot://own").await);
    assert_eq!(agent.list("bot://").await.unwrap(), ["ada"]);
}

#[tokio::test]
async fn a_write_to_the_root_cannot_make_a_hidden_record() {
    let (daemon, operator) = start_with_bots(&[]).await;
    let agent = daemon.narrowed(&operator, json!({ "hide": ["eve"] })).await;

    let bot = json!({ "id": "eve", "name": "Eve" });
    refusal(agent.write("bot://", bot).await);

    operator.read("bot://eve").await.fails(NOT_FOUND, "");
}

#[tokio::test]
async fn the_operators_token_has_their_rights_on_its_own_record_alone() {
    let (daemon, operator) = start_with_bots(&[]).await;
    let terms = json!({ "write": ["bot://ada"], "read": ["bot://bob"] });
    let agent = daemon.narrowed(&operator, terms).await;
    let edit = json!({ "name": "New" });

    agent.write("bot://ada", &edit).await.unwrap();
    refusal(agent.write("bot://bob", &edit).await);
    assert_eq!(agent.list("bot://").await.unwrap(), ["ada", "bob"]);
}

#[tokio::test]
async fn a_watch_on_a_granted_record_reports_it() {
    let (daemon, operator) = start_with_bots(&["bot:read://ada"]).await;
    let ana = daemon.person("ana").await;
    let mut watch = ana.watch("bot://ada").await;

    operator.delete("bot://ada", false).await.unwrap();

    assert_eq!(watch.batch().await, ["deleted ."]);
}

#[tokio::test]
async fn one_pool_of_usage_can_be_given_by_a_grant_or_a_token() {
    let daemon = Daemon::with_users(ana_with(&["usage:read://team:web"]), "");
    let terms = json!({ "read": ["usage://team:web"] });
    let agent = daemon.narrowed(&daemon.operator().await, terms).await;

    for reader in [daemon.person("ana").await, agent] {
        let report = "usage://team:web/range?from=2020-01-01";
        assert_eq!(reader.record(report).await.unwrap(), json!({}));
        assert!(!reader.list("usage://team:web").await.unwrap().is_empty());
        refusal(reader.read("usage://team:ops").await);
    }
}
