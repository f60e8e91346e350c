//! Narrowed tokens: who may make, list and revoke them, and what they reach.

use crate::support::*;

const MEM: &str = "[[plugins]]\nsource = 'builtin:mem'";

#[tokio::test]
async fn a_token_reads_its_read_roots_and_writes_its_write_roots() {
    let daemon = Daemon::start(MEM);
    let operator = daemon.operator().await;
    for uri in ["mem:///docs", "mem:///out", "mem:///other"] {
        operator.write(uri, "old").await.unwrap();
    }

    let terms = json!({ "read": ["mem:///docs"], "write": ["mem:///out"] });
    let agent = daemon.narrowed(&operator, terms).await;
    assert_eq!(agent.read("mem:///docs").await.unwrap(), "old");
    assert_eq!(agent.write("mem:///docs", "new").await.code(), DENIED);
    agent.write("mem:///out", "new").await.unwrap();
    assert_eq!(agent.read("mem:///out").await.unwrap(), "new");
    assert_eq!(agent.read("mem:///other").await.code(), DENIED);
}

#[tokio::test]
async fn a_revoked_token_is_no_longer_listed() {
    let daemon = Daemon::start("");
    let operator = daemon.operator().await;
    let token: Token = operator
        .create_token(json!({ "name": "ci" }))
        .await
        .unwrap();
    assert_eq!(operator.token_names().await.unwrap(), ["ci"]);

    operator.revoke_token(&token).await.unwrap();
    assert!(operator.token_names().await.unwrap().is_empty());
}
