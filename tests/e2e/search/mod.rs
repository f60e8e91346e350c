//! Tests of search: what it finds, its limits, whom it shows what, and the commands that use it.

mod access;
mod commands;
mod finding;
mod limits;
mod providers;

use crate::support::*;

/// The config that serves `mem:` and `home:`.
const STORES: &str = "homes.path = 'homes'
plugins = [{ source = 'builtin:mem' }, { source = 'builtin:home', allow.caller_home = true }]";

/// Writes each file below `root`, with the folders that it needs.
async fn plant(client: &Client, root: &str, files: &[(&str, &str)]) {
    for (path, text) in files {
        let uri = format!("{root}/{path}");
        let (folder, _name) = uri.rsplit_once('/').unwrap();
        client.mkdir(folder).await.unwrap();
        client.write(&uri, text).await.unwrap();
    }
}

/// Writes files whose matches fill many batches, and returns the query that finds them.
fn put_many_matches(site: &Site, folder: &str) -> Value {
    for number in 0..10 {
        site.put(&format!("{folder}/{number}"), "needle\n".repeat(2000));
    }
    text_query("needle", &site.uri(folder))
}
