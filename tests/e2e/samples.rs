//! What a release wrote still opens. The samples are in `tests/samples`, and are never regenerated.

use std::fs;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::support::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples/6a92a2c");
/// The samples name this wherever they name a server.
const SAMPLE_ADDRESS: &str = "127.0.0.1:18080";
/// The day in UTC of every line in the ledger.
const LEDGER_DAY: &str = "2026-12-27";

const ANA: &str = "dummy-token-ana";
const BO: &str = "dummy-token-bo";
const CY: &str = "dummy-token-cy";

const PLAIN: &str = "homes.path = 'homes-plain'";
const ENCRYPTED: &str = "
    homes.path = 'homes-encrypted'
    homes.crypt = { password_file = 'password.txt', salt_file = 'salt.txt' }
";
const UNSALTED: &str = "
    homes.path = 'homes-unsalted'
    homes.crypt = { password_file = 'password.txt' }
";
const USERS_AND_PLUGINS: &str = "
    users = 'users.json'
    plugins = [
        { source = 'builtin:home', allow.caller_home = true },
        { source = 'builtin:bot', allow.home = true },
        { source = 'notes.wasm', allow.home = true },
    ]
";

/// A site with a copy of every sample beside its config, since a daemon writes to what it opens.
fn copy_samples() -> Site {
    let site = Site::new();
    let mut copy = site.command("cp", &["-R", &format!("{SAMPLES}/.")]);
    assert!(copy.arg(site.own("")).status().unwrap().success());
    fs::rename(site.own("usage"), site.own("data/usage")).unwrap();
    site
}

fn serve_store(store: &str) -> Daemon {
    copy_samples()
        .configure(&format!("{USERS_AND_PLUGINS}\n{store}"))
        .serve(&[])
}

fn read_json(site: &Site, name: &str) -> Value {
    serde_json::from_slice(&fs::read(site.own(name)).unwrap()).unwrap()
}

async fn call_bridge(daemon: &Daemon, token: &str, call: Value) -> Value {
    let (status, body) = daemon.http("/v1/files", token, Some(call)).await;
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[tokio::test]
async fn the_users_file_holds_its_people() {
    let daemon = serve_store(PLAIN);
    let operator = daemon.operator().await;
    assert_eq!(
        operator.list("user://").await.unwrap(),
        ["ana", "bo", "cy", "di"]
    );
    for (id, field, wanted) in [
        ("ana", "roles", json!(["maker"])),
        ("ana", "memberships", json!(["web:site"])),
        ("ana", "primary", json!("web:site")),
        ("bo", "roles", json!(["reader", "member"])),
        ("bo", "memberships", json!(["web:*"])),
        ("bo", "issuer", json!("https://auth.example.com")),
        ("bo", "rolesFrom", json!("groups")),
        ("cy", "roles", json!(["admin"])),
        ("cy", "account", json!("acme")),
        ("di", "roles", json!(["guest"])),
    ] {
        let person = operator.record(&format!("user://{id}")).await.unwrap();
        assert_eq!(person[field], wanted, "{field} of {id}");
    }
}

#[tokio::test]
async fn the_users_file_holds_its_teams_projects_and_roles() {
    let daemon = serve_store(PLAIN);
    let operator = daemon.operator().await;
    for (uri, field, wanted) in [
        ("team://web", "/title", json!("Web team")),
        ("team://web", "/keepsIndex", json!(true)),
        (
            "team://web",
            "/folders/bo",
            json!({ "reads": ["docs"], "writes": ["notes"] }),
        ),
        ("team://ops", "/name", json!("operations")),
        ("team://ops", "/account", json!("acme")),
        ("project://site", "/title", json!("The site")),
        (
            "role://maker",
            "/grants",
            json!(["home:*", "bot:write", "notes:*"]),
        ),
        ("role://reader", "/grants", json!(["home:read"])),
    ] {
        let record = operator.record(uri).await.unwrap();
        assert_eq!(record.pointer(field), Some(&wanted), "{field} of {uri}");
    }
}

#[tokio::test]
async fn a_token_signs_its_person_in_with_their_grants() {
    let daemon = serve_store(PLAIN);
    let bo = daemon.person(BO).await;
    bo.read("user://bo").await.unwrap();
    bo.read("user://ana").await.fails(DENIED, "user:get");
    bo.write("home:///new", "").await.fails(DENIED, "home:put");
}

#[test]
fn an_edit_of_the_users_file_keeps_all_that_was_there() {
    let site = copy_samples();
    site.configure("users = 'users.json'");
    let before = read_json(&site, "users.json");
    site.run("alcove user add eve");
    site.run("alcove user rm eve");
    let after = read_json(&site, "users.json");
    for part in ["roles", "teams", "projects", "users", "comment"] {
        assert_eq!(after[part], before[part], "{part}");
    }
}

/// Runs each check as two tests, since the plain and the encrypted store hold the same.
macro_rules! test_both_stores {
    ($($check:ident),* $(,)?) => {
        mod plain {
            $(
                #[tokio::test]
                async fn $check() {
                    super::$check(&super::serve_store(super::PLAIN)).await;
                }
            )*
        }

        mod encrypted {
            $(
                #[tokio::test]
                async fn $check() {
                    super::$check(&super::serve_store(super::ENCRYPTED)).await;
                }
            )*
        }
    };
}

test_both_stores!(
    a_person_has_their_home,
    a_binary_file_is_whole,
    the_operator_has_their_home,
    a_team_has_its_folder,
    an_index_has_its_objects,
    a_bot_has_every_field,
    a_retired_id_stays_retired,
    a_claim_keeps_its_workspace_taken,
    the_claim_of_a_retired_bot_has_lapsed,
    a_policy_has_every_field,
    the_scaffold_reads_its_home,
);

async fn a_person_has_their_home(daemon: &Daemon) {
    let ana = daemon.person(ANA).await;
    assert_eq!(
        ana.list("home:///").await.unwrap(),
        ["empty/", "notes/", "bytes.bin", "nothing.txt"]
    );
    assert_eq!(ana.list("home:///notes").await.unwrap(), ["café list.md"]);
    assert_eq!(
        ana.read("home:///notes/caf%C3%A9%20list.md").await.unwrap(),
        "Buy milk.\n"
    );
    assert_eq!(ana.read("home:///nothing.txt").await.unwrap(), "");
    assert!(ana.list("home:///empty").await.unwrap().is_empty());
}

async fn a_binary_file_is_whole(daemon: &Daemon) {
    let wanted: Vec<u8> = (0..=250).cycle().take(66_000).collect();
    let output = daemon.pipe(
        &format!("alcovectl --url {} cat home:///bytes.bin", daemon.url(ANA)),
        b"",
    );
    assert!(
        output.stdout == wanted,
        "the bytes differ: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let ana = daemon.person(ANA).await;
    assert_eq!(
        ana.resolve("home:///bytes.bin").await.unwrap()["size"],
        66_000
    );
}

async fn the_operator_has_their_home(daemon: &Daemon) {
    let operator = daemon.operator().await;
    assert_eq!(operator.list("home:///").await.unwrap(), ["operator.txt"]);
    assert_eq!(
        operator.read("home:///operator.txt").await.unwrap(),
        "Kept by the operator.\n"
    );
}

async fn a_team_has_its_folder(daemon: &Daemon) {
    let ana = daemon.person(ANA).await;
    assert_eq!(ana.list("home://web").await.unwrap(), ["docs/", "private/"]);
    assert_eq!(
        ana.read("home://web/private/pay.md").await.unwrap(),
        "Not for Bo.\n"
    );

    let bo = daemon.person(BO).await;
    assert_eq!(
        bo.read("home://web/docs/plan.md").await.unwrap(),
        "Ship it.\n"
    );
    bo.read("home://web/private/pay.md")
        .await
        .fails(DENIED, "granted");

    let cy = daemon.person(CY).await;
    assert_eq!(
        cy.read("home://operations@acme/runbook.md").await.unwrap(),
        "Restart it.\n"
    );
}

async fn an_index_has_its_objects(daemon: &Daemon) {
    let own = json!({ "action": "index-get", "name": "search/terms" });
    assert_eq!(call_bridge(daemon, ANA, own).await["data"], "bWlsaw==");
    let shared = json!({ "action": "index-get", "team": "web", "name": "search/manifest.json" });
    assert_eq!(call_bridge(daemon, ANA, shared).await["data"], "e30=");
}

async fn a_bot_has_every_field(daemon: &Daemon) {
    let ana = daemon.person(ANA).await;
    let mut bot = ana.record("bot://ada").await.unwrap();
    // The two stores were filled a moment apart, so only the day is the same.
    for field in ["createdAt", "updatedAt"] {
        let time = bot.as_object_mut().unwrap().remove(field).unwrap();
        assert_has(time.as_str().unwrap(), "2026-12-27T");
    }
    let wanted = json!({
        "id": "ada",
        "name": "Ada",
        "labels": ["docs"],
        "description": "Writes the docs.",
        "body": "robot",
        "color": "teal",
        "instructions": "Be brief.",
        "harness": "plain",
        "model": "small",
        "preset": "writer",
        "workspace": "desks/ada",
        "computer": "here",
        "owner": "team:web",
    });
    assert_eq!(bot, wanted);
}

async fn a_retired_id_stays_retired(daemon: &Daemon) {
    let operator = daemon.operator().await;
    assert_eq!(operator.list("bot://").await.unwrap(), ["ada"]);
    operator.read("bot://gone").await.fails(NOT_FOUND, "");
    operator
        .write("bot://gone", json!({ "name": "Again" }))
        .await
        .fails(EXISTS, "");
}

async fn a_claim_keeps_its_workspace_taken(daemon: &Daemon) {
    let ana = daemon.person(ANA).await;
    let rival = json!({ "name": "Rival", "workspace": "desks/ada" });
    ana.write("bot://rival", rival)
        .await
        .fails(INVALID, "workspace");
}

async fn the_claim_of_a_retired_bot_has_lapsed(daemon: &Daemon) {
    let ana = daemon.person(ANA).await;
    let heir = json!({ "name": "Heir", "workspace": "bots/gone" });
    ana.write("bot://heir", heir).await.unwrap();
}

async fn a_policy_has_every_field(daemon: &Daemon) {
    let wanted = json!({
        "id": "budget",
        "scope": "team:web",
        "kind": "model",
        "effect": "allow",
        "match": { "model": ["small-*"] },
        "limits": [{ "amount": 2.5, "measure": "usd", "period": "day", "pool": "each" }],
        "pool": "team:web",
        "cap": 10,
        "from": "2026-01-01",
        "until": "2026-06-30T12:00:00Z",
    });
    let operator = daemon.operator().await;
    assert_eq!(operator.record("policy://budget").await.unwrap(), wanted);
}

async fn the_scaffold_reads_its_home(daemon: &Daemon) {
    let ana = daemon.person(ANA).await;
    assert_eq!(ana.list("notes:///").await.unwrap(), ["todo"]);
    assert_eq!(ana.resolve("notes:///todo").await.unwrap()["size"], 4);
    assert_eq!(ana.read("notes:///todo").await.unwrap(), "milk");
}

#[tokio::test]
async fn a_store_that_was_encrypted_without_a_salt_opens() {
    the_operator_has_their_home(&serve_store(UNSALTED)).await;
}

#[tokio::test]
async fn the_scaffold_writes_and_announces_a_note() {
    let daemon = serve_store(PLAIN);
    let ana = daemon.person(ANA).await;
    let mut watch = ana.watch("notes:///").await;
    ana.write("notes:///new", "eggs").await.unwrap();
    assert_eq!(watch.batch().await, ["added new"]);
    assert_eq!(ana.read("notes:///new").await.unwrap(), "eggs");
}

fn usage_uri(pool: &str, leaf: &str, day: &str) -> String {
    format!("usage://{pool}/{leaf}?from={day}&until={day}")
}

#[tokio::test]
async fn the_ledger_gives_each_pool_its_total() {
    let daemon = serve_store(PLAIN);
    let operator = daemon.operator().await;
    let of_ana = json!({ "calls": 13, "bytes": 66_298, "guestMs": 234.26 });
    let of_cy = json!({ "calls": 1, "bytes": 12, "guestMs": 16.795 });
    let of_operator = json!({ "calls": 2, "bytes": 254, "guestMs": 36.162 });
    for (pool, wanted) in [
        ("user:ana", &of_ana),
        ("team:web", &of_ana),
        ("project:web:site", &of_ana),
        ("user:cy", &of_cy),
        ("team:ops", &of_cy),
        ("root:example", &of_operator),
    ] {
        let total = operator
            .record(&usage_uri(pool, "range", LEDGER_DAY))
            .await
            .unwrap();
        assert_eq!(&total, wanted, "{pool}");
    }
}

#[tokio::test]
async fn the_ledger_gives_its_records_whole() {
    let daemon = serve_store(PLAIN);
    let operator = daemon.operator().await;
    let wanted = json!([{
        "kind": "provider",
        "at": "2026-12-27T07:43:06.527Z",
        "source": "provider",
        "owner": "user:cy",
        "scheme": "home",
        "calls": 1,
        "bytes": 12,
        "guestMs": 16.795,
        "team": "ops",
        "pools": ["user:cy", "team:ops"],
    }]);
    assert_eq!(
        operator
            .record(&usage_uri("user:cy", "records", LEDGER_DAY))
            .await
            .unwrap(),
        wanted
    );
}

type Requests = Arc<Mutex<Vec<String>>>;

/// Every server that the samples name: a token endpoint, an exporter and an empty bucket.
///
/// Starting a daemon blocks the test's thread. A daemon on a bucket calls the mock before it has
/// started, so its test needs the multi-threaded runtime.
struct Mock {
    address: String,
    requests: Requests,
}

impl Mock {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let requests = Requests::default();
        let router: Router = Router::new().fallback(answer).with_state(requests.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { address, requests }
    }

    /// A copy of the samples with `config` as its config, and this mock as its every server.
    fn site(&self, config: &str) -> Site {
        let site = copy_samples();
        let redirected = |name: &str| {
            let text = fs::read_to_string(site.own(name)).unwrap();
            text.replace(SAMPLE_ADDRESS, &self.address)
        };
        fs::write(site.own("credential.json"), redirected("credential.json")).unwrap();
        site.configure(&redirected(config));
        site
    }

    /// The path, the headers and the body of each request so far.
    fn requests(&self) -> String {
        self.requests.lock().join("\n")
    }
}

async fn answer(State(requests): State<Requests>, request: Request) -> (StatusCode, &'static str) {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    requests.lock().push(format!(
        "{} {:?} {}",
        head.uri,
        head.headers,
        String::from_utf8_lossy(&body)
    ));
    match (head.method.as_str(), head.uri.path()) {
        ("POST", "/token") => (
            StatusCode::OK,
            r#"{"access_token": "dummy-new-token", "expires_in": 3600}"#,
        ),
        // Each of the three clouds' clients reads this as an empty listing.
        ("GET", "/homes") => (StatusCode::OK, "<Listing><Blobs/></Listing>"),
        // A daemon starts on a bucket that takes no writes, which spares the mock their conditions.
        ("PUT", _) => (StatusCode::FORBIDDEN, ""),
        ("DELETE", _) => (StatusCode::NO_CONTENT, ""),
        _ => (StatusCode::NOT_FOUND, ""),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_azure_config_reaches_its_bucket_with_the_saved_token() {
    let mock = Mock::start().await;
    mock.site("azure.toml").run("alcove serve --check");
    assert_has(&mock.requests(), "restype=container");
    assert_has(&mock.requests(), "Bearer dummy-access-token");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gcs_config_reaches_its_bucket_with_the_saved_token() {
    let mock = Mock::start().await;
    mock.site("gcs.toml").run("alcove serve --check");
    assert_has(&mock.requests(), "x-goog-if-generation-match");
    assert_has(&mock.requests(), "Bearer dummy-access-token");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_s3_config_reaches_its_bucket_with_its_keys_and_region() {
    let mock = Mock::start().await;
    mock.site("s3.toml").run("alcove serve --check");
    assert_has(&mock.requests(), "Credential=dummy-key-id/");
    assert_has(&mock.requests(), "/eu-north-1/s3/");
    assert_has(&mock.requests(), "dummy-session-token");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_credential_is_refreshed_once_it_has_expired() {
    let mock = Mock::start().await;
    let site = mock.site("azure.toml");
    let expired = merged(read_json(&site, "credential.json"), json!({ "expires": 1 }));
    fs::write(site.own("credential.json"), expired.to_string()).unwrap();

    let _daemon = site.serve(&[]);
    let is_saved = async || read_json(&site, "credential.json")["token"] == "dummy-new-token";
    eventually("the new token is saved", is_saved).await;
    assert_has(&mock.requests(), "refresh_token=dummy-refresh-token");
    let saved = read_json(&site, "credential.json");
    assert_eq!(saved["refresh_token"], "dummy-refresh-token");
    assert_eq!(saved["headroom_bytes"], 1000);
}

async fn serve_every_key() -> (Daemon, Mock) {
    let mock = Mock::start().await;
    let daemon = mock.site("every-key.toml").serve(&[]);
    (daemon, mock)
}

#[tokio::test]
async fn the_config_finds_its_paths_its_users_and_its_store() {
    let (daemon, _mock) = serve_every_key().await;
    let operator = daemon.operator().await;
    let start = operator.hello["defaultDirectory"].as_str().unwrap();
    assert_eq!(
        operator.read(&format!("{start}/hello.txt")).await.unwrap(),
        "hello\n"
    );
    a_person_has_their_home(&daemon).await;
}

#[tokio::test]
async fn the_config_names_the_schemes_of_its_plugins() {
    let (daemon, _mock) = serve_every_key().await;
    let operator = daemon.operator().await;
    assert_eq!(operator.read("notes:///todo").await.unwrap(), "milk");
    assert_eq!(operator.read("memos:///todo").await.unwrap(), "milk");
    operator.write("scratch:///new", "").await.unwrap();
}

#[tokio::test]
async fn the_config_hands_a_plugin_its_settings() {
    let (daemon, _mock) = serve_every_key().await;
    let operator = daemon.operator().await;
    operator
        .write("bot://new", json!({ "name": "New" }))
        .await
        .unwrap();
    assert_eq!(
        operator.record("bot://new").await.unwrap()["workspace"],
        "workspaces/new"
    );
}

#[tokio::test]
async fn the_config_grants_an_origin_with_its_bearer() {
    let (daemon, mock) = serve_every_key().await;
    let operator = daemon.operator().await;
    operator
        .read("computer://here/status")
        .await
        .fails(FAILED, "404");
    assert_has(&mock.requests(), "Bearer dummy-bearer");
}

#[tokio::test]
async fn the_config_sets_the_limits_of_the_daemon_and_of_a_plugin() {
    let (daemon, _mock) = serve_every_key().await;
    let operator = daemon.operator().await;
    operator
        .write("scratch:///large", "x".repeat(140_000))
        .await
        .fails(INVALID, "limits.resource");
    operator
        .write("notes:///large", "x".repeat(40_000))
        .await
        .fails(FAILED, "limits.home");
}

#[tokio::test]
async fn the_config_sets_where_days_begin() {
    let (daemon, _mock) = serve_every_key().await;
    let operator = daemon.operator().await;
    // The ledger was written in the morning in UTC, which is the evening before in Honolulu.
    let total = operator
        .record(&usage_uri("user:cy", "range", "2026-12-26"))
        .await
        .unwrap();
    assert_eq!(total["bytes"], 12);
}

#[tokio::test]
async fn the_config_turns_metrics_off() {
    let (daemon, _mock) = serve_every_key().await;
    let (status, _) = daemon.http("/metrics", &daemon.token(), None).await;
    assert_eq!(status, 404);
}

#[tokio::test]
async fn the_config_turns_the_audit_off() {
    let (mut daemon, _mock) = serve_every_key().await;
    daemon
        .operator()
        .await
        .write("scratch:///new", "")
        .await
        .unwrap();
    // The log is complete only once the daemon has ended.
    assert!(daemon.stop().await.success());
    assert!(!daemon.log().contains("alcove::audit"));
}
