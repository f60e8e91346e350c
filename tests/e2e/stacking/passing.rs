//! Ranges, streams and watches pass through a stack.

use futures_util::StreamExt;

use super::*;

#[tokio::test]
async fn content_too_large_for_any_guest_passes_through_two_views() {
    let lower = writable_view("lower", "file://$WORK") + "limits.memory = '16MiB'\n";
    let upper = writable_view("upper", "lower:///") + "limits.memory = '16MiB'\n";
    let daemon = Daemon::start(&format!("limits.resource = '1MiB'\n{lower}{upper}"));
    let token = daemon.token();
    let content = pattern(40 << 20);

    let put = daemon.content("PUT", &token, "upper:///big");
    let status = put.body(content.clone()).send().await.unwrap().status();
    assert!(status.is_success(), "{status}");
    assert!(std::fs::read(daemon.path("big")).unwrap() == content);

    let get = || daemon.content("GET", &token, "upper:///big");
    assert!(get().send().await.unwrap().bytes().await.unwrap() == content);
    let ranged = get().header("range", "bytes=30000000-30000004");
    let part = ranged.send().await.unwrap().bytes().await.unwrap();
    assert_eq!(part, content[30_000_000..30_000_005]);
}

#[tokio::test]
async fn a_condition_passes_through() {
    let daemon = Daemon::start(&format!("{MEM}{}", writable_view("view", "mem:///")));
    let client = daemon.operator().await;
    client.write("view:///f", "one").await.unwrap();
    let stale = client.resolve("view:///f").await.unwrap()["etag"].take();

    client.write("mem:///f", "two").await.unwrap();

    let refused = client.write_with("view:///f", "lost", json!({ "ifMatch": stale }));
    assert_eq!(refused.await.code(), CONFLICT);
    assert_eq!(client.read("mem:///f").await.unwrap(), "two");
}

#[tokio::test]
async fn a_download_ends_when_the_caller_loses_what_is_behind_it() {
    let site = Site::new();
    site.put("big", pattern(100 << 20));
    site.set_users(people(&["view:read", "file:read"], &[]));
    let view = writable_view("view", "file://$WORK");
    let daemon = site
        .configure(&format!("users = 'users.json'\n{view}"))
        .serve(&[]);
    let response = daemon.content("GET", "ana", "view:///big").send().await;
    let mut body = response.unwrap().bytes_stream();
    body.next().await.unwrap().unwrap();

    site.set_users(people(&["view:read"], &[]));

    eventually("it is cut off", async || {
        body.next().await.expect("it ran to its end").is_err()
    })
    .await;
}

#[tokio::test]
async fn a_watch_hears_of_changes_two_providers_down_and_not_of_hidden_ones() {
    let lower = writable_view("lower", "file://$WORK");
    let daemon = Daemon::start(&(lower + &writable_view("upper", "lower:///")));
    let operator = daemon.operator().await;
    let roots = ["upper://", "lower://", &daemon.uri("")];
    let row = json!({ "read": roots, "hide": ["*.key"] });
    let token = operator.create_token(row).await.unwrap();
    let agent = daemon.person(&token.secret).await;
    let mut watch = agent.watch("upper:///").await;

    daemon.put("a.key", "");
    daemon.put("note", "");
    let mut changes = watch.until(&["added note"]).await;
    std::fs::remove_file(daemon.path("note")).unwrap();
    changes.extend(watch.until(&["deleted note"]).await);

    assert!(!changes.concat().contains("key"), "{changes:?}");
}

#[tokio::test]
async fn each_reader_of_a_watch_follows_their_own_home() {
    let config = format!("{HOME}{}", writable_view("view", "home:///"));
    let daemon = Daemon::with_users(people(&["*:*"], &["*:*"]), &config);
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let mut anas_watch = ana.watch("view:///").await;
    let mut bos_watch = bo.subscribe(&anas_watch.channel()).await.unwrap();

    ana.write("home:///hers", "").await.unwrap();
    anas_watch.until(&["added hers"]).await;
    bo.write("view:///his", "").await.unwrap();

    let changes = bos_watch.until(&["added his"]).await;
    assert!(!changes.concat().contains("hers"), "{changes:?}");
}

#[tokio::test]
async fn a_watch_that_ends_releases_the_one_behind_it() {
    let config = writable_view("view", "file://$WORK") + &snoop_granted("{ uri = 'file:' }");
    let daemon = Daemon::start(&config);
    let client = daemon.operator().await;
    let outside_poll = snoop("snoop://watch", &[("uri", &daemon.uri(""))]);
    client.read(&outside_poll).await.fails(INVALID, "`poll`");

    let watch = client.watch("view:///").await;
    assert!(daemon.kernel_watches() > 0);
    client.ahp.unsubscribe(watch.channel()).await.unwrap();

    eventually("none is left", async || daemon.kernel_watches() == 0).await;
}

#[tokio::test]
async fn a_watch_reports_its_root_when_the_provider_behind_it_goes() {
    let daemon = Daemon::start(&format!("{MEM}{}", writable_view("view", "mem:///")));
    let client = daemon.operator().await;
    let mut watch = client.watch("view:///").await;

    daemon.run("alcove provider remove mem");

    watch.until(&["updated ."]).await;
}
