//! Tests of a watch's channel: who keeps it open, what a slow subscriber gets, and `reconnect`.

use std::fs;

use crate::support::*;

/// The error code for an unknown channel.
const NO_CHANNEL: i32 = -32001;

/// Waits until exactly `count` watch channels are open.
async fn wait_for_open_channels(daemon: &Daemon, count: u32) {
    let has_count = async || daemon.metric("alcove_watches").await == Some(f64::from(count));
    eventually(&format!("{count} channels are open"), has_count).await;
}

/// Returns the array of changes in the envelope of an action.
fn changes_in(envelope: &Value) -> &Value {
    &envelope["action"]["changes"]["items"]
}

#[tokio::test]
async fn a_shared_channel_lasts_until_its_last_subscriber_leaves() {
    let daemon = Daemon::start("");
    let creator = daemon.operator().await;
    let other = daemon.operator().await;
    let mut creators_watch = creator.watch(&daemon.uri("")).await;
    let mut others_watch = other.subscribe(&creators_watch.channel()).await.unwrap();

    daemon.put("a", "");
    assert_eq!(creators_watch.batch().await, others_watch.batch().await);

    creator.ahp.shutdown().await;
    daemon.put("b", "");
    others_watch.until(&["added b"]).await;

    other.ahp.unsubscribe(others_watch.channel()).await.unwrap();
    wait_for_open_channels(&daemon, 0).await;
    other
        .subscribe(&others_watch.channel())
        .await
        .fails(NO_CHANNEL, "no channel");
}

#[tokio::test]
async fn a_channel_that_nobody_subscribes_to_expires() {
    let daemon = Daemon::start("limits.unsubscribed_watch = '100ms'");
    let client = daemon.operator().await;

    let channel = client
        .create_watch(&daemon.uri(""), json!({}))
        .await
        .unwrap();
    let id = channel.strip_prefix("ahp-resource-watch:/").unwrap();
    assert!(uuid::Uuid::parse_str(id).is_ok());

    wait_for_open_channels(&daemon, 0).await;
    client
        .subscribe(&channel)
        .await
        .fails(NO_CHANNEL, "no channel");
}

#[tokio::test]
async fn a_subscriber_that_stops_reading_is_told_to_look_again_and_delays_nobody() {
    let daemon =
        Daemon::start("plugins = ['$ROGUE']\nlimits = { watch_window = '1ms', stall = '10min' }");
    let client = daemon.operator().await;
    let mut idle = RawClient::named(&daemon.url(&daemon.token()), "idle").await;
    let mut watch = client.watch("rogue:///").await;
    idle.call("subscribe", json!({ "channel": watch.channel() }))
        .await;

    // A large response fills the socket's buffers, whatever their size.
    let large = daemon.put("large", vec![b'x'; 14 << 20]);
    idle.request(2, "resourceRead", json!({ "uri": large }))
        .await;
    idle.await_first_byte().await;

    // The subscriber that keeps reading gets every batch in full.
    for _ in 0..12 {
        client.read("rogue://announce?5000").await.unwrap();
        assert_eq!(watch.batch().await.len(), 5000);
    }

    // The idle one has missed changes, so it is told in the end that the root was updated.
    let look_again = json!([{ "uri": "rogue:///", "type": "updated" }]);
    loop {
        let message = idle.next().await.unwrap();
        if *changes_in(&message["params"]) == look_again {
            break;
        }
    }
}

#[tokio::test]
async fn a_reconnect_replays_what_was_missed() {
    let daemon = Daemon::start("");
    let url = daemon.url(&daemon.token());
    let keeper = daemon.operator().await;
    let mut keepers_watch = keeper.watch(&daemon.uri("")).await;
    let traveller = Client::named(&url, "traveller").await;
    let shared_watch = traveller.subscribe(&keepers_watch.channel()).await.unwrap();
    let own_watch = traveller.watch(&daemon.uri("")).await;
    let reconnect_params = |last_seen: u64| {
        json!({
            "clientId": "traveller",
            "lastSeenServerSeq": last_seen,
            "subscriptions": ["ahp-root://", shared_watch.channel(), own_watch.channel()],
        })
    };

    // While the traveller is away, its own channel closes and the shared one reports a change.
    traveller.ahp.shutdown().await;
    wait_for_open_channels(&daemon, 1).await;
    fs::create_dir(daemon.path("missed")).unwrap();
    keepers_watch.until(&["added missed"]).await;

    let mut reconnected = RawClient::open(&url).await;
    let params = reconnect_params(shared_watch.seq);
    let replay = reconnected.call("reconnect", params).await["result"].take();
    assert_eq!(replay["type"], json!("replay"));
    assert_eq!(replay["missing"], json!([own_watch.channel()]));
    let replayed_changes = changes_in(&replay["actions"][0]);
    assert_eq!(replayed_changes[0]["uri"], daemon.uri("missed"));

    // The subscription goes on after the replay.
    let later = daemon.put("later", "");
    let message = reconnected.next().await.unwrap();
    assert_eq!(changes_in(&message["params"])[0]["uri"], later);

    // A client that claims to be ahead of the daemon gets snapshots instead of a replay.
    let ahead = Client::open(&url).await;
    let params = reconnect_params(1 << 40);
    let result = ahead.call("reconnect", params).await.unwrap();
    assert_eq!(result["type"], json!("snapshot"));
    assert_eq!(result["snapshots"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn an_unknown_client_falls_back_to_initialize() {
    let daemon = Daemon::start("");
    let client = Client::open(&daemon.url(&daemon.token())).await;

    let params = json!({ "clientId": "stranger", "lastSeenServerSeq": 0, "subscriptions": [] });
    client
        .call("reconnect", params)
        .await
        .fails(NOT_FOUND, "initialize");

    let params = json!({ "protocolVersions": ["1.0.0"], "clientId": "stranger" });
    client.call("initialize", params).await.unwrap();
}
