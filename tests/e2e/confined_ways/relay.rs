//! Calls of a confined caller on what the client `ed` publishes.

use std::sync::Arc;

use parking_lot::Mutex;

use super::agent_token;
use crate::support::*;

/// A daemon with a publisher, and an agent that has `v://ed/site` less each `.env`.
struct Scene {
    _daemon: Daemon,
    owner: Client,
    agent: Client,
    /// The method and the params of each request that the owner has had.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Scene {
    async fn new() -> Self {
        let daemon = Daemon::start("");
        let owner = Client::named(&daemon.url(&daemon.token()), "ed").await;
        let requests = Arc::new(Mutex::new(Vec::new()));

        let log = requests.clone();
        owner
            .ahp
            .set_server_request_handler(move |method: String, params: Value| {
                let answer = answer(&method, params["uri"].as_str().unwrap_or_default());
                log.lock().push((method, params));
                std::future::ready(Ok(answer))
            });

        let token = agent_token(&daemon, "v://ed/site", "**/.env").await;
        Self {
            agent: daemon.person(&token).await,
            _daemon: daemon,
            owner,
            requests,
        }
    }

    fn params_of(&self, wanted: &str) -> Vec<Value> {
        let requests = self.requests.lock();
        let of_method = requests.iter().filter(|(method, _)| method == wanted);
        of_method.map(|(_, params)| params.clone()).collect()
    }
}

/// Every folder has the same entries. A name with a dot is a file, and `alias` leads elsewhere.
fn answer(method: &str, uri: &str) -> Value {
    let entry = |name, kind| json!({ "name": name, "type": kind });
    match method {
        "resourceList" => json!({
            "entries": [entry("site", "directory"), entry(".env", "file"), entry("a.md", "file")],
        }),
        "resourceResolve" if uri.ends_with("alias") => {
            json!({ "uri": "v://ed/private.md", "type": "file" })
        }
        "resourceResolve" => {
            let kind = if uri.contains('.') {
                "file"
            } else {
                "directory"
            };
            json!({ "uri": uri, "type": kind, "size": 7, "etag": "1" })
        }
        "createResourceWatch" => json!({ "channel": "ahp-resource-watch:/theirs" }),
        _ => json!({ "data": "text", "encoding": "utf-8" }),
    }
}

#[tokio::test]
async fn the_publisher_is_sent_the_uri_that_was_judged() {
    let scene = Scene::new().await;
    let agent = &scene.agent;

    let text = agent.read("v://ed/private/%2e%2e/site//a.md").await;
    assert_eq!(text.unwrap(), "text");
    assert_eq!(
        scene.params_of("resourceRead")[0]["uri"],
        "v://ed/site/a.md"
    );

    let moved = agent.rename("v://ed/x/../site/a.md", "v://ed/site/.env/../b.md");
    moved.await.unwrap();
    let sent = &scene.params_of("resourceMove")[0];
    assert_eq!(sent["source"], "v://ed/site/a.md");
    assert_eq!(sent["destination"], "v://ed/site/b.md");
}

#[tokio::test]
async fn the_publisher_is_not_asked_for_what_may_be_out_of_reach() {
    let scene = Scene::new().await;

    for path in [
        "site/../private",
        "site/%2Eenv",
        "site/a.md?path=../private",
    ] {
        let read = scene.agent.read(&format!("v://ed/{path}")).await;
        read.fails(DENIED, "may not v:get");
    }
    assert!(scene.requests.lock().is_empty());
}

#[tokio::test]
async fn a_published_listing_is_filtered() {
    let scene = Scene::new().await;

    assert_eq!(scene.agent.list("v://ed").await.unwrap(), ["site/"]);
    let names = scene.agent.list("v://ed/site").await.unwrap();
    assert_eq!(names, ["site/", "a.md"]);
}

#[tokio::test]
async fn a_published_resolve_tells_of_nothing_else() {
    let scene = Scene::new().await;
    let agent = &scene.agent;

    assert_eq!(agent.resolve("v://ed/site/a.md").await.unwrap()["size"], 7);
    let folder = agent.resolve("v://ed/site").await.unwrap();
    assert_eq!(folder, json!({ "uri": "v://ed/site", "type": "directory" }));
    let alias = agent.resolve("v://ed/site/alias").await;
    alias.fails(DENIED, "may not v:resolve");
}

#[tokio::test]
async fn a_published_folder_that_may_hide_something_is_not_changed_whole() {
    let scene = Scene::new().await;
    let agent = &scene.agent;
    let folder = "v://ed/site/sub";
    let file = "v://ed/site/a.md";

    agent.delete(folder, true).await.fails(DENIED, "whole");
    agent.copy(folder, file).await.fails(DENIED, "whole");
    agent.rename(file, folder).await.fails(DENIED, "whole");
    for method in ["resourceDelete", "resourceCopy", "resourceMove"] {
        assert!(scene.params_of(method).is_empty(), "{method}");
    }

    agent.delete(file, true).await.unwrap();
}

#[tokio::test]
async fn a_published_watch_leaves_out_what_is_hidden() {
    let scene = Scene::new().await;
    let mut watch = scene.agent.watch("v://ed/site").await;

    let items =
        [".env", "a.md"].map(|it| json!({ "uri": format!("v://ed/site/{it}"), "type": "added" }));
    let action = json!({ "type": "resourceWatch/changed", "changes": { "items": items } });
    let report = json!({ "channel": "ahp-resource-watch:/theirs", "action": action });
    scene.owner.ahp.notify("action", report).await.unwrap();

    assert_eq!(watch.until(&["added a.md"]).await, ["added a.md"]);
}
