//! The `paths` group, which measures what grants by path, policies and a narrowed token add to a
//! small read.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::small_reads::{Reader, compare_small_reads};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::Daemon;
use crate::fixture::{self, KIB};
use crate::report::Table;
use crate::test_dir::{Build, TestDir};

const PATH_GRANTS: usize = 1000;
const POLICY_ROWS: usize = 100;

/// How many times as long as the baseline a read under all of these rules may take.
const MAX_RATIO: f64 = 1.1;

const CONFIG: &str = "users = 'users.json'\nplugins = ['builtin:mem']";

/// The token of Ana, the one person on each host.
const PERSONS_TOKEN: &str = "token-of-ana";

/// The folder that is read from, which one of the grants names. Paths here are below `top`.
const PROJECT: &str = "projects/p500";

/// The file whose read is timed. No policy matches it.
const TIMED_FILE: &str = "projects/p500/src/small.txt";

/// A file that no grant covers.
const UNGRANTED_FILE: &str = "projects/other/small.txt";

/// Files that a grant covers, and that the first and the last policy deny.
const DENIED_FILES: [&str; 2] = ["projects/p500/private-0", "projects/p500/src/id.key99"];

/// A file that only the narrowed token may not read.
const HIDDEN_FILE: &str = "projects/p500/src/.env";

/// The globs that the narrowed token hides.
const HIDDEN_GLOBS: [&str; 3] = ["**/.env", "**/*.pem", ".git"];

pub fn run(build: &Build, table: &mut Table) -> Result {
    let files = build.test_dir("")?;
    compare_on(build, &files.uri("top"), table)?;
    compare_on(build, "mem:///top", table)
}

/// Adds the rows for the scheme of `top`, the folder that all files and rules are below.
fn compare_on(build: &Build, top: &str, table: &mut Table) -> Result {
    let (scheme, top_path) = top.split_once("://").ok_or("the folder is no URI")?;
    let path_grants = (0..PATH_GRANTS)
        .map(|index| format!("{scheme}:read:{top_path}/projects/p{index}"))
        .collect();
    let ruled_dir = dir_with_grants(build, path_grants)?;
    let plain_dir = dir_with_grants(build, vec![format!("{scheme}:read")])?;
    let ruled = ruled_dir.start_daemon()?;
    let plain = plain_dir.start_daemon()?;

    write_files(&ruled, top)?;
    write_files(&plain, top)?;
    write_policies(&ruled, top)?;
    let narrowed_token = create_narrowed_token(&ruled, top)?;

    check_refusals(&ruled, PERSONS_TOKEN, top, &[])?;
    check_refusals(&ruled, &narrowed_token, top, &[HIDDEN_FILE])?;

    let read = small_read(top, TIMED_FILE);
    for (name, token) in [
        ("under the rules", PERSONS_TOKEN),
        ("by a narrowed token", &narrowed_token),
    ] {
        let subject = Reader {
            name: &format!("of {scheme}: {name}"),
            client: connect(&ruled, token)?,
            read: &read,
        };
        let baseline = Reader {
            name: "one grant, no policy",
            client: connect(&plain, PERSONS_TOKEN)?,
            read: &read,
        };
        compare_small_reads(table, subject, baseline, MAX_RATIO)?;
    }
    Ok(())
}

/// Creates a daemon's directory, with a users file in which Ana holds `grants`.
fn dir_with_grants(build: &Build, grants: Vec<String>) -> Result<TestDir> {
    let token_hash = hex::encode(Sha256::digest(PERSONS_TOKEN));
    let users = json!({
        "roles": { "reader": grants },
        "teams": [{ "id": "web" }],
        "users": [{
            "id": "ana",
            "roles": ["reader"],
            "memberships": ["web"],
            "token": format!("sha256:{token_hash}"),
        }],
    });

    let dir = build.test_dir(CONFIG)?;
    dir.write_file("users.json", users.to_string().as_bytes())?;
    Ok(dir)
}

/// Writes every file that is read, so that no refusal is for want of the file.
fn write_files(daemon: &Daemon, top: &str) -> Result {
    let mut operator = daemon.connect()?;
    let other_files = [TIMED_FILE, UNGRANTED_FILE, HIDDEN_FILE];
    for path in other_files.into_iter().chain(DENIED_FILES) {
        let uri = format!("{top}/{path}");
        let (folder, _name) = uri.rsplit_once('/').ok_or("the file is in no folder")?;
        operator.call(&Call::with_uri("resourceMkdir", folder))?;
        operator.call(&Call::write(&uri, &fixture::text(KIB)))?;
    }
    Ok(())
}

/// Writes the policies. Ana is in the scope of each, and they have four shapes in equal parts.
fn write_policies(daemon: &Daemon, top: &str) -> Result {
    const SCOPES: [&str; 3] = ["all", "team:web", "user:ana"];

    let (scheme, _path) = top.split_once("://").ok_or("the folder is no URI")?;
    let mut operator = daemon.connect()?;
    for index in 0..POLICY_ROWS {
        let pattern = match index % 4 {
            0 => format!("{top}/{PROJECT}/private-{index}"),
            1 => format!("{top}/projects/*/secrets-{index}/**"),
            2 => format!("{scheme}:///**/.credentials-{index}"),
            _ => format!("{scheme}:///**/*.key{index}"),
        };
        let row = json!({
            "scope": SCOPES[index % SCOPES.len()],
            "kind": "resource",
            "effect": "deny",
            "match": { "uri": [pattern] },
        });
        let uri = format!("policy://row-{index}");
        operator.call(&Call::write(&uri, row.to_string().as_bytes()))?;
    }
    Ok(())
}

/// Returns a token of Ana's that reads [`PROJECT`] alone, less [`HIDDEN_GLOBS`].
fn create_narrowed_token(daemon: &Daemon, top: &str) -> Result<String> {
    let create = Call::create_token(&format!("{top}/{PROJECT}"), &HIDDEN_GLOBS);
    let created = connect(daemon, PERSONS_TOKEN)?.call(&create)?;
    let token = created["token"].as_str().ok_or("the answer has no token")?;
    Ok(token.to_owned())
}

/// Fails unless the grants and the policies bind `token`, and it is refused `hidden_files` too.
fn check_refusals(daemon: &Daemon, token: &str, top: &str, hidden_files: &[&str]) -> Result {
    let mut operator = daemon.connect()?;
    let mut client = connect(daemon, token)?;

    let ruled_out = DENIED_FILES.iter().chain([&UNGRANTED_FILE]);
    for path in ruled_out.chain(hidden_files) {
        operator.call(&small_read(top, path))?;
        client.call(&Call::failing_read(&format!("{top}/{path}"), "may not"))?;
    }
    Ok(())
}

fn small_read(top: &str, path: &str) -> Call {
    Call::read(&format!("{top}/{path}"), fixture::text(KIB))
}

fn connect(daemon: &Daemon, token: &str) -> Result<Client> {
    Client::connect(&daemon.endpoint.with_token(token))
}
