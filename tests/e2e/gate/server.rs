//! A host with `file:`, `home:` and `mem:`, whose rules a test replaces as it goes.

use std::path::PathBuf;

use alcove::bridge::{DirStore, Homes};
use alcove::{Files, Host, Plugin};
use tokio::net::TcpListener;

use super::rules::Rules;
use super::store::{Store, StoreKind};
use crate::support::*;

const CONFIG: &str = "
users = 'users.json'
homes.path = 'homes'
plugins = ['builtin:mem', { source = 'builtin:home', allow.caller_home = true }]
limits.watch_window = '5ms'";

/// The id of the one person, which is also her token.
pub const PERSON: &str = "ana";

/// The operator's token on a host that runs in this process.
pub const EMBEDDED_OPERATOR: &str = "operator";

pub struct Server {
    pub site: Site,
    /// The host, if it runs in this process.
    pub embedded: Option<Host>,
    /// Otherwise it is this daemon, which ends when it is dropped.
    _daemon: Option<Daemon>,
    /// The address on which it listens, as `HOST:PORT`.
    pub address: String,
    operator_token: String,
    operator: Client,
}

impl Server {
    /// Starts a daemon, with `extra_config` added to its config.
    pub async fn daemon(site: Site, extra_config: &str) -> Self {
        set_grants(&site, &[]);
        let daemon = site
            .configure(&format!("{CONFIG}\n{extra_config}"))
            .serve(&[]);
        Self {
            site,
            address: daemon.address.clone(),
            operator_token: daemon.token(),
            operator: daemon.operator().await,
            embedded: None,
            _daemon: Some(daemon),
        }
    }

    /// Builds the same host in this process, and serves it on loopback.
    pub async fn embedded(site: Site, files: Files) -> Self {
        set_grants(&site, &[]);
        let homes = DirStore::open(site.daemon_path("homes")).unwrap();
        let builder = Host::builder()
            .files(files)
            .users(site.daemon_path("users.json"))
            .data_dir(site.daemon_path("data"))
            .homes(Homes::open(homes).await.unwrap())
            .plugin(Plugin::builtin("mem"))
            .plugin(Plugin::builtin("home").allow_caller_home());
        let host = builder.build().await.unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(axum::serve(listener, host.router(EMBEDDED_OPERATOR)).into_future());
        Self {
            site,
            embedded: Some(host),
            _daemon: None,
            operator_token: EMBEDDED_OPERATOR.to_owned(),
            operator: connect(&address, EMBEDDED_OPERATOR).await,
            address,
        }
    }

    pub async fn connect(&self, token: &str) -> Client {
        connect(&self.address, token).await
    }

    /// Returns the path of the folder `relative` in a store. On `file:` it is in the site.
    pub fn path_in(&self, kind: StoreKind, relative: &str) -> PathBuf {
        match kind {
            StoreKind::File => self.site.path(relative),
            _ => PathBuf::from("/").join(relative),
        }
    }

    /// Returns the tree at `top`, as it is for the caller whom `rules` bind.
    pub fn store(&self, kind: StoreKind, top: PathBuf, rules: &Rules) -> Store {
        let home_of = |owner: &str| self.site.daemon_path(&format!("homes/{owner}/home"));
        let disk_root = match kind {
            StoreKind::File => Some("/".into()),
            StoreKind::OwnHome if rules.is_for_person() => Some(home_of("user-ana")),
            StoreKind::OwnHome => Some(home_of("operator")),
            StoreKind::TeamFolder => Some(home_of("team-web")),
            StoreKind::Mem => None,
        };
        Store {
            kind,
            top,
            disk_root,
            operator: self.operator.clone(),
        }
    }

    /// Replaces all rules with `rules`, and returns the token of the caller whom they bind.
    ///
    /// The tokens are made first, while their maker may do everything. So they may name more than
    /// the maker holds at a call.
    pub async fn impose(&self, kind: StoreKind, rules: &Rules) -> String {
        self.remove_tokens_and_policies().await;

        set_grants(&self.site, &["*:*".to_owned()]);
        let mut token = self.operator_token.clone();
        if rules.is_for_person() {
            token = PERSON.to_owned();
        }
        for narrowing in &rules.tokens {
            let maker = self.connect(&token).await;
            let created = maker.create_token(narrowing.to_params(kind)).await;
            token = created.unwrap().secret;
        }

        let grants: Vec<_> = rules.grants.iter().map(|it| it.to_text(kind)).collect();
        set_grants(&self.site, &grants);
        for (index, policy) in rules.policies.iter().enumerate() {
            let uri = format!("policy://p{index}");
            let written = self.operator.write(&uri, policy.to_row(kind)).await;
            written.unwrap();
        }
        token
    }

    async fn remove_tokens_and_policies(&self) {
        for id in self.operator.list("policy://").await.unwrap() {
            let uri = format!("policy://{}", id.trim_end_matches('/'));
            self.operator.delete(&uri, false).await.unwrap();
        }

        // A token goes with the one that made it, so the list is read again after each.
        loop {
            let listed = self.operator.call("alcove/listTokens", json!({})).await;
            let Some(id) = listed.unwrap()["tokens"][0].get("id").cloned() else {
                return;
            };
            let revoked = self
                .operator
                .call("alcove/revokeToken", json!({ "id": id }));
            revoked.await.unwrap();
        }
    }
}

async fn connect(address: &str, token: &str) -> Client {
    let client_id = uuid::Uuid::new_v4().to_string();
    Client::named(&format!("ws://{address}/?tkn={token}"), &client_id).await
}

/// Writes a users file in which the person holds `grants`, and her team's folder is all hers.
fn set_grants(site: &Site, grants: &[String]) {
    site.set_users(json!({
        "roles": { "tested": grants },
        "teams": [{ "id": "web", "folders": { PERSON: { "writes": ["."] } } }],
        "users": [{ "id": PERSON, "roles": ["tested"], "memberships": ["web"] }],
    }));
}
