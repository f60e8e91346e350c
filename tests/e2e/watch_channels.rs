//! Who keeps a channel alive, slow subscribers, and `reconnect`.

use crate::support::*;

async fn channels_come_to(daemon: &Daemon, count: f64) {
    eventually(&format!("{count} channels are open"), async || {
        daemon.metric("alcove_watches").await == Some(count)
    })
    .await;
}

#[tokio::test]
async fn a_shared_channel_lasts_until_its_last_subscriber_leaves() {
    let daemon = Daemon::start("");
    let (maker, other) = (daemon.operator().await, daemon.operator().await);
    let mut first = maker.watch(&daemon.uri("")).await;
    let mut second = other.subscribe(&first.channel()).await.unwrap();
    daemon.put("a", "");
    assert_eq!(first.batch().await, second.batch().await);
    maker.ahp.shutdown().await;
    daemon.put("b", "");
    second.until(&["added b"]).await;
    other.ahp.unsubscribe(second.channel()).await.unwrap();
    channels_come_to(&daemon, 0.0).await;
    other
        .subscribe(&second.channel())
        .await
        .fails(-32001, "no channel");
}

#[tokio::test]
async fn a_channel_that_nobody_subscribes_to_expires() {
    let daemon = Daemon::start("limits.unsubscribed_watch = '100ms'");
    let client = daemon.operator().await;
    let channel = client
        .create_watch(&daemon.uri(""), json!({}))
        .await
        .unwrap();
    assert!(uuid::Uuid::parse_str(channel.strip_prefix("ahp-resource-watch:/").unwrap()).is_ok());
    channels_come_to(&daemon, 0.0).await;
    client.subscribe(&channel).await.fails(-32001, "no channel");
}

#[tokio::test]
async fn a_subscriber_that_stops_reading_is_told_to_look_again_and_delays_nobody() {
    let daemon =
        Daemon::start("plugins = ['$ROGUE']\nlimits = { watch_window = '1ms', stall = '10min' }");
    let (client, mut idle) = (
        daemon.operator().await,
        Raw::named(&daemon.url(&daemon.token()), "idle").await,
    );
    let mut watch = client.watch("rogue:///").await;
    idle.call("subscribe", json!({ "channel": watch.channel() }))
        .await;
    // A large answer fills the socket's buffers, whatever their size.
    idle.request(
        2,
        "resourceRead",
        json!({ "uri": daemon.put("large", vec![b'x'; 14 << 20]) }),
    )
    .await;
    idle.await_first_byte().await;
    for _ in 0..12 {
        client.read("rogue://announce?5000").await.unwrap();
        assert_eq!(watch.batch().await.len(), 5000);
    }
    let look_again = json!([{ "uri": "rogue:///", "type": "updated" }]);
    while idle.next().await.unwrap()["params"]["action"]["changes"]["items"] != look_again {}
}

#[tokio::test]
async fn a_reconnect_replays_what_was_missed() {
    let daemon = Daemon::start("");
    let (url, keeper) = (daemon.url(&daemon.token()), daemon.operator().await);
    let (mut kept, traveller) = (
        keeper.watch(&daemon.uri("")).await,
        Client::named(&url, "traveller").await,
    );
    let (shared, own) = (
        traveller.subscribe(&kept.channel()).await.unwrap(),
        traveller.watch(&daemon.uri("")).await,
    );
    traveller.ahp.shutdown().await;
    channels_come_to(&daemon, 1.0).await;
    std::fs::create_dir(daemon.path("missed")).unwrap();
    kept.until(&["added missed"]).await;

    let params = |seen: u64| json!({ "clientId": "traveller", "lastSeenServerSeq": seen, "subscriptions": ["ahp-root://", shared.channel(), own.channel()] });
    let mut back = Raw::open(&url).await;
    let replay = back.call("reconnect", params(shared.seq)).await["result"].take();
    assert_eq!(
        (&replay["type"], &replay["missing"]),
        (&json!("replay"), &json!([own.channel()]))
    );
    assert_eq!(
        replay["actions"][0]["action"]["changes"]["items"][0]["uri"],
        daemon.uri("missed")
    );
    let later = daemon.put("later", "");
    assert_eq!(
        back.next().await.unwrap()["params"]["action"]["changes"]["items"][0]["uri"],
        later
    );

    let ahead = Client::open(&url)
        .await
        .call("reconnect", params(1 << 40))
        .await
        .unwrap();
    assert_eq!(
        (&ahead["type"], ahead["snapshots"].as_array().unwrap().len()),
        (&json!("snapshot"), 2)
    );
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
    client
        .call(
            "initialize",
            json!({ "protocolVersions": ["1.0.0"], "clientId": "stranger" }),
        )
        .await
        .unwrap();
}
