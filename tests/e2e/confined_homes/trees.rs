//! Moves, copies and deletes of trees that may hold something out of reach.

use super::*;

const TREE: [&str; 3] = ["app/.env", "app/keys/.env", "app/src/main"];

/// Starts a daemon with [`TREE`] in Ana's Home, and connects with a token that hides `glob`.
async fn start_hiding(glob: &str, extra_config: &str) -> (Daemon, Client) {
    let daemon = start(extra_config);
    fill(&daemon.person("ana").await, "home://", &TREE).await;
    let token = token_of_ana(&daemon, json!({ "hide": [glob] })).await;
    let agent = daemon.person(&token).await;
    (daemon, agent)
}

#[tokio::test]
async fn a_copy_leaves_out_what_is_hidden_and_keeps_its_folder() {
    let (daemon, agent) = start_hiding("**/.env", "").await;
    // No marker keeps this folder, since only the write of its file made it.
    bridge(&daemon, "ana", write_call("app/implied/.env")).await;

    agent.copy("home:///app", "home:///copy").await.unwrap();

    assert_eq!(files_of_ana(&daemon, "copy").await, ["copy/src/main"]);
    for top in ["home:///app", "home:///copy"] {
        let names = agent.list(top).await.unwrap();
        assert_eq!(names, ["implied/", "keys/", "src/"]);
    }
}

#[tokio::test]
async fn a_tree_that_holds_something_hidden_is_neither_moved_nor_deleted() {
    let (daemon, agent) = start_hiding("**/.env", "").await;

    let moving = agent.rename("home:///app", "home:///moved");
    moving.await.fails(DENIED, "may not home:move here");
    let deleting = agent.delete("home:///app", true);
    deleting.await.fails(DENIED, "may not home:delete here");

    assert_eq!(files_of_ana(&daemon, "").await, TREE);
}

/// The glob also matches the name of the marker that keeps each folder in the store.
#[tokio::test]
async fn a_tree_that_holds_nothing_hidden_is_moved_and_deleted() {
    let (daemon, agent) = start_hiding("**/.*", "").await;

    let moving = agent.rename("home:///app/src", "home:///src");
    moving.await.unwrap();
    assert_eq!(agent.read("home:///src/main").await.unwrap(), TREE[2]);
    agent.delete("home:///src", true).await.unwrap();

    assert_eq!(files_of_ana(&daemon, "").await, TREE[..2]);
}

#[tokio::test]
async fn an_empty_folder_that_is_hidden_keeps_its_parent_in_place() {
    let (daemon, agent) = start_hiding("**/.git", "").await;
    let ana = daemon.person("ana").await;
    ana.mkdir("home:///app/src/.git").await.unwrap();

    agent.delete("home:///app", true).await.fails(DENIED, "");

    assert_eq!(
        ana.list("home:///app/src").await.unwrap(),
        [".git/", "main"]
    );
}

#[tokio::test]
async fn no_member_is_placed_at_a_hidden_name() {
    let (daemon, agent) = start_hiding("live/src/main", "").await;

    let copying = agent.copy("home:///app", "home:///live");
    copying.await.fails(DENIED, "may not home:copy here");
    let moving = agent.rename("home:///app", "home:///live");
    moving.await.fails(DENIED, "may not home:move here");

    assert_eq!(agent.list("home:///").await.unwrap(), ["app/"]);
    assert_eq!(files_of_ana(&daemon, "").await, TREE);
}

#[tokio::test]
async fn no_transfer_replaces_a_file_that_a_policy_keeps() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    fill(&ana, "home://", &["kept/a", "new/a"]).await;
    deny(&daemon, "home:///kept", &["delete"]).await;

    for call in [
        transfer_call("copy", "new", "kept"),
        transfer_call("copy", "new/a", "kept/a"),
        transfer_call("rename", "new/a", "kept/a"),
    ] {
        assert_out_of_reach(&daemon, "ana", call).await;
    }

    assert_eq!(ana.read("home:///kept/a").await.unwrap(), "kept/a");
    ana.copy("home:///new", "home:///kept/b").await.unwrap();
}

#[tokio::test]
async fn what_is_hidden_does_not_count_against_a_limit() {
    let (daemon, agent) = start_hiding("**/*.log", "limits.entries = 8").await;
    let ana = daemon.person("ana").await;
    for index in 0..10 {
        let uri = format!("home:///app/{index}.log");
        ana.write(&uri, "").await.unwrap();
    }
    ana.list("home:///app")
        .await
        .fails(FAILED, "limits.entries");

    let names = agent.list("home:///app").await.unwrap();
    assert_eq!(names, ["keys/", "src/", ".env"]);
    agent.copy("home:///app", "home:///copy").await.unwrap();
}
