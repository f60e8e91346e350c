//! Tests of watches on a provider, whose changes the guest announces and the host delivers.

use crate::support::*;

#[tokio::test]
async fn the_host_scopes_and_filters_what_is_announced() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    let client = daemon.operator().await;
    client
        .create_watch("mem:///d", json!({}))
        .await
        .fails(NOT_FOUND, "");

    client.mkdir("mem:///d/deep").await.unwrap();
    let options = json!({ "recursive": false, "excludes": { "items": ["*.tmp"] } });
    let mut watch = client.watch_with("MEM:/d/", options).await;

    for uri in [
        "mem:///outside",
        "mem:///d/deep/f",
        "mem:///d/f.tmp",
        "mem:///d/f",
    ] {
        client.write(uri, "x").await.unwrap();
    }
    assert_eq!(watch.batch().await, ["added f"]);

    client.delete("mem:///d", true).await.unwrap();
    watch.until(&["deleted ."]).await;
}

#[tokio::test]
async fn a_watch_survives_a_trap_and_a_flood() {
    let daemon = Daemon::start("plugins = [{ source = '$ROGUE', limits.changes = 100 }]");
    let client = daemon.operator().await;
    let mut watch = client.watch("rogue:///").await;
    let trap = "rogue://boom";
    let flood = "rogue://announce?101";

    for fault in [trap, flood] {
        // Changes may have been lost, so the watch reports its root as updated.
        let _ = client.read(fault).await;
        assert_eq!(watch.batch().await, ["updated ."]);

        client.read("rogue://announce?2").await.unwrap();
        assert_eq!(watch.batch().await, ["added 0", "added 1"]);
    }
}

#[tokio::test]
async fn each_subscriber_gets_only_what_they_may_see() {
    let users = ["ana", "bo"].map(|id| json!({ "id": id, "roles": ["admin"] }));
    let daemon = Daemon::with_users(json!({ "users": users }), "plugins = ['$ROGUE']");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let mut anas_watch = ana.watch("rogue:///").await;
    let mut bos_watch = bo.subscribe(&anas_watch.channel()).await.unwrap();

    // The guest announces `secret` for Ana alone, and `public` for everyone.
    bo.read("rogue://announce-secret?ana").await.unwrap();

    assert_eq!(anas_watch.batch().await, ["added secret", "added public"]);
    assert_eq!(bos_watch.batch().await, ["added public"]);
}
