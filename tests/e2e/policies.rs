//! Tests of the `policy:` rows that the host enforces.

mod binding;
mod following;
mod writing;

use crate::support::*;

/// Ana is on the project `web:site`, Bo on every project of `web`, Cy on `web` alone, and Di on no
/// team. Each may do everything.
fn people() -> Value {
    let person = |id, held: &[&str]| json!({ "id": id, "roles": ["all"], "memberships": held });
    json!({
        "roles": { "all": ["*:*"] },
        "teams": [{ "id": "web", "folders": { "ana": { "writes": ["."] } } }],
        "projects": [{ "id": "site" }],
        "users": [
            person("ana", &["web:site"]),
            person("bo", &["web:*"]),
            person("cy", &["web"]),
            person("di", &[]),
        ],
    })
}

fn serve() -> Daemon {
    Daemon::with_users(people(), "")
}

/// Returns a row that denies everybody every operation on `pattern`.
fn denying(pattern: &str) -> Value {
    json!({ "scope": "all", "kind": "resource", "effect": "deny", "match": { "uri": [pattern] } })
}

/// Writes the row `policy://<id>` as the operator.
async fn store(daemon: &Daemon, id: &str, row: Value) {
    let operator = daemon.operator().await;
    let uri = format!("policy://{id}");
    operator.write(&uri, row).await.unwrap();
}

/// Returns whether `client` may read `uri`, which exists.
async fn reads(client: &Client, uri: &str) -> bool {
    let outcome = client.read(uri).await;
    let is_allowed = outcome.is_ok();
    if !is_allowed {
        outcome.fails(DENIED, "");
    }
    is_allowed
}
