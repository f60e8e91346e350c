//! Providers that call other resources. `view:` shows the tree at its `config.root`, and `snoop:`
//! tries whatever it is told to.

mod chains;
mod isolation;
mod passing;
mod reach;

use crate::support::*;

const MEM: &str = "[[plugins]]\nsource = 'builtin:mem'\n";

const HOME: &str = "[[plugins]]\nsource = 'builtin:home'\nallow.caller_home = true\n";

/// Returns the entry of a view of `root` under `scheme`, with `resources` as its grant.
fn view_entry(scheme: &str, root: &str, resources: &str) -> String {
    let source = guest("toolkit_view");
    format!(
        "[[plugins]]\nsource = {source:?}\nscheme = '{scheme}'\n\
         config.root = '{root}'\nallow.resources = [{resources}]\n"
    )
}

/// Returns the entry of a view that may read and change all that it shows.
fn writable_view(scheme: &str, root: &str) -> String {
    view_entry(scheme, root, &format!("{{ uri = '{root}', write = true }}"))
}

/// Returns the entry of `snoop:`, with `resources` as its grant.
fn snoop_granted(resources: &str) -> String {
    format!("{}allow.resources = [{resources}]\n", snoop_entry("snoop"))
}

/// Has `snoop:` read `uri` for the client.
async fn read_through(client: &Client, uri: &str) -> RpcResult<String> {
    client.read(&snoop("snoop://read", &[("uri", uri)])).await
}

/// Returns a users file in which Ana has the first grants and Bo the second.
fn people(anas: &[&str], bos: &[&str]) -> Value {
    json!({
        "roles": { "anas": anas, "bos": bos },
        "teams": [{ "id": "web", "folders": { "ana": { "writes": ["."] } } }],
        "users": [
            { "id": "ana", "roles": ["anas"], "memberships": ["web"] },
            { "id": "bo", "roles": ["bos"] },
        ],
    })
}
