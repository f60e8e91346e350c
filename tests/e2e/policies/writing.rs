//! Which rows are accepted.

use super::*;

/// Returns a row with `count` patterns, each of which `pattern` makes from a number.
fn with_patterns(count: usize, pattern: impl Fn(usize) -> String) -> Value {
    let patterns: Vec<_> = (0..count).map(pattern).collect();
    merged(denying(""), json!({ "match": { "uri": patterns } }))
}

#[tokio::test]
async fn what_the_gate_cannot_honour_is_refused() {
    let daemon = serve();
    let operator = daemon.operator().await;
    let limit = json!({ "amount": 1, "measure": "calls", "period": "day", "pool": "each" });
    let matching = |patterns| json!({ "match": patterns });
    let pattern = |text: &str| matching(json!({ "uri": [text] }));
    let operation = |names| matching(json!({ "uri": ["mem:"], "operation": names }));

    for (fields, cause) in [
        (json!({ "effect": "allow" }), "can only deny"),
        (json!({ "limits": [limit] }), "limits"),
        (json!({ "pool": "shared" }), "pool"),
        (json!({ "cap": 1 }), "cap"),
        (json!({ "scope": "everyone" }), "scope"),
        (json!({ "scope": "user:*" }), "wildcard"),
        (json!({ "from": "tomorrow" }), "ISO"),
        (json!({ "until": "2030-01-01T10:00" }), "ISO"),
        (
            json!({ "from": "2030-01-02", "until": "2030-01-01" }),
            "later",
        ),
        (matching(json!({})), "needs a pattern"),
        (matching(json!({ "uri": [] })), "needs a pattern"),
        (matching(json!({ "uri": 1 })), "a string"),
        (matching(json!({ "uri": "mem:", "model": [] })), "model"),
        (operation(json!([])), "empty"),
        (operation(json!("wirte")), "wirte"),
        (pattern(""), "begin with a scheme"),
        (pattern("/srv/.env"), "begin with a scheme"),
        (pattern("file://srv/.env"), "file:///path"),
        (pattern("file:.env"), "file:///path"),
        (pattern("file:///~/a"), "home directory"),
        (pattern("home://team:web/a"), "home://TEAM/"),
        (pattern("home://user:ana/a"), "home://TEAM/"),
        (pattern("file:///a/../b"), ".."),
        (pattern("file:///a "), "space"),
        (pattern("file:///{a"), "not valid"),
        (pattern("file:///a\\"), "not valid"),
        (pattern(&format!("file:///{}", "a".repeat(1024))), "longer"),
        (
            pattern(&format!("file:///*a{}", "?".repeat(30))),
            "wildcards",
        ),
        (
            with_patterns(257, |n| format!("mem:///{n}")),
            "256 patterns",
        ),
    ] {
        let row = merged(denying("mem:"), fields);
        let outcome = operator.write("policy://p", row).await;
        outcome.fails(INVALID, cause);
    }
    assert!(operator.list("policy://").await.unwrap().is_empty());
}

#[tokio::test]
async fn rows_are_bounded_in_sum_and_can_still_be_edited_at_the_bound() {
    let daemon = serve();
    let operator = daemon.operator().await;
    let large = |name| with_patterns(128, move |n| format!("file:///**/{name}{n}.*"));
    for name in ["a", "b", "c", "d"] {
        store(&daemon, name, large(name)).await;
    }

    let one_more = denying("file:///**/.env");
    let outcome = operator.write("policy://e", &one_more).await;
    outcome.fails(INVALID, "all rows together");

    store(&daemon, "d", large("z")).await;
    let ana = daemon.person("ana").await;
    assert!(!reads(&ana, &daemon.put("z127.txt", "")).await);
    operator.delete("policy://a", false).await.unwrap();
    store(&daemon, "e", one_more).await;
}

#[tokio::test]
async fn a_row_that_names_nobody_is_logged_and_binds_whoever_is_added() {
    let daemon = serve();
    let file = daemon.put("a", "");
    let row = merged(denying(&file), json!({ "scope": "user:ed" }));
    store(&daemon, "early", row).await;
    store(&daemon, "typo", denying("fiel:///a")).await;
    store(&daemon, "team", denying("home://wbe/a")).await;
    daemon.wait_for_log("team names the team wbe").await;
    daemon.wait_for_log("early names the user ed").await;
    daemon.wait_for_log("typo names the scheme fiel:").await;

    let ed = json!({ "id": "ed", "roles": ["all"] });
    daemon.set_users(merged(people(), json!({ "users": [ed] })));
    eventually("Ed can sign in", async || {
        daemon.http("/metrics", "ed", None).await.0 == 200
    })
    .await;

    assert!(!reads(&daemon.person("ed").await, &file).await);
}

#[tokio::test]
async fn rows_that_are_written_at_once_each_bind_when_answered() {
    let daemon = serve();
    let ana = daemon.person("ana").await;

    let writes = (0..12).map(async |number| {
        let file = daemon.put(&format!("file-{number}"), "");
        store(&daemon, &format!("p{number}"), denying(&file)).await;
        assert!(!reads(&ana, &file).await, "{file}");
    });
    futures_util::future::join_all(writes).await;
}

#[tokio::test]
async fn a_token_lifts_a_policy_only_if_it_was_made_for_that() {
    let daemon = serve();
    let operator = daemon.operator().await;
    store(&daemon, "p", denying("file:///**/.env")).await;

    let agent = daemon.narrowed(&operator, json!({})).await;
    let lifting = agent.delete("policy://p", false);
    lifting.await.fails(DENIED, "--write policy:");

    let terms = json!({ "write": ["policy:"] });
    let keeper = daemon.narrowed(&operator, terms).await;
    keeper.delete("policy://p", false).await.unwrap();
}
