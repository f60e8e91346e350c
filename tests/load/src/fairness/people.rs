//! The people of the scenarios, and a site that knows them.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Result;
use crate::client::Client;
use crate::daemon::{Build, Daemon, Site};

/// The person who loads the daemon.
pub const HOG: &str = "ana";
/// The people who load it, where one is not enough.
pub const HOGS: [&str; 6] = [HOG, "cy", "dee", "ed", "fy", "gus"];
/// The person who must not notice.
pub const BYSTANDER: &str = "ben";

/// The role that everybody starts with.
pub const GRANTED: &str = "worker";
/// A built-in role with no grant on any resource.
pub const UNGRANTED: &str = "guest";

/// Serves `home:` from the directory store. The timeout is long, so that a busy machine does not
/// turn a wait into a refusal.
pub const HOMES: &str = "
homes.path = 'homes'
plugins = [{ source = 'builtin:home', allow = { caller_home = true }, limits = { timeout = '60s' } }]";

/// Makes a site with a users file, and with `config` as the rest of its config.
pub fn site(build: &Build, config: &str) -> Result<Site> {
    let site = build.site(&format!("users = 'users.json'\n{config}"))?;
    set_role_of_hog(&site, GRANTED)?;
    Ok(site)
}

/// Replaces the users file by a rename, so that a running daemon never reads half of it.
pub fn set_role_of_hog(site: &Site, role: &str) -> Result {
    let mut users = vec![user(BYSTANDER, GRANTED)];
    for person in HOGS {
        users.push(user(person, if person == HOG { role } else { GRANTED }));
    }
    let file = json!({ "roles": { GRANTED: ["file:*", "home:*", "rogue:*"] }, "users": users });
    site.put("users.draft", file.to_string().as_bytes())?;
    Ok(fs::rename(
        site.path("users.draft"),
        site.path("users.json"),
    )?)
}

pub fn connect(daemon: &Daemon, person: &str) -> Result<Client> {
    Client::connect(&daemon.endpoint.with_token(&token(person)))
}

/// Where the directory store keeps `path` of a person's Home, relative to the site.
pub fn in_home(person: &str, path: &str) -> String {
    format!("homes/user-{person}/home/{path}")
}

fn user(person: &str, role: &str) -> Value {
    let hash = hex::encode(Sha256::digest(token(person)));
    json!({ "id": person, "roles": [role], "token": format!("sha256:{hash}") })
}

fn token(person: &str) -> String {
    format!("token-of-{person}")
}
