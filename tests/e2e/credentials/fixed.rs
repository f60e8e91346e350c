//! The credentials that come straight from a file: a header, Basic and SigV4.

use super::*;

const HEADER: &str = "auth.header = { name = 'X-Api-Key', file = 'secret' }";

const BASIC: &str = "auth.basic = { user = 'ci', password_file = 'secret' }";

const SIGV4: &str = "auth.sigv4 = { region = 'eu-north-1', service = 's3', credential = 'secret' }";

const KEYS: &str = r#"{
    "access_key_id": "AKIDEXAMPLE",
    "secret_access_key": "dummy-secret-key",
    "session_token": "dummy-session-token"
}"#;

async fn serve(keys: &str, secret: &str) -> (Daemon, Client, Service) {
    let service = Service::start().await;
    let site = Site::new();
    save(&site, "secret", secret);
    let daemon = site.configure(&granted(&service, keys)).serve(&[]);
    let client = daemon.operator().await;
    (daemon, client, service)
}

#[tokio::test]
async fn a_header_replaces_the_guests_own_and_is_never_shown() {
    let (daemon, client, service) = serve(HEADER, "\u{feff}dummy-api-key\r\n").await;

    let forged = [("header", "x-api-key: a"), ("header", "x-api-key: b")];
    send(&client, &service, "/", &forged).await.unwrap();

    let head = service.books().requests[0].headers.clone();
    assert!(head.get_all("x-api-key").iter().eq(["dummy-api-key"]));
    assert_never_shown(&daemon, &daemon.token(), &service, "dummy-api-key").await;
}

#[tokio::test]
async fn basic_has_the_user_and_the_password_and_is_never_shown() {
    let (daemon, client, service) = serve(BASIC, "dummy-pässword\n").await;

    send(&client, &service, "/", &[]).await.unwrap();

    let encoded = "Y2k6ZHVtbXktcMOkc3N3b3Jk";
    assert_eq!(service.seen("authorization"), [format!("Basic {encoded}")]);
    assert_never_shown(&daemon, &daemon.token(), &service, encoded).await;
}

#[tokio::test]
async fn sigv4_signs_a_small_body_and_its_session_token_is_never_shown() {
    let (daemon, client, service) = serve(SIGV4, KEYS).await;

    for size in ["0", "2000000"] {
        let put = [("method", "PUT"), ("size", size)];
        let answer = send(&client, &service, "/bucket/a(1)+b", &put).await;
        assert!(answer.unwrap().ends_with(size));
    }

    let of_nothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let digests = service.seen("x-amz-content-sha256");
    assert_eq!(digests, [of_nothing, "UNSIGNED-PAYLOAD"]);
    assert_has(
        &service.seen("authorization")[0],
        "/eu-north-1/s3/aws4_request",
    );
    assert_eq!(service.books().requests[0].uri, "/bucket/a%281%29%2Bb");
    assert_never_shown(&daemon, &daemon.token(), &service, "dummy-session-token").await;
}

#[tokio::test]
async fn a_changed_file_is_taken_at_the_next_request_and_a_broken_one_is_not() {
    let (daemon, client, service) = serve(HEADER, "dummy-first").await;

    for content in ["dummy-second", "", "dummy-a\ndummy-b", "dummy-third"] {
        save(&daemon, "secret", content);
        send(&client, &service, "/", &[]).await.unwrap();
    }

    let expected = [
        "dummy-second",
        "dummy-second",
        "dummy-second",
        "dummy-third",
    ];
    assert_eq!(service.seen("x-api-key"), expected);
    daemon.wait_for_log("the earlier secret stays in use").await;
    assert!(!daemon.log().contains("dummy-"));
}

#[tokio::test]
async fn a_secret_stays_closed_when_its_link_is_pointed_elsewhere() {
    let service = Service::start().await;
    let site = Site::new();
    site.put("first", "dummy-first");
    let second = site.put("second", "dummy-second");
    site.link("current", "first");
    site.configure(&granted(&service, "bearer_file = '$WORK/current'"));
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;
    let token = client.create_token(json!({})).await.unwrap();
    let agent = daemon.person(&token.secret).await;

    site.link("next", "second");
    fs::rename(site.path("next"), site.path("current")).unwrap();

    send(&client, &service, "/", &[]).await.unwrap();
    assert_eq!(service.seen("authorization"), ["Bearer dummy-second"]);
    eventually("it is closed", async || {
        agent.read(&second).await.code() == DENIED
    })
    .await;
}

#[tokio::test]
async fn a_compressed_answer_reaches_the_guest_inflated() {
    let (_daemon, client, service) = serve(HEADER, "dummy-api-key").await;

    let answer = send(
        &client,
        &service,
        "/gzip",
        &[("header", "accept-encoding: gzip")],
    )
    .await;

    let answer = answer.unwrap();
    assert!(answer.ends_with("\n\ninflated"), "{answer}");
    assert!(!answer.contains("content-encoding"), "{answer}");
    assert_eq!(service.seen("accept-encoding"), ["gzip"]);
}

#[test]
fn a_credential_that_cannot_be_used_stops_the_start() {
    let remote = "origin = 'http://api.invalid'";
    let local = "origin = 'http://127.0.0.1:1'";
    let oauth = "auth.oauth = { client_id = 'a', token_url";
    for (origin, keys, cause) in [
        (remote, HEADER, "must be an https URL"),
        (local, &format!("{HEADER}\n{BASIC}"), "exactly 1"),
        (
            local,
            &format!("{HEADER}\nbearer_file = 'secret'"),
            "not both",
        ),
        (local, &HEADER.replace("secret", "missing"), "missing"),
        (local, &HEADER.replace("X-Api-Key", "Host"), "no header"),
        (local, &BASIC.replace("ci", "c:i"), "colon"),
        (local, SIGV4, "expected JSON with access_key_id"),
        (local, "auth.digest = {}", "unknown variant"),
        (local, "ca_file = 'secret'", "no PEM certificate"),
        (local, "paths = ['repos']", "must start with a slash"),
        (
            local,
            &format!("{oauth} = 'https://a.invalid' }}"),
            "needs a refresh_token_file",
        ),
        (
            local,
            &format!("{oauth} = 'http://a.invalid' }}"),
            "the token_url must be",
        ),
    ] {
        let site = Site::new();
        save(&site, "secret", "dummy-secret");
        let entry = snoop_entry("snoop");
        site.configure(&format!("{entry}[[plugins.allow.http]]\n{origin}\n{keys}"));

        let error = site.run_failing("alcove serve --check");

        assert_has(&error, cause);
        assert!(!error.contains("dummy-secret"), "{error}");
    }
}
