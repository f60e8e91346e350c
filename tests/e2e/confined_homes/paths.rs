//! Single files, the way down and the index.

use super::*;

#[tokio::test]
async fn a_grant_by_path_opens_one_folder_of_a_team() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    fill(&ana, "home://web", &["docs/a", "pay/a", "work/notes/a"]).await;

    bo.write("home://web/work/notes/b", "his").await.unwrap();
    assert_eq!(bo.read("home://web@local/docs/a").await.unwrap(), "docs/a");
    let copying = bo.copy("home://web/docs/a", "home://web/work/notes/c");
    copying.await.unwrap();
    let (status, _) = bridge(&daemon, "bo", in_web(write_call("work/notes/d"))).await;
    assert_eq!(status, 200);

    let names = ana.list("home://web/work/notes").await.unwrap();
    assert_eq!(names, ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn the_bridge_refuses_what_is_out_of_reach_whether_or_not_it_exists() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    fill(&ana, "home://web", &["docs/a", "pay/a", "work/notes/a"]).await;

    for path in ["pay/a", "pay/none", "work/notes2"] {
        for call in [
            read_call(path),
            write_call(path),
            json!({ "action": "stat", "path": path }),
            json!({ "action": "mkdir", "path": path }),
            json!({ "action": "list", "folder": path }),
            json!({ "action": "delete", "path": path, "if": "any", "recursive": true }),
            transfer_call("copy", path, "work/notes/b"),
            transfer_call("copy", "work/notes/a", path),
            transfer_call("rename", path, "work/notes/b"),
            transfer_call("rename", "work/notes/a", path),
        ] {
            assert_out_of_reach(&daemon, "bo", in_web(call)).await;
        }
    }
    let from_read_only = transfer_call("rename", "docs/a", "work/notes/b");
    assert_out_of_reach(&daemon, "bo", in_web(from_read_only)).await;
    assert_out_of_reach(&daemon, "bo", write_call("work/notes/b")).await;

    let files = listed(&daemon, "ana", in_web(json!({ "folder": "" }))).await;
    assert_eq!(files, ["docs/a", "pay/a", "work/notes/a"]);
}

#[tokio::test]
async fn a_refusal_by_path_is_audited_with_the_token_and_both_ends() {
    let daemon = start("");
    let terms = json!({ "write": ["home:///in"], "name": "agent" });
    let token = token_of_ana(&daemon, terms).await;

    assert_out_of_reach(&daemon, &token, transfer_call("rename", "in/a", "out/a")).await;

    let line = daemon.wait_for_log("home:///in/a home:///out/a").await;
    assert_has(&line, "refused");
    assert_has(&line, "agent");
}

#[tokio::test]
async fn no_spelling_gets_round_a_policy() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    fill(&ana, "home://web", &["pay/a"]).await;
    deny(&daemon, "home://web/pay", &[]).await;

    for path in ["/pay/a", "pay//a", "./pay/a", "x/../pay/a", "pay/a/"] {
        let (status, _) = bridge(&daemon, "ana", in_web(read_call(path))).await;
        assert_eq!(status, 400, "{path}");
    }
    let with_slash = json!({ "action": "list", "folder": "pay/" });
    assert_out_of_reach(&daemon, "ana", in_web(with_slash)).await;
    for team in ["web", "local/web", "web@local", "", "local/"] {
        let call = merged(read_call("pay/a"), json!({ "team": team }));
        assert_out_of_reach(&daemon, "ana", call).await;
    }
}

#[tokio::test]
async fn the_way_down_lists_nothing_else_however_much_is_there() {
    let daemon = start("limits.entries = 5");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    let others = ["a", "b", "c", "d", "e", "f", "work/a"];
    fill(&ana, "home://web", &others).await;
    fill(&ana, "home://web", &["work/notes/a"]).await;

    let everything = in_web(json!({ "folder": "", "recursive": true }));
    let paths = listed(&daemon, "bo", everything).await;
    assert_eq!(paths, ["work", "work/notes", "work/notes/a"]);
    assert_eq!(bo.list("home://web@local").await.unwrap(), ["work/"]);
    assert_eq!(bo.list("home://web/work").await.unwrap(), ["notes/"]);
}

#[tokio::test]
async fn a_write_makes_the_way_down() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;

    bo.mkdir("home://web/work/notes").await.unwrap();

    assert_eq!(ana.list("home://web/work").await.unwrap(), ["notes/"]);
}

#[tokio::test]
async fn a_file_on_the_way_down_is_neither_described_nor_replaced() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    fill(&ana, "home://web", &["work"]).await;

    let stat = in_web(json!({ "action": "stat", "path": "work" }));
    let (_, entry) = bridge(&daemon, "bo", stat).await;
    assert_eq!(entry["kind"], "directory");
    assert_eq!(entry["size"], 0);
    assert_out_of_reach(&daemon, "bo", in_web(read_call("work"))).await;
    assert_out_of_reach(&daemon, "bo", in_web(write_call("work/notes/a"))).await;

    assert_eq!(ana.read("home://web/work").await.unwrap(), "work");
}

#[tokio::test]
async fn a_write_makes_no_folder_that_a_policy_forbids() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    ana.mkdir("home:///flat").await.unwrap();
    deny(&daemon, "home:///flat", &["mkdir"]).await;

    assert_eq!(bridge(&daemon, "ana", write_call("flat/a")).await.0, 200);
    assert_out_of_reach(&daemon, "ana", write_call("flat/new/a")).await;
    let into_new = transfer_call("copy", "flat/a", "flat/new/a");
    assert_out_of_reach(&daemon, "ana", into_new).await;
}

#[tokio::test]
async fn a_policy_against_reading_leaves_a_drop_box() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    ana.mkdir("home://web/drop").await.unwrap();
    deny(&daemon, "home://web/drop", &["get", "list", "resolve"]).await;

    ana.write("home://web/drop/a", "x").await.unwrap();

    // The grants of `put` and of `watch` would cover these two.
    let stat = json!({ "action": "stat", "path": "drop/a" });
    assert_out_of_reach(&daemon, "ana", in_web(stat)).await;
    let list = json!({ "action": "list", "folder": "drop" });
    assert_out_of_reach(&daemon, "ana", in_web(list)).await;
}

#[tokio::test]
async fn the_index_needs_the_whole_home_with_nothing_hidden() {
    let daemon = start("");
    let put = json!({ "action": "index-put", "name": "e/f", "data": "eA==", "if": "any" });
    let get = json!({ "action": "index-get", "name": "e/f" });
    let list = json!({ "action": "index-list", "engine": "e" });
    let delete = json!({ "action": "index-delete", "name": "e/f", "if": "any" });

    let whole = token_of_ana(&daemon, json!({ "write": ["home:///"] })).await;
    for call in [&put, &get, &list] {
        assert_eq!(bridge(&daemon, &whole, call.clone()).await.0, 200);
    }

    for terms in [
        json!({ "write": ["home:///e"] }),
        json!({ "write": ["home:///"], "hide": ["secret"] }),
    ] {
        let token = token_of_ana(&daemon, terms).await;
        for call in [&put, &get, &list, &delete] {
            assert_out_of_reach(&daemon, &token, call.clone()).await;
        }
    }
}

#[tokio::test]
async fn a_token_of_the_operator_uses_a_part_of_the_operators_home() {
    let daemon = Daemon::start(PLUGINS);
    let operator = daemon.operator().await;
    fill(&operator, "home://", &["in/a", "out/a"]).await;
    let terms = json!({ "write": ["home:///in", "home://web/in"] });
    let token = operator.create_token(terms).await.unwrap().secret;

    let files = listed(&daemon, &token, json!({ "folder": "" })).await;
    assert_eq!(files, ["in/a"]);
    assert_out_of_reach(&daemon, &token, read_call("out/a")).await;

    // With no users file this is another team, although a URI of that spelling would be `web`'s.
    let other_team = merged(write_call("in/a"), json!({ "team": "web@local" }));
    assert_out_of_reach(&daemon, &token, other_team).await;
}
