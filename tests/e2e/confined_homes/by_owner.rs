//! The operator's way to the files of a person or a team that has been removed.

use std::fs;

use super::*;

#[tokio::test]
async fn the_operator_lists_copies_out_and_deletes_a_leavers_home() {
    let daemon = start("");
    fill(&daemon.person("ana").await, "home://", &["notes/a"]).await;
    let index = json!({ "action": "index-put", "name": "e/f", "data": "eA==", "if": "any" });
    assert_eq!(bridge(&daemon, "ana", index).await.0, 200);
    daemon.run("alcove user rm ana");

    assert_has(&daemon.run("alcovectl ls home://user:ana/"), "notes");
    daemon.run("alcovectl sync home://user:ana/ saved");
    assert_eq!(daemon.text("saved/notes/a"), "notes/a");
    daemon.run("alcovectl rm -r home://user:ana/");

    assert_eq!(daemon.run("alcovectl ls home://user:ana/"), "");
    assert!(!daemon.daemon_path("data/homes/user-ana").exists());
}

#[tokio::test]
async fn the_operator_reaches_the_folder_of_a_removed_team() {
    let daemon = start("");
    let operator = daemon.operator().await;
    fill(&operator, "home://web", &["plan"]).await;
    daemon.set_users(json!({ "users": [] }));
    operator.read("home://web/plan").await.fails(DENIED, "");

    assert_eq!(daemon.run("alcovectl cat home://team:web/plan"), "plan");
    daemon.run("alcovectl rm -r home://team:web/");

    assert!(!daemon.daemon_path("data/homes/team-web").exists());
}

#[tokio::test]
async fn no_admin_token_or_other_plugin_reaches_a_home_by_its_owner() {
    let daemon = start("");
    let operator = daemon.operator().await;
    let ana = daemon.person("ana").await;
    fill(&ana, "home://", &["a"]).await;
    let token = operator.create_token(json!({})).await.unwrap().secret;

    for token in ["ana", &token] {
        let client = daemon.person(token).await;
        client.read("home://user:ana/a").await.fails(DENIED, "");
        let call = merged(read_call("a"), json!({ "team": "user:ana" }));
        assert_eq!(bridge(&daemon, token, call).await.0, 403);
    }
    let looking = operator.read("rogue://home-team?user:ana/a");
    looking.await.fails(DENIED, "no folder of a team");
}

#[tokio::test]
async fn with_no_users_file_such_a_name_is_a_teams_unless_only_the_owner_has_files() {
    let daemon = Daemon::start(PLUGINS);
    let operator = daemon.operator().await;
    let store = daemon.daemon_path("data/homes");
    fs::create_dir_all(store.join("user-fy@example.com/home")).unwrap();
    fs::write(store.join("user-fy@example.com/home/a"), "hers").unwrap();

    let content = operator.read("home://user:fy@example.com/a").await;
    assert_eq!(content.unwrap(), "hers");

    operator.write("home://user:gil/a", "x").await.unwrap();
    assert!(store.join("team-user:gil/home/a").exists());
}
