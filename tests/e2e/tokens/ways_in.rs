//! The ways to present a token, none of which leaves its holder with more than it has.

use alcove::{ErrorKind, Files, Host};

use super::{authenticate, operators_token, two_people};
use crate::support::*;

/// The code for a client id that is somebody else's.
const ID_TAKEN: i32 = -32003;

#[tokio::test]
async fn a_token_is_a_bearer_token_and_a_password() {
    let daemon = Daemon::start("");
    let inside = daemon.put("in/f", "x");
    let outside = daemon.put("out/f", "x");
    let token = operators_token(&daemon, json!({ "read": [daemon.uri("in")] })).await;

    for (uri, status) in [(&inside, 200), (&outside, 403)] {
        let dav_path = uri.replace("file://", "/dav/file");
        let basic = daemon.request("GET", &dav_path);
        let basic = basic.basic_auth("anybody", Some(&token.secret));
        for request in [basic, daemon.content("GET", &token.secret, uri)] {
            assert_eq!(request.send().await.unwrap().status(), status);
        }
    }
}

#[tokio::test]
async fn a_token_reaches_its_part_of_its_makers_home_over_the_bridge() {
    let users = json!({ "users": [{ "id": "ana", "roles": ["admin"] }] });
    let home = "plugins = [{ source = 'builtin:home', allow.caller_home = true }]";
    let daemon = Daemon::with_users(users, home);
    let ana = daemon.person("ana").await;
    let token = ana.create_token(json!({ "write": ["home:///out"] })).await;
    let token = token.unwrap();

    for (path, status) in [("out/f", 200), ("other", 403)] {
        let write = json!({ "action": "write", "path": path, "data": "aGk=", "if": "any" });
        let answer = daemon.http("/v1/files", &token.secret, Some(write)).await;
        assert_eq!(answer.0, status, "{path}");
    }
    assert_eq!(ana.read("home:///out/f").await.unwrap(), "hi");
}

#[tokio::test]
async fn a_token_narrows_a_connection_that_needed_none() {
    let daemon = Site::new().serve(&["--without-connection-token"]);
    let inside = daemon.put("in/f", "x");
    let outside = daemon.put("out/f", "x");
    let client = daemon.person("").await;
    let token = client.create_token(json!({ "read": [daemon.uri("in")] }));
    let token = token.await.unwrap();

    authenticate(&daemon, &client, &token.secret).await.unwrap();

    for holder in [&client, &daemon.person(&token.secret).await] {
        assert_eq!(holder.read(&inside).await.unwrap(), "x");
        assert_eq!(holder.read(&outside).await.code(), DENIED);
    }
    authenticate(&daemon, &client, "").await.unwrap();
    assert_eq!(client.read(&outside).await.code(), SIGN_IN);
}

#[tokio::test]
async fn a_token_that_is_refused_leaves_the_connection_with_nothing() {
    let daemon = Daemon::with_users(two_people(), "");
    let file = daemon.put("f", "x");
    let revoked = operators_token(&daemon, json!({})).await;
    let live = operators_token(&daemon, json!({})).await;
    daemon
        .operator()
        .await
        .revoke_token(&revoked)
        .await
        .unwrap();

    for first in [daemon.token(), "ana".to_owned()] {
        let client = daemon.person(&first).await;
        let result = authenticate(&daemon, &client, &revoked.secret).await;
        assert_eq!(result.code(), SIGN_IN);
        assert_eq!(client.read(&file).await.code(), SIGN_IN);

        let client = daemon.person(&first).await;
        let elsewhere = json!({ "resource": "https://other.example/", "token": live.secret });
        assert_eq!(client.call("authenticate", elsewhere).await.code(), INVALID);
        assert_eq!(client.read(&file).await.code(), SIGN_IN);
    }
}

#[tokio::test]
async fn a_token_takes_no_client_id_of_its_makers_or_of_another_token() {
    let daemon = Daemon::with_users(two_people(), "");
    for maker_token in [daemon.token(), "ana".to_owned()] {
        let makers_id = uuid::Uuid::new_v4().to_string();
        let siblings_id = uuid::Uuid::new_v4().to_string();
        let maker = Client::named(&daemon.url(&maker_token), &makers_id).await;
        let sibling = maker.create_token(json!({})).await.unwrap();
        let _sibling = Client::named(&daemon.url(&sibling.secret), &siblings_id).await;
        let token = maker.create_token(json!({})).await.unwrap();

        for id in [makers_id, siblings_id] {
            let mut raw = RawClient::open(&daemon.url(&token.secret)).await;
            let params = json!({ "protocolVersions": ["1.0.0"], "clientId": id });
            assert_eq!(
                raw.call("initialize", params).await["error"]["code"],
                ID_TAKEN
            );
            let params = json!({ "clientId": id, "lastSeenServerSeq": 0, "subscriptions": [] });
            assert_eq!(
                raw.call("reconnect", params).await["error"]["code"],
                NOT_FOUND
            );
        }
    }
}

#[tokio::test]
async fn a_connection_that_narrows_itself_stops_publishing_as_its_maker() {
    let daemon = Daemon::with_users(two_people(), "");
    let bo = daemon.person("bo").await;
    let ana = Client::named(&daemon.url("ana"), "editor").await;
    let answer = async |_, _| Ok(json!({ "data": "x", "encoding": "utf-8" }));
    ana.ahp.set_server_request_handler(answer);
    assert_eq!(bo.read("v://editor/a").await.unwrap(), "x");

    let token = ana.create_token(json!({})).await.unwrap();
    authenticate(&daemon, &ana, &token.secret).await.unwrap();

    assert_eq!(bo.read("v://editor/a").await.code(), UNSUPPORTED);
}

#[tokio::test]
async fn a_token_that_joins_its_makers_watch_gets_a_view_of_its_own() {
    let daemon = Daemon::start("");
    let operator = daemon.operator().await;
    let mut whole = operator.watch(&daemon.uri("")).await;
    let terms = json!({ "read": [daemon.uri("")], "hide": [".env"] });
    let agent = daemon.narrowed(&operator, terms).await;
    let mut narrow = agent.subscribe(&whole.channel()).await.unwrap();

    daemon.put(".env", "");
    whole.until(&["added .env"]).await;
    daemon.put("seen", "");

    let changes = narrow.until(&["added seen"]).await;
    assert!(!changes.concat().contains(".env"), "{changes:?}");
}

#[tokio::test]
async fn an_embedders_session_acts_under_a_token_until_that_ends() {
    let site = Site::new();
    let inside = site.put("in/f", "x");
    let outside = site.put("out/f", "x");
    // The host has no data directory, so its tokens are only in memory.
    let host = Host::builder().files(Files::new()).build().await.unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}/?tkn=own", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, host.router("own")).into_future());
    let operator = Client::named(&url, "operator").await;
    let token = operator.create_token(json!({ "read": [site.uri("in")] }));
    let token = token.await.unwrap();

    let session = host.sign_in(&token.secret).await.unwrap();
    assert_eq!(session.read(&inside).await.unwrap().data, b"x");
    let error = session.read(&outside).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);

    let mut watch = session.watch(&inside, false).await.unwrap();
    operator.revoke_token(&token).await.unwrap();
    assert!(watch.next().await.is_none());
    let error = session.read(&inside).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SignIn);
}

#[tokio::test]
async fn a_sessions_call_of_the_bridge_passes_the_gate() {
    let site = Site::new();
    let users = json!([{ "id": "ana", "roles": ["some"] }]);
    site.set_users(json!({ "roles": { "some": ["home:*:/out"] }, "users": users }));
    let builder = Host::builder().users(site.daemon_path("users.json"));
    let builder = builder.data_dir(site.daemon_path("data"));
    let session = builder.build().await.unwrap().sign_in("ana").await.unwrap();

    let write = |path| {
        let call = json!({ "action": "write", "path": path, "data": "", "if": "any" });
        session.bridge(call.to_string().into_bytes())
    };
    write("out/f").await.unwrap();
    assert_eq!(write("other").await.unwrap_err().kind(), ErrorKind::Denied);
}
