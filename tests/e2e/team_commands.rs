//! Tests of the commands that set up a team: `init`, `user add`, `role add` and `team member`.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Returns a site whose config and users file are those of `alcove init`.
fn initialized() -> Site {
    let site = Site::new();
    fs::remove_file(site.daemon_path("alcove.toml")).unwrap();
    site.run("alcove init");
    site
}

/// Returns a site with `users` as its users file.
fn with_users(users: &Value) -> Site {
    let site = Site::new();
    fs::write(site.daemon_path("users.json"), users.to_string()).unwrap();
    site.configure("users = 'users.json'");
    site
}

fn users_file(site: &Site) -> Value {
    serde_json::from_slice(&fs::read(site.daemon_path("users.json")).unwrap()).unwrap()
}

/// Adds a person with `flags`, and returns their token.
fn add_person(site: &Site, flags: &str) -> String {
    let printed = site.run(&format!("alcove user add {flags} --token"));
    printed.trim().to_owned()
}

/// Runs a command line that must succeed, and returns its stderr.
#[track_caller]
fn warnings(site: &Site, line: &str) -> String {
    let output = site.pipe(line, b"");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn the_starter_gives_a_person_their_home_and_their_teams_folder_alone() {
    let site = initialized();
    let ana = add_person(&site, "ana");
    let bo = add_person(&site, "bo");
    site.run("alcove team member add web ana");
    let file = site.put("f", "");
    let daemon = site.serve(&[]);
    let ana = daemon.person(&ana).await;
    let bo = daemon.person(&bo).await;

    ana.write("home:///own", "hers").await.unwrap();
    ana.write("home://web/plan", "ours").await.unwrap();

    ana.read(&file).await.fails(DENIED, "");
    ana.list("user://").await.fails(DENIED, "");
    bo.read("home:///own").await.fails(NOT_FOUND, "");
    bo.read("home://web/plan").await.fails(DENIED, "");
}

#[test]
fn init_writes_where_the_other_commands_look() {
    let site = Site::new();
    let alcove = |arguments: &[&str]| {
        let mut command = site.command("alcove", arguments);
        command.env_remove("ALCOVE_CONFIG");
        let output = command.env("HOME", site.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };

    assert!(!alcove(&["init"]).contains("export"));

    let users = site.path(".config/alcove/users.json");
    assert_eq!(
        users.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(alcove(&["user", "add", "ana"]), "");
    assert_has(&alcove(&["user", "list"]), "ana  (staff)  home:*");
}

#[test]
fn init_in_a_folder_prints_how_to_aim_at_it() {
    let site = Site::new();
    let script = "eval \"$(\"$0\" init \"it's ours\" | grep export)\" && \"$0\" user add ana";
    let arguments = ["-c", script, env!("CARGO_BIN_EXE_alcove")];

    let output = site.command("sh", &arguments).output().unwrap();

    assert!(output.status.success(), "{output:?}");
    assert_has(&site.text("it's ours/users.json"), "ana");
}

#[test]
fn a_team_in_a_folder_keeps_its_homes_there() {
    let site = Site::new();
    site.run("alcove init team");

    let daemon = site.serve(&["--config", "team/alcove.toml"]);
    daemon.run("alcovectl mkdir home:///d");

    assert!(site.has("team/homes/operator"));
}

#[test]
fn the_commented_keys_of_the_starter_are_real() {
    let site = initialized();
    let starter = fs::read_to_string(site.daemon_path("alcove.toml")).unwrap();
    let is_setting = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let lines = starter.lines().map(|line| line.trim_start_matches("# "));
    let settings: Vec<_> = lines.filter(is_setting).collect();

    // The certificate is missing, which is found only once every key has been parsed.
    let message = site
        .configure(&settings.join("\n").replace("~/", ""))
        .run_failing("alcove serve --check");

    assert_has(&message, "own/cert.pem");
}

#[test]
fn init_overwrites_neither_file_and_makes_neither_alone() {
    for (there, other) in [("alcove.toml", "users.json"), ("users.json", "alcove.toml")] {
        let site = Site::new();
        site.put(there, "mine");

        assert_has(&site.run_failing("alcove init ."), there);

        assert_eq!(site.text(there), "mine");
        assert!(!site.has(other));
    }
}

#[test]
fn an_init_that_fails_half_way_leaves_nothing() {
    let site = Site::new();
    // The users file fits in the one block that a file may have, and the config does not.
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" init new/team";
    let arguments = ["-c", script, env!("CARGO_BIN_EXE_alcove")];

    let output = site.command("sh", &arguments).output().unwrap();

    assert_has(&String::from_utf8_lossy(&output.stderr), "alcove.toml");
    assert!(!site.has("new"));
}

#[test]
fn the_default_role_is_only_for_a_new_person_with_no_role() {
    let site = initialized();
    site.run("alcove role add site --grant file:read:/srv/site");

    site.run("alcove user add kim --role site");
    site.run("alcove user add kim --update --account other");
    site.run("alcove user add ana --update");

    let users = &users_file(&site)["users"];
    assert_eq!(users[0]["roles"], json!(["site"]));
    assert_eq!(users[1]["roles"], json!(["staff"]));
}

#[test]
fn a_person_of_another_users_file_is_a_guest() {
    let site = initialized();

    site.run("alcove user add ana --users other.json");

    assert_has(&site.run("alcove user list --users other.json"), "(guest)");
}

#[tokio::test]
async fn a_grant_names_a_folder_with_a_comma_and_a_space() {
    let site = initialized();
    let inside = site.put("Acme, Inc/f", "theirs");
    let cut_short = site.put("Acme/f", "ours");
    let grants = format!("file:read:{},mem:read", site.path("Acme, Inc").display());
    let mut add_role = site.command("alcove", &["role", "add", "acme", "--grant", &grants]);
    assert!(add_role.status().unwrap().success());
    let token = add_person(&site, "kim --role acme");
    let daemon = site.serve(&[]);
    let kim = daemon.person(&token).await;

    assert_eq!(kim.read(&inside).await.unwrap(), "theirs");
    kim.read(&cut_short).await.fails(DENIED, "");
    kim.list("home:///").await.fails(DENIED, "");
    assert_eq!(users_file(&site)["roles"]["acme"][1], "mem:read");
}

#[test]
fn adding_a_member_touches_nothing_else() {
    let mut users = json!({
        "roles": {},
        "teams": [{ "id": "web", "colour": "red", "folders": {
            "ana": { "reads": ["."], "writes": ["notes"], "since": 2020 },
            "bo": { "reads": [], "writes": ["old"], "since": 2021 },
        } }],
        "projects": [{ "id": "site" }],
        "users": [
            { "id": "ana", "roles": ["admin"], "memberships": ["web"] },
            { "id": "bo", "roles": ["admin"], "memberships": ["web:site"], "primary": "web:site",
              "email": "bo@example.com" },
        ],
        "theme": "dark",
    });
    let site = with_users(&users);

    let printed = site.run("alcove team member add web bo --read ./docs/ --write a,b");

    assert_eq!(printed, "bo is on web (reads docs/; writes a,b/)\n");
    users["teams"][0]["folders"]["bo"] =
        json!({ "reads": ["docs"], "writes": ["a,b"], "since": 2021 });
    assert_eq!(users_file(&site), users);
}

#[test]
fn a_repeat_with_no_flags_widens_nothing() {
    let site = initialized();
    site.run("alcove user add ana");
    let first = site.run("alcove team member add web ana --read docs");
    let before = users_file(&site);

    let second = site.run("alcove team member add web ana");

    assert_eq!(first, "made the team web\nana is on web (reads docs/)\n");
    assert_eq!(second, "ana is on web (reads docs/)\n");
    assert_eq!(users_file(&site), before);
}

#[test]
fn a_refused_member_changes_nothing() {
    let site = initialized();
    site.run("alcove user add ana");
    let before = users_file(&site);

    for (arguments, cause) in [
        ("add web nobody", "alcove user add"),
        ("add web:site ana", "cannot be a team's id"),
        ("add web ana --read ../up", "not a folder"),
        ("add web ana --write /", "not a folder"),
        ("add web ana --write=", "not a folder"),
        ("rm web ana", "there is no team web"),
    ] {
        let message = site.run_failing(&format!("alcove team member {arguments}"));
        assert_has(&message, cause);
    }
    assert_eq!(users_file(&site), before);
}

#[test]
fn members_that_are_added_at_once_are_all_kept() {
    let ids = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let people = ids.map(|id| json!({ "id": id, "roles": ["admin"] }));
    let site = with_users(&json!({ "users": people }));

    std::thread::scope(|scope| {
        for id in ids {
            let site = &site;
            scope.spawn(move || site.run(&format!("alcove team member add web {id}")));
        }
    });

    let members = ids.map(|id| format!("{id} (writes all)")).join("  ");
    assert_eq!(site.run("alcove team list"), format!("web  {members}\n"));
}

#[test]
fn removing_a_member_clears_their_projects_folders_and_primary() {
    let site = with_users(&json!({
        "teams": [
            { "id": "web", "folders": { "ana": { "writes": ["."] }, "bo": { "reads": ["."] } } },
            { "id": "web2" },
        ],
        "projects": [{ "id": "site" }],
        "users": [
            { "id": "ana", "memberships": ["web", "web:site", "web2"], "primary": "web:site" },
            { "id": "bo", "memberships": ["web:*"] },
        ],
    }));

    site.run("alcove team member rm web ana");

    let users = users_file(&site);
    let ana = json!({ "id": "ana", "roles": ["guest"], "memberships": ["web2"] });
    assert_eq!(users["users"][0], ana);
    assert_eq!(users["teams"][0]["folders"]["ana"], Value::Null);
    assert_eq!(
        site.run("alcove team list"),
        "web  bo (reads all)\nweb2  ana (no folders)\n"
    );
    let repeat = site.run_failing("alcove team member rm web ana");
    assert_has(&repeat, "ana is not on the team web");
}

#[test]
fn a_member_whose_roles_shut_them_out_is_warned_of() {
    let site = initialized();
    site.run("alcove user add kim --role guest");

    let warning = warnings(&site, "alcove team member add web kim");

    assert_has(&warning, "no role of kim has a grant on home:");
}

#[tokio::test]
async fn a_home_that_outlasts_its_person_is_warned_of() {
    let site = initialized();
    let token = add_person(&site, "fy");
    assert_eq!(warnings(&site, "alcove user add gil"), "");
    let daemon = site.serve(&[]);
    let fy = daemon.person(&token).await;
    fy.write("home:///diary", "").await.unwrap();

    assert_eq!(warnings(&site, "alcove user add fy --update"), "");
    for line in ["alcove user rm fy", "alcove user add fy"] {
        let warning = warnings(&site, line);
        assert_has(&warning, "fy is still there");
        assert_has(&warning, "alcovectl ls home://user:fy/");
    }
    assert_eq!(warnings(&site, "alcove user rm gil"), "");
    assert_eq!(site.run("alcovectl ls home://user:fy/"), "diary\n");
}

#[test]
fn a_folder_that_outlasts_its_team_is_warned_of() {
    let site = initialized();
    site.run("alcove user add ana");
    site.run("alcove team add web");
    let daemon = site.serve(&[]);
    daemon.run("alcovectl mkdir home://web/plans");

    for command in ["rm web", "add web", "rm web", "member add web ana"] {
        let warning = warnings(&site, &format!("alcove team {command}"));
        assert_has(&warning, "web is still there");
        assert_has(&warning, "alcovectl ls home://team:web/");
    }
}

/// Returns a site whose Homes are in a bucket at `server`, which is also the issuer of a credential
/// that expires at `expires`.
fn on_bucket(server: &TcpListener, expires: u64) -> Site {
    let address = server.local_addr().unwrap();
    let credential = json!({
        "token": "dummy",
        "expires": expires,
        "refresh_url": format!("http://{address}/token"),
        "refresh_token": "dummy",
    });

    let site = Site::new();
    fs::write(site.daemon_path("key.json"), credential.to_string()).unwrap();
    site.configure(&format!(
        "users = 'users.json'\n\
         homes = {{ store = 'gcs', url = 'http://{address}/homes', credential = 'key.json' }}"
    ));
    site
}

#[test]
fn a_bucket_that_never_answers_does_not_stop_an_edit() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = on_bucket(&silent, u32::MAX.into());

    let warning = warnings(&site, "alcove user add ana");

    assert_has(&warning, "cannot tell whether");
    assert_has(&warning, "did not answer");
    assert_has(&site.run("alcove user list"), "ana");
}

#[test]
fn an_edit_does_not_use_up_the_daemons_refresh_token() {
    let issuer = TcpListener::bind("127.0.0.1:0").unwrap();
    issuer.set_nonblocking(true).unwrap();
    let site = on_bucket(&issuer, 1);

    assert_has(&warnings(&site, "alcove user add ana"), "has expired");

    assert!(issuer.accept().is_err(), "the issuer was called");
}
