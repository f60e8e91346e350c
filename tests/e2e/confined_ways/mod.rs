//! Tests that each way in works for a caller who has one folder, and tells of nothing else. Those
//! of WebDAV are in `webdav::confined`.

mod alcovectl;
mod handshake;
mod relay;

use crate::support::*;

/// The config that serves `mem:` and Homes, with 1,000 bytes for each person's.
const CONFIG: &str = "
plugins = ['builtin:mem', { source = 'builtin:home', allow.caller_home = true }]
limits.person_home = 1000
";

/// Returns a site whose users file has Ana with `grants`, in which `$WORK` is the path of the
/// test's files. She may write the folder of the team `web`, and is not on the team `ops`.
///
/// The files are `srv/site/{index, .env, sub/page}` and `srv/private/key`.
pub fn site_granting(grants: &[&str]) -> Site {
    let site = Site::new();
    site.put("srv/site/index", "12345");
    site.put("srv/site/.env", "secret");
    site.put("srv/site/sub/page", "123");
    site.put("srv/private/key", "secret");

    let work = site.path("");
    let fill_in = |grant: &&str| grant.replace("$WORK", work.to_str().unwrap());
    site.set_users(json!({
        "roles": { "own": grants.iter().map(fill_in).collect::<Vec<_>>() },
        "teams": [{ "id": "web", "folders": { "ana": { "writes": ["."] } } }, { "id": "ops" }],
        "users": [{ "id": "ana", "roles": ["own"], "memberships": ["web"] }],
    }));
    site.configure(&format!("users = 'users.json'\n{CONFIG}"));
    site
}

pub fn serve_granting(grants: &[&str]) -> Daemon {
    site_granting(grants).serve(&[])
}

/// Returns a token of the operator's that may write `root`, less all that `glob` matches.
pub async fn agent_token(daemon: &Daemon, root: &str, glob: &str) -> String {
    let terms = json!({ "write": [root], "hide": [glob] });
    let token = daemon.operator().await.create_token(terms).await;
    token.unwrap().secret
}
