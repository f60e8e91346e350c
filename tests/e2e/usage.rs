//! `usage:`, and the ledger under it.

use std::fs;
use std::io::Write;

use crate::support::*;

fn metered() -> Daemon {
    let users = json!([
        { "id": "ana", "roles": ["scratch"], "memberships": ["web"], "primary": "web" },
        { "id": "bo", "roles": ["peek"] },
    ]);
    let roles = json!({ "scratch": ["mem:*"], "peek": ["usage:get"] });
    Daemon::with_users(
        json!({ "roles": roles, "teams": [{ "id": "web" }], "users": users }),
        "plugins = ['builtin:mem']",
    )
}

async fn bytes_of_ana(reader: &Client) -> Value {
    reader
        .record("usage://user:ana/range?from=2020-01-01")
        .await
        .unwrap()["bytes"]
        .take()
}

#[tokio::test]
async fn calls_are_charged_to_the_caller_and_their_team_and_shown_to_them_alone() {
    let mut daemon = metered();
    let ana = daemon.person("ana").await;
    ana.write("mem:///f", "12345").await.unwrap();
    ana.read("mem:///f").await.unwrap();
    assert!(daemon.stop().await.success());
    assert_eq!(daemon.run("alcove usage"), "team:web\nuser:ana\n");
    assert_has(&daemon.run("alcove usage team:web"), "calls 2  bytes 10");

    let daemon = daemon.serve(&[]);
    let (ana, bo) = (daemon.person("ana").await, daemon.person("bo").await);
    let records = ana
        .record("usage://team%3Aweb/records?from=2020-01-01")
        .await
        .unwrap();
    let record = records
        .as_array()
        .unwrap()
        .iter()
        .find(|record| record["scheme"] == "mem")
        .unwrap();
    assert!(
        record["kind"] == "provider" && record["guestMs"].is_number(),
        "{record}"
    );
    assert_eq!(
        ana.list("usage://").await.unwrap(),
        ["team:web/", "user:ana/"]
    );
    assert_eq!(
        ana.record("usage://user:ana/range?from=2001-01-01&until=2001-12-31")
            .await
            .unwrap(),
        json!({})
    );
    ana.read("usage://user:ana/range?from=soon")
        .await
        .fails(INVALID, "");
    ana.read("usage://user:ana/year").await.fails(NOT_FOUND, "");
    ana.read("usage://user:bo").await.fails(DENIED, "usage:get");
    bo.read("usage://user:ana")
        .await
        .fails(DENIED, "usage:read");
    assert!(
        !bo.list("usage://")
            .await
            .unwrap()
            .contains(&"user:ana/".to_owned())
    );
}

#[tokio::test]
async fn a_torn_last_line_loses_only_itself() {
    let mut daemon = metered();
    daemon
        .person("ana")
        .await
        .write("mem:///f", "123")
        .await
        .unwrap();
    daemon.stop().await;
    let mut files = fs::read_dir(daemon.own("data/usage"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let ledger = files
        .find(|path| {
            path.extension()
                .is_some_and(|extension| extension == "jsonl")
        })
        .unwrap();
    fs::File::options()
        .append(true)
        .open(ledger)
        .unwrap()
        .write_all(br#"{"kind":"provider","by"#)
        .unwrap();

    let daemon = daemon.serve(&[]);
    let operator = daemon.operator().await;
    daemon
        .person("ana")
        .await
        .write("mem:///f", "1234")
        .await
        .unwrap();
    eventually("both writes are counted", async || {
        bytes_of_ana(&operator).await == 7
    })
    .await;
}

#[tokio::test]
async fn what_the_disk_refuses_is_appended_once_it_can_be() {
    let daemon = metered();
    let (operator, ledger) = (daemon.operator().await, daemon.own("data/usage"));
    fs::write(&ledger, "in the way").unwrap();
    daemon
        .person("ana")
        .await
        .write("mem:///f", "123")
        .await
        .unwrap();
    daemon.logged("cannot append to the usage ledger").await;
    fs::remove_file(&ledger).unwrap();
    eventually("the write is counted", async || {
        bytes_of_ana(&operator).await == 3
    })
    .await;
}

#[tokio::test]
async fn a_long_ledger_counts_each_line_once() {
    let daemon = Daemon::start("plugins = [{ source = 'builtin:usage', limits.timeout = '80s' }]");
    let line = |index: u64| {
        let at = format!("2021-03-{:02}T00:00:00Z", 1 + index / 1000);
        format!(
            "{}\r\n",
            json!({ "kind": "model", "at": at, "pools": ["user:ana"], "bytes": index })
        )
    };
    let lines: String = (0..20_000).map(line).collect();
    fs::create_dir_all(daemon.own("data/usage")).unwrap();
    fs::write(
        daemon.own("data/usage/2021-03-model.jsonl"),
        format!("\u{feff}{}", lines.trim_end()),
    )
    .unwrap();
    let operator = daemon.operator().await;
    for _ in 0..2 {
        let total = operator
            .record("usage://user:ana/range?from=2021-01-01&until=2021-12-31")
            .await
            .unwrap();
        assert_eq!(
            total,
            json!({ "calls": 20_000, "bytes": (0..20_000).sum::<u64>() })
        );
    }
}
