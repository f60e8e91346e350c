//! Each person's own secret, which `alcovectl secret` sets.

use std::os::unix::fs::PermissionsExt;

use sha2::{Digest, Sha256};

use super::*;

const PERSON: &str = "auth.person = { header = 'Authorization', prefix = 'token ' }";

const SAMPLE: &str = include_str!("../../samples/personal-secret.json");

fn users() -> Value {
    json!({
        "roles": { "user": ["snoop:read"] },
        "users": [{ "id": "ana", "roles": ["user"] }, { "id": "bo", "roles": ["user"] }],
    })
}

async fn serve() -> (Daemon, Service) {
    let service = Service::start().await;
    let daemon = Daemon::with_users(users(), &granted(&service, PERSON));
    (daemon, service)
}

async fn set(client: &Client, secret: &str) -> RpcResult {
    let params = json!({ "scheme": "snoop", "secret": secret });
    client.call("alcove/setSecret", params).await
}

fn anas_file(site: &Site) -> std::path::PathBuf {
    let folder = hex::encode(Sha256::digest("user:ana"));
    site.daemon_path(&format!("data/secrets/{folder}/snoop.json"))
}

#[tokio::test]
async fn a_secret_goes_out_on_its_owners_calls_alone() {
    let (daemon, service) = serve().await;
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;
    set(&ana, "dummy-of-ana").await.unwrap();

    status(&ana, &service, "/").await.unwrap();
    for other in [&bo, &daemon.operator().await] {
        let refused = status(other, &service, "/").await;
        refused.fails(DENIED, "set it with `alcovectl secret set snoop`");
        assert_eq!(other.read("snoop://recall").await.unwrap(), "");
        assert_eq!(other.read("snoop://cached").await.unwrap(), "");
    }
    set(&bo, "dummy-of-bo").await.unwrap();
    status(&bo, &service, "/").await.unwrap();

    let expected = ["token dummy-of-ana", "token dummy-of-bo"];
    assert_eq!(service.seen("authorization"), expected);
    assert_never_shown(&daemon, "ana", &service, "dummy-of-ana").await;
}

#[tokio::test]
async fn alcovectl_sets_it_from_stdin_and_removes_it() {
    let (daemon, service) = serve().await;
    let secret = format!("alcovectl --url {} secret", daemon.url("ana"));
    let ana = daemon.person("ana").await;

    let saved = "\u{feff}dummy-of-ana\r\n";
    let output = daemon.pipe(&format!("{secret} set snoop:"), saved.as_bytes());
    assert_has(str::from_utf8(&output.stdout).unwrap(), &service.origin);
    status(&ana, &service, "/").await.unwrap();
    assert_eq!(service.seen("authorization"), ["token dummy-of-ana"]);
    let mode = anas_file(&daemon).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    // What was read with the secret goes with it.
    daemon.run(&format!("{secret} rm snoop"));
    assert_eq!(status(&ana, &service, "/").await.code(), DENIED);
    assert_eq!(ana.read("snoop://cached").await.unwrap(), "");
    let again = daemon.run_failing(&format!("{secret} rm snoop"));
    assert_has(&again, "you have no secret for snoop:");
    assert_has(&daemon.wait_for_log("setSecret").await, "user:ana");
}

#[tokio::test]
async fn one_persons_change_empties_nobody_elses_cache() {
    let (daemon, _service) = serve().await;
    let operator = daemon.operator().await;
    operator.read("snoop://keep?key=a").await.unwrap();

    set(&daemon.person("bo").await, "dummy-of-bo")
        .await
        .unwrap();

    assert_eq!(operator.read("snoop://kept?key=a").await.unwrap(), "x");
}

#[tokio::test]
async fn a_token_uses_its_makers_secret_and_cannot_change_it() {
    let (daemon, service) = serve().await;
    let ana = daemon.person("ana").await;
    set(&ana, "dummy-of-ana").await.unwrap();
    let token = ana.create_token(json!({})).await.unwrap();
    let agent = daemon.person(&token.secret).await;

    assert_eq!(set(&agent, "dummy-of-agent").await.code(), DENIED);
    let removing = agent.call("alcove/removeSecret", json!({ "scheme": "snoop" }));
    assert_eq!(removing.await.code(), DENIED);

    status(&agent, &service, "/").await.unwrap();
    assert_eq!(service.seen("authorization"), ["token dummy-of-ana"]);
}

#[tokio::test]
async fn a_secret_that_cannot_be_used_is_refused_and_not_repeated() {
    let (daemon, _service) = serve().await;
    let ana = daemon.person("ana").await;

    for secret in ["", "dummy-a\ndummy-b", "dummy-é", &"dummy-".repeat(2000)] {
        let refusal = set(&ana, secret).await.unwrap_err();
        assert_eq!(refusal.code, INVALID);
        assert!(!refusal.message.contains("dummy-"));
    }
    for scheme in ["file", "user", "nothing", "../snoop"] {
        let params = json!({ "scheme": scheme, "secret": "dummy-of-ana" });
        let refused = ana.call("alcove/setSecret", params).await;
        refused.fails(INVALID, "auth.person");
    }
    assert!(!daemon.daemon_path("data/secrets").exists());
}

#[tokio::test]
async fn a_secret_follows_its_scheme_to_no_other_origin() {
    let (daemon, _first) = serve().await;
    set(&daemon.person("ana").await, "dummy-of-ana")
        .await
        .unwrap();
    let site = Site::clone(&daemon);
    drop(daemon);

    let second = Service::start().await;
    site.configure(&format!(
        "users = 'users.json'\n{}",
        granted(&second, PERSON)
    ));
    let daemon = site.serve(&[]);

    let refused = status(&daemon.person("ana").await, &second, "/").await;
    refused.fails(DENIED, "secret set");
    assert!(second.books().requests.is_empty());
}

#[tokio::test]
async fn a_secret_is_removed_with_its_person() {
    let (daemon, _service) = serve().await;
    set(&daemon.person("ana").await, "dummy-of-ana")
        .await
        .unwrap();
    assert!(anas_file(&daemon).exists());

    daemon.run("alcove user rm ana");

    assert!(!anas_file(&daemon).exists());
}

#[tokio::test]
async fn the_frozen_sample_opens_and_a_damaged_file_names_the_way_out() {
    let (daemon, service) = serve().await;
    let ana = daemon.person("ana").await;
    let file = anas_file(&daemon);
    fs::create_dir_all(file.parent().unwrap()).unwrap();

    fs::write(&file, &SAMPLE[..SAMPLE.len() - 4]).unwrap();
    let refusal = status(&ana, &service, "/").await.unwrap_err();
    assert_has(&refusal.message, "set it again");
    daemon.wait_for_log("is unusable").await;
    assert!(!(daemon.log() + &refusal.message).contains("dummy-"));

    fs::write(
        &file,
        SAMPLE.replace("https://git.example.com", &service.origin),
    )
    .unwrap();
    status(&ana, &service, "/").await.unwrap();
    assert_eq!(service.seen("authorization"), ["token dummy-of-ana"]);
}
