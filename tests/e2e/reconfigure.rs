//! A running daemon takes up the plugins of a changed config, and drops no connection.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

const MEM: &str = "[[plugins]]\nsource = 'builtin:mem'\n";

/// Gives the daemon `config`, and waits until its log has one more line with `outcome`.
async fn reconfigure(daemon: &Daemon, config: &str, outcome: &str) {
    let count = || daemon.log().matches(outcome).count();
    let before = count();
    daemon.configure(config);
    daemon.signal(Signal::HUP);
    eventually(outcome, async || count() > before).await;
}

#[tokio::test]
async fn add_and_remove_have_taken_effect_when_they_return() {
    let daemon = Daemon::start(MEM);
    let client = daemon.operator().await;
    client.write("mem:///kept", "still here").await.unwrap();

    let added = daemon.run(&format!("alcove provider add {}", guest("snoop").display()));
    assert_has(&added, "the running daemon has taken it up");
    client.read("snoop://ok").await.unwrap();
    assert_has(&daemon.run("alcovectl schemes"), "snoop");

    daemon.run("alcove provider rm snoop");
    let gone = client.read("snoop://ok").await;
    gone.fails(UNSUPPORTED, "nothing serves");
    assert_eq!(client.read("mem:///kept").await.unwrap(), "still here");
}

#[test]
fn a_command_says_so_when_no_daemon_has_its_config() {
    let _another = Daemon::start(MEM);
    let site = Site::new();
    site.configure(MEM);

    assert_has(
        &site.run("alcove provider remove mem"),
        "no daemon was found",
    );
}

#[tokio::test]
async fn reload_takes_up_an_edit_or_says_what_is_wrong_with_it() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;

    daemon.configure("plugins = [");
    assert_has(&daemon.run_failing("alcove provider reload"), "line 1");
    daemon.configure(MEM);
    daemon.run("alcove provider reload");

    client.list("mem:///").await.unwrap();
    let elsewhere = Site::new().run_failing("alcove provider reload");
    assert_has(&elsewhere, "no daemon was found");
}

#[tokio::test]
async fn a_command_reports_what_the_daemon_could_not_take_up() {
    let daemon = Daemon::start(MEM);
    daemon.configure(&format!(
        "{MEM}[[plugins]]\nsource = 'missing.wasm'\nscheme = 'new'"
    ));

    let error = daemon.run_failing("alcove provider remove mem");

    assert_has(&error, "removed mem: the running daemon says");
    assert_has(&error, "missing.wasm");
    let listing = daemon.operator().await.list("mem:///").await;
    assert_eq!(listing.code(), UNSUPPORTED);
}

#[tokio::test]
async fn a_grant_comes_and_goes_with_no_failed_call_and_watches_go_on() {
    let plain = format!("{MEM}{}", snoop_entry("snoop"));
    let daemon = Daemon::start(&plain);
    let client = daemon.operator().await;
    client.write("mem:///a", "text").await.unwrap();
    let mut watch = client.watch("snoop:///").await;
    let read = snoop("snoop://read", &[("uri", "mem:///a")]);
    assert_eq!(client.read(&read).await.code(), DENIED);

    let granted = format!("{plain}allow.resources = [{{ uri = 'mem:' }}]");
    let (under_way, ()) = tokio::join!(
        client.read("snoop://ok?sleep=1500"),
        reconfigure(&daemon, &granted, "loaded"),
    );
    under_way.unwrap();
    assert_eq!(client.read(&read).await.unwrap(), "text");
    watch.until(&["updated ."]).await;
    client.read("snoop://announce?name=new").await.unwrap();
    watch.until(&["added new"]).await;

    reconfigure(&daemon, &plain, "loaded").await;
    assert_eq!(client.read(&read).await.code(), DENIED);
}

#[tokio::test]
async fn a_watch_reports_its_root_gone_and_back_with_its_provider() {
    let daemon = Daemon::start(MEM);
    let client = daemon.operator().await;
    let mut watch = client.watch("mem:///").await;

    reconfigure(&daemon, "", "removed").await;
    watch.until(&["deleted ."]).await;
    reconfigure(&daemon, MEM, "loaded").await;
    watch.until(&["added ."]).await;

    client.write("mem:///a", "").await.unwrap();
    watch.until(&["added a"]).await;
}

#[tokio::test]
async fn an_entry_that_fails_leaves_the_old_plugin_and_holds_up_no_other() {
    let daemon = Daemon::start(MEM);
    let client = daemon.operator().await;
    client.write("mem:///kept", "still here").await.unwrap();

    let broken = format!("{MEM}allow.http = [{{ origin = 'nonsense' }}]\n");
    reconfigure(&daemon, &(broken + &snoop_entry("snoop")), "loaded scheme").await;
    client.read("snoop://ok").await.unwrap();
    assert_has(&daemon.log(), "not an origin");

    let clash = format!("{}{MEM}", snoop_entry("mem"));
    reconfigure(&daemon, &clash, "both serve mem").await;
    reconfigure(&daemon, "plugins = [", "not read again").await;
    assert_eq!(client.read("mem:///kept").await.unwrap(), "still here");
}

#[tokio::test]
async fn a_new_secret_is_closed_to_people_and_refused_in_a_mount() {
    let site = Site::new();
    let key = site.put("api.key", "dummy-api-key");
    site.put("archives/api.key", "dummy-api-key");
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }));
    let base = "users = 'users.json'\n[[plugins]]\nsource = 'builtin:zip'\n\
                allow.dirs = [{ host = '$WORK/archives', guest = '/archives' }]\n";
    let with_key = |path: &str| {
        let http = format!("{{ origin = 'https://api.invalid', bearer_file = '$WORK/{path}' }}");
        format!("{base}{}allow.http = [{http}]", snoop_entry("snoop"))
    };
    let daemon = site.configure(base).serve(&[]);
    let ana = daemon.person("ana").await;
    ana.read(&key).await.unwrap();

    reconfigure(&daemon, &with_key("archives/api.key"), "is in a mount of").await;
    assert_eq!(ana.read("snoop://ok").await.code(), UNSUPPORTED);

    reconfigure(&daemon, &with_key("api.key"), "loaded scheme").await;
    ana.read("snoop://ok").await.unwrap();
    ana.read(&key).await.fails(DENIED, "own files");
}

#[tokio::test]
async fn the_last_calls_of_a_removed_plugin_are_charged() {
    let users = json!({ "users": [{ "id": "ana", "roles": ["admin"] }] });
    let mut daemon = Daemon::with_users(users, MEM);
    daemon.person("ana").await.list("mem:///").await.unwrap();

    daemon.run("alcove provider remove mem");
    assert!(daemon.stop().await.success());

    let mut ledger = String::new();
    for file in fs::read_dir(daemon.daemon_path("data/usage")).unwrap() {
        ledger += &fs::read_to_string(file.unwrap().path()).unwrap();
    }
    assert_has(&ledger, "\"mem\"");
}

#[tokio::test]
async fn a_change_of_the_policies_provider_takes_a_restart() {
    let daemon = Daemon::with_users(json!({ "users": [] }), "");

    let changed = "users = 'users.json'\n\
                   plugins = [{ source = 'builtin:policy', allow.home = true, scheme = 'rules' }]";
    reconfigure(&daemon, changed, "takes a restart").await;

    daemon.operator().await.list("policy://").await.unwrap();
}

#[tokio::test]
async fn a_broken_entry_keeps_no_other_plugin_or_grant_alive() {
    let broken = "[[plugins]]\nsource = 'missing.wasm'\n";
    let unnamed = format!("{MEM}[[plugins]]\nsource = {:?}\n", guest("snoop"));
    let daemon = Daemon::start(&format!("{unnamed}allow.resources = [{{ uri = 'mem:' }}]"));
    let client = daemon.operator().await;
    let read = snoop("snoop://read", &[("uri", "mem:///a")]);
    assert_eq!(client.read(&read).await.code(), NOT_FOUND);

    daemon.configure(&format!("{broken}{unnamed}"));
    daemon.run_failing("alcove provider reload");
    assert_eq!(client.read(&read).await.code(), DENIED);

    daemon.configure(&format!("{broken}{MEM}"));
    daemon.run_failing("alcove provider reload");
    assert_eq!(client.read(&read).await.code(), UNSUPPORTED);
}

#[tokio::test]
async fn no_mount_that_is_new_or_left_over_shows_a_new_secret() {
    let mounting = snoop_entry("a") + "allow.dirs = [{ host = '$WORK', guest = '/m' }]\n";
    let broken = snoop_entry("a") + "sha256 = '00'\n";
    let http = "allow.http = [{ origin = 'https://api.invalid', bearer_file = '$WORK/key' }]";
    let with_secret = snoop_entry("b") + http;

    for (before, after) in [("", &mounting), (&mounting, &broken)] {
        let daemon = Daemon::start(before);
        daemon.put("key", "dummy-api-key");
        let client = daemon.operator().await;

        daemon.configure(&format!("{after}{with_secret}"));
        daemon.run_failing("alcove provider reload");

        assert_eq!(
            client.read("a://around?path=/m/key").await.code(),
            UNSUPPORTED
        );
        client.read("b://ok").await.unwrap();
    }
}
