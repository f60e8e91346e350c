//! PUT, MKCOL, DELETE, COPY and MOVE.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

fn names_in(daemon: &Daemon, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(daemon.path(folder)).unwrap().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[tokio::test]
async fn a_put_says_whether_it_created_and_needs_its_folder() {
    let daemon = Daemon::start("");
    let dav = Dav::in_site(&daemon);

    dav.put("/a", "one").await.is(201);
    dav.put("/a", "two").await.is(204);
    dav.put("/missing/a", "").await.is(409);
    dav.put("", "").await.is(405).says("is a folder");
    dav.put("/a/", "lost").await.is(405).says("is a folder");
    assert_eq!(daemon.text("a"), "two");
}

#[tokio::test]
async fn a_put_past_the_quota_is_507() {
    let daemon = serve_team("limits.person_home = '10KB'");
    let ana = Dav::person(&daemon, "ana");

    let answer = ana.put("/home/a", &"x".repeat(20_000)).await;
    answer.is(507).says("limits.person_home");
}

#[tokio::test]
async fn mkcol_needs_a_parent_and_a_free_name() {
    let daemon = Daemon::start("");
    daemon.put("file", "");
    let dav = Dav::in_site(&daemon);

    dav.call("MKCOL", "/a/b").await.is(409);
    dav.call("MKCOL", "/file/b").await.is(409);
    dav.send("MKCOL", "/a", &[], "body").await.is(415);
    dav.call("MKCOL", "/a").await.is(201);
    dav.call("MKCOL", "/a").await.is(405);
    dav.call("MKCOL", "/file").await.is(405);
}

#[tokio::test]
async fn a_tree_is_copied_moved_and_deleted_in_one_call_each() {
    let daemon = Daemon::start("");
    daemon.put("a/b/c", "deep");
    daemon.put("a/d", "");
    let dav = Dav::in_site(&daemon);

    dav.transfer("COPY", "/a", "/copy", &[]).await.is(201);
    dav.transfer("MOVE", "/copy/", "/moved/", &[]).await.is(201);
    dav.call("DELETE", "/a/").await.is(204);

    assert_eq!(names_in(&daemon, ""), ["moved"]);
    assert_eq!(daemon.text("moved/b/c"), "deep");
    for operation in ["copy", "move", "delete"] {
        let series =
            format!(r#"alcove_calls_total{{scheme="file",operation="{operation}",code="0"}}"#);
        assert_eq!(daemon.metric(&series).await, Some(1.0), "{operation}");
    }
}

#[tokio::test]
async fn an_overwrite_replaces_a_folder_instead_of_merging() {
    for method in ["COPY", "MOVE"] {
        let daemon = Daemon::start("");
        daemon.put("from/new", "");
        daemon.put("in/to/old", "");
        let dav = Dav::in_site(&daemon);

        let keep = [("Overwrite", "F")];
        dav.transfer(method, "/from", "/in/to", &keep).await.is(412);
        dav.transfer(method, "/from", "/in/to", &[]).await.is(204);
        assert_eq!(names_in(&daemon, "in/to"), ["new"]);
        assert_eq!(names_in(&daemon, "in"), ["to"]);
    }
}

#[tokio::test]
async fn an_overwrite_that_fails_leaves_the_destination_as_it_was() {
    let daemon = serve_team("limits.person_home = '100KB'");
    let ana = Dav::person(&daemon, "ana");
    ana.call("MKCOL", "/home/from").await.is(201);
    ana.put("/home/from/a", &"x".repeat(60_000)).await.is(201);
    ana.call("MKCOL", "/home/to").await.is(201);
    ana.put("/home/to/old", "kept").await.is(201);

    let copied = ana.transfer("COPY", "/home/from", "/home/to", &[]).await;
    copied.is(507);
    ana.call("GET", "/home/to/old").await.says("kept");
    assert_eq!(ana.list("/home").await.len(), 3);
}

#[tokio::test]
async fn a_folder_is_not_replaced_by_what_is_in_it() {
    let daemon = Daemon::start("");
    daemon.put("a/b", "kept");
    let dav = Dav::in_site(&daemon);

    for (from, to) in [("/a/b", "/a"), ("/a", "/a/c"), ("/a", "/a/")] {
        dav.transfer("MOVE", from, to, &[]).await.is(403);
    }
    assert_eq!(daemon.text("a/b"), "kept");
}

#[tokio::test]
async fn a_link_does_not_replace_what_it_leads_into() {
    let daemon = Daemon::start("");
    daemon.put("a/b", "kept");
    let dav = Dav::in_site(&daemon);

    for (target, to) in [("a", "/a"), ("a/b", "/a/b"), ("a/b", "/a")] {
        symlink(daemon.path(target), daemon.path("link")).unwrap();
        dav.transfer("MOVE", "/link", to, &[]).await.is(403);
        assert_eq!(daemon.text("a/b"), "kept");
        fs::remove_file(daemon.path("link")).unwrap();
    }
}

#[tokio::test]
async fn somebody_who_may_not_delete_cannot_replace_a_folder() {
    let users_file = json!({
        "roles": { "mover": ["file:read", "file:move"] },
        "users": [{ "id": "ana", "roles": ["mover"] }],
    });
    let daemon = Daemon::with_users(users_file, "");
    daemon.put("from/new", "");
    daemon.put("to/old", "");
    let mut ana = Dav::in_site(&daemon);
    ana.token = "ana".to_owned();

    let moved = ana.transfer("MOVE", "/from", "/to", &[]).await;
    moved.is(403).says("file:delete");
    assert_eq!(names_in(&daemon, ""), ["from", "to"]);
    assert_eq!(names_in(&daemon, "to"), ["old"]);
}

#[tokio::test]
async fn a_copy_with_depth_zero_leaves_the_members_out() {
    let daemon = Daemon::start("");
    daemon.put("a/b", "");

    let dav = Dav::in_site(&daemon);
    let shallow = [("Depth", "0")];
    dav.transfer("COPY", "/a", "/c", &shallow).await.is(201);
    assert!(names_in(&daemon, "c").is_empty());
    dav.transfer("MOVE", "/a", "/d", &shallow).await.is(400);
}

#[tokio::test]
async fn a_destination_in_another_root_or_server_is_502() {
    let daemon = serve_team("");
    let ana = Dav::person(&daemon, "ana");
    ana.put("/home/a", "").await.is(201);

    for to in ["/home@web/a", "/file/a"] {
        ana.transfer("MOVE", "/home/a", to, &[]).await.is(502);
    }
    for url in ["http://elsewhere.invalid/dav/home/b", "/other/home/b"] {
        let headers = [("Destination", url)];
        ana.send("MOVE", "/home/a", &headers, "").await.is(502);
    }
    ana.call("GET", "/home/a").await.is(200);
}

#[tokio::test]
async fn a_change_goes_ahead_only_at_the_etag_that_it_names() {
    let daemon = Daemon::start("");
    let dav = Dav::in_site(&daemon);
    dav.put("/a", "").await.is(201);
    let etag = dav.call("HEAD", "/a").await.header("etag").to_owned();

    for stale in [("If-Match", "\"old\""), ("If", "([\"old\"])")] {
        dav.send("PUT", "/a", &[stale], "").await.is(412);
        dav.send("DELETE", "/a", &[stale], "").await.is(412);
        dav.transfer("MOVE", "/a", "/b", &[stale]).await.is(412);
    }
    let current = [("If-Match", etag.as_str())];
    dav.send("DELETE", "/a", &current, "").await.is(204);
}

#[tokio::test]
async fn a_malformed_condition_is_refused_and_not_ignored() {
    let daemon = Daemon::start("");
    daemon.put("a", "");
    let dav = Dav::in_site(&daemon);

    for header in [
        ("If", "(<a:b"),
        ("If", "([\"])"),
        ("If", "x"),
        ("If-Match", "\""),
    ] {
        let answer = dav.send("DELETE", "/a", &[header], "").await;
        answer.is(400).says("malformed");
    }
    assert!(daemon.has("a"));
}
