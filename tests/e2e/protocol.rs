//! The connection: tokens, the handshake, malformed messages and limits.

use std::os::unix::fs::PermissionsExt;

use futures_util::SinkExt;
use tungstenite::client::IntoClientRequest;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::support::*;

async fn upgrade_status(url: &str, headers: &[(&'static str, &str)]) -> u16 {
    let mut request = url.into_client_request().unwrap();
    headers
        .iter()
        .for_each(|(name, value)| _ = request.headers_mut().insert(*name, value.parse().unwrap()));
    match tokio_tungstenite::connect_async(request).await {
        Ok((_, response)) => response.status().as_u16(),
        Err(tungstenite::Error::Http(response)) => response.status().as_u16(),
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
async fn a_token_is_needed_even_on_loopback() {
    let daemon = Daemon::start("");
    let bare = format!("ws://{}/", daemon.address);
    assert_eq!(upgrade_status(&bare, &[]).await, 401);
    assert_eq!(upgrade_status(&daemon.url("wrong"), &[]).await, 401);
    assert_eq!(upgrade_status(&daemon.url(&daemon.token()), &[]).await, 101);
    assert_eq!(
        upgrade_status(
            &bare,
            &[("authorization", &format!("Bearer {}", daemon.token()))]
        )
        .await,
        101
    );
    assert_eq!(
        daemon
            .own("data/token")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    daemon.logged("refused").await;
    assert!(!daemon.log().contains(&daemon.token()));
}

#[tokio::test]
async fn without_a_token_no_web_page_gets_in() {
    let daemon = Site::new().serve(&["--without-connection-token"]);
    let url = format!("ws://{}/", daemon.address);
    assert_eq!(upgrade_status(&url, &[]).await, 101);
    assert_eq!(
        upgrade_status(&url, &[("origin", "https://example.com")]).await,
        403
    );
}

#[tokio::test]
async fn the_handshake_describes_a_host_with_no_agents() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let (hello, root) = (&client.hello, &client.hello["snapshots"][0]["state"]);
    assert_eq!(hello["defaultDirectory"], daemon.uri(""));
    assert_eq!(root["agents"], json!([]));
    assert_eq!(root["_meta"], hello["_meta"]);
    assert_eq!(hello["_meta"].get("ahpd.resourceProviders"), None);
    assert_eq!(
        hello["_meta"]["ahpd.grants"]["file"]["groups"]["read"],
        json!(["get", "list", "resolve", "watch"])
    );
    client.ahp.ping().await.unwrap();
    assert_eq!(
        client.call("listSessions", json!({})).await.unwrap(),
        json!({ "items": [] })
    );
    for (method, code) in [
        ("createSession", -32002),
        ("fetchTurns", -32001),
        ("createTerminal", UNSUPPORTED),
        ("initialize", UNSUPPORTED),
    ] {
        client.call(method, json!({})).await.fails(code, "");
    }
    client
        .subscribe("ahp-session:/none")
        .await
        .fails(-32001, "no channel");
    client.read("nobody://x").await.fails(UNSUPPORTED, "nobody");
}

#[tokio::test]
async fn only_ping_is_served_before_a_version_is_agreed() {
    let daemon = Daemon::start("");
    let mut raw = Raw::open(&daemon.url(&daemon.token())).await;
    assert_eq!(
        raw.call("ping", json!({})).await,
        json!({ "jsonrpc": "2.0", "id": 1, "result": null })
    );
    assert_eq!(
        raw.call("resourceList", json!({ "uri": "/" })).await["error"]["code"],
        UNSUPPORTED
    );
    let refusal = raw
        .call("initialize", json!({ "protocolVersions": ["2.0.0"] }))
        .await;
    assert_eq!(refusal["error"]["code"], -32005);
    assert!(refusal["error"]["data"]["supportedVersions"].is_array());
    assert_eq!(raw.next().await, None);
}

#[tokio::test]
async fn what_an_editor_sends_on_connecting_keeps_the_socket_open() {
    let daemon = Daemon::start("");
    let mut raw = Raw::open(&daemon.url(&daemon.token())).await;
    let hello = json!({ "protocolVersions": ["0.10.0"], "clientId": "editor", "initialSubscriptions": ["ahp-root:", "x:/"] });
    let hello = raw.call("initialize", hello).await["result"].take();
    assert_eq!(
        (
            &hello["protocolVersion"],
            &hello["snapshots"][0]["resource"]
        ),
        (&json!("0.10.0"), &json!("ahp-root:"))
    );
    raw.send(
        json!({ "jsonrpc": "2.0", "method": "setClientManagedSettingsPermissions", "params": {} }),
    )
    .await;
    let action = json!({ "channel": "ahp-root://", "clientSeq": 0, "action": { "type": "root/configChanged", "config": {} } });
    raw.send(json!({ "jsonrpc": "2.0", "method": "dispatchAction", "params": action }))
        .await;
    assert!(raw.next().await.unwrap()["params"]["rejectionReason"].is_string());
    assert!(raw.call("resourceList", json!({ "uri": "/" })).await["result"]["entries"].is_array());
}

#[tokio::test]
async fn a_malformed_message_gets_its_error_and_the_connection_stays() {
    let daemon = Daemon::start("");
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "raw").await;
    let deep = format!(
        r#"{{"id":1,"method":"resourceRead","params":{{"uri":{}"#,
        "[".repeat(100_000)
    );
    for (text, code) in [
        ("{", -32700),
        ("", -32700),
        (&deep, -32700),
        ("[]", -32600),
        ("7", -32600),
        (r#"{"jsonrpc":"2.0","id":1}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":7}"#, -32600),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"resourceRead","params":[]}"#,
            INVALID,
        ),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"resourceRead"}"#,
            INVALID,
        ),
    ] {
        raw.send(text).await;
        assert_eq!(
            raw.next().await.unwrap()["error"]["code"],
            code,
            "{text:.80}"
        );
    }
}

#[tokio::test]
async fn a_message_may_come_in_fragments() {
    let daemon = Daemon::start("");
    let mut raw = Raw::open(&daemon.url(&daemon.token())).await;
    for frame in [
        Frame::message(
            r#"{"jsonrpc":"2.0","id":5,"met"#,
            OpCode::Data(Data::Text),
            false,
        ),
        Frame::pong(Vec::new()),
        Frame::message(r#"hod":"ping"}"#, OpCode::Data(Data::Continue), true),
    ] {
        raw.0
            .send(tungstenite::Message::Frame(frame))
            .await
            .unwrap();
    }
    assert_eq!(raw.next().await.unwrap()["id"], 5);
}

#[tokio::test]
async fn a_bad_write_names_its_fault_and_changes_nothing() {
    let daemon = Daemon::start("limits = { resource = '1KiB', message = '64 KiB' }");
    let (client, file) = (daemon.operator().await, daemon.put("f", "old"));
    for (options, cause) in [
        (json!({ "data": 7 }), "data"),
        (json!({ "data": "@@", "encoding": "base64" }), "base64"),
        (json!({ "encoding": "latin1" }), "encoding"),
        (json!({ "position": -1 }), "position"),
        (json!({ "mode": "prepend" }), "mode"),
        (json!({ "createOnly": "yes" }), "createOnly"),
        (json!({ "channel": "ahp-session:/1" }), "channel"),
        (json!({ "data": "x".repeat(1025) }), "limits.resource"),
        (
            json!({ "data": "x".repeat(1022), "mode": "append" }),
            "limits.resource",
        ),
        (json!({ "data": "x".repeat(300_000) }), "limits.message"),
    ] {
        client
            .write_with(&file, "new", options)
            .await
            .fails(INVALID, cause);
    }
    assert_eq!(daemon.text("f"), "old");
    client
        .read(&daemon.put("large", [b'x'; 1025]))
        .await
        .fails(INVALID, "limits.resource");
}

#[tokio::test]
async fn a_write_takes_effect_before_the_next_call_on_its_uri() {
    let daemon = Daemon::start("");
    let (mut raw, uri) = (
        Raw::named(&daemon.url(&daemon.token()), "raw").await,
        daemon.uri("f"),
    );
    for round in 0..20 {
        raw.request(
            1,
            "resourceWrite",
            json!({ "uri": uri, "data": round.to_string(), "encoding": "utf-8" }),
        )
        .await;
        raw.request(2, "resourceRead", json!({ "uri": uri })).await;
        let answers = [raw.next().await.unwrap(), raw.next().await.unwrap()];
        assert_eq!(
            answers.iter().find(|answer| answer["id"] == 2).unwrap()["result"]["data"],
            round.to_string()
        );
    }
}

#[tokio::test]
async fn connections_and_calls_are_limited_but_a_ping_is_not() {
    let daemon = Daemon::start("plugins = ['$ROGUE']\nlimits = { connections = 1, calls = 2 }");
    let url = daemon.url(&daemon.token());
    let mut raw = Raw::named(&url, "raw").await;
    assert_eq!(upgrade_status(&url, &[]).await, 503);
    for id in 2..=4 {
        raw.request(id, "resourceRead", json!({ "uri": "rogue://sleep?60000" }))
            .await;
    }
    assert_has(
        raw.next().await.unwrap()["error"]["message"]
            .as_str()
            .unwrap(),
        "limits.calls",
    );
    assert_eq!(raw.call("ping", json!({})).await["id"], 1);
    drop(raw);
    eventually("the place is free", async || {
        upgrade_status(&url, &[]).await == 101
    })
    .await;
}

#[tokio::test]
async fn a_client_that_reads_nothing_cannot_shut_out_small_calls() {
    let daemon = Daemon::start("limits = { in_flight = '24MiB', message = '24MiB' }");
    let (large, small) = (
        daemon.put("large", vec![b'x'; 20 << 20]),
        daemon.put("small", "x"),
    );
    let (mut idle, client) = (
        Raw::named(&daemon.url(&daemon.token()), "idle").await,
        daemon.operator().await,
    );
    idle.request(1, "resourceRead", json!({ "uri": large }))
        .await;
    let served = r#"alcove_calls_total{scheme="file",operation="get",code="0"}"#;
    eventually("its read holds the budget", async || {
        daemon.metric(served).await.is_some()
    })
    .await;
    client
        .read(&large)
        .await
        .map(drop)
        .fails(FAILED, "limits.in_flight");
    assert_eq!(client.read(&small).await.unwrap(), "x");
    drop(idle);
    assert_eq!(client.read(&large).await.unwrap().len(), 20 << 20);
}

#[tokio::test]
async fn sigterm_lets_a_call_under_way_finish() {
    let mut daemon = Daemon::start("plugins = ['$ROGUE']");
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "raw").await;
    raw.request(2, "resourceRead", json!({ "uri": "rogue://sleep?4000" }))
        .await;
    assert_eq!(raw.call("ping", json!({})).await["id"], 1);
    assert!(daemon.stop().await.success());
    assert_eq!(raw.next().await.unwrap()["result"]["data"], "1");
}

#[tokio::test]
async fn an_at_sign_completes_a_path_in_utf16_offsets() {
    let daemon = Daemon::start("paths = ['$WORK', '/']");
    let (client, file) = (daemon.operator().await, daemon.put("src/Main é.rs", ""));
    let complete = async |text: &str, offset: usize| {
        let params = json!({ "channel": "ahp-session:/none", "kind": "userMessage", "text": text, "offset": offset });
        client.call("completions", params).await.unwrap()["items"].take()
    };
    let attachment = json!({ "type": "resource", "uri": file, "label": "src/Main é.rs" });
    let item = json!({ "insertText": "@src/Main é.rs", "rangeStart": 3, "rangeEnd": 10, "attachment": attachment });
    assert_eq!(complete("😀 @src/ma and more", 10).await, json!([item]));
    assert_eq!(complete("@s", 99).await[0]["insertText"], "@src/");
    assert_eq!(
        (complete("a@s", 3).await, complete("@none/", 6).await),
        (json!([]), json!([]))
    );
}

#[tokio::test]
async fn the_data_of_a_write_is_a_json_string_of_whole_characters() {
    let daemon = Daemon::start("");
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "raw").await;
    let mut write = async |data: &str| {
        let params = format!(
            r#"{{"uri":"{}","encoding":"utf-8","data":{data}}}"#,
            daemon.uri("f")
        );
        raw.send(format!(
            r#"{{"jsonrpc":"2.0","id":2,"method":"resourceWrite","params":{params}}}"#
        ))
        .await;
        raw.next().await.unwrap()["error"]["code"].as_i64()
    };
    assert_eq!(write(r#""\ud83d\ude00\n\"""#).await, None);
    for (data, code) in [
        (r#""\ud83d""#, -32602),
        (r#""\ude00a""#, -32602),
        ("[97]", -32602),
        ("\"a\nb\"", -32700),
    ] {
        assert_eq!(write(data).await, Some(code), "{data}");
    }
    assert_eq!(daemon.text("f"), "😀\n\"");
}

#[tokio::test]
async fn a_client_that_reads_nothing_while_it_sends_is_still_read() {
    let daemon = Daemon::start("");
    let (large, small) = (
        daemon.put("large", vec![b'x'; 32 << 20]),
        daemon.put("small", vec![b'x'; 30_000]),
    );
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "busy").await;
    raw.request(0, "resourceRead", json!({ "uri": large }))
        .await;
    raw.await_first_byte().await;
    for id in 1..200 {
        raw.request(id, "resourceRead", json!({ "uri": small }))
            .await;
    }
    for (id, name) in [(200, "first"), (201, "second")] {
        let write =
            json!({ "uri": daemon.uri(name), "encoding": "utf-8", "data": "x".repeat(16 << 20) });
        raw.request(id, "resourceWrite", write).await;
    }
    for _ in 0..202 {
        assert!(raw.next().await.unwrap()["error"].is_null());
    }
}

#[tokio::test]
async fn a_later_write_to_the_source_of_a_copy_waits_for_it() {
    let daemon = Daemon::start("");
    let files: Vec<_> = (0..100)
        .map(|index| daemon.put(&format!("d/{index}"), "old"))
        .collect();
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "hasty").await;
    raw.request(
        1000,
        "resourceCopy",
        json!({ "source": daemon.uri("d"), "destination": daemon.uri("backup") }),
    )
    .await;
    for (id, file) in (0..).zip(&files) {
        raw.request(id, "resourceDelete", json!({ "uri": file }))
            .await;
    }
    for _ in 0..=files.len() {
        assert_eq!(raw.next().await.unwrap()["result"], json!({}));
    }
    assert!((0..100).all(|index| daemon.text(&format!("backup/{index}")) == "old"));
}

#[tokio::test]
async fn a_message_must_say_that_it_is_json_rpc_2() {
    let daemon = Daemon::start("");
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "old").await;
    for version in [
        json!({}),
        json!({ "jsonrpc": "1.0" }),
        json!({ "jsonrpc": 2 }),
    ] {
        raw.send(merged(
            json!({ "id": 7, "method": "ping", "params": {} }),
            version,
        ))
        .await;
        assert_eq!(raw.next().await.unwrap()["error"]["code"], -32600);
    }
    assert!(raw.call("ping", json!({})).await.get("error").is_none());
}
