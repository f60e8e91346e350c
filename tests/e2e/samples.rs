//! Tests that the files which an earlier release wrote still open. The samples are in
//! `tests/samples`, and are never regenerated.

use std::fs;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::support::*;

/// The directory of the samples, which `tests/samples/README.md` describes.
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples/6a92a2c");

/// The address that the samples give for every server.
const SAMPLE_ADDRESS: &str = "127.0.0.1:18080";

/// The day in UTC of every line in the ledger.
const LEDGER_DAY: &str = "2026-12-27";

const ANA_TOKEN: &str = "dummy-token-ana";
const BO_TOKEN: &str = "dummy-token-bo";
const CY_TOKEN: &str = "dummy-token-cy";

/// The config of the Home store that is not encrypted.
const PLAIN_STORE: &str = "homes.path = 'homes-plain'";

/// The config of the encrypted Home store, which holds the same as the plain one.
const ENCRYPTED_STORE: &str = "
    homes.path = 'homes-encrypted'
    homes.crypt = { password_file = 'password.txt', salt_file = 'salt.txt' }
";

/// The config of the Home store that was encrypted without a salt.
const UNSALTED_STORE: &str = "
    homes.path = 'homes-unsalted'
    homes.crypt = { password_file = 'password.txt' }
";

/// The part of the config that is the same for every store.
const USERS_AND_PLUGINS: &str = "
    users = 'users.json'
    plugins = [
        { source = 'builtin:home', allow.caller_home = true },
        { source = 'builtin:bot', allow.home = true },
        { source = 'notes.wasm', allow.home = true },
    ]
";

/// Returns a site with a copy of every sample beside its config. The tests need a copy because a
/// daemon writes to what it opens.
fn copy_samples() -> Site {
    let site = Site::new();
    let status = site
        .command("cp", &["-R", &format!("{SAMPLES}/.")])
        .arg(site.daemon_path(""))
        .status()
        .unwrap();
    assert!(status.success());

    fs::rename(site.daemon_path("usage"), site.daemon_path("data/usage")).unwrap();
    site
}

/// Starts a daemon on a copy of the samples, with the Home store that `store_config` selects.
fn serve_store(store_config: &str) -> Daemon {
    copy_samples()
        .configure(&format!("{USERS_AND_PLUGINS}\n{store_config}"))
        .serve(&[])
}

/// Parses the file `name` beside the config.
fn read_json(site: &Site, name: &str) -> Value {
    serde_json::from_slice(&fs::read(site.daemon_path(name)).unwrap()).unwrap()
}

/// Sends `call` to the files bridge, asserts that it succeeds, and returns the response.
async fn call_bridge(daemon: &Daemon, token: &str, call: Value) -> Value {
    let (status, body) = daemon.http("/v1/files", token, Some(call)).await;
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[tokio::test]
async fn the_users_file_holds_its_people() {
    let daemon = serve_store(PLAIN_STORE);
    let operator = daemon.operator().await;
    let field_of = async |id: &str, field: &str| {
        let person = operator.record(&format!("user://{id}")).await.unwrap();
        person[field].clone()
    };

    let ids = operator.list("user://").await.unwrap();
    assert_eq!(ids, ["ana", "bo", "cy", "di"]);

    assert_eq!(field_of("ana", "roles").await, json!(["maker"]));
    assert_eq!(field_of("ana", "memberships").await, json!(["web:site"]));
    assert_eq!(field_of("ana", "primary").await, json!("web:site"));

    assert_eq!(field_of("bo", "roles").await, json!(["reader", "member"]));
    assert_eq!(field_of("bo", "memberships").await, json!(["web:*"]));
    assert_eq!(
        field_of("bo", "issuer").await,
        json!("https://auth.example.com")
    );
    assert_eq!(field_of("bo", "rolesFrom").await, json!("groups"));

    assert_eq!(field_of("cy", "roles").await, json!(["admin"]));
    assert_eq!(field_of("cy", "account").await, json!("acme"));

    assert_eq!(field_of("di", "roles").await, json!(["guest"]));
}

#[tokio::test]
async fn the_users_file_holds_its_teams_projects_and_roles() {
    let daemon = serve_store(PLAIN_STORE);
    let operator = daemon.operator().await;
    let field_of = async |uri: &str, pointer: &str| {
        let record = operator.record(uri).await.unwrap();
        record.pointer(pointer).expect(pointer).clone()
    };

    assert_eq!(field_of("team://web", "/title").await, json!("Web team"));
    assert_eq!(field_of("team://web", "/keepsIndex").await, json!(true));
    assert_eq!(
        field_of("team://web", "/folders/bo").await,
        json!({ "reads": ["docs"], "writes": ["notes"] })
    );
    assert_eq!(field_of("team://ops", "/name").await, json!("operations"));
    assert_eq!(field_of("team://ops", "/account").await, json!("acme"));

    assert_eq!(
        field_of("project://site", "/title").await,
        json!("The site")
    );

    assert_eq!(
        field_of("role://maker", "/grants").await,
        json!(["home:*", "bot:write", "notes:*"])
    );
    assert_eq!(
        field_of("role://reader", "/grants").await,
        json!(["home:read"])
    );
}

#[tokio::test]
async fn a_token_signs_its_person_in_with_their_grants() {
    let daemon = serve_store(PLAIN_STORE);
    let bo = daemon.person(BO_TOKEN).await;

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

/// Runs each check as two tests, one on the plain store and one on the encrypted store, since the
/// two hold the same content.
macro_rules! test_both_stores {
    ($($check:ident),* $(,)?) => {
        mod plain {
            $(
                #[tokio::test]
                async fn $check() {
                    super::$check(&super::serve_store(super::PLAIN_STORE)).await;
                }
            )*
        }

        mod encrypted {
            $(
                #[tokio::test]
                async fn $check() {
                    super::$check(&super::serve_store(super::ENCRYPTED_STORE)).await;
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

#[tokio::test]
async fn with_history_on_a_store_has_its_files_and_brings_them_back() {
    for store in [PLAIN_STORE, ENCRYPTED_STORE] {
        let daemon = serve_store(&format!("{store}\nhomes.history = '1d'"));
        a_person_has_their_home(&daemon).await;

        let ana = daemon.person(ANA_TOKEN).await;
        let restore = json!({ "uri": "home:///", "at": jiff::Timestamp::now().to_string() });
        for name in ["empty", "notes", "bytes.bin"] {
            ana.delete(&format!("home:///{name}"), true).await.unwrap();
        }
        ana.call("alcove/restore", restore).await.unwrap();

        a_person_has_their_home(&daemon).await;
        a_binary_file_is_whole(&daemon).await;
    }
}

async fn a_person_has_their_home(daemon: &Daemon) {
    let ana = daemon.person(ANA_TOKEN).await;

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
    const SIZE: usize = 66_000;
    let expected: Vec<u8> = (0..=250).cycle().take(SIZE).collect();
    let url = daemon.url(ANA_TOKEN);

    let output = daemon.pipe(&format!("alcovectl --url {url} cat home:///bytes.bin"), b"");
    assert!(
        output.stdout == expected,
        "the bytes differ: {}",
        String::from_utf8_lossy(&output.stderr)
    );

    let ana = daemon.person(ANA_TOKEN).await;
    let metadata = ana.resolve("home:///bytes.bin").await.unwrap();
    assert_eq!(metadata["size"], SIZE);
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
    let ana = daemon.person(ANA_TOKEN).await;
    assert_eq!(ana.list("home://web").await.unwrap(), ["docs/", "private/"]);
    assert_eq!(
        ana.read("home://web/private/pay.md").await.unwrap(),
        "Not for Bo.\n"
    );

    let bo = daemon.person(BO_TOKEN).await;
    assert_eq!(
        bo.read("home://web/docs/plan.md").await.unwrap(),
        "Ship it.\n"
    );
    bo.read("home://web/private/pay.md")
        .await
        .fails(DENIED, "granted");

    let cy = daemon.person(CY_TOKEN).await;
    assert_eq!(
        cy.read("home://operations@acme/runbook.md").await.unwrap(),
        "Restart it.\n"
    );
}

async fn an_index_has_its_objects(daemon: &Daemon) {
    let get_own = json!({ "action": "index-get", "name": "search/terms" });
    let own = call_bridge(daemon, ANA_TOKEN, get_own).await;
    assert_eq!(own["data"], "bWlsaw==");

    let get_shared = json!({
        "action": "index-get",
        "team": "web",
        "name": "search/manifest.json",
    });
    let shared = call_bridge(daemon, ANA_TOKEN, get_shared).await;
    assert_eq!(shared["data"], "e30=");
}

async fn a_bot_has_every_field(daemon: &Daemon) {
    let ana = daemon.person(ANA_TOKEN).await;
    let mut bot = ana.record("bot://ada").await.unwrap();

    // The two stores were filled a moment apart, so only the day is the same.
    for field in ["createdAt", "updatedAt"] {
        let time = bot.as_object_mut().unwrap().remove(field).unwrap();
        assert_has(time.as_str().unwrap(), "2026-12-27T");
    }

    let expected = json!({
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
    assert_eq!(bot, expected);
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
    let ana = daemon.person(ANA_TOKEN).await;
    let rival = json!({ "name": "Rival", "workspace": "desks/ada" });

    ana.write("bot://rival", rival)
        .await
        .fails(INVALID, "workspace");
}

async fn the_claim_of_a_retired_bot_has_lapsed(daemon: &Daemon) {
    let ana = daemon.person(ANA_TOKEN).await;
    let heir = json!({ "name": "Heir", "workspace": "bots/gone" });

    ana.write("bot://heir", heir).await.unwrap();
}

async fn a_policy_has_every_field(daemon: &Daemon) {
    let expected = json!({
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

    assert_eq!(operator.record("policy://budget").await.unwrap(), expected);
}

async fn the_scaffold_reads_its_home(daemon: &Daemon) {
    let ana = daemon.person(ANA_TOKEN).await;

    assert_eq!(ana.list("notes:///").await.unwrap(), ["todo"]);
    assert_eq!(ana.resolve("notes:///todo").await.unwrap()["size"], 4);
    assert_eq!(ana.read("notes:///todo").await.unwrap(), "milk");
}

#[tokio::test]
async fn a_store_that_was_encrypted_without_a_salt_opens() {
    the_operator_has_their_home(&serve_store(UNSALTED_STORE)).await;
}

#[tokio::test]
async fn the_scaffold_writes_and_announces_a_note() {
    let daemon = serve_store(PLAIN_STORE);
    let ana = daemon.person(ANA_TOKEN).await;
    let mut watch = ana.watch("notes:///").await;

    ana.write("notes:///new", "eggs").await.unwrap();

    assert_eq!(watch.batch().await, ["added new"]);
    assert_eq!(ana.read("notes:///new").await.unwrap(), "eggs");
}

/// Returns the URI of a pool's `range` or `records` for a single day.
fn usage_uri(pool: &str, leaf: &str, day: &str) -> String {
    format!("usage://{pool}/{leaf}?from={day}&until={day}")
}

#[tokio::test]
async fn the_ledger_gives_each_pool_its_total() {
    let daemon = serve_store(PLAIN_STORE);
    let operator = daemon.operator().await;
    let of_ana = json!({ "calls": 13, "bytes": 66_298, "guestMs": 234.26 });
    let of_cy = json!({ "calls": 1, "bytes": 12, "guestMs": 16.795 });
    let of_operator = json!({ "calls": 2, "bytes": 254, "guestMs": 36.162 });

    for (pool, expected) in [
        ("user:ana", &of_ana),
        ("team:web", &of_ana),
        ("project:web:site", &of_ana),
        ("user:cy", &of_cy),
        ("team:ops", &of_cy),
        ("root:example", &of_operator),
    ] {
        let uri = usage_uri(pool, "range", LEDGER_DAY);
        let total = operator.record(&uri).await.unwrap();
        assert_eq!(&total, expected, "{pool}");
    }
}

#[tokio::test]
async fn the_ledger_gives_its_records_whole() {
    let daemon = serve_store(PLAIN_STORE);
    let operator = daemon.operator().await;
    let expected = json!([{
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

    let uri = usage_uri("user:cy", "records", LEDGER_DAY);
    assert_eq!(operator.record(&uri).await.unwrap(), expected);
}

/// The requests that a [`Mock`] has received, each as its URI, its headers and its body.
type Requests = Arc<Mutex<Vec<String>>>;

/// A stand-in for every server that the samples name: a token endpoint, an exporter and an empty
/// bucket.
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

        let router: Router = Router::new().fallback(respond).with_state(requests.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { address, requests }
    }

    /// Returns a copy of the samples that has the sample `config_name` as its config, and this
    /// mock's address in place of [`SAMPLE_ADDRESS`].
    fn site(&self, config_name: &str) -> Site {
        let site = copy_samples();
        let redirected = |name: &str| {
            let text = fs::read_to_string(site.daemon_path(name)).unwrap();
            text.replace(SAMPLE_ADDRESS, &self.address)
        };

        fs::write(
            site.daemon_path("credential.json"),
            redirected("credential.json"),
        )
        .unwrap();
        site.configure(&redirected(config_name));
        site
    }

    /// Returns the URI, the headers and the body of each request so far.
    fn requests(&self) -> String {
        self.requests.lock().join("\n")
    }
}

/// Records a request to the [`Mock`], and returns the status and the body of its response.
async fn respond(State(requests): State<Requests>, request: Request) -> (StatusCode, &'static str) {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let body = String::from_utf8_lossy(&body);
    let description = format!("{} {:?} {body}", head.uri, head.headers);
    requests.lock().push(description);

    let is_for_azure = head.headers.contains_key("x-ms-version");
    match (head.method.as_str(), head.uri.path()) {
        ("POST", "/token") => (
            StatusCode::OK,
            r#"{"access_token": "dummy-new-token", "expires_in": 3600}"#,
        ),
        ("GET", "/homes") if is_for_azure => (
            StatusCode::OK,
            "<EnumerationResults><Blobs/></EnumerationResults>",
        ),
        ("GET", "/homes") => (StatusCode::OK, "<ListBucketResult/>"),
        // A daemon can start on a bucket that refuses writes, so the mock does not have to
        // implement conditional writes.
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
    fs::write(site.daemon_path("credential.json"), expired.to_string()).unwrap();

    let _daemon = site.serve(&[]);

    let is_saved = async || read_json(&site, "credential.json")["token"] == "dummy-new-token";
    eventually("the new token is saved", is_saved).await;
    assert_has(&mock.requests(), "refresh_token=dummy-refresh-token");
    let saved = read_json(&site, "credential.json");
    assert_eq!(saved["refresh_token"], "dummy-refresh-token");
    assert_eq!(saved["headroom_bytes"], 1000);
}

/// Starts a daemon on `every-key.toml`, which sets every key of the config but those of a bucket.
async fn serve_every_key() -> (Daemon, Mock) {
    let mock = Mock::start().await;
    let daemon = mock.site("every-key.toml").serve(&[]);
    (daemon, mock)
}

#[tokio::test]
async fn the_config_finds_its_paths_its_users_and_its_store() {
    let (daemon, _mock) = serve_every_key().await;
    let operator = daemon.operator().await;

    let directory = operator.hello["defaultDirectory"].as_str().unwrap();
    let uri = format!("{directory}/hello.txt");
    assert_eq!(operator.read(&uri).await.unwrap(), "hello\n");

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

    let bot = operator.record("bot://new").await.unwrap();
    assert_eq!(bot["workspace"], "workspaces/new");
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
    let uri = usage_uri("user:cy", "range", "2026-12-26");
    let total = operator.record(&uri).await.unwrap();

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
