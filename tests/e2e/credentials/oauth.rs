//! OAuth, with a refresh token that is good for one use, or with a client's own secret.

use futures_util::future::join_all;

use super::service::CLIENT_SECRET;
use super::*;

const REFRESHING: &str = "refresh_token_file = 'refresh'";

/// Returns the `auth` of the service's own issuer, with one more key.
fn auth(service: &Service, key: &str) -> String {
    format!(
        "auth.oauth = {{ token_url = '{}/token', client_id = 'alcove', \
         client_secret_file = 'client', {key} }}",
        service.origin
    )
}

async fn prepare(key: &str) -> (Site, Service) {
    let service = Service::start().await;
    let site = Site::new();
    save(&site, "client", CLIENT_SECRET);
    save(&site, "refresh", "dummy-refresh-0\n");
    site.configure(&granted(&service, &auth(&service, key)));
    (site, service)
}

fn saved_token(site: &Site) -> String {
    let text = fs::read_to_string(site.daemon_path("refresh")).unwrap();
    text.trim().to_owned()
}

#[tokio::test]
async fn calls_that_wait_together_share_one_refresh() {
    let (site, service) = prepare(REFRESHING).await;
    site.run("alcove serve --check");
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;
    assert!(service.books().token_requests.is_empty());

    let statuses = join_all((0..32).map(|_| status(&client, &service, "/private"))).await;

    assert!(statuses.into_iter().all(|status| status.unwrap() == "200"));
    assert_eq!(service.books().token_requests.len(), 1);
    assert_never_shown(&daemon, &daemon.token(), &service, "dummy-access").await;
}

#[tokio::test]
async fn a_rotated_token_is_saved_and_outlasts_a_kill() {
    let (site, service) = prepare(REFRESHING).await;
    service.books().lifetime_seconds = 1;
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;

    eventually("it has been refreshed thrice", async || {
        assert_eq!(status(&client, &service, "/private").await.unwrap(), "200");
        service.books().access_tokens.len() >= 3
    })
    .await;
    drop(daemon);
    assert_eq!(saved_token(&site), service.books().refresh_token);

    let daemon = site.serve(&[]);
    let client = daemon.operator().await;
    assert_eq!(status(&client, &service, "/private").await.unwrap(), "200");
}

#[tokio::test]
async fn two_plugins_take_turns_with_one_refresh_token() {
    let (site, service) = prepare(REFRESHING).await;
    let entry = origin_entry(&service, &auth(&service, REFRESHING));
    site.configure(&[snoop_entry("a"), entry.clone(), snoop_entry("b"), entry].concat());
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;
    let url = format!("{}/private", service.origin);
    let calls = ["a://send", "b://send"].map(|action| snoop(action, &[("url", &url)]));

    for _ in 0..3 {
        for answer in join_all(calls.iter().map(|uri| client.read(uri))).await {
            assert!(answer.unwrap().starts_with("200"));
        }
    }

    assert_eq!(service.books().token_requests.len(), 2);
}

#[tokio::test]
async fn a_token_that_the_server_has_dropped_is_replaced_and_the_request_repeated() {
    let (site, service) = prepare(REFRESHING).await;
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;
    status(&client, &service, "/private").await.unwrap();

    service.books().access_tokens.clear();
    let post = [("method", "POST"), ("body", "sent twice")];
    let answer = send(&client, &service, "/private", &post).await.unwrap();

    assert!(answer.starts_with("200") && answer.ends_with("sent twice"));
    assert_eq!(service.books().token_requests.len(), 2);
}

#[tokio::test]
async fn a_refused_token_is_named_as_the_cause_and_a_new_file_mends_it() {
    let (site, service) = prepare(REFRESHING).await;
    service.books().refresh_token = "dummy-other".to_owned();
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;

    let refusal = status(&client, &service, "/private").await.unwrap_err();
    assert_has(&refusal.message, "refused the credential (invalid_grant)");
    assert!(service.books().requests.is_empty());

    save(&site, "refresh", "dummy-other");
    assert_eq!(status(&client, &service, "/private").await.unwrap(), "200");

    daemon.wait_for_log("invalid_grant").await;
    assert!(!(daemon.log() + &refusal.message).contains("dummy-"));
}

#[tokio::test]
async fn a_client_gets_a_token_of_its_own_in_either_way_of_signing_in() {
    for needs_basic in [false, true] {
        let (site, service) = prepare("scope = 'read write'").await;
        service.books().needs_basic = needs_basic;
        let daemon = site.serve(&[]);
        let client = daemon.operator().await;

        assert_eq!(status(&client, &service, "/private").await.unwrap(), "200");

        let form = service.books().token_requests.pop().unwrap();
        assert_eq!(form["grant_type"], "client_credentials");
        assert_eq!(form["scope"], "read write");
    }
}

#[tokio::test]
async fn a_stop_waits_for_a_refresh_whose_caller_has_given_up() {
    let (site, service) = prepare(REFRESHING).await;
    let entry = snoop_entry("snoop") + "limits.timeout = '1s'\n";
    site.configure(&(entry + &origin_entry(&service, &auth(&service, REFRESHING))));
    service.books().token_delay = std::time::Duration::from_secs(10);
    let mut daemon = site.serve(&[]);
    let client = daemon.operator().await;
    eventually("the token has been rotated", async || {
        status(&client, &service, "/private").await.unwrap_err();
        !service.books().access_tokens.is_empty()
    })
    .await;

    assert!(daemon.stop().await.success());

    assert_eq!(saved_token(&site), service.books().refresh_token);
}

#[tokio::test]
async fn a_token_that_could_not_be_saved_is_saved_at_a_later_use() {
    let (site, service) = prepare(REFRESHING).await;
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;
    let obstacle = site.daemon_path("refresh.draft");
    fs::create_dir(&obstacle).unwrap();
    assert_eq!(status(&client, &service, "/private").await.unwrap(), "200");
    daemon
        .wait_for_log("cannot save the new refresh token")
        .await;

    fs::remove_dir(obstacle).unwrap();
    status(&client, &service, "/private").await.unwrap();

    assert_eq!(saved_token(&site), service.books().refresh_token);
    assert_eq!(service.books().token_requests.len(), 1);
}

#[tokio::test]
async fn a_rotated_token_is_saved_even_if_the_rest_of_its_answer_is_useless() {
    let (site, service) = prepare(REFRESHING).await;
    service.books().lifetime_seconds = 0;
    let daemon = site.serve(&[]);

    let failed = status(&daemon.operator().await, &service, "/private").await;

    failed.fails(FAILED, "no usable access_token");
    assert_eq!(saved_token(&site), "dummy-refresh-1");
}
