//! Tests of the history of Homes, on the directory store. `tests/interop` has the other stores.

mod access;
mod cap;
mod hindered;
mod keeping;
mod restoring;

use crate::support::*;

/// Starts a daemon that keeps a history, with the team `web` and with `extra_config`. Ana and Di
/// may write all of the team's folder, and Bo may read `docs` and write `notes`.
fn serve(extra_config: &str) -> Daemon {
    let config = format!(
        "plugins = [{{ source = 'builtin:home', allow.caller_home = true }}]
         homes.history = '30d'
         {extra_config}"
    );
    let folders = json!({
        "ana": { "writes": ["."] },
        "bo": { "reads": ["docs"], "writes": ["notes"] },
        "di": { "writes": ["."] },
    });
    Daemon::with_users(users_with(folders), &config)
}

fn users_with(folders: Value) -> Value {
    let members = ["ana", "bo", "di"]
        .map(|id| json!({ "id": id, "roles": ["admin"], "memberships": ["web"] }));
    json!({ "teams": [{ "id": "web", "folders": folders }], "users": members })
}

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

impl Client {
    /// Returns the versions at and below `uri`, newest first.
    async fn versions(&self, uri: &str) -> RpcResult<Vec<Value>> {
        let result = self.on("alcove/listHistory", uri).await?;
        Ok(result["versions"].as_array().unwrap().clone())
    }

    /// Returns the content of each old version at and below `uri`, newest first.
    async fn old_contents(&self, uri: &str) -> Vec<String> {
        let mut contents = Vec::new();
        for version in self.versions(uri).await.unwrap() {
            if version["version"].is_string() {
                contents.push(self.read(&uri_of(&version)).await.unwrap());
            }
        }
        contents
    }

    async fn restore_at(&self, uri: &str, time: &str) -> RpcResult {
        self.call("alcove/restore", json!({ "uri": uri, "at": time }))
            .await
    }

    /// Writes files with the folders that they need. Each holds its own URI.
    async fn populate(&self, uris: &[&str]) {
        for uri in uris {
            self.mkdir(uri.rsplit_once('/').unwrap().0).await.unwrap();
            self.write(uri, uri).await.unwrap();
        }
    }
}

/// Returns the URI that reads an old version.
fn uri_of(version: &Value) -> String {
    let text = |field: &str| version[field].as_str().unwrap();
    format!("{}?version={}", text("uri"), text("version"))
}
