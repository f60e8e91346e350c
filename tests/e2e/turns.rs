//! Tests of how people's calls queue for a provider. They check order and outcome only, and
//! `make bench` measures the times.

use futures_util::future::join_all;

use crate::support::*;

/// The ids of the people, which are also their tokens.
const PEOPLE: [&str; 6] = ["ana", "bo", "cy", "di", "ed", "fy"];

/// Starts a daemon on which each of [`PEOPLE`] is an admin.
fn serve_people(config: &str) -> Daemon {
    let users = PEOPLE.map(|id| json!({ "id": id, "roles": ["admin"] }));
    Daemon::with_users(json!({ "users": users }), config)
}

#[tokio::test]
async fn calls_that_do_not_fit_in_memory_together_wait_their_turn() {
    let daemon = serve_people(
        "plugins = [{ source = '$ROGUE', instances = 8, \
         limits = { memory = '64MiB', timeout = '60s' } }]",
    );
    let clients = join_all(PEOPLE.map(|id| daemon.person(id))).await;

    // Each call holds 24 MiB for a while, and returns the number of bytes that it held.
    let reads = clients.iter().map(|client| client.read("rogue://hold?24"));
    let results = join_all(reads).await;

    for result in results {
        assert_eq!(result.unwrap(), (24 << 20).to_string());
    }
}

#[tokio::test]
async fn a_change_holds_no_lock_while_it_waits_in_its_persons_queue() {
    const QUEUED_READS: u64 = 200;
    let daemon = serve_people("plugins = [{ source = '$ROGUE', limits.timeout = '80s' }]");

    // Ana queues a write behind many slow reads, and waits until the first few are served.
    let mut ana = RawClient::named(&daemon.url("ana"), "ana").await;
    for id in 0..QUEUED_READS {
        let slow_read = json!({ "uri": "rogue://sleep?200" });
        ana.request(id, "resourceRead", slow_read).await;
    }
    let write = json!({ "uri": "rogue://shared", "data": "", "encoding": "utf-8" });
    ana.request(QUEUED_READS, "resourceWrite", write).await;
    for _ in 0..3 {
        ana.next().await.unwrap();
    }

    let bo = daemon.person("bo").await;
    bo.write("rogue://shared", "").await.unwrap();

    let served: u64 = bo.read("rogue://calls").await.unwrap().parse().unwrap();
    assert!(
        served < QUEUED_READS,
        "the write waited for all {served} reads"
    );
}
