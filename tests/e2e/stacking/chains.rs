//! Cycles and deep chains end in an error, and leave every provider in service.

use futures_util::future::join_all;

use super::*;

/// A call that waited out this timeout would outlast the test's own.
const PATIENT: &str = "instances = 1\nlimits.timeout = '10m'\n";

#[tokio::test]
async fn a_cycle_is_refused_at_once() {
    let entries = [("me", "me:///"), ("a", "b:///"), ("b", "a:///")];
    let config = entries.map(|(scheme, root)| writable_view(scheme, root) + PATIENT);
    let daemon = Daemon::start(&config.concat());
    let client = daemon.operator().await;

    let itself = "me: calls me:, which is a cycle";
    client.read("me:///f").await.fails(FAILED, itself);
    let each_other = "a: calls b: calls a:, which is a cycle";
    client.read("a:///f").await.fails(FAILED, each_other);
    client.write("a:///f", "x").await.fails(FAILED, each_other);
    let watching = client.create_watch("a:///", json!({})).await;
    watching.fails(FAILED, each_other);

    for method in ["GET", "PUT"] {
        let request = daemon.content(method, &daemon.token(), "a:///f").body("x");
        let answer = request.send().await.unwrap().text().await.unwrap();
        assert_has(&answer, "which is a cycle");
    }
}

#[tokio::test]
async fn two_providers_that_call_each_other_at_once_do_not_deadlock() {
    let entry = |scheme: &str, other: &str| {
        let allow = format!("allow.resources = [{{ uri = '{other}:' }}]\n");
        snoop_entry(scheme) + &allow + PATIENT
    };
    let daemon = Daemon::start(&(entry("a", "b") + &entry("b", "a")));
    let client = daemon.operator().await;

    // Each holds its only instance while it sleeps, and then needs the other's.
    let calls = [("a://read", "b://ok"), ("b://read", "a://ok")]
        .map(|(action, uri)| snoop(action, &[("sleep", "300"), ("uri", uri)]));
    let outcomes = join_all(calls.iter().map(|uri| client.read(uri))).await;

    assert!(outcomes.iter().any(Result::is_ok));
    for refusal in outcomes.into_iter().filter_map(Result::err) {
        assert_has(&refusal.message, "which is a cycle");
        assert_eq!(refusal.data.unwrap()["alcove.busy"], true);
    }
    for uri in &calls {
        client.read(uri).await.unwrap();
    }
}

#[tokio::test]
async fn a_chain_may_have_eight_providers() {
    let mut config = format!("{MEM}{}", writable_view("v2", "mem:///"));
    for depth in 3..=9 {
        let below = format!("v{}:///", depth - 1);
        config += &writable_view(&format!("v{depth}"), &below);
    }
    let daemon = Daemon::start(&config);
    let client = daemon.operator().await;

    // No view is granted more than the one below it.
    client.write("v8:///f", "deep").await.unwrap();
    assert_eq!(client.read("v8:///f").await.unwrap(), "deep");

    let refused = client.read("v9:///f").await;
    refused.fails(FAILED, "more than 8 providers deep");
}

#[tokio::test]
async fn a_slow_resource_fails_the_call_and_spares_the_instance() {
    let outer = snoop_granted("{ uri = 'slow:' }") + "instances = 1\nlimits.timeout = '5s'\n";
    let daemon = Daemon::start(&(outer + &snoop_entry("slow") + "limits.timeout = '1m'"));
    let client = daemon.operator().await;
    let remembered = read_through(&client, "slow://around").await.unwrap();

    let slow = read_through(&client, "slow://ok?sleep=8000").await;

    slow.fails(FAILED, "did not answer within 5s");
    assert_eq!(client.read("snoop://recall").await.unwrap(), remembered);
}

#[tokio::test]
async fn try_later_passes_up_a_chain_to_each_way_in() {
    let config = snoop_granted("{ uri = 'busy:' }") + &snoop_entry("busy");
    let daemon = Daemon::start(&config);
    let uri = snoop("snoop://read", &[("uri", "busy://later?after=90000")]);

    let refusal = daemon.operator().await.read(&uri).await.unwrap_err();
    assert_eq!(refusal.code, FAILED);
    let data = json!({ "alcove.busy": true, "alcove.retryAfterMs": 90_000 });
    assert_eq!(refusal.data.unwrap(), data);

    let response = daemon.content("GET", &daemon.token(), &uri).send().await;
    let response = response.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "90");

    assert_has(
        &daemon.run_failing(&format!("alcovectl cat {uri}")),
        "not now",
    );
}
