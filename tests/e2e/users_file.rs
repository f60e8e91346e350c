//! Tests of the users file, and of the commands that change it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[tokio::test]
async fn three_commands_sign_a_second_person_in() {
    let site = Site::new();

    site.run("alcove user add ana --role member --users ../own/people.json");
    let output = site.run("alcove user token ana --users ../own/people.json");
    let token = output.trim();
    let daemon = site.serve(&["--users", "../own/people.json"]);

    let ana = daemon.person(token).await;
    assert_eq!(ana.hello["_meta"]["ahpd.principal"], "user:ana");
    assert_eq!(ana.read(&daemon.put("f", "x")).await.unwrap(), "x");

    // The file does not hold the token itself, and only its owner can read it.
    let users_path = site.daemon_path("people.json");
    assert!(!fs::read_to_string(&users_path).unwrap().contains(token));
    let permissions = users_path.metadata().unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o600);
}

#[test]
fn commands_list_add_and_remove_with_no_daemon() {
    let site = Site::new();
    assert_has(&site.run_failing("alcove user list"), "--users");

    site.configure("users = 'users.json'");
    site.run("alcove team add web --title Web");
    site.run("alcove project add site");
    site.run("alcove role add reader --grant file:get");
    site.run("alcove user add ana --role reader --member web:site");

    assert_eq!(
        site.run("alcove user list"),
        "ana  (reader)  file:get  trusted  of web:site\n"
    );
    assert_eq!(site.run("alcove team list"), "web  Web  ana (no folders)\n");
    let projects: Value = serde_json::from_str(&site.run("alcove project list --json")).unwrap();
    assert_eq!(projects, json!([{ "id": "site" }]));

    assert_has(&site.run_failing("alcove user add ana"), "already exists");
    assert_has(&site.run_failing("alcove role rm reader"), "ana has it");

    site.run("alcove user rm ana");
    site.run("alcove role rm reader");
    assert_eq!(site.run("alcove role list"), "");
}

#[tokio::test]
async fn the_daemon_and_commands_lose_no_update_and_no_unknown_field() {
    const ADDED_BY_COMMANDS: usize = 6;
    let with_unknown_fields = json!({
        "note": 1,
        "users": [{ "id": "ana", "desk": { "floor": 2 } }],
    });
    let daemon = Daemon::with_users(with_unknown_fields, "");
    let client = daemon.operator().await;
    let site = Site::clone(&daemon);

    // The daemon adds teams for as long as the commands do.
    let commands = std::thread::spawn(move || {
        for index in 0..ADDED_BY_COMMANDS {
            site.run(&format!("alcove team add c{index}"));
        }
    });
    let mut added_by_daemon = 0;
    while !commands.is_finished() {
        let uri = format!("team://d{added_by_daemon}");
        client.write(&uri, "{}").await.unwrap();
        added_by_daemon += 1;
    }
    commands.join().unwrap();
    client
        .write("user://ana", json!({ "roles": ["member"] }))
        .await
        .unwrap();

    let teams = client.list("team://").await.unwrap();
    assert_eq!(teams.len(), added_by_daemon + ADDED_BY_COMMANDS);
    let bytes = fs::read(daemon.daemon_path("users.json")).unwrap();
    let users_file: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(users_file["note"], json!(1));
    assert_eq!(users_file["users"][0]["desk"], json!({ "floor": 2 }));
}

#[tokio::test]
async fn a_malformed_file_admits_no_person_and_is_never_overwritten() {
    let daemon = Daemon::with_users(json!({ "users": [{ "id": "ana" }] }), "");
    let ana = daemon.person("ana").await;
    let users_path = daemon.daemon_path("users.json");
    let valid = fs::read_to_string(&users_path).unwrap();
    let malformed = "{\n  \"users\": [\n    oops\n";

    fs::write(&users_path, malformed).unwrap();

    ana.read("user://ana").await.fails(SIGN_IN, "users file");
    let refusal = daemon.http("/v1/content?uri=user://ana", "ana", None).await;
    assert_eq!(refusal.0, 503);
    assert_has(&refusal.1, "the host's users file");
    let connecting = format!("alcovectl --url {} cat user://ana", daemon.url("ana"));
    assert_has(&daemon.run_failing(&connecting), "the host's users file");

    let readiness = daemon.http("/readyz", "", None).await;
    assert_eq!(readiness.0, 503);
    assert_has(&readiness.1, "users file");
    assert_eq!(daemon.http("/healthz", "", None).await.0, 200);

    daemon
        .operator()
        .await
        .write("team://web", "{}")
        .await
        .fails(INVALID, "line 3");
    assert_has(&daemon.run_failing("alcove user token ana"), "line 3");
    assert_eq!(fs::read_to_string(&users_path).unwrap(), malformed);

    assert_eq!(daemon.http("/dav/", "ana", None).await.0, 503);

    // A repaired file admits her again, even with a byte order mark and a CRLF line end.
    fs::write(&users_path, format!("\u{feff}{valid}\r\n")).unwrap();
    ana.read("user://ana").await.unwrap();
    assert_eq!(daemon.http("/readyz", "", None).await.0, 200);
}

const FILE_WITH_MISTAKES: &str = r#"{
  "roles": { "r": ["home:read",
    "home:wirte"] },
  "teams": [{ "id": "web", "colour": "red", "folders": {
    "ana": { "write": ["."], "pinned": true },
    "bo": { "reads": ["."] },
    "cy": { "reads": ["."] } } }],
  "users": [
    { "id": "ana", "memberships": ["web", "web:site"],
      "roles": ["r", "edtor"],
      "token": "hunter2" },
    { "id": "bo", "memberships": ["wbe"],
      "role": "admin" } ]
}"#;

/// The start of what is said of each mistake in [`FILE_WITH_MISTAKES`].
const MISTAKES: [&str; 9] = [
    "line 3: a grant of r is ignored",
    r#"line 5: "write" is ignored: write "writes""#,
    r#"line 6: the team web has folders for "bo", who is not a member"#,
    r#"line 7: the team web has folders for "cy", who does not exist"#,
    r#"line 9: ana is on the project "site""#,
    r#"line 10: ana has the role "edtor""#,
    "line 11: the token of ana is not sha256",
    r#"line 12: bo is on the team "wbe""#,
    r#"line 13: "role" is ignored: write "roles""#,
];

#[tokio::test]
async fn a_check_and_a_start_name_each_mistake_with_its_line() {
    let site = Site::new();
    site.configure("users = 'users.json'");
    let as_saved_on_windows = format!("\u{feff}{}", FILE_WITH_MISTAKES.replace('\n', "\r\n"));
    fs::write(site.daemon_path("users.json"), as_saved_on_windows).unwrap();

    let checked = site.run_failing("alcove serve --check");
    let daemon = site.serve(&[]);
    for mistake in MISTAKES {
        assert_has(&checked, mistake);
        daemon.wait_for_log(mistake).await;
    }

    for text in [checked, daemon.log()] {
        assert_eq!(text.matches("the users file, line").count(), MISTAKES.len());
        assert!(!text.contains("hunter2"));
    }
}

#[test]
fn a_grant_that_would_give_nothing_is_refused_or_warned_of() {
    let site = Site::new();
    site.configure("users = 'users.json'");
    site.put("real/a", "");
    site.link("current", "real");
    let warnings = |grant: &str| {
        let output = site.pipe(&format!("alcove role add r --update --grant {grant}"), b"");
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };

    let refusal = site.run_failing("alcove role add r --grant home:wirte");
    assert_has(&refusal, "not a grant");
    assert_eq!(warnings("notes:write"), "");
    assert_has(&warnings("notes:wirte"), "names no operation");
    assert_has(&warnings("hoem:write"), "a typo of home");
    assert_has(&warnings("home:read://wbe/docs"), "no team wbe");
    let through_link = format!("file:read:{}", site.path("current").display());
    assert_has(&warnings(&through_link), "grant the real path");
}
