//! Tests of the connection itself: tokens, the handshake, malformed messages, the order of calls,
//! and limits.

use std::os::unix::fs::PermissionsExt;

use futures_util::SinkExt;
use tungstenite::Message;
use tungstenite::client::IntoClientRequest;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::support::*;

/// The error code for a message that is not JSON.
const PARSE_ERROR: i32 = -32700;

/// The error code for JSON that is not a JSON-RPC 2.0 message.
const INVALID_REQUEST: i32 = -32600;

/// The error code for an unknown channel or session.
const NO_CHANNEL: i32 = -32001;

/// The error code for a call that needs an agent.
const NO_AGENT: i32 = -32002;

/// The error code for a client that has no protocol version in common with the daemon.
const NO_VERSION: i32 = -32005;

const MIB: usize = 1 << 20;

/// Returns the HTTP status of a WebSocket upgrade, which is 101 if it is accepted.
async fn upgrade_status(url: &str, headers: &[(&'static str, &str)]) -> u16 {
    let mut request = url.into_client_request().unwrap();
    for &(name, value) in headers {
        request.headers_mut().insert(name, value.parse().unwrap());
    }

    match tokio_tungstenite::connect_async(request).await {
        Ok((_, response)) => response.status().as_u16(),
        Err(tungstenite::Error::Http(response)) => response.status().as_u16(),
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
async fn a_token_is_needed_even_on_loopback() {
    let daemon = Daemon::start("");
    let bare_url = format!("ws://{}/", daemon.address);
    let bearer = format!("Bearer {}", daemon.token());

    assert_eq!(upgrade_status(&bare_url, &[]).await, 401);
    assert_eq!(upgrade_status(&daemon.url("wrong"), &[]).await, 401);
    assert_eq!(upgrade_status(&daemon.url(&daemon.token()), &[]).await, 101);
    assert_eq!(
        upgrade_status(&bare_url, &[("authorization", &bearer)]).await,
        101
    );

    // Neither the token's file nor the log gives the token away.
    let permissions = daemon
        .daemon_path("data/token")
        .metadata()
        .unwrap()
        .permissions();
    assert_eq!(permissions.mode() & 0o777, 0o600);
    daemon.wait_for_log("refused").await;
    assert!(!daemon.log().contains(&daemon.token()));
}

#[tokio::test]
async fn without_a_token_no_web_page_gets_in() {
    let daemon = Site::new().serve(&["--without-connection-token"]);
    let url = format!("ws://{}/", daemon.address);
    let browser_headers = [("origin", "https://example.com")];

    assert_eq!(upgrade_status(&url, &[]).await, 101);
    assert_eq!(upgrade_status(&url, &browser_headers).await, 403);
}

#[tokio::test]
async fn the_handshake_describes_a_host_with_no_agents() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;

    let hello = &client.hello;
    let root_state = &hello["snapshots"][0]["state"];
    assert_eq!(hello["defaultDirectory"], daemon.uri(""));
    assert_eq!(root_state["agents"], json!([]));
    assert_eq!(root_state["_meta"], hello["_meta"]);
    assert_eq!(hello["_meta"].get("ahpd.resourceProviders"), None);
    assert_eq!(
        hello["_meta"]["ahpd.grants"]["file"]["groups"]["read"],
        json!(["get", "list", "resolve", "watch"])
    );

    client.ahp.ping().await.unwrap();
    let sessions = client.call("listSessions", json!({})).await.unwrap();
    assert_eq!(sessions, json!({ "items": [] }));

    for (method, code) in [
        ("createSession", NO_AGENT),
        ("fetchTurns", NO_CHANNEL),
        ("createTerminal", UNSUPPORTED),
        ("initialize", UNSUPPORTED),
    ] {
        client.call(method, json!({})).await.fails(code, "");
    }
    client
        .subscribe("ahp-session:/none")
        .await
        .fails(NO_CHANNEL, "no channel");
    client.read("nobody://x").await.fails(UNSUPPORTED, "nobody");
}

#[tokio::test]
async fn only_ping_is_served_before_a_version_is_agreed() {
    let daemon = Daemon::start("");
    let mut raw = RawClient::open(&daemon.url(&daemon.token())).await;

    let pong = raw.call("ping", json!({})).await;
    assert_eq!(pong, json!({ "jsonrpc": "2.0", "id": 1, "result": null }));

    let listing = raw.call("resourceList", json!({ "uri": "/" })).await;
    assert_eq!(listing["error"]["code"], UNSUPPORTED);

    // The daemon closes the connection once it has refused every version that was offered.
    let params = json!({ "protocolVersions": ["2.0.0"] });
    let refusal = raw.call("initialize", params).await;
    assert_eq!(refusal["error"]["code"], NO_VERSION);
    assert!(refusal["error"]["data"]["supportedVersions"].is_array());
    assert_eq!(raw.next().await, None);
}

#[tokio::test]
async fn what_an_editor_sends_on_connecting_keeps_the_socket_open() {
    let daemon = Daemon::start("");
    let mut raw = RawClient::open(&daemon.url(&daemon.token())).await;

    let params = json!({
        "protocolVersions": ["0.10.0"],
        "clientId": "editor",
        "initialSubscriptions": ["ahp-root:", "x:/"],
    });
    let hello = raw.call("initialize", params).await["result"].take();
    assert_eq!(hello["protocolVersion"], json!("0.10.0"));
    assert_eq!(hello["snapshots"][0]["resource"], json!("ahp-root:"));

    // The first notification gets no reply, and the action in the second is rejected.
    let settings = json!({
        "jsonrpc": "2.0",
        "method": "setClientManagedSettingsPermissions",
        "params": {},
    });
    raw.send(settings).await;
    let action = json!({
        "jsonrpc": "2.0",
        "method": "dispatchAction",
        "params": {
            "channel": "ahp-root://",
            "clientSeq": 0,
            "action": { "type": "root/configChanged", "config": {} },
        },
    });
    raw.send(action).await;
    let rejection = raw.next().await.unwrap();
    assert!(rejection["params"]["rejectionReason"].is_string());

    let listing = raw.call("resourceList", json!({ "uri": "/" })).await;
    assert!(listing["result"]["entries"].is_array());
}

#[tokio::test]
async fn a_malformed_message_gets_its_error_and_the_connection_stays() {
    let daemon = Daemon::start("");
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "raw").await;
    let deeply_nested = format!(
        r#"{{"id":1,"method":"resourceRead","params":{{"uri":{}"#,
        "[".repeat(100_000)
    );
    let no_method = r#"{"jsonrpc":"2.0","id":1}"#;
    let object_as_id = r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#;
    let number_as_method = r#"{"jsonrpc":"2.0","id":1,"method":7}"#;
    let array_as_params = r#"{"jsonrpc":"2.0","id":1,"method":"resourceRead","params":[]}"#;
    let no_params = r#"{"jsonrpc":"2.0","id":1,"method":"resourceRead"}"#;

    for (text, code) in [
        ("{", PARSE_ERROR),
        ("", PARSE_ERROR),
        (&deeply_nested, PARSE_ERROR),
        ("[]", INVALID_REQUEST),
        ("7", INVALID_REQUEST),
        (no_method, INVALID_REQUEST),
        (object_as_id, INVALID_REQUEST),
        (number_as_method, INVALID_REQUEST),
        (array_as_params, INVALID),
        (no_params, INVALID),
    ] {
        raw.send(text).await;
        let response = raw.next().await.unwrap();
        assert_eq!(response["error"]["code"], code, "{text:.80}");
    }
}

#[tokio::test]
async fn a_message_may_come_in_fragments() {
    let daemon = Daemon::start("");
    let mut raw = RawClient::open(&daemon.url(&daemon.token())).await;
    let first_fragment = Frame::message(
        r#"{"jsonrpc":"2.0","id":5,"met"#,
        OpCode::Data(Data::Text),
        false,
    );
    let control_frame = Frame::pong(Vec::new());
    let final_fragment = Frame::message(r#"hod":"ping"}"#, OpCode::Data(Data::Continue), true);

    for frame in [first_fragment, control_frame, final_fragment] {
        raw.0.send(Message::Frame(frame)).await.unwrap();
    }

    assert_eq!(raw.next().await.unwrap()["id"], 5);
}

#[tokio::test]
async fn a_bad_write_names_its_fault_and_changes_nothing() {
    const RESOURCE_LIMIT: usize = 1024;
    let daemon = Daemon::start("limits = { resource = '1KiB', message = '64 KiB' }");
    let client = daemon.operator().await;
    let file = daemon.put("f", "old");
    let too_large = "x".repeat(RESOURCE_LIMIT + 1);

    for (options, cause) in [
        (json!({ "data": 7 }), "data"),
        (json!({ "data": "@@", "encoding": "base64" }), "base64"),
        (json!({ "encoding": "latin1" }), "encoding"),
        (json!({ "position": -1 }), "position"),
        (json!({ "mode": "prepend" }), "mode"),
        (json!({ "createOnly": "yes" }), "createOnly"),
        (json!({ "channel": "ahp-session:/1" }), "channel"),
        (json!({ "data": too_large }), "limits.resource"),
        (json!({ "data": "x".repeat(300_000) }), "limits.message"),
    ] {
        client
            .write_with(&file, "new", options)
            .await
            .fails(INVALID, cause);
    }
    assert_eq!(daemon.text("f"), "old");

    let large = daemon.put("large", too_large);
    client.read(&large).await.fails(INVALID, "limits.resource");
}

#[tokio::test]
async fn a_write_takes_effect_before_the_next_call_on_its_uri() {
    const WRITE_ID: u64 = 1;
    const READ_ID: u64 = 2;
    let daemon = Daemon::start("");
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "raw").await;
    let uri = daemon.uri("f");

    for round in 0..20 {
        let data = round.to_string();
        let write = json!({ "uri": uri, "data": data, "encoding": "utf-8" });
        let read = json!({ "uri": uri });
        raw.request(WRITE_ID, "resourceWrite", write).await;
        raw.request(READ_ID, "resourceRead", read).await;

        let responses = [raw.next().await.unwrap(), raw.next().await.unwrap()];
        let read_response = responses.iter().find(|response| response["id"] == READ_ID);
        assert_eq!(read_response.unwrap()["result"]["data"], data);
    }
}

#[tokio::test]
async fn connections_and_calls_are_limited_but_a_ping_is_not() {
    let daemon = Daemon::start("plugins = ['$ROGUE']\nlimits = { connections = 1, calls = 2 }");
    let url = daemon.url(&daemon.token());
    let mut raw = RawClient::named(&url, "raw").await;
    assert_eq!(upgrade_status(&url, &[]).await, 503);

    // Of three slow calls, two fill the limit and one is refused.
    for id in 2..=4 {
        let slow_read = json!({ "uri": "rogue://sleep?60000" });
        raw.request(id, "resourceRead", slow_read).await;
    }
    let refusal = raw.next().await.unwrap();
    let message = refusal["error"]["message"].as_str().unwrap();
    assert_has(message, "limits.calls");
    assert_eq!(raw.call("ping", json!({})).await["id"], 1);

    drop(raw);
    let accepts_a_connection = async || upgrade_status(&url, &[]).await == 101;
    eventually("the place is free", accepts_a_connection).await;
}

#[tokio::test]
async fn one_person_holds_half_of_the_connections_at_most() {
    let users = json!({ "users": [{ "id": "ana" }, { "id": "bo" }] });
    let daemon = Daemon::with_users(users, "limits.connections = 4");
    let anas_url = daemon.url("ana");

    let first = RawClient::named(&anas_url, "first").await;
    let _second = RawClient::named(&anas_url, "second").await;
    assert_eq!(upgrade_status(&anas_url, &[]).await, 503);
    let _bos = RawClient::named(&daemon.url("bo"), "third").await;

    drop(first);
    let accepts_ana = async || upgrade_status(&anas_url, &[]).await == 101;
    eventually("her place is free", accepts_ana).await;
}

#[tokio::test]
async fn a_client_that_reads_nothing_cannot_shut_out_small_calls() {
    const LARGE_SIZE: usize = 20 * MIB;
    let daemon = Daemon::start("limits = { in_flight = '24MiB', message = '24MiB' }");
    let large = daemon.put("large", vec![b'x'; LARGE_SIZE]);
    let small = daemon.put("small", "x");
    let mut idle = RawClient::named(&daemon.url(&daemon.token()), "idle").await;
    let client = daemon.operator().await;

    // The idle client never reads its response, which therefore holds most of the budget.
    idle.request(1, "resourceRead", json!({ "uri": large }))
        .await;
    let reads_served = r#"alcove_calls_total{scheme="file",operation="get",code="0"}"#;
    let is_served = async || daemon.metric(reads_served).await.is_some();
    eventually("its read holds the budget", is_served).await;

    // The content is dropped so that an unexpected success does not print it.
    let second_large_read = client.read(&large).await.map(drop);
    second_large_read.fails(FAILED, "limits.in_flight");
    assert_eq!(client.read(&small).await.unwrap(), "x");

    drop(idle);
    assert_eq!(client.read(&large).await.unwrap().len(), LARGE_SIZE);
}

#[tokio::test]
async fn sigterm_lets_a_call_under_way_finish() {
    let mut daemon = Daemon::start("plugins = ['$ROGUE']");
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "raw").await;
    let slow_read = json!({ "uri": "rogue://sleep?4000" });
    raw.request(2, "resourceRead", slow_read).await;
    // The reply to a later ping shows that the daemon has received the read.
    assert_eq!(raw.call("ping", json!({})).await["id"], 1);

    assert!(daemon.stop().await.success());

    assert_eq!(raw.next().await.unwrap()["result"]["data"], "1");
}

#[tokio::test]
async fn an_at_sign_completes_a_path_in_utf16_offsets() {
    let daemon = Daemon::start("paths = ['$WORK', '/']");
    let client = daemon.operator().await;
    let file = daemon.put("src/Main é.rs", "");
    let complete = async |text: &str, offset: usize| {
        let params = json!({
            "channel": "ahp-session:/none",
            "kind": "userMessage",
            "text": text,
            "offset": offset,
        });
        client.call("completions", params).await.unwrap()["items"].take()
    };

    // The emoji takes two UTF-16 code units, so the `@` is at offset 3.
    let expected = json!([{
        "insertText": "@src/Main é.rs",
        "rangeStart": 3,
        "rangeEnd": 10,
        "attachment": { "type": "resource", "uri": file, "label": "src/Main é.rs" },
    }]);
    assert_eq!(complete("😀 @src/ma and more", 10).await, expected);

    // An offset past the end of the text counts as its end.
    assert_eq!(complete("@s", 99).await[0]["insertText"], "@src/");

    // Nothing is offered for an `@` inside a word, or for a directory that does not exist.
    assert_eq!(complete("a@s", 3).await, json!([]));
    assert_eq!(complete("@none/", 6).await, json!([]));
}

/// Sends a write whose `data` is the given JSON text, unchecked, and returns its error code if it
/// fails.
async fn write_verbatim(raw: &mut RawClient, uri: &str, data: &str) -> Option<i64> {
    let params = format!(r#"{{"uri":"{uri}","encoding":"utf-8","data":{data}}}"#);
    let request =
        format!(r#"{{"jsonrpc":"2.0","id":2,"method":"resourceWrite","params":{params}}}"#);
    raw.send(request).await;
    raw.next().await.unwrap()["error"]["code"].as_i64()
}

#[tokio::test]
async fn the_data_of_a_write_is_a_json_string_of_whole_characters() {
    let daemon = Daemon::start("");
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "raw").await;
    let uri = daemon.uri("f");

    let valid_escapes = r#""\ud83d\ude00\n\"""#;
    assert_eq!(write_verbatim(&mut raw, &uri, valid_escapes).await, None);

    let lone_high_surrogate = r#""\ud83d""#;
    let lone_low_surrogate = r#""\ude00a""#;
    let array_of_bytes = "[97]";
    let unescaped_newline = "\"a\nb\"";
    for (data, code) in [
        (lone_high_surrogate, INVALID),
        (lone_low_surrogate, INVALID),
        (array_of_bytes, INVALID),
        (unescaped_newline, PARSE_ERROR),
    ] {
        let error_code = write_verbatim(&mut raw, &uri, data).await;
        assert_eq!(error_code, Some(i64::from(code)), "{data}");
    }

    assert_eq!(daemon.text("f"), "😀\n\"");
}

#[tokio::test]
async fn a_client_that_reads_nothing_while_it_sends_is_still_read() {
    const READS: u64 = 200;
    const WRITES: u64 = 2;
    let daemon = Daemon::start("");
    let large = daemon.put("large", vec![b'x'; 32 * MIB]);
    let small = daemon.put("small", vec![b'x'; 30_000]);
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "busy").await;

    // The large response fills the socket's buffers, and the small ones queue up behind it.
    raw.request(0, "resourceRead", json!({ "uri": large }))
        .await;
    raw.await_first_byte().await;
    for id in 1..READS {
        raw.request(id, "resourceRead", json!({ "uri": small }))
            .await;
    }

    // Requests this large can be sent only if the daemon goes on reading.
    for (id, name) in [(READS, "first"), (READS + 1, "second")] {
        let write = json!({
            "uri": daemon.uri(name),
            "encoding": "utf-8",
            "data": "x".repeat(16 * MIB),
        });
        raw.request(id, "resourceWrite", write).await;
    }

    for _ in 0..READS + WRITES {
        assert!(raw.next().await.unwrap()["error"].is_null());
    }
}

#[tokio::test]
async fn a_later_write_to_the_source_of_a_copy_waits_for_it() {
    const FILES: usize = 100;
    const COPY_ID: u64 = 1000;
    let daemon = Daemon::start("");
    let files: Vec<_> = (0..FILES)
        .map(|index| daemon.put(&format!("d/{index}"), "old"))
        .collect();
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "hasty").await;

    let copy = json!({ "source": daemon.uri("d"), "destination": daemon.uri("backup") });
    raw.request(COPY_ID, "resourceCopy", copy).await;
    for (id, file) in (0..).zip(&files) {
        raw.request(id, "resourceDelete", json!({ "uri": file }))
            .await;
    }

    // There is one response for the copy, and one for each delete.
    for _ in 0..1 + FILES {
        assert_eq!(raw.next().await.unwrap()["result"], json!({}));
    }
    for index in 0..FILES {
        assert_eq!(daemon.text(&format!("backup/{index}")), "old");
    }
}

#[tokio::test]
async fn a_message_must_say_that_it_is_json_rpc_2() {
    let daemon = Daemon::start("");
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "old").await;

    for version in [
        json!({}),
        json!({ "jsonrpc": "1.0" }),
        json!({ "jsonrpc": 2 }),
    ] {
        let ping = json!({ "id": 7, "method": "ping", "params": {} });
        raw.send(merged(ping, version)).await;
        assert_eq!(raw.next().await.unwrap()["error"]["code"], INVALID_REQUEST);
    }

    assert!(raw.call("ping", json!({})).await.get("error").is_none());
}
