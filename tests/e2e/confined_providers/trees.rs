//! Moves, copies and recursive deletes on `mem:`.

use super::*;

/// Starts a daemon with these files, and returns it with its operator and an agent in `work`.
async fn start(paths: &[&str]) -> (Daemon, Client, Client) {
    let daemon = Daemon::start(MEM);
    let operator = daemon.operator().await;
    fill(&operator, paths).await;
    let agent = agent_in_work(&daemon, "mem").await;
    (daemon, operator, agent)
}

#[tokio::test]
async fn a_transfer_needs_the_right_at_both_ends() {
    let daemon = Daemon::with_users(ana_with(&["mem:read:/r", "mem:*:/w"]), MEM);
    fill(&daemon.operator().await, &["r/f", "w/f", "out/f"]).await;
    let ana = daemon.person("ana").await;

    ana.copy("mem:///r", "mem:///w/r").await.unwrap();
    assert_eq!(ana.read("mem:///w/r/f").await.unwrap(), "r/f");

    refusal(ana.rename("mem:///r/f", "mem:///w/g").await);
    refusal(ana.copy("mem:///out/f", "mem:///w/g").await);
    refusal(ana.copy("mem:///w/f", "mem:///r/g").await);
    refusal(ana.rename("mem:///w/f", "mem:///out/g").await);
}

#[tokio::test]
async fn a_tree_that_holds_something_hidden_is_neither_moved_nor_deleted() {
    let (_daemon, operator, agent) = start(&["work/d/a", "work/d/deep/.env"]).await;

    let of_delete = refusal(agent.delete("mem:///work/d", true).await);
    let of_move = refusal(agent.rename("mem:///work/d", "mem:///work/e").await);

    assert!(!(of_delete + &of_move).contains("deep"));
    assert_eq!(operator.list("mem:///work").await.unwrap(), ["d/"]);
    assert_eq!(
        operator.list("mem:///work/d").await.unwrap(),
        ["deep/", "a"]
    );
}

#[tokio::test]
async fn a_tree_that_holds_nothing_hidden_is_moved_and_deleted() {
    let (_daemon, operator, agent) = start(&["work/d/deep/a", "work/.env"]).await;

    agent
        .rename("mem:///work/d", "mem:///work/e")
        .await
        .unwrap();
    agent.read("mem:///work/e/deep/a").await.unwrap();
    agent.delete("mem:///work/e", true).await.unwrap();

    assert_eq!(operator.list("mem:///work").await.unwrap(), [".env"]);
}

#[tokio::test]
async fn a_copy_leaves_out_what_is_hidden() {
    let files = [
        "work/d/a",
        "work/d/whole/b",
        "work/d/part/c",
        "work/d/part/.env",
    ];
    let (_daemon, operator, agent) = start(&files).await;

    agent.copy("mem:///work/d", "mem:///work/e").await.unwrap();

    let list = async |path: &str| operator.list(&format!("mem:///work/{path}")).await.unwrap();
    assert_eq!(list("e").await, ["part/", "whole/", "a"]);
    assert_eq!(list("e/whole").await, ["b"]);
    assert_eq!(list("e/part").await, ["c"]);
}

#[tokio::test]
async fn a_copy_in_parts_is_refused_as_a_whole_one_would_be() {
    let (_daemon, operator, agent) = start(&["work/d/.env", "work/taken/f"]).await;
    let copy_to = async |destination: &str| {
        let params =
            json!({ "source": "mem:///work/d", "destination": destination, "failIfExists": true });
        agent.call("resourceCopy", params).await.code()
    };

    assert_eq!(copy_to("mem:///work/taken").await, EXISTS);
    assert_eq!(copy_to("mem:///work/missing/e").await, NOT_FOUND);
    assert_eq!(copy_to("mem:///work/d/e").await, INVALID);
    assert_eq!(
        operator.list("mem:///work").await.unwrap(),
        ["d/", "taken/"]
    );
}

#[tokio::test]
async fn a_copy_that_would_make_a_hidden_name_changes_nothing() {
    let daemon = Daemon::start(MEM);
    let operator = daemon.operator().await;
    fill(&operator, &["work/d/a", "work/d/key"]).await;
    let terms = json!({ "write": ["mem:///work"], "hide": ["live/key"] });
    let agent = daemon.narrowed(&operator, terms).await;

    refusal(agent.copy("mem:///work/d", "mem:///work/live").await);

    assert_eq!(operator.list("mem:///work").await.unwrap(), ["d/"]);
}

#[tokio::test]
async fn a_tree_is_walked_only_where_a_rule_needs_it_and_within_the_limit() {
    let daemon = Daemon::start(&format!("{MEM}\nlimits.entries = 3"));
    let operator = daemon.operator().await;
    fill(&operator, &["work/d/a/1", "work/d/a/2", "work/d/b/1"]).await;
    let hiding = agent_in_work(&daemon, "mem").await;
    let terms = json!({ "write": ["mem:///work"] });
    let plain = daemon.narrowed(&operator, terms).await;

    let result = hiding.delete("mem:///work/d", true).await;
    result.fails(FAILED, "limits.entries");
    plain.delete("mem:///work/d", true).await.unwrap();
}
