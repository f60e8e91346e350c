//! LOCK and UNLOCK, and what a lock forbids.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::*;

/// Returns the value of an `If` that submits `token` for the request's own resource.
fn submitting(token: &str) -> String {
    format!("({token})")
}

#[tokio::test]
async fn a_new_name_is_locked_written_in_chunks_and_unlocked_as_finder_does() {
    let daemon = serve_team("");
    let ana = Dav::person(&daemon, "ana");
    let locked = ana.send("LOCK", "/home/a", &[], LOCK_INFO).await.is(201);
    let token = locked.header("lock-token");
    assert_eq!(ana.call("GET", "/home/a").await.is(200).text, "");

    let condition = submitting(token);
    let headers = [
        ("If", condition.as_str()),
        ("Transfer-Encoding", "chunked"),
        ("X-Expected-Entity-Length", "5"),
    ];
    ana.send("PUT", "/home/a", &headers, "hello").await.is(204);
    let unlock = [("Lock-Token", token)];
    ana.send("UNLOCK", "/home/a", &unlock, "").await.is(204);

    assert_eq!(ana.call("GET", "/home/a").await.text, "hello");
    ana.put("/home/a", "free").await.is(204);
}

#[tokio::test]
async fn a_lock_forbids_every_change_without_its_token() {
    let daemon = Daemon::start("");
    daemon.put("folder/a", "kept");
    daemon.put("other", "");
    let dav = Dav::in_site(&daemon);
    dav.lock("/folder/a").await;

    dav.put("/folder/a", "").await.is(423);
    dav.call("DELETE", "/folder").await.is(423);
    dav.transfer("MOVE", "/folder", "/new", &[]).await.is(423);
    dav.transfer("COPY", "/other", "/folder/a", &[])
        .await
        .is(423);
    dav.transfer("COPY", "/other", "/folder", &[]).await.is(423);
    dav.send("LOCK", "/folder", &[], LOCK_INFO).await.is(423);
    dav.transfer("COPY", "/folder/a", "/new", &[]).await.is(201);
    assert_eq!(daemon.text("folder/a"), "kept");
}

#[tokio::test]
async fn a_lock_on_a_folder_alone_guards_its_names_and_not_their_content() {
    let daemon = Daemon::start("");
    daemon.put("old", "");
    let dav = Dav::in_site(&daemon);
    let shallow = [("Depth", "0")];
    dav.send("LOCK", "/", &shallow, LOCK_INFO).await.is(200);

    dav.put("/old", "changed").await.is(204);
    dav.put("/new", "").await.is(423);
    dav.call("MKCOL", "/new").await.is(423);
    dav.send("LOCK", "/new", &[], LOCK_INFO).await.is(423);
    dav.call("DELETE", "/old").await.is(423);
}

#[tokio::test]
async fn a_lock_is_on_the_resource_and_not_on_its_path() {
    let daemon = serve_team("");
    let ana = Dav::person(&daemon, "ana");
    let bo = Dav::person(&daemon, "bo");
    ana.lock("/home/a").await;
    ana.lock("/home@web/a").await;

    bo.put("/home/a", "").await.is(201);
    bo.put("/home@web/a", "").await.is(423);
    bo.put("/home@web@local/a", "").await.is(423);
}

#[tokio::test]
async fn homes_are_locked_apart_where_their_provider_has_one_instance() {
    let people = ["ana", "bo"].map(|id| json!({ "id": id, "roles": ["admin"] }));
    let config = "plugins = [{ source = 'builtin:home', allow.caller_home = true, instances = 1 }]";
    let daemon = Daemon::with_users(json!({ "users": people }), config);

    Dav::person(&daemon, "ana").lock("/home/a").await;
    Dav::person(&daemon, "bo").put("/home/a", "").await.is(201);
}

#[tokio::test]
async fn a_token_is_of_no_use_to_another_person() {
    let daemon = serve_team("");
    let token = Dav::person(&daemon, "ana").lock("/home@web/a").await;
    let bo = Dav::person(&daemon, "bo");
    let send = async |method, header| bo.send(method, "/home@web/a", &[header], "").await;

    let condition = submitting(&token);
    send("PUT", ("If", &condition)).await.is(412);
    send("LOCK", ("If", &condition)).await.is(412);
    send("UNLOCK", ("Lock-Token", &token)).await.is(409);
    let always_true = format!("({token}) (Not <DAV:no-lock>)");
    send("PUT", ("If", &always_true)).await.is(423);
}

#[tokio::test]
async fn a_teammate_sees_who_holds_a_lock_but_not_its_token() {
    let daemon = serve_team("");
    let ana = Dav::person(&daemon, "ana");
    let token = ana.lock("/home@web/a").await;
    let token = token.trim_matches(['<', '>']);

    let seen = Dav::person(&daemon, "cy")
        .propfind("/home@web", "1", "")
        .await;
    assert_eq!(seen.texts("owner"), ["Ana's laptop"]);
    assert!(!seen.text.contains(token));
    ana.propfind("/home@web/a", "0", "").await.says(token);
}

#[tokio::test]
async fn somebody_who_may_not_write_can_neither_lock_nor_learn_of_a_lock() {
    let daemon = serve_team("");
    let ana = Dav::person(&daemon, "ana");
    ana.put("/home@web/free", "").await.is(201);
    ana.lock("/home@web/locked").await;

    for person in ["cy", "di"] {
        let dav = Dav::person(&daemon, person);
        for path in ["/home@web/free", "/home@web/locked"] {
            dav.send("LOCK", path, &[], LOCK_INFO).await.is(403);
            dav.put(path, "").await.is(403);
            dav.call("DELETE", path).await.is(403);
        }
    }
}

#[tokio::test]
async fn a_lock_ends_with_its_resource() {
    let daemon = Daemon::start("");
    let dav = Dav::in_site(&daemon);

    let condition = submitting(&dav.lock("/a").await);
    dav.send("DELETE", "/a", &[("If", &condition)], "")
        .await
        .is(204);
    let condition = submitting(&dav.lock("/a").await);
    dav.transfer("MOVE", "/a", "/b", &[("If", &condition)])
        .await
        .is(201);

    dav.put("/a", "").await.is(201);
    dav.put("/b", "").await.is(204);
}

#[tokio::test]
async fn a_lock_of_a_name_that_cannot_be_made_is_not_kept() {
    let daemon = Daemon::start("");
    let dav = Dav::in_site(&daemon);

    dav.send("LOCK", "/folder/a", &[], LOCK_INFO).await.is(409);
    dav.call("MKCOL", "/folder").await.is(201);
    dav.put("/folder/a", "").await.is(201);
}

#[tokio::test]
async fn a_locks_time_and_owner_are_bounded() {
    let daemon = Daemon::start("");
    let dav = Dav::in_site(&daemon);

    let long_owner = LOCK_INFO.replace("laptop", &"x".repeat(2000));
    let refused = dav.send("LOCK", "/a", &[], &long_owner).await;
    refused.is(413).says("owner");

    let condition = submitting(&dav.lock("/a").await);
    let for_ever = [("If", condition.as_str()), ("Timeout", "Infinite")];
    let refreshed = dav.send("LOCK", "/a", &for_ever, "").await.is(200);
    let timeout = &refreshed.texts("timeout")[0];
    let seconds: u64 = timeout.strip_prefix("Second-").unwrap().parse().unwrap();
    assert!(seconds <= 600);
}

#[tokio::test]
async fn an_upload_does_not_land_on_a_file_that_was_locked_meanwhile() {
    let daemon = Daemon::start("");
    let uri = daemon.put("a", "kept");
    let head = format!(
        "PUT {} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\n\
         Content-Length: 4\r\nExpect: 100-continue\r\n\r\n",
        uri.replace("file://", "/dav/file"),
        daemon.address,
        daemon.token(),
    );
    let (reader, mut writer) = TcpStream::connect(&daemon.address)
        .await
        .unwrap()
        .into_split();
    let mut lines = BufReader::new(reader).lines();
    let mut next_line = async || lines.next_line().await.unwrap().unwrap();

    // The body is asked for only once the locks have been checked.
    writer.write_all(head.as_bytes()).await.unwrap();
    assert_has(&next_line().await, "100 Continue");
    assert_eq!(next_line().await, "");
    Dav::in_site(&daemon).lock("/a").await;
    writer.write_all(b"lost").await.unwrap();

    assert_has(&next_line().await, "423");
    assert_eq!(daemon.text("a"), "kept");
}
