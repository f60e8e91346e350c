//! The users file, and the commands that change it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[tokio::test]
async fn three_commands_sign_a_second_person_in() {
    let site = Site::new();
    site.run("alcove user add ana --role member --users ../own/people.json");
    let token = site.run("alcove user token ana --users ../own/people.json");
    let daemon = site.serve(&["--users", "../own/people.json"]);
    let ana = daemon.person(token.trim()).await;
    assert_eq!(ana.hello["_meta"]["ahpd.principal"], "user:ana");
    assert_eq!(ana.read(&daemon.put("f", "x")).await.unwrap(), "x");
    assert!(
        !fs::read_to_string(site.own("people.json"))
            .unwrap()
            .contains(token.trim())
    );
    assert_eq!(
        site.own("people.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn commands_list_add_and_remove_with_no_daemon() {
    let site = Site::new();
    assert_has(&site.refusal("alcove user list"), "--users");
    site.configure("users = 'users.json'");
    for line in [
        "team add web --title Web",
        "project add site",
        "role add reader --grant file:get",
        "user add ana --role reader --member web:site",
    ] {
        site.run(&format!("alcove {line}"));
    }
    assert_eq!(
        site.run("alcove user list"),
        "ana  (reader)  file:get  trusted  of web:site\n"
    );
    assert_eq!(site.run("alcove team list"), "web  Web\n");
    assert_eq!(
        serde_json::from_str::<Value>(&site.run("alcove project list --json")).unwrap(),
        json!([{ "id": "site" }])
    );
    assert_has(&site.refusal("alcove user add ana"), "already exists");
    assert_has(&site.refusal("alcove role rm reader"), "ana has it");
    site.run("alcove user rm ana");
    site.run("alcove role rm reader");
    assert_eq!(site.run("alcove role list"), "");
}

#[tokio::test]
async fn the_daemon_and_commands_lose_no_update_and_no_unknown_field() {
    let daemon = Daemon::with_users(
        json!({ "note": 1, "users": [{ "id": "ana", "desk": { "floor": 2 } }] }),
        "",
    );
    let (client, site) = (daemon.operator().await, Site::clone(&daemon));
    let commands = std::thread::spawn(move || {
        (0..6).for_each(|index| _ = site.run(&format!("alcove team add c{index}")))
    });
    let mut count = 0;
    while !commands.is_finished() {
        client
            .write(&format!("team://d{count}"), "{}")
            .await
            .unwrap();
        count += 1;
    }
    commands.join().unwrap();
    client
        .write("user://ana", json!({ "roles": ["member"] }))
        .await
        .unwrap();
    assert_eq!(client.list("team://").await.unwrap().len(), count + 6);
    let file: Value = serde_json::from_slice(&fs::read(daemon.own("users.json")).unwrap()).unwrap();
    assert_eq!(
        (&file["note"], &file["users"][0]["desk"]),
        (&json!(1), &json!({ "floor": 2 }))
    );
}

#[tokio::test]
async fn a_malformed_file_admits_no_person_and_is_never_overwritten() {
    let daemon = Daemon::with_users(json!({ "users": [{ "id": "ana" }] }), "");
    let (ana, good) = (
        daemon.person("ana").await,
        fs::read_to_string(daemon.own("users.json")).unwrap(),
    );
    let broken = "{\n  \"users\": [\n    oops\n";
    fs::write(daemon.own("users.json"), broken).unwrap();
    ana.read("user://ana").await.fails(SIGN_IN, "users file");
    daemon
        .operator()
        .await
        .write("team://web", "{}")
        .await
        .fails(INVALID, "line 3");
    assert_has(&daemon.refusal("alcove user token ana"), "line 3");
    assert_eq!(
        fs::read_to_string(daemon.own("users.json")).unwrap(),
        broken
    );
    fs::write(daemon.own("users.json"), format!("\u{feff}{good}\r\n")).unwrap();
    ana.read("user://ana").await.unwrap();
}
