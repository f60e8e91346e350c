//! A guest with `caller_home`, which passes on all that the host tells it.

use super::*;

/// Starts a daemon with some files in Ana's Home and a policy that hides some, and connects as her.
///
/// A token's globs would cover `rogue:` too, where the gate would then refuse every query.
async fn start_with_secrets() -> (Daemon, Client) {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    let files = ["d/a", "d/b", "d/secret-1", "d/secret-2/c", "d/secret-3"];
    fill(&ana, "home://", &files).await;
    deny(&daemon, "home:///**/secret-*", &[]).await;
    (daemon, ana)
}

#[tokio::test]
async fn a_guest_reads_and_writes_only_what_its_caller_may() {
    let (_daemon, ana) = start_with_secrets().await;

    assert_eq!(ana.read("rogue://read-home?d/a").await.unwrap(), "d/a");
    let reading = ana.read("rogue://read-home?d/secret-1");
    reading.await.fails(DENIED, "may not home:get here");
    let writing = ana.write("rogue://write-home?d/secret-9", "");
    writing.await.fails(DENIED, "may not home:put here");

    let tree = ana.read("rogue://home-tree?").await.unwrap();
    assert_eq!(tree, "d\nd/a\nd/b\n");
}

#[tokio::test]
async fn a_guest_is_bound_by_its_callers_grants_in_a_teams_folder() {
    let daemon = start("");
    let bo = daemon.person("bo").await;
    let files = ["docs/a", "pay/a"];
    fill(&daemon.person("ana").await, "home://web", &files).await;

    assert_eq!(bo.read("rogue://home-team?web/docs/a").await.unwrap(), "6");
    let looking = bo.read("rogue://home-team?web/pay/a");
    looking.await.fails(DENIED, "bo may not home:resolve here");
}

#[tokio::test]
async fn a_guest_gets_no_empty_page_for_what_is_hidden() {
    let (_daemon, ana) = start_with_secrets().await;

    let pages = ana.read("rogue://home-pages?d").await.unwrap();

    let lines = pages.lines();
    let mut names: Vec<_> = lines.map(|line| line.split(' ').next().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["a", "b"]);
}

#[tokio::test]
async fn the_space_is_told_under_a_policy_but_not_to_a_token_for_one_folder() {
    let (daemon, ana) = start_with_secrets().await;
    ana.read("rogue://home-space").await.unwrap();

    let terms = json!({ "read": ["rogue://", "home:///d"] });
    let agent = daemon.narrowed(&ana, terms).await;
    let asking = agent.read("rogue://home-space");
    asking.await.fails(DENIED, "may not home:resolve here");
}

/// The gate cannot filter this watch, since no rule names its `rogue:` URIs.
#[tokio::test]
async fn a_watch_that_a_guest_defers_follows_a_new_policy() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    let token = daemon.token();
    let mut watch = ana.watch("rogue://home").await;
    fill(&ana, "home://", &["pay"]).await;
    watch.until(&["added pay"]).await;

    deny(&daemon, "home:///pay*", &[]).await;
    for path in ["pay-2", "last"] {
        let call = merged(write_call(path), json!({ "team": "user:ana" }));
        assert_eq!(bridge(&daemon, &token, call).await.0, 200);
    }

    let changes = watch.until(&["added last"]).await;
    assert!(!changes.concat().contains("pay"), "{changes:?}");
}

#[tokio::test]
async fn a_guest_cannot_watch_the_way_down() {
    let daemon = start("");
    let terms = json!({ "read": ["home:///in", "rogue:"] });
    let agent = daemon.person(&token_of_ana(&daemon, terms).await).await;

    let watching = agent.create_watch("rogue://home", json!({}));
    watching.await.fails(DENIED, "may not home:list here");
    let watching = agent.create_watch("rogue://home/in", json!({}));
    watching.await.unwrap();
}
