//! The users of the fairness cases and of the `mix` scenario, and the users file that names them.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Result;
use crate::client::Client;
use crate::daemon::Daemon;
use crate::http::Folder;
use crate::test_dir::{Build, TestDir};

/// The user who loads the daemon.
pub const HOG: &str = "ana";

/// The users who load the daemon in the cases where one is not enough.
pub const HOGS: [&str; 6] = [HOG, "cy", "dee", "ed", "fy", "gus"];

/// The user who must not notice the load.
pub const BYSTANDER: &str = "ben";

/// The role that everybody starts with.
pub const ROLE_WITH_GRANTS: &str = "worker";

/// A built-in role with no grant on any resource.
pub const ROLE_WITHOUT_GRANTS: &str = "guest";

/// The config that serves `home:` from the directory store. The timeout is long, so that a busy
/// machine does not turn a wait into a refusal.
pub const HOMES_CONFIG: &str = "
homes.path = 'homes'
plugins = [{ source = 'builtin:home', allow = { caller_home = true }, \
             limits = { timeout = '60s' } }]";

/// Creates a directory with a users file, and with `config` as the rest of its config.
pub fn test_dir(build: &Build, config: &str) -> Result<TestDir> {
    let dir = build.test_dir(&format!("users = 'users.json'\n{config}"))?;
    set_hog_role(&dir, ROLE_WITH_GRANTS)?;
    Ok(dir)
}

/// Writes a users file in which [`HOG`] has `hog_role`. It replaces the old file by a rename, so
/// that a running daemon never reads half of it.
pub fn set_hog_role(dir: &TestDir, hog_role: &str) -> Result {
    let mut users = vec![user_entry(BYSTANDER, ROLE_WITH_GRANTS)];
    for user in HOGS {
        let role = if user == HOG {
            hog_role
        } else {
            ROLE_WITH_GRANTS
        };
        users.push(user_entry(user, role));
    }
    let file = json!({
        "roles": { ROLE_WITH_GRANTS: ["file:*", "home:*", "mem:*", "rogue:*", "view:*", "zip:*"] },
        "users": users,
    });

    dir.write_file("users.draft", file.to_string().as_bytes())?;
    fs::rename(dir.path("users.draft"), dir.path("users.json"))?;
    Ok(())
}

/// Connects a new client as `user`.
pub fn connect(daemon: &Daemon, user: &str) -> Result<Client> {
    Client::connect(&daemon.endpoint.with_token(&token(user)))
}

/// Returns the folder at `uri` as `user` reaches it over WebDAV.
pub fn webdav(daemon: &Daemon, user: &str, uri: &str) -> Folder {
    Folder {
        token: Some(token(user)),
        ..daemon.webdav(uri)
    }
}

/// Returns where the directory store keeps `path` of a user's Home, relative to the [`TestDir`].
pub fn home_path(user: &str, path: &str) -> String {
    format!("homes/user-{user}/home/{path}")
}

fn user_entry(user: &str, role: &str) -> Value {
    let token_hash = hex::encode(Sha256::digest(token(user)));
    json!({ "id": user, "roles": [role], "token": format!("sha256:{token_hash}") })
}

fn token(user: &str) -> String {
    format!("token-of-{user}")
}
