//! The bounds of a search, and how it ends.

use super::*;

#[tokio::test]
async fn a_query_that_cannot_be_honoured_is_refused_with_its_cause() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let query = text_query("a", &daemon.uri(""));
    let regex = |text: &str| json!({ "isRegex": true, "text": text });

    for (fields, cause) in [
        (regex("(a"), "unclosed group"),
        (regex("(a{1000}){1000}"), "too large"),
        (regex(r"\w{500}"), "size limit"),
        (regex("a\nb"), "not allowed"),
        (json!({ "text": "a".repeat(5000) }), "4096 bytes"),
        (json!({ "contextLines": 101 }), "at most 100"),
        (json!({ "isGlob": true }), "only for names"),
        (json!({ "matchcase": true }), "matchcase"),
        (json!({ "targets": [] }), "needs a target"),
    ] {
        let refused = client.search(merged(query.clone(), fields)).await;
        refused.fails(INVALID, cause);
    }
    for (globs, cause) in [(vec!["!*.md"], "exclude"), (vec!["a"; 65], "at most 64")] {
        let refused = client.search(with_target(query.clone(), json!({ "includes": globs })));
        refused.await.fails(INVALID, cause);
    }
    let bad_glob = with_target(query, json!({ "includes": ["[a"] }));
    client.search(bad_glob).await.fails(INVALID, "glob");
    let missing = name_query(&daemon.uri("none"));
    client.search(missing).await.fails(NOT_FOUND, "none");
}

#[tokio::test]
async fn it_says_when_it_has_more_results_than_its_limit() {
    let daemon = Daemon::start("limits.search_results = 3");
    let client = daemon.operator().await;
    let three = text_query("a", &daemon.put("three", "a\na\na\n"));
    let four = text_query("a", &daemon.put("four", "a\na\na\na\n"));

    let whole = client.search(three.clone()).await.unwrap();
    assert_eq!(whole.end["status"], "exhausted");

    let asked = client.search(merged(three, json!({ "maxResults": 2 })));
    let asked = asked.await.unwrap();
    assert_eq!(asked.results.len(), 2);
    assert_eq!(asked.end["status"], "limitReached");

    let capped = client.search(merged(four, json!({ "maxResults": 9 })));
    let capped = capped.await.unwrap();
    assert_eq!(capped.results.len(), 3);
    assert_has(
        capped.end["reason"].as_str().unwrap(),
        "limits.search_results",
    );
}

#[tokio::test]
async fn a_long_line_is_cut_round_its_match_and_too_long_a_one_is_named() {
    let daemon = Daemon::start("");
    let padding = "x".repeat(200_000);
    let uri = daemon.put("minified", format!("{padding}needle{padding}"));
    let client = daemon.operator().await;

    let query = merged(text_query("needle", &uri), json!({ "maxLineLength": 16 }));
    let found = client.search(query).await.unwrap().results.remove(0);
    assert_eq!(found["text"], "…xxxxneedlexxxxxx…");
    assert_eq!(found["isCut"], true);
    assert_eq!(found["range"]["start"]["character"], 200_000);

    let costly = merged(text_query("[a-w]{4000}", &uri), json!({ "isRegex": true }));
    let problems = client.search(costly).await.unwrap().problems;
    assert_has(
        problems[0]["message"].as_str().unwrap(),
        "line 1 is longer than",
    );
}

#[tokio::test]
async fn a_hostile_gitignore_costs_only_its_own_rules() {
    let daemon = Daemon::start("");
    daemon.put(
        "nested/.gitignore",
        "{".repeat(50_000) + &"}".repeat(50_000),
    );
    daemon.put("nested/a", "needle");
    daemon.put("stars/.gitignore", "**/".repeat(60) + "b");
    daemon.put("stars/a", "needle");
    daemon.put("vast/.gitignore", "a\n".repeat(100_000));
    daemon.put("vast/a", "needle");

    let root = daemon.uri("");
    let client = daemon.operator().await;
    let searched = client.search(text_query("needle", &root)).await.unwrap();

    assert_eq!(
        searched.lines(&root),
        ["nested/a:1:needle", "stars/a:1:needle", "vast/a:1:needle"]
    );
    assert_eq!(searched.problems.len(), 2);
    for problem in &searched.problems {
        assert_has(&problem.to_string(), "its rules were not applied");
    }
}

#[tokio::test]
async fn the_lines_of_a_file_with_a_long_uri_pay_for_it_once() {
    let daemon = Daemon::start("");
    let folder = vec![" ".repeat(250); 12].join("/");
    daemon.put(&format!("{folder}/a"), "\n".repeat(40_000));

    let query = merged(text_query("", &daemon.uri("")), json!({ "maxResults": 50 }));
    let searched = daemon.operator().await.search(query).await.unwrap();
    assert_eq!(searched.results.len(), 50);
}

#[tokio::test]
async fn results_come_in_batches_and_a_cancelled_search_gives_no_more() {
    let daemon = Daemon::start("");
    let query = put_many_matches(&daemon, "top");
    let client = daemon.operator().await;

    let whole = client.search(query.clone()).await.unwrap();
    assert_eq!(whole.results.len(), 20_000);

    let first = client.call("alcove/createSearch", query).await.unwrap();
    assert!(first["end"].is_null());
    let search = json!({ "search": first["search"] });
    let by_another = daemon.operator().await;
    let stolen = by_another.call("alcove/readSearch", search.clone()).await;
    stolen.fails(NOT_FOUND, "has ended");

    client.call("alcove/cancelSearch", search).await.unwrap();
    assert!(client.read_search_from(first).await.is_err());
}

#[tokio::test]
async fn one_persons_open_searches_hold_up_only_their_own_next() {
    let users = json!({
        "users": [{ "id": "ana", "roles": ["reader"] }, { "id": "bo", "roles": ["reader"] }],
        "roles": { "reader": ["file:read"] },
    });
    let daemon = Daemon::with_users(users, "");
    let query = put_many_matches(&daemon, "top");
    let hoarder = daemon.person("ana").await;
    for _ in 0..8 {
        let opened = hoarder.call("alcove/createSearch", query.clone()).await;
        assert!(opened.unwrap()["end"].is_null());
    }

    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let names = name_query(&daemon.uri("top"));
    let mut ninth = Box::pin(ana.search(names.clone()));
    tokio::select! {
        biased;
        early = &mut ninth => panic!("the ninth did not wait: {early:?}"),
        of_another = bo.search(names) => assert_eq!(of_another.unwrap().results.len(), 10),
    }

    hoarder.ahp.shutdown().await;
    assert_eq!(ninth.await.unwrap().results.len(), 10);
}

#[tokio::test]
async fn a_search_that_nobody_reads_does_not_hold_up_a_shutdown() {
    let mut daemon = Daemon::start("");
    let query = put_many_matches(&daemon, "top");
    let client = daemon.operator().await;
    client.call("alcove/createSearch", query).await.unwrap();

    assert!(daemon.stop().await.success());
}
