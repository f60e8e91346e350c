//! `[files] roots` ends `file:` for everybody.

use alcove::{ErrorKind, Files, Host};

use super::*;

#[tokio::test]
async fn the_roots_bind_the_operator_an_admin_and_a_token() {
    let site = site_with_repo();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }));
    site.configure("users = 'users.json'\n[files]\nroots = ['../work/repo']");
    let daemon = site.serve(&[]);
    let operator = daemon.operator().await;
    let token = daemon.narrowed(&operator, json!({})).await;

    for client in [operator, daemon.person("ana").await, token] {
        assert_eq!(client.hello["defaultDirectory"], daemon.uri("repo"));
        client.read(&daemon.uri("repo/readme")).await.unwrap();
        let secret = client.read(&daemon.uri("outside/secret")).await;
        secret.fails(DENIED, REFUSAL);
        assert_eq!(client.list(&daemon.uri("")).await.unwrap(), ["repo/"]);
    }
}

#[tokio::test]
async fn a_root_that_is_a_link_works_by_both_names_and_stays_where_it_led() {
    let site = site_with_repo();
    site.link("current", "repo");
    let daemon = site.configure("files.roots = ['$WORK/current']").serve(&[]);
    let client = daemon.operator().await;
    for path in ["current/readme", "repo/readme"] {
        assert_eq!(client.read(&daemon.uri(path)).await.unwrap(), "hello");
    }

    fs::remove_file(daemon.path("current")).unwrap();
    daemon.link("current", "outside");

    let secret = client.read(&daemon.uri("current/secret")).await;
    secret.fails(DENIED, REFUSAL);
}

#[tokio::test]
async fn no_link_can_be_put_where_the_next_start_would_take_it_for_a_root() {
    let site = site_with_repo();
    site.put("repo/a/inner/f", "");
    site.put("repo/b/f", "");
    let link = site.link("repo/b/inner", site.path("outside"));
    site.configure("files.roots = ['$WORK/repo', '$WORK/repo/a/inner']");
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;
    let parent = daemon.uri("repo/a");
    client.delete(&parent, true).await.unwrap();

    let holder = daemon.uri("repo/b");
    client.rename(&link, &parent).await.fails(DENIED, REFUSAL);
    client.rename(&holder, &parent).await.fails(DENIED, REFUSAL);
    client.copy(&holder, &parent).await.fails(DENIED, REFUSAL);
}

#[tokio::test]
async fn an_empty_list_turns_file_off() {
    let daemon = Daemon::start("files.roots = []");
    let client = daemon.operator().await;

    assert_eq!(client.hello["_meta"]["alcove.schemes"], json!({}));
    assert_eq!(client.hello.get("defaultDirectory"), None);
    assert_eq!(client.read(&daemon.put("f", "")).await.code(), UNSUPPORTED);
}

#[test]
fn a_missing_root_stops_the_start() {
    let site = Site::new();
    site.configure("files.roots = ['$WORK/none']");

    let error = site.run_failing("alcove serve --check");

    assert_has(&error, "work/none of file: cannot be used: No such file");
}

#[test]
fn a_starting_path_outside_the_roots_stops_the_start() {
    let site = site_with_repo();
    site.configure("paths = ['$WORK/outside']\nfiles.roots = ['$WORK/repo']");

    let error = site.run_failing("alcove serve --check");

    assert_has(&error, "work/outside is outside the roots");
}

#[tokio::test]
async fn an_embedders_roots_bind_its_own_session() {
    let site = site_with_repo();
    let files = Files::new().roots([site.path("repo/readme")]);
    let host = Host::builder().files(files).build().await.unwrap();
    let session = host.operator();

    session.read(&site.uri("repo/readme")).await.unwrap();
    let error = session.read(&site.uri("outside/secret")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
}
