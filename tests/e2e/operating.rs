//! Tests of what an operator deals with: the config, health, metrics, logs and TLS.

use std::fs;

use crate::support::*;

#[test]
fn a_config_is_read_as_people_save_it() {
    let site = Site::new();
    site.put("répertoire/f", "");

    // This config has a byte order mark, an accent, CRLF line ends and two ways to write a size.
    site.configure(
        "\u{feff}paths = ['../work/répertoire']\r\n\
         [limits]\r\n\
         resource = '64MB'\r\n\
         message = '64 MiB'",
    );
    site.run("alcove serve --check");

    for (config, causes) in [
        (
            "\r\n[[plugins]]\r\nsource = 'builtin:mem'\r\nlimits.memroy = 1",
            ["line 4", "memroy"],
        ),
        ("\npath = []", ["line 2", "`path`"]),
        ("limits.resource = 'lots'", ["line 1", "a size"]),
        ("limits.stall = '0s'", ["line 1", "10s"]),
        ("paths = ['none']", ["none", "not a directory"]),
    ] {
        let message = site.configure(config).run_failing("alcove serve --check");
        for cause in causes {
            assert_has(&message, cause);
        }
    }

    let utf16_config = b"\xff\xfep\0";
    fs::write(site.daemon_path("alcove.toml"), utf16_config).unwrap();
    assert_has(&site.run_failing("alcove serve --check"), "UTF-8");
}

#[test]
fn the_check_refuses_a_bad_log_filter_and_an_empty_token_file() {
    let site = Site::new();
    let check_with_filter = |filter| {
        site.command("alcove", &["serve", "--check"])
            .env("ALCOVE_LOG", filter)
            .output()
            .unwrap()
    };

    let misspelt = check_with_filter("alcove=dbug");
    assert_has(&String::from_utf8_lossy(&misspelt.stderr), "ALCOVE_LOG");
    assert!(check_with_filter("").status.success());

    site.put("token", "");
    let message = site.run_failing("alcove serve --check --connection-token-file token");
    assert_has(&message, "one line");
}

#[tokio::test]
async fn health_is_open_and_metrics_need_the_token() {
    let daemon = Daemon::with_users(
        json!({ "users": [{ "id": "ana", "roles": ["member"] }] }),
        "plugins = ['$ROGUE']",
    );
    let status_of = async |path: &str, token: &str| {
        let (status, _) = daemon.http(path, token, None).await;
        status
    };

    // These steps bring each series that is checked below to one.
    let client = daemon.operator().await;
    client.read(&daemon.uri("none")).await.unwrap_err();
    client.read("rogue://boom").await.unwrap_err();
    let _watch = client.watch(&daemon.uri("")).await;

    assert_eq!(status_of("/healthz", "").await, 200);
    assert_eq!(status_of("/metrics", "").await, 401);
    assert_eq!(status_of("/metrics", "ana").await, 403);
    daemon
        .wait_for_log(r#"who="user:ana" operation="get" uri="/metrics""#)
        .await;

    for series in [
        r#"alcove_calls_total{scheme="file",operation="get",code="-32008"}"#,
        r#"alcove_call_seconds_bucket{scheme="file",operation="get",le="+Inf"}"#,
        r#"alcove_traps_total{scheme="rogue",cause="panic"}"#,
        "alcove_watches",
        "alcove_connections",
    ] {
        assert_eq!(daemon.metric(series).await, Some(1.0), "{series}");
    }
}

/// Parses every line of a log in JSON format, and returns the audit events among them.
fn audit_events(log: &str) -> Vec<Value> {
    log.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|event| event["target"] == "alcove::audit")
        .collect()
}

/// Returns an array of who called, the operation, the URI and the result code of an audit event.
fn audit_summary(event: &Value) -> Value {
    let fields = &event["fields"];
    json!([
        fields["who"],
        fields["operation"],
        fields["uri"],
        fields["code"],
    ])
}

#[tokio::test]
async fn each_write_and_each_refusal_is_audited_in_its_span() {
    let site = Site::new();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["member"] }] }));
    site.configure("users = 'users.json'");
    let daemon = site.serve(&["--log-format", "json"]);
    let ana = daemon.person("ana").await;
    let file = daemon.uri("f\nforged");

    ana.write(&file, "private words").await.unwrap();
    ana.read(&file).await.unwrap();
    ana.list("user://").await.unwrap_err();
    daemon.wait_for_log("refused").await;

    let events = audit_events(&daemon.log());
    let summaries: Vec<_> = events.iter().map(audit_summary).collect();
    assert_eq!(
        summaries,
        [
            json!(["user:ana", "put", file, 0]),
            json!(["user:ana", "list", "user://", DENIED])
        ]
    );
    assert_eq!(events[0]["span"]["name"], "call");
    assert!(!daemon.log().contains("private words"));
}

#[test]
fn wss_is_served_with_a_certificate() {
    let site = Site::new();
    site.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
         -keyout key.pem -out cert.pem -subj /CN=test \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );

    let message = site.run_failing("alcove serve --check --tls-cert key.pem --tls-key key.pem");
    assert_has(&message, "no PEM certificate");

    // The certificate is self-signed, so a client refuses it until it is told to trust it.
    let daemon = site.serve(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    assert_has(&daemon.run_failing("alcovectl ls"), "certificate");

    let output = daemon
        .command("alcovectl", &["ls"])
        .env("SSL_CERT_FILE", "cert.pem")
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "cert.pem\nkey.pem\n",
        "{output:?}"
    );
}

#[tokio::test]
async fn listening_beyond_loopback_without_tls_is_warned_of() {
    let site = Site::new();

    // The daemon runs in a network namespace of its own, where nothing can reach it.
    let daemon = site.serve_unshared(&["--map-root-user", "--net"], "set -- --host 0.0.0.0");

    daemon.wait_for_log("without TLS").await;
}

#[tokio::test]
async fn nobodys_text_can_forge_a_line_of_the_log() {
    let site = Site::new();
    site.configure("plugins = ['builtin:mem']");
    let daemon = site.serve_unshared(&[], "export ALCOVE_LOG=info");
    // The query erases a terminal's line, and then starts one that looks like an audit event.
    let forgery = "mem:///a?\u{1b}[2K\nINFO alcove::audit: write who=forged";

    daemon
        .operator()
        .await
        .write(forgery, "x")
        .await
        .fails(INVALID, "query");
    daemon.wait_for_log("operation=").await;

    let log = daemon.log();
    assert!(!log.contains('\u{1b}'), "{log}");
    assert!(!log.lines().any(|line| line.starts_with("INFO")), "{log}");
}
