//! Tests that grants by path, tokens and policies bind Homes and team folders on every way in.

mod by_owner;
mod guests;
mod paths;
mod trees;

use crate::support::*;

const PLUGINS: &str = "plugins = [
    { source = 'builtin:home', allow.caller_home = true },
    { source = '$ROGUE', allow.caller_home = true },
]";

/// Starts a daemon with the team `web`, all of whose folder the team grants to Ana and to Bo. Ana
/// is an admin. Bo's role lets him read `docs` and use `work/notes` there, and nothing else.
fn start(extra_config: &str) -> Daemon {
    let users = json!({
        "roles": {
            "contractor": [
                "home:read://web/docs",
                "home:read://web/work/notes",
                "home:write://web/work/notes",
                "rogue:*",
            ],
        },
        "teams": [{
            "id": "web",
            "keepsIndex": true,
            "folders": { "ana": { "writes": ["."] }, "bo": { "writes": ["."] } },
        }],
        "users": [
            { "id": "ana", "roles": ["admin"], "memberships": ["web"] },
            { "id": "bo", "roles": ["contractor"], "memberships": ["web"] },
        ],
    });
    Daemon::with_users(users, &format!("{PLUGINS}\n{extra_config}"))
}

/// Writes a file at each of `paths` below `top`, with its path as its content.
async fn fill(client: &Client, top: &str, paths: &[&str]) {
    for path in paths {
        if let Some((folder, _)) = path.rsplit_once('/') {
            client.mkdir(&format!("{top}/{folder}")).await.unwrap();
        }
        client.write(&format!("{top}/{path}"), path).await.unwrap();
    }
}

/// Has Ana make a token with these terms, and returns its secret.
async fn token_of_ana(daemon: &Daemon, terms: Value) -> String {
    let ana = daemon.person("ana").await;
    ana.create_token(terms).await.unwrap().secret
}

/// Stores a policy that denies `operations` on `pattern` to everybody. With none, it denies all.
async fn deny(daemon: &Daemon, pattern: &str, operations: &[&str]) {
    let mut row = json!({
        "scope": "all",
        "kind": "resource",
        "effect": "deny",
        "match": { "uri": [pattern] },
    });
    if !operations.is_empty() {
        row["match"]["operation"] = json!(operations);
    }
    let operator = daemon.operator().await;
    operator.write("policy://p", row).await.unwrap();
}

/// Sends one call to `/v1/files`, and returns the status and the answer.
async fn bridge(daemon: &Daemon, token: &str, call: Value) -> (u16, Value) {
    let (status, body) = daemon.http("/v1/files", token, Some(call)).await;
    (status, serde_json::from_str(&body).unwrap())
}

/// Asserts that `/v1/files` refuses `call` in the words that the gate has for what is out of reach.
async fn assert_out_of_reach(daemon: &Daemon, token: &str, call: Value) {
    let (status, answer) = bridge(daemon, token, call.clone()).await;
    assert_eq!(status, 403, "{call}: {answer}");
    let message = answer["error"]["message"].as_str().unwrap();
    assert!(
        message.contains(" may not home:") && message.ends_with(" here"),
        "{call}: {message}"
    );
}

/// Returns the paths that `/v1/files` lists for `call`.
async fn listed(daemon: &Daemon, token: &str, call: Value) -> Vec<String> {
    let (status, answer) = bridge(daemon, token, merged(json!({ "action": "list" }), call)).await;
    assert_eq!(status, 200, "{answer}");
    let entries = answer["files"].as_array().unwrap().iter();
    let paths = entries.map(|entry| entry["path"].as_str().unwrap().to_owned());
    paths.collect()
}

/// Returns the path of every file below `folder` in Ana's Home.
async fn files_of_ana(daemon: &Daemon, folder: &str) -> Vec<String> {
    listed(daemon, "ana", json!({ "folder": folder })).await
}

fn read_call(path: &str) -> Value {
    json!({ "action": "read", "path": path })
}

fn write_call(path: &str) -> Value {
    json!({ "action": "write", "path": path, "data": "eA==", "if": "absent" })
}

fn transfer_call(action: &str, source: &str, destination: &str) -> Value {
    json!({ "action": action, "source": source, "destination": destination })
}

fn in_web(call: Value) -> Value {
    merged(call, json!({ "team": "web" }))
}
