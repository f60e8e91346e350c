//! The `gate` group, which measures what checking a caller's grants adds to a read when the daemon
//! knows many users.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::small_reads::{Reader, compare_small_reads, small_file_read};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::report::Table;
use crate::test_dir::Build;

// The size of the users file. Each user is a member of one team.
const USERS: usize = 10_000;
const TEAMS: usize = 100;

pub fn run(build: &Build, table: &mut Table) -> Result {
    let gated_dir = build.test_dir("users = 'users.json'")?;
    let open_dir = build.test_dir("")?;
    let users_uri = gated_dir.write_file("users.json", users_file().as_bytes())?;
    let gated_daemon = gated_dir.start_daemon()?;
    let open_daemon = open_dir.start_daemon()?;
    let read = small_file_read(&open_dir)?;

    let last_user = gated_daemon.endpoint.with_token(&token(USERS - 1));
    let mut client = Client::connect(&last_user)?;
    // The operator may read the users file, so a refusal shows that this client is being checked.
    client.call(&Call::failing_read(&users_uri, ""))?;

    let subject = Reader {
        name: "by one of 10,000 people",
        client,
        read: &read,
    };
    let baseline = Reader {
        name: "no users file",
        client: open_daemon.connect()?,
        read: &read,
    };
    compare_small_reads(table, subject, baseline, 1.1)
}

/// Returns the text of the users file.
fn users_file() -> String {
    let teams: Value = (0..TEAMS).map(team_entry).collect();
    let users: Value = (0..USERS).map(user_entry).collect();
    json!({ "teams": teams, "users": users }).to_string()
}

fn team_entry(index: usize) -> Value {
    json!({ "id": format!("team-{index}") })
}

fn user_entry(index: usize) -> Value {
    let token_hash = hex::encode(Sha256::digest(token(index)));
    json!({
        "id": format!("person-{index}"),
        "roles": ["member"],
        "memberships": [format!("team-{}", index % TEAMS)],
        "token": format!("sha256:{token_hash}"),
    })
}

fn token(index: usize) -> String {
    format!("token-of-person-{index}")
}
