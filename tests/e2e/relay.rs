//! Resources that a client publishes.

use ahp::ResourceRequestHandlers;
use ahp_types::messages::JsonRpcError;

use crate::support::*;

async fn publisher(daemon: &Daemon, id: &str) -> Client {
    Client::named(&daemon.url(&daemon.token()), id).await
}

fn text(data: impl ToString) -> ahp_types::commands::ResourceReadResult {
    serde_json::from_value(json!({ "data": data.to_string(), "encoding": "utf-8" })).unwrap()
}

#[tokio::test]
async fn each_method_is_relayed_and_its_answer_comes_back_verbatim() {
    let daemon = Daemon::start("");
    let (owner, client) = (publisher(&daemon, "ed").await, daemon.operator().await);
    owner
        .ahp
        .set_server_request_handler(async |method, params| {
            Ok(json!({ "method": method, "params": params }))
        });
    let (uri, ends) = (
        json!({ "uri": "v://ed/a%2b" }),
        json!({ "source": "v://ed/a", "destination": "v://ed/b" }),
    );
    let write = merged(
        uri.clone(),
        json!({ "data": "x".repeat(300_000), "encoding": "utf-8", "_meta": { "k": 1 } }),
    );
    let simple =
        ["Read", "List", "Resolve", "Delete", "Mkdir", "Request"].map(|verb| (verb, uri.clone()));
    for (verb, params) in
        simple
            .into_iter()
            .chain([("Move", ends.clone()), ("Copy", ends), ("Write", write)])
    {
        let (method, sent) = (
            format!("resource{verb}"),
            merged(params.clone(), json!({ "channel": "ahp-root://" })),
        );
        assert!(
            client.call(&method, params).await.unwrap()
                == json!({ "method": method, "params": sent }),
            "{method}"
        );
    }
}

#[tokio::test]
async fn a_refusal_is_not_softened() {
    let daemon = Daemon::start("");
    let (owner, client) = (publisher(&daemon, "ed").await, daemon.operator().await);
    let refusal = || JsonRpcError {
        code: DENIED,
        message: "not you".into(),
        data: Some(json!({ "why": [1] })),
    };
    owner.ahp.set_resource_request_handlers(
        ResourceRequestHandlers::new().on_resource_read(move |_| async move { Err(refusal()) }),
    );
    assert_eq!(client.read("v://ed/a").await, Err(refusal()));
    client
        .list("v://ed/a")
        .await
        .fails(UNSUPPORTED, "resourceList");
}

#[tokio::test]
async fn a_client_stands_in_for_no_scheme_of_the_hosts_nor_for_another_client() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    let (owner, _other) = (
        publisher(&daemon, "ed").await,
        publisher(&daemon, "other").await,
    );
    owner.ahp.set_resource_request_handlers(
        ResourceRequestHandlers::new().on_resource_read(async |_| Ok(text("ed's"))),
    );
    let client = daemon.operator().await;
    assert_eq!(client.read("v://ed/a").await.unwrap(), "ed's");
    client.read("mem://ed/a").await.fails(NOT_FOUND, "");
    client
        .read("file://ed/a")
        .await
        .fails(INVALID, "another host");
    client
        .read("ahp-session://ed/a")
        .await
        .fails(UNSUPPORTED, "");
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
    let (mut owner, client) = (
        Raw::named(&daemon.url(&daemon.token()), "ed").await,
        daemon.operator().await,
    );
    client.read("v://ed/a").await.fails(FAILED, "limits.relay");
    owner.next().await.unwrap();
    let leave = async move { drop(owner.next().await) };
    tokio::join!(client.read("v://ed/a"), leave)
        .0
        .fails(FAILED, "has left");
    client.read("v://ed/a").await.fails(UNSUPPORTED, "v:");
}

#[tokio::test]
async fn clients_that_read_each_other_and_themselves_do_not_deadlock() {
    let daemon = Daemon::start("");
    let (a, b) = (publisher(&daemon, "a").await, publisher(&daemon, "b").await);
    for (owner, name) in [(&a, "a"), (&b, "b")] {
        let handlers = ResourceRequestHandlers::new()
            .on_resource_read(move |_| async move { Ok(text(name.repeat(100_000))) });
        owner.ahp.set_resource_request_handlers(handlers);
    }
    let reads = [(&a, "b"), (&b, "a"), (&a, "a")]
        .repeat(20)
        .into_iter()
        .map(async |(reader, owner)| {
            assert!(reader.read(&format!("v://{owner}/x")).await.unwrap() == owner.repeat(100_000));
        });
    futures_util::future::join_all(reads).await;
}

#[tokio::test]
async fn a_published_watch_carries_the_owners_changes_alone() {
    let daemon = Daemon::start("");
    let (owner, client, forger) = (
        publisher(&daemon, "ed").await,
        daemon.operator().await,
        daemon.operator().await,
    );
    let theirs = "ahp-resource-watch:/theirs";
    let created =
        move |_| async move { Ok(serde_json::from_value(json!({ "channel": theirs })).unwrap()) };
    owner.ahp.set_resource_request_handlers(
        ResourceRequestHandlers::new().on_create_resource_watch(created),
    );
    let mut watch = client.watch("v://ed/dir").await;
    assert_ne!(watch.channel(), theirs);
    let report = async |reporter: &Client, method: &str, channel: &str, uri: &str| {
        let action = json!({ "type": "resourceWatch/changed", "changes": { "items": [{ "uri": uri, "type": "added" }] } });
        reporter
            .ahp
            .notify(
                method,
                json!({ "channel": channel, "clientSeq": 1, "action": action }),
            )
            .await
            .unwrap();
        reporter.ahp.ping().await.unwrap();
    };
    report(&forger, "dispatchAction", theirs, "v://ed/dir/forged").await;
    report(&forger, "action", &watch.channel(), "v://ed/dir/forged").await;
    report(&owner, "action", theirs, "file:///outside").await;
    report(&owner, "dispatchAction", theirs, "v://ed/dir/a").await;
    report(&owner, "action", theirs, "v://ed/dir/b").await;
    assert_eq!(watch.until(&["added b"]).await, ["added a", "added b"]);
    owner.ahp.shutdown().await;
    assert_eq!(watch.batch().await, ["deleted ."]);
}

#[tokio::test]
async fn a_person_who_is_removed_answers_for_nothing() {
    let daemon = Daemon::with_users(json!({ "users": [{ "id": "ana" }] }), "");
    let (owner, client) = (
        Client::named(&daemon.url("ana"), "ed").await,
        daemon.operator().await,
    );
    owner.ahp.set_resource_request_handlers(
        ResourceRequestHandlers::new().on_resource_read(async |_| Ok(text("a"))),
    );
    assert_eq!(client.read("v://ed/a").await.unwrap(), "a");
    daemon.set_users(json!({ "users": [] }));
    client.read("v://ed/a").await.fails(UNSUPPORTED, "v:");
}

#[tokio::test]
async fn a_client_that_reconnects_takes_over_from_its_silent_socket() {
    let daemon = Daemon::start("");
    let url = daemon.url(&daemon.token());
    let (_silent, owner) = (Raw::named(&url, "ed").await, Client::open(&url).await);
    owner.ahp.set_resource_request_handlers(
        ResourceRequestHandlers::new().on_resource_read(async |_| Ok(text("a"))),
    );
    owner
        .call(
            "reconnect",
            json!({ "clientId": "ed", "lastSeenServerSeq": 0, "subscriptions": [] }),
        )
        .await
        .unwrap();
    assert_eq!(daemon.operator().await.read("v://ed/a").await.unwrap(), "a");
}

#[tokio::test]
async fn a_relayed_call_finishes_before_the_daemon_stops() {
    let daemon = Daemon::start("");
    let (mut owner, client) = (
        Raw::named(&daemon.url(&daemon.token()), "ed").await,
        daemon.operator().await,
    );
    let answer = async {
        let id = owner.next().await.unwrap()["id"].take();
        daemon.signal(rustix::process::Signal::TERM);
        daemon.logged("stopping").await;
        owner
            .send(json!({ "jsonrpc": "2.0", "id": id, "result": text("late") }))
            .await;
    };
    assert_eq!(
        tokio::join!(client.read("v://ed/a"), answer).0.unwrap(),
        "late"
    );
}

#[tokio::test]
async fn a_grant_that_was_meant_for_something_else_reaches_no_client() {
    let daemon = Daemon::with_users(
        json!({ "users": [{ "id": "ana", "roles": ["guest"] }] }),
        "",
    );
    let owner = publisher(&daemon, "ed").await;
    owner.ahp.set_resource_request_handlers(
        ResourceRequestHandlers::new().on_resource_read(async |_| Ok(text("a"))),
    );
    let ana = daemon.person("ana").await;
    for scheme in ["pub", "session"] {
        ana.read(&format!("{scheme}://ed/f"))
            .await
            .fails(DENIED, "");
    }
}
