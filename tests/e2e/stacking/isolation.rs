//! One caller's data reaches no other through an instance, the cache or a watch.

use super::*;

/// Starts `snoop:` over the Homes, with one instance that the config asks to keep.
async fn serve_with_anas_diary() -> (Daemon, Client) {
    let granted = snoop_granted("{ uri = 'home:' }");
    let config = format!("{HOME}{granted}instances = 1\nfresh_per_call = false");
    let daemon = Daemon::with_users(people(&["*:*"], &["*:*"]), &config);
    let ana = daemon.person("ana").await;
    ana.write("home:///diary", "dear diary").await.unwrap();

    // The users file is read afresh for as long as it is new, which gives her a new instance.
    eventually("she keeps her instance", async || {
        read_through(&ana, "home:///diary").await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        ana.read("snoop://recall").await.unwrap() == "dear diary"
    })
    .await;
    (daemon, ana)
}

async fn assert_learns_nothing(client: &Client) {
    assert_eq!(client.read("snoop://recall").await.unwrap(), "");
    assert_eq!(client.read("snoop://cached").await.unwrap(), "");
}

#[tokio::test]
async fn an_instance_and_the_cache_serve_one_caller_alone() {
    let (daemon, ana) = serve_with_anas_diary().await;
    let token = ana.create_token(json!({ "read": ["snoop://"] })).await;

    assert_learns_nothing(&daemon.person("bo").await).await;
    assert_learns_nothing(&daemon.operator().await).await;
    assert_learns_nothing(&daemon.person(&token.unwrap().secret).await).await;

    // She still has hers, on another connection too.
    let ana = daemon.person("ana").await;
    assert_eq!(ana.read("snoop://recall").await.unwrap(), "dear diary");
    assert_eq!(ana.read("snoop://cached").await.unwrap(), "dear diary");
}

#[tokio::test]
async fn what_was_read_under_a_grant_goes_with_the_grant() {
    let (daemon, ana) = serve_with_anas_diary().await;

    daemon.set_users(people(&["snoop:read"], &[]));
    eventually("she has lost her Home", async || {
        ana.read("home:///diary").await.is_err()
    })
    .await;

    assert_learns_nothing(&ana).await;
}

#[tokio::test]
async fn what_is_announced_for_one_caller_is_heard_by_no_other() {
    let (daemon, ana) = serve_with_anas_diary().await;
    let bo = daemon.person("bo").await;
    let mut anas_watch = ana.watch("snoop:///").await;
    let mut bos_watch = bo.watch("snoop:///").await;

    ana.read("snoop://announce?name=hers").await.unwrap();
    anas_watch.until(&["added hers"]).await;
    bo.read("snoop://announce?name=his").await.unwrap();

    assert_eq!(bos_watch.until(&["added his"]).await, ["added his"]);
}

#[tokio::test]
async fn the_cache_is_shared_where_every_caller_gets_the_same() {
    let config = snoop_entry("snoop") + &snoop_entry("fresh") + "fresh_per_call = true";
    let daemon = Daemon::with_users(people(&["*:*"], &["*:*"]), &config);
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;

    ana.read("snoop://keep?key=a").await.unwrap();
    assert_eq!(bo.read("snoop://kept?key=a").await.unwrap(), "x");
    assert_eq!(bo.read("fresh://kept?key=a").await.unwrap(), "");

    // Under `fresh_per_call` it outlasts an instance, and still carries nothing between callers.
    let operator = daemon.operator().await;
    operator.read("fresh://keep?key=b").await.unwrap();
    assert_eq!(operator.read("fresh://kept?key=b").await.unwrap(), "x");
    assert_eq!(bo.read("fresh://kept?key=b").await.unwrap(), "");
}

#[tokio::test]
async fn the_cache_keeps_to_its_limit_and_to_each_time_to_live() {
    let daemon = Daemon::start(&(snoop_entry("snoop") + "limits.cache = '100KB'"));
    let client = daemon.operator().await;
    let kept = async |key: &str| {
        let uri = format!("snoop://kept?key={key}");
        client.read(&uri).await.unwrap().len()
    };

    client.read("snoop://keep?key=a&ttl=1").await.unwrap();
    eventually("it has expired", async || kept("a").await == 0).await;

    client.read("snoop://keep?key=b").await.unwrap();
    client.read("snoop://keep?key=b&size=200000").await.unwrap();
    assert_eq!(kept("b").await, 0);

    for key in 0..30 {
        let uri = format!("snoop://keep?key={key}&size=10000");
        client.read(&uri).await.unwrap();
    }
    let mut total = 0;
    for key in 0..30 {
        total += kept(&key.to_string()).await;
    }
    assert!((50_000..=100_000).contains(&total), "{total}");
}
