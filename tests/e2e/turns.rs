//! People take turns at a provider. These tests check order and outcome; `make bench` has the times.

use futures_util::future::join_all;

use crate::support::*;

const PEOPLE: [&str; 6] = ["ana", "bo", "cy", "di", "ed", "fy"];

fn serve(config: &str) -> Daemon {
    Daemon::with_users(
        json!({ "users": PEOPLE.map(|id| json!({ "id": id, "roles": ["admin"] })) }),
        config,
    )
}

#[tokio::test]
async fn calls_that_do_not_fit_in_memory_together_wait_their_turn() {
    let daemon = serve(
        "plugins = [{ source = '$ROGUE', instances = 8, limits = { memory = '64MiB', timeout = '60s' } }]",
    );
    let clients = join_all(PEOPLE.map(|id| daemon.person(id))).await;
    for answer in join_all(clients.iter().map(|client| client.read("rogue://hold?24"))).await {
        assert_eq!(answer.unwrap(), (24 << 20).to_string());
    }
}

#[tokio::test]
async fn a_change_holds_no_lock_while_it_waits_in_its_persons_queue() {
    const QUEUED: u64 = 200;
    let daemon = serve("plugins = [{ source = '$ROGUE', limits.timeout = '80s' }]");
    let mut ana = Raw::named(&daemon.url("ana"), "ana").await;
    for id in 0..QUEUED {
        ana.request(id, "resourceRead", json!({ "uri": "rogue://sleep?200" }))
            .await;
    }
    ana.request(
        QUEUED,
        "resourceWrite",
        json!({ "uri": "rogue://shared", "data": "", "encoding": "utf-8" }),
    )
    .await;
    for _ in 0..3 {
        ana.next().await.unwrap();
    }

    let bo = daemon.person("bo").await;
    bo.write("rogue://shared", "").await.unwrap();
    let served: u64 = bo.read("rogue://calls").await.unwrap().parse().unwrap();
    assert!(served < QUEUED, "the write waited for all {served} reads");
}
