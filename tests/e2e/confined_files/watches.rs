//! A watch tells of nothing that is out of reach, wherever its root comes to lead.

use super::*;

#[tokio::test]
async fn a_watch_through_a_link_is_filtered_by_real_paths() {
    let Confined { daemon, client, .. } = Confined::agent(&["config/key*"]).await;
    daemon.put("repo/config/key-old", SECRET);
    let mut watch = client.watch(&daemon.link("repo/link", "config")).await;

    daemon.put("repo/config/key-new", SECRET);
    daemon.put("repo/config/keys/a", SECRET);
    fs::remove_file(daemon.path("repo/config/key-old")).unwrap();
    daemon.put("repo/config/plain", "");

    let changes = watch.until(&["added plain"]).await;
    assert!(
        changes.iter().all(|it| it.ends_with("plain")),
        "{changes:?}"
    );
}

#[tokio::test]
async fn a_root_that_leads_out_of_reach_is_deleted_until_it_comes_back() {
    for bound in BOUNDS {
        let Confined { daemon, client, .. } = Confined::by(bound).await;
        daemon.put("repo/d/f", "");
        let mut watch = client.watch(&daemon.uri("repo/d")).await;

        fs::rename(daemon.path("repo/d"), daemon.path("outside/d")).unwrap();
        daemon.put("outside/d/secret-1", "");
        daemon.link("repo/d", "../outside/d");
        let mut changes = watch.until(&["deleted ."]).await;

        daemon.put("outside/d/secret-2", "");
        fs::remove_file(daemon.path("repo/d")).unwrap();
        daemon.put("repo/d/back", "");
        changes.extend(watch.until(&["added back"]).await);
        assert!(!changes.concat().contains("secret"), "{changes:?}");
    }
}

#[tokio::test]
async fn a_folder_that_is_moved_out_of_reach_tells_nothing_more() {
    let Confined { daemon, client, .. } = Confined::by(Bound::Token).await;
    daemon.put("repo/d/e/f", "");
    let mut watch = client.watch(&daemon.uri("repo")).await;

    fs::rename(daemon.path("repo/d"), daemon.path("outside/d")).unwrap();
    for index in 0..20 {
        daemon.put(&format!("outside/d/e/secret-{index}"), "");
    }
    daemon.put("repo/last", "");

    let changes = watch.until(&["deleted d", "added last"]).await;
    assert!(!changes.concat().contains("secret"), "{changes:?}");
}

#[tokio::test]
async fn a_hidden_tree_costs_none_of_the_kernels_watches() {
    let Confined { daemon, client, .. } = Confined::agent(&["private"]).await;
    for index in 0..100 {
        daemon.put(&format!("repo/private/{index}/f"), "");
    }

    client.watch(&daemon.uri("repo")).await;

    assert!((1..20).contains(&daemon.kernel_watches()));
}

#[tokio::test]
async fn a_write_through_a_hard_link_out_of_reach_tells_nothing() {
    let Confined { daemon, client, .. } = Confined::by(Bound::Token).await;
    fs::hard_link(daemon.path("repo/readme"), daemon.path("outside/twin")).unwrap();
    let mut of_file = client.watch(&daemon.uri("repo/readme")).await;
    let mut of_folder = client.watch(&daemon.uri("repo")).await;

    daemon.put("outside/twin", "changed");
    daemon.put("repo/last", "");
    let changes = of_folder.until(&["added last"]).await;
    fs::remove_file(daemon.path("repo/readme")).unwrap();

    assert!(!changes.concat().contains("readme"), "{changes:?}");
    assert_eq!(of_file.batch().await, ["deleted ."]);
}

#[tokio::test]
async fn a_watch_through_a_link_follows_a_change_of_grants() {
    let site = site_with_repo();
    let grants = [("*", "repo"), ("*", "outside")];
    let Confined { daemon, client, .. } = Confined::with_grants(&site, &grants).await;
    let link = daemon.link("repo/link", "../outside");
    let mut through_link = client.watch(&link).await;

    set_grants(&site, &[("*", "repo")]);
    let is_refused = async || client.list(&link).await.is_err();
    eventually("the grant has gone", is_refused).await;
    daemon.put("outside/secret-2", "");
    fs::remove_file(daemon.path("repo/link")).unwrap();

    assert_eq!(through_link.batch().await, ["deleted ."]);
}
