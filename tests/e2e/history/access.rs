//! The history obeys the access that its reader has today.

use super::*;

fn uris(versions: &[Value]) -> Vec<&str> {
    let mut uris: Vec<_> = versions
        .iter()
        .map(|it| it["uri"].as_str().unwrap())
        .collect();
    uris.sort_unstable();
    uris
}

#[tokio::test]
async fn a_member_sees_and_restores_only_what_is_granted_now() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let files = [
        "home://web/docs/a",
        "home://web/notes/a",
        "home://web/pay/a",
    ];
    ana.populate(&files).await;
    let time = now();
    for uri in files {
        ana.write(uri, "later").await.unwrap();
    }

    let his = bo.versions("home://web/").await.unwrap();
    assert_eq!(uris(&his), files[..2]);
    let hidden = uri_of(&ana.versions(files[2]).await.unwrap()[1]);
    bo.read(&hidden).await.fails(DENIED, "granted");
    bo.versions(files[2]).await.fails(DENIED, "granted");
    assert!(bo.versions("home:///").await.unwrap().is_empty());

    // He may not write `docs`, so a restore of the top changes nothing.
    let refused = bo.restore_at("home://web/", &time).await;
    refused.fails(DENIED, "for writing");
    assert_eq!(bo.read(files[1]).await.unwrap(), "later");
    bo.restore_at("home://web/notes", &time).await.unwrap();
    assert_eq!(bo.read(files[1]).await.unwrap(), files[1]);

    daemon.set_users(users_with(json!({ "bo": { "reads": ["pay"] } })));
    assert_eq!(bo.read(&hidden).await.unwrap(), files[2]);
    bo.read(&uri_of(&his[0])).await.fails(DENIED, "granted");
}

#[tokio::test]
async fn what_a_token_hides_is_absent_from_its_history_and_its_restores() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    let files = ["home:///app/.env", "home:///app/main", "home:///private/a"];
    ana.populate(&files).await;
    let time = now();
    for uri in files {
        ana.write(uri, "later").await.unwrap();
    }
    ana.populate(&["home:///app/new/.env"]).await;

    let terms = json!({ "write": ["home:///app"], "hide": ["**/.env"] });
    let agent = daemon.narrowed(&ana, terms).await;
    assert_eq!(uris(&agent.versions("home:///").await.unwrap()), [files[1]]);
    let hidden = &ana.versions(files[0]).await.unwrap()[1];
    agent.read(&uri_of(hidden)).await.fails(DENIED, "may not");
    let by_version = json!({ "uri": files[0], "version": hidden["version"] });
    let refused = agent.call("alcove/restore", by_version).await;
    refused.fails(DENIED, "may not");

    let restored = agent.restore_at("home:///", &time).await.unwrap();
    assert_eq!(
        (&restored["restored"], &restored["removed"]),
        (&json!(1), &json!(0))
    );
    for uri in [files[0], files[2]] {
        assert_eq!(ana.read(uri).await.unwrap(), "later");
    }
    ana.read("home:///app/new/.env").await.unwrap();

    let reader = daemon.narrowed(&ana, json!({ "read": ["home:///"] })).await;
    let refused = reader.restore_at("home:///", &time).await;
    refused.fails(DENIED, "may not");
}

#[tokio::test]
async fn a_moved_version_never_leads_to_a_later_one_out_of_reach() {
    let daemon = serve("");
    let operator = daemon.operator().await;
    let bo = daemon.person("bo").await;
    operator
        .populate(&["home://web/docs/a", "home://web/pay/b"])
        .await;
    let moving = operator.rename("home://web/docs/a", "home://web/pay/a");
    moving.await.unwrap();
    operator.write("home://web/pay/a", "secret").await.unwrap();

    let moved = bo.versions("home://web/docs/a").await.unwrap();
    assert!(!json!(moved).to_string().contains("pay"));
    assert_eq!(
        bo.read(&uri_of(&moved[0])).await.unwrap(),
        "home://web/docs/a"
    );

    daemon.run("alcovectl history --purge home://web/pay");
    let purged = bo.read(&uri_of(&moved[0])).await;
    purged.fails(NOT_FOUND, "no such version");
}

#[tokio::test]
async fn only_the_operator_purges() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    let operator = daemon.operator().await;
    let agent = daemon.narrowed(&operator, json!({})).await;
    for text in ["one", "two", "three"] {
        ana.write("home://web/a", text).await.unwrap();
    }
    let time = now();
    for text in ["junk", "more junk", "last"] {
        ana.write("home://web/a", text).await.unwrap();
    }

    for client in [&ana, &agent] {
        let refused = client.on("alcove/purgeHistory", "home://web/").await;
        refused.fails(DENIED, "only the operator");
    }
    let misspelt = json!({ "uri": "home://web/", "at": time });
    let refused = operator.call("alcove/purgeHistory", misspelt).await;
    refused.fails(INVALID, "not for");

    let printed = daemon.run(&format!(
        "alcovectl history --purge --after {time} home://web/"
    ));
    assert_eq!(printed, "purged 2 versions\n");
    let two = &ana.versions("home://web/a").await.unwrap()[2]["version"];
    let two = two.as_str().unwrap();
    daemon.run(&format!(
        "alcovectl history --purge --version {two} home://web/a"
    ));
    assert_eq!(ana.old_contents("home://web/a").await, ["three", "one"]);
}

#[tokio::test]
async fn a_leavers_history_is_the_operators_to_restore_or_purge() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    ana.populate(&["home:///notes/a"]).await;
    let time = now();
    daemon.run("alcove user rm ana");

    daemon.run("alcovectl rm -r home://user:ana/");
    daemon.run(&format!("alcovectl restore home://user:ana/ --at {time}"));
    assert_eq!(
        daemon.run("alcovectl cat home://user:ana/notes/a"),
        "home:///notes/a"
    );

    // Whoever got the id next could read the history, so it counts as files that are left.
    daemon.run("alcovectl rm -r home://user:ana/");
    let warning = |line| String::from_utf8(daemon.pipe(line, b"").stderr).unwrap();
    assert_has(&warning("alcove user add ana --role admin"), "still there");
    daemon.run("alcove user rm ana");
    daemon.run("alcovectl history --purge home://user:ana/");
    assert!(!warning("alcove user add ana --role admin").contains("still there"));
}

#[tokio::test]
async fn a_moved_version_never_leads_to_the_file_that_it_replaced() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    ana.populate(&["home:///t/open", "home:///t/secret"]).await;
    ana.rename("home:///t", "home:///u").await.unwrap();
    let secret = "home:///u/secret";
    ana.rename("home:///u/open", secret).await.unwrap();
    ana.write(secret, "").await.unwrap();

    let latest = &ana.versions(secret).await.unwrap()[1];
    let version = latest["version"].as_str().unwrap();
    daemon.run(&format!(
        "alcovectl history --purge --version {version} home://user:ana/u/secret"
    ));

    let moved = &ana.versions("home:///u/open").await.unwrap()[0];
    let refused = ana.read(&uri_of(moved)).await;
    refused.fails(NOT_FOUND, "no such version");
}
