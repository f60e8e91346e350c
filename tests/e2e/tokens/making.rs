//! Who may make, list and revoke which tokens, and what those reach.

use super::{operators_token, signs_in, two_people};
use crate::support::*;

const HOUR_MS: u64 = 3_600_000;

/// Starts a daemon where Cy may write `mine` and read `shared`.
fn start_with_path_grants() -> Daemon {
    let site = Site::new();
    let write = format!("file:*:{}", site.path("mine").display());
    let read = format!("file:read:{}", site.path("shared").display());
    let users = json!([{ "id": "cy", "roles": ["some"] }]);
    site.set_users(json!({ "roles": { "some": [write, read] }, "users": users }));
    site.configure("users = 'users.json'").serve(&[])
}

#[tokio::test]
async fn a_token_reads_its_read_roots_and_writes_its_write_roots() {
    let daemon = Daemon::start("");
    let docs = daemon.put("docs/a", "old");
    let out = daemon.put("out/a", "old");
    let other = daemon.put("other/a", "old");

    let terms = json!({ "read": [daemon.uri("docs")], "write": [daemon.uri("out")] });
    let agent = daemon.narrowed(&daemon.operator().await, terms).await;

    assert_eq!(agent.read(&docs).await.unwrap(), "old");
    assert_eq!(agent.write(&docs, "new").await.code(), DENIED);
    agent.write(&out, "new").await.unwrap();
    assert_eq!(agent.read(&out).await.unwrap(), "new");
    assert_eq!(agent.read(&other).await.code(), DENIED);
}

#[tokio::test]
async fn a_token_has_its_makers_access_of_each_moment() {
    let daemon = Daemon::with_users(two_people(), "");
    let file = daemon.put("f", "x");
    let ana = daemon.person("ana").await;
    let agent = daemon.narrowed(&ana, json!({})).await;
    agent.write(&file, "y").await.unwrap();

    let fewer = json!({ "roles": { "worker": ["file:read"] } });
    daemon.set_users(merged(two_people(), fewer));

    assert_eq!(agent.write(&file, "z").await.code(), DENIED);
    assert_eq!(agent.read(&file).await.unwrap(), "y");
}

#[tokio::test]
async fn the_operators_token_is_refused_the_daemons_own_files() {
    let daemon = Daemon::start("");
    let agent = daemon.narrowed(&daemon.operator().await, json!({})).await;

    for name in ["data/token", "data/tokens.json", "alcove.toml"] {
        let uri = format!("file://{}", daemon.daemon_path(name).display());
        assert_eq!(agent.read(&uri).await.code(), DENIED, "{name}");
        assert_eq!(agent.write(&uri, "").await.code(), DENIED, "{name}");
    }
}

#[tokio::test]
async fn a_root_out_of_the_makers_reach_is_refused_in_the_same_words_whatever_is_there() {
    let daemon = start_with_path_grants();
    daemon.put("mine/f", "");
    daemon.put("theirs/f", "");
    daemon.link("mine/out", daemon.path("theirs"));
    daemon.link("mine/dangling", daemon.path("missing"));
    let cy = daemon.person("cy").await;

    let refusal = async |name: &str| {
        let root = daemon.uri(name);
        let error = cy
            .create_token(json!({ "read": [root] }))
            .await
            .unwrap_err();
        assert_eq!(error.code, DENIED, "{name}");
        error.message.replace(&root, "")
    };
    assert_eq!(refusal("theirs").await, refusal("missing").await);
    assert_eq!(refusal("theirs").await, refusal("").await);
    assert_eq!(refusal("mine/out").await, refusal("mine/dangling").await);
}

#[tokio::test]
async fn what_the_maker_may_only_read_is_no_root_for_writing() {
    let daemon = start_with_path_grants();
    let cy = daemon.person("cy").await;
    let shared = daemon.uri("shared");

    let result = cy.create_token(json!({ "write": [shared] })).await;
    result.fails(DENIED, "cannot be a root");
    cy.create_token(json!({ "read": [shared] })).await.unwrap();
}

#[tokio::test]
async fn a_root_behind_a_link_stays_where_the_link_led() {
    let daemon = Daemon::start("");
    daemon.put("first/f", "first");
    daemon.put("second/f", "second");
    let current = daemon.link("current", "first");
    let terms = json!({ "read": [current], "write": [format!("{current}/new/out")] });
    let agent = daemon.narrowed(&daemon.operator().await, terms).await;

    assert_eq!(agent.read(&format!("{current}/f")).await.unwrap(), "first");
    agent.mkdir(&format!("{current}/new/out")).await.unwrap();

    std::fs::remove_file(daemon.path("current")).unwrap();
    daemon.link("current", "second");
    assert_eq!(agent.read(&format!("{current}/f")).await.code(), DENIED);
}

#[tokio::test]
async fn terms_that_cannot_be_honoured_are_refused_and_make_nothing() {
    let daemon = Daemon::start("");
    let operator = daemon.operator().await;

    for (terms, cause) in [
        (json!({ "read": ["fiel:///srv"] }), "nothing serves"),
        (json!({ "read": ["ahp-session://a/b"] }), "nothing serves"),
        (json!({ "read": ["v://ed/a?x=1"] }), "query"),
        (json!({ "read": vec!["file:///a"; 65] }), "at most 64 roots"),
        (json!({ "reads": ["file:///a"] }), "unknown field"),
        (json!({ "hide": ["/etc"] }), "would hide nothing"),
        (json!({ "hide": ["{a,b}".repeat(20)] }), "2048 characters"),
        (json!({ "ttlMs": 0 }), "above zero"),
        (json!({ "ttlMs": u64::MAX }), "within a year"),
        (json!({ "ttlMs": -1 }), "ttlMs"),
        (json!({ "name": "a\nb" }), "one line"),
        (json!({ "name": "\u{1b}[2J" }), "one line"),
        (json!({ "name": "" }), "one line"),
        (json!({ "name": "x".repeat(129) }), "128 bytes"),
    ] {
        operator.create_token(terms).await.fails(INVALID, cause);
    }
    assert!(operator.token_names().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_token_makes_only_narrower_ones() {
    let daemon = Daemon::start("");
    let secret = daemon.put("repo/src/.env", "");
    let outside = daemon.put("outside", "");
    let terms = json!({ "read": [daemon.uri("repo")], "hide": ["**/.env"] });
    let parent = daemon.narrowed(&daemon.operator().await, terms).await;

    for wider in [
        json!({ "read": [daemon.uri("")] }),
        json!({ "read": [secret] }),
        json!({ "write": [daemon.uri("repo")] }),
    ] {
        assert_eq!(parent.create_token(wider).await.code(), DENIED);
    }
    for terms in [json!({}), json!({ "read": [daemon.uri("repo/src")] })] {
        let child = daemon.narrowed(&parent, terms).await;
        assert!(
            child
                .list(&daemon.uri("repo/src"))
                .await
                .unwrap()
                .is_empty()
        );
        assert_eq!(child.read(&secret).await.code(), DENIED);
        assert_eq!(child.read(&outside).await.code(), DENIED);
    }
}

#[tokio::test]
async fn a_child_with_no_roots_hides_below_its_parents() {
    let daemon = Daemon::start("");
    let notes = daemon.put("repo/notes", "");
    let terms = json!({ "read": [daemon.uri("repo")] });
    let parent = daemon.narrowed(&daemon.operator().await, terms).await;

    let child = daemon.narrowed(&parent, json!({ "hide": ["notes"] })).await;

    assert_eq!(child.read(&notes).await.code(), DENIED);
}

#[tokio::test]
async fn a_child_never_outlives_its_parent() {
    let daemon = Daemon::start("");
    let operator = daemon.operator().await;
    let parent = daemon
        .narrowed(&operator, json!({ "ttlMs": HOUR_MS }))
        .await;

    let longer = parent.create_token(json!({ "ttlMs": 2 * HOUR_MS })).await;
    longer.fails(INVALID, "cannot outlive");

    parent.create_token(json!({})).await.unwrap();
    let listing = parent.call("alcove/listTokens", json!({})).await.unwrap();
    let tokens = &listing["tokens"];
    assert!(tokens[0]["expiresMs"].is_i64());
    assert_eq!(tokens[1]["expiresMs"], tokens[0]["expiresMs"]);
}

#[tokio::test]
async fn a_chain_of_tokens_is_eight_long_at_most() {
    let daemon = Daemon::start("");
    let mut holder = daemon.operator().await;
    for _ in 0..8 {
        holder = daemon.narrowed(&holder, json!({})).await;
    }
    holder
        .create_token(json!({}))
        .await
        .fails(INVALID, "8 long");
}

#[tokio::test]
async fn the_hidden_globs_of_a_chain_are_counted_together() {
    let daemon = Daemon::start("");
    let terms = json!({ "hide": ["x".repeat(1500)] });
    let operator = daemon.operator().await;
    let parent = daemon.narrowed(&operator, terms.clone()).await;

    let result = parent.create_token(terms).await;
    result.fails(INVALID, "2048 characters");
}

#[tokio::test]
async fn each_lists_and_revokes_only_what_is_theirs() {
    let daemon = Daemon::with_users(two_people(), "");
    let operator = daemon.operator().await;
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let named = |name: &str| json!({ "name": name });
    let own = operator.create_token(named("own")).await.unwrap();
    let sibling = ana.create_token(named("sibling")).await.unwrap();
    let parent = ana.create_token(named("parent")).await.unwrap();
    let agent = daemon.person(&parent.secret).await;
    let child = daemon.narrowed(&agent, named("child")).await;
    let helper = daemon.person(&own.secret).await;

    for (who, names) in [
        (&operator, &["own", "sibling", "parent", "child"][..]),
        (&ana, &["sibling", "parent", "child"]),
        (&agent, &["parent", "child"]),
        (&child, &["child"]),
        (&helper, &["own"]),
        (&bo, &[]),
    ] {
        assert_eq!(who.token_names().await.unwrap(), names);
    }
    for (who, token) in [
        (&bo, &parent),
        (&helper, &parent),
        (&child, &parent),
        (&agent, &sibling),
        (&ana, &own),
    ] {
        who.revoke_token(token).await.fails(NOT_FOUND, "no token");
        assert!(signs_in(&daemon, token).await);
    }
    operator.revoke_token(&sibling).await.unwrap();
    agent.revoke_token(&parent).await.unwrap();
    assert_eq!(operator.token_names().await.unwrap(), ["own"]);
}

#[tokio::test]
async fn nobody_makes_or_lists_a_token_before_signing_in() {
    let site = Site::new();
    site.set_users(two_people());
    site.configure("users = 'users.json'");
    let daemon = site.serve(&["--without-connection-token"]);
    let nobody = daemon.person("").await;

    assert_eq!(nobody.create_token(json!({})).await.code(), SIGN_IN);
    assert_eq!(nobody.token_names().await.code(), SIGN_IN);
}

#[tokio::test]
async fn the_audit_log_names_the_token_beside_its_maker() {
    let daemon = Daemon::with_users(two_people(), "");
    let ana = daemon.person("ana").await;
    let terms = json!({ "name": "ci \"job\"", "write": [daemon.uri("out")] });
    let token = ana.create_token(terms).await.unwrap();
    let agent = daemon.person(&token.secret).await;

    agent.mkdir(&daemon.uri("out")).await.unwrap();
    agent.read(&daemon.uri("other")).await.unwrap_err();
    ana.revoke_token(&token).await.unwrap();
    agent.list(&daemon.uri("out")).await.unwrap_err();

    let name_and_id = |prefix: &str| {
        let id = &token.id;
        format!(r#"{prefix}token="ci \"job\"" {prefix}token_id="{id}""#)
    };
    for operation in ["mkdir", "get", "list"] {
        let fields = format!(
            r#"who="user:ana" {} operation="{operation}""#,
            name_and_id("")
        );
        daemon.wait_for_log(&fields).await;
    }
    for operation in ["createToken", "revokeToken"] {
        let line = daemon.wait_for_log(operation).await;
        assert_has(&line, r#"who="user:ana""#);
        assert_has(&line, &name_and_id("target_"));
    }
    assert!(!daemon.log().contains(&token.secret));
}

#[tokio::test]
async fn only_a_token_that_is_left_whole_reads_the_metrics() {
    let daemon = Daemon::start("");
    for (terms, status) in [
        (json!({ "ttlMs": HOUR_MS }), 200),
        (json!({ "read": ["file:///"] }), 403),
        (json!({ "hide": ["x"] }), 403),
    ] {
        let token = operators_token(&daemon, terms).await;
        assert_eq!(daemon.http("/metrics", &token.secret, None).await.0, status);
    }
}
