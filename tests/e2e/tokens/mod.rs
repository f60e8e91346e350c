//! Narrowed tokens. Each module here has one side of them.

mod commands;
mod ending;
mod making;
mod storing;
mod ways_in;

use crate::support::*;

/// Returns a users file in which Ana and Bo may use all of `file:` and publish under `v:`.
fn two_people() -> Value {
    json!({
        "roles": { "worker": ["file:*", "v:*"] },
        "users": [
            { "id": "ana", "roles": ["worker"] },
            { "id": "bo", "roles": ["worker"] },
        ],
    })
}

/// Has the operator make a token.
async fn operators_token(daemon: &Daemon, terms: Value) -> Token {
    daemon.operator().await.create_token(terms).await.unwrap()
}

/// Whether a request that presents `token` gets past the sign-in.
async fn signs_in(daemon: &Daemon, token: &Token) -> bool {
    const UPGRADE_REQUIRED: u16 = 426;
    daemon.http("/", &token.secret, None).await.0 == UPGRADE_REQUIRED
}

/// Presents `token` on a connection that is already open.
async fn authenticate(daemon: &Daemon, client: &Client, token: &str) -> Result<Value, RpcError> {
    let resource = format!("https://{}/", daemon.address);
    let params = json!({ "resource": resource, "token": token });
    client.call("authenticate", params).await
}

type RpcError = ahp_types::messages::JsonRpcError;
