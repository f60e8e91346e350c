//! Tests of WebDAV at `/dav/`, and the small client that they share.

mod changes;
mod confined;
mod locks;
mod namespace;
mod properties;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use xmltree::{Element, XMLNode};

use crate::support::*;

const MEM: &str = "plugins = ['builtin:mem']";

const LOCK_INFO: &str = "<lockinfo xmlns='DAV:'><lockscope><exclusive/></lockscope>\
    <locktype><write/></locktype><owner>Ana's laptop</owner></lockinfo>";

/// Starts a daemon with Homes and the team `web`. Ana and Bo may write all of the team's folder, Cy
/// may only read it, and Di is granted none of it. Each may use only `home:`.
fn serve_team(extra_config: &str) -> Daemon {
    let members = ["ana", "bo", "cy", "di"]
        .map(|id| json!({ "id": id, "roles": ["homes"], "memberships": ["web"] }));
    let users_file = json!({
        "roles": { "homes": ["home:*"] },
        "teams": [{
            "id": "web",
            "folders": {
                "ana": { "writes": ["."] },
                "bo": { "writes": ["."] },
                "cy": { "reads": ["."] },
            },
        }],
        "users": members,
    });
    let plugins = "plugins = [{ source = 'builtin:home', allow.caller_home = true }]";
    Daemon::with_users(users_file, &format!("{plugins}\n{extra_config}"))
}

/// A client that signs in with Basic, as a file manager does.
struct Dav {
    client: reqwest::Client,
    /// The URL that the client's paths are added to.
    root: String,
    token: String,
}

impl Dav {
    fn at(root: String, token: &str) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Self {
            client: client.build().unwrap(),
            root,
            token: token.to_owned(),
        }
    }

    fn person(daemon: &Daemon, token: &str) -> Self {
        Self::at(format!("http://{}/dav", daemon.address), token)
    }

    fn operator(daemon: &Daemon) -> Self {
        Self::person(daemon, &daemon.token())
    }

    /// Returns the operator's client for the directory of the test's files.
    fn in_site(daemon: &Daemon) -> Self {
        let mut dav = Self::operator(daemon);
        dav.root += &daemon.uri("").replace("file://", "/file");
        dav
    }

    fn request(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> RequestBuilder {
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        let mut request = self.client.request(method, format!("{}{path}", self.root));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        request.basic_auth("anybody", Some(&self.token))
    }

    async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let request = self.request(method, path, headers).body(body.to_owned());
        let response = request.send().await.unwrap();
        Answer {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    }

    async fn call(&self, method: &str, path: &str) -> Answer {
        self.send(method, path, &[], "").await
    }

    async fn put(&self, path: &str, content: &str) -> Answer {
        self.send("PUT", path, &[], content).await
    }

    /// Sends a COPY or a MOVE.
    async fn transfer(&self, method: &str, from: &str, to: &str, more: &[(&str, &str)]) -> Answer {
        let destination = format!("{}{to}", self.root);
        let headers = [&[("Destination", destination.as_str())], more].concat();
        self.send(method, from, &headers, "").await
    }

    async fn propfind(&self, path: &str, depth: &str, body: &str) -> Answer {
        self.send("PROPFIND", path, &[("Depth", depth)], body).await
    }

    /// Returns the URLs of a folder and its members, sorted.
    async fn list(&self, path: &str) -> Vec<String> {
        let mut hrefs = self.propfind(path, "1", "").await.is(207).texts("href");
        hrefs.sort();
        hrefs
    }

    /// Takes an exclusive lock, and returns its token in angle brackets.
    async fn lock(&self, path: &str) -> String {
        let answer = self.send("LOCK", path, &[], LOCK_INFO).await;
        assert!(matches!(answer.status, 200 | 201), "{}", answer.text);
        answer.header("lock-token").to_owned()
    }
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Answer {
    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    fn says(self, part: &str) -> Self {
        assert_has(&self.text, part);
        self
    }

    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// Parses the body as XML, and returns the text of each element `name` in it.
    fn texts(&self, name: &str) -> Vec<String> {
        let mut texts = Vec::new();
        let root = Element::parse(self.text.as_bytes()).unwrap();
        collect_texts(&root, name, &mut texts);
        texts
    }
}

fn collect_texts(element: &Element, name: &str, texts: &mut Vec<String>) {
    if element.name == name {
        texts.push(element.get_text().unwrap_or_default().into_owned());
    }
    for child in element.children.iter().filter_map(XMLNode::as_element) {
        collect_texts(child, name, texts);
    }
}
