//! Tests that nothing gets round the rules by path in `file:`: no link, tree, watch or race.
//!
//! The caller has the folder `repo`. The folder `outside` beside it is out of their reach.

mod links;
mod listings;
mod races;
mod roots;
mod trees;
mod watches;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// The content of every file that the caller must not see.
const SECRET: &str = "top secret";

/// What every refusal by a rule says.
const REFUSAL: &str = "may not file:";

/// A daemon, and a connection that is confined to `repo`.
struct Confined {
    daemon: Daemon,
    client: Client,
    token: String,
}

/// What keeps a caller in `repo`. The operator's calls take other paths through the store than
/// those of a person or a token.
#[derive(Clone, Copy, Debug)]
enum Bound {
    HostRoots,
    Grant,
    Token,
}

const BOUNDS: [Bound; 3] = [Bound::HostRoots, Bound::Grant, Bound::Token];

fn site_with_repo() -> Site {
    let site = Site::new();
    site.put("repo/readme", "hello");
    site.put("outside/secret", SECRET);
    site
}

impl Confined {
    async fn by(bound: Bound) -> Self {
        let site = site_with_repo();
        match bound {
            Bound::HostRoots => {
                let daemon = site.configure("files.roots = ['$WORK/repo']").serve(&[]);
                let token = daemon.token();
                Self::connect(daemon, token).await
            }
            Bound::Grant => Self::with_grants(&site, &[("*", "repo")]).await,
            Bound::Token => Self::hiding(site.serve(&[]), &[]).await,
        }
    }

    /// Connects as Ana, who has each of these operations on its path.
    async fn with_grants(site: &Site, grants: &[(&str, &str)]) -> Self {
        set_grants(site, grants);
        let daemon = site.configure("users = 'users.json'").serve(&[]);
        Self::connect(daemon, "ana".into()).await
    }

    /// Connects with a token of the operator's that may write `repo`, less these globs.
    async fn hiding(daemon: Daemon, globs: &[&str]) -> Self {
        let terms = json!({ "write": [daemon.uri("repo")], "hide": globs });
        let token = daemon.operator().await.create_token(terms).await.unwrap();
        Self::connect(daemon, token.secret).await
    }

    async fn agent(globs: &[&str]) -> Self {
        Self::hiding(site_with_repo().serve(&[]), globs).await
    }

    async fn connect(daemon: Daemon, token: String) -> Self {
        Self {
            client: daemon.person(&token).await,
            daemon,
            token,
        }
    }
}

fn set_grants(site: &Site, grants: &[(&str, &str)]) {
    let grants: Vec<_> = grants
        .iter()
        .map(|(operation, path)| format!("file:{operation}:{}", site.path(path).display()))
        .collect();
    site.set_users(json!({
        "roles": { "contractor": grants },
        "users": [{ "id": "ana", "roles": ["contractor"] }],
    }));
}

/// Returns each path at or below `top`, with its content if it is a file. No link is followed.
fn tree_of(top: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let kind = top.symlink_metadata().unwrap().file_type();
    let content = kind.is_file().then(|| fs::read(top).unwrap());
    let mut tree = BTreeMap::from([(top.to_owned(), content.unwrap_or_default())]);
    if kind.is_dir() {
        for entry in fs::read_dir(top).unwrap() {
            tree.extend(tree_of(&entry.unwrap().path()));
        }
    }
    tree
}

fn holds_secret(top: &Path) -> bool {
    let tree = tree_of(top);
    tree.values().any(|content| content == SECRET.as_bytes())
}
