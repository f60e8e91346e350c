//! Configuration, health, metrics, logs and TLS.

use std::fs;

use crate::support::*;

#[test]
fn a_config_is_read_as_people_save_it() {
    let site = Site::new();
    site.put("répertoire/f", "");
    site.configure("\u{feff}paths = ['../work/répertoire']\r\n[limits]\r\nresource = '64MB'\r\nmessage = '64 MiB'");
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
        let message = site.configure(config).refusal("alcove serve --check");
        causes.iter().for_each(|cause| assert_has(&message, cause));
    }
    fs::write(site.own("alcove.toml"), b"\xff\xfep\0").unwrap();
    assert_has(&site.refusal("alcove serve --check"), "UTF-8");
}

#[test]
fn the_check_refuses_a_bad_log_filter_and_an_empty_token_file() {
    let site = Site::new();
    let check = |filter| {
        site.command("alcove", &["serve", "--check"])
            .env("ALCOVE_LOG", filter)
            .output()
            .unwrap()
    };
    assert_has(
        &String::from_utf8_lossy(&check("alcove=dbug").stderr),
        "ALCOVE_LOG",
    );
    assert!(check("").status.success());
    site.put("token", "");
    assert_has(
        &site.refusal("alcove serve --check --connection-token-file token"),
        "one line",
    );
}

#[tokio::test]
async fn health_is_open_and_metrics_need_the_token() {
    let daemon = Daemon::with_users(
        json!({ "users": [{ "id": "ana", "roles": ["member"] }] }),
        "plugins = ['$ROGUE']",
    );
    let client = daemon.operator().await;
    client.read(&daemon.uri("none")).await.unwrap_err();
    client.read("rogue://boom").await.unwrap_err();
    let _watch = client.watch(&daemon.uri("")).await;
    assert_eq!(daemon.http("/healthz", "", None).await.0, 200);
    assert_eq!(
        [
            daemon.http("/metrics", "", None).await.0,
            daemon.http("/metrics", "ana", None).await.0
        ],
        [401, 403]
    );
    daemon
        .logged(r#"who="user:ana" operation="get" uri="/metrics""#)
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

#[tokio::test]
async fn each_write_and_each_refusal_is_audited_in_its_span() {
    let site = Site::new();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["member"] }] }));
    let daemon = site
        .configure("users = 'users.json'")
        .serve(&["--log-format", "json"]);
    let (ana, file) = (daemon.person("ana").await, daemon.uri("f\nforged"));
    ana.write(&file, "private words").await.unwrap();
    ana.read(&file).await.unwrap();
    ana.list("user://").await.unwrap_err();
    daemon.logged("refused").await;
    let lines: Vec<Value> = daemon
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let audit: Vec<_> = lines
        .iter()
        .filter(|line| line["target"] == "alcove::audit")
        .collect();
    let said: Vec<_> = audit
        .iter()
        .map(|line| json!(["who", "operation", "uri", "code"].map(|name| &line["fields"][name])))
        .collect();
    assert_eq!(
        said,
        [
            json!(["user:ana", "put", file, 0]),
            json!(["user:ana", "list", "user://", DENIED])
        ]
    );
    assert_eq!(audit[0]["span"]["name"], "call");
    assert!(!daemon.log().contains("private words"));
}

#[test]
fn wss_is_served_with_a_certificate() {
    let site = Site::new();
    site.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    assert_has(
        &site.refusal("alcove serve --check --tls-cert key.pem --tls-key key.pem"),
        "no PEM certificate",
    );
    let daemon = site.serve(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    assert_has(&daemon.refusal("alcovectl ls"), "certificate");
    let trusting = daemon
        .command("alcovectl", &["ls"])
        .env("SSL_CERT_FILE", "cert.pem")
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&trusting.stdout),
        "cert.pem\nkey.pem\n",
        "{trusting:?}"
    );
}

#[tokio::test]
async fn listening_beyond_loopback_without_tls_is_warned_of() {
    // In a network namespace of its own, where nothing can reach it.
    let site = Site::new();
    let daemon = site.serve_unshared(&["--map-root-user", "--net"], "set -- --host 0.0.0.0");
    daemon.logged("without TLS").await;
}

#[tokio::test]
async fn nobodys_text_can_forge_a_line_of_the_log() {
    let site = Site::new();
    site.configure("plugins = ['builtin:mem']");
    let daemon = site.serve_unshared(&[], "export ALCOVE_LOG=info");
    let forgery = "mem:///a?\u{1b}[2K\nINFO alcove::audit: write who=forged";
    daemon
        .operator()
        .await
        .write(forgery, "x")
        .await
        .fails(INVALID, "query");
    daemon.logged("operation=").await;
    let log = daemon.log();
    assert!(
        !log.contains('\u{1b}') && !log.lines().any(|line| line.starts_with("INFO")),
        "{log}"
    );
}
