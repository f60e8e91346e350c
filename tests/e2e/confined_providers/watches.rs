//! What a watch on `mem:` tells a reader with rules by path.

use super::*;

#[tokio::test]
async fn each_subscriber_is_told_only_of_their_own_reach() {
    let daemon = Daemon::start(MEM);
    let operator = daemon.operator().await;
    fill(&operator, &["work/f"]).await;
    let agent = agent_in_work(&daemon, "mem").await;
    let mut operators = operator.watch("mem:///work").await;
    let mut agents = agent.subscribe(&operators.channel()).await.unwrap();

    fill(&operator, &["work/.env", "work/last"]).await;

    assert_eq!(agents.until(&["added last"]).await, ["added last"]);
    operators.until(&["added .env", "added last"]).await;
    let wider = operator.create_watch("mem:///", json!({})).await.unwrap();
    refusal(agent.subscribe(&wider).await);
}

#[tokio::test]
async fn a_new_policy_binds_the_next_batch() {
    let daemon = Daemon::with_users(ana_with(&["mem:read"]), MEM_AND_POLICIES);
    let operator = daemon.operator().await;
    let ana = daemon.person("ana").await;
    let mut watch = ana.watch("mem:///").await;

    deny(&operator, json!({ "uri": ["mem:///secret"] })).await;
    fill(&operator, &["secret", "last"]).await;

    assert_eq!(watch.until(&["added last"]).await, ["added last"]);
}

#[tokio::test]
async fn a_replay_holds_nothing_that_the_reader_has_lost_since() {
    let daemon = Daemon::with_users(ana_with(&["mem:read"]), MEM_AND_POLICIES);
    let operator = daemon.operator().await;
    let _first_connection = Client::named(&daemon.url("ana"), "laptop").await;
    let ana = daemon.person("ana").await;
    let mut watch = ana.watch("mem:///").await;
    let params = json!({
        "clientId": "laptop",
        "lastSeenServerSeq": watch.seq,
        "subscriptions": [watch.channel()],
    });
    fill(&operator, &["secret"]).await;
    watch.until(&["added secret"]).await;

    deny(&operator, json!({ "uri": ["mem:///secret"] })).await;
    let mut reconnected = RawClient::open(&daemon.url("ana")).await;
    let answer = reconnected.call("reconnect", params).await;

    assert!(answer["result"].is_object(), "{answer}");
    assert!(!answer.to_string().contains("secret"), "{answer}");
    let rescan = reconnected.next().await.unwrap();
    let items = &rescan["params"]["action"]["changes"]["items"];
    assert_eq!(*items, json!([{ "uri": "mem:///", "type": "updated" }]));
}
