//! What a confined caller is offered: schemes, roots, a start directory and completions.

use super::{CONFIG, agent_token, serve_granting, site_granting};
use crate::support::*;

/// Returns the keys of an object, sorted, and none for anything else.
fn keys(object: &Value) -> Vec<&str> {
    let keys = object.as_object().into_iter().flat_map(|it| it.keys());
    let mut keys: Vec<_> = keys.map(String::as_str).collect();
    keys.sort();
    keys
}

async fn roots(client: &Client) -> Vec<String> {
    let result = client.call("alcove/listRoots", json!({})).await.unwrap();
    let roots = result["roots"].as_array().unwrap().iter();
    let mut uris: Vec<_> = roots.map(|it| it["uri"].as_str().unwrap().into()).collect();
    uris.sort();
    uris
}

async fn complete(client: &Client, text: &str) -> Vec<String> {
    let params = json!({ "kind": "userMessage", "text": text, "offset": text.len() });
    let result = client.call("completions", params).await.unwrap();
    let items = result["items"].as_array().unwrap().iter();
    items
        .map(|it| it["insertText"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn a_person_is_told_only_of_what_a_grant_or_a_provider_opens() {
    let daemon = serve_granting(&["home:*"]);
    let hello = daemon.person("ana").await.hello;

    for meta in [&hello["_meta"], &hello["snapshots"][0]["state"]["_meta"]] {
        let usable = ["home", "usage", "user"];
        assert_eq!(keys(&meta["ahpd.resourceProviders"]), usable);
        assert_eq!(keys(&meta["alcove.schemes"]), usable);
        assert_eq!(
            keys(&meta["ahpd.grants"]),
            ["file", "home", "usage", "user"]
        );
        assert_eq!(meta["alcove.transfers"]["attributes"], json!(["home"]));
        assert_eq!(meta.get("alcove.filesystem"), None);
    }
    assert_eq!(hello.get("defaultDirectory"), None);
}

#[tokio::test]
async fn whoever_edits_roles_is_told_of_every_subject() {
    let daemon = serve_granting(&["role:*"]);
    let meta = &daemon.person("ana").await.hello["_meta"];

    assert!(keys(&meta["ahpd.grants"]).contains(&"mem"));
    assert!(!keys(&meta["ahpd.resourceProviders"]).contains(&"mem"));
}

#[tokio::test]
async fn a_token_or_a_policy_takes_a_scheme_off_the_list() {
    let daemon = serve_granting(&["home:*", "mem:*"]);
    let ana = daemon.person("ana").await;
    let agent = daemon.narrowed(&ana, json!({ "read": ["mem:///a"] })).await;
    let schemes = &agent.hello["_meta"]["alcove.schemes"];
    assert_eq!(*schemes, json!({ "mem": { "pathRules": true } }));
    assert_eq!(roots(&agent).await, ["mem://"]);

    let matched = json!({ "uri": ["mem:///", "home://web"] });
    let row = json!({ "scope": "all", "kind": "resource", "effect": "deny", "match": matched });
    let operator = daemon.operator().await;
    operator.write("policy://closed", row).await.unwrap();

    let ana = daemon.person("ana").await;
    assert!(!keys(&ana.hello["_meta"]["ahpd.resourceProviders"]).contains(&"mem"));
    assert_eq!(roots(&ana).await, ["home://", "usage://"]);
}

#[tokio::test]
async fn the_root_state_follows_a_sign_in() {
    let daemon = site_granting(&["mem:read"]).serve(&["--without-connection-token"]);
    let client = daemon.person("").await;
    assert_eq!(client.hello["_meta"].get("ahpd.resourceProviders"), None);
    assert_eq!(client.hello.get("defaultDirectory"), None);

    let refusal = client
        .call("alcove/listRoots", json!({}))
        .await
        .unwrap_err();
    let resource = &refusal.data.unwrap()["resources"][0]["resource"];
    let params = json!({ "resource": resource, "token": "ana" });
    client.call("authenticate", params).await.unwrap();

    let root = client.subscribe("ahp-root://").await.unwrap().snapshot;
    let providers = &root["state"]["_meta"]["ahpd.resourceProviders"];
    assert_eq!(keys(providers), ["mem", "usage", "user"]);
}

#[tokio::test]
async fn the_roots_count_a_way_down_and_a_team_folder_without_a_home() {
    let daemon = serve_granting(&["file:read:$WORK/srv/site", "home:*://web/notes"]);
    let ana = daemon.person("ana").await;

    assert_eq!(roots(&ana).await, ["file:///", "home://web", "usage://"]);
    assert!(keys(&ana.hello["_meta"]["ahpd.resourceProviders"]).contains(&"home"));
}

#[tokio::test]
async fn a_confined_caller_starts_in_their_first_folder() {
    let daemon = serve_granting(&[
        "file:read:$WORK/missing",
        "file:read:$WORK/srv/private/key",
        "file:read:$WORK/srv/site",
    ]);
    let ana = daemon.person("ana").await;

    assert_eq!(ana.hello["defaultDirectory"], daemon.uri("srv/site"));
    assert_eq!(complete(&ana, "@").await, ["@sub/", "@.env", "@index"]);
    assert_eq!(complete(&ana, "@sub/p").await, ["@sub/page"]);
}

#[tokio::test]
async fn completions_are_silent_alike_on_all_that_is_out_of_reach() {
    let daemon = serve_granting(&[]);
    daemon.link("srv/site/out", "../private");
    let token = agent_token(&daemon, &daemon.uri("srv/site"), "**/.env").await;
    let agent = daemon.person(&token).await;

    assert_eq!(complete(&agent, "@../").await, ["@../site/"]);
    for text in [
        "@.e",
        "@../p",
        "@../private/",
        "@../absent/",
        "@out/",
        "@/etc/",
    ] {
        assert_eq!(complete(&agent, text).await, [""; 0], "{text}");
    }
}

#[tokio::test]
async fn completions_obey_the_hosts_roots_and_its_policies() {
    let site = site_granting(&["file:read"]);
    let roots = "files.roots = ['$WORK/srv/site']";
    let daemon = site
        .configure(&format!("users = 'users.json'\n{CONFIG}{roots}"))
        .serve(&[]);
    let operator = daemon.operator().await;
    let matched = json!({ "uri": ["file:///**/.env"] });
    let row = json!({ "scope": "all", "kind": "resource", "effect": "deny", "match": matched });
    operator.write("policy://env", row).await.unwrap();

    let ana = daemon.person("ana").await;
    assert_eq!(complete(&ana, "@").await, ["@sub/", "@index"]);
    assert_eq!(complete(&operator, "@.").await, ["@.env"]);
    assert_eq!(complete(&operator, "@../private/").await, [""; 0]);
}
