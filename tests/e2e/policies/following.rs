//! How a daemon comes to know the stored rows, and what it does when it cannot.

use std::fs;
use std::path::PathBuf;

use super::*;

const STORE: &str = "data/homes";

fn row_file(daemon: &Daemon, id: &str) -> PathBuf {
    daemon.daemon_path(&format!("{STORE}/provider-policy/home/records/{id}.json"))
}

async fn restart(mut daemon: Daemon) -> Daemon {
    assert!(daemon.stop().await.success());
    let site = Site::clone(&daemon);
    drop(daemon);
    site.serve(&[])
}

#[tokio::test]
async fn rows_bind_from_the_first_call_after_a_restart() {
    let daemon = serve();
    let file = daemon.put("a", "");
    store(&daemon, "p", denying(&file)).await;

    let daemon = restart(daemon).await;

    let ana = daemon.person("ana").await;
    ana.read(&file).await.fails(DENIED, "file:get");
}

#[tokio::test]
async fn the_frozen_sample_of_a_row_binds() {
    const SAMPLE: &str = include_str!("../../samples/policy-row.json");

    let daemon = serve();
    let key = daemon.put("release/id.key", "");
    store(&daemon, "p", denying("mem:")).await;
    fs::write(row_file(&daemon, "p"), SAMPLE).unwrap();

    let daemon = restart(daemon).await;

    let ana = daemon.person("ana").await;
    assert!(reads(&ana, &key).await);
    ana.write(&key, "").await.fails(DENIED, "file:put");
    daemon.person("di").await.write(&key, "").await.unwrap();
}

#[tokio::test]
async fn another_daemon_of_the_store_follows() {
    let first = serve();
    let path = first.daemon_path(STORE);
    let homes = format!("[homes]\nstore = 'dir'\npath = {path:?}");
    let second = Daemon::with_users(people(), &homes);
    let ana = second.person("ana").await;
    let file = second.put("a", "");

    store(&first, "p", denying(&file)).await;
    eventually("the row binds", async || !reads(&ana, &file).await).await;

    let operator = first.operator().await;
    operator.delete("policy://p", false).await.unwrap();
    eventually("the row is lifted", async || reads(&ana, &file).await).await;
}

#[tokio::test]
async fn a_damaged_row_goes_on_denying_and_is_logged_once() {
    let daemon = serve();
    let ana = daemon.person("ana").await;
    let denied = daemon.put("denied", "");
    let other = daemon.put("other", "");
    store(&daemon, "p", denying(&denied)).await;

    fs::write(row_file(&daemon, "p"), "{").unwrap();
    daemon.wait_for_log("policy://p is unreadable").await;
    assert!(!reads(&ana, &denied).await);
    assert!(reads(&ana, &other).await);

    store(&daemon, "q", denying(&other)).await;
    assert!(!reads(&ana, &other).await);
    assert_eq!(daemon.log().matches("policy://p is unreadable").count(), 1);
}

#[tokio::test]
async fn with_a_damaged_row_at_the_start_only_the_operator_is_served_until_it_is_deleted() {
    let from_a_later_release = merged(denying("mem:"), json!({ "unless": "x" })).to_string();
    let mut daemon = serve();
    let file = daemon.put("a", "");
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();

    for damage in ["{\"kind\": \"reso", "", &from_a_later_release] {
        store(&daemon, "p", denying("mem:")).await;
        fs::write(row_file(&daemon, "p"), damage).unwrap();
        daemon = restart(daemon).await;
        assert_has(&daemon.run_failing("alcove serve --check"), "policy://p");

        for secret in ["ana", &token.secret] {
            let response = daemon.content("GET", secret, &file).send().await.unwrap();
            assert_eq!(response.status(), 503);
            assert_has(&response.text().await.unwrap(), "policy://p is unreadable");
        }
        let ana = daemon.person("ana").await;
        ana.read(&file).await.fails(DENIED, "its policies");
        let schemes = format!("alcovectl --url {} schemes", daemon.url("ana"));
        assert_has(&daemon.run_failing(&schemes), "its policies");
        assert!(reads(&daemon.operator().await, &file).await);
        assert_eq!(daemon.http("/readyz", "", None).await.0, 503);

        daemon.run(&format!(
            "alcovectl --url {} rm policy://p",
            daemon.url(&daemon.token())
        ));
        assert!(reads(&ana, &file).await);
        assert_eq!(daemon.http("/readyz", "", None).await.0, 200);
    }
}

#[tokio::test]
async fn rows_of_other_kinds_refuse_nobody() {
    let daemon = serve();
    let file = daemon.put("a", "");
    let row = json!({
        "scope": "user:*",
        "kind": "model",
        "effect": "deny",
        "match": { "model": [file, "x".repeat(4096)] },
        "cap": { "kind": "resource" },
    });
    store(&daemon, "model", row).await;
    fs::write(row_file(&daemon, "later"), r#"{"kind": "tool"}"#).unwrap();
    daemon.configure("users = 'users.json'\nlimits = { resource = '1KiB', entries = 1 }");

    let daemon = restart(daemon).await;

    assert!(reads(&daemon.person("ana").await, &file).await);
}

#[tokio::test]
async fn the_last_known_rows_bind_while_the_store_is_gone() {
    let daemon = serve();
    let ana = daemon.person("ana").await;
    let denied = daemon.put("denied", "");
    let other = daemon.put("other", "");
    store(&daemon, "p", denying(&denied)).await;
    let path = daemon.daemon_path(STORE);
    let elsewhere = daemon.daemon_path("elsewhere");

    fs::rename(&path, &elsewhere).unwrap();
    daemon.wait_for_log("what was last known binds").await;
    assert!(!reads(&ana, &denied).await);
    assert!(reads(&ana, &other).await);

    fs::rename(&elsewhere, &path).unwrap();
    daemon.wait_for_log("the policies can be read again").await;
}

#[tokio::test]
async fn people_are_refused_until_an_unreadable_store_recovers() {
    let daemon = serve();
    let denied = daemon.put("denied", "");
    let other = daemon.put("other", "");
    store(&daemon, "p", denying(&denied)).await;
    // The store follows no link.
    let records = row_file(&daemon, "p").parent().unwrap().to_owned();
    let elsewhere = daemon.daemon_path("elsewhere");
    fs::rename(&records, &elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, &records).unwrap();

    let daemon = restart(daemon).await;
    let ana = daemon.person("ana").await;
    ana.read(&other).await.fails(DENIED, "their store fails");

    daemon.signal(rustix::process::Signal::STOP);
    fs::remove_file(&records).unwrap();
    fs::rename(&elsewhere, &records).unwrap();
    daemon.signal(rustix::process::Signal::CONT);
    eventually("people are served", async || reads(&ana, &other).await).await;
    assert!(!reads(&ana, &denied).await);
}
