//! The credentials that the host adds to a guest's requests. The guest is `snoop:`, which shows all
//! that it is answered. Every secret here starts with `dummy-`.

mod fixed;
mod oauth;
mod personal;
mod requests;
mod service;

use std::fs;

use self::service::Service;
use crate::support::*;

/// Returns the entry of `snoop:`, granted the service's origin with these further `keys`.
fn granted(service: &Service, keys: &str) -> String {
    snoop_entry("snoop") + &origin_entry(service, keys)
}

fn origin_entry(service: &Service, keys: &str) -> String {
    let origin = &service.origin;
    format!("[[plugins.allow.http]]\norigin = '{origin}'\n{keys}\n")
}

fn save(site: &Site, name: &str, content: &str) {
    fs::write(site.daemon_path(name), content).unwrap();
}

/// Has the guest send a request to `path`, and returns the status, the headers and the body.
async fn send(
    client: &Client,
    service: &Service,
    path: &str,
    more: &[(&str, &str)],
) -> RpcResult<String> {
    let url = format!("{}{path}", service.origin);
    let parameters = [&[("url", url.as_str())], more].concat();
    client.read(&snoop("snoop://send", &parameters)).await
}

/// Returns the status of a GET of `path`.
async fn status(client: &Client, service: &Service, path: &str) -> RpcResult<String> {
    Ok(send(client, service, path, &[]).await?[..3].to_owned())
}

/// Has the guest try each way to make the service show it what was sent, and fails if it learns
/// `secret` or if the log has it.
async fn assert_never_shown(daemon: &Daemon, token: &str, service: &Service, secret: &str) {
    let client = daemon.person(token).await;
    let compressed = [("header", "accept-encoding: br, gzip")];

    let mut learnt = String::new();
    for path in ["/echo", "/echo-refusal", "/echo-header", "/echo-gzip"] {
        learnt += &format!("{:?}", send(&client, service, path, &[]).await);
        let url = format!("{}{path}", service.origin);
        let streamed = daemon.content("GET", token, &snoop("snoop://stream", &[("url", &url)]));
        if let Ok(response) = streamed.send().await {
            learnt += &response.text().await.unwrap_or_default();
        }
    }
    let inflated = send(&client, service, "/echo-gzip", &compressed).await;
    inflated.fails(FAILED, "holds the credential");
    learnt += &send(&client, service, "/session", &[]).await.unwrap();
    learnt += &client.read("snoop://around").await.unwrap();

    assert_has(&learnt, "********");
    assert!(!learnt.contains(secret), "{learnt}");
    assert!(!learnt.contains("dummy-session"), "{learnt}");
    assert!(!daemon.log().contains(secret));
}
