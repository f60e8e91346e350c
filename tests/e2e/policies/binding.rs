//! Whom a row binds, when, and on what.

use std::time::Duration;

use jiff::Timestamp;

use super::*;

#[tokio::test]
async fn a_change_binds_an_open_connection_before_it_is_answered() {
    let daemon = serve();
    let operator = daemon.operator().await;
    let ana = daemon.person("ana").await;
    let secret = daemon.put("app/.env", "key");
    let other = daemon.put("app/main.rs", "");

    let row = merged(denying("file:///**/.env"), json!({ "id": "p" }));
    operator.write("policy://", row).await.unwrap();
    ana.read(&secret).await.fails(DENIED, "file:get");
    assert_eq!(ana.list(&daemon.uri("app")).await.unwrap(), ["main.rs"]);

    let edit = json!({ "match": { "uri": "file:///**/*.rs" } });
    operator.write("policy://p", edit).await.unwrap();
    assert!(reads(&ana, &secret).await);
    assert!(!reads(&ana, &other).await);

    operator.delete("policy://p", false).await.unwrap();
    assert!(reads(&ana, &other).await);
}

#[tokio::test]
async fn a_row_binds_only_those_in_its_scope() {
    let daemon = serve();
    let file = daemon.put("a", "");

    for (scope, expected) in [
        ("all", &["ana", "bo", "cy", "di"][..]),
        ("user:bo", &["bo"]),
        ("team:web", &["ana", "bo", "cy"]),
        ("project:web:site", &["ana", "bo"]),
        ("team:ops", &[]),
    ] {
        let row = merged(denying(&file), json!({ "scope": scope }));
        store(&daemon, "p", row).await;

        let mut bound = Vec::new();
        for id in ["ana", "bo", "cy", "di"] {
            if !reads(&daemon.person(id).await, &file).await {
                bound.push(id);
            }
        }
        assert_eq!(bound, expected, "{scope}");
    }
}

#[tokio::test]
async fn a_row_denies_only_its_operations() {
    let daemon = serve();
    let ana = daemon.person("ana").await;
    let file = daemon.put("docs/a", "");

    for (operation, may_read, may_list, may_write) in [
        (json!("write"), true, true, false),
        (json!(["read"]), false, false, true),
        (json!(["get", "put"]), false, true, false),
        (json!("*"), false, false, false),
    ] {
        let patterns = json!({ "uri": daemon.uri("docs"), "operation": operation });
        let row = merged(denying(""), json!({ "match": patterns }));
        store(&daemon, "p", row).await;

        assert_eq!(reads(&ana, &file).await, may_read, "{operation}");
        let listing = ana.list(&daemon.uri("docs")).await;
        assert_eq!(listing.is_ok(), may_list, "{operation}");
        assert_eq!(ana.write(&file, "").await.is_ok(), may_write, "{operation}");
    }
}

#[tokio::test]
async fn a_day_in_from_or_until_counts_whole() {
    let daemon = serve();
    let ana = daemon.person("ana").await;
    let file = daemon.put("a", "");
    // If midnight passes during the test, this is still a day that has begun and not ended.
    let day_of = |time: Timestamp| time.strftime("%F").to_string();
    let today = day_of(Timestamp::now());
    let shortly = day_of(Timestamp::now() + TIMEOUT);

    for (from, until, binds) in [
        (today.as_str(), shortly.as_str(), true),
        ("2001-01-01", "2001-01-02", false),
        ("2999-01-01T00:00:00Z", "2999-01-02", false),
    ] {
        let row = merged(denying(&file), json!({ "from": from, "until": until }));
        store(&daemon, "p", row).await;
        assert_eq!(reads(&ana, &file).await, !binds, "{from} to {until}");
    }
}

#[tokio::test]
async fn from_and_until_reach_a_connection_a_watch_and_an_upload_with_no_write() {
    let daemon = serve();
    let ana = daemon.person("ana").await;
    let closing = daemon.put("closing/a", "");
    let opening = daemon.put("opening/a", "");
    let mut watch = ana.watch(&daemon.uri("")).await;
    let uploaded = daemon.uri("closing/new");
    let mut upload = daemon.begin_upload("ana", &uploaded, 2, &[]).await;
    upload.send(b"a").await;

    let moment = (Timestamp::now() + Duration::from_secs(2)).to_string();
    let row = merged(denying(&daemon.uri("closing")), json!({ "from": moment }));
    store(&daemon, "from", row).await;
    let row = merged(denying(&daemon.uri("opening")), json!({ "until": moment }));
    store(&daemon, "until", row).await;
    eventually("one row begins", async || !reads(&ana, &closing).await).await;
    assert!(reads(&ana, &opening).await);

    daemon.put("closing/later", "");
    daemon.put("opening/later", "");
    let changes = watch.until(&["added opening/later"]).await;
    assert!(!changes.iter().any(|it| it.contains("closing/later")));

    // A stream passes the gate again once a second.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    upload.send(b"b").await;
    assert_eq!(upload.status().await, 403);
    assert!(!daemon.has("closing/new"));
}

#[tokio::test]
async fn a_row_wins_over_what_a_provider_opens() {
    let users = json!({
        "roles": { "maker": ["bot:write"] },
        "users": [{ "id": "ana", "roles": ["maker"] }],
    });
    let plugins = "plugins = [{ source = 'builtin:bot', allow.home = true }]";
    let daemon = Daemon::with_users(users, plugins);
    let ana = daemon.person("ana").await;
    for uri in ["bot://ada", "bot://bea"] {
        ana.write(uri, json!({ "name": "x" })).await.unwrap();
    }
    assert!(reads(&ana, "bot://ada").await);

    store(&daemon, "p", denying("bot://ada")).await;

    assert!(!reads(&ana, "bot://ada").await);
    assert!(!reads(&ana, "bot:/ada").await);
    assert_eq!(ana.list("bot://").await.unwrap(), ["bea"]);
}

#[tokio::test]
async fn a_row_spares_the_operator_and_binds_tokens() {
    let daemon = serve();
    let operator = daemon.operator().await;
    let operators = daemon.narrowed(&operator, json!({})).await;
    let anas = daemon
        .narrowed(&daemon.person("ana").await, json!({}))
        .await;
    let everybodys = daemon.put("everybody", "");
    let only_anas = daemon.put("ana", "");

    store(&daemon, "all", denying(&everybodys)).await;
    let row = merged(denying(&only_anas), json!({ "scope": "user:ana" }));
    store(&daemon, "ana", row).await;

    assert!(reads(&operator, &everybodys).await);
    assert!(!reads(&operators, &everybodys).await);
    assert!(reads(&operators, &only_anas).await);
    assert!(!reads(&anas, &only_anas).await);
}

#[tokio::test]
async fn a_listed_provider_binds_tokens_under_another_scheme_and_with_no_users_file() {
    let plugin = "{ source = 'builtin:policy', scheme = 'Rules', allow.home = true }";
    let daemon = Daemon::start(&format!("plugins = [{plugin}]"));
    let operator = daemon.operator().await;
    let agent = daemon.narrowed(&operator, json!({})).await;
    let file = daemon.put("a", "");

    operator.write("rules://p", denying(&file)).await.unwrap();

    assert!(!reads(&agent, &file).await);
}

#[tokio::test]
async fn a_plugin_that_is_not_the_bundled_one_supplies_no_rows() {
    let plugin = |source| format!("{{ source = '{source}', scheme = 'rules', allow.home = true }}");
    let mut daemon = Daemon::start(&format!("plugins = [{}]", plugin("builtin:policy")));
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();
    let file = daemon.put("a", "");
    operator.write("rules://p", denying(&file)).await.unwrap();

    daemon.stop().await;
    daemon.configure(&format!("plugins = [{}]", plugin("$ROGUE")));
    let daemon = daemon.serve(&[]);

    assert!(reads(&daemon.person(&token.secret).await, &file).await);
}

#[tokio::test]
async fn a_pattern_on_homes_names_ones_own_or_the_teams_or_both() {
    let plugins = "plugins = [{ source = 'builtin:home', allow.caller_home = true }]";
    let daemon = Daemon::with_users(people(), plugins);
    let ana = daemon.person("ana").await;
    ana.write("home:///key", "").await.unwrap();
    ana.write("home://web/key", "").await.unwrap();

    for (pattern, reads_own, reads_teams) in [
        ("home:///key", false, true),
        ("home://web/key", true, false),
        ("home://?*/key", true, false),
        ("home://*/key", false, false),
    ] {
        store(&daemon, "p", denying(pattern)).await;
        assert_eq!(reads(&ana, "home:///key").await, reads_own, "{pattern}");
        let of_team = reads(&ana, "home://web/key").await;
        assert_eq!(of_team, reads_teams, "{pattern}");
    }
}

#[tokio::test]
async fn a_pattern_through_a_link_is_refused() {
    let daemon = serve();
    daemon.put("v1/conf/a.pem", "");
    let link = daemon.link("current", "v1");

    let row = denying(&format!("{link}/conf/*.pem"));
    let operator = daemon.operator().await;
    let writing = operator.write("policy://p", row);
    writing.await.fails(INVALID, "name the real path");
}

#[tokio::test]
async fn a_link_that_comes_later_is_logged_and_does_not_aim_the_policy_elsewhere() {
    let daemon = serve();
    let ana = daemon.person("ana").await;
    let elsewhere = daemon.put("other/a", "");
    let keys = daemon.uri("keys");
    store(&daemon, "p", denying(&format!("{keys}/**"))).await;

    daemon.link("keys", "other");

    daemon.wait_for_log("leads through a symbolic link").await;
    assert!(reads(&ana, &elsewhere).await);
    assert!(!reads(&ana, &format!("{keys}/a")).await);
}
