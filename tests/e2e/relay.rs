//! Tests of resources that a client publishes. The daemon relays a call on `v://ed/a` to the
//! client whose id is `ed`, which the tests call the owner.

use ahp::ResourceRequestHandlers;
use ahp_types::commands::ResourceReadResult;
use ahp_types::messages::JsonRpcError;
use futures_util::future::join_all;
use rustix::process::Signal;

use crate::support::*;

/// Connects as the operator under the client id `id`.
async fn connect_as(daemon: &Daemon, id: &str) -> Client {
    Client::named(&daemon.url(&daemon.token()), id).await
}

/// Returns the result of a read whose content is `text`.
fn read_result(text: &str) -> ResourceReadResult {
    serde_json::from_value(json!({ "data": text, "encoding": "utf-8" })).unwrap()
}

/// Makes `owner` answer every read that is relayed to it with `text`.
fn answer_reads_with(owner: &Client, text: &str) {
    let result = read_result(text);
    let handlers = ResourceRequestHandlers::new()
        .on_resource_read(move |_| std::future::ready(Ok(result.clone())));
    owner.ahp.set_resource_request_handlers(handlers);
}

#[tokio::test]
async fn each_method_is_relayed_and_its_answer_comes_back_verbatim() {
    let daemon = Daemon::start("");
    let owner = connect_as(&daemon, "ed").await;
    let client = daemon.operator().await;
    let echo = async |method, params| Ok(json!({ "method": method, "params": params }));
    owner.ahp.set_server_request_handler(echo);

    let one_uri = json!({ "uri": "v://ed/a%2b" });
    let two_uris = json!({ "source": "v://ed/a", "destination": "v://ed/b" });
    let write = merged(
        one_uri.clone(),
        json!({ "data": "x".repeat(300_000), "encoding": "utf-8", "_meta": { "k": 1 } }),
    );
    for (method, params) in [
        ("resourceRead", &one_uri),
        ("resourceList", &one_uri),
        ("resourceResolve", &one_uri),
        ("resourceDelete", &one_uri),
        ("resourceMkdir", &one_uri),
        ("resourceRequest", &one_uri),
        ("resourceMove", &two_uris),
        ("resourceCopy", &two_uris),
        ("resourceWrite", &write),
    ] {
        let echoed = client.call(method, params.clone()).await.unwrap();

        let sent = merged(params.clone(), json!({ "channel": "ahp-root://" }));
        let expected = json!({ "method": method, "params": sent });
        assert!(echoed == expected, "{method}");
    }
}

#[tokio::test]
async fn a_refusal_is_not_softened() {
    let daemon = Daemon::start("");
    let owner = connect_as(&daemon, "ed").await;
    let client = daemon.operator().await;
    let refusal = || JsonRpcError {
        code: DENIED,
        message: "not you".into(),
        data: Some(json!({ "why": [1] })),
    };
    let handlers =
        ResourceRequestHandlers::new().on_resource_read(move |_| async move { Err(refusal()) });
    owner.ahp.set_resource_request_handlers(handlers);

    assert_eq!(client.read("v://ed/a").await, Err(refusal()));
    client
        .list("v://ed/a")
        .await
        .fails(UNSUPPORTED, "resourceList");
}

#[tokio::test]
async fn a_client_stands_in_for_no_scheme_of_the_hosts_nor_for_another_client() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    let owner = connect_as(&daemon, "ed").await;
    let _other = connect_as(&daemon, "other").await;
    answer_reads_with(&owner, "ed's");
    let client = daemon.operator().await;
    assert_eq!(client.read("v://ed/a").await.unwrap(), "ed's");

    // A scheme of the host's is not relayed, even when its authority is a client's id.
    client.read("mem://ed/a").await.fails(NOT_FOUND, "");
    client
        .read("file://ed/a")
        .await
        .fails(INVALID, "another host");
    client
        .read("ahp-session://ed/a")
        .await
        .fails(UNSUPPORTED, "");

    // The source and the destination must belong to the same client.
    client
        .rename("v://ed/a", "v://other/a")
        .await
        .fails(INVALID, "one client");
    client
        .copy(&daemon.put("f", ""), "v://ed/a")
        .await
        .fails(INVALID, "one client");
}

#[tokio::test]
async fn an_owner_that_is_silent_or_leaves_fails_the_call() {
    let daemon = Daemon::start("limits.relay = '2s'");
    let mut owner = RawClient::named(&daemon.url(&daemon.token()), "ed").await;
    let client = daemon.operator().await;

    // The owner receives the first request and never answers it.
    client.read("v://ed/a").await.fails(FAILED, "limits.relay");
    owner.next().await.unwrap();

    let leave_on_next_request = async move {
        owner.next().await;
        drop(owner);
    };
    let (result, ()) = tokio::join!(client.read("v://ed/a"), leave_on_next_request);
    result.fails(FAILED, "has left");

    client.read("v://ed/a").await.fails(UNSUPPORTED, "v:");
}

#[tokio::test]
async fn clients_that_read_each_other_and_themselves_do_not_deadlock() {
    let daemon = Daemon::start("");
    let a = connect_as(&daemon, "a").await;
    let b = connect_as(&daemon, "b").await;
    let content_of = |owner_id: &str| owner_id.repeat(100_000);
    answer_reads_with(&a, &content_of("a"));
    answer_reads_with(&b, &content_of("b"));
    let read_from = async |reader: &Client, owner_id: &str| {
        let content = reader.read(&format!("v://{owner_id}/x")).await.unwrap();
        assert!(content == content_of(owner_id));
    };

    let mut reads = Vec::new();
    for _ in 0..20 {
        reads.push(read_from(&a, "b"));
        reads.push(read_from(&b, "a"));
        reads.push(read_from(&a, "a"));
    }
    join_all(reads).await;
}

/// Sends a notification that `uri` was added, and waits until the daemon has received it.
async fn report_added(reporter: &Client, method: &str, channel: &str, uri: &str) {
    let params = json!({
        "channel": channel,
        "clientSeq": 1,
        "action": {
            "type": "resourceWatch/changed",
            "changes": { "items": [{ "uri": uri, "type": "added" }] },
        },
    });
    reporter.ahp.notify(method, params).await.unwrap();
    reporter.ahp.ping().await.unwrap();
}

#[tokio::test]
async fn a_published_watch_carries_the_owners_changes_alone() {
    const OWNER_CHANNEL: &str = "ahp-resource-watch:/theirs";
    let daemon = Daemon::start("");
    let owner = connect_as(&daemon, "ed").await;
    let client = daemon.operator().await;
    let forger = daemon.operator().await;
    let handlers = ResourceRequestHandlers::new().on_create_resource_watch(async |_| {
        Ok(serde_json::from_value(json!({ "channel": OWNER_CHANNEL })).unwrap())
    });
    owner.ahp.set_resource_request_handlers(handlers);

    let mut watch = client.watch("v://ed/dir").await;
    assert_ne!(watch.channel(), OWNER_CHANNEL);

    // Reports from another client are dropped, and so are the owner's from outside the root.
    let forged = "v://ed/dir/forged";
    report_added(&forger, "dispatchAction", OWNER_CHANNEL, forged).await;
    report_added(&forger, "action", &watch.channel(), forged).await;
    report_added(&owner, "action", OWNER_CHANNEL, "file:///outside").await;

    report_added(&owner, "dispatchAction", OWNER_CHANNEL, "v://ed/dir/a").await;
    report_added(&owner, "action", OWNER_CHANNEL, "v://ed/dir/b").await;
    assert_eq!(watch.until(&["added b"]).await, ["added a", "added b"]);

    owner.ahp.shutdown().await;
    assert_eq!(watch.batch().await, ["deleted ."]);
}

#[tokio::test]
async fn a_person_who_is_removed_answers_for_nothing() {
    let daemon = Daemon::with_users(json!({ "users": [{ "id": "ana" }] }), "");
    let owner = Client::named(&daemon.url("ana"), "ed").await;
    let client = daemon.operator().await;
    answer_reads_with(&owner, "a");
    assert_eq!(client.read("v://ed/a").await.unwrap(), "a");

    daemon.set_users(json!({ "users": [] }));

    client.read("v://ed/a").await.fails(UNSUPPORTED, "v:");
}

#[tokio::test]
async fn a_client_that_reconnects_takes_over_from_its_silent_socket() {
    let daemon = Daemon::start("");
    let url = daemon.url(&daemon.token());
    let _silent = RawClient::named(&url, "ed").await;
    let owner = Client::open(&url).await;
    answer_reads_with(&owner, "a");

    let params = json!({ "clientId": "ed", "lastSeenServerSeq": 0, "subscriptions": [] });
    owner.call("reconnect", params).await.unwrap();

    let client = daemon.operator().await;
    assert_eq!(client.read("v://ed/a").await.unwrap(), "a");
}

#[tokio::test]
async fn a_relayed_call_finishes_before_the_daemon_stops() {
    let daemon = Daemon::start("");
    let mut owner = RawClient::named(&daemon.url(&daemon.token()), "ed").await;
    let client = daemon.operator().await;
    let answer_while_stopping = async {
        let id = owner.next().await.unwrap()["id"].take();
        daemon.signal(Signal::TERM);
        daemon.wait_for_log("stopping").await;
        let response = json!({ "jsonrpc": "2.0", "id": id, "result": read_result("late") });
        owner.send(response).await;
    };

    let (result, ()) = tokio::join!(client.read("v://ed/a"), answer_while_stopping);

    assert_eq!(result.unwrap(), "late");
}

#[tokio::test]
async fn a_grant_that_was_meant_for_something_else_reaches_no_client() {
    let users_file = json!({ "users": [{ "id": "ana", "roles": ["guest"] }] });
    let daemon = Daemon::with_users(users_file, "");
    let owner = connect_as(&daemon, "ed").await;
    answer_reads_with(&owner, "a");
    let ana = daemon.person("ana").await;

    for scheme in ["pub", "session"] {
        let uri = format!("{scheme}://ed/f");
        ana.read(&uri).await.fails(DENIED, "");
    }
}
