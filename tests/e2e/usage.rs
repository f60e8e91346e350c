//! Tests of `usage:`, and of the ledger that it reads.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use crate::support::*;

/// Starts a daemon on which Ana, of the team `web`, may use `mem:`, and Bo holds only `usage:get`.
fn serve_mem() -> Daemon {
    let users_file = json!({
        "roles": { "scratch": ["mem:*"], "peek": ["usage:get"] },
        "teams": [{ "id": "web" }],
        "users": [
            { "id": "ana", "roles": ["scratch"], "memberships": ["web"], "primary": "web" },
            { "id": "bo", "roles": ["peek"] },
        ],
    });
    Daemon::with_users(users_file, "plugins = ['builtin:mem']")
}

/// Connects as Ana for one write of `text`.
async fn write_as_ana(daemon: &Daemon, text: &str) {
    let ana = daemon.person("ana").await;
    ana.write("mem:///f", text).await.unwrap();
}

/// Returns the total number of bytes that are charged to Ana.
async fn bytes_of_ana(reader: &Client) -> Value {
    let uri = "usage://user:ana/range?from=2020-01-01";
    let mut total = reader.record(uri).await.unwrap();
    total["bytes"].take()
}

/// Returns the path of a file of the ledger.
fn ledger_file(site: &Site) -> PathBuf {
    fs::read_dir(site.daemon_path("data/usage"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.extension() == Some("jsonl".as_ref()))
        .unwrap()
}

#[tokio::test]
async fn a_stream_is_charged_as_one_call_with_the_bytes_that_passed() {
    let mut daemon = serve_mem();
    let put = daemon.content("PUT", "ana", "mem:///f").body("1234567");
    assert_eq!(put.send().await.unwrap().status(), 204);
    let get = daemon.content("GET", "ana", "mem:///f");
    let part = get.header("range", "bytes=1-2").send().await.unwrap();
    assert_eq!(part.text().await.unwrap(), "23");
    assert!(daemon.stop().await.success());

    assert_has(&daemon.run("alcove usage user:ana"), "calls 2  bytes 9");
}

#[tokio::test]
async fn calls_are_charged_to_the_caller_and_their_team_and_shown_to_them_alone() {
    let mut daemon = serve_mem();
    let ana = daemon.person("ana").await;
    ana.write("mem:///f", "12345").await.unwrap();
    ana.read("mem:///f").await.unwrap();
    assert!(daemon.stop().await.success());

    // The command reads the ledger with no daemon running.
    assert_eq!(daemon.run("alcove usage"), "team:web\nuser:ana\n");
    assert_has(&daemon.run("alcove usage team:web"), "calls 2  bytes 10");

    let daemon = daemon.serve(&[]);
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;

    // Ana sees her own usage and her team's.
    let team_records = "usage://team%3Aweb/records?from=2020-01-01";
    let records = ana.record(team_records).await.unwrap();
    let records = records.as_array().unwrap();
    let record = records
        .iter()
        .find(|record| record["scheme"] == "mem")
        .unwrap();
    assert_eq!(record["kind"], "provider", "{record}");
    assert!(record["guestMs"].is_number(), "{record}");
    let pools = ana.list("usage://").await.unwrap();
    assert_eq!(pools, ["team:web/", "user:ana/"]);

    let unused_year = "usage://user:ana/range?from=2001-01-01&until=2001-12-31";
    assert_eq!(ana.record(unused_year).await.unwrap(), json!({}));
    ana.read("usage://user:ana/range?from=soon")
        .await
        .fails(INVALID, "");
    ana.read("usage://user:ana/year").await.fails(NOT_FOUND, "");

    // Neither of them sees the other's usage.
    ana.read("usage://user:bo").await.fails(DENIED, "usage:get");
    bo.read("usage://user:ana")
        .await
        .fails(DENIED, "usage:read");
    let bos_pools = bo.list("usage://").await.unwrap();
    assert!(!bos_pools.contains(&"user:ana/".to_owned()));
}

#[tokio::test]
async fn a_torn_last_line_loses_only_itself() {
    let mut daemon = serve_mem();
    write_as_ana(&daemon, "123").await;
    daemon.stop().await;
    let torn_line = br#"{"kind":"provider","by"#;
    File::options()
        .append(true)
        .open(ledger_file(&daemon))
        .unwrap()
        .write_all(torn_line)
        .unwrap();

    let daemon = daemon.serve(&[]);
    let operator = daemon.operator().await;
    write_as_ana(&daemon, "1234").await;

    let are_both_counted = async || bytes_of_ana(&operator).await == 7;
    eventually("both writes are counted", are_both_counted).await;
}

#[tokio::test]
async fn what_the_disk_refuses_is_appended_once_it_can_be() {
    let daemon = serve_mem();
    let operator = daemon.operator().await;

    // A file where the ledger's directory belongs makes every append fail.
    let ledger_directory = daemon.daemon_path("data/usage");
    fs::write(&ledger_directory, "in the way").unwrap();
    write_as_ana(&daemon, "123").await;
    daemon
        .wait_for_log("cannot append to the usage ledger")
        .await;

    fs::remove_file(&ledger_directory).unwrap();

    let is_counted = async || bytes_of_ana(&operator).await == 3;
    eventually("the write is counted", is_counted).await;
}

/// Returns a ledger line that charges `index` bytes to Ana. A thousand lines fall on each day.
fn ledger_line(index: u64) -> String {
    let day = 1 + index / 1000;
    let at = format!("2021-03-{day:02}T00:00:00Z");
    let record = json!({ "kind": "model", "at": at, "pools": ["user:ana"], "bytes": index });
    format!("{record}\r\n")
}

#[tokio::test]
async fn a_long_ledger_counts_each_line_once() {
    const LINES: u64 = 20_000;
    let daemon = Daemon::start("plugins = [{ source = 'builtin:usage', limits.timeout = '80s' }]");

    // The file has a byte order mark, CRLF line ends, and no line end after its last line.
    let lines: String = (0..LINES).map(ledger_line).collect();
    let ledger = format!("\u{feff}{}", lines.trim_end());
    fs::create_dir_all(daemon.daemon_path("data/usage")).unwrap();
    fs::write(daemon.daemon_path("data/usage/2021-03-model.jsonl"), ledger).unwrap();

    let operator = daemon.operator().await;
    let uri = "usage://user:ana/range?from=2021-01-01&until=2021-12-31";
    let expected = json!({ "calls": LINES, "bytes": (0..LINES).sum::<u64>() });
    for _ in 0..2 {
        assert_eq!(operator.record(uri).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn days_gives_the_calls_and_the_bytes_of_each_day_and_scheme() {
    let daemon = serve_mem();
    let line = |day: u8, scheme: &str, bytes: u64| {
        let at = format!("2021-03-{day:02}T23:59:59Z");
        let charge = json!({ "kind": "provider", "at": at, "pools": ["user:ana"], "calls": 2 });
        let record = merged(charge, json!({ "scheme": scheme, "bytes": bytes }));
        format!("{record}\n")
    };
    let ledger = [
        line(1, "mem", 10),
        line(1, "git", 5),
        line(1, "mem", 1),
        line(2, "mem", 7),
        line(3, "mem", 100),
    ];
    fs::create_dir_all(daemon.daemon_path("data/usage")).unwrap();
    let file = daemon.daemon_path("data/usage/2021-03-provider.jsonl");
    fs::write(file, ledger.concat()).unwrap();

    let uri = "usage://user:ana/days?from=2021-03-01&until=2021-03-02";
    let report = daemon.person("ana").await.record(uri).await.unwrap();
    let expected = json!([
        { "day": "2021-03-01", "scheme": "git", "calls": 2, "bytes": 5 },
        { "day": "2021-03-01", "scheme": "mem", "calls": 4, "bytes": 11 },
        { "day": "2021-03-02", "scheme": "mem", "calls": 2, "bytes": 7 },
    ]);
    assert_eq!(report["rows"], expected);

    let bo = daemon.person("bo").await;
    bo.read(uri).await.fails(DENIED, "usage:read");
}
