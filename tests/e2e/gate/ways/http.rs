//! The ways in over HTTP: WebDAV, `/v1/content` and `/v1/files`.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::{Method, RequestBuilder};

use crate::gate::action::{Action, Answer, Outcome, Verb};
use crate::gate::server::Server;
use crate::gate::store::StoreKind;
use crate::support::*;

/// The body of a PROPPATCH that sets [`SET_TIME_MS`](crate::gate::action::SET_TIME_MS).
const SET_TIME: &str = "<propertyupdate xmlns='DAV:'><set><prop>\
    <getlastmodified>Sun, 09 Sep 2001 01:46:40 GMT</getlastmodified></prop></set></propertyupdate>";

/// The headers that tell something of a resource.
const TELLING_HEADERS: [&str; 3] = ["etag", "last-modified", "location"];

pub struct Http {
    client: reqwest::Client,
    origin: String,
    token: String,
}

impl Http {
    pub fn new(server: &Server, token: &str) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Self {
            client: client.build().unwrap(),
            origin: format!("http://{}", server.address),
            token: token.to_owned(),
        }
    }

    pub async fn webdav(&self, store: StoreKind, action: &Action) -> Option<Answer> {
        let request = |method| self.request(method, &webdav_path(store, &action.path));
        let url_of = |path| format!("{}{}", self.origin, webdav_path(store, path));

        let request = match &action.verb {
            Verb::Read => request("GET"),
            Verb::List => request("PROPFIND").header("Depth", "1"),
            Verb::Resolve => request("PROPFIND").header("Depth", "0"),
            Verb::Write(text) => request("PUT").body(text.clone()),
            Verb::SetTime => request("PROPPATCH").body(SET_TIME),
            Verb::Mkdir => request("MKCOL"),
            Verb::Delete | Verb::DeleteTree => request("DELETE"),
            Verb::Move(to) => request("MOVE").header("Destination", url_of(to)),
            Verb::Copy(to) => request("COPY").header("Destination", url_of(to)),
            _ => return None,
        };

        let mut answer = send(request).await;
        // A PROPPATCH may be refused inside a 207.
        if action.verb == Verb::SetTime && answer.text.contains("HTTP/1.1 403") {
            answer.outcome = Outcome::Denied;
        }
        Some(answer)
    }

    pub async fn content(&self, store: StoreKind, action: &Action) -> Option<Answer> {
        let path = content_path(&store.uri(&action.path));
        let request = match &action.verb {
            Verb::Read => self.request("GET", &path),
            Verb::Write(text) => self.request("PUT", &path).body(text.clone()),
            _ => return None,
        };
        Some(send(request).await)
    }

    pub async fn bridge(&self, store: StoreKind, action: &Action) -> Option<Answer> {
        if store.scheme() != "home" {
            return None;
        }
        let path = bridge_path(&action.path);
        let transfer =
            |name, to| json!({ "action": name, "source": path, "destination": bridge_path(to) });

        let call = match &action.verb {
            Verb::Read => json!({ "action": "read", "path": path }),
            Verb::List => json!({ "action": "list", "folder": path, "recursive": false }),
            Verb::Pages(_) => json!({ "action": "list", "folder": path, "recursive": true }),
            Verb::Resolve => json!({ "action": "stat", "path": path }),
            Verb::Write(text) => {
                let condition = self.current_version(store, path).await;
                let data = BASE64.encode(text);
                json!({ "action": "write", "path": path, "data": data, "if": condition })
            }
            Verb::Mkdir => json!({ "action": "mkdir", "path": path }),
            Verb::Delete => {
                let condition = self.current_version(store, path).await;
                json!({ "action": "delete", "path": path, "if": condition })
            }
            Verb::DeleteTree => {
                json!({ "action": "delete", "path": path, "recursive": true, "if": "any" })
            }
            Verb::Move(to) => transfer("rename", to),
            Verb::Copy(to) => transfer("copy", to),
            _ => return None,
        };

        let mut answer = self.call_bridge(store, call).await;
        let result: Value = serde_json::from_str(&answer.text).unwrap();
        if let Some(data) = result["data"].as_str() {
            answer.text += str::from_utf8(&BASE64.decode(data).unwrap()).unwrap();
        }
        if result["missing"] == true {
            answer.outcome = Outcome::Failed;
        }
        Some(answer)
    }

    /// Returns the condition that a change to a team's file must name.
    async fn current_version(&self, store: StoreKind, path: &str) -> Value {
        let stat = json!({ "action": "stat", "path": path });
        let answer = self.call_bridge(store, stat).await;
        let entry: Value = serde_json::from_str(&answer.text).unwrap();
        match entry["version"].as_str() {
            Some(version) => json!({ "version": version }),
            None => json!("absent"),
        }
    }

    async fn call_bridge(&self, store: StoreKind, mut call: Value) -> Answer {
        if let Some(team) = store.team() {
            call["team"] = team.into();
        }
        send(self.request("POST", "/v1/files").json(&call)).await
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        let request = self
            .client
            .request(method, format!("{}{path}", self.origin));
        request.bearer_auth(&self.token)
    }
}

async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let outcome = Outcome::of_status(response.status().as_u16());

    let mut told = String::new();
    for name in TELLING_HEADERS {
        if let Some(value) = response.headers().get(name) {
            told += &format!("{name}: {value:?}\n");
        }
    }
    Answer::new(outcome, told + &response.text().await.unwrap())
}

fn webdav_path(store: StoreKind, path: &Path) -> String {
    match store.team() {
        Some(team) => format!("/dav/home@{team}{}", path.display()),
        None => format!("/dav/{}{}", store.scheme(), path.display()),
    }
}

fn bridge_path(path: &Path) -> &str {
    path.to_str().unwrap().trim_start_matches('/')
}
