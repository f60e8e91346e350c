//! Tests that grants by path, tokens and policies hold on schemes whose providers know nothing of
//! them.

mod aliases;
mod listings;
mod records;
mod trees;
mod watches;

use crate::support::*;

/// The config that serves `mem:`.
const MEM: &str = "plugins = [{ source = 'builtin:mem' }]";

/// The config that serves `mem:`, with the Homes in which `policy:` keeps its rows.
const MEM_AND_POLICIES: &str = "homes.path = 'homes'\nplugins = [{ source = 'builtin:mem' }]";

/// Returns a users file in which Ana has these grants and no others.
fn ana_with(grants: &[&str]) -> Value {
    json!({ "users": [{ "id": "ana", "roles": ["own"] }], "roles": { "own": grants } })
}

/// Writes each file of `mem:`, with its own path as its content.
async fn fill(operator: &Client, paths: &[&str]) {
    for path in paths {
        if let Some((folder, _name)) = path.rsplit_once('/') {
            operator.mkdir(&format!("mem:///{folder}")).await.unwrap();
        }
        operator
            .write(&format!("mem:///{path}"), path)
            .await
            .unwrap();
    }
}

/// Connects with a token for the folder `work` of `scheme`, in which each `.env` is hidden.
async fn agent_in_work(daemon: &Daemon, scheme: &str) -> Client {
    let terms = json!({ "write": [format!("{scheme}:///work")], "hide": ["**/.env"] });
    daemon.narrowed(&daemon.operator().await, terms).await
}

/// Adds a policy that denies everybody the operations of `matched`, or else all, on its URIs.
async fn deny(operator: &Client, matched: Value) {
    let row = json!({ "scope": "all", "kind": "resource", "effect": "deny", "match": matched });
    operator.write("policy://test", row).await.unwrap();
}

async fn page(client: &Client, uri: &str, limit: usize, cursor: &Value) -> RpcResult {
    let meta = json!({ "alcove.page": { "limit": limit, "cursor": cursor } });
    let params = json!({ "uri": uri, "_meta": meta });
    client.call("resourceList", params).await
}

/// Returns the names in each page of a listing.
async fn pages(client: &Client, uri: &str, limit: usize) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    let mut cursor = Value::Null;
    loop {
        let mut page = page(client, uri, limit, &cursor).await.unwrap();
        let entries = page["entries"].as_array().unwrap().iter();
        let names = entries.map(|entry| entry["name"].as_str().unwrap().to_owned());
        pages.push(names.collect());

        cursor = page["_meta"]["alcove.next"].take();
        if cursor.is_null() {
            return pages;
        }
    }
}

/// Returns the entry `name` of a folder's first page, as text.
async fn entry_in_page(client: &Client, uri: &str, name: &str) -> String {
    let page = page(client, uri, 100, &Value::Null).await.unwrap();
    let mut entries = page["entries"].as_array().unwrap().iter();
    let entry = entries.find(|entry| entry["name"] == name);
    entry.unwrap().to_string()
}

/// Returns the message of a refusal.
#[track_caller]
fn refusal<T: std::fmt::Debug>(result: RpcResult<T>) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.code, DENIED, "{error:?}");
    error.message
}
