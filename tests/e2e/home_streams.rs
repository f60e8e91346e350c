//! Tests of files of any size in a Home on disk, and of their attributes.

use std::fs;

use crate::support::*;

/// A file of this size passes in several chunks, and is over `limits.resource`.
const LARGE: usize = 1_000_000;

/// The time that the tests give to files, in Unix milliseconds.
const GIVEN_MS: &str = "1500000000999";

/// The start of every config here.
const CONFIG: &str = "plugins = [{ source = 'builtin:home', allow.caller_home = true }]\n\
                      limits.resource = '64KiB'";

/// Starts a daemon with the team `web`. Ana writes all of its folder, and Bo only reads `docs`.
fn start(extra_config: &str) -> Daemon {
    let members =
        ["ana", "bo"].map(|id| json!({ "id": id, "roles": ["admin"], "memberships": ["web"] }));
    let folders = json!({ "ana": { "writes": ["."] }, "bo": { "reads": ["docs"] } });
    let users = json!({ "teams": [{ "id": "web", "folders": folders }], "users": members });
    Daemon::with_users(users, &format!("{CONFIG}\n{extra_config}"))
}

/// Uploads a program with the time [`GIVEN_MS`], and returns the status.
async fn put_program(daemon: &Daemon, token: &str, uri: &str, data: Vec<u8>) -> u16 {
    let request = daemon
        .content("PUT", token, uri)
        .header("Alcove-Modified-Ms", GIVEN_MS)
        .header("Alcove-Executable", "true");
    request.body(data).send().await.unwrap().status().as_u16()
}

/// Asserts that Ana finds a large program at `uri`, and returns its time.
async fn time_of_large_program(daemon: &Daemon, uri: &str) -> String {
    let response = daemon.content("GET", "ana", uri).send().await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["Alcove-Executable"], "true");
    let time = response.headers()["Alcove-Modified-Ms"].clone();
    assert!(response.bytes().await.unwrap() == pattern(LARGE));
    time.to_str().unwrap().to_owned()
}

fn draft_count(daemon: &Daemon) -> usize {
    let drafts = daemon.daemon_path("data/homes/.drafts");
    fs::read_dir(drafts).unwrap().count()
}

#[tokio::test]
async fn a_large_file_goes_in_and_out_with_its_attributes() {
    let daemon = start("");

    assert_eq!(
        put_program(&daemon, "ana", "home:///f", pattern(LARGE)).await,
        204
    );

    assert_eq!(time_of_large_program(&daemon, "home:///f").await, GIVEN_MS);
    let response = daemon.content("GET", "bo", "home:///f").send().await;
    assert_eq!(response.unwrap().status(), 404);
}

#[tokio::test]
async fn a_copy_of_any_size_keeps_the_bit_and_a_move_the_time_too() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    ana.mkdir("home:///a").await.unwrap();
    put_program(&daemon, "ana", "home:///a/f", pattern(LARGE)).await;

    ana.copy("home:///a/f", "home:///file").await.unwrap();
    ana.copy("home:///a", "home:///tree").await.unwrap();
    ana.rename("home:///a", "home:///moved").await.unwrap();

    for copy in ["home:///file", "home:///tree/f"] {
        assert_ne!(time_of_large_program(&daemon, copy).await, GIVEN_MS);
    }
    assert_eq!(
        time_of_large_program(&daemon, "home:///moved/f").await,
        GIVEN_MS
    );
}

#[tokio::test]
async fn a_store_that_has_gone_does_not_pass_for_an_empty_one() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    ana.write("home:///f", "kept").await.unwrap();
    let sync = format!(
        "alcovectl --url {} sync --delete home:/// .",
        daemon.url("ana")
    );
    daemon.run(&sync);
    let store = daemon.daemon_path("data/homes");
    let elsewhere = daemon.daemon_path("elsewhere");

    // A disk that is unmounted leaves an empty directory.
    fs::rename(&store, &elsewhere).unwrap();
    fs::create_dir(&store).unwrap();

    ana.list("home:///").await.fails(FAILED, "is gone");
    assert_has(&daemon.run_failing(&sync), "is gone");
    assert_eq!(daemon.text("f"), "kept");

    fs::rename(&elsewhere, &store).unwrap();
    assert_eq!(ana.list("home:///").await.unwrap(), ["f"]);
}

#[tokio::test]
async fn a_hang_up_leaves_the_old_file_and_frees_the_quota() {
    let daemon = start("limits.person_home = 1100000");
    let ana = daemon.person("ana").await;
    ana.write("home:///f", "old").await.unwrap();

    let mut upload = daemon.begin_upload("ana", "home:///f", LARGE, &[]).await;
    upload.send(&pattern(LARGE - 1)).await;
    eventually("there is a draft", async || draft_count(&daemon) == 1).await;
    drop(upload);
    eventually("the draft is gone", async || draft_count(&daemon) == 0).await;

    assert_eq!(ana.read("home:///f").await.unwrap(), "old");
    assert_eq!(
        put_program(&daemon, "ana", "home:///g", pattern(LARGE)).await,
        204
    );
}

#[tokio::test]
async fn an_upload_over_the_quota_is_refused_before_its_body() {
    let daemon = start("limits.person_home = '100KB'");

    let upload = daemon.begin_upload("ana", "home:///f", LARGE, &[]).await;

    assert_eq!(upload.status().await, 507);
}

#[tokio::test]
async fn streams_and_attributes_keep_to_a_members_grants() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    ana.mkdir("home://web/docs").await.unwrap();
    for uri in ["home://web/docs/f", "home://web/private"] {
        assert_eq!(put_program(&daemon, "ana", uri, pattern(9)).await, 204);
    }

    let get = async |uri| daemon.content("GET", "bo", uri).send().await.unwrap();
    assert_eq!(get("home://web/docs/f").await.status(), 200);
    assert_eq!(get("home://web/private").await.status(), 403);
    assert_eq!(
        put_program(&daemon, "bo", "home://web/docs/f", pattern(1)).await,
        403
    );
    let params = json!({ "uri": "home://web/docs/f", "executable": false });
    let result = bo.call("alcove/setAttributes", params).await;
    result.fails(DENIED, "for writing");
}

#[tokio::test]
async fn a_teams_watch_hears_of_uploads_and_of_attributes() {
    let daemon = start("");
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    ana.mkdir("home://web/docs").await.unwrap();
    let mut watch = bo.watch("home://web/docs").await;
    let uri = "home://web/docs/f";

    put_program(&daemon, "ana", uri, pattern(LARGE)).await;
    assert_eq!(watch.batch().await, ["added f"]);

    put_program(&daemon, "ana", uri, vec![0; LARGE]).await;
    assert_eq!(watch.batch().await, ["updated f"]);

    let params = json!({ "uri": uri, "executable": false });
    ana.call("alcove/setAttributes", params).await.unwrap();
    assert_eq!(watch.batch().await, ["updated f"]);
}

#[tokio::test]
async fn a_watch_sees_another_daemons_changes_that_keep_the_size_and_the_time() {
    let writer = start("");
    let store = writer.daemon_path("data/homes");
    let watcher = start(&format!("homes = {{ store = 'dir', path = {store:?} }}"));
    put_program(&writer, "ana", "home:///f", "1".into()).await;
    let reader = watcher.person("ana").await;
    let mut watch = reader.watch("home:///").await;

    // The second of these is likely to get the inode of the version that the watch knows.
    put_program(&writer, "ana", "home:///f", "2".into()).await;
    put_program(&writer, "ana", "home:///f", "3".into()).await;
    assert_eq!(watch.batch().await, ["updated f"]);

    let ana = writer.person("ana").await;
    let params = json!({ "uri": "home:///f", "executable": false });
    ana.call("alcove/setAttributes", params).await.unwrap();
    assert_eq!(watch.batch().await, ["updated f"]);
}
