//! Tests that every way in shares one pipeline, and that its errors can be matched by reason.

use std::error::Error;
use std::io;

use ahp::ResourceRequestHandlers;
use alcove::{ErrorKind, Files, Host, Plugin, Reason, Session, Write};

use crate::support::*;

/// Starts a daemon on which Ana may do anything, and Bo nothing.
fn start() -> Daemon {
    let users = json!({ "users": [{ "id": "ana", "roles": ["admin"] }, { "id": "bo" }] });
    Daemon::with_users(users, "")
}

async fn calls(daemon: &Daemon, scheme: &str, operation: &str, code: i32) -> Option<f64> {
    let labels = format!(r#"scheme="{scheme}",operation="{operation}",code="{code}""#);
    daemon
        .metric(&format!("alcove_calls_total{{{labels}}}"))
        .await
}

#[tokio::test]
async fn a_relayed_call_is_gated_audited_counted_and_charged() {
    let mut daemon = start();
    let owner = Client::named(&daemon.url(&daemon.token()), "ed").await;
    let handlers = ResourceRequestHandlers::new()
        .on_resource_write(async |_| Ok(serde_json::from_value(json!({})).unwrap()));
    owner.ahp.set_resource_request_handlers(handlers);

    let ana = daemon.person("ana").await;
    ana.write("v://ed/a", "12345").await.unwrap();
    let bo = daemon.person("bo").await;
    bo.write("w://ed/a", "1").await.fails(DENIED, "w:put");

    daemon
        .wait_for_log(r#"who="user:ana" operation="put" uri="v://ed/a" code=0"#)
        .await;
    // The schemes are the callers' own choice, so they share one label.
    assert_eq!(calls(&daemon, "_published", "put", 0).await, Some(1.0));
    assert_eq!(calls(&daemon, "_published", "put", DENIED).await, Some(1.0));

    assert!(daemon.stop().await.success());
    assert_eq!(daemon.run("alcove usage"), "user:ana\n");
    assert_has(&daemon.run("alcove usage user:ana"), "calls 1  bytes 5");
}

#[tokio::test]
async fn a_call_of_the_files_bridge_is_gated_audited_counted_and_charged() {
    let mut daemon = start();
    let write = json!({ "action": "write", "path": "f", "data": "aGk=", "if": "any" });
    let read = json!({ "action": "read", "path": "f" });
    for (token, request, wanted) in [
        ("ana", &write, 200),
        ("ana", &read, 200),
        ("bo", &read, 403),
    ] {
        let (status, _body) = daemon.http("/v1/files", token, Some(request.clone())).await;
        assert_eq!(status, wanted);
    }

    daemon
        .wait_for_log(r#"who="user:bo" operation="get" uri="home:///f""#)
        .await;
    assert_eq!(calls(&daemon, "home", "put", 0).await, Some(1.0));
    assert_eq!(calls(&daemon, "home", "get", DENIED).await, Some(1.0));

    assert!(daemon.stop().await.success());
    assert_eq!(daemon.run("alcove usage"), "user:ana\n");
    assert_has(&daemon.run("alcove usage user:ana"), "calls 2  bytes 4");
}

#[tokio::test]
async fn the_histogram_keeps_the_spelling_of_its_bounds() {
    let daemon = start();
    daemon.operator().await.list("user://").await.unwrap();

    let (_status, text) = daemon.http("/metrics", &daemon.token(), None).await;
    let bounds: Vec<_> = text
        .lines()
        .filter_map(|line| line.split_once("le=\"")?.1.split('"').next())
        .collect();
    assert_eq!(
        bounds.join(" "),
        "0.00005 0.00025 0.001 0.005 0.025 0.1 0.5 2.5 10 +Inf"
    );
}

/// Returns a session on a host with `file:`, and with `home:` whose quota is 1,000 bytes.
async fn session_with_home(site: &Site) -> Session {
    let limits = serde_json::from_value(json!({ "person_home": 1000 })).unwrap();
    let builder = Host::builder()
        .files(Files::new())
        .plugin(Plugin::builtin("home").allow_caller_home())
        .data_dir(site.daemon_path("data"))
        .limits(limits);
    builder.build().await.unwrap().operator()
}

#[tokio::test]
async fn a_refusal_has_the_same_reason_from_the_disk_and_through_a_guest() {
    let site = Site::new();
    let session = session_with_home(&site).await;

    for directory in [site.uri("d"), "home:///d".to_owned()] {
        session.mkdir(&directory).await.unwrap();
        let file = format!("{directory}/f");
        session.write(&file, Write::new("a")).await.unwrap();

        let error = session
            .write(&directory, Write::new("a"))
            .await
            .unwrap_err();
        assert_eq!(error.reason(), Some(Reason::IsDirectory), "{error}");

        let recursive = false;
        let error = session.delete(&directory, recursive).await.unwrap_err();
        assert_eq!(error.reason(), Some(Reason::NotEmpty), "{error}");
        assert_eq!(error.kind(), ErrorKind::Denied);
    }

    let too_much = Write::new([0; 5000]);
    let error = session.write("home:///large", too_much).await.unwrap_err();
    assert_eq!(error.reason(), Some(Reason::OverQuota), "{error}");
}

#[tokio::test]
async fn an_error_keeps_what_the_system_said() {
    let site = Site::new();
    let host = Host::builder().files(Files::new()).build().await.unwrap();

    let error = host.operator().read(&site.uri("none")).await.unwrap_err();
    let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(source.kind(), io::ErrorKind::NotFound);
}
