//! A copy, a move or a delete of a tree neither reveals, relocates nor destroys what is hidden.

use super::*;

#[tokio::test]
async fn a_copy_leaves_out_what_is_hidden_at_its_real_path() {
    let Confined { daemon, client, .. } = Confined::agent(&["**/.env", "app/keys"]).await;
    daemon.put("repo/app/src/main", "main");
    daemon.put("repo/app/src/.env", SECRET);
    daemon.put("repo/app/keys/a", SECRET);
    daemon.link("repo/link", "app");

    for source in ["app", "link"] {
        let copy = format!("repo/copy-of-{source}");
        let source = daemon.uri(&format!("repo/{source}"));
        client.copy(&source, &daemon.uri(&copy)).await.unwrap();

        assert_eq!(daemon.text(&format!("{copy}/src/main")), "main");
        assert_eq!(tree_of(&daemon.path(&copy)).len(), 3);
    }
}

#[tokio::test]
async fn a_tree_is_refused_whole_if_a_member_would_land_on_a_hidden_name() {
    let Confined { daemon, client, .. } = Confined::agent(&["app/hooks"]).await;
    daemon.put("repo/new/a", "");
    daemon.put("repo/new/hooks/run", "");
    daemon.link("repo/here", ".");
    let before = tree_of(&daemon.path("repo"));

    let source = daemon.uri("repo/new");
    for destination in ["repo/app", "repo/here/app"] {
        let destination = daemon.uri(destination);
        client
            .copy(&source, &destination)
            .await
            .fails(DENIED, REFUSAL);
        client
            .rename(&source, &destination)
            .await
            .fails(DENIED, REFUSAL);
    }
    assert_eq!(tree_of(&daemon.path("repo")), before);
}

#[tokio::test]
async fn a_tree_that_holds_something_hidden_is_neither_moved_nor_deleted() {
    let Confined { daemon, client, .. } = Confined::agent(&["app/deep/key"]).await;
    daemon.put("repo/app/a", "");
    daemon.put("repo/app/deep/key", SECRET);
    daemon.put("repo/empty/f", "");
    daemon.link("repo/here", ".");
    let before = tree_of(&daemon.path("repo"));

    for tree in ["repo/app", "repo/app/deep", "repo/here/app"] {
        let tree = daemon.uri(tree);
        let moved = client.rename(&tree, &daemon.uri("repo/moved")).await;
        moved.fails(DENIED, REFUSAL);
        client.delete(&tree, true).await.fails(DENIED, REFUSAL);
        let replaced = client.rename(&daemon.uri("repo/empty"), &tree).await;
        assert_eq!(replaced.code(), DENIED);
    }
    assert_eq!(tree_of(&daemon.path("repo")), before);
}

#[tokio::test]
async fn a_tree_that_holds_nothing_hidden_is_moved_and_deleted() {
    let Confined { daemon, client, .. } = Confined::agent(&["**/.env"]).await;
    daemon.put("repo/a/b/f", "f");
    daemon.link("repo/a/out", "../../outside");
    let moved = daemon.uri("repo/moved");

    client.rename(&daemon.uri("repo/a"), &moved).await.unwrap();
    assert_eq!(daemon.text("repo/moved/b/f"), "f");
    client.delete(&moved, true).await.unwrap();

    assert!(!daemon.has("repo/moved"));
    assert_eq!(daemon.text("outside/secret"), SECRET);
}

#[tokio::test]
async fn a_copy_does_not_write_through_a_link_in_its_destination() {
    let Confined { daemon, client, .. } = Confined::by(Bound::Token).await;
    daemon.put("repo/new/d/secret", "changed");
    daemon.put("repo/old/f", "");
    daemon.link("repo/old/d", "../../outside");

    let result = client
        .copy(&daemon.uri("repo/new"), &daemon.uri("repo/old"))
        .await;

    result.fails(DENIED, "in the way");
    assert_eq!(daemon.text("outside/secret"), SECRET);
}

#[tokio::test]
async fn a_move_to_another_filesystem_is_judged_as_any_other() {
    let prelude = "mkdir repo/small && mount -t tmpfs none repo/small";
    let daemon = site_with_repo().serve_unshared(UNSHARE_MOUNTS, prelude);
    let Confined { daemon, client, .. } = Confined::hiding(daemon, &["d/key"]).await;
    daemon.put("repo/d/f", "f");
    daemon.put("repo/d/key", SECRET);
    let source = daemon.uri("repo/d");
    let small = daemon.uri("repo/small");
    let destination = format!("{small}/d");

    client
        .rename(&source, &destination)
        .await
        .fails(DENIED, REFUSAL);
    assert!(client.list(&small).await.unwrap().is_empty());

    fs::remove_file(daemon.path("repo/d/key")).unwrap();
    client.rename(&source, &destination).await.unwrap();
    assert_eq!(client.list(&destination).await.unwrap(), ["f"]);
}

#[tokio::test]
async fn what_may_only_be_written_is_not_brought_to_where_it_can_be_read() {
    let site = site_with_repo();
    let grants = [("*", "repo"), ("write", "outside"), ("read", "outside/a/b")];
    let Confined { daemon, client, .. } = Confined::with_grants(&site, &grants).await;
    daemon.put("outside/x/b/secret", SECRET);
    let through_link = daemon.link("repo/link", "../outside") + "/secret";
    let before = tree_of(&daemon.path(""));

    for (source, destination) in [
        (through_link, daemon.uri("repo/taken")),
        (daemon.uri("outside/x"), daemon.uri("outside/a")),
    ] {
        client
            .copy(&source, &destination)
            .await
            .fails(DENIED, REFUSAL);
        client
            .rename(&source, &destination)
            .await
            .fails(DENIED, REFUSAL);
    }
    assert_eq!(tree_of(&daemon.path("")), before);
}
