//! A search shows nothing that a read would refuse. `access_model` checks that on random rules too.

use super::*;

fn ana_with(grants: &[&str]) -> Value {
    json!({ "users": [{ "id": "ana", "roles": ["own"] }], "roles": { "own": grants } })
}

#[tokio::test]
async fn a_token_finds_only_what_it_reaches_and_leaves_no_refusal_in_the_log() {
    let daemon = Daemon::start(STORES);
    let operator = daemon.operator().await;
    let files = [("work/a", "key"), ("work/.env", "key"), ("other/b", "key")];

    for root in [&daemon.uri("top"), "mem:///top", "home:///top"] {
        plant(&operator, root, &files).await;
        let work = format!("{root}/work");
        let terms = json!({ "read": [work], "hide": ["**/.env"] });
        let agent = daemon.narrowed(&operator, terms).await;

        assert_eq!(agent.grep("key", &work).await, ["a:1:key"]);
        assert_eq!(agent.grep("key", root).await, ["work/a:1:key"]);
        let names = agent.search(name_query(root)).await.unwrap();
        assert_eq!(names.lines(root), ["work", "work/a"]);
        assert_eq!(names.end["totals"]["files"], 1);
    }
    assert!(!daemon.log().contains("refused"), "{}", daemon.log());
}

#[tokio::test]
async fn a_root_that_is_out_of_reach_is_refused_whether_or_not_it_exists() {
    let daemon = Daemon::start("");
    daemon.put("work/a", "key");
    daemon.put("other/b", "key");
    daemon.link("work/out", "../other");
    let terms = json!({ "read": [daemon.uri("work")] });
    let agent = daemon.narrowed(&daemon.operator().await, terms).await;

    for root in ["other", "other/b", "none", "work/out"] {
        let refused = agent.search(text_query("key", &daemon.uri(root))).await;
        refused.fails(DENIED, "may not file:");
    }
    daemon.wait_for_log("refused").await;
}

#[tokio::test]
async fn the_daemons_own_files_stay_closed_under_any_name() {
    let daemon = Daemon::with_users(ana_with(&["file:read"]), "");
    let token = daemon.token();
    std::fs::hard_link(daemon.daemon_path("data/token"), daemon.path("link")).unwrap();
    let root = format!("file://{}", daemon.root().display());

    let ana = daemon.person("ana").await;
    let searched = ana.search(text_query(&token, &root)).await.unwrap();

    assert_eq!(searched.results, [] as [Value; 0]);
    assert!(!searched.problems.is_empty());
    assert_eq!(
        daemon
            .operator()
            .await
            .grep(&token, &daemon.uri(""))
            .await
            .len(),
        1
    );
}

#[tokio::test]
async fn whoever_may_only_list_finds_names_and_no_text() {
    let daemon = Daemon::with_users(ana_with(&["file:list"]), "");
    daemon.put("a", "key");
    let root = daemon.uri("");
    let ana = daemon.person("ana").await;

    assert_eq!(
        ana.search(name_query(&root)).await.unwrap().lines(&root),
        ["a"]
    );
    let searched = ana.search(text_query("key", &root)).await.unwrap();
    assert!(searched.results.is_empty());
    assert_eq!(searched.problems[0]["code"], DENIED);
}

#[tokio::test]
async fn what_was_found_before_a_grant_was_taken_is_not_shown_after() {
    let daemon = Daemon::with_users(ana_with(&["file:read"]), "");
    let query = put_many_matches(&daemon, "top");
    let ana = daemon.person("ana").await;
    let first = ana.call("alcove/createSearch", query).await.unwrap();

    daemon.set_users(ana_with(&["file:list"]));
    let uri = daemon.uri("top/0");
    eventually("the grant is gone", async || ana.read(&uri).await.is_err()).await;

    let next = ana.call("alcove/readSearch", json!({ "search": first["search"] }));
    next.await.fails(CONFLICT, "search again");
}

#[tokio::test]
async fn a_search_outlasts_a_save_of_the_users_file_that_changes_nothing() {
    let daemon = Daemon::with_users(ana_with(&["file:read"]), "");
    let query = put_many_matches(&daemon, "top");
    let ana = daemon.person("ana").await;
    let first = ana.call("alcove/createSearch", query).await.unwrap();

    daemon.set_users(ana_with(&["file:read"]));

    let searched = ana.read_search_from(first).await.unwrap();
    assert_eq!(searched.results.len(), 20_000);
}

#[tokio::test]
async fn a_search_outlasts_the_coming_and_going_of_other_tokens() {
    let daemon = Daemon::with_users(ana_with(&["file:read"]), "");
    let query = put_many_matches(&daemon, "top");
    let ana = daemon.person("ana").await;
    let token = ana.create_token(json!({})).await.unwrap();
    let agent = daemon.person(&token.secret).await;
    let first = agent.call("alcove/createSearch", query).await.unwrap();

    let other = ana.create_token(json!({})).await.unwrap();
    ana.revoke_token(&other).await.unwrap();

    let searched = agent.read_search_from(first).await.unwrap();
    assert_eq!(searched.results.len(), 20_000);
}

#[tokio::test]
async fn a_search_ends_with_its_token() {
    let daemon = Daemon::start("");
    let query = put_many_matches(&daemon, "top");
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();
    let agent = daemon.person(&token.secret).await;
    let first = agent.call("alcove/createSearch", query).await.unwrap();

    operator.revoke_token(&token).await.unwrap();

    let next = agent.call("alcove/readSearch", json!({ "search": first["search"] }));
    next.await.fails(SIGN_IN, "revoked");
}

#[tokio::test]
async fn a_search_that_waits_when_its_token_ends_is_told_the_cause() {
    let daemon = Daemon::start("");
    let query = put_many_matches(&daemon, "top");
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();
    let agent = daemon.person(&token.secret).await;
    // A token shares its maker's turns, so its search waits behind these.
    for _ in 0..8 {
        let opened = operator.call("alcove/createSearch", query.clone()).await;
        assert!(opened.unwrap()["end"].is_null());
    }

    let revoking = async {
        // Its answer shows that the host has taken up the search that was sent before it.
        agent.call("ping", json!({})).await.unwrap();
        operator.revoke_token(&token).await.unwrap();
    };
    let (waiting, ()) = tokio::join!(biased; agent.call("alcove/createSearch", query), revoking);

    waiting.fails(SIGN_IN, "revoked");
}

#[tokio::test]
async fn places_are_the_tops_of_what_a_caller_reaches() {
    let daemon = Daemon::start(STORES);
    let terms = json!({ "read": [daemon.uri(""), "mem:///"], "write": [daemon.uri("a/b")] });
    let agent = daemon.narrowed(&daemon.operator().await, terms).await;

    let result = agent.call("alcove/listPlaces", json!({})).await.unwrap();

    let expected = json!([
        { "uri": daemon.uri(""), "readOnly": true },
        { "uri": daemon.uri("a/b"), "readOnly": false },
        { "uri": "mem://", "readOnly": true },
    ]);
    assert_eq!(result["places"], expected);
}
