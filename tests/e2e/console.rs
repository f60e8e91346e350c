//! Tests of the console's routes. `tests/interop` tests its screens in a browser.

use std::fs;
use std::path::Path;

use futures_util::StreamExt;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::support::*;

fn serve_mem() -> Daemon {
    let users_file = json!({
        "roles": { "scratch": ["mem:*"] },
        "users": [{ "id": "ana", "roles": ["scratch"] }],
    });
    Daemon::with_users(users_file, "plugins = ['builtin:mem']")
}

/// Trades `token` for the secret of a session.
async fn sign_in(daemon: &Daemon, token: &str) -> String {
    let proof = Some(json!({ "token": token }));
    let (status, body) = daemon.http("/console/api/session", "", proof).await;
    assert_eq!(status, 200, "{body}");
    let answer: Value = serde_json::from_str(&body).unwrap();
    answer["secret"].as_str().unwrap().to_owned()
}

async fn sign_out(daemon: &Daemon, secret: &str) {
    let request = daemon.request("DELETE", "/console/api/session");
    let response = request.bearer_auth(secret).send().await.unwrap();
    assert_eq!(response.status(), 204);
}

#[tokio::test]
async fn console_false_turns_it_off() {
    let daemon = Daemon::start("console = false");
    for path in ["/console", "/console/", "/console/assets/main.js"] {
        assert_eq!(daemon.http(path, &daemon.token(), None).await.0, 404);
    }
    assert_has(&daemon.run_failing("alcovectl console"), "has no console");
}

#[tokio::test]
async fn each_file_of_the_page_is_served_under_the_strict_policy() {
    let daemon = Daemon::start("");
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("console");
    let mut folders = vec![top.clone()];
    let mut served = 0;

    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.strip_prefix(&top).unwrap().to_str().unwrap();
            let route = match name {
                "index.html" => "/console/".to_owned(),
                "jsconfig.json" | "types.d.ts" => continue,
                _ if path.is_dir() => {
                    folders.push(path);
                    continue;
                }
                _ => format!("/console/assets/{name}"),
            };

            let response = daemon.request("GET", &route).send().await.unwrap();
            assert_eq!(response.status(), 200, "{name} is not in assets.rs");
            let policy = response.headers()["content-security-policy"].to_str();
            assert!(policy.unwrap().starts_with("default-src 'none'; "));
            assert_eq!(response.bytes().await.unwrap(), fs::read(&path).unwrap());
            served += 1;
        }
    }
    assert!(served > 1);
}

#[tokio::test]
async fn a_session_is_no_token_and_a_token_is_no_session() {
    let daemon = serve_mem();
    let secret = sign_in(&daemon, "ana").await;

    assert_eq!(
        daemon.http("/console/api/schemes", &secret, None).await.0,
        200
    );
    assert_eq!(
        daemon.http("/console/api/schemes", "ana", None).await.0,
        401
    );
    let link = daemon.http("/console/api/links", &secret, Some(json!({})));
    assert_eq!(link.await.0, 401);
    let again = daemon.http("/console/api/session", "", Some(json!({ "token": secret })));
    assert_eq!(again.await.0, 401);
}

#[tokio::test]
async fn a_resources_content_cannot_run_as_the_consoles_origin() {
    let daemon = serve_mem();
    let ana = daemon.person("ana").await;
    ana.write("mem:///a.html", "<script>").await.unwrap();
    let secret = sign_in(&daemon, "ana").await;

    let read = daemon.request("GET", "/console/api/content?uri=mem:///a.html");
    let form = format!("secret={secret}&uri=mem:///a.html");
    let download = daemon.request("POST", "/console/api/download").body(form);
    for request in [read.bearer_auth(&secret), download] {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 200);
        let headers = response.headers();
        assert_has(
            headers["content-security-policy"].to_str().unwrap(),
            "sandbox",
        );
        assert_eq!(headers["x-content-type-options"], "nosniff");
        assert_eq!(headers["cache-control"], "no-store");
    }
}

#[tokio::test]
async fn signing_out_ends_the_socket_and_a_download_that_is_under_way() {
    let daemon = Daemon::start("");
    // It is larger than all that the sockets between the two sides can hold.
    let uri = daemon.put("large", vec![0; 64 << 20]);
    let secret = sign_in(&daemon, &daemon.token()).await;

    let url = format!("ws://{}/console/api/socket", daemon.address);
    let mut request = url.into_client_request().unwrap();
    let offered = format!("alcove-console, {secret}").parse().unwrap();
    let headers = request.headers_mut();
    headers.insert("sec-websocket-protocol", offered);
    let (mut socket, _) = tokio_tungstenite::connect_async(request).await.unwrap();

    let read = daemon.request("GET", &format!("/console/api/content?uri={uri}"));
    let download = read.bearer_auth(&secret).send().await.unwrap();
    assert_eq!(download.status(), 200);

    sign_out(&daemon, &secret).await;
    assert!(download.bytes().await.is_err());
    let last = tokio::time::timeout(TIMEOUT, socket.next()).await.unwrap();
    assert!(!matches!(last, Some(Ok(message)) if !message.is_close()));
}

#[tokio::test]
async fn a_text_that_is_too_long_to_format_is_refused_with_the_limit() {
    let daemon = serve_mem();
    let secret = sign_in(&daemon, "ana").await;
    let request = daemon.request("POST", "/console/api/markdown");
    let request = request.bearer_auth(secret).body("*".repeat(257 * 1024));
    let response = request.send().await.unwrap();
    assert!(response.status().is_client_error());
    assert_has(&response.text().await.unwrap(), "256 KiB");
}
