//! A guest reaches no more than both its caller and its plugin hold.

use std::fs;

use super::*;

#[tokio::test]
async fn without_the_grant_a_guest_reaches_nothing_and_the_log_has_the_line() {
    let site = Site::new();
    let serve = |allow: &str| {
        let entry = snoop_entry("snoop");
        site.configure(&format!("{MEM}{entry}[plugins.allow]\n{allow}"));
        site.serve(&[])
    };
    let daemon = serve("");
    let client = daemon.operator().await;

    let refused = read_through(&client, "mem:///a").await;
    refused.fails(DENIED, "not granted resource:mem:");
    let line = daemon.wait_for_log("[plugins.allow]").await;
    drop(daemon);

    let daemon = serve(line.split('`').nth(1).unwrap());
    let client = daemon.operator().await;
    client.write("mem:///a", "text").await.unwrap();
    assert_eq!(read_through(&client, "mem:///a").await.unwrap(), "text");
}

#[tokio::test]
async fn a_call_needs_both_the_callers_grant_and_the_plugins() {
    let users = people(
        &["snoop:read", "mem:read"],
        &["snoop:read", "mem:read:/in/bo"],
    );
    let config = format!("{MEM}{}", snoop_granted("{ uri = 'mem:///in' }"));
    let daemon = Daemon::with_users(users, &config);
    let operator = daemon.operator().await;
    operator.mkdir("mem:///in").await.unwrap();
    for name in ["in/all", "in/bo", "inside", "out"] {
        let uri = format!("mem:///{name}");
        operator.write(&uri, name).await.unwrap();
    }
    let ana = daemon.person("ana").await;
    let bo = daemon.person("bo").await;

    assert_eq!(read_through(&ana, "mem:///in/all").await.unwrap(), "in/all");
    assert_eq!(read_through(&bo, "mem:///in/bo").await.unwrap(), "in/bo");

    let refused = read_through(&bo, "mem:///in/all").await;
    refused.fails(DENIED, "bo, through snoop:, may not mem:get");
    for client in [&ana, &operator] {
        for uri in ["mem:///out", "mem:///inside", "mem:///missing", "file:///"] {
            read_through(client, uri).await.fails(DENIED, "not granted");
        }
    }
}

#[tokio::test]
async fn a_token_and_a_policy_bind_the_guest_too() {
    let users = people(&["*:*"], &[]);
    let config = format!("{MEM}{}", snoop_granted("{ uri = 'mem:' }"));
    let daemon = Daemon::with_users(users, &config);
    let operator = daemon.operator().await;
    for name in ["plain", "hidden", "denied"] {
        operator
            .write(&format!("mem:///{name}"), name)
            .await
            .unwrap();
    }
    let row = json!({
        "scope": "all", "kind": "resource", "effect": "deny", "match": { "uri": ["mem:///denied"] },
    });
    operator.write("policy://row", row).await.unwrap();
    let ana = daemon.person("ana").await;
    let terms = json!({ "read": ["snoop://", "mem:///plain"] });
    let token = ana.create_token(terms).await.unwrap();
    let agent = daemon.person(&token.secret).await;

    assert_eq!(read_through(&agent, "mem:///plain").await.unwrap(), "plain");
    assert_eq!(read_through(&agent, "mem:///hidden").await.code(), DENIED);
    assert_eq!(read_through(&ana, "mem:///denied").await.code(), DENIED);
    assert_eq!(read_through(&operator, "mem:///denied").await.code(), 0);
}

#[tokio::test]
async fn a_link_leads_no_guest_out_of_its_grant() {
    let site = Site::new();
    let inside = site.put("real/f", "inside");
    site.put("out", "outside");
    let leaving = site.link("real/leaving", "../out");
    let granted = site.link("granted", "real");
    site.configure(&snoop_granted(&format!("{{ uri = '{granted}' }}")));
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;

    for uri in [inside, format!("{granted}/f")] {
        assert_eq!(read_through(&client, &uri).await.unwrap(), "inside");
    }
    assert_eq!(read_through(&client, &leaving).await.code(), DENIED);
}

#[tokio::test]
async fn the_daemons_own_files_are_closed_to_a_guest_that_serves_the_operator() {
    let site = Site::new();
    fs::write(site.daemon_path("api.key"), "dummy-api-key").unwrap();
    let http = "allow.http = [{ origin = 'https://api.invalid', \
                auth.header = { name = 'x-key', file = 'api.key' } }]";
    site.configure(&format!("{}{http}", snoop_granted("{ uri = 'file:' }")));
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;

    assert_eq!(read_through(&client, &site.put("f", "x")).await.code(), 0);
    for name in ["api.key", "data/token", "alcove.toml"] {
        let uri = format!("file://{}", site.daemon_path(name).display());
        assert_eq!(client.read(&uri).await.code(), 0);
        read_through(&client, &uri).await.fails(DENIED, "own files");
    }
}

#[tokio::test]
async fn a_change_needs_the_grant_to_write_and_an_operation_that_writes() {
    let read_only = view_entry("view", "mem:///", "{ uri = 'mem:' }");
    let writing = snoop_granted("{ uri = 'mem:', write = true }");
    let daemon = Daemon::start(&format!("{MEM}{read_only}{writing}"));
    let client = daemon.operator().await;

    let refused = client.write("view:///a", "x").await;
    refused.fails(DENIED, "not granted resource-write:mem:");
    let mkdir = snoop("snoop://mkdir", &[("uri", "mem:///b")]);
    client.read(&mkdir).await.fails(DENIED, "while a read");

    assert!(client.list("mem:///").await.unwrap().is_empty());
}

#[tokio::test]
async fn authorize_reaches_no_resource() {
    let users = people(&["mem:read"], &[]);
    let config = format!("{MEM}{}", snoop_granted("{ uri = 'mem:' }"));
    let daemon = Daemon::with_users(users, &config);
    daemon.operator().await.write("mem:///a", "").await.unwrap();
    let ana = daemon.person("ana").await;

    // The guest opens any read whose action it can carry out within `authorize`.
    assert_eq!(ana.read("snoop://recall").await.code(), 0);
    let refused = read_through(&ana, "mem:///a").await;
    refused.fails(DENIED, "ana may not snoop:get");
}

#[tokio::test]
async fn a_bare_home_takes_in_the_team_folders_and_a_path_does_not() {
    let whole = view_entry("whole", "home://web/", "{ uri = 'home:' }");
    let own = view_entry("own", "home://web/", "{ uri = 'home:///' }");
    let other = view_entry("other", "home://user:ana/", "{ uri = 'home:' }");
    let config = format!("{HOME}{whole}{own}{other}");
    let daemon = Daemon::with_users(people(&["*:*"], &["*:*"]), &config);
    let ana = daemon.person("ana").await;
    ana.write("home://web/plan", "ours").await.unwrap();
    ana.write("home:///diary", "hers").await.unwrap();

    assert_eq!(ana.read("whole:///plan").await.unwrap(), "ours");
    assert_eq!(ana.read("own:///plan").await.code(), DENIED);
    let bo = daemon.person("bo").await;
    assert_eq!(bo.read("whole:///plan").await.code(), DENIED);

    // Only the operator themselves may name a Home by its owner.
    let operator = daemon.operator().await;
    assert_eq!(operator.read("home://user:ana/diary").await.code(), 0);
    assert_ne!(operator.read("other:///diary").await.code(), 0);
}

#[tokio::test]
async fn a_guest_gives_out_no_grant_that_its_plugin_lacks() {
    let config = view_entry("view", "role:///", "{ uri = 'role:', write = true }");
    let daemon = Daemon::with_users(people(&[], &[]), &config);
    let operator = daemon.operator().await;

    let refused = operator.write("view:///bos", json!({ "grants": ["*:*"] }));

    refused.await.fails(DENIED, "may not give out");
}

#[tokio::test]
async fn a_guests_change_is_audited_as_its_callers() {
    let config = format!("{MEM}{}", writable_view("view", "mem:///"));
    let daemon = Daemon::with_users(people(&["*:*"], &[]), &config);

    let ana = daemon.person("ana").await;
    ana.write("view:///a", "x").await.unwrap();

    let line = daemon.wait_for_log("uri=\"mem:///a\"").await;
    assert_has(&line, "who=\"user:ana\" via=\"view\" operation=\"put\"");
}

#[tokio::test]
async fn an_embedder_grants_a_resource() {
    use alcove::{Files, Host, Plugin};

    let site = Site::new();
    site.put("in/f", "text");
    let view = Plugin::from_path(guest("toolkit_view"))
        .config("root", site.uri(""))
        .allow_resource(site.uri("in"));
    let builder = Host::builder().files(Files::new()).plugin(view);
    let session = builder.build().await.unwrap().operator();

    assert_eq!(session.read("view:///in/f").await.unwrap().data, b"text");
    let refusal = session.read("view:///out").await.unwrap_err();
    assert_eq!(refusal.kind().code(), DENIED);
}

#[test]
fn a_grant_that_names_no_resource_stops_the_start() {
    for uri in ["mem", "/srv", "mem:///a?b", "mem:///**", ""] {
        let site = Site::new();
        site.configure(&snoop_granted(&format!("{{ uri = '{uri}' }}")));

        assert_has(&site.run_failing("alcove serve --check"), "is not a URI");
    }
}
